"""Decoding with a model that its user has changed, before a request or in the middle of one."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.llama import KVCache, LlamaForCausalLM

from .models import (
    distance,
    loss_and_grads,
    reads_around_a_last_bit,
    seeded,
    their_tokens,
    their_twin,
    tiny,
    token_ids,
)

IDS = token_ids(2, 6)


def by_forward_passes(model, ids, count):
    """With the cells called one by one, and no cache."""
    for layer in model.model.layers:
        getattr(layer, "block", layer).mlp.fuse_projections = False
    for _ in range(count):
        ids = np.column_stack((ids, model(ms.Tensor(ids)).asnumpy()[:, -1].argmax(1)))
    return ids


class DoublesInPlace(nn.Cell):
    def __init__(self, inner):
        super().__init__(auto_prefix=False)
        self.inner = inner

    def construct(self, x):
        return self.inner(x).mul_(2)


def with_adapter(model, _mlp):
    model.add_lora(2, targets=["down_proj"])
    seeded(model.model.layers[0].mlp.down_proj, 5)


def with_activation(_model, mlp):
    mlp.gate_proj.activation, mlp.gate_proj.activation_flag = nn.ReLU(), True


# In a model of one layer, none of these changes a key or a value. So stored ones stay right.
CHANGES = {
    "another gate": lambda _, mlp: setattr(mlp, "swiglu", mco.GeGLU()),
    "a clamped gate": lambda _, mlp: setattr(mlp.swiglu, "limit", 0.1),
    "a hook on the gate": lambda _, mlp: mlp.swiglu.register_forward_hook(lambda _c, _x, y: -y),
    "an activation": with_activation,
    "an adapter": with_adapter,
    "a cell that writes in place": lambda _, mlp: setattr(mlp, "up_proj", DoublesInPlace(mlp.up_proj)),
    "another construct": lambda _, mlp: setattr(mlp, "construct", lambda x: -x),
    "an attribute": lambda model, _: setattr(model.model.layers[0].self_attn, "window", 2),
    "new values": lambda _, mlp: seeded(mlp, 7),
    "values in place": lambda _, mlp: ms.ops.assign(mlp.up_proj.weight, -mlp.up_proj.weight),
    "a new parameter": lambda _, mlp: setattr(mlp.up_proj, "weight", ms.Parameter(-mlp.up_proj.weight, "up")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_loop_computes_with_the_model_as_it_is_now(change):
    model, cache = tiny(num_hidden_layers=1), KVCache()
    for part in np.s_[:2, 2:3, 3:4]:
        model(ms.Tensor(IDS[:, part].copy()), cache=cache)
    before, mlp = model(ms.Tensor(IDS)).asnumpy()[:, 4:], model.model.layers[0].mlp
    CHANGES[change](model, mlp)
    logits = np.hstack([model(ms.Tensor(IDS[:, [at]]), cache=cache).asnumpy() for at in (4, 5)])
    mlp.fuse_projections = False
    np.testing.assert_allclose(logits, model(ms.Tensor(IDS)).asnumpy()[:, 4:], atol=2e-5)
    assert np.abs(logits - before).max() > 1e-2


@pytest.mark.parametrize("change", ["another gate", "an adapter"])
def test_a_stream_computes_with_the_model_as_it_is_now(change):
    model = tiny(num_hidden_layers=1)
    unchanged, stream = model.generate(IDS, 8).asnumpy(), model.stream(IDS, 8)
    start = np.column_stack((IDS, *(next(stream).asnumpy() for _ in range(3))))
    CHANGES[change](model, model.model.layers[0].mlp)
    ids = np.column_stack((start, *(x.asnumpy() for x in stream)))
    assert ids.tolist() == by_forward_passes(model, start, 5).tolist() != unchanged.tolist()


def test_new_weights_in_a_loop_work_over_the_stored_keys_as_in_transformers():
    torch = pytest.importorskip("torch")
    model, cache = tiny(), KVCache()
    theirs = their_twin(model)(torch.tensor(IDS[:, :5]), use_cache=True).past_key_values
    for part in np.s_[:4, 4:5]:
        model(ms.Tensor(IDS[:, part].copy()), cache=cache)
    expected = their_twin(seeded(model, 1))(torch.tensor(IDS[:, 5:]), past_key_values=theirs).logits
    logits = model(ms.Tensor(IDS[:, [5]]), cache=cache)
    np.testing.assert_allclose(logits.asnumpy(), expected.detach().numpy(), atol=2e-5)

    longer = np.hstack((IDS, IDS))  # the first weights again, but they did not store the last token
    output = seeded(model).generate(longer, 6, cache=cache).asnumpy()
    np.testing.assert_array_equal(output, their_tokens(their_twin(model), longer, 6))


@pytest.mark.parametrize("dtype", [ms.float32, ms.bfloat16], ids=str)
def test_generate_sees_the_smallest_step_of_a_weight(dtype):
    assert reads_around_a_last_bit(dtype) == [1, 5]


def test_a_hook_that_comes_and_goes_leaves_the_keys_whole():
    model, cache, logits = tiny(), KVCache(), []
    for at in range(6):
        handle = model.model.norm.register_forward_hook(lambda *_: None) if at in (0, 3) else None
        logits.append(model(ms.Tensor(IDS[:, [at]]), cache=cache).asnumpy())
        if handle:
            handle.remove()
    np.testing.assert_allclose(np.hstack(logits), model(ms.Tensor(IDS)).asnumpy(), atol=2e-5)


class HidesAToken(LlamaForCausalLM):
    def construct(self, input_ids, **options):
        return super().construct(input_ids, attention_mask=input_ids != int(IDS[0, 2]), **options)


def test_a_mask_that_a_subclass_adds_is_applied():
    model = seeded(HidesAToken(tiny().config))
    output = model.generate(IDS, 6).tolist()
    assert output == by_forward_passes(model, IDS, 6).tolist() != tiny().generate(IDS, 6).tolist()


class Around(nn.Cell):
    def __init__(self, block, change):
        super().__init__(auto_prefix=False)
        self.block, self.change = block, change

    def construct(self, *args):
        return self.block(*self.change(*args))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda hidden, positions, *_: (hidden, positions), "did not get the cache"),
        (lambda *args: (*args[:3], args[1]), "the documents are the model's to give"),
    ],
)
def test_what_a_wrapper_would_lose_is_refused(change, message):
    model = tiny()
    model.model.layers[1] = Around(model.model.layers[1], change)
    with pytest.raises((TypeError, ValueError), match=message):
        model.generate(IDS, 2)


def test_a_layer_that_leaves_in_the_middle_of_a_stream_is_an_error():
    model = tiny()
    stream = model.stream(IDS, 4)
    next(stream), next(stream)
    del model.model.layers[0]
    with pytest.raises(ValueError, match="other layers filled it"):
        next(stream)


@pytest.mark.parametrize("wrapped", [False, True])
def test_threads_generate_in_graph_mode_and_never_switch_it(wrapped, graph_mode):
    model, modes, get_mode = tiny(), set(), ms.context._get_mode
    expected = their_tokens(their_twin(model), IDS, 4).tolist()
    if wrapped:
        model.model.layers[1] = Around(
            model.model.layers[1], lambda *x: modes.add(ms.get_context("mode")) or x
        )
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: model.generate(IDS, 4).tolist(), range(6))) == [expected] * 6
    assert modes <= {ms.GRAPH_MODE} and ms.get_context("mode") == ms.GRAPH_MODE
    with pytest.raises(ValueError, match="takes no labels"):
        model(ms.Tensor(IDS), ms.Tensor(IDS), cache=KVCache())
    assert ms.context._get_mode is get_mode and get_mode.__module__ == "mindspore.context"


def interrupted(function, at):
    """Raises KeyboardInterrupt where a signal could: as the call of that number begins. False if there is none."""
    calls = itertools.count()

    def trace(*_):
        if next(calls) == at:
            raise KeyboardInterrupt

    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_no_state_outlives_an_interrupt():
    model, cache = tiny(num_hidden_layers=1), KVCache()
    expected, (_, gradients) = model.generate(IDS, 3).tolist(), loss_and_grads(model, IDS)
    stopped = [interrupted(lambda: model.generate(IDS, 3, cache=cache), at) for at in range(0, 3000, 23)]
    assert sum(stopped) > 20
    assert model.generate(IDS, 3, cache=cache).tolist() == expected
    assert distance(loss_and_grads(model, IDS)[1], gradients) == 0
