"""Records an operation in torch's autograd. No other module here imports torch."""

from typing import Any

import torch


class Recorded(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operation: Any, *arrays: Any) -> Any:
        result, saved = operation.forward(*arrays)
        context.operation = operation
        context.save_for_backward(*saved)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *gradients: Any) -> Any:
        needed = context.needs_input_grad[1:]
        return None, *context.operation.backward(context.saved_tensors, needed, *gradients)
