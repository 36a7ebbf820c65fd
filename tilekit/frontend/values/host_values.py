"""Tells whether a host object is the user's or a library's, and whether it can change."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Sequence
from types import (
    CellType,
    CodeType,
    EllipsisType,
    FunctionType,
    ModuleType,
    NoneType,
    NotImplementedType,
)
from typing import Any

import numpy as np

from tilekit.frontend.bytecode import syntax
from tilekit.frontend.bytecode.instructions import UNBOUND
from tilekit.frontend.values.aggregates import is_record
from tilekit.ir.types import DType

_ATOMS = frozenset(
    [NoneType, bool, int, float, complex, str, bytes, range, object, CodeType]
    + [EllipsisType, NotImplementedType]
)
_FOREIGN_DTYPES = (
    "torch.dtype",
    "jax._src.numpy.scalar_types.",
    "numba.core.types.",
    "numba.cuda.types.",
)
_IMMUTABLE_CLASS = 1 << 8  # CPython's Py_TPFLAGS_IMMUTABLETYPE.

_STANDARD_BASES = ("abc", "collections", "dataclasses", "enum", "typing")
_NEVER_IMPLICIT = {
    "__call__",
    "__post_init__",
    "__annotate_func__",
    "__enter__",
    "__exit__",
    "__new_member__",
    "__init_subclass__",
    "__class_getitem__",
}
# The special methods of records and named tuples that the front end inlines.
_INLINED = {
    f"__{prefix}{name.rstrip('_')}__"
    for prefix in ("", "r", "i")
    for name in [*syntax.ARITHMETIC.values(), *syntax.COMPARISONS.values(), "divmod"]
} | {f"__{name}__" for name in "abs bool contains getitem invert len neg pos setitem".split()}


def is_atom(value: object) -> bool:
    """Whether `value` has nothing in it that can change: a number, a string or a dtype, say."""
    if type(value) in _ATOMS or value is UNBOUND or isinstance(value, DType):
        return True
    cls = value if isinstance(value, type) else type(value)
    if issubclass(cls, np.generic):
        return cls.__module__ in ("numpy", "ml_dtypes") and not issubclass(cls, np.void)
    if isinstance(value, np.dtype):
        return value.names is None
    return f"{type(value).__module__}.{type(value).__name__}".startswith(_FOREIGN_DTYPES)


def is_frozen_class(cls: type) -> bool:
    """Whether the attributes of `cls` cannot be set, as is so for most classes written in C."""
    return bool(cls.__flags__ & _IMMUTABLE_CLASS)


def module_of(value: object) -> str:
    """The module that defines a function or a class, or else the class of `value`."""
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))  # A wrapper copies `__module__`.
    if isinstance(value, ModuleType):
        return value.__name__
    return str((value if isinstance(value, type) else type(value)).__module__)


def is_ours(value: object) -> bool:
    """Whether `value` is one of tilekit's own modules, classes or functions.

    The kernels of `tilekit.ops` are compiled as a user's are, so they do not count.
    """
    if not isinstance(value, FunctionType | ModuleType | type):
        return False
    package, *inside = module_of(value).split(".")
    return package == "tilekit" and inside[:1] != ["ops"]


def user_function(value: object) -> FunctionType | None:
    """`value`, if it is a function that is neither tilekit's nor an installed library's."""
    if not isinstance(value, FunctionType) or is_ours(value):
        return None
    return None if value.__code__.co_filename.startswith(_library_folders()) else value


@functools.cache
def _library_folders() -> tuple[str, ...]:
    import sysconfig

    return sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen"


def contents_of(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def closure_variables(function: FunctionType) -> dict[str, object]:
    """What `function` captures, by name, apart from variables that are not yet assigned."""
    values = map(contents_of, function.__closure__ or ())
    pairs = zip(function.__code__.co_freevars, values)
    return {name: value for name, value in pairs if value is not UNBOUND}


def is_generated(method: Any) -> bool:
    """Whether `dataclass` wrote this method. It compiles each inside a function of this name."""
    code = getattr(inspect.unwrap(method), "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__.")


def user_classes(cls: type) -> list[type]:
    """`cls` and its bases, without those of Python and of tilekit."""
    return [
        base
        for base in cls.__mro__
        if not (is_frozen_class(base) or is_ours(base) or base.__module__ in _STANDARD_BASES)
    ]


def special_methods(cls: type) -> set[str]:
    """The methods that a user gave `cls` and that Python calls implicitly, such as `__float__`."""
    return {
        name
        for base in user_classes(cls)
        for name, method in vars(base).items()
        if name.startswith("__") and name not in _NEVER_IMPLICIT
        if isinstance(function := getattr(method, "__func__", method), FunctionType)
        if not is_generated(function) and module_of(function) not in _STANDARD_BASES
        if not module_of(function).startswith("namedtuple_")
    }


def has_hidden_methods(cls: type) -> bool:
    """Whether an instance has special methods that would run as plain Python, with no guards."""
    methods = special_methods(cls) - {"__init__", "__new__", "__repr__", "__str__", "__format__"}
    if issubclass(cls, tuple) or hasattr(cls, "__dataclass_params__"):
        methods -= _INLINED
    return bool(methods)


def field_names(value: object) -> Sequence[str]:
    """The fields of a frozen dataclass or a named tuple."""
    if is_record(value):
        return [field.name for field in dataclasses.fields(value)]  # type: ignore[arg-type]
    return getattr(type(value), "_fields", ()) if isinstance(value, tuple) else ()
