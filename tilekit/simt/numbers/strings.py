"""NumPy's strings of a fixed length, such as `S8` and `U12`. Shorter text is padded with NULs."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NoReturn, Self

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import current
from tilekit.ir.core import Value
from tilekit.ir.modes import Predicate
from tilekit.ir.types import bool_, int64, uint8
from tilekit.language.elementwise import select
from tilekit.language.operands import literal
from tilekit.signature.elements import RowDType
from tilekit.simt.numbers.compounds import Compound, row_dtype_of
from tilekit.simt.numbers.scalars import Scalar


class String(Compound, kind="string"):
    """Bytes, or the code points of text."""

    is_text = True

    def length(self) -> Scalar:
        length = literal(0, int64)
        for count, code in enumerate(self.parts, 1):
            length = select(current().compare("ne", code, 0), literal(count, int64), length)
        return Scalar(length)

    def truth(self) -> Value:
        return (self.length() != 0).value

    def text(self, spec: str) -> NoReturn:
        raise TileTypeError(f"a string of dtype {self.dtype} cannot be printed")

    @classmethod
    def converted(cls, x: object, dtype: RowDType) -> Self | None:
        """As in NumPy, text that is too long is cut off."""
        if (codes := _codes(x, dtype)) is None:
            return None
        padded = itertools.chain(codes, itertools.repeat(literal(0, dtype.part)))
        return cls(dtype, itertools.islice(padded, dtype.count))

    @classmethod
    def common_dtype(cls, values: Sequence[object]) -> RowDType | None:
        dtypes = [dtype for x in values if (dtype := row_dtype_of(x))]
        if len(dtypes) < len(values) or len({dtype.numpy.kind for dtype in dtypes}) > 1:
            return None
        return max(dtypes, key=lambda dtype: dtype.count)


def _codes(x: object, like: RowDType) -> Sequence[Value] | None:
    """The characters of a string or a constant, unless only one of it and `like` holds bytes."""
    if isinstance(x, String) and x.dtype.part is like.part:
        return x.parts
    if isinstance(x, bytes if like.part is uint8 else str):
        return [literal(c if isinstance(c, int) else ord(c), like.part) for c in x]
    return None


def _compare(predicate: Predicate, x: Any, y: Any) -> Any:
    """The first characters that differ decide."""
    trace, dtype = current(), (x if isinstance(x, String) else y).dtype
    left, right = _codes(x, dtype), _codes(y, dtype)
    if left is None or right is None:
        return NotImplemented
    result = literal(getattr(operator, predicate)(0, 0), bool_)
    for a, b in reversed(
        list(itertools.zip_longest(left, right, fillvalue=literal(0, dtype.part)))
    ):
        result = select(trace.compare("eq", a, b), result, trace.compare(predicate, a, b))
    return Scalar(result)


_PREDICATES: tuple[Predicate, ...] = ("eq", "ne", "lt", "le", "gt", "ge")
String.meanings |= {getattr(operator, p): functools.partial(_compare, p) for p in _PREDICATES}
