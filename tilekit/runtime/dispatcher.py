"""Kernels: Python functions that compile, once for each signature, when they are launched."""

from __future__ import annotations

import functools
import inspect
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, ClassVar, NamedTuple, Self

from tilekit.arch import Arch
from tilekit.frontend.interpreter.tracing import Traced, trace_kernel
from tilekit.frontend.staging import Language
from tilekit.frontend.values.context import context
from tilekit.frontend.values.dependencies import Dependencies
from tilekit.options import Options, check_options, resolve_options
from tilekit.programs import dump
from tilekit.programs.build import Build
from tilekit.programs.target import CUDA, Target
from tilekit.runtime import reports
from tilekit.runtime.arguments.reading import ScalarTyping
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.garbage import collecting_rarely
from tilekit.runtime.launch.general import choose_device
from tilekit.runtime.launchable import Launchable, Selection
from tilekit.runtime.target import target_of
from tilekit.signature.parameter_list import ParameterList, Rule, annotation_rules
from tilekit.signature.parameters import declare_arguments
from tilekit.signature.postponed import note_annotation_scope
from tilekit.signature.round_numbers import drop_unused_divisibility
from tilekit.signature.types import ConstantType, Signature, leaves
from tilekit.usage_errors import UsageTypeError

# A limit, so that a new constant at each launch, such as a closure, cannot fill the memory.
_MOST_SPECIALIZATIONS = 256


class Dialect(NamedTuple):
    """What the dispatcher needs to know about a kernel language."""

    language: Language
    typing: ScalarTyping


class _Specialization(NamedTuple):
    compiled: CompiledKernel
    dependencies: Dependencies


class Dispatcher(Launchable):
    """A kernel in any language. It looks for code in memory, then on disk, and then compiles."""

    __slots__ = ("_compiled", "_lock", "_recently_used", "_specializations", "options", "py_func")

    dialect: ClassVar[Dialect]

    def __init__(self, function: Callable[..., Any], /, **options: Any):
        if not isinstance(function, FunctionType):
            raise UsageTypeError(f"a kernel must be a Python function, not {function!r}")
        note_annotation_scope(function)
        declared = inspect.signature(function, follow_wrapped=False).parameters.values()
        super().__init__(ParameterList(function.__name__, declared), self.dialect.typing)
        # `__name__` is left out, as in cuTile, so pytest gives a kernel the same id under both.
        functools.update_wrapper(self, function, ("__module__", "__qualname__", "__doc__"), ())
        self.py_func, self.options = function, check_options(options)
        self._specializations: dict[tuple[Signature, Target], _Specialization] = {}
        self._recently_used = OrderedDict[tuple[Signature, Target], None]()
        self._compiled = weakref.WeakValueDictionary[Any, CompiledKernel]()
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<{self.dialect.language.name} kernel {self.py_func.__qualname__}>"

    def _essentials(self) -> tuple[Any, ...]:
        return self.py_func, self.options

    def _restore(self, *essentials: Any) -> None:
        function, options = essentials
        type(self).__init__(self, function, **options)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # A kernel is not copied, just as a function is not.

    def replace_hints(self, **hints: Any) -> Self:
        """A new kernel with these options changed, which has its own compiled code."""
        replaced = type(self)(self.py_func, **self.options | hints)
        vars(replaced).update(vars(self))
        return replaced

    @property
    def signatures(self) -> list[Signature]:
        """The signatures compiled so far."""
        return list(self._by_signature())

    def inspect_llvm(self, signature: Signature | None = None) -> Any:
        """The LLVM IR for one signature, or a dict of it for each."""
        return self._inspect("llvm_ir", signature)

    def inspect_ptx(self, signature: Signature | None = None) -> Any:
        """The PTX for one signature, or a dict of it for each, on the CPU target too."""
        return self._inspect("ptx", signature)

    def compile(
        self, /, *args: Any, arch: str | None = None, specialize: bool = True, **kwargs: Any
    ) -> CompiledKernel:
        """Compile for these arguments without launching.

        `arch`, such as "sm_90", makes code for that GPU and needs none. Without `specialize`, the
        code assumes only dtypes, ranks and constants.
        """
        return self.compile_bound(self.bind(*args, **kwargs), arch, specialize)

    def compile_bound(
        self, args: Sequence[Any], arch: str | None = None, specialize: bool = True
    ) -> CompiledKernel:
        """As `compile`, for what `bind` gave."""
        arguments = self.read_arguments(args, specialize=specialize)
        if arch is None:
            target = target_of(choose_device(arguments, None))
        else:
            target = Target(CUDA, Arch.parse(str(arch)))
        return self._specialize(arguments.signature, target).compiled

    def trace(self, signature: Signature, arch: Arch, **overrides: Any) -> Traced:
        """Run the front end alone. `overrides` are fields of `Options`."""
        options = Options(**resolve_options(self.options, arch) | overrides)
        make_arguments = functools.partial(self._declare_arguments, signature)
        return trace_kernel(self.py_func, make_arguments, self.dialect.language, options, arch)

    def _declare_arguments(self, signature: Signature) -> dict[str, Any]:
        for _, type in leaves(zip(self.parameters, signature)):
            if isinstance(type, ConstantType):
                context().dependencies.watch(type.value)
        return declare_arguments(zip(self.parameters, signature))

    @functools.cached_property
    def rules(self) -> tuple[Rule, ...]:
        return annotation_rules(self.py_func, self._parameter_list)

    def _select(self, signature: Signature, target: Target) -> Selection:
        compiled, dependencies = self._specialize(signature, target)
        return Selection(compiled.loaded, dependencies)

    def _specialize(self, signature: Signature, target: Target) -> _Specialization:
        with self._lock:
            known = self._specializations.get((signature, target))
            if known is not None and known.dependencies.unchanged():
                self._recently_used.move_to_end((signature, target))
                self.stats.hits += 1
                return known
            if known is not None and dump.wants("log"):
                is_change = known.dependencies.is_complete
                cause = "has changed" if is_change else "cannot be checked in any other way"
                dump.show("log", known.compiled.name, f"tracing again: what it read {cause}")
            known = self._make(signature, target)
            self._keep((signature, target), known)
            return known

    @collecting_rarely()
    def _make(self, signature: Signature, target: Target) -> _Specialization:
        traced = self.trace(signature, target.arch)
        needed = drop_unused_divisibility(traced.kernel, self.parameters, signature)
        types = leaves(zip(self.parameters, signature))
        constants = [type.text for _, type in types if isinstance(type, ConstantType)]
        compiled = self._compile(Build(traced.kernel, target.arch, constants), needed, target)
        return _Specialization(compiled, traced.dependencies)

    def _keep(self, key: tuple[Signature, Target], specialization: _Specialization) -> None:
        self._specializations[key], self._recently_used[key] = specialization, None
        self._recently_used.move_to_end(key)
        if len(self._specializations) > _MOST_SPECIALIZATIONS:
            del self._specializations[self._recently_used.popitem(last=False)[0]]
            self._forget_replays()  # Recorded launches keep code and constants alive.

    def _compile(self, build: Build, signature: Signature, target: Target) -> CompiledKernel:
        """Compile `build`, or reuse the kernel of an earlier trace that gave the same IR."""
        key = build.identity, signature, target, *build.variables.values()
        if (same := self._compiled.get(key)) is not None:
            self.stats.hits += 1
            return same
        compiled = CompiledKernel(self._parameter_list, self._typing, signature, target, build)
        earlier = [each.compiled for each in self._specializations.values()]
        reports.before_compiling(self.py_func, compiled, earlier)
        build.program(target.backend)
        if target.backend in build.compiled:
            self.stats.compiles += 1
        else:
            self.stats.disk_hits += 1
        self._compiled[key] = compiled
        reports.after_compiling(compiled)
        return compiled

    def _by_signature(self) -> dict[Signature, CompiledKernel]:
        with self._lock:
            compiled = [each.compiled for each in self._specializations.values()]
        return {each.signature: each for each in compiled}

    def _inspect(self, stage: str, signature: Signature | None) -> Any:
        compiled = self._by_signature()
        if signature is not None:
            return getattr(compiled[signature], stage)
        return {signature: getattr(each, stage) for signature, each in compiled.items()}
