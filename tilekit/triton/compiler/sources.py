"""Compiles a kernel for a signature that is spelled out, with no arguments at hand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

from tilekit.errors import TileUnsupportedFeatureError
from tilekit.triton.arguments import annotated_dtype, kernel_params
from tilekit.triton.backends.compiler import GPUTarget
from tilekit.triton.handles import KernelHandle
from tilekit.triton.host_values import MockTensor
from tilekit.triton.kernels import JITFunction, Variant
from tilekit.triton.language.dtypes import pointer_type
from tilekit.triton.launch_options import LaunchOptions
from tilekit.usage_errors import UsageTypeError


class ASTSource:
    """A kernel, the types of its parameters, such as "*fp16" or "i32", and its constants.

    The keys of `constexprs` and `attrs` are names, or positions in tuples such as `(2,)`. A
    pointer that has an entry in `attrs` is taken to be a multiple of 16 bytes.
    """

    def __init__(
        self,
        fn: JITFunction,
        signature: Mapping[str, str],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[Any, Any] | None = None,
    ):
        def by_name(given: Mapping[Any, Any] | None) -> dict[str, Any]:
            items = (given or {}).items()
            return {key if isinstance(key, str) else fn.arg_names[key[0]]: x for key, x in items}

        self.fn, self.name, self.signature = fn, fn.fn.__name__, signature
        self.constants, self.attrs = by_name(constexprs), by_name(attrs)


def IRSource(*args: object, **kwargs: object) -> NoReturn:
    """Not supported."""
    raise TileUnsupportedFeatureError("tilekit cannot compile Triton's IR, only `jit` functions")


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: Mapping[str, Any] | None = None
) -> KernelHandle:
    """Compile for `target`, or else for the current GPU. `options` are those of a launch."""
    if not isinstance(src, ASTSource):
        IRSource()
    names = src.fn.arg_names
    unaligned = [name for name in names if "tt.divisibility" not in str(src.attrs.get(name))]
    params, args = kernel_params(src.fn.fn, names, unaligned), []
    for param in params:
        dtype = annotated_dtype(src.signature.get(param.name))
        if param.name in src.constants or dtype is None and param.has_default:
            param.is_constexpr, param.dtype = True, None
            args.append(src.constants.get(param.name, param.default))
        elif dtype is None:
            raise UsageTypeError(f"`{param.name}` needs a type in `signature`, or a constant")
        else:
            param.dtype = dtype
            args.append(MockTensor(dtype.element_ty) if isinstance(dtype, pointer_type) else 0)
    given = {"arch": target and f"sm_{target.arch}", **(options or {})}
    launch = LaunchOptions.of(given, debug=bool(src.fn.debug))
    return Variant(src.fn.fn, params, launch).start(None, args)
