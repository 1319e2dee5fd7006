"""Runs `fine-tune` once for each argument, in one process: `samples_worker.py "FLAGS" "FLAGS" ...`.

`--cpu` first chooses that device. `--interrupt` among the flags sends the last worker SIGTERM in its second step.
"""

import os
import signal
import sys
from unittest import mock

import mindspore as ms
from mindspore import communication

from ms_custom_ops import cli
from ms_custom_ops.finetune.log import Log
from ms_custom_ops.finetune.trainer import Trainer


def report(trainer):
    if (moment := trainer.state().get("moment1.model.layers.0.mlp.up_proj.weight")) is not None:
        print("part:", moment.shape, file=sys.stderr)
    print("trainer:", type(trainer).__name__, file=sys.stderr)


def fine_tune(flags):
    steps, command = [], ["fine-tune", *(flag for flag in flags if flag != "--interrupt")]
    print("\nrun into", cli.parse(command).output, flush=True)

    def step(self, rows, step=Trainer.step):
        steps.append(rows)
        if "--interrupt" in flags and len(steps) == 2 and communication.get_rank() == 1:
            signal.raise_signal(signal.SIGTERM)
        if "MS_SIMULATION_LEVEL" in os.environ:  # MindSpore fakes the collectives, so no value would be right
            self.graph.compile(*self.batches(rows)[0], ms.Tensor(True))
            report(self)
            sys.exit(0)
        result = step(self, rows)
        report(self)
        return result

    try:
        with mock.patch.object(Trainer, "step", step), mock.patch.object(Log, "plot"):
            cli.run(command)
    except SystemExit as stop:
        if "stopped after step 2" not in str(stop):
            raise


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        ms.set_device("CPU") if argument == "--cpu" else fine_tune(argument.split())
