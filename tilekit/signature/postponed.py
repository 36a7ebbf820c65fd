"""Evaluates annotations that are strings, as `from __future__ import annotations` makes them all.

Python keeps no link from such a string to the variables around its `def`. So those that it names
are noted when the kernel is declared, while the enclosing calls are still on the stack.
"""

from __future__ import annotations

import ast
import inspect
import re
import sys
import traceback
from collections.abc import Iterator
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from tilekit.frontend.values.host_values import closure_variables
from tilekit.usage_errors import UsageTypeError

# The scope is an attribute of the function, so that it is pickled along with it.
_ATTRIBUTE = "_tilekit_annotation_scope"
_LOOKS_LIKE_OURS = re.compile(r"Constant|Annotat|Int64")


class _Scope(NamedTuple):
    variables: dict[str, object]
    is_complete: bool  # Whether a name that is missing is known not to be a local variable.


def note_annotation_scope(function: FunctionType) -> None:
    texts = [text for text in function.__annotations__.values() if isinstance(text, str)]
    if texts and not hasattr(function, _ATTRIBUTE):
        names = {name for text in texts for name in _names_in(text)}
        setattr(function, _ATTRIBUTE, _find_scope(inspect.unwrap(function), names))


def evaluate_annotation(text: str, function: FunctionType) -> Any:
    """Evaluate `text`. Gives None for what is not for tilekit, such as a `TYPE_CHECKING` type."""
    scope = getattr(function, _ATTRIBUTE, _Scope({}, is_complete=True))
    try:
        return eval(text, inspect.unwrap(function).__globals__ | scope.variables)
    except Exception as error:
        may_be_local = isinstance(error, NameError) and not scope.is_complete
        if not may_be_local and not _LOOKS_LIKE_OURS.search(text):
            return None
        raise UsageTypeError(
            f"the annotation {text!r} of {function.__name__} cannot be evaluated: {error}",
            hint="define its names at module level, or before a `def` that has the decorator",
        ) from None


def _names_in(text: str) -> Iterator[str]:
    try:
        tree = ast.parse(text, mode="eval")
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from _names_in(node.value)


def _find_scope(function: FunctionType, names: set[str]) -> _Scope:
    code, variables, is_complete = function.__code__, closure_variables(function), True
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if any(constant is code for constant in frame.f_code.co_consts):
            code = frame.f_code
            for name in _names_bound_by(frame, names - variables.keys()):
                if name in frame.f_locals:
                    variables[name] = frame.f_locals[name]
                else:
                    is_complete = False
    variables = function.__globals__ | variables
    has_left_a_scope = "." in code.co_qualname
    named = {name: variables[name] for name in names & variables.keys()}
    return _Scope(named, is_complete and not has_left_a_scope)


def _names_bound_by(frame: FrameType, names: set[str]) -> set[str]:
    """Which of `names` are `frame`'s variables. Reading `f_locals` would keep them all alive."""
    code = frame.f_code
    if code.co_flags & inspect.CO_OPTIMIZED:
        return names & {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    return names & frame.f_locals.keys()
