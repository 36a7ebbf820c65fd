"""For the functions that work on the bits of an index, and so need powers of two.

Such a function pads its tile, does its work, and trims the result. Neither step costs anything.
"""

from __future__ import annotations

from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.ops.tiles import Refit
from tilekit.ir.shapes import padded_shape
from tilekit.ir.types import Shape


def refitted(x: Value, shape: Shape) -> Value:
    """`x`, trimmed or extended to a shape that pads to the same one. New elements are arbitrary."""
    return x if x.shape == shape else current().emit(Refit(x, shape))


def padded(x: Value) -> Value:
    return refitted(x, padded_shape(x.shape))
