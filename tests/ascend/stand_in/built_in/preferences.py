"""What the examples of docs/preferences.md launch."""

import numpy as np

from .. import aclop

aclop.define("Softplus", lambda x: np.logaddexp(0, x))
aclop.define("SoftplusGrad", lambda dy, x: dy / (1 + np.exp(-x)))
