"""DeepSeek-V3 and V4 in mindformers' PyNative mode, and its PyNative trainer, on one stand-in card."""

import math
import pickle
from pathlib import Path
from unittest import mock

import mindspore as ms
import numpy as np
import pytest
from mindformers import MindFormerConfig

import ms_custom_ops as mco
from ms_custom_ops import patched

from ..ascend.stand_in.device import recording
from ..workers import run_all
from . import eager_jobs, qwen3
from .qwen3 import assert_close, eager_batch, on_release

pytestmark = on_release("2.1.0")

MODELS = ("v3", "v4", "qwen3")
FLOAT32 = {"compute_dtype": "float32", "params_dtype": "float32"}  # so that rounding hides no fault


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """By model: the results of run_eager_job.py, and of the same through `ms_custom_ops.patched`."""
    folder, script = tmp_path_factory.mktemp("jobs"), Path(__file__).with_name("run_eager_job.py")
    jobs = eager_jobs.write_jobs(folder, MODELS)

    def train(module, *arguments):
        run_all(folder, [{}], module, [*arguments, *jobs])
        return [pickle.loads((folder / f"{name}.pickle").read_bytes()) for name in MODELS]

    both = train(f"{__package__}.{script.stem}"), train(patched.__name__, script)
    return dict(zip(MODELS, zip(*both, strict=True), strict=True))


@pytest.mark.parametrize("name", MODELS)
def test_the_trainer_gives_the_unpatched_losses_and_gradients(name, trained):
    plain, fused = trained[name]
    assert not any("Mco" in kernel for kernel in plain.layer) and fused.layer["McoSwigluPacked"]
    assert fused.counts == plain.counts  # else rounding has sent a token to another expert
    assert_close(fused, plain, loss=1e-3, gradients=8 * 2**-8)
    assert len(plain.losses) == eager_jobs.STEPS and plain.losses[-1] < plain.losses[0] - 0.1
    np.testing.assert_allclose(fused.losses, plain.losses, atol=2e-3)


def test_v3s_layer_takes_at_most_120_launches_and_no_more_copies(trained):
    plain, fused = (each.layer for each in trained["v3"])
    assert fused.total() <= 120 and plain.total() > 200
    assert fused["InplaceCopy"] <= plain["InplaceCopy"]
    assert fused["McoLatentQkv"] == fused["McoMoeRoute"] == fused["McoMoeLoad"] == 1


@pytest.fixture
def eager(_clean_state, monkeypatch):
    qwen3.start("pynative")
    monkeypatch.setattr(
        ms.Tensor, "detach", lambda x: ms.ops.stop_gradient(x), raising=False
    )  # as the trainer adds


def build(name, **changes):
    from mindformers.pynative.trainer.utils import _build_model

    config = MindFormerConfig(**eager_jobs.model_config(name) | FLOAT32 | changes)
    model = _build_model(mock.Mock(["to_dict"], to_dict=lambda: dict(config)))
    with ms._no_grad():
        model.init_states()
    return qwen3.seeded(model)


ONE_LAYER = {"num_hidden_layers": 1, "first_k_dense_replace": 0}
VARIANTS = {
    "as_shipped": ("v3", ONE_LAYER | {"num_nextn_predict_layers": 1}, {}),
    "softmax": (
        "v3",
        ONE_LAYER
        | {"scoring_func": "softmax", "norm_topk_prob": False, "moe_router_load_balancing_type": "aux_loss"}
        | {"q_lora_rank": None, "rotary_interleaved": True, "use_shared_expert_gating": True, "mscale": 2},
        {},
    ),
    "v4": ("v4", {"num_hash_layers": 0, "enable_hyper_connections": False, "hidden_act": "fusedswiglu"}, {}),
    "v4_without_norms": (
        "v4",
        {"num_hash_layers": 0, "num_hidden_layers": 1, "compress_ratios": [0]}
        | {"moe_router_load_balancing_type": "global_aux_loss"},
        {"rms_norm": False},
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_in_float32(variant, eager):
    name, changes, switches = VARIANTS[variant]
    model = build(name, **changes)
    plain = qwen3.run(model, eager_batch())
    assert not mco.patch(model, **switches).skipped
    fused = qwen3.run(model)
    assert_close(fused, plain)
    assert bool(fused.counts["McoSwigluClampedPacked"]) == (changes.get("hidden_act") == "fusedswiglu")
    assert fused.counts["McoMoeRoute"] and not {"Silu", "SwiGlu", "Histc", "Tile"} & fused.counts.keys()


def test_its_own_rope_switch_changes_the_tables_but_no_value(eager):
    plain, fused = (build("v3", num_hidden_layers=1, apply_rope_fusion=on) for on in (False, True))
    mco.patch(fused)
    assert_close(qwen3.run(fused), qwen3.run(plain, eager_batch()))


def test_the_report(eager):
    with pytest.warns(UserWarning, match="layers.0.mlp.router alone: it takes its experts from a table"):
        report = mco.patch(build("v4"))
    assert list(report.skipped) == ["model.decoder.layers.0.mlp.router"]
    assert report.switches_off == ["apply_dsa_kernel_fusion", "moe_permute_fusion", "use_fused_mhc"]
    assert "turn on apply_dsa_kernel_fusion and moe_permute_fusion and use_fused_mhc" in str(report)
    report = mco.patch(build("v3", moe_permute_fusion=True), router=False)
    assert not report.switches_off and "moe_route" not in report.replaced


def test_a_hook_on_the_keys_rope_is_called(eager):
    """Tensor parallelism adds one after the patch, to gather the shared key."""
    model = build("v3", num_hidden_layers=1)
    mco.patch(model)
    model.model.decoder.layers[0].self_attention.apply_rotary_emb_k.register_forward_hook(
        lambda *x: x[-1] * 3
    )
    fused = qwen3.run(model)
    mco.unpatch(model)
    assert_close(fused, qwen3.run(model, eager_batch()))


def test_q_is_handed_off_before_the_keys_are_projected(eager):
    """`context_parallel_async` adds such a hook after the patch, to send q in that time."""
    model, order = build("v3", num_hidden_layers=1), []
    mco.patch(model)
    attention = model.model.decoder.layers[0].self_attention
    for name in ("q_handoff", "linear_kvb"):
        getattr(attention, name).register_forward_hook(lambda *_, name=name: order.append(name))
    qwen3.run(model)
    assert order[:2] == ["q_handoff", "linear_kvb"]


def test_each_pipeline_stage_is_patched(eager, monkeypatch):
    from mindformers.pynative.distributed.pipeline_parallel import StageModelBuilder
    from mindformers.tools.register import MindFormerRegister

    model = build("v3")
    for owner, name in ((StageModelBuilder, "build_stages"), (MindFormerRegister, "get_instance_from_cfg")):
        monkeypatch.setattr(owner, name, vars(owner)[name])
    reports = patched.patch_when_built({})
    layers = mock.Mock(
        num_virtual_stages=2, pp_interleave_num=1, get_layer_range=lambda stage: (stage, stage)
    )
    mesh = mock.Mock(get_local_rank=lambda: 1, size=lambda: 2)
    with mock.patch(f"{StageModelBuilder.__module__}.ScaledLossPipelineStage"):
        StageModelBuilder(layers).build_stages(type(model), model.config, mesh)
    assert [len(report.replaced["moe_route"]) for report in reports] == [1]


class _Queries(ms.nn.Cell):
    def construct(self, q, *_, **__):
        return q


def test_v4s_heads_move_under_a_third_of_the_bytes(eager):
    """Modelled: each launch but the products reads its inputs and writes its outputs once. V4's sizes of a head."""
    sizes = {"num_attention_heads": 32, "v_head_dim": 512, "qk_nope_head_dim": 448, "qk_rope_head_dim": 64}
    layer = {"num_hidden_layers": 1, "num_hash_layers": 0, "compress_ratios": [0], "o_lora_rank": 1}
    dtypes = dict.fromkeys(FLOAT32, "bfloat16")
    attention = build("v4", **sizes, **layer, **dtypes).model.decoder.layers[0].self_attention
    attention.core_attention, x = _Queries(), ms.Tensor(np.ones((4, 1, 64)), ms.bfloat16)

    def moved():
        with recording() as launches:
            ms.grad(attention)(x).asnumpy()
            others = [
                arguments for name, arguments in launches() if not name.endswith(("Mm", "atmul", "MatMul"))
            ]
        return sum(map(size_of, others))

    plain = moved()
    mco.patch(attention)
    assert moved() <= 0.3 * plain


def size_of(arguments):
    """In bytes. The stand-in logs a tensor as [dtype, *shape], and a list's members as shapes."""
    lists = [each for each in arguments if isinstance(each, list) and each]
    tensors = [each for each in lists if isinstance(each[0], str)]
    tensors += [[tensors[-1][0], *shape] for each in lists if isinstance(each[0], list) for shape in each]
    return sum(np.dtype(dtype).itemsize * math.prod(shape) for dtype, *shape in tensors)
