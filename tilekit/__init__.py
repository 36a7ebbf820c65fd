"""tilekit compiles Python functions to GPU kernels."""

import importlib
import sys
import sysconfig
from typing import TYPE_CHECKING

from tilekit.errors import (
    StaticException,
    TileAssertionError,
    TileCompilerExecutionError,
    TileCompilerTimeoutError,
    TileError,
    TileIndexError,
    TileInternalError,
    TileRecursionError,
    TileStaticAssertionError,
    TileStaticEvalError,
    TileSyntaxError,
    TileTypeError,
    TileUnsupportedFeatureError,
    TileValueError,
)
from tilekit.interop.torch_subscript import join_graphs
from tilekit.ir.types import (
    DType,
    bfloat16,
    bool_,
    float4_e2m1fn,
    float8_e4m3fn,
    float8_e5m2,
    float8_e5m3fnu,
    float8_e8m0fnu,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    tfloat32,
    uint8,
    uint16,
    uint32,
    uint64,
)
from tilekit.language.functions import function
from tilekit.language.modes import MemoryOrder, MemoryScope, PaddingMode, RoundingMode
from tilekit.language.printing.checks import assert_
from tilekit.language.printing.functions import debug_print, print, printf
from tilekit.language.static import (
    ensure_constant,
    static_assert,
    static_eval,
    static_exception,
    static_iter,
)
from tilekit.language.tile import Scalar, Tile
from tilekit.options import ByTarget
from tilekit.programs.timeout import compiler_timeout
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.device_array import DeviceArray, to_device
from tilekit.runtime.launchable import Launchable
from tilekit.runtime.output.capture import capture_prints
from tilekit.signature.annotations import (
    ArrayAnnotation,
    Constant,
    ConstantAnnotation,
    IndexedWithInt64,
    ListAnnotation,
    ScalarInt64,
)
from tilekit.tiles.compute.arithmetic import (
    abs,
    add,
    cdiv,
    divmod,
    floordiv,
    maximum,
    minimum,
    mod,
    mul,
    mulhi,
    negative,
    positive,
    pow,
    sub,
    truediv,
    wrapping_add,
    wrapping_mul,
    wrapping_sub,
)
from tilekit.tiles.compute.bitwise import (
    bitwise_and,
    bitwise_lshift,
    bitwise_not,
    bitwise_or,
    bitwise_rshift,
    bitwise_xor,
)
from tilekit.tiles.compute.casts import astype, bitcast, pack_to_bytes, unpack_from_bytes
from tilekit.tiles.compute.comparisons import (
    equal,
    greater,
    greater_equal,
    isnan,
    less,
    less_equal,
    not_equal,
    where,
)
from tilekit.tiles.compute.derived import (
    clip,
    isfinite,
    isinf,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    reciprocal,
    sign,
    square,
)
from tilekit.tiles.compute.factories import (
    arange,
    astile,
    full,
    full_like,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from tilekit.tiles.compute.indexing import concat, flip, roll, stack, unstack
from tilekit.tiles.compute.lookups import histogram, take, take_along_axis
from tilekit.tiles.compute.math_functions import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    copysign,
    cos,
    cosh,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    hypot,
    log,
    log1p,
    log2,
    log10,
    round,
    rsqrt,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
)
from tilekit.tiles.compute.matrices import matmul, mma, mma_scaled
from tilekit.tiles.compute.reductions import argmax, argmin, max, min, prod, reduce, sum
from tilekit.tiles.compute.scans import cumprod, cumsum, scan
from tilekit.tiles.compute.shapes import (
    broadcast_to,
    expand_dims,
    matrix_transpose,
    permute,
    ravel,
    reshape,
    squeeze,
    transpose,
)
from tilekit.tiles.compute.sorting import argsort, sort, topk
from tilekit.tiles.compute.standard_names import (
    bitwise_invert,
    bitwise_left_shift,
    bitwise_right_shift,
    cumulative_prod,
    cumulative_sum,
    divide,
    floor_divide,
    multiply,
    permute_dims,
    remainder,
    subtract,
)
from tilekit.tiles.compute.statistics import all, any, count_nonzero, mean, std, var
from tilekit.tiles.compute.subtiles import cat, extract, insert
from tilekit.tiles.grid import (
    assume_divisible_by,
    bid,
    grid_dependency_control_launch_dependents,
    grid_dependency_control_wait,
    num_blocks,
)
from tilekit.tiles.kernel import kernel, launch
from tilekit.tiles.memory import array_view  # noqa: F401  Attaches `Array.view`.
from tilekit.tiles.memory.array import Array
from tilekit.tiles.memory.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xchg,
    atomic_xor,
)
from tilekit.tiles.memory.gathering import (
    Slice,
    gather,
    load_advanced_indexing,
    scatter,
    store_advanced_indexing,
)
from tilekit.tiles.memory.raw_memory import RawArrayMemory
from tilekit.tiles.memory.tile_access import load, num_tiles, store
from tilekit.tiles.memory.tiled_view import TiledView
from tilekit.version import __version__

if sysconfig.get_config_var("Py_GIL_DISABLED"):  # The native launcher reads Python's objects.
    raise ImportError(
        "tilekit does not run on free-threaded Python, whose objects have another layout: "
        "use the standard build, such as python3.14 in place of python3.14t"
    )

# A pickle of format 1 names the class `kernel` by this module, and Python's own unpickler reads
# that name. `runtime/pickled_names.py` translates all the others.
sys.modules["tilekit.runtime.tile_kernel"] = sys.modules[kernel.__module__]

join_graphs(Launchable)

# The parts that most programs never use are imported only when they are asked for.
_LAZY_MODULES = ("compilation", "random", "simt", "tune")
_LAZY_NAMES = {
    "Profile": "profiling.report",
    "CudaSource": "language.foreign_sources",
    "autotune": "tune",
    "constant_memory": "runtime.variables",
    "declare_device": "language.foreign",
    "global_memory": "runtime.variables",
    "inline_ptx": "language.foreign",
    "parallel_for": "simt",
    "pointer": "language.foreign",
    "profile": "profiling.profiler",
}

if TYPE_CHECKING:
    from tilekit import compilation, random, simt, tune
    from tilekit.language.foreign import declare_device, inline_ptx, pointer
    from tilekit.language.foreign_sources import CudaSource
    from tilekit.profiling.profiler import profile
    from tilekit.profiling.report import Profile
    from tilekit.runtime.variables import constant_memory, global_memory
    from tilekit.simt import parallel_for
    from tilekit.tune import autotune
else:  # A type checker that saw `__getattr__` would accept any misspelled name.

    def __getattr__(name: str) -> object:
        if name in _LAZY_MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name in _LAZY_NAMES:
            return getattr(importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "Array",
    "ArrayAnnotation",
    "ByTarget",
    "CompiledKernel",
    "Constant",
    "ConstantAnnotation",
    "CudaSource",
    "DType",
    "DeviceArray",
    "IndexedWithInt64",
    "ListAnnotation",
    "MemoryOrder",
    "MemoryScope",
    "PaddingMode",
    "Profile",
    "RawArrayMemory",
    "RoundingMode",
    "Scalar",
    "ScalarInt64",
    "Slice",
    "StaticException",
    "Tile",
    "TileAssertionError",
    "TileCompilerExecutionError",
    "TileCompilerTimeoutError",
    "TileError",
    "TileIndexError",
    "TileInternalError",
    "TileRecursionError",
    "TileStaticAssertionError",
    "TileStaticEvalError",
    "TileSyntaxError",
    "TileTypeError",
    "TileUnsupportedFeatureError",
    "TileValueError",
    "TiledView",
    "__version__",
    "abs",
    "acos",
    "acosh",
    "add",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "asin",
    "asinh",
    "assert_",
    "assume_divisible_by",
    "astile",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xchg",
    "atomic_xor",
    "autotune",
    "bfloat16",
    "bid",
    "bitcast",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_lshift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_rshift",
    "bitwise_xor",
    "bool_",
    "broadcast_to",
    "capture_prints",
    "cat",
    "cdiv",
    "ceil",
    "clip",
    "compilation",
    "compiler_timeout",
    "concat",
    "constant_memory",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "debug_print",
    "declare_device",
    "divide",
    "divmod",
    "ensure_constant",
    "equal",
    "erf",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "extract",
    "flip",
    "float16",
    "float32",
    "float4_e2m1fn",
    "float64",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e5m3fnu",
    "float8_e8m0fnu",
    "floor",
    "floor_divide",
    "floordiv",
    "full",
    "full_like",
    "function",
    "gather",
    "global_memory",
    "greater",
    "greater_equal",
    "grid_dependency_control_launch_dependents",
    "grid_dependency_control_wait",
    "histogram",
    "hypot",
    "inline_ptx",
    "insert",
    "int16",
    "int32",
    "int64",
    "int8",
    "isfinite",
    "isinf",
    "isnan",
    "kernel",
    "launch",
    "less",
    "less_equal",
    "load",
    "load_advanced_indexing",
    "log",
    "log10",
    "log1p",
    "log2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mma",
    "mma_scaled",
    "mod",
    "mul",
    "mulhi",
    "multiply",
    "negative",
    "not_equal",
    "num_blocks",
    "num_tiles",
    "ones",
    "ones_like",
    "pack_to_bytes",
    "parallel_for",
    "permute",
    "permute_dims",
    "pointer",
    "positive",
    "pow",
    "print",
    "printf",
    "prod",
    "profile",
    "random",
    "ravel",
    "reciprocal",
    "reduce",
    "remainder",
    "reshape",
    "roll",
    "round",
    "rsqrt",
    "scan",
    "scatter",
    "sigmoid",
    "sign",
    "simt",
    "sin",
    "sinh",
    "sort",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "static_assert",
    "static_eval",
    "static_exception",
    "static_iter",
    "std",
    "store",
    "store_advanced_indexing",
    "sub",
    "subtract",
    "sum",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tfloat32",
    "to_device",
    "topk",
    "transpose",
    "tril",
    "triu",
    "truediv",
    "trunc",
    "tune",
    "uint16",
    "uint32",
    "uint64",
    "uint8",
    "unpack_from_bytes",
    "unstack",
    "var",
    "where",
    "wrapping_add",
    "wrapping_mul",
    "wrapping_sub",
    "zeros",
    "zeros_like",
]
