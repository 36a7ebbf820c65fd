"""The options that shape a kernel's code."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from tilekit.arch import Arch
from tilekit.usage_errors import UsageTypeError, UsageValueError

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """A kernel's options, resolved for one architecture."""

    opt_level: int = 3
    occupancy: int | None = None
    num_ctas: int | None = None
    num_worker_warps: int | None = None
    max_registers: int | None = None
    fastmath: bool = False
    debug: bool = False
    lineinfo: bool = False
    # Whoever launches the kernel passes its declared parameters alone, and the grid as it is.
    plain_launch: bool = False
    # It prints even where no runtime watches the launch, as when a CUDA graph is replayed.
    prints_unwatched: bool = False
    # Each array of a launch is a whole allocation, so no pointer may go from one into another.
    whole_allocations: bool = False
    # A 16-bit product fuses into a sum even if it has other uses, which saves the sum a rounding.
    fuses_shared_products: bool = False


class ByTarget(Generic[T]):
    """An option's value for each architecture, as in `ByTarget(sm_90=2, default=1)`.

    Where no value applies, the option counts as not given.
    """

    def __init__(self, *, default: T | None = None, **values: T):
        for name in values:
            if not re.fullmatch(r"sm_\d+", name):
                message = f"{name!r} is not a GPU architecture"
                raise UsageValueError(message, hint="write it as in ByTarget(sm_90=2)")
        self.default, self.values = default, values

    def __repr__(self) -> str:
        values = self.values | ({} if self.default is None else {"default": self.default})
        return f"ByTarget({', '.join(f'{name}={value!r}' for name, value in values.items())})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByTarget) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.default, frozenset(self.values.items())))

    def select(self, arch: Arch) -> T | None:
        return self.values.get(str(arch), self.default)


_SWITCH = (False, True)
_CHOICES: dict[str, Sequence[int]] = {
    "opt_level": range(4),
    "occupancy": range(1, 33),
    "num_ctas": (1, 2, 4, 8, 16),
    "num_worker_warps": (1, 2, 4, 8, 16, 32),
    "max_registers": range(16, 256),
    "fastmath": _SWITCH,
    "debug": _SWITCH,
    "lineinfo": _SWITCH,
}
OPTION_NAMES = tuple(_CHOICES)
_WORDS = {"true": 1, "on": 1, "yes": 1, "false": 0, "off": 0, "no": 0, "none": None}


def check_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` with its values in their usual types. None means that an option is not given."""
    return {name: _check(name, value) for name, value in given.items()}


def resolve_options(given: Mapping[str, Any], arch: Arch) -> dict[str, Any]:
    """The fields of `Options`: a kernel's own options, and `TILEKIT_OPTIONS` for the rest."""
    resolved = {}
    for name, value in (*_environment_options().items(), *given.items()):
        chosen = value.select(arch) if isinstance(value, ByTarget) else value
        if chosen is not None:
            resolved[name] = chosen
    return resolved


def _check(name: str, value: Any, origin: str = "") -> Any:
    if name not in _CHOICES:
        message = f"unknown kernel option {name!r}{origin}"
        raise UsageTypeError(message, hint=f"the options are {', '.join(OPTION_NAMES)}")
    if value is None:
        return None
    if isinstance(value, ByTarget):
        values = {target: _check(name, each) for target, each in value.values.items()}
        return ByTarget(default=_check(name, value.default), **values)
    choices = _CHOICES[name]
    if isinstance(choices, range):
        expected = f"an integer from {choices[0]} to {choices[-1]}"
    else:
        expected = f"one of {', '.join(map(str, choices))}"
    message = f"the option {name}{origin} must be {expected}, not {value!r}"
    if not isinstance(value, int | np.integer | np.bool_):
        raise UsageTypeError(message)
    if int(value) not in choices:
        raise UsageValueError(message)
    return choices[choices.index(int(value))]


def _environment_options() -> dict[str, Any]:
    options = {}
    for entry in os.environ.get("TILEKIT_OPTIONS", "").replace(",", " ").split():
        name, equals, text = entry.partition("=")
        word = text.lower() if equals else "true"
        value = int(word) if word.isdecimal() else _WORDS.get(word, text)
        options[name] = _check(name, value, " in TILEKIT_OPTIONS")
    return options
