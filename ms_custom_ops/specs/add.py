"""The Add kernel of the tutorial, which only `profile` knows."""

from . import Launch, Option, Profiled, Spec

SPEC = Spec(
    profiled={
        "add": Profiled(
            lambda x, bypass_l2, scalar: [Launch("add", [x, x], [bypass_l2, scalar])],
            [Option("bypass_l2", "keep the inputs out of L2"), Option("scalar", "one element at a time")],
        )
    }
)
