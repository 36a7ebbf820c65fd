"""Builds the regions that tell reductions and scans how to combine elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilekit.errors import TileSyntaxError, TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.core import Op, Region, Value
from tilekit.ir.modes import BinaryFunction, Rounding
from tilekit.ir.ops.arithmetic import Binary, Cast
from tilekit.ir.ops.control import Block, Yield
from tilekit.ir.ops.tiles import Reduce
from tilekit.ir.shapes import pads_alike
from tilekit.ir.types import DType, TileType, float32, int32
from tilekit.language.arguments import as_items, constant_number, describe
from tilekit.language.broadcasting import broadcast_together, reshaped
from tilekit.language.elementwise import require_arithmetic
from tilekit.language.operands import assigned, converted, scalar, typed
from tilekit.language.tile import Tile


def combiner(dtypes: Sequence[DType], combine: Callable[..., Sequence[Value]]) -> Region:
    """A region that passes `combine` a scalar of each dtype, then another of each."""
    trace = current()
    types = [TileType(dtype) for dtype in dtypes]
    with trace.region(*types, *types) as region:
        trace.add(Yield(tuple(combine(*region.arguments))))
    return region


def binary_combiner(
    function: BinaryFunction, dtype: DType, rounding: Rounding | None = None, flush: bool = False
) -> Region:
    return combiner([dtype], lambda x, y: [current().emit(Binary(function, x, y, rounding, flush))])


def reduced(function: BinaryFunction, x: Value, axis: int) -> Value:
    """`x` combined along `axis`, which keeps extent 1, by one of the IR's binary functions."""
    if x.shape[axis] == 1:
        return x
    return current().emit(Reduce((x,), axis, binary_combiner(function, x.dtype)))


def flattened(x: Value) -> Value:
    """`x` as a vector, which one exchange between threads reduces, unless that would move it."""
    return reshaped(x, (x.type.size,)) if pads_alike(x.shape, (x.type.size,)) else x


def reduced_to_scalar(function: BinaryFunction, x: Value) -> Value:
    x = flattened(x) if x.shape else x
    for axis in reversed(range(x.type.rank)):
        x = reduced(function, x, axis)
    return reshaped(x, ())


def numbers(x: object) -> Value:
    """The input of a built-in reduction or scan. Bools count as int32."""
    value = typed(x)
    require_arithmetic(value.dtype)
    return converted(value, int32) if value.dtype.is_bool else value


def accumulated(function: BinaryFunction, x: Value) -> Value:
    """`x` in the dtype in which `function` combines it. A 16-bit sum or product is rounded once."""
    rounds = function in ("add", "mul") and x.dtype.is_float and x.dtype.itemsize == 2
    return converted(x, float32) if rounds else x


def rounded(total: Value, dtype: DType, rounding: Rounding | None) -> Value:
    """The result of combining `accumulated` elements, back in their own dtype."""
    return current().emit(Cast(total, dtype, None if rounding == "rn" else rounding))


def custom_inputs(x: object, identity: object) -> tuple[Value, ...]:
    """The tile or tiles that a user's function combines, in one shape."""
    inputs = [typed(item, "each input") for item in as_items(x)]
    if not inputs:
        raise TileTypeError("there must be at least one tile to combine")
    # The identity is checked but never used: `pad_tiles` skips padding without it.
    identities = [constant_number(item, "`identity`") for item in as_items(identity)]
    if len(identities) != len(inputs) or is_group(identity) != is_group(x):
        raise TileTypeError(f"`identity` is {describe(identity)}, but each input needs its own")
    return tuple(broadcast_together(*inputs))


def is_group(x: object) -> bool:
    return isinstance(x, tuple | list)


def custom_combiner(function: object, inputs: Sequence[Value], grouped: bool) -> Region:
    """The region that calls a user's function, which returns a tuple if `grouped`."""

    def combine(*arguments: Value) -> list[Value]:
        trace = current()
        outer, trace.in_combiner = trace.in_combiner, True
        try:
            returned = trace.call(function, *map(Tile, arguments))
        finally:
            trace.in_combiner = outer
        results = as_items(returned)
        if len(results) != len(inputs) or is_group(returned) != grouped:
            expected = f"a tuple of {len(inputs)} scalars" if grouped else "a scalar"
            raise TileTypeError(f"`func` must return {expected}, not {describe(returned)}")
        name = "a result of `func`"
        for result in results:
            scalar(result, name)
        return [assigned(result, x.dtype, name) for result, x in zip(results, inputs)]

    region = combiner([x.dtype for x in inputs], combine)
    for op in region.walk():
        _check_combines_scalars(op)
    return region


def _check_combines_scalars(op: Op) -> None:
    if not (op.pure or op.terminator or isinstance(op, Block)):
        problem = "touch memory or print"
    elif any(value.shape for value in (*op.operands, *op.results)):
        problem = "work on whole tiles"
    else:
        return
    raise TileSyntaxError(f"a function that combines elements cannot {problem}", op.location)
