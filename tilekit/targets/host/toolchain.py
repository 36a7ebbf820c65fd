"""Turns LLVM IR into object code for this processor, and links it into the process."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Mapping
from ctypes import CFUNCTYPE, c_int32
from typing import Any

import llvmlite.binding as llvm

from tilekit.errors import TileCompilerExecutionError
from tilekit.targets.host.native.library import library_symbols, library_text
from tilekit.targets.host.native.routine import symbol
from tilekit.targets.host.state import Machine
from tilekit.targets.llvm_context import Context

_LOCK = threading.RLock()
_OBJECT = "object"


def fingerprint() -> str:
    """What object code depends on, besides tilekit itself."""
    features = llvm.get_host_cpu_features().flatten()
    version = ".".join(map(str, llvm.llvm_version_info))
    return f"LLVM {version} {llvm.get_process_triple()} {llvm.get_host_cpu_name()} {features}"


@functools.cache
def _target_machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=level,
        reloc="pic",
        codemodel="small",
    )


def compile_object(text: str, *, optimize: bool = False) -> bytes:
    """Compile LLVM IR. Kernels are not optimized, which would take longer than most runs."""
    machine = _target_machine(1 if optimize else 0)
    with Context() as context:
        try:
            module = context.parse(text)
            module.verify()
        except RuntimeError as error:
            raise TileCompilerExecutionError(f"compiler bug: invalid LLVM IR: {error}") from None
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        if optimize:
            _simplify(module, machine)
        return bytes(machine.emit_object(module))


def _simplify(module: Any, machine: Any) -> None:
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_new_gvn_pass()
    passes.add_dead_store_elimination_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


class LinkedObject:
    """Object code, linked into the process for as long as this lives."""

    def __init__(self, code: bytes, entry: str, imports: Mapping[str, int] | None = None):
        # A linker never frees all that an object took, so each object has its own.
        self._linker = llvm.create_lljit_compiler(_target_machine(0), use_jit_link=True)
        self._trackers: dict[str, Any] = {}  # Dropping any one of them unloads the whole object.
        weakref.finalize(self, _unload, self._trackers, self._linker).atexit = False
        builder = llvm.JITLibraryBuilder().add_object_img(code).export_symbol(entry)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        try:
            self._trackers[entry] = builder.add_current_process().link(self._linker, _OBJECT)
        except RuntimeError as error:
            raise TileCompilerExecutionError(f"cannot load code for the CPU: {error}") from None
        self.entry = self.address(entry)

    def address(self, name: str) -> int:
        with _LOCK:
            if name not in self._trackers:
                self._trackers[name] = self._linker.lookup(_OBJECT, name)
        return self._trackers[name][name]


def _unload(trackers: Mapping[str, Any], linker: Any) -> None:
    """Free the object before its linker. The garbage collector might do the reverse."""
    for resource in (*trackers.values(), linker):
        resource.close()


class Library(LinkedObject):
    """The native routines, and their state."""

    def __init__(self) -> None:
        text = library_text(llvm.get_process_triple())
        super().__init__(compile_object(text, optimize=True), symbol("start"))
        self.exports = {name: self.address(name) for name in library_symbols()}
        self.machine = Machine.from_address(self.exports[symbol("machine")])
        self.start = CFUNCTYPE(None)(self.entry)
        self.resume = CFUNCTYPE(c_int32)(self.exports[symbol("resume")])


_cached_library = functools.cache(Library)


def library() -> Library:
    with _LOCK:
        return _cached_library()
