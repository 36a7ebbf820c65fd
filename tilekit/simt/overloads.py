"""Numba's view of a kernel: one compiled version for each combination of argument types."""

from __future__ import annotations

import math
import re
import sys
from contextlib import nullcontext
from typing import Any, TextIO

from tilekit.arch import MOST_THREADS, REGISTER_FILE, WARP
from tilekit.runtime.compiled import CompiledKernel
from tilekit.runtime.dispatcher import Dispatcher
from tilekit.runtime.gpu import driver
from tilekit.runtime.gpu.driver import Device
from tilekit.runtime.launch.configuration import Configuration
from tilekit.signature.types import Signature
from tilekit.simt.host.streams import current_device
from tilekit.simt.signatures import (
    DeclaredSignature,
    choose,
    declared_for,
    parse_signature,
    sample_of,
)
from tilekit.usage_errors import UsageTypeError

Declarations = tuple[DeclaredSignature, ...]
Types = tuple[Any, ...]

REGISTER_STEP = 8
SCHEDULERS = 4  # Each of a multiprocessor's schedulers has its own part of the registers.


class Overload:
    """The code for some argument types. It has the attributes of a `CompiledKernel` too."""

    def __init__(self, compiled: CompiledKernel):
        self.compiled = compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compiled, name)

    @property
    def cooperative(self) -> bool:
        """Whether all the blocks of a launch run at once."""
        with device.activated() if (device := current_device()) else nullcontext():
            return self._executable(device).program.cooperative

    def inspect_asm(self) -> str:
        return self.compiled.ptx

    def inspect_llvm(self) -> str:
        return self.compiled.llvm_ir

    def inspect_sass(self) -> str:
        return self.compiled.sass

    @property
    def regs_per_thread(self) -> int:
        return self._resource("NUM_REGS", r"[Uu]sed (\d+) registers")

    @property
    def local_mem_per_thread(self) -> int:
        return self._resource("LOCAL_SIZE_BYTES", r"(\d+) bytes stack frame")

    @property
    def const_mem_size(self) -> int:
        """From the PTX, since ptxas does not report it for every architecture."""
        declared = r"^(?:\.\w+ )*\.const \.align \d+ \.b8 \S+\[(\d+)\]"
        return sum(map(int, re.findall(declared, self.compiled.ptx, re.MULTILINE)))

    @property
    def max_threads_per_block(self) -> int:
        registers = math.ceil(max(self.regs_per_thread, 1) / REGISTER_STEP) * REGISTER_STEP
        warps = REGISTER_FILE // SCHEDULERS // (registers * WARP) * SCHEDULERS
        return min(warps * WARP, MOST_THREADS)

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        """How many such blocks run at once, which is the limit for a grid that synchronizes."""
        threads = math.prod(Configuration.parse(1, threads=blockdim).threads or ())
        device, shared_bytes = current_device(), self.compiled.shared_bytes + dynsmemsize
        with device.activated() if device else nullcontext():
            return self._executable(device).resident_blocks(threads, shared_bytes)

    def _executable(self, device: Device | None) -> Any:
        return self.compiled.loaded.executable(device)

    def _resource(self, attribute: str, in_log: str) -> int:
        """What the driver says of the loaded code, or without a GPU what ptxas says."""
        if (device := current_device()) is None:
            return max(map(int, re.findall(in_log, self.compiled.assembler_log)), default=0)
        with device.activated():
            name = getattr(driver.bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{attribute}")
            return driver.call("cuFuncGetAttribute", name, self._executable(device).function)


class ByTypes(dict[Types, Any]):
    """A dict by argument types, in which any spelling of a signature finds its entry."""

    def __init__(self, chosen: dict[Types, Types], entries: dict[Types, Any]):
        """`chosen` gives the declared types to which those of a launch were converted."""
        super().__init__(entries)
        self._chosen = chosen

    def __getitem__(self, signature: Any) -> Any:
        if signature not in self:
            raise KeyError(signature)
        return super().__getitem__(self._key_of(signature))

    def get(self, signature: Any, default: Any = None) -> Any:
        return self[signature] if signature in self else default

    def __contains__(self, signature: object) -> bool:
        return self._key_of(signature) in self.keys()

    def _key_of(self, signature: Any) -> Any:
        try:
            return parse_signature(signature).parameters.items
        except UsageTypeError:  # It may be an item of a kernel's `signatures`.
            types = _types_of(signature) if isinstance(signature, tuple) else ()
            return self._chosen.get(types, types or None)


def _types_of(signature: Signature) -> Types:
    return tuple(map(declared_for, signature))


class Overloaded(Dispatcher):
    """A kernel that may declare its signatures, and answers questions about each.

    Such a question takes a signature. Without one it gives a dict of every answer.
    """

    __slots__ = ("_chosen",)

    def __init__(self, function: Any, /, declared: Declarations = (), **options: Any):
        super().__init__(function, **options)
        self.declared, self.__name__ = declared, function.__name__
        self._chosen: dict[Types, Types] = {}

    def _declare_arguments(self, signature: Signature) -> dict[str, Any]:
        arguments = super()._declare_arguments(signature)
        if not self.declared:
            return arguments
        given = tuple(arguments.values())
        declared = choose(self.declared, self.__name__, given)
        self._chosen[_types_of(signature)] = declared.parameters.items
        return dict(zip(arguments, declared.parameters.convert(given)))

    @property
    def specialized(self) -> bool:
        """Whether the kernel is declared for just one signature."""
        return len(self.declared) == 1

    @property
    def overloads(self) -> ByTypes:
        """The latest code for each combination of types, which is compiled if it is declared."""
        for declared in self.declared:
            if declared.parameters.items not in self._compiled_overloads():
                self.compile_bound(sample_of(declared.parameters))
        return ByTypes(self._chosen, self._compiled_overloads())

    def _compiled_overloads(self) -> dict[Types, Overload]:
        pairs = ((_types_of(key), compiled) for key, compiled in self._by_signature().items())
        return {self._chosen.get(types, types): Overload(compiled) for types, compiled in pairs}

    def inspect_asm(self, signature: Any = None) -> Any:
        """The PTX."""
        return self._answer("ptx", signature)

    def inspect_llvm(self, signature: Any = None) -> Any:
        """The LLVM IR."""
        return self._answer("llvm_ir", signature)

    def inspect_sass(self, signature: Any = None) -> Any:
        """The machine code as text."""
        return self._answer("sass", signature)

    def inspect_types(self, file: TextIO | None = None) -> None:
        """Print each signature with its tile IR, which shows the type of every value."""
        for types, overload in self.overloads.items():
            heading = f"{self.__name__} ({', '.join(map(str, types))})"
            print(heading, overload.tile_ir, sep="\n", file=file or sys.stdout)

    def get_regs_per_thread(self, signature: Any = None) -> Any:
        """The registers that each thread uses."""
        return self._amount("regs_per_thread", signature)

    def get_local_mem_per_thread(self, signature: Any = None) -> Any:
        """The bytes of local memory that each thread uses."""
        return self._amount("local_mem_per_thread", signature)

    def get_shared_mem_per_block(self, signature: Any = None) -> Any:
        """The bytes of the shared arrays that the kernel declares."""
        return self._amount("shared_bytes", signature)

    def get_const_mem_size(self, signature: Any = None) -> Any:
        """The bytes of constant memory that the kernel uses."""
        return self._amount("const_mem_size", signature)

    def get_max_threads_per_block(self, signature: Any = None) -> Any:
        """The largest block for which there are enough registers."""
        return self._amount("max_threads_per_block", signature)

    def _answer(self, attribute: str, signature: Any) -> Any:
        if isinstance(signature, tuple) and signature in self.signatures:
            return getattr(Overload(self._by_signature()[signature]), attribute)
        if signature is not None:
            return getattr(self.overloads[signature], attribute)
        answers = {types: getattr(each, attribute) for types, each in self.overloads.items()}
        return ByTypes(self._chosen, answers)

    def _amount(self, attribute: str, signature: Any) -> Any:
        """As in Numba, a specialized kernel gives its one number, and no dict."""
        if signature is None and self.specialized:
            signature = self.declared[0].parameters.items
        return self._answer(attribute, signature)
