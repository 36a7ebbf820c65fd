"""The functions of libdevice, NVIDIA's math library, such as `erfinvf` and `sincos`.

One with several results gives them as a tuple.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tilekit.ir.core import Value
from tilekit.ir.libdevice import prototypes
from tilekit.ir.types import DTYPES
from tilekit.language.libdevice import call_libdevice
from tilekit.language.operands import reinterpreted
from tilekit.simt.numbers.scalars import Scalar, thread_builtin, typed


@functools.cache
def __getattr__(name: str) -> Callable[..., Any]:
    if name not in prototypes():
        raise AttributeError(f"libdevice has no function {name!r}")

    def call(*args: object) -> Any:
        operands = (typed(x, f"an argument of {name}()") for x in args)
        results = tuple(map(_signed, call_libdevice(name, *operands)))
        return results if len(results) > 1 else results[0]

    call.__name__ = call.__qualname__ = name
    return thread_builtin(call)


def __dir__() -> list[str]:
    return list(prototypes())


def _signed(result: Value) -> Scalar:
    """Numba gives every integer result a signed dtype, even that of `umulhi`."""
    return Scalar(reinterpreted(result, DTYPES[result.dtype.name.removeprefix("u")]))
