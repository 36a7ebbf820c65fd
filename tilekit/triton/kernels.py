"""`jit`, and the launch of Triton kernels."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable, Collection, Sequence
from types import FunctionType, MethodType
from typing import Any, Self

from tilekit.arch import Arch
from tilekit.frontend.interpreter.tracing import Traced
from tilekit.frontend.staging import active_trace, current
from tilekit.ir.ops.threads import JoinGrid
from tilekit.programs.build import Build
from tilekit.programs.target import Target
from tilekit.runtime.arguments.reading import Arguments
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.dispatcher import Dialect, Dispatcher
from tilekit.runtime.launchable import Selection, by_id
from tilekit.signature.parameter_list import Rule
from tilekit.signature.types import Signature
from tilekit.triton.arguments import (
    TYPING,
    KernelParam,
    TritonArguments,
    kernel_params,
    note_small_allocations,
    received,
    with_bounds,
)
from tilekit.triton.handles import KernelHandle, Specialization, specialization
from tilekit.triton.host_values import MockTensor
from tilekit.triton.launch_options import DEFAULT_OPTIONS, LaunchOptions
from tilekit.triton.launchers import Given, launcher, selector
from tilekit.triton.policy import TritonLanguage
from tilekit.triton.resources import check_stages, reporting_resources
from tilekit.triton.warps import follow_num_warps
from tilekit.usage_errors import HostCallError, UsageTypeError

Naming = Callable[[Specialization], str]


class Variant(Dispatcher):
    """A kernel under one set of launch options."""

    dialect = Dialect(TritonLanguage(), TYPING)

    def __init__(
        self,
        function: FunctionType,
        /,
        params: Sequence[KernelParam] = (),
        launch: LaunchOptions = DEFAULT_OPTIONS,
        naming: Naming | None = None,
        **options: Any,
    ):
        super().__init__(function, **launch.of_compiler() | options)
        self._params, self._launch_options = params or kernel_params(function), launch
        self._naming, self.is_debug = naming, launch.debug
        self.rest_of_shape = launch.launch_pdl, None, 0, False, True  # See `Configuration.parse`.
        self.dialect = Dialect(TritonLanguage(launch.num_warps), TYPING)  # type: ignore[misc]

    def share_code_with(self, other: Variant) -> None:
        """Most options are only hints, so that variants often come to the same code."""
        self._compiled = other._compiled

    @functools.cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(param.rule for param in self._params)

    def read_arguments(
        self, args: Sequence[Any], stream: int | None = None, specialize: bool = True
    ) -> Arguments:
        return TritonArguments(self._params, args, stream, specialize)

    def start(self, grid: Any, args: Sequence[Any], stream: Any = None) -> KernelHandle:
        """Launch on `grid`. With None, only compile."""
        if self.is_debug:
            args = with_bounds(tuple(args))
        if grid is None:
            return self._handle(self.compile_bound(args, self._launch_options.arch))
        return self._launch_bound(stream, (grid, *self.rest_of_shape), *args)

    def trace(self, signature: Signature, arch: Arch, **overrides: Any) -> Traced:
        traced = super().trace(
            signature, arch, whole_allocations=True, fuses_shared_products=True, **overrides
        )
        check_stages(traced.kernel, arch)
        follow_num_warps(traced.kernel, self._launch_options.num_warps)
        if self._naming:
            traced.kernel.name = self._naming(specialization(self.parameters, signature))
        return traced

    def _declare_arguments(self, signature: Signature) -> dict[str, Any]:
        if self._launch_options.launch_cooperative_grid:
            current().add(JoinGrid())
        declared = super()._declare_arguments(signature)
        note_small_allocations(zip(self.parameters, signature))
        return {p.name: received(p, declared[p.name]) for p in self._params}

    def _select(self, signature: Signature, target: Target) -> Selection:
        compiled, dependencies = self._specialize(signature, target)
        return Selection(compiled.loaded, dependencies, self._handle(compiled))

    def _compile(self, build: Build, signature: Signature, target: Target) -> CompiledKernel:
        with reporting_resources():
            return super()._compile(build, signature, target)

    def _handle(self, compiled: CompiledKernel) -> KernelHandle:
        return KernelHandle(compiled, self._launch_options, self.start)


class KernelInterface:
    """What can be launched as `kernel[grid](...)`: a `jit` function, or a wrapper around one."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        kernel = super().__new__(cls)
        by_id[id(kernel)] = kernel
        return kernel

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(_launch, self, grid)

    def __class_getitem__(cls, item: object) -> type:
        return cls

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Launch on the keyword `grid`, or if the keyword `warmup` is true only compile."""
        return self._run(args, kwargs)

    def _run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """What `run` does. It may change `kwargs`."""
        raise NotImplementedError

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compile without launching. A torch dtype may stand for a tensor."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)


_PLAIN_RUN = KernelInterface.run


def run(kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`kernel.run(*args, **kwargs)`, which may change `kwargs`.

    Unpacking keywords is slow, so it is done only where a program has replaced `run`.
    """
    if getattr(kernel.run, "__func__", None) is _PLAIN_RUN:
        return kernel._run(args, kwargs)
    return kernel.run(*args, **kwargs)


def _launch(kernel: KernelInterface, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
    kwargs["grid"], kwargs["warmup"] = grid, False
    return run(kernel, args, kwargs)


class JITFunction(KernelInterface):
    """A function that can be launched on a grid, or called from another such function."""

    def __init__(
        self,
        fn: Callable[..., Any],
        version: object = None,
        do_not_specialize: Collection[int | str] | None = None,
        do_not_specialize_on_alignment: Collection[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Naming | None = None,
        launch_metadata: object = None,
    ):
        if not isinstance(fn, FunctionType):
            raise UsageTypeError(f"jit() takes a Python function, not {fn!r}")
        functools.update_wrapper(self, fn, updated=())
        del self.__wrapped__  # type: ignore[attr-defined]
        self.fn, self.debug, self.noinline, self._repr = fn, debug, noinline, repr
        self.do_not_specialize = do_not_specialize or ()
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment or ()
        self.arg_names = list(self.signature.parameters)
        self.pre_run_hooks: list[Callable[..., object]] = []
        self._variants = _Variants(self)

    def __repr__(self) -> str:
        return f"JITFunction({self.fn.__module__}:{self.fn.__qualname__})"

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        if getattr(self.run, "__func__", None) is not _PLAIN_RUN or self.pre_run_hooks:
            return super().__getitem__(grid)
        return MethodType(self._launch, grid)  # Quicker to make than a partial.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (trace := active_trace.get()) is not None:
            return trace.call(self.fn, *args, **kwargs)
        name = self.fn.__name__
        raise HostCallError(
            f"only a kernel can call {name}()", hint=f"launch it as {name}[grid](...)"
        )

    def __deepcopy__(self, memo: object) -> JITFunction:
        return self

    @property
    def py_func(self) -> FunctionType:
        return self.fn

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.fn, follow_wrapped=False)

    @property
    def __signature__(self) -> inspect.Signature:
        return self.signature

    @functools.cached_property
    def params(self) -> list[KernelParam]:
        return kernel_params(self.fn, self.do_not_specialize, self.do_not_specialize_on_alignment)

    @property
    def constexprs(self) -> list[int]:
        """The positions of the `constexpr` parameters."""
        return [param.num for param in self.params if param.is_constexpr]

    @property
    def src(self) -> str:
        """The source, from `def` on. It is only for reading: what compiles is the bytecode."""
        text = textwrap.dedent(inspect.getsource(self.fn))
        return text[text.index(f"def {self.fn.__code__.co_name}") :]

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """Call `hook` with the arguments of each launch, before it starts."""
        self.pre_run_hooks.append(hook)

    def _run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> KernelHandle:
        grid, warmup = kwargs.pop("grid"), kwargs.pop("warmup", False)
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        if not warmup:
            return self._launch(grid, *args, **kwargs)
        variant, bound = self.variant_for(*args, **kwargs)
        return variant.start(None, bound)

    @functools.cached_property
    def variant_for(self) -> Callable[..., tuple[Variant, Sequence[Any]]]:
        """Gives what a launch with some arguments and options starts, and on which arguments."""
        return selector(self.fn.__name__, self.signature, self._variants)

    @functools.cached_property
    def _launch(self) -> Callable[..., KernelHandle]:
        return launcher(self.fn.__name__, self.signature, self._variants)


class _Variants(dict[Given, Variant]):
    """A kernel's variants, by the options that a launch gives. Each is made when first needed."""

    def __init__(self, kernel: JITFunction):
        self._kernel = kernel

    def __missing__(self, given: Given) -> Variant:
        kernel = self._kernel
        options = LaunchOptions.of(dict(given), debug=bool(kernel.debug))
        variant = Variant(kernel.fn, kernel.params, options, kernel._repr)
        variant.share_code_with(next(iter(self.values()), variant))
        return self.setdefault(given, variant)


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Declare a Triton kernel or function: `@jit`, or `@jit(do_not_specialize=["n"])`.

    Args:
        do_not_specialize: The names or positions of integers whose values must not be compiled in.
        do_not_specialize_on_alignment: Those of parameters whose alignment must not be.
        debug: Check assertions, and that every pointer stays inside its allocation.
        noinline: Allow only scalar arguments. Every call is inlined all the same.
        repr: Gives the compiled kernel's name, from its `signature` and `constants`.
    """
    return functools.partial(jit, **options) if fn is None else JITFunction(fn, **options)
