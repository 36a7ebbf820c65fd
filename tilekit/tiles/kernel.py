"""The `kernel` decorator of the tile language, and `launch`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol, Self, overload

from tilekit.options import check_options
from tilekit.runtime.arguments.reading import ScalarTyping
from tilekit.runtime.dispatcher import Dialect, Dispatcher
from tilekit.runtime.launchable import Grid
from tilekit.tiles.policy import TILE
from tilekit.usage_errors import UsageTypeError


class kernel(Dispatcher):
    """Declare a function that each block of a grid runs: `@kernel` or `@kernel(occupancy=2)`.

    Launch it with `function[grid](*args)` or with `launch`. Any option may be a `ByTarget`.

    Args:
        opt_level: 0 to 3. The default is 3.
        occupancy: How many blocks should fit on a multiprocessor, 1 to 32.
        num_ctas: Over how many blocks of a cluster to spread the tiles: 1, 2, 4, 8 or 16.
            It has no effect on a kernel with `mma`, or before sm_90.
        num_worker_warps: How many warps of a block compute, a power of two up to 32.
        max_registers: The most registers that a thread may use, 16 to 255.
        fastmath: Allow approximate float32 math.
        debug: Check every access, and raise an error for a failed assertion.
        lineinfo: Put Python line numbers in the PTX, for profilers and sanitizers.
    """

    dialect = Dialect(TILE, ScalarTyping())

    @overload
    def __new__(cls, function: Callable[..., Any], /, **options: Any) -> Self: ...
    @overload
    def __new__(cls, /, **options: Any) -> Callable[[Callable[..., Any]], Self]: ...  # type: ignore[misc]
    def __new__(cls, function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
        if function is None:
            return functools.partial(cls, **check_options(options))
        return super().__new__(cls)


class _Kernel(Protocol):
    @property
    def dispatch(self) -> Callable[..., None]: ...


def launch(
    stream: Any,
    grid: Grid,
    kernel: _Kernel,
    kernel_args: Sequence[Any],
    /,
    *,
    programmatic_dependent_launch: bool = False,
) -> None:
    """Run `kernel` once for each block of `grid`.

    Args:
        stream: A stream or its handle. None is the current stream of the arrays' library.
        grid: An int, up to three ints, or a function from the dict of arguments to either.
        kernel: A kernel, a compiled kernel or an autotuned kernel.
        kernel_args: The kernel's arguments, as a tuple.
        programmatic_dependent_launch: Let the kernel start before the one before it has ended.
            It must call `grid_dependency_control_wait` before it reads that kernel's results.
    """
    if not isinstance(kernel_args, (tuple, list)):
        refuse_arguments(kernel_args)
    try:
        kernel.dispatch(stream, (grid, programmatic_dependent_launch), *kernel_args)
    except AttributeError:
        if hasattr(kernel, "dispatch"):
            raise
        message = f"{kernel!r} is not a kernel"
        raise UsageTypeError(message, hint="decorate it with @kernel") from None


def refuse_arguments(given: object) -> NoReturn:
    message = f"the kernel's arguments must be a tuple, not {type(given).__name__}"
    raise UsageTypeError(message, hint="write a single argument as (x,)")
