"""Ops that print and that fail, and the memory through which they report to the runtime."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilekit.errors import Location
from tilekit.ir.core import Kernel, Op, Value, op
from tilekit.ir.modes import FailureKind
from tilekit.ir.ops.hardware import runs_wgmma
from tilekit.ir.ops.threads import SyncGrid
from tilekit.ir.output_formats import Conversion, Spec
from tilekit.ir.shapes import padded_shape
from tilekit.ir.types import TileType, global_pointer

STATE_SYMBOL = "tilekit_output"  # A `State`, and then the locks.
FAILURE_SYMBOL = "tilekit_output_failure"  # The record of the launch's first failure.
MAILBOX_SYMBOL = "tilekit_output_mailbox"  # The address of host memory for that record, or zero.

STATE_BYTES, LOCKS_BYTES, MAILBOX_BYTES = 64, 4096, 4096

# A record is a message's key, the block and the thread, and then the bytes of each value.
RECORD_HEADER = "<Q3i3i"
RECORD_BLOCK_OFFSET, RECORD_THREAD_OFFSET, RECORD_HEADER_BYTES = 8, 20, 32
RECORD_KEY_BYTES = RECORD_ALIGNMENT = 8


class State(NamedTuple):
    """What a kernel and the runtime tell each other, as 64-bit words in a global of the module.

    The words start as zero in a launch that tilekit's runtime does not make, as of exported code.
    A `limit` of zero means no limit.
    """

    limit: int = 0  # The bytes that the launch may spend on output.
    records: int = 0  # If set, a buffer of `limit` bytes that gets records in place of printf.
    spent: int = 0  # The bytes of output so far, including what was dropped.
    dropped_bytes: int = 0
    dropped_lines: int = 0
    failures: int = 0
    failure_reported: int = 0


class Slot(NamedTuple):
    """A value's place in a message. Each of its elements is formatted by `spec`."""

    type: TileType
    spec: str
    is_c: bool = False  # Whether `spec` is a C conversion, rather than a Python format spec.

    @property
    def is_truth(self) -> bool:
        """Whether it is a bool with no spec, which reads "True" or "False"."""
        return self.type.dtype.is_bool and not self.spec

    @property
    def format(self) -> Conversion | Spec:
        if self.is_c:
            return Conversion.parse(self.spec).reading(self.type.dtype)
        spec = Spec.parse(self.spec)
        assert spec is not None
        # Python has no hexadecimal floats, but cuTile lets an f-string ask for C's.
        hexadecimal = spec.conversion(self.type.dtype) if spec.letter in "aA" else None
        return hexadecimal or spec


@dataclass(frozen=True)
class Message:
    """Literal text with slots for run-time values, and the code that it comes from."""

    parts: tuple[str | Slot, ...]
    location: Location

    def __repr__(self) -> str:
        template = "".join(map(_template, self.parts))
        frames = (f"{frame}:{frame.column}" for frame in self.location.chain())
        return f"{template!r} at {' > '.join(frames)!r}"

    @cached_property
    def key(self) -> int:
        """The hash by which a record names this message."""
        text = repr((self, [slot.type for slot in self.slots]))
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())

    @cached_property
    def slots(self) -> list[Slot]:
        return [part for part in self.parts if isinstance(part, Slot)]

    @cached_property
    def offsets(self) -> list[int]:
        """Where each value starts in a record, and last, where the record ends."""
        offsets = [RECORD_HEADER_BYTES]
        for slot in self.slots:
            words = -(-slot.type.nbytes // RECORD_ALIGNMENT)
            offsets.append(offsets[-1] + words * RECORD_ALIGNMENT)
        return offsets

    @property
    def record_bytes(self) -> int:
        return self.offsets[-1]

    @property
    def lines(self) -> int:
        return sum(part.count("\n") for part in self.parts if isinstance(part, str))


def _template(part: str | Slot) -> str:
    if isinstance(part, Slot):
        return f"{{{'' if part.is_c else ':'}{part.spec}}}"
    return part.replace("{", "{{").replace("}", "}}")


class Report(Op):
    """An op that writes `message`, whose slots `values` fill. `block` is the block's three indices.

    In the tile language all of a block's threads run it together, and it writes once. In the
    thread language each thread that runs it writes.
    """

    block: tuple[Value, ...]
    values: tuple[Value, ...]
    message: Message

    def result_types(self) -> list[TileType]:
        given, wanted = (
            [(each.type.dtype, padded_shape(each.type.shape)) for each in items]
            for items in (self.values, self.message.slots)
        )
        self.require(given == wanted, "a value for each slot")
        return []


@op("print", foreign=True)
class Print(Report):
    """Write a message as text, or as a record if the runtime is capturing."""

    block: tuple[Value, ...]
    values: tuple[Value, ...]
    message: Message


@op("fail", foreign=True)
class Fail(Report):
    """Write a message, unless another failure came first, and trap.

    In a kernel for which `raises_failures` holds, an `Exit` follows, and the op traps only if no
    runtime waits for the launch to raise the error.
    """

    block: tuple[Value, ...]
    values: tuple[Value, ...]
    message: Message
    kind: FailureKind
    error: str | None = None  # The class that a `raise` names. See `frontend/raised.py`.


@op("failure_count", pure=True)
class FailureCount(Op):
    """A pointer to the uint64 that counts the launch's failures."""

    def result_types(self) -> list[TileType]:
        return [TileType(global_pointer)]


def raises_failures(kernel: Kernel) -> bool:
    """Whether a launch waits for the kernel and raises its failure, which then does not trap."""
    if kernel.body.find(SyncGrid):  # The other blocks would wait forever for one that has left.
        return False
    return kernel.options.debug or any(fail.kind == "view" for fail in kernel.body.find(Fail))


def posts_reports(kernel: Kernel) -> bool:
    """Whether a GPU leaves all printing to the runtime, so that the kernel calls nothing.

    A call out of the module makes ptxas wait for each wgmma before it starts the next.
    """

    def can_be_posted(op: Op) -> bool:
        if isinstance(op, Fail):
            return op.message.record_bytes <= MAILBOX_BYTES
        return isinstance(op, Print) and not kernel.options.prints_unwatched

    calls = [op for op in kernel.body.walk() if op.foreign]
    if not calls or not all(map(can_be_posted, calls)) or kernel.options.plain_launch:
        return False
    return runs_wgmma(kernel)
