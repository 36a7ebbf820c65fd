"""The array API standard's names for the functions that cuTile calls something else."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tilekit.frontend.staging import builtin
from tilekit.tiles.compute import arithmetic, bitwise, scans, shapes

P = ParamSpec("P")
R = TypeVar("R")


def _renamed(function: Callable[P, R], name: str) -> Callable[P, R]:
    twin = builtin(function)
    twin.__name__ = twin.__qualname__ = name
    twin.__module__ = __name__  # Pickle finds a function by its module and name.
    twin.__doc__ = f"Another name for `{function.__name__}`."
    return twin


subtract = _renamed(arithmetic.sub, "subtract")
multiply = _renamed(arithmetic.mul, "multiply")
divide = _renamed(arithmetic.truediv, "divide")
floor_divide = _renamed(arithmetic.floordiv, "floor_divide")
remainder = _renamed(arithmetic.mod, "remainder")
bitwise_invert = _renamed(bitwise.bitwise_not, "bitwise_invert")
bitwise_left_shift = _renamed(bitwise.bitwise_lshift, "bitwise_left_shift")
bitwise_right_shift = _renamed(bitwise.bitwise_rshift, "bitwise_right_shift")
cumulative_sum = _renamed(scans.cumsum, "cumulative_sum")
cumulative_prod = _renamed(scans.cumprod, "cumulative_prod")
permute_dims = _renamed(shapes.permute, "permute_dims")
