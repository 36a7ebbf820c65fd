"""Triton defines most of its language here, so programs also import the names from here."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tilekit.errors import TileTypeError, TileUnsupportedFeatureError
from tilekit.frontend.staging import builtin
from tilekit.ir.libdevice import prototypes
from tilekit.language.libdevice import call_libdevice
from tilekit.triton.language.aggregates import _aggregate as _aggregate
from tilekit.triton.language.casts import cast
from tilekit.triton.language.constants import constexpr, unwrapped
from tilekit.triton.language.tensors import numbers_of, tensor, to_tensor

_unwrap_if_constexpr = unwrapped
CONSTEXPR_0 = constexpr(0)


def __getattr__(name: str) -> Any:
    language = sys.modules[__package__]
    if name not in language.__all__:
        raise AttributeError(f"tilekit's triton.language.core has no {name!r}")
    return getattr(language, name)


def must_use_result(x: Any, s: object = True) -> Any:
    """A decorator that has no effect."""
    return must_use_result if isinstance(x, str) else x


# Such a function runs as plain Python while a kernel compiles. Its `_semantic` stays None.
extern = builtin


@builtin
def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Sequence[Any],
    arg_type_symbol_dict: Mapping[Any, tuple[str, Any]],
    is_pure: bool,
    _semantic: None = None,
) -> tensor:
    """Call the function of libdevice that the dict names for the dtypes of `args`."""
    types = tuple(to_tensor(each).dtype for each in args)
    if types not in arg_type_symbol_dict:
        raise TileTypeError(f"the function takes {list(arg_type_symbol_dict)}, not {types}")
    symbol, dtype = arg_type_symbol_dict[types]
    if (name := symbol.removeprefix("__nv_")) not in prototypes() or name == symbol:
        raise TileUnsupportedFeatureError(
            f"extern_elementwise() calls only libdevice, which has no {symbol}()",
            hint="link other code with tilekit.declare_device()",
        )
    return cast(tensor(call_libdevice(name, *map(numbers_of, args))[0]), dtype)
