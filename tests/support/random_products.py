"""Seeded random loops of matrix products, whose operands arrive in every way that passes know."""

import random
from contextlib import contextmanager, nullcontext

from support.program_writer import MOST_ELEMENTS, MOST_TRIPS, ProgramWriter, Variable
from support.programs import DATA_BOUND, Array, Program
from support.random_kernels import ACCUMULATORS, OPTIONS

DTYPES = ["float16", "bfloat16"] * 3 + ["float8_e4m3fn"] + list(ACCUMULATORS)
STORED_DTYPES = ["int8", "uint8", "float16", "float32", "int32", "int64", "float8_e4m3fn"]
HINTS = [{"num_worker_warps": 4}, {"num_worker_warps": 8}, {"occupancy": 2}]
SUM_BOUND = 2**23


def generate(seed):
    generator = _Generator(random.Random(seed))
    special = {5: generator.attention_program, 7: generator.plain_program}
    special[1] = generator.paged_program if seed % 16 == 1 else generator.residual_program
    return special[seed % 8]() if seed % 8 in special else generator.program(seed % 16 == 3)


def span(extent, start):
    return f"(tk.arange({extent}, dtype=tk.int32) + {start})"


class _Generator(ProgramWriter):
    is_paged = is_textbook = False

    def program(self, is_tall):
        self.tuned, self.dtype = self.chance(0.9), self.choice(DTYPES)
        # The most elaborate schedules need a kernel with no oddity, which chance seldom writes.
        self.is_textbook = self.chance(0.25)
        if self.is_textbook:
            self.tuned, self.dtype = True, self.choice(["float16", "bfloat16", "float8_e4m3fn"])
        self.wide, self.sums, self.advancing = ACCUMULATORS[self.dtype], [], []
        extents = self.choice(
            [[64, 128], [32, 64], [32, 64, 128], [16, 64, 256], [1, 2, 8, 16, 64]]
        )
        # Two of the largest operands must fit in shared memory.
        longest = {"float64": 64, "float32": 128}.get(self.dtype, 256 if "8" in self.dtype else 128)
        extents = [n for n in extents if n <= longest]
        self.rows = self.choice([n for n in (64, 128, 128) if n <= longest] + extents[:2])
        self.rows = self.shortened(self.rows)
        self.extents = [self.shortened(self.choice(extents)) for _ in range(3)]
        self.widths = self.extents  # Of the sums.
        if longest >= 128 and self.chance(0.1):  # Enough work for blocks to be paired.
            self.rows, self.extents, self.widths = 128, [128], [128]
        elif longest >= 128 and self.dtype != "float32" and self.chance(0.12):
            # Sums that fill the registers, and so run in halves or in parts.
            self.rows, self.extents, self.widths = self.choice([128, 256]), [32, 64], [128, 256]
        self.places = ["0", "block"]  # The tile indices that stay the same throughout a loop.
        self.indirect = self.choice([0, 0.1, 0.5])  # The chance of a gather, and of a conversion.
        self.unusual = self.choice([0, 0.03, 0.1])  # The chance of an interruption at each step.
        if self.is_textbook:
            self.rows, self.indirect = 128, 0
            self.extents, self.widths = [64, 128], [64, 128, 256 if self.chance(0.5) else 64]
        if is_tall:  # For three warpgroups, which must give way if the last would have had work.
            self.rows, self.extents, self.widths = self.choice([136, 192]), [32, 64], [32, 64]
        with self.rounds() if self.chance(0.4) else nullcontext():
            for _ in range(self.choice([1] if self.is_textbook else [1, 1, 1, 2])):
                self.loop()
        trips = self.choice([0, 1, 2, 3, 5, MOST_TRIPS, MOST_TRIPS])
        return Program(self.lines, self.arrays, self.blocks, trips, self.choice(OPTIONS + HINTS))

    def plain_program(self):
        """One sum along the depth of two arrays, which may end before the loop does or after it."""
        self.tuned, self.dtype = True, self.choice(DTYPES[:7] + ["int8", "float32"])
        self.wide, self.rows = ACCUMULATORS[self.dtype], self.choice([64, 128])
        self.widths, self.places = [32, 64, 128], ["0", "block"]
        depth = self.choice([16, 32, 32, 64])
        with self.rounds() if self.chance(0.3) else nullcontext():
            total, counter = self.start_sum(), self.fresh("k")
            with self.suite(f"for {counter} in range({self.choice(['trips', 'trips + block'])}):"):
                self.counters.append(counter)
                a = self.load(self.dtype, (self.rows, depth), [self.choice(self.places), counter])
                b = self.load(self.dtype, (depth, total.shape[1]), [counter, "0"])
                if self.dtype == "float32":
                    a, b = (f"tk.astype({x}, tk.tfloat32)" for x in (a, b))
                self.line(f"{total} = tk.mma({a}, {b}, {total})")
                self.counters.pop()
            self.write(total)
        trips = self.random.randrange(MOST_TRIPS + 1)
        return Program(self.lines, self.arrays, self.blocks, trips, self.choice(OPTIONS + HINTS))

    def residual_program(self):
        """A sum to which tiles are added before or after the loop, or that is added in place."""
        self.tuned, self.dtype = True, self.choice(DTYPES[:7])
        self.wide, self.rows = "float32", self.choice([64, 128, 128, 192])
        self.widths, self.places = [32, 64, 96, 128, 256], ["0", "block"]
        self.extents, self.advancing, self.indirect, self.unusual = [32, 64], [], 0, 0
        with self.rounds() if self.chance(0.3) else nullcontext():
            self.sums = [total := self.start_sum()]
            early = [self.load(self.dtype, total.shape) for _ in range(self.chance(0.3))]
            for _ in range(self.choice([1, 1, 2])):
                with self.repeated():
                    self.add_product(total)
                for _ in range(self.choice([0, 1, 1, 2])):
                    with self.suite("if block % 2:") if self.chance(0.2) else nullcontext():
                        x = self.load(self.choice([self.dtype, "float32", "int8"]), total.shape)
                        self.line(f"{total} = {total} + tk.astype({x}, tk.float32)")
            for x in early:
                self.line(f"{total} = {total} - tk.astype({x}, tk.float32)")
            if self.chance(0.4):
                array, index = self.own_tile(total)
                options = "order=(0, 1), padding_mode=tk.PaddingMode.ZERO"
                self.line(f"old = tk.load({array}, {index}, {total.shape}, {options})")
                self.line(f"tk.store({array}, {index}, {self.choice([total, f'{total} + old'])})")
                self.line(f"{total} = {total} - old")
            self.write(total if self.chance(0.6) else self.narrowed(total, self.dtype))
        trips = self.random.randrange(MOST_TRIPS + 1)
        return Program(self.lines, self.arrays, self.blocks, trips, self.choice(OPTIONS + HINTS))

    def paged_program(self):
        """Attention whose operands are mostly gathered, some through tables."""
        return self.attention_program(is_paged=True)

    def attention_program(self, is_paged=False):
        """A running softmax, or products that add to memory in each step, on tall or wide tiles."""
        self.tuned, self.dtype, self.wide = True, self.choice(["float16", "bfloat16"]), "float32"
        self.rows, self.is_textbook = self.choice([16, 64, 128, 128, 144, 160, 192, 192]), True
        self.extents, self.places, self.advancing = [32, 64], ["0", "block"], []
        self.widths = [64, 96, 128] if self.rows > 128 else [64, 128, 256]
        self.indirect, self.unusual = self.choice([0, 0, 0, 0.1]), self.choice([0, 0, 0.03])
        if is_paged:
            self.rows, self.widths, self.indirect = self.choice([16, 128, 128, 128]), [64, 128], 0.7
        elif self.rows <= 128 and self.chance(0.2):  # A whole panel of a slot is then padding.
            self.extents, self.widths = [64, self.choice([144, 192])], [160, 192]
        self.is_paged = is_paged
        with self.rounds() if self.chance(0.3) else nullcontext():
            self.sums = [total := self.start_sum()]
            self.fetch(self.dtype, (self.rows, self.choice(self.extents)))
            peak, row_sum = (
                Variable(self.fresh("v"), "float32", (self.rows, 1), 2**20) for _ in "ab"
            )
            self.line(f"{peak} = {row_sum} = {self.zeros(peak.shape)}")
            with self.repeated():
                if self.chance(0.6):
                    self.softmax_step(peak, row_sum, total)
                    if self.chance(0.3):  # A load that comes after the wait for the last product.
                        self.line(f"{total} = tk.minimum({total}, 64)")
                        self.line(f"{total} = {total} + {self.side('float32', total.shape)}")
                else:
                    self.add_product(total)
                    share = self.narrowed(self.fresh_product((self.rows, 64)), "float32")
                    self.line("add_tile({}, {}, {})".format(*self.own_tile(share), share))
            for x in (total, row_sum):
                self.write(x)
        trips = self.random.randrange(MOST_TRIPS + 1)
        return Program(self.lines, self.arrays, self.blocks, trips, self.choice(OPTIONS + HINTS))

    def softmax_step(self, peak, row_sum, total):
        """The exponents are 0, 1 or 2, so that everything is exact."""
        shape = self.rows, self.choice(self.extents)
        scores = f"tk.astype(tk.astype({self.fresh_product(shape)}, tk.int32) // 24, tk.float32)"
        x = self.define(f"tk.minimum(tk.maximum({scores}, 0), 2)", "float32", shape, 2)
        new_peak, weights, decay, a = (self.fresh("v") for _ in range(4))
        self.line(f"{new_peak} = tk.maximum({peak}, tk.max({x}, 1, keepdims=True))")
        self.line(f"{weights} = tk.exp2({x} - {new_peak}, flush_to_zero=True)")
        self.line(f"{decay} = tk.exp2({peak} - {new_peak}, flush_to_zero=True)")
        self.line(f"{row_sum} = {row_sum} * {decay} + tk.sum({weights}, 1, keepdims=True)")
        self.line(f"{peak}, {a} = {new_peak}, tk.astype({weights}, tk.{self.dtype})")
        b = self.operand((shape[1], total.shape[1]))
        self.line(f"{total} = tk.mma({a}, {b}, {total} * {decay})")

    # Control flow

    @contextmanager
    def rounds(self):
        bounds = self.choice(["2", "4", "block % 3", "block, 9, tk.num_blocks(0)"])
        with self.suite(f"for _ in range({bounds}):"):
            for _ in range(self.choice([0, 0, 1, 1, 2])):
                self.places += 2 * [self.scheduled()]
            yield

    def scheduled(self):
        """A tile index that only one warp role can compute: from an atomic, or a reduction."""
        number = self.fresh("v")
        if self.chance(0.6):
            self.arrays[tickets := self.fresh("array")] = Array("int32", (self.blocks,), "plain")
            order = self.choice(["RELAXED", "RELAXED", "ACQ_REL"])
            taken = f"tk.atomic_add({tickets}, block, 1, memory_order=tk.MemoryOrder.{order})"
            self.line(f"{number} = {taken}")
        else:
            entries = self.load("int32", (self.choice([4, 32, 512]),), ["_"])
            self.line(f"{number} = tk.sum({entries}, 0, keepdims=False)")
        if self.chance(0.4):
            with self.suite(f"if {number} > 2:"):
                self.line(self.choice(["break", "continue", "return"]))
        return f"({number} & 3)"

    @contextmanager
    def repeated(self):
        counter, stop = self.fresh("k"), self.choice(["trips"] * 4 + ["5", "block % 4 + 1"])
        bounds = self.choice([stop] * 3 + [f"1, {stop}", f"{stop} - 1, -1, -1", f"0, {stop}, 2"])
        header = f"for {counter} in range({bounds}):"
        if is_while := self.chance(0.1):
            self.line(f"{counter} = -1")
            header = f"while {counter} + 1 < {stop}:"
        with self.suite(header):
            if is_while:
                self.line(f"{counter} += 1")
            self.counters.append(counter)
            yield
            self.counters.pop()

    def condition(self):
        counter = self.counters[-1]
        return self.choice([f"{counter} % 2 == 1", f"{counter} + block > 2", "trips > 2"])

    def interruption(self):
        """Now and then, something that stands between the loads and products."""
        if not (self.counters and self.chance(self.unusual)):
            return
        kind, x = self.random.randrange(8), self.choice(self.variables or self.sums)
        if kind < 2:
            with self.suite(f"if {self.condition()}:"):
                self.line(self.choice(["break", "break", "continue", "return"]))
        elif kind == 2:
            counts = self.array("int32", [2], [1])
            order = "memory_order=tk.MemoryOrder.RELAXED"
            self.line(f"tk.atomic_add({counts}, {span(2, 0)}, {span(2, 1)}, {order})")
        elif kind == 6:
            self.line(f"assert {self.choice([self.counters[-1], self.low_bits(x)])} < 100")
        elif kind == 7:
            with self.suite(f"if trips > 100 + {self.counters[-1]}:"):
                self.line(f"print({self.choice(['block', x])})")
        elif kind == 3 and len(self.counters) == 1:
            with self.repeated():
                self.add_product(self.choice(self.sums))
        else:
            with self.suite(f"if {self.condition()}:") if kind == 4 else nullcontext():
                self.write(x)

    def write(self, x):
        array, index = self.own_tile(x)
        # An add in a loop could outgrow the whole numbers of float32.
        adds = x.dtype == "float32" and not self.depth and self.chance(0.3)
        self.line(f"{'add_tile' if adds else 'tk.store'}({array}, {index}, {x})")

    def loop(self):
        self.sums = [
            self.start_sum() for _ in range(1 + self.chance(0.25 * (not self.is_textbook)))
        ]
        for _ in range(self.choice([0, 1, 2])):
            self.fetch(self.dtype, (self.rows, self.choice(self.extents)))
        self.line(f"{(offset := self.fresh('v'))} = 0")
        self.advancing = [offset]
        with self.repeated():
            for total in self.sums + self.sums[: self.chance(0.15)]:
                with self.suite(f"if {self.condition()}:") if self.chance(0.07) else nullcontext():
                    self.add_product(total)
            self.line(f"{offset} = {offset} + 1")
        self.advancing = []
        for total in self.sums:
            self.write(total if self.chance(0.6) else self.narrowed(total, self.dtype))

    # Products

    def start_sum(self):
        shape = self.rows, self.choice(self.widths)
        start = self.load(self.wide, shape) if self.chance(0.15) else self.zeros(shape)
        total = Variable(self.fresh("v"), self.wide, shape, SUM_BOUND)
        self.line(f"{total} = {start}")
        return total

    def zeros(self, shape):
        return f"tk.zeros({shape}, tk.{self.wide})"

    def product(self, a, shape, accumulator):
        b = self.operand((a.shape[1], shape[1]))
        (rows, columns), depth, batch = shape, a.shape[1], self.choice([0] * 30 + [1, 1, 2])
        if self.dtype == "float32" and self.chance(0.8):
            a, b = (f"tk.astype({x}, tk.tfloat32)" for x in (a, b))
        if not batch or rows % batch or batch * depth * columns > MOST_ELEMENTS:
            return f"tk.mma({a}, {b}, {accumulator})"
        a = f"tk.reshape({a}, {(batch, rows // batch, depth)})"
        accumulator = f"tk.reshape({accumulator}, {(batch, rows // batch, columns)})"
        return f"tk.reshape(tk.mma({a}, {b}[None], {accumulator}), {shape})"

    def fresh_product(self, shape):
        a = self.operand((shape[0], self.choice(self.extents)))
        x = self.define(self.product(a, shape, self.zeros(shape)), self.wide, shape, SUM_BOUND)
        self.interruption()
        return x

    def add_product(self, total):
        shape = self.rows, self.choice(self.extents)
        a = self.scores(shape) if self.chance(0.45) else self.operand(shape)
        if self.chance(0.8):
            if self.chance(0.15):
                self.line(f"{total} = -{total}")
            self.line(f"{total} = {self.product(a, total.shape, total)}")
        else:
            term = self.product(a, total.shape, self.zeros(total.shape))
            scale = f" * {self.side(self.wide, total.shape)}" if self.chance(0.6) else ""
            self.line(f"{total} = {total} + {term}{scale}")
        self.interruption()

    def scores(self, shape):
        """An operand that follows from one product or two, as in attention."""
        x = self.fresh_product(shape)
        for _ in range(self.choice([0, 1, 1, 2])):
            kind = self.random.randrange(6)
            if kind == 0:
                expression = f"{x} + {self.side(self.wide, shape)}"
            elif kind == 1:
                expression = f"tk.where({self.side('bool', shape)}, {x}, 1)"
            elif kind == 2:
                expression = f"{x} - tk.max({x}, 1, keepdims=True)"
            elif kind == 3:
                rows, columns = span(shape[0], "block * 16"), span(shape[1], self.position())
                expression = f"tk.where({rows}[:, None] >= {columns}[None, :] - 32, {x}, 2)"
            else:
                expression = f"{x} - {self.fresh_product(shape)}"
            x = self.define(expression, self.wide, shape, SUM_BOUND)
        if self.wide == "float32" and self.chance(0.8 if self.is_textbook else 0.2):
            power = f"tk.exp2(tk.minimum(tk.maximum({x}, 0), 1), flush_to_zero=True)"  # 1 or 2.
            x = self.define(power, self.wide, shape, 2)
        return self.narrowed(x, self.dtype)

    # Operands

    def narrowed(self, x, dtype):
        expression = f"tk.astype(tk.astype({x}, tk.int32) & 3, tk.{dtype})"
        return self.define(expression, dtype, x.shape, DATA_BOUND)

    def side(self, dtype, shape):
        """A scale, bias or mask."""
        return self.fetch(dtype, tuple(self.choice([1, extent]) for extent in shape))

    def operand(self, shape):
        old = [x for x in self.variables if sorted(x.shape) == sorted(shape)]
        kind = (
            self.random.randrange(7) if self.chance(self.indirect / (1 + 6 * self.is_paged)) else 7
        )
        if old and self.chance(0.5):
            x = self.choice(old)
            if x.shape != shape or shape[0] == shape[1] and self.chance(0.3):
                x = self.define(f"tk.permute({x}, (1, 0))", x.dtype, shape, x.bound)
        elif kind < 2:
            x = self.fetch(self.choice(STORED_DTYPES), shape)
        elif kind == 2:
            x, scale = self.fetch("int8", shape), self.side("float32", shape)
            x = self.define(f"{x} * {scale}", "float32", shape, DATA_BOUND**2)
        elif kind == 3 and shape[0] % 2 == 0:
            half = shape[0] // 2
            stored = self.choice([(half, 2 * shape[1]), (2, half, shape[1]), (1, *shape)])
            x = self.fetch(self.dtype, stored)
            x = self.define(f"tk.reshape({x}, {shape})", x.dtype, shape, x.bound)
        elif kind == 4:
            x = self.define(str(self.fetch(self.dtype, shape)), self.dtype, shape, DATA_BOUND)
            with self.suite(f"if {self.condition()}:"):
                self.line(f"{x} = {self.fetch(self.dtype, shape)}")
        elif kind == 5:
            x = self.updated_in_place(shape)
        elif kind == 6 and (sums := [total for total in self.sums if total.shape == shape]):
            x = sums[0]
        else:
            x = self.fetch(self.dtype, shape)
        if x.dtype != self.dtype or x.bound > DATA_BOUND:
            x = self.narrowed(x, self.dtype)
        self.interruption()
        return x

    def updated_in_place(self, shape):
        array, index = self.own_tile(Variable("", self.dtype, shape, DATA_BOUND))
        options = "order=(0, 1), padding_mode=tk.PaddingMode.ZERO"
        expression = f"tk.load({array}, {index}, {shape}, {options})"
        x = self.define(expression, self.dtype, shape, DATA_BOUND)
        self.line(f"tk.store({array}, {index}, {self.fetch(self.dtype, shape)})")
        return x

    def fetch(self, dtype, shape):
        """A load or gather that moves along one axis as the loop advances."""
        index = [self.choice(self.places) for _ in shape]
        if self.counters:
            index[self.random.randrange(len(shape))] = self.position()
        if len(shape) > 2 or not self.chance(self.indirect):
            return self.load(dtype, shape, index)
        tiles = [{"0": 1, "block": self.blocks}.get(entry, MOST_TRIPS) for entry in index]
        array = self.array(dtype, shape, tiles)
        places = [span(extent, f"{entry} * {extent}") for extent, entry in zip(shape, index)]
        if self.chance(0.95 if self.is_paged else 0.4):
            axis = self.random.randrange(2)
            places[axis] = self.table(shape[axis])
        indices = f"({places[0]}[:, None], {places[1]}[None, :])"
        padding = int(self.chance(0.1) and dtype != "bool")
        return self.define(
            f"tk.gather({array}, {indices}, padding_value={padding})", dtype, shape, DATA_BOUND
        )

    def position(self):
        counter = self.counters[-1]
        if self.chance(self.indirect / (5 + 30 * self.is_paged)):
            return f"(tk.max({self.table(1)}) & 3)"
        return self.choice([counter] * 4 + [*self.advancing, f"({counter} * 2 % 5)"])

    def scalar(self):
        return self.low_bits(self.choice(self.variables))

    def low_bits(self, x):
        return f"(tk.max(tk.astype({x}, tk.int32)) & 3)"

    def table(self, extent):
        """Indices that come from memory, and may be data as well."""
        old = [
            x
            for x in self.variables
            if x.shape[0] == extent and len(x.shape) == 2 and x.dtype != "bool"
        ]
        if old and self.chance(0.1 if self.is_paged else 0.5):
            entries = f"tk.sum(tk.astype({self.choice(old)}, tk.int32), 1, keepdims=False)"
        else:
            entries = self.load("int32", (extent,), [self.choice(self.counters or ["block"])])
        return span(extent, f"({entries} & 7)")
