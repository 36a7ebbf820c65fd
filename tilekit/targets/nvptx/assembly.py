"""Writes inline PTX, numbering the operands and deriving their constraints."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tilekit.arch import Arch
from tilekit.codegen.llvm import TRUE, Function, Reg, bit_width
from tilekit.ir.modes import Scope

TRIPLE = "nvptx64-nvidia-cuda"

_CONSTRAINTS = {"i1": "b", "i32": "r", "float": "f", "double": "d"}
_CONSTRAINTS |= dict.fromkeys(("i16", "half", "bfloat"), "h")
_SCOPES = {"block": "cta", "cluster": "cluster", "device": "gpu", "system": "sys"}


def scope_name(scope: Scope, arch: Arch) -> str:
    return "gpu" if scope == "cluster" and arch.capability < 90 else _SCOPES[scope]


def _constraint(type: str) -> str:
    return _CONSTRAINTS.get(type, "l")


class Assembly:
    """A base for primitives that are inline PTX."""

    code: Function

    def run(
        self,
        template: str,
        *operands: int | Reg | Sequence[Reg],
        results: Sequence[Reg | str] = (),
        mask: Reg = TRUE,
        otherwise: Sequence[Reg] = (),
        pure: bool = False,
    ) -> list[Reg]:
        """Emit `template`, a format string over `operands` and `{results}` or a lone `{result}`.

        A sequence of registers becomes a PTX vector. Each of `results` is a type, or a register
        whose value the instruction starts from and updates in place. Where `mask` is false, the
        results are `otherwise`. For constants, LLVM compiles that in linear time, unlike an update.
        """
        types = [result if isinstance(result, str) else result.type for result in results]
        tied = {n: result for n, result in enumerate(results) if isinstance(result, Reg)}
        numbers = itertools.count(len(results) + len(tied))
        inputs: list[Reg] = []

        def place(operand: int | Reg | Sequence[Reg]) -> str:
            if isinstance(operand, int):
                return str(operand)
            if isinstance(operand, Reg):
                inputs.append(operand)
                return f"${next(numbers)}"
            return "{" + ", ".join(map(place, operand)) + "}"

        outputs = "{" + ", ".join(f"${n}" for n in range(len(results))) + "}"
        text = template.format(*map(place, operands), results=outputs, result="$0")
        if mask != TRUE:
            text = f"@{place(mask)} {text}"
            for n, value in enumerate(otherwise):
                text = f"mov.b{bit_width(value.type)} ${n}, {place(value)}; {text}"

        inputs[:0] = tied.values()
        early = bool(otherwise) and mask != TRUE
        value = call_assembly(
            self.code, f'"{text}"', types, list(tied), inputs, pure=pure, writes_early=early
        )
        return self.code.fields(value, types) if len(types) > 1 else [value][: len(types)]


def call_assembly(
    code: Function,
    literal: str,
    types: Sequence[str],
    tied: Sequence[int],
    inputs: Sequence[Reg],
    *,
    pure: bool,
    convergent: bool = True,
    writes_early: bool = False,
) -> Reg:
    """Emit PTX with results of `types`. The first `inputs` initialize the results in `tied`.

    LLVM keeps a warp's lanes together at `convergent` PTX, unless it is `pure`. PTX that
    `writes_early` sets a result before it has read all its inputs.
    """
    constraints = [("=&" if writes_early else "=") + _constraint(type) for type in types]
    constraints += [str(n) for n in tied]
    constraints += [_constraint(operand.type) for operand in inputs[len(tied) :]]
    constraints += [] if pure else ["~{memory}"]
    returned = "{" + ", ".join(types) + "}" if len(types) > 1 else types[0] if types else "void"
    call = (
        f'call {returned} asm {"" if pure else "sideeffect "}{literal}, "{",".join(constraints)}"'
        f"({', '.join(map(str, inputs))}) nounwind "
        + ("memory(none) willreturn" if pure else "convergent" if convergent else "")
    )
    return code.invoke(returned, call, pure)
