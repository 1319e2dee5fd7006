"""Which tensors each launch of an AdamW step takes. Every check of them is made here, before the first write."""

import itertools
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Parameter, Tensor

from ._mindspore.training import trainable
from .backends import choice
from .optimizer_counts import Counts
from .runtime.lists import Description, Indices, batches, describe_eagerly, describe_in_graph
from .runtime.storage import is_still_view, lacks_data

# The weights that move; those of each launch of the norm; and those of each update, with their masters and
# the steps that they have missed. Those that have missed none come last.
Plan = tuple[Indices, tuple[Indices, ...], tuple[tuple[Indices, Indices, int], ...]]

_ADVICE = "Make a new optimiser, of model.trainable_params()."
_RETIRED = ".retired"


def retire(parameter: Parameter, cause: str) -> None:
    """Mark a parameter that has left its model. An optimiser that holds it refuses its next step."""
    parameter.requires_grad, parameter.retired_by = False, cause
    parameter.name += _RETIRED  # its successor takes the name, and a graph refuses two of one name


def check_written(parameters: Iterable[Parameter]) -> None:
    """What an eager launch would find out only when its turn has come."""
    for x in parameters:
        if lacks_data(x):
            raise RuntimeError(
                f"AdamW: {x.name} is uninitialized. Load it from a checkpoint, or call its init_data()."
            )
        if is_still_view(x):
            raise ValueError(f"AdamW: {x.name} is written in place, so it cannot be a view of another tensor")


def check_state(state: Sequence[Parameter], weights: Sequence[Parameter]) -> None:
    check_written(state)
    for x, weight in zip(state, weights, strict=True):
        if x.dtype != ms.float32:
            raise TypeError(f"AdamW: {x.name} has dtype {_name(x.dtype)}, but needs float32")
        if x.shape != weight.shape:
            raise ValueError(f"AdamW: {x.name} has shape {list(x.shape)}, but needs {list(weight.shape)}")


def set_adapted(parameter: Parameter, adapted: bool) -> None:
    """Freeze a parameter for an adapter's sake, or undo that. An optimiser that holds only such refuses to step."""
    parameter.requires_grad, parameter.adapted = not adapted, adapted


class Planner:
    """Weights share an update if their `settings`, their dtypes and their step counts are equal."""

    def __init__(
        self,
        weights: Sequence[Parameter],
        settings: Iterable[Hashable],
        counts: Counts,
        backend: str | None,
        has_peers: bool,
    ) -> None:
        seen = set()
        for x in weights:
            if x.dtype not in (ms.float32, ms.float16, ms.bfloat16):
                raise TypeError(
                    f"AdamW: {x.name} has dtype {_name(x.dtype)}, but needs float32, float16 or bfloat16"
                )
            if id(x) in seen:
                raise ValueError(f"AdamW: {x.name} is listed twice among the parameters")
            seen.add(id(x))
        self.weights, self.settings, self.backend, self.has_peers = (
            tuple(weights),
            tuple(settings),
            backend,
            has_peers,
        )
        self.counts, self.made_for = counts, describe_eagerly(weights)
        self.masters = dict(
            zip((i for i, x in enumerate(weights) if x.dtype != ms.float32), itertools.count())
        )
        self.last: tuple[Any, Plan] = None, ((), (), ())

    def eagerly(self, gradients: Sequence[Tensor]) -> Plan:
        weights, flags = describe_eagerly(self.weights), trainable(self.weights)
        call = weights, describe_eagerly(gradients), flags, choice.requested(self.backend)
        if not all(flags):
            self._check_frozen(flags)
        if (call, self.counts.stored()) != self.last[0]:
            for x, (shape, _), (earlier, _) in zip(self.weights, weights, self.made_for, strict=True):
                if shape != earlier:
                    raise ValueError(f"AdamW: {x.name} has changed its shape to {list(shape)}. {_ADVICE}")
            plan = self._plan(*call)
            self.last = (call, self.counts.stored()), plan
        return self.last[1]

    def in_graph(self, weights: dict[str, Any], gradients: dict[str, Any]) -> Plan:
        described = describe_in_graph(weights), describe_in_graph(gradients)
        self._check_frozen(flags := trainable(self.weights))
        return self._plan(*described, flags, choice.requested(self.backend))

    def assumptions(self) -> tuple[tuple[bool, ...], bytes]:
        """What a graph's plan rests on, and MindSpore would not compile it again for."""
        return trainable(self.weights), self.counts.stored()

    def missed(self, flags: Sequence[bool]) -> list[int]:
        return self.counts.missed(flags) if any(flags) or self.has_peers else []  # else no step is counted

    def _plan(
        self,
        weights: Sequence[Description],
        gradients: Sequence[Description],
        flags: Sequence[bool],
        backend: str,
    ) -> Plan:
        if len(gradients) != len(weights):
            raise ValueError(f"AdamW: got {len(gradients)} gradients, but has {len(weights)} parameters")
        for index in itertools.compress(itertools.count(), flags):
            self._check(index, weights[index], gradients[index], backend)
        moving = tuple(i for i, (shape, _) in enumerate(weights) if flags[i] and 0 not in shape)

        def lists(keys: Iterable[Hashable]) -> tuple[Indices, ...]:
            return tuple(tuple(moving[place] for place in places) for places in batches(keys))

        missed = self.missed(flags)
        updates = [
            (
                indices,
                tuple(self.masters[i] for i in indices if weights[i][1] != ms.float32),
                missed[indices[0]],
            )
            for indices in lists(
                (weights[i][1], gradients[i][1], self.settings[i], missed[i]) for i in moving
            )
        ]
        return moving, lists(gradients[i][1] for i in moving), tuple(sorted(updates, key=lambda x: -x[2]))

    def _check_frozen(self, flags: Sequence[bool]) -> None:
        frozen = [x for x, flag in zip(self.weights, flags, strict=True) if not flag]
        for x in frozen:
            if cause := getattr(x, "retired_by", None):
                raise RuntimeError(
                    f"AdamW: {cause} took {x.name.removesuffix(_RETIRED)} out of its model. {_ADVICE}"
                )
        if len(frozen) == len(self.weights):
            if any(getattr(x, "adapted", False) for x in frozen):
                raise RuntimeError(f"AdamW: an adapter has frozen all of its parameters. {_ADVICE}")
            if not self.has_peers:
                warnings.warn("AdamW: all of its parameters are frozen, so a step does nothing", stacklevel=2)

    def _check(self, index: int, weight: Description, gradient: Description, backend: str) -> None:
        (shape, dtype), (given_shape, given_dtype), x = weight, gradient, self.weights[index]
        if dtype not in (ms.float32, self.made_for[index][1]):
            raise TypeError(f"AdamW: {x.name} has changed its dtype to {_name(dtype)}. {_ADVICE}")
        if given_dtype not in (dtype, ms.float32):
            found = "is no dense tensor" if given_dtype is None else f"has dtype {_name(given_dtype)}"
            raise TypeError(f"AdamW: the gradient of {x.name} {found}, but needs its dtype or float32")
        if given_shape != shape and min(given_shape, default=0) >= 0:
            raise ValueError(
                f"AdamW: the gradient of {x.name} has shape {list(given_shape)}, but needs {list(shape)}"
            )
        if backend == "reference" and dtype == ms.bfloat16 and ms.get_context("device_target") == "CPU":
            raise TypeError(
                f"AdamW: {x.name} is bfloat16, which MindSpore's own operators cannot write on a CPU. "
                "Use the backend 'cpu', not 'reference'."
            )


def _name(dtype: Any) -> str:
    return str(dtype).lower()
