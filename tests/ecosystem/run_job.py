"""Trains as mindformers' run_mindformer.py does, which its wheel lacks. Writes each step's loss to rank_N.pickle."""

import os
import pickle
import sys
from pathlib import Path

import mindspore as ms
from mindformers import MindFormerConfig, Trainer, build_context

from tests.ascend.stand_in.device import recording


class Losses(ms.Callback):
    def __init__(self):
        self.values = []

    def on_train_step_end(self, run_context):
        self.values.append(run_context.original_args().net_outputs[0].asnumpy().item())


if __name__ == "__main__":
    config, losses = MindFormerConfig(sys.argv[sys.argv.index("--config") + 1]), Losses()
    build_context(config)
    with recording() as launches:
        Trainer(config, callbacks=[losses]).train()
        names = [name for name, _ in launches()]
    ours = sorted({name for name in names if "Mco" in name})
    result = {"losses": losses.values, "ours": ours, "sunk": names.count("GetNext")}
    Path(f"rank_{os.environ.get('MS_NODE_ID', 0)}.pickle").write_bytes(pickle.dumps(result))
