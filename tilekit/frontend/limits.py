"""Bounds that turn a runaway compilation into an error. docs/limits.md lists them all."""

from __future__ import annotations

import math
import numbers
import operator
import re
import string
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tilekit.errors import TileValueError

MAX_CALL_DEPTH = 1000  # Inlined calls within each other.
MAX_NESTING = 100  # Run-time branches and loops within each other.
MAX_UNROLLED_ITEMS = 1000  # Iterations of one unrolled loop.
MAX_STEPS = 100_000  # Instructions in a kernel, after inlining and unrolling.
MAX_OPS = 50_000  # Ops in a kernel. One call, such as of `sort`, can add hundreds.
MAX_CONSTANT_SIZE = 1 << 16  # Bits in an integer, or items in a tuple or string, when folding.

T = TypeVar("T")

# Methods whose integer argument is the size of the result.
_PADDING = ("center", "expandtabs", "ljust", "rjust", "to_bytes", "zfill")
_SLACK = 256
_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?([^a-zA-Z%]*)")


def check_integer_result(function: Callable[..., Any], operands: Sequence[object]) -> None:
    """Refuse arithmetic on Python integers whose result would take too long to work out."""
    integers = [operand for operand in operands if isinstance(operand, int)]
    if len(integers) == len(operands) and _least_bits(function, integers) > MAX_CONSTANT_SIZE:
        raise TileValueError(f"this constant would have over {MAX_CONSTANT_SIZE} bits")


def _least_bits(function: Callable[..., Any], operands: list[int]) -> int:
    match operands:
        case [base, exponent] if function is operator.pow:
            return max(base.bit_length() - 1, 0) * exponent
        case [number, count] if function is operator.lshift:
            return number and number.bit_length() + count
        case [left, right] if function is operator.mul:
            return left.bit_length() + right.bit_length()
        case [_, digits] if function is round:
            return -digits
        case [total, chosen] if function is math.comb:
            fewer = min(chosen, total - chosen)
            return fewer > 0 and fewer * max((total // fewer).bit_length() - 1, 1)
        case [total, chosen] if function is math.perm:
            return chosen <= total and chosen * max(total.bit_length() - 2, 1)
        case [*factors] if function is math.lcm:
            return sum(factor.bit_length() for factor in set(factors))
        case [count] if function in (math.factorial, math.perm):
            return count
    return 0


def check_operator(function: Callable[..., Any], left: Any, right: Any) -> None:
    """Refuse an operator on sequences before it builds too much."""
    if function is operator.mul:
        for items, count in ((left, right), (right, left)):
            if isinstance(items, tuple | list | str | bytes) and hasattr(count, "__index__"):
                check_item_count(count_items(items) * operator.index(count))
    elif function is operator.mod and isinstance(left, str | bytes):
        specs = _PERCENT_FIELD.findall(left if isinstance(left, str) else left.decode("latin-1"))
        values = right if isinstance(right, tuple) else (right,)
        check_widths(specs, values if any("*" in spec for spec in specs) else ())


def check_call(function: Callable[..., Any], operands: Sequence[Any]) -> None:
    """Refuse a call of a built-in function before it walks or builds too much."""
    operands = [int(each) if isinstance(each, numbers.Integral) else each for each in operands]
    check_integer_result(function, [each for each in operands if each is not None])
    owner, name = getattr(function, "__self__", None), function.__name__
    if owner is math and any(isinstance(x, range) and x[MAX_CONSTANT_SIZE:] for x in operands):
        raise TileValueError(f"this range has over {MAX_CONSTANT_SIZE} items")
    if name in _PADDING:
        repeats = owner.count("\t") if isinstance(owner, str) and name == "expandtabs" else 1
        check_item_count(repeats * sum(each for each in operands if isinstance(each, int)))
    elif isinstance(owner, str) and name == "replace" and len(operands) > 1:
        check_item_count(owner.count(operands[0]) * (len(operands[1]) - len(operands[0])))
    elif isinstance(owner, str) and name in ("format", "format_map"):
        specs = [spec for _, _, spec, _ in string.Formatter().parse(owner) if spec is not None]
        values = [v for x in operands for v in (x.values() if isinstance(x, dict) else [x])]
        check_widths(specs, values if any("{" in spec for spec in specs) else ())
        _check_copies(len(specs), values)
    elif isinstance(owner, str) and name == "translate" and operands:
        table = operands[0]
        texts = table.values() if isinstance(table, dict) else table
        _check_copies(len(owner), texts)


def _check_copies(count: int, values: Iterable[object]) -> None:
    """Refuse `count` copies of the longest of `values`, if they would be slow even to build."""
    longest = max((count_items([value]) for value in values), default=0)
    check_item_count(count * longest // _SLACK)


def check_widths(specs: Sequence[str], given: Sequence[object] = ()) -> None:
    """Refuse a huge width or precision, whether in a format spec or `given` as an argument."""
    text = " ".join([*specs, *(str(each) for each in given if isinstance(each, int | str))])
    check_item_count(sum(map(int, re.findall(r"\d+", text))))


def check_size(value: T) -> T:
    if isinstance(value, tuple | list | str | bytes):
        check_item_count(count_items(value))
    return value


def is_in_range(item: Any, members: range) -> bool:
    """`item in members`, without the linear search that Python makes for a non-`int`."""
    try:
        whole = int(item.real)
    except (AttributeError, TypeError, ValueError, OverflowError):
        return False
    return bool(whole == item) and whole in members


def check_item_count(count: int) -> None:
    if count > MAX_CONSTANT_SIZE:
        raise TileValueError(f"this value would have over {MAX_CONSTANT_SIZE} items")


def count_items(sequence: Sequence[object]) -> int:
    """Count the items of a sequence and of those nested in it, stopping just past the limit."""
    if not isinstance(sequence, tuple | list):
        return len(sequence)
    count, pending = 0, list(sequence)
    while pending and count <= MAX_CONSTANT_SIZE:
        count += 1
        if isinstance(item := pending.pop(), tuple | list):
            pending += item
        elif isinstance(item, str | bytes):
            count += max(len(item) - 1, 0)
    return count
