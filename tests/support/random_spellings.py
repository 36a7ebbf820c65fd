"""The steps of a random kernel that use NumPy's spellings, lookups and random numbers."""

import math

from support.program_writer import INTEGERS, ProgramWriter, fits


def resized(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


class SpellingWriter(ProgramWriter):
    def spelling(self):
        x = self.pick()
        kinds = [self.subscript, self.subscript, self.join, self.take, self.reorder, self.formula]
        kinds += [self.truth, self.ranked, self.histogram, self.draw, self.combine, self.extreme]
        self.choice(kinds)(x, self.random.randrange(len(x.shape)))

    def subscript(self, x, axis):
        keys, shape = [], []
        for position, extent in enumerate(x.shape):
            if position != axis and self.chance(0.3):
                keys.append(self.choice(["0", "-1", str(extent // 2), f"block % {extent}"]))
                continue
            start = self.choice([0, extent // 2, 1 % extent, self.random.randrange(extent)])
            stop = self.choice([None, start + self.extent(4), start + 1 + extent // 4])
            step = self.choice([1, 1, 1, 2, 3, 4, -1])
            stop = None if step < 0 else stop
            keys.append(f"{start}:{stop}:{step}")
            shape.append(len(range(extent)[start:stop:step]))
        self.define(f"{x}[{', '.join(keys)}]", x.dtype, shape, x.bound)

    def join(self, x, axis):
        count, stacks = self.random.randint(1, 3), len(x.shape) < 4 and self.chance(0.4)
        extents = [self.choice([x.shape[axis], x.shape[axis] if stacks else self.extent(5)])]
        total = [count + 1, x.shape[axis]] if stacks else [x.shape[axis] + count * extents[0]]
        if fits(shape := resized(x.shape, axis, *total)):
            others = [self.like(x.dtype, resized(x.shape, axis, *extents)) for _ in range(count)]
            tiles = self.random.sample([x, *others], count + 1)
            expression = (
                f"tk.{'stack' if stacks else 'concat'}([{', '.join(map(str, tiles))}], {axis})"
            )
            self.define(expression, x.dtype, shape, max(tile.bound for tile in tiles))

    def take(self, x, axis):
        if fits(shape := resized(x.shape, axis, self.extent(5))):
            indices = f"{self.like('int32', shape)} * 5 % {x.shape[axis]}"
            self.define(f"tk.take_along_axis({x}, {indices}, {axis})", x.dtype, shape, x.bound)

    def reorder(self, x, axis):
        forms = [f"tk.flip({x}, {axis})", f"tk.roll({x}, block - 2, {axis})", f"{x}.T.T"]
        forms += [f"tk.tril({x}, block - 1)", f"tk.triu({x})"] * (len(x.shape) > 1)
        self.define(self.choice(forms), x.dtype, x.shape, x.bound)

    def formula(self, x, axis):
        forms = [f"tk.clip({x}, 1, 2)", f"tk.sign({x})", f"tk.ones_like({x})"]
        if x.dtype in INTEGERS:
            forms.append(f"tk.mulhi({x} * 77, {self.partner(x)} * 99)")
        else:
            forms += [f"tk.round({x} * 0.5)", f"tk.trunc({x} * 0.25)"]
        bound = 2**64 if x.dtype in INTEGERS else max(2, x.bound)
        self.define(self.choice(forms), x.dtype, x.shape, bound)

    def truth(self, x, axis):
        test = self.choice(
            [f"({x} > 2).any", f"({x} + 1 != 0).all" if x.bound < 99 else f"{x}.all"]
        )
        expression = f"tk.astype({test}({axis}, keepdims=True), tk.{x.dtype})"
        self.define(expression, x.dtype, resized(x.shape, axis, 1), 1)

    def ranked(self, x, axis):
        if math.prod(x.shape) <= 512:
            count = self.random.randint(1, x.shape[axis])
            # Adding zero leaves no -0.0, which NumPy does not tell from 0.0.
            best = f"tk.topk({x} + 0, {count}, {axis}, largest={self.chance(0.5)})"
            shape = resized(x.shape, axis, count)
            self.define(f"{best}[0]", x.dtype, shape, x.bound)
            self.define(f"{best}[1]", "int32", shape, x.shape[axis])

    def histogram(self, x, axis):
        bins, numbers = self.extent(6), self.cast(x, self.choice(INTEGERS))
        expression = f"tk.histogram({numbers}, {bins}, mask={self.partner(x)} != 1)"
        self.define(expression, "int32", [bins], math.prod(x.shape))

    def draw(self, x, axis):
        column = tuple(extent if n == axis else 1 for n, extent in enumerate(x.shape))
        places = f"tk.arange({x.shape[axis]}, dtype=tk.int32).reshape({column}) + block * 16 - 16"
        data, dtype = self.cast(x, "int32"), self.choice(["int16", "uint32", "int64"])
        offsets = self.choice([f"({data} + {places},)", f"(block, {data}, {places})"])
        self.define(f"tk.random.bits(trips, {offsets}, tk.{dtype})", dtype, x.shape, 2**64)

    def combine(self, x, axis):
        """A function of the user's, whose identity the compiler does not know."""
        x, function = self.cast(x, "int32"), "lambda a, b: a + b + a * b"
        if self.chance(0.5):
            expression = f"tk.reduce({x}, {axis}, {function}, 0, keepdims=True)"
            self.define(expression, "int32", resized(x.shape, axis, 1), 2**64)
        else:
            expression = f"tk.scan({x}, {axis}, {function}, 0, reverse={self.chance(0.5)})"
            self.define(expression, "int32", x.shape, 2**64)

    def extreme(self, x, axis):
        x = self.cast(x, self.choice(["float16", "float32", "float64", "int32"]))
        places = f"{self.like('int32', x.shape)} & 7"
        array, function = self.array(x.dtype, [8], [1]), self.choice(["min", "max"])
        self.line(f"tk.atomic_{function}({array}, {places}, {x}, mask={self.partner(x)} != 1)")
