"""Where a checkpoint's files come from: a folder, or the Hugging Face hub."""

import glob
import os
from pathlib import Path
from typing import Any

import huggingface_hub

from ...layers.settings import read_json
from . import folder as folders

CONFIG, GENERATION = "config.json", "generation_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json", "tekken.json")
TOKENIZER = (
    *VOCABULARIES, "merges.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja", "chat_template.json", "additional_chat_templates/*.jinja",
)  # fmt: skip
HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


class Source:
    """Of a model on the hub, the small files are fetched at once, and the weights when they are asked for."""

    def __init__(self, name_or_folder: str | os.PathLike[str], **hub: Any) -> None:
        self.name, self.hub = os.fspath(name_or_folder), hub
        self.folder = Path(self.name).expanduser()
        self.is_local = self.folder.is_dir()
        if self.folder.is_file():
            raise NotADirectoryError(f"{self.name} is a file, but a checkpoint is the folder that holds it")
        if self.is_local:
            self.folder = self.folder.resolve()
        elif isinstance(name_or_folder, str) and self.name[:1].isalnum() and self.name.count("/") < 2:
            self.folder = self._fetch([CONFIG, GENERATION, INDEX, ADAPTER_CONFIG, *TOKENIZER])
        else:
            raise FileNotFoundError(f"there is no checkpoint folder '{self.name}'")

    def _fetch(self, patterns: list[str], **hub: Any) -> Path:
        try:
            return Path(
                huggingface_hub.snapshot_download(self.name, allow_patterns=patterns, **self.hub | hub)
            )
        except Exception as error:  # which kinds there are depends on the hub client's version
            raise ConnectionError(
                f"'{self.name}' is not a folder, and could not be fetched from the hub: {error}"
            ) from error

    def find(self, file: str) -> Path | None:
        if not self.is_local and file.endswith(".safetensors"):
            self._fetch(
                [glob.escape(file)], revision=self.folder.name
            )  # a snapshot is named after its commit
        return folders.find(self.folder, file)

    def require(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise FileNotFoundError(f"the checkpoint '{self.name}' has no {file}")
        return path

    def base(self) -> "Source":
        """The source of the weights. As in transformers, that of an adapter is its own only in a local folder."""
        if (path := self.find(ADAPTER_CONFIG)) is None or (self.is_local and self.find(CONFIG)):
            return self
        keys = read_json(path)
        if not isinstance(name := keys.get("base_model_name_or_path"), str) or not name:
            raise ValueError(f"the adapter '{self.name}' names no base: load that, and call its load_adapter")
        return Source(name, **self.hub | {"revision": keys.get("revision")})

    def tokenizer(self) -> dict[str, bytes]:
        return {name: path.read_bytes() for name, path in folders.matching(self.folder, TOKENIZER).items()}


def take_hub_options(options: dict[str, Any]) -> dict[str, Any]:
    return {key: options.pop(key) for key in HUB_OPTIONS if key in options}
