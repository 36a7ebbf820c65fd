"""Whatever the analysis claims about an integer tile is true of the values that it takes."""

import math
import random

import numpy as np
import pytest

from tilekit.ir.builder import Builder
from tilekit.ir.core import Kernel, Parameter, Value
from tilekit.ir.ops.arithmetic import Iota
from tilekit.ir.ops.control import Yield
from tilekit.ir.ops.tiles import Broadcast
from tilekit.ir.types import TileType, int8, int32, int64, uint8
from tilekit.options import Options
from tilekit.passes.analysis.facts import Facts

SIZE = 16
FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "and": np.bitwise_and,
    "mod": np.mod,
    "floordiv": np.floor_divide,
}
PREDICATES = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
}


def random_tiles(rng):
    """A kernel of random integer arithmetic, and what each of its tiles holds."""
    kernel = Kernel("random", Options())
    builder = Builder(kernel.body.ops)
    tiles = {builder.emit(Iota(SIZE)): np.arange(SIZE, dtype=np.int32)}
    for name in "abc":
        divisor, scalar = rng.choice([1, 4, 16]), Value(TileType(int32))
        kernel.parameters.append(Parameter(name, scalar, divisor))
        number = divisor * rng.choice([rng.randrange(-9, 9), (2**31 - 1) // divisor])
        tiles[builder.emit(Broadcast(scalar, (SIZE,)))] = np.full(SIZE, number, np.int32)
    for _ in range(25):
        x = rng.choice([tile for tile in tiles if tile.dtype.is_integer])
        y = rng.choice([tile for tile in tiles if tile.dtype is x.dtype])
        if rng.random() < 0.4 or not tiles[y].all():
            number = rng.choice([1, 2, 3, 4, 8, 12, 64])
            y = builder.constant(number, x.dtype, (SIZE,))
            tiles[y] = np.full_like(tiles[x], number)
        name, dtype = (
            rng.choice([*FUNCTIONS, *PREDICATES, "cast"]),
            rng.choice([int8, uint8, int32, int64]),
        )
        if name in FUNCTIONS:
            tiles[builder.binary(name, x, y)] = FUNCTIONS[name](tiles[x], tiles[y])
        elif name in PREDICATES:
            tiles[builder.compare(name, x, y)] = PREDICATES[name](tiles[x], tiles[y])
        else:
            tiles[builder.cast(x, dtype)] = tiles[x].astype(dtype.name)
    builder.add(Yield())
    return kernel, tiles


@pytest.mark.filterwarnings("ignore:overflow")
def test_facts_are_sound():
    for seed in range(400):
        kernel, tiles = random_tiles(random.Random(seed))
        facts = Facts(kernel)
        for tile, elements in tiles.items():
            (divisor, steps), modulus = facts[tile], 1 << tile.dtype.bitwidth
            known = {1 << bit: step for bit, step in enumerate(steps) if step is not None}
            rests = [
                (int(element) - sum(step for bit, step in known.items() if index & bit)) % modulus
                for index, element in enumerate(elements)
            ]
            assert all(rest % math.gcd(divisor, modulus) == 0 for rest in rests), seed
            assert all(rest == rests[index & ~sum(known)] for index, rest in enumerate(rests)), seed
