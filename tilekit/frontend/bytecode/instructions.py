"""The small instruction set into which every CPython release's bytecode is decoded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from dis import Positions
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple


class Opcode(StrEnum):
    """Each of the first group names the method of `Machine` that performs it."""

    NOTHING = auto()
    CONSTANT = auto()
    POP = auto()
    COPY = auto()
    SWAP = auto()
    LOAD = auto()
    STORE = auto()
    DELETE = auto()
    SET_ASIDE = auto()
    MAKE_CELL = auto()
    LOAD_CELL = auto()
    STORE_CELL = auto()
    LOAD_GLOBAL = auto()
    ATTRIBUTE = auto()
    APPLY = auto()
    COLLECT = auto()
    UNPACK = auto()
    FORMAT = auto()
    MAKE_FUNCTION = auto()
    CALL = auto()
    CALL_UNPACKED = auto()

    # These end a basic block.
    BRANCH = auto()  # Pop, and go to the first successor if that is true.
    FOR = auto()  # Push the next item and go to the first successor, or pop the iterator.
    YIELD = auto()
    RETURN = auto()
    RAISE = auto()
    REFUSE = auto()  # Its argument names a construct that kernels cannot use.


FINAL = frozenset({Opcode.RETURN, Opcode.RAISE, Opcode.REFUSE})
CONTROL = FINAL | {Opcode.BRANCH, Opcode.FOR, Opcode.YIELD}


class Marker(Enum):
    NULL = "NULL"  # A call has two stack entries for its callee. This fills the unused one.
    UNBOUND = "UNBOUND"


NULL, UNBOUND = Marker.NULL, Marker.UNBOUND


class Application(NamedTuple):
    """Pop `operands` values and call `function`. COLLECT first passes the entry at `depth`."""

    function: Callable[..., Any]
    operands: int
    depth: int = 0


class CallShape(NamedTuple):
    arguments: int
    keywords: tuple[str, ...] = ()  # The names of the last arguments.


class Unpacking(NamedTuple):
    before: int
    after: int | None = None  # The targets that follow a starred one, if there is one.


class Formatting(NamedTuple):
    conversion: Callable[[Any], str] | None
    has_spec: bool
    literal_spec: bool


@dataclass(eq=False, slots=True, repr=False)
class Instruction:
    opcode: Opcode
    argument: Any
    span: Positions
    offset: int
    successors: list[Instruction] = field(default_factory=list)
