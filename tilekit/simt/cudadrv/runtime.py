"""Numba's way to ask for the version of CUDA."""

from tilekit.runtime.gpu import driver
from tilekit.simt.host.streams import is_available


def get_version() -> tuple[int, int]:
    """The latest CUDA that the driver runs, since tilekit uses no runtime library.

    It is (0, 0) on the CPU target.
    """
    major, rest = divmod(driver.call("cuDriverGetVersion") if is_available() else 0, 1000)
    return major, rest // 10
