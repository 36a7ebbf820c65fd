"""Another place from which programs import the names of the language, and two of its helpers."""

from tilekit.triton.language.constants import constexpr_function
from tilekit.triton.language.core import __getattr__ as __getattr__


@constexpr_function
def _log2(i: int) -> int:
    """The logarithm, rounded down."""
    return max(i, 1).bit_length() - 1


@constexpr_function
def _is_power_of_two(i: int) -> bool:
    return i > 0 and i.bit_count() == 1
