"""`patch` on the real mindformers, over the stand-in for CANN. `make test-ecosystem` runs this for each release."""

import mindformers
import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco

from . import qwen3
from .qwen3 import assert_close, eager_batch, on_release

FLOAT32 = {"compute_dtype": "float32"}  # so that rounding hides no fault
REPLACED = {"rms_norm": 9, "add_rms_norm": 2, "rms_norm_rope_qk": 2, "swiglu": 2, "cross_entropy": 1}


@pytest.fixture
def graph(_clean_state):
    qwen3.start("graph")


@pytest.fixture
def eager(_clean_state):
    qwen3.start("pynative")


def counts(report):
    return {operator: len(cells) for operator, cells in report.replaced.items()}


def state(model):
    cells = [(name, type(cell), dict(vars(cell)).keys()) for name, cell in model.cells_and_names()]
    return cells, [parameter.name for parameter in model.get_parameters()]


def test_qwen3_takes_at_most_120_launches(graph):
    model = qwen3.build(spread=0.02)
    plain, names = qwen3.run(model), state(model)[1]
    report = mco.patch(model)
    patched = qwen3.run(model)
    assert counts(report) == {**REPLACED, "attention": 2} and not report.skipped
    assert len(patched.launches) <= 120 and len(plain.launches) > 250
    assert_close(patched, plain, loss=1e-3, gradients=4 * 2**-8)
    assert state(model)[1] == names
    logits = next(arguments[0] for name, arguments in patched.launches if name == "aclnnMcoCrossEntropy")
    assert logits[0] == "bfloat16"


@on_release("2.0.0")
def test_its_other_layouts_under_recomputation(graph):
    model = qwen3.build(
        recompute={"recompute": True},
        use_eod_reset=True,
        use_interleaved_weight_layout_mlp=False,
        use_contiguous_weight_layout_attention=True,
        fp32_residual_connection=True,
        **FLOAT32,
    )
    plain = qwen3.run(model)
    assert not mco.patch(model).skipped
    patched = qwen3.run(model)
    assert_close(patched, plain)
    for name in ("Mm", "FlashAttentionScore"):
        assert patched.counts[name] == plain.counts[name]
    assert patched.counts["McoSwigluPacked"] == patched.counts["McoAddRmsNorm"] == 4


@on_release("2.0.0")
def test_selected_recomputation_is_kept(graph):
    selected = {"select_recompute": True, "select_comm_recompute": [r"pre_mlp_layernorm\.norm"]}
    model = qwen3.build(recompute=selected, num_hidden_layers=1)
    with pytest.warns(UserWarning, match="pre_mlp_layernorm alone: a part of it is selected"):
        mco.patch(model)
    found = qwen3.run(model).counts
    assert (found["McoSwigluPacked"], found["RmsNorm"], found["McoAddRmsNorm"]) == (1, 1, 0)


def test_experts_keep_the_vendors_kernels(graph):
    model = qwen3.build(**qwen3.EXPERTS, **FLOAT32, num_hidden_layers=1)
    plain = qwen3.run(model)
    with pytest.warns(UserWarning, match="in a graph, experts and their router keep the vendor's kernels"):
        assert mco.patch(model).switches_off == ["moe_permute_fusion"]
    patched = qwen3.run(model)
    assert_close(patched, plain)
    assert patched.counts["SwiGlu"] == plain.counts["SwiGlu"] > 0 == patched.counts["RmsNorm"]


def test_unpatch_and_each_switch(graph):
    model = qwen3.build()
    before = state(model)
    for switch, operators in {
        "rope": {"rms_norm_rope_qk"},
        "swiglu": {"swiglu"},
        "rms_norm": {"rms_norm", "add_rms_norm", "rms_norm_rope_qk"},
        "attention": {"attention"},
        "loss": {"cross_entropy"},
    }.items():
        replaced = mco.patch(model, **{switch: False}).replaced.keys()
        assert replaced - {"rope"} == {*REPLACED, "attention"} - operators
        assert ("rope" in replaced) == (switch == "rms_norm")
    mco.unpatch(model)
    assert state(model) == before
    assert model.model.decoder.layers[0].self_attention.core_attention.input_layout == "BNSD"


def test_an_unknown_release_is_left_alone(graph, monkeypatch):
    model = qwen3.build()
    before = state(model)
    monkeypatch.setattr(mindformers, "__version__", "2.2.0")
    with pytest.warns(UserWarning, match="replaced nothing; .* it is of mindformers 2.2.0"):
        mco.patch(model)
    assert state(model) == before


def test_unknown_cells_are_left_alone(graph):
    model = qwen3.build(hidden_act="gelu")
    norm = model.model.decoder.layers[0].pre_mlp_layernorm
    object.__setattr__(norm, "__class__", type("ScaledRMSNorm", (type(norm),), {}))
    with pytest.warns(UserWarning, match="its class, ScaledRMSNorm, is not known"):
        report = mco.patch(model)
    assert report.replaced["add_rms_norm"] == ["model.decoder.layers.1"]
    assert report.skipped["model.decoder.layers.0.mlp"] == "its activation, gelu, is not SiLU"


def test_the_logits_cannot_be_dropped(graph):
    with pytest.warns(UserWarning, match="left model.loss alone: keep_logits=False is for mindone's models"):
        mco.patch(qwen3.build(), keep_logits=False)


@on_release("2.0.0")
def test_the_older_pynative_model_is_left_alone(eager):
    with pytest.warns(UserWarning, match="replaced nothing; .* only that of 2.1.0 is known"):
        mco.patch(qwen3.build())


@on_release("2.1.0")
def test_qwen3_in_pynative_mode(eager):
    model = qwen3.build(**FLOAT32)
    plain = qwen3.run(model, eager_batch())
    assert counts(mco.patch(model)) == {**REPLACED, "attention": 2}
    patched = qwen3.run(model)
    assert_close(patched, plain)
    assert not {"Silu", "Neg", "Exp"} & patched.counts.keys()
    assert patched.counts["RmsNorm"] == 1  # of the embeddings, which are a view
    mco.unpatch(model)
    assert_close(qwen3.run(model, eager_batch()), plain, loss=0, gradients=0)


@on_release("2.1.0")
def test_a_hook_that_comes_after_the_patch_is_called(eager):
    def run_with_hooks(patched):
        model = qwen3.build(**FLOAT32)
        if patched:
            mco.patch(model)
        layer = model.model.decoder.layers[0]
        for cell in (layer.pre_mlp_layernorm, layer.self_attention.q_layernorm, layer.mlp.activation_func):
            cell.register_forward_hook(lambda cell, inputs, output: output * 2)
        return qwen3.run(model, eager_batch())

    assert_close(run_with_hooks(True), run_with_hooks(False))


@on_release("2.1.0")
def test_the_clamped_gate(eager):
    from mindformers.pynative.layers.activation import ClampedSwiGlu

    mlp = qwen3.build(**FLOAT32, hidden_act="fusedswiglu").model.decoder.layers[0].mlp
    mlp.activation_func, mlp.use_clamped_swiglu = ClampedSwiGlu(0.5), True  # as in its models with experts
    x = np.random.default_rng(0).normal(size=(5, 2, 64))
    packed = x @ mlp.linear_fc1.weight.asnumpy().T
    gate, up = packed[..., 0::2].clip(max=0.5), packed[..., 1::2].clip(-0.5, 0.5)
    expected = gate / (1 + np.exp(-gate)) * up @ mlp.linear_fc2.weight.asnumpy().T
    assert counts(mco.patch(mlp)) == {"swiglu": 1}
    np.testing.assert_allclose(mlp(ms.Tensor(x, ms.float32)).asnumpy(), expected, atol=1e-5)
