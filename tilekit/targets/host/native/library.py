"""Gathers the native routines into one module."""

from __future__ import annotations

import ctypes

from tilekit.codegen.llvm import Module

# Importing a routine is what declares it.
from tilekit.targets.host.native import barriers, memory, races, scheduler, thread_votes, warps  # noqa: F401
from tilekit.targets.host.native.fibers import fiber_routines
from tilekit.targets.host.native.routine import MACHINE, define_routines, routine_names, symbol
from tilekit.targets.host.state import Machine


def library_symbols() -> list[str]:
    return [symbol(name) for name in ("machine", *routine_names())]


def library_text(triple: str) -> str:
    module = Module()
    storage = f"[{ctypes.sizeof(Machine)} x i8]"
    module.define("machine", f"{MACHINE.name} = global {storage} zeroinitializer, align 8")
    module.define("fibers", fiber_routines(triple))
    define_routines(module)
    return str(module)
