"""A user's program, written against the first release. `store` fills the current folder; `open` reads it.

Both write the same results, to <action>.npz.
"""

import pickle
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

import ms_custom_ops as mco
from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

RANDOM = np.random.default_rng(0)
SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32,
}
UNTIED = LlamaConfig(**SIZES, attention_bias=True, mlp_bias=True, eos_token_id=2)
TIED = LlamaConfig(**SIZES, tie_word_embeddings=True, rope_scaling={"rope_type": "linear", "factor": 2.0})


def normal(*shape):
    return Tensor(RANDOM.normal(size=shape), ms.float32)


IDS, POSITIONS = Tensor(RANDOM.integers(50, size=(2, 5))), Tensor([1, 2, 3, 4, 5])
X, Y, Q, K = normal(2, 5, 16), normal(2, 5, 16), normal(2, 5, 4, 4), normal(2, 5, 2, 4)
OPERANDS = (X, Y, Q, K, normal(8, 4), normal(8, 4), normal(16), normal(6, 16), normal(6, 16), normal(6))


def with_gradient_kernels(x, y, weight):
    return (
        mco.swiglu(x, y),
        mco.swiglu_packed(x),
        mco.swiglu_packed(y, interleaved=True),
        mco.rms_norm(x, weight, 0.1),
        *mco.add_rms_norm(x, y, weight, 0.2),
    )


class Everything(nn.Cell):
    """Calls all twelve kernels."""

    def construct(self, x, y, q, k, cos, sin, weight, w_gate, w_up, bias):
        return (
            *with_gradient_kernels(x, y, weight),
            *ms.grad(with_gradient_kernels, (0, 1, 2))(x, y, weight),
            mco.rope(q, cos[:4], sin[:4], layout="BHSD", interleaved=True),
            *mco.rope_qk(q, k, cos, sin, POSITIONS),
            *mco.swiglu_quant(x, y, weight),
            mco.linear_swiglu(x, w_gate, w_up, None, bias),
        )


def randomised(cell):
    for parameter in cell.get_parameters():
        parameter.set_data(normal(*parameter.shape) * 0.4)
    return cell


def store():
    for name, config in (("tied", TIED), ("untied", UNTIED)):
        model = randomised(LlamaForCausalLM(config))
        model.save_pretrained(name)
    ms.save_checkpoint(model, "model.ckpt")
    ms.export(model, IDS, file_name="model", file_format="MINDIR")
    ms.export(Everything(), *OPERANDS, file_name="operators", file_format="MINDIR")
    longrope = {"rope_type": "longrope", "short_factor": [1, 2], "long_factor": [3, 4], "factor": 2}
    layers = {  # MindSpore cannot pickle a cell that holds an nn.Dense
        "swiglu": mco.SwiGLU(),
        "norm": randomised(mco.RMSNorm(16, 0.1, "cpu")),
        "rotary": mco.RotaryEmbedding(4, 8, rotary_dim=2, interleaved=True),
        "dynamic": mco.RotaryEmbedding(4, 4, scaling={"rope_type": "dynamic", "factor": 2}),
        "longrope": mco.RotaryEmbedding(4, 4, scaling=longrope),
    }
    Path("layers.pickle").write_bytes(pickle.dumps(layers))


def whole(model):
    loss, gradients = ms.value_and_grad(lambda: model(IDS, IDS), None, model.trainable_params())()
    return [model(IDS), model(IDS, None, POSITIONS), loss, *gradients, model.generate(IDS, 3)]


def results():
    for name in ("tied", "untied"):
        yield f"folder {name}", whole(LlamaForCausalLM.from_pretrained(name))
    model = LlamaForCausalLM(UNTIED)
    assert ms.load_param_into_net(model, ms.load_checkpoint("model.ckpt"), strict_load=True) == ([], [])
    yield "ckpt", [model(IDS)]

    layers = pickle.loads(Path("layers.pickle").read_bytes())
    yield "pickle swiglu", [layers["swiglu"](X, Y)]
    yield "pickle norm", [layers["norm"](X), *layers["norm"](X, Y)]
    for name in ("rotary", "dynamic", "longrope"):
        yield f"pickle {name}", [*layers[name](Q, K), *layers[name](Q, K, POSITIONS)]

    ms.set_context(mode=ms.GRAPH_MODE)
    yield "pickle compiled", [layers["norm"](X), *layers["longrope"](Q, K), *layers["rotary"](Q, K)]
    yield "mindir model", [nn.GraphCell(ms.load("model.mindir"))(IDS)]
    yield "mindir operators", nn.GraphCell(ms.load("operators.mindir"))(*OPERANDS)


def main(store, results):
    if sys.argv[1] == "store":
        store()
    arrays = {f"{name} {i}": x.asnumpy() for name, tensors in results() for i, x in enumerate(tensors)}
    np.savez(sys.argv[1], package=mco.__file__, **arrays)


if __name__ == "__main__":
    main(store, results)
