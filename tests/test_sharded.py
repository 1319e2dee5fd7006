"""The splits that mco.sharded takes and refuses. tests/ascend/test_sharding.py runs them on several devices."""

import functools

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn
from mindspore.parallel import Layout

import ms_custom_ops as mco
from ms_custom_ops.parallel.layouts import output_layouts
from ms_custom_ops.runtime.axes import rules

MESH = Layout((2, 4, 1), ("a", "b", "c"))


def layout(letters):
    return MESH(*["None" if letter == "-" else letter for letter in letters])


def ones(*shape, dtype=np.float32):
    return ms.Tensor(np.ones(shape, dtype))


X, WEIGHT, HEADS, TABLE = ones(4, 8), ones(8), ones(4, 4, 4, 8), ones(4, 8)
IDS = ones(4, dtype=np.int32)
REFUSED = [
    (mco.rms_norm, (X, WEIGHT), "-a a", "axis 1 of x cannot be split, because a row is normalised"),
    (
        mco.add_rms_norm,
        (X, X, WEIGHT),
        "a- -- -",
        "axis 0 of residual is whole, but axis 0 of x, .* over 'a'",
    ),
    (mco.swiglu, (X, X), "ab ba", "axis 0 of up is split over 'b', but"),
    (mco.swiglu_packed, (X,), "-a", r"\[gate \| up\]"),
    (mco.swiglu_quant, (X, X), "-a -a", "a row has one scale"),
    (mco.linear_swiglu, (X, TABLE, TABLE), "-a -a -a", "the whole of each dot product"),
    (mco.linear_swiglu, (X, TABLE, TABLE), "a- a- a-", "'a' splits two axes"),
    (mco.rope, (HEADS, TABLE, TABLE), "---a -- --", "a head's channels"),
    (mco.rope, (HEADS, TABLE, TABLE), "-a-- -- --", "start at position 0. Pass `positions`"),
    (functools.partial(mco.rope, layout="SBHD"), (HEADS, TABLE, TABLE), "a--- -- --", "position 0"),
    (mco.rope, (HEADS, TABLE, TABLE, IDS), "-a-- -- -- -", "axis 0 of positions is whole"),
    (mco.rope, (HEADS, TABLE, TABLE, IDS), "-a-- a- a- a", "all rows of the tables"),
    (mco.rope, (HEADS, ones(4, 4, 8), ones(4, 4, 8)), "a--- --- ---", "axis 0 of cos is whole"),
    (mco.attention, (HEADS, HEADS, HEADS), "-a-- -a-- -a--", "keys of the whole sequence"),
    (mco.attention, (HEADS, ones(4, 4, 2, 8), ones(4, 4, 2, 8)), "--b- --b- --b-", "2, which has no 4 equal"),
    (mco.cross_entropy, (X, IDS), "a- -", "axis 0 of labels is whole"),
    (mco.linear_cross_entropy, (X, TABLE, IDS), "-a -a -", "the whole of its dot product"),
    (mco.log_probs, (X, TABLE, IDS), "a- a- a", "'a' splits two axes"),
    (mco.rms_norm, (X, WEIGHT), "a-", "has 1 layouts, but needs one for each of x, weight"),
    (mco.rms_norm, (X, WEIGHT), "a-- -", "x has 2 axes, but its layout has 3"),
]


@pytest.mark.parametrize(("function", "tensors", "layouts", "reason"), REFUSED)
def test_a_split_that_would_change_the_result_is_refused(function, tensors, layouts, reason):
    with pytest.raises(ValueError, match=reason):
        mco.sharded(function, [layout(each) for each in layouts.split()])(*tensors)


def test_every_function_knows_its_axes():
    functions = {value for value in map(mco.__getattr__, mco.__all__) if ".ops." in value.__module__}
    assert functions <= set(rules)


def test_results_are_split_like_the_inputs():
    rule = rules[mco.linear_swiglu]
    inputs = {"x": ((2, 3, 8), layout("ac-")), "w_gate": ((4, 8), layout("b-"))}
    assert [each.to_dict() for each in output_layouts("", rule, inputs)] == [layout("a-b").to_dict()]


class Packed(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gated = mco.sharded(mco.swiglu_packed, (layout("ab"),))

    def construct(self, x, interleaved):
        return self.gated(x, interleaved=interleaved)


def test_on_one_device_it_is_the_function_and_still_checks(mode):
    x = ms.Tensor(np.tile([1.0, 2.0], (2, 4)), ms.float32)
    np.testing.assert_allclose(Packed()(x, True).asnumpy(), np.full((2, 4), 2 / (1 + np.exp(-1))), rtol=1e-6)
    with pytest.raises(ValueError, match="a part needs both"):
        Packed()(x, False)


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(TypeError, match=r"cannot be checked. .* one of add_rms_norm, attention"):
        mco.sharded(mco.RMSNorm(8), (layout("a-"),))
    with pytest.raises(TypeError, match=r"tuple of mindspore.parallel.Layout"):
        mco.sharded(mco.swiglu, ((2, 1), (2, 1)))
    with pytest.raises(TypeError, match="the partial holds a tensor"):
        mco.sharded(functools.partial(mco.rms_norm, weight=WEIGHT), (layout("a-"),))(X)
    with pytest.raises(ValueError, match="one device matrix"):
        mco.sharded(mco.swiglu, (layout("a-"), Layout((2,), ("a",))("a", "None")))(X, X)
    with pytest.raises(ValueError, match="a layout for each result, with 2 axes"):
        mco.sharded(mco.swiglu, (layout("a-"),) * 2, (layout("a"),))(X, X)
