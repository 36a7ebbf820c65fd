"""Iterators are used up as in CPython, or the kernel is refused."""

import pytest

import tilekit as tk
from support.tracing import agrees, front_end_ir, refused

MAKERS = {
    "iter": iter,
    "reversed": reversed,
    "map": lambda items: map(abs, items),
    "zip": lambda items: map(sum, zip(items, items)),
    "enumerate": lambda items: map(sum, enumerate(items, 3)),
    "generator": lambda items: (item + 1 for item in items),
}


def test_each_kind_gives_its_items_once():
    def twice(make, n):
        items = make((n, 2, 5))
        return next(items), sum(items), sum(items), next(items, -1)

    agrees(lambda n: [twice(make, n) for make in MAKERS.values()], 4)


def test_what_one_consumer_leaves_goes_to_the_next():
    def function(n):
        items = iter((1, 2, 3, 4, 5, 6, 7, n, 9, 10, 11))
        for item in items:
            if item == 2:
                break
        found = 3 in items, any(map(lambda k: k > 3, items))
        short = list(zip(items, (0,)))
        pairs = list(zip(items, items))
        return found, short, pairs, tuple(items)

    agrees(function, 8)


def test_a_generator_uses_up_the_iterator_that_it_reads():
    def function(n):
        items = iter((n, 2, 3))
        return sum(k * k for k in items), sum(items)

    agrees(function, 5)


def test_a_run_time_loop_uses_up_its_iterator():
    def function(n):
        pairs, total = enumerate(zip(range(n), reversed(range(9)))), 0
        for i, (j, k) in pairs:
            total += i * j + k
        for _ in pairs:
            total += 1000
        return total

    agrees(function, 0, 4)


def test_each_arm_of_a_branch_finds_the_iterator_as_it_was():
    def function(n):
        items = (k * n for k in (1, 2, 3))
        total = sum(items) if n > 2 else max(items)
        for i in range(n):
            total += sum(map(abs, (i, n)))
        return total, sum(items)

    agrees(function, 1, 3)


def in_one_arm(items, n):
    if n:
        sum(items)
    return sum(items)


def in_a_loop(items, n):
    for _ in range(n):
        sum(items)


def after_a_search(items, n):
    return n in items, sum(items)


def after_a_break(items, n):
    for item in map(abs, items):
        if item == n:
            break
    return sum(items)


def behind_a_generator(items, n):
    return next(k for k in items), sum(items)


@pytest.mark.parametrize(
    "use", [in_one_arm, in_a_loop, after_a_search, after_a_break, behind_a_generator]
)
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_position_that_only_a_run_can_tell_is_refused(make, use):
    @tk.kernel
    def kernel(n):
        use(make((1, 2, 3)), n)

    with pytest.raises(tk.TileTypeError, match="how much of this iterator is used up"):
        front_end_ir(kernel, 2)


def test_misuse_is_refused():
    refused(tk.TileValueError, "used up")(lambda n: next(iter(())))
    refused(tk.TileTypeError, "not an iterator")(lambda n: next((n,)))
    refused(tk.TileValueError, "length")(lambda n: tuple(zip((n,), (n, n), strict=True)))
    refused(tk.TileTypeError, "which iterator")(lambda n: sum(iter((1,)) if n else iter((2,))))
