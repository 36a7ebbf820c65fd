"""Random thread kernels on real numbers, complex numbers and records, in every memory space.

The same text runs in plain Python on NumPy's arrays, with a generator for each thread. Every part
of a number stays small and whole, so the two agree exactly, whichever dtypes the kernel picks.
"""

import random
import re
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tilekit import simt

NUMBERS = "? i1 u1 i2 u2 i4 u4 i8 f2 f4 f8 c8 c8 c8 c16 c16".split()
COPIED_WHOLE = ["S3", "U2", "m8[s]"]
STORAGE = ["plain", "plain", "gaps", "reversed", "offset", "field"]
COLUMNS = 3
MOST_TABLE_ITEM = 256  # Bytes. Constant memory has 64 KiB.

PRELUDE = """\
def small(x):
    return x % 7 - 3

def tame(z):
    return complex(small(z.real), small(z.imag))

def turned(z, k):
    if k % 3 == 0:
        return z.conjugate()
    if k % 3 == 1:
        return z.real
    return z * 1j

"""


def leaves(array):
    """A view of each field that is not itself a record."""
    if not array.dtype.names:
        return [array]
    return [leaf for name in array.dtype.names for leaf in leaves(array[name])]


class Array(NamedTuple):
    """A row of `COLUMNS` elements for each thread. A "table" is a constant of the kernel."""

    dtype: np.dtype
    storage: str

    def create(self, seed, rows):
        """A view with this storage, and the bytes under it."""
        numbers = np.random.default_rng(seed)
        dtype = [("pad", "u1"), ("it", self.dtype)] if self.storage == "field" else self.dtype
        columns = {"gaps": 2 * COLUMNS, "offset": COLUMNS + 1}.get(self.storage, COLUMNS)
        raw = numbers.integers(0, 256, (rows, columns * np.dtype(dtype).itemsize), np.uint8)
        whole = raw.view(dtype)
        for leaf in leaves(whole):
            real, imag = numbers.integers(0, 4, (2, *leaf.shape))
            leaf[...] = real - 1j * imag if leaf.dtype.kind == "c" else real
        windows = {"gaps": np.s_[:, ::2], "offset": np.s_[:, 1:], "reversed": np.s_[::-1, ::-1]}
        return whole[(windows | {"field": "it"}).get(self.storage, ...)], whole


class Program(NamedTuple):
    lines: list[str]
    arrays: dict[str, Array]
    dtypes: dict[str, np.dtype]
    blocks: int
    threads: int

    @property
    def parameters(self):
        return [name for name, array in self.arrays.items() if array.storage != "table"]

    @property
    def source(self):
        header = f"def program({', '.join(self.parameters)}):"
        return PRELUDE + "\n    ".join([header, "i, t = position()", *self.lines]) + "\n"

    def __str__(self):
        described = [f"# {name}: {each!r}" for name, each in (self.arrays | self.dtypes).items()]
        return "\n".join([f"# {self.blocks} blocks of {self.threads}", *described, self.source])

    def _run(self, source, scope, launch):
        rows = self.blocks * self.threads
        made = {name: each.create(n, rows) for n, (name, each) in enumerate(self.arrays.items())}
        scope |= {name: view for name, (view, _) in made.items()} | self.dtypes | {"np": np}
        exec(source, scope)
        launch(scope["program"], [made[name][0] for name in self.parameters])
        return {name: whole for name, (_, whole) in made.items()}

    def expected(self):
        running = SimpleNamespace(position=None, shared={})

        def launch(program, arguments):
            for block in range(self.blocks):
                running.shared, threads = {}, []
                for t in range(self.threads):
                    running.position = block * self.threads + t, t
                    next(thread := program(*arguments))
                    threads.append(thread)
                while threads:
                    threads = [thread for thread in threads if next(thread, False) is None]

        source = re.sub(r"\.(f\d+)", r"['\1']", self.source.replace("sync()", "yield"))
        source = source.replace("= position()", "= position(); yield")
        source = re.sub(r"(\w+) = shared\(", r"\1 = shared('\1', ", source)
        scope = {
            "position": lambda: running.position,
            "shared": lambda name, *form: running.shared.setdefault(name, np.zeros(*form)),
            "local": np.zeros,
            "get": lambda element: element.item(),  # Python's numbers do not overflow.
        }
        return self._run(source, scope, launch)

    def check(self, assemble=False):
        def launch(function, arguments):
            kernel = simt.jit(function)
            kernel[self.blocks, self.threads](*arguments)
            assert not assemble or kernel.compile(*arguments).cubin

        scope = {
            "position": lambda: (simt.grid(1), simt.threadIdx.x),
            "shared": simt.shared.array,
            "local": simt.local.array,
            "sync": simt.syncthreads,
            "get": lambda element: element,
        }
        expected, untouched = self.expected(), self._run("program = 0", {}, lambda *_: None)
        for name, actual in self._run(self.source, scope, launch).items():
            for got, wanted in zip(leaves(actual), leaves(expected[name])):
                assert (got == wanted).all(), f"{np.sum(got != wanted)} parts of {name} differ"
            for leaf in leaves(actual) + leaves(untouched[name]):
                leaf[...] = 0
            padding = actual.view(np.uint8), untouched[name].view(np.uint8)
            assert np.array_equal(*padding), f"the padding of {name} has changed"


class Place(NamedTuple):
    """Text that names an element, once each `{}` in it is an index below that extent."""

    text: str
    extents: tuple[int, ...]
    dtype: np.dtype
    writable: bool = True


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice = self.random.choice
        self.blocks, self.threads = self.choice([1, 2]), self.choice([1, 5, 32, 40])
        self.lines, self.arrays, self.dtypes, self.depth, self.count = [], {}, {}, 0, 0
        self.places, self.reals, self.complexes = [], [], []

    def program(self):
        elements = [self.record(2), self.record(1), np.dtype(self.choice(NUMBERS))]
        for dtype in [*elements, np.dtype(self.choice(["c8", "c16"])), self.choice(elements)]:
            name = self.fresh("array")
            self.arrays[name] = Array(dtype, self.choice(STORAGE))
            self.places.append(Place(f"{name}[i, {{}}]", (COLUMNS,), dtype))
        if self.chance(0.4):
            fitting = [dtype for dtype in elements if dtype.itemsize <= MOST_TABLE_ITEM]
            name, dtype = self.fresh("table"), self.choice(fitting)
            self.arrays[name] = Array(dtype, "table")
            self.places.append(Place(f"{name}[{{}}, {{}}]", (self.threads, COLUMNS), dtype, False))
        self.steps(self.random.randint(3, 7))
        self.keep_results()
        return Program(self.lines, self.arrays, self.dtypes, self.blocks, self.threads)

    def keep_results(self):
        """Store the variables that are about to go out of sight, so that none is dead code."""
        for variable in self.reals[-1:] + self.complexes[-2:]:
            self.line(f"{self.element(self.places[3])} += {variable}")

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *makers):
        return self.choice(makers)()

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def suite(self, header):
        self.line(header)
        visible = self.places[:], self.reals[:], self.complexes[:]
        self.depth += 1
        yield
        self.keep_results()
        self.depth -= 1
        self.places, self.reals, self.complexes = visible

    # Types and places

    def record(self, levels):
        def field(is_first):
            if levels > 1 and self.chance(0.3):
                return self.record(levels - 1), self.choice([(), (), (2,)])
            codes = NUMBERS if is_first else NUMBERS + COPIED_WHOLE
            return self.choice(codes), self.choice([()] * 9 + [(2,), (2, 3), (17,)])

        fields = [(self.fresh("f"), *field(not n)) for n in range(self.random.randint(1, 4))]
        dtype = np.dtype(fields, align=self.chance(0.5))
        if self.chance(0.2):  # A selection of fields has holes where the others were.
            return dtype[[name for n, name in enumerate(dtype.names) if n != 1]]
        return dtype

    def index(self, extent):
        varying = [f"(i + {self.choice([0, 1])}) % {extent}", f"-1 - t % {extent}"]
        varying += [f"int({x}) % {extent}" for x in self.reals[-1:]]
        return self.choice(varying) if self.chance(0.3) else self.random.randrange(-extent, extent)

    def element(self, place):
        return place.text.format(*map(self.index, place.extents))

    def within(self, place):
        """The place, and every place inside it."""
        found = [place]
        for name in place.dtype.names or ():
            field = place.dtype[name]
            text = place.text + self.choice([f".{name}", f"['{name}']"])
            text += f"[{', '.join('{}' for _ in field.shape)}]" if field.shape else ""
            found += self.within(
                Place(text, place.extents + field.shape, field.base, place.writable)
            )
        return found

    def find(self, wanted):
        found = [inner for place in self.places for inner in self.within(place) if wanted(inner)]
        return self.choice(found)

    def like(self, place):
        return self.find(lambda other: other.dtype == place.dtype)

    # Expressions, whose parts are at most 3 in magnitude

    def real(self, depth=2):
        if depth and self.chance(0.7):
            x, y, z = (lambda f=f: f(depth - 1) for f in (self.real, self.real, self.complex))
            return self.pick(
                lambda: f"small({x()} {self.choice('+-*')} {y()})",
                lambda: f"{self.choice(['min', 'max'])}({x()}, {y()})",
                lambda: f"{z()}.{self.choice(['real', 'imag'])}",
                lambda: f"({x()} if {self.condition(depth - 1)} else {y()})",
                lambda: f"small(round(abs({z()}) ** 2))",
            )
        if self.reals and self.chance(0.4):
            return self.choice(self.reals)
        place = self.find(lambda place: place.dtype.kind in "biufc")
        loaded = f"get({self.element(place)})"
        forms = {"c": "small({}.imag)", "f": "small({})"}
        return forms.get(place.dtype.kind, "small(int({}))").format(loaded)

    def complex(self, depth=2):
        if depth and self.chance(0.75):
            z, x = (lambda f=f: f(depth - 1) for f in (self.complex, self.real))
            either = self.choice([z, z, x])
            return self.pick(
                lambda: f"tame({z()} {self.choice('+-**')} {either()})",
                lambda: f"tame({either()} {self.choice('+-**')} {z()})",
                lambda: f"tame({z()} * 4 / {self.choice(['2', '1j', '(1 + 1j)', '(-2 + 2j)'])})",
                lambda: f"tame({z()} ** {self.choice(['2', '3', '(t % 3)'])})",
                lambda: f"complex({x()}, {x()})",
                lambda: f"(-{z()}).conjugate()",
                lambda: f"complex(turned({z()}, i))",
                lambda: f"({z()} if {self.condition(depth - 1)} else {z()})",
                lambda: f"({z()}, {z()}, 1j)[{self.index(3)}]",
                lambda: f"complex(np.complex64({z()}))",
            )
        if self.complexes and self.chance(0.5):
            return self.choice(self.complexes)
        return f"tame(get({self.element(self.find(lambda place: place.dtype.kind == 'c'))}))"

    def condition(self, depth=1):
        place = self.find(lambda place: not place.dtype.names)
        return self.pick(
            lambda: f"{self.real(depth)} {self.choice(['<', '>=', '=='])} {self.real(0)}",
            lambda: f"{self.complex(depth)} {self.choice(['==', '!='])} {self.complex(0)}",
            lambda: f"{self.element(place)} == {self.element(self.like(place))}",
            lambda: f"not {self.complex(0)}",
            lambda: f"(i + {self.choice([0, 1])}) % 3",
        )

    def value(self, dtype):
        """Something to store in an element of `dtype`."""
        if dtype.kind == "c":
            return self.pick(self.complex, self.complex, self.real)
        if dtype.kind in "biuf":
            return f"abs({self.real()})" if dtype.kind == "u" else self.real()
        return self.element(self.find(lambda place: place.dtype == dtype))

    # Statements

    def steps(self, count):
        for _ in range(count):
            kinds = [self.define, self.store, self.store, self.copy, self.refer, self.update]
            kinds += [self.branch, self.loop, self.in_local] * (self.depth < 2)
            self.pick(*kinds, *[self.in_shared] * (not self.depth))

    def define(self):
        value, variables = self.choice([(self.real, self.reals), (self.complex, self.complexes)])
        text = value()
        if variables and self.chance(0.5):
            self.line(f"{self.choice(variables)} = {text}")
        else:
            variables.append(self.fresh("v"))
            self.line(f"{variables[-1]} = {text}")

    def store(self):
        place = self.find(lambda place: place.writable and not place.dtype.names)
        self.line(f"{self.element(place)} = {self.value(place.dtype)}")

    def update(self):
        place = self.find(lambda place: place.writable and place.dtype.kind == "c")
        self.line(f"{self.element(place)} {self.choice('+-')}= {self.complex(1)}")

    def copy(self):
        place = self.find(
            lambda place: place.writable and place.dtype.names and not place.text.isidentifier()
        )
        fields = [place.dtype[name] for name in place.dtype.names]
        if all(field.kind in "biufc" for field in fields) and self.chance(0.4):
            source = f"({''.join(f'{self.value(field)}, ' for field in fields)})"
        else:
            source = self.element(self.like(place))
        self.line(f"{self.element(place)} = {source}")

    def refer(self):
        """A variable that refers to a record, which may lie in one space or in another."""
        first = self.find(lambda place: place.dtype.names)
        second, name = self.choice([first, self.like(first)]), self.fresh("v")
        text = f"{self.element(first)} if {self.condition(0)} else {self.element(second)}"
        self.line(f"{name} = {self.choice([text, self.element(first)])}")
        self.places.append(Place(name, (), first.dtype, first.writable and second.writable))

    def branch(self):
        for header in [f"if {self.condition()}:", "else:"][: self.random.randint(1, 2)]:
            with self.suite(header):
                self.steps(self.random.randint(1, 2))

    def loop(self):
        with self.suite(f"for _ in range({self.choice(['2', 'i % 4', 't % 2 + 1'])}):"):
            self.steps(self.random.randint(1, 2))
            if self.complexes:
                z = self.choice(self.complexes)
                self.line(f"{z} = tame({z} * {self.complex(0)} + 1)")

    def declared(self, space, extent):
        source, name, dtype = self.find(lambda place: True), self.fresh("v"), self.fresh("dtype")
        self.dtypes[dtype] = source.dtype
        self.line(f"{name} = {space}({extent}, {dtype})")
        return name, source

    def in_local(self):
        name, source = self.declared("local", 2)
        self.line(f"{name}[0] = {self.element(source)}; {name}[1] = {self.element(source)}")
        self.places.append(Place(f"{name}[{{}}]", (2,), source.dtype))

    def in_shared(self):
        name, source = self.declared("shared", self.threads)
        self.line(f"{name}[t] = {self.element(source)}; sync()")
        self.places.append(Place(f"{name}[{{}}]", (self.threads,), source.dtype, False))


def generate(seed):
    return Writer(seed).program()
