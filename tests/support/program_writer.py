"""Writes the variables and memory accesses of a random kernel.

Floats hold only whole numbers that their dtype represents, so results agree exactly with NumPy's,
in whatever order sums are taken. To keep it so, each variable carries a bound on its magnitude.
"""

import math
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from support.programs import DATA_BOUND, Array
from tilekit.ir.shapes import padded_shape

EXACT_UP_TO = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**30}
INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64"]
DTYPES = [*EXACT_UP_TO, *INTEGERS, "float16", "float32", "int32"]
EXACT_UP_TO["float8_e4m3fn"] = 2**4  # Only `mma` meets it.
STORAGE = ["plain"] * 5 + ["transposed", "gaps", "offset", "padded", "reversed"]
MOST_ELEMENTS, MOST_TRIPS = 2**13, 6


def fits(shape):
    return math.prod(padded_shape(shape)) <= MOST_ELEMENTS


def divisors(number):
    return [n for n in range(1, number + 1) if number % n == 0]


class Variable(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    bound: int

    def __str__(self):
        return self.name


class ProgramWriter:
    def __init__(self, random):
        self.random, self.choice = random, random.choice
        self.blocks = self.choice([1, 2, 3, 4, 7])
        self.tuned = self.chance(0.4)  # Aligned arrays and large products, as the fast paths need.
        self.oddness = self.choice([0, 0.3, 0.7])  # How often an extent is not a power of two.
        self.lines, self.arrays, self.variables, self.counters = [], {}, [], []
        self.depth = self.count = 0

    # Lines and variables

    def chance(self, probability):
        return self.random.random() < probability

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def define(self, expression, dtype, shape, bound):
        if dtype in INTEGERS and bound > np.iinfo(dtype).max:
            bound = 2**64  # It may have wrapped.
        variable = Variable(self.fresh("v"), dtype, tuple(shape), bound)
        self.line(f"{variable} = {expression}")
        self.variables.append(variable)
        return variable

    @contextmanager
    def suite(self, header):
        self.line(header)
        visible = len(self.variables)
        self.depth += 1
        yield
        self.depth -= 1
        del self.variables[visible:]

    def pick(self):
        x = self.variables[-1] if self.chance(0.6) else self.choice(self.variables)
        return x if x.dtype in DTYPES else self.cast(x, "float16")

    def cast(self, x=None, dtype=None):
        x, dtype = x or self.pick(), dtype or self.choice(DTYPES)
        if x.dtype == dtype:
            return x
        x = self.tame(x, EXACT_UP_TO.get(dtype, 2**64))
        bound = 2**64 if dtype.startswith("u") else x.bound
        return self.define(f"tk.astype({x}, tk.{dtype})", dtype, x.shape, bound)

    def tame(self, x, limit):
        """`x`, or a function of it whose magnitude is at most `limit`, or else at most 3."""
        if x.bound <= max(limit, DATA_BOUND):
            return x
        low_bits = f"tk.astype({x}, tk.int32) & 3"
        return self.define(f"tk.astype({low_bits}, tk.{x.dtype})", x.dtype, x.shape, DATA_BOUND)

    def with_room(self, x, factor):
        """A variable that may grow by `factor` and stay exact."""
        if x.dtype in INTEGERS:
            return x
        if DATA_BOUND * factor > EXACT_UP_TO[x.dtype]:
            x = self.cast(x, "float32")
        return self.tame(x, EXACT_UP_TO[x.dtype] // factor)

    def shortened(self, extent):
        """A power of two, or now and then an extent that pads to it."""
        if not self.chance(self.oddness):
            return extent
        step = self.choice([8, 16, 16, 32] if self.tuned else [1, 1, 4, 16])
        return self.choice(range(extent - step, extent // 2, -step) or [extent])

    def extent(self, most_bits):
        return self.shortened(2 ** self.random.randint(0, most_bits))

    def shape(self, rank=None):
        rank = rank or self.choice([1, 1, 2, 2, 2, 2, 3, 3, 4])
        while True:
            shape = tuple(self.extent(12 // rank + 1) for _ in range(rank))
            if fits(shape):
                return shape

    def like(self, dtype, shape):
        """A variable of this type: an old one, rearranged and converted, or else a new one."""
        size = math.prod(shape)
        fitting = [x for x in self.variables if math.prod(x.shape) == size]
        if not fitting or self.chance(0.3):
            return self.load(dtype, shape)
        x = self.choice(fitting[-3:])
        if x.shape != shape:
            x = self.define(f"tk.reshape({x}, {shape})", x.dtype, shape, x.bound)
        return self.cast(x, dtype)

    def partner(self, x):
        """A variable that broadcasts to `x`."""
        shape = tuple(1 if self.chance(0.25) else extent for extent in x.shape)
        return self.like(x.dtype, shape)

    def scalar(self):
        """An expression from 0 to 3 that depends on the data."""
        x = self.choice([x for x in self.variables if x.dtype in DTYPES])
        return f"(tk.astype(tk.max({x}), tk.int32) & 3)"

    def condition(self):
        number = self.choice(["block", "trips", *self.counters, self.scalar()])
        return self.choice([f"{number} % 2 == 0", f"{number} > 1", f"{number} + block < 3"])

    # Memory

    def array(self, dtype, shape, tiles):
        """An array of about `tiles` tiles along each axis, often with ragged edges."""
        extents = [extent * count for extent, count in zip(shape, tiles)]
        if self.chance(0.5):
            cuts = [0, 16] if self.tuned else [0, 1, 3, 8, 16]
            extents = [max(1, n - self.choice(cuts)) for n in extents]
        storage = self.choice(["plain", "padded", "transposed"] if self.tuned else STORAGE)
        name = self.fresh("array")
        self.arrays[name] = Array(dtype, tuple(extents), storage)
        return name

    def load(self, dtype=None, shape=None, index=None):
        dtype, shape = dtype or self.choice(DTYPES), shape or self.shape()
        index = index or [self.choice(["0", "block", *self.counters]) for _ in shape]
        if self.variables and self.chance(0.05):
            index[0] = self.scalar()
        tiles = [{"0": 1, "block": self.blocks}.get(entry, MOST_TRIPS) for entry in index]
        order = list(range(len(shape)))
        if self.chance(0.25):
            self.random.shuffle(order)
        inverse = np.argsort(order)
        array = self.array(dtype, [shape[n] for n in inverse], [tiles[n] for n in inverse])
        options = f"order={tuple(order)}, padding_mode=tk.PaddingMode.ZERO"
        expression = f"tk.load({array}, ({', '.join(index)},), {shape}, {options})"
        return self.define(expression, dtype, shape, DATA_BOUND)

    def own_tile(self, x):
        """An array with a tile like `x` for each block, and the index of this block's."""
        axis = self.random.randrange(len(x.shape))
        tiles = [self.blocks if n == axis else 1 for n in range(len(x.shape))]
        index = ", ".join("block" if n == axis else "0" for n in range(len(x.shape)))
        return self.array(x.dtype, x.shape, tiles), f"({index},)"

    def store(self, x):
        if self.chance(0.75):
            array, index = self.own_tile(x)
            self.line(f"tk.store({array}, {index}, {x})")
            return
        size = math.prod(x.shape)
        array = self.array(x.dtype, [size], [self.blocks])
        shuffle = f" * 8209 % {size}"  # A prime above any size, so that no place repeats.
        places = f"tk.arange({size}, dtype=tk.int32){self.choice(['', shuffle])}"
        places = f"tk.reshape({places}, {x.shape})"
        if x.dtype in ("int32", "int64", "uint32") and self.chance(0.7):
            self.line(f"tk.atomic_add({array}, {places} // 2, {x})")
        elif x.dtype in EXACT_UP_TO and not self.counters and self.chance(0.5):
            addend = self.tame(x, EXACT_UP_TO[x.dtype] - DATA_BOUND)
            self.line(f"tk.atomic_add({array}, {places} + block * {size}, {addend})")
        else:
            self.line(f"tk.scatter({array}, {places} + block * {size}, {x})")

    def through_memory(self):
        x = self.pick()
        array, index = self.own_tile(x)
        self.line(f"tk.store({array}, {index}, {x})")
        order = tuple(reversed(range(len(x.shape))))
        options = f"order={order}, padding_mode=tk.PaddingMode.ZERO"
        expression = f"tk.load({array}, {index}[::-1], {x.shape[::-1]}, {options})"
        self.define(expression, x.dtype, x.shape[::-1], max(x.bound, DATA_BOUND))

    def gather(self):
        dtype, shape = self.choice(DTYPES), self.shape(self.choice([1, 2]))
        indices = []
        for axis, extent in enumerate(shape):
            start = self.choice(["0", "1", "-2", f"block * {extent}", "trips"])
            places = f"tk.arange({extent}, dtype=tk.int32) * {self.choice([1, 1, 2])} + {start}"
            column = tuple(extent if n == axis else 1 for n in range(len(shape)))
            indices.append(f"tk.reshape({places}, {column})")
        array = self.array(dtype, shape, [2] * len(shape))
        expression = f"tk.gather({array}, ({', '.join(indices)},), padding_value=1)"
        self.define(expression, dtype, shape, DATA_BOUND)

    def look_up(self):
        """Gather at places that the data gives."""
        x, dtype = self.pick(), self.choice(DTYPES)
        array = self.array(dtype, [32], [1])
        expression = f"tk.gather({array}, (tk.astype({x}, tk.int32) & 31,), padding_value=2)"
        self.define(expression, dtype, x.shape, DATA_BOUND)
