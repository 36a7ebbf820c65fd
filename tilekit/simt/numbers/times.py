"""NumPy's `datetime64` and `timedelta64`: a count of some unit, or NaT, which is "not a time"."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Self

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current, device_only
from tilekit.frontend.values.strings import Field, FormattedString
from tilekit.ir.core import Value
from tilekit.ir.types import int64
from tilekit.language.elementwise import evaluate
from tilekit.signature.elements import RowDType, row_dtype
from tilekit.simt.numbers.compounds import UFUNCS, Compound, convert, dispatching, row_dtype_of
from tilekit.simt.numbers.scalars import Scalar, cast, element_dtype, is_real, numpy_dtype, typed

_NAT = int64.bounds[0]
_MONTHS = {"Y": 12, "M": 1}
_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60} | {
    f"{prefix}s": Fraction(1, 1000**power) for power, prefix in enumerate(["", *"munpfa"])
}


class Time(Compound, kind="time"):
    """A date or a duration."""

    @property
    def count(self) -> Scalar:
        return Scalar(self.parts[0])

    def view(self, dtype: Any) -> Scalar:
        """The bits of the count, as another dtype."""
        return self.count.view(dtype)

    def truth(self) -> Value:
        return (self.count != 0).value

    def text(self, spec: str) -> FormattedString:
        return FormattedString((f"{self.dtype}(", Field(self.count, spec), ")"))

    @classmethod
    def converted(cls, x: object, dtype: RowDType) -> Self | None:
        if is_real(x) and typed(x).dtype.is_integer:
            return cls(dtype, [cast(x, int64)])
        if not isinstance(x, Time) or x.dtype.numpy.kind != dtype.numpy.kind:
            return None
        count = _recounted(x.count, x.dtype.numpy, dtype.numpy)
        return None if count is None else cls(dtype, [count.value])

    @classmethod
    def common_dtype(cls, values: Sequence[object]) -> RowDType | None:
        dtypes = [dtype.numpy for x in values if (dtype := row_dtype_of(x))]
        if len(dtypes) < len(values) or len({dtype.kind for dtype in dtypes}) > 1:
            return None
        try:
            return row_dtype(np.result_type(*dtypes))
        except (TypeError, OverflowError):
            return None


def _recounted(count: Scalar, old: np.dtype, new: np.dtype) -> Scalar | None:
    """`count` in another unit, rounded down. None if that would need a month's length."""
    (old_unit, old_size), (new_unit, new_size) = np.datetime_data(old), np.datetime_data(new)
    if old == new or old_unit == "generic":
        return count
    result = count
    if old.kind == "M" and old_unit in _MONTHS and new_unit in _SECONDS:
        result = current().call(_days_until, count * (old_size * _MONTHS[old_unit]))
        old_unit, old_size = "D", 1
    lengths: Any = _MONTHS if old_unit in _MONTHS else _SECONDS
    if new_unit not in lengths:
        return None
    ratio = Fraction(lengths[old_unit] * old_size) / (lengths[new_unit] * new_size)
    if max(ratio.numerator, ratio.denominator) > int64.bounds[1]:
        return None
    return current().call(_unless_nat, count, count, result * ratio.numerator // ratio.denominator)


@device_only
def _days_until(months: Any) -> Any:
    """The first day of a month. Both count from January 1970."""
    year, month = divmod(months + 1970 * 12 - 2, 12)  # Years that start in March end in leap days.
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * month + 2) // 5 - 719468


@device_only
def _unless_nat(x: Any, y: Any, result: Any, otherwise: Any = _NAT) -> Any:
    return otherwise if x == _NAT or y == _NAT else result


@device_only
def _multiply(x: Any, y: Any) -> Any:
    product = x * y
    if isinstance(product, float):
        is_time = math.isfinite(product) and (y if isinstance(x, float) else x) != _NAT
        return int(product) if is_time else _NAT
    return _unless_nat(x, y, product)


@device_only
def _shorten(duration: Any, divisor: Any) -> Any:
    """Divide a duration by a number. NumPy rounds this toward zero, even for `//`."""
    if duration == _NAT or not divisor or math.isnan(divisor):
        return _NAT
    if isinstance(divisor, float):
        return int(duration / divisor)
    size = abs(duration) // abs(divisor)
    return size if (duration < 0) == (divisor < 0) else -size


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: _unless_nat(x, y, compare(x, y), compare is operator.ne)


# What each ufunc does with the counts, once NumPy has chosen their units.
_ON_COUNTS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda x, y: _unless_nat(x, y, x + y),
    np.subtract: lambda x, y: _unless_nat(x, y, x - y),
    np.multiply: lambda x, y: _multiply(x, y),
    np.divide: lambda x, y: _unless_nat(x, y, x / y, math.nan),
    np.floor_divide: lambda x, y: _unless_nat(x, y, x // y, 0) if y else 0,
    np.remainder: lambda x, y: _unless_nat(x, y, x % y) if y else _NAT,
    np.negative: lambda x: -x,  # NaT wraps around to itself.
    np.positive: lambda x: x,
    np.absolute: lambda x: abs(x),
    np.minimum: lambda x, y: min(x, y),  # NaT is the least count.
    np.maximum: lambda x, y: _unless_nat(x, y, max(x, y)),
    np.fmin: lambda x, y: _unless_nat(x, y, min(x, y), max(x, y)),
    np.fmax: lambda x, y: max(x, y),
    np.isnat: lambda x: x == _NAT,
    np.equal: _comparison(operator.eq),
    np.not_equal: _comparison(operator.ne),
    np.less: _comparison(operator.lt),
    np.less_equal: _comparison(operator.le),
    np.greater: _comparison(operator.gt),
    np.greater_equal: _comparison(operator.ge),
}


def _apply(ufunc: np.ufunc, *operands: Any) -> Any:
    given = [numpy_dtype(x.dtype if isinstance(x, Time) else typed(x).dtype) for x in operands]
    try:
        *inputs, output = ufunc.resolve_dtypes((*given, None))
    except (TypeError, OverflowError):
        return NotImplemented
    counts = [Scalar(*convert(x, element_dtype(to)).flatten()) for x, to in zip(operands, inputs)]
    divides_by_number = ufunc in (np.divide, np.floor_divide) and output.kind == "m"
    function = _shorten if divides_by_number else device_only(_ON_COUNTS[ufunc])
    return convert(current().call(function, *counts), element_dtype(output))


def _construct(cls: type[np.generic], x: object, *unit: object) -> Any:
    """A call of `np.datetime64` or `np.timedelta64`."""
    if not isinstance(x, Scalar | Time):
        return evaluate(cls, x, *unit)
    if not unit:
        raise TileTypeError(f"{cls.__name__}() needs a unit for a run-time value", hint='add "s"')
    return convert(x, row_dtype(evaluate(cls, "NaT", *unit).dtype))


Time.meanings |= {ufunc: functools.partial(_apply, ufunc) for ufunc in _ON_COUNTS}
Time.meanings |= {f: Time.meanings[ufunc] for f, ufunc in UFUNCS.items() if ufunc in _ON_COUNTS}
Time.meanings |= {min: Time.meanings[np.minimum], max: Time.meanings[np.maximum]}

OVERRIDES: dict[Any, Callable[..., Any]] = {
    np.isnat: dispatching(np.isnat),
    **{cls: functools.partial(_construct, cls) for cls in (np.datetime64, np.timedelta64)},
}
