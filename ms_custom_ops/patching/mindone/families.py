"""How the model families of mindone differ, as far as `patch` cares."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Family:
    activation: str = "act_fn"  # the MLP's name for it
    packed: bool = False  # the MLP has gate_up_proj
    eps: str = "variance_epsilon"  # the norm's name for it
    offset: float = 0.0  # the norm adds it to its weight
    promotes: bool = True  # beside a weight of another dtype, the norm returns float32, not its input's dtype
    windowed: bool = False  # the masks of some layers apply the config's sliding_window
    capped: bool = False  # the logits pass the config's final_logit_softcapping
    qk_norm: bool = False  # the attention has q_norm and k_norm
    criterion: str | None = None  # the class that the model builds in place of calling its loss_function


_GEMMA = Family(eps="eps", offset=1.0, promotes=False, windowed=True, capped=True)
FAMILIES = {
    "Llama": Family(),
    "Mistral": Family(),
    "Qwen2": Family(promotes=False, criterion="CrossEntropyLoss"),
    "Qwen3": Family(qk_norm=True),
    "Phi3": Family(activation="activation_fn", packed=True, criterion="nn.CrossEntropyLoss"),
    "Gemma2": _GEMMA,
    "Gemma3": replace(_GEMMA, qk_norm=True),
}
