"""Products of matrices in the microscaling formats, which are decoded to 16 bits first."""

from __future__ import annotations

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import builtin
from tilekit.ir.types import float8_e8m0fnu, float32
from tilekit.language.arguments import describe
from tilekit.language.operands import converted, reinterpreted
from tilekit.triton.language import dtypes
from tilekit.triton.language.casts import cast
from tilekit.triton.language.products import dot
from tilekit.triton.language.shapes import expand_dims, interleave, reshape, trans
from tilekit.triton.language.tensors import numbers_of, tensor

# Each format's dtype, and the integers that may hold its bits instead.
_FORMATS = {
    "e2m1": (dtypes.uint8, dtypes.uint8),
    "e4m3": (dtypes.float8e4nv, dtypes.uint8),
    "e5m2": (dtypes.float8e5, dtypes.uint8),
    "bf16": (dtypes.bfloat16, dtypes.uint16),
    "fp16": (dtypes.float16, dtypes.uint16),
}


@builtin
def dot_scaled(
    lhs: tensor,
    lhs_scale: tensor | None,
    lhs_format: str,
    rhs: tensor,
    rhs_scale: tensor | None,
    rhs_format: str,
    acc: tensor | None = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: dtypes.dtype = dtypes.float32,
) -> tensor:
    """`lhs @ rhs + acc`, where each run of elements along K has a scale of its own.

    Args:
        lhs_scale: Of shape (M, K // 32), as uint8 exponents, or (M, K // 16), as float8e4nv.
        rhs_scale: The same, with N for M.
        lhs_format: "e2m1", "e4m3", "e5m2", "bf16" or "fp16". A byte holds two "e2m1" elements, the
            first in its low bits.
        lhs_k_pack: False says that those two are neighbours along M, and not along K.
    """
    if out_dtype != dtypes.float32:
        raise TileTypeError(f"dot_scaled() gives only float32, not {describe(out_dtype)}")
    dtype = dtypes.float16 if "fp16" in (lhs_format, rhs_format) else dtypes.bfloat16
    left = _elements(lhs, lhs_format, lhs_k_pack, "lhs")
    right = _elements(trans(rhs), rhs_format, rhs_k_pack, "rhs")
    left = cast(_scaled(left, lhs_scale, "`lhs_scale`"), dtype)
    right = cast(_scaled(right, rhs_scale, "`rhs_scale`"), dtype)
    return dot(left, trans(right), acc)


def _elements(x: tensor, format: str, is_packed_along_k: bool, name: str) -> tensor:
    """The numbers that `x` encodes. K is its last axis."""
    if format not in _FORMATS:
        choices = ", ".join(_FORMATS)
        raise TileValueError(f"`{name}_format` is one of {choices}, not {describe(format)}")
    dtype, bits = _FORMATS[format]
    if numbers_of(x, f"`{name}`").type.rank < 2 or x.dtype not in (dtype, bits):
        raise TileTypeError(f"`{name}` must be a matrix of {format}, or of its bits, not {x!r}")
    if format == "e2m1":
        return _unpacked(x) if is_packed_along_k else trans(_unpacked(trans(x)))
    if not is_packed_along_k:
        raise TileValueError(f"`{name}_k_pack` can be False only for e2m1")
    return cast(x, dtype, bitcast=True)


def _unpacked(pairs: tensor) -> tensor:
    codes = cast(interleave(pairs & 0xF, pairs >> 4), dtypes.uint16)
    # As the low bits of a float16's exponent, e2m1's mean the same but for the bias.
    tiny = cast((codes & 7) << 9 | (codes & 8) << 12, dtypes.float16, bitcast=True)
    return cast(tiny * 2.0**14, dtypes.float16)


def _scaled(x: tensor, scales: tensor | None, name: str) -> tensor:
    if scales is None:
        return x
    factors, run = numbers_of(scales, name), 16
    if scales.dtype in (dtypes.uint8, dtypes.int8):
        factors, run = reinterpreted(factors, float8_e8m0fnu), 32
    elif scales.dtype != dtypes.float8e4nv:
        raise TileTypeError(f"{name} must hold uint8 or float8e4nv, not {scales.dtype}")
    expected = (*x.shape[:-1], x.shape[-1] // run)
    if factors.shape not in (expected, expected[-2:]):
        raise TileTypeError(f"{name} must have the shape {expected}, not {factors.shape}")
    runs = reshape(cast(x, dtypes.float32), *expected, run)
    return reshape(runs * expand_dims(tensor(converted(factors, float32)), -1), x.shape)
