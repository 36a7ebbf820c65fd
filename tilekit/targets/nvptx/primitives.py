"""The target primitives, spelled in PTX."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen import target
from tilekit.codegen.llvm import TRUE, Reg, bit_width, i32, register_type
from tilekit.ir.modes import Order, Scope, ShuffleMode, UpdateFunction
from tilekit.ir.types import (
    BoxFormat,
    DType,
    bfloat16,
    constant_pointer,
    float16,
    float32,
    tfloat32,
)
from tilekit.targets.nvptx.assembly import Assembly, scope_name
from tilekit.targets.nvptx.atomics import emit_atomic

SHARED_SYMBOL = "tilekit_shared"

# How `atom.add` names one word of each dtype, with a place for the length of a vector.
_ADDENDS = {float32: "{}.f32", float16: ".noftz{}.f16x2", bfloat16: ".noftz{}.bf16x2"}

# The values of a tensor map's fields.
_UINT_CODES = {1: 0, 2: 1, 4: 2, 8: 4}
_TFLOAT32_CODE = 11
_SWIZZLE_CODES = {32: 1, 64: 2, 128: 3}


class Threads(Assembly, target.Threads):
    def special(self, name: str, axis: int = 0) -> Reg:
        suffix = "" if name in ("laneid", "cluster_ctarank") else "." + "xyz"[axis]
        register = name.replace("_", ".") + suffix
        return self.code.call("i32", f"llvm.nvvm.read.ptx.sreg.{register}", pure=True)

    def clock(self) -> Reg:
        (cycles,) = self.run("mov.u32 {result}, %clock;", results=["i32"])
        return cycles

    def elect(self) -> Reg:
        # Unlike a test of `%laneid`, this lets ptxas issue TMA straight from uniform registers.
        (elected,) = self.run("elect.sync _|{result}, -1;", results=["i1"])
        return elected

    def barrier(self, number: Reg, threads: int | None = None) -> None:
        # Unlike `bar.sync`, `barrier.sync` lets a warp's threads arrive from different branches.
        self.run("barrier.sync {0};" if threads is None else f"bar.sync {{0}}, {threads};", number)

    def barrier_arrive(self, number: Reg, threads: int) -> None:
        self.run(f"bar.arrive {{0}}, {threads};", number)

    def cluster_barrier(self, *, orders_memory: bool = False) -> None:
        if orders_memory:
            self.run("barrier.cluster.arrive; barrier.cluster.wait;")
            return
        self.run("fence.mbarrier_init.release.cluster;")
        self.run("barrier.cluster.arrive.relaxed; barrier.cluster.wait;")

    def warp_barrier(self, members: Reg) -> None:
        self.run("bar.warp.sync {0};", members)

    def shuffle(self, mode: ShuffleMode, word: Reg, lane: Reg, members: Reg) -> Reg:
        limit = i32(0 if mode == "up" else 31)
        return self.code.call("i32", f"llvm.nvvm.shfl.sync.{mode}.i32", members, word, lane, limit)

    def hold_order(self) -> None:
        # This only counts an event for profilers, but ptxas schedules nothing across it.
        self.run("pmevent 0;")

    def set_register_limit(self, count: int, *, increase: bool) -> None:
        self.run(f"setmaxnreg.{'inc' if increase else 'dec'}.sync.aligned.u32 {count};")

    def grid_dependency(self, action: str) -> None:
        if self.arch.capability >= 90:
            self.run(f"griddepcontrol.{action};")


class Memory(Assembly, target.Memory):
    def shared_base(self) -> Reg:
        declaration = f"@{SHARED_SYMBOL} = external addrspace(3) global [0 x i8], align 1024"
        self.code.module.define(SHARED_SYMBOL, declaration)
        return self.code.bitcast(Reg("ptr addrspace(3)", f"@{SHARED_SYMBOL}"), "i32")

    def shared_pointer(self, address: Reg) -> Reg:
        return self.code.bitcast(address, "ptr addrspace(3)")

    def load(
        self,
        pointer: Reg,
        mask: Reg,
        fill: Sequence[Reg],
        order: Order,
        scope: Scope,
        evict_first: bool = False,
    ) -> list[Reg]:
        text = (
            f"ld{self._qualifiers(pointer, fill, order, scope, evict_first)} {{results}}, [{{0}}];"
        )
        held = [self._widen(word) for word in fill]
        types = [word.type for word in held]
        words = self.run(text, pointer, results=types, mask=mask, otherwise=held)
        return [self.code.resize(word, fill[0].type) for word in words]

    def prefetch(self, pointer: Reg, mask: Reg) -> None:
        self.run("prefetch.global.L2 [{0}];", pointer, mask=mask)

    def store(
        self,
        pointer: Reg,
        mask: Reg,
        words: Sequence[Reg],
        order: Order,
        scope: Scope,
        evict_first: bool = False,
    ) -> None:
        text = f"st{self._qualifiers(pointer, words, order, scope, evict_first)} [{{0}}], {{1}};"
        self.run(text, pointer, [self._widen(word) for word in words], mask=mask)

    def _widen(self, word: Reg) -> Reg:
        """PTX has no 8-bit registers."""
        return self.code.resize(word, "i16") if word.type == "i8" else word

    def _qualifiers(
        self, pointer: Reg, words: Sequence[Reg], order: Order, scope: Scope, evict_first: bool
    ) -> str:
        semantics = "" if order == "weak" else f".{order}.{scope_name(scope, self.arch)}"
        vector = f".v{len(words)}" if len(words) > 1 else ""
        space = "const" if pointer.type == register_type(constant_pointer) else "global"
        policy = ".cs" if evict_first and space == "global" else ""
        return f"{semantics}.{space}{policy}{vector}.b{bit_width(words[0].type)}"

    def atomic(
        self,
        function: UpdateFunction,
        dtype: DType,
        pointer: Reg,
        operands: Sequence[Reg],
        order: Order,
        scope: Scope,
    ) -> Reg:
        return emit_atomic(self.code, self.arch, function, dtype, pointer, operands, order, scope)

    def add_vector(
        self, dtype: DType, pointer: Reg, values: Sequence[Reg], scope: Scope
    ) -> list[Reg]:
        words = self.code.pack(values)
        vector = f".v{len(words)}" if len(words) > 1 else ""
        name = f"atom.relaxed.{scope_name(scope, self.arch)}.global.add{_ADDENDS[dtype]}"
        operands = " {results}, [{0}], {1};" if vector else " {result}, [{0}], {1};"
        old = self.run(
            name.format(vector) + operands,
            pointer,
            words if vector else words[0],
            results=["i32"] * len(words),
        )
        return self.code.unpack(old, register_type(dtype))

    def fence(self, scope: Scope) -> None:
        self.run(f"fence.acq_rel.{scope_name(scope, self.arch)};")

    def load_matrices(self, address: Reg, count: int, *, transposed: bool) -> list[Reg]:
        text = f"ldmatrix{_matrix_qualifiers(count, transposed)} {{results}}, [{{0}}];"
        return self.run(text, address, results=["i32"] * count)

    def store_matrices(self, address: Reg, words: Sequence[Reg], *, transposed: bool) -> None:
        text = f"stmatrix{_matrix_qualifiers(len(words), transposed)} [{{0}}], {{1}};"
        self.run(text, address, words)


def _matrix_qualifiers(count: int, transposed: bool) -> str:
    return f".sync.aligned.m8n8.x{count}{'.trans' if transposed else ''}.shared.b16"


def tensor_map_parameter(position: int) -> Reg:
    return Reg("ptr", f"%tensor_map{position}")


class Copies(Assembly, target.Copies):
    def copy(self, address: Reg, pointer: Reg, size: int, mask: Reg) -> None:
        name = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global"
        if mask == TRUE:
            self.run(name + " [{0}], [{1}], {2};", address, pointer, size)
        else:
            skip = self.code.binary("xor", mask, TRUE)
            self.run(name + " [{0}], [{1}], {2}, {3};", address, pointer, size, skip)

    def commit_copies(self) -> None:
        self.run("cp.async.commit_group;")

    def await_copies(self, pending: int) -> None:
        self.run(f"cp.async.wait_group {pending};")

    def init_mbarrier(self, mbarrier: Reg, arrivals: int) -> None:
        self.run(f"mbarrier.init.shared.b64 [{{0}}], {arrivals};", mbarrier)

    def arrive(self, mbarrier: Reg, mask: Reg, rank: Reg | None = None) -> None:
        if rank is None:
            self.run("mbarrier.arrive.shared.b64 _, [{0}];", mbarrier, mask=mask)
            return
        remote = self._in_block(mbarrier, rank)
        self.run("mbarrier.arrive.shared::cluster.b64 _, [{0}];", remote, mask=mask)

    def _in_block(self, address: Reg, rank: Reg) -> Reg:
        text = "mapa.shared::cluster.u32 {result}, {0}, {1};"
        (remote,) = self.run(text, address, rank, results=["i32"], pure=True)
        return remote

    def send(self, address: Reg, word: Reg, mbarrier: Reg, rank: Reg) -> None:
        name = f"st.async.shared::cluster.mbarrier::complete_tx::bytes.b{bit_width(word.type)}"
        place, counter = (self._in_block(each, rank) for each in (address, mbarrier))
        self.run(name + " [{0}], {1}, [{2}];", place, word, counter)

    def arrive_when_copied(self, mbarrier: Reg) -> None:
        self.run("cp.async.mbarrier.arrive.noinc.shared.b64 [{0}];", mbarrier)

    def arrive_expecting(self, mbarrier: Reg, size: int) -> None:
        self.run(f"mbarrier.arrive.expect_tx.shared.b64 _, [{{0}}], {size};", mbarrier)

    def test_phase(self, mbarrier: Reg, parity: Reg) -> Reg:
        text = "mbarrier.test_wait.parity.shared.b64 {result}, [{0}], {1};"
        (is_over,) = self.run(text, mbarrier, parity, results=["i1"])
        return is_over

    def await_phase(self, mbarrier: Reg, parity: Reg) -> None:
        attempt = "mbarrier.try_wait.parity.shared.b64 ready, [{0}], {1};"
        self.run(
            f"{{{{ .reg .pred ready; again: {attempt} @!ready bra again; }}}}", mbarrier, parity
        )

    def fence_async_proxy(self, *, shared_only: bool = True) -> None:
        self.run(f"fence.proxy.async{'.shared::cta' if shared_only else ''};")

    def describe(
        self,
        scratch: Reg,
        pointer: Reg,
        format: BoxFormat,
        base: Reg,
        extents: Sequence[Reg],
        byte_strides: Sequence[Reg],
    ) -> None:
        def replace(field: str, value: Reg | int, axis: int | None = None) -> None:
            bits = 32 if isinstance(value, int) else bit_width(value.type)
            name = f"tensormap.replace.tile.{field}.shared::cta.b1024.b{bits}"
            self.run(
                name + " [{0}], " + ("" if axis is None else f"{axis}, ") + "{1};", scratch, value
            )

        # Build the map in shared memory: `tensormap.replace` is slow on global memory.
        pieces = range(0, 128, 16)
        for offset in pieces:
            self.run("st.shared.v4.b32 [{0}+{1}], {2};", scratch, offset, [i32(0)] * 4)
        replace("global_address", base)
        replace("rank", len(extents) - 1)
        rounds = format.dtype is tfloat32
        replace("elemtype", _TFLOAT32_CODE if rounds else _UINT_CODES[format.dtype.itemsize])
        replace("swizzle_mode", _SWIZZLE_CODES[format.swizzle_bytes])
        for axis, (box, extent) in enumerate(zip(format.box, extents)):
            replace("box_dim", box, axis)
            replace("global_dim", extent, axis)
            replace("element_stride", 1, axis)
        for axis, stride in enumerate(byte_strides):
            replace("global_stride", stride, axis)
        for offset in pieces:
            words = self.run(
                "ld.shared.v4.b32 {results}, [{0}+{1}];", scratch, offset, results=["i32"] * 4
            )
            self.run("st.global.v4.b32 [{0}+{1}], {2};", pointer, offset, words)
        self.fence_async_proxy()
        self.run("fence.proxy.tensormap::generic.release.gpu;")
        self.run("fence.proxy.tensormap::generic.acquire.gpu [{0}], 128;", self._generic(pointer))

    def _generic(self, tensor_map: int | Reg) -> Reg:
        if isinstance(tensor_map, int):
            return tensor_map_parameter(tensor_map)
        return self.code.bitcast(tensor_map, "ptr")

    def load_box(
        self,
        address: Reg,
        tensor_map: int | Reg,
        coordinates: Sequence[Reg],
        mbarrier: Reg,
        multicast: Reg | None = None,
    ) -> None:
        text = f"cp.async.bulk.tensor.{len(coordinates)}d.shared::cluster.global"
        text += ".mbarrier::complete_tx::bytes"
        operands = (address, self._generic(tensor_map), coordinates, mbarrier)
        if multicast is None:
            self.run(text + " [{0}], [{1}, {2}], [{3}];", *operands)
        else:
            self.run(
                text + ".multicast::cluster [{0}], [{1}, {2}], [{3}], {4};", *operands, multicast
            )

    def store_box(
        self,
        address: Reg,
        tensor_map: int,
        coordinates: Sequence[Reg],
        *,
        adds: bool = False,
        commits: bool = True,
    ) -> None:
        name, function = ("cp.reduce", ".add.tile") if adds else ("cp", "")
        text = (
            f"{name}.async.bulk.tensor.{len(coordinates)}d.global.shared::cta{function}.bulk_group"
        )
        operands = tensor_map_parameter(tensor_map), coordinates, address
        if adds:  # Attention's backward pass is 1% faster with a stated policy, whichever it is.
            creation = "createpolicy.fractional.L2::evict_normal.b64 {result}, 1.0;"
            (policy,) = self.run(creation, results=["i64"], pure=True)
            self.run(text + ".L2::cache_hint [{0}, {1}], [{2}], {3};", *operands, policy)
        else:
            self.run(text + " [{0}, {1}], [{2}];", *operands)
        if commits:
            self.run("cp.async.bulk.commit_group;")

    def await_box_stores(self, pending: int, *, source_only: bool) -> None:
        self.run(f"cp.async.bulk.wait_group{'.read' if source_only else ''} {pending};")
