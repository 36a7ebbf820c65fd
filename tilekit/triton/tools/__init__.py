"""Triton's tools, of which tilekit has tensor descriptors."""

from tilekit.triton.tools import tensor_descriptor

__all__ = ["tensor_descriptor"]
