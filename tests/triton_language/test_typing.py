"""Triton's types, and the statements whose meaning differs from Python's."""

import numpy as np
import pytest

import tilekit.triton as triton
import tilekit.triton.language as tl
from tilekit.errors import TileAssertionError, TileError
from tilekit.triton.language.aggregates import _aggregate

SCALE = tl.constexpr(3)


def trace(kernel, *args):
    """Compile `kernel` for a float32 pointer and `args`, and run nothing."""
    return kernel.warmup(triton.MockTensor(tl.float32), *args, grid=(1,))


def test_dtypes_combine_by_tritons_rules():
    @triton.jit
    def kernel(_):
        half, brain = tl.zeros((2,), tl.float16), tl.zeros((2,), tl.bfloat16)
        byte, word = tl.zeros((2,), tl.int8), tl.zeros((2,), tl.uint32)
        loose: tl.constexpr = 0.1
        typed = 0.1
        tl.static_assert((half * loose).dtype == tl.float16)
        tl.static_assert((half * typed).dtype == tl.float32)
        tl.static_assert((half / half).dtype == (brain % 2).dtype == tl.float32)
        tl.static_assert((half + brain).dtype == (half + word).dtype == tl.float16)
        tl.static_assert((brain + byte).dtype == tl.maximum(brain, brain).dtype == tl.float32)
        tl.static_assert((byte + 1).dtype == tl.int8 and (byte + word).dtype == tl.uint32)
        tl.static_assert(tl.to_tensor(2**31).dtype == tl.uint32)
        tl.static_assert(tl.to_tensor(1e-50).dtype == tl.float64)
        tl.static_assert(half.shape + [4] == [2, 4] and half.type.is_block())
        tl.static_assert(SCALE.value == 3 and loose.type == tl.constexpr_type(0.1))

    trace(kernel)


def test_division_rounds_toward_zero_unless_both_operands_are_constexprs():
    @triton.jit
    def kernel(x, y, out):
        at = tl.arange(0, 8)
        left, right = tl.load(x + at), tl.load(y + at)
        assigned = -7
        annotated: tl.constexpr = -7
        tl.store(out + at, left // right)
        tl.store(out + 8 + at, left % right)
        tl.store(out + 16 + at, left // 4 * 100 + left % 4)
        tl.store(out + 24 + at, assigned // 2 * 100 + annotated // 2)

    x = np.array([7, -7, 7, -7, 0, -(2**31), -8, 5], np.int32)
    y = np.array([2, 2, -2, -2, 3, 3, 4, -(2**31)], np.int32)
    out = np.zeros((4, 8), np.int32)
    kernel[(1,)](x, y, out)
    by_four = np.trunc(x / 4).astype(np.int32) * 100 + np.fmod(x, 4)
    np.testing.assert_array_equal(out, [np.trunc(x / y), np.fmod(x, y), by_four, [-304] * 8])


def test_and_and_or_work_on_each_element_and_constants_short_circuit():
    @triton.jit
    def kernel(out, n, absent):
        at = tl.arange(0, 8)
        inside = at > 0 and at < n and SCALE and (at < 2 or not at < 4)
        skipped = absent is not None and tl.load(absent) > 0
        tl.store(out + at, inside + 2 * skipped + 4 * (n > 9 or at == 7))

    out = np.zeros(8, np.int32)
    kernel[(1,)](out, 6, None)
    assert out.tolist() == [0, 1, 0, 0, 1, 1, 0, 4]


def test_assert_is_checked_only_under_debug():
    @triton.jit
    def kernel(out, n):
        assert tl.arange(0, 4) < n, f"n is {n}"
        tl.store(out, n)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 3)
    assert out[0] == 3
    with pytest.raises(TileAssertionError, match=r"element \(3,\): n is 3"):
        kernel[(1,)](out, 3, debug=True)


@_aggregate
class Running:
    total: tl.tensor
    step: tl.constexpr

    def __init__(self, total, step):
        self.total, self.step = total, tl.constexpr(step)

    @triton.jit
    def next(self):
        return Running(self.total + self.step, self.step)


@triton.constexpr_function
def wider(dtype):
    return tl.get_int_dtype(2 * dtype.primitive_bitwidth, signed=True)


def test_loops_carry_aggregates_and_pointers():
    @triton.jit
    def kernel(out, n):
        running = Running(tl.zeros((2,), wider(tl.int32)), 2**33)
        out += tl.arange(0, 2)
        for _ in tl.range(n, 0, -1, num_stages=2):
            running = running.next()
            for i in tl.static_range(1, 3):
                tl.store(out, running.total + (0, 10, 20)[i])
                out += 2

    out = np.zeros((2, 2, 2), np.int64)
    kernel[(1,)](out, 2)
    assert out[..., 1].tolist() == [[2**33 + 10, 2**33 + 20], [2**34 + 10, 2**34 + 20]]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (lambda p, i: i // i.to(tl.uint32), "differ in signedness"),
        (lambda p, i: i.to(tl.uint8) + 256, "out of range for uint8"),
        (lambda p, i: p + 0.5, "offset of a pointer must be an integer"),
        (lambda p, i: p * 2, "not a pointer<fp32>"),
        (lambda p, i: i[0], "only with `:` and `None`"),
        (lambda p, i: tl.arange(0, 3), "not a power of two"),
        (lambda p, i: i.to(tl.float8e5b16), "fp8e5b16 are not supported"),
        (lambda p, i: tl.store(p, i), "does not broadcast"),
        (lambda p, i: 1 if i else 0, "must be a scalar"),
    ],
)
def test_errors_name_the_cause_and_the_line(expression, message):
    @triton.jit
    def kernel(pointer, function):
        function(pointer, tl.arange(0, 4))

    with pytest.raises(TileError, match=message) as caught:
        trace(kernel, expression)
    assert caught.value.location.line == expression.__code__.co_firstlineno


def test_and_and_or_of_blocks_nest_in_any_way():
    @triton.jit
    def kernel(out, n, NO: tl.constexpr):
        at = tl.arange(0, 16)
        a, b, c, d = at & 1 > 0, at & 2 > 0, at & 4 > 0, at & 8 > 0
        results = (
            *(a and b or c, (a or b) and c, a and b or c and d, (a or b) and c or d),
            *(a and b and c or d, a and (b or c) or d, a and NO or b, (a or NO) and not b),
            *(NO and a or b, 0 < n < 2 or a),
        )
        for row in tl.static_range(len(results)):
            tl.store(out + 16 * row + at, results[row])

    out = np.zeros((10, 16), bool)
    kernel[(1,)](out, 3, False)
    a, b, c, d = (np.arange(16) >> bit & 1 > 0 for bit in range(4))
    expected = [a & b | c, (a | b) & c, a & b | c & d, (a | b) & c | d, a & b & c | d]
    np.testing.assert_array_equal(out, [*expected, a & (b | c) | d, b, a & ~b, b, a])


@triton.jit
def sign_unless_zero(x):
    if x < 0:
        return -1
    elif x > 0:
        return 1


def test_the_types_of_results_and_of_loop_variables():
    @triton.jit
    def kernel(out, n):
        known = -5
        tl.static_assert(tl.standard._log2(63) == 5 and not tl.standard._is_power_of_two(6))
        tl.static_assert(sign_unless_zero(known).type == tl.int32)
        for i in range(n.to(tl.uint32)):
            tl.store(out + i, (i - 1) * sign_unless_zero(n).to(tl.uint32))

    out = np.zeros(2, np.int64)
    kernel[(1,)](out, 2)
    assert out.tolist() == [2**32 - 1, 0]


def test_a_16_bit_product_fuses_into_a_sum_though_it_is_stored_too():
    @triton.jit
    def kernel(x):
        square = tl.load(x) * tl.load(x)
        tl.store(x + 1, square - 1)
        tl.store(x + 2, square)

    x = np.array([1 + 2**-6 + 2**-10, 0, 0], np.float16)
    kernel[(1,)](x)
    assert x[1] == np.float16(float(x[0]) ** 2 - 1) != x[2] - 1
