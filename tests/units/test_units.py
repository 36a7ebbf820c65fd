import pytest

from tilekit.ir import types
from tilekit.ir.core import Value
from tilekit.ir.ops.hardware import Unit
from tilekit.ir.ops.tiles import Mma
from tilekit.ir.types import TileType
from tilekit.units import FMA, MMA_SYNC, WGMMA


def mma(dtype, rows, columns, depth, batch=()):
    total = types.float64 if dtype == types.float64 else types.float32
    a, b = TileType(dtype, (*batch, rows, depth)), TileType(dtype, (*batch, depth, columns))
    return Mma(Value(a), Value(b), Value(TileType(total, (*batch, rows, columns))))


@pytest.mark.parametrize(
    "product, fastest",
    [
        (mma(types.float16, 64, 16, 16), WGMMA),
        (mma(types.float16, 64, 16, 16, batch=(1,)), WGMMA),
        (mma(types.float16, 64, 16, 16, batch=(2,)), MMA_SYNC),
        (mma(types.float16, 32, 16, 16), MMA_SYNC),
        (mma(types.float16, 64, 8, 16), MMA_SYNC),
        (mma(types.float64, 64, 16, 4), MMA_SYNC),
        (mma(types.float16, 8, 16, 16), FMA),
        (mma(types.float16, 64, 16, 8), FMA),
        (mma(types.float32, 64, 16, 16), FMA),
    ],
)
def test_the_fastest_unit_that_fits(product, fastest):
    assert next(unit for unit in (WGMMA, MMA_SYNC, FMA) if unit.fits(product)) is fastest


def test_a_unit_is_found_by_its_name():
    assert Unit.by_name == {"fma": FMA, "mma.sync": MMA_SYNC, "wgmma": WGMMA}
