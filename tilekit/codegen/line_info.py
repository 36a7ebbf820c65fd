"""Debug metadata that ties each instruction to the Python line that it came from."""

from __future__ import annotations

import os
from functools import cached_property

from tilekit.codegen.llvm import Module
from tilekit.codegen.strings import quoted
from tilekit.errors import Location
from tilekit.ir.core import Kernel

_FIRST_NODE = 1000  # Lower numbers are left to the rest of the module.


class LineTable:
    """Gives the `!dbg` attachments of a kernel. Unless `enabled`, they are empty.

    LLVM turns them into `.file` and `.loc` directives alone, so the code stays optimized.
    """

    def __init__(self, module: Module, kernel: Kernel, enabled: bool):
        self._module = module
        self._nodes: dict[str, str] = {}
        locations = (op.location.chain()[0] for op in kernel.body.walk() if op.location)
        self._outermost = next(locations, None) if enabled else None

    @property
    def attachment(self) -> str:
        """The `!dbg` text that follows the attributes of the kernel's `define`."""
        return f" !dbg {self._kernel}" if self._outermost else ""

    def suffix(self, location: Location | None) -> str:
        """The `!dbg` text that ends an instruction from `location`."""
        if self._outermost is None:
            return ""
        nowhere = Location(self._outermost.file, self._outermost.function, line=0)
        return f", !dbg {self._place(location or nowhere)}"

    @cached_property
    def _kernel(self) -> str:
        assert self._outermost is not None
        return self._subprogram(self._outermost)

    @cached_property
    def _unit(self) -> str:
        assert self._outermost is not None
        file = self._file(self._outermost)
        unit = self._node(
            f"distinct !DICompileUnit(language: DW_LANG_Python, file: {file}, "
            'producer: "tilekit", isOptimized: true, emissionKind: DebugDirectivesOnly)'
        )
        version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        self._module.define("llvm.dbg.cu", f"!llvm.dbg.cu = !{{{unit}}}")
        self._module.define("debug version", f"!llvm.module.flags = !{{{version}}}")
        return unit

    def _place(self, location: Location) -> str:
        column = 0 if location.column is None else location.column + 1
        position = f"line: {location.line}, column: {min(column, 0xFFFF)}"
        if location.caller is None:
            return self._node(f"!DILocation({position}, scope: {self._kernel})")
        scope, caller = self._subprogram(location), self._place(location.caller)
        return self._node(f"!DILocation({position}, scope: {scope}, inlinedAt: {caller})")

    def _subprogram(self, location: Location) -> str:
        file, name = self._file(location), quoted(location.function)
        type = self._node("!DISubroutineType(types: !{})")
        return self._node(
            f"distinct !DISubprogram(name: {name}, linkageName: {name}, scope: {file}, "
            f"file: {file}, type: {type}, spFlags: DISPFlagDefinition | DISPFlagOptimized, "
            f"unit: {self._unit})"
        )

    def _file(self, location: Location) -> str:
        directory, name = os.path.split(location.file.replace('"', "'"))  # PTX has no \" escape.
        return self._node(f"!DIFile(filename: {quoted(name)}, directory: {quoted(directory)})")

    def _node(self, text: str) -> str:
        if text not in self._nodes:
            name = self._nodes[text] = f"!{_FIRST_NODE + len(self._nodes)}"
            self._module.define(name, f"{name} = {text}")
        return self._nodes[text]
