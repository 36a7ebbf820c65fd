"""The settings of Numba that CUDA programs read or set. None has an effect."""

ENABLE_CUDASIM = DISABLE_JIT = 0
CUDA_LOW_OCCUPANCY_WARNINGS = CUDA_WARN_ON_IMPLICIT_COPY = 0
NUMBA_NUM_THREADS = 1
