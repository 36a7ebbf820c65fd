"""Decides what a call means, and inlines users' functions."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import re
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import EnumMeta
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from tilekit.arch import Arch
from tilekit.errors import (
    TileRecursionError,
    TileSyntaxError,
    TileTypeError,
    TileValueError,
)
from tilekit.frontend.bytecode.blocks import BasicBlock
from tilekit.frontend.bytecode.graph import entry_block
from tilekit.frontend.interpreter.binding import bind
from tilekit.frontend.interpreter.frame import Frame
from tilekit.frontend.interpreter.generators import CollectingFrame, EnteringFrame, ExitingFrame
from tilekit.frontend.interpreter.recursion import Recursions
from tilekit.frontend.interpreter.static_evaluation import called_indirectly
from tilekit.frontend.limits import MAX_CALL_DEPTH
from tilekit.frontend.python import semantics
from tilekit.frontend.python.iterators import Generated
from tilekit.frontend.staging import Language, Staged, is_device_only
from tilekit.frontend.values import records
from tilekit.frontend.values.aggregates import describe
from tilekit.frontend.values.context import Context, PathEnded, context
from tilekit.frontend.values.host_operands import SAFE_TO_HASH, inspected_operands, watch_operands
from tilekit.frontend.values.host_values import is_ours, special_methods, user_function
from tilekit.frontend.values.objects import (
    Aggregate,
    Cell,
    Closure,
    Generator,
    Key,
    State,
    static_keywords,
)
from tilekit.frontend.values.optionals import Maybe, unwrapped
from tilekit.ir.core import Kernel

FrameT = TypeVar("FrameT", bound=Frame)

# All the functions that `@contextmanager` makes have equal code, even if they come from a pickle.
_CONTEXT_MANAGER_CODE = contextlib.contextmanager(iter).__code__  # type: ignore[arg-type]

_BAD_ARGUMENTS = re.compile(r"(?P<function>[\w.<>]+)\(\) (?P<problem>(takes|missing|got) .*)")


class Tracer(Context):
    def __init__(self, kernel: Kernel, language: Language, arch: Arch):
        super().__init__(kernel, language, arch)
        self.frames: list[Frame] = []
        self._recursions = Recursions(self)

    def argument_names(self) -> list[str | None]:
        return self.frames[-1].argument_names

    def invoke(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        function = unwrapped(function)
        if isinstance(function, Closure):
            return self.inline(function, args, kwargs)
        if isinstance(function, MethodType):
            return self.invoke(function.__func__, (function.__self__, *args), kwargs)
        if isinstance(function, functools.partial):
            return self.invoke(
                function.func, (*function.args, *args), {**function.keywords, **kwargs}
            )
        if meaning := self.known_meaning(function):
            if hasattr(function, "py_func"):
                self.dependencies.read_attribute(function, "py_func")
            return self.run_natively(meaning, args, kwargs, function)
        if isinstance(function, FunctionType):
            return self.invoke_function(function, args, kwargs)
        if method := records.user_method(function, "__call__"):
            return self.invoke(method, (function, *args), kwargs)
        if not isinstance(function, type) and user_function(_call_method(function)):
            return self.invoke(semantics.get_attribute(function, "__call__"), args, kwargs)
        return self.run_natively(_other_meaning(function), args, kwargs, function)

    def run_natively(
        self, meaning: Any, args: Sequence[Any], kwargs: Mapping[str, Any], called: object
    ) -> Any:
        if Maybe in map(type, (*args, *kwargs.values())) and not semantics.takes_none(called):
            args, kwargs = list(map(unwrapped, args)), {n: unwrapped(x) for n, x in kwargs.items()}
        operands = inspected_operands(called, [*args, *kwargs.values()])
        inlines = isinstance(called, SAFE_TO_HASH) and called in semantics.MEANINGS
        watch_operands(self.dependencies, operands, inlines)
        return _run_natively(meaning, args, kwargs, called)

    def known_meaning(self, function: object) -> Callable[..., Any] | None:
        # Hashing a dataclass or a tuple would hash the run-time values in it.
        if not isinstance(function, Hashable) or isinstance(function, Staged | tuple):
            return None
        if dataclasses.is_dataclass(type(function)):
            return None
        return semantics.MEANINGS.get(function) or self.language.override(function)

    def invoke_function(
        self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if function in static_keywords:
            raise called_indirectly(static_keywords[function])
        is_manager = function.__code__ == _CONTEXT_MANAGER_CODE
        if is_manager or is_device_only(function):
            wrapped: Any = self.dependencies.read_attribute(function, "__wrapped__")
            callee = self.closure_of(wrapped) if is_ours(wrapped) else wrapped
            result = self.invoke(callee, args, kwargs)
            return Manager.of(function, result) if is_manager else result
        if is_ours(function) or function.__code__.co_qualname.startswith("namedtuple.<locals>"):
            return self.run_natively(function, args, kwargs, function)
        return self.inline(self.closure_of(function), args, kwargs)

    def closure_of(self, function: FunctionType) -> Closure:
        self.dependencies.watch_function(function)
        return Closure.of(function)

    def inline(self, function: Closure, args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
        flags = function.code.co_flags
        if flags & (CO_COROUTINE | CO_ASYNC_GENERATOR):
            raise TileSyntaxError(f"kernels cannot call the `async` function {function.__name__}()")
        arguments = bind(function, args, kwargs)
        if flags & CO_GENERATOR:
            return Generated(Generator(function, arguments))

        def run(slots: Mapping[int, object]) -> object:
            return self.run_to_end(self.new_frame(Frame, function, slots))

        if self.language.allows_recursion:
            return self._recursions.call(function, arguments, run)
        return run(arguments)

    def drain(self, generator: Generator) -> tuple[object, ...]:
        frame = self.new_frame(CollectingFrame, generator.function, generator.arguments)
        return cast(tuple[object, ...], self.run_to_end(frame))

    def outer_cells(self) -> dict[Key, object]:
        return self.frames[-1].state.cells() if self.frames else {}

    def new_frame(
        self, kind: type[FrameT], function: Closure, slots: Mapping[int, object]
    ) -> FrameT:
        variables = self.outer_cells()
        variables.update(slots.items())
        return kind(self, function, State(variables, []), self.location if self.frames else None)

    def run_to_end(self, frame: Frame) -> object:
        end = self.run(frame, entry_block(frame.function.code, self.language.has_eager_logic))
        outer = self.outer_cells()
        for key, contents in end.variables.items():
            if isinstance(key, Cell) and key not in outer:
                key.freeze(contents)
        return end.stack.pop()

    def run(self, frame: Frame, start: BasicBlock) -> State:
        if len(self.frames) > MAX_CALL_DEPTH:
            raise TileRecursionError(
                f"calls nest more than {MAX_CALL_DEPTH} deep",
                hint="calls are inlined, so a recursion must end on a compile-time condition",
            )
        location = self.location
        self.frames.append(frame)
        try:
            with _room_to_recurse():
                end = frame.run(start)
        finally:
            self.frames.pop()
        self.location = location
        if end is None:
            raise PathEnded
        return end

    def run_in_caller(self, frame: Frame, start: BasicBlock) -> State:
        """Run part of a context manager. Its cells stay alive as variables of the caller."""
        end = self.run(frame, start)
        outer = self.outer_cells() | end.cells()
        self.frames[-1].state.variables.update(outer)
        return end


@dataclass(eq=False, repr=False)
class Manager(Aggregate):
    """What a `@contextmanager` function gives. Each way out of the `with` resumes it afresh."""

    function: Closure
    slots: dict[int, object]
    stack: tuple[object, ...] = ()
    resume_at: BasicBlock | None = None

    @classmethod
    def of(cls, function: FunctionType, result: object) -> Manager:
        if not isinstance(result, Generated):
            raise TileTypeError(f"the context manager {function.__name__}() has no `yield`")
        return cls(result.generator.function, result.generator.arguments)

    def __enter__(self) -> object:
        if self.resume_at:
            raise TileTypeError("a context manager can be entered only once")
        tracer = cast(Tracer, context())
        frame = tracer.new_frame(EnteringFrame, self.function, self.slots)
        paused = tracer.run_in_caller(frame, entry_block(self.function.code))
        self.slots = {key: value for key, value in paused.variables.items() if isinstance(key, int)}
        self.stack, self.resume_at = tuple(paused.stack[:-1]), frame.resume_at
        return paused.stack[-1]

    def __exit__(self, *exception: object) -> None:
        if self.resume_at is None:
            raise TileTypeError("this context manager has not been entered")
        tracer = cast(Tracer, context())
        frame = tracer.new_frame(ExitingFrame, self.function, self.slots)
        frame.state.stack = [*self.stack, None]
        tracer.run_in_caller(frame, self.resume_at)


def _call_method(callee: object) -> object:
    method = inspect.getattr_static(type(callee), "__call__", None)
    return getattr(method, "__func__", method)


def _watch_constructor(cls: type) -> None:
    dependencies = context().dependencies
    dependencies.watch_methods(cls)
    if special_methods(cls) & {"__new__", "__init__"}:
        dependencies.give_up()
    elif isinstance(cls.__new__, FunctionType):
        dependencies.watch_function(cls.__new__)


def _other_meaning(function: Any) -> Callable[..., Any]:
    """The meaning of a callable that is neither a Python function nor in a table."""
    if method := semantics.container_method(function):
        return method
    if isinstance(function, EnumMeta):
        return functools.partial(records.look_up_member, cast(Any, function))
    if is_ours(function) or is_ours(type(function)) and callable(function):
        if not hasattr(function, "py_func"):
            return cast(Callable[..., Any], function)
        raise TileTypeError("a kernel cannot call a kernel", hint="call its `.py_func` instead")
    if isinstance(function, type) and dataclasses.is_dataclass(function):
        return lambda *args, **kwargs: records.construct_dataclass(function, args, kwargs)
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_make"):
        _watch_constructor(function)
        return function
    if isinstance(function, type) and issubclass(function, BaseException):
        _watch_constructor(function)
        return function  # The exception is built as in Python, and `raise` decides what it means.
    if callable(function) and semantics.is_foldable(function):
        return functools.partial(semantics.fold, function)
    raise TileTypeError(
        f"a kernel cannot call {describe(function)}",
        hint="`tk.static_eval` runs any Python at compile time" if callable(function) else None,
    )


def _run_natively(
    meaning: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], called: object
) -> Any:
    try:
        return meaning(*args, **kwargs)
    except (TypeError, AttributeError, LookupError) as error:
        raise TileTypeError(_restated(str(error), meaning, called, args, kwargs)) from None
    except (ValueError, ArithmeticError) as error:
        raise TileValueError(str(error)) from None
    except MemoryError:
        raise TileValueError("this constant would not fit in memory") from None


def _restated(
    message: str, meaning: object, called: object, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> str:
    """Put Python's complaint about a function's arguments in terms of what the user called."""
    complaint = _BAD_ARGUMENTS.match(message)
    if complaint is None:
        return message
    is_direct = complaint["function"] == getattr(meaning, "__qualname__", None)
    if is_direct or complaint["problem"].startswith("got"):
        return f"{describe(called)}() {complaint['problem']}"
    # The error counts the arguments of tilekit's own function, which the user never wrote.
    keywords = f" and the keywords {', '.join(kwargs)}" if kwargs else ""
    count = f"{len(args)} argument{'s' * (len(args) != 1)}"
    return f"{describe(called)}() cannot be called with {count}{keywords}"


_PYTHON_FRAMES_PER_CALL = 24
_recursion_lock = threading.Lock()


@contextlib.contextmanager
def _room_to_recurse() -> Iterator[None]:
    """Keep the Python frames of one inlined call from counting against the recursion limit."""
    with _recursion_lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + _PYTHON_FRAMES_PER_CALL)
    try:
        yield
    finally:
        with _recursion_lock:
            sys.setrecursionlimit(sys.getrecursionlimit() - _PYTHON_FRAMES_PER_CALL)
