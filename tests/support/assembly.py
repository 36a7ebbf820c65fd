"""Puts kernels that ran on the CPU target through ptxas, which checks what the CPU cannot."""

import contextlib
from typing import Any, NamedTuple
from unittest import mock

from tilekit.arch import Arch
from tilekit.errors import TileError, TileInternalError
from tilekit.programs.binaries import assemble
from tilekit.programs.build import Build
from tilekit.programs.target import CPU, CUDA
from tilekit.runtime import reports
from tilekit.runtime.dispatcher import Dispatcher

ARCHITECTURES = (Arch(80), Arch(90), Arch(120))


class Recipe(NamedTuple):
    """How to compile a kernel again. It does not keep the kernel itself alive."""

    cls: type
    function: Any
    options: dict
    signature: tuple


@contextlib.contextmanager
def recording():
    """Give a list that collects the kernels compiled for the CPU target."""
    recipes, traced, trace = [], {}, Dispatcher.trace

    def note_trace(kernel, signature, *args, **kwargs):
        traced[id(signature)] = Recipe(type(kernel), kernel.py_func, kernel.options, signature)
        return trace(kernel, signature, *args, **kwargs)

    def note_success(compiled):
        if compiled.target.backend == CPU and id(compiled.signature) in traced:
            recipes.append(traced.pop(id(compiled.signature)))

    reports.observers.append(note_success)
    try:
        with mock.patch.object(Dispatcher, "trace", note_trace):
            yield recipes
    finally:
        reports.observers.remove(note_success)


def assemble_all(recipes, architectures):
    for recipe in recipes:
        for arch in architectures:
            _assemble(recipe, arch)


def _assemble(recipe, arch):
    kernel = recipe.cls(recipe.function, **recipe.options)
    try:
        program = Build(kernel.trace(recipe.signature, arch).kernel, arch).program(CUDA)
    except TileInternalError:
        raise
    except TileError:
        return  # A clear refusal is right where this GPU lacks a dtype or the shared memory.
    assemble(program.code.decode())
