"""Atomic updates on the GPU: one instruction where there is one, else a compare-and-swap loop."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilekit.arch import Arch
from tilekit.codegen.elementwise import floats, integers
from tilekit.codegen.llvm import Function, Reg, bit_width, i32, register_type
from tilekit.ir.modes import Order, Scope
from tilekit.ir.numerics import encode
from tilekit.ir.types import DType, bfloat16, float16, global_pointer, shared_pointer
from tilekit.targets.nvptx.assembly import call_assembly, scope_name
from tilekit.targets.nvptx.math import NvptxMath

_SPACES = {register_type(global_pointer): ".global", register_type(shared_pointer): ".shared"}


def emit_atomic(
    code: Function,
    arch: Arch,
    function: str,
    dtype: DType,
    pointer: Reg,
    operands: Sequence[Reg],
    order: Order,
    scope: Scope,
) -> Reg:
    """Update one element, as `Memory.atomic` describes, and give its old value."""
    space = _SPACES.get(pointer.type, "")
    prefix = f"atom.{'relaxed' if order == 'weak' else order}.{scope_name(scope, arch)}{space}"
    address = code.bitcast(pointer, "i64")
    words = [code.pack([operand])[0] for operand in operands]
    if operation := _operation(arch, function, dtype):
        old = _atom(code, f"{prefix}.{operation}", address, words)
    elif function in ("min", "max") and dtype.bitwidth >= 32:
        old = _float_extreme(code, arch, function, dtype, prefix, address, *words)
    else:
        old = _retry(code, arch, function, dtype, f"{prefix}.cas", address, words)
    return code.unpack([old], register_type(dtype))[0]


def _operation(arch: Arch, function: str, dtype: DType) -> str | None:
    """The operation and type suffix of `atom`, such as "add.f32", or None if PTX has none."""
    bits = dtype.bitwidth
    if function == "add" and (dtype is float16 or (dtype is bfloat16 and arch.capability >= 90)):
        return "add.noftz.f16" if dtype is float16 else "add.noftz.bf16"
    if bits < 32:
        return None
    if function == "add":
        return f"add.{'f' if dtype.is_float else 'u'}{bits}"
    if function in ("min", "max", "min_nan", "max_nan"):
        return None if dtype.is_float else f"{function[:3]}.{'s' if dtype.is_signed else 'u'}{bits}"
    return f"{'exch' if function == 'xchg' else function}.b{bits}"


def _atom(code: Function, name: str, address: Reg, words: Sequence[Reg]) -> Reg:
    slots = ", ".join(f"${n + 2}" for n in range(len(words)))
    text, inputs = f'"{name} $0, [$1], {slots};"', [address, *words]
    return call_assembly(code, text, [words[0].type], [], inputs, pure=False, convergent=False)


def _float_extreme(
    code: Function, arch: Arch, function: str, dtype: DType, prefix: str, address: Reg, bits: Reg
) -> Reg:
    """The `min` or `max` of floats by integer atomics, which need no retries under contention.

    Positive floats are ordered as signed integers are, and negative ones as unsigned integers in
    reverse. That fails only where a NaN would win, and then the loop takes over.
    """
    width, opposite = dtype.bitwidth, "min" if function == "max" else "max"

    def is_nan(word: Reg) -> Reg:
        return code.icmp("ugt", code.and_(word, (1 << width - 1) - 1), encode(math.inf, dtype))

    old, is_negative = code.variable(bits), code.icmp("slt", bits, 0)
    with code.when(code.not_(is_nan(bits))):
        with code.when(is_negative):
            old.set(_atom(code, f"{prefix}.{opposite}.u{width}", address, [bits]))
        with code.when(code.not_(is_negative)):
            old.set(_atom(code, f"{prefix}.{function}.s{width}", address, [bits]))
    found = old.get()
    has_won = code.and_(is_nan(found), code.icmp("sge" if function == "max" else "slt", found, 0))
    with code.when(code.or_(is_nan(bits), has_won)):
        old.set(_retry(code, arch, function, dtype, f"{prefix}.cas", address, [bits]))
    return old.get()


def _retry(
    code: Function,
    arch: Arch,
    function: str,
    dtype: DType,
    swap: str,
    address: Reg,
    operands: Sequence[Reg],
) -> Reg:
    """Loop on `atom.cas` of the aligned word that holds the element, until it succeeds."""
    type, word_bytes = operands[0].type, max(dtype.itemsize, 4)
    word_type, shift = f"i{8 * word_bytes}", i32(0)
    if dtype.itemsize < word_bytes:
        shift = code.mul(code.and_(code.resize(address, "i32"), word_bytes - 1), 8)
        address = code.and_(address, -word_bytes)
    shift = code.resize(shift, word_type)

    def element(word: Reg) -> Reg:
        return code.resize(code.binary("lshr", word, shift), type)

    seen = code.variable(Reg(word_type, "0"))  # A guess. A failed `cas` gives the true word.
    with code.forever() as stay_while:
        expected = seen.get()
        old = element(expected)
        change = code.binary("xor", old, _updated(code, arch, function, dtype, old, operands))
        in_place = code.binary("shl", code.resize(change, word_type), shift)
        new = code.binary("xor", expected, in_place)
        found = _atom(code, f"{swap}.b{bit_width(word_type)}", address, [expected, new])
        seen.set(found)
        stay_while(code.icmp("ne", found, expected))
    return element(seen.get())


def _updated(
    code: Function, arch: Arch, function: str, dtype: DType, old: Reg, operands: Sequence[Reg]
) -> Reg:
    """The new bits of an element whose bits were `old`."""
    if function == "xchg":
        return operands[0]
    if function == "cas":
        return code.select(code.icmp("eq", old, operands[0]), operands[1], old)
    x, y = code.unpack([old, operands[0]], register_type(dtype))
    if dtype.is_float:
        return code.pack(floats.compute(NvptxMath(code, arch), function, dtype, [(x, y)]))[0]
    return code.pack([integers.compute(code, function, dtype, x, y)])[0]
