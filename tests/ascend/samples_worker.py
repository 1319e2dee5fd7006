"""Runs fine_tune.py once for each argument, in one process: `samples_worker.py "FLAGS" "FLAGS" ...`.

`--cpu` first chooses that device. `--interrupt` among the flags sends the last worker SIGTERM in its second step.
"""

import os
import runpy
import signal
import sys
from pathlib import Path
from unittest import mock

import mindspore as ms
from mindspore import communication

SAMPLES = Path(__file__).parents[2] / "samples"


def report(trainer):
    print("part:", trainer.state()["moment1.model.layers.0.mlp.up_proj.weight"].shape, file=sys.stderr)


def fine_tune(flags):
    from ms_custom_ops.finetune.trainer import Trainer

    steps = []

    def step(self, rows, step=Trainer.step):
        steps.append(rows)
        if "--interrupt" in flags and len(steps) == 2 and communication.get_rank() == 1:
            signal.raise_signal(signal.SIGTERM)
        if "MS_SIMULATION_LEVEL" in os.environ:  # MindSpore fakes the collectives, so no value would be right
            self.graph.compile(*next(self._batches(rows)), ms.Tensor(True))
            report(self)
            sys.exit(0)
        result = step(self, rows)
        report(self)
        return result

    sys.argv = ["fine_tune.py", *(flag for flag in flags if flag != "--interrupt")]
    try:
        with mock.patch.object(Trainer, "step", step):
            runpy.run_path(str(SAMPLES / "fine_tune.py"), run_name="__main__")
    except SystemExit as stop:
        if "stopped after step 2" not in str(stop):
            raise


if __name__ == "__main__":
    sys.path.insert(0, str(SAMPLES))
    for argument in sys.argv[1:]:
        ms.set_device("CPU") if argument == "--cpu" else fine_tune(argument.split())
