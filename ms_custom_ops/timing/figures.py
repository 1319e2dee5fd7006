"""The modelled tables of docs/pipelines.md: python -m ms_custom_ops.timing.figures [--sweeps] [OP...]"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial

from ms_custom_ops import specs
from ms_custom_ops.timing.model import Soc
from ms_custom_ops.timing.native import Tuning, find_soc
from ms_custom_ops.timing.profiler import profile, sweep, sweep_grid
from ms_custom_ops.timing.report import Profile
from ms_custom_ops.timing.workloads import Workload

SOCS = ("Ascend910B1", "Ascend910B4")
MODELS = {f"LLaMA-{name}": model for name, model in specs.MODELS.items()}
SWEPT_TOKENS = (1, 4, 16, 64, 256, 1024, 2048, 8192)


def cases(model: str, tokens: int = 2048) -> dict[str, specs.Modelled]:
    """A model's launches, by label."""
    return {
        str(case): case for spec in specs.families().values() for case in spec.modelled(MODELS[model], tokens)
    }


SWEPT = [label for label, case in cases("LLaMA-7B").items() if case.swept]


def workload_of(case: specs.Modelled, dtype: str = "float16") -> Workload:
    return Workload(case.operator, case.shape, dtype, **case.options)


def fused_share(shape: tuple[int, ...], soc: Soc, warm_l2: bool = False) -> float:
    """The time of fused SwiGLU over that of sigmoid, multiply and multiply."""
    unfused = Workload("swiglu_unfused", shape, warm_l2=warm_l2)
    return profile(Workload("swiglu", shape), soc).time_us / profile(unfused, soc).time_us


def excess_over_sweep(workload: Workload, soc: Soc) -> float:
    """How much longer the default plan takes than the best of a sweep."""
    swept = sweep(workload, soc, sweep_grid(workload, soc, Tuning()))
    return profile(workload, soc).time_us / min(other.time_us for other in swept if other) - 1


def share_profile(label: str, model: str, soc: Soc) -> Profile:
    """What a cell of the table of shares stands for."""
    return profile(workload_of(cases(model)[label], "bfloat16"), soc)  # never quicker than float16


def target_of(label: str) -> str:
    """One figure, or a range if the models or the chips have their own."""
    shares = [
        case.share_on.get(soc, case.share) for soc in SOCS for case in (cases(m)[label] for m in MODELS)
    ]
    return " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares)) if share))


def _print_shares(labels: Iterable[str]) -> None:
    print(
        "| Modelled | Target | µs | 7B, 910B1 | 3-8B, 910B1 | 7B, 910B4 | 3-8B, 910B4 |\n|---|" + "--:|" * 6
    )
    for label in labels:
        results = [share_profile(label, model, find_soc(soc)) for soc in SOCS for model in MODELS]
        cells = [target_of(label), f"{results[0].time_us:.0f}", *(f"{x.efficiency:.0%}" for x in results)]
        print(f"| `{label}` | {' | '.join(cells)} |", flush=True)


def _fusion(tokens: int, model: str, soc: Soc) -> str:
    cold, warm = (fused_share((1, tokens, MODELS[model].features), soc, warm_l2) for warm_l2 in (False, True))
    return f"{cold:.0%} ({warm:.0%})"


def _worst_excess(label: str, model: str, soc: Soc) -> str:
    excess, tokens = max(
        (excess_over_sweep(workload_of(cases(model, n)[label]), soc), n) for n in SWEPT_TOKENS
    )
    return f"{excess:+.1%} at {tokens}"


def _print_table(title: str, rows: Iterable[tuple[str, Callable[[str, Soc], str]]]) -> None:
    columns = [(model, find_soc(soc)) for soc in SOCS for model in MODELS]
    print(f"\n| {title} |", *(f"{model}, {soc.name.removeprefix('Ascend')} |" for model, soc in columns))
    print("|---|" + "--:|" * len(columns))
    for label, cell in rows:
        print(f"| {label} |", *(f"{cell(*column)} |" for column in columns), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sweeps", action="store_true", help="compare default plans with sweeps instead (minutes)"
    )
    parser.add_argument("operators", nargs="*", metavar="OP", help="only the rows of these")
    args = parser.parse_args()
    chosen = {
        label: case
        for label, case in cases("LLaMA-7B").items()
        if case.operator in args.operators or not args.operators
    }
    if args.sweeps:
        _print_table(
            "Modelled", ((label, partial(_worst_excess, label)) for label in SWEPT if label in chosen)
        )
        return
    _print_shares(label for label, case in chosen.items() if case.share or args.operators)
    if not args.operators:
        _print_table("Modelled", ((f"{n} tokens", partial(_fusion, n)) for n in (128, 2048)))


if __name__ == "__main__":
    main()
