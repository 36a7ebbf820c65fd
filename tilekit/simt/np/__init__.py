"""What joins the language to NumPy, in the module where Numba keeps it."""

from tilekit.simt.np import numpy_support

__all__ = ["numpy_support"]
