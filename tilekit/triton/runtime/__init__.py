"""The parts of Triton's runtime that libraries read."""

from tilekit.triton.errors import InterpreterError, OutOfResources
from tilekit.triton.host_values import MockTensor, TensorWrapper, reinterpret
from tilekit.triton.runtime import errors
from tilekit.triton.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics
from tilekit.triton.runtime.driver import driver
from tilekit.triton.runtime.jit import JITFunction, KernelInterface

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "autotune",
    "driver",
    "errors",
    "heuristics",
    "reinterpret",
]
