"""The router of a mixture of experts, and the statistics for its balancing losses."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, terms
from . import DTYPES, Call, Kernel, Launch, Option, Profiled, Row, Spec, Target, Tensor, normal

SCORES = ("softmax", "sigmoid", "sqrtsoftplus")
EPS = 1e-20


def _scores_and_slopes(x: Array, score: int) -> tuple[Array, Array]:
    """A slope is a score's derivative by its own logit, for the softmax without the part through the sum."""
    if SCORES[score] == "softmax":
        exps = np.exp(x - x.max(-1, keepdims=True))
        return (exps / exps.sum(-1, keepdims=True),) * 2
    sigmoid, root = np.exp(-np.logaddexp(0, -x)), np.sqrt(np.logaddexp(0, x))
    if SCORES[score] == "sigmoid":
        return sigmoid, sigmoid * np.exp(-np.logaddexp(0, x))
    return root, sigmoid / (2 * np.maximum(root, 1e-300))


def _best(keys: Array, count: int) -> tuple[Array, Array]:
    """Their places, and for each row whether float32 could rank them otherwise."""
    order = np.argsort(-keys, -1, kind="stable")
    ranked = np.take_along_axis(keys, order[..., : count + 1], -1)
    gaps = -np.diff(ranked)
    return order[..., :count], ((gaps > 0) & (gaps < 1e-5 * np.abs(ranked[..., :-1]))).any(-1)


def _choose(keys: Array, top_k: int, groups: int = 0, top_groups: int = 0) -> tuple[Array, Array]:
    keys = np.nan_to_num(keys, nan=1e37, posinf=1e37, neginf=-1e37)
    if not groups:
        return _best(keys, top_k)
    grouped = keys.reshape(*keys.shape[:-1], groups, keys.shape[-1] // groups)
    best, close = _best(np.sort(grouped)[..., -2:].sum(-1), top_groups)
    kept = np.where(_marked(best, groups)[..., None], grouped, -2e38)
    experts, also_close = _best(kept.reshape(keys.shape), top_k)
    return experts, close | also_close


def _marked(places: Array, length: int, values: Any = True) -> Array:
    marks = np.zeros((*places.shape[:-1], length), np.result_type(values))
    np.put_along_axis(marks, places, values, -1)
    return marks


def _exactly(values: Array) -> Expected:
    return Expected(values, np.zeros(values.shape))


def moe_route(logits: Array, bias: Array, top_k: int, score: int, *others: Any) -> list[Expected]:
    biased, groups, top_groups, normalize, scale = others
    scores, _ = _scores_and_slopes(logits, score)
    experts, _ = _choose(scores + bias if biased else scores, top_k, groups, top_groups)
    weights = np.take_along_axis(scores, experts, -1)
    weights = weights / (weights.sum(-1, keepdims=True) + EPS) if normalize else weights
    counts = np.bincount(experts.ravel(), minlength=logits.shape[-1])
    return [terms(weights * scale), _exactly(experts), _exactly(counts)]


def moe_load(logits: Array, top_k: int, score: int) -> list[Expected]:
    scores, _ = _scores_and_slopes(logits, score)
    shares = (scores / (scores.sum(-1, keepdims=True) + EPS)).sum(0)
    return [terms(shares), _exactly(_marked(_choose(scores, top_k)[0], logits.shape[-1]).sum(0))]


def _dlogits(given: Array, chosen: Any, logits: Array, score: int, normalize: bool) -> list[Expected]:
    """From the gradient of each chosen expert's weight. With sign 1, it is the size of the terms."""
    scores, slopes = _scores_and_slopes(logits, score)

    def through(gradient: Array, sign: int) -> Array:
        if normalize:
            total = (scores * chosen).sum(-1, keepdims=True) + EPS
            gradient = chosen * (gradient + sign * (gradient * scores).sum(-1, keepdims=True) / total) / total
        if SCORES[score] == "softmax":
            gradient = gradient + sign * (gradient * scores).sum(-1, keepdims=True)
        return gradient * slopes

    return [Expected(through(given, -1), RELATIVE * through(np.abs(given), 1))]


def moe_route_grad(dweights: Array, logits: Array, experts: Array, *attrs: Any) -> list[Expected]:
    _, score, normalize, scale = attrs
    given = _marked(experts, logits.shape[-1], dweights * scale)
    return _dlogits(given, _marked(experts, logits.shape[-1]), logits, score, normalize)


def moe_load_grad(dshares: Array, logits: Array, score: int) -> list[Expected]:
    return _dlogits(dshares, 1, logits, score, True)


def _torch_scores(logits: Any, score: str) -> Any:
    import torch

    x = logits.to(torch.promote_types(logits.dtype, torch.float32))
    if score == "sqrtsoftplus":
        return torch.nn.functional.softplus(x).sqrt()
    return x.softmax(-1) if score == "softmax" else x.sigmoid()


def _torch_best(keys: Any, count: int) -> tuple[Any, Any]:
    """As `topk`. The places are floats meanwhile, for which the compiler has its quickest loops."""
    import torch

    columns, values, places = torch.arange(keys.shape[-1], dtype=torch.float32), [], []
    for _ in range(count):
        values.append(keys.amax(-1, keepdim=True))
        places.append(torch.where(keys == values[-1], columns, torch.inf).amin(-1, keepdim=True))
        keys = keys.masked_fill(columns == places[-1], -torch.inf)
    return torch.cat(values, -1), torch.cat(places, -1).long()


def _torch_counts(experts: Any, length: int) -> Any:
    every = experts.flatten()
    return every.new_zeros(length).scatter_add(0, every, every.new_ones(every.shape))


class MoeRoute(Call):
    name = "moe_route"
    returns = ("float32", "int32", "int32")

    @property
    def function(self) -> Callable[..., Any]:
        route = super().function

        def with_bias(logits: Any, bias: Any, **options: Any) -> Any:
            return route(logits, bias=bias, **options)

        return with_bias

    @property
    def float_inputs(self) -> tuple[int, ...]:
        return (0,)

    def launch(self) -> Launch:
        top_k, score, groups, top_groups, normalize, scale = self.options.values()
        choice = (top_k, SCORES.index(score), self.inputs[1] is not None, groups or 0, top_groups or 0)
        return Launch(self.name, self.filled("float32"), (*choice, normalize, scale))

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch:
        attrs = self.launch().attrs
        return Launch("moe_route_grad", [douts[0], self.inputs[0], outputs[1]], (*attrs[:2], *attrs[-2:]))

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        (logits, bias), (top_k, score, groups, top_groups, normalize, scale) = inputs, self.options.values()
        scores = _torch_scores(logits, score)
        keys = (scores if bias is None else scores + bias).detach()
        if groups:
            grouped = keys.unflatten(-1, (groups, -1))
            sums = grouped.topk(2).values.sum(-1)
            excluded = torch.ones_like(sums, dtype=torch.bool).scatter(
                -1, sums.topk(top_groups).indices, False
            )
            keys = grouped.masked_fill(excluded[..., None], -torch.inf).flatten(-2)
        experts = keys.topk(top_k).indices
        weights = scores.gather(-1, experts)
        weights = weights / (weights.sum(-1, keepdim=True) + EPS) if normalize else weights
        return weights * scale, experts, _torch_counts(experts, logits.shape[-1])

    def in_torch_rewritten(self, *inputs: Any) -> Any:
        """Maxima in place of `topk`, which the compiler cannot fuse, and a gradient of the chosen scores alone."""
        import torch

        (logits, bias), (top_k, score, groups, top_groups, normalize, scale) = inputs, self.options.values()
        keys = logits.detach().float() if bias is None else _torch_scores(logits.detach(), score) + bias
        if groups:
            grouped = keys.unflatten(-1, (groups, -1))
            sums = _torch_best(grouped, 2)[0].sum(-1, keepdim=True)
            earlier = torch.ones(groups, groups, dtype=torch.bool).tril(-1)
            ranks = torch.where(earlier, sums.mT >= sums, sums.mT > sums).sum(-1, keepdim=True)
            keys = grouped.masked_fill(ranks >= top_groups, -torch.inf).flatten(-2)
        experts = _torch_best(keys, top_k)[1]
        if score == "softmax" and not normalize:
            weights = _torch_scores(logits, score).gather(-1, experts)
        else:
            weights = _torch_scores(logits.gather(-1, experts), score)
        weights = weights / (weights.sum(-1, keepdim=True) + EPS) if normalize else weights
        return weights * scale, experts, _torch_counts(experts, logits.shape[-1])


class MoeLoad(Call):
    name = "moe_load"
    returns = ("float32", "int32")

    def launch(self) -> Launch:
        return Launch(self.name, self.inputs, (self.options["top_k"], SCORES.index(self.options["score"])))

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch:
        return Launch("moe_load_grad", [douts[0], self.inputs[0]], self.launch().attrs[1:])

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        scores = _torch_scores(inputs[0], self.options["score"])
        shares = scores / (scores.sum(-1, keepdim=True) + EPS)
        best = shares.topk(self.options["top_k"]).indices
        return shares.sum(0), torch.zeros_like(shares, dtype=torch.int32).scatter(-1, best, 1).sum(0)


def _logits(shape: Sequence[int], dtype: str, score: str, bias: Array | None, *choice: int) -> Array:
    """Rows whose choice would hang on float32's rounding are drawn again, and in the end made equal logits."""
    logits = normal(shape, dtype, 1, 1.5)
    rows = logits.reshape(-1, shape[-1])
    unsure = np.arange(len(rows))
    for seed in range(100, 110):
        scores, _ = _scores_and_slopes(rows[unsure].astype(np.float64), SCORES.index(score))
        unsure = unsure[_choose(scores + (0 if bias is None else bias.astype(np.float64)), *choice)[1]]
        rows[unsure] = normal([len(unsure), shape[-1]], dtype, seed, 1.5)
    rows[unsure] = 0
    return logits


def route_call(
    shape: Sequence[int],
    dtype: str,
    top_k: int,
    score: str = "softmax",
    bias_dtype: str | None = None,
    groups: tuple[int, int] = (0, 0),
    normalize: bool = True,
    scale: float = 1.0,
) -> Call:
    bias = normal(shape[-1:], bias_dtype, 2, 0.05) if bias_dtype else None
    options = {"top_k": top_k, "score": score, "groups": groups[0] or None, "top_groups": groups[1] or None}
    logits = _logits(shape, dtype, score, bias, top_k, *groups)
    return MoeRoute([logits, bias], options | {"normalize": normalize, "scale": scale})


def load_call(shape: Sequence[int], dtype: str, top_k: int, score: str = "softmax") -> Call:
    return MoeLoad([_logits(shape, dtype, score, None, top_k)], {"top_k": top_k, "score": score})


def _random(random: Random) -> Call:
    dtype, score = random.choice(DTYPES), random.choice(SCORES)
    groups, size = random.choice([1, 2, 3, 8, 64]), random.choice([1, 2, 5, 20, 32])
    top_groups = random.randint(1, min(groups, 4)) if size > 1 and random.choice([False, True]) else 0
    top_k = random.randint(1, min(size * (top_groups or groups), 11))
    shape = [random.randint(0, min(90, 12000 // (groups * size))), random.randint(1, 3), groups * size]
    if random.choice([False, True]):
        return load_call(shape, dtype, top_k, score)
    bias, limit = random.choice([None, "float32", dtype]), (groups if top_groups else 0, top_groups)
    return route_call(shape, dtype, top_k, score, bias, limit, random.choice([False, True]), 2.5)


# The experts, then route_call's arguments from top_k on.
_ROUTERS: dict[str, tuple[int, Any, Any, Any, Any, Any, Any]] = {
    "V3": (256, 8, "sigmoid", "float32", (8, 4), True, 2.5),
    "V4": (256, 6, "sqrtsoftplus", "float32", (0, 0), True, 1.5),
    "Qwen3": (128, 8, "softmax", None, (0, 0), True, 1.0),
}


def _row(row: Row) -> Call:
    experts, *options = _ROUTERS[row.model]
    if row.operator == "moe_load":
        return load_call([row.tokens, experts], row.dtype, *options[:2])
    return route_call([row.tokens, experts], row.dtype, *options)


def _launches(kernel: str, x: Tensor, top_k: int | None, score: str, **groups: int | None) -> list[Launch]:
    top_k, code, limit = top_k or 8, SCORES.index(score), [count or 0 for count in groups.values()]
    weights, experts = (Tensor((*x.shape[:-1], top_k), dtype) for dtype in ("float32", "int32"))
    arguments: dict[str, tuple[list[Tensor], list[Any]]] = {
        "moe_route": ([x, Tensor(x.shape[-1:], "float32")], [top_k, code, True, *limit, True, 1.0]),
        "moe_route_grad": ([weights, x, experts], [top_k, code, True, 1.0]),
        "moe_load": ([x], [top_k, code]),
        "moe_load_grad": ([Tensor(x.shape[1:], "float32"), x], [code]),
    }
    return [Launch(kernel, *arguments[kernel])]


_OPTIONS = [
    Option("top_k", "experts for each token; default: 8", None),
    Option("score", "default: softmax", "softmax", SCORES),
]
_GROUPS = [Option("groups", "of experts", None), Option("top_groups", "groups that take part", None)]
_KERNELS = {
    "moe_route": Kernel(moe_route),
    "moe_route_grad": Kernel(moe_route_grad),
    "moe_load": Kernel(moe_load, summed=(0,)),
    "moe_load_grad": Kernel(moe_load_grad),
}

SPEC = Spec(
    kernels=_KERNELS,
    samples=lambda d: [
        route_call([301, 160], d, 6, "sigmoid", "float32", (8, 3), scale=2.5),
        load_call([151, 2, 92], d, 4, "sqrtsoftplus"),
    ],
    small={
        "moe_load": lambda d, n: load_call([n, 2, 12], d, 2),
        "moe_route": lambda d, n: route_call([2, n, 12], d, 2, "sqrtsoftplus", d, (3, 2), scale=2.5),
    },
    unusual=lambda: [route_call([5], "float32", 5, normalize=False)],
    large={
        "moe_route": lambda d, n: route_call([n, 16, 256], d, *_ROUTERS["V3"][1:]),
        "moe_load": lambda d, n: load_call([n, 16, 256], d, 2, "sigmoid"),
    },
    random=_random,
    rows=[
        Row(
            _row,
            name,
            model,
            4096,
            dtype,
            both,
            peers=("unfused", "torch", "compile", *["compile*"] * (name == "moe_route")),
            default=both and (name, model, dtype) == ("moe_route", "V3", "float32"),
        )
        for name in ("moe_route", "moe_load")
        for model in _ROUTERS
        for dtype in ("float32", "bfloat16")
        for both in (False, True)
    ],
    targets=[
        Target(text, 1.3, peer, lambda row: row.operator == "moe_route" and row.backward)
        for text, peer in (
            ("moe_route over torch.compile, fwd+bwd", "compile"),
            ("moe_route over its rewritten form, fwd+bwd", "compile*"),
        )
    ],
    profiled={
        name: Profiled(
            partial(_launches, name), _OPTIONS + _GROUPS * (name == "moe_route"), "--shape 200,2,64"
        )
        for name in _KERNELS
    },
)
