"""Writes a message as text, so that no other message can cut into it."""

from __future__ import annotations

import math
from contextlib import nullcontext

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import NULL, Function, Reg, i32, i64
from tilekit.codegen.rules.output.calls import Call, Element, Ending, plan_calls
from tilekit.codegen.rules.output.globals import Lock, constant_text
from tilekit.codegen.rules.output.survey import Survey
from tilekit.codegen.rules.output.values import Values
from tilekit.ir.ops.output import Message
from tilekit.ir.output_text import separator
from tilekit.ir.types import Shape


class Printer:
    """The `vprintf` calls of all of a kernel's messages.

    The driver keeps each call whole, so a kernel in which every message is one call needs no lock.
    Otherwise a message of several calls takes the lock as a writer, and the others as readers.
    """

    def __init__(self, emit: Emitter):
        self.emit = emit
        messages = emit.once(Survey).messages
        self.plans = {message: plan_calls(message) for message in messages}
        self.has_lock = any(map(self._takes_several_calls, messages))
        room = max((call.buffer_bytes for plan in self.plans.values() for call in plan), default=0)
        self.buffer = emit.code.alloca(f"[{room} x i8]") if room else NULL

    def cost(self, message: Message) -> int:
        return sum(call.cost for call in self.plans[message])

    def write(self, message: Message, values: Values) -> None:
        exclusive = self._takes_several_calls(message)
        lock = Lock(self.emit, i64(0), exclusive=exclusive) if self.has_lock else None
        with lock.held() if lock else nullcontext():
            for call in self.plans[message]:
                if call.repetitions == 1:
                    self._call(call, values, i32(0))
                    continue
                with self.emit.code.count(i32(0), call.size, call.step) as first:
                    self._call(call, values, first)

    def _takes_several_calls(self, message: Message) -> bool:
        return sum(call.repetitions for call in self.plans[message]) > 1

    def _call(self, call: Call, values: Values, first: Reg) -> None:
        code, buffer = self.emit.code, self.buffer
        arguments: list[Reg] = []
        formats = [""]  # Bit n of an index into this list is the value of `choices[n]`.
        choices: list[Reg] = []
        for piece in call.pieces:
            if isinstance(piece, str):
                endings = [piece.replace("%", "%%")]
            elif isinstance(piece, Element):
                element = values.element(piece.position, code.add(first, piece.offset))
                written = piece.style.write(self.emit, element, buffer)
                arguments += written.arguments
                buffer = code.advance(buffer, piece.style.buffer_bytes)
                endings = [piece.style.format]
                if piece.style.nonfinite_format:
                    endings.append(piece.style.nonfinite_format)
                    choices.append(written.nonfinite)
            elif isinstance(piece, Ending):
                arguments.append(_separator(code, piece.shape, code.add(first, call.step)))
                endings = ["%s"]
            elif piece.text == "\0":
                arguments.append(i32(0))
                endings = ["%c"]
            else:
                arguments.append(constant_text(code, piece.text))
                endings = ["%s"]
            formats = [format + ending for ending in endings for format in formats]

        pointers = [constant_text(code, format) for format in formats]
        for choice in choices:
            pairs = zip(pointers[0::2], pointers[1::2])
            pointers = [code.select(choice, chosen, usual) for usual, chosen in pairs]
        self.emit.target.output.printf(pointers[0], arguments)


def _separator(code: Function, shape: Shape, index: Reg) -> Reg:
    """`separator` for an index that is known only at run time."""
    text = constant_text(code, ", ")
    for axis in reversed(range(len(shape))):
        period = math.prod(shape[axis:])
        ends_axis = code.icmp("eq", code.binary("urem", index, period), 0)
        text = code.select(ends_axis, constant_text(code, separator(shape, period)), text)
    return text
