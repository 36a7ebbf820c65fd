"""Lets the module that defines an operation also offer it as a method."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def method_of(owner: type, name: str | None = None) -> Callable[[F], F]:
    """Make a function a method of `owner`, without `owner`'s module having to import it."""

    def attach(function: F) -> F:
        setattr(owner, name or function.__name__, function)
        return function

    return attach
