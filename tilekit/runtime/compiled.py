"""A kernel compiled for one signature: inspect it, launch it or serialize it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from tilekit.errors import TileError
from tilekit.frontend.values.dependencies import Dependencies
from tilekit.ir.printer import format_kernel, list_kernel
from tilekit.programs.build import Build, Code
from tilekit.programs.program import Program
from tilekit.programs.target import CPU, CUDA, Target
from tilekit.runtime import serialization, thread_launch
from tilekit.runtime.arguments.reading import ScalarTyping
from tilekit.runtime.launch.loaded import Loaded
from tilekit.runtime.launchable import Launchable, Selection
from tilekit.signature import matching
from tilekit.signature.parameter_list import ParameterList, Rule
from tilekit.signature.types import Signature
from tilekit.usage_errors import LaunchError, UsageTypeError, UsageValueError

if TYPE_CHECKING:
    from tilekit.programs.binaries import Assembled
    from tilekit.runtime.variables import Variable


class CompiledKernel(Launchable):
    """What `kernel.compile` gives. `compiled[grid](*args)` checks the arguments and launches."""

    __slots__ = ("code", "loaded", "name", "signature", "target")

    def __init__(
        self,
        parameter_list: ParameterList,
        typing: ScalarTyping,
        signature: Signature,
        target: Target,
        code: Code,
    ):
        super().__init__(parameter_list, typing)
        self.name, self.signature, self.target = parameter_list.kernel_name, signature, target
        self.code, self.loaded = code, Loaded(code)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{n}: {type!r}" for n, type in zip(self.parameters, self.signature))
        return f"<compiled kernel {self.name}({arguments}) for {self.target}>"

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        if self.threads:
            return super().__getitem__(configuration)
        return thread_launch.configured(self, configuration)

    def forall(self, *args: Any, **kwargs: Any) -> Callable[..., None]:
        """For a thread kernel, what its own `forall` gives."""
        if self.threads:
            raise UsageTypeError(f"{self.name} is a tile kernel, which has no forall()")
        return thread_launch.forall(self, *args, **kwargs)

    @property
    def tile_ir(self) -> str:
        """The tile IR as the front end made it."""
        return self.code.tile_ir

    @property
    def lowered_ir(self) -> str:
        """The tile IR after the passes, with layouts, shared memory and barriers."""
        return format_kernel(self.code.lowered())

    @property
    def llvm_ir(self) -> str:
        """The optimized LLVM IR for the GPU, on the CPU target too."""
        return self.code.program(CUDA).llvm_ir

    @property
    def host_llvm_ir(self) -> str:
        """The LLVM IR that the CPU target runs."""
        return self.code.program(CPU).llvm_ir

    @property
    def ptx(self) -> str:
        return self.code.program(CUDA).code.decode()

    @property
    def symbol(self) -> str:
        """The name of the entry in the PTX."""
        return self.code.program(CUDA).symbol

    @property
    def remarks(self) -> list[str]:
        """Which paths the compiler took, and why. With ptxas installed, also what spills."""
        from tilekit.programs.assembler_remarks import assembler_remarks

        said = list(self._program.remarks)
        with contextlib.suppress(TileError):  # There may be no ptxas, or no code for a GPU.
            traced = self.code.traced() if isinstance(self.code, Build) else None
            said += assembler_remarks(self.assembler_log, traced, said)
        return said

    @property
    def threads(self) -> int:
        """The threads in a block, or 0 for a thread kernel, whose launch chooses."""
        return self._program.threads

    @property
    def shared_bytes(self) -> int:
        """The dynamic shared memory that a block needs."""
        return self._program.shared_bytes

    @property
    def written(self) -> frozenset[str]:
        """The paths, such as "out" or "pair.0", of the arrays that the kernel may write."""
        return self._program.written

    @property
    def symbols(self) -> dict[str, Variable]:
        """The device variables that the kernel uses, by name."""
        return {name: self.code.variables[name] for name in self._program.variables}

    @property
    def cubin(self) -> bytes:
        """The machine code, from ptxas."""
        return self._assembled.cubin

    @property
    def registers(self) -> int:
        """The registers that ptxas gives each thread."""
        return self._assembled.registers

    @property
    def assembler_log(self) -> str:
        """What ptxas reports: registers, spills and performance notices."""
        return self._assembled.log

    @functools.cached_property
    def sass(self) -> str:
        """The machine code as text, from nvdisasm."""
        from tilekit.programs.binaries import disassemble

        return disassemble(self.cubin)

    def listing(self, stage: Literal["tile", "lowered", "ptx"] = "tile") -> str:
        """The IR or the PTX, with each line of the kernel's source above the code that it became.

        In the IR, values have the names of the variables that hold them.
        """
        if stage == "ptx":
            from tilekit.programs.listing import list_ptx

            return list_ptx(self.code.traced(), self.target.arch)
        if stage not in ("tile", "lowered"):
            raise UsageValueError(f"the stage must be 'tile', 'lowered' or 'ptx', not {stage!r}")
        return list_kernel(self.code.traced() if stage == "tile" else self.code.lowered())

    def with_code(self, code: Code) -> CompiledKernel:
        """A kernel that takes the same arguments, and runs `code`."""
        return CompiledKernel(*self._contents()._replace(code=code))

    def serialize(self) -> bytes:
        """Bytes that `deserialize` can launch in a process that has never seen the function."""
        return serialization.serialize(self._contents())

    @staticmethod
    def deserialize(data: bytes | bytearray | memoryview) -> CompiledKernel:
        """Load what `serialize` gave. The bytes hold code, so their source must be trusted."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise UsageTypeError(f"a serialized kernel is bytes, not {type(data).__name__}")
        return CompiledKernel(*serialization.deserialize(bytes(data)))

    def _contents(self) -> serialization.Contents:
        parts = self._parameter_list, self._typing, self.signature, self.target, self.code
        return serialization.Contents(*parts)

    def _essentials(self) -> tuple[Any, ...]:
        return serialization.serialize(self._contents(), with_values=False), self.symbols

    def _restore(self, *essentials: Any) -> None:
        data, symbols = essentials
        CompiledKernel.__init__(self, *serialization.deserialize(data))
        self.code.variables = symbols

    @functools.cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(map(matching.rule_for, self.signature))

    @property
    def _program(self) -> Program:
        return self.code.program(self.target.backend)

    @functools.cached_property
    def _assembled(self) -> Assembled:
        from tilekit.programs.binaries import assemble

        return assemble(self.ptx, self.code.program(CUDA).linked, self.target.arch)

    def _select(self, signature: Signature, target: Target) -> Selection:
        if target.backend != self.target.backend and not isinstance(self.code, Build):
            message = f"{self.name} was serialized for the target {self.target}, not for {target}"
            hint = "compile(..., arch=...) makes code for a GPU, and TILEKIT_TARGET=cpu for the CPU"
            raise LaunchError(message, hint=hint)
        unmet = matching.mismatches(self.parameters, self.signature, signature, self.written)
        if problems := list(unmet):
            message = f"{self.name} was compiled for other arguments: {'; '.join(problems)}"
            hint = "with specialize=False, compile assumes only dtypes, ranks and constants"
            raise UsageTypeError(message, hint=hint)
        self.stats.hits += 1
        return Selection(self.loaded, Dependencies())
