"""Binds a call's arguments to a function's slots, as Python does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from inspect import CO_VARARGS, CO_VARKEYWORDS

from tilekit.errors import TileTypeError
from tilekit.frontend.bytecode.decoding import slot_names
from tilekit.frontend.values.objects import Closure


def bind(
    function: Closure, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[int, object]:
    code, title = function.code, f"{function.code.co_qualname.rpartition('>.')[2]}()"
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    slots = dict(enumerate(args[: code.co_argcount]))

    extra_args, extra_kwargs = tuple(args[code.co_argcount :]), {}
    for name, value in kwargs.items():
        if name not in names[code.co_posonlyargcount :]:
            extra_kwargs[name] = value
        elif (slot := names.index(name)) in slots:
            raise TileTypeError(f"{title} got two values for the argument `{name}`")
        else:
            slots[slot] = value

    extras: list[object] = []
    if code.co_flags & CO_VARARGS:
        extras.append(extra_args)
    elif extra_args:
        raise TileTypeError(
            f"{title} takes at most {code.co_argcount} positional arguments, not {len(args)}"
        )
    if code.co_flags & CO_VARKEYWORDS:
        extras.append(extra_kwargs)
    elif extra_kwargs:
        raise TileTypeError(f"{title} has no keyword argument `{next(iter(extra_kwargs))}`")

    defaults = dict(zip(names[: code.co_argcount][::-1], function.defaults[::-1]))
    defaults |= function.keyword_defaults
    for slot, name in enumerate(names):
        if slot not in slots:
            if name not in defaults:
                raise TileTypeError(f"{title} is missing the argument `{name}`")
            slots[slot] = defaults[name]

    slots.update(enumerate(extras, len(names)))
    slots.update(enumerate(function.cells, len(slot_names(code)) - len(function.cells)))
    return slots
