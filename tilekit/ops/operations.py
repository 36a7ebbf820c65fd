"""An operation is a forward and a backward pass. Under torch, autograd joins the two."""

from typing import Any

import tilekit as tk
from tilekit.ops.arrays import Array, is_torch


class Operation:
    """A subclass holds the options that are not arrays."""

    def forward(self, *arrays: Any) -> tuple[Any, tuple[Array, ...]]:
        """The result, and the arrays that `backward` will need."""
        raise NotImplementedError

    def backward(self, saved: Any, needed: tuple[bool, ...], *gradients: Any) -> tuple[Array, ...]:
        """The gradient of each argument of `forward`, or None where it is not `needed`."""
        raise tk.TileUnsupportedFeatureError(f"{type(self).__name__} has no gradient")


def needs_gradient(x: Array) -> bool:
    return is_torch(x) and x.requires_grad


def run(operation: Operation, *arrays: Array) -> Any:
    if not any([needs_gradient(x) for x in arrays]):
        return operation.forward(*arrays)[0]
    from tilekit.ops.autograd import Recorded

    return Recorded.apply(operation, *arrays)
