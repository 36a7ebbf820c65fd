"""What a launch needs from the place where it runs, a GPU or the host."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from tilekit.programs.program import Program
from tilekit.runtime.arguments.array_view import ArrayView
from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.launch.configuration import Configuration

SLOT_BYTES = 8


class Executable(ABC):
    """A program that has been loaded."""

    def __init__(self, program: Program):
        self.program = program
        self.variables: dict[Any, int] = {}  # The address of each device variable that it uses.

    @abstractmethod
    def symbol_address(self, name: str) -> int:
        """The address of one of the module's global variables."""

    @abstractmethod
    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        """How many blocks of this size can run at once."""


class Site(ABC):
    """One launch's memory and stream."""

    executable: Executable
    on_gpu: bool
    device: Device | None = None  # Its context is current.
    stream: int = 0

    @abstractmethod
    def allocate(self, size: int) -> int:
        """The address of uninitialized memory that lasts as long as the launch."""

    @abstractmethod
    def write(self, address: int, data: bytes) -> None: ...

    @abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Wait for the stream, and then read."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def in_graph_capture(self) -> bool: ...

    @abstractmethod
    def place(self, views: Sequence[ArrayView]) -> Mapping[ArrayView, int]:
        """Make arrays reachable, and give the address at which the kernel finds each."""

    @abstractmethod
    def place_table(self, contents: bytes) -> int:
        """The address of a list's table, which the kernel only reads."""

    @abstractmethod
    def start(self, configuration: Configuration, values: Mapping[str, int]) -> None:
        """Launch, with the bits of each parameter given by name."""

    @abstractmethod
    def collect(self, written: Sequence[ArrayView]) -> None:
        """Hand the kernel's results to the owners of the arrays."""

    def symbol_address(self, name: str) -> int:
        return self.executable.symbol_address(name)


def pack_slots(numbers: Sequence[int]) -> bytes:
    """Little-endian slots of eight bytes. A narrower parameter is at the start of its slot."""
    return b"".join((number % (1 << 64)).to_bytes(SLOT_BYTES, "little") for number in numbers)


def pack_parameters(program: Program, grid: Sequence[int], values: Mapping[str, int]) -> bytes:
    """A slot for each parameter, and then for each axis of a persistent kernel's grid."""
    numbers = [values[name] for name in program.parameters]
    return pack_slots([*numbers, *grid] if program.persistent else numbers)
