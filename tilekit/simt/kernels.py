"""The `jit` decorator, for kernels and for the functions that they call."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NoReturn

from tilekit.arch import REGISTER_FILE, WARP
from tilekit.frontend.staging import current
from tilekit.ir.types import DType, float64, int64
from tilekit.language.foreign_sources import Link, add_sources, checked_links
from tilekit.options import check_options
from tilekit.runtime import thread_launch
from tilekit.runtime.arguments.reading import ScalarTyping
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.dispatcher import Dialect
from tilekit.runtime.target import current_target
from tilekit.signature.types import Signature
from tilekit.simt import types
from tilekit.simt.numbers.scalars import element_dtype, thread_builtin
from tilekit.simt.overloads import (
    REGISTER_STEP,
    SCHEDULERS,
    Declarations,
    Overloaded,
)
from tilekit.simt.policy import THREAD
from tilekit.simt.signatures import (
    DeclaredTuple,
    choose,
    is_signature,
    is_spelled_type,
    parse_signature,
    parse_signatures,
    sample_of,
)
from tilekit.usage_errors import LaunchError, UsageTypeError, UsageValueError

# These options of Numba's change no result. Every call is inlined, and every kernel cached.
_NEEDLESS_OPTIONS = "cache forceinline inline lto nogil nopython shared_memory_carveout".split()

_MOST_REGISTERS = 255
_CARVEOUTS = ("default", "maxl1", "maxshared", *range(-1, 101))


class ThreadKernel(Overloaded):
    """A function that each thread of a grid runs.

    Launch it as `kernel[blocks, threads](*args)`, optionally with a stream and a number of bytes
    of dynamic shared memory after `threads`, or through `forall`.
    """

    __slots__ = ("specializations",)

    dialect = Dialect(THREAD, ScalarTyping(int64, float64, specialize=False, named_tuples=True))
    links: Sequence[Link] = ()

    def __init__(
        self, function: Callable[..., Any], /, declared: Declarations = (), **options: Any
    ):
        super().__init__(function, declared, **options)
        self.specializations: dict[tuple[Any, ...], ThreadKernel] = {}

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

    def compile(self, /, *args: Any, **kwargs: Any) -> CompiledKernel:
        """Compile for these arguments, or for a signature, without launching."""
        if len(args) == 1 and is_signature(args[0]):
            args = sample_of(parse_signature(args[0]).parameters)
        return super().compile(*args, **kwargs)

    def specialize(self, *args: Any) -> ThreadKernel:
        """A kernel that is declared for the types of `args`, which may be types themselves."""
        if self.specialized:
            raise LaunchError(f"{self.__name__} is already specialized")
        key = tuple(each if is_spelled_type(each) else types.typeof(each) for each in args)
        if key not in self.specializations:
            kernel = self.specializations[key] = self.replace_hints()
            kernel.declared = parse_signatures(key)
        return self.specializations[key]

    def inline(self, *args: Any, **kwargs: Any) -> Any:
        """What a call from another kernel means."""
        add_sources(self.links)
        return _call(self.py_func, self.declared, args, kwargs)

    def _declare_arguments(self, signature: Signature) -> dict[str, Any]:
        add_sources(self.links)
        return super()._declare_arguments(signature)


class _NotAKernelError(UsageTypeError, RuntimeError):
    """A device function was launched, for which Numba raises a `RuntimeError`."""


class DeviceFunction:
    """A function that only thread kernels can call."""

    links: Sequence[Link] = ()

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
        raise _NotAKernelError(message, hint="leave out device=True to make it a kernel")

    def inline(self, *args: Any, **kwargs: Any) -> Any:
        """What a call from a kernel means."""
        add_sources(self.links)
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


def result_dtype(function: Callable[..., Any], parameters: DeclaredTuple) -> DType | None:
    """The dtype of the number that `function` returns for such arguments, if it returns one."""
    found: list[DType | None] = []

    @thread_builtin
    def note(result: object) -> None:
        is_python = isinstance(result, int | float | complex)
        found.append(types.typeof(result) if is_python else getattr(result, "dtype", None))

    probe = ThreadKernel(lambda arguments: note(function(*arguments)))
    probe.trace(probe.read_arguments([sample_of(parameters)]).signature, current_target().arch)
    return element_dtype(found[-1]) if found and found[-1] is not None else None


def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Declare a thread kernel, or with `device=True` a function for such kernels to call.

    Write `@jit`, `@jit(debug=True)` or `@jit("void(float32[:], int32)")`. Under a signature,
    arrays must match it and numbers are converted to it. The options are those of `tilekit.kernel`,
    with Numba's `opt=False` for `opt_level=0` and its `launch_bounds` for `max_registers`.
    `link` names code that defines the functions of `declare_device`.
    """
    links = checked_links(options.pop("link", None))
    options = _from_numba(options)
    is_bare = isinstance(getattr(func_or_sig, "py_func", func_or_sig), FunctionType)
    declared = () if is_bare or func_or_sig is None else parse_signatures(func_or_sig)

    def decorate(function: Callable[..., Any]) -> Any:
        function = getattr(function, "py_func", function)  # It may be jitted for the CPU already.
        made = (
            DeviceFunction(function, declared)
            if device
            else ThreadKernel(function, declared, **options)
        )
        if links:
            made.links = links
        return made

    return decorate(func_or_sig) if is_bare else decorate


def literal_unroll(container: Any) -> Any:
    """The tuple itself: a loop over a tuple is always unrolled, so its items may differ in type."""
    return container


def _from_numba(given: dict[str, Any]) -> dict[str, Any]:
    carveout = given.get("shared_memory_carveout") or 0
    if (carveout.lower() if isinstance(carveout, str) else carveout) not in _CARVEOUTS:
        expected = "-1 to 100, 'MaxL1', 'MaxShared' or 'default'"
        raise UsageValueError(f"shared_memory_carveout must be {expected}, not {carveout!r}")
    options = {name: value for name, value in given.items() if name not in _NEEDLESS_OPTIONS}
    options = {name: value for name, value in options.items() if value is not None}
    if options.pop("boundscheck", False):
        options["debug"] = True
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
        raise UsageValueError(message)
    threads, blocks = (*bounds, 1)[:2]
    resident = math.ceil(math.ceil(threads / WARP) * blocks / SCHEDULERS) * SCHEDULERS * WARP
    return min(REGISTER_FILE // resident // REGISTER_STEP * REGISTER_STEP, _MOST_REGISTERS)
