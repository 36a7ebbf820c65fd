"""Writes LLVM IR as text, which is many times quicker than building `llvmlite.ir` objects."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tilekit.ir import types
from tilekit.ir.types import DType


class Reg(NamedTuple):
    """An LLVM value: a register or a literal. It formats as an operand, such as `i32 %7`."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def literal(self) -> int | None:
        """The value of an integer literal."""
        return int(self.name) if self.name.lstrip("-").isdecimal() else None


def i32(value: int) -> Reg:
    return integer("i32", value)


def i64(value: int) -> Reg:
    return integer("i64", value)


def integer(type: str, value: int) -> Reg:
    half = 1 << bit_width(type) - 1
    return Reg(type, str(value & 1 if type == "i1" else (value + half) % (2 * half) - half))


def real(type: str, value: float) -> Reg:
    """A floating-point literal. `type` must represent `value` exactly."""
    return Reg(type, "0x" + struct.pack(">d", value).hex().upper())


TRUE, FALSE = Reg("i1", "1"), Reg("i1", "0")
NULL = Reg("ptr", "null")

_TYPES = {
    types.bool_: "i1",
    types.float16: "half",
    types.float32: "float",
    types.tfloat32: "float",
    types.float64: "double",
    types.generic_pointer: "ptr",
    types.global_pointer: "ptr addrspace(1)",
    types.shared_pointer: "ptr addrspace(3)",
    types.constant_pointer: "ptr addrspace(4)",
}
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
}
_RIGHT_IDENTITY = {"mul": 1, "udiv": 1} | dict.fromkeys(
    ("add", "sub", "or", "xor", "shl", "lshr", "ashr"), 0
)


def register_type(dtype: DType) -> str:
    """How a register holds `dtype`. bfloat16 and narrower floats are held as their bits."""
    return _TYPES.get(dtype) or f"i{8 * dtype.itemsize}"


def struct_type(fields: Sequence[str]) -> str:
    return f"{{ {', '.join(fields)} }}"


def bit_width(type: str) -> int:
    if type.startswith("ptr"):
        return 64
    return _FLOAT_BITS.get(type) or int(type[1:])


class Module:
    """The declarations, globals and functions of an LLVM module."""

    def __init__(self) -> None:
        self.entities: dict[str, str] = {}

    def define(self, key: str, text: str) -> None:
        """Add top-level text, unless something was already added under `key`."""
        self.entities.setdefault(key, text)

    def __str__(self) -> str:
        return "\n".join(self.entities.values()) + "\n"


class Function:
    """The body of one LLVM function. It reuses pure instructions, and folds integer literals."""

    def __init__(self, module: Module):
        self.module = module
        self.allocas: list[str] = []
        self.lines: list[str] = []
        self.suffix = ""  # Ends every instruction; debug locations go here.
        self._count = 0
        self._available: dict[str, Reg] = {}  # Pure instructions that dominate this point.
        self._words: dict[Reg, tuple[Reg, int]] = {}  # Where each unpacked element came from.

    def body(self) -> str:
        return "\n".join(["entry:", *self.allocas, *self.lines])

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Write the body of another function, and then go on with this one."""
        saved = self.allocas, self.lines, self.suffix, self._available
        self.allocas, self.lines, self.suffix, self._available = [], [], "", {}
        yield
        self.allocas, self.lines, self.suffix, self._available = saved

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}{self.suffix}")

    def effect(self, type: str, instruction: str) -> Reg:
        """Emit an instruction whose result may differ each time."""
        result = Reg(type, self.fresh("%v"))
        self.do(f"{result.name} = {instruction}")
        return result

    def pure(self, type: str, instruction: str) -> Reg:
        """Emit an instruction that depends only on its operands, unless it is already there."""
        result = self._available.get(instruction)
        if result is None:
            result = self._available[instruction] = self.effect(type, instruction)
        return result

    def call(self, type: str, name: str, *args: Reg, pure: bool = False) -> Reg:
        """Call a function, declaring it unless the module has an entity called `name`."""
        self.module.define(name, f"declare {type} @{name}({', '.join(a.type for a in args)})")
        return self.invoke(type, f"call {type} @{name}({', '.join(map(str, args))})", pure)

    def invoke(self, type: str, instruction: str, pure: bool = False) -> Reg:
        if type == "void":
            self.do(instruction)
            return Reg("void", "")
        return self.pure(type, instruction) if pure else self.effect(type, instruction)

    # Arithmetic

    def binary(self, opcode: str, x: Reg, y: Reg | int) -> Reg:
        if isinstance(y, int):
            y = integer(x.type, y)
        if (right := y.literal) is not None:
            if _RIGHT_IDENTITY.get(opcode) == right:
                return x
            if (left := x.literal) is not None and opcode in _FOLDS:
                return integer(x.type, _FOLDS[opcode](left, right))
        elif x.name == "0" and opcode in ("add", "or", "xor"):
            return y
        if opcode in ("mul", "and") and "0" in (x.name, y.name):
            return Reg(x.type, "0")
        if opcode == "and" and TRUE in (x, y):
            return y if x == TRUE else x
        return self.pure(x.type, f"{opcode} {x}, {y.name}")

    def add(self, x: Reg, y: Reg | int) -> Reg:
        return self.binary("add", x, y)

    def mul(self, x: Reg, y: Reg | int) -> Reg:
        return self.binary("mul", x, y)

    def and_(self, x: Reg, y: Reg | int) -> Reg:
        return self.binary("and", x, y)

    def or_(self, x: Reg, y: Reg | int) -> Reg:
        return self.binary("or", x, y)

    def not_(self, x: Reg) -> Reg:
        return self.binary("xor", x, -1)

    def icmp(self, predicate: str, x: Reg, y: Reg | int) -> Reg:
        y = integer(x.type, y) if isinstance(y, int) else y
        if x == y:
            return TRUE if predicate in ("eq", "ule", "uge", "sle", "sge") else FALSE
        return self.pure("i1", f"icmp {predicate} {x}, {y.name}")

    def select(self, condition: Reg, x: Reg, y: Reg) -> Reg:
        if condition == TRUE or x == y:
            return x
        return y if condition == FALSE else self.pure(x.type, f"select {condition}, {x}, {y}")

    def convert(self, opcode: str, x: Reg, type: str) -> Reg:
        return x if x.type == type else self.pure(type, f"{opcode} {x} to {type}")

    def resize(self, x: Reg, type: str, *, signed: bool = False) -> Reg:
        """Extend or truncate an integer."""
        if (value := x.literal) is not None and value >= 0 and x.type != "i1":
            return integer(type, value)
        narrows = bit_width(type) < bit_width(x.type)
        return self.convert("trunc" if narrows else "sext" if signed else "zext", x, type)

    def bitcast(self, x: Reg, type: str) -> Reg:
        """Reinterpret a number, vector or pointer as another of the same width."""
        opcode = {
            (False, False): "bitcast",
            (True, False): "ptrtoint",
            (False, True): "inttoptr",
            (True, True): "addrspacecast",
        }[x.type.startswith("ptr"), type.startswith("ptr")]
        return self.convert(opcode, x, type)

    # Vectors and words

    def vector(self, elements: Sequence[Reg]) -> Reg:
        result = Reg(f"<{len(elements)} x {elements[0].type}>", "poison")
        for position, element in enumerate(elements):
            result = self.pure(result.type, f"insertelement {result}, {element}, i32 {position}")
        return result

    def elements(self, vector: Reg) -> list[Reg]:
        count, type = vector.type[1:-1].split(" x ")
        return [self.pure(type, f"extractelement {vector}, i32 {n}") for n in range(int(count))]

    def struct(self, fields: Sequence[Reg]) -> Reg:
        result = Reg(struct_type([field.type for field in fields]), "poison")
        for position, field in enumerate(fields):
            result = self.pure(result.type, f"insertvalue {result}, {field}, {position}")
        return result

    def fields(self, struct: Reg, types: Sequence[str]) -> list[Reg]:
        return [self.pure(type, f"extractvalue {struct}, {n}") for n, type in enumerate(types)]

    def pack(self, elements: Sequence[Reg]) -> list[Reg]:
        """The bytes of `elements` as integer words: i32 where they fill one, i64 for 64 bits."""
        if elements[0].type == "i1":
            elements = [self.resize(element, "i8") for element in elements]
        bits = bit_width(elements[0].type)
        count = min(len(elements), max(1, 32 // bits))
        type = f"i{bits * count}"
        words = []
        for start in range(0, len(elements), count):
            group = elements[start : start + count]
            word = self.word_of(group)
            if word is None or word.type != type:
                word = self.bitcast(group[0] if count == 1 else self.vector(group), type)
            words.append(word)
        return words

    def word_of(self, elements: Sequence[Reg]) -> Reg | None:
        """The word that was unpacked to these elements, if there is one."""
        word, _ = self._words.get(elements[0], (None, 0))
        unchanged = all(self._words.get(e) == (word, n) for n, e in enumerate(elements))
        return word if unchanged else None

    def unpack(self, words: Sequence[Reg], type: str) -> list[Reg]:
        """The elements of `type` in words that `pack` made."""
        if type == "i1":
            return [self.icmp("ne", byte, 0) for byte in self.unpack(words, "i8")]
        elements = []
        for word in words:
            count = bit_width(word.type) // bit_width(type)
            cast = self.bitcast(word, type if count == 1 else f"<{count} x {type}>")
            group = [cast] if count == 1 else self.elements(cast)
            self._words.update((element, (word, n)) for n, element in enumerate(group))
            elements += group
        return elements

    # Memory

    def alloca(self, type: str, align: int | None = None) -> Reg:
        slot = Reg("ptr", self.fresh("%slot"))
        alignment = f", align {align}" if align else ""
        self.allocas.append(f"  {slot.name} = alloca {type}{alignment}")
        return slot

    def variable(self, initial: Reg) -> Variable:
        variable = Variable(self, initial.type)
        variable.set(initial)
        return variable

    def advance(self, pointer: Reg, distance: Reg | int) -> Reg:
        """The address `distance` bytes past `pointer`."""
        distance = i64(distance) if isinstance(distance, int) else distance
        if distance.literal == 0:
            return pointer
        return self.pure(pointer.type, f"getelementptr i8, {pointer}, {distance}")

    def load(self, type: str, pointer: Reg, align: int | None = None) -> Reg:
        return self.effect(type, f"load {type}, {pointer}" + (f", align {align}" if align else ""))

    def store(self, value: Reg, pointer: Reg, align: int | None = None) -> None:
        self.do(f"store {value}, {pointer}" + (f", align {align}" if align else ""))

    # Control flow

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: Reg, then: str, otherwise: str) -> None:
        self.do(f"br {condition}, label %{then}, label %{otherwise}")

    def leave(self, terminator: str) -> None:
        """End the block early. What is emitted next is unreachable."""
        self.do(terminator)
        self.begin(self.fresh("dead"))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Enclose code that does not dominate what follows it."""
        known = len(self._available)
        yield
        while len(self._available) > known:
            self._available.popitem()

    @contextmanager
    def when(self, condition: Reg) -> Iterator[None]:
        if condition == TRUE:
            yield
            return
        then, done = self.fresh("then"), self.fresh("done")
        self.branch(condition, then, done)
        self.begin(then)
        with self.scope():
            yield
        self.jump(done)
        self.begin(done)

    @contextmanager
    def forever(self) -> Iterator[Callable[[Reg], None]]:
        """Emit a loop. Yields `stay_while(condition)`, which emits the test that leaves it."""
        head, done = self.fresh("loop"), self.fresh("done")

        def stay_while(condition: Reg) -> None:
            self.branch(condition, onward := self.fresh("body"), done)
            self.begin(onward)

        self.jump(head)
        self.begin(head)
        with self.scope():
            yield stay_while
        self.jump(head)
        self.begin(done)

    @contextmanager
    def count(self, start: Reg, stop: Reg | int, step: Reg | int = 1) -> Iterator[Reg]:
        """Loop over a signed range with a positive step."""
        counter = self.variable(start)
        with self.forever() as stay_while:
            index = counter.get()
            stay_while(self.icmp("slt", index, stop))
            yield index
            counter.set(self.add(index, step))


class Variable:
    """A mutable value in a stack slot, which LLVM turns back into registers."""

    def __init__(self, function: Function, type: str):
        self.function, self.type, self.slot = function, type, function.alloca(type)

    def get(self) -> Reg:
        return self.function.load(self.type, self.slot)

    def set(self, value: Reg) -> None:
        self.function.store(value, self.slot)
