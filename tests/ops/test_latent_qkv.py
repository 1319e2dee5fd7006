"""latent_qkv, beyond the generic tests."""

import functools
import math

import mindspore as ms
import numpy as np
import pytest
from mindspore.parallel import Layout

import ms_custom_ops as mco
from ms_custom_ops.specs.latent_qkv import latent_call
from ms_custom_ops.verify.calls import as_arrays

from .checks import assert_close, assert_within, check, tensor


def test_the_shared_keys_gradient_comes_from_every_head(backend):
    cos, sin = tensor([[math.cos(1)] * 2]), tensor([[math.sin(1)] * 2])
    q, kv = tensor([[[[1, 3, 4]] * 2]]), tensor([[[[1, 2], [3, 4]]]])

    def keys(k_rope):
        return mco.latent_qkv(q, kv, k_rope, cos, sin, interleaved=True, backend=backend)[1]

    k, grad = ms.value_and_grad(keys)(tensor([[[[5, 6]]]]))
    assert_close(k[0, 0], [[1, -2.347314, 7.449169], [3, -2.347314, 7.449169]])
    assert_close(grad.flatten(), [2.763547, -0.602337])


@pytest.mark.parametrize("interleaved", [False, True])
def test_scores_and_gradients_are_those_of_transformers_deepseek_v3(interleaved, device):
    torch = pytest.importorskip("torch")
    theirs = pytest.importorskip("transformers.models.deepseek_v3.modeling_deepseek_v3")
    sizes = {
        "qk_nope_head_dim": 6,
        "qk_rope_head_dim": 4,
        "v_head_dim": 5,
        "kv_lora_rank": 8,
        "q_lora_rank": None,
    }
    config = theirs.DeepseekV3Config(
        hidden_size=16, num_attention_heads=3, num_key_value_heads=3, rope_interleave=interleaved, **sizes
    )
    config._attn_implementation = "eager"
    torch.manual_seed(0)
    layer, x, seen = theirs.DeepseekV3Attention(config, 0), torch.randn(2, 7, 16), {}
    for name in ("q_proj", "kv_b_proj", "kv_a_proj_with_mqa"):
        getattr(layer, name).register_forward_hook(lambda _m, _x, y, name=name: seen.update({name: y}))
    layer.o_proj.register_forward_pre_hook(lambda _m, x: seen.update(result=x[0]))
    tables = theirs.DeepseekV3RotaryEmbedding(config)(x, torch.arange(7)[None])
    layer(x, tables, None)
    projected = [seen[name] for name in ("q_proj", "kv_b_proj", "kv_a_proj_with_mqa")]
    grads = torch.autograd.grad(seen["result"].sum(), projected)
    # Their tables repeat the angles in two halves, whatever the pairing.
    cos, sin = (tensor((t[..., :2].repeat_interleave(2, -1) if interleaved else t).numpy()) for t in tables)

    def as_heads(q, kv, latent):
        return [
            t.detach().numpy().reshape(2, 7, heads, -1)
            for t, heads in ((q, 3), (kv, 3), (latent[..., 8:], 1))
        ]

    def attend(*inputs):
        heads = mco.latent_qkv(*inputs, cos, sin, interleaved=interleaved, backend=device)
        q, k, v = (y.transpose(0, 2, 1, 3) for y in heads)
        return (ms.ops.softmax(q @ k.swapaxes(-1, -2) * layer.scaling) @ v).transpose(0, 2, 1, 3)

    ours = as_arrays(ms.value_and_grad(attend, (0, 1, 2))(*map(tensor, as_heads(*projected))))
    for actual, wanted in zip(
        ours, [seen["result"].detach().numpy().reshape(2, 7, 3, 5), *as_heads(*grads)], strict=True
    ):
        np.testing.assert_allclose(actual, wanted, atol=2e-5)


def test_the_largest_heads(fused):
    check(latent_call(1, 2, 5, (1024, 1024, 1024), "float32", interleaved=True), fused)


def test_a_position_outside_the_tables_spoils_only_its_token(fused):
    call = latent_call(1, 3, 2, (16, 16, 4), "float32", interleaved=True, positions="S")
    call.inputs[-1][1] = 99
    q, k, v = as_arrays(mco.latent_qkv(*call.tensors(), interleaved=True, backend=fused))
    assert np.isnan(q[0, 1]).all() and np.isnan(k[0, 1, :, 16:]).all()
    assert np.isfinite([q[0, ::2], k[0, ::2]]).all() and np.isfinite(v).all()


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("kv", (1, 3, 1, 9), r"needs \[1, 3, 2, 9\], like q but for the head size"),
        ("kv", (1, 3, 2, 6), "needs heads of 6 channels for k, then 1 to 1024 for v"),
        ("k_rope", (1, 3, 2, 4), r"needs \[1, 3, 1, 4\], one head of the tables' width"),
        ("q", (1, 3, 2, 1029), "needs at most 1024 channels that do not turn"),
        ("q", (3, 2, 10), "needs 4 axes"),
    ],
)
def test_bad_input(name, shape, message):
    tensors = latent_call(1, 3, 2, (6, 4, 3), "float32").tensors()
    arguments = dict(zip(["q", "kv", "k_rope", "cos", "sin", "positions"], tensors, strict=True))
    with pytest.raises(ValueError, match=f"latent_qkv: {name} has shape .* but {message}"):
        mco.latent_qkv(**arguments | {name: tensor(np.ones(shape))}, interleaved=True)


def test_sharded_splits_heads_but_not_the_shared_key():
    mesh, call = Layout((2,), ("tp",)), latent_call(1, 3, 4, (6, 4, 3), "float32")
    heads, whole, table = mesh("None", "None", "tp", "None"), mesh(*["None"] * 4), mesh("None", "None")

    def run(kv):
        function = functools.partial(mco.latent_qkv, **call.options)
        return mco.sharded(function, (heads, kv, whole, table, table))(*call.tensors()[:5])

    assert_within(as_arrays(run(heads)), call.expected(), "cpu")
    with pytest.raises(ValueError, match=r"sharded latent_qkv: .*kv"):
        run(whole)
