"""The masks and arguments that mco.attention gives CANN's kernel. The stand-in refuses what CANN's manual does."""

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops.specs.attention import attention_call, packed_ids
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays, as_dout

from .stand_in.device import recording

LEFT_PADDED = np.array([[-1, -1, 0, 0, 0, 0, 0], [0, 0, 1, 1, 1, -1, -1]], np.int32)
# Queries and keys, the options, and the sparse mode to expect, or None for unfused operators.
CASES = {
    "causal": ((7, 7), {}, 3),
    "fewer queries": ((3, 7), {"scale": 0.1}, 3),
    "one query": ((1, 7), {"layout": "BHSD"}, 3),
    "more queries": ((7, 4), {}, 0),
    "not causal": ((5, 7), {"causal": False, "layout": "SBHD"}, 0),
    "window": ((7, 7), {"window": 3}, 4),
    "window of one": ((7, 7), {"window": 1}, 4),
    "window, fewer queries": ((2, 7), {"window": 3, "causal": False}, 4),
    "padding": ((7, 7), {"segments": LEFT_PADDED}, 0),
    "padding, fewer queries, window": ((4, 7), {"segments": LEFT_PADDED, "window": 2}, 0),
    "documents, not causal": ((7, 7), {"segments": packed_ids(2, 7), "causal": False}, 0),
    "soft cap": ((7, 7), {"softcap": 2.0}, None),
}


def check(call):
    douts = call.douts()
    results = as_arrays(Backward(Forward(call, "ascend"), call.float_inputs)(as_dout(douts), *call.tensors()))
    for actual, expected in zip(results, call.expected() + call.expected_grads(douts), strict=True):
        assert expected.excess(actual) <= 1


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(case, mode):
    tokens, options, sparse_mode = CASES[case]
    with recording() as launches:
        check(attention_call(2, tokens, (4, 2), 16, "float16", **options))
        flash = [arguments for name, arguments in launches() if name.startswith("aclnnFlashAttentionScore")]
    assert [arguments[-5] for arguments in flash] == ([] if sparse_mode is None else [sparse_mode] * 2)


def test_bfloat16_past_the_compressed_mask():
    check(attention_call(1, (3, 2100), (1, 1), 16, "bfloat16", window=2060))


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"sparse_mode": 3, "attn_mask": np.zeros((2048, 2048), bool)}, "the mask is the upper triangle"),
        ({"next_tokens": 0, "attn_mask": np.zeros((4, 4), bool)}, "hides all outside preTokens"),
        ({"attn_mask": np.ones((4, 4), bool)}, "a row that sees nothing"),
    ],
)
def test_the_stand_in_refuses_what_would_be_wrong_on_the_chip(options, rule):
    x = ms.Tensor(np.ones((1, 4, 1, 16), np.float16))
    options = {**options, "attn_mask": ms.Tensor(options["attn_mask"])}
    with pytest.raises(RuntimeError, match=rule):
        ms.ops.flash_attention_score(x, x, x, 1, input_layout="BSND", **options).asnumpy()
