"""static_eval, static_assert, static_iter, static_exception and ensure_constant."""

import itertools

import pytest

import tilekit as tk
from support.tracing import agrees, refused, results
from tilekit import static_eval as renamed


def test_static_eval_runs_any_python():
    def function(n):
        size = 12
        divisors = tk.static_eval(tuple(sorted({d for d in range(1, size) if size % d == 0})))
        pairs = renamed(len([*itertools.combinations(divisors, 2)]) if size > 1 or n else 0)
        late = tk.static_eval(tuple(f() for f in [lambda: size + k for k in (1, 2)]))  # noqa: B023
        return divisors, pairs + n, late, tk.static_eval(len(f"{size!r:>{size}}"))

    agrees(function, 3)


def test_static_eval_takes_run_time_values_as_proxies():
    def function(n):
        tile, small = tk.full((4, 2), n, tk.int32), tk.int16(7)
        chosen = tk.static_eval({"a": n + 1, "b": tk.maximum(n, 9)}["b" if tile.ndim else "a"])
        return chosen, tk.static_eval(tile.shape), tk.static_eval(small.dtype == tk.int16)

    assert results(function, 3) == [9, 4, 2, 1]


def test_static_eval_may_reshape_a_proxy():
    def function(n):
        tile = tk.full((1, 1), n, tk.int32)
        return tk.static_eval(tile.reshape((1,)).shape), tk.static_eval(tile.item() + 1)

    assert results(function, 3) == [1, 4]


def test_static_eval_in_a_loop_and_its_condition():
    def function(n):
        step = 2
        while n > tk.static_eval(step if step > 1 else 0):
            n -= tk.static_eval(sum([k for k in range(step + 1)]))
        return n

    agrees(function, 10)


def test_static_eval_refuses_run_time_work():
    def indirect(n):
        return tk.sum(tk.atomic_add(n, (), 1))

    refused(tk.TileStaticEvalError, r"bid\(\) cannot")(lambda n: tk.static_eval(tk.bid(0)))
    refused(tk.StaticException, r"astype\(\) can")(lambda n: tk.static_eval(n.astype(tk.int8)))
    refused(tk.TileStaticEvalError, None)(lambda n: tk.static_eval(indirect(n)))
    refused(tk.StaticException, None)(lambda n: tk.static_eval(1 if n else 2))
    refused(tk.TileStaticEvalError, "inside")(lambda n: tk.static_eval(tk.static_eval(1)))
    refused(tk.TileTypeError, "convert it to a tuple")(lambda n: tk.static_eval([n]))

    @refused(tk.TileStaticEvalError, "defined in a kernel")
    def _(n):
        def nested():
            return 1

        tk.static_eval(nested())


def test_an_exception_in_static_eval_is_the_cause():
    def divide(k):
        return 1 // k

    error = refused(tk.StaticException, "ZeroDivisionError")(lambda n: tk.static_eval(divide(0)))
    assert error.__cause__.__traceback__.tb_frame.f_code is divide.__code__


def test_keywords_must_be_called_directly():
    @refused(tk.TileSyntaxError, "called directly")
    def _(n):
        alias = tk.static_eval
        alias(1)

    refused(tk.TileSyntaxError, "called directly")(lambda n: print(tk.static_eval, 1))
    refused(tk.TileSyntaxError, "called directly")(lambda n: tk.static_eval(*(1,)))
    refused(tk.TileSyntaxError, "takes one argument")(lambda n: tk.static_eval(1, 2))
    refused(tk.TileSyntaxError, "no keyword")(lambda n: tk.static_iter(iterable=()))
    refused(tk.TileSyntaxError, "assign to the variable `k`")(lambda n: tk.static_eval(k := 1) + k)


def test_static_assert_evaluates_its_message_only_on_failure():
    seen, yes, no = [], True, False

    def function(n):
        tk.static_assert(yes, seen.append(1))
        tk.static_assert(no or yes, [seen.append(k) for k in (2,)] if yes else f"{1 // 0}")
        tk.static_assert(yes if yes else no, seen.append(*(3,)))
        return n

    assert results(function, 1) == [1] and not seen


@pytest.mark.parametrize(
    "function",
    [
        lambda yes: tk.static_assert(yes and not yes, f"got {yes}"),
        lambda yes: tk.static_assert(yes == 0, f"got {yes}"),
        lambda yes: tk.static_assert(not yes if yes else yes, f"got {yes}"),
        lambda yes: tk.static_assert(yes < 2 < yes, f"got {yes}"),
        lambda yes: tk.static_assert(yes.__eq__(0), f"got {yes}"),
        lambda yes: tk.static_assert((yes, not yes)[1], f"got {yes}"),
    ],
)
def test_a_condition_that_only_starts_with_true_still_fails(function):
    refused(tk.TileStaticAssertionError, "failed: got True")(lambda n: function(True))


def test_static_assert_needs_a_constant_bool():
    refused(tk.TileTypeError, "known at compile time")(lambda n: tk.static_assert(n > 0))
    refused(tk.TileTypeError, "needs a bool")(lambda n: tk.static_assert(1))


def test_static_iter_unrolls():
    def function(n):
        sizes = ()
        for rows, columns in tk.static_iter(itertools.product((1, 2), (4, 8))):
            sizes += (tk.sum(tk.full((rows, columns), n, tk.int32)),)
        return sizes

    assert results(function, 3) == [12, 24, 24, 48]


def test_static_iter_checks_its_iterable():
    def over(items):
        for _ in tk.static_iter(items()):
            pass

    refused(tk.TileStaticEvalError, "at most 1000")(lambda n: over(itertools.count))
    refused(tk.TileTypeError, "cannot iterate over 0")(lambda n: over(int))
    refused(tk.TileStaticEvalError, "list")(lambda n: tuple(tk.static_iter(([1],))))

    @refused(tk.TileSyntaxError, "only as the iterable")
    def _(n):
        items = tk.static_iter(range(2))
        return items


def test_static_exception():
    def function(n, bad):
        if bad:
            raise tk.static_exception(KeyError(f"{n.dtype}"))
        return n

    agrees(lambda n: function(n, False), 1)
    error = refused(tk.StaticException, "KeyError.*int32")(lambda n: function(n, True))
    assert isinstance(error.__cause__, KeyError)


def test_ensure_constant():
    assert results(lambda: tk.ensure_constant((1, tk.int8(2) + 3))) == [1, 5]
    refused(tk.TileStaticAssertionError, "not a compile")(lambda n: tk.ensure_constant((1, n)))
