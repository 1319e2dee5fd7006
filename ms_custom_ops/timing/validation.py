"""The model beside the vendor's measurements on an Atlas A2: python -m ms_custom_ops.timing.validation

They are from examples in CANN's asc-devkit: add_high_performance, data_copy and matmul_high_performance in
9.1.0, and bank_conflict_ub on its master branch.
"""

from dataclasses import dataclass, replace

from ms_custom_ops.timing import native
from ms_custom_ops.timing.model import Model
from ms_custom_ops.timing.native import Call, Tensor, Tuning
from ms_custom_ops.timing.workloads import Workload

SOC = "Ascend910B1"


@dataclass(frozen=True)
class Row:
    name: str
    measured_us: float
    call: Call
    tuning: Tuning
    fitted: bool = False  # some constant in model.py comes from this row
    with_launch: bool = True

    def modelled_us(self) -> float:
        soc = replace(native.find_soc(SOC), ub_bytes=192 * 1024)  # the vendor's Add fills all of UB
        cycles = native.schedule(self.call, soc, self.tuning)["cycles"]
        return soc.microseconds(cycles - (0 if self.with_launch else Model().launch))


def _add(
    name: str, us: float, tuning: Tuning, fitted: bool = False, bypass_l2: bool = False, scalar: bool = False
) -> Row:
    (call,) = Workload("add", (8192, 8192), bypass_l2=bypass_l2, scalar=scalar).calls()
    return Row(f"Add: {name}", us, call, tuning, fitted)


def _copy(
    name: str, us: float, attrs: tuple[int, int, int, int], width: int = 12288, fitted: bool = False
) -> Row:
    return Row(
        f"Copy: {name}", us, Call("copy_probe", [Tensor((12288, width), "float16")], attrs), Tuning(), fitted
    )


def _banks(name: str, ticks: int, addresses: tuple[int, int, int], strides: tuple[int, int] = (1, 8)) -> Row:
    call = Call("bank_probe", [Tensor((1, 1), "float16")], [*addresses, *strides])
    return Row(f"Banks: {name}", ticks / 50, call, Tuning(cores=1), with_launch=False)  # ticks of 50 MHz


def _matmul(
    name: str,
    us: float,
    part: tuple[int, int] = (2048, 1536),
    passes: int = 1,
    base: tuple[int, int] = (128, 256),
    steps: tuple[int, int] | None = None,
    fitted: bool = False,
) -> Row:
    """Without steps, L1 has one buffer of one base block for each operand."""
    attrs = [*part, passes, *base, *((*steps, 2) if steps else (1, 1, 1))]
    call = Call("matmul_probe", [Tensor((8192, 8192), "float16")] * 2, attrs)
    return Row(f"Matmul: {name}", us, call, Tuning(), fitted)


ROWS = [
    _add("scalar loop, 1 core", 1239689.1, Tuning(1, 4096, 1), fitted=True, scalar=True),
    _add("vector, 1 core", 6909.6, Tuning(1, 4096, 1), fitted=True),
    _add("48 cores, tiles of 4096", 306.58, Tuning(1, 4096, 48)),
    _add("tiles of 16384", 268.5, Tuning(1, 16384, 48)),
    _add("two buffers", 264.02, Tuning(2, 16384, 48), fitted=True),
    _add("and L2 bypass", 187.68, Tuning(2, 16384, 48), fitted=True, bypass_l2=True),
    _add("and no bank conflict", 184.52, Tuning(2, 16256, 48), bypass_l2=True),
    _copy("1 row of 128 bytes", 564.84, (1, 64, 1, 1), fitted=True),
    _copy("64 rows of 128 bytes", 233.54, (64, 64, 1, 1)),
    _copy("64 rows of 2048 bytes", 215.82, (64, 1024, 1, 1), fitted=True),
    _copy("the same, misaligned", 275.3, (64, 1024, 1, 1), width=12287),
    _copy("the whole matrix 4 times", 828.06, (64, 1024, 1, 4)),
    _copy("each quarter 4 times", 365.74, (64, 1024, 4, 4)),
    _banks("no conflict", 2390, (0, 0x10100, 0x20000)),
    _banks("sources in one group", 4167, (0, 0x10000, 0x14100)),
    _banks("result one block from a source", 3751, (0, 0x10100, 0x4020)),
    _banks("a source repeats one block", 3584, (0, 0x10100, 0x10100), (0, 1)),
    _matmul("1 cube, blocks of 64 x 64", 759363.98, (8192, 8192), base=(64, 64), fitted=True),
    _matmul("1 cube, blocks of 128 x 256", 249467.08, (8192, 8192), fitted=True),
    _matmul("2 x 12 cubes", 12541.22, (4096, 683)),
    _matmul("4 x 6 cubes", 12283.84),
    _matmul("two buffers in L1", 5039.86, steps=(2, 4)),
    _matmul("all of L1", 4156.76, steps=(8, 4)),
    _matmul("and two passes for L2", 4088.36, (1024, 1536), passes=2, steps=(8, 4)),
]


def main() -> None:
    print("| Case | Vendor's measurement, µs | Modelled, µs | Error | |\n|---|--:|--:|--:|---|")
    for row in ROWS:
        modelled, use = row.modelled_us(), "fitted" if row.fitted else "held out"
        error = modelled / row.measured_us - 1
        print(f"| {row.name} | {row.measured_us:.1f} | {modelled:.1f} | {error:+.1%} | {use} |", flush=True)


if __name__ == "__main__":
    main()
