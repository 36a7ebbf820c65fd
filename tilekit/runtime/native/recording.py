"""Turns a launch that the general path has made into the tables that replay it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilekit.ir.types import TensorMap, float32, float64, int32, int64
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.arguments.pointers import PointerView
from tilekit.runtime.arguments.reading import Arguments
from tilekit.runtime.gpu.tensor_maps import MapArguments, map_arguments
from tilekit.runtime.launch.configuration import MOST_BLOCKS
from tilekit.runtime.launch.gpu_site import DeviceSite
from tilekit.runtime.launch.site import SLOT_BYTES, pack_slots
from tilekit.runtime.native.array_readers import array_reader, pointer_reader
from tilekit.runtime.native.launcher import BUFFER_BYTES, Header, Patch, Tables
from tilekit.runtime.native.reader import Readers, Reading
from tilekit.signature.dtypes import find_dtype
from tilekit.signature.elements import RowDType, parts_of, row_dtype_of
from tilekit.signature.types import (
    ArgumentType,
    ArrayType,
    GroupType,
    ListType,
    ScalarType,
    part_names,
)

Sources = Mapping[str, tuple[Patch, int]]  # The value that gives each parameter that can change.


class NotReplayable(Exception):
    """The native reader could not tell this launch from one that needs other code."""


class _Range(NamedTuple):
    """An array's bytes, and the index of the two values that bound them."""

    position: int
    low: int
    high: int


class Recording:
    """Visits the objects of a launch in the order that `read_launch` does."""

    def __init__(self, readers: Readers, arguments: Arguments):
        self.readers = readers  # Gains an entry for each class that is met.
        self.identities: list[Any] = []  # These must outlive the key that holds their addresses.
        self._arguments = arguments
        self._count = 0  # How many values have been visited.
        self._grid_axes = 0
        self._sources: dict[str, tuple[Patch, int]] = {}  # The value of each kernel parameter.
        self._known: dict[int, int] = {}  # Values as the general path has read them.
        self._ranges: list[_Range] = []
        self._listed_ranges: list[_Range] = []

    def add_shape(self, shape: tuple[Any, ...]) -> None:
        grid = shape[0]
        self._add_integers(shape)
        extents = grid if isinstance(grid, tuple | list) else [grid]
        if any(isinstance(extent, bool) for extent in extents):
            raise NotReplayable
        self._count = self._grid_axes = len(extents)

    def _add_integers(self, value: Any) -> None:
        if isinstance(value, tuple | list):
            self._read_as_tuple(type(value))
            for item in value:
                self._add_integers(item)
        elif isinstance(value, np.integer):
            self._convert(type(value), int)
        elif type(value) not in (int, bool, type(None)):
            raise NotReplayable

    def add_argument(self, path: str, value: Any, type: ArgumentType, exact: bool) -> None:
        cls = value.__class__
        if isinstance(type, ArrayType):
            self._ranges += self._add_array(path, value, self._arguments.arrays[path])
        elif isinstance(type, ListType):
            if cls is not list:
                raise NotReplayable
            for position, pair in enumerate(zip(value, self._arguments.lists[path])):
                self._listed_ranges += self._add_array(f"{path}[{position}]", *pair)
        elif isinstance(type, GroupType):
            if isinstance(value, tuple):
                self._read_as_tuple(cls)
            else:
                keys = [key for key, _ in type.fields]
                self._convert(cls, functools.partial(_attributes, keys))
                value = _attributes(keys, value)
            for (key, field), item in zip(type.fields, value):
                self.add_argument(f"{path}.{key}", item, field, exact)
        elif dtype := row_dtype_of(value):
            self._add_parts(path, value, dtype, exact)
        elif cls in (int, float) or isinstance(value, np.integer | np.floating):
            if cls not in (int, float):
                self._convert(cls, int if isinstance(value, np.integer) else float)
            if not exact:
                if isinstance(type, ScalarType):  # Otherwise it is a 1, which the key tells.
                    self._sources[path] = _patch_for(value, type), self._count
                self._count += 1
        elif isinstance(value, tuple | list):  # A constant, whose items are read one by one.
            self._read_as_tuple(cls)
            for item in value:
                self.add_argument(path, item, type, exact)
        else:
            self.identities.append(value)

    def _add_parts(self, path: str, value: Any, dtype: RowDType, exact: bool) -> None:
        if dtype.kind == "string":
            self.identities.append(value)
            return
        self._convert(value.__class__, _split_complex if dtype.kind == "complex" else _split_time)
        for name, part in zip(part_names(path, dtype), parts_of(value, dtype)):
            self.add_argument(name, part, ScalarType(dtype.part), exact)

    def _read_as_tuple(self, cls: type) -> None:
        if cls not in (tuple, list):
            self._convert(cls, tuple)

    def _convert(self, cls: type, function: Any) -> None:
        # An entry is never replaced, since native code on another thread may be borrowing it.
        self.readers.setdefault(cls, (Reading.CONVERSION, function))

    def _add_array(self, path: str, array: Any, view: ArrayView) -> list[_Range]:
        """Give the array's range, unless it is empty."""
        if type(array) not in self.readers:
            find_reader = pointer_reader if isinstance(view, PointerView) else array_reader
            if (reader := find_reader(type(array))) is None:
                raise NotReplayable
            self.readers.setdefault(type(array), reader)
        self.identities.append(array.dtype)
        numbers = view.parameters(path, view.pointer)
        for index, (name, number) in enumerate(numbers.items(), self._count):
            self._sources[name], self._known[index] = (Patch.WORD, index), number
        position = self._count + len(numbers)
        self._count = position + 2
        return [] if view.is_empty else [_Range(position, *view.byte_range)]

    def tables(self, site: DeviceSite, values: bytes) -> Tables:
        """`values` are what the native reader found in the objects that were visited."""
        words = memoryview(values).cast("q")
        if len(words) != self._count or any(words[i] != n for i, n in self._known.items()):
            raise NotReplayable
        overlaps, may_be_captured = self._overlaps(), not self._arguments.lists
        return tables_for(site, self._sources, self._grid_axes, overlaps, may_be_captured)

    def _overlaps(self) -> Iterator[tuple[int, ...]]:
        # The key fixes how the arrays of lists overlap each other.
        ranges, listed = self._ranges, self._listed_ranges
        for one, other in (*itertools.combinations(ranges, 2), *itertools.product(ranges, listed)):
            yield one.position, other.position, one.low < other.high and other.low < one.high


def tables_for(
    site: DeviceSite,
    sources: Sources,
    grid_axes: int,
    overlaps: Iterable[Sequence[int]],
    may_be_captured: bool,
) -> Tables:
    """The launch just made at `site`. The first values of a replay are the grid's axes."""
    configuration, bound_maps, _, buffer, offsets = site.started
    program = site.executable.program
    patches = list(_patches(sources, program.parameters, offsets))
    maps = []
    map_offsets = offsets[len(program.parameters) :]
    for map, bound, offset in zip(program.tensor_maps, bound_maps, map_offsets):
        maps.append((offset, len(buffer)))
        patches += _map_patches(sources, map, len(buffer))
        buffer += bytes(map_arguments(bound))
    if program.persistent:  # Its last parameters are the grid.
        slots = offsets[-3:][:grid_axes]
        patches += [(Patch.WORD, axis, 1, slot) for axis, slot in enumerate(slots)]
    if len(buffer) > BUFFER_BYTES:
        raise NotReplayable
    return Tables(
        header=pack_slots(_header(site, may_be_captured)),
        grid_limits=pack_slots(configuration.grid_limits[:grid_axes]),
        buffer=buffer,
        offsets=pack_slots(offsets),
        patches=_pack(patches),
        maps=_pack(maps),
        overlaps=_pack(overlaps),
    )


def _header(site: DeviceSite, may_be_captured: bool) -> Header:
    executable, config = site.executable, site.started.config
    row = 0, executable.program.cluster, 0, False
    if site.started.configuration.fitted:
        row = config.blockDimX, 1, MOST_BLOCKS, False
    elif executable.program.persistent:
        cluster = executable.program.cluster
        row = cluster, cluster, max(executable.resident_clusters, 1), executable.evens_rounds
    context, function = int(site.device.context), int(executable.function)
    return Header(context, function, config.getPtr(), may_be_captured, *row)


def _patches(
    sources: Sources, names: Iterable[str | int], offsets: Iterable[int], factor: int = 1
) -> Iterator[tuple[int, ...]]:
    """The patches that write each parameter at its offset, for those that can change."""
    for name, offset in zip(names, offsets):
        if isinstance(name, str) and name in sources:
            yield *sources[name], factor, offset


def _map_patches(sources: Sources, map: TensorMap, start: int) -> Iterator[tuple[int, ...]]:
    def offsets(field: Any) -> Iterator[int]:
        return itertools.count(start + field.offset, SLOT_BYTES)

    itemsize = map.format.dtype.itemsize
    yield from _patches(sources, [map.base], offsets(MapArguments.address))
    yield from _patches(sources, map.extents, offsets(MapArguments.extents))
    yield from _patches(sources, map.strides, offsets(MapArguments.byte_strides), itemsize)


def _attributes(names: Sequence[str], value: Any) -> tuple[Any, ...]:
    return tuple([getattr(value, name) for name in names])


def _split_complex(number: Any) -> tuple[float, float]:
    return float(number.real), float(number.imag)


def _split_time(time: Any) -> tuple[object, ...]:
    """The dtype comes along for the key, since the class of a time does not tell its unit."""
    return int(time.view(np.int64)), row_dtype_of(time)


def _patch_for(value: Any, type: ScalarType) -> Patch:
    if isinstance(value, int | np.integer):
        # The key tells whether an integer fits int32, but not whether it fits another dtype.
        if type.dtype in (int32, int64) or type.dtype is find_dtype(value.__class__):
            return Patch.WORD
        raise NotReplayable
    if type.dtype is float64:
        return Patch.WORD
    if type.dtype is float32:
        return Patch.FLOAT32
    raise NotReplayable


def _pack(records: Iterable[Sequence[int]]) -> bytes:
    return pack_slots(list(itertools.chain.from_iterable(records)))
