"""What the front end and the languages know of each other.

The front end interprets the user's bytecode. What is known at compile time is an ordinary Python
object, and a Python number is a loosely typed constant. What is known only at run time is a
`Staged` object that wraps IR values. A `@builtin` function, like any method or operator of a
`Staged` object, is not interpreted: it runs as plain Python and emits IR into `current()`.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from types import CodeType, FunctionType
from typing import Any, ClassVar, Literal, ParamSpec, Self, TypeVar
from weakref import WeakSet

from tilekit.arch import Arch
from tilekit.errors import TileSyntaxError, TileTypeError
from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Value
from tilekit.ir.types import DType
from tilekit.usage_errors import HostCallError

P = ParamSpec("P")
R = TypeVar("R")


class Staged(ABC):
    """A run-time value. Control flow takes it apart into IR values and puts it together again."""

    # Whether `for` may run over it, by way of `len` and subscripts.
    iterable: ClassVar[bool] = False

    # Whether it is compared with constant strings and bytes, rather than with numbers.
    is_text: ClassVar[bool] = False

    @abstractmethod
    def flatten(self) -> Sequence[Value]: ...

    @abstractmethod
    def rebuild(self, values: Sequence[Value]) -> Self:
        """An object like this one that holds `values` instead."""

    def attribute(self, name: str) -> object:
        """What `self.name` gives in a kernel. It raises `AttributeError` if there is none."""
        return getattr(self, name)

    def text(self, spec: str) -> Any:
        """A `FormattedString` of the scalars in this object, if it can be printed so."""
        return None

    def assigned_to(self, name: str) -> None:
        """Called when this object is assigned to the variable `name`."""
        for value in self.flatten()[:1]:
            value.name = value.name or name

    def updated(self, function: Any, operand: object) -> object:
        """The result of `+=` and its kin, if they change this object. `function` is `+`, say."""
        return NotImplemented

    def unpack(self, count: int) -> object:
        """What to iterate over when exactly `count` variables are assigned from this object."""
        return self

    def structure(self) -> Hashable:
        """Whatever, besides class and IR types, two objects must share in order to merge."""
        return None


class Stageable:
    """A host object, such as a device variable, that a kernel sees as a run-time value."""

    # Makes the run-time value. It takes the name by which the kernel reads the object, if any.
    # `Stageable` is not an ABC, since `isinstance` with one would slow down every instruction.
    stage: Callable[..., Staged]


class Language(ABC):
    """A language's typing policy, and its meaning for Python's own syntax and functions."""

    # What messages call the language, as in "a tile kernel".
    name: str

    # What runs the kernel's body: a whole block on tiles, or each thread on scalars. The IR, and so
    # the rest of the compiler, knows only this.
    model: Literal["tile", "thread"]

    # Replacements for functions such as `min`, `print` and `math.sqrt`, and for the `operator`
    # functions, which is how the front end performs all arithmetic, comparison and subscripting.
    # The front end itself handles tuples, dicts, strings, enums and dataclasses.
    overrides: Mapping[Any, Callable[..., Any]]

    # What `sum`, `min`, `max`, `any`, `all` and `in` mean for a sequence of run-time length.
    loops: Mapping[Any, Callable[..., Any]] = {}

    # Makes an array from its base, extents, strides, dtype and name.
    array_type: Callable[..., Staged]

    # Makes a value from a compound dtype and its parts. Only the thread model has them.
    compound_type: Callable[..., Staged]

    # Makes a list of arrays from its table, length, `ArrayType` and name. None refuses lists.
    list_type: Callable[..., Staged] | None = None

    # Whether a variable that only some paths assign may be read. On the others it is arbitrary.
    allows_unassigned = False

    # Whether the language can index a tuple with a run-time value. If not, that is an error.
    indexes_tuples = False

    # Whether paths may give a variable different members of an enum, for `common` to convert.
    merges_enums = False

    # Whether a recursion may end on a run-time condition. If not, all of it must be inlined.
    allows_recursion = False

    # Whether paths may give a variable None and something else, which makes it a `Maybe`.
    merges_none = False

    # Whether a function may return a value on only some paths. On the others it is arbitrary.
    allows_missing_results = False

    # Whether operators treat a list as a tuple of the same items.
    lists_are_tuples = False

    # Whether `and` and `or` evaluate both operands at run time, and `assert` never branches.
    # Such a language defines `logical` and `check`.
    has_eager_logic = False

    @abstractmethod
    def wrap(self, value: Value) -> Staged:
        """The object that users see for an IR value."""

    def wrap_loose_float(self, value: Value) -> Staged:
        """The object that users see for an argument that is a Python float, passed as float64."""
        return self.wrap(value)

    @abstractmethod
    def condition(self, value: object) -> bool | Value:
        """The truth of `value`: a bool if it is known, and otherwise a scalar bool."""

    @abstractmethod
    def range_bounds(self, start: object, stop: object, step: object) -> tuple[Value, Value, Value]:
        """The bounds of a run-time loop, as integer scalars of one dtype."""

    def range_item(self, index: Staged, bounds: Sequence[object]) -> object:
        """The variable of a loop over `range(*bounds)`, whose index has the loop's own dtype."""
        return index

    @abstractmethod
    def stage(self, number: object) -> Staged:
        """Give a Python or NumPy number its default type, so that a loop can carry it."""

    @abstractmethod
    def common(self, name: str, values: Sequence[object]) -> Callable[[object], Staged]:
        """Type the variable `name` where paths meet that give it numbers or staged values.

        The result converts each of `values` to that type. Around a loop, the front end types the
        body again for as long as this widens a variable. A `TileError` from here is raised only
        if the variable is read.
        """

    def common_operand(self, values: Sequence[object]) -> Callable[[object], Staged] | None:
        """Like `common`, for the operands of an `and` or `or`. None means that `common` applies."""
        return None

    def logical(self, left: Staged, right: object, decisive: bool) -> object:
        """`left or right` if `decisive` is True, and otherwise `left and right`."""
        raise NotImplementedError

    def check(self, condition: object, expected: bool, message: Callable[[], object]) -> None:
        """An `assert` that the truth of `condition` is `expected`. `message` gives its text."""
        raise NotImplementedError

    def attribute(self, owner: object, name: str) -> object:
        """An attribute that the language gives to constants. `NotImplemented` means it has none."""
        return NotImplemented

    def assigned(self, value: object, name: str, code: CodeType, line: int) -> object:
        """What the variable `name` holds once this line of `code` has stored `value` in it."""
        return value

    def override(self, function: Any) -> Callable[..., Any] | None:
        """The entry in `overrides`. A language adds the callables that no table could list."""
        return self.overrides.get(function)

    def sequence(self, value: object) -> object:
        """`value` as something to loop over or assign into: a host array may become an `Array`."""
        return value

    def raise_unless(self, holds: object, kind: type[BaseException], *arguments: object) -> None:
        """Fail the launch with `kind(*arguments)` unless the bool `holds`."""
        raise TileSyntaxError(
            "a kernel cannot raise an exception at run time",
            hint="use `assert`, or `raise tk.static_exception(...)` to stop the compilation",
        )

    def argument(self, value: object, dtype: DType, name: str) -> Value:
        """`value` as the argument `name` of a linked function, which takes a `dtype`."""
        raise TileTypeError(f"a {self.name} kernel cannot call linked functions")

    def address(self, array: object, dtype: DType, name: str) -> Value:
        """`array` as the argument `name` of a linked function, which takes a pointer to `dtype`."""
        raise TileTypeError(f"{name} is a pointer, which only a thread kernel can pass")


class Trace(Builder, ABC):
    """The kernel being compiled, and the place in it where ops are now added."""

    kernel: Kernel
    arch: Arch
    language: Language
    in_combiner = False  # Inside the function of a reduction or scan.

    @abstractmethod
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call as the kernel itself would, inlining a user's function."""

    @abstractmethod
    def argument_names(self) -> list[str | None]:
        """The user's name, such as "x" or "x.shape", for each positional argument of this call."""


active_trace: ContextVar[Trace | None] = ContextVar("active_trace", default=None)

# Sets, because `functools.wraps` would copy a marking attribute onto a user's own wrapper.
static_functions: WeakSet[Callable[..., Any]] = WeakSet()
builtin_functions: WeakSet[Callable[..., Any]] = WeakSet()


def current() -> Trace:
    trace = active_trace.get()
    if trace is None:
        raise HostCallError("this function can be called only inside a kernel")
    return trace


def builtin(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that emits IR, and so runs as plain Python while a kernel compiles."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if active_trace.get() is None:
            raise HostCallError(f"{function.__name__}() can be called only inside a kernel")
        return function(*args, **kwargs)

    builtin_functions.add(checked)
    return checked


def allowed_in_static_eval(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a `@builtin` that is plain arithmetic. `static_eval` refuses the others."""
    static_functions.add(function)
    return function


def device_only(function: Callable[P, R]) -> Callable[P, R]:
    """Wrap a user's function so that kernels inline it and the host cannot call it."""

    @functools.wraps(function)
    def refuse(*args: P.args, **kwargs: P.kwargs) -> R:
        raise HostCallError(f"{function.__name__}() is a device function: only kernels can call it")

    return refuse


_DEVICE_FUNCTION_CODE = device_only(id).__code__


def is_device_only(function: object) -> bool:
    """Such a wrapper is known by equal code, which holds for one that comes from a pickle too."""
    return isinstance(function, FunctionType) and function.__code__ == _DEVICE_FUNCTION_CODE
