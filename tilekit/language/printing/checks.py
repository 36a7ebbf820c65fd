"""Assertions, and the bounds checks of `debug=True`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from tilekit.errors import TileTypeError
from tilekit.frontend.raised import remember
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.modes import FailureKind
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.control import If, Unreachable, Yield
from tilekit.ir.ops.output import Fail
from tilekit.ir.ops.threads import SpecialRegister
from tilekit.ir.types import Shape, bool_, int32
from tilekit.language.arguments import describe, unwrap_constant
from tilekit.language.broadcasting import broadcast, row_major_positions
from tilekit.language.combining import reduced_to_scalar
from tilekit.language.elementwise import select
from tilekit.language.printing.text import (
    Part,
    assemble,
    block_indices,
    here,
    repr_of,
    run_time_value,
    text_of,
)


class Shaped(Protocol):
    """An array of either language."""

    name: str
    extents: tuple[Value, ...]


@builtin
def assert_(condition: object, /, message: object = None) -> None:
    """Stop the launch unless every element of the bool tile `condition` is true.

    A failure prints one line with the file, the line, the block, the first false element and
    `message`, which may be an f-string. Then it traps on the GPU. On the CPU target, and under
    `debug=True`, the launch raises `TileAssertionError` instead.
    """
    holds = run_time_value(condition)
    if holds is None and isinstance(truth := unwrap_constant(condition), bool):
        holds = current().constant(truth, bool_)
    if holds is None or not holds.dtype.is_bool:
        raise TileTypeError(
            f"the condition must be a bool or a tile of bools, not {describe(condition)}"
        )
    if constant_of(holds):
        return
    with _unless_all(holds) as position:
        element = _coordinates(position, holds.shape)
        _fail_assertion(message, [" at element ", *_tuple_text(element)] if element else [])


@builtin
def fail_assertion(message: object = None) -> None:
    """What the failing branch of an `assert` statement does."""
    _fail_assertion(message, [])


def raise_unless(holds: Value, kind: type[BaseException], *arguments: object) -> None:
    """Stop the launch unless `holds`, as `raise kind(*arguments)` does."""
    if not constant_of(holds):
        with _unless_all(holds):
            shown = arguments[0] if len(arguments) == 1 else arguments
            detail = [": ", *text_of(shown)] if arguments else []
            _fail("assertion", [kind.__name__, *detail], remember(kind))


def check_access(allowed: Value, *explanation: str | Value | Sequence[Value]) -> None:
    """Stop the block with a `TileIndexError` unless all of `allowed` holds.

    Each value in `explanation` is a scalar, or has the shape of `allowed` and then stands for its
    element at the first place that is not allowed. A sequence of values reads as a tuple.
    """
    if constant_of(allowed):
        return
    with _unless_all(allowed) as position:
        text: list[Part] = []
        for item in explanation:
            if isinstance(item, str):
                text.append(item)
            elif isinstance(item, Value):
                text += repr_of(current().language.wrap(_element(item, position)))
            else:
                text += _tuple_text([_element(value, position) for value in item])
        _fail("index", text)


def check_in_bounds(array: Shaped, indices: Sequence[Value], in_bounds: Value) -> None:
    """`check_access` for an access that has an index for each axis of `array`."""
    subject = f" is out of bounds for array {array.name} of shape "
    check_access(in_bounds, "index ", indices, subject, array.extents)


def check_view(allowed: Value, problem: str) -> None:
    """Stop with a `TileValueError` unless `allowed`. Even a GPU then raises, and does not trap."""
    if not constant_of(allowed):
        with _unless_all(allowed):
            _fail("view", [problem])


def _fail_assertion(message: object, where: list[Part]) -> None:
    detail = [] if message is None else [": ", *text_of(message)]
    _fail("assertion", ["assertion failed", *where, *detail])


def _fail(kind: FailureKind, text: list[Part], error: str | None = None) -> None:
    block = block_indices()
    place = [f"{here()}: block ", *_tuple_text(block)]
    if current().kernel.model == "thread":
        thread = [current().emit(SpecialRegister("tid", axis)) for axis in range(3)]
        place += [", thread ", *_tuple_text(thread)]
    parts = [*place, ": ", *text]
    one_line = [part.replace("\n", "\\n") if isinstance(part, str) else part for part in parts]
    current().add(Fail(block, *assemble([*one_line, "\n"]), kind, error))


def _tuple_text(values: Sequence[Value]) -> list[Part]:
    return repr_of(tuple(map(current().language.wrap, values)))


@contextmanager
def _unless_all(holds: Value) -> Iterator[Value]:
    """Emit code that the whole block runs if any of `holds` is false. Yields the first's index."""
    trace, size = current(), holds.type.size
    beyond = trace.constant(size, int32)
    first = reduced_to_scalar("min", select(holds, beyond, row_major_positions(holds.shape)))
    fails = trace.compare("lt", first, size)
    with trace.region() as failing:
        yield first
        trace.add(Unreachable())
    with trace.region() as passing:
        trace.add(Yield())
    trace.add(If(fails, failing, passing))


def _element(tile: Value, position: Value) -> Value:
    """The element at a row-major position. A scalar stands for a tile that repeats it."""
    if not tile.shape:
        return tile
    trace = current()
    is_wanted = trace.compare(
        "eq", row_major_positions(tile.shape), broadcast(position, tile.shape)
    )
    return reduced_to_scalar("add", select(is_wanted, tile, trace.constant(0, tile.dtype)))


def _coordinates(position: Value, shape: Shape) -> list[Value]:
    trace, coordinates = current(), []
    for extent in reversed(shape):
        coordinates.append(trace.binary("mod", position, extent))
        position = trace.binary("floordiv", position, extent)
    return coordinates[::-1]
