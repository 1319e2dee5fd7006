"""One worker of a parallel Qwen3: `python -m tests.ecosystem.qwen3_worker CASE` writes rank_N.pickle."""

import pickle
import sys
from pathlib import Path

from mindspore.communication import get_rank

import ms_custom_ops as mco

from . import qwen3

# The parallel config, what to recompute, and changes to the model. A process has one device matrix, so one case.
CASES = {
    "tensor": ({"model_parallel": 2}, {}, {"use_interleaved_weight_layout_mlp": False}),
    "sequence": ({"model_parallel": 2, "use_seq_parallel": True}, {"recompute": True}, {}),
    "data": ({"data_parallel": 2}, {}, {"use_eod_reset": True}),
}


def both(case):
    parallel, recompute, changes = CASES[case]
    plain, patched = (
        qwen3.build(parallel, recompute, compute_dtype="float32", num_hidden_layers=1, **changes)
        for _ in range(2)
    )
    report = mco.patch(patched, loss=False)
    return qwen3.run(plain), qwen3.run(patched), report


if __name__ == "__main__":
    (case,) = sys.argv[1:]
    settings = {"parallel_mode": 1, "full_batch": True}
    qwen3.start(use_parallel=True, parallel=settings, parallel_config=dict(CASES[case][0]))
    Path(f"rank_{get_rank()}.pickle").write_bytes(pickle.dumps(both(case)))
