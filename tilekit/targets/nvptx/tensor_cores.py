"""`mma.sync` and `wgmma`, spelled in PTX."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.codegen import target
from tilekit.codegen.llvm import Reg, register_type
from tilekit.codegen.target import MmaShape
from tilekit.ir import types
from tilekit.targets.nvptx.assembly import Assembly

_NAMES = {
    types.float16: "f16",
    types.bfloat16: "bf16",
    types.tfloat32: "tf32",
    types.float32: "f32",
    types.float64: "f64",
    types.float8_e4m3fn: "e4m3",
    types.float8_e5m2: "e5m2",
    types.int8: "s8",
    types.uint8: "u8",
    types.int32: "s32",
}


def _extents(shape: MmaShape) -> str:
    return f"m{shape.m}n{shape.n}k{shape.k}"


def _dtypes(shape: MmaShape) -> str:
    return ".".join(_NAMES[dtype] for dtype in (shape.accumulator, shape.a, shape.b))


class TensorCores(Assembly, target.TensorCores):
    def mma(
        self, shape: MmaShape, a: Sequence[Reg], b: Sequence[Reg], accumulator: Sequence[Reg]
    ) -> list[Reg]:
        name = f"mma.sync.aligned.{_extents(shape)}.row.col"
        text = f"{name}.{_dtypes(shape)}.{_NAMES[shape.accumulator]}"
        # Were the sum updated in place, LLVM would take time quadratic in a chain of products.
        sums = [register.type for register in accumulator]
        return self.run(text + " {results}, {0}, {1}, {2};", a, b, accumulator, results=sums)

    def wgmma(
        self,
        shape: MmaShape,
        a: Reg | Sequence[Reg],
        b: Reg,
        accumulator: Sequence[Reg] | None,
        transposed: tuple[bool, bool],
    ) -> list[Reg]:
        flags = [accumulator is not None]
        if shape.a.is_float:
            flags += [True, True]  # Neither operand is negated.
        if shape.a.itemsize == 2:
            flags += transposed if isinstance(a, Reg) else transposed[1:]
        text = f"wgmma.mma_async.sync.aligned.{_extents(shape)}.{_dtypes(shape)}"
        text += " {results}, {0}, {1}, " + ", ".join(str(int(flag)) for flag in flags) + ";"
        fresh = [register_type(shape.accumulator)] * (shape.n // 2)
        return self.run(text, a, b, results=accumulator or fresh)

    def wgmma_fence(self, registers: Sequence[Reg]) -> list[Reg]:
        return self.run("wgmma.fence.sync.aligned;", results=registers)

    def wgmma_commit(self) -> None:
        self.run("wgmma.commit_group.sync.aligned;")

    def wgmma_wait(self, pending: int, registers: Sequence[Reg]) -> list[Reg]:
        return self.run(f"wgmma.wait_group.sync.aligned {pending};", results=registers)

    def pin(self, registers: Sequence[Reg]) -> list[Reg]:
        return self.run("", results=registers)
