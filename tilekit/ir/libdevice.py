"""The signatures of libdevice, NVIDIA's math library, by name without the prefix `__nv_`."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tilekit.ir.types import DType, float32, float64, int32, int64, uint16, uint32, uint64


class Prototype(NamedTuple):
    """`results` has the returned value first, and then those that C stores through pointers."""

    parameters: tuple[DType, ...]
    results: tuple[DType, ...]


_LETTERS = dict(f=float32, d=float64, i=int32, l=int64, H=uint16, I=uint32, L=uint64)

# Each of these exists for float64, and with an "f" after its name for float32. "x" is that type.
_REAL = {
    "x>x": """acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1
        erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 fabs floor j0 j1 lgamma log log10 log1p
        log2 logb nearbyint normcdf normcdfinv rcbrt rint round rsqrt sin sinh sinpi sqrt tan tanh
        tgamma trunc y0 y1""",
    "xx>x": "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder rhypot",
    "xxx>x": "fma norm3d rnorm3d",
    "xxxx>x": "norm4d rnorm4d",
    "xi>x": "ldexp powi scalbn",
    "ix>x": "jn yn",
    "x>i": "ilogb",
    "x>l": "llrint llround",
    "x>xx": "modf sincos sincospi",
    "x>xi": "frexp",
    "xx>xi": "remquo",
}

# Each of these exists with four endings, which say how it rounds.
_ROUNDINGS = ("_rn", "_rz", "_rd", "_ru")
_ROUNDED = {
    "f>f": "frcp fsqrt", "ff>f": "fadd fdiv fmul fsub", "fff>f": "fmaf fmaf_ieee",
    "d>d": "drcp dsqrt", "dd>d": "dadd ddiv dmul dsub", "ddd>d": "fma",
    "f>i": "float2int", "f>I": "float2uint", "f>l": "float2ll", "f>L": "float2ull",
    "d>i": "double2int", "d>I": "double2uint", "d>l": "double2ll", "d>L": "double2ull",
    "i>f": "int2float", "I>f": "uint2float", "l>f": "ll2float", "L>f": "ull2float",
    "d>f": "double2float", "l>d": "ll2double", "L>d": "ull2double",
}  # fmt: skip

_OTHERS = {
    "f>f": """fast_cosf fast_exp10f fast_expf fast_log10f fast_log2f fast_logf fast_sinf fast_tanf
        fast_tanhf frsqrt_rn saturatef""",
    "ff>f": "fast_fdividef fast_powf", "f>ff": "fast_sincosf", "d>d": "rcp64h",
    "f>i": "finitef float_as_int isinff isnanf signbitf",
    "d>i": "double2hiint double2loint isfinited isinfd isnand signbitd",
    "f>I": "float_as_uint", "f>H": "float2half_rn", "d>l": "double_as_longlong",
    "i>f": "int_as_float", "I>f": "uint_as_float", "H>f": "half2float", "ii>d": "hiloint2double",
    "i>d": "int2double_rn", "I>d": "uint2double_rn", "l>d": "longlong_as_double",
    "i>i": "abs clz ffs popc", "I>I": "brev", "l>i": "clzll ffsll popcll", "l>l": "llabs",
    "L>L": "brevll", "ll>l": "llmax llmin mul64hi", "LL>L": "ullmax ullmin umul64hi",
    "ii>i": "hadd max min mul24 mulhi rhadd", "II>I": "uhadd umax umin umul24 umulhi urhadd",
    "iiI>I": "sad", "III>I": "byte_perm usad",
}  # fmt: skip


@functools.cache
def prototypes() -> dict[str, Prototype]:
    """Every function of libdevice but `nan`, `norm` and `rnorm`, which read through a pointer."""
    families = [(_REAL, "", "d"), (_REAL, "f", "f"), (_OTHERS, "", "")]
    families += [(_ROUNDED, ending, "") for ending in _ROUNDINGS]
    return {
        name + ending: Prototype(*map(_dtypes, letters.replace("x", real).split(">")))
        for table, ending, real in families
        for letters, names in table.items()
        for name in names.split()
    }


def _dtypes(letters: str) -> tuple[DType, ...]:
    return tuple(_LETTERS[letter] for letter in letters)
