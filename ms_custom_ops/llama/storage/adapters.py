"""Putting LoRA layers into a model and taking them out, and peft's files for them."""

import itertools
import math
import re
import shutil
import warnings
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from ..._mindspore import cells, graphs, recompute
from ...layers.lora import LoRA
from ...layers.settings import Settings, read_json
from ...optimizer_plan import retire, set_adapted
from . import checkpoint
from . import folder as folders
from .source import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Source

Targets = str | Collection[str] | None

_PREFIX = "base_model.model."
_NAMES = {"down": "lora_A.weight", "up": "lora_B.weight"}

# Options with which the file's tensors already agree, or that have no effect on a LLaMA.
_HARMLESS = frozenset({
    "auto_mapping", "base_model_name_or_path", "eva_config", "exclude_modules", "fan_in_fan_out", "inference_mode",
    "layers_pattern", "layers_to_transform", "megatron_core", "peft_version", "qalora_group_size", "revision",
    "runtime_config",
})  # fmt: skip
_CHOICES = {
    "peft_type": ("lora",),
    "task_type": ("causal_lm",),
    "bias": ("none",),
    # The other initialisations change the base's weights, or what is trained.
    "init_lora_weights": ("true", "false", "gaussian", "eva", "orthogonal", "nora"),
}


def layers(model: Any) -> dict[str, LoRA]:
    return {path: cell for path, cell in model.cells_and_names() if isinstance(cell, LoRA)}


def base_weights(model: Any) -> dict[str, ms.Parameter]:
    """By the names that they have without the adapter."""
    weights = dict(model.parameters_and_names())
    for path, layer in layers(model).items():
        for name, _ in layer.parameters_and_names():
            parameter = weights.pop(f"{path}.{name}")
            if name not in _NAMES:
                weights[f"{path}.{name.removeprefix('base.')}"] = parameter
    return weights


def _projections(model: Any, targets: Targets) -> dict[str, nn.Cell]:
    """As in peft, a list holds the ends of paths, and a string is a pattern."""
    found = {path: cell for path, cell in model.cells_and_names() if isinstance(cell, nn.Dense | nn.Linear)}
    for path, layer in layers(model).items():
        found[path] = found.pop(f"{path}.base", layer.base)
    if targets is None or targets == "all-linear":
        return {path: cell for path, cell in found.items() if path != "lm_head"}
    patterns = [targets] if isinstance(targets, str) else map(re.escape, targets)
    pattern = re.compile(rf"(.*\.)?({'|'.join(patterns)})")
    return {path: cell for path, cell in found.items() if pattern.fullmatch(path)}


def _install(model: Any, adapters: Mapping[str, LoRA]) -> None:
    """In place of those that the model has. With any, all else is frozen; with none, all is trainable."""
    graphs.forget_graphs_with(model.get_parameters())
    owners, earlier = dict(model.cells_and_names()), layers(model)
    if _shapes(earlier) == _shapes(adapters):  # an optimiser may hold these parameters
        for path, layer in adapters.items():
            for name in _NAMES:
                setattr(
                    layer, name, getattr(earlier[path], name).set_data(Tensor(getattr(layer, name).asnumpy()))
                )
    else:
        for layer in earlier.values():
            for name in _NAMES:
                retire(getattr(layer, name), "load_adapter" if adapters else "merge_lora")
    for path, cell in ({path: layer.base for path, layer in earlier.items()} | dict(adapters)).items():
        owner, _, name = path.rpartition(".")
        setattr(owners[owner], name, cell)
        recompute.recompute_with(owners[owner], cell)
    for parameter in model.get_parameters():
        set_adapted(parameter, bool(adapters))
    for layer in adapters.values():
        layer.backend = model.backend
        set_adapted(layer.down, False)
        set_adapted(layer.up, False)
        layer.add_flags(**layer.base.get_flags())  # training mode, and the precision that `to_float` set
    model.update_parameters_name()
    for cell in owners.values():
        recompute.follow_parameters(cell)
    cells.forget_graphs(model)


def _shapes(adapters: Mapping[str, LoRA]) -> dict[str, Any]:
    return {path: (layer.down.shape, layer.up.shape) for path, layer in adapters.items()}


def add(model: Any, rank: int, alpha: float | None, targets: Targets, seed: int, dropout: float) -> None:
    if layers(model):
        raise ValueError(
            "add_lora: the model has an adapter already. Train that one, or call merge_lora first"
        )
    for target in [targets] if targets is None or isinstance(targets, str) else targets or [""]:
        if not _projections(model, target):
            known = ", ".join(dict.fromkeys(path.rpartition(".")[2] for path in _projections(model, ".*")))
            raise ValueError(f"add_lora: the target {target!r} names no projection. The model has {known}")
    random = np.random.default_rng(seed)
    adapters = {
        path: LoRA(dense, rank, alpha, dropout) for path, dense in _projections(model, targets).items()
    }
    for layer in adapters.values():
        drawn = random.uniform(-1, 1, layer.down.shape) / math.sqrt(layer.down.shape[1])
        layer.down.set_data(Tensor(drawn, ms.float32))
    _install(model, adapters)


def merge(model: Any) -> None:
    if not (adapters := layers(model)):
        raise ValueError("merge_lora: the model has no adapter")
    for parameter in model.get_parameters():
        parameter.set_dtype(ms.float32)
    model.model.embed_tokens.dtype = ms.float32  # of the activations
    for layer in adapters.values():
        layer.base.weight.set_data(Tensor(layer.merged_weight()))
    _install(model, {})


def load(model: Any, source: Source, overrides: Mapping[str, Any]) -> None:
    """The model changes only once the files are known to fit it."""
    options = read_json(source.require(ADAPTER_CONFIG)) | dict(overrides)
    given = Settings(options, f"the adapter '{source.name}'")
    rank, alpha = given.count("r", 8), given.number("lora_alpha", 8)
    ranks, alphas = (Settings(given.section(key), given.source) for key in ("rank_pattern", "alpha_pattern"))
    stabilised, dropout = given.flag("use_rslora", False), given.number("lora_dropout", 0, or_zero=True)
    projections = _projections(model, given.get("target_modules", ["q_proj", "v_proj"]))
    _refuse_the_rest(given, options)

    stored, sizes = checkpoint.Stored([source.require(ADAPTER_WEIGHTS)]), {}
    needed: dict[str, tuple[int, ...]] = {}
    for path, dense in projections.items():
        if any(_key(path, name) in stored.shapes for name in _NAMES):
            r = ranks.count(_pattern_for(path, given.section("rank_pattern")), rank)
            own_alpha = alphas.number(_pattern_for(path, given.section("alpha_pattern")), alpha)
            sizes[path] = r, own_alpha * math.sqrt(r) if stabilised else own_alpha
            outputs, inputs = dense.weight.shape
            needed |= {_key(path, "down"): (r, inputs), _key(path, "up"): (outputs, r)}
    if (problems := checkpoint.mismatches(stored.shapes, needed)) or not needed:
        raise ValueError(f"{given.source} does not fit the model: {problems or 'it holds no tensor'}")

    values = {key: Tensor(stored.read(key)) for key in needed}
    adapters = {path: LoRA(projections[path], *size, dropout) for path, size in sizes.items()}
    for path, layer in adapters.items():
        for name in _NAMES:
            getattr(layer, name).set_data(values[_key(path, name)])
    _install(model, adapters)


def _key(path: str, name: str) -> str:
    return f"{_PREFIX}{path}.{_NAMES[name]}"


def _pattern_for(path: str, patterns: Iterable[str]) -> str:
    return next((pattern for pattern in patterns if re.fullmatch(rf"(.*\.)?({pattern})", path)), path)


def _refuse_the_rest(given: Settings, options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        if key in _CHOICES:
            fine = given.name(key, _CHOICES[key][0]) in _CHOICES[key]
        else:
            fine = key in given.read | _HARMLESS or not value
        if not fine:
            raise ValueError(f"{given.source} has {key} set to {value!r:.80}, which is not supported")


def to_store(model: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The keys of peft's config, and its tensors."""
    if not (adapters := layers(model)):
        raise ValueError(
            "save_adapter: the model has no adapter. Call add_lora first, or use save_pretrained"
        )
    own = {f"{path}.{name}" for path in adapters for name in _NAMES}
    if others := [name for name, x in model.parameters_and_names() if x.requires_grad and name not in own]:
        raise ValueError(
            f"save_adapter: {others[0]} is trainable, but an adapter's files have no place for it. "
            "Freeze it, or call merge_lora and save_pretrained"
        )
    first, names = next(iter(adapters.values())), sorted({path.rpartition(".")[2] for path in adapters})
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": first.rank,
        "lora_alpha": int(first.alpha) if first.alpha.is_integer() else first.alpha,
        "lora_dropout": first.dropout,
        "target_modules": names if _projections(model, names).keys() == adapters.keys() else list(adapters),
        "rank_pattern": {path: x.rank for path, x in adapters.items() if x.rank != first.rank},
        "alpha_pattern": {path: x.alpha for path, x in adapters.items() if x.alpha != first.alpha},
    }
    return config, {
        _key(path, name): getattr(x, name).asnumpy() for path, x in adapters.items() for name in _NAMES
    }


def set_aside(folder: Path) -> tuple[dict[str, folders.Content], set[str]]:
    """The files to write, and those to remove, that move the folder's adapter into a subfolder of its own."""
    if not (found := folders.matching(folder, (ADAPTER_CONFIG, ADAPTER_WEIGHTS, "adapter_model.bin"))):
        return {}, set()
    place = next(name for i in itertools.count(1) if not (folder / (name := f"adapter-{i}")).exists())
    warnings.warn(
        f"save_pretrained: the adapter in {folder} would be applied to the saved model, so it moves to {place}/",
        stacklevel=3,
    )
    return {f"{place}/{name}": partial(shutil.copy, path) for name, path in found.items()}, set(found)
