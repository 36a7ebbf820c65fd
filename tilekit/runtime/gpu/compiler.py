"""Has the driver compile a program's PTX, and link it if it calls other code."""

from __future__ import annotations

import ctypes
from typing import Any

from tilekit.errors import TileCompilerExecutionError, TileValueError
from tilekit.programs import dump
from tilekit.programs.directives import has_line_info, ptx_version, register_limit
from tilekit.programs.program import Linked, Program
from tilekit.runtime.gpu.driver import DriverError, bindings, call
from tilekit.usage_errors import LaunchError

_LOG_BYTES = 1 << 14


def load_module(program: Program) -> Any:
    """Load `program` as a module in the current context."""
    if program.linked:  # Link only if needed: ptxas makes slower code for linking.
        return call("cuModuleLoadData", _link_cubin(program))
    info, errors = bytearray(_LOG_BYTES), bytearray(_LOG_BYTES)
    settings: dict[str, Any] = {}
    if verbose := dump.wants("log"):
        settings.update(INFO_LOG_BUFFER=info, INFO_LOG_BUFFER_SIZE_BYTES=_LOG_BYTES, LOG_VERBOSE=1)
    options = _jit_options(program, errors, settings)
    try:
        module = call("cuModuleLoadDataEx", program.code + b"\0", *options)
    except DriverError as error:
        if error.code == "CUDA_ERROR_UNSUPPORTED_PTX_VERSION":
            raise _driver_too_old(program) from None
        if error.code != "CUDA_ERROR_INVALID_PTX":
            raise
        message = f"the driver refused the PTX of {program.symbol}:\n{_text(errors)}"
        raise TileCompilerExecutionError(message) from None
    if verbose:
        dump.show("log", program.symbol, _text(info) or "the driver's compiler had no remarks")
    return module


def _driver_too_old(program: Program) -> LaunchError:
    needed, cuda = ptx_version(program.code.decode()), call("cuDriverGetVersion")
    message = (
        f"{program.symbol} needs PTX {needed / 10}, and the NVIDIA driver, "
        f"which is for CUDA {cuda // 1000}.{cuda % 1000 // 10}, is too old for that"
    )
    hint = "update the driver, or try the plainer code of TILEKIT_TARGET=cuda:sm_80"
    return LaunchError(message, hint=hint)


def _link_cubin(program: Program) -> bytes:
    errors, limit = bytearray(_LOG_BYTES), register_limit(program.code.decode())
    options = _jit_options(program, errors, {"MAX_REGISTERS": limit} if limit else {})
    state = call("cuLinkCreate", *options)
    try:
        for name, kind, code in (Linked(program.symbol, "ptx", program.code), *program.linked):
            input_type = getattr(bindings().CUjitInputType, f"CU_JIT_INPUT_{kind.upper()}")
            data = code + b"\0" if kind == "ptx" else code
            call("cuLinkAddData", state, input_type, data, len(data), name.encode(), 0, None, None)
        address, size = call("cuLinkComplete", state)
        return ctypes.string_at(int(address), size)
    except DriverError as error:
        message = f"the driver cannot link {program.symbol}:\n{_text(errors) or error.message}"
        raise TileValueError(message, hint=error.hint) from None
    finally:
        bindings().cuLinkDestroy(state)


def _jit_options(
    program: Program, errors: bytearray, more: dict[str, Any]
) -> tuple[int, list[Any], list[Any]]:
    """The count, the names and the values, as the driver takes them."""
    settings = {"ERROR_LOG_BUFFER": errors, "ERROR_LOG_BUFFER_SIZE_BYTES": len(errors), **more}
    if has_line_info(program.code.decode()):
        settings["GENERATE_LINE_INFO"] = 1
    names = [getattr(bindings().CUjit_option, f"CU_JIT_{name}") for name in settings]
    return len(names), names, list(settings.values())


def _text(log: bytearray) -> str:
    return log.partition(b"\0")[0].decode(errors="replace").strip()
