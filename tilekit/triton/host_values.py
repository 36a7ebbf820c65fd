"""What a launch may pass besides arrays and numbers."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

from tilekit.ir.types import TENSOR_MAP_AXES, Shape
from tilekit.language.arguments import power_of_two_shape
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.runtime.arguments.pointers import read_pointer
from tilekit.signature.dtypes import as_dtype
from tilekit.triton.language import dtypes
from tilekit.triton.language.constants import unwrapped
from tilekit.usage_errors import UsageTypeError, UsageValueError


def triton_dtype(spelling: object) -> dtypes.dtype:
    """The dtype that one of Triton's, torch's or NumPy's stands for."""
    if isinstance(spelling, dtypes.dtype):
        return spelling
    if (found := dtypes.FROM_IR.get(as_dtype(spelling))) is None:
        raise UsageTypeError(f"Triton has no dtype for {spelling}")
    return found


class TensorWrapper:
    """A tensor whose bytes a kernel reads as another dtype. `reinterpret` makes one."""

    def __init__(self, base: Any, dtype: Any):
        self.base, self.dtype = base, dtype

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"

    def __getattr__(self, name: str) -> Any:
        if name in ("data", "device", "shape", "data_ptr", "stride", "element_size"):
            return getattr(self.base, name)
        if name in ("cpu", "clone", "to", "new_empty"):
            return lambda *args: TensorWrapper(getattr(self.base, name)(*args), self.dtype)
        raise AttributeError(name)

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """`tensor` as a pointer to `dtype`, with its bytes unchanged."""
    if isinstance(tensor, TensorWrapper):
        return tensor.base if dtype == tensor.base.dtype else TensorWrapper(tensor.base, dtype)
    if read_pointer(tensor) is None:
        raise UsageTypeError(f"reinterpret() takes an array, not {type(tensor).__name__}")
    return TensorWrapper(tensor, dtype)


@dataclasses.dataclass
class MockTensor:
    """Stands for an aligned tensor of `dtype` in `warmup`."""

    dtype: Any
    shape: Sequence[int] = (1,)

    @staticmethod
    def wrap_dtype(arg: Any) -> Any:
        is_torch_dtype = (type(arg).__module__, type(arg).__name__) == ("torch", "dtype")
        return MockTensor(arg) if is_torch_dtype else arg

    def data_ptr(self) -> int:
        return 0


@dataclasses.dataclass(frozen=True)
class BlockFormat:
    """The part of a descriptor that is compiled in."""

    shape: Shape
    padding: str


# One object for each format, since a repeated launch knows a constant by its identity.
_block_format = functools.cache(BlockFormat)


@dataclasses.dataclass
class TensorDescriptor:
    """An array that a kernel receives as a `tl.tensor_descriptor`. Strides count elements."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    def __post_init__(self) -> None:
        if (
            not 1
            <= len(self.shape)
            == len(self.strides)
            == len(self.block_shape)
            <= TENSOR_MAP_AXES
        ):
            raise UsageValueError(
                f"`shape`, `strides` and `block_shape` need the same 1 to {TENSOR_MAP_AXES} axes"
            )
        power_of_two_shape(unwrapped(self.block_shape), "`block_shape`")
        if min(self.shape) < 1 or self.strides[-1] != 1:
            raise UsageValueError("a descriptor needs positive extents, and a last stride of 1")
        if any(stride * self.base.dtype.itemsize % VECTOR_BYTES for stride in self.strides[:-1]):
            raise UsageValueError(
                f"a descriptor's strides must be multiples of {VECTOR_BYTES} bytes"
            )

    @staticmethod
    def from_tensor(tensor: Any, block_shape: Sequence[int], padding: str = "zero") -> Any:
        """A descriptor of the whole of an array."""
        if hasattr(tensor, "stride"):
            strides = tensor.stride()
        else:
            strides = [step // tensor.dtype.itemsize for step in tensor.strides]
        return TensorDescriptor(tensor, tensor.shape, strides, block_shape, padding)

    # With `base`, these are the parts that a launch reads.

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(operator.index, (*self.shape, *self.strides)))

    @property
    def format(self) -> BlockFormat:
        return _block_format(tuple(map(operator.index, self.block_shape)), self.padding)
