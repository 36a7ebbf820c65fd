"""Forgets that an integer argument is positive or a multiple of 16, unless addresses depend on it.

These facts serve only to speed up memory accesses. If they were always kept, a step counter or
a random seed would compile its kernel a second time on reaching 16.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.ir.core import Kernel, Op, Value
from tilekit.signature.types import LeafType, ScalarType, Signature, leaves, map_leaves

_DATA_FIELDS = {"tile", "values", "expected", "fill"}  # Operands that are data, not addresses.


def drop_unused_divisibility(
    kernel: Kernel, names: Sequence[str], signature: Signature
) -> Signature:
    """Reset the divisors that no address depends on, in `kernel` and in the returned signature."""
    types = leaves(zip(names, signature))
    unused = {path for path, type in types if _has_facts(type)}
    if not unused:
        return signature
    relevant = _address_inputs(kernel)
    for parameter in kernel.parameters:
        if parameter.value in relevant:
            unused.discard(parameter.name)
        elif parameter.name in unused:
            parameter.divisor, parameter.minimum = 1, None

    def weaken(path: str, type: LeafType) -> LeafType:
        return ScalarType(type.dtype) if isinstance(type, ScalarType) and path in unused else type

    return map_leaves(names, signature, weaken)


def _has_facts(type: LeafType) -> bool:
    return isinstance(type, ScalarType) and (type.divisor > 1 or type.minimum is not None)


def _address_inputs(kernel: Kernel) -> set[Value]:
    """The values that some access's addresses or mask are computed from."""
    pending: list[Value] = []
    owners: dict[Value, Op] = {}  # The op that defines each argument of a region.
    for op in kernel.body.walk():
        owners.update((value, op) for region in op.regions for value in region.arguments)
        if op.accesses():
            data = [getattr(op, name) for name in _DATA_FIELDS.intersection(op.operand_fields)]
            pending += [operand for operand in op.operands if operand not in data]
    found: set[Value] = set()
    visited: set[Op] = set()
    while pending:
        found.add(value := pending.pop())
        source = value.producer or owners.get(value)
        if source is not None and source not in visited and not source.accesses():
            visited.add(source)
            for op in source.walk():
                if op is source or op.terminator:
                    pending += op.operands
    return found
