"""NVIDIA's math library under Triton's names, each of which stands for all of its dtypes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, get_args

from tilekit.errors import TileTypeError
from tilekit.frontend.staging import builtin
from tilekit.ir.libdevice import prototypes
from tilekit.ir.modes import UnaryFunction
from tilekit.ir.types import DType, bool_
from tilekit.language.libdevice import call_libdevice
from tilekit.language.operands import converted
from tilekit.signature.dtypes import signed_like
from tilekit.triton.language import math
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.tensors import numbers_of, tensor

_RENAMED = {
    "fast_fdividef": "fast_dividef", "powi": "pow", "powif": "pow",
    "mul64hi": "mulhi", "umul64hi": "mulhi", "isnanf": "isnan", "isnand": "isnan",
    "isinff": "isinf", "isinfd": "isinf", "signbitf": "signbit", "signbitd": "signbit",
}  # fmt: skip
_PREDICATES = ("isnan", "isinf", "finitef", "isfinited")


def _triton_name(name: str) -> str:
    """A function's name, without the letters that tell its dtype."""
    if rounded := re.fullmatch(r"[fd](add|sub|mul|div|rcp|r?sqrt)(_r.)|(fma)f(_r.)", name):
        return "".join(filter(None, rounded.groups()))
    signed = name if "_" in name else name.removeprefix("u")  # A conversion keeps its name.
    stems = name.removesuffix("f"), name.removesuffix("ll"), signed
    known = (stem for stem in stems if stem != name and stem in prototypes())
    return _RENAMED.get(name) or next(known, name)


def _distance(given: object, parameter: DType) -> int | None:
    """How far an argument is from a parameter's dtype, or None if it cannot be passed."""
    dtype = numbers_of(given).dtype
    if dtype is parameter:
        return 0
    if dtype.is_integer and parameter.is_integer and dtype.bitwidth == parameter.bitwidth:
        return 1
    is_number = type(unwrapped(given)) in (int, float)
    return 2 if is_number and parameter.is_float else None


def _overloaded(name: str, overloads: Sequence[str]) -> Callable[..., tensor]:
    def call(*args: Any) -> tensor:
        values, fitting = list(map(numbers_of, args)), {}
        for overload in overloads:
            parameters = prototypes()[overload].parameters
            distances = list(map(_distance, args, parameters))
            if len(args) == len(parameters) and None not in distances:
                fitting[overload] = sum(filter(None, distances))
        if not fitting:
            taken = " or ".join(str(list(prototypes()[each].parameters)) for each in overloads)
            raise TileTypeError(f"{name}() takes {taken}, not {[x.dtype for x in values]}")
        (result,) = call_libdevice(min(fitting, key=fitting.__getitem__), *values)
        if name in _PREDICATES:
            return tensor(converted(result, bool_))
        first = values[0].dtype
        if result.dtype.is_integer and (first.is_signed or first.is_float):
            return tensor(converted(result, signed_like(result.dtype)))
        return tensor(result)

    call.__name__ = call.__qualname__ = name
    return builtin(call)


def _functions() -> dict[str, Callable[..., tensor]]:
    overloads = defaultdict(list)
    for name, prototype in prototypes().items():
        if len(prototype.results) == 1:
            overloads[_triton_name(name)].append(name)
    functions = {name: _overloaded(name, each) for name, each in overloads.items()}
    # The IR's own ops need no libdevice, and passes understand them.
    own = [name for name in get_args(UnaryFunction) if f"{name}f" in overloads.get(name, ())]
    functions |= {name: math.float_function(name) for name in own}
    return functions | {n: getattr(math, n) for n in ("abs", "exp2", "fma", "rsqrt", "sqrt")}


# A module of its own, since names such as `min` would hide Python's from the code above.
libdevice = ModuleType(f"{__package__}.extra.libdevice", __doc__)
libdevice.__spec__ = ModuleSpec(libdevice.__name__, None)
vars(libdevice).update(_functions())
