"""The primitives that only the thread language needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tilekit.codegen.llvm import Reg
from tilekit.codegen.primitives import Primitives
from tilekit.ir.modes import ReadHint, Scope, WriteHint


class Simt(Primitives, ABC):
    """Votes, shared memory as LLVM sees it, and index checks. Masks are i32, predicates i1."""

    @abstractmethod
    def sync_block(self) -> None:
        """CUDA's `__syncthreads`."""

    @abstractmethod
    def count_in_block(self, predicate: Reg) -> Reg:
        """CUDA's `__syncthreads_count`."""

    @abstractmethod
    def await_grid(self) -> None:
        """In a cooperative launch, wait until one thread of each block has come here."""

    @abstractmethod
    def exit_thread(self) -> None:
        """`exit`."""

    @abstractmethod
    def ballot(self, members: Reg, predicate: Reg) -> Reg:
        """`vote.sync.ballot`."""

    @abstractmethod
    def match(self, members: Reg, word: Reg) -> Reg:
        """`match.any.sync` of an i32."""

    @abstractmethod
    def active_lanes(self) -> Reg:
        """`activemask`."""

    @abstractmethod
    def fence(self, scope: Scope) -> None:
        """`fence.sc`, which is what CUDA's `__threadfence` means."""

    @abstractmethod
    def shared_origin(self) -> Reg:
        """A `ptr addrspace(3)` to the start of the block's shared memory."""

    @abstractmethod
    def shared_bytes(self) -> Reg:
        """The size of the block's shared memory, as an i32."""

    @abstractmethod
    def check_index(
        self, in_bounds: Reg, array: str, indices: Sequence[Reg], extents: Sequence[Reg]
    ) -> None:
        """Report an access to `array` unless it is `in_bounds`, if the target checks indices."""

    def hinted_load(self, type: str, pointer: Reg, hint: ReadHint) -> Reg:
        """A load with a cache operator, which a target may ignore."""
        return self.code.load(type, pointer)

    def hinted_store(self, value: Reg, pointer: Reg, hint: WriteHint) -> None:
        """A store with a cache operator, which a target may ignore."""
        self.code.store(value, pointer)
