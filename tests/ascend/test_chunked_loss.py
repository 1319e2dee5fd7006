"""What the loss of a head launches on an NPU, and what it holds."""

import mindspore as ms
import pytest
from mindspore import amp, nn, ops

import ms_custom_ops as mco
from ms_custom_ops.ops.losses import pieces
from ms_custom_ops.ops.losses.linear_cross_entropy import training_loss
from ms_custom_ops.specs.linear_cross_entropy import linear_cross_entropy_call

from .stand_in.device import recording


class Step(nn.Cell):
    def __init__(self, loss, positions=(0, 1)):
        super().__init__()
        self.step = ms.value_and_grad(loss, positions)

    def construct(self, x, weight, labels):
        return self.step(x, weight, labels)


class Call(nn.Cell):
    def __init__(self, function, **options):
        super().__init__()
        self.function, self.options = function, options

    def construct(self, x, weight, labels):
        return self.function(x, weight, labels, **self.options)


def launched(step, tensors):
    with recording() as launches:
        step(*tensors)
        return launches()


def products(launches):
    """The first operand of each: its dtype, and then its shape."""
    return [arguments[0] for name, arguments in launches if name in ("aclnnMm", "aclnnMatmul")]


def head(tokens, hidden, vocabulary, dtype="bfloat16"):
    return linear_cross_entropy_call([tokens, hidden], vocabulary, dtype, "float32").tensors()


@pytest.mark.parametrize("frozen", [False, True])
def test_training_makes_three_products_or_two_for_a_frozen_head(frozen, graph_mode):
    step = Step(Call(training_loss, frozen=frozen, mean=True), 0 if frozen else (0, 1))
    launches = launched(step, head(6, 8, 11))
    assert len(products(launches)) == (2 if frozen else 3)
    assert len(launches) <= 16


@pytest.mark.parametrize(
    ("function", "options", "count"),
    [
        (mco.linear_cross_entropy, {}, 3),
        (mco.linear_cross_entropy, {"reduction": "none"}, 4),
        (mco.log_probs, {}, 4),
    ],
    ids=["mean", "none", "log_probs"],
)
def test_under_amp_all_products_have_one_dtype(function, options, count, mode):
    """Otherwise the gradient would be that of other logits than the loss."""
    loss = amp.auto_mixed_precision(Call(function, **options), "auto", ms.bfloat16)
    operands = products(launched(Step(loss), head(6, 8, 11, "float32")))
    assert {dtype for dtype, *_ in operands} == {"bfloat16"}
    assert len([shape for _, *shape in operands if shape != [1, 1]]) <= count


def plain_loss(x, weight, labels):
    return mco.cross_entropy(ops.MatMul(transpose_b=True)(x, ops.cast(weight, x.dtype)), labels)


def peak_bytes(step, tensors):
    step(*tensors)[0].asnumpy()
    ms.runtime.synchronize()
    ms.runtime.reset_peak_memory_stats()
    before = ms.runtime.memory_allocated()
    step(*tensors)[0].asnumpy()
    ms.runtime.synchronize()
    return ms.runtime.max_memory_allocated() - before


def test_it_needs_less_memory_than_plain_logits(mode, monkeypatch):
    """Qwen2.5-7B at 8192 tokens, with every length a 64th."""
    monkeypatch.setattr(pieces, "MOST_LOGITS", pieces.MOST_LOGITS // 64**2)
    monkeypatch.setattr(pieces, "ALIGNMENT", pieces.ALIGNMENT // 64)
    tensors = head(8192 // 64, 3584 // 64, 152064 // 64)
    ours, plain = (peak_bytes(Step(Call(loss)), tensors) for loss in (mco.linear_cross_entropy, plain_loss))
    assert ours < 0.75 * plain
