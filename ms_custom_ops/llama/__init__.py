"""A compact LLaMA made of this package's layers. It reads and writes Hugging Face checkpoints."""

from .. import _mindspore
from .cache import KVCache
from .cells import CausalAttention, HeadProduct, ResidualAdd
from .config import LlamaConfig
from .model import LlamaAttention, LlamaBlock, LlamaForCausalLM, LlamaMLP, Trunk
from .tokens import Documents, Embedding, NextTokenLoss

__all__ = ["KVCache", "LlamaAttention", "LlamaBlock", "LlamaConfig", "LlamaForCausalLM", "LlamaMLP"]

_CELLS = (
    LlamaForCausalLM, Documents, Trunk, Embedding, LlamaBlock, LlamaAttention, CausalAttention, LlamaMLP,
    ResidualAdd, HeadProduct, NextTokenLoss,
)  # fmt: skip
_mindspore.keep_from_bytecode_capture(__path__[0].removesuffix("llama"), *(cell.construct for cell in _CELLS))
