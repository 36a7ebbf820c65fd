"""Runs libdevice's own code on the CPU, with a routine in place of each GPU instruction in it.

An instruction that only approximates is computed accurately, so last bits can differ from a GPU's.
"""

from __future__ import annotations

import functools
import re

from tilekit.codegen.elementwise.conversions import cast
from tilekit.codegen.elementwise.routines import define_routine, intrinsic
from tilekit.codegen.llvm import Function, Reg, bit_width, i32, integer, real
from tilekit.codegen.math_primitives import Math
from tilekit.errors import TileUnsupportedFeatureError
from tilekit.ir import types

_INTRINSIC = re.compile(r"@llvm\.(?:nvvm\.|(?=convert\.))([\w.]+)(\(.*)")
_ASSEMBLY = re.compile(r'asm (?:sideeffect )?"(.*)", "[^"]*"(\(.*)')
_ARGUMENT_TYPE = re.compile(r"(?:\(|, )(\w+) ")

# libdevice's assembly of several lines, each known by an instruction that no later one has.
_SEQUENCES = {
    "mul.lo.u32": "wide_product",
    "mad.lo.cc": "wide_product",
    "sub.cc": "wide_sub",
    "add.cc": "wide_add",
    "setp.equ": "select_equal",
}
_DTYPES = {"h": types.float16, "f": types.float32, "d": types.float64}
_DTYPES |= {"i": types.int32, "ui": types.uint32, "ll": types.int64, "ull": types.uint64}
_TO_WHOLE = {"rn": "rint", "rz": "trunc", "rm": "floor", "rp": "ceil"}
_FUNCTIONS = {"fabs": "abs", "fmin": "min", "fmax": "max", "round": "rint"}
_FUNCTIONS |= {"ex2": "exp2", "lg2": "log2"}
_FUNCTIONS |= {n: n for n in "add sub mul div fma sqrt rsqrt sin cos floor ceil trunc".split()}


def without_gpu_instructions(math: Math, text: str) -> str:
    """`text`, an entity of libdevice, calling routines that this adds to the module of `math`."""
    if text.startswith("declare"):
        return "" if _INTRINSIC.search(text) else text

    def replace(instruction: str, arguments: str) -> str:
        held = _ARGUMENT_TYPE.findall(arguments)

        def build(code: Function, *operands: Reg) -> Reg:
            return _emulate(type(math)(code, math.arch), instruction.split("."), operands)

        name = ".".join(["ptx", instruction, *held])
        return f"@{define_routine(math.code.module, name, 'nounwind', held, build)}{arguments}"

    text = _INTRINSIC.sub(lambda call: replace(*call.groups()), text)
    return _ASSEMBLY.sub(lambda call: replace(_name_of(call[1]), call[2]), text)


def _name_of(assembly: str) -> str:
    sequences = (name for mark, name in _SEQUENCES.items() if mark in assembly)
    return next(sequences, assembly.split()[0])


def _emulate(math: Math, words: list[str], operands: tuple[Reg, ...]) -> Reg:
    code, x = math.code, operands[0]
    rounding = next((word for word in words if word in _TO_WHOLE), None)
    match words:
        case ["rcp", *_]:
            return _emulate(math, ["div", *words[1:]], (real(x.type, 1.0), x))
        case [name, *_] if name in _FUNCTIONS:
            return math.compute(_FUNCTIONS[name], [operands], rounding, "ftz" in words)[0]
        case ["saturate", *_]:
            return math.exact("min", math.exact("max", x, real(x.type, 0.0)), real(x.type, 1.0))
        case ["convert", "from", "fp16", _]:
            return math.widen([code.bitcast(x, "half")], types.float16)[0]
        case [name, *_] if rounding and "2" in name:
            source, target = (_DTYPES[each] for each in name.split("2"))
            return _convert(math, x, source, target, rounding)
        case ["select_equal"]:
            return code.select(math.compare("ueq", x, operands[1]), *operands[2:])
    return _on_bits(code, words, operands)


def _convert(math: Math, x: Reg, source: types.DType, target: types.DType, rounding: str) -> Reg:
    if target.is_integer:
        return math.to_integer(math.exact(_TO_WHOLE[rounding], x), target)
    code = math.code
    if source.is_integer and rounding != "rn":  # A float64 holds each half of the bits exactly.
        wide = code.resize(x, "i64", signed=source.is_signed)
        halves = [code.and_(wide, mask) for mask in (0xFFFFFFFF, ~0xFFFFFFFF)]
        floats = tuple(math.from_integer(half, source, "double") for half in halves)
        x, source = math.directed("add", floats, rounding), types.float64
    (result,) = cast(math, [x], source, target, rounding)
    return code.bitcast(result, "i16") if target is types.float16 else result


def _on_bits(code: Function, words: list[str], operands: tuple[Reg, ...]) -> Reg:
    x, is_signed = operands[0], words[-1] in ("i", "ll")
    doubled = f"i{2 * bit_width(x.type)}"
    widened = (code.resize(each, doubled, signed=is_signed) for each in operands)
    match words:
        case ["mulhi", _]:
            return _halves(code, code.mul(*widened))[1]
        case ["wide_product"]:
            product = code.mul(next(widened), next(widened))
            return _pair(code, functools.reduce(code.add, widened, product))
        case ["wide_add" | "wide_sub" as name]:
            sides = _joined(code, *operands[:2]), _joined(code, *operands[2:])
            return _pair(code, code.binary(name.removeprefix("wide_"), *sides))
        case ["sad", _]:
            ends = (intrinsic(code, "us"[is_signed] + end, *operands[:2]) for end in ("max", "min"))
            return code.add(code.binary("sub", *ends), operands[2])
        case ["lohi", "i2d"]:
            return code.bitcast(_joined(code, *operands), "double")
        case ["d2i", half]:
            return _halves(code, code.bitcast(x, "i64"))[half == "hi"]
        case ["bfind", "shiftamt", "u32"]:
            zeros = intrinsic(code, "ctlz", x, integer("i1", 0))
            return code.select(code.icmp("eq", x, 0), i32(-1), zeros)
        case ["prmt"]:
            return _permuted(code, _joined(code, *operands[:2]), operands[2])
    raise TileUnsupportedFeatureError(f"the CPU target cannot run libdevice's {'.'.join(words)}")


def _joined(code: Function, low: Reg, high: Reg) -> Reg:
    return code.bitcast(code.vector([low, high]), f"i{2 * bit_width(low.type)}")


def _halves(code: Function, x: Reg) -> list[Reg]:
    return code.elements(code.bitcast(x, f"<2 x i{bit_width(x.type) // 2}>"))


def _pair(code: Function, x: Reg) -> Reg:
    """The halves of an integer as a struct, which is how assembly gives two results."""
    return code.struct(_halves(code, x))


def _permuted(code: Function, source: Reg, selectors: Reg) -> Reg:
    """Each four bits of `selectors` pick a byte of `source`, or with their top bit its sign."""
    picked = []
    for position in range(4):
        selector = code.resize(code.binary("lshr", selectors, 4 * position), "i64")
        byte = code.resize(code.binary("lshr", source, code.mul(code.and_(selector, 7), 8)), "i8")
        wants_sign = code.icmp("ne", code.and_(selector, 8), 0)
        picked.append(code.select(wants_sign, code.binary("ashr", byte, 7), byte))
    return code.pack(picked)[0]
