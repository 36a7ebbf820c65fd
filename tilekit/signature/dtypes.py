"""Recognizes dtypes, however they are spelled."""

from __future__ import annotations

from typing import Any, TypeGuard

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.ir.types import DTYPES, DType, bool_

_NUMERIC = {name: dtype for name, dtype in DTYPES.items() if dtype.kind != "pointer"}
_BY_NAME = _NUMERIC | {"bool": bool_}


def _is_scalar_type(spelling: object) -> TypeGuard[type]:
    """Whether `spelling` is a class of scalars. `np.dtype` takes any class with a `dtype`."""
    if not isinstance(spelling, type):
        return False
    from_jax = type(spelling).__module__.startswith("jax.")
    return from_jax or issubclass(spelling, np.generic) or spelling in (bool, int, float)


def is_numba_type(x: object) -> bool:
    return type(x).__module__.startswith("numba") and isinstance(getattr(x, "name", None), str)


def find_dtype(spelling: object) -> DType | None:
    """The dtype that a tilekit, NumPy, torch, JAX or Numba dtype or its name stands for, if any."""
    if isinstance(spelling, DType):
        return spelling if spelling.name in DTYPES else None
    if type(spelling).__module__ == "torch" and type(spelling).__name__ == "dtype":
        return _BY_NAME.get(str(spelling).removeprefix("torch."))
    if is_numba_type(spelling):
        return find_dtype(spelling.name)  # type: ignore[attr-defined]
    if isinstance(spelling, str) and spelling in _BY_NAME:
        return _BY_NAME[spelling]
    if not isinstance(spelling, np.dtype | str) and not _is_scalar_type(spelling):
        return None
    try:
        return _BY_NAME.get(np.dtype(spelling).name)
    except (TypeError, ValueError, SyntaxError):  # NumPy evaluates parts of a dtype string.
        return None


def as_dtype(spelling: object) -> DType:
    dtype = find_dtype(spelling)
    if dtype is None:
        raise TileTypeError(
            f"{spelling!r} is not a dtype that kernels support",
            hint=f"use one of {', '.join(_NUMERIC)}",
        )
    return dtype


def numpy_type(dtype: DType) -> Any:
    """The scalar type that NumPy or ml-dtypes has for `dtype`, or None."""
    if own := getattr(np, dtype.name, None):
        return own
    import ml_dtypes

    return getattr(ml_dtypes, dtype.name, None)


def unsigned_like(dtype: DType) -> DType:
    """The unsigned integer dtype that holds the bits of `dtype`."""
    return DTYPES[f"uint{8 * dtype.itemsize}"]


def signed_like(dtype: DType) -> DType:
    """The signed integer dtype that holds the bits of `dtype`."""
    return DTYPES[f"int{8 * dtype.itemsize}"]
