"""Branches and loops mean what they mean in CPython."""

import numpy as np
import pytest

import tilekit as tk
from support.tracing import agrees, refused, results


def test_branches_merge_what_they_assign():
    def classify(n):
        kind, extra = 0, 7
        if n < 0:
            kind = -1
        elif n == 0:
            extra = n + 2
        else:
            kind, extra = 1, n * n
        return kind, extra

    agrees(classify, -4, 0, 3)


def test_conditions_short_circuit():
    def choose(a, b):
        first = 1 if a > 0 and b > 0 else 2
        second = 3 if a > 0 or b > 0 else 4
        return first, second, 0 < a < b, not (a and b), (a > 1 or b > 1) and a != b

    agrees(choose, (0, 0), (0, 2), (2, 0), (1, 2), (2, 2))


def test_and_or_on_run_time_values_give_an_operand():
    def operands(a, b):
        return a or 5, a and b, (a or b) and 7, a > 0 and b, a or b > 0, (a and b) or -1

    agrees(operands, (0, 3), (4, 3), (4, 0))


def test_and_or_widen_to_hold_either_operand():
    def operands(a, b):
        return tk.uint8(a) or b, tk.uint8(a) or 300, (a or 2**40) >> 30, (tk.float16(a) or 0.5) * 2

    assert results(operands, 0, -3) == [-3, 300, 1024, 1]
    assert results(operands, 200, -3) == [200, 200, 0, 400]
    refused(tk.TileTypeError, "depends on the path")(lambda n: n or None)


def test_the_arms_of_a_condition_may_differ_in_type():
    agrees(lambda a, b: 1 if ((a > 0 and b) if a != 2 else b > 5) else 0, (1, 3), (2, 3), (1, 0))


def test_constant_and_or_keep_their_operand():
    zero, nothing = 0, None
    agrees(lambda n: (zero or 5, nothing or n, 2 if n else zero or 6), 0, 9)


def test_for_with_break_continue_and_else():
    def search(n, wanted):
        total = 0
        for i in range(n, 0, -1):
            if i % 2:
                continue
            if i == wanted:
                break
            total += i
        else:
            total = -total
        return total

    agrees(search, (9, 4), (9, 5), (0, 0))


def test_a_step_known_only_at_run_time():
    def digits(start, stop, step):
        visited = 0
        for k in range(start, stop, step):
            visited = visited * 10 + k
        return visited

    agrees(digits, (9, 0, -2), (3, 8, -1), (4, 4, -1), (1, 9, 3))


def test_a_short_loop_that_steps_down_past_zero():
    def toggle(n):
        flags = last = n
        for i in range(n % 5, -1, -2):
            last = i % 7
            flags ^= 6
        return flags, last

    agrees(toggle, *range(5))


def test_while_with_break_continue_and_else():
    def collatz(n, limit):
        steps = 0
        while n != 1:
            steps += 1
            if n % 2 == 0:
                n //= 2
                continue
            if steps > limit:
                break
            n = 3 * n + 1
        else:
            n = -1
        return n, steps

    agrees(collatz, (27, 200), (27, 10), (1, 0))


def test_return_from_nested_loops():
    def factor(n):
        for i in range(2, n):
            for j in range(i, n):
                if i * j == n:
                    return i, j
        return 1, n

    agrees(factor, 35, 13)


def test_unrolled_loop_with_run_time_exits():
    def first_above(n):
        for position, limit in enumerate((2, 5, 9)):
            if n == limit:
                continue
            if n < limit:
                return position, (10, 20, 30)[position]
        return -1, 0

    agrees(first_above, 1, 2, 7, 9)


def test_run_time_enumerate_zip_and_reversed():
    def walk(n):
        total = 0
        for k, (i, j) in enumerate(zip(range(n), reversed(range(1, 20, 3))), 1):
            total = total * 3 % 1009 + k * i - j
        return total, len(range(2, n, 3))

    agrees(walk, 0, 4, 12)


def test_match_on_values():
    def name(n):
        match n:
            case 0 | 1:
                return 10
            case other if other > 5:
                return other
            case _:
                return -1

    agrees(name, 1, 3, 8)


def test_a_loop_that_swaps_and_carries_tuples():
    def fibonacci(n):
        pair, last = (0, 1), -1
        for _ in range(n):
            last, pair = pair[0], (pair[1], pair[0] + pair[1])
        return pair, last

    agrees(fibonacci, 0, 10)


def test_a_constant_that_all_paths_agree_on_stays_constant():
    def size(n):
        while True:
            n -= 1
            if n < 0:
                width = 4
                break
            if n == 5:
                width = 4
                break
        return tk.sum(tk.ones((width,), tk.int32))

    assert results(size, 3) == [4]


def test_arrays_can_be_chosen_and_swapped():
    @tk.kernel
    def ping_pong(source, target, rounds):
        for _ in range(rounds):
            tk.store(target, (0,), tk.load(source, (0,), (4,)) * 2)
            source, target = target, source

    x, y = np.arange(4), np.zeros(8, np.int64)[::2]
    ping_pong[1](x, y, 3)
    assert (x.tolist(), y.tolist()) == ([0, 4, 8, 12], [0, 8, 16, 24])


def test_a_loop_over_a_list_of_arrays():
    @tk.kernel
    def number(arrays):
        for position, array in enumerate(arrays, 1):
            tk.store(array, (0,), position)

    arrays = [np.zeros(1, np.int32) for _ in range(3)]
    number[1](arrays)
    assert np.concatenate(arrays).tolist() == [1, 2, 3]


def test_types_may_disagree_if_nothing_reads_the_variable():
    never = False

    def unread(n):
        if n:
            t = 1.5
        else:
            t = (n,)
        if never:
            return t
        return n

    agrees(unread, 2)


def test_a_failed_assertion_stops_the_launch(capfd):
    @tk.kernel(debug=True)
    def check(out, n):
        assert n > 0 and n % 2 == 0, f"{n} is no good"
        tk.store(out, (0,), n)

    out = np.zeros(1, np.int32)
    check[1](out, 4)
    with pytest.raises(tk.TileError, match="3 is no good"):
        check[1](out, 3)
    assert out[0] == 4


def test_types_that_disagree_are_refused():
    @refused(tk.TileTypeError, "type of `total` depends on the path")
    def _(n):
        total = 0
        for _ in range(n):
            total += 0.5
        return total

    @refused(tk.TileTypeError, "`shape` .* length 1 on one, and a tuple of length 2")
    def _(n):
        if n:
            shape = (1,)
        else:
            shape = (1, 2)
        return shape

    @refused(tk.TileTypeError, "None on one")
    def _(n):
        if n:
            return None
        return n


def test_unassigned_variables_are_refused():
    @refused(tk.TileTypeError, "`last`: it is assigned on only some of the paths")
    def _(n):
        for i in range(n):
            last = i
        return last

    @refused(tk.TileSyntaxError, "undefined variable `gone`")
    def _(n):
        gone = n
        del gone
        return gone  # noqa: F821

    refused(tk.TileSyntaxError, "undefined variable `nowhere`")(lambda n: nowhere)  # noqa: F821


def test_bad_loops_and_conditions_are_refused():
    refused(tk.TileValueError, "must not be zero")(lambda n: range(0, n, 0))
    refused(tk.TileTypeError, "cannot iterate over")(lambda n: [i for i in n])
    refused(tk.TileTypeError, "known at compile time")(lambda n: [i for i in range(n)])
    refused(tk.TileTypeError, "must be a scalar")(lambda n: 1 if tk.ones((4,), tk.int32) else 0)
    host = np.ones(4)
    refused(tk.TileTypeError, "cannot be a condition")(lambda n: 1 if host else 0)


def test_a_range_may_depend_on_the_path():
    def function(n):
        total, indices = 0, range(3) if n > 2 else range(1, 9, 2)
        for _ in range(2):
            for i in indices:
                total += i
            indices = range(n)
        return total

    agrees(function, 2, 5)


def test_a_constant_that_a_loop_assigns_again_stays_one():
    def function(n):
        size = 4
        for _ in range(n):
            size = 4
        return tk.sum(tk.ones(size, tk.int32))

    assert results(function, 3) == [4]
