"""As stored_first.py, against the third release, and with what that added."""

import pickle
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn
from stored_first import IDS, POSITIONS, SIZES, K, Q, X, Y, main, normal, randomised

import ms_custom_ops as mco
from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

CONFIG = LlamaConfig(**SIZES, model_type="qwen3", attention_bias=True)
NARROW = Tensor(normal(6, 16), ms.bfloat16)
FLOATS = (X, normal(50, 16), Q, K, normal(4), normal(4))
TABLES = (normal(8, 4), normal(8, 4))
GRADIENTS = (normal(3, 5), Tensor(normal(7), ms.float16))


def with_gradient_kernels(x, head, q, k, q_weight, k_weight):
    return (
        *mco.log_probs(x, head, IDS, temperature=0.7),
        *mco.rms_norm_rope_qk(q, k, q_weight, k_weight, TABLES[0], TABLES[1], POSITIONS, eps=0.1, offset=1.0),
    )


class Added(nn.Cell):
    """Calls the public kernels that the second release lacked."""

    def construct(self, *floats):
        gradients = ms.grad(with_gradient_kernels, (0, 1, 2, 3, 4, 5))(*floats)
        return *with_gradient_kernels(*floats), *gradients, mco.linear_swiglu(floats[0], NARROW, NARROW)


class Step(nn.Cell):
    """AdamW on a float32 and a float16 weight."""

    def __init__(self):
        super().__init__(auto_prefix=False)
        self.wide = ms.Parameter(Tensor(np.linspace(-1, 1, 15).reshape(3, 5), ms.float32), "wide")
        self.narrow = ms.Parameter(Tensor(np.linspace(1, 2, 7), ms.float16), "narrow")
        self.optimizer = mco.AdamW(self.trainable_params(), 0.1, max_grad_norm=1.0)

    def construct(self, first, second):
        norm = self.optimizer((first, second))
        return norm, self.wide + 0, self.narrow + 0


def store():
    randomised(LlamaForCausalLM(CONFIG)).save_pretrained("base", dtype=ms.bfloat16)
    model = LlamaForCausalLM.from_pretrained("base", dtype="auto")
    model.add_lora(2, 3, ["q_proj", "down_proj"])
    for parameter in model.trainable_params():
        parameter.set_data(normal(*parameter.shape))
    model.save_adapter("adapter")
    ms.save_checkpoint(model, "adapted.ckpt")
    ms.export(model, IDS, file_name="model", file_format="MINDIR")
    ms.export(Added(), *FLOATS, file_name="operators", file_format="MINDIR")

    step = Step()
    step(GRADIENTS[0] * -2, GRADIENTS[1] * 0.5)
    ms.save_checkpoint(step, "step.ckpt")
    ms.export(step, *GRADIENTS, file_name="step", file_format="MINDIR")

    longrope = {"rope_type": "longrope", "short_factor": [1, 2], "long_factor": [3, 4], "factor": 2}
    layers = {  # MindSpore cannot pickle the Dense in a LoRA
        "norm": randomised(mco.RMSNorm(16, 0.1)),
        "swiglu": mco.SwiGLU(),
        "rotary": mco.RotaryEmbedding(4, 8),
        "dynamic": mco.RotaryEmbedding(4, 4, scaling={"rope_type": "dynamic", "factor": 2}),
        "longrope": mco.RotaryEmbedding(4, 4, scaling=longrope),
    }
    Path("layers.pickle").write_bytes(pickle.dumps(layers))


def results():
    model = LlamaForCausalLM.from_pretrained("adapter")
    gradients = ms.grad(model, None, model.trainable_params())(IDS, IDS)
    yield "folder adapter", [model(IDS), *gradients]

    model = LlamaForCausalLM.from_pretrained("base", dtype="auto")
    model.add_lora(2, 3, ["q_proj", "down_proj"])
    assert ms.load_param_into_net(model, ms.load_checkpoint("adapted.ckpt"), strict_load=True) == ([], [])
    yield "ckpt adapted", [model(IDS)]
    step = Step()
    missing, unused = ms.load_param_into_net(step, ms.load_checkpoint("step.ckpt"), strict_load=True)
    adam = step.optimizer
    added = [adam.missed_steps, *adam.master] if hasattr(adam, "master") else []
    assert sorted(missing) == sorted(x.name for x in added) and not unused
    yield "ckpt step", [*step(*GRADIENTS), *adam.moment1, *adam.moment2, adam.global_step]

    layers = pickle.loads(Path("layers.pickle").read_bytes())
    yield "pickle layers", [layers["norm"](X), layers["swiglu"](X, Y)]
    for name in ("rotary", "dynamic", "longrope"):
        yield f"pickle {name}", [*layers[name](Q, K), *layers[name](Q, K, POSITIONS)]

    ms.set_context(mode=ms.GRAPH_MODE)
    yield "pickle compiled", [*layers["dynamic"](Q, K)]
    yield "mindir model", [nn.GraphCell(ms.load("model.mindir"))(IDS)]
    yield "mindir operators", nn.GraphCell(ms.load("operators.mindir"))(*FLOATS)
    stored_step = nn.GraphCell(ms.load("step.mindir"))
    yield "mindir step", [Tensor(x.asnumpy().copy()) for _ in range(2) for x in stored_step(*GRADIENTS)]


if __name__ == "__main__":
    main(store, results)
