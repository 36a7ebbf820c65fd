import random

import pytest

from tilekit.layout.linear import Layout, LinearMap, independent, powers
from tilekit.layout.registers import coalesced, for_reducing, mma_operand
from tilekit.layout.shared import Swizzled, conflict_degree, for_exchange
from tilekit.units import WGMMA


def random_layout(rng, size, threads):
    bits = powers(1, size) + [0] * rng.randrange(3)
    rng.shuffle(bits)
    return Layout.spread(size, threads, bits)


def test_inverse_undoes_a_map():
    rng = random.Random(0)
    for _ in range(200):
        images = LinearMap(independent(rng.randrange(256) for _ in range(60)))
        assert len(images) == 8
        assert images.then(images.inverse()) == LinearMap.identity(256)


def test_threads_and_registers_cover_every_element():
    rng = random.Random(1)
    for _ in range(50):
        layout = random_layout(rng, 1 << rng.randrange(11), 128)
        held = {t ^ r for t in layout.threads.table() for r in layout.registers.table()}
        assert held == set(range(layout.size))


def test_permutation_and_projection_follow_coordinates():
    transposed = LinearMap.permutation((4, 8), (1, 0))
    assert [transposed(column * 4 + row) for row, column in [(1, 0), (3, 5)]] == [8, 29]
    assert LinearMap.projection((4, 8), (4, 1)).table() == [i // 8 for i in range(32)]


def test_coalesced_gives_lanes_neighbouring_vectors_and_warps_whole_rows():
    layout = coalesced(powers(1, 4 * 1024), 3, 128)
    assert (layout.lanes, layout.warps) == ((8, 16, 32, 64, 128), (1024, 2048))


@pytest.mark.parametrize("itemsize", [1, 2, 4, 8])
def test_exchanges_have_no_bank_conflicts(itemsize):
    rng = random.Random(itemsize)
    for _ in range(300):
        size = 1 << rng.randrange(1, 14)
        writer, reader = (random_layout(rng, size, 128) for _ in range(2))
        placement = for_exchange(writer, reader, itemsize)
        assert len(independent(placement)) == len(placement)
        assert max(placement) < size * itemsize
        assert conflict_degree(writer, placement, itemsize) == 1
        assert conflict_degree(reader, placement, itemsize) == 1


def test_the_128_byte_swizzle_is_the_hardware_one():
    placement = Swizzled((64, 64), 2, inner=1).placement
    for index in range(0, 64 * 64, 7):
        offset = 2 * index
        assert placement(index) == offset ^ (offset >> 7 & 7) << 4


def test_an_accumulator_is_already_a_16_bit_left_operand():
    scores = WGMMA.accumulator((128, 64), 256)
    output = WGMMA.accumulator((128, 128), 256)
    assert mma_operand(output, (128, 128), (128, 64), -1, 2) == scores


def test_a_large_tile_is_reduced_in_squares_and_a_small_one_in_columns():
    assert for_reducing((64, 64), 0, 128).registers == (1, 2, 64, 128, 256)
    assert for_reducing((64, 64), 0, 256).registers == (64, 128, 256, 512)
