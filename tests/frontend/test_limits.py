"""No fold walks a huge range or builds a huge value."""

import math

import numpy as np
import pytest

import tilekit as tk
from tilekit.arch import Arch

HUGE = 10**12


def doubled(value, double):
    for _ in (0,) * 60:
        value = double(value)
    return value


def trace(expression):
    scope = {"tk": tk, "math": math, "HUGE": HUGE, "doubled": doubled, "WIDE": np.int64(HUGE)}
    exec(f"def function(): tk.ensure_constant({expression})", scope)
    tk.kernel(scope["function"]).trace((), Arch(90))


@pytest.mark.parametrize(
    "item, expected", [("1.5", False), ("7e11", True), ("'a'", False), ("math.nan", False)]
)
def test_membership_of_a_huge_range(item, expected):
    trace(f"1 // (({item} in range(HUGE)) is {expected})")


@pytest.mark.parametrize(
    "expression",
    [
        "math.fsum(range(HUGE))",
        "math.perm(1 << 60000, 60000)",
        "math.comb(1 << 60000, 60000)",
        "round(1, ndigits=-HUGE)",
        "(1,) * WIDE",
        "'a'.ljust(HUGE)",
        "(1).to_bytes(HUGE)",
        "'%*d' % (HUGE, 1)",
        "'%.2000000000f' % 1.0",
        "'{:{}}'.format(1, HUGE)",
        "f'{\"a\":2000000000}'",
        "('a' * 60000,) * 60000",
        "('{0}' * 20000).format('a' * 60000)",
        "('a' * 60000).translate({97: 'b' * 60000})",
        "('a' * 60000).join('b' * 60000)",
        "doubled('a', lambda text: f'{text}{text}')",
        "doubled('a', lambda text: text.replace('a', 'aa'))",
        "doubled([1], lambda items: [*items, *items])",
    ],
)
def test_a_huge_fold_is_refused(expression):
    with pytest.raises(tk.TileError, match="would have over|has over|more than"):
        trace(expression)
