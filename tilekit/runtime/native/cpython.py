"""Writes functions on CPython's C API in LLVM IR, and makes built-in functions of them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tilekit.codegen.llvm import NULL, Function, Module, Reg, i64
from tilekit.targets.host.toolchain import LinkedObject

WORD = 8

# What the C API's macros read. Taking the offsets from the classes suits every build of CPython.
_TYPE_OFFSET = object.__basicsize__ - WORD
_SIZE_OFFSET = object.__basicsize__
_ITEMS_OFFSET = tuple.__basicsize__
_BYTES_OFFSET = bytes.__basicsize__ - 1  # The size includes the final zero.
_METH_FASTCALL_WITH_KEYWORDS = 0x82


class NativeFunction(Function):
    """An LLVM function that calls CPython. Its parameters are `self.parameters`."""

    def __init__(self, module: Module, name: str, result: str, parameter_types: Sequence[str]):
        super().__init__(module)
        self.name, self.result = name, result
        self.parameters = [Reg(type, f"%p{n}") for n, type in enumerate(parameter_types)]
        module.entities[name] = ""  # So that a call to the function does not declare it.

    def finish(self, value: Reg) -> None:
        self.do(f"ret {value}")
        heading = f"define {self.result} @{self.name}({', '.join(map(str, self.parameters))})"
        self.module.entities[self.name] = f"{heading} {{\n{self.body()}\n}}"

    def return_if(self, condition: Reg, value: Reg) -> None:
        with self.when(condition):
            self.leave(f"ret {value}")

    def call_pointer(self, type: str, pointer: Reg, *args: Reg) -> Reg:
        return self.invoke(type, f"call {type} {pointer.name}({', '.join(map(str, args))})")

    def word(self, array: Reg, index: Reg | int, type: str = "i64") -> Reg:
        """An entry of an array of eight-byte words."""
        return self.load(type, self.word_address(array, index))

    def word_address(self, array: Reg, index: Reg | int) -> Reg:
        return self.advance(array, self.mul(i64(index) if isinstance(index, int) else index, WORD))

    def is_null(self, pointer: Reg) -> Reg:
        return self.icmp("eq", pointer, NULL)

    def has_error(self) -> Reg:
        return self.icmp("ne", self.call("ptr", "PyErr_Occurred"), NULL)

    def type_of(self, object: Reg) -> Reg:
        return self.load("ptr", self.advance(object, _TYPE_OFFSET))

    def size(self, sequence: Reg) -> Reg:
        """The length of a tuple or of a bytes object."""
        return self.load("i64", self.advance(sequence, _SIZE_OFFSET))

    def item(self, sequence: Reg, index: Reg | int) -> Reg:
        """A borrowed reference to an item of a tuple."""
        return self.word(self.advance(sequence, _ITEMS_OFFSET), index, "ptr")

    def unpacked(self, sequence: Reg, names: Sequence[str]) -> dict[str, Reg]:
        """The fields of a named tuple."""
        return {name: self.item(sequence, index) for index, name in enumerate(names)}

    def data(self, contents: Reg) -> Reg:
        """The first byte of a bytes object."""
        return self.advance(contents, _BYTES_OFFSET)

    def imported(self, name: str) -> Reg:
        """The address of a variable of CPython's, such as `PyLong_Type`."""
        self.module.define(name, f"@{name} = external global i8")
        return Reg("ptr", f"@{name}")

    def release(self, object: Reg) -> None:
        self.call("void", "Py_DecRef", object)

    @contextmanager
    def each_record(self, table: Reg, width: int) -> Iterator[list[Reg]]:
        """Loop over a bytes object that holds records of `width` words."""
        words, size = self.data(table), self.size(table)
        with self.count(i64(0), size, width * WORD) as offset:
            yield [self.word(self.advance(words, offset), column) for column in range(width)]


class _MethodDefinition(ctypes.Structure):
    """`PyMethodDef`."""

    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def begin_builtin(module: Module, name: str, count: int) -> tuple[NativeFunction, list[Reg]]:
    """Start a built-in function, and give its first `count` arguments, which it does not check.

    Its parameters are `self`, the array of arguments, how many are positional, and the keywords.
    """
    code = NativeFunction(module, name, "ptr", ["ptr", "ptr", "i64", "ptr"])
    return code, [code.word(code.parameters[1], index, "ptr") for index in range(count)]


def load_builtins(
    code: bytes, names: Sequence[str], imports: Mapping[str, int] | None = None
) -> list[Callable[..., Any]]:
    """Link object code, which finds `imports` and CPython's own symbols by their names."""
    linked = LinkedObject(code, names[0], imports)
    builtins = []
    for name in names:
        address = linked.address(name)
        definition = _MethodDefinition(name.encode(), address, _METH_FASTCALL_WITH_KEYWORDS)
        # The function keeps its `self` alive, and so its own code and definition.
        builtins.append(_new_builtin(ctypes.addressof(definition), (linked, definition), None))
    return builtins
