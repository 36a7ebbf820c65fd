"""The errors of a launch, where Triton keeps them."""

from tilekit.triton.errors import AutotunerError, InterpreterError, OutOfResources, PTXASError

__all__ = ["AutotunerError", "InterpreterError", "OutOfResources", "PTXASError"]
