"""Records an operation in torch's autograd."""

from typing import Any

import torch

import tilekit as tk


class Recorded(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operation: Any, *arrays: Any) -> Any:
        result, saved = operation.forward(*arrays)
        context.operation = operation
        context.save_for_backward(*saved)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        saved, needed = context.saved_tensors, context.needs_input_grad[1:]
        if not torch.is_grad_enabled():
            return None, *context.operation.backward(saved, needed, *gradients)
        with torch.no_grad():
            results = context.operation.backward(saved, needed, *gradients)
        return None, *_Final.apply(results, *saved, *gradients)


class _Final(torch.autograd.Function):
    """Ties gradients to all that they came from, so that a second derivative is an error.

    `once_differentiable` would overlook the saved tensors, and leave their term out in silence.
    """

    @staticmethod
    def forward(context: Any, results: Any, *sources: Any) -> Any:
        return results

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        raise tk.TileUnsupportedFeatureError("tilekit.ops has no second derivatives")
