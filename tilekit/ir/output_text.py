"""Formats a message on the host, to the same bytes that a kernel would print for it."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence

from tilekit.ir.ops.arithmetic import Number
from tilekit.ir.ops.output import Message, Slot
from tilekit.ir.output_formats import (
    CODE_POINTS,
    FLOAT_LETTERS,
    REPLACEMENT_CHARACTER,
    SURROGATES,
    UNSIGNED_LETTERS,
    Conversion,
)
from tilekit.ir.types import DType, Shape

_LONGEST_NUMBER = 400  # The greatest double has 309 digits before its point.


def separator(shape: Shape, index: int) -> str:
    """The text before the element at a row-major index above 0, or after the last element."""
    depth = sum(index % math.prod(shape[axis:]) == 0 for axis in range(len(shape)))
    return "]" * depth if depth == len(shape) else f"{']' * depth}, {'[' * depth}"


def render(message: Message, values: Sequence[Sequence[Number]]) -> str:
    """The message, given the elements of each of its values in row-major order."""
    remaining = iter(values)
    return "".join(
        part if isinstance(part, str) else render_value(part, next(remaining))
        for part in message.parts
    )


def render_value(slot: Slot, elements: Sequence[Number]) -> str:
    style = slot.format
    if slot.is_truth:
        texts = [str(bool(element)) for element in elements]
    elif isinstance(style, Conversion):
        texts = [_convert(style, slot.type.dtype, element) for element in elements]
    elif style.letter == "c":
        texts = [format(_code_point(int(element)), slot.spec) for element in elements]
    else:
        texts = [format(element, slot.spec) for element in elements]
    for extent in reversed(slot.type.shape):
        rows = (texts[start : start + extent] for start in range(0, len(texts), extent))
        texts = [f"[{', '.join(row)}]" for row in rows]
    return texts[0]


def _code_point(number: int) -> int:
    return number if number in CODE_POINTS and number not in SURROGATES else REPLACEMENT_CHARACTER


def _convert(conversion: Conversion, dtype: DType, number: Number) -> str:
    argument: ctypes.c_double | ctypes.c_int64
    if conversion.letter in FLOAT_LETTERS:
        argument = ctypes.c_double(math.nan if math.isnan(number) else number)
    elif conversion.letter in UNSIGNED_LETTERS:
        argument = ctypes.c_int64(int(number) % (1 << dtype.bitwidth))
    else:
        argument = ctypes.c_int64(int(number))
    room = _LONGEST_NUMBER + conversion.width + (conversion.precision or 0)
    text = ctypes.create_string_buffer(room)
    c_library().snprintf(text, room, str(conversion).encode(), argument)
    return text.value.decode()


@functools.cache
def c_library() -> ctypes.CDLL:
    library = ctypes.CDLL(None)
    library.snprintf.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p]
    return library
