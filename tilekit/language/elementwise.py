"""What the elementwise functions share: promotion, options, and evaluation on Python numbers."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, cast

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.limits import check_integer_result
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.modes import Rounding
from tilekit.ir.ops.arithmetic import Select
from tilekit.ir.types import DType, float32
from tilekit.language.arguments import constant_bool, constant_enum
from tilekit.language.broadcasting import broadcast_together
from tilekit.language.loose_floats import LooseFloat
from tilekit.language.modes import RoundingMode
from tilekit.language.operands import converted
from tilekit.language.promotion import LooseOperand

DIRECTED = (RoundingMode.RN, RoundingMode.RZ, RoundingMode.RM, RoundingMode.RP)
INEXACT = (RoundingMode.FULL, RoundingMode.APPROX)


def rounding_of(mode: RoundingMode) -> Rounding:
    """The IR's word for a mode, which is the mode's name. No op allows RZI, which has none."""
    return cast(Rounding, mode.name.lower())


class Precision(NamedTuple):
    """The rounding and flushing that a call asks for."""

    rounding_mode: object = None
    flush_to_zero: object = False
    allowed: Collection[RoundingMode] = DIRECTED

    def for_dtype(self, dtype: DType) -> tuple[Rounding | None, bool]:
        """The `rounding` and `flush` attributes of an op on `dtype`."""
        flush = constant_bool(self.flush_to_zero, "`flush_to_zero`")
        if flush and dtype is not float32:
            raise TileTypeError(f"`flush_to_zero` applies only to float32, not to {dtype}")
        if self.rounding_mode is None:
            return None, flush
        mode = constant_enum(self.rounding_mode, RoundingMode, "`rounding_mode`")
        if mode not in self.allowed:
            choices = ", ".join(choice.name for choice in self.allowed)
            raise TileTypeError(f"this operation rounds with one of {choices}, not {mode.name}")
        if not dtype.is_float or (mode in INEXACT and dtype is not float32):
            raise TileTypeError(f"rounding mode {mode.name} does not apply to {dtype}")
        return rounding_of(mode), flush


DEFAULT_PRECISION = Precision()


def loose(*operands: LooseOperand) -> bool:
    """Whether all operands are Python numbers, so that the result is one too."""
    return not any(isinstance(x, Value | LooseFloat) for x in operands)


def in_double(*operands: LooseOperand, precision: Precision = DEFAULT_PRECISION) -> bool:
    """Whether no operand has a dtype, so that they combine as Python's floats do.

    A call that asks for a rounding mode or for flushing is computed in float32 instead.
    """
    is_plain = precision.rounding_mode is None and precision.flush_to_zero is False
    return is_plain and not any(isinstance(x, Value) for x in operands)


def evaluate(function: Callable[..., Any], *constants: object) -> Any:
    """Call a Python function at compile time, and report its failure as the kernel's."""
    check_integer_result(function, constants)
    try:
        result = function(*constants)
    except TypeError as error:
        raise TileTypeError(str(error)) from None
    except (ArithmeticError, ValueError) as error:
        raise TileValueError(f"this constant expression has no value: {error}") from None
    if isinstance(result, complex):
        raise TileValueError("this constant expression has no real value")
    return result


def aligned(dtype: DType, *operands: LooseOperand) -> list[Value]:
    """The operands in one dtype and one shape."""
    return broadcast_together(*(converted(x, dtype) for x in operands))


def require_arithmetic(dtype: DType) -> None:
    if not dtype.arithmetic:
        raise TileTypeError(
            f"there is no arithmetic on {dtype}: it can be moved, compared, cast and fed to mma()",
            hint="convert it first, with astype()",
        )


def select(condition: Value, x: Value, y: Value) -> Value:
    """`x` where `condition` holds and `y` elsewhere. They broadcast, but no dtype is converted."""
    return current().emit(Select(*broadcast_together(condition, x, y)))
