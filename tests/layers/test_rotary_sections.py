"""Multi-axis RoPE, and RoPE's gradient under each way of compiling."""

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco

DYNAMIC = {"type": "dynamic", "factor": 2}
SECTIONED = [-0.301169, 0.398157, 0.398157, 0.564235, 1.381773, 1.357008, 1.357008, 1.296780]
INTERLEAVED = [-0.301169, -0.301169, 0.050050, 0.867523, 1.381773, 1.381773, 1.413328, 1.116872]


@pytest.mark.parametrize(
    ("keys", "scaling", "expected"),
    [
        ({"model_type": "qwen2_vl"}, {"type": "mrope"}, SECTIONED),
        ({"model_type": "qwen3_vl_text"}, {}, INTERLEAVED),
        ({}, {"mrope_interleaved": True}, INTERLEAVED),
    ],
)
def test_sections_from_a_config(keys, scaling, expected):
    config = {
        "head_dim": 8,
        "rope_theta": 16,
        "rope_scaling": {"mrope_section": [2, 1, 1], **scaling},
        **keys,
    }
    x = ms.Tensor(np.ones((1, 1, 1, 8), np.float32))
    y, _ = mco.RotaryEmbedding.from_config(config, max_positions=4)(x, x, ms.Tensor([[[1]], [[2]], [[3]]]))
    np.testing.assert_allclose(y.asnumpy().ravel(), expected, atol=1e-6)


def rotated(x, positions, interleaved, sign=1):
    """x is [B, S, H, 10], of which four pairs turn: by time, time, height and width."""
    angles = sign * np.moveaxis(positions[[0, 0, 1, 2]], 0, -1)[:, :, None] * 1e4 ** (-np.arange(4) / 4)
    first, second = (
        (np.s_[..., 0:8:2], np.s_[..., 1:8:2]) if interleaved else (np.s_[..., :4], np.s_[..., 4:8])
    )
    y, turned = np.float64(x), (x[first] + 1j * x[second]) * np.exp(1j * angles)
    y[first], y[second] = turned.real, turned.imag
    return y


def sectioned(**arguments):
    return mco.RotaryEmbedding(10, 50, rotary_dim=8, sections=[2, 1, 1], **arguments)


RNG = np.random.default_rng(0)
X, POSITIONS = RNG.standard_normal((2, 5, 3, 10), np.float32), RNG.integers(0, 50, (3, 2, 5))
LAYOUTS = {
    "BSHD": lambda x: x,
    "BHSD": lambda x: x.transpose(0, 2, 1, 3),
    "SBHD": lambda x: x.transpose(1, 0, 2, 3),
    "THD": lambda x: x.reshape(-1, 3, 10),
}


@pytest.mark.parametrize("backend", ["cpu", "emulator", "reference"])
@pytest.mark.parametrize("scaling", [None, DYNAMIC], ids=["table", "computed"])
@pytest.mark.parametrize("interleaved", [False, True])
def test_values_and_gradients_in_every_layout(interleaved, scaling, backend):
    for layout, arrange in LAYOUTS.items():
        layer = sectioned(interleaved=interleaved, scaling=scaling, layout=layout, backend=backend)
        x, positions = (
            ms.Tensor(arrange(X).copy()),
            POSITIONS.reshape(3, -1) if layout == "THD" else POSITIONS,
        )
        (y, _), (dq, _) = ms.value_and_grad(layer, (0, 1))(x, x + 1, ms.Tensor(positions))
        np.testing.assert_allclose(y.asnumpy(), arrange(rotated(X, POSITIONS, interleaved)), atol=2e-6)
        expected = rotated(np.ones_like(X), POSITIONS, interleaved, -1)
        np.testing.assert_allclose(dq.asnumpy(), arrange(expected), atol=2e-6)


def test_one_axis_is_plain_rope():
    x, positions = ms.Tensor(X), POSITIONS[[0, 0, 0]]
    for given in (positions, positions[0]):
        y, _ = sectioned()(x, x, ms.Tensor(given))
        np.testing.assert_allclose(y.asnumpy(), rotated(X, positions, False), atol=2e-6)


def test_a_position_outside_the_table_spoils_only_its_token():
    positions = POSITIONS.copy()
    positions[2, 0, 1], positions[1, 1, 4] = 50, -1
    y, _ = sectioned()(ms.Tensor(X), ms.Tensor(X), ms.Tensor(positions))
    assert np.argwhere(np.isnan(y.asnumpy()).any((2, 3))).tolist() == [[0, 1], [1, 4]]


@pytest.mark.parametrize("scaling", [None, DYNAMIC], ids=["table", "computed"])
def test_one_graph_serves_any_length(scaling, graph_mode):
    layer, any_x = sectioned(scaling=scaling), ms.Tensor(shape=[None, None, 3, 10], dtype=ms.float32)
    layer.set_inputs(any_x, any_x, ms.Tensor(shape=[3, None, None], dtype=ms.int64))
    for length in (5, 2):
        x, positions = X[:, :length].copy(), POSITIONS[..., :length].copy()
        y, _ = layer(ms.Tensor(x), ms.Tensor(x), ms.Tensor(positions))
        np.testing.assert_allclose(y.asnumpy(), rotated(x, positions, False), atol=2e-6)


@pytest.fixture(params=["fullgraph", "strict", "bytecode"])
def jit(request):
    if request.param == "strict":
        ms.set_context(jit_syntax_level=ms.STRICT)
    yield {
        "fullgraph": ms.jit(fullgraph=True),
        "strict": ms.jit,
        "bytecode": ms.jit(capture_mode="bytecode"),
    }[request.param]
    ms.set_context(jit_syntax_level=ms.LAX)


def test_gradients_compile(jit):
    table, computed = sectioned(), sectioned(scaling=DYNAMIC)

    def total(x, positions, cos):
        y = table(x, x, positions)[0] + computed(x, x, positions)[1]
        return y.sum() + mco.rope(x, cos, ms.ops.zeros_like(cos)).sum()

    def gradients(x, positions, cos):
        return ms.grad(total, (0, 2))(x, positions, cos)

    dx, dcos = jit(gradients)(ms.Tensor(X), ms.Tensor(POSITIONS), ms.Tensor(np.ones((5, 4), np.float32)))
    np.testing.assert_allclose(
        dx.asnumpy(), 2 * rotated(np.ones_like(X), POSITIONS, False, -1) + 1, atol=4e-6
    )
    np.testing.assert_allclose(dcos.asnumpy(), np.float64(X).sum((0, 2))[:, :4], atol=4e-6)
