"""Inline PTX with LLVM's constraints, on packs of elements and with several results.

The IR's op takes one element of each operand, and has one result. So packs are put together with
shifts, and the op stores as many output registers as fit in 64 bits. The others are local to it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tilekit.errors import TileTypeError, TileUnsupportedFeatureError, TileValueError
from tilekit.frontend.staging import builtin, current
from tilekit.ir.core import Value
from tilekit.ir.ops.arithmetic import constant_of
from tilekit.ir.ops.foreign import InlinePtx, PureInlinePtx
from tilekit.ir.types import DType, Shape, bool_, uint16, uint32, uint64
from tilekit.language.arguments import as_items, checked_shape, describe
from tilekit.language.broadcasting import broadcast, common_shape
from tilekit.language.combining import is_group
from tilekit.language.foreign import checked_template
from tilekit.language.operands import converted, literal, reinterpreted
from tilekit.signature.dtypes import unsigned_like
from tilekit.triton.language.casts import loaded_as, stored_as
from tilekit.triton.language.constants import unwrapped
from tilekit.triton.language.dtypes import checked_dtype
from tilekit.triton.language.packs import packed, unpacked
from tilekit.triton.language.tensors import Pointer, to_tensor

# PTX's untyped registers suit instructions on floats too.
_REGISTERS = dict(b=bool_, c=uint16, h=uint16, r=uint32, f=uint32, l=uint64, d=uint64)
_OPERAND = re.compile(r"\$(\d+|\$)")


@builtin
def inline_asm_elementwise(
    asm: str, constraints: str, args: Sequence[Any], dtype: Any, is_pure: bool, pack: int
) -> Any:
    """Run PTX on `pack` elements of each of `args` at a time, for results of `dtype` or `dtype`s.

    `constraints` lists the output registers and then the inputs. Narrow elements share a word.
    """
    if not (isinstance(asm, str) and isinstance(constraints, str)):
        raise TileTypeError("`asm` and `constraints` must be constant strings")
    checked_shape(pack, "`pack`")
    operands = [to_tensor(each) for each in as_items(unwrapped(args))]
    types = [checked_dtype(each) for each in as_items(unwrapped(dtype))]
    shape = common_shape(*(each.shape for each in operands))
    elements = [broadcast(stored_as(each, each.dtype), shape) for each in operands]
    words = [word for each in elements for word in _words(unpacked(each, pack))]

    listed = [each for each in constraints.replace(" ", "").split(",") if not each.startswith("~")]
    outputs = [_register(each.lstrip("=&")) for each in listed if each.startswith("=")]
    inputs = [each for each in listed if not each.startswith("=")]
    needed = sum(pack // _per_word(each.ir, pack) for each in types), len(words)
    if (len(outputs), len(inputs)) != needed:
        raise TileValueError(
            f"the constraints name {len(outputs)} outputs and {len(inputs)} inputs, but "
            f"`dtype` and `args` fill {needed[0]} and {needed[1]} registers"
        )
    text = checked_template(re.sub(r"\$\{(\d+)\}", r"$\1", asm), range(len(listed)))
    # An op's effects are ordered by the memory that it names.
    bases = [] if is_pure else [each.base for each in operands if isinstance(each, Pointer)]
    registers = iter(_Statement(text, outputs, inputs, words).run(bases, bool(is_pure)))
    results = tuple(loaded_as(_elements(registers, t.ir, pack, shape), t) for t in types)
    return results if is_group(unwrapped(dtype)) else results[0]


def _register(letter: str) -> DType:
    if letter not in _REGISTERS:
        raise TileValueError(f"{describe(letter)} is not a constraint on a PTX register")
    return _REGISTERS[letter]


def _per_word(dtype: DType, pack: int) -> int:
    return 1 if dtype.is_bool else min(max(4 // dtype.itemsize, 1), pack)


def _bits(dtype: DType) -> DType:
    return dtype if dtype.is_bool else unsigned_like(dtype)


def _words(columns: Sequence[Value]) -> Iterator[Value]:
    """The registers that hold a pack, with the first element in the lowest bits."""
    trace, dtype = current(), columns[0].dtype
    count = _per_word(dtype, len(columns))
    for start in range(0, len(columns), count):
        word, *others = (reinterpreted(x, _bits(dtype)) for x in columns[start : start + count])
        for place, other in enumerate(others, 1):
            shifted = trace.binary("shl", converted(other, uint32), place * dtype.bitwidth)
            word = trace.binary("or", converted(word, uint32), shifted)
        yield word


def _fields(word: Value, types: Sequence[DType]) -> Iterator[Value]:
    """The unsigned integers that lie side by side in `word`."""
    start = 0
    for dtype in types:
        yield converted(current().binary("shr", word, start) if start else word, dtype)
        start += dtype.bitwidth


def _elements(registers: Iterator[Value], dtype: DType, pack: int, shape: Shape) -> Value:
    count, columns = _per_word(dtype, pack), list[Value]()
    while len(columns) < pack:
        columns += _fields(next(registers), [_bits(dtype)] * count)
    return reinterpreted(packed(columns, shape), dtype)


class _Statement:
    """The user's PTX, with its outputs in local registers and its inputs as the op's operands."""

    def __init__(
        self, text: str, outputs: Sequence[DType], inputs: Sequence[str], words: Sequence[Value]
    ):
        self._outputs, self._operands = outputs, list[Value]()
        self._names = [f"%output{n}" for n in range(len(outputs))]
        self._lines = [f".reg .{_ptx_type(t)} {name};" for t, name in zip(outputs, self._names)]
        names = self._names + list(map(self._input, inputs, words))
        body = _OPERAND.sub(lambda m: m[0] if m[1] == "$" else names[int(m[1])], text)
        self._lines += ["{", body, "}"]
        self._shape = words[0].shape if words else ()

    def _input(self, constraint: str, word: Value) -> str:
        """What stands for an input in the text."""
        if constraint in ("n", "i"):
            if (number := constant_of(word)) is None:
                raise TileTypeError(f"the constraint {constraint!r} needs a constant")
            return str(int(number))
        if not constraint.isdecimal() or int(constraint) >= len(self._outputs):
            self._operands.append(converted(word, _register(constraint)))
            return f"${len(self._operands)}"
        dtype, name = self._outputs[int(constraint)], self._names[int(constraint)]
        self._operands.append(converted(word, dtype))
        self._lines.append(f"mov.{_ptx_type(dtype)} {name}, ${len(self._operands)};")
        return name

    def run(self, bases: Sequence[Value], is_pure: bool) -> list[Value]:
        """The output registers. Pure PTX is repeated for each, and ptxas merges the copies."""
        if is_pure or len(self._outputs) == 1:
            moves = zip(self._outputs, self._names)
            return [self._emit(f"mov.{_ptx_type(t)} $0, {n};", t, bases, is_pure) for t, n in moves]
        kinds = set(self._outputs)
        width = sum(dtype.bitwidth for dtype in self._outputs)
        if len(kinds) != 1 or bool_ in kinds or width not in (32, 64):
            raise TileUnsupportedFeatureError(
                "inline assembly that is not pure must have one output, or equal ones of 32 or 64 "
                "bits together"
            )
        move = f"mov.b{width} $0, {{{', '.join(self._names)}}};"
        word = self._emit(move, uint32 if width == 32 else uint64, bases, is_pure)
        return list(_fields(word, self._outputs))

    def _emit(self, move: str, dtype: DType, bases: Sequence[Value], is_pure: bool) -> Value:
        operands = [*self._operands, *(broadcast(base, self._shape) for base in bases)]
        written = tuple(range(len(self._operands), len(operands)))
        if self._shape and not operands:  # An operand gives the op its shape.
            operands = [literal(0, uint32, self._shape)]
        kind, text = PureInlinePtx if is_pure else InlinePtx, "\n\t".join([*self._lines, move])
        return current().emit(kind(tuple(operands), text, dtype, written))


def _ptx_type(register: DType) -> str:
    return "pred" if register.is_bool else f"b{register.bitwidth}"
