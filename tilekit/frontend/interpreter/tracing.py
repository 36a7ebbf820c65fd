"""The front end's entry point: from a Python function to a kernel in tile IR."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from tilekit.arch import Arch
from tilekit.errors import Location, TileError, TileRecursionError, TileTypeError
from tilekit.frontend.interpreter.binding import bind
from tilekit.frontend.interpreter.calls import Tracer
from tilekit.frontend.interpreter.frame import Frame
from tilekit.frontend.staging import Language, active_trace
from tilekit.frontend.values.context import PathEnded
from tilekit.frontend.values.dependencies import Dependencies
from tilekit.frontend.values.objects import State
from tilekit.ir.core import Kernel
from tilekit.ir.ops.control import Yield
from tilekit.options import Options


class Traced(NamedTuple):
    kernel: Kernel
    dependencies: Dependencies


class _KernelFrame(Frame):
    def trace_return(self, value: object) -> None:
        if value is not None:
            raise TileTypeError("a kernel cannot return a value", hint="store it in an array")
        self.end.exit(State({}, [None]))


def trace_kernel(
    function: Callable[..., Any],
    make_arguments: Callable[[], Mapping[str, object]],
    language: Language,
    options: Options,
    arch: Arch,
) -> Traced:
    """Compile `function` to tile IR.

    `make_arguments` runs inside the trace. It adds the kernel's parameters, and gives what each of
    the function's parameters holds, by name.
    """
    assert isinstance(function, FunctionType)
    code = function.__code__
    tracer = Tracer(Kernel(function.__name__, options, language.model), language, arch)
    tracer.location = Location(code.co_filename, code.co_name, code.co_firstlineno)
    token = active_trace.set(tracer)
    try:
        _trace_body(tracer, function, make_arguments())
    except TileError as error:
        error.location = error.location or tracer.location
        raise error.with_traceback(None) from error.__cause__
    except RecursionError:
        raise TileRecursionError("calls or values nest too deeply", tracer.location) from None
    except Exception as error:  # From host code, such as a property, or from a bug in tilekit.
        place = tracer.location.chain() if tracer.location else []
        error.add_note("\n".join(["while tilekit compiled", *(each.render() for each in place)]))
        raise
    finally:
        active_trace.reset(token)

    if tracer.aliases:
        for op in tracer.kernel.body.walk():
            op.map_operands(tracer.resolve)
    tracer.dependencies.seal()
    return Traced(tracer.kernel, tracer.dependencies)


def _trace_body(tracer: Tracer, function: FunctionType, arguments: Mapping[str, object]) -> None:
    # By way of the signature, which a decorator may have taken from the function that it wraps.
    bound = inspect.signature(function).bind_partial()
    bound.arguments.update(arguments)
    closure = tracer.closure_of(function)
    frame = tracer.new_frame(_KernelFrame, closure, bind(closure, bound.args, bound.kwargs))
    with contextlib.suppress(PathEnded):
        tracer.run_to_end(frame)
        tracer.add(Yield())
