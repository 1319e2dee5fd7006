"""An estimate of the memory that one device needs for training, and the flags that would lower it."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from ..llama import LlamaConfig

GB = 10**9


@dataclasses.dataclass(frozen=True)
class Plan:
    config: LlamaConfig
    length: int
    batch: int = 1
    accumulate: int = 1
    lora: int | None = None
    recompute: bool = False
    on_npu: bool = False
    width: int = 4  # the bytes of an activation
    workers: int = 1
    tensor: int = 1
    data: int = 0  # the bytes of the tokens, on the host
    program: int = 0  # those of MindSpore and the tokenizer, on the host

    def parts(self) -> dict[str, float]:
        """In bytes. LoRA counts as on every projection, of a checkpoint that is stored in bfloat16."""
        config, hidden, columns = self.config, self.config.hidden_size, self.config.intermediate_size
        queries, keys = (
            config.head_dim * x for x in (config.num_attention_heads, config.num_key_value_heads)
        )
        widths = (
            2 * queries + 2 * keys + 3 * columns
        )  # of a block's seven projections, each to or from `hidden`
        tables = config.vocab_size * (1 if config.tie_word_embeddings else 2)
        weights = hidden * (config.num_hidden_layers * widths + tables)
        trained = config.num_hidden_layers * self.lora * (widths + 7 * hidden) if self.lora else weights

        if self.lora:
            whole = self.width if self.on_npu else 2
        else:  # the copy that the products read: rounded, or gathered from the other workers
            whole = self.width if self.width < 4 or (self.on_npu and self.workers > self.tensor) else 0
        block = 4 * hidden + widths / self.tensor  # what a token leaves in a block for the backward pass
        kept = config.num_hidden_layers * (hidden if self.recompute else block) + block
        logits = 2 * config.vocab_size / self.tensor if self.on_npu else 0  # and their gradient
        sharing = self.workers if self.on_npu and (self.tensor > 1 or not self.lora) else 1
        # The projections that one NPU trains are bfloat16, as are their gradients. AdamW has the float32 values.
        narrow = weights - hidden * tables if self.width == 2 and self.workers == 1 and not self.lora else 0
        return {
            "weights": 4 * (trained - narrow) / sharing + whole * weights / self.tensor,
            "gradients": (4 * trained * (2 if self.accumulate > 1 else 1) - 2 * narrow) / sharing,
            "optimiser": (8 * trained + 4 * narrow) / sharing,
            "activations": self.width * self.batch * self.length * (kept + logits),
        } | ({} if self.on_npu else {"data": self.data, "program": self.program})

    def total(self) -> float:
        return sum(self.parts().values())


def report(plan: Plan, available: int) -> str:
    parts = ", ".join(f"{name} {size / GB:.1f}" for name, size in plan.parts().items())
    line = f"memory: about {plan.total() / GB:.1f} GB of a device's {available / GB:.1f} GB ({parts})"
    if plan.on_npu:
        line += f", and {plan.data / GB:.1f} GB of data in each worker's host memory"
    if plan.total() <= available:
        return line
    flags: dict[str, Any] = {}
    for changes in _savings(plan):
        flags |= changes
        if (smaller := dataclasses.replace(plan, **flags)).total() <= available:
            return f"{line}\nThat will not fit. With {_spelt(flags)} it needs {smaller.total() / GB:.1f} GB."
    return (
        f"{line}\nThat will not fit. It needs a shorter --length, a smaller model, or more NPUs under msrun."
    )


def _savings(plan: Plan) -> Iterator[dict[str, object]]:
    """Those that leave the result as it is come first."""
    if not plan.recompute:
        yield {"recompute": True}
    if plan.batch > 1:
        yield {"batch": 1, "accumulate": plan.batch * plan.accumulate}
    for ways in range(plan.tensor + 1, plan.workers + 1 if plan.on_npu else 0):
        if plan.workers % ways == 0 and plan.config.num_key_value_heads % ways == 0:
            yield {"tensor": ways}
    if not plan.lora:
        yield {"lora": 8}


def _spelt(flags: dict[str, object]) -> str:
    words = (f"--{name}" if value is True else f"--{name} {value}" for name, value in flags.items())
    return " ".join(words).replace("--tensor", "--tensor-parallel")
