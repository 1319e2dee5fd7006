"""What an eager call records, keeps and refuses, through the eager module and without it."""

from concurrent.futures import ThreadPoolExecutor

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.ops import rope
from ms_custom_ops.ops.matmul import matmul
from ms_custom_ops.runtime import dispatch, eager
from ms_custom_ops.runtime.interception import interceptor

HAS_SAVED_TENSOR_HOOKS = hasattr(ms, "saved_tensors_hooks")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def silu(x):
    return x / (1 + np.exp(-np.float64(x)))


def slope_of_silu(x):
    sigmoid = 1 / (1 + np.exp(-np.float64(x)))
    return sigmoid * (1 + x * (1 - sigmoid))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.asnumpy(), expected, rtol=1e-5, atol=1e-5)


@pytest.fixture(params=["module", "ops.Custom"])
def route(request, device, monkeypatch):
    assert eager.module() is not None
    if request.param == "ops.Custom":
        monkeypatch.setattr(eager, "module", lambda: None)
    dispatch.forget_kernels()
    yield
    dispatch.forget_kernels()


@pytest.fixture
def launched():
    names = []
    token = interceptor.set(lambda name, *_: names.append(name))
    yield names
    interceptor.reset(token)


def test_the_default_call_does_not_go_through_ops_custom(device, monkeypatch):
    monkeypatch.delattr(dispatch, "_primitive")
    x = normal(3, 5)
    assert_close(ms.grad(mco.swiglu, 1)(ms.Tensor(x), ms.Tensor(x)), silu(x))


@pytest.mark.parametrize("view", [lambda x: x.swapaxes(0, 2), lambda x: x[1:]])
def test_values_and_gradients_through_a_view(route, view):
    x = normal(3, 4, 4)
    y, dx = ms.value_and_grad(lambda x: mco.swiglu(view(x), view(x * 2)))(ms.Tensor(x))
    expected = np.zeros(x.shape)
    view(expected)[...] = view(2 * x * slope_of_silu(x) + 2 * silu(x))
    assert_close(y, view(silu(x) * 2 * x))
    assert_close(dx, expected)


def test_a_dtensor_is_refused(route):
    class DTensor(ms.Tensor):
        def to_local(self): ...

    x = ms.Tensor(normal(2, 4))
    with pytest.raises(TypeError, match=r"rms_norm: weight is a DTensor.*to_local"):
        mco.rms_norm(x, DTensor(normal(4)))


def test_threads_get_their_own_results(route):
    def work(seed):
        x = normal(7, 33, seed=seed)
        tensor = ms.Tensor(x)
        return [mco.swiglu(tensor, tensor) for _ in range(10)], silu(x) * x

    with ThreadPoolExecutor(4) as pool:
        for results, expected in list(pool.map(work, range(8))):
            for y in results:
                assert_close(y, expected)


def test_a_kernel_sees_the_built_in_operators_before_it_and_not_those_after(device):
    x = ms.Tensor(np.zeros((64, 64), np.float32))
    results = []
    for _ in range(12):
        ms.ops.assign_add(x, ms.ops.ones_like(x))
        results.append(mco.swiglu(x, x))
    for step, y in enumerate(results, 1):
        assert_close(y, np.full((64, 64), silu(step) * step))


def losses(x):
    labels = ms.Tensor([0, 2], ms.int32)
    weight = ms.Tensor(normal(3, 4, seed=1))
    return {
        "swiglu": lambda: mco.swiglu(x, x),
        "rms_norm": lambda: mco.rms_norm(x, ms.Tensor(normal(4))),
        "cross_entropy": lambda: mco.cross_entropy(x, labels),
        "linear_cross_entropy": lambda: mco.linear_cross_entropy(x, weight, labels),
    }


@pytest.mark.parametrize("name", ["swiglu", "rms_norm", "cross_entropy", "linear_cross_entropy"])
def test_a_second_derivative_is_refused_and_never_zero(device, name):
    if (name, device) == ("linear_cross_entropy", "ascend"):
        pytest.skip("there it is a cell with a bprop, and no kernel")
    with pytest.raises(RuntimeError, match=r"second-order.*reference"):
        ms.grad(ms.grad(lambda x: losses(x)[name]()))(ms.Tensor(normal(2, 4)))


def scalar_of(call, backend, then=lambda y: y):
    """A function of the call's float inputs, which is not linear in its results. Also returns those inputs."""
    tensors = call.tensors()

    def scalar(*floats):
        given = dict(enumerate(tensors)) | dict(zip(call.float_inputs, floats, strict=True))
        results = call.function(*given.values(), **call.options, backend=backend)
        ys = [
            then(y) for y in (results if isinstance(results, tuple) else [results]) if y.dtype == ms.float32
        ]
        return sum((y * y * ms.Tensor(normal(*y.shape))).sum() for y in ys)

    return scalar, [tensors[index] for index in call.float_inputs]


def gradients(function, inputs):
    result = ms.grad(function, tuple(range(len(inputs))))(*inputs)
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.parametrize("backend", ["cpu"], indirect=True)
def test_a_second_derivative_is_right_or_refused(make_call, backend):
    """The first derivatives are checked against float64 elsewhere."""
    if not (call := make_call("float32", 3)).differentiable:
        pytest.skip("it has no gradient")
    scalar, inputs = scalar_of(call, backend)
    direction = [ms.Tensor(normal(*x.shape, seed=7 + index)) for index, x in enumerate(inputs)]

    def slope(*xs):
        return sum((dx * along).sum() for dx, along in zip(gradients(scalar, xs), direction, strict=True))

    try:
        curvature = gradients(slope, inputs)
    except RuntimeError as error:
        if "second-order" not in str(error):
            raise
        return
    step = 2**-12
    after, before = (
        gradients(scalar, [x + along * by for x, along in zip(inputs, direction, strict=True)])
        for by in (step, -step)
    )
    for actual, high, low in zip(curvature, after, before, strict=True):
        expected = (high - low).asnumpy() / (2 * step)
        np.testing.assert_allclose(actual.asnumpy(), expected, atol=0.01 * np.abs(expected).max())


@pytest.mark.parametrize("backend", ["reference"], indirect=True)
def test_what_the_refusal_advises_gives_second_derivatives(backend):
    """A rotation keeps lengths, so the squared length has the gradient 2x."""
    x, angles = ms.Tensor(normal(1, 2, 1, 4)), np.tile(normal(2, 2), 2)
    cos, sin = ms.Tensor(np.cos(angles)), ms.Tensor(np.sin(angles))

    def squares(x):
        return mco.rope(x, cos, sin, backend=backend) ** 2

    assert_close(ms.jit(ms.grad(ms.grad(squares)))(x), np.full(x.shape, 2))


def test_a_result_may_be_changed_in_place(make_call, device):
    """On an NPU, `loss /= steps` does that."""
    call = make_call("float32", 3)
    if not call.differentiable or call.name == "attention":
        pytest.skip("it has no gradient, or one that reads the result")
    expected = gradients(*scalar_of(call, device, lambda y: y * 2))
    actual = gradients(*scalar_of(call, device, lambda y: y.copy_(y * 2)))
    for one, other in zip(actual, expected, strict=True):
        assert_close(one, other.asnumpy())


def test_only_wanted_gradients_are_computed(device, launched, monkeypatch):
    """All arguments of a differentiated function are traced, whichever are asked for."""
    monkeypatch.delattr(rope, "_sum_into_rows")
    q, table = ms.Tensor(normal(1, 2, 1, 4)), ms.Tensor(np.ones((2, 4), np.float32))
    dq, _ = ms.grad(mco.rope_qk, (0, 1))(q, q * 1, table, table * 0)
    assert_close(dq, np.ones(q.shape))
    assert launched == ["rope_qk"] * 2


def kept_by(function, x):
    shapes = []

    def watched(x):
        with ms.saved_tensors_hooks(lambda kept: shapes.append(kept.shape) or kept, lambda kept: kept):
            return function(x)

    ms.grad(watched)(ms.Tensor(x))
    return shapes


@pytest.mark.skipif(not HAS_SAVED_TENSOR_HOOKS, reason="this MindSpore cannot show what is kept")
def test_only_what_the_gradients_read_is_kept(device):
    assert kept_by(mco.swiglu_packed, normal(3, 8)) == [(3, 8)]
    bias = ms.Tensor(normal(8))  # which a balancing step may update before the backward pass
    assert kept_by(lambda x: mco.moe_route(x, 2, bias=bias)[0], normal(3, 8)) == [(3, 8), (3, 2)]
    if device == "cpu":  # the input of a product is read only for the weight's gradient
        assert kept_by(lambda x: matmul(x, ms.Tensor(normal(4, 3))), normal(2, 4)) == [(4, 3)]


def test_an_input_that_was_changed_in_place_is_an_error(device):
    def changed(x):
        gate = x * 1
        y = mco.swiglu(gate, x)
        gate.copy_(x * 2)
        return y

    with pytest.raises(RuntimeError, match="modified"):
        ms.grad(changed)(ms.Tensor(normal(4)))


class Gate(nn.Cell):
    def __init__(self):
        super().__init__()
        self.scale = ms.Parameter(ms.Tensor(normal(5, seed=3)))

    def construct(self, x):
        return mco.swiglu(x, x * self.scale)  # ours is the last operator that keeps a tensor


@pytest.mark.parametrize("options", [{}, {"use_reentrant": False}])
def test_both_forms_of_recompute(device, options, launched):
    if options and not HAS_SAVED_TENSOR_HOOKS:
        pytest.skip("this MindSpore has one form")
    cell, x, scale = Gate(), normal(2, 5), normal(5, seed=3)
    dx, dscale = ms.grad(lambda x: ms.recompute(cell, x, **options), 0, cell.scale)(ms.Tensor(x))
    assert_close(dx, (slope_of_silu(x) * x + silu(x)) * scale)
    assert_close(dscale, (silu(x) * x).sum(0))
    assert launched == ["swiglu", "swiglu", "swiglu_grad"]
