"""Strings with parts that are formatted on the device."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tilekit.frontend.limits import check_item_count, count_items


class Field(NamedTuple):
    """One `{value:spec}` of an f-string."""

    value: object
    spec: str = ""


@dataclass(eq=False)
class FormattedString:
    """What an f-string evaluates to, unless it is plain text: literal text and fields, in order."""

    parts: tuple[str | Field, ...]

    def __iter__(self) -> Iterator[str | Field]:
        return iter(self.parts)


Text = str | FormattedString


def concatenate(texts: Iterable[Text]) -> Text:
    parts: list[str | Field] = []
    size = 0
    for text in texts:
        size += count_items(text.parts if isinstance(text, FormattedString) else text)
        check_item_count(size)
        for part in text.parts if isinstance(text, FormattedString) else [text]:
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            elif isinstance(part, Field) or part:
                parts.append(part)
    if any(isinstance(part, Field) for part in parts):
        return FormattedString(tuple(parts))
    return "".join(map(str, parts))
