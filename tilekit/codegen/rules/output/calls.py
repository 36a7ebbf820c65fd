"""Divides a message into `vprintf` calls.

A large tile becomes one call that repeats, so the code does not grow with the tile. Every
repetition has the same brackets and commas, except at its end.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tilekit.codegen.output_primitives import MOST_ARGUMENTS
from tilekit.codegen.rules.output.elements import Style, style_of
from tilekit.codegen.strings import encoded
from tilekit.ir.ops.output import Message, Slot
from tilekit.ir.output_text import separator
from tilekit.ir.types import Shape

_MOST_ALTERNATIVES = 4  # Elements with a `nonfinite_format`. Each doubles a call's format strings.
_MOST_BUFFER_BYTES = 2048
_LONGEST_TEXT_IN_FORMAT = 256

# The driver does not say how much of its buffer a call takes. On an H100, 512 bytes for each of
# 2**20 short lines were enough. So a call is charged one chunk, and more for what it holds.
_CHUNK_BYTES, _PAYLOAD_IN_CHUNK = 256, 224


class Element(NamedTuple):
    """An element of the message's value at `position`. `offset` counts from the call's first."""

    position: int
    offset: int
    style: Style


class Quotation(NamedTuple):
    """Text that is passed as an argument: a long run, or a NUL, which would end the format."""

    text: str


class Ending(NamedTuple):
    """The brackets and comma after a repeated call's last element, in a tile of this shape."""

    shape: Shape


Piece = str | Element | Quotation | Ending


@dataclass
class Call:
    """One `vprintf`, which is repeated for each `step` elements until it has written `size`."""

    pieces: list[Piece] = field(default_factory=list)
    size: int = 1
    step: int = 1

    @property
    def styles(self) -> list[Style]:
        return [piece.style for piece in self.pieces if isinstance(piece, Element)]

    @property
    def buffer_bytes(self) -> int:
        return sum(style.buffer_bytes for style in self.styles)

    @property
    def argument_count(self) -> int:
        strings = sum(isinstance(piece, Quotation | Ending) for piece in self.pieces)
        return strings + sum(style.argument_count for style in self.styles)

    @property
    def fits(self) -> bool:
        return (
            self.argument_count <= MOST_ARGUMENTS
            and sum(bool(style.nonfinite_format) for style in self.styles) <= _MOST_ALTERNATIVES
            and (self.buffer_bytes <= _MOST_BUFFER_BYTES or len(self.styles) == 1)
        )

    @property
    def repetitions(self) -> int:
        return self.size // self.step

    @property
    def cost(self) -> int:
        """The bytes of the driver's buffer that all repetitions are taken to need."""
        payload = 8 * self.argument_count + sum(map(_text_bytes, self.pieces))
        chunks = 1 + -(-payload // _PAYLOAD_IN_CHUNK)
        return self.repetitions * chunks * _CHUNK_BYTES


def _text_bytes(piece: Piece) -> int:
    if isinstance(piece, Element):
        return len(piece.style.format) + piece.style.string_bytes
    if isinstance(piece, Ending):
        return len("%s, ") + 2 * len(piece.shape)
    return len(encoded(piece if isinstance(piece, str) else piece.text))


def plan_calls(message: Message) -> list[Call]:
    calls = [Call()]

    def add(piece: Piece) -> None:
        if not Call([*calls[-1].pieces, piece]).fits:
            calls.append(Call())
        calls[-1].pieces.append(piece)

    position = 0
    for part in message.parts:
        if isinstance(part, str):
            for text in filter(None, re.split("(\0)", part)):
                is_plain = text != "\0" and len(text) <= _LONGEST_TEXT_IN_FORMAT
                add(text if is_plain else Quotation(text))
            continue
        shape, size = part.type.shape, part.type.size
        add("[" * len(shape))
        if size <= MOST_ARGUMENTS:
            for piece in [*_run(part, position, size), separator(shape, size)]:
                add(piece)
        else:
            calls += [_repeated_call(part, position), Call()]
        position += 1
    return [call for call in calls if any(call.pieces)]


def _run(slot: Slot, position: int, count: int) -> list[Piece]:
    """The first `count` elements of a value, and the text between them."""
    style = style_of(slot)
    pieces: list[Piece] = [Element(position, 0, style)]
    for index in range(1, count):
        pieces += [separator(slot.type.shape, index), Element(position, index, style)]
    return pieces


def _repeated_call(slot: Slot, position: int) -> Call:
    def taking(step: int) -> Call:
        return Call([*_run(slot, position, step), Ending(slot.type.shape)], slot.type.size, step)

    # A step must be a part of a row that divides it, or whole rows that divide a matrix, and so on.
    shape = slot.type.shape
    periods = [math.prod(shape[axis:]) for axis in range(len(shape))]
    steps = range(MOST_ARGUMENTS // 2, 0, -1)
    even = (step for step in steps if all(max(step, n) % min(step, n) == 0 for n in periods))
    return next(call for call in map(taking, even) if call.fits or call.step == 1)
