"""What the router's unfused reference launches."""

import numpy as np

from .. import aclnn, aclop

aclnn.unary("Log1p", np.log1p)
aclop.define("ArgMaxV2", lambda x, axis, **_: np.argmax(x, int(axis)))
