"""mindformers' Qwen3 at a tiny size, and one forward and backward pass of it on the stand-in for CANN."""

from collections import Counter
from types import SimpleNamespace

import mindformers
import mindspore as ms
import numpy as np
import pytest
from mindformers import MindFormerConfig, build_context
from mindformers.core.context.build_context import set_context
from mindformers.core.parallel_config import build_parallel_config
from mindformers.models.build_model import build_model
from mindformers.parallel_core.training_graph.transformer import attention
from mindspore import nn

from ..ascend.stand_in.device import recording
from . import attention_dtypes

BATCH, LENGTH, VOCABULARY = 2, 16, 128
SIZES = {
    "model_type": "qwen3",
    "architectures": "Qwen3ForCausalLM",
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "seq_length": LENGTH,
    "pad_token_id": 0,
    "position_embedding_type": "rope",
    "hidden_dropout": 0.0,
    "use_flash_attention": True,
    "params_dtype": "float32",
    "compute_dtype": "bfloat16",
}
EXPERTS = {
    "model_type": "qwen3_moe",
    "architectures": "Qwen3MoeForCausalLM",
    "use_contiguous_weight_layout_attention": False,
    "moe_grouped_gemm": True,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "router_dense_type": "float32",
    "moe_router_pre_softmax": True,
    "routed_scaling_factor": 1.5,
}


def start(mode="graph", **job):
    number = ms.GRAPH_MODE if mode == "graph" else ms.PYNATIVE_MODE
    context = {"mode": number, "device_target": "Ascend"}
    build_context({"use_legacy": False, "run_mode": "train", "context": context, **job})
    set_context(mode=number)  # only the first build counts


def build(parallel=None, recompute=None, spread=0.1, **changes):
    """In the current mode, with seeded weights. Without a `spread` for the matrices, with its own."""
    attention.mstype = attention_dtypes
    job = MindFormerConfig(
        parallel_config={"pipeline_stage": 1, **(parallel or {})}, recompute_config=recompute
    )
    build_parallel_config(job)
    config = MindFormerConfig(model_config={**SIZES, **changes})
    model = build_model(config, {"parallel_config": job.parallel_config})
    return seeded(model, spread)


def seeded(model, spread=0.1):
    random = np.random.default_rng(0)
    for weight in model.trainable_params() if spread else ():
        values = random.normal(weight.ndim == 1, 0.3 if weight.ndim == 1 else spread, weight.shape)
        weight.set_data(ms.Tensor(values, weight.dtype))
    return model.set_train()


def batch():
    """Ids, labels, the loss's mask, and positions that restart with each document."""
    random = np.random.default_rng(1)
    ids, labels = random.integers(1, VOCABULARY, (2, BATCH, LENGTH), np.int32)
    labels[:, :3], labels[0, 3] = -100, -1
    mask = (labels >= 0) & (random.random(labels.shape) < 0.8)
    labels[1, 3], mask[1, 3] = VOCABULARY + 5, False
    positions = np.arange(LENGTH, dtype=np.int32) % np.array([[5], [11]], np.int32)
    return ids, labels, mask.astype(np.int32), positions


class Step(nn.Cell):
    def __init__(self, model):
        super().__init__(auto_prefix=False)
        self.model, self.weights = model, ms.ParameterTuple(model.trainable_params())
        self.set_train()

    def loss(self, ids, labels, mask, positions):
        return self.model(input_ids=ids, position_ids=positions, labels=labels, loss_mask=mask)[0]

    def construct(self, ids, labels, mask, positions):
        return ms.value_and_grad(self.loss, None, self.weights)(ids, labels, mask, positions)


def eager_batch():
    """In PyNative mode its own loss gathers at every label, masked or not."""
    ids, labels, mask, positions = batch()
    return ids, labels.clip(0, VOCABULARY - 1), mask, positions


def run(model, inputs=None):
    step = Step(model)
    with recording() as launches:
        loss, gradients = step(*map(ms.Tensor, inputs or batch()))
        gradients = {
            weight.name: gradient.asnumpy().astype(np.float64)
            for weight, gradient in zip(step.weights, gradients, strict=True)
        }
        launched = launches()
    counts = Counter(name.removeprefix("aclnn") for name, _ in launched)
    return SimpleNamespace(loss=loss.asnumpy().item(), gradients=gradients, launches=launched, counts=counts)


def assert_close(actual, expected, loss=2e-5, gradients=2e-3):
    """The defaults are for float32. mindformers' PyNative models still run attention in float16."""
    assert abs(actual.loss - expected.loss) <= loss
    assert actual.gradients.keys() == expected.gradients.keys()
    sizes = {name: np.linalg.norm(wanted) for name, wanted in expected.gradients.items()}
    for name, wanted in expected.gradients.items():
        # V4's residual streams start out equal, so the terms of most of its hyper-connections' gradients cancel.
        least = 1e-3 * max(sizes.values()) if "_hc." in name or ".hc_head." in name else 0
        assert np.linalg.norm(actual.gradients[name] - wanted) <= gradients * max(sizes[name], least), name


def on_release(release):
    """The graph models' cells are the same in both releases, so most tests of them run on one."""
    return pytest.mark.skipif(mindformers.__version__ != release, reason=f"runs with mindformers {release}")
