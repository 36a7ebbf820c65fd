"""Runs single elementwise ops on chosen bit patterns, for any dtype and IR function."""

import itertools
import math

import numpy as np

import tilekit as tk
from tilekit.frontend.staging import builtin, current
from tilekit.ir.folding import fold
from tilekit.ir.numerics import FORMATS, decode, encode
from tilekit.ir.ops.arithmetic import Binary, Bitcast, Cast, Constant, Fma, Unary
from tilekit.ir.types import DTYPES, TileType
from tilekit.language.tile import Tile

NUMBERS = [dtype for dtype in DTYPES.values() if dtype.kind != "pointer"]
INTEGERS = [dtype for dtype in NUMBERS if not dtype.is_float]
FLOATS = [dtype for dtype in NUMBERS if dtype.is_float and dtype.arithmetic]

TILE = 256


def operation(function, arity, rounding=None, flush=False):
    """A function that makes the op from the first `arity` of its operands."""
    if function == "fma":
        return lambda *operands: Fma(*operands, rounding, flush)
    kind = Unary if arity == 1 else Binary
    return lambda *operands: kind(function, *operands[:arity], rounding, flush)


def conversion(target, rounding=None):
    return lambda x, *_: Cast(x, target, rounding)


def exact_functions(dtype):
    """The arity of each function that has one right answer on `dtype`."""
    unary, binary = "neg abs", "add sub mul floordiv ceildiv mod min max"
    if dtype.is_float:
        unary, binary = (
            f"{unary} sqrt floor ceil trunc rint",
            f"{binary} div copysign min_nan max_nan",
        )
    else:
        unary, binary = f"{unary} not popc clz ffs brev", f"{binary} and or xor shl shr pow"
    return dict.fromkeys(unary.split(), 1) | dict.fromkeys(binary.split(), 2)


def constant(number, like):
    return Constant(number, like.type).result


def folded(make, dtype, numbers):
    """What an op folds to on constants."""
    result = fold(make(*(Constant(number, TileType(dtype)).result for number in numbers)))
    return (result if isinstance(result, Constant) else result.producer).value


def edge_values(dtype, random=4):
    """The numbers where arithmetic on `dtype` tends to go wrong, and some random ones."""
    if dtype.is_bool:
        return [False, True]
    if dtype.is_float:
        format = FORMATS[dtype]
        numbers = [0.0, -0.0, 1, -1, 0.1, 0.5, 1.5, 2.5, -2.5, 7, 300, -129, 2**31, 2**63]
        bits = [encode(number, dtype) for number in [*numbers, math.inf, -math.inf, math.nan]]
        bits += [code << format.padding_bits for code in (1, format.greatest_code)]
    else:
        least, greatest = dtype.bounds
        numbers = [0, 1, -1, 2, -2, 3, 7, -7, least, greatest]
        numbers += [dtype.bitwidth - 1, dtype.bitwidth, 2 ** (dtype.bitwidth // 2) + 1]
        bits = [encode(number, dtype) for number in numbers]
    bits += np.random.default_rng(0).integers(2**dtype.bitwidth, size=random, dtype="u8").tolist()
    return [decode(pattern, dtype) for pattern in bits]


def edge_pairs(dtype):
    return list(itertools.product(edge_values(dtype), repeat=2))


def kernel_of(makers, dtype, **options):
    """A kernel that reads rows of bits as `dtype`, and writes a row of bits for each op."""

    @builtin
    def body(operands, results):
        trace, block = current(), tk.bid(0)
        values = []
        for row in range(3):
            bits = tk.astype(tk.load(operands, (row, block), (1, TILE)), _bits(dtype))
            values.append(trace.emit(Bitcast(bits.value, dtype)))
        for row, make in enumerate(makers):
            op = make(*values)
            for operand in op.operands:
                if isinstance(operand.producer, Constant):
                    trace.add(operand.producer)
            result = trace.emit(op)
            bits = Tile(trace.emit(Bitcast(result, _bits(result.dtype))))
            tk.store(results, (row, block), tk.astype(bits, tk.uint64))

    @tk.kernel(**options)
    def apply(operands, results):
        body(operands, results)

    return apply


def _bits(dtype):
    return DTYPES[f"uint{8 * dtype.itemsize}"]


def run(makers, dtype, cases, **options):
    """For each op, its result on each case, which is a tuple of up to three numbers."""
    operands = np.zeros((3, tk.cdiv(len(cases), TILE) * TILE), np.uint64)
    for row, numbers in enumerate(zip(*cases)):
        operands[row, : len(cases)] = [encode(number, dtype) for number in numbers]
    results = np.zeros((len(makers), operands.shape[1]), np.uint64)
    kernel_of(makers, dtype, **options)[operands.shape[1] // TILE](operands, results)
    blank = Constant(0, TileType(dtype)).result
    return [
        [
            decode(bits, make(blank, blank, blank).result.dtype)
            for bits in row[: len(cases)].tolist()
        ]
        for make, row in zip(makers, results)
    ]


def compile_for(arch, makers, dtype, **options):
    array = np.zeros((3, TILE), np.uint64)
    return kernel_of(makers, dtype, **options).compile(array, array.copy(), arch=arch)


def differences(cases, actual, expected):
    """The first few cases that differ. The two zeros do, and two NaNs do not."""
    triples = zip(cases, actual, expected, strict=True)
    return [triple for triple in triples if repr(triple[1]) != repr(triple[2])][:5]
