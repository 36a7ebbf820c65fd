"""The signature of an exported kernel, and the symbol that is derived from it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilekit.compilation import mangling
from tilekit.compilation.constraints import as_constraint
from tilekit.compilation.conversion import constraints_of
from tilekit.runtime.dispatcher import Dispatcher
from tilekit.usage_errors import UsageTypeError, UsageValueError


@dataclass(frozen=True)
class CallingConvention:
    """How arguments are passed. Every version passes them alike, and takes every constraint."""

    version: int

    @staticmethod
    def cutile_python_v1() -> CallingConvention:
        return CallingConvention(1)

    @staticmethod
    def cutile_python_v2() -> CallingConvention:
        return CallingConvention(2)

    @staticmethod
    def cutile_python_v3() -> CallingConvention:
        return CallingConvention(3)

    @staticmethod
    def from_code(code: str, /) -> CallingConvention:
        if code not in ("t1", "t2", "t3"):
            raise UsageValueError(f"{code!r} is not the code of a calling convention")
        return CallingConvention(int(code[1]))

    @property
    def name(self) -> str:
        return f"cutile_python_v{self.version}"

    @property
    def code(self) -> str:
        return f"t{self.version}"


@dataclass(frozen=True)
class KernelSignature:
    """A constraint for each of a kernel's parameters, and the symbol to export it under.

    A plain value stands for a `ConstantConstraint`, and a tuple for a `TupleConstraint`. With no
    `symbol`, the export uses `mangle_kernel_name`.
    """

    parameters: Sequence[Any]
    calling_convention: CallingConvention
    symbol: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.calling_convention, CallingConvention):
            raise UsageTypeError(f"{self.calling_convention!r} is not a CallingConvention")
        if not isinstance(self.symbol, str | None):
            raise UsageTypeError(f"a symbol must be a string, not {self.symbol!r}")
        object.__setattr__(self, "parameters", tuple(map(as_constraint, self.parameters)))

    def with_symbol(self, symbol: str | None) -> KernelSignature:
        return dataclasses.replace(self, symbol=symbol)

    def with_mangled_symbol(self, function_name: str) -> KernelSignature:
        return self.with_symbol(mangle_kernel_name(function_name, self))

    @staticmethod
    def from_kernel_args(
        kernel: Dispatcher,
        kernel_args: Sequence[Any],
        calling_convention: CallingConvention,
        *,
        symbol: str | None = None,
    ) -> KernelSignature:
        """The signature that a launch on these arrays would compile for.

        It holds whatever happens to be true of them, such as their alignment, and nothing checks
        that when the export is launched.
        """
        types = kernel.read_arguments(kernel.bind(*kernel_args)).signature
        constraints = constraints_of(types, keep_unit_extents=calling_convention.version > 1)
        signature = KernelSignature(constraints, calling_convention, symbol)
        if symbol is None:
            return signature.with_mangled_symbol(kernel.py_func.__name__)
        return signature


def mangle_kernel_name(function_name: str, kernel_signature: KernelSignature) -> str:
    """A symbol that tells apart every signature of the function."""
    name = re.sub(r"\W", "_", function_name, flags=re.ASCII)
    parameters = mangling.encode(kernel_signature.parameters)
    return f"{name}_K{kernel_signature.calling_convention.code}_{parameters}"


def demangle_kernel_name(
    symbol: str, *, allowed_dataclasses: mangling.Allowed = (), allowed_enums: mangling.Allowed = ()
) -> tuple[str, KernelSignature]:
    """The function's name and the signature that `mangle_kernel_name` made `symbol` from.

    The symbol may name only the allowed classes. Give those as a collection, or as a function from
    a module's name and a qualified name to the class.
    """
    allowed = allowed_dataclasses, allowed_enums
    classes = mangling.Classes(*(each if callable(each) else tuple(each) for each in allowed))
    name, _, rest = symbol.rpartition("_K")
    code, _, parameters = rest.partition("_")
    try:
        convention = CallingConvention.from_code(code)
        return name, KernelSignature(mangling.decode(parameters, classes), convention, symbol)
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError) as error:
        raise UsageValueError(f"cannot demangle {symbol!r}: {error!r}") from None
