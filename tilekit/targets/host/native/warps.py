"""What the lanes of a warp do together: shuffles, `ldmatrix`, `stmatrix` and `mma.sync`.

Each lane leaves its operands in its register slots, and finds its results there afterwards.
The ISA describes fragments by a lane's group, `lane // 4`, and its place in it, `lane % 4`.
"""

from __future__ import annotations

from itertools import product

from tilekit.arch import WARP
from tilekit.codegen.llvm import Reg, i32
from tilekit.targets.host.native.routine import Record, Routine, address_of, routine
from tilekit.targets.host.state import Thread

# The slots of `mma`'s operands: four words of A, two of B, the accumulator, and their decoding.
MMA_A, MMA_B, MMA_ACCUMULATOR = 0, 4, 6
_MMA_DECODING = 10
_MATRIX_OPERANDS = 4  # The slot after the four words that `ldmatrix` and `stmatrix` move.
_MAX_DEPTH = 32  # The largest K of an `mma.sync`, which 8-bit elements have.


def _slot(code: Routine, lanes: Reg, lane: Reg, number: Reg | int) -> Reg:
    return Record(code, Thread, lanes).at(lane).address("registers", number)


def _put(code: Routine, first: int, *operands: Reg) -> None:
    """Fill the current thread's slots."""
    for number, operand in enumerate(operands, first):
        code.store(operand, code.current().address("registers", number))


def _take(code: Routine, first: int, *types: str) -> list[Reg]:
    """Read the current thread's register slots. In a warp-wide operation, it is the first lane."""
    slots = (code.current().address("registers", first + n) for n in range(len(types)))
    return [code.load(type, slot) for type, slot in zip(types, slots)]


def _divmod(code: Routine, number: Reg, divisor: int) -> tuple[Reg, Reg]:
    return code.binary("udiv", number, divisor), code.binary("urem", number, divisor)


def _lane(code: Routine, group: Reg, place: Reg | int) -> Reg:
    return code.add(code.mul(group, 4), place)


@routine("ptr", "i32")
def do_nothing(code: Routine, lanes: Reg, present: Reg) -> None:
    pass


@routine("i32", "i32", "i32", "i32")
def shuffle(code: Routine, word: Reg, source: Reg, members: Reg, site: Reg) -> Reg:
    """The word of lane `source`: this lane's own if there is no such lane."""
    thread = code.current()
    source = code.select(code.icmp("ult", source, WARP), source, thread["laneid"])
    _put(code, 0, word, source)
    code.run("meet", address_of("exchange"), members, 0, site)
    return code.load("i32", thread.address("registers", 1))


@routine("ptr", "i32")
def exchange(code: Routine, lanes: Reg, present: Reg) -> None:
    with code.each(WARP) as lane, code.when(code.has_bit(present, lane)):
        source = code.load("i32", _slot(code, lanes, lane, 1))
        word = code.load("i32", _slot(code, lanes, source, 0))
        word_or_garbage = code.select(code.has_bit(present, source), word, i32(-1))
        code.store(word_or_garbage, _slot(code, lanes, lane, 1))


@routine("i32", "i32", "i1", "i1", "i32")
def move_matrices(
    code: Routine, address: Reg, count: Reg, transposed: Reg, stores: Reg, site: Reg
) -> None:
    """`ldmatrix` into the first `count` slots, or `stmatrix` from them."""
    _put(code, _MATRIX_OPERANDS, address, count, transposed, stores)
    code.run("converge", address_of("move_rows"), site)


@routine("ptr", "i32")
def move_rows(code: Routine, lanes: Reg, present: Reg) -> None:
    """Lane `8 * matrix + row` has the address of that row, which holds eight 16-bit elements."""
    leader = code.current()
    _, count, transposed, stores = _take(code, _MATRIX_OPERANDS, "i32", "i32", "i1", "i1")
    with code.each(code.mul(count, 8)) as addresser:
        matrix, row = _divmod(code, addresser, 8)
        address = code.load("i32", _slot(code, lanes, addresser, _MATRIX_OPERANDS))
        start = code.shared_pointer(address)
        code.run("access_shared", start, 16, 16, leader["site"], stores)
        with code.each(8) as column:
            group = code.select(transposed, column, row)
            place, half = _divmod(code, code.select(transposed, row, column), 2)
            word = _slot(code, lanes, _lane(code, group, place), matrix)
            register = code.advance(word, code.mul(half, 2))
            memory = code.advance(start, code.mul(column, 2))
            element = code.load("i16", code.select(stores, register, memory))
            code.store(element, code.select(stores, memory, register))


@routine("i32", "i32", "i32", "i32", "i1", "i32")
def mma(
    code: Routine, a_format: Reg, b_format: Reg, width: Reg, used: Reg, integral: Reg, site: Reg
) -> None:
    """m16n8 on elements of `width` bits, whose top `used` bits index their format's decoder."""
    a_decoder, b_decoder = code.machine["decoders", a_format], code.machine["decoders", b_format]
    _put(code, _MMA_DECODING, a_decoder, b_decoder, width, used, integral)
    code.run("converge", address_of("multiply"), site)


@routine("ptr", "i32")
def multiply(code: Routine, lanes: Reg, present: Reg) -> None:
    formats = _take(code, _MMA_DECODING, "ptr", "ptr", "i32", "i32", "i1")
    a_decoder, b_decoder, width, used, integral = formats
    depth = code.binary("udiv", i32(8 * 32), width)
    a = _decode(code, lanes, MMA_A, 16, a_decoder, width, used)
    b = _decode(code, lanes, MMA_B, 8, b_decoder, width, used)
    with code.each(16) as row:
        sums = code.variable(Reg("<8 x double>", "zeroinitializer"))
        with code.each(depth) as k:
            left = code.load("double", code.advance(a, code.mul(code.add(code.mul(k, 16), row), 8)))
            right = code.load(sums.type, code.advance(b, code.mul(k, 64)))
            products = code.binary("fmul", code.vector([left] * 8), right)
            sums.set(code.binary("fadd", sums.get(), products))
        half, group = _divmod(code, row, 8)
        with code.each(8) as column:
            place, odd = _divmod(code, column, 2)
            number = code.add(code.add(code.mul(half, 2), odd), MMA_ACCUMULATOR)
            total = code.pure("double", f"extractelement {sums.get()}, {column}")
            slot = _slot(code, lanes, _lane(code, group, place), number)
            _accumulate(code, slot, total, integral)


def _decode(
    code: Routine, lanes: Reg, first_slot: int, lines: int, decoder: Reg, width: Reg, used: Reg
) -> Reg:
    """An operand's values as [k][line], where a line is a row of A or a column of B.

    A line has eight words. Each slot holds four of them for eight lines, and lines advance first.
    """
    matrix = code.alloca(f"[{_MAX_DEPTH * lines} x double]", 64)
    per_word, unused = code.binary("udiv", i32(32), width), code.binary("sub", i32(32), used)
    with code.each(per_word) as element, code.each(WARP) as lane:
        group, place = _divmod(code, lane, 4)
        above = code.binary("sub", i32(32), code.mul(code.add(element, 1), width))
        for slot, (first_word, first_line) in enumerate(product((0, 4), range(0, lines, 8))):
            word = code.load("i32", _slot(code, lanes, lane, first_slot + slot))
            bits = code.binary("lshr", code.binary("shl", word, above), unused)
            value = code.load("double", code.advance(decoder, code.mul(bits, 8)))
            k = code.add(code.mul(code.add(place, first_word), per_word), element)
            index = code.add(code.mul(k, lines), code.add(group, first_line))
            code.store(value, code.advance(matrix, code.mul(index, 8)))
    return matrix


def _accumulate(code: Routine, slot: Reg, total: Reg, integral: Reg) -> None:
    as_integer = code.add(code.load("i32", slot), code.convert("fptosi", total, "i32"))
    wide = code.binary("fadd", code.convert("fpext", code.load("float", slot), "double"), total)
    as_float = code.bitcast(code.convert("fptrunc", wide, "float"), "i32")
    code.store(code.select(integral, as_integer, as_float), slot)


@routine("ptr", "i32")
def multiply_doubles(code: Routine, lanes: Reg, present: Reg) -> None:
    """m8n8k4. A lane has A[group][place], B[place][group] and C[group][2 * place + (0, 1)]."""
    with code.each(WARP) as lane, code.each(2) as odd, code.each(4) as k:
        group, place = _divmod(code, lane, 4)
        column = code.add(code.mul(place, 2), odd)
        left = code.load("double", _slot(code, lanes, _lane(code, group, k), MMA_A))
        right = code.load("double", _slot(code, lanes, _lane(code, column, k), MMA_B))
        slot = _slot(code, lanes, lane, code.add(odd, MMA_ACCUMULATOR))
        total = code.call("double", "llvm.fma.f64", left, right, code.load("double", slot))
        code.store(total, slot)
