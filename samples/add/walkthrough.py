"""What double buffering buys, on the Add kernel in this folder. Every time here is modelled.

    python samples/add/walkthrough.py [--plot timeline.png]

To try other switches: ms-custom-ops profile add --shape 8192,8192 --cores 48 --tile 16256 --buffers 2 --bypass-l2
"""

import argparse
from pathlib import Path

import numpy as np

from ms_custom_ops.backends import library
from ms_custom_ops.timing.native import Tuning, find_soc
from ms_custom_ops.timing.profiler import profile
from ms_custom_ops.timing.report import Profile
from ms_custom_ops.timing.timeline import write_plot
from ms_custom_ops.timing.workloads import Workload

SMALL, LARGE = (8, 2048), (8192, 8192)


def model(label: str, shape: tuple[int, int], tuning: Tuning, bypass_l2: bool = False) -> Profile:
    result = profile(
        Workload("add", shape, bypass_l2=bypass_l2), find_soc("Ascend910B1"), tuning, listed_cores=1
    )
    busy = result.utilisation["vector"]
    print(f"  {label:<28}{result.time_us:7.2f} us   vector busy {busy:3.0%}   limit: {result.bottleneck}")
    return result


def saving(before: Profile, after: Profile) -> str:
    return f"{1 - after.time_us / before.time_us:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the small case with one buffer and two"
    )
    plot = parser.parse_args().plot

    x, y = np.random.default_rng(0).normal(size=(2, *SMALL)).astype(np.float16)
    (z,) = library.load("emulator").run("add", [x, y], [False, False])
    np.testing.assert_array_equal(z, x + y)
    print("On the emulator, the kernel's sums equal NumPy's. Times are modelled for an Ascend910B1.")

    print("\nThe tutorials' case: 8 x 2048 float16 on 8 cores, in tiles of 128")
    one = model("one buffer", SMALL, Tuning(buffers=1, tile=128, cores=8))
    two = model("two buffers", SMALL, Tuning(buffers=2, tile=128, cores=8))
    whole = model("one buffer, tiles of 2048", SMALL, Tuning(buffers=1, tile=2048, cores=8))
    print(
        "  A tile's copies take some 200 cycles to arrive, and its Add about 25, so the vector pipe mostly waits.\n"
        f"  A second buffer keeps two tiles on their way, and saves {saving(one, two)}.\n"
        f"  One large tile pays that latency only once, and saves {saving(one, whole)} with no second buffer."
    )

    print("\nThe vendor's case: 8192 x 8192 float16 on 48 cores, in tiles of 16256")
    single = model("one buffer", LARGE, Tuning(buffers=1, tile=16256, cores=48))
    double = model("two buffers", LARGE, Tuning(buffers=2, tile=16256, cores=48))
    bypass = model("two buffers, L2 bypass", LARGE, Tuning(buffers=2, tile=16256, cores=48), bypass_l2=True)
    print(
        f"  While one core computes, the others keep memory busy. So a second buffer saves {saving(single, double)}.\n"
        f"  Less traffic helps: with x and y kept out of L2, z stays in it, which saves {saving(double, bypass)}."
    )

    if plot:
        write_plot(plot, {"Add, tiles of 128, one buffer": one, "Add, tiles of 128, two buffers": two})


if __name__ == "__main__":
    main()
