"""mco.AdamW as an optimiser. The generic tests hold its kernels to float64."""

import math
import os
import subprocess
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.backends import library
from ms_custom_ops.optimizer_plan import Planner, set_adapted
from ms_custom_ops.runtime.interception import intercepted
from ms_custom_ops.specs import normal

from .checks import assert_close, tensor


def parameters(*values, dtype="float32"):
    return [ms.Parameter(tensor(x, dtype), f"w{i}") for i, x in enumerate(values)]


def state(optimizer):
    return [x.asnumpy().copy() for x in optimizer.get_parameters()]


def test_two_clipped_steps_with_overflows_between(backend, mode):
    weights = parameters([1.0], [-2.0])
    optimizer = mco.AdamW(weights, 0.1, max_grad_norm=1, backend=backend)
    norm = optimizer((tensor([3.0]), tensor([4.0])))
    assert (norm.shape, norm.dtype, float(norm)) == ((), ms.float32, 5)
    assert_close(ms.ops.concat(weights), [0.899, -2.098])

    before = state(optimizer)
    for bad in (np.inf, np.nan):
        assert not math.isfinite(optimizer((tensor([1.0]), tensor([bad]))))
    np.testing.assert_equal(state(optimizer), before)

    assert_close(optimizer((tensor([0.3]), tensor([-0.1]))), 0.316228)
    assert_close(ms.ops.concat(weights), [0.804883, -2.153155])
    assert optimizer.global_step.tolist() == [2]


class Torch:
    """PyTorch's optimiser in float64, on copies of the weights."""

    def __init__(self, weights, groups, max_grad_norm=math.inf, **options):
        self.torch, self.limit = pytest.importorskip("torch"), max_grad_norm
        self.weights = [self.torch.tensor(x.asnumpy().astype(np.float64)) for x in weights]
        groups = [{**group, "params": [self.weights[i] for i in group["params"]]} for group in groups]
        self.optimizer = self.torch.optim.AdamW(groups, **options)

    def step(self, gradients):
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = None if gradient is None else self.torch.tensor(gradient.astype(np.float64))
        norm = self.torch.nn.utils.clip_grad_norm_(self.weights, self.limit)
        self.optimizer.step()
        return float(norm)

    def assert_equals(self, weights, tolerance=2e-6):
        for ours, theirs in zip(weights, self.weights, strict=True):
            assert_close(ours, theirs.numpy(), tolerance)


def test_300_steps_follow_pytorch():
    weights = parameters(normal([5, 7], "float32", 0), 0.5)
    optimizer, expected = mco.AdamW(weights), Torch(weights, [{"params": [0, 1]}])
    for step in range(300):
        gradients = [normal(x.shape, "float32", step) + np.float32(0.5) for x in weights]
        norm = optimizer([ms.Tensor(np.asarray(x)) for x in gradients])
        assert float(norm) == pytest.approx(expected.step(gradients), rel=1e-6)
    expected.assert_equals(weights, 300**0.5 * 2**-22)  # each step rounds a weight of under 4
    assert optimizer.global_step.tolist() == [300]


class Falling(nn.learning_rate_schedule.LearningRateSchedule):
    def construct(self, step):
        return 0.5 / (ms.ops.cast(step, ms.float32) + 1)


def test_groups_and_schedules(device, mode):
    weights = parameters(*[normal([3], "float32", seed) for seed in range(4)])
    rates = [0.1, 0.3, 0.2]
    groups = [
        {"params": weights[::2], "weight_decay": 0.0},
        {"params": [weights[1]], "lr": Falling()},
        {"params": [weights[3]], "lr": 0.01, "weight_decay": Falling()},
        {"order_params": weights},
    ]
    optimizer = mco.AdamW(groups, rates, (0.5, 0.75), 0.1, 0.2, max_grad_norm=2.0, backend=device)
    expected = Torch(weights, [{"params": x} for x in ([0, 2], [1], [3])], 2.0, betas=(0.5, 0.75), eps=0.1)
    for step, rate in enumerate(rates):
        settings = [(rate, 0), (0.5 / (step + 1), 0.2), (0.01, 0.5 / (step + 1))]
        for group, (lr, decay) in zip(expected.optimizer.param_groups, settings, strict=True):
            group.update(lr=lr, weight_decay=decay)
        gradients = [normal([3], "float32", 10 * step + i) for i in range(4)]
        assert_close(optimizer(tuple(map(ms.Tensor, gradients))), expected.step(gradients))
    expected.assert_equals(weights)


def test_many_tensors_take_a_few_launches(device):
    weights = parameters(*normal([200, 2], "float32", 0))
    optimizer = mco.AdamW(weights, 0.1, max_grad_norm=1.0, backend=device)
    expected, launched = Torch(weights, [{"params": range(200)}], 1.0, lr=0.1), []
    gradients = normal([200, 2], "float32", 1)
    norm = intercepted(lambda name, *_: launched.append(name), optimizer, tuple(map(ms.Tensor, gradients)))
    assert launched == ["sum_of_squares"] * 2 + ["apply_adam_w"] * 2
    assert float(norm) == pytest.approx(expected.step(gradients), rel=1e-6)
    expected.assert_equals(weights)
    assert optimizer.global_step.tolist() == [1]


def test_mixed_dtypes_keep_float32_state(device, mode):
    weights = [
        ms.Parameter(tensor(x, dtype), f"w{i}")
        for i, (x, dtype) in enumerate(
            [([1.0], "float16"), ([-2.0], "float32"), ([1.0], "float16"), ([], "float32")]
        )
    ]
    optimizer = mco.AdamW(weights, 0.1, max_grad_norm=1, backend=device)
    assert_close(optimizer((tensor([3.0], "float16"), tensor([12.0]), tensor([-4.0]), tensor([]))), 13)
    assert [x.tolist() for x in weights[::2]] == [[np.float16(0.899)], [np.float16(1.099)]]
    assert [x.name for x in optimizer.master] == ["master.w0", "master.w2"]
    assert_close(ms.ops.concat((*optimizer.master, weights[1])), [0.899, 1.099, -2.098])
    assert_close(optimizer.moment1[0], [0.3 / 13])
    assert {x.dtype for x in optimizer.moment1 + optimizer.moment2 + optimizer.master} == {ms.float32}


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_steps_below_a_weights_last_place_add_up(backend, dtype):
    (weight,) = parameters([0.75], dtype=dtype)
    optimizer, gradients = (
        mco.AdamW([weight], 1e-4, weight_decay=0.0, backend=backend),
        (tensor([1.0], dtype),),
    )
    if (backend, dtype, ms.get_context("device_target")) == ("reference", "bfloat16", "CPU"):
        with pytest.raises(TypeError, match="w0 is bfloat16, which MindSpore's own operators cannot write"):
            optimizer(gradients)
        return
    for _ in range(100):
        optimizer(gradients)
    assert weight.float().tolist() == [0.73828125 if dtype == "bfloat16" else np.float16(0.74)]
    assert optimizer.master[0].item() == pytest.approx(0.74, abs=3e-6)


def test_a_weight_that_is_set_wins_over_its_master(fused):
    (weight,) = parameters([0.75, 0.75], dtype="bfloat16")
    optimizer, gradients = mco.AdamW([weight], 1e-3, weight_decay=0.0, backend=fused), (tensor([1.0, 1.0]),)
    optimizer(gradients)
    weight.set_data(tensor([0.75, 0.75 - 2**-8], "bfloat16"))  # the second is the next number down
    optimizer(gradients)
    assert_close(optimizer.master[0], [0.748, 0.749 - 2**-8])


def test_16_bit_weights_resume_bit_for_bit(device):
    def run(steps, checkpoint=None):
        optimizer = mco.AdamW(parameters(normal([70], "float32", 0), dtype="bfloat16"), 1e-3, backend=device)
        if checkpoint:
            assert ms.load_param_into_net(optimizer, ms.load_checkpoint(checkpoint)) == ([], [])
        for step in steps:
            optimizer((ms.Tensor(normal([70], "float32", step)),))
        return optimizer

    ms.save_checkpoint(run(range(3)), "step.ckpt")
    resumed, unbroken = run(range(3, 6), "step.ckpt"), run(range(6))
    assert [x.tobytes() for x in state(resumed)] == [x.tobytes() for x in state(unbroken)]


def test_a_frozen_weight_stays_and_does_not_count(device, mode):
    weights = parameters([1.0], [-2.0], [3.0])
    optimizer = mco.AdamW(weights, 0.1, max_grad_norm=1.0, backend=device)
    expected = Torch(weights, [{"params": [0, 1, 2]}], 1.0, lr=0.1)
    for gradients in ([3.0, 4.0, 1.0], [-1.0, 7.0, 2.0]):
        norm = optimizer(tuple(tensor([x]) for x in gradients))
        assert_close(
            norm,
            expected.step(
                [np.array([x]) if w.requires_grad else None for x, w in zip(gradients, weights, strict=True)]
            ),
        )
        weights[1].requires_grad = False
    expected.assert_equals(weights)

    before = state(optimizer)
    weights[0].requires_grad = weights[2].requires_grad = False
    with pytest.warns(UserWarning, match="all of its parameters are frozen"):
        assert optimizer((tensor([1.0]),) * 3).item() == 0
    np.testing.assert_equal(state(optimizer), before)


# A late start, a pause, a step that is skipped, and steps in which every weight that moves is behind.
PHASES = [
    ("TFT", 1.0),
    ("TFF", -2.0),
    ("TFF", math.inf),
    ("TTT", 0.5),
    ("FTT", math.inf),
    ("FTT", 3.0),
    ("TTT", 1.0),
]


def enter(phase, weights):
    """Freezes the weights as the phase says, and gives their gradients."""
    flags, size = phase
    for x, flag in zip(weights, flags, strict=True):
        x.requires_grad = flag == "T"
    return [np.array([size * (i + 1)], np.float32) for i in range(len(weights))]


def test_each_weight_counts_its_own_steps(backend, mode):
    weights = parameters([1.0], [-2.0], [3.0])[::-1]
    optimizer, expected = (
        mco.AdamW(weights, 0.1, backend=backend),
        Torch(weights, [{"params": range(3)}], lr=0.1),
    )
    for phase in PHASES:
        gradients = enter(phase, weights)
        if math.isfinite(optimizer(tuple(map(ms.Tensor, gradients)))):
            expected.step([g if x.requires_grad else None for g, x in zip(gradients, weights, strict=True)])
        expected.assert_equals(weights, 1e-5 if backend == "reference" else 2e-6)  # it has no error bound
    assert optimizer.global_step.tolist() == [5]


@pytest.mark.parametrize("stop", [2, 3, 4, 6])
def test_the_weights_own_counts_resume_bit_for_bit(stop, device):
    def run(phases, order=1, checkpoint=None):
        weights = parameters([1.0], [-2.0], [3.0])
        optimizer = mco.AdamW(weights[::order], 0.1, backend=device)
        if checkpoint:
            optimizer((tensor([1.0]),) * 3)
            assert ms.load_param_into_net(optimizer, ms.load_checkpoint(checkpoint)) == ([], [])
        for phase in phases:
            optimizer(tuple(map(ms.Tensor, enter(phase, weights)))[::order])
        return optimizer

    ms.save_checkpoint(run(PHASES[:stop]), "step.ckpt")
    resumed, unbroken = (
        {x.name: x.asnumpy().tobytes() for x in optimizer.get_parameters()}
        for optimizer in (run(PHASES[stop:], -1, "step.ckpt"), run(PHASES))
    )
    assert resumed == unbroken


def test_a_rank_refuses_to_step_once_an_adapter_has_frozen_its_weights():
    weights = parameters([1.0])
    planner = Planner(weights, [None], mco.AdamW(weights)._planner.counts, None, has_peers=True)
    set_adapted(weights[0], True)
    with pytest.raises(RuntimeError, match="an adapter has frozen all"):
        planner.eagerly((tensor([1.0]),))


def test_the_rate_follows_ones_own_schedule(device, mode):
    single, grouped = parameters([1.0]), parameters([1.0], [1.0], [1.0])
    groups = [{"params": [x], "lr": rate} for x, rate in zip(grouped, (0.0, 0.0, Falling()), strict=True)]
    plain, by_group = (mco.AdamW(each, weight_decay=0.0, backend=device) for each in (single, groups))
    for rate in (0.25, 0.125):
        ms.ops.assign(plain.learning_rate, rate)
        by_group.get_lr_parameter(grouped[0]).set_data(rate)
        plain((tensor([1.0]),))
        by_group((tensor([1.0]),) * 3)
    assert_close(ms.ops.concat((*single, *grouped)), [0.625, 0.625, 1, 0.25])


def test_nothing_moves_when_the_rates_run_out(device, mode):
    first, second = parameters([1.0], [2.0])
    optimizer = mco.AdamW([{"params": [first]}, {"params": [second], "lr": [0.1, 0.2]}], backend=device)
    for _ in range(2):
        optimizer((tensor([1.0]),) * 2)
    before = state(optimizer)
    with pytest.raises(ValueError, match="list of learning rates has run out, after 2 steps"):
        optimizer((tensor([1.0]),) * 2).asnumpy()
    np.testing.assert_equal(state(optimizer), before)


class TwoNumbers(nn.learning_rate_schedule.LearningRateSchedule):
    def construct(self, step):
        return ms.ops.cast(ms.ops.concat((step, step)), ms.float32)


@pytest.mark.parametrize("key", ["lr", "weight_decay"])
def test_nothing_moves_when_a_schedule_gives_no_single_number(key, mode):
    first, second = parameters([1.0], [2.0])
    optimizer = mco.AdamW([{"params": [first]}, {"params": [second], key: TwoNumbers()}])
    with pytest.raises(ValueError, match=r"a schedule of \w+ needs to give a tensor of shape"):
        optimizer((tensor([1.0]),) * 2)
    assert first.tolist() == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.set_dtype(ms.float16), "w1 has changed its dtype to float16"),
        (lambda x: x.set_data(tensor([1.0, 2.0, 3.0])), r"w1 has changed its shape to \[3\]"),
    ],
)
def test_nothing_moves_when_a_weight_has_changed(change, message):
    first, other = parameters([1.0], [2.0])
    optimizer = mco.AdamW([{"params": [first]}, {"params": [other], "lr": 0.1}])
    change(other)
    with pytest.raises((TypeError, ValueError), match=message):
        optimizer((tensor([1.0]),) * 2)
    assert first.tolist() == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.moment1[1].set_dtype(ms.float16), "moment1.w1 has dtype float16"),
        (lambda x: x.moment2[1].set_data(tensor([1.0])), r"moment2.w1 has shape \[1\]"),
        (lambda x: x.master[0].set_dtype(ms.float16), "master.w1 has dtype float16"),
        (lambda x: x.moment2[1].set_data((tensor(np.ones((2, 2))) * 1).T), "moment2.w1 is written in place"),
        (
            lambda x: x.moment1[1].set_data((tensor(np.ones((3, 2))) * 1)[1:]),
            "moment1.w1 is written in place",
        ),
        (lambda x: x.learning_rate[1].set_data(tensor([1.0, 2.0])), "learning_rate needs to give a tensor"),
    ],
)
def test_nothing_moves_when_a_later_launchs_state_has_changed(change, message, device):
    first, other = ms.Parameter(tensor([1.0]), "w0"), ms.Parameter(tensor(np.ones((2, 2)), "float16"), "w1")
    optimizer = mco.AdamW([{"params": [first]}, {"params": [other], "lr": 0.1}], backend=device)
    gradients = tensor([1.0]), tensor(np.ones((2, 2)))
    optimizer(gradients)
    change(optimizer)
    before = state(optimizer)
    with pytest.raises((TypeError, ValueError), match=message):
        optimizer(gradients)
    np.testing.assert_equal(state(optimizer), before)


def test_weights_that_were_cast_after_a_step_are_no_views(backend):
    weights = parameters([1.0, 1.0], [1.0, 1.0])
    for dtype in (ms.float32, ms.float16):
        for x in weights:
            x.set_dtype(dtype)
        groups = [{"params": [x], "lr": 0.25} for x in weights]
        mco.AdamW(groups, weight_decay=0.0, backend=backend)((tensor([1.0, 1.0]),) * 2)
    assert [x.tolist() for x in weights] == [[0.5, 0.5]] * 2


X, Y = normal([4, 3], "float32", 0), normal([4, 2], "float32", 1)


class Regression(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = (
            ms.Parameter(normal([2, 3], "float32", 2)),
            ms.Parameter(ms.Tensor([0.0, 0.0])),
        )

    def construct(self, x, y):
        error = ms.ops.MatMul(transpose_b=True)(x, self.weight) + self.bias - y
        return (error * error).sum() / y.size


def linear_model(backend):
    net = Regression()
    return net, mco.AdamW(net.trainable_params(), [0.1, 0.2, 0.3], max_grad_norm=0.5, backend=backend)


def trained_in_pytorch(net):
    expected = Torch(net.trainable_params(), [{"params": [0, 1]}], 0.5)
    for rate in (0.1, 0.2, 0.3):
        expected.optimizer.param_groups[0]["lr"] = rate
        weight, bias = (x.numpy() for x in expected.weights)
        error = 2 * (X @ weight.T + bias - Y) / Y.size
        expected.step([error.T @ X, error.sum(0)])
    return expected


def test_train_one_step_cell_resumes_from_a_checkpoint(mode, device, tmp_path):
    (net, optimizer), (resumed_net, resumed_optimizer) = linear_model(device), linear_model(device)
    expected = trained_in_pytorch(net)
    step = nn.TrainOneStepCell(net, optimizer)
    for _ in range(2):
        step(ms.Tensor(X), ms.Tensor(Y))
    ms.save_checkpoint(step, str(tmp_path / "step.ckpt"))

    step = nn.TrainOneStepCell(resumed_net, resumed_optimizer)
    assert ms.load_param_into_net(step, ms.load_checkpoint(str(tmp_path / "step.ckpt"))) == ([], [])
    step(ms.Tensor(X), ms.Tensor(Y))
    expected.assert_equals(resumed_net.trainable_params())


def compiled_step(kind, net, optimizer):
    x, y = ms.Tensor(X), ms.Tensor(Y)
    if kind == "jit":

        @ms.jit
        def step(x, y):
            return optimizer(ms.grad(net, None, optimizer.parameters)(x, y))

        return lambda: step(x, y).asnumpy()
    ms.set_context(mode=ms.GRAPH_MODE)
    if kind == "cell":
        step = nn.TrainOneStepCell(net, optimizer)
        return lambda: step(x, y).asnumpy()
    model, batch = ms.Model(net, optimizer=optimizer), ms.dataset.NumpySlicesDataset(([X], [Y]))
    return lambda: model.train(1, batch)


@pytest.mark.parametrize("kind", ["jit", "model"])
def test_a_compiled_step_refuses_to_overlook_freezing(kind, device):
    net = Regression()
    optimizer = mco.AdamW(net.trainable_params(), 0.1, backend=device)
    expected = Torch(optimizer.parameters, [{"params": [0, 1]}], lr=0.1)
    for change in ("frozen", "unfrozen", None):
        step = compiled_step(kind, net, optimizer)
        step()
        weight, bias = (x.numpy() for x in expected.weights)
        error = 2 * (X @ weight.T + bias - Y) / Y.size
        expected.step([error.T @ X, error.sum(0) if net.bias.requires_grad else None])
        if change:
            before, net.bias.requires_grad = state(optimizer), change == "unfrozen"
            with pytest.raises(RuntimeError, match=f"bias was {change} after this step was compiled"):
                step()
            np.testing.assert_equal(state(optimizer), before)
    expected.assert_equals(optimizer.parameters)


def test_a_compiled_step_refuses_to_overlook_loaded_counts(device):
    nets = Regression(), Regression()
    saved, optimizer = (mco.AdamW(net.trainable_params(), backend=device) for net in nets)
    for nets[0].bias.requires_grad in (False, True):
        saved(tuple(map(ms.ops.ones_like, saved.parameters)))
    ms.save_checkpoint(saved, "step.ckpt")
    step = compiled_step("cell", nets[1], optimizer)
    step()
    ms.load_param_into_net(optimizer, ms.load_checkpoint("step.ckpt"))
    with pytest.raises(RuntimeError, match="step counts were loaded or changed after this step was compiled"):
        step()


def test_an_exported_step_calls_no_python(graph_mode):
    """Another process could not run it."""
    net = Regression()
    optimizer = mco.AdamW(net.trainable_params())
    step = nn.TrainOneStepWithLossScaleCell(net, optimizer, ms.Tensor(8.0))  # which steps in a branch
    ms.export(step, ms.Tensor(X), ms.Tensor(Y), file_name="step", file_format="MINDIR")
    stored = Path("step.mindir").read_bytes()
    assert b"McoApplyAdamW" in stored and b"pyfunc" not in stored


CACHED_STEP = """
import mindspore as ms
import ms_custom_ops as mco

ms.set_context(mode=ms.GRAPH_MODE)
net, x = mco.RMSNorm(2), ms.Tensor([[1.0, 1.0]])
step = ms.nn.TrainOneStepCell(net, mco.AdamW(net.trainable_params(), 0.25, weight_decay=0.0))
step(x).asnumpy()
net.weight.requires_grad = False
try:
    step(x).asnumpy()
except RuntimeError as error:
    print(f"{net.weight.asnumpy()[0]:.2f}", error)
"""


def test_a_step_from_the_compile_cache_refuses_to_overlook_freezing():
    Path("cached.py").write_text(CACHED_STEP)
    environment = os.environ | {"MS_COMPILER_CACHE_ENABLE": "1", "GLOG_v": "2"}
    for cached in (False, True):
        done = subprocess.run([sys.executable, "cached.py"], env=environment, capture_output=True, text=True)
        assert "0.75 AdamW: weight was frozen" in done.stdout, done.stderr[-2000:]
        assert ("Use the compilation cache" in done.stderr) == cached


@pytest.mark.parametrize("device", ["ascend"], indirect=True)  # MindSpore's cell does not run on a CPU
def test_a_loss_scaling_step_skips_an_overflow_and_then_follows_pytorch(mode, device):
    net, optimizer = linear_model(device)
    expected, scaler = trained_in_pytorch(net), nn.DynamicLossScaleUpdateCell(2**10, 2, 100)
    step = nn.TrainOneStepWithLossScaleCell(net, optimizer, scaler)
    overflows = [bool(step(ms.Tensor(x), ms.Tensor(Y))[1]) for x in (X, X * np.float32(1e30), X, X)]
    assert overflows == [False, True, False, False] and step.scale_sense.item() == 2**9
    expected.assert_equals(net.trainable_params())


def test_amps_scaler_leaves_the_skipping_to_the_optimiser(mode, device):
    net, optimizer = linear_model(device)
    expected, scaler = trained_in_pytorch(net), ms.amp.DynamicLossScaler(2**10, 2, 100)

    def scaled_loss(x):
        return scaler.scale(net(x, y))

    def step(x):
        norm = optimizer(scaler.unscale(ms.grad(scaled_loss, None, optimizer.parameters)(x)))
        scaler.adjust(ms.ops.isfinite(norm))
        return norm

    y, run = ms.Tensor(Y), ms.jit(step) if mode == "graph" else step
    finite = [math.isfinite(run(ms.Tensor(x))) for x in (X, X * np.float32(1e30), X, X)]
    assert finite == [True, False, True, True] and scaler.scale_value.item() == 2**9
    expected.assert_equals(net.trainable_params())


def test_model_train(graph_mode, device):
    net, optimizer = linear_model(device)
    expected = trained_in_pytorch(net)
    batches = ms.dataset.NumpySlicesDataset(([X] * 3, [Y] * 3), shuffle=False)
    ms.Model(net, optimizer=optimizer).train(1, batches)
    expected.assert_equals(net.trainable_params())


@pytest.mark.parametrize(
    ("second", "error", "message"),
    [
        ((), ValueError, "got 1 gradients, but has 2 parameters"),
        ((tensor([1.0, 2.0]),), ValueError, r"the gradient of w1 has shape \[2\], but needs \[1\]"),
        ((tensor([1.0], "float16"),), TypeError, "the gradient of w1 has dtype float16, but needs its dtype"),
        ((None,), TypeError, "the gradient of w1 is no dense tensor"),
    ],
)
def test_bad_gradients_change_nothing(second, error, message, mode):
    first, other = parameters([1.0], [2.0])
    optimizer = mco.AdamW([{"params": [first]}, {"params": [other], "lr": 0.1}])
    with pytest.raises(error, match=f"AdamW: {message}"):
        optimizer((tensor([1.0]), *second))
    assert first.tolist() == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"betas": (0.9, 1.0)}, r"betas is \(0.9, 1.0\), but needs to be two numbers from 0"),
        ({"betas": 0.9}, "betas is 0.9"),
        ({"eps": -1.0}, "eps is -1.0"),
        ({"max_grad_norm": 0}, "max_grad_norm is 0, but needs to be a positive number"),
        ({"backend": "npu"}, "backend is 'npu'"),
        ({"params": parameters([1.0]) * 2}, "w0 is listed twice"),
        (
            {"params": [{"params": parameters([1.0]), "grad_centralization": True}]},
            "a group asks for grad_cen",
        ),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=f"AdamW: {message}"):
        mco.AdamW(**{"params": parameters([1.0]), **options})


def test_a_checkpoint_of_nn_adam_resumes(tmp_path):
    earlier = nn.Adam(parameters([1.0]), 0.1)
    earlier((tensor([3.0]),))
    ms.save_checkpoint(earlier, str(tmp_path / "adam.ckpt"))
    optimizer = mco.AdamW(parameters([0.0]), 0.1, weight_decay=0.0)
    ms.load_param_into_net(optimizer, ms.load_checkpoint(str(tmp_path / "adam.ckpt")))
    optimizer((tensor([-1.0]),))

    expected = Torch(parameters([1.0]), [{"params": [0]}], lr=0.1, weight_decay=0.0)
    for gradient in (3.0, -1.0):
        expected.step([np.array([gradient])])
    expected.assert_equals(optimizer.parameters)


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_the_symbol_that_earlier_graphs_name_still_steps(backend):
    if ms.get_context("device_target") != "CPU":
        pytest.skip("those graphs are for a CPU")
    stored = ms.ops.Custom(f"{library.load(backend).path}:McoAdamW", ([], [1]), (ms.float32, ms.int32), "aot")
    options = {"one_minus_beta1": 0.1, "one_minus_beta2": 0.001, "eps": 1e-8, "max_grad_norm": 0.0}
    for name, value in {"count": 1, **options}.items():
        stored.add_prim_attr(name, value)
    step, (weight, moment1, moment2) = ms.Tensor([0], ms.int32), parameters([1.0], [0.0], [0.0])
    norm, next_step = stored(
        tensor(9.0), step, tensor(0.1), tensor(0.01), weight, tensor([3.0]), moment1, moment2
    )
    assert (float(norm), next_step.tolist(), step.tolist()) == (3, [1], [0])
    assert_close(weight, [0.899])
