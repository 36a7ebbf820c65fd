"""A kernel's Python parameters: how arguments bind to them, and what their annotations demand."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType, NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from tilekit.ir.types import DType
from tilekit.signature.annotations import (
    ArrayAnnotation,
    ConstantAnnotation,
    ListAnnotation,
    ScalarAnnotation,
)
from tilekit.signature.dtypes import find_dtype
from tilekit.signature.postponed import evaluate_annotation
from tilekit.usage_errors import UsageTypeError

Marker = ConstantAnnotation | ArrayAnnotation | ScalarAnnotation | ListAnnotation


class Rule(NamedTuple):
    """What an annotation demands of an argument. Markers on a group apply to all of its parts."""

    markers: tuple[Marker, ...] = ()
    items: tuple[Rule, ...] | None = None  # For a group of a fixed length.
    each: Rule | None = None  # For a tuple of any length.
    dtype: DType | None = None  # For a number, or each number in a group.
    loose: bool = False  # Whether a NumPy float of any dtype counts as a Python float.
    notes_sign: bool = False  # Whether an integer's type tells if it is 1, and if it is positive.

    @property
    def is_constant(self) -> bool:
        return any(isinstance(marker, ConstantAnnotation) for marker in self.markers)

    @property
    def has_constant(self) -> bool:
        return any(isinstance(marker, ConstantAnnotation) for marker in self._all_markers())

    @property
    def has_static_axes(self) -> bool:
        arrays = [marker for marker in self._all_markers() if isinstance(marker, ArrayAnnotation)]
        return any(array.static_shape_dims or array.static_stride_dims for array in arrays)

    def _all_markers(self) -> Iterator[Marker]:
        yield from self.markers
        for part in [self.each] if self.each else self.items or ():
            yield from part._all_markers()


class ParameterList:
    """The parameters of the kernel called `name`."""

    def __init__(self, name: str, parameters: Iterable[inspect.Parameter]):
        self.kernel_name = name
        self.declared = tuple(parameters)
        self.names = tuple(parameter.name for parameter in self.declared)
        kinds = {parameter.kind for parameter in self.declared}
        if inspect.Parameter.VAR_KEYWORD in kinds:
            message = f"the kernel {name} takes **{self.names[-1]}, which a launch cannot pass"
            raise UsageTypeError(message, hint="pass a frozen dataclass")
        # A call with this many positional arguments, and no keywords, needs no binding.
        self.plain_count = None if inspect.Parameter.VAR_POSITIONAL in kinds else len(self.names)
        # Made now, since `torch.compile` can trace a call of it, but not its making.
        self._binder = binder(name, self.declared, self.names)

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """One argument for each parameter. Keywords and defaults work as in a Python call."""
        if not kwargs and len(args) == self.plain_count:
            return tuple(args)
        try:
            return self._binder(*args, **kwargs)
        except TypeError as error:
            hint = f"the kernel's parameters are ({', '.join(self.names)})"
            raise UsageTypeError(str(error), hint=hint) from None


def binder(
    name: str,
    declared: Sequence[inspect.Parameter],
    result: Any,
    scope: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """A function with these parameters, which binds far quicker than `inspect` does.

    It returns nested tuples that have an argument wherever `result` has a parameter's name. In
    the place of a name there may be any expression, whose globals are in `scope`.
    """

    def expression(part: Any) -> str:
        return part if isinstance(part, str) else f"({''.join(f'{expression(p)}, ' for p in part)})"

    empty = inspect.Parameter.empty
    bare = inspect.Signature([p.replace(default=empty, annotation=empty) for p in declared])
    function = eval(f"lambda {str(bare)[1:-1]}: {expression(result)}", scope or {})
    optional = [parameter for parameter in declared if parameter.default is not empty]
    function.__defaults__ = tuple(p.default for p in optional if p.kind != p.KEYWORD_ONLY)
    function.__kwdefaults__ = {p.name: p.default for p in optional if p.kind == p.KEYWORD_ONLY}
    function.__qualname__ = name
    return function


def annotation_rules(function: FunctionType, parameters: ParameterList) -> tuple[Rule, ...]:
    return tuple(_rule(parameter.annotation, function) for parameter in parameters.declared)


@functools.lru_cache(maxsize=256)
def field_dtypes(cls: Any) -> dict[str, DType | None]:
    """The dtypes with which a dataclass annotates its fields."""
    dtypes = {}
    for field in dataclasses.fields(cls):
        with contextlib.suppress(UsageTypeError):  # Only a dtype means anything on a field.
            dtypes[field.name] = _rule(field.type, cls.__init__).dtype
    return dtypes


def _named_dtype(annotation: Any) -> DType | None:
    """The dtype that an annotation names, if any. `int`, `float` and letters name none."""
    if isinstance(annotation, str) and (len(annotation) == 1 or not annotation.isidentifier()):
        return None
    is_python_type = any(annotation is kind for kind in (bool, int, float))
    if is_python_type or isinstance(annotation, str) and annotation in ("bool", "int", "float"):
        return None
    return find_dtype(annotation)


def _rule(annotation: Any, function: FunctionType) -> Rule:
    if dtype := _named_dtype(annotation):
        return Rule(dtype=dtype)
    if isinstance(annotation, str):
        return _rule(evaluate_annotation(annotation, function), function)
    arguments = get_args(annotation)
    if get_origin(annotation) in (Union, UnionType) and arguments[1:] == (NoneType,):
        return Rule(dtype=_rule(arguments[0], function).dtype)
    if get_origin(annotation) is Annotated:
        inner = _rule(arguments[0], function)
        markers = tuple(marker for marker in arguments[1:] if isinstance(marker, Marker))
        return inner._replace(markers=inner.markers + markers)
    if get_origin(annotation) is not tuple or not arguments:
        return Rule()
    if arguments[-1] is Ellipsis:
        return Rule(each=_rule(arguments[0], function))
    return Rule(items=tuple(_rule(argument, function) for argument in arguments))
