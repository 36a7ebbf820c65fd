"""NumPy's functions and array methods give in a kernel what they give on the host."""

import numpy as np
import pytest

import tilekit as tk
from support.threads import run_alone
from tilekit import simt

TABLE = np.array([[4, 1, 3], [1, 5, 9]], np.uint8)


def reductions(m, x, n):
    return (
        *(
            m.sum(0),
            m.sum(dtype=np.int8),
            m.var(),
            np.std(m, axis=-1, ddof=1),
            m.argmax(),
            np.argmin(x),
            np.ptp(n),
        ),
        *(np.nansum(x), np.nanprod(x), np.nanmean(x), np.nanstd(x), np.nanmin(x), np.nanmax(x)),
        *(np.count_nonzero(n), np.median(m), np.median(x), np.average(n, weights=n), TABLE.max(1)),
        *(sum(n), sum(m), min(n), max(m.flat), any(n), all(n), 3 in n, 2 in TABLE, (m * 1j).mean()),
    )


def elementwise(m, x, n):
    return (
        *(m * m[0] - 1, -n // 2, abs(m) ** 2, (m > 0) & ~(TABLE == 1), np.sin(m), TABLE + TABLE),
        *(np.where(x > 0, x, n), m.clip(-1, m[1]), np.clip(n[1], None, 2), np.round(m / 7, 2)),
        *(np.isclose(x, n), np.nan_to_num(x, nan=7), np.sinc(m), (m + 2j).conj(), np.signbit(m)),
        *(np.gcd(n, 6), np.lcm(n, 4), np.logaddexp(m, 1), np.heaviside(n, 0.5), np.reciprocal(m)),
    )


def views_and_order(m, x, n):
    return (
        *(np.flip(m), np.fliplr(m), np.swapaxes(m, 0, 1), np.expand_dims(n, 1), m.T.flatten()),
        *(np.broadcast_to(n, (2, 4)), np.trace(m), m.T.flat[-2], m.item(1, 2), np.shape(m)[1]),
        *(m.T.flags.f_contiguous, np.array_equal(m, m.T), np.allclose(m, m + 1e-12), np.sort(x)),
        *(m.argsort(), np.searchsorted(TABLE[1], n), np.interp(x, TABLE[1], m[0]), m.take(n[:3])),
    )


def new_arrays(m, x, n):
    return (
        *(
            np.zeros((2, n[1]), np.int8),
            np.ones_like(m),
            np.full(2, 1j),
            np.eye(2, 3, 1),
            n.cumsum(),
        ),
        *(np.arange(n[1]), np.arange(1, 2, 0.25), np.linspace(0, n[1], 4), m.astype(np.int32)),
        *(np.array([[1, x[0]], [n[1], 2]]), np.cross(m[0], m[1]), np.diff(m), TABLE.copy().T),
    )


@pytest.mark.parametrize("results", [reductions, elementwise, views_and_order, new_arrays])
def test_agrees_with_numpy(results):
    m = np.array([[1.5, 0, -2, 0, 4], [3, 0, 0.25, 0, -1]])[:, ::2]
    inputs = m, np.array([2, np.nan, -1, 6.5]), np.array([0, 3, -4, 9])
    expected = list(map(np.asarray, results(*inputs)))

    def kernel(outputs, *inputs):
        for output, result in zip(outputs, results(*inputs)):
            assert np.shape(result) == output.shape
            output[...] = result

    outputs = tuple(np.zeros(each.shape, np.result_type(each, float)) for each in expected)
    run_alone(kernel, outputs, *inputs, debug=True)
    for position, (output, wanted) in enumerate(zip(outputs, expected)):
        np.testing.assert_allclose(output, wanted, atol=1e-12, err_msg=f"result {position}")


def test_an_array_from_an_earlier_iteration_keeps_its_values():
    def function(x, steps):
        older = old = np.ones(2)
        for _ in range(steps):
            for _ in range(2):
                new = old[::-1] + 2 * older
                x[:2] += new - older
                older, old = old, new
        for index, value in np.ndenumerate(TABLE.T):
            x[2] += value * index[0]
        x.T.flat[3] = old[1]

    x, expected = np.zeros((2, 4))
    run_alone(function, x, 3)
    function(expected, 3)
    assert x.tolist() == expected.tolist()


def test_limits():
    def doubled(x):
        x[0] = (2 * x).sum()

    def countdown(n):
        return np.full(2, n) if n == 0 else countdown(n - 1)

    run_alone(doubled, x := np.ones(128))
    assert x[0] == 256
    with pytest.raises(tk.TileValueError, match="at most 128 elements"):
        run_alone(doubled, np.ones(129))
    with pytest.raises(ValueError, match="an empty array"):
        run_alone(lambda x: print(x.min()), np.ones(0), debug=True)
    with pytest.raises(tk.TileTypeError, match="cannot return a local array"):
        simt.jit(lambda n: print(countdown(n)[0]))[1, 1](3)
