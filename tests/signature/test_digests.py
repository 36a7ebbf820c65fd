import collections
import dataclasses
import enum
import functools
import threading
import types

import numpy as np
import pytest

import tilekit as tk
from tilekit.signature.digests import digest_of


class Gain:
    def __init__(self, factor):
        self.factor, self.lock, self.itself = factor, threading.Lock(), self

    def apply(self, tile):
        return tile * self.factor


class Slotted:
    __slots__ = ("factor",)

    def __init__(self, factor):
        self.factor = factor


def holding(value):
    return lambda tile: value


def module_with(**attributes):
    vars(module := types.ModuleType("settings")).update(attributes)
    return module


MAKERS = {
    "method": lambda n: Gain(n).apply,
    "slot": lambda n: holding(Slotted(n)),
    "partial": lambda n: functools.update_wrapper(functools.partial(max, n), max),
    "keyword": lambda n: holding(functools.partial(round, ndigits=n)),
    "global": lambda n: eval("lambda: [N for _ in 'a']", {"N": n}),
    "helper": lambda n: eval("lambda: f()", {"f": tk.function(eval("lambda: N", {"N": n}))}),
    "module": lambda n: eval("lambda: m.inner.N", {"m": module_with(inner=module_with(N=n))}),
    "inherited": lambda n: holding(type("Child", (type("Base", (), {"n": n}),), {})()),
    "property": lambda n: type("Holder", (), {"n": property(holding(n))}),
    "call": lambda n: holding(type("Holder", (), {"__call__": holding(n)})()),
    "dataclass": lambda n: dataclasses.make_dataclass("D", ["a"], namespace={"f": holding(n)}),
    "named tuple": lambda n: holding(collections.namedtuple("Pair", "a b")(1, n)),
    "enum": lambda n: holding(enum.Enum("Level", {"LOW": 0, "HIGH": n})),
    "array": lambda n: holding(np.insert(np.zeros(5000), 2500, n)),
    "dtype": lambda n: holding([tk.int8, tk.int16][n % 2]),
    "mode": lambda n: holding(list(tk.PaddingMode)[n % 2]),
    "built-in method": lambda n: {"n": n}.get,
    "range": lambda n: holding(range(n)),
    "cached": lambda n: functools.cache(holding(n)),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_digest_follows_all_that_a_function_can_read(kind):
    first, same, other = (digest_of(MAKERS[kind](n)) for n in (2, 2, 3))
    assert first == same != other


def test_a_global_that_only_shares_its_name_with_an_attribute_does_not_count():
    assert len({digest_of(eval("lambda tile: tile.shape", {"shape": n})) for n in (2, 3)}) == 1


def test_a_digest_by_source_is_the_same_in_every_python_and_every_release():
    point = collections.namedtuple("Point", "x y")(1, 2.5)
    value = Gain([point, tk.add, tk.float32, tk.PaddingMode.ZERO, {"size": Slotted(4)}])
    del value.lock
    assert digest_of(value.apply, by_source=True).startswith("ece208f9ade47cec")
