"""Applies a user's function of scalars to many elements at once.

Each element may take another branch. So all branches are computed, each with a mask of the elements
that reach it, and the masks then choose among the results.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilekit.errors import TileSyntaxError, TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Op, Region, Value
from tilekit.ir.ops.arithmetic import Unary
from tilekit.ir.ops.control import AnyLoop, Block, Exit, If, Unreachable, Yield
from tilekit.ir.ops.output import Fail
from tilekit.ir.types import DType, TileType, bool_, int32
from tilekit.language.arguments import as_items, checked_shape, describe
from tilekit.language.broadcasting import broadcast, broadcast_together
from tilekit.language.combining import is_group
from tilekit.language.elementwise import select
from tilekit.language.operands import literal
from tilekit.language.printing.checks import assert_
from tilekit.triton.language.packs import packed, unpacked
from tilekit.triton.language.tensors import numbers_of, tensor


class ScalarFunction:
    """A function that has been traced on scalars of `dtypes`."""

    def __init__(self, function: Any, dtypes: Sequence[DType]):
        trace = current()
        with trace.region(*map(TileType, dtypes)) as self._body:
            returned = trace.call(function, *map(tensor, self._body.arguments))
            results = tuple(numbers_of(x, "the function's result") for x in as_items(returned))
            if any(result.shape for result in results):
                raise TileTypeError(f"the function must return scalars, not {describe(returned)}")
            trace.add(Yield(results))
        self.result_count, self.returns_tuple = len(results), is_group(returned)
        self.assertions = self._body.find(Fail)

    def __call__(self, *arguments: Value) -> tuple[Sequence[Value], Value]:
        """The results, and the number from 1 of an assertion that fails, or else 0."""
        run = _Run(dict(zip(self._body.arguments, arguments)))
        end = run.follow(self._body, literal(True, bool_))
        assert end is not None
        failed = literal(0, int32)
        for assertion, mask in reversed(run.failures):
            failed = select(mask, literal(self.assertions.index(assertion) + 1, int32), failed)
        return end.values, failed

    def report(self, failed: Value) -> None:
        """Stop the launch if `failed` holds the number of an assertion."""
        trace = current()
        outer = trace.location
        for number, assertion in enumerate(self.assertions, 1):
            parts = assertion.message.parts
            text = "".join(part if isinstance(part, str) else "?" for part in parts)
            message = text.partition("assertion failed: ")[2].removesuffix("\n")
            trace.location = assertion.location
            assert_(tensor(trace.compare("ne", failed, number)), message or None)
        trace.location = outer


class _Path(NamedTuple):
    """The elements that have come one way, and the values that they bring."""

    mask: Value
    values: Sequence[Value]


def _both(first: Value, second: Value) -> Value:
    return current().binary("and", *broadcast_together(first, second))


def _merged(first: _Path, second: _Path) -> _Path:
    mask = current().binary("or", *broadcast_together(first.mask, second.mask))
    return _Path(mask, [select(first.mask, *pair) for pair in zip(first.values, second.values)])


class _Run:
    """Emits a function's ops once more, without their branches."""

    def __init__(self, values: dict[Value, Value]):
        self._values = values
        self._exits: defaultdict[int, list[_Path]] = defaultdict(list)
        self.failures: list[tuple[Fail, Value]] = []

    def follow(self, region: Region, mask: Value) -> _Path | None:
        """The path that reaches the end of `region`, if any does."""
        for op in region.ops:
            operands = [self._values.get(operand, operand) for operand in op.operands]
            if isinstance(op, Yield):
                return _Path(mask, operands)
            if isinstance(op, Exit):
                self._exits[op.label].append(_Path(mask, operands))
            elif isinstance(op, Fail):
                self.failures.append((op, mask))
                return None
            elif isinstance(op, If | Block):
                if not (paths := [path for path in self._paths(op, operands, mask) if path]):
                    return None
                mask, results = functools.reduce(_merged, paths)
                self._values.update(zip(op.results, results))
            elif not isinstance(op, Unreachable):
                self._values[op.result] = _repeated(op, operands)
        return None

    def _paths(self, op: If | Block, operands: list[Value], mask: Value) -> list[_Path | None]:
        if isinstance(op, Block):
            return [self.follow(op.body, mask), *self._exits.pop(op.label, [])]
        holds, fails = operands[0], current().emit(Unary("not", operands[0]))
        return [
            self.follow(op.then, _both(mask, holds)),
            self.follow(op.otherwise, _both(mask, fails)),
        ]


def _repeated(op: Op, operands: Sequence[Value]) -> Value:
    if isinstance(op, AnyLoop):
        problem = "loop at run time"
    elif not op.pure:
        problem = "touch memory or print"
    elif op.operands and not op.elementwise or op.result.shape:
        problem = "work on whole tensors"
    else:
        given = dict(zip(op.operands, broadcast_together(*operands)))
        changes: dict[str, Any] = {}
        for field in dataclasses.fields(op):  # type: ignore[arg-type]
            old = getattr(op, field.name)
            if isinstance(old, Value):
                changes[field.name] = given[old]
            elif type(old) is tuple:
                changes[field.name] = tuple(given.get(item, item) for item in old)
        copy = dataclasses.replace(op, **changes)  # type: ignore[type-var]
        copy.location = op.location
        return current().emit(copy)
    raise TileSyntaxError(f"a function of single elements cannot {problem}", op.location)


@builtin
def map_elementwise(scalar_fn: Any, *args: Any, pack: int = 1) -> Any:
    """Apply a function of scalars, which may branch, to each element of `args`.

    It takes `pack` elements of each argument in turn, and returns as many of each result.
    """
    checked_shape(pack, "`pack`")
    inputs = broadcast_together(*(numbers_of(each, "each argument") for each in args))
    if not inputs:
        raise TileTypeError("map_elementwise() needs at least one tensor")
    columns = [column for each in inputs for column in unpacked(each, pack)]
    function = ScalarFunction(scalar_fn, [column.dtype for column in columns])
    if function.result_count % pack:
        raise TileTypeError(f"the function must return a multiple of {pack} scalars")
    values, failed = function(*columns)
    function.report(failed)
    values = [broadcast(value, columns[0].shape) for value in values]
    starts = range(0, len(values), pack)
    results = tuple(tensor(packed(values[n : n + pack], inputs[0].shape)) for n in starts)
    return results if function.returns_tuple else results[0]
