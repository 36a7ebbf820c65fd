"""Reads the text that `printer` writes, so that a pass can be run on IR written by hand.

    tile kernel total(%n: int32 minimum=0) options=Options(occupancy=2) threads=128:
      %zero: int32 = constant value=0
      %one: int32 = constant value=1
      %sum = for %zero, %n, %one, [%zero]
        body(%i: int32, %partial: int32):
          %next = binary %partial, %i function=add
          yield [%next]

An op's fields give its syntax: the operands in order (`[...]` is a tuple and `_` is None), then
the attributes as `name=value`, then each region, indented under its field's name. A layout follows
a type, as in `float32[64] <lanes 1,2,4,8,16 warps 32,0>`.

Text written by hand may leave out the kernel's name, fields that have defaults, a `yield` of
nothing, and the type of a result that follows from the operands. Values may have any names.
"""

from __future__ import annotations

import ast
import functools
import importlib
import pkgutil
import re
import typing
from collections import ChainMap
from typing import Any

from tilekit.errors import Location, TileError, TileSyntaxError
from tilekit.ir import ops
from tilekit.ir.core import OPS, Kernel, Op, Parameter, Region, Value
from tilekit.ir.ops.control import Yield
from tilekit.ir.ops.hardware import Unit
from tilekit.ir.ops.output import Message, Slot
from tilekit.ir.ops.rings import Boxes
from tilekit.ir.printer import KERNEL_ATTRIBUTES, KEYWORDS
from tilekit.ir.tokens import Line, split_lines
from tilekit.ir.types import DTYPES, BoxFormat, DType, TensorMap, TileType
from tilekit.layout.linear import UNASSIGNED, Layout, LinearMap
from tilekit.layout.shared import Swizzled
from tilekit.options import Options

for _family in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
    importlib.import_module(_family.name)  # Declaring an op puts it in `OPS`.

# The classes of the attributes that are written as `Name(field=value, ...)`.
_RECORDS = {
    record.__name__: record
    for record in (Boxes, BoxFormat, Layout, Location, Message, Options, Slot, Swizzled, TensorMap)
}

_field_types = functools.cache(typing.get_type_hints)


def parse_kernel(text: str) -> Kernel:
    """The kernel that `text` spells. Each op's location is its line in `text`."""
    return _Parser(text).kernel()


class _Parser:
    def __init__(self, text: str):
        self.lines = split_lines(text)
        self.values: ChainMap[str, Value] = ChainMap()  # One map for each open region.

    def kernel(self) -> Kernel:
        if not self.lines:
            raise TileSyntaxError("the text has no kernel")
        line = self.lines.popleft()
        model: Any = line.take("word")
        if model not in ("tile", "thread"):
            raise line.error(f"expected tile or thread, but found {model}")
        line.expect("kernel")
        name = "unnamed" if line.peek().text == "(" else _text(line.take("word", "string"))
        kernel = Kernel(name, Options(), model)
        line.expect("(")
        while not line.accept(")"):
            name, value = self.argument(line)
            fields = {"name": _text(name[1:]), "value": value, **_assignments(line)}
            kernel.parameters.append(_construct(Parameter, fields, line))
        for field, given in _assignments(line).items():
            if field not in KERNEL_ATTRIBUTES:
                raise line.error(f"a kernel has no attribute {field}")
            if field == "variables":
                given = dict.fromkeys(given)  # The passes read only the names.
            setattr(kernel, field, list(given) if field == "tensor_maps" else given)
        kernel.body = self.body(line, [])
        if self.lines:
            raise self.lines[0].error("this line is not indented under the kernel")
        _replicate_scalars(kernel)
        return kernel

    def argument(self, line: Line) -> tuple[str, Value]:
        name = line.take("value")
        line.expect(":")
        type = _type(line)
        self.values[name] = Value(type, None, _layout(line, type))
        return name, self.values[name]

    def region(self, field: str, owner: Line) -> Region:
        if not self.continues(owner):
            raise owner.error(f"expected the region {field}, indented on the next line")
        line = self.lines.popleft()
        line.expect(field)
        self.values, arguments = self.values.new_child(), []
        if line.accept("("):
            while not line.accept(")"):
                arguments.append(self.argument(line)[1])
        region = self.body(line, arguments)
        self.values = self.values.parents
        return region

    def body(self, heading: Line, arguments: list[Value]) -> Region:
        heading.expect(":")
        heading.expect_end()
        region = Region(arguments)
        while self.continues(heading):
            region.ops.append(self.op(self.lines.popleft()))
        if not region.ops or not region.ops[-1].terminator:
            region.ops.append(Yield())
        return region

    def continues(self, heading: Line) -> bool:
        return bool(self.lines) and self.lines[0].indent > heading.indent

    def op(self, line: Line) -> Op:
        results = _results(line)
        name = line.take("word")
        if (kind := OPS.get(name)) is None:
            raise line.error(f"there is no op called {name}")
        fields: dict[str, Any] = {}
        for field in kind.operand_fields:
            if line.peek().kind == "value" or line.peek().text in ("[", "_"):
                fields[field] = self.operand(line)
        types = tuple(type for _, type, _ in results if type)
        if "types" in kind.attribute_fields:
            fields["types"] = types
        if "type" in kind.attribute_fields and types:
            fields["type"] = types[0]
        fields |= _assignments(line)
        line.expect_end()
        fields |= {field: self.region(field, line) for field in kind.region_fields}

        op: Op = _construct(kind, fields, line)
        op.location = line.location
        if results and len(results) != len(op.results):
            raise line.error(f"{name} has {len(op.results)} results, not {len(results)}")
        for (result_name, type, layout), result in zip(results, op.results):
            if type not in (None, result.type):
                raise line.error(f"{result_name} has the type {result.type}, not {type}")
            self.values[result_name], result.layout = result, layout
        return op

    def operand(self, line: Line) -> Value | tuple[Value, ...] | None:
        if line.accept("_"):
            return None
        if not line.accept("["):
            return self.use(line)
        values = []
        while not line.accept("]"):
            values.append(self.use(line))
        return tuple(values)

    def use(self, line: Line) -> Value:
        if (name := line.take("value")) not in self.values:
            raise line.error(f"{name} is not defined here")
        return self.values[name]


def _replicate_scalars(kernel: Kernel) -> None:
    """A single element has only one possible layout, in every thread, so the text leaves it out."""
    values = [parameter.value for parameter in kernel.parameters]
    for op in kernel.body.walk():
        values += [*op.results, *(value for region in op.regions for value in region.arguments)]
    if thread_bits := max((len(value.layout.threads) for value in values), default=0):
        for value in values:
            if value.type.size == 1:
                value.layout = Layout.spread(1, 1 << thread_bits, [])


def _results(line: Line) -> list[tuple[str, TileType | None, Layout]]:
    """The name, type and layout of each value before the `=`."""
    results = []
    while line.peek().kind == "value":
        name = line.take("value")
        type = _type(line) if line.accept(":") else None
        results.append((name, type, _layout(line, type) if type else UNASSIGNED))
    if results:
        line.expect("=")
    return results


def _type(line: Line) -> TileType:
    dtype, _, extents = line.take("type", "word").partition("[")
    if dtype not in DTYPES:
        raise line.error(f"there is no dtype called {dtype}")
    return TileType(DTYPES[dtype], _integers(extents))


def _layout(line: Line, type: TileType) -> Layout:
    if line.peek().kind != "layout":
        return UNASSIGNED
    return Layout(type.size, LinearMap(_integers(line.take("layout"))))


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _text(token: str) -> Any:
    """What a word or a quoted string stands for."""
    return ast.literal_eval(token) if token[-1] in "'\"" else token


def _assignments(line: Line) -> dict[str, Any]:
    fields = {}
    while line.peek().kind == "word" and line.peek(1).text == "=":
        name = line.take("word")
        line.expect("=")
        fields[name] = _attribute(line)
    return fields


def _attribute(line: Line) -> Any:
    if line.accept("("):
        items = []
        while not line.accept(")"):
            items.append(_attribute(line))
        return tuple(items)
    if line.peek().kind == "type":
        return _type(line)
    if line.peek().kind == "number":
        number = line.take("number")
        return int(number) if number.lstrip("-").isdecimal() else float(number)
    word = line.take("word", "string")
    if word in _RECORDS and line.accept("("):
        fields = _assignments(line)
        line.expect(")")
        return _construct(_RECORDS[word], fields, line)
    return KEYWORDS[word] if word in KEYWORDS else DTYPES.get(word) or _text(word)


def _construct(kind: Any, fields: dict[str, Any], line: Line) -> Any:
    """An op or a record. Each field's annotation settles what its text alone leaves open."""
    for name, value in fields.items():
        annotation = _field_types(kind).get(name)
        if annotation is LinearMap:
            fields[name] = LinearMap(value)
        elif annotation is TileType and isinstance(value, DType):
            fields[name] = TileType(value)
        elif annotation is Unit:
            if value not in Unit.by_name:
                raise line.error(f"no module of tilekit.units that is imported defines {value}")
            fields[name] = Unit.by_name[value]
    try:
        return kind(**fields)
    except TileError as error:  # An op has checked its operands, and blames the compiler.
        raise line.error(error.message.removeprefix("compiler bug: ")) from None
    except (TypeError, AttributeError, AssertionError) as error:
        raise line.error(f"these are not the fields of {kind.__name__}: {error}") from error
