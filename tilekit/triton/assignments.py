"""Finds the assignments that make a tensor of a number: all but those annotated `constexpr`.

CPython drops the annotations of local variables, so this one fact comes from the source.
"""

from __future__ import annotations

import ast
import functools
import inspect
from types import CodeType


def plain_assignments(code: CodeType) -> frozenset[tuple[int, str]]:
    """The line and name of each such target. Without source there are none."""
    return _find(code, code.co_filename)  # Code objects from different files can be equal.


@functools.lru_cache(maxsize=1024)
def _find(code: CodeType, file: str) -> frozenset[tuple[int, str]]:
    try:
        lines, first_line = inspect.getsourcelines(code)
        # Under an `if`, an indented definition parses as it stands.
        is_indented = lines[0][0].isspace()
        tree = ast.parse("if True:\n" * is_indented + "".join(lines))
    except (OSError, SyntaxError):
        return frozenset()
    return frozenset(
        (name.lineno + first_line - 1 - is_indented, name.id)
        for statement in ast.walk(tree)
        for target in _targets(statement)
        for name in ast.walk(target)
        if isinstance(name, ast.Name)
    )


def _targets(statement: ast.AST) -> list[ast.expr]:
    match statement:
        case ast.Assign():
            return statement.targets
        case ast.AugAssign():
            return [statement.target]
        case ast.AnnAssign() if "constexpr" not in ast.unparse(statement.annotation):
            return [statement.target]
    return []
