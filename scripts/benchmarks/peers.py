"""The contenders, each with a table of kernels and the configurations worth trying.

A kernel's `prepare(*inputs, out, **configuration)` returns a function that launches it. Each list
of configurations starts with the likeliest winner, which is all that a quick run tries.
"""

import importlib
import os
from collections.abc import Callable
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Any, NamedTuple

from benchmarks import with_pointers, with_threads
from benchmarks.device import ON_GPU, Launch
from benchmarks.problems import Problem
from benchmarks.results import CUDA, NUMBA, OURS, PADDED

_PACKAGES = {"torch": "torch", "Triton": "triton", "cuTile": "cuda-tile", NUMBA: "numba-cuda"}


class Contender(NamedTuple):
    peer: str
    configuration: dict[str, Any]

    def __str__(self) -> str:
        settings = (f"{name}={value}" for name, value in self.configuration.items())
        return " ".join([self.peer, *settings])

    def prepare(self, kernel: str, problem: Problem) -> Launch:
        prepare, _ = _kernels(self.peer)[kernel]
        return prepare(*problem.inputs, problem.out, **self.configuration)


def installed_versions() -> dict[str, str]:
    """The peers that can run here."""
    import tilekit

    versions = {OURS: tilekit.__version__}
    for peer, package in _PACKAGES.items():
        interpreted = peer == "Triton" and os.environ.get("TRITON_INTERPRET") == "1"
        found = next(iter(distributions(name=package)), None)
        if found and (ON_GPU or interpreted or peer == "torch"):
            versions[peer] = found.version
    if ON_GPU and find_spec("cupy"):
        versions[CUDA] = "C++ through CuPy"
    return versions


def contenders(peer: str, kernel: str) -> list[Contender]:
    _, configurations = _kernels(peer).get(kernel, (None, []))
    if peer == "cuTile":  # It gains from this hint. Our kernels run with none.
        configurations = [each | {"occupancy": n} for each in configurations for n in (1, 2)]
    return [Contender(peer, configuration) for configuration in configurations]


@cache
def _kernels(peer: str) -> dict[str, tuple[Callable[..., Launch], list[dict[str, Any]]]]:
    if peer == "torch":
        return importlib.import_module("benchmarks.with_torch").KERNELS
    if peer == "Triton":
        families = ("memory", "matmul", "attention")
        modules = [importlib.import_module(f"benchmarks.with_triton_{name}") for name in families]
        kernels = {name: kernel for module in modules for name, kernel in module.KERNELS.items()}
        return kernels | with_pointers.kernels("triton")
    if peer == CUDA:
        return with_threads.cuda_kernels()
    if peer == NUMBA:
        return with_threads.Examples("numba.cuda").kernels()
    language = "tilekit" if peer in (OURS, PADDED) else "cuda.tile"
    examples = importlib.import_module("benchmarks.with_tiles").Examples
    tiles = examples(language, pads=peer != OURS).kernels()
    if language == "tilekit":
        tiles |= importlib.import_module("benchmarks.with_ops").kernels(pads=peer == PADDED)
    if peer != OURS:
        return tiles
    threads = with_threads.Examples("tilekit.simt").kernels()
    return tiles | threads | with_pointers.kernels("tilekit.triton")
