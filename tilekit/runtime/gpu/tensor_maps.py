"""Encodes TMA descriptors."""

from __future__ import annotations

import ctypes
import functools

from tilekit.ir.types import TENSOR_MAP_AXES, TENSOR_MAP_BYTES, BoundMap, float32, tfloat32
from tilekit.runtime.gpu.driver import bindings, call

# TMA only moves bits, unless it rounds to tfloat32, so any dtype of the right size serves.
_TYPE_OF_SIZE = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "UINT64"}


class MapArguments(ctypes.Structure):
    """What `cuTensorMapEncodeTiled` takes after its result, in that order."""

    _fields_ = [
        ("data_type", ctypes.c_uint32),
        ("rank", ctypes.c_uint32),
        ("address", ctypes.c_uint64),
        ("extents", ctypes.c_uint64 * TENSOR_MAP_AXES),
        ("byte_strides", ctypes.c_uint64 * TENSOR_MAP_AXES),
        ("box", ctypes.c_uint32 * TENSOR_MAP_AXES),
        ("steps", ctypes.c_uint32 * TENSOR_MAP_AXES),
        ("interleave", ctypes.c_uint32),
        ("swizzle", ctypes.c_uint32),
        ("l2_promotion", ctypes.c_uint32),
        ("fill", ctypes.c_uint32),
    ]


def map_arguments(map: BoundMap) -> MapArguments:
    api, itemsize = bindings(), map.dtype.itemsize
    data_type = _TYPE_OF_SIZE[itemsize]
    if map.dtype in (tfloat32, float32):  # TMA rounds the one, and can add the other.
        data_type = map.dtype.name.upper()
    swizzle = f"{map.swizzle_bytes}B" if map.swizzle_bytes > 16 else "NONE"
    return MapArguments(
        data_type=getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{data_type}").value,
        rank=len(map.extents),
        address=map.address,
        extents=map.extents,
        byte_strides=tuple(stride * itemsize for stride in map.strides),
        box=tuple(map.box),
        steps=(1,) * TENSOR_MAP_AXES,
        interleave=api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE.value,
        swizzle=getattr(api.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}").value,
        l2_promotion=api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B.value,
        fill=api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE.value,
    )


@functools.lru_cache(maxsize=1024)
def encode_tensor_map(map: BoundMap) -> bytes:
    api, given = bindings(), map_arguments(map)
    encoded = call(
        "cuTensorMapEncodeTiled",
        api.CUtensorMapDataType(given.data_type),
        given.rank,
        given.address,
        [api.cuuint64_t(extent) for extent in given.extents],
        [api.cuuint64_t(stride) for stride in given.byte_strides],
        [api.cuuint32_t(extent) for extent in given.box],
        [api.cuuint32_t(step) for step in given.steps],
        api.CUtensorMapInterleave(given.interleave),
        api.CUtensorMapSwizzle(given.swizzle),
        api.CUtensorMapL2promotion(given.l2_promotion),
        api.CUtensorMapFloatOOBfill(given.fill),
    )
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)
