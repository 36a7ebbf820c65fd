"""Errors in how a kernel is declared or launched.

Each is a `TileError`, and also the built-in error that a program written for cuTile expects.
"""

from tilekit.errors import TileError, TileTypeError, TileValueError


class UsageTypeError(TileTypeError, TypeError):
    """An argument, option or grid has the wrong type, or there are too few or too many."""


class UsageValueError(TileValueError, ValueError):
    """An argument, option or grid has a value that cannot be used."""


class UsageNotImplementedError(UsageValueError, NotImplementedError):
    """An array has a layout or a mask that the operation cannot handle."""


class UsageOverflowError(TileValueError, OverflowError):
    """A number does not fit the dtype that the kernel receives it in."""


class UsageAssertionError(UsageValueError, AssertionError):
    """A value cannot be used, and a program written for Triton expects an `assert` to say so."""


class HostCallError(TileError, RuntimeError):
    """The host called a function that only kernels can call."""


class LaunchError(TileError, RuntimeError):
    """The driver, the GPU or the stream cannot do what the launch asks."""


class OutOfMemoryError(LaunchError, MemoryError):
    """The GPU has no room for an allocation."""
