import numpy as np
import pytest

from support.threads import for_each, run_alone
from tilekit import simt

REALS = np.array([-2.5, -0.0, 0.5, 3.5, np.nan, 7.0])
OTHERS = np.array([1.0, 2.0, np.nan, -1.5, 2.0, 7.0])
INTEGERS = np.array([0, 5, -3, 12, 1, 7], np.int32)
COUNTS = np.array([2, 0, 1, 3, 0, 4], np.int32)


@pytest.mark.parametrize(
    "names, operands",
    [
        ("sign rint square negative deg2rad rad2deg logical_not arctan", [REALS]),
        ("minimum maximum fmin fmax fmod mod less not_equal logical_xor", [REALS, OTHERS]),
        ("sign invert absolute", [INTEGERS]),
        ("minimum power left_shift bitwise_or logical_and subtract", [INTEGERS, COUNTS]),
    ],
)
def test_ufuncs_agree_with_numpy(names, operands):
    ufuncs = tuple(getattr(np, name) for name in names.split())

    def kernel(out, *inputs):
        for row, ufunc in enumerate(ufuncs):
            ufunc(*inputs, out[row])

    out = np.zeros((len(ufuncs), 6))
    run_alone(kernel, out, *operands)
    np.testing.assert_allclose(out, [ufunc(*operands) for ufunc in ufuncs])


def test_a_ufunc_of_numbers_gives_a_number():
    result = for_each(lambda x: np.maximum(x, 0) + np.minimum(1, 2), REALS)
    np.testing.assert_array_equal(result, np.maximum(REALS, 0) + 1)


def test_operands_broadcast_over_leading_axes():
    def kernel(out, matrix, row):
        np.add(matrix, row, out)
        np.multiply(out, 2, out)

    out, matrix = np.zeros((2, 6)), np.arange(12.0).reshape(6, 2).T
    run_alone(kernel, out, matrix, INTEGERS)
    np.testing.assert_array_equal(out, 2 * (matrix + INTEGERS))


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_reductions_of_a_strided_array(dtype):
    def kernel(out, x):
        out[0] = x.sum(), x.prod(), x.mean(), x.min(), x.max(), x.any(), x.all(), np.sum(x[1])

    x, out = np.array([[100, 9, 90], [-3, 9, 2]], dtype)[:, ::2], np.zeros((1, 8))
    run_alone(kernel, out, x)
    assert out[0].tolist() == [189, -54000, 47.25, -3, 100, 1, 1, -1]


def test_fill_flat_and_transpose():
    def kernel(out, x):
        scratch = simt.local.array((2, 3), np.int32)
        scratch.fill(7)
        scratch.flat[4] = x.transpose(1, 2, 0)[2, 1, 0]
        out[:] = scratch.transpose()

    out = np.zeros((3, 2), np.int32)
    run_alone(kernel, out, np.arange(12).reshape(2, 3, 2))
    assert out.tolist() == [[7, 7], [7, 5], [7, 7]]


def test_ufuncs_of_integers_keep_their_dtype_and_digits():
    def kernel(out, small, large):
        np.multiply(small, small, out=out[0])
        np.fmod(large, small, out=(out[1],))

    small, large = np.array([100, -7, 7], np.int8), np.array([2**62 + 1, 9, -9])
    out = np.zeros((2, 3), np.int64)
    run_alone(kernel, out, small, large)
    np.testing.assert_array_equal(out, [small * small, np.fmod(large, small)])


def test_a_sum_of_half_floats_is_rounded_once():
    def kernel(out, x):
        out[:] = x.sum(), x.mean()

    out = np.zeros(2)
    run_alone(kernel, out, np.ones(3000, np.float16))
    assert out.tolist() == [3000, 1]
