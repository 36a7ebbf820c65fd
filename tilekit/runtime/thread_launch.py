"""The launches of thread kernels, which choose their own blocks."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from tilekit.runtime.launch.configuration import Configuration, Dim3
from tilekit.runtime.launchable import Launchable
from tilekit.usage_errors import UsageTypeError, UsageValueError


class Configured(functools.partial[None]):
    """A kernel with its blocks chosen, which a call launches."""

    __slots__ = ("dispatcher",)

    dispatcher: Launchable

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self.dispatcher, (self.griddim, self.blockdim, 0, self.sharedmem))

    @property
    def griddim(self) -> Dim3:
        return self._configuration.grid

    @property
    def blockdim(self) -> Dim3 | None:
        return self._configuration.threads

    @property
    def sharedmem(self) -> int:
        return self._configuration.shared_bytes

    @property
    def _configuration(self) -> Configuration:
        return Configuration.parse(*self.args[-1])


def configured(kernel: Launchable, configuration: Any) -> Callable[..., None]:
    """What `kernel[blocks, threads, stream, shared_bytes]` gives. The last two are optional."""
    is_complete = type(configuration) is tuple and 2 <= len(configuration) <= 4
    if not is_complete or configuration[1] is None:
        raise UsageTypeError(
            f"a thread kernel cannot be launched with [{configuration!r}]",
            hint="write kernel[blocks, threads] or kernel[blocks, threads, stream, shared_bytes]",
        )
    blocks, threads, stream, shared_bytes = configuration + (None, 0)[len(configuration) - 2 :]
    shape = blocks, False, threads, shared_bytes
    launch = Configured(kernel.dispatch, _stream_or_none(stream), shape)
    launch.dispatcher = kernel
    return launch


def forall(
    kernel: Launchable, ntasks: Any, tpb: Any = 0, stream: Any = None, sharedmem: Any = 0
) -> Callable[..., None]:
    """A function that launches `kernel` on one row of threads, as `kernel.forall` describes."""
    try:
        count, threads = operator.index(ntasks), operator.index(tpb)
    except TypeError:
        raise UsageTypeError(f"forall() takes integers, not {ntasks!r} and {tpb!r}") from None
    if count < 0:
        raise UsageValueError(f"forall() cannot launch {count} threads")
    if threads:
        return configured(kernel, (-(-count // threads), threads, stream, sharedmem))
    shape = count, False, 1, sharedmem, True
    return functools.partial(kernel.dispatch, _stream_or_none(stream), shape)


def _stream_or_none(stream: Any) -> Any:
    """Numba writes 0 for "no stream in particular"."""
    return None if type(stream) is int and stream == 0 else stream
