"""Numba's names for the errors of the driver."""

from tilekit.usage_errors import LaunchError

CudaDriverError = CudaRuntimeError = CudaSupportError = LaunchError
