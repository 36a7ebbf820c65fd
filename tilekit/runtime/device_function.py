"""Makes a device function, for other compilers' code to call, of a kernel that stores a number."""

from __future__ import annotations

import re

from tilekit.codegen.llvm import register_type
from tilekit.ir.types import DType
from tilekit.runtime.compiled import CompiledKernel
from tilekit.targets.nvptx.target import entry_symbol
from tilekit.targets.nvptx.toolchain import compile_ptx
from tilekit.usage_errors import UsageValueError

_BODY = "@tilekit_body"


def as_device_function(
    compiled: CompiledKernel, name: str, result: DType | None, returns: bool
) -> str:
    """PTX for a function of the parameters that follow the kernel's first, where `result` goes.

    Unless the function `returns` the result, it takes that address too, and returns the status 0.
    """
    kernel = compiled.code.lowered()
    if kernel.shared_bytes:
        raise UsageValueError(f"{name} declares a shared array, which only a kernel can place")
    parameters = [
        f"{_memory_type(each.value.dtype)} %p{n}" for n, each in enumerate(kernel.parameters[1:])
    ]
    arguments = ", ".join(["ptr addrspace(1) %out", *parameters])
    held = _memory_type(result) if result else "i32"
    # Once the kernel is inlined, LLVM keeps the result in a register, and drops the cast.
    body = f"""%slot = alloca {held}
        %out = addrspacecast ptr %slot to ptr addrspace(1)
        call void {_BODY}({arguments})
        %value = load {held}, ptr %slot
    """
    if not returns:
        type, parameters = "i32", ["ptr %result", *parameters]
        body += f"store {held} %value, ptr %result\nret i32 0" if result else "ret i32 0"
    elif result is None:
        type, body = "void", f"{body}ret void"
    else:
        extension = "signext" if result.is_signed else "zeroext"
        type = f"{extension} {held}" if result.itemsize < 4 and not result.is_float else held
        body += f"ret {held} %value"
    function = f"define {type} @{entry_symbol(name)}({', '.join(parameters)}) {{\n{body}\n}}"
    entry = rf"^define .*?ptx_kernel void @{compiled.symbol}\((.*) (#\d+)"
    inlined = rf"define internal void {_BODY}(\1 alwaysinline \2"
    module = re.sub(entry, inlined, compiled.llvm_ir, count=1, flags=re.MULTILINE)
    return compile_ptx(f"{module}\n{function}\n", compiled.target.arch, kernel.options)[1]


def _memory_type(dtype: DType) -> str:
    return "i8" if dtype.is_bool else register_type(dtype)
