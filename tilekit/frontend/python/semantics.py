"""What Python's built-in functions and syntax mean in a kernel, whatever its language."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any, NoReturn

import numpy as np

from tilekit.errors import TileTypeError
from tilekit.frontend.bytecode import syntax
from tilekit.frontend.bytecode.instructions import UNBOUND
from tilekit.frontend.limits import check_call, check_item_count, check_size, count_items
from tilekit.frontend.python import iteration, iterators, operators
from tilekit.frontend.python.iteration import items_of
from tilekit.frontend.python.operators import Function, constant_key, in_language, is_opaque
from tilekit.frontend.staging import Staged
from tilekit.frontend.values import records, strings
from tilekit.frontend.values.aggregates import (
    describe,
    is_constant,
    is_number,
    is_record,
    leaves,
    reveal,
)
from tilekit.frontend.values.context import context
from tilekit.frontend.values.host_values import field_names, is_atom, is_ours
from tilekit.frontend.values.objects import Aggregate, Closure

_METHODS = (FunctionType, MethodDescriptorType, staticmethod, classmethod)
_FOLDED_TYPES = (str, int, float, complex, tuple)  # Their methods run at compile time.


def get_attribute(owner: object, name: str, default: object = UNBOUND, /) -> object:
    value = _find_attribute(owner, name)
    if value is not UNBOUND:
        return value
    if default is not UNBOUND:
        return default
    if name in ("__enter__", "__exit__"):
        raise TileTypeError(f"{describe(owner)} is not a context manager")
    import difflib

    similar = difflib.get_close_matches(name, dir(owner), n=1)
    hint = f"did you mean `{similar[0]}`?" if similar else None
    raise TileTypeError(f"{describe(owner)} has no attribute `{name}`", hint=hint)


def _find_attribute(owner: Any, name: str) -> object:
    trace = context()
    if (value := trace.language.attribute(owner, name)) is not NotImplemented:
        return value
    if isinstance(owner, ModuleType | type):
        return trace.dependencies.read_attribute(owner, name)
    if isinstance(owner, np.generic) or is_number(owner) and not hasattr(owner, name):
        owner = trace.language.stage(owner)
    if isinstance(owner, strings.FormattedString) and name == "join":
        return functools.partial(_join, owner)
    if isinstance(owner, Staged):
        try:
            return owner.attribute(name)
        except AttributeError:
            return UNBOUND
    if isinstance(owner, Aggregate) or type(owner) in (tuple, list, dict, slice):
        return getattr(owner, name, UNBOUND)
    # A user may set attributes on a kernel, which is what has a `py_func`.
    if is_ours(type(owner)) and not hasattr(owner, "py_func"):
        return getattr(owner, name, UNBOUND)
    if is_record(owner) or isinstance(owner, tuple):
        return _attribute_of_record(owner, name)
    if is_atom(owner):
        return getattr(owner, name, UNBOUND)
    return trace.dependencies.read_attribute(owner, name)


def _attribute_of_record(owner: object, name: str) -> object:
    trace = context()
    descriptor = inspect.getattr_static(type(owner), name, None)
    is_field = name in field_names(owner)
    if isinstance(trace.dependencies.read_attribute(type(owner), "__getattribute__"), FunctionType):
        trace.dependencies.give_up()
    if descriptor is not None or not is_field:
        trace.dependencies.read_attribute(type(owner), name)
    if isinstance(descriptor, property | functools.cached_property):
        getter = descriptor.fget if isinstance(descriptor, property) else descriptor.func
        if isinstance(getter, FunctionType):
            return trace.call(getter, owner)
    if not is_field and trace.dependencies.holds(owner):
        return trace.dependencies.read_attribute(owner, name)
    is_computed = hasattr(descriptor, "__get__") and not isinstance(descriptor, _METHODS)
    is_missing = descriptor is None and hasattr(type(owner), "__getattr__")
    if not is_field and (is_computed or is_missing):
        trace.dependencies.give_up()
    return getattr(owner, name, UNBOUND)


def _length(value: Any, /) -> object:
    if method := records.user_method(value, "__len__"):
        return context().call(method, value)
    if isinstance(value, iteration.Range):
        return value.length()
    if isinstance(value, Staged):
        return in_language(len, value)
    return context().dependencies.read_through(len, value) if is_opaque(value) else len(value)


# What Python would have made, where the front end has an object of its own.
_PYTHON_TYPES = {Closure: FunctionType, iteration.Range: range, strings.FormattedString: str}


def _is_instance(value: object, kinds: Any, /) -> object:
    if type(value) in _PYTHON_TYPES:
        return issubclass(_PYTHON_TYPES[type(value)], kinds)
    return _query_type(isinstance, value, kinds)


def _classes_in(kinds: object) -> tuple[object, ...]:
    """Leave out the dtypes, which a thread kernel may also give to `isinstance`."""
    return tuple(kind for kind in leaves(kinds) if not is_atom(kind) or isinstance(kind, type))


def _query_type(question: Function, value: object, /, *more: object) -> object:
    """Call `type`, `isinstance` or the like. For a host object, each launch checks the answer."""
    if context().dependencies.holds(value):
        context().dependencies.read_through(question, value, *map(_classes_in, more))
    return in_language(question, value, *more)


def _extreme(function: Function, *values: Any, **options: object) -> object:
    """`min` or `max`, of several arguments or of the items of one."""
    if len(values) == 1:
        values = items_of(values[0])
    if options or not values:
        return fold(function, values, **options)
    return functools.reduce(functools.partial(in_language, function), values)


def _reduce(function: object, iterable: object, /, *initial: object) -> object:
    return functools.reduce(
        functools.partial(context().call, function), items_of(iterable), *initial
    )


def _make_dict(entries: Iterable[tuple[object, object]]) -> dict[object, object]:
    return {constant_key(key, {}): value for key, value in entries}


def _construct_dict(source: Any = (), /, **more: object) -> dict[object, object]:
    pairs = source.items() if isinstance(source, dict) else map(items_of, items_of(source))
    return _make_dict([*pairs, *more.items()])


def _make_tuple(*items: object) -> tuple[object, ...]:
    check_item_count(count_items(items))  # `t = (t, t)` doubles the work of whatever reads it.
    return items


def _extend(items: list[object], more: object) -> None:
    items.extend(items_of(more))
    check_size(items)


def _make_set(*items: object) -> set[object]:
    if not is_constant(items):
        _refuse_set()
    return set(reveal(items))


def _update_set(members: set[object], more: object) -> None:
    """CPython builds a display of three literals or more from an empty set and a frozen one."""
    members |= more if isinstance(more, frozenset) else _make_set(*items_of(more))


def _refuse_set(*operands: object) -> NoReturn:
    raise TileTypeError("a set in a kernel must be a display of constants", hint="use a tuple")


def _join(separator: strings.Text, pieces: object) -> strings.Text:
    texts = [text for piece in items_of(pieces) for text in (separator, piece)][1:]
    if not all(isinstance(text, strings.Text) for text in texts):
        raise TileTypeError("join() needs strings")
    return strings.concatenate(texts)


def fold(function: Function, /, *args: object, **kwargs: object) -> object:
    """Evaluate a pure function of the host's, which can take only constants."""
    for argument in (*args, *kwargs.values()):
        if not is_constant(argument):
            raise TileTypeError(
                f"{function.__name__}() needs compile-time constants, not {describe(argument)}"
            )
    args, kwargs = reveal(args), {name: reveal(value) for name, value in kwargs.items()}
    check_call(function, [*args, *kwargs.values()])
    return check_size(context().host.call(function, args, kwargs))


def is_foldable(function: object) -> bool:
    if function in (bin, chr, float, hex, int, oct, ord, round):
        return True
    if not isinstance(function, BuiltinFunctionType):
        return False
    return function.__module__ == "math" or type(function.__self__) in _FOLDED_TYPES


def _call_unbound(method: MethodDescriptorType, owner: object, /, *args: Any, **kwargs: Any) -> Any:
    """A call such as `dict.get(entries, key)`."""
    kind = strings.Text if method.__objclass__ is str else method.__objclass__
    if not isinstance(owner, kind):
        raise TileTypeError(f"{method.__qualname__}() does not apply to {describe(owner)}")
    return context().call(get_attribute(owner, method.__name__), *args, **kwargs)


def container_method(function: object) -> Callable[..., object] | None:
    """The kernel's version of a built-in method that may meet run-time values."""
    if isinstance(function, MethodDescriptorType):
        return functools.partial(_call_unbound, function)
    if not isinstance(function, BuiltinFunctionType):
        return None
    owner, name = function.__self__, function.__name__
    if isinstance(owner, str) and name == "join":
        return functools.partial(_join, owner)
    if isinstance(owner, dict) and name == "get":
        return lambda key, default=None, /: owner.get(constant_key(key, owner), default)
    if isinstance(owner, dict) and name in ("keys", "values", "items"):
        return lambda: tuple(function())
    if isinstance(owner, list | dict):
        raise TileTypeError(
            f"a {type(owner).__name__} in a kernel is read-only, and has no {name}()",
            hint="build a new value instead, as in `items += (item,)` on a tuple",
        )
    return None


def _operator_meanings() -> Iterator[tuple[Function, Function]]:
    function: Function
    for function in (operator.neg, operator.pos, operator.invert, operator.abs, abs):
        yield function, functools.partial(operators.unary, function)
    yield divmod, functools.partial(operators.binary, divmod)
    yield pow, functools.partial(operators.binary, operator.pow)
    for symbol in syntax.ARITHMETIC | syntax.COMPARISONS:
        function = syntax.OPERATORS[symbol]
        yield function, functools.partial(operators.binary, function)
        if symbol in syntax.ARITHMETIC:
            yield syntax.OPERATORS[f"{symbol}="], functools.partial(operators.in_place, function)


MEANINGS: dict[object, Function] = {
    all: lambda iterable, /: operators.search(iterable, operators.to_bool, decisive=False),
    any: lambda iterable, /: operators.search(iterable, operators.to_bool, decisive=True),
    bool: operators.to_bool,
    callable: lambda value, /: _query_type(callable, value),
    dataclasses.replace: records.replace,
    dict: _construct_dict,
    enumerate: iterators.make_enumerate,
    functools.reduce: _reduce,
    getattr: get_attribute,
    hasattr: lambda owner, name, /: _find_attribute(owner, name) is not UNBOUND,
    isinstance: _is_instance,
    iter: iterators.make_iter,
    len: _length,
    list: lambda iterable=(), /: list(items_of(iterable)),
    list.extend: _extend,
    map: iterators.make_map,
    math.prod: lambda iterable, /, *, start=1: _reduce(operator.mul, iterable, start),
    max: functools.partial(_extreme, max),
    min: functools.partial(_extreme, min),
    next: iterators.take_next,
    operator.getitem: operators.get_item,
    operator.is_: operators.is_identical,
    operator.is_not: lambda left, right: operators.logical_not(operators.is_identical(left, right)),
    operator.not_: operators.logical_not,
    range: iteration.make_range,
    reversed: iterators.make_reversed,
    set.add: _refuse_set,
    set.update: _update_set,
    sorted: lambda iterable, /, **options: fold(sorted, items_of(iterable), **options),
    sum: lambda iterable, /, start=0: _reduce(operator.add, iterable, start),
    syntax.add_entry: lambda entries, key, value: entries.update(_make_dict([(key, value)])),
    syntax.assign_attribute: operators.assign_attribute,
    syntax.assign_item: operators.assign_item,
    syntax.is_in: operators.is_in,
    syntax.is_none: lambda value: operators.is_identical(value, None),
    syntax.iterate: iteration.iterate,
    syntax.make_dict: lambda *items: _make_dict(zip(items[::2], items[1::2])),
    syntax.make_list: lambda *items: list(_make_tuple(*items)),
    syntax.make_set: _make_set,
    syntax.make_string: lambda *pieces: strings.concatenate(pieces),
    syntax.make_tuple: _make_tuple,
    tuple: lambda iterable=(), /: items_of(iterable),
    type: lambda value, /: _PYTHON_TYPES.get(type(value)) or _query_type(type, value),
    zip: iterators.make_zip,
}

MEANINGS |= _operator_meanings()


def _or_loop(function: Function, unrolled: Function) -> Function:
    """Over a sequence of run-time length, `function` is a loop if the language has one for it."""

    def meaning(*args: object, **kwargs: object) -> object:
        trace = context()
        if args and (loop := trace.language.loops.get(function)):
            items = trace.language.sequence(args[-1 if function is syntax.is_in else 0])
            is_sequence = isinstance(items, Staged) and items.iterable
            if is_sequence and (len(args) == 1 or function not in (min, max)):
                return trace.call(loop, *map(trace.language.sequence, args), **kwargs)
        return unrolled(*args, **kwargs)

    return meaning


MEANINGS |= {f: _or_loop(f, MEANINGS[f]) for f in (sum, min, max, any, all, syntax.is_in)}

# These functions never inspect a run-time value, so Python's own versions are called.
_STRUCTURAL: list[Function] = [
    AssertionError,
    functools.partial,
    issubclass,
    list.append,
    slice,
]
MEANINGS |= {function: function for function in _STRUCTURAL}

# These take None as readily as anything else. All others use the value in a `Maybe`.
_TAKE_NONE = {
    *(bool, operator.not_, operator.is_, operator.is_not, operator.eq, operator.ne, syntax.is_in),
    *(syntax.make_tuple, syntax.make_list, syntax.make_dict, syntax.add_entry, list.append),
    *(syntax.is_none, dict, dataclasses.replace, functools.partial),
}


def takes_none(function: object) -> bool:
    """Whether a native callable only tests its arguments, keeps them or passes them on."""
    if isinstance(function, type) and (
        dataclasses.is_dataclass(function) or hasattr(function, "_make")
    ):
        return True
    return hasattr(function, "py_func") or any(function is each for each in _TAKE_NONE)
