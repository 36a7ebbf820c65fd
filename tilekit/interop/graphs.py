"""What a framework needs to put a launch in its graph: a number for it, and what it writes."""

from __future__ import annotations

import hashlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

from tilekit.ir.types import Shape
from tilekit.runtime.arguments.array_view import ArrayView, row_major_strides
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.dispatcher import Dispatcher
from tilekit.signature.dtypes import find_dtype
from tilekit.usage_errors import LaunchError, UsageTypeError

T = TypeVar("T")

_STAND_IN_SPACING = 1 << 44  # More bytes than any array has.


class Registry(Generic[T]):
    """Numbers things for good, since a framework does not say when it drops a graph.

    A graph may be saved and run elsewhere, where a mere count would stand for some other kernel.
    So a number is a digest of what it stands for, which also suits the frameworks' disk caches.
    """

    def __init__(self, hint: str) -> None:
        self._entries: dict[int, T] = {}
        self._numbers: dict[Hashable, int] = {}
        self._lock = threading.Lock()
        self._hint = hint  # The hint of the error for a number that this process does not know.

    def number(self, key: Hashable, entry: T, description: object) -> int:
        """The `repr` of `description` says what the entry does, in any process."""
        with self._lock:
            if key not in self._numbers:
                number = int.from_bytes(hashlib.sha256(ascii(description).encode()).digest()[:7])
                while number in self._entries:
                    number += 1
                self._numbers[key], self._entries[number] = number, entry
            return self._numbers[key]

    def __getitem__(self, number: int) -> T:
        if number not in self._entries:
            message = "this graph launches a kernel that was traced in another process"
            raise LaunchError(message, hint=self._hint)
        return self._entries[number]


class Choosing(ABC):
    """A kernel that chooses among variants of itself when it is launched."""

    __slots__ = ()

    @abstractmethod
    def dispatch_bound(self, stream: Any, shape: tuple[Any, ...], args: Sequence[Any]) -> None:
        """Launch on a tuple of arguments."""

    @abstractmethod
    def dispatch_among(self, grids: Sequence[Any], args: Sequence[Any]) -> None:
        """Launch on the current stream, with one grid given for each variant."""


class Tuned(Choosing):
    """A choosing kernel whose variants are known beforehand."""

    __slots__ = ()

    @abstractmethod
    def bind(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """One argument for each parameter that the variants do not set."""

    @abstractmethod
    def variants(self, args: Sequence[Any]) -> list[tuple[Dispatcher, dict[str, Any]]]:
        """Each variant with all its arguments by name, given what `bind` gave."""


def check_kernel(kernel: Any) -> Dispatcher | CompiledKernel:
    if not isinstance(kernel, (Dispatcher, CompiledKernel)):
        message = f"expected a kernel or a compiled kernel, not {kernel!r}"
        hint = "decorate a function with @kernel, or pass an autotuned kernel's `.kernel`"
        raise UsageTypeError(message, hint=hint)
    return kernel


def stand_in(
    number: int, dtype: Any, shape: Shape, strides: Sequence[int] | None = None, offset: int = 0
) -> ArrayView:
    """An array to compile for, with no memory behind it. Those of different numbers lie apart."""
    if (element := find_dtype(dtype)) is None:
        raise UsageTypeError(f"arrays of dtype {dtype} are not supported")
    pointer = (number + 1) * _STAND_IN_SPACING + offset * element.itemsize
    strides = row_major_strides(shape) if strides is None else tuple(strides)
    return ArrayView(pointer, element, shape, strides)


def compile_for_stand_ins(
    kernel: Dispatcher | CompiledKernel, args: Sequence[Any]
) -> tuple[CompiledKernel, dict[ArrayView, str]]:
    """The code for `args`, and the stand-ins that it may write, with their paths."""
    compiled = kernel.compile_bound(args) if isinstance(kernel, Dispatcher) else kernel
    views = kernel.read_arguments(args).views()
    return compiled, {view: path for path, view in views if path in compiled.written}
