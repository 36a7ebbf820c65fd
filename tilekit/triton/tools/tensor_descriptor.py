"""Descriptors that the host makes, where Triton keeps them."""

from tilekit.triton.host_values import TensorDescriptor

__all__ = ["TensorDescriptor"]
