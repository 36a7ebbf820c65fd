"""`@autotune`: a kernel that picks its own configuration on first use, and remembers it."""

from __future__ import annotations

import enum
import functools
import inspect
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from tilekit.errors import TileError
from tilekit.interop.graphs import Tuned
from tilekit.interop.templates import parts_of
from tilekit.interop.torch_subscript import join_graphs
from tilekit.ir.printer import format_kernel
from tilekit.ir.types import DType
from tilekit.options import OPTION_NAMES
from tilekit.programs import cache
from tilekit.runtime.arguments.arrays import read_array
from tilekit.runtime.dispatcher import Dispatcher
from tilekit.runtime.dynamo import untraced
from tilekit.runtime.gpu.streams import stream_handle
from tilekit.runtime.launch import general as launch
from tilekit.runtime.launchable import Grid, by_id
from tilekit.runtime.pickling import PickledByValue
from tilekit.runtime.target import target_of
from tilekit.signature.parameter_list import ParameterList, Rule
from tilekit.tune import race
from tilekit.tune.results import TuningResult
from tilekit.usage_errors import UsageTypeError, UsageValueError

Config = Mapping[str, Any]
Arguments = dict[str, Any]
Key = Sequence[str] | Callable[[Arguments], Any] | None

# Common arguments, on which a launch need not spend the time that `read_array` takes.
_NOT_ARRAYS = (int, float, str, type(None), type, DType, enum.Enum, FunctionType)


def autotune(configs: Iterable[Config], key: Key = None) -> Callable[[Dispatcher], AutotunedKernel]:
    """Make a kernel choose among `configs`. Write it above `@kernel`.

    Launches leave out the parameters that the configurations set. The grid may be a function of the
    dict of all arguments, those included. Arrays end up as after a single launch.

    Args:
        configs: Dicts of values for parameters and for kernel options, such as `occupancy`.
        key: Names of parameters, or a function of the dict of the launch's arguments. The kernel
            is tuned again for each new value, and for new dtypes, ranks or constants. The value
            of a named array is its shape. The default is the shapes of all arrays.
    """
    if not isinstance(configs, Iterable) or isinstance(configs, Mapping):
        hint = 'write it as in @autotune(configs=[{"TILE": 64}, {"TILE": 128}])'
        raise UsageTypeError(f"autotune needs a list of configurations, not {configs!r}", hint=hint)
    are_names = isinstance(key, list | tuple) and all(isinstance(name, str) for name in key)
    if not (key is None or callable(key) or are_names):
        hint = 'write it as in key=["M", "N"] or key=lambda args: args["x"].shape'
        raise UsageTypeError(f"the key must be names or a function, not {key!r}", hint=hint)
    return functools.partial(AutotunedKernel, configs=list(configs), key=key)


class AutotunedKernel(PickledByValue, Tuned):
    """What `@autotune` gives. After a launch, `best_config` is the configuration that it used."""

    __slots__ = (
        "_choices",
        "_given",
        "_kernels",
        "_key",
        "_lock",
        "_settings",
        "best_config",
        "configs",
        "kernel",
        "result",
    )

    def __init__(self, kernel: Dispatcher, configs: list[Config], key: Key):
        _check(kernel, configs)
        self.kernel, self.configs, self._key = kernel, configs, key
        self.best_config: Config | None = None
        self.result: TuningResult[Config] | None = None  # Of this process's latest search.
        self.__name__, self.__doc__ = kernel.py_func.__name__, kernel.__doc__

        declared = inspect.signature(kernel.py_func, follow_wrapped=False).parameters
        tuned = {name for config in configs for name in config if name in declared}
        given = [parameter for name, parameter in declared.items() if name not in tuned]
        self._given = ParameterList(kernel.py_func.__name__, given)
        # Each dict lists every parameter, so that merging in a launch's arguments keeps their
        # order.
        self._settings = [
            dict.fromkeys(declared) | {name: _setting(config, declared[name]) for name in tuned}
            for config in configs
        ]
        self._kernels = [_with_options(kernel, config) for config in configs]
        self._choices: dict[Hashable, int] = {}
        self._lock = threading.Lock()
        for name in key if isinstance(key, Sequence) else ():
            if name not in self._given.names:
                hint = f"a launch passes {', '.join(self._given.names)}"
                raise UsageValueError(f"the key names {name!r}, which is no argument", hint=hint)
        by_id[id(self)] = self

    def __repr__(self) -> str:
        return f"<{self.kernel!r} tuned over {len(self.configs)} configurations>"

    def _essentials(self) -> tuple[Any, ...]:
        return self.kernel, self.configs, self._key

    def _restore(self, *essentials: Any) -> None:
        AutotunedKernel.__init__(self, *essentials)

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        return functools.partial(self.dispatch, None, (grid,))

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.kernel()  # Raises the error that says that a launch needs a grid.

    __iter__ = None

    def dispatch(self, stream: Any, shape: tuple[Any, ...], /, *args: Any, **kwargs: Any) -> None:
        """Launch, as `Dispatcher.dispatch` does."""
        self.dispatch_bound(stream, shape, self._given.bind(args, kwargs))

    def bind(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return self._given.bind(args, kwargs)

    def variants(self, args: Sequence[Any]) -> list[tuple[Dispatcher, Arguments]]:
        given = dict(zip(self._given.names, args))
        return [(kernel, self._arguments(n, given)) for n, kernel in enumerate(self._kernels)]

    def dispatch_bound(self, stream: Any, shape: tuple[Any, ...], args: Sequence[Any]) -> None:
        self._launch(stream, [shape[0]] * len(self.configs), shape[1:], args)

    def dispatch_among(self, grids: Sequence[Any], args: Sequence[Any]) -> None:
        self._launch(None, grids, (), args)

    def _launch(
        self, stream: Any, grids: Sequence[Grid], rest: tuple[Any, ...], args: Sequence[Any]
    ) -> None:
        choice, named = self._select(stream, grids, args)
        self._kernels[choice].dispatch_bound(stream, (grids[choice], *rest), tuple(named.values()))

    def best_variant(self, grid: Grid, args: Sequence[Any]) -> tuple[Dispatcher, tuple[Any, ...]]:
        """The kernel and the arguments that a launch would use, given what `bind` gave."""
        choice, named = self._select(None, [grid] * len(self.configs), args)
        return self._kernels[choice], tuple(named.values())

    def _select(
        self, stream: Any, grids: Sequence[Grid], args: Sequence[Any]
    ) -> tuple[int, Arguments]:
        given = dict(zip(self._given.names, args))
        key = self._key_for(given)
        situation = key, os.getenv("TILEKIT_TARGET"), *map(_type_key, args, self._are_constant)
        if (choice := self._choices.get(situation)) is None:
            choice = self._choose(situation, repr(key), grids, given, stream)
        self.best_config = self.configs[choice]
        return choice, self._arguments(choice, given)

    def _key_for(self, given: Arguments) -> Hashable:
        if self._key is None:
            return _shapes(tuple(given.values()))
        if callable(self._key):
            return repr(self._key(given))
        return tuple([_key_value(given[name]) for name in self._key])

    @functools.cached_property
    def rules(self) -> list[Rule]:
        """How each argument of a launch is read."""
        rules = dict(zip(self.kernel.parameters, self.kernel.rules))
        return [rules[name] for name in self._given.names]

    @functools.cached_property
    def _are_constant(self) -> list[bool]:
        return [rule.has_constant for rule in self.rules]

    def _arguments(self, choice: int, given: Arguments) -> Arguments:
        return self._settings[choice] | given

    @untraced
    def _choose(
        self, situation: Hashable, key: str, grids: Sequence[Grid], given: Arguments, stream: Any
    ) -> int:
        with self._lock:
            if situation not in self._choices:  # Another thread may have chosen meanwhile.
                self._choices[situation] = self._search(key, grids, given, stream_handle(stream))
            return self._choices[situation]

    def _search(self, key: str, grids: Sequence[Grid], given: Arguments, stream: int | None) -> int:
        candidates = []
        variants = self.variants(tuple(given.values()))
        for config, grid, (kernel, named) in zip(self.configs, grids, variants):
            extents = functools.partial(_extents, grid, named)
            args = functools.partial(tuple, named.values())
            candidates.append(race.Candidate(config, kernel, extents, args))

        disk_key = cache.make_key("autotune", key, *(_describe(c, stream) for c in candidates))
        if (stored := cache.read(disk_key)) is not None:
            return int(stored)
        race.compile_all(candidates, stream, quiet=False)
        race.time_all(candidates, stream, quiet=False)
        if not race.working(candidates) and (error := candidates[0].error):
            error.add_note(f"No configuration works. This error is from {self.configs[0]}.")
            raise error
        self.result = race.summarize(candidates)
        choice = [config is self.result.best.config for config in self.configs].index(True)
        cache.write(disk_key, b"%d" % choice)
        return choice


join_graphs(AutotunedKernel)


def _extents(grid: Grid, named: Arguments) -> Any:
    return grid(named) if callable(grid) else grid


def _check(kernel: Any, configs: list[Config]) -> None:
    if not isinstance(kernel, Dispatcher):
        raise UsageTypeError(f"{kernel!r} is not a kernel", hint="write @autotune above @kernel")
    if kernel.dialect.language.model != "tile":
        hint = "put the decorator above @kernel, not above @simt.jit"
        raise UsageTypeError(f"autotune takes a tile kernel, not {kernel!r}", hint=hint)
    if not configs:
        raise UsageValueError("autotune needs at least one configuration")
    for config in configs:
        if not isinstance(config, Mapping):
            raise UsageTypeError(f"a configuration must be a dict, not {config!r}")
        for name in config:
            if name not in kernel.parameters and name not in OPTION_NAMES:
                message = (
                    f"{name!r} is neither a parameter of {kernel.py_func.__name__} nor an option"
                )
                raise UsageValueError(message, hint=f"the options are {', '.join(OPTION_NAMES)}")


def _setting(config: Config, parameter: inspect.Parameter) -> Any:
    value = config.get(parameter.name, parameter.default)
    if value is parameter.empty:
        message = f"the configuration {config} does not set {parameter.name!r}, as others do"
        raise UsageValueError(message, hint="set it in each, or give the parameter a default")
    return value


def _with_options(kernel: Dispatcher, config: Config) -> Dispatcher:
    options = {name: value for name, value in config.items() if name not in kernel.parameters}
    return kernel.replace_hints(**options) if options else kernel


def _key_value(value: Any) -> Hashable:
    """What a named argument adds to the key: its numbers, and the shapes of its arrays."""
    if isinstance(value, int | float | np.generic):
        return value
    parts = value if isinstance(value, tuple) else parts_of(value)  # A `torch.Size` is a tuple.
    return _shapes(value) if parts is None else tuple(map(_key_value, parts))


def _shapes(value: Any) -> Hashable:
    if isinstance(shape := getattr(value, "shape", None), tuple):
        return shape
    if isinstance(value, _NOT_ARRAYS):
        return None
    if (parts := parts_of(value)) is not None:
        return tuple(map(_shapes, parts))
    view = read_array(value)
    return view and view.shape


def _type_key(value: Any, is_constant: bool) -> Any:
    """What the kernel's code depends on in an argument: an array's type, a constant's value."""
    if isinstance(value, int | float | np.generic):
        return (type(value), value) if is_constant else type(value)
    if hasattr(value, "dtype") and not isinstance(value, type):
        return value.dtype, getattr(value, "ndim", None)
    if isinstance(value, _NOT_ARRAYS):
        return value
    if (parts := parts_of(value)) is not None:
        return tuple(_type_key(part, is_constant) for part in parts)
    if (view := read_array(value)) is not None:  # An array with no `dtype`, as through DLPack.
        return view.dtype, len(view.shape)
    return value if isinstance(value, Hashable) else type(value)


def _describe(candidate: race.Candidate[Config], stream: int | None) -> str:
    """The candidate's code and GPU, so that a choice on disk is dropped when either changes."""
    kernel, config = candidate.kernel, candidate.config
    numbers = {name: value for name, value in config.items() if isinstance(value, int | float)}
    # Unspecialized code comes first, since it is the same for all the shapes that share a key.
    for specialize in (False, True):
        try:
            arguments = kernel.read_arguments(candidate.args(), stream, specialize)
            device = launch.choose_device(arguments, stream)
            target = target_of(device)
            traced = kernel.trace(arguments.signature, target.arch).kernel
        except TileError as error:
            refusal = error.message
        else:
            gpu = device and device.name
            return f"{numbers} {target} {gpu} {traced.options} {format_kernel(traced)}"
    return refusal
