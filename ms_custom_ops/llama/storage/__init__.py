"""Checkpoints and adapters in Hugging Face's files."""

from .pretrained import Pretrained

__all__ = ["Pretrained"]
