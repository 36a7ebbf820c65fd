"""Numba's names for turning dtypes into types, and pointers into arrays."""

from tilekit.simt.arrays.pointers import carray, farray
from tilekit.simt.types import as_dtype, from_dtype

__all__ = ["as_dtype", "carray", "farray", "from_dtype"]
