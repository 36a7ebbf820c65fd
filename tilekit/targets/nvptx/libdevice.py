"""Copies functions out of libdevice, NVIDIA's math library, into a kernel's module.

Linking the whole library costs several times as much as compiling a small kernel. So it is read
once, and only when needed, and each function is cut out, simplified and kept as text.
"""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Sequence

import llvmlite.binding as llvm

from tilekit.codegen.llvm import Function, Reg
from tilekit.errors import TileUnsupportedFeatureError
from tilekit.libdevice_file import read_libdevice
from tilekit.targets.llvm_context import Context
from tilekit.targets.nvptx.assembly import TRIPLE

# In lines of IR. A short function is always inlined. Once the copies of a long one have used up the
# budget, the kernel calls it instead, or ptxas would take seconds.
_SHORT, _INLINE_BUDGET = 50, 2500
_SETTINGS = {"__CUDA_FTZ": 0, "__CUDA_PREC_SQRT": 1, "__CUDA_ARCH": 800}

_SYMBOL = re.compile(r"@([\w.]+)")
_SETTING_QUERY = re.compile(r"call i32 @__nvvm_reflect\(ptr @([\w.]+)\)")
_ANNOTATION = re.compile(r" #\d+|, ![\w.]+ !\d+|^;.*\n| +; preds.*", re.MULTILINE)
_DEFINITION = re.compile(r"^define (?:internal )?(.*) \{$", re.MULTILINE)

_LOCK = threading.Lock()  # The library's LLVM context serves one thread at a time.


def call_libdevice(
    code: Function, name: str, calls: Sequence[Sequence[Reg]], total: int
) -> list[Reg]:
    """Call a function on each list of arguments. Its result has the type of the first.

    `total` counts the kernel's calls to it so far, these included.
    """
    with _LOCK:
        entities = _extract(name)
    for key, text in entities.items():
        code.module.define(key, text)
    length = entities[name].count("\n")
    inlines = length <= _SHORT or total * length <= _INLINE_BUDGET
    type, attribute = calls[0][0].type, "" if inlines else " noinline"
    return [
        code.pure(type, f"call {type} @{name}({', '.join(map(str, arguments))}){attribute}")
        for arguments in calls
    ]


@functools.cache
def _library() -> llvm.ModuleRef:
    if not (bitcode := read_libdevice()):
        raise TileUnsupportedFeatureError(
            "on the GPU this math function needs NVIDIA's libdevice, which is not installed",
            hint="pip install cuda-pathfinder nvidia-nvvm",
        )
    return Context().parse(bitcode)


@functools.cache
def _extract(name: str) -> dict[str, str]:
    """The text of a function and of all that it refers to, by name."""
    library = _library()
    source = "\n".join(_collect(library, name).values())
    for struct in library.struct_types:  # Spelled out, the types need no definitions.
        if struct.name:
            label, fields = str(struct).split(" = type ")
            source = source.replace(label, fields)
    with Context() as context:
        module = context.parse(source)
        _simplify(module)
        entities = _collect(module, name)
    for symbol, text in entities.items():
        attribute = "alwaysinline" if symbol == name else "noinline"
        entities[symbol] = _DEFINITION.sub(rf"define internal \1 {attribute} nounwind {{", text)
    return entities


def _collect(module: llvm.ModuleRef, name: str) -> dict[str, str]:
    """The text of `name` and all it uses, less metadata, with `__nvvm_reflect` calls answered."""
    variables = {variable.name: variable for variable in module.global_variables}

    def answer(query: re.Match[str]) -> str:
        setting = str(variables[query[1]])
        return f"add i32 0, {next(value for key, value in _SETTINGS.items() if key in setting)}"

    entities: dict[str, str] = {}
    pending = [name]
    while pending:
        if (symbol := pending.pop()) not in entities:
            text = str(variables[symbol] if symbol in variables else module.get_function(symbol))
            entities[symbol] = _SETTING_QUERY.sub(answer, _ANNOTATION.sub("", text))
            pending += _SYMBOL.findall(entities[symbol])
    return entities


def _simplify(module: llvm.ModuleRef) -> None:
    """Drop the branches that the settings rule out, once instead of in every inlined copy."""
    llvm.initialize_all_targets()
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    passes = llvm.create_new_module_pass_manager()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, builder)
