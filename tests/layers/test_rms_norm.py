"""The RMSNorm layer."""

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops import RMSNorm


def test_alone_and_with_a_residual(mode):
    layer, x = RMSNorm(2, eps=3.5), ms.Tensor([[3.0, 4.0]])  # the mean square and eps add up to 16
    assert [parameter.name for parameter in layer.get_parameters()] == ["weight"]
    np.testing.assert_allclose(layer(x).asnumpy(), [[0.75, 1]], rtol=1e-6)
    normed, total = layer(x - 1, ms.Tensor([[1.0, 1.0]]))
    np.testing.assert_allclose([normed.asnumpy(), total.asnumpy()], [[[0.75, 1]], [[3, 4]]], rtol=1e-6)


def test_with_an_offset_the_weight_starts_at_zero(mode):
    layer, x = RMSNorm(2, eps=3.5, offset=1), ms.Tensor([[3.0, 4.0]])
    assert not layer.weight.asnumpy().any()
    layer.weight.set_data(ms.Tensor([1.0, -0.5]))
    np.testing.assert_allclose(layer(x).asnumpy(), [[1.5, 0.5]], rtol=1e-6)
    np.testing.assert_allclose(layer(x / 2, x / 2)[0].asnumpy(), [[1.5, 0.5]], rtol=1e-6)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="RMSNorm: hidden_size is 0"):
        RMSNorm(0)
    with pytest.raises(ValueError, match="RMSNorm: eps is -1"):
        RMSNorm(4, -1)
    with pytest.raises(ValueError, match="RMSNorm: offset is nan"):
        RMSNorm(4, offset=float("nan"))
