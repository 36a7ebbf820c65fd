"""Writes a launch as text, so that a saved graph carries its own kernel to another process."""

from __future__ import annotations

import base64
import io
import pickle
import uuid
import weakref
from typing import Any

import cloudpickle

from tilekit.runtime.variables import Variable

# A graph stores each launch by itself, but its kernels must go on sharing their device variables.
_names = weakref.WeakKeyDictionary[Variable, str]()
_variables: dict[tuple[str, bytes], Variable] = {}
_calls: dict[str, Any] = {}


class _Pickler(cloudpickle.Pickler):
    def persistent_id(self, value: object) -> tuple[str, bytes] | None:
        if not isinstance(value, Variable):
            return None
        return _names.setdefault(value, uuid.uuid4().hex), pickle.dumps(value)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, stored: tuple[str, bytes]) -> Variable:
        if stored not in _variables:
            _variables[stored] = pickle.loads(stored[1])
        return _variables[stored]


def store(call: object) -> str:
    """Text for `load`, which in this process gives `call` itself."""
    _Pickler(file := io.BytesIO()).dump((uuid.uuid4().hex, call))  # Equal kernels stay distinct.
    text = base64.b64encode(file.getvalue()).decode()
    _calls[text] = call
    return text


def load(text: str) -> Any:
    if text not in _calls:
        _, _calls[text] = _Unpickler(io.BytesIO(base64.b64decode(text))).load()
    return _calls[text]
