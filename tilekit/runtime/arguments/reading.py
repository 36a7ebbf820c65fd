"""Reads a launch's arguments: their signature, and the values that go to the kernel."""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilekit.errors import TileError
from tilekit.frontend.values.aggregates import is_record
from tilekit.ir import numerics
from tilekit.ir.ops.thread_memory import SMALL_ARRAY
from tilekit.ir.types import DType, bool_, float32, float64, int32, int64
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.runtime.arguments.array_view import ArrayView, overlapping_runs
from tilekit.runtime.arguments.arrays import read_array
from tilekit.runtime.arguments.tidy_copies import share_copies
from tilekit.signature import facts
from tilekit.signature.annotations import (
    ArrayAnnotation,
    ConstantAnnotation,
    ListAnnotation,
    ScalarAnnotation,
)
from tilekit.signature.dtypes import find_dtype, numpy_type
from tilekit.signature.elements import RowDType, find_element, parts_of, row_dtype_of
from tilekit.signature.parameter_list import Marker, Rule, field_dtypes
from tilekit.signature.types import (
    ArgumentType,
    ArrayType,
    ConstantType,
    GroupType,
    LeafType,
    ListType,
    ScalarType,
    Signature,
    map_leaves,
    part_names,
)
from tilekit.usage_errors import UsageOverflowError, UsageTypeError, UsageValueError

_MAX_NESTING = 32
_PLAIN_ARRAY = ArrayAnnotation()


class ScalarTyping(NamedTuple):
    """How a language receives Python numbers."""

    integer: DType = int32
    real: DType = float32  # If narrower than float64, a float is passed whole and loosely typed.
    specialize: bool = True  # Whether the signature notes integers that are round numbers.
    named_tuples: bool = False  # Whether an argument may be a named tuple, which cuTile refuses.


class SpelledConstant:
    """Stands for a constant of which only the type is known: a deserialized kernel's default."""

    def __init__(self, type: ConstantType):
        self.type = type


class Arguments:
    """One launch's arguments, by path. With `specialize` off, only types and constants count."""

    def __init__(
        self,
        names: Sequence[str],
        rules: Sequence[Rule],
        args: Sequence[Any],
        typing: ScalarTyping,
        stream: int | None = None,
        specialize: bool = True,
    ):
        self.scalars: dict[str, int] = {}  # As bits.
        self.arrays: dict[str, ArrayView] = {}
        self.lists: dict[str, list[ArrayView]] = {}
        self._typing, self._stream, self._specialize = typing, stream, specialize
        self._views_by_id: dict[int, ArrayView] = {}
        types = tuple(map(self._read, names, rules, args))
        if share_copies(self.distinct_views()):  # Their addresses and strides have changed.
            types = tuple(map(self._read, names, rules, args))
        if specialize:
            types = map_leaves(names, types, functools.partial(_in_group, self._alias_groups()))
        self.signature: Signature = types

    def views(self) -> list[tuple[str, ArrayView]]:
        """Every array with its path, which for an array in a list is the list's."""
        in_lists = [(path, view) for path, views in self.lists.items() for view in views]
        return [*self.arrays.items(), *in_lists]

    def distinct_views(self) -> list[ArrayView]:
        """Every array once, however often it was passed."""
        return list(self._views_by_id.values())

    def _read(self, path: str, rule: Rule, value: Any) -> ArgumentType:
        try:
            fields = _fields_of(value, self._typing.named_tuples)
            if fields is None:
                return self._read_leaf(path, rule, value)
            if path.count(".") > _MAX_NESTING:
                raise UsageTypeError(f"it is nested more than {_MAX_NESTING} levels deep")
            rules = _field_rules(rule, len(fields))
            if not isinstance(value, tuple):
                dtypes = field_dtypes(value.__class__)
                rules = [
                    part._replace(dtype=part.dtype or dtypes.get(key))
                    for (key, _), part in zip(fields, rules)
                ]
        except TileError as error:
            raise type(error)(f"argument {path!r}: {error.message}", hint=error.hint) from None
        types = tuple(
            (key, self._read(f"{path}.{key}", rule, field))
            for (key, field), rule in zip(fields, rules)
        )
        return GroupType(type(value).__qualname__, types, type(value))

    def _read_leaf(self, path: str, rule: Rule, value: Any) -> ArgumentType:
        kind = type(value).__name__
        if rule.items is not None or rule.each is not None:
            raise UsageTypeError(f"expected a tuple, not {kind}")
        marker = _only_marker(rule)
        if (row := row_dtype_of(value)) and not isinstance(value, str):
            if isinstance(marker, ConstantAnnotation):
                return ConstantType.of(value)
            if marker is None:
                return self._read_parts(path, value, row)
        elif _is_number(value):
            if rule.loose and isinstance(value, np.floating):
                value = float(value)
            if isinstance(marker, ConstantAnnotation):
                return _typed_constant(value, rule.dtype) if rule.dtype else constant_type(value)
            if isinstance(marker, ScalarAnnotation | None):
                return self._read_scalar(path, value, marker.dtype if marker else rule.dtype)
        elif isinstance(value, list):
            if isinstance(marker, ListAnnotation | None):
                return self._read_list(path, value, marker.element if marker else _PLAIN_ARRAY)
        elif (view := self._view(value)) is not None:
            if isinstance(marker, ArrayAnnotation | None):
                self.arrays[path] = view
                return self._array_type(view, marker or _PLAIN_ARRAY)
        elif isinstance(marker, ConstantAnnotation | None):
            return constant_type(value)
        raise UsageTypeError(f"expected {_EXPECTATIONS[type(marker)]}, not {kind}")

    def _read_scalar(self, path: str, value: Any, declared: DType | None) -> ScalarType:
        if declared is None and isinstance(value, float) and self._typing.real is not float64:
            self.scalars[path] = numerics.encode(float(value), float64)
            return ScalarType(float64, loose=True)
        number = _python_number(value)
        dtype = declared or self._scalar_dtype(value)
        self.scalars[path] = numerics.encode(_represented(number, dtype), dtype)
        notes_divisor = self._specialize and self._typing.specialize and dtype.is_integer
        is_round = notes_divisor and number % facts.ROUND_NUMBER == 0
        return ScalarType(dtype, facts.ROUND_NUMBER if is_round else 1)

    def _read_parts(self, path: str, value: Any, dtype: RowDType) -> ScalarType:
        for name, part in zip(part_names(path, dtype), parts_of(value, dtype)):
            self.scalars[name] = numerics.encode(part, dtype.part)
        return ScalarType(dtype)

    def _scalar_dtype(self, value: Any) -> DType:
        # NumPy's float64 and int64 stand for Python's numbers, since NumPy computes in them.
        if isinstance(value, float):
            return self._typing.real
        if isinstance(value, np.int64):
            least, greatest = self._typing.integer.bounds
            return self._typing.integer if least <= value <= greatest else int64
        if isinstance(value, int):
            return bool_ if isinstance(value, bool) else self._typing.integer
        dtype = find_dtype(value.dtype)
        assert dtype is not None
        return dtype

    def _read_list(self, path: str, arrays: list[Any], annotation: ArrayAnnotation) -> ListType:
        views = []
        for position, array in enumerate(arrays):
            if (view := self._view(array)) is None:
                message = f"a list must hold arrays, but item {position} is {type(array).__name__}"
                raise UsageTypeError(message, hint="pass other values in a tuple")
            views.append(view)
        if not views:
            raise UsageTypeError("an empty list does not tell its arrays' dtype and rank")
        self.lists[path] = views
        item = self._array_type(views[0], annotation)
        for view in views[1:]:
            if (other := self._array_type(view, annotation)) != item:
                item = facts.common_type(item, other, annotation)
        return ListType(item)

    def _view(self, array: Any) -> ArrayView | None:
        """Read each object once, so that an array that is passed twice is copied only once."""
        view = self._views_by_id.get(id(array)) or read_array(array, self._stream)
        if view is not None:
            if view.pointer == 0 and not view.is_empty:
                raise UsageValueError(f"this {type(array).__name__} has no memory of its own")
            self._views_by_id[id(array)] = view
        return view

    def _array_type(self, view: ArrayView, annotation: ArrayAnnotation) -> ArrayType:
        misalignment = view.pointer % VECTOR_BYTES
        if self._typing.integer is int64:
            # With int64 indices any array is allowed. An `index_dtype` of int32 marks a small one.
            low, high = view.byte_range
            largest = max((high - low, *view.shape, *map(abs, view.strides)))
            if largest > SMALL_ARRAY or not self._specialize:
                annotation = dataclasses.replace(annotation, index_dtype=int64)
        return facts.array_type(
            view.dtype, view.shape, view.strides, misalignment, annotation, self._specialize
        )

    def _alias_groups(self) -> dict[str, int]:
        """Number the paths so that those whose arrays may overlap share a number."""
        views = self.views()
        runs = overlapping_runs(self.distinct_views())
        run_of = {view: number for number, run in enumerate(runs) for view in run}
        groups = {path: number for number, path in enumerate([*self.arrays, *self.lists])}
        first_path_in: dict[int, str] = {}
        for path, view in views:
            other = first_path_in.setdefault(run_of[view], path)
            kept, merged = sorted((groups[path], groups[other]))
            if kept != merged:
                groups = {path: kept if n == merged else n for path, n in groups.items()}
        return groups


_EXPECTATIONS: dict[type, str] = {
    ConstantAnnotation: "a constant",
    ScalarAnnotation: "a number",
    ArrayAnnotation: "an array",
    ListAnnotation: "a list of arrays",
}


def _fields_of(value: Any, named_tuples: bool) -> list[tuple[str, Any]] | None:
    """The named parts of a tuple or a dataclass, or None for anything else."""
    if type(value) is tuple:
        return [(str(position), item) for position, item in enumerate(value)]
    if isinstance(value, tuple):
        if named_tuples and hasattr(value, "_fields"):
            return list(zip(value._fields, value))
        hint = "convert it with tuple(), or use a frozen dataclass"
        raise UsageTypeError(f"{type(value).__name__} is not a plain tuple", hint=hint)
    if not is_read_by_fields(value):
        return None
    if not is_record(value):
        hint = "declare it with @dataclass(frozen=True)"
        raise UsageTypeError(f"the dataclass {type(value).__name__} is not frozen", hint=hint)
    return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]


def is_read_by_fields(value: Any) -> bool:
    """Whether `value` is an instance of a dataclass, and not also an array or an enum's member."""
    if not dataclasses.is_dataclass(type(value)) or isinstance(value, enum.Enum | ArrayView):
        return False
    return not (hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__"))


def _field_rules(rule: Rule, count: int) -> list[Rule]:
    rules = [rule.each or Rule()] * count if rule.items is None else rule.items
    if len(rules) != count:
        raise UsageTypeError(f"expected a tuple of {len(rules)} items, not of {count}")
    return [
        part._replace(markers=rule.markers + part.markers, dtype=part.dtype or rule.dtype)
        for part in rules
    ]


def _only_marker(rule: Rule) -> Marker | None:
    if not rule.markers:
        return None
    if len(kinds := {_EXPECTATIONS[type(marker)] for marker in rule.markers}) > 1:
        raise UsageTypeError(f"it is annotated as both {' and '.join(sorted(kinds))}")
    return rule.markers[-1]


def _python_number(value: Any) -> bool | int | float:
    if not isinstance(value, np.generic):
        return value
    if find_dtype(value.dtype) is None:
        raise UsageTypeError(f"numbers of dtype {value.dtype} are not supported")
    return value.item()


def _represented(number: bool | int | float, dtype: DType) -> bool | int | float:
    """`number` as a `dtype`, which may round it but must have room for it."""
    if dtype.is_float:
        rounded = numerics.represent(number, dtype)
        if not math.isfinite(rounded) and abs(number) < math.inf:
            raise UsageOverflowError(f"{number} does not fit {dtype}")
        return rounded
    if isinstance(number, float):
        raise UsageTypeError("expected an integer, not float")
    if not dtype.bounds[0] <= number <= dtype.bounds[1]:
        hint = "annotate the parameter with ScalarInt64" if dtype is int32 else None
        raise UsageOverflowError(f"{number} does not fit {dtype}", hint=hint)
    return numerics.represent(number, dtype)


def _typed_constant(value: Any, dtype: DType) -> ConstantType:
    """In a kernel, a NumPy scalar is a constant with a dtype."""
    number, scalar_type = _represented(_python_number(value), dtype), numpy_type(dtype)
    return constant_type(value)._replace(value=scalar_type(number) if scalar_type else number)


def _is_number(value: Any) -> bool:
    is_other = isinstance(value, enum.Enum | str | np.void)
    return isinstance(value, int | float | np.generic) and not is_other


def constant_type(value: Any) -> ConstantType:
    """The type of a constant, which all the spellings of one number or dtype share."""
    if _is_number(value):
        return ConstantType.of(_python_number(value))
    if value is None or isinstance(value, enum.Enum):
        return ConstantType.of(value)
    if isinstance(value, SpelledConstant):
        return value.type
    if isinstance(value, str):
        return ConstantType.of(str(value))
    if not isinstance(value, list | dict) and (dtype := find_element(value)):
        return ConstantType.of(dtype)
    if callable(value) and hasattr(value, "__qualname__"):
        return ConstantType.of(value)
    hint = "pass arrays, numbers, strings, dtypes, enums, functions, tuples or frozen dataclasses"
    raise UsageTypeError(f"a kernel cannot take {type(value).__name__}", hint=hint)


def _in_group(groups: dict[str, int], path: str, type: LeafType) -> LeafType:
    if isinstance(type, ArrayType):
        return type._replace(alias_group=groups[path])
    if isinstance(type, ListType):
        return ListType(type.item._replace(alias_group=groups[path]))
    return type
