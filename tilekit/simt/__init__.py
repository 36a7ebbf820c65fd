"""The thread language, in Numba's spelling: `from tilekit import simt as cuda`."""

from typing import Any

from tilekit.arch import WARP as warpsize  # noqa: N811
from tilekit.frontend.staging import active_trace
from tilekit.ir.types import DTYPES, DType
from tilekit.language.printing.functions import printf
from tilekit.signature.elements import complex64, complex128
from tilekit.simt import (
    atomic,  # noqa: F401
    libdevice,  # noqa: F401
    positions,  # noqa: F401
    random,  # noqa: F401
    types,
)
from tilekit.simt.arrays import views  # noqa: F401
from tilekit.simt.arrays.memory import const, local, shared
from tilekit.simt.collectives import (
    activemask,
    all_sync,
    any_sync,
    ballot_sync,
    eq_sync,
    lanemask_lt,
    match_all_sync,
    match_any_sync,
    nanosleep,
    shfl_down_sync,
    shfl_sync,
    shfl_up_sync,
    shfl_xor_sync,
    syncthreads,
    syncthreads_and,
    syncthreads_count,
    syncthreads_or,
    syncwarp,
    threadfence,
    threadfence_block,
    threadfence_system,
)
from tilekit.simt.host.device_arrays import (
    DeviceNDArray,
    as_cuda_array,
    device_array,
    device_array_like,
    is_cuda_array,
    pinned_array,
    pinned_array_like,
    to_device,
)
from tilekit.simt.host.devices import get_current_device
from tilekit.simt.host.streams import (
    default_stream,
    event,
    event_elapsed_time,
    external_stream,
    is_available,
    legacy_default_stream,
    per_thread_default_stream,
    stream,
    synchronize,
)
from tilekit.simt.kernels import jit
from tilekit.simt.numbers.math_functions import brev, cbrt, clz, ffs, fma, popc, selp
from tilekit.simt.numbers.scalars import unsupported
from tilekit.simt.parallel import parallel_for
from tilekit.simt.positions import blockDim, blockIdx, grid, gridDim, gridsize, threadIdx
from tilekit.simt.types import typeof, void

__all__ = [
    "DeviceNDArray",
    "activemask",
    "all_sync",
    "any_sync",
    "as_cuda_array",
    "atomic",
    "ballot_sync",
    "blockDim",
    "blockIdx",
    "brev",
    "cbrt",
    "clz",
    "complex64",
    "complex128",
    "const",
    "default_stream",
    "device_array",
    "device_array_like",
    "eq_sync",
    "event",
    "event_elapsed_time",
    "external_stream",
    "ffs",
    "fma",
    "get_current_device",
    "grid",
    "gridDim",
    "gridsize",
    "is_available",
    "is_cuda_array",
    "jit",
    "lanemask_lt",
    "legacy_default_stream",
    "libdevice",
    "local",
    "match_all_sync",
    "match_any_sync",
    "nanosleep",
    "parallel_for",
    "per_thread_default_stream",
    "pinned_array",
    "pinned_array_like",
    "popc",
    "printf",
    "random",
    "selp",
    "shared",
    "shfl_down_sync",
    "shfl_sync",
    "shfl_up_sync",
    "shfl_xor_sync",
    "stream",
    "synchronize",
    "syncthreads",
    "syncthreads_and",
    "syncthreads_count",
    "syncthreads_or",
    "syncwarp",
    "threadIdx",
    "threadfence",
    "threadfence_block",
    "threadfence_system",
    "to_device",
    "typeof",
    "types",
    "void",
    "warpsize",
]


def __getattr__(name: str) -> Any:
    """The dtypes, and `laneid`, which is a value and so exists only while a kernel compiles."""
    if name == "laneid" and active_trace.get() is not None:
        return positions.laneid()
    if isinstance(dtype := DTYPES.get(name) or getattr(types, name, None), DType):
        return dtype
    if name == "cg":
        raise unsupported("cooperative groups")
    if name == "laneid":
        raise AttributeError("`laneid` exists only inside a kernel: write `simt.laneid` there")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
