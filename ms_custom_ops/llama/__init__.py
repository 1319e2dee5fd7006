"""A compact LLaMA made of this package's layers. It reads and writes Hugging Face checkpoints."""

from .attention import LlamaAttention
from .block import LlamaBlock, LlamaMLP
from .config import LlamaConfig
from .model import LlamaForCausalLM

__all__ = ["LlamaAttention", "LlamaBlock", "LlamaConfig", "LlamaForCausalLM", "LlamaMLP"]
