"""The globals that printing adds to a module: constant text, the runtime's state, and locks."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from tilekit.codegen.emitter import Emitter
from tilekit.codegen.llvm import Function, Reg, i32, i64, register_type
from tilekit.codegen.strings import encoded, quoted
from tilekit.ir.ops.output import LOCKS_BYTES, STATE_BYTES, STATE_SYMBOL, State
from tilekit.ir.types import global_pointer

GLOBAL_POINTER = register_type(global_pointer)
_WORD_BYTES = 8
_LOCK_BYTES = 2 * _WORD_BYTES
LOCK_COUNT = LOCKS_BYTES // _LOCK_BYTES

_WRITER, _READER = 1, 1 << 32  # A lock counts writers in the low 32 bits, and readers above.
_NANOSECONDS_FOR_EACH_WRITER = 512
_MOST_WRITERS_SLEPT_FOR = 1024


def constant_text(code: Function, text: str) -> Reg:
    """A generic pointer to `text` as a C string."""
    terminated = text + "\0"
    data = encoded(terminated)
    name = f"tilekit_text_{hashlib.blake2b(data, digest_size=8).hexdigest()}"
    definition = f"private addrspace(1) constant [{len(data)} x i8] c{quoted(terminated)}"
    code.module.define(name, f"@{name} = {definition}")
    return code.bitcast(Reg(GLOBAL_POINTER, f"@{name}"), "ptr")


def zeroed_global(emit: Emitter, name: str, size: int) -> Reg:
    """A pointer to `size` bytes that start as zeros when the module is loaded."""
    # Exported kernels may be linked together, and no runtime looks their symbols up.
    linkage = "internal " if emit.kernel.options.plain_launch else ""
    definition = f"{linkage}addrspace(1) global [{size} x i8] zeroinitializer, align 16"
    emit.code.module.define(name, f"@{name} = {definition}")
    return Reg(GLOBAL_POINTER, f"@{name}")


class Counter:
    """A 64-bit word that threads share. Its accesses are atomic, and order nothing else."""

    def __init__(self, code: Function, pointer: Reg):
        self.code, self.pointer = code, pointer

    def get(self) -> Reg:
        return self.code.effect("i64", f"load atomic i64, {self.pointer} monotonic, align 8")

    def add(self, amount: Reg) -> Reg:
        """Gives the earlier value."""
        return self.code.effect("i64", f"atomicrmw add {self.pointer}, {amount} monotonic")


def state_word(emit: Emitter, field: str) -> Counter:
    """One field of the module's `State`."""
    return Counter(emit.code, _in_state(emit, State._fields.index(field) * _WORD_BYTES))


def _in_state(emit: Emitter, offset: int) -> Reg:
    return emit.code.advance(zeroed_global(emit, STATE_SYMBOL, STATE_BYTES + LOCKS_BYTES), offset)


class Lock:
    """A fair readers-writer lock, made of a count of requests and a count of completions.

    A writer waits for everyone who asked before it, and a reader only for the writers among them.
    Only running threads ask, and they are served in order, so the wait always ends.
    """

    def __init__(self, emit: Emitter, number: Reg, *, exclusive: bool = True):
        self.emit, self.exclusive = emit, exclusive
        self.unit = i64(_WRITER if exclusive else _READER)
        code = emit.code
        lock = code.advance(_in_state(emit, STATE_BYTES), code.mul(number, _LOCK_BYTES))
        self.requests = Counter(code, lock)
        self.completions = Counter(code, code.advance(lock, _WORD_BYTES))

    def acquire(self) -> None:
        code = self.emit.code
        ticket = self.requests.add(self.unit)
        with code.forever() as stay_while:
            ahead = code.binary("sub", ticket, self.completions.get())
            writers = code.resize(ahead, "i32")
            stay_while(code.icmp("ne", ahead if self.exclusive else writers, 0))
            # Sleep longer further back in the queue, so that polling does not slow the holder.
            few = code.icmp("ult", writers, _MOST_WRITERS_SLEPT_FOR)
            turns = code.select(few, code.add(writers, 1), i32(_MOST_WRITERS_SLEPT_FOR))
            self.emit.target.output.pause(code.mul(turns, _NANOSECONDS_FOR_EACH_WRITER))
        code.do("fence acq_rel")

    def release(self) -> None:
        self.emit.code.do("fence acq_rel")
        self.completions.add(self.unit)

    @contextmanager
    def held(self) -> Iterator[None]:
        self.acquire()
        yield
        self.release()
