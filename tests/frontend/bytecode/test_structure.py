"""The shape of the IR, which the optimizer relies on and which no CPython release may change."""

import numpy as np

import tilekit as tk
from support.tracing import front_end_ir
from tilekit.arch import Arch
from tilekit.frontend.interpreter.tracing import trace_kernel
from tilekit.frontend.staging import current
from tilekit.ir.ops.control import For, Loop
from tilekit.ir.types import TileType
from tilekit.ir.verifier import verify
from tilekit.options import Options
from tilekit.tiles.policy import TileLanguage

YES, NO = True, False


def outline(region):
    """The nesting of control flow, with `S` for each store."""
    parts = []
    for op in region.ops:
        if op.regions:
            parts.append(f"{op.name}({' | '.join(map(outline, op.regions))})")
        elif op.name in ("store", "exit", "fail"):
            parts.append("S" if op.name == "store" else op.name)
    return " ".join(parts)


def traced(function):
    return front_end_ir(tk.kernel(function), np.zeros(8, np.int32), 3).body


def shaped(expected):
    def check(function):
        assert outline(traced(function)) == expected

    return check


def put(x, value):
    tk.store(x, (0,), value)


def test_branches_need_no_block():
    @shaped("if(S | S) S")
    def _(x, n):
        if n:
            put(x, 1)
        else:
            put(x, 2)
        put(x, 3)

    @shaped("if(if(S | ) | ) S")
    def _(x, n):
        if n > 0 and n < 5:
            put(x, 1)
        put(x, 3)

    @shaped("if( | ) if(S | ) S")
    def _(x, n):
        if n < 0 or n > 5:
            put(x, 1)
        put(x, 3)

    @shaped("if(if( | ) | ) if(S | S) S")
    def _(x, n):
        if n > 0 and n < 5 and n != 2:
            put(x, 1)
        else:
            put(x, 2)
        put(x, 3)


def test_an_early_return_holds_the_rest_in_its_other_arm():
    @shaped("if( | for(S))")
    def _(x, n):
        if n > 4:
            return
        for i in range(n):
            put(x, i)


def test_constant_control_flow_leaves_no_trace():
    def helper(x):
        if NO:
            return 1
        put(x, 0)
        return 2

    @shaped("S S S")
    def _(x, n):
        while NO:
            put(x, 9)
        for i in tk.static_iter(range(5)):
            if i == 1:
                break
            put(x, i)
        if YES and not NO:
            put(x, helper(x))


def test_a_for_with_no_early_exit_is_bare():
    @shaped("for(for(if( | S)))")
    def _(x, n):
        for i in range(n):
            for j in range(n):
                if NO:
                    break
                if i == j:
                    continue
                put(x, j)

    @shaped("for(if( | fail) S)")
    def _(x, n):
        for i in range(n):
            assert i < 9
            put(x, i)


def test_a_break_needs_one_block():
    @shaped("block(for(if(S exit | ))) S")
    def _(x, n):
        for i in range(n):
            if i == 4:
                put(x, i)
                break
        put(x, 0)


def test_a_while_has_one_test_however_cpython_copies_it():
    @shaped("block(loop(if( | exit) if( | S)))")
    def _(x, n):
        while n > 0:
            n -= 1
            if n == 2:
                continue
            put(x, n)


def test_only_live_variables_that_change_are_carried():
    def function(x, n):
        total, scale, scratch, pair = 0, 2, 0, (n, 0)
        for i in range(n):
            scratch = i * scale
            total += scratch
            pair = pair[0], i
            if NO:
                scale += 1
        put(x, total + pair[0] + pair[1])

    (loop,) = traced(function).find(For)
    assert len(loop.carried) == 2


def test_an_ending_that_cpython_copies_is_traced_once():
    def helper(x, n):
        return put(x, 1 if n else 2)

    shaped("if( | ) S")(lambda x, n: helper(x, n))


class Widening(TileLanguage):
    allows_unassigned = True

    def common(self, name, values):
        dtype = max((self.stage(value).dtype for value in values), key=lambda d: d.is_float)
        return lambda value: self.wrap(current().cast(self.stage(value).value, dtype))


def trace_widening(function):
    kernel = trace_kernel(function, dict, Widening(), Options(), Arch.parse("sm_90")).kernel
    verify(kernel, "the front end")
    return kernel.body


def test_a_language_may_widen_variables_around_loops():
    def function():
        first = second = count = 0
        while count < tk.bid(0):
            second, first = first, first + 0.5
            count += 1
        print(second)

    (loop,) = trace_widening(function).find(Loop)
    assert [value.dtype for value in loop.carried] == [tk.float32, tk.float32, tk.int32]


def test_a_language_may_allow_variables_that_some_paths_leave_unassigned():
    def function():
        for i in range(tk.bid(0)):
            if i > 2:
                half = i / 2
        print(half)

    (loop,) = trace_widening(function).find(For)
    assert [value.type for value in loop.carried] == [TileType(tk.float32)]
