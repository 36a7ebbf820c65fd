"""Format 1 of serialized kernels, which docs/caching.md specifies."""

from __future__ import annotations

import dataclasses
import inspect
import json
from typing import Any, NamedTuple

import numpy as np

from tilekit.errors import TileTypeError, TileValueError
from tilekit.ir.types import DTYPES, int32, int64
from tilekit.programs import cache, container
from tilekit.programs.build import Code, host_fingerprint
from tilekit.programs.description import portable_output
from tilekit.programs.program import Program
from tilekit.programs.target import CPU, CUDA, Target
from tilekit.runtime.arguments.reading import ScalarTyping, SpelledConstant, constant_type
from tilekit.signature.dtypes import find_dtype, numpy_type
from tilekit.signature.elements import description_of, from_description
from tilekit.signature.fingerprints import Fingerprint, fingerprint_of
from tilekit.signature.parameter_list import ParameterList
from tilekit.signature.types import (
    ArgumentType,
    ArrayType,
    AxisFacts,
    ConstantType,
    GroupType,
    ListType,
    ScalarType,
    Signature,
    parameter_names,
)
from tilekit.version import __version__

_SECTIONS_PER_PROGRAM = 3
_MALFORMED = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, TileTypeError)
_PLAIN_DEFAULTS = (bool, int, float, str, type(None))


class Contents(NamedTuple):
    """The parts of a `CompiledKernel`."""

    parameter_list: ParameterList
    typing: ScalarTyping
    signature: Signature
    target: Target
    code: Code


def serialize(contents: Contents, with_values: bool = True) -> bytes:
    """`with_values=False` leaves out device variables' values, which a pickle saves itself."""
    parameter_list, typing, signature, target, code = contents
    used_variables = code.program(target.backend).variables
    header = {
        "name": parameter_list.kernel_name,
        "tilekit": __version__,
        "integer": typing.integer.name,
        "real": typing.real.name,
        "named_tuples": typing.named_tuples,
        "parameters": list(map(_encode_parameter, parameter_list.declared, signature)),
        "host": _host_identity() if target.backend == CPU else None,
        "variables": {name: code.variables[name].describe(with_values) for name in used_variables},
    }
    sections = [json.dumps(header).encode(), code.tile_ir.encode()]
    # PTX goes along with code for the CPU target, so that it can still be inspected.
    for backend in dict.fromkeys([target.backend, CUDA]):
        program = (code.printing_unwatched() if backend == CUDA else code).program(backend)
        if program.output is not None:
            program = dataclasses.replace(program, output=portable_output(program.output))
        sections += program.to_sections()
    return container.pack(sections)


def deserialize(data: bytes) -> Contents:
    sections = container.unpack(data)
    try:
        return _decode(sections)
    except _MALFORMED as error:
        raise container.damaged(f"its contents are malformed ({error!r})") from None


def _decode(sections: list[bytes]) -> Contents:
    header, tile_ir = json.loads(sections[0]), sections[1].decode()
    programs = [
        _with_safe_version(Program.from_sections(sections[start : start + _SECTIONS_PER_PROGRAM]))
        for start in range(2, len(sections), _SECTIONS_PER_PROGRAM)
    ]
    target = programs[0].target
    if target.backend == CPU and header["host"] != _host_identity():
        message = (
            "the kernel was serialized for the CPU target by another version of tilekit or LLVM, "
            "or on another kind of processor"
        )
        raise TileValueError(message, hint="only PTX is portable: compile with arch='sm_80'")
    declared = inspect.Signature(list(map(_decode_parameter, header["parameters"])))
    parameter_list = ParameterList(str(header["name"]), declared.parameters.values())
    signature = tuple(_decode_type(parameter["type"]) for parameter in header["parameters"])
    names = tuple(parameter_names(zip(parameter_list.names, signature)))
    for program in programs:
        _check_program(program, names)
    integer, real = DTYPES[header["integer"]], DTYPES[header["real"]]
    typing = ScalarTyping(integer, real, named_tuples=bool(header.get("named_tuples")))
    code = Code(parameter_list.kernel_name, tile_ir, programs)
    for name in programs[0].variables:
        from tilekit.runtime import variables

        code.variables[name] = variables.from_description(header["variables"][name])
    return Contents(parameter_list, typing, signature, target, code)


def _with_safe_version(program: Program) -> Program:
    """Make stored PTX that writes tensor maps ask for 8.5: CUDA 12.4 misreads its byte strides."""
    if program.target.backend != CUDA or b"tensormap.replace" not in program.code:
        return program
    code = program.code.replace(b"\n.version 8.4\n", b"\n.version 8.5\n")
    return dataclasses.replace(program, code=code)


def _check_program(program: Program, names: tuple[str, ...]) -> None:
    used = {part for map in program.tensor_maps for part in (map.base, *map.extents, *map.strides)}
    if program.parameters != names or any(type(p) is not int for p in used.difference(names)):
        raise ValueError("the code's parameters are not those of the signature")
    sizes = program.threads, program.shared_bytes, program.cluster - 1
    if program.target.backend not in (CPU, CUDA) or not all(0 <= n < 2**31 for n in sizes):
        raise ValueError("the launch metadata is out of range")


def _host_identity() -> list[str]:
    return [cache.compiler_digest(), host_fingerprint()]


def _encode_parameter(parameter: inspect.Parameter, type: ArgumentType) -> dict[str, Any]:
    encoded: dict[str, Any] = {"name": parameter.name, "kind": parameter.kind.name}
    encoded["type"] = _encode_type(type)
    if parameter.default is not parameter.empty:
        encoded["default"] = _encode_default(parameter.default)
    return encoded


def _encode_default(value: Any) -> Any:
    """An array or a dataclass becomes null, and the caller has to pass that argument."""
    if type(value) in _PLAIN_DEFAULTS:
        return value
    if type(value) is tuple:
        return list(map(_encode_default, value))
    try:
        constant = constant_type(value)
    except TileTypeError:
        return None
    if isinstance(value, np.generic) and (dtype := find_dtype(value.dtype)):
        return {"dtype": dtype.name, "number": constant.value}
    return {"constant": constant.text} | _encode_fingerprint(constant.value)


def _decode_default(encoded: Any) -> Any:
    match encoded:
        case list():
            return tuple(map(_decode_default, encoded))
        case {"dtype": name, "number": number}:
            return numpy_type(DTYPES[name])(number)
        case {"constant": text}:
            return SpelledConstant(_decode_constant(text, encoded))
    return encoded


def _decode_parameter(encoded: dict[str, Any]) -> inspect.Parameter:
    kind = vars(inspect.Parameter)[encoded["kind"]]
    default = _decode_default(encoded.get("default", inspect.Parameter.empty))
    return inspect.Parameter(encoded["name"], kind, default=default)


def _encode_type(type: ArgumentType) -> dict[str, Any]:
    match type:
        case ConstantType():
            return {"kind": "constant", "text": type.text} | _encode_fingerprint(type.value)
        case ScalarType():
            dtype = description_of(type.dtype)
            encoded = {"kind": "scalar", "dtype": dtype, "divisor": type.divisor}
            return encoded | {"loose": True} if type.loose else encoded
        case ListType():
            return _encode_type(type.item) | {"kind": "list"}
        case GroupType():
            fields = {key: _encode_type(field) for key, field in type.fields}
            group = {"kind": "group", "name": type.name, "fields": fields}
            return group if type.name == "tuple" else group | _encode_fingerprint(type.cls)
        case ArrayType():
            return {
                "kind": "array",
                "dtype": description_of(type.dtype),
                "index_dtype": type.index_dtype.name,
                "alignment": type.alignment,
                "extents": [[k.constant, k.divisor, k.minimum] for k in type.extents],
                "strides": [[k.constant, k.divisor, k.minimum] for k in type.strides],
                "alias_group": type.alias_group,
            }


def _encode_fingerprint(value: object) -> dict[str, Any]:
    fingerprint = fingerprint_of(value)
    return {} if fingerprint is None else {"fingerprint": fingerprint}


def _decode_fingerprint(encoded: dict[str, Any]) -> Any:
    parts = encoded.get("fingerprint")
    return None if parts is None else Fingerprint(*map(str, parts))


def _decode_constant(text: Any, encoded: dict[str, Any]) -> ConstantType:
    return ConstantType(str(text), _decode_fingerprint(encoded))


def _decode_type(encoded: dict[str, Any]) -> ArgumentType:
    match encoded["kind"]:
        case "constant":
            return _decode_constant(encoded["text"], encoded)
        case "scalar":
            dtype, divisor = from_description(encoded["dtype"]), _positive(encoded["divisor"])
            return ScalarType(dtype, divisor, bool(encoded.get("loose")))
        case "array":
            return _decode_array(encoded)
        case "list":
            return ListType(_decode_array(encoded))
        case "group":
            fields = tuple((k, _decode_type(t)) for k, t in dict(encoded["fields"]).items())
            return GroupType(str(encoded["name"]), fields, _decode_fingerprint(encoded))
    raise ValueError(f"unknown kind of argument {encoded['kind']!r}")


def _decode_array(encoded: dict[str, Any]) -> ArrayType:
    return ArrayType(
        from_description(encoded["dtype"]),
        {"int32": int32, "int64": int64}[encoded["index_dtype"]],
        _positive(encoded["alignment"]),
        tuple(_decode_known(*facts) for facts in encoded["extents"]),
        tuple(_decode_known(*facts) for facts in encoded["strides"]),
        int(encoded["alias_group"]),
    )


def _decode_known(constant: Any, divisor: Any, minimum: Any) -> AxisFacts:
    constant, minimum = (None if number is None else int(number) for number in (constant, minimum))
    return AxisFacts(constant, _positive(divisor), minimum)


def _positive(number: Any) -> int:
    if type(number) is not int or number < 1:
        raise ValueError(f"{number!r} is not a positive integer")
    return number
