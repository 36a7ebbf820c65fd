"""`autotune` and `heuristics`. Libraries derive from these classes, and read their attributes."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import marshal
import math
import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tilekit.programs import cache as disk
from tilekit.runtime.dynamo import untraced
from tilekit.runtime.gpu.driver import current_device
from tilekit.runtime.target import uses_gpu
from tilekit.triton import testing
from tilekit.triton.errors import (
    AutotunerError,
    CompileTimeAssertionFailure,
    OutOfResources,
    PTXASError,
)
from tilekit.triton.host_values import TensorWrapper
from tilekit.triton.kernels import KernelInterface, run
from tilekit.usage_errors import UsageTypeError, UsageValueError

Hook = Callable[..., Any]
Named = dict[str, Any]

_QUANTILES = (0.5, 0.2, 0.8)
_WARMUP_MILLISECONDS, _TIMED_MILLISECONDS = 2, 15  # For each configuration.
_UNFIT = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
_dtype_name = functools.cache(str)


@dataclasses.dataclass
class Config:
    """Values for a kernel's parameters and launch options. `pre_hook` gets all by name."""

    kwargs: Named
    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int | None = None
    pre_hook: Hook | None = None
    ir_override: str | None = None

    def __hash__(self) -> int:
        return hash((frozenset(self.kwargs), self.num_warps, self.num_stages))

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def all_kwargs(self) -> Named:
        """The keywords that this configuration adds to a launch."""
        given = dict(self.kwargs)
        for name in ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override"):
            if (value := getattr(self, name)) is not None:
                given[name] = value
        return given


class Autotuner(KernelInterface):
    """A kernel that times its configurations once for each key, and then launches the fastest."""

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config] | None,
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None,
        restore_value: Sequence[str] | None,
        pre_hook: Hook | None = None,
        post_hook: Hook | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Hook | None = None,
        cache_results: bool = False,
    ):
        self.fn, self.arg_names, self.keys = fn, arg_names, key
        self.base_fn = fn
        while not inspect.isfunction(self.base_fn):
            self.base_fn = self.base_fn.fn
        self.configs = configs or [Config({})]
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.cache_results = cache_results or os.environ.get("TRITON_CACHE_AUTOTUNING") == "1"
        self.reset_to_zero, self.restore_value = (
            list(reset_to_zero or ()),
            list(restore_value or ()),
        )
        self.restore_copies: Named = {}
        self.pre_hook, self.user_defined_pre_hook = pre_hook or self._prepare, bool(pre_hook)
        self.post_hook, self.user_defined_post_hook = post_hook or self._restore, bool(post_hook)
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model, self.configs_top_k = pruning.get("perf_model"), pruning.get("top_k", 1.0)
        self.num_warmups, self.num_reps, self.use_cuda_graph = warmup, rep, use_cuda_graph
        self._do_bench = do_bench
        self.nargs: Any = None  # The positional arguments by name, while they are being tuned for.
        self._timed: dict[Hashable, Any] = {}

    @functools.cached_property
    def do_bench(self) -> Hook:
        """What times a launch. Programs replace it, on one autotuner or on the class."""
        return self._do_bench or self._time

    def _run(self, args: Sequence[Any], kwargs: Named) -> Any:
        config = self.best_config = self._config_for(args, kwargs)
        settings = config.all_kwargs()
        if not kwargs.keys().isdisjoint(settings):
            twice = sorted(kwargs.keys() & settings.keys())
            raise UsageTypeError(f"both the launch and its configurations set {twice}")
        kwargs |= settings
        if config.pre_hook:
            config.pre_hook(dict(zip(self.arg_names, args)) | kwargs)
        return run(self.fn, args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compile each configuration that pruning leaves."""
        self.nargs = dict(zip(self.arg_names, args))
        try:
            configs = self.prune_configs(kwargs)
        finally:
            self.nargs = None
        return [self.fn.warmup(*args, **kwargs, **config.all_kwargs()) for config in configs]

    def prune_configs(self, kwargs: Named) -> Sequence[Config]:
        """The configurations worth timing for `nargs` and these keywords."""
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs))
            if not configs:
                raise AutotunerError("`early_config_prune` must leave at least one configuration")
        if not (model := self.perf_model):
            return configs
        count = self.configs_top_k
        if isinstance(count, float) and count <= 1:
            count = max(int(count * len(self.configs)), 1)
        elif not isinstance(count, int):
            raise UsageTypeError(f"`top_k` must be an integer or a fraction, not {count!r}")
        if len(configs) <= count:
            return configs
        return sorted(configs, key=lambda c: model(**self.nargs, **kwargs, **c.all_kwargs()))[
            :count
        ]

    def _config_for(self, args: Sequence[Any], kwargs: Named) -> Config:
        if len(self.configs) == 1:
            return self.configs[0]
        named = dict(zip(self.arg_names, args), **kwargs)
        values = [named[name] for name in self.keys if name in named]
        key = *values, *[_dtype_name(x.dtype) for x in named.values() if hasattr(x, "dtype")]
        if (config := self.cache.get(key)) is None:
            self.nargs = dict(zip(self.arg_names, args))
            try:
                config = self.cache[key] = self._choose(key, args, kwargs)
            finally:
                self.nargs, self._timed = None, {}
        return config

    @untraced
    def _choose(self, key: tuple[Any, ...], args: Sequence[Any], kwargs: Named) -> Config:
        configs = self.prune_configs(kwargs)
        stored_as = self.cache_results and self._disk_key(key, configs)
        if stored_as and (stored := disk.read(stored_as)) is not None:
            best = configs[int(stored)]
        elif len(configs) == 1:
            best = configs[0]
        else:
            start = time.perf_counter()
            timings = {config: self._bench(*args, config=config, **kwargs) for config in configs}
            self.configs_timings, self.bench_time = timings, time.perf_counter() - start
            best = min(timings, key=timings.__getitem__)
            if stored_as:
                disk.write(stored_as, b"%d" % configs.index(best))
        self.pre_hook(self.nargs | kwargs | best.all_kwargs(), reset_only=True)
        if os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
            print(f"autotuning {self.base_fn.__name__} for {key} chose {best}")
        return best

    def _disk_key(self, key: tuple[Any, ...], configs: Sequence[Config]) -> str:
        code = marshal.dumps(self.base_fn.__code__, 2).hex()  # Later formats vary between runs.
        device = current_device().name if uses_gpu() else ""
        return disk.make_key("triton autotune", code, device, repr(key), *map(str, configs))

    def _bench(self, *args: Any, config: Config, **kwargs: Any) -> Any:
        """The quantiles of a configuration's time, which are infinite if it does not fit."""
        if twice := kwargs.keys() & config.kwargs.keys():
            raise UsageValueError(f"both the launch and its configurations set {sorted(twice)}")
        kwargs |= config.all_kwargs()
        named = self.nargs | kwargs

        def launch() -> Any:
            if config.pre_hook:
                config.pre_hook(named)
            self.pre_hook(named)
            try:
                handle = self.fn.run(*args, **kwargs)
            except Exception as error:
                self.post_hook(named, exception=error)
                raise
            self.post_hook(named, exception=None)
            return handle

        try:
            # Configurations that differ only in hints come to the same code, which is timed once.
            code = getattr(launch(), "compiled", config), repr(config.kwargs), config.pre_hook
            if code not in self._timed:
                self._timed[code] = self.do_bench(launch, quantiles=_QUANTILES)
        except _UNFIT:
            return [math.inf] * len(_QUANTILES)
        return self._timed[code]

    def _time(self, launch: Hook, quantiles: Sequence[float]) -> Any:
        warmup, rep = self.num_warmups or _WARMUP_MILLISECONDS, self.num_reps or _TIMED_MILLISECONDS
        if self.use_cuda_graph:
            return testing.do_bench_cudagraph(launch, rep, quantiles=quantiles)
        return testing.do_bench(launch, warmup, rep, quantiles=quantiles)

    def _prepare(self, named: Named, reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if named[name] is not None:
                _memory(named[name])[...] = 0
        if not reset_only:
            kept = {name: named[name] for name in self.restore_value if named[name] is not None}
            self.restore_copies = {name: _copy(_memory(array)) for name, array in kept.items()}

    def _restore(self, named: Named, exception: Exception | None) -> None:
        for name, copy in self.restore_copies.items():
            _memory(named[name])[...] = copy
        self.restore_copies = {}


def _memory(array: Any) -> Any:
    """What to read and write for an argument, out of autograd's sight."""
    array = array.base if isinstance(array, TensorWrapper) else array
    return array.data if hasattr(array, "requires_grad") else array


def _copy(array: Any) -> Any:
    return array.clone() if hasattr(array, "clone") else array.copy()


class Heuristics(KernelInterface):
    """A kernel some of whose arguments are functions of the others."""

    def __init__(self, fn: Any, arg_names: Sequence[str], values: Mapping[str, Hook]):
        self.fn, self.arg_names, self.values = fn, arg_names, values

    def _run(self, args: Sequence[Any], kwargs: Named) -> Any:
        named = dict(zip(self.arg_names, args), **kwargs)
        for name, function in self.values.items():
            named[name] = kwargs[name] = function(named)
        return run(self.fn, args, kwargs)


def _arg_names(fn: Any, decorator: str) -> Sequence[str]:
    if not hasattr(fn, "arg_names"):
        raise UsageTypeError(f"{fn!r} is not a kernel", hint=f"write @{decorator} above @jit")
    return fn.arg_names


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Hook | None = None,
    post_hook: Hook | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Hook | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Make a kernel choose among `configs`, anew for each value of the arguments named in `key`.

    As in Triton, timing runs the kernel many times on the launch's own arrays. Name those that it
    accumulates into in `reset_to_zero`, and those that it updates in `restore_value`.
    """
    return lambda fn: Autotuner(
        *(fn, _arg_names(fn, "autotune"), configs, key, reset_to_zero, restore_value),
        pre_hook=pre_hook,
        post_hook=post_hook,
        prune_configs_by=prune_configs_by,
        warmup=warmup,
        rep=rep,
        use_cuda_graph=use_cuda_graph,
        do_bench=do_bench,
        cache_results=cache_results,
    )


def heuristics(values: Mapping[str, Hook]) -> Callable[[Any], Heuristics]:
    """Compute the arguments named in `values`, each by a function of the dict of the others."""
    return lambda fn: Heuristics(fn, _arg_names(fn, "heuristics"), values)
