"""As stored_first.py, against the second release, and with what that added."""

import pickle
from pathlib import Path

import mindspore as ms
from mindspore import Tensor, nn
from stored_first import IDS, POSITIONS, SIZES, K, Q, X, Y, main, normal, randomised, whole

import ms_custom_ops as mco
from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

FOLDERS = {  # with the dtype that each is saved in
    "mistral": (LlamaConfig(**SIZES, model_type="mistral", sliding_window=3), ms.float16),
    "qwen2": (LlamaConfig(**SIZES, model_type="qwen2", tie_word_embeddings=True), ms.bfloat16),
    "qwen3": (LlamaConfig(**SIZES, model_type="qwen3", head_dim=6), ms.float32),
}
SEGMENTS = Tensor([[0, 0, 1, 1, 1], [0, 0, 0, 0, 1]], ms.int32)
WIDE = normal(2, 5, 2, 6)
FLOATS = (X, Y, Q, K, normal(2, 5, 2, 4), normal(16), normal(50, 16), normal(2, 5, 50))


def with_gradient_kernels(x, y, q, k, v, weight, head, logits):
    return (
        mco.swiglu(x, y, alpha=1.7, limit=1.0, up_offset=1.0),
        mco.swiglu_packed(x, interleaved=True, limit=0.5),
        mco.geglu(x, y),
        mco.rms_norm(x, weight, 0.1, offset=1.0),
        *mco.add_rms_norm(x, y, weight, 0.2, offset=0.5),
        mco.attention(q, k, v),
        mco.attention(q, k, v, scale=0.3, window=2, softcap=2.0, segments=SEGMENTS),
        mco.cross_entropy(logits, IDS, label_smoothing=0.1, softcap=3.0),
        mco.linear_cross_entropy(x, head, IDS),
        mco.linear_cross_entropy(y, head, IDS, label_smoothing=0.1, softcap=3.0, reduction="none"),
    )


class Added(nn.Cell):
    """Calls the kernels that the first release lacked."""

    def construct(self, *floats):
        gradients = ms.grad(with_gradient_kernels, (0, 1, 2, 3, 4, 5, 6, 7))(*floats)
        return *with_gradient_kernels(*floats), *gradients


def store():
    for name, (config, dtype) in FOLDERS.items():
        model = randomised(LlamaForCausalLM(config))
        model.save_pretrained(name, dtype=dtype)
    ms.save_checkpoint(model, "model.ckpt")
    ms.export(model, IDS, file_name="model", file_format="MINDIR")
    ms.export(model.set_train(), IDS, IDS, file_name="loss", file_format="MINDIR")
    ms.export(Added(), *FLOATS, file_name="operators", file_format="MINDIR")
    longrope = {"rope_type": "longrope", "short_factor": [1, 2], "long_factor": [3, 4], "factor": 2}
    pickled = {
        "config": config,
        "swiglu": mco.SwiGLU(alpha=1.7, limit=1.0, up_offset=1.0),
        "geglu": mco.GeGLU(),
        "norm": randomised(mco.RMSNorm(16, 0.1, offset=1.0)),
        "sections": mco.RotaryEmbedding(6, 8, sections=(1, 1, 1)),
        "dynamic": mco.RotaryEmbedding(4, 4, scaling={"rope_type": "dynamic", "factor": 2}),
        "longrope": mco.RotaryEmbedding(4, 4, scaling=longrope),
    }
    Path("layers.pickle").write_bytes(pickle.dumps(pickled))


def results():
    for name in FOLDERS:
        yield f"folder {name}", whole(LlamaForCausalLM.from_pretrained(name))
    pickled = pickle.loads(Path("layers.pickle").read_bytes())
    model = LlamaForCausalLM(pickled["config"])
    assert ms.load_param_into_net(model, ms.load_checkpoint("model.ckpt"), strict_load=True) == ([], [])
    yield "ckpt", [model(IDS)]

    yield "pickle gates", [pickled["swiglu"](X, Y), pickled["geglu"](X, Y)]
    yield "pickle norm", [pickled["norm"](X), *pickled["norm"](X, Y)]
    yield "pickle sections", pickled["sections"](WIDE, WIDE, ms.ops.stack([IDS % 8, IDS % 5, IDS % 3]))
    for name in ("dynamic", "longrope"):
        yield f"pickle {name}", [*pickled[name](Q, K), *pickled[name](Q, K, POSITIONS)]

    ms.set_context(mode=ms.GRAPH_MODE)
    yield "pickle compiled", [pickled["norm"](X), pickled["geglu"](X, Y), *pickled["longrope"](Q, K)]
    yield "mindir model", [nn.GraphCell(ms.load("model.mindir"))(IDS)]
    yield "mindir loss", [nn.GraphCell(ms.load("loss.mindir"))(IDS, IDS)]
    yield "mindir operators", nn.GraphCell(ms.load("operators.mindir"))(*FLOATS)


if __name__ == "__main__":
    main(store, results)
