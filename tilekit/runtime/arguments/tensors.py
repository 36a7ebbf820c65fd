"""Checks torch's tensors, and tells autograd when a kernel writes them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from tilekit.usage_errors import UsageTypeError, UsageValueError


def check_tensor(tensor: Any) -> None:
    """Raise unless the tensor's values can be read through its address and strides alone."""
    if not (tensor.is_cuda or tensor.is_cpu):
        raise UsageValueError(f"it is on the {tensor.device} device, not on a CPU or CUDA one")
    if tensor.is_nested or tensor.layout is not sys.modules["torch"].strided:
        raise UsageTypeError("only dense tensors are supported", hint="call .to_dense()")
    if tensor.is_neg():
        raise UsageValueError("it is a lazily negated view", hint="call .resolve_neg()")
    if tensor.is_conj():
        raise UsageValueError("it is a lazily conjugated view", hint="call .resolve_conj()")
    if not has_its_elements(tensor):
        message = f"this {type(tensor).__name__} has no memory for its elements"
        hint = "its storage was freed or shrunk, or it only stands for a tensor, as in a trace"
        raise UsageValueError(message, hint=hint)


def has_its_elements(tensor: Any) -> bool:
    """Whether the storage exists, and reaches as far as the last element."""
    if not tensor.numel():
        return True
    try:
        storage = tensor.untyped_storage()
        if storage.device.type == "meta" or not storage.data_ptr():
            return False
    except RuntimeError:  # The wrappers of torch.func and of subclasses have no storage to show.
        return False
    reach = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride()))
    return (tensor.storage_offset() + reach + 1) * tensor.element_size() <= storage.nbytes()


def write_notifier() -> Callable[[Sequence[Any]], None]:
    """torch's function that bumps tensors' version counters, so that autograd notices a write.

    The public `increment_version` only wraps it, and would add to the time of every launch.
    """
    return sys.modules["torch"]._C._increment_version
