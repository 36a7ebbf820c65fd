"""Chooses how many threads work on a block's tiles."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from tilekit.arch import MOST_THREADS, WARP, WARPGROUP, blocks_that_fit
from tilekit.ir.core import Kernel, Op
from tilekit.ir.ops.control import For, If, Yield
from tilekit.ir.ops.hardware import Product
from tilekit.ir.ops.memory import Load, Store, TileRead
from tilekit.ir.ops.tiles import Mma, Reduce
from tilekit.layout.shared import VECTOR_BYTES
from tilekit.passes.analysis.liveness import Flow
from tilekit.passes.analysis.persistent_loops import persistent_loops
from tilekit.passes.analysis.ranges import Ranges, is_brief
from tilekit.passes.analysis.rewriting import Structure
from tilekit.passes.prepare.code_size import fits_code_limit
from tilekit.passes.products.choose import PORTABLE_UNITS, first_that_fits
from tilekit.units import WGMMA

CONSUMER_REGISTERS = 232  # Of a thread, in a block with two warpgroups that multiply.
_REGISTERS_WITH_THREE_GROUPS = 160
_MOST_MMA_THREADS = 256  # With more, each thread gets too few registers for an accumulator.
_ELEMENTS_PER_THREAD = 16
_LEAST_ELEMENTS_PER_THREAD = 4
_MOST_BYTES_OF_ONE_WARP = 2048
_TILE_THAT_STREAMS_ALONE = 32768
_ACCUMULATORS_PER_THREAD = 128
_MOST_HINTED_ELEMENTS = 1024
_MOST_BRIEF_ELEMENTS = 1024
_MOST_BRIEF_OPERAND = 4096  # A larger one is worth loading ahead, even for a few trips.
_MOST_ACCUMULATORS_PER_THREAD = 160
_MOST_SUMS_PER_THREAD = 192
_REGISTERS_BESIDE_SUMS = 40
_REGISTERS_PER_QUARTER = 16384
_MOST_REGISTERS_WITH_TWO_BLOCKS = 216  # Once each producer has given up what it can.


def _clamp(count: int, least: int, most: int) -> int:
    """The power of two at or above `count`, within limits."""
    return max(least, min(most, 1 << max(0, count - 1).bit_length()))


def block_threads(kernel: Kernel) -> int:
    """The block size: small enough for several loads a thread, and large enough not to spill."""
    largest = max(largest_tile(kernel) // kernel.spread, 1)
    # A hint is ignored where it would make the kernel too large to compile.
    hinted = (kernel.options.num_worker_warps or 0) * WARP
    if largest <= hinted * _MOST_HINTED_ELEMENTS and fits_code_limit(kernel, hinted):
        return hinted
    least = _clamp(largest // _LEAST_ELEMENTS_PER_THREAD, WARP, WARPGROUP)
    products = kernel.body.find(Mma)
    if has_brief_products(kernel):
        return _clamp(largest // _ELEMENTS_PER_THREAD, WARP, WARPGROUP)
    if not products:
        return _streaming_threads(kernel, largest, least)
    sizes = [
        op.result.type.nbytes // 4 * first_that_fits(PORTABLE_UNITS, op).registers_per_sum
        for op in products
    ]
    live = sum(sorted(sizes)[-2:])
    return _clamp(live // _ACCUMULATORS_PER_THREAD, least, _MOST_MMA_THREADS)


def has_brief_products(kernel: Kernel) -> bool:
    """Whether there are products, all of them small and none in a loop of more than a few trips.

    No pipeline would fill. Many blocks of a warp or two hide the latency, and need few barriers.
    """
    products = kernel.body.find(Mma)
    if not products or not all(map(_is_small, products)):
        return False
    ranges, structure = Ranges(kernel), Structure(kernel.body)
    return all(is_brief(loop, ranges) for op in products for loop in structure.loops(op))


def _is_small(op: Mma) -> bool:
    operands = max(op.a.type.size, op.b.type.size)
    return op.result.type.size <= _MOST_BRIEF_ELEMENTS and operands <= _MOST_BRIEF_OPERAND


def _streaming_threads(kernel: Kernel, largest: int, least: int) -> int:
    """The block size of a kernel without products, whose largest tile has this many elements."""
    if _fits_one_warp(kernel):
        return WARP
    if streams_alone(kernel):
        return MOST_THREADS // 2
    usual = _clamp(largest // _ELEMENTS_PER_THREAD, least, MOST_THREADS)
    fewer = _clamp(largest // (2 * _ELEMENTS_PER_THREAD), WARP, MOST_THREADS)
    # A multiprocessor should hold several blocks, so that one loads while others wait for theirs.
    if kernel.spread > 1:
        return max(min(fewer, 2 * WARPGROUP), fewer // 2)
    if usual * (kernel.options.occupancy or 1) > MOST_THREADS:
        return max(fewer, least)
    # Where small tiles are repeated to make the large one, each thread should still load vectors.
    # Where there is much padding, longer shares leave a thread whole registers of it.
    if 0 < _largest_load(kernel) < usual * VECTOR_BYTES or _has_much_padding(kernel, largest):
        return max(fewer, least)
    # In passes over a row, `batch_loads` keeps more in flight if each thread takes just one vector.
    if len(kernel.body.find(For)) > 1:
        usual = max(usual, _clamp(_largest_load(kernel) // VECTOR_BYTES, WARP, 2 * WARPGROUP))
    if not _reduces_slowly(kernel):
        return usual
    # Over 64 registers a thread, a block of 512 would be alone on its multiprocessor.
    return 2 * WARPGROUP if fewer == 4 * WARPGROUP else fewer


def _has_much_padding(kernel: Kernel, largest: int) -> bool:
    loads = (op for op in kernel.body.find(Load) if op.result.type.size == largest)
    return any(4 * math.prod(op.true_shape) <= 3 * largest for op in loads)


def _largest_load(kernel: Kernel) -> int:
    """In bytes."""
    loads = (op for op in kernel.body.walk() if isinstance(op, TileRead))
    return max((op.result.type.nbytes for op in loads), default=0)


def reduced_loads(kernel: Kernel) -> list[TileRead]:
    """The loads of the largest tile, if the kernel reduces such a tile. None is in a loop."""
    ops, size = kernel.body.ops, largest_tile(kernel)
    if not any(isinstance(op, Reduce) and op.inputs[0].type.size == size for op in ops):
        return []
    return [op for op in ops if isinstance(op, TileRead) and op.result.type.size == size]


def _fits_one_warp(kernel: Kernel) -> bool:
    """Whether the kernel reduces rows so short that one warp does best, as it needs no barrier."""
    loads = reduced_loads(kernel)
    is_short = sum(op.result.type.nbytes for op in loads) <= _MOST_BYTES_OF_ONE_WARP
    return bool(loads) and is_short and largest_tile(kernel) <= 2 * _ELEMENTS_PER_THREAD * WARP


def _reduces_slowly(kernel: Kernel) -> bool:
    """Whether the kernel loads and reduces its largest tile with too little to hide the wait.

    A reduction costs each warp the same, however few elements it holds. That counts where each
    element also takes a load of its own or is quantized to a byte, and where a block would fill its
    multiprocessor.
    """
    loads, size = reduced_loads(kernel), largest_tile(kernel)
    if not loads or size < 2 * _ELEMENTS_PER_THREAD * WARP:
        return False
    is_narrow = any(op.result.dtype.itemsize << len(op.vector) < 4 for op in loads)
    stored = (op.tile.type for op in kernel.body.find(Store))
    is_quantized = any(tile.nbytes == tile.size == size for tile in stored)
    return is_narrow or is_quantized or size >= MOST_THREADS * _ELEMENTS_PER_THREAD


def fills_multiprocessor(kernel: Kernel) -> bool:
    """Whether one tile alone takes so many registers that no second block can be resident."""
    return largest_tile(kernel) // kernel.spread > MOST_THREADS * _ELEMENTS_PER_THREAD


def streams_alone(kernel: Kernel) -> bool:
    """Whether a block that is alone on its multiprocessor loops over large tiles of 16-bit data.

    Nothing else would load while it computes. With half the threads, fewer registers go to
    addresses, and the next tile fits beside this one.
    """
    if kernel.spread > 1 or largest_tile(kernel) != _TILE_THAT_STREAMS_ALONE:
        return False
    for loop in persistent_loops(Flow(kernel.body)):
        loaded = [op.result.type.nbytes for op in loop.body.ops if isinstance(op, TileRead)]
        if 2 * _TILE_THAT_STREAMS_ALONE <= sum(loaded) < 3 * _TILE_THAT_STREAMS_ALONE:
            return True
    return False


def note_lone_block(kernel: Kernel) -> None:
    """Tell ptxas when no second block would fit.

    It would otherwise save registers for one, by issuing loads one at a time.
    """
    if fills_multiprocessor(kernel) and not kernel.options.max_registers:
        kernel.resident_blocks = 1


def note_few_blocks(kernel: Kernel, shared_limit: int) -> None:
    """Tell ptxas when shared memory admits so few blocks that each may have every register.

    It would otherwise save registers, by reading each operand only just before its product.
    """
    blocks = blocks_that_fit(shared_limit, kernel.shared_bytes)
    is_hinted = kernel.options.max_registers or kernel.options.occupancy
    if blocks * kernel.threads <= _MOST_MMA_THREADS and not is_hinted:
        kernel.resident_blocks = blocks


def largest_tile(kernel: Kernel) -> int:
    return max((r.type.size for op in kernel.body.walk() for r in op.results), default=1)


def _live_sums(kernel: Kernel, sizes: Mapping[Mma, int]) -> int:
    """The most that two of the products in one loop add up to, as they are likely live together."""
    structure, loops = Structure(kernel.body), defaultdict[Op | None, list[int]](list)
    for op, size in sizes.items():
        loops[next(iter(structure.loops(op)), None)].append(size)
    return max((sum(sorted(each)[-2:]) for each in loops.values()), default=0)


def live_sum_bytes(kernel: Kernel) -> int:
    """The size of the sums that are likely live together, without their padding."""
    sizes = {}
    for op in kernel.body.find(Mma):
        elements = math.prod(op.unpadded[:2]) if op.unpadded else op.result.type.size
        sizes[op] = elements * max(4, op.result.dtype.itemsize)
    return _live_sums(kernel, sizes)


def sums_fit_registers(kernel: Kernel) -> bool:
    """Whether the sums fit in the registers of two warpgroups."""
    return live_sum_bytes(kernel) <= 4 * _MOST_MMA_THREADS * _MOST_SUMS_PER_THREAD


def fewer_registers(consumers: int) -> int:
    """How many of `CONSUMER_REGISTERS` a thread lacks, if more than two warpgroups multiply."""
    return CONSUMER_REGISTERS - _REGISTERS_WITH_THREE_GROUPS if consumers > 2 * WARPGROUP else 0


def consumer_registers(kernel: Kernel, consumers: int) -> int:
    """Roughly what a thread needs for the sums and operands of the kernel's hungriest loop."""
    structure, loops = Structure(kernel.body), defaultdict[Op | None, list[Product]](list)
    for op in kernel.body.find(Product):
        loops[structure.parent[op]].append(op)

    def held_bytes(products: list[Product]) -> int:
        tiles = [op.type for op in products] + [op.a_type for op in products if not op.a_in_shared]
        is_added_outside = len(products) == 1 and not products[0].accumulator
        return sum(tile.nbytes for tile in tiles + tiles[:is_added_outside])

    most = max(map(held_bytes, loops.values()), default=0)
    return most // 4 // consumers + _REGISTERS_BESIDE_SUMS


def wanted_blocks(kernel: Kernel, consumers: int, least: int = 1) -> int:
    """As many blocks as `occupancy` or `least` asks for, if they leave wgmma enough registers."""
    if kernel.resident_blocks:  # An earlier pass has settled it.
        return kernel.resident_blocks
    needed = consumer_registers(kernel, consumers)
    if consumers > WARPGROUP or needed > _MOST_REGISTERS_WITH_TWO_BLOCKS:
        return 1
    # Each of a multiprocessor's four quarters has its own registers, and runs whole warps.
    warps = _REGISTERS_PER_QUARTER // (WARP * (needed + -needed % 8)) * 4
    fitting = max(2, warps // (consumers // WARP + 1))
    return min(max(kernel.options.occupancy or 1, least), fitting)


def _most_live_sums(kernel: Kernel) -> int:
    """The most elements of products' results that wait for their users at any one time."""
    structure = Structure(kernel.body)
    position, lives = {op: n for n, op in enumerate(structure.parent)}, []
    for op in kernel.body.find(Mma):
        first: Op = op
        users = structure.users[op.result]
        outer = structure.parent[users[-1]] if users else None
        if isinstance(outer, For | If) and isinstance(users[-1], Yield):
            first, users = outer, structure.users[outer.results[users[-1].values.index(op.result)]]
        last = max(map(position.__getitem__, users), default=position[op])
        lives.append((range(position[first], last), op.result.type.size))
    return max((sum(n for life, n in lives if at.start in life) for at, _ in lives), default=0)


def consumer_threads(kernel: Kernel) -> int:
    """The threads that run wgmma: two warpgroups if both get rows, or if one lacks registers."""
    products = [op for op in kernel.body.find(Mma) if WGMMA.fits(op)]
    sizes = {op: op.result.type.size * (2 if WGMMA.adds_outside(op) else 1) for op in products}
    live = max(_live_sums(kernel, sizes), _most_live_sums(kernel)) // WARPGROUP
    wants_second_block = (kernel.options.occupancy or 1) > 1
    if wants_second_block and len(products) == 1 and live <= _ACCUMULATORS_PER_THREAD:
        return WARPGROUP  # Leaves room for the second block that `occupancy` asks for.
    is_tall = any(op.result.shape[-2] >= WARPGROUP for op in products)
    return 2 * WARPGROUP if is_tall or live > _MOST_ACCUMULATORS_PER_THREAD else WARPGROUP
