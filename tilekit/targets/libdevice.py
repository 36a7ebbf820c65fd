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

from tilekit.codegen.elementwise.routines import call_routine
from tilekit.codegen.llvm import Function, Reg, register_type
from tilekit.errors import TileUnsupportedFeatureError
from tilekit.ir.libdevice import prototypes
from tilekit.libdevice_file import read_libdevice
from tilekit.targets.llvm_context import Context
from tilekit.targets.nvptx.assembly import TRIPLE

_SETTINGS = {"__CUDA_FTZ": 0, "__CUDA_PREC_SQRT": 1, "__CUDA_ARCH": 800}

_SYMBOL = re.compile(r"@([\w.]+)")
_SETTING_QUERY = re.compile(r"call i32 @__nvvm_reflect\(ptr @([\w.]+)\)")
_ANNOTATION = re.compile(r" #\d+|, ![\w.]+ !\d+|^;.*\n| +; preds.*", re.MULTILINE)
_DEFINITION = re.compile(r"^define (?:internal )?(.*) \{$", re.MULTILINE)

_LOCK = threading.Lock()  # The library's LLVM context serves one thread at a time.


def libdevice_entities(name: str) -> dict[str, str]:
    """The text of a function, such as "sinf", and of all that it refers to, by symbol."""
    with _LOCK:
        return _extract(f"__nv_{name}")


def call_libdevice(code: Function, name: str, arguments: Sequence[Reg], inline: bool) -> list[Reg]:
    """Call a function whose entities are in the module, and give all of its results."""
    symbol, types = f"__nv_{name}", list(map(register_type, prototypes()[name].results))
    attribute = "" if inline else " noinline"
    if len(types) == 1:
        listed = ", ".join(map(str, arguments))
        return [code.pure(types[0], f"call {types[0]} @{symbol}({listed}){attribute}")]
    returns = not code.module.entities[symbol].lstrip().startswith("define internal void")

    def build(body: Function, *parameters: Reg) -> Reg:
        slots = {body.alloca(type): type for type in types[returns:]}
        call = f"@{symbol}({', '.join(map(str, (*parameters, *slots)))}){attribute}"
        returned = types[0] if returns else "void"
        first = body.invoke(returned, f"call {returned} {call}")
        return body.struct([first] * returns + [body.load(t, slot) for slot, t in slots.items()])

    routine = f"{name}_{'inline' if inline else 'called'}"
    return code.fields(call_routine(code, routine, "alwaysinline", arguments, build), types)


@functools.cache
def _library() -> llvm.ModuleRef:
    if not (bitcode := read_libdevice()):
        raise TileUnsupportedFeatureError(
            "this math function needs NVIDIA's libdevice, which is not installed",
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
