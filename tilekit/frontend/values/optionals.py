"""A value that is None on some paths. Each use of it checks at run time that it is not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilekit.frontend.staging import current
from tilekit.frontend.values.objects import Aggregate


@dataclass(eq=False, repr=False)
class Maybe(Aggregate):
    """`value` where the bool `is_present` holds, and None elsewhere."""

    is_present: object
    value: object


def unwrapped(x: Any) -> Any:
    """The value in a `Maybe`, which fails the launch if it is None. Any other `x` is kept."""
    if not isinstance(x, Maybe):
        return x
    current().language.raise_unless(x.is_present, TypeError, "this value is None")
    return x.value
