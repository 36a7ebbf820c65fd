"""What programs read of Triton's compiler. Its stages are not tilekit's."""

from tilekit.triton.compiler import errors
from tilekit.triton.compiler.sources import ASTSource, IRSource, compile
from tilekit.triton.errors import CompilationError
from tilekit.triton.handles import KernelHandle as CompiledKernel

__all__ = ["ASTSource", "CompilationError", "CompiledKernel", "IRSource", "compile", "errors"]
