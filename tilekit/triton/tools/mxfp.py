"""torch tensors in the microscaling formats that `tl.dot_scaled` reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import ml_dtypes
import numpy as np
import torch

from tilekit.usage_errors import UsageAssertionError, UsageTypeError

_BIAS, _NAN = 127, 255  # Of a scale.


class _Encoded:
    """`data` has a uint8 code for each number. With only a `size`, `random` fills it in."""

    format: Any  # The dtype of ml_dtypes that has the same codes.

    def __init__(self, data: Any = None, size: int | Sequence[int] = (), device: Any = None):
        if data is None and size == ():
            raise UsageTypeError(f"{type(self).__name__}() needs `data` or `size`")
        self.size = (size,) if isinstance(size, int) else tuple(size)
        self.device = device if data is None else data.device
        if data is not None:
            self.data, self.size = self._encode(data.float()), tuple(data.shape)

    def _encode(self, numbers: Any) -> Any:
        raise NotImplementedError

    def _fill(self, least: int, greatest: int) -> Self:
        self.data = torch.randint(least, greatest + 1, self.size, device=self.device).byte()
        return self

    def to(self, dtype: Any) -> Any:
        """The numbers that the codes stand for."""
        numbers = np.arange(256, dtype=np.uint8).view(self.format).astype(np.float32)
        return torch.from_numpy(numbers).to(self.data.device, dtype)[self.data.long()]


class MXFP4Tensor(_Encoded):
    """Elements of e2m1. A number is rounded to nearest even, and to at most 6."""

    format = ml_dtypes.float4_e2m1fn

    def _encode(self, numbers: Any) -> Any:
        codes = numbers.nan_to_num(6).clamp(-6, 6).numpy(force=True).astype(self.format)
        return torch.from_numpy(codes.view(np.uint8)).to(self.device)

    def random(self) -> Self:
        return self._fill(0, 15)

    def to_packed_tensor(self, dim: int) -> Any:
        """A byte for each two neighbours along `dim`, with the first in its low bits."""
        if not 0 <= dim < self.data.ndim:
            raise UsageAssertionError(f"a tensor of {self.data.ndim} axes has no axis {dim}")
        codes = torch.nn.functional.pad(self.data.movedim(dim, -1), (0, self.data.shape[dim] % 2))
        return (codes[..., ::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(
        self, packed_tensor: Any, dim: int, original_shape: Sequence[int]
    ) -> Any:
        """The reverse of `to_packed_tensor`."""
        pairs = torch.stack([packed_tensor & 15, packed_tensor >> 4], dim + 1)
        return pairs.flatten(dim, dim + 1).narrow(dim, 0, original_shape[dim])


class MXScaleTensor(_Encoded):
    """Scales of e8m0, which are powers of two. A number is rounded down, or else becomes NaN."""

    format = ml_dtypes.float8_e8m0fnu

    def _encode(self, numbers: Any) -> Any:
        exponents = numbers.view(torch.int32) >> 23  # A float32's exponent has the same bias.
        return exponents.where(numbers > 0, _NAN).byte()

    def random(self, low: float | None = None, high: float | None = None) -> Self:
        """Fill with powers of two from `low` to `high`."""
        least = max(int(math.log2(low)) + _BIAS, 0) if low else 0
        return self._fill(least, min(int(math.log2(high)) + _BIAS if high else _NAN, _NAN - 1))
