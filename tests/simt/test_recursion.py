import numpy as np
import pytest

import tilekit as tk
from tilekit import simt


@simt.jit("int64(int64)", device=True)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def halvings(x, count):
    """The argument and the result both turn into floats on the way down."""
    if x < 1:
        return count, 0
    count, total = halvings(x / 2, count + 1)
    return count, total + x


def sort(x):
    if len(x) > 1:
        below = 0
        for i in range(len(x)):
            if x[i] <= x[-1]:
                x[i], x[below] = x[below], x[i]
                below += 1
        sort(x[: below - 1])
        sort(x[below:])


def test_numbers_through_self_and_mutual_recursion():
    @simt.jit(lineinfo=True)
    def kernel(out):
        n = simt.threadIdx.x

        def digits(number):
            kept = simt.local.array(2, np.int64)
            kept[number % 2] = number % 2 + n
            return 0 if number == 0 else 100 * digits(number // 2) + kept[number % 2]

        out[n, 0], out[n, 1], out[n, 2] = fibonacci(n), is_even(n), digits(n)
        out[n, 3], out[n, 4] = halvings(n, 0)

    out = np.zeros((12, 5))
    kernel[1, 12](out)
    for n, row in enumerate(out.tolist()):
        digits = sum((int(bit) + n) * 100**k for k, bit in enumerate(f"{n:b}"[::-1]))
        assert row == [round(1.6180339887**n / 5**0.5), n % 2 == 0, digits, *halvings(n, 0)]


def test_an_array_that_only_a_recursion_writes_is_written():
    @simt.jit
    def kernel(rows):
        sort(rows[simt.grid(1)])

    rows = np.random.default_rng(0).random((3, 12))
    expected = np.sort(rows)
    kernel[1, 3](rows)
    assert (rows == expected).all()
    rows.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        kernel[1, 3](rows)


def descend(n, floor):
    assert n != floor, "at the floor"
    return 0 if n == 0 else 1 + descend(n - 1, floor)


@simt.jit(debug=True)
def count_down(out, n, floor):
    out[0] = descend(n, floor)


def test_a_failure_ends_every_level():
    out = np.array([-1])
    with pytest.raises(tk.TileAssertionError, match="at the floor"):
        count_down[1, 1](out, 5, 2)
    assert out[0] == -1


@pytest.mark.skipif(simt.is_available(), reason="a GPU would fault")
def test_too_deep_is_an_error_on_the_cpu_target():
    out = np.array([-1])
    with pytest.raises(tk.TileRecursionError, match="(?s)too deeply.*descend"):
        count_down[1, 2](out, 10**7, -1)
    count_down[1, 2](out, 1000, -1)
    assert out[0] == 1000


def test_a_recursion_with_no_way_out_is_refused():
    def forever(n):
        return forever(n + 1)

    with pytest.raises(tk.TileRecursionError, match=r"forever\(\) calls itself on every path"):
        simt.jit(lambda n: forever(n) and None)[1, 1](0)
