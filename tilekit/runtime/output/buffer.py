"""How much one launch may print."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from tilekit.runtime.gpu import driver
from tilekit.usage_errors import LaunchError, UsageValueError

VARIABLE = "TILEKIT_PRINT_BUFFER"

_DEFAULT_BYTES = 512 << 20  # Room for 2**20 short lines.
_MOST_BYTES = 1 << 48
_RESERVED_BYTES = 1 << 20  # So that the line of a failed assertion fits after any output.


def requested_bytes() -> int:
    text = os.environ.get(VARIABLE, "").strip()
    if text and not (text.isdecimal() and 0 < int(text) <= _MOST_BYTES):
        hint = f"the default is {_DEFAULT_BYTES}"
        raise UsageValueError(
            f"{VARIABLE} must be a positive count of bytes, not {text!r}", hint=hint
        )
    return int(text or _DEFAULT_BYTES)


def enlarge_driver_buffer() -> None:
    """Set the size of the driver's `printf` buffer.

    The driver refuses once any kernel that calls `vprintf` has run, even one that printed nothing.
    So call this before a kernel that only asserts, too.
    """
    wanted = requested_bytes() + _RESERVED_BYTES
    if _driver_bytes() < wanted:
        with suppress(LaunchError), driver.beside_graph_capture():
            driver.call("cuCtxSetLimit", _limit(), wanted)


def usable_driver_bytes() -> int:
    """What a launch may spend. An overflow of the buffer loses text silently, and takes minutes."""
    size = _driver_bytes()
    return size - min(_RESERVED_BYTES, size // 8)


def _driver_bytes() -> int:
    return int(driver.call("cuCtxGetLimit", _limit()))


def _limit() -> Any:
    return driver.bindings().CUlimit.CU_LIMIT_PRINTF_FIFO_SIZE
