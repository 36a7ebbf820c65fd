"""What programs read of Triton's compiler. Its stages are not tilekit's."""

from typing import NoReturn

from tilekit.errors import TileUnsupportedFeatureError
from tilekit.triton.compiler import errors
from tilekit.triton.errors import CompilationError
from tilekit.triton.handles import KernelHandle as CompiledKernel

__all__ = ["ASTSource", "CompilationError", "CompiledKernel", "IRSource", "compile", "errors"]


def compile(*args: object, **kwargs: object) -> NoReturn:
    """Not supported: `warmup` compiles a kernel without launching it."""
    raise TileUnsupportedFeatureError(
        "triton.compile(), ASTSource and IRSource are not supported",
        hint="compile ahead of a launch with kernel.warmup(..., grid=...)",
    )


ASTSource = IRSource = compile
