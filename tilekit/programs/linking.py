"""Prepares the code that a kernel links: LLVM IR joins its module, and the rest goes with it."""

from __future__ import annotations

import re

from tilekit.arch import Arch
from tilekit.errors import Location, TileUnsupportedFeatureError, TileValueError, located
from tilekit.ir.core import Kernel, Source
from tilekit.ir.ops.foreign import Call
from tilekit.programs.program import Linked

_DRIVER_FUNCTIONS = ("malloc", "free", "vprintf", "__assertfail")
_ELF_MAGIC = b"\x7fELF"


def link_for_gpu(kernel: Kernel, text: str, arch: Arch) -> tuple[str, tuple[Linked, ...]]:
    """The kernel's LLVM module `text` with all .ll files in it, and the rest as PTX or cubins."""
    calls, sources = kernel.body.find(Call), _distinct_sources(kernel)
    with located(_first_place(calls)):
        text = _with_llvm_ir(text, sources, str(arch))
        linked = tuple(_relocatable(source, arch) for source in sources if source.kind != "ll")
    _check_defined(calls, text, linked)
    return text, linked


def link_for_host(kernel: Kernel, text: str) -> str:
    calls, sources = kernel.body.find(Call), _distinct_sources(kernel)
    with located(_first_place(calls)):
        if names := [source.name for source in sources if source.kind != "ll"]:
            raise TileUnsupportedFeatureError(
                f"the CPU target cannot run foreign GPU code, and the kernel links {names[0]}",
                hint="run it on a GPU, or link a .ll file; compile(..., arch='sm_90') needs no GPU",
            )
        text = _with_llvm_ir(text, sources, None)
    _check_defined(calls, text, ())
    return text


def _distinct_sources(kernel: Kernel) -> list[Source]:
    return list(dict.fromkeys(kernel.sources.values()))


def _first_place(calls: list[Call]) -> Location | None:
    return calls[0].location if calls else None


def _with_llvm_ir(text: str, sources: list[Source], processor: str | None) -> str:
    if not (modules := [source for source in sources if source.kind == "ll"]):
        return text
    from tilekit.targets.linking import link_llvm_ir

    return link_llvm_ir(text, modules, processor)


def _relocatable(source: Source, arch: Arch) -> Linked:
    if source.kind == "cu":
        from tilekit.programs.nvrtc import compile_cuda

        return Linked(source.name, "ptx", compile_cuda(source, arch))
    if source.kind == "cubin" and not source.contents.startswith(_ELF_MAGIC):
        raise TileValueError(f"{source.name} is not a cubin")
    return Linked(source.name, source.kind, source.contents)


def _check_defined(calls: list[Call], text: str, linked: tuple[Linked, ...]) -> None:
    """Report an undefined function on the line of its call. The driver finds other link errors."""
    for call in calls:
        name = call.function
        in_module = re.search(rf"^define internal [^@]*@{name}\(", text, re.MULTILINE)
        if in_module or name in _DRIVER_FUNCTIONS:
            continue
        if not any(re.search(rf"\b{name}\b".encode(), each.code) for each in linked):
            raise TileValueError(
                f"unresolved symbol: none of the linked code defines {name}()",
                call.location,
                hint='list its source in `link`, and define it as `extern "C" __device__`',
            )
