"""A run-time float keeps its digits until it meets a dtype."""

import dataclasses
import math

import numpy as np
import pytest

import tilekit as tk
from support.tracing import front_end_ir
from tilekit.ir.ops.control import For
from tilekit.passes.prepare.simplify import hoist_invariants, simplify


def stored(function, *arguments, dtype=np.float64):
    """Each value that `function(one, *arguments)` gives, where `one` is a scalar of `dtype`."""

    @tk.kernel
    def kernel(out, given):
        for position, value in enumerate(function(tk.load(out, (0,), ()), *given)):
            tk.store(out, (position,), value)

    out = np.ones(16, dtype)
    kernel[1](out, arguments)
    return out.tolist()


def agrees_with_python(function, *arguments):
    expected = list(function(1.0, *arguments))
    assert stored(function, *arguments)[: len(expected)] == expected


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float


def test_arguments_arrive_whole():
    def function(one, a, b, pair, settings):
        return one * a, b, pair[1] / one, settings.rate * one

    agrees_with_python(function, 0.1, np.float64(1e39), (0, 1e-60), Settings(0.3))


def test_arithmetic_among_floats_is_in_double_precision():
    def function(one, a, b):
        tests = a < b, a == 0.1, (a, 1) == (0.1, 1), bool(a * 1e-60), not a * 1e-60
        return a / 3, b - a, -a, abs(-b), a**2, math.sqrt(a), max(a, b), float(a), *tests

    agrees_with_python(function, 0.1, 0.1 + 1e-12)


@pytest.mark.parametrize("n", [0, 3])
def test_branches_and_loops_keep_the_digits_of_literals(n):
    def function(one, n, a):
        decay, total = 0.7, 0.1
        for _ in range(n):
            decay *= 0.9
            total += one
        return one * (0.1 if n else 0.2), a if n else one, decay, total, n or 0.1, a and 0.3

    agrees_with_python(function, n, 0.6)


def test_a_choice_between_scalars_keeps_their_digits():
    def function(one, n, a):
        return one * tk.where(n, 0.1, 0), one * tk.where(n < 0, 1, a)

    assert stored(function, 1, 0.3)[:2] == [0.1, 0.3]


def test_a_float_is_rounded_once():
    above_a_tie = 1 + 2**-11 + 2**-40

    def function(one, a):
        return a, tk.float16(a), a.astype(tk.float16), tk.full((), a, tk.float16)

    assert stored(function, above_a_tie, dtype=np.float16)[:4] == [1 + 2**-10] * 4


def test_beside_narrower_data_and_alone_it_is_a_float32():
    @tk.kernel
    def kernel(x, a, n):
        half, total = tk.load(x, (0,), ()), 0.0
        for _ in range(n):
            total += half
        values = a, half * a, n * a, total, tk.where(n > 0, a, 0.5), tk.broadcast_to(a, (4,))
        tk.static_assert(all(value.dtype is tk.float32 for value in values))

    front_end_ir(kernel, np.ones(1, np.float16), 0.1, 3)


def test_the_loop_of_a_float32_kernel_has_no_float64():
    @tk.kernel
    def kernel(x, scale, n):
        scale, total = scale * math.pi, 0.0
        for i in range(n):
            total += tk.load(x, (i,), ()) * scale * (0.1 if i % 3 else -scale)
            if total > 9:
                total *= tk.exp(1 - scale)
        tk.store(x, (0,), total)

    traced = front_end_ir(kernel, np.ones(4, np.float32), 0.1, 3)
    simplify(traced)
    hoist_invariants(traced)
    (loop,) = traced.body.find(For)
    values = [value for op in loop.body.walk() for value in (*op.operands, *op.results)]
    assert tk.float64 not in {value.dtype for value in values}


def test_a_compiled_kernel_takes_any_float():
    kernel, out = tk.kernel(lambda out, a: tk.store(out, (0,), a)), np.zeros(1)
    loaded = tk.CompiledKernel.deserialize(kernel.compile(out, 0.5).serialize())
    for number in (0.1, np.float32(0.1)):
        loaded[1](out, number)
        assert out[0] == float(number)
