"""Whether a split of a function's inputs keeps its result, how that result is then split, and by which devices."""

import functools
import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import communication
from mindspore.parallel import Layout

from ..runtime.axes import Axes
from ..runtime.groups import Group

Split = tuple[str, ...]  # the axes of the device matrix over which one axis of a tensor lies


def output_layouts(
    caller: str, axes: Axes, inputs: Mapping[str, tuple[tuple[int, ...], Layout]]
) -> tuple[Layout, ...]:
    """`inputs` has each tensor's whole shape and its layout, by name. Raises a ValueError with the reason."""
    meshes = [mesh_of(layout) for _, layout in inputs.values()]
    if any(mesh != meshes[0] for mesh in meshes):
        raise ValueError(f"{caller}: the layouts need one device matrix, with the same names and ranks")
    matrix, aliases, _ = meshes[0]
    sizes = dict(zip(aliases, matrix, strict=True))

    found: dict[str, tuple[Split, str]] = {}  # by letter: the split, and where it was first seen
    leading = 0
    for name, (shape, layout) in inputs.items():
        splits = _splits(layout, sizes)
        if len(splits) != len(shape):
            raise ValueError(f"{caller}: {name} has {len(shape)} axes, but its layout has {len(splits)}")
        if axes.inputs[name].startswith("..."):
            leading = len(shape) - len(axes.inputs[name].removeprefix("..."))
        for axis, letter in enumerate(_letters(axes.inputs[name], leading)):
            split, place = splits[axis], f"axis {axis} of {name}"
            if split and (reason := axes.whole.get(letter.rstrip("0123456789"))):
                raise ValueError(f"{caller}: {place} cannot be split, because {reason}")
            if shape[axis] > 0 and shape[axis] % (parts := math.prod(sizes[alias] for alias in split)):
                raise ValueError(
                    f"{caller}: {place} has length {shape[axis]}, which has no {parts} equal parts"
                )
            other, other_place = found.setdefault(letter, (split, place))
            if other != split:
                raise ValueError(
                    f"{caller}: {place} is {_text(split)}, but {other_place}, which goes with it, is {_text(other)}"
                )

    used = [alias for split, _ in found.values() for alias in split]
    if twice := {alias for alias in used if used.count(alias) > 1}:
        raise ValueError(
            f"{caller}: {min(twice)!r} splits two axes, so no device would compute some of the result"
        )
    mesh = Layout(*meshes[0])
    return tuple(
        mesh(*[_entry(found[letter][0]) for letter in _letters(output, leading)]) for output in axes.outputs
    )


def group_along(axes: Axes, layouts: Mapping[str, Layout], letter: str) -> tuple[Any, ...] | None:
    """This device and those that hold the other parts of the axes with that letter; see `axes.GroupOf`."""
    name = next(name for name in layouts if letter in axes.inputs[name])
    matrix, aliases, ranks = mesh_of(layouts[name])
    splits, pattern = _splits(layouts[name], dict(zip(aliases, matrix, strict=True))), axes.inputs[name]
    letters = _letters(pattern, len(splits) - len(pattern.removeprefix("...")))
    along = [
        aliases.index(alias)
        for each, split in zip(letters, splits, strict=True)
        for alias in split
        if each.startswith(letter)
    ]
    if not along:
        return None
    rank, devices = communication.get_rank(), np.reshape(ranks, matrix)
    if rank not in ranks:  # a layout counts from the first device of its pipeline stage
        devices += rank // devices.size * devices.size
    lines = np.moveaxis(devices, along, range(-len(along), 0))
    lines = lines.reshape(-1, math.prod(matrix[axis] for axis in along))
    members = next(line for line in lines.tolist() if rank in line)
    return tuple(Group(_communication_group(*sorted(members)), members.index(rank), len(members), True))


@functools.cache
def _communication_group(*ranks: int) -> str:
    if len(ranks) == communication.get_group_size():
        return communication.GlobalComm.WORLD_COMM_GROUP
    name = f"ms_custom_ops-{hashlib.sha256(repr(ranks).encode()).hexdigest()[:16]}"
    communication.create_group(name, list(ranks))
    return name


def mesh_of(layout: Layout) -> tuple[tuple[int, ...], tuple[str, ...], list[int]]:
    described = layout.to_dict()
    return described["device_matrix"], described["alias_name"], described["rank_list"]


def _splits(layout: Layout, sizes: dict[str, int]) -> list[Split]:
    """A tensor map counts the device matrix's axes from the right, with -1 for none. One part is no split."""
    aliases = list(sizes)[::-1]
    entries = [entry if isinstance(entry, tuple) else (entry,) for entry in layout.to_dict()["tensor_map"]]
    return [tuple(aliases[i] for i in entry if i >= 0 and sizes[aliases[i]] > 1) for entry in entries]


def _letters(pattern: str, leading: int) -> list[str]:
    dots = [f"...{axis}" for axis in range(leading)] if pattern.startswith("...") else []
    return [*dots, *pattern.removeprefix("...")]


def _text(split: Split) -> str:
    return f"split over {' and '.join(map(repr, split))}" if split else "whole"


def _entry(split: Split) -> str | Split:
    return split if len(split) > 1 else split[0] if split else "None"
