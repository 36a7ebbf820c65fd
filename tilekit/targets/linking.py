"""Links users' LLVM IR into a kernel's module, for either target."""

from __future__ import annotations

import ctypes
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import llvmlite.binding as llvm

from tilekit.errors import TileTypeError, TileValueError
from tilekit.ir.core import Source
from tilekit.targets.llvm_context import Context

# Attributes that tie a function to the machine it was compiled for, and so prevent inlining.
_MACHINE_DETAILS = re.compile(
    r'"(target-cpu|target-features|tune-cpu)"="[^"]*"|\bptx_device\b|^target (triple|datalayout).*',
    re.MULTILINE,
)


def link_llvm_ir(text: str, sources: Sequence[Source], processor: str | None) -> str:
    """The module `text`, with `sources` in it. `processor` is a GPU's, or None for the host."""
    with Context() as context:
        module = context.parse(text)
        _link(module, sources, processor, context)
        return str(module)


def _link(
    module: llvm.ModuleRef, sources: Sequence[Source], processor: str | None, context: Context
) -> None:
    own = {value.name for value in _definitions(module)}
    declared = {function.name for function in module.functions}
    for source in sources:
        try:
            linked = _parse(source, module, context)
            _check_types(module, linked, source)
            _try_compiling(linked, source, processor)
            module.link_in(linked)
        except RuntimeError as error:
            raise TileValueError(f"cannot link {source.name}:\n{error}") from None
    if processor is None:
        _check_in_process(f for f in module.functions if f.name not in declared)
    for value in _definitions(module):
        if value.name not in own and not value.name.startswith("llvm."):
            value.linkage = "internal"
            if value.is_function and b"noinline" not in b" ".join(value.attributes):
                value.add_function_attribute("alwaysinline")


def _definitions(module: llvm.ModuleRef) -> list[llvm.ValueRef]:
    values = (*module.functions, *module.global_variables)
    return [value for value in values if not value.is_declaration]


def _parse(source: Source, model: llvm.ModuleRef, context: Context) -> llvm.ModuleRef:
    text = _MACHINE_DETAILS.sub("", source.contents.decode(errors="replace"))
    target = f'target triple = "{model.triple}" target datalayout = "{model.data_layout}" '
    module = context.parse(target + text)
    module.verify()
    return module


def _check_types(module: llvm.ModuleRef, linked: llvm.ModuleRef, source: Source) -> None:
    """LLVM would link a call of the wrong type, and then delete the code around it."""
    declared = {function.name: str(function.global_value_type) for function in module.functions}
    for function in linked.functions:
        actual = str(function.global_value_type)
        if not function.is_declaration and declared.get(function.name, actual) != actual:
            raise TileTypeError(
                f"{function.name}() is declared with the type {declared[function.name]}, "
                f"but {source.name} defines it with the type {actual}"
            )


def _check_in_process(functions: Iterable[llvm.ValueRef]) -> None:
    """On the host, a function that no source defines must be in a loaded library, such as libm."""
    for function in functions:
        if function.is_declaration and not function.name.startswith("llvm."):
            if not hasattr(ctypes.CDLL(None), function.name):
                raise TileValueError(f"unresolved symbol: the CPU target has no {function.name}()")


def _try_compiling(module: llvm.ModuleRef, source: Source, processor: str | None) -> None:
    """Compile in a child process first, since LLVM aborts on code that its target lacks."""
    script = Path(__file__).with_name("linking_trial.py")
    command = [sys.executable, "-P", str(script), processor or "", *sys.path]
    trial = subprocess.run(command, input=str(module).encode(), capture_output=True)
    if trial.returncode:
        target = processor or "the CPU target"
        log = trial.stderr.decode(errors="replace").strip()
        raise TileValueError(f"LLVM cannot compile {source.name} for {target}:\n{log}")
