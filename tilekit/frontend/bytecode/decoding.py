"""Rewrites the bytecode of each CPython release into one instruction set."""

from __future__ import annotations

import dis
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from tilekit.errors import TileUnsupportedFeatureError
from tilekit.frontend.bytecode import syntax
from tilekit.frontend.bytecode.instructions import (
    FINAL,
    NULL,
    Application,
    CallShape,
    Formatting,
    Instruction,
    Opcode,
    Unpacking,
)

VERSION = sys.version_info[:2]
NEWEST_VERSION = (3, 14)

Step = tuple[Opcode, Any]


def _apply(function: Callable[..., Any], operands: int) -> Step:
    return Opcode.APPLY, Application(function, operands)


_POP: Step = (Opcode.POP, None)
_PUSH_NULL: Step = (Opcode.CONSTANT, NULL)
_PUSH_NONE: Step = (Opcode.CONSTANT, None)
_ASSIGN_ITEM = [_apply(syntax.assign_item, 3), _POP]

# A BRANCH's argument is the truth value on which CPython jumps.
_FIXED: dict[str, list[Step]] = {
    "BEFORE_WITH": [
        (Opcode.COPY, 1),
        (Opcode.ATTRIBUTE, "__exit__"),
        (Opcode.SWAP, 2),
        (Opcode.ATTRIBUTE, "__enter__"),
        _PUSH_NULL,
        (Opcode.CALL, CallShape(0)),
    ],
    "BINARY_SLICE": [_apply(slice, 2), _apply(operator.getitem, 2)],
    "BINARY_SUBSCR": [_apply(operator.getitem, 2)],
    # Our FOR has dropped the iterator, for which 3.13 and later have a separate pop.
    "END_FOR": [_PUSH_NONE] if VERSION >= (3, 13) else [],
    "FOR_ITER": [(Opcode.FOR, None)],
    "GET_ITER": [_apply(syntax.iterate, 1)],
    "INTRINSIC_LIST_TO_TUPLE": [_apply(tuple, 1)],
    "INTRINSIC_UNARY_POSITIVE": [_apply(operator.pos, 1)],
    "JUMP_IF_FALSE_OR_POP": [(Opcode.COPY, 1), (Opcode.BRANCH, False), _POP],
    "JUMP_IF_TRUE_OR_POP": [(Opcode.COPY, 1), (Opcode.BRANCH, True), _POP],
    "LIST_TO_TUPLE": [_apply(tuple, 1)],
    "LOAD_ASSERTION_ERROR": [(Opcode.CONSTANT, AssertionError)],
    "POP_ITER": [_POP],
    "POP_JUMP_IF_FALSE": [(Opcode.BRANCH, False)],
    "POP_JUMP_IF_NONE": [_apply(syntax.is_none, 1), (Opcode.BRANCH, True)],
    "POP_JUMP_IF_NOT_NONE": [_apply(syntax.is_none, 1), (Opcode.BRANCH, False)],
    "POP_JUMP_IF_TRUE": [(Opcode.BRANCH, True)],
    "POP_TOP": [_POP],
    "PUSH_NULL": [_PUSH_NULL],
    "RETURN_GENERATOR": [_PUSH_NONE],
    "RETURN_VALUE": [(Opcode.RETURN, None)],
    "STORE_SLICE": [_apply(slice, 2), *_ASSIGN_ITEM],
    "STORE_SUBSCR": _ASSIGN_ITEM,
    "UNARY_INVERT": [_apply(operator.invert, 1)],
    "UNARY_NEGATIVE": [_apply(operator.neg, 1)],
    "UNARY_NOT": [_apply(operator.not_, 1)],
    "UNARY_POSITIVE": [_apply(operator.pos, 1)],
    "YIELD_VALUE": [(Opcode.YIELD, None)],
}
_JUMPS = ("JUMP", "JUMP_NO_INTERRUPT")
_FIXED |= {name: [(Opcode.NOTHING, None)] for name in _JUMPS}

# These have no effect, or one that a neighbouring instruction takes over.
_SKIPPED = "COPY_FREE_VARS EXTENDED_ARG KW_NAMES NOP NOT_TAKEN PRECALL RESUME"
_FIXED |= {name: [] for name in [*_SKIPPED.split(), "SET_FUNCTION_ATTRIBUTE"]}

_SAME_ARGUMENT = {
    "COPY": Opcode.COPY,
    "DELETE_FAST": Opcode.DELETE,
    "LOAD_CLOSURE": Opcode.LOAD,
    "LOAD_DEREF": Opcode.LOAD_CELL,
    "LOAD_FAST": Opcode.LOAD,
    "LOAD_FAST_AND_CLEAR": Opcode.SET_ASIDE,
    "LOAD_FAST_CHECK": Opcode.LOAD,
    "MAKE_CELL": Opcode.MAKE_CELL,
    "STORE_DEREF": Opcode.STORE_CELL,
    "STORE_FAST": Opcode.STORE,
    "SWAP": Opcode.SWAP,
}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": (Opcode.LOAD, Opcode.LOAD),
    "STORE_FAST_LOAD_FAST": (Opcode.STORE, Opcode.LOAD),
    "STORE_FAST_STORE_FAST": (Opcode.STORE, Opcode.STORE),
}
_BUILDERS: dict[str, Callable[..., Any]] = {
    "BUILD_LIST": syntax.make_list,
    "BUILD_SET": syntax.make_set,
    "BUILD_SLICE": slice,
    "BUILD_STRING": syntax.make_string,
    "BUILD_TUPLE": syntax.make_tuple,
}
_COLLECTORS: dict[str, tuple[Callable[..., Any], int]] = {
    "DICT_MERGE": (syntax.add_keywords, 1),
    "DICT_UPDATE": (syntax.add_entries, 1),
    "LIST_APPEND": (list.append, 1),
    "LIST_EXTEND": (list.extend, 1),
    "MAP_ADD": (syntax.add_entry, 2),
    "SET_ADD": (set.add, 1),
    "SET_UPDATE": (set.update, 1),
}
_CONVERSIONS = (None, str, repr, ascii)

_CONSTRUCTS = {
    "`async` and `await`": "BEFORE_ASYNC_WITH GET_AITER GET_AWAITABLE INTRINSIC_ASYNC_GEN_WRAP",
    "`class` definitions": "LOAD_BUILD_CLASS",
    "`del` of anything but a local variable": "DELETE_ATTR DELETE_DEREF DELETE_SUBSCR",
    "`import` statements": "IMPORT_NAME",
    "`match` with sequence, mapping or class patterns": "MATCH_CLASS MATCH_MAPPING MATCH_SEQUENCE",
    "`raise` alone or with `from`": "RAISE_VARARGS",
    "`super()`": "LOAD_SUPER_ATTR",
    "`yield from`": "GET_YIELD_FROM_ITER",
    "assignment to a global variable": "STORE_GLOBAL DELETE_GLOBAL",
    "template strings": "BUILD_INTERPOLATION BUILD_TEMPLATE",
}
_REFUSED = {name: words for words, names in _CONSTRUCTS.items() for name in names.split()}


def slot_names(code: CodeType) -> tuple[str, ...]:
    """The variable in each slot of a frame: locals, then other cells, then free variables."""
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    return (*code.co_varnames, *cells, *code.co_freevars)


@functools.lru_cache(maxsize=1024)
def global_names(code: CodeType) -> tuple[str, ...]:
    """The globals that `code` and the functions nested in it read."""
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    nested = (global_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return tuple(dict.fromkeys([*names, *(name for inner in nested for name in inner)]))


def decode(code: CodeType) -> Instruction:
    """The first instruction of `code`, from which the others are linked."""
    if VERSION > NEWEST_VERSION:
        raise TileUnsupportedFeatureError(
            "tilekit cannot read the bytecode of Python {}.{}".format(*VERSION),
            hint="use Python 3.11 to {}.{}".format(*NEWEST_VERSION),
        )
    decoder = _Decoder(code)
    instructions: list[Instruction] = []
    index_at: dict[int, int] = {}
    jumps: dict[Instruction, int] = {}
    for position, raw in enumerate(decoder.bytecode):
        index_at[raw.offset] = len(instructions)
        span = raw.positions or dis.Positions()
        if decoder.starts_except(position):
            # Nothing raises on the device, so the handler would silently never run.
            return Instruction(Opcode.REFUSE, "`try` with `except`", span, 0)
        for opcode, argument in decoder.steps(position):
            instructions.append(Instruction(opcode, argument, span, raw.offset))
            if opcode in (Opcode.NOTHING, Opcode.BRANCH, Opcode.FOR):
                jumps[instructions[-1]] = raw.argval

    for index, instruction in enumerate(instructions):
        if instruction.opcode not in FINAL and instruction.opcode is not Opcode.NOTHING:
            instruction.successors = instructions[index + 1 : index + 2]
        if instruction in jumps:
            instruction.successors.append(instructions[index_at[jumps[instruction]]])
        if instruction.opcode is Opcode.BRANCH:
            if instruction.argument:
                instruction.successors.reverse()
            instruction.argument = None
    return instructions[0]


def _plain_name(raw: dis.Instruction) -> str:
    if raw.opname == "CALL_INTRINSIC_1":
        return raw.argrepr
    return raw.opname.replace("_FORWARD", "").replace("_BACKWARD", "").replace("_BORROW", "")


class _Decoder:
    def __init__(self, code: CodeType):
        self.code = code
        self.bytecode = list(dis.get_instructions(code))

    def neighbour(self, position: int, direction: int) -> dis.Instruction:
        position += direction
        while self.bytecode[position].opname in ("EXTENDED_ARG", "PRECALL"):
            position += direction
        return self.bytecode[position]

    def starts_except(self, position: int) -> bool:
        name = self.bytecode[position].opname
        is_bare = name == "POP_TOP" and self.bytecode[position - 1].opname == "PUSH_EXC_INFO"
        return is_bare or name in ("CHECK_EXC_MATCH", "CHECK_EG_MATCH")

    def steps(self, position: int) -> Sequence[Step]:
        raw = self.bytecode[position]
        name, number = _plain_name(raw), raw.arg or 0
        if name in _FIXED:
            return _FIXED[name]
        if name in _SAME_ARGUMENT:
            return [(_SAME_ARGUMENT[name], number)]
        if name in _PAIRS:
            return list(zip(_PAIRS[name], divmod(number, 16)))
        if name in _BUILDERS:
            return [_apply(_BUILDERS[name], number)]
        if name in _COLLECTORS:
            return [(Opcode.COLLECT, Application(*_COLLECTORS[name], depth=number))]
        steps = self.load(name, raw) or self.call(name, position) or self.operation(name, position)
        if steps is None:
            return [(Opcode.REFUSE, _REFUSED.get(name, f"this syntax ({name})"))]
        return steps

    def load(self, name: str, raw: dis.Instruction) -> list[Step] | None:
        low_bit = bool((raw.arg or 0) & 1)
        match name:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                return [(Opcode.CONSTANT, raw.argval)]
            case "RETURN_CONST":
                return [(Opcode.CONSTANT, raw.argval), (Opcode.RETURN, None)]
            case "LOAD_COMMON_CONSTANT":
                # Constant 0 is `AssertionError`. CPython compares a callee with the others to take
                # its inlined form of `tuple(...)`, `all` or `any`. None never matches, so the
                # ordinary call is made.
                return [(Opcode.CONSTANT, AssertionError if raw.arg == 0 else None)]
            case "LOAD_GLOBAL":
                steps = [(Opcode.LOAD_GLOBAL, raw.argval), *[_PUSH_NULL] * low_bit]
                return steps if VERSION >= (3, 13) else steps[::-1]
            case "LOAD_ATTR":
                is_method = low_bit and VERSION >= (3, 12)
                return [(Opcode.ATTRIBUTE, raw.argval), *[_PUSH_NULL] * is_method]
            case "LOAD_METHOD":
                return [(Opcode.ATTRIBUTE, raw.argval), _PUSH_NULL]
            case "LOAD_SPECIAL":
                return [(Opcode.ATTRIBUTE, raw.argrepr), _PUSH_NULL]
        return None

    def call(self, name: str, position: int) -> list[Step] | None:
        number = self.bytecode[position].arg or 0
        match name:
            case "CALL":
                before = self.neighbour(position, -1)
                names = self.code.co_consts[before.arg or 0] if before.opname == "KW_NAMES" else ()
                return [(Opcode.CALL, CallShape(number, names))]
            case "CALL_KW":
                return [_POP, (Opcode.CALL, CallShape(number, self.neighbour(position, -1).argval))]
            case "CALL_FUNCTION_EX":
                has_keywords = number & 1 or VERSION >= (3, 14)
                return [*[_PUSH_NULL] * (not has_keywords), (Opcode.CALL_UNPACKED, None)]
            case "MAKE_FUNCTION":
                for later in self.bytecode[position + 1 :]:
                    if later.opname != "SET_FUNCTION_ATTRIBUTE":
                        break
                    number |= later.argval
                return [(Opcode.MAKE_FUNCTION, number)]
        return None

    def operation(self, name: str, position: int) -> list[Step] | None:
        raw = self.bytecode[position]
        number = raw.arg or 0
        match name:
            case "BINARY_OP":
                return [_apply(syntax.OPERATORS[raw.argrepr], 2)]
            case "STORE_ATTR":
                return [(Opcode.CONSTANT, raw.argval), _apply(syntax.assign_attribute, 3), _POP]
            case "COMPARE_OP":
                return [_apply(syntax.OPERATORS[raw.argval], 2)]
            case "IS_OP":
                return [_apply(operator.is_not if number else operator.is_, 2)]
            case "CONTAINS_OP":
                return [_apply(syntax.is_in, 2), *[_apply(operator.not_, 1)] * number]
            case "TO_BOOL":
                user = self.neighbour(position, 1).opname
                return [] if user.startswith(("POP_JUMP", "UNARY_NOT")) else [_apply(bool, 1)]
            case "BUILD_MAP":
                return [_apply(syntax.make_dict, 2 * number)]
            case "BUILD_CONST_KEY_MAP":
                return [_apply(syntax.make_dict_with_keys, number + 1)]
            case "UNPACK_SEQUENCE":
                return [(Opcode.UNPACK, Unpacking(number))]
            case "UNPACK_EX":
                return [(Opcode.UNPACK, Unpacking(number & 0xFF, number >> 8))]
            case "RAISE_VARARGS" if number == 1:
                return [(Opcode.RAISE, None)]
            case "FORMAT_VALUE":
                return [self.formatting(position, number & 3, has_spec=bool(number & 4))]
            case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
                return [self.formatting(position, 0, has_spec=name == "FORMAT_WITH_SPEC")]
            case "CONVERT_VALUE":
                return [self.formatting(position, number, has_spec=False)]
        return None

    def formatting(self, position: int, conversion: int, has_spec: bool) -> Step:
        spec = self.neighbour(position, -1)
        is_empty = spec.opname == "BUILD_STRING" and spec.arg == 0
        literal = not has_spec or is_empty or spec.opname == "LOAD_CONST"
        return Opcode.FORMAT, Formatting(_CONVERSIONS[conversion], has_spec, literal)
