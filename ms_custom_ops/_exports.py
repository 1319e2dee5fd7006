"""The package's public names, one line each. `__init__` imports this module when one is first used."""

from .backends.choice import set_backend as set_backend
from .backends.views import guard_against_views as guard_against_views
from .layers.lora import LoRA as LoRA
from .layers.rms_norm import RMSNorm as RMSNorm
from .layers.rope import RotaryEmbedding as RotaryEmbedding
from .layers.swiglu import GeGLU as GeGLU
from .layers.swiglu import SwiGLU as SwiGLU
from .ops.attention.function import attention as attention
from .ops.linear_swiglu import linear_swiglu as linear_swiglu
from .ops.losses.cross_entropy import cross_entropy as cross_entropy
from .ops.losses.linear_cross_entropy import linear_cross_entropy as linear_cross_entropy
from .ops.losses.log_probs import log_probs as log_probs
from .ops.rms_norm import add_rms_norm as add_rms_norm
from .ops.rms_norm import rms_norm as rms_norm
from .ops.rms_norm_rope import rms_norm_rope_qk as rms_norm_rope_qk
from .ops.rope import rope as rope
from .ops.rope import rope_qk as rope_qk
from .ops.swiglu import geglu as geglu
from .ops.swiglu import swiglu as swiglu
from .ops.swiglu import swiglu_packed as swiglu_packed
from .ops.swiglu_quant import swiglu_quant as swiglu_quant
from .optimizer import AdamW as AdamW
from .parallel.sharded import sharded as sharded
from .patching import patch as patch
from .patching import unpatch as unpatch
