"""The host's classes, in the modules where Numba keeps them."""

from tilekit.simt.cudadrv import devicearray, devices, driver, error, runtime

__all__ = ["devicearray", "devices", "driver", "error", "runtime"]
