"""The thread-language examples: compiled by tilekit, by Numba, and as CUDA C++ through CuPy."""

import importlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from benchmarks.configurations import UNTUNED, cdiv, table
from benchmarks.device import Launch, multiprocessors

_HERE = Path(__file__).resolve().parent
_EXAMPLES = {
    "matmul": "thread_matmul",
    "histogram": "thread_histogram",
    "reduce_sum": "thread_reduction",
    "diffuse": "thread_stencil",
}
_TILE = 32
_GRID_STRIDE = table("THREADS WAVES", (256, 8), (1024, 2), (256, 32))
_STENCIL = table("WIDTH HEIGHT", (64, 4), (32, 8), (128, 2), (256, 1))
_ROW = table("THREADS", (256,), (128,))

Dim = tuple[int, ...]
Kernels = dict[str, tuple[Callable[..., Launch], list[dict[str, Any]]]]
# Takes the kernel's name, the grid, the block, the arrays, and the sizes that C++ also needs.
Binder = Callable[[str, Dim, Dim, tuple[Tensor, ...], Dim], Launch]


@cache
def import_language(name: str) -> Any:
    """`tilekit.simt` or `numba.cuda`."""
    if name == "numba.cuda":
        vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs it; NumPy 2.5 lacks it.
        importlib.import_module(name).config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    return importlib.import_module(name)


class Examples:
    """The examples with their imports of `tilekit.simt` giving `language`, and no other change."""

    def __init__(self, language: str) -> None:
        self.language = language

    def load(self, name: str) -> Any:
        import_language(self.language)
        path, module = _HERE.parents[1] / "examples" / f"{name}.py", ModuleType(name)
        source = path.read_text().replace("from tilekit import simt", "import tilekit.simt as simt")
        exec(compile(source.replace("tilekit.simt", self.language), path, "exec"), vars(module))
        return module

    def arrays(self, *tensors: Tensor) -> list[Any]:
        return [import_language(self.language).as_cuda_array(tensor) for tensor in tensors]

    def kernels(self) -> Kernels:
        return _classic_kernels(self.bind) | {
            "thread_nbody": (self.nbody, UNTUNED),
            "thread_mandelbrot": (self.mandelbrot, table("WIDTH HEIGHT", (16, 16), (32, 4))),
            "thread_monte_carlo": (self.monte_carlo, _ROW),
            "thread_records": (self.records, _ROW),
            "thread_vectorize": (self.vectorize, UNTUNED),
            "thread_reduce": (self.reduce, UNTUNED),
        }

    def bind(self, name: str, grid: Dim, block: Dim, arrays: tuple[Tensor, ...], _: Dim) -> Launch:
        kernel = getattr(self.load(_EXAMPLES[name]), name)
        return partial(kernel[grid, block], *self.arrays(*arrays))

    def nbody(self, bodies: Tensor, velocities: Tensor, dt: float, out: Tensor) -> Launch:
        example = self.load("thread_nbody")
        launch = example.kick[len(bodies) // example.BLOCK, example.BLOCK]
        return partial(launch, *self.arrays(bodies, velocities, out), np.float32(dt))

    def mandelbrot(self, view: tuple[Any, ...], image: Tensor, WIDTH: int, HEIGHT: int) -> Launch:
        grid = cdiv(image.shape[1], WIDTH), cdiv(image.shape[0], HEIGHT)
        launch = self.load("thread_mandelbrot").mandelbrot[grid, (WIDTH, HEIGHT)]
        return partial(launch, *self.arrays(image), *view)

    def monte_carlo(self, points: int, out: Tensor, THREADS: int) -> Launch:
        example = self.load("thread_monte_carlo")
        states = example.create_xoroshiro128p_states(len(out), seed=1)
        launch = example.estimate_pi[len(out) // THREADS, THREADS]
        return partial(launch, states, points, *self.arrays(out))

    def records(self, particles: Tensor, dt: float, out: Tensor, THREADS: int) -> Launch:
        example = self.load("thread_records")
        arrays = [x.view(example.PARTICLE) for x in self.arrays(particles.ravel(), out.ravel())]
        return partial(example.drift[cdiv(len(out), THREADS), THREADS], *arrays, np.float32(dt))

    def vectorize(self, *tensors: Tensor) -> Launch:
        x, y, out = self.arrays(*tensors)
        return partial(self.load("thread_whole_arrays").length, x, y, out=out)

    def reduce(self, *tensors: Tensor) -> Launch:
        x, out = self.arrays(*tensors)
        return partial(self.load("thread_whole_arrays").total, x, res=out)


def cuda_kernels() -> Kernels:
    return _classic_kernels(_bind_cuda)


def _bind_cuda(name: str, grid: Dim, block: Dim, arrays: tuple[Tensor, ...], sizes: Dim) -> Launch:
    import cupy

    kernel = cupy.RawKernel((_HERE / "threads.cu").read_text(), name)
    return partial(kernel, grid, block, (*map(cupy.from_dlpack, arrays), *map(np.int32, sizes)))


def _classic_kernels(bind: Binder) -> Kernels:
    """The kernels that `threads.cu` has too."""

    def matmul(a: Tensor, b: Tensor, out: Tensor) -> Launch:
        grid = cdiv(b.shape[1], _TILE), cdiv(a.shape[0], _TILE)
        return bind("matmul", grid, (_TILE, _TILE), (a, b, out), (*a.shape, b.shape[1]))

    def accumulate(name: str, x: Tensor, out: Tensor, THREADS: int, WAVES: int) -> Launch:
        launch = bind(name, (WAVES * multiprocessors(),), (THREADS,), (x, out), x.shape)

        def from_zero() -> None:
            out.zero_()
            launch()

        return from_zero

    def stencil(old: Tensor, new: Tensor, WIDTH: int, HEIGHT: int) -> Launch:
        grid = cdiv(old.shape[1], WIDTH), cdiv(old.shape[0], HEIGHT)
        return bind("diffuse", grid, (WIDTH, HEIGHT), (old, new), old.shape)

    return {
        "thread_matmul": (matmul, UNTUNED),
        "thread_histogram": (partial(accumulate, "histogram"), _GRID_STRIDE),
        "thread_reduction": (partial(accumulate, "reduce_sum"), _GRID_STRIDE),
        "thread_stencil": (stencil, _STENCIL),
    }
