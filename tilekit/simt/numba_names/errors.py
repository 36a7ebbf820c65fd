"""Numba's errors, and the warnings that programs silence. tilekit issues none of those."""

from tilekit.errors import TileAssertionError, TileError

NumbaError = TypingError = TileError
KernelRuntimeError = TileAssertionError


class NumbaWarning(Warning):
    pass


class NumbaPerformanceWarning(NumbaWarning):
    pass


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    pass


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    pass


class NumbaExperimentalFeatureWarning(NumbaWarning):
    pass
