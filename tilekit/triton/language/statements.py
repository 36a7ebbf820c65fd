"""A program's place in the grid, its loops, and what it tells the compiler."""

from __future__ import annotations

from typing import Any

from tilekit.errors import TileStaticAssertionError, TileTypeError
from tilekit.frontend.python.iteration import items_of, make_range
from tilekit.frontend.staging import Staged, builtin, current
from tilekit.frontend.values.aggregates import reveal
from tilekit.frontend.values.objects import Unrolled
from tilekit.ir.ops.arithmetic import Assume
from tilekit.ir.ops.hardware import Barrier
from tilekit.language.arguments import constant_int, constant_ints
from tilekit.tiles.grid import bid, num_blocks
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.tensors import Pointer, tensor, to_tensor
from tilekit.triton.resources import note_stages


@builtin
def program_id(axis: int) -> tensor:
    """This program's int32 index along axis 0, 1 or 2 of the grid."""
    return tensor(bid(axis).value)


@builtin
def num_programs(axis: int) -> tensor:
    """The number of programs along axis 0, 1 or 2 of the grid."""
    return tensor(num_blocks(axis).value)


def _bounds(first: Any, second: Any, step: Any) -> tuple[Any, Any, Any]:
    start, stop = (0, first) if second is None else (first, second)
    return start, stop, 1 if step is None else step


@builtin
def range(
    arg1: Any,
    arg2: Any = None,
    step: Any = None,
    num_stages: int | None = None,
    loop_unroll_factor: int | None = None,
    disallow_acc_multi_buffer: bool = False,
    flatten: bool = False,
    warp_specialize: bool = False,
    disable_licm: bool = False,
) -> Any:
    """Python's `range`. The hints have no effect: the compiler schedules each loop itself."""
    if isinstance(num_stages, int):
        note_stages(num_stages)
    return make_range(*_bounds(arg1, arg2, step))


@builtin
def static_range(arg1: int, arg2: int | None = None, step: int | None = None) -> Any:
    """A `range` of constants, over which a loop is unrolled."""
    bounds = [constant_int(x, "an argument of static_range()") for x in _bounds(arg1, arg2, step)]
    return Unrolled(items_of(make_range(*bounds)))


@builtin
def condition(arg1: Any, disable_licm: bool = False) -> Any:
    """The condition of a `while` loop. The hint has no effect."""
    return arg1


@builtin
def debug_barrier() -> None:
    """Wait for all threads of the program, and for the writes that they have made."""
    current().add(Barrier())


def _hinted(input: object, values: object) -> tuple[int, ...]:
    numbers = constant_ints(unwrapped(values), "`values`")
    if len(numbers) != max(to_tensor(input).ndim, 1):
        raise TileTypeError(f"the hint needs a number for each axis of {input!r}, not {numbers}")
    return numbers


@builtin
def multiple_of(input: Any, values: Any) -> Any:
    """Promise that a scalar is a multiple of `values`, which for a pointer counts bytes.

    For a block the promise is about the starts of its runs. It counts for pointers, whose rows then
    move in vectors, and holds from here on whether or not the result is used.
    """
    *_, factor = _hinted(input, values)
    if isinstance(input, Pointer) and input.shape and factor > 0:
        input.row_alignment = factor & -factor
    if not isinstance(input, tensor) or input.shape or input.constant is not None or factor < 1:
        return input
    if not (isinstance(input, Pointer) or input.dtype.is_int()):
        return input
    scalar, *bounds = input.flatten()
    return input.rebuild([current().emit(Assume(scalar, factor & -factor)), *bounds])


@builtin
def max_contiguous(input: Any, values: Any) -> Any:
    """`input`. The compiler itself finds the runs of consecutive values that this promises."""
    _hinted(input, values)
    return input


@builtin
def max_constancy(input: Any, values: Any) -> Any:
    """`input`. The compiler itself finds the runs of equal values that this promises."""
    _hinted(input, values)
    return input


@builtin
def assume(cond: Any) -> None:
    """Promise that `cond` holds. The compiler does not rely on it."""
    to_tensor(cond)


@builtin
def static_assert(cond: Any, msg: str = "") -> None:
    """Stop the compilation unless `cond`, which must be known by then, holds."""
    if isinstance(known := reveal(cond), Staged):
        raise TileTypeError("the condition of static_assert() must be known at compile time")
    if not known:
        raise TileStaticAssertionError("Static assertion failed" + (f": {msg}" if msg else ""))


@builtin
def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    """Print while the kernel compiles. A tensor shows its type."""
    print(*values, sep=sep, end=end, file=file, flush=flush)
