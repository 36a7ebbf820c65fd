import math

import numpy as np

from tilekit import simt
from tilekit.simt import bf16, fp16


def table(functions, *operands):
    @simt.jit
    def kernel(out, *operands):
        i = simt.grid(1)
        for row, function in enumerate(functions):
            out[row, i] = function(*[x[i] for x in operands])

    out = np.zeros((len(functions), len(operands[0])))
    kernel[1, len(operands[0])](out, *map(np.array, operands))
    return out


def test_arithmetic_and_comparisons():
    for module in fp16, bf16:
        names = "hadd_rn hsub_sat hmax hmin_nan hne hneu hltu".split()
        got = table(tuple(getattr(module, name) for name in names), [3, math.nan], [0.5, 2])
        expected = [[3.5, 1, 3, 0.5, 1, 1, 0], [math.nan, 0, 2, math.nan, 0, 1, 1]]
        np.testing.assert_array_equal(got.T, expected)


def test_conversions_round_in_their_direction():
    modes = "rn", "rz", "rd", "ru"
    to_half = tuple(getattr(fp16, f"__float2half_{mode}") for mode in modes)
    assert table(to_half, [2049.5, -1e6, -1e-9, 3.0]).T.tolist() == [
        [2050, 2048, 2048, 2050],
        [-math.inf, -65504, -math.inf, -65504],
        [0, 0, -(2**-24), 0],
        [3, 3, 3, 3],
    ]
    from_wide = tuple(getattr(bf16, f"int64_to_bfloat16_{mode}") for mode in modes)
    low, high = 2**62, 2**62 + 2**55
    assert table(from_wide, [low + 1, -low - 2**54 - 1]).T.tolist() == [
        [low, low, low, high],
        [-high, -low, -high, -low],
    ]
    to_integer = (
        *(getattr(bf16, f"bfloat16_to_int16_{m}") for m in modes),
        bf16.bfloat16_as_uint16,
    )
    assert table(to_integer, [-1.5]).ravel().tolist() == [-2, -1, -2, -1, 0xBFC0]
