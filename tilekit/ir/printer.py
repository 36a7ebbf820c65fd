"""The text form of the IR, which `parser` reads back and describes.

It holds everything that a pass reads. It leaves out the ops' source locations, the remarks and the
linked sources, so the disk cache hashes the locations and the sources beside it.
"""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tilekit.ir.core import Kernel, Op, Parameter, Region, Value
from tilekit.ir.types import DTYPES, TileType
from tilekit.options import Options

KEYWORDS = {"None": None, "True": True, "False": False, "inf": math.inf, "nan": math.nan}

# The fields of `Kernel` that follow its parameters, each with the value at which it is left out.
KERNEL_ATTRIBUTES: dict[str, object] = {
    "options": Options(),
    "variables": (),
    "threads": 0,
    "shared_bytes": 0,
    "persistent": False,
    "cluster": 1,
    "resident_blocks": 0,
    "tensor_maps": (),
}

_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")


def format_kernel(kernel: Kernel) -> str:
    return "\n".join(_Printer().kernel(kernel)) + "\n"


def list_kernel(kernel: Kernel) -> str:
    """The text with the user's variable names, and with each source line above its ops."""
    return "\n".join(_Lister().kernel(kernel)) + "\n"


def _attribute(value: Any) -> str:
    if isinstance(value, str):
        # Quotes keep a user's text from being read as syntax, as a number or as a dtype.
        is_word = value.isascii() and value.isidentifier()
        return value if is_word and value not in KEYWORDS and value not in DTYPES else repr(value)
    if isinstance(value, float) and math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    if isinstance(value, TileType):
        return str(value)
    if fields := getattr(value, "__match_args__", None):  # A named tuple or a dataclass.
        return f"{type(value).__name__}({','.join(_assignments(value, fields))})"
    if isinstance(value, tuple):
        return f"({','.join(map(_attribute, value))})"
    return repr(value)


def _assignments(record: object, fields: Iterable[str]) -> Iterator[str]:
    """`name=value` for each of the fields that does not have its default value."""
    defaults = getattr(record, "_field_defaults", {})
    for name in fields:
        value, default = getattr(record, name), defaults.get(name, getattr(type(record), name, ...))
        if type(value) is not type(default) or value != default:
            yield f"{name}={_attribute(value)}"


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.count = 0

    def define(self, values: Iterable[Value]) -> str:
        texts = []
        for value in values:
            self.names[value] = self.name_for(value)
            self.count += 1
            texts.append(self.typed(value))
        return ", ".join(texts)

    def name_for(self, value: Value) -> str:
        return f"%{self.count}"

    def typed(self, value: Value) -> str:
        layout = f" {value.layout}" if value.layout.size > 1 else ""
        return f"{self.names[value]}: {value.type}{layout}"

    def use(self, held: Value | tuple[Value, ...] | None) -> str:
        if isinstance(held, tuple):
            return f"[{', '.join(map(self.use, held))}]"
        return "_" if held is None else self.names.get(held, "%undefined")

    def parameter(self, parameter: Parameter) -> str:
        name = parameter.name
        self.names[parameter.value] = f"%{name}" if _PLAIN_NAME.fullmatch(name) else f"%{name!r}"
        facts = _assignments(parameter, [field.name for field in dataclasses.fields(parameter)[2:]])
        return " ".join([self.typed(parameter.value), *facts])

    def kernel(self, kernel: Kernel) -> Iterator[str]:
        yield f"{kernel.model} kernel {_attribute(kernel.name)}("
        yield from (f"  {self.parameter(parameter)}" for parameter in kernel.parameters)
        yield " ".join([")", *self.kernel_attributes(kernel)]) + ":"
        yield from self.region(kernel.body, "  ")

    def kernel_attributes(self, kernel: Kernel) -> Iterator[str]:
        for name, default in KERNEL_ATTRIBUTES.items():
            value = getattr(kernel, name)
            if isinstance(value, list | dict):
                if lines := [f"  {_attribute(item)}\n" for item in value]:
                    yield f"{name}=(\n{''.join(lines)})"
            elif value != default:
                yield f"{name}={_attribute(value)}"

    def region(self, region: Region, indent: str) -> Iterator[str]:
        for op in region.ops:
            yield from self.op(op, indent)

    def op(self, op: Op, indent: str) -> Iterator[str]:
        operands = ", ".join(self.use(getattr(op, name)) for name in op.operand_fields)
        implied = ("type", "types") if op.results else ("types",)  # By the types of the results.
        attributes = _assignments(op, [name for name in op.attribute_fields if name not in implied])
        results = f"{self.define(op.results)} =" if op.results else ""
        yield indent + " ".join(filter(None, [results, op.name, operands, *attributes]))
        for name, region in zip(op.region_fields, op.regions):
            arguments = f"({self.define(region.arguments)})" if region.arguments else ""
            yield f"{indent}  {name}{arguments}:"
            yield from self.region(region, indent + "    ")


class _Lister(_Printer):
    quoted = ""

    def name_for(self, value: Value) -> str:
        return f"%{value.name}.{self.count}" if value.name else super().name_for(value)

    def op(self, op: Op, indent: str) -> Iterator[str]:
        if op.location and (quoted := op.location.quote()) != self.quoted:
            self.quoted = quoted
            yield f"{indent}# {quoted}"
        yield from super().op(op, indent)
