"""Ops that run code which the user wrote in another language."""

from __future__ import annotations

from tilekit.ir.core import Access, Kernel, Op, Value, op
from tilekit.ir.ops.hardware import runs_wgmma
from tilekit.ir.types import DType, TileType, bool_


class ForeignOp(Op):
    """Runs once for each element of `arguments`, which have one shape, where `mask` holds.

    It may read through any pointer among them, and write through those at the positions `written`.
    If `dtype` is None the code returns nothing. The op still has a result, all False, whose layout
    says which thread runs which element.
    """

    arguments: tuple[Value, ...]
    dtype: DType | None
    written: tuple[int, ...]
    mask: Value | None

    def result_types(self) -> list[TileType]:
        shapes = {argument.shape for argument in self.arguments}
        self.require(len(shapes) <= 1, "operands of one shape")
        return [TileType(self.dtype or bool_, *shapes)]

    def accesses(self) -> list[Access]:
        return [
            Access(argument, reads=True, writes=position in self.written)
            for position, argument in enumerate(self.arguments)
            if argument.dtype.kind == "pointer"
        ]


@op("call", elementwise=True, foreign=True)
class Call(ForeignOp):
    """Call a function with C linkage, which one of `Kernel.sources` defines."""

    arguments: tuple[Value, ...]
    function: str
    dtype: DType | None
    written: tuple[int, ...] = ()
    mask: Value | None = None


@op("pure_call", pure=True, elementwise=True, foreign=True)
class PureCall(Call):
    """A `Call` whose result depends on its arguments alone."""


@op("inline_ptx", elementwise=True)
class InlinePtx(ForeignOp):
    """Run PTX, in which `$0` is the result, `$1` the first argument, and `$$` a `$`."""

    arguments: tuple[Value, ...]
    template: str
    dtype: DType | None
    written: tuple[int, ...] = ()
    mask: Value | None = None


@op("pure_inline_ptx", pure=True, elementwise=True)
class PureInlinePtx(InlinePtx):
    """An `InlinePtx` whose result depends on its arguments alone."""


def absorbs_sources(kernel: Kernel) -> bool:
    """Whether linked C++ and PTX should join the kernel's PTX, as `programs/absorbing.py` explains.

    Not if it is exported, since it may then share its sources with others in one file.
    """
    kinds = {source.kind for source in kernel.sources.values()} - {"ll"}
    if not kinds or "cubin" in kinds or kernel.options.plain_launch:
        return False
    return runs_wgmma(kernel) and bool(kernel.body.find(Call))
