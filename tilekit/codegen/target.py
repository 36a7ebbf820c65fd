"""The primitives that a target supplies. All other per-thread code is the same on every target.

Each has the meaning of the PTX instruction that it names. A shared-memory address is an i32, and a
`mask` is an i1 predicate: where it is false, the primitive does nothing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from tilekit.arch import Arch
from tilekit.codegen.llvm import Function, Module, Reg
from tilekit.codegen.math_primitives import Math
from tilekit.codegen.output_primitives import Output
from tilekit.codegen.primitives import Primitives
from tilekit.codegen.thread_primitives import Simt
from tilekit.errors import Location, TileUnsupportedFeatureError
from tilekit.ir.core import Kernel
from tilekit.ir.modes import Order, Scope, ShuffleMode, ThreadRegister, UpdateFunction
from tilekit.ir.types import BoxFormat, DType

RegisterName = Literal[ThreadRegister, "ctaid", "nctaid", "cluster_ctarank"]
GridAction = Literal["wait", "launch_dependents"]


class Threads(Primitives, ABC):
    """Special registers, barriers and shuffles."""

    @abstractmethod
    def special(self, name: RegisterName, axis: int = 0) -> Reg:
        """The i32 register `tid`, `ntid`, `ctaid`, `nctaid`, `laneid` or `cluster_ctarank`."""

    @abstractmethod
    def clock(self) -> Reg:
        """The i32 register `clock`, which counts the multiprocessor's cycles."""

    def elect(self) -> Reg:
        """`elect.sync`: true in just one lane of a warp whose lanes are all here."""
        return self.code.icmp("eq", self.special("laneid"), 0)

    @abstractmethod
    def barrier(self, number: Reg, threads: int | None = None) -> None:
        """`bar.sync` among `threads` threads, or all that have not exited."""

    @abstractmethod
    def barrier_arrive(self, number: Reg, threads: int) -> None:
        """`bar.arrive`."""

    @abstractmethod
    def cluster_barrier(self, *, orders_memory: bool = False) -> None:
        """`barrier.cluster.arrive` and `wait`. It publishes new mbarriers, or else all writes."""

    @abstractmethod
    def warp_barrier(self, members: Reg) -> None:
        """`bar.warp.sync` among the lanes in the i32 mask `members`."""

    @abstractmethod
    def shuffle(self, mode: ShuffleMode, word: Reg, lane: Reg, members: Reg) -> Reg:
        """`shfl.sync` of an i32 over the whole warp, in mode `idx`, `up`, `down` or `bfly`."""

    def hold_order(self) -> None:
        """Keep the assembler from moving any instruction across this point."""

    @abstractmethod
    def set_register_limit(self, count: int, *, increase: bool) -> None:
        """`setmaxnreg`."""

    @abstractmethod
    def grid_dependency(self, action: GridAction) -> None:
        """`griddepcontrol` with `wait` or `launch_dependents`; nothing before sm_90."""


class Memory(Primitives, ABC):
    """Loads, stores and atomics. Words are integers, aligned to their total of up to 16 bytes.

    A weak access that is `evict_first` has the cache operator `.cs`.
    """

    @abstractmethod
    def shared_base(self) -> Reg:
        """The address of the block's dynamic shared memory, a multiple of 1,024."""

    @abstractmethod
    def shared_pointer(self, address: Reg) -> Reg:
        """A `ptr addrspace(3)` for ordinary LLVM loads and stores."""

    @abstractmethod
    def load(
        self,
        pointer: Reg,
        mask: Reg,
        fill: Sequence[Reg],
        order: Order,
        scope: Scope,
        evict_first: bool = False,
    ) -> list[Reg]:
        """Read as many words as `fill` has from global memory, or give `fill`."""

    @abstractmethod
    def prefetch(self, pointer: Reg, mask: Reg) -> None:
        """`prefetch.global.L2`."""

    @abstractmethod
    def store(
        self,
        pointer: Reg,
        mask: Reg,
        words: Sequence[Reg],
        order: Order,
        scope: Scope,
        evict_first: bool = False,
    ) -> None:
        """Write words to global memory."""

    @abstractmethod
    def atomic(
        self,
        function: UpdateFunction,
        dtype: DType,
        pointer: Reg,
        operands: Sequence[Reg],
        order: Order,
        scope: Scope,
    ) -> Reg:
        """One update as in the `Atomic` op. `operands` is the value, after any expected value."""

    @abstractmethod
    def add_vector(
        self, dtype: DType, pointer: Reg, values: Sequence[Reg], scope: Scope
    ) -> list[Reg]:
        """Relaxed atomic additions to neighbouring floats in global memory. Gives the old ones."""

    @abstractmethod
    def fence(self, scope: Scope) -> None:
        """`fence.acq_rel`."""

    @abstractmethod
    def load_matrices(self, address: Reg, count: int, *, transposed: bool) -> list[Reg]:
        """`ldmatrix.m8n8.b16` of 1, 2 or 4 matrices, giving an i32 for each."""

    @abstractmethod
    def store_matrices(self, address: Reg, words: Sequence[Reg], *, transposed: bool) -> None:
        """`stmatrix.m8n8.b16`."""


class Copies(Primitives, ABC):
    """Asynchronous copies between global and shared memory, and the mbarriers that track them."""

    @abstractmethod
    def copy(self, address: Reg, pointer: Reg, size: int, mask: Reg) -> None:
        """`cp.async` of 4, 8 or 16 bytes. Where `mask` is false, it writes zeros instead."""

    @abstractmethod
    def commit_copies(self) -> None:
        """`cp.async.commit_group`."""

    @abstractmethod
    def await_copies(self, pending: int) -> None:
        """`cp.async.wait_group`."""

    @abstractmethod
    def init_mbarrier(self, mbarrier: Reg, arrivals: int) -> None:
        """`mbarrier.init`."""

    @abstractmethod
    def arrive(self, mbarrier: Reg, mask: Reg, rank: Reg | None = None) -> None:
        """`mbarrier.arrive`, in this block or in the block of the cluster that has this `rank`."""

    @abstractmethod
    def arrive_when_copied(self, mbarrier: Reg) -> None:
        """`cp.async.mbarrier.arrive.noinc`: arrive once this thread's copies so far have landed."""

    @abstractmethod
    def arrive_expecting(self, mbarrier: Reg, size: int) -> None:
        """`mbarrier.arrive.expect_tx`."""

    @abstractmethod
    def send(self, address: Reg, word: Reg, mbarrier: Reg, rank: Reg) -> None:
        """`st.async` of an i32 or i64 to the block of this `rank`, counted by its `mbarrier`."""

    @abstractmethod
    def test_phase(self, mbarrier: Reg, parity: Reg) -> Reg:
        """`mbarrier.test_wait.parity`: an i1 that says whether the phase is over."""

    @abstractmethod
    def await_phase(self, mbarrier: Reg, parity: Reg) -> None:
        """Spin on `mbarrier.try_wait.parity`."""

    @abstractmethod
    def fence_async_proxy(self, *, shared_only: bool = True) -> None:
        """`fence.proxy.async` on shared memory, or on global memory too."""

    @abstractmethod
    def describe(
        self,
        scratch: Reg,
        pointer: Reg,
        format: BoxFormat,
        base: Reg,
        extents: Sequence[Reg],
        byte_strides: Sequence[Reg],
    ) -> None:
        """Write a tensor map to 128 bytes of global memory, ready for this thread's TMA loads.

        `scratch` is the address of 128 aligned bytes of shared memory that may be overwritten.
        """

    @abstractmethod
    def load_box(
        self,
        address: Reg,
        tensor_map: int | Reg,
        coordinates: Sequence[Reg],
        mbarrier: Reg,
        multicast: Reg | None = None,
    ) -> None:
        """A TMA load through one of `Kernel.tensor_maps`, or through a described map.

        Coordinates are i32, innermost first. `multicast` is an i16 mask of the cluster's blocks
        that get the data and the signal.
        """

    @abstractmethod
    def store_box(
        self,
        address: Reg,
        tensor_map: int,
        coordinates: Sequence[Reg],
        *,
        adds: bool = False,
        commits: bool = True,
    ) -> None:
        """A TMA store. It `adds` float32 atomically, and `commits` a bulk group that ends here."""

    @abstractmethod
    def await_box_stores(self, pending: int, *, source_only: bool) -> None:
        """`cp.async.bulk.wait_group`, with `.read` if `source_only`."""


class MmaShape(NamedTuple):
    """One tensor-core instruction."""

    m: int
    n: int
    k: int
    a: DType
    b: DType
    accumulator: DType  # float32, int32 or float64


class TensorCores(Primitives, ABC):
    """Matrix instructions. Operands in registers are i32 words, or doubles for float64."""

    @abstractmethod
    def mma(
        self, shape: MmaShape, a: Sequence[Reg], b: Sequence[Reg], accumulator: Sequence[Reg]
    ) -> list[Reg]:
        """`mma.sync.row.col`: m16n8 with 32 bytes of depth, or for float64 also m8n8k4."""

    @abstractmethod
    def wgmma(
        self,
        shape: MmaShape,
        a: Reg | Sequence[Reg],
        b: Reg,
        accumulator: Sequence[Reg] | None,
        transposed: tuple[bool, bool],
    ) -> list[Reg]:
        """`wgmma.mma_async` on i64 descriptors, or on four words of `a`. No accumulator means zero.

        The result may only go to another `wgmma` or a `wgmma_fence`, through variables if need be,
        until it has passed through the `wgmma_wait` that completes it.
        """

    @abstractmethod
    def wgmma_fence(self, registers: Sequence[Reg]) -> list[Reg]:
        """`wgmma.fence`, after `registers` have been computed. Gives them back."""

    @abstractmethod
    def wgmma_commit(self) -> None:
        """`wgmma.commit_group`."""

    @abstractmethod
    def wgmma_wait(self, pending: int, registers: Sequence[Reg]) -> list[Reg]:
        """`wgmma.wait_group`. Gives back `registers`, now complete."""

    @abstractmethod
    def pin(self, registers: Sequence[Reg]) -> list[Reg]:
        """Give back `registers`, which LLVM must then have computed before this point."""


class Target(ABC):
    """Builds one kernel's LLVM module."""

    threads: Threads
    memory: Memory
    copies: Copies
    tensor_cores: TensorCores
    math: Math
    output: Output
    simt: Simt

    def __init__(self, kernel: Kernel, arch: Arch):
        self.kernel, self.arch = kernel, arch
        self.module = Module()
        self.code = Function(self.module)
        self.location: Location | None = None

    @property
    def raw_memory(self) -> Memory:
        """The primitives for `raw` accesses, which differ only on a target that checks bounds."""
        return self.memory

    def locate(self, location: Location | None) -> None:
        """Attribute the code that follows to a place in the user's source."""
        self.location = location

    @contextmanager
    def other_function(self, head: str, symbol: str) -> Iterator[None]:
        """Have `code` and all primitives write a function that the kernel calls."""
        with self.code.set_aside():
            yield
            self.module.define(symbol, f"{head} {{\n{self.code.body()}\n}}")

    def inline_ptx(self, template: str, type: str, operands: Sequence[Reg], *, pure: bool) -> Reg:
        """Run a user's PTX, in which `$0` is the result, of `type`, and `$1` the first operand."""
        raise TileUnsupportedFeatureError(
            "the CPU target cannot run foreign GPU code, such as inline_ptx()",
            hint="run it on a GPU; compile(..., arch='sm_90') needs none",
        )

    @abstractmethod
    def parameter(self, position: int) -> Reg:
        """One of `Kernel.parameters`, in its register type."""

    @abstractmethod
    def user_grid(self, axis: int) -> Reg:
        """An extent of the grid that the user launched a persistent kernel on."""

    @abstractmethod
    def finish(self) -> str:
        """Close the kernel's function, and give the module's text."""
