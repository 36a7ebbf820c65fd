"""Seeded random Triton kernels, whose pointers and masks are tile accesses or nearly so."""

import contextlib
import random
from typing import NamedTuple

import numpy as np

import tilekit.triton
from support import numpy_pointers
from support.program_writer import ProgramWriter
from support.programs import DATA_BOUND

MARGIN = 1 << 16  # The elements on each side of a pointer that the kernel is given.
GREATEST = 2**31 - 1


class Program(NamedTuple):
    lines: list[str]
    arrays: dict[str, str | int]  # The dtype of each array, and the value of each integer.
    blocks: int

    @property
    def source(self):
        header = f"def program({', '.join(self.arrays)}):"
        return "\n    ".join([header, "block = tl.program_id(0)", *self.lines]) + "\n"

    def __str__(self):
        return f"# {self.blocks} blocks, {self.arrays}\n{self.source}"

    def _run(self, language, point_into, launch):
        scope, generator = {"tl": language}, np.random.default_rng(0)
        exec(self.source, scope)
        memory = {
            name: generator.integers(-DATA_BOUND, DATA_BOUND + 1, 2 * MARGIN, np.int8).astype(dtype)
            for name, dtype in self.arrays.items()
            if isinstance(dtype, str)
        }
        arguments = self.arrays | {name: point_into(array) for name, array in memory.items()}
        launch(scope["program"], self.blocks, *arguments.values())
        return memory

    def expected(self):
        def point_into(array):
            return numpy_pointers.Pointer(array, MARGIN)

        with np.errstate(over="ignore"):
            return self._run(numpy_pointers, point_into, numpy_pointers.launch)

    def check(self, assemble=False):
        def launch(function, blocks, *arguments):
            handle = tilekit.triton.jit(function)[(blocks,)](*arguments)
            assert not assemble or handle.cubin

        expected = self.expected()
        actual = self._run(tilekit.triton.language, lambda array: array[MARGIN:], launch)
        for name, array in actual.items():
            wrong = np.count_nonzero(array != expected[name])
            assert not wrong, f"{wrong} of the elements of {name} differ"


def generate(seed):
    """The first program of this seed that stays inside its memory."""
    source = random.Random(seed)
    while True:
        program = _Generator(source).program()
        with contextlib.suppress(numpy_pointers.Undefined):
            program.expected()
            return program


class Axis(NamedTuple):
    """A range that masks compare with `limit`. Addresses use `place`, which is made from it."""

    size: int
    start: str
    index: str
    place: str
    limit: str


class _Generator(ProgramWriter):
    def program(self):
        self.blocks, self.unusual = self.choice([1, 2, 3]), self.choice([0, 0.05, 0.15, 0.4])
        self.unit = self.choice([16, 16, 16, 8, 1])  # Divides most strides and limits.
        self.choice([self.copy, self.product])()
        return Program(self.lines, self.arrays, self.blocks)

    def mostly(self, usual, *others):
        return self.choice(others) if self.chance(self.unusual) else usual

    def name(self, expression):
        self.line(f"{(name := self.fresh('v'))} = {expression}")
        return name

    def argument(self, value):
        self.arrays[name := self.fresh("a")] = value
        return name

    def number(self, value):
        """`value` as an argument, as a constant, or as something that the compiler cannot know."""
        if self.chance(self.unusual / 2):
            return self.name(f"tl.load({self.argument('int32')}) // 4 + {value}")
        return self.argument(value) if self.chance(0.7) else str(value)

    # Ranges and masks

    def axis(self, size, position):
        """The range of tile number `position`."""
        shift = self.mostly(0, 1, -3, 8, -16, GREATEST - 15, GREATEST - size - 2, -GREATEST)
        start = f"{position} * {size}" + (f" + {self.number(shift)}" if shift else "")
        start = self.name(f"block * 0 + {start}")
        forms = "{}.to(tl.int64) + {}", "({} + {}).to(tl.int64)", *["{} + {}"] * 3
        index = self.name(self.choice(forms).format(start, f"tl.arange(0, {size})"))
        count = self.choice(range(self.unit, 3 * size + self.unit + 1, self.unit))
        count = self.mostly(count, 0, -5, count + 1)
        limit = self.number(max(-GREATEST, min(GREATEST, shift + count)))
        if abs(shift) > MARGIN:  # In int32, these places come out small even after an overflow.
            places = f"{index} - {start}", f"{index}.to(tl.int32) * 2 // 2", f"{index} % 48"
            place = self.choice(places)
        elif shift + count > 0 and self.chance(0.25):
            place = self.choice([f"{index} % {limit}", f"tl.where({index} < {limit}, {index}, 0)"])
        else:
            place = self.mostly(
                index, f"-{index}", f"{index} // 2", f"{index} ^ 1", f"{index} << 1"
            )
        return Axis(size, start, index, self.name(place), limit)

    def bound(self, axis):
        index, limit = axis.index, axis.limit
        return self.mostly(
            f"{index} < {limit}",
            *(f"{index} <= {limit}", f"{limit} > {index}", f"{index} >= {limit}"),
            *(f"{limit} < {index}", f"{index} != {limit}", f"~({index} >= {limit})"),
            *(f"({index} >= 0) & ({index} < {limit})", f"({index} < {limit}) | ({index} > 40)"),
            *(f"{axis.place} < {limit}", f"{index} * 2 < {limit}", f"{index} + 1 < {limit}"),
            f"tl.arange(0, {axis.size}) < {limit} - {axis.start}",
            f"({index} < {limit}) & ({index} < {axis.start} + 24)",
        )

    def mask(self, axes, chance):
        terms = [
            f"({self.bound(axis)}){along}"
            for axis, along in zip(axes, _subscripts(axes))
            if self.chance(chance)
        ]
        if self.chance(self.unusual):
            terms.append(self.choice(["(block != 1)", f"({axes[0].start} < {axes[0].limit})"]))
        if len(axes) == 2 and self.chance(self.unusual / 3):
            terms.append(f"({axes[0].index}[:, None] >= {axes[1].index}[None, :])")
        return f", mask={' & '.join(terms)}" if terms else ""

    # Accesses

    def strides(self, axes):
        order, strides, stride = list(range(len(axes))), {}, 1
        if self.chance(0.3):
            order.reverse()
        for axis in reversed(order):
            value = self.mostly(stride, -stride, 2 * stride, stride + 1, 0)
            strides[axis] = self.number(value) if value != 1 or self.chance(0.3) else "1"
            stride = stride * axes[axis].size + self.unit * self.choice([0, 1, 3])
        return [strides[axis] for axis in range(len(axes))]

    def base(self, dtype):
        distance = self.mostly(0, 1, -8, 64)
        return self.argument(dtype) + (f" + {self.number(distance)}" if distance else "")

    def pointers(self, base, places, strides):
        terms = [f"{p}{along} * {s}" for p, along, s in zip(places, _subscripts(places), strides)]
        return self.name(self.choice(["{} + {}", "{} + ({})"]).format(base, " + ".join(terms)))

    def load(self, dtype, axes, moving=None):
        """Prepare a load, and give a function that writes it for one iteration of a loop.

        The function takes `axes` as they are in that iteration, where the one at `moving` differs.
        """
        base, strides = self.base(dtype), self.strides(axes)
        kind = self.choice(["afresh", "afresh", "advanced", "advanced", "block"])
        steps = [axis.size * (n == moving) for n, axis in enumerate(axes)]
        if kind == "block":
            fields = zip(*((x.limit, s, x.start, str(x.size)) for x, s in zip(axes, strides)))
            fields = ", ".join(f"({', '.join(field)},)" for field in fields)
            pointers = self.name(f"tl.make_block_ptr({base}, {fields}, {(*range(len(axes)),)})")
        elif kind == "advanced":
            pointers = self.pointers(base, [axis.place for axis in axes], strides)

        def write(now):
            if kind == "block":
                checked = tuple(n for n in range(len(axes)) if self.chance(0.8))
                x = self.name(f"tl.load({pointers}, boundary_check={checked})")
                self.line(f"{pointers} = tl.advance({pointers}, {(*steps,)})")
                return x
            mask = self.mask(now, 0.6)
            mask += f", other={self.mostly(0, 2)}" if mask else ""
            if kind == "afresh":
                return self.name(
                    f"tl.load({self.pointers(base, [x.place for x in now], strides)}{mask})"
                )
            x = self.name(f"tl.load({pointers}{mask})")
            self.line(f"{pointers} += {steps[moving]} * {strides[moving]}")
            return x

        return write

    def store(self, x, axes):
        """Each block writes a part of the array that no other reaches."""
        base = f"{self.base(self.choice(['float32', 'float16']))} + (block - 1) * 40960"
        places = [self.name(f"{axis.index} - {axis.start}") for axis in axes]
        pointers = self.pointers(base, places, self.strides(axes))
        self.line(f"tl.store({pointers}, {x}{self.mask(axes, 1 - self.unusual)})")

    @contextlib.contextmanager
    def loop(self, size):
        """Gives the range that the loop has reached."""
        trips, counter = self.number(self.choice([0, 1, 2, 3, 5])), self.fresh("k")
        bounds = self.mostly(trips, f"1, {trips}", f"{trips}, 0, -1", f"0, {trips}, 2")
        with self.suite(f"for {counter} in tl.range({bounds}):"):
            yield self.axis(size, counter)

    def copy(self):
        shape = self.choice([(256,), (32,), (16, 32), (64, 8), (4, 64), (1, 16), (2, 4, 16)])
        axes = [self.axis(size, self.choice(["block", "0"])) for size in shape]
        moving = self.random.randrange(len(shape))
        load = self.load(self.choice(["float16", "float32", "int8"]), axes, moving)
        if self.chance(0.5):
            self.store(load(axes), axes)
            return
        total = self.name(f"tl.zeros({shape}, tl.float32)")
        with self.loop(shape[moving]) as reached:
            x = load([*axes[:moving], reached, *axes[moving + 1 :]])
            self.line(f"{total} += {x}.to(tl.float32)")
        self.store(total, axes)

    def product(self):
        shape = self.choice([(64, 64), (64, 32), (128, 64), (16, 32)])
        rows, columns = (self.axis(size, self.choice(["block", "0"])) for size in shape)
        depth, dtype = self.axis(self.choice([16, 32, 64]), "0"), self.mostly("float16", "float32")
        left, right = self.load(dtype, [rows, depth], 1), self.load(dtype, [depth, columns], 0)
        total = self.name(f"tl.zeros({shape}, tl.float32)")
        with self.loop(depth.size) as reached:
            x, y = left([rows, reached]), right([reached, columns])
            self.line(f"{total} = tl.dot({x}, {y}, {total})")
        self.store(total, [rows, columns])


def _subscripts(axes):
    """For each axis, the subscript that lays a range along it."""
    rank = len(axes)
    return [
        f"[{', '.join(':' if n == axis else 'None' for n in range(rank))}]" for axis in range(rank)
    ]
