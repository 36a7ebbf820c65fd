"""Calls code in other languages from a kernel of either language."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tilekit.errors import TileTypeError, TileValueError
from tilekit.frontend.staging import active_trace, builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.foreign import Call, ForeignOp, InlinePtx, PureCall, PureInlinePtx
from tilekit.ir.types import DType
from tilekit.language.arguments import constant_bool, describe
from tilekit.language.broadcasting import broadcast_together
from tilekit.language.foreign_sources import CudaSource, Link, add_sources, checked_links
from tilekit.language.operands import typed
from tilekit.signature.dtypes import as_dtype
from tilekit.usage_errors import UsageTypeError, UsageValueError

_C_IDENTIFIER = re.compile(r"[A-Za-z]\w*|_\w+", re.ASCII)
_PLACEHOLDER = re.compile(r"\$(\d+|\$?)")


class Pointer(NamedTuple):
    """The type of a parameter that takes an array, as the address of its first element."""

    dtype: DType
    readonly: bool

    def __repr__(self) -> str:
        return f"{'const ' if self.readonly else ''}{self.dtype}*"


def pointer(dtype: Any, *, readonly: bool = False) -> Pointer:
    """The argument type `T*`, or `const T*`, for which a thread kernel passes an array."""
    return Pointer(as_dtype(dtype), bool(readonly))


class ForeignFunction:
    """A linked function that kernels can call. `declare_device` makes one."""

    def __init__(
        self,
        name: str,
        result: DType | None,
        parameters: Sequence[DType | Pointer],
        links: Sequence[Link],
        pure: bool,
    ):
        self.__name__, self.result, self.parameters = name, result, parameters
        self.links, self.pure = links, pure

    def __repr__(self) -> str:
        parameters = ", ".join(map(repr, self.parameters))
        return f"<device function {self.result or 'void'} {self.__name__}({parameters})>"

    def __call__(self, *args: Any) -> Any:
        name, count = self.__name__, len(self.parameters)
        if active_trace.get() is None:
            raise UsageTypeError(f"{name}() is a device function: only kernels can call it")
        if len(args) != count:
            raise TileTypeError(f"{name}() takes {count} arguments, but got {len(args)}")
        values = [
            _argument(given, type, f"argument {position} of {name}()")
            for position, (given, type) in enumerate(zip(args, self.parameters), 1)
        ]
        add_sources(self.links)
        written = tuple(
            position
            for position, type in enumerate(self.parameters)
            if isinstance(type, Pointer) and not type.readonly
        )
        kind = PureCall if _counts_as_pure(self.pure, values) else Call
        return _result(kind(tuple(broadcast_together(*values)), name, self.result, written))


def declare_device(
    name: str,
    result_dtype: Any,
    argument_types: Iterable[Any],
    link: Iterable[str | os.PathLike[str] | CudaSource] | str | os.PathLike[str] | CudaSource = (),
    *,
    pure: bool = False,
) -> ForeignFunction:
    """Declare an `extern "C" __device__` function, which kernels apply to each element.

    Args:
        result_dtype: A dtype, or None for `void`.
        argument_types: A dtype or a `pointer(dtype)` for each parameter.
        link: The code that defines it: `CudaSource`s, and paths of .cu, .ptx, .cubin and .ll files.
        pure: A promise that it has no effects, and that its arguments decide its result.
    """
    check_function_name(name)
    if isinstance(argument_types, str | Pointer) or not isinstance(argument_types, Iterable):
        raise UsageTypeError(f"`argument_types` must be a list of types, not {argument_types!r}")
    result = None if result_dtype is None else _passable(result_dtype)
    parameters = [t if isinstance(t, Pointer) else _passable(t) for t in argument_types]
    return ForeignFunction(name, result, parameters, checked_links(link), bool(pure))


def check_function_name(name: object) -> None:
    if not isinstance(name, str) or not _C_IDENTIFIER.fullmatch(name):
        raise UsageValueError(f"the name of a device function must be a C identifier, not {name!r}")


def _passable(spelling: object) -> DType:
    if isinstance(spelling, Pointer):
        raise UsageTypeError("a device function cannot return a pointer", hint="return an index")
    dtype = as_dtype(spelling)
    if not dtype.arithmetic:
        raise UsageTypeError(f"C has no type for {dtype}", hint="pass its bits, with bitcast()")
    return dtype


def _argument(given: object, type: DType | Pointer, name: str) -> Value:
    language = current().language
    if isinstance(type, Pointer):
        return language.address(given, type.dtype, name)
    return language.argument(given, type, name)


@builtin
def inline_ptx(template: str, result_dtype: Any, *operands: Any, pure: bool = True) -> Any:
    """Apply PTX instructions to each element of `operands`, which broadcast to one shape.

    In `template`, `$0` is the result and `$1`, `$2` and so on are the operands, each in the kind of
    register that its dtype needs. With a `result_dtype` of None there is no result. Pass
    `pure=False` if the instructions have an effect, or read anything but their operands.
    """
    values = [typed(x, f"operand {position}") for position, x in enumerate(operands, 1)]
    dtype = None if result_dtype is None else as_dtype(result_dtype)
    text = checked_template(template, range(0 if dtype else 1, len(values) + 1))
    is_pure = constant_bool(pure, "`pure`") and dtype is not None
    kind = PureInlinePtx if _counts_as_pure(is_pure, values) else InlinePtx
    return _result(kind(tuple(broadcast_together(*values)), text, dtype))


def checked_template(template: object, numbers: range) -> str:
    """The template, with each `$` that is just part of a PTX name doubled."""
    if not isinstance(template, str):
        raise TileTypeError(f"the template must be a constant string, not {describe(template)}")
    if not template.isascii() or "\0" in template:
        raise TileValueError("PTX must be ASCII text")

    def check(placeholder: re.Match[str]) -> str:
        if not placeholder[1].isdecimal():
            return "$$"
        if (number := int(placeholder[1])) not in numbers:
            missing = f"operand {number}" if number else "result"
            raise TileValueError(f"the template uses ${number}, but there is no {missing}")
        return f"${number}"

    return _PLACEHOLDER.sub(check, template)


def _counts_as_pure(declared: bool, values: Sequence[Value]) -> bool:
    """Whether a linked call may be repeated, merged with an equal one or dropped.

    A call inside a reduction's function always may, since the compiler chooses how often elements
    are combined. A call that takes a pointer never may, since the memory can change between calls.
    """
    takes_pointers = any(value.dtype.kind == "pointer" for value in values)
    return (declared or current().in_combiner) and not takes_pointers


def _result(op: ForeignOp) -> Any:
    value = current().emit(op)
    return None if op.dtype is None else current().language.wrap(value)
