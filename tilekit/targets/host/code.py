"""A kernel's function on the CPU target."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tilekit.codegen.llvm import FALSE, TRUE, Function, Module, Reg, bit_width, i32, register_type
from tilekit.errors import Location
from tilekit.ir.types import global_pointer, shared_pointer
from tilekit.targets.host.native.routine import MACHINE, Record, address_of, symbol
from tilekit.targets.host.sites import RECURSION, Request, Site
from tilekit.targets.host.state import Block, Machine, Thread

# The kernel's only parameter: whether just to report its frame size.
MEASURING = Reg("i1", "%measuring")

_GLOBAL, _SHARED = register_type(global_pointer), register_type(shared_pointer)
_LONGEST_BLOCK = 256  # In instructions. LLVM's time for a basic block is quadratic or worse.


def size_of(type: str) -> int:
    if type.startswith("<"):
        count, element = type[1:-1].split(" x ")
        return int(count) * size_of(element)
    return math.ceil(bit_width(type) / 8)


class HostFunction(Function):
    """Checks every load and store of global or shared memory, and can call on the emulator."""

    def __init__(self, module: Module, locate: Callable[[], Location | None]):
        super().__init__(module)
        self.sites: list[Site] = []
        self.origins: dict[Reg, Reg] = {}  # The argument whose array a pointer must stay in.
        self._locate = locate
        self._labels: set[str] = set()
        self._block_start = 0
        self._internal: set[Reg] = set()
        self._site_numbers: dict[tuple[str, str | None, Location | None], Reg] = {}
        module.define(MACHINE.name, f"{MACHINE.name} = external global i8")
        self.machine = Record(self, Machine, MACHINE)
        self._report_frame_size()
        self._find_thread()

    def _find_thread(self) -> None:
        self.thread = Record(self, Thread, self.machine["current"])
        self.block = Record(self, Block, self.thread["block"])

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        saved = self.thread, self.block, self._block_start
        with super().set_aside():
            self._block_start = 0
            self._find_thread()
            self.run("check_stack", self.site(RECURSION))
            yield
        self.thread, self.block, self._block_start = saved

    def _report_frame_size(self) -> None:
        """Threads get stacks to fit, and only LLVM knows how large the frame will be."""
        with self.when(MEASURING):
            top = self.call("ptr", "llvm.frameaddress.p0", i32(0))
            bottom = self.call("ptr", "llvm.stacksave.p0")
            ends = self.bitcast(top, "i64"), self.bitcast(bottom, "i64")
            self.machine["frame_bytes"] = self.binary("sub", *ends)
            self.leave("ret void")

    def site(self, action: str, details: str | None = None) -> Reg:
        """A number by which errors can say what a thread was doing, and on which line."""
        key = action, details, self._locate()
        if key not in self._site_numbers:
            self._site_numbers[key] = self.distinct_site(action, details)
        return self._site_numbers[key]

    def distinct_site(self, action: str, details: Any = None) -> Reg:
        self.sites.append(Site(action, self._locate(), details))
        return i32(len(self.sites) - 1)

    def do(self, instruction: str) -> None:
        if len(self.lines) - self._block_start > _LONGEST_BLOCK:
            super().do(f"br label %{(label := self.fresh('more'))}")
            self.begin(label)
        super().do(instruction)

    def begin(self, label: str) -> None:
        self._labels.add(label)
        self._block_start = len(self.lines)
        super().begin(label)

    def jump(self, label: str) -> None:
        self._count_back_edge(label)
        super().jump(label)

    def branch(self, condition: Reg, then: str, otherwise: str) -> None:
        self._count_back_edge(then, otherwise)
        super().branch(condition, then, otherwise)

    def _count_back_edge(self, *targets: str) -> None:
        if self._labels.intersection(targets):
            self.run("count_iteration")

    def is_internal(self, pointer: Reg) -> bool:
        """Whether `pointer` leads into one of the module's globals, which no launch lists."""
        return pointer.name.startswith("@") or pointer in self._internal

    def advance(self, pointer: Reg, distance: Reg | int) -> Reg:
        result = super().advance(pointer, distance)
        if self.is_internal(pointer):
            self._internal.add(result)
        if pointer in self.origins:
            self.origins[result] = self.origins[pointer]
        return result

    def check_origin(self, pointer: Reg, mask: Reg, site: Reg) -> None:
        """Where it is known which argument `pointer` came from, check that it is in that array."""
        if pointer in self.origins:
            self.run("check_origin", pointer, mask, self.origins[pointer], site)

    def load(self, type: str, pointer: Reg, align: int | None = None) -> Reg:
        self._check(type, pointer, align, writes=FALSE)
        return super().load(type, pointer, align)

    def load_once(self, type: str, pointer: Reg) -> Reg:
        """Load a value that is fixed while the thread runs, so one load serves all uses."""
        return self.pure(type, f"load {type}, {pointer}")

    def store(self, value: Reg, pointer: Reg, align: int | None = None) -> None:
        self._check(value.type, pointer, align, writes=TRUE)
        super().store(value, pointer, align)

    def _check(self, type: str, pointer: Reg, align: int | None, writes: Reg) -> None:
        if pointer.type not in (_GLOBAL, _SHARED) or self.is_internal(pointer):
            return
        size, site = size_of(type), self.site("a store" if writes == TRUE else "a load")
        access = pointer, i32(size), i32(align or size), site, writes
        if pointer.type == _GLOBAL:
            self.check_origin(pointer, TRUE, site)
            self.run("check_global", *access, returns="ptr")
        else:
            self.run("access_shared", *access)

    def run(self, routine: str, *args: Reg, returns: str = "void") -> Reg:
        """Call a native routine."""
        return self.call(returns, symbol(routine), *args)

    def abandon_launch(self) -> None:
        """End the whole launch here, without an error."""
        self.run("abandon_launch")

    def routine(self, name: str) -> Reg:
        """The address of a native operation on a warp."""
        self.module.define(symbol(name), f"declare void @{symbol(name)}(ptr, i32)")
        return address_of(name)

    def put(self, operands: Sequence[Reg], first: int = 0) -> None:
        """Leave operands in the thread's register slots."""
        for number, operand in enumerate(operands, first):
            self.store(operand, self._slot(number))

    def take(self, types: Sequence[str], first: int = 0) -> list[Reg]:
        """Collect results from the thread's register slots."""
        return [self.load(type, self._slot(number)) for number, type in enumerate(types, first)]

    def _slot(self, number: int) -> Reg:
        return self.advance(self.thread.pointer, Thread.registers.offset + 8 * number)

    def request(
        self,
        action: Request,
        details: Any = None,
        operands: Sequence[Reg] = (),
        result_types: Sequence[str] = (),
        *,
        as_warp: bool = False,
    ) -> list[Reg]:
        """Have Python perform `action`, for each thread or once for each warp."""
        site = self.distinct_site(action, details)
        self.put(operands)
        if as_warp:
            self.run("converge", self.routine("request_for_warp"), site)
        else:
            self.run("request", site)
        return self.take(result_types)
