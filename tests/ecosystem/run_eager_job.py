"""Trains each YAML file with mindformers' PyNative trainer, and writes what happened to NAME.pickle."""

import pickle
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import mindspore as ms
import numpy as np
from mindformers.pynative.callback import TrainerCallback
from mindformers.pynative.trainer import Trainer

from tests.ascend.stand_in.device import recording


class Observer(TrainerCallback):
    """Each step's loss, and the first step's gradients and tokens for each expert."""

    def __init__(self, trainer):
        self.losses, self.gradients, self.counts = [], {}, {}
        (self.model,), self.update = trainer.model, trainer._optimizer_update
        trainer._optimizer_update = self.before_update
        trainer.callback_handler.add_callback(self)

    def before_update(self):
        for name, weight in () if self.losses else self.model.parameters_and_names():
            if weight.requires_grad and weight.grad is not None:
                self.gradients[name] = weight.grad.asnumpy().astype(np.float64)
            elif name.endswith("tokens_per_expert"):
                self.counts[name] = weight.asnumpy().tolist()
        return self.update()

    def on_step_end(self, *_, loss, **__):
        self.losses.append(loss.asnumpy().item())


def last_layers_step(trainer):
    """A function that runs the last layer forward and backward, on what the model hands it."""
    (model,), given = trainer.model, []
    layer = model.model.decoder.layers[len(model.model.decoder.layers) - 1]
    hook = layer.register_forward_pre_hook(lambda _, *inputs: given.extend(inputs), with_kwargs=True)
    with ms._no_grad():
        model.set_train()(**next(trainer.train_dataset.create_dict_iterator(num_epochs=1)))
    hook.remove()
    (hidden, *args), kwargs = given
    hidden.requires_grad, ones = True, ms.mint.ones_like(hidden)

    def step():
        for leaf in (hidden, *layer.trainable_params()):
            leaf.grad = None
        layer(hidden, *args, **kwargs)[0].backward(ones)
        ms.runtime.synchronize()

    step()
    return step


def run(file):
    trainer = Trainer(str(file))
    observer, step = Observer(trainer), last_layers_step(trainer)
    with recording() as launches:
        step()
        layer = Counter(name.removeprefix("aclnn") for name, _ in launches())
    for weight in observer.model.trainable_params():
        weight.grad = None
    trainer.train()
    found = {name: getattr(observer, name) for name in ("losses", "gradients", "counts")}
    return SimpleNamespace(loss=observer.losses[0], layer=layer, **found)


if __name__ == "__main__":
    for file in map(Path, sys.argv[1:]):
        Path(f"{file.stem}.pickle").write_bytes(pickle.dumps(run(file)))
