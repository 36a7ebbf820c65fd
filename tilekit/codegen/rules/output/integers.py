"""Formats integers on the device, for the Python specs that C has no conversion for."""

from __future__ import annotations

from tilekit.codegen.elementwise.routines import call_routine
from tilekit.codegen.llvm import Function, Reg, i32, i64, integer
from tilekit.codegen.strings import encoded
from tilekit.ir.output_formats import CODE_POINTS, REPLACEMENT_CHARACTER, SURROGATES, Spec

_BASES = {"b": 2, "o": 8, "d": 10, "x": 16, "X": 16, "c": 10}
_SIGN_AND_PREFIX_BYTES = 3


def buffer_bytes(spec: Spec) -> int:
    """The room that the text of any integer needs, with its terminator."""
    return _room_before(spec) + (_padding_bytes(spec) if spec.align in "<^" else 0) + 1


def _room_before(spec: Spec) -> int:
    """The room for the number and the padding on its left."""
    digits = len(format(2**64 - 1, spec.grouping + spec.letter.replace("c", "d")))
    return _padding_bytes(spec) + _SIGN_AND_PREFIX_BYTES + digits


def _padding_bytes(spec: Spec) -> int:
    return spec.width * len(encoded(spec.fill))


def format_integer(code: Function, spec: Spec, magnitude: Reg, negative: Reg, buffer: Reg) -> Reg:
    """Write a C string somewhere in `buffer`, and give a pointer to it. `magnitude` is an i64."""

    def build(body: Function, *parameters: Reg) -> Reg:
        return _Formatter(body, spec, *parameters).write()

    name = f"format_{encoded(str(spec)).hex()}"
    return call_routine(code, name, "noinline", [magnitude, negative, buffer], build, pure=False)


class _Formatter:
    """The function for one spec. Its text grows leftwards from the last digit."""

    def __init__(self, code: Function, spec: Spec, magnitude: Reg, negative: Reg, buffer: Reg):
        self.code, self.spec = code, spec
        self.magnitude, self.negative = magnitude, negative
        middle = code.advance(buffer, _room_before(spec))
        self.start, self.end = code.variable(middle), code.variable(middle)

    def write(self) -> Reg:
        """Write the whole text, and give its start."""
        code, spec = self.code, self.spec
        prefix = f"0{spec.letter}" if spec.alternate and spec.letter != "d" else ""
        plus = spec.sign.replace("-", "")
        sign_length = code.select(self.negative, i32(1), i32(len(plus)))
        room = code.binary("sub", i32(spec.width - len(prefix)), sign_length)
        length = self.character() if spec.letter == "c" else self.digits(room)
        padding = code.binary("sub", room, length)

        if spec.align == "=":
            self.pad_left(padding)
        self.prepend_text(prefix)
        with code.when(code.icmp("ne", sign_length, 0)):
            self.prepend(code.select(self.negative, i32(ord("-")), i32(ord(plus or "-"))))
        if spec.align == ">":
            self.pad_left(padding)
        elif spec.align == "<":
            self.pad_right(padding)
        elif spec.align == "^":
            half = code.binary("sdiv", padding, 2)
            self.pad_left(half)
            self.pad_right(code.binary("sub", padding, half))
        self.append_text("\0")
        return self.start.get()

    def digits(self, room: Reg) -> Reg:
        """Write the digits and their separators, and give their count."""
        code, spec = self.code, self.spec
        base = _BASES[spec.letter]
        group = 3 if base == 10 else 4
        # Python groups the zeros of zero padding as if they were digits.
        least = room if (spec.fill, spec.align) == ("0", "=") else i32(0)
        rest, length = code.variable(self.magnitude), code.variable(i32(0))
        with code.forever() as stay_while:
            if spec.grouping:
                place = code.binary("urem", length.get(), group + 1)
                with code.when(code.icmp("eq", place, group)):
                    self.prepend_text(spec.grouping)
                    length.set(code.add(length.get(), 1))
            digit = code.resize(code.binary("urem", rest.get(), base), "i32")
            ten = ord("A" if spec.letter == "X" else "a")
            origin = code.select(code.icmp("ult", digit, 10), i32(ord("0")), i32(ten - 10))
            self.prepend(code.add(digit, origin))
            length.set(code.add(length.get(), 1))
            rest.set(code.binary("udiv", rest.get(), base))
            unfinished = code.icmp("ne", rest.get(), 0)
            stay_while(code.or_(unfinished, code.icmp("slt", length.get(), least)))
        return length.get()

    def character(self) -> Reg:
        """Write the magnitude as a code point in UTF-8. It counts as one character."""
        code = self.code
        outside = code.not_(self.magnitude_in(CODE_POINTS))
        invalid = code.or_(outside, self.magnitude_in(SURROGATES))
        point = code.select(invalid, i64(REPLACEMENT_CHARACTER), self.magnitude)
        # Each continuation byte takes six bits, and leaves less room in the leading byte.
        rest, marker = code.variable(code.resize(point, "i32")), code.variable(i32(0))
        for least, leading in ((0x80, 0xC0), (0x800, 0xE0), (0x10000, 0xF0)):
            with code.when(code.icmp("uge", point, least)):
                self.prepend(code.add(code.and_(rest.get(), 0x3F), 0x80))
                rest.set(code.binary("lshr", rest.get(), 6))
                marker.set(i32(leading))
        self.prepend(code.add(rest.get(), marker.get()))
        return i32(1)

    def magnitude_in(self, numbers: range) -> Reg:
        distance = self.code.binary("sub", self.magnitude, numbers.start)
        return self.code.icmp("ult", distance, len(numbers))

    def pad_left(self, count: Reg) -> None:
        with self.code.count(i32(0), count):
            self.prepend_text(self.spec.fill)

    def pad_right(self, count: Reg) -> None:
        with self.code.count(i32(0), count):
            self.append_text(self.spec.fill)

    def prepend(self, byte: Reg) -> None:
        self.start.set(self.code.advance(self.start.get(), -1))
        self.code.store(self.code.resize(byte, "i8"), self.start.get())

    def prepend_text(self, text: str) -> None:
        for byte in reversed(encoded(text)):
            self.prepend(i32(byte))

    def append_text(self, text: str) -> None:
        for byte in encoded(text):
            self.code.store(integer("i8", byte), self.end.get())
            self.end.set(self.code.advance(self.end.get(), 1))
