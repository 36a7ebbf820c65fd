"""Writes the native routines that kernels call, as LLVM IR."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tilekit.codegen.llvm import FALSE, Function, Module, Reg, i32, i64
from tilekit.targets.host.state import Block, Event, Machine, Thread


def symbol(name: str) -> str:
    """A routine's symbol. The prefix avoids clashes with the process's own, such as `poll`."""
    return f"tilekit.{name}"


def address_of(name: str) -> Reg:
    return Reg("ptr", f"@{symbol(name)}")


MACHINE = address_of("machine")

_SCALARS = {ctypes.c_int32: "i32", ctypes.c_int64: "i64", ctypes.c_void_p: "ptr"}
_ROUTINES: list[tuple[Callable[..., Reg | None], tuple[str, ...]]] = []


class Record:
    """A ctypes structure at a run-time address. `record["ntid", 1]` loads or stores a field."""

    def __init__(self, code: Function, layout: type[ctypes.Structure], pointer: Reg):
        self.code, self.layout, self.pointer = code, layout, pointer

    def at(self, index: Reg | int) -> Record:
        """The record `index` places on, in an array that starts here."""
        return Record(self.code, self.layout, self._step(self.pointer, index, self.layout))

    def address(self, name: str, index: Reg | int | None = None) -> Reg:
        start = self.code.advance(self.pointer, getattr(self.layout, name).offset)
        return start if index is None else self._step(start, index, self._element(name))

    def __getitem__(self, field: Any) -> Reg:
        name, index = (field, None) if isinstance(field, str) else field
        return self.code.load(_SCALARS[self._element(name)], self.address(name, index))

    def __setitem__(self, field: Any, value: Reg | int) -> None:
        name, index = (field, None) if isinstance(field, str) else field
        if isinstance(value, int):
            value = Reg(_SCALARS[self._element(name)], str(int(value)))
        self.code.store(value, self.address(name, index))

    def increase(self, name: str, amount: int) -> None:
        self[name] = self.code.add(self[name], amount)

    def _element(self, name: str) -> Any:
        type = next(field[1] for field in self.layout._fields_ if field[0] == name)
        return type._type_ if issubclass(type, ctypes.Array) else type

    def _step(self, pointer: Reg, index: Reg | int, element: Any) -> Reg:
        index = i64(index) if isinstance(index, int) else self.code.resize(index, "i64")
        return self.code.advance(pointer, self.code.mul(index, ctypes.sizeof(element)))


class Routine(Function):
    """The body of one native routine."""

    def __init__(self, module: Module):
        super().__init__(module)
        self.machine = Record(self, Machine, MACHINE)

    def current(self) -> Record:
        return Record(self, Thread, self.machine["current"])

    def block_of(self, thread: Record) -> Record:
        return Record(self, Block, thread["block"])

    def shared_pointer(self, address: Reg) -> Reg:
        return self.advance(self.block_of(self.current())["shared"], self.resize(address, "i64"))

    def run(self, routine: str | Reg, *args: Reg | int, returns: str = "void") -> Reg:
        """Call another routine, or one through a pointer. Python integers are passed as i32."""
        operands = ", ".join(str(i32(int(a)) if isinstance(a, int) else a) for a in args)
        callee = address_of(routine) if isinstance(routine, str) else routine
        return self.invoke(returns, f"call {returns} {callee.name}({operands})")

    def equal(self, x: Reg, y: Reg | int) -> Reg:
        return self.icmp("eq", x, y)

    def has_bit(self, mask: Reg, position: Reg) -> Reg:
        return self.resize(self.binary("lshr", mask, position), "i1")

    def fill(self, pointer: Reg, byte: int, size: Reg) -> None:
        self.call("void", "llvm.memset.p0.i32", pointer, Reg("i8", str(byte)), size, FALSE)

    def copy(self, target: Reg, source: Reg, size: Reg) -> None:
        self.call("void", "llvm.memcpy.p0.p0.i32", target, source, size, FALSE)

    @contextmanager
    def each(self, count: Reg | int) -> Iterator[Reg]:
        with self.count(i32(0), count) as index:
            yield index

    def return_if(self, condition: Reg, value: Reg | None = None) -> None:
        with self.when(condition):
            self.leave(f"ret {value or 'void'}")

    def fault_if(self, condition: Reg, event: Event, value: Reg, detail: Reg | int = 0) -> None:
        """End the launch if `condition` holds. The error is made from `value` and `detail`."""
        with self.when(condition):
            wide = self.bitcast(value, "i64") if value.type == "ptr" else self.resize(value, "i64")
            self.run("fault", event, wide, detail)
            self.leave("unreachable")


def routine(*parameters: str) -> Callable[[Callable[..., Reg | None]], None]:
    """Declare a native routine. The function emits its body, and gives what it returns."""
    return lambda emit: _ROUTINES.append((emit, parameters))


def routine_names() -> list[str]:
    return [emit.__name__ for emit, _ in _ROUTINES]


def define_routines(module: Module) -> None:
    for emit, types in _ROUTINES:
        names = list(inspect.signature(emit).parameters)[1:]
        parameters = [Reg(type, f"%{name}") for type, name in zip(types, names, strict=True)]
        code = Routine(module)
        result = emit(code, *parameters)
        code.do(f"ret {result or 'void'}")
        head = f"{result.type if result else 'void'} {address_of(emit.__name__).name}"
        signature = ", ".join(map(str, parameters))
        module.define(emit.__name__, f"define {head}({signature}) nounwind {{\n{code.body()}\n}}")
