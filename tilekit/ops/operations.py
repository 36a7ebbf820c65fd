"""An operation is a forward and a backward pass. Under torch, autograd joins the two."""

from typing import Any

import tilekit as tk
from tilekit.ops.arrays import Array, get_torch, is_torch


class Operation:
    """A subclass holds the options that are not arrays."""

    def forward(self, *arrays: Any) -> tuple[Any, tuple[Array, ...]]:
        """The result, and the arrays that `backward` will need."""
        raise NotImplementedError

    def backward(self, saved: Any, needed: tuple[bool, ...], *gradients: Any) -> tuple[Array, ...]:
        """The gradient of each argument of `forward`, or None where it is not `needed`."""
        raise tk.TileUnsupportedFeatureError(f"{type(self).__name__} has no gradient")


def needs_gradient(x: Array) -> bool:
    return is_torch(x) and x.requires_grad and get_torch().is_grad_enabled()


def _has_tangent(x: Array) -> bool:
    return get_torch().autograd.forward_ad.unpack_dual(x).tangent is not None


def _distinct(arrays: tuple[Array, ...]) -> list[Array]:
    """`torch.compile` cannot trace an autograd function that gets one tensor twice."""
    return [
        x.view_as(x) if x is not None and any([x is other for other in arrays[:n]]) else x
        for n, x in enumerate(arrays)
    ]


def run(operation: Operation, *arrays: Array) -> Any:
    tensors = [x for x in arrays if is_torch(x)]
    if tensors and len(tensors) < len([x for x in arrays if x is not None]):
        raise tk.TileTypeError("either all of the arrays must be torch tensors, or none of them")
    if any([needs_gradient(x) for x in tensors]) or any([_has_tangent(x) for x in tensors]):
        from tilekit.ops.autograd import Recorded

        return Recorded.apply(operation, *_distinct(arrays))
    return operation.forward(*arrays)[0]
