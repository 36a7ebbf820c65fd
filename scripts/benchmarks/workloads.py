"""What is measured, and how fast it should be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from benchmarks import problems, thread_problems
from benchmarks.device import ON_GPU, size
from benchmarks.results import BEST_PEER, COPY, CUDA, NUMBA, PADDED, Goal


@dataclass(frozen=True)
class Workload:
    title: str
    kernel: str  # Its key in each peer's `KERNELS`.
    make_problem: Callable[[], problems.Problem]
    unit: str
    goals: tuple[Goal, ...]
    arch: str | None = None  # Take this architecture's code path instead of the GPU's own.

    @property
    def environment(self) -> dict[str, str]:
        if self.arch is None:
            return {}
        return {"TILEKIT_TARGET": f"{'cuda' if ON_GPU else 'cpu'}:{self.arch}"}


_MATCH_TRITON = (Goal("Triton", 1.0),)
_MATCH_CUBLAS = (Goal("torch", 1.03),)
_MATCH_CUDNN = (Goal("torch", 1.08), Goal("Triton", 1.1))
_MATCH_NUMBA = Goal(NUMBA, 0.98)
_MATCH_BEST = (Goal(BEST_PEER, 0.99),)
_BEAT_PADDING = (Goal(PADDED, 1.15), Goal("torch", 1.0))
_CUBE = (size(4096),) * 3
_FEW_TILES = (512, 512, 65536), (Goal("torch", 0.95),)


def _memory_bound(
    title: str,
    kernel: str,
    problem: Callable[..., problems.Problem],
    *shape: int,
    goals: tuple[Goal, ...] = _MATCH_BEST,
) -> Workload:
    shape = (size(shape[0], 12), *map(size, shape[1:]))
    return Workload(title, kernel, partial(problem, *shape), "GB/s", goals)


def _matmul(
    title: str,
    kernel: str = "matmul",
    shape: tuple[int, ...] = _CUBE,
    goals: tuple[Goal, ...] = _MATCH_TRITON,
    arch: str | None = None,
    problem: Callable[..., problems.Problem] = problems.matmul,
    **variant: object,
) -> Workload:
    make_problem = partial(problem, *map(size, shape), **variant)
    return Workload(title, kernel, make_problem, "TFLOP/s", goals, arch)


def _attention(
    title: str,
    goals: tuple[Goal, ...] = _MATCH_TRITON,
    key_heads: int = 64,
    length: int = 8192,
    head_size: int = 128,
    causal: bool = False,
    kernel: str = "attention",
) -> Workload:
    heads, key_heads = size(64, 2), size(key_heads, max(key_heads // 32, 1))
    problem = partial(problems.attention, heads, key_heads, size(length), head_size, causal)
    return Workload(title, kernel, problem, "TFLOP/s", goals)


def _threads(title: str, kernel: str, problem: Callable[[], problems.Problem]) -> Workload:
    unit = "TFLOP/s" if kernel == "thread_matmul" else "GB/s"
    return Workload(f"threads: {title}", kernel, problem, unit, (Goal(CUDA, 0.95), _MATCH_NUMBA))


def _numba(
    title: str, kernel: str, unit: str, problem: Callable[..., problems.Problem], *sizes: int
) -> Workload:
    return Workload(f"threads: {title}", kernel, partial(problem, *sizes), unit, (_MATCH_NUMBA,))


_EXPERT_ROWS = [size(rows, 256) for rows in (1024, 3072, 512, 2048, 4096, 1536, 2560, 1536)]
_GROUPS = [(4096, 4096, 2048), (2048, 1024, 4096), (1024, 4096, 1024), (3072, 2048, 3072)]
_FLOAT8 = {"dtype": torch.float8_e4m3fn, "layout": "NT"}

WORKLOADS = {
    "add": _memory_bound("add, 2^27 float32", "add", problems.add, 2**27),
    "softmax": _memory_bound(
        "softmax, 32768 x 4096 bfloat16", "softmax", problems.softmax, 32768, 4096
    ),
    "softmax-781": _memory_bound(
        "softmax, 262144 x 781", "softmax_short", problems.softmax, 2**18, 781, goals=_MATCH_TRITON
    ),
    "softmax-1000": _memory_bound(
        "softmax, 131072 x 1000, in a tile of that size",
        "softmax_fitted",
        problems.softmax,
        131072,
        1000,
        goals=(Goal(PADDED, 1.0),),
    ),
    "softmax-32768": _memory_bound(
        "softmax, 4096 x 32768", "softmax_long", problems.softmax, 4096, 32768, goals=_MATCH_TRITON
    ),
    "softmax-262144": _memory_bound(
        "softmax, 1024 x 262144, a row in one tile",
        "softmax_huge",
        problems.softmax,
        1024,
        2**18,
        goals=(Goal(COPY, 0.9),),
    ),
    "gather-stride-2": _memory_bound(
        "gathers with stride 2, 2^28 bfloat16",
        "multiply_pairs",
        problems.multiply_pairs,
        2**27,
        goals=_MATCH_TRITON,
    ),
    "layer-norm": _memory_bound(
        "layer norm, 32768 x 4096 bfloat16", "layer_norm", problems.layer_norm, 32768, 4096
    ),
    "cumsum": _memory_bound("cumsum, 32768 x 4096 float32", "cumsum", problems.cumsum, 32768, 4096),
    "transpose": _memory_bound(
        "transpose, 8192 x 8192 float32", "transpose", problems.transpose, 8192, 8192
    ),
    "row-sum-short": _memory_bound(
        "row sum, 131072 x 1000 float32", "row_sum", problems.row_sum, 131072, 1000
    ),
    "row-sum-long": _memory_bound(
        "row sum, 4096 x 50000 float32", "row_sum_long", problems.row_sum, 4096, 50000
    ),
    "rms-norm-short": _memory_bound(
        "RMS norm, 131072 x 1000 bfloat16", "rms_norm", problems.rms_norm, 131072, 1000
    ),
    "rms-norm-long": _memory_bound(
        "RMS norm, 4096 x 50000 bfloat16", "rms_norm_long", problems.rms_norm, 4096, 50000
    ),
    "matmul": _matmul("matmul 4096^3, bfloat16", goals=_MATCH_CUBLAS),
    "matmul-8192": _matmul("matmul 8192^3", shape=(8192,) * 3, goals=_MATCH_CUBLAS),
    "matmul-ragged": _matmul(
        "matmul 3000 x 5000 x 2504", shape=(3000, 5000, 2504), goals=(Goal("torch", 1.0),)
    ),
    "matmul-few-tiles": _matmul("matmul 512 x 512 x 65536", "matmul_split", *_FEW_TILES),
    "matmul-few-tiles-unsplit": _matmul(
        "matmul 512 x 512 x 65536, one block for each tile", "matmul_few_tiles", *_FEW_TILES
    ),
    "matmul-small-tiles": _matmul("matmul, tiles of 64 x 64 x 32", "matmul_small_tiles"),
    "matmul-nt": _matmul("matmul, B column-major", layout="NT"),
    "matmul-tn": _matmul("matmul, A column-major", layout="TN"),
    "matmul-tt": _matmul("matmul, both column-major", layout="TT"),
    "matmul-float16": _matmul("matmul, float16", dtype=torch.float16),
    "matmul-float8": _matmul("matmul, float8", "float8_matmul", **_FLOAT8),
    "matmul-float8-fast": _matmul("matmul, float8, fast accumulation", "float8_linear", **_FLOAT8),
    "matmul-tfloat32": _matmul("matmul, tfloat32", "tfloat32_matmul", dtype=torch.float32),
    "matmul-tfloat32-nt": _matmul(
        "matmul, tfloat32, B column-major", "tfloat32_matmul", dtype=torch.float32, layout="NT"
    ),
    "matmul-quantized": _matmul(
        "matmul, int8 weights with scales", "quantized_matmul", problem=problems.quantized_matmul
    ),
    "matmul-quantized-16": _matmul(
        "matmul, int8 weights, 16 x 8192 x 8192",
        "quantized_rows",
        (16, 8192, 8192),
        problem=problems.quantized_matmul,
    ),
    "matmul-gathered": _matmul(
        "matmul, gathered rows", "gathered_matmul", problem=problems.gathered_matmul
    ),
    "matmul-gathered-both": _matmul(
        "matmul, both operands gathered",
        "doubly_gathered_matmul",
        problem=problems.doubly_gathered_matmul,
    ),
    "matmul-batched": _matmul(
        "matmul, 32 batches of 1024^3", "batched_matmul", (1024,) * 3, batch=(size(32, 2),)
    ),
    "matmul-experts": Workload(
        "matmul, 8 experts of 2048 x 2048",
        "expert_matmul",
        partial(problems.expert_matmul, _EXPERT_ROWS, size(2048), size(2048)),
        "TFLOP/s",
        _MATCH_TRITON,
    ),
    "matmul-grouped": Workload(
        "matmul, a list of 4 sizes",
        "grouped_matmul",
        partial(problems.grouped_matmul, [tuple(map(size, shape)) for shape in _GROUPS]),
        "TFLOP/s",
        _MATCH_TRITON,
    ),
    "matmul-fused": _matmul("matmul, bias and ReLU", "linear_relu", problem=problems.linear_relu),
    "matmul-persistent": _matmul("matmul, the user's persistent loop", "persistent_matmul"),
    "matmul-pointers": _matmul(
        "matmul, a Triton kernel with plain pointers",
        "pointer_matmul",
        goals=(Goal("torch", 0.97),),
    ),
    "matmul-sm80": _matmul(
        "matmul, the sm_80 code path", "matmul_sm80", goals=(Goal("torch", 0.55),), arch="sm_80"
    ),
    "attention": _attention("attention, 64 x 8192 x 128 bfloat16", _MATCH_CUDNN),
    "attention-causal": _attention("attention, causal", _MATCH_CUDNN, causal=True),
    "attention-64": _attention("attention, head size 64", head_size=64),
    "attention-80": _attention(
        "attention, head size 80", _BEAT_PADDING, head_size=80, kernel="attention_fitted"
    ),
    "attention-96": _attention(
        "attention, head size 96", _BEAT_PADDING, head_size=96, kernel="attention_fitted"
    ),
    "attention-dropout": Workload(
        "attention, dropout of 0.1",
        "attention_dropout",
        partial(problems.attention_with_dropout, size(64, 2), size(8192), 128, 0.1),
        "TFLOP/s",
        (Goal("torch", 1.0),),
    ),
    "attention-grouped": _attention("attention, causal, 8 key heads", key_heads=8, causal=True),
    "attention-ragged": _attention("attention, length 5000", length=5000),
    "thread-matmul": _threads(
        "matmul 2048^3, float32", "thread_matmul", partial(thread_problems.matmul, size(2048, 64))
    ),
    "thread-histogram": _threads(
        "histogram, 2^28 bytes", "thread_histogram", partial(thread_problems.histogram, size(2**28))
    ),
    "thread-reduction": _threads(
        "sum, 2^27 float32", "thread_reduction", partial(thread_problems.total, size(2**27))
    ),
    "thread-stencil": _threads(
        "stencil, 8192 x 8192 float32",
        "thread_stencil",
        partial(thread_problems.stencil, size(8192), size(8192)),
    ),
    "thread-nbody": _numba(
        "n-body step, 65536 bodies",
        "thread_nbody",
        "TFLOP/s",
        thread_problems.nbody,
        size(65536, 256),
    ),
    "thread-mandelbrot": _numba(
        "Mandelbrot set, 2048 x 2048 complex128",
        "thread_mandelbrot",
        "TFLOP/s",
        thread_problems.mandelbrot,
        size(2048, 32),
        size(512, 32),
    ),
    "thread-monte-carlo": _numba(
        "Monte Carlo, 2^18 generators",
        "thread_monte_carlo",
        "G numbers/s",
        thread_problems.monte_carlo,
        size(2**18, 256),
        1024,
    ),
    "thread-records": _numba(
        "particles, 2^24 records", "thread_records", "GB/s", thread_problems.records, size(2**24)
    ),
    "thread-vectorize": _numba(
        "`vectorize`, 2^27 float32",
        "thread_vectorize",
        "GB/s",
        thread_problems.lengths,
        size(2**27),
    ),
    "thread-reduce": _numba(
        "`reduce`, 2^27 float32", "thread_reduce", "GB/s", thread_problems.total, size(2**27)
    ),
}
