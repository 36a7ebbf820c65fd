"""The thread language, in Numba's spelling: `from tilekit import simt as cuda`."""

from typing import Any

from tilekit.arch import WARP as warpsize  # noqa: N811
from tilekit.frontend.staging import active_trace
from tilekit.ir.types import DTYPES, DType
from tilekit.language.printing.functions import printf
from tilekit.signature.elements import complex64, complex128
from tilekit.simt import (
    atomic,  # noqa: F401
    bf16,  # noqa: F401
    cg,  # noqa: F401
    config,
    cudadrv,
    fp16,  # noqa: F401
    libdevice,  # noqa: F401
    np,  # noqa: F401
    positions,  # noqa: F401
    random,  # noqa: F401
    types,
)
from tilekit.simt.arrays import views  # noqa: F401
from tilekit.simt.arrays.memory import const, local, shared
from tilekit.simt.arrays.pointers import carray, farray
from tilekit.simt.cache_hints import ldca, ldcg, ldcs, ldcv, ldlu, stcg, stcs, stwb, stwt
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
from tilekit.simt.compiler import (
    compile,
    compile_all,
    compile_for_current_device,
    compile_ptx,
    compile_ptx_for_current_device,
)
from tilekit.simt.cudadrv import devicearray, devices, driver, runtime
from tilekit.simt.cudadrv.error import CudaSupportError
from tilekit.simt.host.device_arrays import (
    In,
    InOut,
    Out,
    device_array,
    device_array_like,
    from_cuda_array_interface,
    to_device,
)
from tilekit.simt.host.devices import (
    close,
    cuda_error,
    current_context,
    defer_cleanup,
    detect,
    get_current_device,
    gpus,
    is_bfloat16_supported,
    is_float16_supported,
    is_fp8_supported,
    is_supported_version,
    list_devices,
    profile_start,
    profile_stop,
    profiling,
    require_context,
    select_device,
)
from tilekit.simt.host.host_arrays import (
    managed_array,
    mapped,
    mapped_array,
    mapped_array_like,
    pinned,
    pinned_array,
    pinned_array_like,
)
from tilekit.simt.host.ndarray import DeviceNDArray, as_cuda_array, is_cuda_array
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
from tilekit.simt.installing import install
from tilekit.simt.kernels import jit, literal_unroll
from tilekit.simt.linking import Cubin, CUSource, PTXSource, declare_device
from tilekit.simt.numbers.math_functions import brev, cbrt, clz, ffs, fma, popc, selp
from tilekit.simt.numbers.vectors import find_vector
from tilekit.simt.parallel import parallel_for
from tilekit.simt.positions import blockDim, blockIdx, grid, gridDim, gridsize, threadIdx
from tilekit.simt.types import CPointer, from_dtype, typeof, void
from tilekit.simt.unsupported import open_ipc_array, set_memory_manager
from tilekit.simt.whole.guvectorize import guvectorize
from tilekit.simt.whole.reduce import Reduce
from tilekit.simt.whole.vectorize import vectorize

reduce = Reduce

__all__ = [
    "CudaSupportError",
    "CPointer",
    "CUSource",
    "Cubin",
    "DeviceNDArray",
    "In",
    "InOut",
    "Out",
    "Reduce",
    "PTXSource",
    "activemask",
    "all_sync",
    "any_sync",
    "as_cuda_array",
    "atomic",
    "ballot_sync",
    "bf16",
    "blockDim",
    "blockIdx",
    "brev",
    "carray",
    "cbrt",
    "cg",
    "close",
    "clz",
    "compile",
    "compile_all",
    "compile_for_current_device",
    "compile_ptx",
    "compile_ptx_for_current_device",
    "complex64",
    "complex128",
    "config",
    "const",
    "cuda_error",
    "cudadrv",
    "current_context",
    "declare_device",
    "default_stream",
    "defer_cleanup",
    "detect",
    "device_array",
    "device_array_like",
    "devicearray",
    "devices",
    "driver",
    "eq_sync",
    "event",
    "event_elapsed_time",
    "external_stream",
    "farray",
    "ffs",
    "fma",
    "fp16",
    "from_cuda_array_interface",
    "from_dtype",
    "get_current_device",
    "gpus",
    "grid",
    "gridDim",
    "gridsize",
    "guvectorize",
    "install",
    "is_available",
    "is_bfloat16_supported",
    "is_cuda_array",
    "is_float16_supported",
    "is_fp8_supported",
    "is_supported_version",
    "jit",
    "lanemask_lt",
    "ldca",
    "ldcg",
    "ldcs",
    "ldcv",
    "ldlu",
    "legacy_default_stream",
    "libdevice",
    "list_devices",
    "literal_unroll",
    "local",
    "managed_array",
    "mapped",
    "mapped_array",
    "mapped_array_like",
    "match_all_sync",
    "match_any_sync",
    "nanosleep",
    "open_ipc_array",
    "parallel_for",
    "per_thread_default_stream",
    "pinned",
    "pinned_array",
    "pinned_array_like",
    "popc",
    "printf",
    "profile_start",
    "profile_stop",
    "profiling",
    "random",
    "reduce",
    "require_context",
    "runtime",
    "select_device",
    "selp",
    "set_memory_manager",
    "shared",
    "shfl_down_sync",
    "shfl_sync",
    "shfl_up_sync",
    "shfl_xor_sync",
    "stcg",
    "stcs",
    "stream",
    "stwb",
    "stwt",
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
    "vectorize",
    "void",
    "warpsize",
]


def __getattr__(name: str) -> Any:
    """The dtypes, and `laneid`, which is a value and so exists only while a kernel compiles."""
    if name == "laneid" and active_trace.get() is not None:
        return positions.laneid()
    if isinstance(dtype := DTYPES.get(name) or getattr(types, name, None), DType):
        return dtype
    if vector := find_vector(name):
        return vector
    if name == "laneid":
        raise AttributeError("`laneid` exists only inside a kernel: write `simt.laneid` there")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
