"""Low-rank adapters on a model's projections, and merging them into its weights."""

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

SCALE = 2.0  # alpha / rank


class Adapted(nn.Cell):
    """base(x) + SCALE x down^T up^T. `up` starts at zero, so the model starts as it was."""

    def __init__(self, base: nn.Dense, rank: int, random: np.random.Generator) -> None:
        super().__init__()
        outputs, inputs = base.weight.shape
        self.base = base
        self.down = Parameter(Tensor(random.uniform(-1, 1, (rank, inputs)) / inputs**0.5, base.weight.dtype))
        self.up = Parameter(Tensor(np.zeros((outputs, rank)), base.weight.dtype))

    def construct(self, x: Tensor) -> Tensor:
        return self.base(x) + ops.dense(ops.dense(x, self.down) * SCALE, self.up)


def _children(model: nn.Cell, kind: type) -> list[tuple[nn.Cell, str, nn.Cell]]:
    cells = [cell for _, cell in model.model.layers.cells_and_names()]
    return [(cell, name, x) for cell in cells for name, x in cell.name_cells().items() if isinstance(x, kind)]


def adapt(model: nn.Cell, rank: int, seed: int) -> None:
    """Freeze the model, and give every projection in its blocks an adapter."""
    for parameter in model.get_parameters():
        parameter.requires_grad = False
    random = np.random.default_rng(seed)
    for owner, name, dense in _children(model, nn.Dense):
        setattr(owner, name, Adapted(dense, rank, random))
    model.update_parameters_name()


def merge(model: nn.Cell) -> None:
    for owner, name, adapted in _children(model, Adapted):
        weight = adapted.base.weight
        weight.set_data(Tensor(weight.asnumpy() + SCALE * adapted.up.asnumpy() @ adapted.down.asnumpy()))
        setattr(owner, name, adapted.base)
    model.update_parameters_name()
