"""Writes a kernel to a file that any CUDA program can load."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import IO, Any, Literal, NamedTuple

from tilekit.arch import Arch
from tilekit.compilation.conversion import signature_of
from tilekit.compilation.signature import KernelSignature, mangle_kernel_name
from tilekit.errors import TileUnsupportedFeatureError
from tilekit.programs.build import Build
from tilekit.programs.program import Program
from tilekit.programs.target import CUDA
from tilekit.runtime.dispatcher import Dispatcher
from tilekit.signature.types import ConstantType, leaves
from tilekit.usage_errors import UsageTypeError, UsageValueError

_DEBUG_OPTIONS: dict[str, dict[str, Any]] = {
    "none": {"lineinfo": False},
    "line": {"lineinfo": True},
    "full": {"lineinfo": True, "opt_level": 0},
}


class ExportedKernel(NamedTuple):
    """What a launch of one exported signature must know."""

    symbol: str
    threads: int  # The block's size along x, or 0 for a thread kernel.
    shared_bytes: int  # Dynamic shared memory.


def export_kernel(
    kernel: Dispatcher,
    signatures: Iterable[KernelSignature] | KernelSignature,
    output_file: IO[bytes] | str | bytes | os.PathLike[str],
    *,
    gpu_code: str | None = None,
    output_format: Literal["ptx", "llvm_ir", "cubin"],
    bytecode_version: str | None = None,
    debug_info: Literal["full", "line", "none"] = "line",
) -> list[ExportedKernel]:
    """Compile `kernel` for each signature into one module, and say how to launch each entry.

    Args:
        output_file: A path, or a file that is open for writing bytes.
        gpu_code: The architecture, such as "sm_90". No GPU is needed.
        output_format: "ptx", "llvm_ir", or "cubin", which needs ptxas.
        bytecode_version: Ignored. It lets programs written for cuTile run unchanged.
        debug_info: "line" adds Python line numbers, and "full" also sets `opt_level=0`.
    """
    _check_request(kernel, gpu_code, output_format, debug_info)
    arch = Arch.parse(str(gpu_code))
    signatures = list(signatures) if isinstance(signatures, Iterable) else [signatures]
    if not all(isinstance(each, KernelSignature) for each in signatures):
        raise UsageTypeError("each signature of an export must be a KernelSignature")
    symbols = [
        each.symbol or mangle_kernel_name(kernel.py_func.__name__, each) for each in signatures
    ]
    if not symbols or len(set(symbols)) < len(symbols):
        raise UsageValueError("an export needs one or more signatures, with distinct symbols")
    options = _DEBUG_OPTIONS[debug_info]
    programs = [_compile(kernel, *pair, arch, options) for pair in zip(signatures, symbols)]
    entries = [ExportedKernel(each.symbol, each.threads, each.shared_bytes) for each in programs]
    _write(output_file, _render(programs, entries, output_format))
    return entries


def _check_request(kernel: object, gpu_code: object, output_format: str, debug_info: str) -> None:
    if not isinstance(kernel, Dispatcher):
        raise UsageTypeError(f"{kernel!r} is not a kernel", hint="decorate it with @kernel")
    formats = "the formats are 'ptx', 'llvm_ir' and 'cubin'"
    if output_format == "tileir_bytecode":
        raise TileUnsupportedFeatureError("tilekit does not make Tile IR bytecode", hint=formats)
    if output_format not in ("ptx", "llvm_ir", "llvm", "cubin"):
        raise UsageValueError(f"{output_format!r} is not an output format", hint=formats)
    if debug_info not in _DEBUG_OPTIONS:
        raise UsageValueError(f"debug_info must be 'full', 'line' or 'none', not {debug_info!r}")
    if gpu_code is None:
        raise UsageValueError("an export needs gpu_code, such as 'sm_90'")


def _compile(
    kernel: Dispatcher, signature: KernelSignature, symbol: str, arch: Arch, options: dict[str, Any]
) -> Program:
    if not re.fullmatch(r"[A-Za-z]\w*|_\w+", symbol, re.ASCII):
        raise UsageValueError(f"{symbol!r} cannot be a symbol", hint="use a C identifier")
    types = signature_of(signature.parameters)
    if len(types) != len(kernel.parameters):
        expected = f"{kernel.py_func.__name__} has the parameters ({', '.join(kernel.parameters)})"
        raise UsageTypeError(f"{expected}, but the signature has {len(types)} constraints")
    for name, rule, type in zip(kernel.parameters, kernel.rules, types):
        parts = [part for _, part in leaves([(name, type)])]
        if rule.is_constant and not all(isinstance(part, ConstantType) for part in parts):
            raise UsageTypeError(f"{name!r} is annotated as a constant, but its constraint is not")
    # The checks of `debug` report through tilekit's launcher, which an export does not have.
    traced = kernel.trace(types, arch, plain_launch=True, debug=False, **options).kernel
    traced.name = symbol
    program = Build(traced, arch).program(CUDA)
    if program.variables:
        message = f"a kernel that uses device variables, such as {min(program.variables)!r}, "
        hint = "pass an array as an argument, or use compile() and serialize()"
        raise TileUnsupportedFeatureError(message + "cannot be exported", hint=hint)
    if program.symbol != symbol:
        raise UsageValueError(f"{symbol!r} cannot be a symbol", hint=f"try {program.symbol!r}")
    return program


def _render(programs: list[Program], entries: list[ExportedKernel], output_format: str) -> bytes:
    if len(programs) == 1:
        llvm_ir, ptx = programs[0].llvm_ir, programs[0].code.decode()
    else:
        from tilekit.compilation.merging import merge_programs

        llvm_ir, ptx = merge_programs(programs)
    if output_format == "cubin":
        from tilekit.programs.binaries import assemble

        linked = dict.fromkeys(part for program in programs for part in program.linked)
        return assemble(ptx, list(linked), programs[0].target.arch).cubin
    marker, text = ("//", ptx) if output_format == "ptx" else (";", llvm_ir)
    notes = [f"{marker} {s}: threads={n} shared_bytes={size}\n" for s, n, size in entries]
    return "".join([*notes, text]).encode()


def _write(output_file: IO[bytes] | str | bytes | os.PathLike[str], data: bytes) -> None:
    if isinstance(output_file, str | bytes | os.PathLike):
        with open(output_file, "wb") as file:
            file.write(data)
    else:
        output_file.write(data)
