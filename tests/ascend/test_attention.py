"""What attention asks of CANN's kernels. The stand-in refuses what CANN's manual does."""

import warnings

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from ms_custom_ops.ops.attention import documents
from ms_custom_ops.ops.attention import npu as attention_npu
from ms_custom_ops.ops.attention.function import cached_attention, self_attention
from ms_custom_ops.specs import normal
from ms_custom_ops.specs.attention import CachedAttention, attention_call, packed_ids
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays, as_dout

from .stand_in import counters
from .stand_in.device import recording

LEFT_PADDED = np.array([[-1, -1, 0, 0, 0, 0, 0], [0, 0, 1, 1, 1, -1, -1]], np.int32)
COMING_BACK = np.array([[4, 4, -1, -1, 4, 4, 4], [0, 2, 0, 0, 2, -3, 2]]) << 32
# Ids that are one float32, and in 64 bits also differ from it by one float32.
CLOSE = np.array([[0, 1, 0, 0, 1, 2, 1]], np.int32) + (1 << 30)
WHOLE, SEQUENCES = "aclnnFlashAttentionScore", "aclnnFlashAttentionVarLenScore"
# Queries and keys, the options, and the kernel and sparse mode to expect.
CASES = {
    "causal": ((7, 7), {}, WHOLE, 3),
    "fewer queries": ((3, 7), {"scale": 0.1}, WHOLE, 3),
    "one query": ((1, 7), {"layout": "BHSD"}, WHOLE, 3),
    "more queries": ((7, 4), {}, WHOLE, 3),
    "not causal": ((5, 7), {"causal": False, "layout": "SBHD"}, WHOLE, 0),
    "window": ((7, 7), {"window": 3}, WHOLE, 4),
    "window of one": ((7, 7), {"window": 1}, WHOLE, 4),
    "window, fewer queries": ((2, 7), {"window": 3, "causal": False}, WHOLE, 4),
    "padding": ((7, 7), {"segments": LEFT_PADDED}, SEQUENCES, 3),
    "padding, window": ((7, 7), {"segments": LEFT_PADDED, "window": 2}, SEQUENCES, 4),
    "padding, fewer queries, window": ((4, 7), {"segments": LEFT_PADDED, "window": 2}, WHOLE, 0),
    "documents, not causal": ((7, 7), {"segments": packed_ids(1, 7), "causal": False}, SEQUENCES, 0),
    "ids that come back": ((7, 7), {"segments": COMING_BACK}, SEQUENCES, 3),
    "close ids, narrow values": ((7, 7), {"segments": CLOSE, "value_width": 4}, SEQUENCES, 3),
    "close ids in 64 bits, wide values": (
        (7, 7), {"segments": CLOSE.astype(np.int64) + (1 << 60), "value_width": 12}, SEQUENCES, 3,
    ),
    "ids that come back, window": ((7, 7), {"segments": COMING_BACK, "window": 3}, WHOLE, 0),
}  # fmt: skip


def check(call, net=None, arguments=None):
    douts, net = call.douts(), net or Forward(call, "ascend")
    results = as_arrays(Backward(net, call.float_inputs)(as_dout(douts), *(arguments or call.tensors())))
    for actual, expected in zip(results, call.expected() + call.expected_grads(douts), strict=True):
        assert expected.excess(actual) <= 1


def attention_kernels(launches):
    return [(name, arguments) for name, arguments in launches if "Attention" in name]


def on_the_ai_cpu(launches):
    """By the tables of dtypes in CANN's ops-math, for a 910B."""
    slow = {"SearchSorted": ("int32", "int64", "float32"), "Sort": ("int32", "int64"), "Cumsum": ("int64",)}
    named = [(name.removeprefix("aclnn"), arguments) for name, arguments in launches]
    return [name for name, arguments in named if name in slow and arguments[0][0] in slow[name]]


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(case, mode):
    tokens, options, kernel, sparse_mode = CASES[case]
    with recording() as launches:
        check(attention_call(2, tokens, (4, 2), 8, "float32" if mode == "graph" else "float16", **options))
        launched = launches()
    (name, forward), (_, backward) = attention_kernels(launched)
    assert not on_the_ai_cpu(launched)
    assert (name, forward[-5], backward[-5]) == (kernel, sparse_mode, sparse_mode)


class Packed(nn.Cell):
    def __init__(self, window):
        super().__init__()
        self.window = window

    def construct(self, q, k, v, positions):
        return self_attention(q, k, v, positions, window=self.window)


@pytest.mark.parametrize(("most", "window"), [(14, 3), (14, None), (7, 3)])
def test_positions_become_the_ends_of_sequences(most, window, mode, monkeypatch):
    """With room for only 7, neighbouring documents of one token have to share a sequence."""
    monkeypatch.setattr(documents, "MOST_SEQUENCES", most)
    monkeypatch.setattr(attention_npu, "LONG_DOCUMENT", 7)
    positions = np.array([[0, 1, 2, 3, 4, 0, 0], [0, 0, 5, 9, 0, 0, 0]], np.int32)
    ids = np.array([[0, 0, 0, 0, 0, 1, 2], [0, 1, 1, 1, 2, 3, 4]], np.int32)
    call = attention_call(2, (7, 7), (4, 2), 8, "float16", ids, 4, window=window)
    with recording() as launches:
        check(call, Packed(window), [*call.tensors()[:3], ms.Tensor(positions)])
        launched = launches()
    (_, forward), _ = attention_kernels(launched)
    ends = [5, 6, 7, 8, 11, 12, 13, 14] if most == 14 else [5, 8, 11, 14]
    empty = most - len(ends) if mode == "graph" and not window else 0
    assert forward[8] == forward[9] == ends + [14] * empty
    assert not on_the_ai_cpu(launched)


class Layers(nn.Cell):
    def __init__(self, count):
        super().__init__()
        self.count = count

    def construct(self, q, k, v, positions, segments):
        segments = documents.find_documents(q, positions, segments)
        for _ in range(self.count):
            q = self_attention(q, k, v, positions, segments)
        return q


@pytest.mark.parametrize("given", ["positions", "padding", "ids that come back"])
def test_documents_are_found_once_for_all_layers(given, mode):
    q, k, v, _ = attention_call(2, (7, 7), (4, 2), 8, "float32").tensors()

    def step(layers):
        rows = ms.Tensor(COMING_BACK if given == "ids that come back" else LEFT_PADDED) * 1  # on the device
        gradient = ms.grad(Layers(layers), (0, 1, 2))
        ms.runtime.synchronize()
        before = counters.read()
        with recording() as launches:
            gradient(q, k, v, *((rows, None) if given == "positions" else (None, rows)))
            ms.runtime.synchronize()
            sorts = [name for name, _ in launches()].count("aclnnSort")
        after = counters.read()
        return sorts, after["waits"] - before["waits"], after["aclop_launches"] - before["aclop_launches"]

    if mode == "graph":
        assert step(3)[0] == {"positions": 1, "padding": 4, "ids that come back": 5}[given]
    else:
        step(1)  # it copies q, k and v to the device
        (sorts, waits, by_aclop), deeper = step(1), step(3)
        assert deeper == (sorts, waits, by_aclop) and sorts == by_aclop == 0


def test_too_many_tokens_are_refused(mode):
    x = ms.Tensor(np.zeros((3, 350_000, 1, 1), np.float16))
    with pytest.raises(ValueError, match=r"1050000 tokens, but .* at most 1048576"):
        Packed(None)(x, x, x, ms.Tensor(np.arange(350_000, dtype=np.int32)))


def test_too_many_documents_are_refused():
    x = ms.Tensor(np.zeros((1, 4098, 1, 1), np.float16))
    with pytest.raises(ValueError, match=r"2049 documents, but .* at most 2048"):
        Packed(None)(x, x, x, ms.Tensor(np.arange(4098, dtype=np.int32) % 2))


@pytest.mark.parametrize(
    ("limit", "most", "dynamic"), [("MOST_SEQUENCES", 3, False), ("MOST_TOKENS", 6, True)]
)
def test_a_graph_that_has_run_refuses_a_batch_past_a_limit(limit, most, dynamic, graph_mode, monkeypatch):
    """The error is MindSpore's own, which comes before any rule of the stand-in."""
    monkeypatch.setattr(documents, limit, most)
    net, x = Packed(None), ms.Tensor(np.ones((1, 8, 1, 8), np.float32))
    if dynamic:
        any_length = ms.Tensor(shape=[1, None, 1, 8], dtype=ms.float32)
        net.set_inputs(any_length, any_length, any_length, ms.Tensor(shape=[None], dtype=ms.int32))
    fits = ms.Tensor(x.asnumpy()[:, : 6 if dynamic else 8])
    y = net(fits, fits, fits, ms.Tensor(np.arange(fits.shape[1], dtype=np.int32) % 3))
    np.testing.assert_allclose(y.asnumpy(), 1, 1e-6)
    with pytest.raises(RuntimeError, match=r"actual_seq_qlen .* the last number is equal to T"):
        net(x, x, x, ms.Tensor(np.arange(8, dtype=np.int32) % 2)).asnumpy()


def test_a_call_that_runs_unfused_says_why_once(mode):
    attention_npu._warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for tokens in (3, 4):
            check(attention_call(1, (tokens, tokens), (2, 1), 8, "float16", softcap=2.0))
    assert ["a soft cap" in str(each.message) for each in caught if "unfused" in str(each.message)] == [True]


def cached_call(ids, queries, dtype, window):
    """Every slot that is not to be read holds NaN, and so do the new keys of padding."""
    (batch, length), room = ids.shape, ids.shape[1] + 3
    q, k, v, _ = attention_call(batch, (queries, room), (4, 2), 16, dtype).inputs
    new = [normal([batch, queries, 2, 16], dtype, seed) for seed in (5, 6)]
    for cache, written in zip((k, v), new, strict=True):
        cache[:, length - queries :], written[ids[:, -queries:] < 0] = np.nan, np.nan
    slots = np.moveaxis(np.mgrid[:batch, length - queries : length], 0, -1).astype(np.int32, order="C")
    inputs = q, k, v, np.pad(ids, ((0, 0), (0, 3))).astype(np.int32), np.int32([length]), slots, *new
    return CachedAttention(list(inputs), {"window": window})


@pytest.mark.parametrize("window", [None, 3])
@pytest.mark.parametrize(
    ("ids", "queries", "dtype", "kernels"),
    [
        (LEFT_PADDED, 7, "bfloat16", [SEQUENCES]),
        (LEFT_PADDED, 3, "float16", [SEQUENCES]),
        (LEFT_PADDED, 1, "float32", [SEQUENCES]),
        (LEFT_PADDED, 1, "bfloat16", ["aclnnFusedInferAttentionScoreV2"]),
        (LEFT_PADDED * 0, 1, "float16", ["aclnnFusedInferAttentionScoreV2"]),
        (COMING_BACK >> 32, 4, "float16", [WHOLE, WHOLE]),
    ],
)
def test_a_cache_is_written_and_read_where_it_lies(ids, queries, dtype, kernels, window):
    call = cached_call(ids, queries, dtype, window)
    tensors = call.tensors()
    with recording() as launches:
        (y,) = as_arrays(cached_attention(*tensors, window=window))
        launched = launches()
    assert call.expected()[0].excess(y) <= 1
    assert [name for name, _ in attention_kernels(launched)] == kernels
    whole_cache = [dtype, *tensors[1].shape]
    assert [name for name, arguments in launched if whole_cache in arguments] == ["ScatterNdUpdate"] * 2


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


@pytest.mark.parametrize(("given", "window"), [("nothing", None), ("positions", 3), ("segments", 3)])
def test_one_graph_of_the_models_attention_serves_any_shape_without_a_mask(given, window, graph_mode):
    class Net(nn.Cell):
        def construct(self, q, k, v, ids):
            positions, segments = ids if given == "positions" else None, ids if given == "segments" else None
            return self_attention(q, k, v, positions, segments, window=window)

    net, any_size = Net(), ms.Tensor(shape=[None, None, 2, 8], dtype=ms.float32)
    net.set_inputs(any_size, any_size, any_size, ms.Tensor(shape=[None, None], dtype=ms.int32))
    for batch, length in [(2, 7), (1, 5)]:
        positions = np.tile(np.arange(length, dtype=np.int32) % 4, (batch, 1))
        ids = {"positions": (positions == 0).cumsum(1), "segments": LEFT_PADDED[:batch, :length]}.get(given)
        call = attention_call(batch, (length, length), (2, 2), 8, "float32", ids, window=window)
        with recording() as launches:
            y = net(
                *call.tensors()[:3], ms.Tensor(ids.copy() if given == "segments" else positions)
            ).asnumpy()
            ((_, arguments),) = attention_kernels(launches())
        assert call.expected()[0].excess(y) <= 1
        assert arguments[6] == ["bool", 2048, 2048]
