"""What the front end keeps in variables besides constants and staged values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any, NoReturn

from tilekit.errors import TileStaticEvalError, TileTypeError
from tilekit.frontend.bytecode.instructions import UNBOUND


class Aggregate:
    """Marks a dataclass of ours whose fields may hold run-time values."""


class Conflict:
    """Stands for a variable whose paths disagree. That is an error only if the variable is read."""

    def __init__(self, message: str, hint: str | None = None):
        self.message, self.hint = message, hint

    def error(self) -> TileTypeError:
        return TileTypeError(self.message, hint=self.hint)


class Cell:
    """A variable that nested functions capture.

    While its function runs, its contents are in `State.variables`, so they merge like any local's.
    When that function returns, the cell freezes and holds them itself.
    """

    def __init__(self, name: str):
        self.name = name
        self.frozen = False
        self.contents: object = UNBOUND

    def freeze(self, contents: object) -> Cell:
        self.frozen, self.contents = True, contents
        return self


@dataclass(eq=False, repr=False)
class Closure(Aggregate):
    """A function to inline. `origin` is the host function that it is, or is nested in."""

    code: CodeType
    origin: FunctionType
    cells: tuple[Cell | CellType, ...]
    defaults: tuple[object, ...]
    keyword_defaults: dict[str, object]

    @classmethod
    def of(cls, function: FunctionType) -> Closure:
        cells, defaults = function.__closure__ or (), function.__defaults__ or ()
        return cls(function.__code__, function, cells, defaults, function.__kwdefaults__ or {})

    @property
    def __name__(self) -> str:
        return self.code.co_name

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TileStaticEvalError(
            f"{self.__name__}() is defined in a kernel, so it cannot run at compile time",
            hint="define it outside the kernel",
        )


@dataclass(eq=False, repr=False)
class Generator(Aggregate):
    """A call of a generator function, to be inlined where its items are needed."""

    function: Closure
    arguments: dict[int, object]


class OnePass(Aggregate, ABC):
    """An iterator. Looping over it at compile time uses it up."""

    @abstractmethod
    def __iter__(self) -> Iterator[object]: ...


@dataclass(eq=False, repr=False)
class Unrolled(Aggregate):
    """Items over which a `for` loop is unrolled."""

    items: tuple[object, ...]


class StaticItems(Unrolled):
    """What `static_iter` gives."""


Key = int | Cell


class State:
    """The variables, by slot or cell, and the operand stack of a frame at one point of one path."""

    def __init__(self, variables: dict[Key, Any], stack: list[Any]):
        self.variables, self.stack = variables, stack
        self.ends_logic = False  # Whether the top of the stack is the value of an `and` or `or`.

    def copy(self) -> State:
        # A comprehension's result is built in place, on the stack.
        stack = [entry.copy() if type(entry) in (list, dict) else entry for entry in self.stack]
        return State(dict(self.variables), stack)

    def cells(self) -> dict[Key, object]:
        return {key: value for key, value in self.variables.items() if isinstance(key, Cell)}

    def keep_live(self, slots: set[int]) -> None:
        self.variables = {
            key: value
            for key, value in self.variables.items()
            if isinstance(key, Cell) or key in slots
        }


class StaticKeyword:
    """What the front end does for a function, such as `static_eval`, that acts as a keyword.

    Its arguments are evaluated as plain Python, and `finish` turns them into the call's result.
    """

    def __init__(self, name: str, finish: Callable[..., object], stops_if_true: bool):
        self.name, self.finish = name, finish
        self.stops_if_true = stops_if_true  # A first argument of True leaves the rest unevaluated.


static_keywords: dict[object, StaticKeyword] = {}
