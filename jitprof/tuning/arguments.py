"""Copies of a call's arguments, in which arrays overlap and lie in their pages as they did."""

import ctypes
import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cloudpickle, typed

LARGEST_ARGUMENTS = 2**30
_PAGE = 4096


class CannotCopyError(Exception):
    """Its message says what could not be copied, and why."""


class _View(NamedTuple):
    block: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any
    is_writeable: bool


class Call(NamedTuple):
    """Arguments, apart from the objects that they were copied from."""

    pickled: bytes
    """The tuple of arguments, with a number in place of each array."""
    blocks: Sequence[tuple[int, bytes]]
    """The memory under the arrays, each piece with its offset in a page."""
    views: Sequence[_View]


class Arguments:
    """A fresh copy of a call's arguments."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._blocks = [_placed(len(data), offset) for offset, data in call.blocks]
        self.arrays = [self._array(each) for each in call.views]
        """Those among `values`, at any depth."""
        self.reset(range(len(call.blocks)), objects=True)

    def reset(self, blocks: Sequence[int], objects: bool) -> None:
        """Undo changes to these blocks of memory and, with `objects`, to all that is no array."""
        for index in blocks:
            self._blocks[index][:] = np.frombuffer(self._call.blocks[index][1], np.uint8)
        if objects:
            unpickler = _Unpickler(io.BytesIO(self._call.pickled))
            unpickler.arrays = self.arrays
            self.values: tuple[Any, ...] = unpickler.load()

    def changes(self) -> tuple[list[int], bool]:
        """What `reset` would have to undo."""
        pairs = zip(self._blocks, self._call.blocks, strict=True)
        blocks = [at for at, (now, (_, was)) in enumerate(pairs) if now.data != was]
        is_plain = all(isinstance(x, np.ndarray | np.generic | int | float) for x in self.values)
        return blocks, not is_plain and copy_of(self.values).pickled != self._call.pickled

    def _array(self, view: _View) -> Any:
        array = np.ndarray(
            view.shape, view.dtype, self._blocks[view.block], view.offset, view.strides
        )
        array.flags.writeable = view.is_writeable
        return array


def copy_of(values: tuple[Any, ...]) -> Call:
    """Raises `CannotCopyError`."""
    pickler = _Pickler(file := io.BytesIO())
    pickler.arrays = []
    try:
        pickler.dump(values)
    except Exception as error:
        raise CannotCopyError(f"its arguments cannot be copied: {error}") from None
    spans: list[list[int]] = []
    for low, high in sorted(map(_extent, pickler.arrays)):
        if spans and low < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    if (size := sum(high - low for low, high in spans)) > LARGEST_ARGUMENTS:
        raise CannotCopyError(
            f"its arguments take {size:,} bytes; the limit is {LARGEST_ARGUMENTS:,}"
        )
    starts, views = [low for low, _ in spans], []
    for each in pickler.arrays:
        block = int(np.searchsorted(starts, _extent(each)[0], "right")) - 1
        place = block, each.ctypes.data - starts[block]
        views.append(_View(*place, each.shape, each.strides, each.dtype, each.flags.writeable))
    blocks = [(low % _PAGE, ctypes.string_at(low, high - low)) for low, high in spans]
    return Call(file.getvalue(), blocks, views)


def overlapping(values: Sequence[Any]) -> Iterator[tuple[int, int]]:
    """The positions of each two arguments that may share memory."""
    for at, one in enumerate(values):
        for before, other in enumerate(values[:at]):
            are_arrays = isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
            if are_arrays and np.may_share_memory(one, other):
                yield before, at


def variations(call: Call) -> Iterator[Call]:
    """The same shapes with other contents. Those more likely to break a kernel come last."""
    random = np.random.default_rng(0)
    for change in _scaled, _spread, _shuffled:
        arguments = Arguments(call)
        for array, view in zip(arguments.arrays, call.views, strict=True):
            array.flags.writeable = True
            change(array, random)
            array.flags.writeable = view.is_writeable
        if arguments.changes()[0]:
            yield copy_of(arguments.values)


def _scaled(array: Any, random: np.random.Generator) -> None:
    """Keeps signs and zeros, which may have a meaning."""
    if array.dtype.kind in "fc":
        array *= random.uniform(0.5, 1, array.shape).astype(array.real.dtype)


def _spread(array: Any, random: np.random.Generator) -> None:
    """Zeros and ones can hide a wrong order of reads and writes."""
    if array.dtype.kind == "f" and array.size and np.isfinite(array).all():
        low, high = float(array.min()), float(array.max())
        array[...] = random.uniform(
            low, high if high > low else low + max(1, abs(low)), array.shape
        )


def _shuffled(array: Any, random: np.random.Generator) -> None:
    """Sorted integers stay as they are, since they are likely to be offsets."""
    flat = array.ravel()
    if array.dtype.kind in "biu" and np.any(flat[1:] < flat[:-1]):
        array[...] = random.permutation(flat).reshape(array.shape)


def _extent(array: Any) -> tuple[int, int]:
    reaches = [
        (length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)
    ]
    start = array.ctypes.data
    return start + sum(x for x in reaches if x < 0), start + sum(
        x for x in reaches if x > 0
    ) + array.itemsize


def _placed(size: int, offset_in_page: int) -> Any:
    memory = np.empty(size + _PAGE, np.uint8)
    return memory[(offset_in_page - memory.ctypes.data) % _PAGE :][:size]


def _typed_list(item_type: Any, items: list[Any]) -> Any:
    made = typed.List.empty_list(item_type)
    for item in items:
        made.append(item)
    return made


def _typed_dict(key_type: Any, value_type: Any, items: list[Any]) -> Any:
    made = typed.Dict.empty(key_type, value_type)
    made.update(items)
    return made


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    arrays: list[Any]

    def persistent_id(self, value: object) -> int | None:
        if type(value) not in (np.ndarray, np.memmap) or not isinstance(value, np.ndarray):
            return None
        if value.dtype.hasobject or not value.size:
            return None
        self.arrays.append(value)
        return len(self.arrays) - 1

    def reducer_override(self, value: Any) -> tuple[Callable[..., Any], tuple[Any, ...]] | Any:
        if isinstance(value, typed.List):
            return _typed_list, (value._dtype, list(value))
        if isinstance(value, typed.Dict):
            types = value._numba_type_
            return _typed_dict, (types.key_type, types.value_type, list(value.items()))
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    arrays: list[Any]

    def persistent_load(self, number: int) -> Any:
        return self.arrays[number]
