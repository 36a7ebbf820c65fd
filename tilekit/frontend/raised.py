"""Carries the class of an exception from a kernel's `raise` to the launch that fails by it.

Compiled code knows the class by name. Tracing the kernel is what ties that name to the class.
"""

from __future__ import annotations

import builtins
import functools
from typing import Any
from weakref import WeakValueDictionary

from tilekit.errors import Location, TileAssertionError

_classes: WeakValueDictionary[str, type[BaseException]] = WeakValueDictionary()


def remember(kind: type[BaseException]) -> str:
    """The name by which `raised_error` will find `kind`."""
    _classes[name := f"{kind.__module__}.{kind.__qualname__}"] = kind
    return name


def raised_error(name: str, message: str, location: Location) -> TileAssertionError:
    """An error that is also of the class called `name`, if this process knows that class."""
    kind: Any = _classes.get(name) or getattr(builtins, name.removeprefix("builtins."), Exception)
    both = _joined_with(kind)
    error = both.__new__(both)  # The `__init__` of the user's class may take anything.
    error.args, error.message, error.location, error.hint = (message,), message, location, None
    return error


@functools.lru_cache
def _joined_with(kind: type[BaseException]) -> type[TileAssertionError]:
    if issubclass(TileAssertionError, kind):
        return TileAssertionError

    def reduce(error: TileAssertionError) -> tuple[object, ...]:
        return raised_error, (remember(kind), error.message, error.location)

    bases = (kind,) if issubclass(kind, TileAssertionError) else (TileAssertionError, kind)
    return type(kind.__name__, bases, {"__module__": kind.__module__, "__reduce__": reduce})
