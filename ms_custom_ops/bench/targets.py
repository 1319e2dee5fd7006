"""The speed and memory targets, as ratios within one run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .cases import Case
from .timing import Timing

Rows = dict[Case, dict[str, Timing]]
Studies = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Verdict:
    target: str
    needed: float
    at_most: bool
    ratios: dict[str, float]  # by row

    @property
    def misses(self) -> dict[str, float]:
        return {
            row: x for row, x in self.ratios.items() if (x > self.needed if self.at_most else x < self.needed)
        }


def verdicts(rows: Rows, studies: Studies) -> list[Verdict]:
    """Those that this run has figures for."""
    return [verdict for verdict in (*_of_rows(rows), *_of_studies(studies)) if verdict.ratios]


def _of_rows(rows: Rows) -> Iterator[Verdict]:
    def speedup(target: str, needed: float, other: str, own: str, wanted: Callable[[Case], bool]) -> Verdict:
        chosen = {case: row for case, row in rows.items() if wanted(case) and other in row and own in row}
        return Verdict(
            target, needed, False, {str(case): row[other].ms / row[own].ms for case, row in chosen.items()}
        )

    def main(case: Case, tokens: int = 2048) -> bool:
        return case.operator in ("swiglu", "rope") and not case.form and case.tokens == tokens

    def plain(case: Case) -> bool:
        return main(case) and not case.backward and case.dtype != "bfloat16"

    def limited(case: Case) -> bool:
        return main(case) and case.dtype == "float32"

    first = {operator: Case(operator) for operator in ("swiglu", "rope")}
    yield speedup("SwiGLU over unfused, 7B, 2048, float32, fwd", 3, "unfused", "ours", first["swiglu"].__eq__)
    yield speedup("RoPE over unfused, 7B, 2048, float32, fwd", 8, "unfused", "ours", first["rope"].__eq__)
    for operator, name, needed in (("swiglu", "SwiGLU", 1.25), ("rope", "RoPE", 2)):
        yield speedup(
            f"{name} over torch.compile, 2048, float32 and float16, fwd",
            needed,
            "compile",
            "ours",
            lambda c: plain(c) and c.operator == operator,  # noqa: B023  (used at once)
        )
    yield speedup(
        "The same for fwd+bwd, and for bfloat16", 1, "compile", "ours", lambda c: main(c) and not plain(c)
    )
    yield speedup("Share of the streaming limit, 2048, float32: graph call", 0.85, "stream", "ours", limited)
    yield speedup("The same for the kernel alone", 0.85, "stream", "kernel", limited)
    yield speedup("Kernel over torch.compile, 128 tokens", 1.5, "compile", "kernel", lambda c: main(c, 128))
    yield speedup("Over unfused, every row", 1, "unfused", "ours", lambda c: c.operator != "linear_swiglu")
    yield speedup(
        "RMSNorm over torch.compile", 1, "compile", "ours", lambda c: c.operator.endswith("rms_norm")
    )
    yield speedup(
        "swiglu_quant over torch.compile", 1.5, "compile", "ours", lambda c: c.operator == "swiglu_quant"
    )
    yield speedup(
        "linear_swiglu over two Dense and swiglu, fwd",
        1,
        "unfused",
        "ours",
        lambda c: c.operator == "linear_swiglu" and not c.backward,
    )


def _of_studies(studies: Studies) -> Iterator[Verdict]:
    def ratios(study: str, top: str, bottom: str, prefix: str = "") -> dict[str, float]:
        """For each figure whose name has `top` in it, its ratio to the one with `bottom` there."""
        figures = studies.get(study, {})
        names = [name for name in figures if top in name and name.startswith(prefix)]
        return {name: figures[name] / figures[name.replace(top, bottom)] for name in names}

    python = {name: us for name, us in studies.get("pynative", {}).items() if name.endswith("python")}
    yield Verdict("Our Python in PyNative mode, microseconds a call", 10, True, python)
    yield Verdict(
        "Time beside a busy core, over one thread's", 1.3, True, ratios("busy_core", "busy", "one thread")
    )
    yield Verdict(
        "SwiGLU's memory over unfused, fwd+bwd", 0.66, True, ratios("memory", "ours", "unfused", "swiglu")
    )
    yield Verdict(
        "linear_swiglu's memory over unfused, fwd", 0.5, True, ratios("memory", "ours", "unfused", "linear")
    )
    for place in ("alone", "in a stack"):
        yield Verdict(
            f"Block {place}, over reference", 1.1, False, ratios("block", "reference", "ours", place)
        )
        yield Verdict(f"Block {place}, over PyTorch eager", 1, False, ratios("block", "torch", "ours", place))
    yield Verdict("Time and memory for ten times the tokens", 11, True, ratios("scaling", "x10", "x1"))
