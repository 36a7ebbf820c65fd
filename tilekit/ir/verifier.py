"""Checks that a kernel is well formed."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.errors import TileInternalError
from tilekit.ir.core import Kernel, Op, Region, Value
from tilekit.ir.ops.control import AnyLoop, Block, Exit, Yield
from tilekit.ir.ops.recursion import Recursive
from tilekit.ir.ops.rings import ReadSlots
from tilekit.ir.types import TileType


def verify(kernel: Kernel, stage: str) -> None:
    """Raise an error that blames `stage` if a value is undefined, or a type or a mode wrong."""
    visible = {parameter.value for parameter in kernel.parameters}

    def fail(op: Op | None, problem: str) -> TileInternalError:
        subject, location = (op.name, op.location) if op else ("the kernel", None)
        return TileInternalError(f"compiler bug in {stage}: {subject} {problem}", location)

    def check(owner: Op | None, region: Region, blocks: dict[int, Block]) -> None:
        if not region.ops or not region.ops[-1].terminator:
            raise fail(owner, "has a region with no terminator")
        visible.update(region.arguments)
        for op in region.ops:
            if not visible.issuperset(op.operands):
                raise fail(op, "uses a value that is not in scope")
            if op.terminator and op is not region.ops[-1]:
                raise fail(op, "is not the last op of its region")
            for name, allowed in op.mode_fields.items():
                if (mode := getattr(op, name)) not in allowed:
                    choices = ", ".join(map(str, allowed))
                    raise fail(op, f"has {name}={mode!r}, which is not one of {choices}")
            if list(op.result_types()) != _types(op.results):
                raise fail(op, "has results of the wrong type")
            if isinstance(op, Exit) and op.label not in blocks:
                raise fail(op, "is not inside its block")
            if isinstance(op, Exit) and _types(op.values) != _types(blocks[op.label].results):
                raise fail(op, "gives values of the wrong type")
            if isinstance(op, Yield) and _types(op.values) != _yielded_types(owner, region):
                raise fail(op, "gives values of the wrong type")
            for inner in op.regions:
                check(op, inner, blocks | {op.label: op} if isinstance(op, Block) else blocks)
            visible.update(op.results)
        visible.difference_update(region.arguments, *(op.results for op in region.ops))

    check(None, kernel.body, {})


def _types(values: Sequence[Value]) -> list[TileType]:
    return [value.type for value in values]


def _yielded_types(owner: Op | None, region: Region) -> list[TileType]:
    if isinstance(owner, AnyLoop):
        return _types(owner.carried)
    # A combiner takes two of everything that it yields.
    if region.arguments and not isinstance(owner, Recursive | ReadSlots):
        return _types(region.arguments[: len(region.arguments) // 2])
    return _types(owner.results) if owner else []
