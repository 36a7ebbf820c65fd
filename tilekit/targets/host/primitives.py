"""The primitives of the CPU target. Nearly all are one call, which keeps compilation quick."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.arch import WARP, Arch
from tilekit.codegen.llvm import FALSE, TRUE, Reg, Variable, i32, i64, register_type
from tilekit.codegen.target import Copies, Memory, MmaShape, TensorCores, Threads
from tilekit.errors import TileInternalError
from tilekit.ir.modes import Order, Scope, ShuffleMode, UpdateFunction
from tilekit.ir.types import BoxFormat, DType, float32, float64, global_pointer, shared_pointer
from tilekit.targets.host.atomics import emit_update
from tilekit.targets.host.code import HostFunction, size_of
from tilekit.targets.host.math import HostMath
from tilekit.targets.host.native.warps import MMA_A, MMA_ACCUMULATOR, MMA_B
from tilekit.targets.host.sites import MMA, RAW, Request
from tilekit.targets.host.state import MMA_FORMATS, REGISTER_SLOTS, SHARED_BASE

_LOAD = "a load"  # The one action on global memory that does not write.
_SHUFFLE_OPCODES = {"up": "sub", "down": "add", "bfly": "xor"}


def _flag(value: bool) -> Reg:
    return TRUE if value else FALSE


def _total_size(words: Sequence[Reg]) -> Reg:
    return i32(sum(size_of(word.type) for word in words))


class HostThreads(Threads):
    code: HostFunction
    _executed: Variable | None = None
    _counted_lines = 0

    def clock(self) -> Reg:
        """Count a cycle for each instruction. The first call must dominate the others."""
        code = self.code
        if self._executed is None:
            self._executed = code.variable(i32(0))
        self._executed.set(code.add(self._executed.get(), len(code.lines) - self._counted_lines))
        self._counted_lines = len(code.lines)
        return self._executed.get()

    def special(self, name: str, axis: int = 0) -> Reg:
        code = self.code
        if name in ("laneid", "tid"):
            record = code.thread
        else:
            record = code.machine if name in ("ntid", "nctaid") else code.block
        return code.load_once("i32", record.address(name, axis))

    def barrier(self, number: Reg, threads: int | None = None) -> None:
        self._barrier(number, threads or 0, waits=TRUE)

    def barrier_arrive(self, number: Reg, threads: int) -> None:
        self._barrier(number, threads, waits=FALSE)

    def _barrier(self, number: Reg, threads: int, waits: Reg) -> None:
        if threads % WARP:
            raise TileInternalError(f"compiler bug: a barrier of {threads} threads splits a warp")
        self.code.run("barrier", number, i32(threads), waits, self.code.site("a barrier"))

    def cluster_barrier(self, *, orders_memory: bool = False) -> None:
        self.code.request(Request.CLUSTER_BARRIER, as_warp=True)
        self.code.run("note_synchronization")

    def warp_barrier(self, members: Reg) -> None:
        operation, site = self.code.routine("do_nothing"), self.code.site("a warp barrier")
        self.code.run("meet", operation, members, i32(0), site)

    def shuffle(self, mode: ShuffleMode, word: Reg, lane: Reg, members: Reg) -> Reg:
        source = self.code.and_(lane, WARP - 1)
        if mode != "idx":
            source = self.code.binary(_SHUFFLE_OPCODES[mode], self.special("laneid"), source)
        site = self.code.site("a shuffle")
        return self.code.run("shuffle", word, source, members, site, returns="i32")

    def set_register_limit(self, count: int, *, increase: bool) -> None:
        """`setmaxnreg` does nothing here: the host has no register file to divide among warps."""

    def grid_dependency(self, action: str) -> None:
        """`griddepcontrol` does nothing here, since launches never overlap."""


class HostMemory(Memory):
    code: HostFunction
    _site_details: str | None = None

    def shared_base(self) -> Reg:
        return i32(SHARED_BASE)

    def shared_pointer(self, address: Reg) -> Reg:
        code = self.code
        origin = code.load_once(register_type(shared_pointer), code.block.address("shared"))
        return code.advance(origin, code.resize(address, "i64"))

    def _locate(self, routine: str, action: str, pointer: Reg, mask: Reg, size: Reg) -> Reg:
        """Check an access, and give the address at which to make it."""
        code = self.code
        if code.is_internal(pointer) and mask == TRUE:
            return pointer
        site = code.site(action, self._site_details)
        code.check_origin(pointer, mask, site)
        return code.run(routine, pointer, mask, size, site, _flag(action != _LOAD), returns="ptr")

    def _finish_write(self, pointer: Reg, mask: Reg, place: Reg) -> None:
        """Call after each write to the `place` that `_locate` gave for `pointer`."""

    def load(
        self,
        pointer: Reg,
        mask: Reg,
        fill: Sequence[Reg],
        order: Order,
        scope: Scope,
        evict_first: bool = False,
    ) -> list[Reg]:
        code = self.code
        routine = "locate_global" if order == "weak" else "poll"
        source = self._locate(routine, _LOAD, pointer, mask, _total_size(fill))
        words = []
        for position, other in enumerate(fill):
            word = code.load(other.type, code.advance(source, position * size_of(other.type)))
            is_zero = other.name == "0"  # Masked loads read zeros.
            words.append(word if is_zero else code.select(mask, word, other))
        return words

    def prefetch(self, pointer: Reg, mask: Reg) -> None:
        """A prefetch does nothing here. The load that it precedes checks the same address."""

    def store(
        self,
        pointer: Reg,
        mask: Reg,
        words: Sequence[Reg],
        order: Order,
        scope: Scope,
        evict_first: bool = False,
    ) -> None:
        target = self._locate("locate_global", "a store", pointer, mask, _total_size(words))
        for position, word in enumerate(words):
            self.code.store(word, self.code.advance(target, position * size_of(word.type)))
        self._finish_write(pointer, mask, target)

    def atomic(
        self,
        function: UpdateFunction,
        dtype: DType,
        pointer: Reg,
        operands: Sequence[Reg],
        order: Order,
        scope: Scope,
    ) -> Reg:
        return self._update(function, dtype, pointer, [operands])[0]

    def add_vector(
        self, dtype: DType, pointer: Reg, values: Sequence[Reg], scope: Scope
    ) -> list[Reg]:
        return self._update("add", dtype, pointer, [[value] for value in values])

    def _update(
        self,
        function: UpdateFunction,
        dtype: DType,
        pointer: Reg,
        elements: Sequence[Sequence[Reg]],
    ) -> list[Reg]:
        """Update neighbouring elements, given the operands of each, and give their old values."""
        code, size, math = self.code, dtype.itemsize, HostMath(self.code, self.arch)
        place = self._locate("poll", "an atomic update", pointer, TRUE, i32(len(elements) * size))
        # On a GPU, a float32 atomic add flushes subnormals in global memory, but not in shared.
        is_global = pointer.type == register_type(global_pointer)
        flush = is_global and function == "add" and dtype is float32
        old = [
            emit_update(math, function, dtype, code.advance(place, n * size), operands, flush)
            for n, operands in enumerate(elements)
        ]
        self._finish_write(pointer, TRUE, place)
        return old

    def fence(self, scope: Scope) -> None:
        """A fence does nothing here: one thread runs at a time, so all see one order of writes."""

    def load_matrices(self, address: Reg, count: int, *, transposed: bool) -> list[Reg]:
        site = self.code.distinct_site("ldmatrix")
        self.code.run("move_matrices", address, i32(count), _flag(transposed), FALSE, site)
        return self.code.take(["i32"] * count)

    def store_matrices(self, address: Reg, words: Sequence[Reg], *, transposed: bool) -> None:
        site, count = self.code.distinct_site("stmatrix"), i32(len(words))
        self.code.put(words)
        self.code.run("move_matrices", address, count, _flag(transposed), TRUE, site)


class HostRawMemory(HostMemory):
    """Where an access leaves the arrays, `Padding` may redirect it to a copy."""

    _site_details = RAW

    def _finish_write(self, pointer: Reg, mask: Reg, place: Reg) -> None:
        site = self.code.site(Request.WRITE_BACK)
        self.code.run("write_back_if_redirected", pointer, mask, place, site)


class HostCopies(Copies):
    code: HostFunction

    def copy(self, address: Reg, pointer: Reg, size: int, mask: Reg) -> None:
        site = self.code.site("cp.async")
        self.code.check_origin(pointer, mask, site)
        self.code.run("start_copy", address, pointer, i32(size), mask, site)

    def commit_copies(self) -> None:
        self.code.run("commit_copies")

    def await_copies(self, pending: int) -> None:
        self.code.run("await_copies", i32(pending))

    def init_mbarrier(self, mbarrier: Reg, arrivals: int) -> None:
        self.code.request(Request.INIT_MBARRIER, arrivals, [mbarrier])

    def arrive(self, mbarrier: Reg, mask: Reg, rank: Reg | None = None) -> None:
        with self.code.when(mask):
            self.code.request(Request.ARRIVE, [0, rank is not None], [mbarrier, rank or i32(0)])

    def arrive_when_copied(self, mbarrier: Reg) -> None:
        self.commit_copies()
        self.await_copies(0)
        self.arrive(mbarrier, TRUE)

    def arrive_expecting(self, mbarrier: Reg, size: int) -> None:
        self.code.request(Request.ARRIVE, [size, False], [mbarrier])

    def send(self, address: Reg, word: Reg, mbarrier: Reg, rank: Reg) -> None:
        operands = [address, mbarrier, rank, self.code.resize(word, "i64")]
        self.code.request(Request.SEND, size_of(word.type), operands)

    def test_phase(self, mbarrier: Reg, parity: Reg) -> Reg:
        self.code.request(Request.TEST_PHASE, None, [mbarrier], as_warp=True)
        phases = self.code.run("count_phases", mbarrier, returns="i32")
        is_over = self.code.icmp("ne", self.code.and_(phases, 1), parity)
        with self.code.when(is_over):  # It returns at once, but checks and orders as a wait does.
            self.await_phase(mbarrier, parity)
        return is_over

    def await_phase(self, mbarrier: Reg, parity: Reg) -> None:
        parity = self.code.resize(parity, "i32")
        self.code.run("await_phase", mbarrier, parity, self.code.site("an mbarrier"))

    def fence_async_proxy(self, *, shared_only: bool = True) -> None:
        self.code.run("fence_async_proxy")

    def describe(
        self,
        scratch: Reg,
        pointer: Reg,
        format: BoxFormat,
        base: Reg,
        extents: Sequence[Reg],
        byte_strides: Sequence[Reg],
    ) -> None:
        numbers = [self.code.resize(n, "i64") for n in (scratch, *extents, *byte_strides)]
        details = [format.dtype.name, format.box, format.swizzle_bytes]
        self.code.request(Request.DESCRIBE, details, [pointer, base, *numbers])

    def load_box(
        self,
        address: Reg,
        tensor_map: int | Reg,
        coordinates: Sequence[Reg],
        mbarrier: Reg,
        multicast: Reg | None = None,
    ) -> None:
        key = i64(tensor_map) if isinstance(tensor_map, int) else tensor_map
        mask = self.code.resize(multicast or i32(0), "i32")
        operands = [key, address, mbarrier, mask, *coordinates]
        self.code.request(Request.LOAD_BOX, multicast is not None, operands)

    def store_box(
        self,
        address: Reg,
        tensor_map: int,
        coordinates: Sequence[Reg],
        *,
        adds: bool = False,
        commits: bool = True,
    ) -> None:
        self.code.request(Request.STORE_BOX, [tensor_map, adds, commits], [address, *coordinates])

    def await_box_stores(self, pending: int, *, source_only: bool) -> None:
        self.code.request(Request.AWAIT_BOX_STORES, [pending, source_only])


class HostTensorCores(TensorCores):
    code: HostFunction

    def __init__(self, code: HostFunction, arch: Arch):
        super().__init__(code, arch)
        self._in_flight: set[tuple[Reg, ...]] = set()

    def mma(
        self, shape: MmaShape, a: Sequence[Reg], b: Sequence[Reg], accumulator: Sequence[Reg]
    ) -> list[Reg]:
        if shape.a is float64 and shape.m > 8:
            half = shape._replace(m=8)
            upper = self.mma(half, a[:1], b, accumulator[:2])
            return upper + self.mma(half, a[1:], b, accumulator[2:])
        names = [dtype.name for dtype in (shape.a, shape.b) if dtype.name in MMA_FORMATS]
        code, site = self.code, self.code.distinct_site(MMA, names)
        code.put(a, MMA_A)
        code.put(b, MMA_B)
        code.put(accumulator, MMA_ACCUMULATOR)
        if shape.a is float64:
            code.run("converge", code.routine("multiply_doubles"), site)
        else:
            formats = [i32(list(MMA_FORMATS).index(name)) for name in names]
            bits = i32(shape.a.bitwidth), i32(MMA_FORMATS[shape.a.name])
            code.run("mma", *formats, *bits, _flag(shape.accumulator.is_integer), site)
        return code.take([register.type for register in accumulator], MMA_ACCUMULATOR)

    def wgmma(
        self,
        shape: MmaShape,
        a: Reg | Sequence[Reg],
        b: Reg,
        accumulator: Sequence[Reg] | None,
        transposed: tuple[bool, bool],
    ) -> list[Reg]:
        a_words = [a] if isinstance(a, Reg) else list(a)
        addends = list(accumulator or ())
        if tuple(addends) in self._in_flight:
            del addends[1:]  # One handle identifies a whole result.
        details = [shape.n, shape.a.name, shape.b.name, len(a_words), len(addends), transposed]
        types = ["i32" if shape.accumulator.is_integer else "float"] * (shape.n // 2)
        operands = [b, *a_words, *addends]
        results = self.code.request(Request.WGMMA, details, operands, types, as_warp=True)
        self._in_flight.add(tuple(results))
        return results

    def wgmma_fence(self, registers: Sequence[Reg]) -> list[Reg]:
        return list(registers)

    def wgmma_commit(self) -> None:
        self.code.request(Request.WGMMA_COMMIT, as_warp=True)

    def wgmma_wait(self, pending: int, registers: Sequence[Reg]) -> list[Reg]:
        code, results = self.code, []
        code.request(Request.WGMMA_WAIT, pending, as_warp=True)
        for start in range(0, len(registers), REGISTER_SLOTS):
            part = registers[start : start + REGISTER_SLOTS]
            types = [register.type for register in part]
            results += code.request(Request.WGMMA_COLLECT, len(part), part, types, as_warp=True)
        return results

    def pin(self, registers: Sequence[Reg]) -> list[Reg]:
        return list(registers)
