"""What mint's loss and optimiser launch, beside which the benchmark times ours."""

import numpy as np

from ..aclnn import define
from ..values import FLOATS, checked_indices

MEAN = 1  # of the reductions


def shares(logits, target, weight, reduction, ignored):
    """Each logit's weight in the sum."""
    if reduction != MEAN:
        raise NotImplementedError("the stand-in has only the mean")
    (rows,) = np.nonzero(target != ignored)
    found = np.zeros(logits.shape)
    found[rows, target[rows]] = weight[checked_indices(target[rows], len(weight))]
    return found


def nll_loss(logits, *rest):
    weights = shares(logits, *rest)
    return -(weights * logits)[weights != 0].sum() / weights.sum(), weights.sum()


def nll_loss_grad(dy, logits, target, weight, reduction, ignored, total):
    return -dy * shares(logits, target, weight, reduction, ignored) / total


def adam_w(var, m, v, _largest, grad, step, rate, beta1, beta2, decay, eps, amsgrad, maximize):
    if amsgrad or maximize:
        raise NotImplementedError("the stand-in has only plain AdamW")
    m, v = beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad**2
    direction = m / (1 - beta1 ** (step + 1)) / (np.sqrt(v / (1 - beta2 ** (step + 1))) + eps)
    return var * (1 - rate * decay) - rate * direction, m, v


define("NLLLoss", "tensor tensor tensor int int out out", nll_loss, FLOATS)
define("NLLLossBackward", "tensor tensor tensor tensor int int tensor out", nll_loss_grad, FLOATS)
define("ApplyAdamWV2", "inout inout inout tensor tensor tensor" + " float" * 5 + " bool bool", adam_w, FLOATS)
