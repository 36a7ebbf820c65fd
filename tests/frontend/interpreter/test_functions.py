"""Calls, closures, generators and context managers."""

import contextlib
import dataclasses
import functools
import operator

import numpy as np

import tilekit as tk
from support.tracing import agrees, refused, results


def flexible(a, /, b, c=3, *rest, d, e=5, **more):
    return a, b, c, len(rest), sum(rest), d, e, more.get("a", -1), len(more)


def test_arguments_bind_as_in_python():
    def calls(n):
        options = {"d": n, "z": 0}
        return (
            flexible(n, 2, d=4),
            flexible(1, d=n, b=2, a=9),
            flexible(*(n, 2), 3, *[4, n], **options, e=0),
        )

    agrees(calls, 7)


def test_bad_calls_are_refused():
    refused(tk.TileTypeError, "missing the argument `d`")(lambda n: flexible(1, 2))
    refused(tk.TileTypeError, "two values for the argument `b`")(lambda n: flexible(1, 2, b=3))
    refused(tk.TileTypeError, "at most 0 positional")(lambda n: (lambda: 0)(n))
    refused(tk.TileTypeError, "no keyword argument `k`")(lambda n: (lambda: 0)(k=n))
    refused(tk.TileTypeError, "'d' is given twice")(lambda n: flexible(d=1, **{"d": 2}))
    refused(tk.TileTypeError, "cannot iterate over or unpack")(lambda n: flexible(*n))
    refused(tk.TileTypeError, r"bid\(\) missing")(lambda n: tk.bid())
    refused(tk.TileTypeError, "cannot call eval")(lambda n: eval("1"))
    refused(tk.TileTypeError, "cannot call 4")(lambda n: (2 + 2 * len("a"))(n))
    other = tk.kernel(lambda: None)
    refused(tk.TileTypeError, "cannot call a kernel")(lambda n: other())


def test_decorators_partials_and_reduce():
    def twice(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(function(*args, **kwargs), 1)

        return wrapper

    add_twice = twice(tk.add)  # A wrapper of a builtin is still the user's code.
    assert results(lambda n: add_twice(n, 10), 5) == [16]
    agrees(lambda n: functools.partial(flexible, n, d=n + 1)(2, e=0), 5)
    agrees(lambda n: functools.reduce(operator.mul, map(abs, (n, -2, 3))), -5)


def test_closures_see_later_assignments():
    def function(n):
        def shifted(k: int, by: tuple[int, ...] | None = None) -> int:
            return k + offset

        offset = 1
        first = shifted(n)
        for i in range(n):
            offset += shifted(i)
        if n > 2:
            offset = -offset
        return first, shifted(0)

    agrees(function, 2, 4)


def test_closures_that_outlive_their_function_merge():
    def scaler(factor):
        def scale(k, bias=factor + 1):
            return k * factor + bias

        return scale

    def function(n):
        scale = scaler(2) if n > 0 else scaler(n - 5)
        for i in range(n):
            scale = scaler(scale(i) % 7)
        return scale(10)

    agrees(function, -1, 3)


def test_a_recursive_closure_outlives_its_function():
    def power_of(base):
        def power(k):
            return 1 if k == 0 else base * power(k - 1)

        return power

    def function(n):
        power = power_of(n)
        if n > 2:
            n += 1
        return power(3) + n

    agrees(function, 2, 3)


def test_comprehensions():
    def function(n):
        k = 100
        squares = [k * k + n for k in range(4) if k != 1]
        table = {name: value for name, value in zip("abc", squares)}
        late = [lambda: k for k in (1, 2)]  # noqa: B023
        nested = tuple(tuple(i * n for i in range(j)) for j in range(4))
        return squares, table["c"], late[0](), nested, k

    agrees(function, 3)


def test_a_comprehension_in_a_loop_leaves_its_namesake_constant():
    def function(n):
        k = 1
        for i in range(n):
            n += [k + i for k in (5, 6)][k]
        return n

    agrees(function, 3)


def test_generators_feed_builtins():
    def multiples(n):
        total = 0
        for i in range(n):
            total += i
        for k in range(1, 4):
            yield k * total

    def function(n):
        first, *others = multiples(n)
        return first, others, max(multiples(n)), any(k > 9 for k in multiples(n)), all(())

    agrees(function, 2, 4)


def test_misused_generators_are_refused():
    refused(tk.TileTypeError, "constant condition")(lambda n: tuple(k for k in (1, 2) if k < n))

    @refused(tk.TileSyntaxError, "step by step")
    def _(n):
        for _ in (k for k in (1, 2)):
            pass


def log(out, digit):
    tk.store(out, (0,), tk.load(out, (0,), ()) * 10 + digit)


@contextlib.contextmanager
def bracket(out, digit):
    log(out, digit)
    try:
        yield digit + 1
    finally:
        log(out, digit)


@dataclasses.dataclass(frozen=True)
class Bracket:
    out: object

    def __enter__(self):
        log(self.out, 8)

    def __exit__(self, *exception):
        log(self.out, 9)


def test_context_managers_exit_on_every_path():
    @tk.kernel
    def kernel(out, stop):
        for i in range(3):
            with bracket(out, i + 1) as inner, Bracket(out):
                if i == stop:
                    return
                if i == 0:
                    continue
                log(out, inner)
                break

    for stop, expected in ((0, 1891), (1, 18912892), (2, 189128392)):
        out = np.zeros(1, np.int32)
        kernel[1](out, stop)
        assert out[0] == expected


def test_context_managers_must_yield_exactly_once():
    @contextlib.contextmanager
    def twice():
        yield
        yield

    @contextlib.contextmanager
    def sometimes(n):
        if n:
            yield

    @contextlib.contextmanager
    def repeatedly(n):
        for _ in range(n):
            yield

    def use(manager):
        with manager:
            pass

    refused(tk.TileTypeError, "yields twice")(lambda n: use(twice()))
    refused(tk.TileTypeError, "without reaching a `yield`")(lambda n: use(sometimes(n)))
    refused(tk.TileTypeError, "outside loops")(lambda n: use(repeatedly(n)))
    refused(tk.TileTypeError, "not a context manager")(lambda n: use(n))
