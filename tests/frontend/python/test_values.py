"""Tuples, lists, dicts, strings, dataclasses and enums."""

import dataclasses
import enum
import functools
import math
import types
from typing import NamedTuple

import numpy as np

import tilekit as tk
from support.tracing import agrees, refused, results


def test_tuples_and_lists():
    def function(n):
        items = (n, *[1, 2], n + 1) + (0,) * 2
        head, *middle, (left, right) = (*items, (n, 9))
        return items[::-2], items[-3], len(items), head, middle, left, right, math.prod(items[:4])

    agrees(function, 6)


def test_containers_compare_item_by_item():
    def function(a, b):
        nested = ((a, 1), b) == ((2, 1), 3)
        return nested, (a,) != (a, b), a in (1, b), (a, b) not in [(2, 3)], a in {2, 5}, [a] == (a,)

    agrees(function, (2, 3), (3, 3))


def test_a_set_is_a_display_of_constants():
    def function(n):
        few, many = {1, 2}, {2, 3, 5, 7}
        return n in few, n in many, len(many), n in {*(4, 5)}

    agrees(function, 2, 5)
    refused(tk.TileTypeError, "display of constants")(lambda n: {n, 1})
    refused(tk.TileTypeError, "display of constants")(lambda n: {i for i in (1, n) if True})


def test_functions_ranges_and_f_strings_have_pythons_types():
    def function(n):
        values = lambda: n, range(n), f"{n}"
        kinds = types.FunctionType, range, str
        return [(isinstance(v, kind), type(v) is kind) for v in values for kind in kinds]

    agrees(function, 3)


def test_dicts():
    def function(n):
        table = {"a": n, 2: n * 2} | dict(b=3)
        if n > 1:
            table = {**table, "a": -n}
        total = 0
        for key, value in table.items():
            total += value * len(str(key))
        return table["a"], table.get("z", 4), "b" in table, total, table == {**table, 2: 4}

    agrees(function, 1, 2)


def test_containers_are_read_only_and_indexed_by_constants():
    refused(tk.TileTypeError, "known at compile time")(lambda n: (1, 2)[n])
    refused(tk.TileTypeError, "has no item 5")(lambda n: (1, n)[5])
    refused(tk.TileTypeError, "has no item 'b'")(lambda n: {"a": n}["b"])
    refused(tk.TileTypeError, "read-only")(lambda n: [n].append(1))
    refused(tk.TileTypeError, "`<` does not apply")(lambda n: (n,) < (2,))
    refused(tk.TileTypeError, "only scalars")(lambda n: tk.ones((2,), tk.int32) in (1, 2))
    refused(tk.TileTypeError, "only with None")(lambda n: n is n)

    @refused(tk.TileTypeError, "cannot be changed")
    def _(n):
        items = [n]
        items += [1]

    @refused(tk.TileTypeError, "cannot assign to an item")
    def _(n):
        [n][0] = 1

    @refused(tk.TileValueError, "cannot unpack 3 values into 2")
    def _(n):
        a, b = (n,) * 3


def test_strings_fold():
    name = "tile"
    agrees(lambda: (f"{name}-{4:02}" == "tile-04", "-".join(name.upper()) == "T-I-L-E"))
    agrees(lambda: ("%d" % len(name) == "4", name[1:] < "z", "il" in name))  # noqa: UP031


def test_f_string_syntax(capfd):
    @tk.kernel
    def show(n):
        label = f"{n=} {n + 1 = :>3}"
        print(label + f"|{n:}|", ", ".join(f"{k}" for k in (n, 2)))

    show[1](5)
    assert capfd.readouterr().out == "n=5 n + 1 =   6|5| 5, 2\n"
    refused(tk.TileSyntaxError, "!r, !s, !a")(lambda n: f"{n!r}")
    refused(tk.TileSyntaxError, "!r, !s, !a")(lambda n: f"{n=!s}")
    refused(tk.TileSyntaxError, "must be a literal string")(lambda n: f"{n:{n}}")
    refused(tk.TileSyntaxError, "must be a literal string")(lambda n: f"{n:{4}d}")


@dataclasses.dataclass(frozen=True, slots=True)
class Vector:
    x: int
    y: int = 1
    tags: tuple = dataclasses.field(default_factory=tuple)
    SCALE = 10

    @property
    def norm(self):
        return abs(self.x) + abs(self.y)

    @classmethod
    def diagonal(cls, k):
        return cls(k, y=k * cls.SCALE)

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, k):
        return Vector(k * self.x, k * self.y)

    def __getitem__(self, axis):
        return self.y if axis else self.x

    def __call__(self, k):
        return self.x * k


def test_dataclasses():
    def function(n):
        v = Vector(n)
        for i in range(n):
            v += i * Vector.diagonal(2)
        if n > 2:
            v = dataclasses.replace(v, x=-v.x)
        return v.norm, v[n % 2], v(3), v == Vector(1, 1), len(v.tags), isinstance(v, Vector)

    agrees(function, 1, 4)


def test_a_dataclass_may_define_equality():
    @dataclasses.dataclass(frozen=True)
    class Parity:
        n: int

        def __eq__(self, other):
            return self.n % 2 == other.n % 2

    agrees(lambda n: (Parity(n) != Parity(1), Parity(n) in (Parity(5),)), 2, 3)


def test_an_operator_may_decline():
    @dataclasses.dataclass(frozen=True)
    class Metres:
        n: int

        def __add__(self, other):
            return Metres(self.n + other.n) if isinstance(other, Metres) else NotImplemented

        def __eq__(self, other):
            return self.n == other.n if isinstance(other, Metres) else NotImplemented

    @dataclasses.dataclass(frozen=True)
    class Offset:
        n: int

        def __radd__(self, other):
            return Metres(other.n + 100 * self.n)

    def function(n):
        length = Metres(n)
        return (length + Offset(2)).n, length == n, length != Offset(n), length in (1, Metres(3))

    agrees(function, 3, 4)
    refused(tk.TileTypeError, r"`\+` does not apply to .* Metres and 1")(lambda n: Metres(n) + 1)


def test_built_in_functions_and_augmented_assignment_reach_special_methods():
    @dataclasses.dataclass(frozen=True)
    class Box:
        n: int

        def __abs__(self):
            return self.n + 1

        def __rdivmod__(self, other):
            return other, self.n

        def __pow__(self, other):
            return self.n * other

        def __add__(self, other):
            return Box(0)

        def __iadd__(self, other):
            return Box(self.n + other)

    def function(n):
        box = Box(n)
        box += 5
        return abs(box), divmod(2, box), pow(box, 3), (box + 5).n

    agrees(function, 3)


def test_dataclasses_have_an_order():
    @dataclasses.dataclass(frozen=True, order=True)
    class Version:
        major: int
        label: str = dataclasses.field(compare=False)
        minor: int

    @functools.total_ordering
    @dataclasses.dataclass(frozen=True)
    class Rank:
        n: int

        def __lt__(self, other):
            return self.n > other.n

    def function(a, b):
        x, y = Version(a, "x", b), Version(2, "y", 5)
        return x < y, x <= y, x > y, x >= y, y <= y, Version(2, "", b) < y, Rank(a) >= Rank(2)

    agrees(function, (1, 9), (2, 4), (2, 5), (2, 6), (3, 0))
    refused(tk.TileTypeError, "`<` does not apply")(lambda n: Vector(n) < Vector(1))


def test_a_named_tuple_may_define_operators():
    class Point(NamedTuple):
        x: int
        y: int

        def __sub__(self, other):
            return Point(self.x - other.x, self.y - other.y)

        def __eq__(self, other):
            return self.x == other.x

        def __bool__(self):
            return self.y > 0

    def function(n):
        point = Point(n, 1) - Point(1, n)
        return point, point == Point(2, 9), 1 if point else 0

    agrees(function, 0, 3)


def test_methods_of_built_in_types_may_be_unbound(capfd):
    agrees(lambda n: (dict.get({"a": n}, "a"), dict.get({}, "b", 7), len(str.upper("ab"))), 3)
    results(lambda n: print(str.join("-", ("a", f"{n}")), f"<{n}>".join("xy")) or 0, 3)
    assert capfd.readouterr().out == "a-3 x<3>y\n"
    refused(tk.TileTypeError, r"dict.get\(\) does not apply to 1")(lambda n: dict.get(1, n))


def test_a_number_takes_new_axes():
    def function(n):
        number = 7
        return number[None, None].shape, number[()]

    assert results(function, 0) == [1, 1, 7]


def test_named_tuples():
    class Span(NamedTuple):
        start: int
        stop: int = 8

        @property
        def size(self):
            return self.stop - self.start

    def function(n):
        span = Span(n) if n < 8 else Span(stop=n, start=0)
        return span.size, span._replace(start=1).size, *span

    agrees(function, 3, 11)


def test_unsupported_classes_are_refused():
    mutable = dataclasses.make_dataclass("Mutable", ["x"])
    bare = dataclasses.make_dataclass("Bare", ["x"], frozen=True, init=False)
    refused(tk.TileTypeError, "Mutable: it is not frozen")(lambda n: mutable(n))
    refused(tk.TileTypeError, "did not write its __init__")(lambda n: bare(n))
    refused(tk.TileTypeError, "no field `z`")(lambda n: dataclasses.replace(Vector(n), z=1))
    refused(tk.TileTypeError, "Vector.*missing")(lambda n: Vector())
    refused(tk.TileTypeError, "has no attribute `z`")(lambda n: Vector(n).z)
    refused(tk.TileTypeError, "cannot call object")(lambda n: object())


class Mode(enum.Enum):
    FAST = "fast"
    EXACT = "exact"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


def test_enums():
    def function(n):
        mode = Mode("fast")
        checks = mode is Mode.FAST, mode != Mode["EXACT"], mode.name == "FAST", len(tuple(Mode))
        return checks, Level.LOW < Level.HIGH, n + Level.HIGH, n in (Level.LOW, Level.HIGH)

    agrees(function, 5, 2)
    refused(tk.TileValueError, "no member")(lambda n: Mode("slow"))
    refused(tk.TileTypeError, "known at compile time")(lambda n: Level(n))


def test_dtypes_compare_with_anything():
    def function(n):
        return n.dtype == np.int32, n.dtype in (None, "x", tk.int32), n.dtype != tk.int32

    assert results(function, 1) == [1, 1, 0]


def test_pure_host_functions_fold_on_constants():
    size = 12
    agrees(lambda: (math.gcd(size, 18), size.bit_length(), round(size / 5), sorted((size, 1))))
    refused(tk.TileTypeError, r"gcd\(\) needs compile-time constants")(lambda n: math.gcd(n, 2))
