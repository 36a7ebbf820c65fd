"""Printing and assertions at run time."""

from __future__ import annotations

from typing import Any

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin, current
from tilekit.language.arguments import describe
from tilekit.language.operands import reinterpreted
from tilekit.language.printing.checks import assert_
from tilekit.language.printing.functions import printf
from tilekit.language.tile import Tile
from tilekit.signature.dtypes import unsigned_like
from tilekit.triton.language.arithmetic import logical_not, logical_or, truth_of
from tilekit.triton.language.statements import program_id
from tilekit.triton.language.tensors import Pointer, tensor, to_tensor


@builtin
def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    """Print one line for each program: its index, `prefix`, and the whole of each tensor."""
    if not isinstance(prefix, str):
        raise TileTypeError(f"the prefix must be a constant string, not {describe(prefix)}")
    label = prefix.rstrip(": ") + ":" if args and prefix else prefix
    template, shown = "pid (%d, %d, %d) %s" if label else "pid (%d, %d, %d)%s", []
    for each in map(to_tensor, args):
        value = each.value
        if (hex or isinstance(each, Pointer)) and not value.dtype.is_bool:
            template += f" 0x%0{2 * value.dtype.itemsize}x"
            value = reinterpreted(value, unsigned_like(value.dtype))
        else:
            template += " %f" if value.dtype.is_float else " %d"
        shown.append(Tile(value))
    printf(template + "\n", *map(program_id, range(3)), label, *shown)


@builtin
def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """Under `debug`, stop the launch unless `cond` holds wherever `mask` does."""
    if current().kernel.options.debug:
        holds = tensor(truth_of(cond)) if mask is None else logical_or(cond, logical_not(mask))
        assert_(holds, msg or None)
