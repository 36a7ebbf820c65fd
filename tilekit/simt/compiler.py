"""Compiles a function to PTX without launching it, as a kernel or for other code to call."""

from __future__ import annotations

from typing import Any

from tilekit.language.methods import method_of
from tilekit.runtime.target import current_target
from tilekit.simt import types
from tilekit.simt.kernels import DeviceFunction, jit, result_dtype
from tilekit.simt.signatures import Declared, DeclaredSignature, parse_signature, sample_of
from tilekit.usage_errors import UsageNotImplementedError, UsageTypeError


def compile_ptx(
    pyfunc: Any,
    sig: Any,
    *,
    device: bool = False,
    cc: tuple[int, int] | None = None,
    abi: str = "numba",
    abi_info: dict[str, str] | None = None,
    **options: Any,
) -> tuple[str, Any]:
    """The PTX of `pyfunc` for the signature `sig`, and the type of its result.

    `cc` is a compute capability, by default the current device's. With `device`, the PTX has a
    function of real numbers. Under `abi="c"` that returns its result. Under "numba" it returns 0,
    and writes the result through a first parameter. The other options are those of `jit`.
    """
    if abi not in (("c", "numba") if device else ("numba",)):
        kind = "device function" if device else "kernel"
        raise UsageNotImplementedError(f"a {kind} cannot have the ABI {abi!r}")
    function, signature = getattr(pyfunc, "py_func", pyfunc), parse_signature(sig)
    arch = f"sm_{cc[0]}{cc[1]}" if cc else str(current_target().arch)
    if device:
        symbol = (abi_info or {}).get("abi_name", function.__name__)
        ptx, result = _device_function(function, signature, symbol, abi == "c", arch, options)
        return ptx, sig.return_type if signature.result and hasattr(sig, "args") else result
    if signature.result is not None:
        raise UsageTypeError(
            f"a kernel cannot return a {signature.result}", hint="pass device=True"
        )
    arguments = sample_of(signature.parameters)
    kernel = jit(signature.parameters.items, **options)(function)
    return kernel.compile(*arguments, arch=arch, specialize=False).ptx, types.void


def compile(
    pyfunc: Any,
    sig: Any,
    *,
    device: bool = True,
    abi: str = "c",
    output: str = "ptx",
    **options: Any,
) -> tuple[str, Any]:
    """Like `compile_ptx`, but by default for a device function with C's ABI."""
    if output != "ptx":
        raise UsageNotImplementedError(f"the output can only be 'ptx', not {output!r}")
    return compile_ptx(pyfunc, sig, device=device, abi=abi, **options)


def compile_all(pyfunc: Any, sig: Any, **options: Any) -> tuple[list[str], Any]:
    """Like `compile`, with the PTX in a list."""
    ptx, result = compile(pyfunc, sig, **options)
    return [ptx], result


compile_for_current_device, compile_ptx_for_current_device = compile, compile_ptx


@method_of(DeviceFunction)
def inspect_asm(function: DeviceFunction, signature: Any) -> str:
    """The PTX of a device function on its own. In a kernel it is inlined."""
    return compile_ptx(function, signature, device=True)[0]


def _device_function(
    function: Any,
    signature: DeclaredSignature,
    symbol: str,
    returns: bool,
    arch: str,
    options: dict[str, Any],
) -> tuple[str, Any]:
    """Compile a kernel that stores the result, and make a function of that."""
    from tilekit.runtime.device_function import as_device_function

    result: Any = signature.result
    if result is None and (dtype := result_dtype(function, signature.parameters)):
        result = Declared(dtype)
    for each in (*signature.parameters.items, *filter(None, [result])):
        if not isinstance(each, Declared) or each.ndim is not None or not each.dtype.arithmetic:
            raise UsageTypeError(f"a compiled device function passes real numbers, not {each}")
    call: Any = DeviceFunction(function, (signature,))

    def storing(out: Any, arguments: Any) -> None:
        value: Any = call(*arguments)
        if result is not None:
            out[()] = value

    out = sample_of(Declared(result.dtype if result else types.int32, 0))
    kernel = jit(storing, **options)
    compiled = kernel.compile(out, sample_of(signature.parameters), arch=arch, specialize=False)
    dtype = result.dtype if result else None
    return as_device_function(compiled, symbol, dtype, returns), dtype or types.void
