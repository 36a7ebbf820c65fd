"""Compares signatures: whether arguments meet what a kernel was compiled for, and if not, why."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence, Set

from tilekit.ir.ops.thread_memory import SMALL_ARRAY
from tilekit.signature.annotations import (
    ArrayAnnotation,
    ConstantAnnotation,
    ListAnnotation,
)
from tilekit.signature.elements import are_alike
from tilekit.signature.facts import as_bounds
from tilekit.signature.fingerprints import Fingerprint
from tilekit.signature.parameter_list import Rule
from tilekit.signature.types import (
    ArgumentType,
    ArrayType,
    AxisFacts,
    ConstantType,
    GroupType,
    ListType,
    ScalarType,
    Signature,
    alias_groups,
)


def rule_for(type: ArgumentType) -> Rule:
    """The annotation under which an argument would be read as `type`."""
    match type:
        case ConstantType():
            return Rule((ConstantAnnotation(),))
        case ScalarType():
            return Rule(loose=True) if type.loose else Rule(dtype=type.dtype)
        case ArrayType():
            return Rule((_annotation_for(type),))
        case ListType():
            return Rule((ListAnnotation(element=_annotation_for(type.item)),))
        case GroupType():
            return Rule(items=tuple(rule_for(field) for _, field in type.fields))


def _annotation_for(type: ArrayType) -> ArrayAnnotation:
    def static(axes: Sequence[AxisFacts]) -> tuple[int, ...]:
        # An extent or stride of 1 becomes a constant even without an annotation.
        return tuple(axis for axis, known in enumerate(axes) if known.constant not in (None, 1))

    return ArrayAnnotation(
        index_dtype=type.index_dtype,
        static_shape_dims=static(type.extents),
        static_stride_dims=static(type.strides),
    )


def mismatches(
    names: Sequence[str], expected: Signature, actual: Signature, written: Set[str] | None = None
) -> Iterator[str]:
    """Each way in which arguments of the `actual` signature break what `expected` assumes.

    If `written` is given, two arrays may overlap as long as the kernel writes neither.
    """
    for name, wanted, given in zip(names, expected, actual):
        yield from _mismatches(name, wanted, given)
    wanted_groups = alias_groups(zip(names, expected))
    given_groups = alias_groups(zip(names, actual))
    for first, second in itertools.combinations(sorted(wanted_groups.keys() & given_groups), 2):
        overlap = given_groups[first] == given_groups[second]
        matters = written is None or first in written or second in written
        if overlap and matters and wanted_groups[first] != wanted_groups[second]:
            yield f"{first!r} and {second!r} must not overlap"


def _mismatches(path: str, wanted: ArgumentType, given: ArgumentType) -> Iterator[str]:
    match wanted, given:
        case ConstantType(), ConstantType() if wanted.text == given.text:
            if not _is_same_value(wanted.value, given.value):
                yield f"{path!r} must be the {wanted!r} that was compiled in, not another"
        case ScalarType(), ScalarType() if wanted.dtype == given.dtype:
            if given.divisor % wanted.divisor:
                yield f"{path!r} must be a multiple of {wanted.divisor}"
        case ArrayType(), ArrayType():
            yield from _array_mismatches(path, wanted, given)
        case ListType(), ListType():
            yield from _array_mismatches(path, wanted.item, given.item)
        case GroupType(), GroupType() if _has_same_fields(wanted, given):
            if not _is_same_value(wanted.cls, given.cls):
                yield f"{path!r} must be of the class {wanted.name} that was compiled in"
            for (key, wanted_field), (_, given_field) in zip(wanted.fields, given.fields):
                yield from _mismatches(f"{path}.{key}", wanted_field, given_field)
        case _:
            yield f"{path!r} must be {wanted!r}, not {given!r}"


def _is_same_value(wanted: object, given: object) -> bool:
    """Compare constants or classes of one name. Deserialized, `wanted` is a fingerprint or None."""
    if isinstance(wanted, Fingerprint):
        return wanted.fits(given)
    return wanted is None or wanted is given or wanted == given


def _has_same_fields(wanted: GroupType, given: GroupType) -> bool:
    same_name = wanted.name == given.name
    return same_name and [key for key, _ in wanted.fields] == [key for key, _ in given.fields]


def _array_mismatches(path: str, wanted: ArrayType, given: ArrayType) -> Iterator[str]:
    if not are_alike(wanted.dtype, given.dtype):
        yield f"{path!r} must have dtype {wanted.dtype}, not {given.dtype}"
    elif len(wanted.extents) != len(given.extents):
        yield f"{path!r} must have rank {len(wanted.extents)}, not {len(given.extents)}"
    else:
        if given.index_dtype.bitwidth > wanted.index_dtype.bitwidth:  # In the thread language.
            yield f"{path!r} must span at most {SMALL_ARRAY} bytes"
        if given.alignment < wanted.alignment:
            yield f"{path!r} must be aligned to {wanted.alignment} bytes"
        for axis, (wanted_extent, given_extent) in enumerate(zip(wanted.extents, given.extents)):
            if demand := _unmet_demand(wanted_extent, given_extent):
                yield f"extent {axis} of {path!r} must be {demand}"
        for axis, (wanted_stride, given_stride) in enumerate(zip(wanted.strides, given.strides)):
            if demand := _unmet_demand(wanted_stride, given_stride):
                yield f"stride {axis} of {path!r} must be {demand}"


def _unmet_demand(wanted: AxisFacts, given: AxisFacts) -> str | None:
    if wanted.constant is not None:
        return None if given.constant == wanted.constant else str(wanted.constant)
    given = as_bounds(given)
    if given.divisor % wanted.divisor:
        return f"a multiple of {wanted.divisor}"
    if wanted.minimum is not None and (given.minimum is None or given.minimum < wanted.minimum):
        return f"at least {wanted.minimum}"
    return None
