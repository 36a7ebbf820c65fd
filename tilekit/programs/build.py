"""One kernel's code for each back end, made when first needed: from the disk cache, or anew."""

from __future__ import annotations

import dataclasses
import functools
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tilekit.arch import Arch
from tilekit.errors import TileError
from tilekit.ir.core import Kernel
from tilekit.ir.printer import format_kernel
from tilekit.libdevice_file import libdevice_digest
from tilekit.programs import cache, container, dump
from tilekit.programs.description import posts_prints
from tilekit.programs.program import Program
from tilekit.programs.target import CPU, CUDA, Backend
from tilekit.programs.timeout import within_timeout
from tilekit.usage_errors import LaunchError

if TYPE_CHECKING:
    from tilekit.programs.compile import Lowered


class Code:
    """A kernel's program for each back end."""

    def __init__(self, name: str, tile_ir: str, programs: Iterable[Program] = ()):
        self.name, self.tile_ir = name, tile_ir
        self.variables: dict[str, Any] = {}  # Device variables by name. Programs may use only some.
        self._programs = {program.target.backend: program for program in programs}

    def program(self, backend: Backend) -> Program:
        if backend not in self._programs:
            self._programs[backend] = self._make(backend)
        return self._programs[backend]

    def traced(self) -> Kernel:
        """The kernel as the front end made it. The caller must not change it."""
        raise TileError(f"{self.name} was deserialized, and has only the text of its tile IR")

    def lowered(self) -> Kernel:
        """The kernel after the passes. The caller must not change it."""
        return self.traced()

    def printing_unwatched(self) -> Code:
        """The same kernel, in a form whose prints need no runtime."""
        return self

    def _make(self, backend: Backend) -> Program:
        raise LaunchError(f"{self.name} was not serialized for the {backend} target")


class Build(Code):
    """Code that is compiled from a traced kernel."""

    def __init__(self, kernel: Kernel, arch: Arch, constants: Sequence[str] = ()):
        """`constants` are the texts of the constant arguments, which go into the cache key."""
        super().__init__(kernel.name, format_kernel(kernel))
        # Remarks, failed assertions and line tables name source lines, so those are in the key.
        places = dict.fromkeys(op.location for op in kernel.body.walk())
        numbers = {place: number for number, place in enumerate(places)}
        lines = [numbers[op.location] for op in kernel.body.walk()], list(places)
        self.variables, self._sources = kernel.variables, list(kernel.sources.values())
        details = repr((lines, self._sources, constants))
        self.identity = self.tile_ir, details, repr(kernel.options), str(arch)
        self.compiled: set[str] = set()  # The back ends that the disk cache could not serve.
        self._kernel, self._arch = kernel, arch
        self._lowered: Lowered | None = None
        self._lock = threading.RLock()

    def traced(self) -> Kernel:
        return self._kernel

    def lowered(self) -> Kernel:
        return self._lower().kernel

    def printing_unwatched(self) -> Code:
        if not posts_prints(self.program(CUDA).output):
            return self
        options = dataclasses.replace(self._kernel.options, prints_unwatched=True)
        return Build(dataclasses.replace(self._kernel, options=options), self._arch)

    def _make(self, backend: Backend) -> Program:
        key = cache.make_key(*self.identity, backend, self._fingerprint(backend))
        if (entry := cache.read(key)) is not None:
            self._log(f"found the {backend} code in the disk cache")
            if dump.wanted_passes():
                self._lower()  # The passes run only to be shown.
            return Program.from_sections(container.unpack(entry))
        return within_timeout(self.name, functools.partial(self._compile, backend, key))

    def _fingerprint(self, backend: Backend) -> str:
        """Identifies the tools, other than tilekit, that the code for `backend` depends on."""
        if backend == CPU:
            return host_fingerprint()
        if not any(source.kind == "cu" for source in self._sources):
            return libdevice_digest()
        from tilekit.programs import nvrtc

        return libdevice_digest() + nvrtc.fingerprint()

    def _compile(self, backend: Backend, key: str) -> Program:
        with self._lock:
            if backend in self._programs:  # Another thread has made it meanwhile.
                return self._programs[backend]
            start = time.perf_counter()
            lowered = self._lower()
            middle = time.perf_counter()
            program = self._programs[backend] = lowered.compile(backend)
            self.compiled.add(backend)
        passes, rest = 1000 * (middle - start), 1000 * (time.perf_counter() - middle)
        self._log(f"passes {passes:.0f} ms, {backend} code {rest:.0f} ms", *program.remarks)
        cache.write(key, container.pack(program.to_sections()))
        return program

    def _lower(self) -> Lowered:
        from tilekit.programs.compile import Lowered

        with self._lock:
            if self._lowered is None:
                self._lowered = Lowered(self._kernel, self._arch)
            return self._lowered

    def _log(self, *lines: str) -> None:
        if dump.wants("log"):
            dump.show("log", self.name, "\n".join(lines))


def describe_entry(entry: cache.Entry) -> str:
    """The kernel and the target whose code is in a file of the disk cache."""
    try:
        program = Program.from_sections(container.unpack(cache.read_file(entry.path) or b""))
    except TileError:
        return "(not a kernel)"
    except (LookupError, TypeError, ValueError):
        return "(from another version of tilekit)"
    return f"{program.symbol} for {program.target}"


def host_fingerprint() -> str:
    """The processor and the LLVM version, on which code for the CPU target depends."""
    from tilekit.targets.host.jit import fingerprint

    return fingerprint()
