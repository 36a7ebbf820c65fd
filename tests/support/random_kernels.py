"""Seeded random kernels, to compare with NumPy."""

import math
import random
import re
from contextlib import contextmanager

import numpy as np

from support.program_writer import (
    EXACT_UP_TO,
    INTEGERS,
    MOST_ELEMENTS,
    MOST_TRIPS,
    Variable,
    divisors,
    fits,
)
from support.programs import DATA_BOUND, Program
from support.random_spellings import SpellingWriter

ACCUMULATORS = {"float16": "float32", "bfloat16": "float32", "int8": "int32"}
ACCUMULATORS |= {"float32": "float32", "float64": "float64", "uint8": "int32"}
ACCUMULATORS |= {"float8_e4m3fn": "float32"}
OPTIONS = [{}] * 6 + [{"occupancy": 2}, {"num_ctas": 2}, {"opt_level": 0}, {"debug": True}]


def generate(seed):
    return _Generator(random.Random(seed)).program()


class _Generator(SpellingWriter):
    def program(self):
        self.load()
        if self.tuned:
            self.mma_loop()
        self.steps(self.random.randint(0, 3 if self.tuned else 8))
        words = re.findall(r"\w+", " ".join(self.lines))
        unused = [x for x in self.variables if words.count(x.name) == 1]
        for variable in dict.fromkeys([self.variables[-1], self.pick(), *unused[1:]]):
            self.store(variable)
        trips = self.random.randint(0, MOST_TRIPS)
        return Program(self.lines, self.arrays, self.blocks, trips, self.choice(OPTIONS))

    def steps(self, count):
        kinds = [self.load, self.gather, self.cast, self.select, self.rearrange, self.scan]
        kinds += [self.arithmetic, self.reduce, self.rearrange, self.arithmetic, self.mma]
        kinds += [self.through_memory, self.look_up, self.through_bytes, self.through_bools]
        kinds += [self.reduce_all, self.insert, self.batched_mma, lambda: self.store(self.pick())]
        kinds += [self.spelling] * 8
        if self.depth < 2:
            kinds += [self.loop, self.branch, self.mma_loop]
        for _ in range(count):
            self.choice(kinds)()

    # Computation

    def through_bytes(self):
        x, dtype = self.cast(self.pick(), self.choice(INTEGERS)), self.choice(INTEGERS)
        nbytes = math.prod(x.shape) * np.dtype(x.dtype).itemsize
        size, left_over = divmod(nbytes, np.dtype(dtype).itemsize)
        if not left_over and size <= MOST_ELEMENTS:
            expression = f"tk.unpack_from_bytes(tk.pack_to_bytes({x}), tk.{dtype})"
            self.define(expression, dtype, [size], 2**64)

    def through_bools(self):
        x = self.pick()
        axes = tuple(self.random.sample(range(len(x.shape)), len(x.shape)))
        mask = f"tk.reshape(tk.permute({x} > 0, {axes}), {x.shape}) ^ ({self.partner(x)} == 1)"
        self.define(f"tk.astype({mask}, tk.{x.dtype})", x.dtype, x.shape, 1)

    def insert(self):
        x = self.pick()
        shape, index = self.part_of(x)
        part = self.like(x.dtype, shape)
        self.define(f"tk.insert({x}, {index}, {part})", x.dtype, x.shape, max(x.bound, part.bound))

    def part_of(self, x):
        """The shape and index of a part of `x`."""
        shape = tuple(self.choice(divisors(extent)[-3:]) for extent in x.shape)
        parts = [whole // part for whole, part in zip(x.shape, shape)]
        index = [self.choice([f"block % {n}", str(n - 1)]) for n in parts]
        return shape, f"({', '.join(index)},)"

    def reduce_all(self):
        """Reduce over several axes, and use the result beside the tile it came from."""
        x = self.pick()
        axes = [axis for axis in range(len(x.shape)) if self.chance(0.6)]
        least = f"tk.min({x}, {tuple(axes)}, keepdims=True)" if axes else f"tk.min({x})"
        self.define(f"tk.where({x} > 1, {least}, {x})", x.dtype, x.shape, x.bound)

    def arithmetic(self):
        x = self.pick()
        limit = math.isqrt(EXACT_UP_TO.get(x.dtype, 2**200)) // 2
        x, y = self.tame(x, limit), self.tame(self.partner(x), limit)
        forms = ["{x} + {y}", "{y} - {x}", "{x} * {y}", "{x} * {y} + {x}", "tk.maximum({x}, {y})"]
        if x.dtype in INTEGERS:
            forms += ["{x} ^ {y}", "{x} // {y}", "{x} % 5 + {y}", "({x} >> 1) & {y}"]
        else:
            forms += ["{x} * (abs({y}) + 1) / (abs({y}) + 1)", "tk.sqrt({x} * {x}) + {y}"]
        form = self.choice(forms)
        bound = 2**64 if x.dtype.startswith("u") else (x.bound + 2) * (y.bound + 2)
        self.define(form.format(x=x, y=y), x.dtype, x.shape, bound)

    def select(self):
        x = self.pick()
        y, axis = self.partner(x), self.random.randrange(len(x.shape))
        column = tuple(extent if n == axis else 1 for n, extent in enumerate(x.shape))
        places = f"tk.reshape(tk.arange({x.shape[axis]}, dtype=tk.int32), {column})"
        condition = self.choice([f"{x} > {y}", f"{places} < trips", f"{places} % 3 != block"])
        self.define(f"tk.where({condition}, {x}, {y})", x.dtype, x.shape, max(x.bound, y.bound))

    def rearrange(self):
        x = self.pick()
        rank, size, bound = len(x.shape), math.prod(x.shape), x.bound
        axis, kind = self.random.randrange(rank), self.random.randrange(5)
        doubled = tuple(extent << (n == axis) for n, extent in enumerate(x.shape))
        if kind == 0 and fits(doubled):
            y = self.like(x.dtype, x.shape)
            expression, shape, bound = f"tk.cat(({x}, {y}), {axis})", doubled, max(bound, y.bound)
        elif kind == 1 and fits((4, *x.shape)) and rank < 3:
            shape = (self.shortened(4), *x.shape)
            expression = f"tk.broadcast_to({x}, {shape})"
        elif kind == 2:
            shape, index = self.part_of(x)
            expression = f"tk.extract({x}, {index}, {shape})"
        elif kind == 3 or rank == 1:
            rows = self.choice([n for n in divisors(size) if n == 1 or fits((n, size // n))])
            shape = (rows, size // rows)
            expression = f"tk.reshape({x}, {shape})"
        else:
            axes = tuple(self.random.sample(range(rank), rank))
            expression, shape = f"tk.permute({x}, {axes})", tuple(x.shape[n] for n in axes)
        self.define(expression, x.dtype, shape, bound)

    def reduce(self):
        x = self.pick()
        axis = self.random.randrange(len(x.shape))
        extent, function = x.shape[axis], self.choice(["sum", "sum", "max", "min", "argmax"])
        x = self.with_room(x, extent) if function == "sum" else x
        keep = len(x.shape) == 1 or self.chance(0.6)
        shape = x.shape[:axis] + (1,) * keep + x.shape[axis + 1 :]
        dtype = "int32" if function == "argmax" else x.dtype
        bound = {"sum": x.bound * extent, "argmax": extent}.get(function, x.bound)
        result = self.define(f"tk.{function}({x}, {axis}, keepdims={keep})", dtype, shape, bound)
        if keep and function in ("max", "min") and self.chance(0.7):
            self.define(f"tk.where({x} == {result}, 1, {x})", x.dtype, x.shape, x.bound)

    def scan(self):
        x = self.pick()
        axis = self.random.randrange(len(x.shape))
        if math.prod(x.shape) <= 512 and self.chance(0.3):
            self.define(f"tk.sort({x}, {axis})", x.dtype, x.shape, x.bound)
            return
        x = self.with_room(x, x.shape[axis])
        expression = f"tk.cumsum({x}, {axis}, reverse={self.chance(0.3)})"
        self.define(expression, x.dtype, x.shape, x.bound * x.shape[axis])

    def matrix_extent(self):
        extents = [32, 64, 64, 64, 128, 128] if self.tuned else [2, 8, 16, 16, 32, 32, 64]
        return self.shortened(self.choice(extents))

    def product(self, a, b, accumulator):
        if a.dtype == "float32" and self.chance(0.7):
            a, b = (f"tk.astype({x}, tk.tfloat32)" for x in (a, b))
        return f"tk.mma({a}, {b}, {accumulator})"

    def mma(self):
        a = self.pick()
        if len(a.shape) != 2 or max(a.shape) > 128:
            a = self.load(None, (self.matrix_extent(), self.matrix_extent()))
        dtype = a.dtype if a.dtype in ACCUMULATORS else self.choice(list(ACCUMULATORS))
        (rows, depth), columns, wide = a.shape, self.matrix_extent(), ACCUMULATORS[dtype]
        if dtype == "float64":  # Two operands of 128 x 128 would not fit in shared memory.
            columns = min(columns, 64)
        a = self.tame(self.cast(a, dtype), 100)
        b = self.tame(self.like(dtype, (depth, columns)), 100)
        start, bound = f"tk.zeros({(rows, columns)}, tk.{wide})", a.bound * b.bound * depth
        if self.chance(0.4):
            start = self.tame(self.like(wide, (rows, columns)), 1000)
            bound += start.bound
        self.define(self.product(a, b, start), wide, (rows, columns), bound)

    def batched_mma(self):
        dtype, batch = self.choice(list(ACCUMULATORS)), self.extent(2)
        rows, depth, columns = (min(self.matrix_extent(), 32) for _ in range(3))
        a = self.load(dtype, (batch, rows, depth))
        b = self.load(dtype, (self.choice([1, batch]), depth, columns))
        wide, shape = ACCUMULATORS[dtype], (batch, rows, columns)
        product = self.product(a, b, f"tk.zeros({shape}, tk.{wide})")
        self.define(product, wide, shape, DATA_BOUND**2 * depth)

    # Control flow

    @contextmanager
    def repeated(self):
        counter = self.fresh("k")
        stop = self.choice(["trips", "trips", "3", "block % 4 + 1", "trips", self.scalar()])
        if self.chance(0.85):
            bounds = self.choice(
                [stop, stop, stop, f"1, {stop}", f"{stop} - 1, -1, -1", f"0, {stop}, 2"]
            )
            header = f"for {counter} in range({bounds}):"
        else:
            self.line(f"{counter} = -1")
            header = f"while {counter} + 1 < {stop}:"
        with self.suite(header):
            if header.startswith("while"):
                self.line(f"{counter} += 1")
            self.counters.append(counter)
            if self.chance(0.15):
                with self.suite(f"if {self.condition()}:"):
                    self.line(self.choice(["break", "continue", "break", "continue", "return"]))
            yield counter
            self.counters.pop()

    def mutable_copy(self, x, bound):
        """A variable that is hidden from `pick` until its last assignment has been written."""
        self.define(str(x), x.dtype, x.shape, bound)
        return self.variables.pop()

    def loop(self):
        x = self.with_room(self.pick(), 2 * MOST_TRIPS)
        limit = EXACT_UP_TO.get(x.dtype, 2**64) // (2 * MOST_TRIPS)
        total = self.mutable_copy(x, 2 * MOST_TRIPS * limit)
        with self.repeated():
            if self.chance(0.5):
                self.variables.append(total)
            self.steps(self.random.randint(0, 3))
            term = self.tame(self.partner(total), limit)
            self.line(f"{total} = " + self.choice([f"{total} + {term}", f"{term} - {total}"]))
        self.variables.append(total)

    def mma_loop(self):
        """A matrix product over K, or the two chained products of attention."""
        dtype = self.choice(["float16", "bfloat16"] * 3 + list(ACCUMULATORS))
        rows, depth, columns = (self.matrix_extent() for _ in range(3))
        if dtype == "float64":  # Larger operands would not fit in shared memory.
            rows, depth = min(rows, 64), min(depth, 64)
        wide, chained = ACCUMULATORS[dtype], self.chance(0.4)
        query = self.load(dtype, (rows, self.matrix_extent()), ["block", "0"]) if chained else None
        zeros = f"tk.zeros({(rows, columns)}, tk.{wide})"
        total = self.mutable_copy(Variable(zeros, wide, (rows, columns), 0), 2**23)
        with self.repeated() as counter:
            if chained:
                key = self.load(dtype, (query.shape[1], depth), ["0", counter])
                product = self.product(query, key, f"tk.zeros({(rows, depth)}, tk.{wide})")
                scores = self.define(product, wide, (rows, depth), 2**11)
                shifted = f"{scores} - tk.max({scores}, 1, keepdims=True)"
                a = self.define(f"tk.maximum({shifted}, -16)", wide, scores.shape, 16)
                a = self.cast(a, dtype)
                self.line(f"{total} = {total} * {self.choice([1, -1])}")
            else:
                a = self.load(dtype, (rows, depth), ["block", counter])
            if self.chance(0.2):  # Weights that are stored in another dtype.
                b = self.cast(self.load("int8", (depth, columns), [counter, "0"]), dtype)
            else:
                b = self.load(dtype, (depth, columns), [counter, "0"])
            if self.chance(0.25):
                self.steps(1)
            self.line(f"{total} = {self.product(a, b, total)}")
        self.variables.append(total)

    def branch(self):
        x = self.pick()
        merged = self.mutable_copy(x, EXACT_UP_TO.get(x.dtype, 2**64))
        for header in [f"if {self.condition()}:", "else:"][: self.random.randint(1, 2)]:
            with self.suite(header):
                self.steps(self.random.randint(0, 2))
                self.line(f"{merged} = {self.like(x.dtype, x.shape)}")
        self.variables.append(merged)
