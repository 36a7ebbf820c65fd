"""The little that the host must do with an array, whether it is NumPy's, CuPy's or torch's."""

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes  # noqa: F401  (It gives NumPy the names of bfloat16 and float8.)
import numpy as np

import tilekit as tk

Array = Any

HALVES = ("bfloat16", "float16")
FLOATS = (*HALVES, "float32")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
INDICES = ("int32", "int64")


def is_torch(x: Array) -> bool:
    return hasattr(x, "new_empty")


def get_torch() -> Any:
    """For use once an argument has proved to be a tensor, so that torch stays optional."""
    import torch

    return torch


def dtype_name(x: Array) -> str:
    return str(x.dtype).removeprefix("torch.") if is_torch(x) else x.dtype.name


def name_of(dtype: Any) -> str:
    """The name of a dtype, as tilekit, NumPy, torch or JAX spells it."""
    name = str(dtype).removeprefix("torch.")
    try:
        return name if name in FLOATS else np.dtype(dtype).name
    except TypeError:
        return name


def autocast(*arrays: Array) -> list[Array]:
    """The operands of a product, in the dtype that `torch.autocast` asks for if it is on."""
    converted = []
    for x in arrays:
        if is_torch(x) and dtype_name(x) in FLOATS:
            torch, device = get_torch(), "cuda" if x.is_cuda else "cpu"
            x = x.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else x
        converted.append(x)
    return converted


def empty(like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
    """A row-major array in the library of `like`, and by default in its dtype."""
    name = dtype or dtype_name(like)
    if is_torch(like):
        return like.new_empty(shape, dtype=getattr(get_torch(), name))
    return np.empty_like(like, np.dtype(name), "C", shape=tuple(shape))  # CuPy answers this too.


def empty_like(x: Array) -> Array:
    """Its axes lie in memory in the same order as those of `x`."""
    return get_torch().empty_like(x) if is_torch(x) else np.empty_like(x, dtype_name(x))


def zeros(like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
    out = empty(like, shape, dtype)
    out[...] = 0
    return out


def as_rows(x: Array) -> Array:
    """`x` as a matrix, with its leading axes merged."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def whole_number(name: str, value: Any) -> int:
    if value % 1 != 0:
        raise tk.TileTypeError(f"`{name}` must be an integer, not {value}")
    return int(value)


def require(name: str, x: Array, dtypes: Sequence[str], shape: Sequence[Any] | None = None) -> None:
    """Check an argument. A string in `shape` names an extent that may be anything."""
    if not (is_torch(x) or isinstance(x, np.generic) or hasattr(x, "__array_function__")):
        raise tk.TileTypeError(f"`{name}` must be a NumPy, CuPy or torch array, not {type(x)}")
    if dtype_name(x) not in dtypes:
        raise tk.TileTypeError(f"`{name}` must be {' or '.join(dtypes)}, not {dtype_name(x)}")
    if shape is None:
        if x.ndim == 0:
            raise tk.TileValueError(f"`{name}` must have at least one axis")
    elif x.ndim != len(shape) or not all(
        [isinstance(wanted, str) or wanted == found for wanted, found in zip(shape, x.shape)]
    ):
        wanted = ", ".join(map(str, shape))
        raise tk.TileValueError(f"`{name}` must have shape ({wanted}), not {tuple(x.shape)}")
