"""Triton's names for errors. Those that tilekit already has are the same classes."""

from __future__ import annotations

from tilekit.errors import (
    TileCompilerExecutionError,
    TileError,
    TileStaticAssertionError,
    TileSyntaxError,
)

TritonError = CompilationError = TileError
CompileTimeAssertionFailure = TileStaticAssertionError
UnsupportedLanguageConstruct = TileSyntaxError
PTXASError = TileCompilerExecutionError


class OutOfResources(TileError):
    """A configuration needs more than one block of the GPU has. Autotuners skip it."""

    def __init__(self, required: int, limit: int, name: str):
        super().__init__(f"out of resource: {name}, Required: {required}, Hardware limit: {limit}")
        self.args = self.required, self.limit, self.name = required, limit, name


class AutotunerError(TileError):
    """An autotuner has no configuration to choose."""


class InterpreterError(TileError):
    """Never raised: the CPU target takes the interpreter's place."""
