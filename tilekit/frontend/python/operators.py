"""Python's operators in a kernel. Those on numbers and staged values go on to the language."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any

from tilekit.errors import TileSyntaxError, TileTypeError
from tilekit.frontend.bytecode import syntax
from tilekit.frontend.limits import check_integer_result, check_operator, check_size, is_in_range
from tilekit.frontend.python.iteration import Range, items_of
from tilekit.frontend.staging import Staged
from tilekit.frontend.values import strings
from tilekit.frontend.values.aggregates import (
    describe,
    is_constant,
    is_number,
    is_record,
    reveal,
    take_apart,
)
from tilekit.frontend.values.context import context
from tilekit.frontend.values.host_values import is_generated
from tilekit.frontend.values.objects import OnePass
from tilekit.frontend.values.optionals import Maybe, unwrapped
from tilekit.frontend.values.progress import forgetting, moved
from tilekit.frontend.values.records import compared_fields, user_method
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.types import DType

Function = Callable[..., Any]

_SYMBOLS: dict[Function, str] = {function: symbol for symbol, function in syntax.OPERATORS.items()}
_SYMBOLS[divmod] = "divmod"
_CONTAINERS = (tuple, list, dict)
_PLAIN_MODULES = ("builtins", "types", "typing", "collections.abc")
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_STRICT = {"lt": operator.lt, "le": operator.lt, "gt": operator.gt, "ge": operator.gt}


def in_language(function: Function, *operands: object) -> Any:
    return context().language.overrides.get(function, function)(*operands)


def is_numeric(value: object) -> bool:
    return isinstance(value, Staged | int | float) or is_number(value)


def is_plain(value: object) -> bool:
    """Whether `value` is a constant on which Python's own operators are safe to fold."""
    if isinstance(value, Enum | type | DType):
        return True
    return type(value).__module__ in _PLAIN_MODULES and is_constant(value)


def is_built_in(value: object) -> bool:
    """Whether `value` is of one of Python's own types, and has no attributes that can change."""
    # The module alone would also admit functions, and the classes that `exec` makes.
    return type(value).__module__ == "builtins" and not hasattr(value, "__dict__")


def is_opaque(value: object) -> bool:
    """Whether `value` is a host object that may change with no attribute or container to watch."""
    return not is_built_in(value) and not is_number(value) and take_apart(value) is None


def truth(value: object) -> bool | Value:
    """The truth of `value`: a bool if it is known, and otherwise a scalar bool."""
    if isinstance(value, Maybe):
        return truth(combine([value.is_present, value.value], decisive=False))
    if isinstance(value, Staged):
        condition = context().language.condition(value)
        known = constant_of(condition) if isinstance(condition, Value) else condition
        return condition if known is None else bool(known)
    if method := user_method(value, "__bool__") or user_method(value, "__len__"):
        return truth(context().call(method, value))
    if isinstance(value, Range):
        return truth(value.length())
    if hasattr(value, "shape") and not is_number(value):
        raise TileTypeError(f"{describe(value)} from the host cannot be a condition")
    if is_opaque(value):
        return bool(context().dependencies.read_through(bool, value))
    return bool(value)


def to_bool(value: object = False, /) -> object:
    condition = truth(value)
    return condition if isinstance(condition, bool) else context().language.wrap(condition)


def logical_not(value: object) -> object:
    if not isinstance(value, Staged):
        value = to_bool(value)
    return in_language(operator.not_, value)


def combine(conditions: Iterable[object], decisive: bool) -> object:
    """`any` of the conditions if `decisive` is True, and otherwise `all` of them."""
    trace, unknown = context(), []
    for condition in map(truth, conditions):
        if condition is decisive:
            return decisive
        if isinstance(condition, Value):
            unknown.append(condition)
    if not unknown:
        return not decisive
    merge = functools.partial(trace.binary, "or" if decisive else "and")
    return trace.language.wrap(functools.reduce(merge, unknown))


def search(iterable: object, test: Function, decisive: bool) -> object:
    """`combine` the tests of the items. An iterator keeps those after the one that decides."""
    trace = context()
    before, at_run_time = trace.progress, False

    def outcome(item: object) -> object:
        nonlocal at_run_time
        result = to_bool(test(item))
        at_run_time |= not isinstance(result, bool)
        return result

    items = iterable if isinstance(iterable, OnePass) else items_of(iterable)
    result = combine(map(outcome, items), decisive)
    if at_run_time:
        trace.progress = forgetting(trace.progress, moved(before, trace.progress))
    return result


def unary(function: Function, value: object) -> object:
    if method := user_method(value, f"__{function.__name__}__"):
        return context().call(method, value)
    return in_language(function, value)


def binary(function: Function, left: Any, right: Any) -> object:
    if complex in (type(left), type(right)) and is_plain(left) and is_plain(right):
        return _fold(function, left, right)
    if isinstance(left, Maybe) or isinstance(right, Maybe):
        return _on_optionals(function, left, right)
    if is_numeric(left) and is_numeric(right) or _compares_text(left, right):
        check_integer_result(function, (left, right))
        return in_language(function, left, right)
    if context().language.lists_are_tuples:
        left, right = (tuple(each) if type(each) is list else each for each in (left, right))

    if function in (operator.eq, operator.ne):
        if _compares_by_parts(left) or _compares_by_parts(right):
            return _equal(left, right) if function is operator.eq else _unequal(left, right)
        # A dtype equals any of its spellings.
        if isinstance(left, DType) or isinstance(right, DType):
            return in_language(function, left, right)
    name = _method_name(function)
    if (result := _users_operator(name, left, right)) is not NotImplemented:
        return result
    if name in _STRICT and type(left) is type(right) and is_record(left):
        if is_generated(getattr(type(left), f"__{name}__")):
            return _in_order(name, compared_fields(left, right))
    if is_record(left) or is_record(right):
        raise _does_not_apply(function, left, right)
    if isinstance(left, tuple | list | str) or isinstance(right, tuple | list):
        return _sequence_operator(function, left, right)
    if function is operator.add and isinstance(left, strings.FormattedString):
        return _sequence_operator(function, left, right)
    if function is operator.or_ and type(left) is type(right) is dict:
        return left | right
    if is_plain(left) and is_plain(right):
        return _fold(function, left, right)
    return in_language(function, left, right)


def _on_optionals(function: Function, left: object, right: object) -> object:
    if function is operator.ne:
        return logical_not(_on_optionals(operator.eq, left, right))
    if function is not operator.eq:
        return binary(function, unwrapped(left), unwrapped(right))
    optional, other = (left, right) if isinstance(left, Maybe) else (right, left)
    assert isinstance(optional, Maybe)
    both_none = combine((is_identical(each, None) for each in (left, right)), decisive=False)
    agree = combine([optional.is_present, _equal(optional.value, other)], decisive=False)
    return combine([both_none, agree], decisive=True)


def in_place(function: Function, left: object, right: object) -> object:
    if isinstance(left, list | dict):
        raise TileTypeError(
            f"a {type(left).__name__} cannot be changed in a kernel",
            hint=f"make a new one, as in `x = x {_SYMBOLS[function]} y`",
        )
    if method := user_method(left, f"__i{_method_name(function)}__"):
        if (result := context().call(method, left, right)) is not NotImplemented:
            return result
    if isinstance(left, Staged) and (result := left.updated(function, right)) is not NotImplemented:
        return result
    return binary(function, left, right)


def _method_name(function: Function) -> str:
    return function.__name__.rstrip("_")


def _users_operator(name: str, left: object, right: object) -> object:
    """Try the method of `left`, then the reflected one of `right`. Either may decline."""
    reflected = _MIRRORED.get(name, f"r{name}")
    for owner, method_name, other in ((left, name, right), (right, reflected, left)):
        if method := user_method(owner, f"__{method_name}__"):
            if (result := context().call(method, owner, other)) is not NotImplemented:
                return result
    return NotImplemented


def _does_not_apply(function: Function, left: object, right: object) -> TileTypeError:
    operands = f"{describe(left)} and {describe(right)}"
    return TileTypeError(f"`{_SYMBOLS[function]}` does not apply to {operands}")


def _sequence_operator(function: Function, left: Any, right: Any) -> object:
    if isinstance(left, strings.Text) and isinstance(right, strings.Text):
        if function is operator.add:
            return strings.concatenate([left, right])
    left, right = (reveal(each) if isinstance(each, Staged) else each for each in (left, right))
    if not isinstance(left, Staged) and not isinstance(right, Staged):
        if function in (operator.add, operator.mul):
            return _fold(function, left, right)
        if isinstance(left, str) and is_plain(right):
            return _fold(function, left, reveal(right))
    raise _does_not_apply(function, left, right)


def _fold(function: Function, left: object, right: object) -> object:
    check_operator(function, left, right)
    if function is operator.mod:  # Formatting runs the methods of the values.
        return check_size(context().host.call(function, (left, right), {}))
    return check_size(function(left, right))


def _compares_by_parts(value: object) -> bool:
    return isinstance(value, _CONTAINERS) or is_record(value)


def _equal(left: Any, right: Any) -> object:
    """`==` as containers apply it to their items, which must each be one value."""
    pairs: Iterable[tuple[object, object]]
    if isinstance(left, Maybe) or isinstance(right, Maybe):
        return _on_optionals(operator.eq, left, right)
    if (result := _users_operator("eq", left, right)) is not NotImplemented:
        return result
    if not _compares_by_parts(left) and not _compares_by_parts(right):
        for item in (left, right):
            if isinstance(item, Staged) and getattr(item, "shape", None) != ():
                raise TileTypeError(f"only scalars can be compared as items, not {describe(item)}")
        if _may_be_one_member(left, right) or _compares_text(left, right):
            return binary(operator.eq, left, right)
        if is_numeric(left) != is_numeric(right) and not (is_plain(left) and is_plain(right)):
            return False
        return binary(operator.eq, left, right)
    if is_record(left) or is_record(right):
        if type(left) is not type(right) or not is_generated(type(left).__eq__):
            return left is right
        pairs = compared_fields(left, right)
    elif isinstance(left, Staged) or isinstance(right, Staged):
        raise TileTypeError(f"cannot compare {describe(left)} with {describe(right)}")
    elif not any(isinstance(left, kind) and isinstance(right, kind) for kind in _CONTAINERS):
        return False
    elif len(left) != len(right) or isinstance(left, dict) and left.keys() != right.keys():
        return False
    elif isinstance(left, dict):
        pairs = ((left[key], right[key]) for key in left)
    else:
        pairs = zip(left, right)
    return combine((_equal(*pair) for pair in pairs), decisive=False)


def _unequal(left: object, right: object) -> object:
    result = _users_operator("ne", left, right)
    return logical_not(_equal(left, right)) if result is NotImplemented else result


def _in_order(name: str, pairs: Sequence[tuple[object, object]]) -> object:
    """`<` and its kin on sequences: the first pair that differs decides."""
    if not pairs:
        return getattr(operator, name)((), ())
    (left, right), *rest = pairs
    equal = to_bool(_equal(left, right))
    if equal is True:
        return _in_order(name, rest)
    rest_decides = equal is not False and combine([equal, _in_order(name, rest)], decisive=False)
    return combine([binary(_STRICT[name], left, right), rest_decides], decisive=True)


def is_in(item: object, container: Any) -> object:
    if method := user_method(container, "__contains__"):
        return to_bool(context().call(method, container, item))
    if isinstance(container, range) and is_constant(item):
        return is_in_range(reveal(item), container)
    if isinstance(container, str) and is_constant(item):
        return reveal(item) in container
    if isinstance(container, set | frozenset):
        container = sorted(container, key=repr)  # In one order, so that the IR is always the same.
    return search(container, functools.partial(_equal, item), decisive=True)


def _compares_text(left: object, right: object) -> bool:
    """Whether one operand is a run-time string, and the other a constant one."""
    if isinstance(left, str | bytes):
        left, right = right, left
    return isinstance(left, Staged) and left.is_text and isinstance(right, str | bytes)


def _may_be_one_member(left: object, right: object) -> bool:
    """Whether one operand is an enum member, and the other a run-time value that may be it."""
    has_member, has_staged = (isinstance(left, t) or isinstance(right, t) for t in (Enum, Staged))
    return has_member and has_staged and context().language.merges_enums


def is_identical(left: object, right: object) -> object:
    for optional, other in ((left, right), (right, left)):
        if isinstance(optional, Maybe):
            if other is None:
                return logical_not(optional.is_present)
            return combine(
                [optional.is_present, is_identical(optional.value, other)], decisive=False
            )
    has_sentinel = any(each is None or each is NotImplemented for each in (left, right))
    if has_sentinel or not (isinstance(left, Staged) or isinstance(right, Staged)):
        return left is right
    if operator.is_ not in context().language.overrides:
        raise TileTypeError(
            "`is` can compare a run-time value only with None", hint="use `==` for values"
        )
    return in_language(operator.is_, left, right)


def constant_key(key: object, container: object) -> Any:
    if not is_constant(key):
        raise TileTypeError(
            f"the index into {describe(container)} must be known at compile time",
            hint="unroll the loop with `tk.static_iter`, or choose with `if`",
        )
    if isinstance(key, slice):
        return slice(*reveal((key.start, key.stop, key.step)))
    return reveal(key)


def get_item(container: Any, index: object) -> object:
    if method := user_method(container, "__getitem__"):
        return context().call(method, container, index)
    if isinstance(container, tuple) and context().language.indexes_tuples:
        if isinstance(reveal(index), Staged):
            return in_language(operator.getitem, container, index)
    if isinstance(container, tuple | list | dict | str | range):
        key = constant_key(index, container)
        try:
            return container[key]
        except LookupError:
            raise TileTypeError(f"{describe(container)} has no item {key!r}") from None
    if is_number(container):
        container = context().language.stage(container)
    elif is_plain(container) or _is_host_lookup(container, index):
        key = constant_key(index, container)
        return context().dependencies.read_through(operator.getitem, container, key)
    return in_language(operator.getitem, container, index)


def _is_host_lookup(container: object, index: object) -> bool:
    if operator.getitem in context().language.overrides:
        return False
    return not isinstance(container, Staged) and is_constant(index)


def assign_attribute(value: object, owner: object, name: str) -> None:
    if setattr not in context().language.overrides:
        raise TileSyntaxError("assignment to an attribute is not supported in a kernel")
    in_language(setattr, owner, name, value)


def assign_item(value: object, container: object, index: object) -> None:
    if method := user_method(container, "__setitem__"):
        context().call(method, container, index, value)
    elif isinstance(container := context().language.sequence(container), Staged):
        in_language(operator.setitem, container, index, value)
    else:
        raise TileTypeError(f"cannot assign to an item of {describe(container)} in a kernel")
