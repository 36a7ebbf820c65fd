"""Triton's tools, of which tilekit has tensor descriptors, and `mxfp`, which needs torch."""

from tilekit.triton.tools import tensor_descriptor

__all__ = ["tensor_descriptor"]
