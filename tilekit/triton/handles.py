"""What a launch and `warmup` return."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from tilekit.runtime.compiled import CompiledKernel
from tilekit.signature.types import ArrayType, ConstantType, GroupType, Signature
from tilekit.triton.language.dtypes import FROM_IR
from tilekit.triton.launch_options import LaunchOptions

# Triton's name for each stage of a compilation, and the nearest of tilekit's.
_STAGES = {
    "ttir": "tile_ir",
    "ttgir": "lowered_ir",
    "llir": "llvm_ir",
    "ptx": "ptx",
    "cubin": "cubin",
    "sass": "sass",
}


class Specialization(NamedTuple):
    """What a kernel is compiled for, by the names of its parameters."""

    signature: dict[str, Any]  # Types such as "i32", "*fp16" and "constexpr", or tuples of them.
    constants: dict[str, Any]


def specialization(names: Sequence[str], signature: Signature) -> Specialization:
    types = dict(zip(names, signature))
    constants = {name: type.value for name, type in types.items() if isinstance(type, ConstantType)}
    return Specialization({name: _spelled(type) for name, type in types.items()}, constants)


def _spelled(type: Any) -> Any:
    if isinstance(type, GroupType):
        return tuple(_spelled(field) for _, field in type.fields)
    if isinstance(type, ConstantType):
        return "constexpr"
    name = re.sub(r"^(?:u|(i))i?nt", lambda match: match[1] or "u", FROM_IR[type.dtype].name)
    return f"*{name}" if isinstance(type, ArrayType) else name


class _Stages(Mapping[str, Any]):
    def __init__(self, compiled: CompiledKernel):
        self._compiled = compiled

    def __getitem__(self, stage: str) -> Any:
        return getattr(self._compiled, _STAGES[stage])

    def __iter__(self) -> Iterator[str]:
        return iter(_STAGES)

    def __len__(self) -> int:
        return len(_STAGES)


class KernelHandle:
    """A compiled kernel under Triton's names. It has those of `CompiledKernel` too."""

    def __init__(self, compiled: CompiledKernel, options: LaunchOptions, start: Callable[..., Any]):
        self.compiled, self._options, self._start = compiled, options, start

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compiled, name)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """A function that launches on `grid`, and takes every parameter by position."""
        return lambda *args, stream=None: self._start(grid, self.compiled.bind(*args), stream)

    @property
    def name(self) -> str:
        return self.compiled.code.name

    @property
    def asm(self) -> Mapping[str, Any]:
        return _Stages(self.compiled)

    @property
    def metadata(self) -> SimpleNamespace:
        shared = self.compiled.shared_bytes
        return SimpleNamespace(name=self.name, shared=shared, **self._options._asdict())

    @property
    def n_regs(self) -> int:
        return self.compiled.registers

    @property
    def n_spills(self) -> int:
        """The words of local memory in which each thread keeps what its registers cannot."""
        found = re.search(r"(\d+) bytes stack frame", self.compiled.assembler_log)
        return int(found[1]) // 4 if found else 0

    def _init_handles(self) -> None:
        """Programs call this before they read `n_regs`. Here the first launch loads the code."""
