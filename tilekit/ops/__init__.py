"""Ready kernels for training and serving, to call, to read and to copy.

They use only tilekit's public names. Each function takes NumPy, CuPy or torch arrays with any
strides, and returns a new array of the same library. Those used in training have gradients under
torch, and none breaks a graph of `torch.compile`.
"""

from tilekit.ops.activations import swiglu
from tilekit.ops.decoding import paged_attention
from tilekit.ops.experts import grouped_matmul
from tilekit.ops.flash import attention
from tilekit.ops.losses import cross_entropy, linear_cross_entropy
from tilekit.ops.norms import layer_norm, rms_norm
from tilekit.ops.positions import rotary
from tilekit.ops.products import matmul
from tilekit.ops.quantized import block_scaled_matmul, int4_matmul, quantize_float8, quantize_int4

__all__ = [
    "attention",
    "block_scaled_matmul",
    "cross_entropy",
    "grouped_matmul",
    "int4_matmul",
    "layer_norm",
    "linear_cross_entropy",
    "matmul",
    "paged_attention",
    "quantize_float8",
    "quantize_int4",
    "rms_norm",
    "rotary",
    "swiglu",
]
