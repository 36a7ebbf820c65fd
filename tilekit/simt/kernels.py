"""The `jit` decorator, for kernels and for the functions that they call."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

from tilekit.arch import WARP
from tilekit.frontend.staging import current
from tilekit.ir.types import float64, int64
from tilekit.options import check_options
from tilekit.runtime import thread_launch
from tilekit.runtime.arguments.reading import ScalarTyping
from tilekit.runtime.dispatcher import Dialect, Dispatcher
from tilekit.signature.types import Signature
from tilekit.simt.policy import THREAD
from tilekit.simt.signatures import DeclaredSignature, choose, parse_signatures
from tilekit.usage_errors import UsageTypeError

Declarations = tuple[DeclaredSignature, ...]

# These options of Numba's change no result. Every call is inlined, and every kernel cached.
_NEEDLESS_OPTIONS = ("cache", "forceinline", "inline", "lto", "shared_memory_carveout")

_REGISTER_FILE, _MOST_REGISTERS, _REGISTER_STEP = 65536, 255, 8


class ThreadKernel(Dispatcher):
    """A function that each thread of a grid runs.

    Launch it as `kernel[blocks, threads](*args)`, optionally with a stream and a number of bytes
    of dynamic shared memory after `threads`, or through `forall`.
    """

    dialect = Dialect(THREAD, ScalarTyping(int64, float64, specialize=False, named_tuples=True))

    def __init__(
        self, function: Callable[..., Any], /, declared: Declarations = (), **options: Any
    ):
        super().__init__(function, **options)
        self.declared, self.__name__ = declared, function.__name__

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        return thread_launch.configured(self, configuration)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        message = f"the kernel {self.__name__} cannot be called without a launch configuration"
        raise UsageTypeError(message, hint=f"write {self.__name__}[blocks, threads](...)")

    def forall(
        self, ntasks: int, tpb: int = 0, stream: Any = None, sharedmem: int = 0
    ) -> Callable[..., None]:
        """A function that launches a row of at least `ntasks` threads, in blocks of `tpb`.

        Without `tpb`, the driver picks the block size that keeps the most threads resident.
        """
        return thread_launch.forall(self, ntasks, tpb, stream, sharedmem)

    def inspect_asm(self, signature: Signature | None = None) -> Any:
        """Numba's name for `inspect_ptx`."""
        return self.inspect_ptx(signature)

    def inline(self, *args: Any, **kwargs: Any) -> Any:
        """What a call from another kernel means."""
        return _call(self.py_func, self.declared, args, kwargs)

    def _declare_arguments(self, signature: Signature) -> dict[str, Any]:
        arguments = super()._declare_arguments(signature)
        if not self.declared:
            return arguments
        given = tuple(arguments.values())
        declared = choose(self.declared, self.__name__, given)
        return dict(zip(arguments, declared.parameters.convert(given)))


class DeviceFunction:
    """A function that only thread kernels can call."""

    def __init__(self, function: Callable[..., Any], declared: Declarations):
        functools.update_wrapper(self, function)
        self.py_func, self.declared = function, declared

    def __repr__(self) -> str:
        return f"<device function {self.py_func.__qualname__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self.py_func.__name__
        message = f"{name}() is a device function: only thread kernels can call it"
        raise UsageTypeError(message, hint=f"{name}.py_func is the plain Python function")

    def __getitem__(self, configuration: Any) -> NoReturn:
        message = f"{self.py_func.__name__}() is a device function, so it cannot be launched"
        raise UsageTypeError(message, hint="leave out device=True to make it a kernel")

    def inline(self, *args: Any, **kwargs: Any) -> Any:
        """What a call from a kernel means."""
        return _call(self.py_func, self.declared, args, kwargs)


def _call(
    function: Callable[..., Any], declared: Declarations, args: tuple[Any, ...], kwargs: Any
) -> Any:
    if not declared:
        return current().call(function, *args, **kwargs)
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    signature = choose(declared, function.__name__, bound.args)
    result = current().call(function, *signature.parameters.convert(bound.args))
    return signature.result.convert(result) if signature.result else result


def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Declare a thread kernel, or with `device=True` a function for such kernels to call.

    Write `@jit`, `@jit(debug=True)` or `@jit("void(float32[:], int32)")`. Under a signature,
    arrays must match it and numbers are converted to it. The options are those of `tilekit.kernel`,
    with Numba's `opt=False` for `opt_level=0` and its `launch_bounds` for `max_registers`.
    """
    options = _from_numba(options)
    is_bare = isinstance(func_or_sig, FunctionType)
    declared = () if is_bare or func_or_sig is None else parse_signatures(func_or_sig)

    def decorate(function: Callable[..., Any]) -> Any:
        if device:
            return DeviceFunction(function, declared)
        return ThreadKernel(function, declared, **options)

    return decorate(func_or_sig) if is_bare else decorate


def _from_numba(given: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if name not in _NEEDLESS_OPTIONS}
    if options.pop("opt", True) is False:
        options["opt_level"] = 0
    if isinstance(options.get("fastmath"), set | dict):
        options["fastmath"] = bool(options["fastmath"])
    if (bounds := options.pop("launch_bounds", None)) is not None:
        options.setdefault("max_registers", _registers_within(bounds))
    return check_options(options)


def _registers_within(launch_bounds: Any) -> int:
    """The registers that a thread may use if that many threads and blocks are to be resident."""
    bounds = launch_bounds if isinstance(launch_bounds, tuple) else (launch_bounds,)
    if not 1 <= len(bounds) <= 3 or not all(type(n) is int and n > 0 for n in bounds):
        message = f"launch_bounds must be one to three positive integers, not {launch_bounds!r}"
        raise UsageTypeError(message)
    threads, blocks = (*bounds, 1)[:2]
    # Each of a multiprocessor's four schedulers has a quarter of the registers.
    resident = math.ceil(math.ceil(threads / WARP) * blocks / 4) * 4 * WARP
    return min(_REGISTER_FILE // resident // _REGISTER_STEP * _REGISTER_STEP, _MOST_REGISTERS)
