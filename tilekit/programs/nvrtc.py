"""Compiles CUDA C++ to relocatable PTX, with NVRTC. It needs no GPU."""

from __future__ import annotations

import functools
from typing import Any

from tilekit.arch import Arch
from tilekit.errors import TileError, TileUnsupportedFeatureError, TileValueError
from tilekit.ir.core import Source
from tilekit.language.foreign_sources import library_version
from tilekit.programs import cache, dump

# Stand-ins for C's standard headers, which NVRTC lacks. Most of what they declare is built in.
_INTEGERS = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64, "ptr")]
_USINGS = "".join(f"using ::cuda::std::{name};\n" for name in _INTEGERS)
_STDINT = f"#pragma once\n#include <cuda/std/cstdint>\n{_USINGS}"
_C_HEADERS = {
    "assert.h": "",
    "float.h": "#include <cuda/std/cfloat>\n",
    "limits.h": "#include <cuda/std/climits>\n",
    "math.h": "",
    "stddef.h": "",
    "stdint.h": _STDINT,
    "stdio.h": "",
    "stdlib.h": "",
}
_CXX_HEADERS = {
    name: f"#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
    for name in ("cmath", "cstddef", "cstdint", "limits", "type_traits")
}
_STANDARD_HEADERS = _C_HEADERS | _CXX_HEADERS | {"cstdint": _STDINT + _CXX_HEADERS["cstdint"]}


def compile_cuda(source: Source, arch: Arch) -> bytes:
    """The PTX of a .cu source. Kernels that link the same source share it through the cache."""
    key = cache.make_key(repr(source), str(arch), fingerprint())
    if (ptx := cache.read(key)) is None:
        ptx = _compile(source, arch)
        cache.write(key, ptx)
    return ptx


def version() -> str:
    return "{}.{}".format(*_call("nvrtcVersion"))


@functools.cache
def fingerprint() -> str:
    """The versions of NVRTC and of NVIDIA's headers."""
    return repr([version(), *map(library_version, _library_folders())])


def _compile(source: Source, arch: Arch) -> bytes:
    headers = {name: text.encode() for name, text in _STANDARD_HEADERS.items()}
    headers.update(source.headers)
    texts, names = list(headers.values()), [name.encode() for name in headers]
    options = [
        f"--gpu-architecture=compute_{arch.capability}",
        "--relocatable-device-code=true",
        *source.options,
        *(f"-I{folder}" for folder in _library_folders()),
    ]
    arguments = source.contents, source.name.encode(), len(headers), texts, names
    (program,) = _call("nvrtcCreateProgram", *arguments)
    try:
        encoded = [option.encode() for option in options]
        (status,) = _bindings().nvrtcCompileProgram(program, len(encoded), encoded)
        log = _output(program, "ProgramLog").decode(errors="replace").strip()
        if status:
            raise TileValueError(f"NVRTC cannot compile {source.name}:\n{log or status.name}")
        if log and dump.wants("log"):
            dump.show("log", source.name, log)
        return _output(program, "PTX")
    finally:
        _call("nvrtcDestroyProgram", program)


def _output(program: Any, kind: str) -> bytes:
    buffer = bytearray(*_call(f"nvrtcGet{kind}Size", program))
    _call(f"nvrtcGet{kind}", program, buffer)
    return bytes(buffer).rstrip(b"\0")


def _call(name: str, *args: Any) -> list[Any]:
    status, *results = getattr(_bindings(), name)(*args)
    if status:
        raise TileError(f"{name} failed with {status.name}")
    return results


@functools.cache
def _bindings() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        message = "linking CUDA C++ needs NVRTC, which is not installed"
        hint = "install tilekit's 'nvrtc' extra, or a CUDA toolkit"
        raise TileUnsupportedFeatureError(message, hint=hint) from None
    return nvrtc


@functools.cache
def _library_folders() -> list[str]:
    """Where CUB and Thrust, the CUDA runtime, and the headers that it builds on are installed."""
    from cuda.pathfinder import find_nvidia_header_directory

    folders = map(find_nvidia_header_directory, ("cccl", "cudart", "nvcc"))
    return list(dict.fromkeys(filter(None, folders)))
