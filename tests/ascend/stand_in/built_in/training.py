"""What MindSpore's optimisers, and the gradients of its roots, launch."""

import numpy as np

from .. import aclnn, aclop
from ..values import FLOATS


def alike(ref, value):
    if np.size(ref) != np.size(value):
        raise ValueError("an assignment does not broadcast")
    return np.reshape(value, np.shape(ref))


def adam(var, m, v, beta1_power, beta2_power, rate, beta1, beta2, eps, grad, use_nesterov=False, **_):
    m, v = beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad**2
    direction = beta1 * m + (1 - beta1) * grad if use_nesterov else m
    return var - rate * np.sqrt(1 - beta2_power) / (1 - beta1_power) * direction / (np.sqrt(v) + eps), m, v


def sgd(var, grad, rate, _velocity, momentum, _first, **attributes):
    if np.any(momentum) or any(attributes.values()):
        raise NotImplementedError("the stand-in has only plain gradient descent")
    return var - rate * grad


aclop.define("Assign", lambda ref, value, **_: alike(ref, value), updated=1)
aclop.define("AssignAdd", lambda ref, value, **_: ref + alike(ref, value), updated=1)
aclop.define("AssignSub", lambda ref, value, **_: ref - alike(ref, value), updated=1)
aclop.define("ApplyAdamD", adam, updated=3)
aclop.define("SGD", sgd, updated=1)
aclop.define("RsqrtGrad", lambda y, dy: -0.5 * dy * y**3)
aclop.define("SqrtGrad", lambda y, dy: 0.5 * dy / y)

aclnn.define("InplaceMul InplaceMuls", "inout tensor", np.multiply)
aclnn.define("InplaceDiv InplaceDivs", "inout tensor", np.divide, FLOATS)
aclnn.define("InplaceSub InplaceSubs", "inout tensor scalar", lambda x, y, alpha: x - alpha * y)
