"""Keeps the hidden elements of a masked array from passing for data."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilekit.usage_errors import UsageValueError

_MOST_AXES = 64  # NumPy's limit, which also ends the descent into a list that holds itself.


def refuse_masked(values: Any, depth: int = 0) -> None:
    """Raise if `values`, an array or nested lists of them, has an element that is masked."""
    if isinstance(values, list | tuple):
        if depth < _MOST_AXES and not set(map(type, values)) <= {int, float}:
            for item in values:
                refuse_masked(item, depth + 1)
    elif type(values) is not np.ndarray and np.count_nonzero(_mask_of(values)):
        message = "the array has masked elements, and a kernel's memory has no mask"
        hint = "pass .filled(value), or pass .data and the mask as two arrays"
        raise UsageValueError(message, hint=hint)


def _mask_of(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return np.ma.getmask(array)
    valid = getattr(array, "__array_interface__", {}).get("mask")  # True where there is data.
    return False if valid is None else np.logical_not(valid)


def unmasked_array(values: Any, dtype: Any = None) -> np.ndarray:
    """As `np.asarray`, which would drop a mask."""
    refuse_masked(values)
    array = np.asanyarray(values, dtype)
    refuse_masked(array)  # An object's `__array__` may give a masked array.
    return np.asarray(array)
