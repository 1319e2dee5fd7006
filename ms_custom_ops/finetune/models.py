"""What `--model` names: its tokenizer, its adapter if it has one, and its weights, ready to train."""

import argparse
import functools
import hashlib
from typing import Any

import ml_dtypes
import numpy as np

from ..layers.lora import LoRA
from ..layers.settings import read_json
from ..llama import LlamaConfig, LlamaForCausalLM
from ..llama.storage.source import ADAPTER_CONFIG, CONFIG, VOCABULARIES, Source
from . import command


class Checkpoint:
    """Its small files, which are looked up on the hub only once."""

    def __init__(self, name: str) -> None:
        self.name, self.source = name, Source(name)
        path = self.source.find(ADAPTER_CONFIG)
        self.adapter_options = read_json(path) if path else None

    @functools.cached_property
    def base(self) -> Source:
        return self.source.base()

    @functools.cached_property
    def config(self) -> LlamaConfig:
        return LlamaConfig.from_config(self.base.require(CONFIG))

    def tokenizer(self) -> Any:
        """transformers' own, so that a text is spelt as `pipeline` will spell it. An adapter may use its base's."""
        command.require("transformers")
        from transformers import AutoTokenizer

        source = self.source if any(map(self.source.find, VOCABULARIES)) else self.base
        if not any(map(source.find, VOCABULARIES)):
            raise FileNotFoundError(f"'{self.name}' has no tokenizer: save one into its folder")
        return AutoTokenizer.from_pretrained(source.folder)

    def row_length(self, given: int | None) -> int:
        limit = self.config.max_position_embeddings
        if given and given > limit:
            raise ValueError(f"--length is {given}, but the model has {limit} positions")
        return given or min(command.DEFAULT_LENGTH, limit)


def settle_lora(args: argparse.Namespace, adapter: dict[str, Any] | None) -> None:
    """Fills in the flags that depend on LoRA. An `adapter` that goes on training has the say."""
    if adapter is not None:
        targets = adapter.get("target_modules")
        own = {
            "lora": adapter.get("r", 8),
            "lora_alpha": adapter.get("lora_alpha", 8),
            "lora_targets": sorted(targets) if isinstance(targets, list) else targets,
        }
        for name, value in own.items():
            if vars(args)[name] not in (None, value):
                raise ValueError(
                    f"--{name.replace('_', '-')} is {vars(args)[name]}, but the adapter in {args.model} has {value}. "
                    "Leave the flag out to train that adapter, or first run `ms-custom-ops merge` for a new one"
                )
        vars(args).update(own, save_adapter=True)
    if not args.lora and (args.lora_alpha or args.lora_targets or args.save_adapter):
        raise ValueError("--lora-alpha, --lora-targets and --save-adapter need --lora")
    if args.save_adapter and args.dtype != "float32":
        raise ValueError(
            "--dtype is for a merged model, and an adapter is float32: pass it to `ms-custom-ops merge`"
        )
    if args.save_adapter and (args.output / "config.json").exists():
        raise FileExistsError(f"{args.output} holds a whole model: an adapter needs another --output")
    args.learning_rate = args.learning_rate or (5e-4 if args.lora else 1e-4)
    args.lora_alpha = args.lora_alpha or (args.lora and 2 * args.lora)


def load(args: argparse.Namespace, dtype: Any, merge: bool) -> tuple[LlamaForCausalLM, str]:
    """With the adapters to train, and the checksum of what was loaded. `merge` first merges a stored adapter."""
    model = LlamaForCausalLM.from_pretrained(args.model, dtype=dtype, backend=args.backend)
    if merge:
        model.merge_lora()
    checksum = _checksum(model, rounded=bool(args.lora) and args.precision == "bfloat16")
    if args.lora and not adapters(model):
        model.add_lora(args.lora, args.lora_alpha, args.lora_targets, args.seed)
    return model, checksum


def adapters(model: LlamaForCausalLM) -> list[LoRA]:
    return [cell for _, cell in model.cells_and_names() if isinstance(cell, LoRA)]


def _checksum(model: LlamaForCausalLM, rounded: bool) -> str:
    """Of the config and the values, in whichever dtype the model holds them, or `rounded` to bfloat16."""
    digest = hashlib.sha256(repr(model.config).encode())
    for _, weight in sorted(model.parameters_and_names(), key=lambda pair: pair[0]):
        flat = weight.asnumpy().reshape(-1)
        for start in range(0, flat.size, 2**18):  # a whole table in float32 would add to the peak
            values = flat[start : start + 2**18].astype(np.float32, copy=False)
            digest.update((values.astype(ml_dtypes.bfloat16).view(np.uint16) if rounded else values).data)
    for layer in adapters(model):
        digest.update(repr((float(layer.alpha), float(layer.dropout))).encode())
    return digest.hexdigest()[:12]
