"""Reports each compilation to `TILEKIT_DUMP`, and to whoever else observes them."""

from __future__ import annotations

import dis
import inspect
import operator
from collections.abc import Callable, Sequence
from types import FunctionType

from tilekit.programs import dump
from tilekit.runtime.compiled import CompiledKernel
from tilekit.signature.matching import mismatches

observers: list[Callable[[CompiledKernel], None]] = []


def before_compiling(
    function: FunctionType, compiled: CompiledKernel, earlier: Sequence[CompiledKernel]
) -> None:
    name = compiled.name
    if dump.wants("signature"):
        lines = [f"{key}: {type!r}" for key, type in zip(compiled.parameters, compiled.signature)]
        lines.append(f"compiling for {compiled.target}: {_reason(compiled, earlier)}")
        dump.show("signature", name, "\n".join(lines))
    if dump.wants("source"):
        try:
            source = inspect.getsource(function)
        except OSError:
            source = f"# There is no source, only bytecode.\n{dis.Bytecode(function).dis()}"
        dump.show("source", name, source)
    if dump.wants("tile"):
        dump.show("tile", name, compiled.tile_ir)
        dump.show("tile", f"{name}, after the passes", compiled.lowered_ir)


def after_compiling(compiled: CompiledKernel) -> None:
    if dump.wants("llvm"):
        dump.show("llvm", compiled.name, compiled.llvm_ir)
    if dump.wants("ptx"):
        dump.show("ptx", compiled.name, compiled.ptx)
    for observer in observers:
        observer(compiled)


def _reason(compiled: CompiledKernel, earlier: Sequence[CompiledKernel]) -> str:
    """Why `compiled` is needed: how it differs from the most similar of the `earlier` kernels."""
    names, signature, target = compiled.parameters, compiled.signature, compiled.target
    if not earlier:
        return "this is the kernel's first signature"
    if not (signatures := [each.signature for each in earlier if each.target == target]):
        return f"the earlier code is for {earlier[-1].target}"
    if signature in signatures:
        return "a global, closure variable or helper that the kernel uses has changed"
    nearest = min(reversed(signatures), key=lambda other: sum(map(operator.ne, other, signature)))
    if unmet := list(mismatches(names, nearest, signature)):
        return f"for the earlier code, {'; '.join(unmet)}"
    gained = "; ".join(mismatches(names, signature, nearest))
    return f"this code can assume more than the earlier code: {gained}"
