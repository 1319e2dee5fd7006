"""The host's CPU time for one MoE layer of a tiny DeepSeek-V3, forward and backward.

Run it with STAND_IN_IDLE=1, and with MS_DEV_HOST_BLOCKING_RUN=1, without which MindSpore's idle queues spin.
"""

import tempfile
import time
import timeit
from pathlib import Path

from mindformers.pynative.trainer import Trainer

import ms_custom_ops as mco

from .eager_jobs import write_jobs
from .run_eager_job import last_layers_step

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(str(*write_jobs(Path(folder), ["v3"])))
        step, times = last_layers_step(trainer), {mco.unpatch: [], mco.patch: []}
    for switch in [*times] * 3:
        switch(*trainer.model)
        times[switch] += timeit.repeat(step, timer=time.process_time, number=1, repeat=6)
    plain, patched = (min(each) * 1e3 for each in times.values())
    print(f"unpatched {plain:.2f} ms, patched {patched:.2f} ms, ratio {patched / plain:.2f}")
