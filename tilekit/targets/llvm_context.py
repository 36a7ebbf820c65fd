"""Frees LLVM's modules at a known moment, whatever exception passes through.

llvmlite frees an object when Python collects it. A traceback can keep a module and its context
until the garbage collector takes both, in any order, and a module that is freed after its context
kills the process. So here the collector frees neither: closing the context frees its modules.
"""

from __future__ import annotations

from typing import Self

import llvmlite.binding as llvm

_open: set[Context] = set()  # Keeps unclosed contexts from being garbage collected.


class Context:
    """The owner of some modules. They last until its `with` block ends, or else for ever."""

    def __init__(self) -> None:
        self._context = llvm.create_context()
        self._modules: list[llvm.ModuleRef] = []
        self._knows_every_module = True
        _open.add(self)

    def parse(self, source: str | bytes) -> llvm.ModuleRef:
        """The module in some text or bitcode. Bad syntax raises `RuntimeError`."""
        parse = llvm.parse_assembly if isinstance(source, str) else llvm.parse_bitcode
        self._knows_every_module = False  # Ctrl-C could come before the new module is listed.
        try:
            self._modules.append(parse(source, self._context))
        except RuntimeError:
            self._knows_every_module = True
            raise
        self._knows_every_module = True
        return self._modules[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # An unlisted module would be freed after its context, so in that case leak the context.
        if self._knows_every_module:
            for module in self._modules:
                module.detach()
            self._context.close()
            _open.remove(self)
