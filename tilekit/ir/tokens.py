"""Cuts the text of the IR into lines of tokens, for `parser`."""

from __future__ import annotations

import re
from collections import deque
from typing import NamedTuple

from tilekit.errors import Location, TileSyntaxError

_STRING = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*" """.strip()
_TOKEN = re.compile(
    rf"""(?P<skip>[ ,]+|\#.*)
    | (?P<newline>\n)
    | (?P<value>%(?:[\w.]+|{_STRING}))
    | (?P<string>b?(?:{_STRING}))
    | (?P<number>-?\d+(?:\.\d*)?(?:e[-+]?\d+)?|-inf|-nan)
    | (?P<type>\w+\[[\d, ]+\])
    | (?P<word>[\w.]+)
    | (?P<layout><lanes[\d, ]+(?:warps[\d, ]+)?>)
    | (?P<symbol>.)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str  # The name of a group in `_TOKEN`, or "end".
    text: str


_END = Token("end", "the end of the line")


class Line:
    """The unread tokens of one line. As in Python, a line goes on while a bracket is open."""

    def __init__(self, number: int, indent: int):
        self.location, self.indent = Location("<tile IR>", "<kernel>", number), indent
        self.tokens: deque[Token] = deque()

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[ahead] if ahead < len(self.tokens) else _END

    def take(self, *kinds: str) -> str:
        if self.peek().kind not in kinds:
            raise self.error(f"expected a {kinds[0]}, but found {self.peek().text}")
        return self.tokens.popleft().text

    def accept(self, text: str) -> bool:
        """Skip the next token if it is `text`, and say whether it was."""
        if found := self.peek().text == text:
            self.tokens.popleft()
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.error(f"expected {text}, but found {self.peek().text}")

    def expect_end(self) -> None:
        if self.tokens:
            raise self.error(f"expected {_END.text}, but found {self.peek().text}")

    def error(self, message: str) -> TileSyntaxError:
        return TileSyntaxError(message, self.location)


def split_lines(text: str) -> deque[Line]:
    """The lines of `text` that have tokens. Commas count as spaces, and `#` starts a comment."""
    lines: deque[Line] = deque()
    number, line_start, depth, is_open = 1, 0, 0, False
    for match in _TOKEN.finditer(text):
        token = Token(match.lastgroup or "", match[0])
        if token.kind == "newline":
            number, line_start, is_open = number + 1, match.end(), depth > 0
        elif token.kind != "skip":
            if not is_open:
                lines.append(Line(number, match.start() - line_start))
            lines[-1].tokens.append(token)
            depth += (token.text in ("(", "[")) - (token.text in (")", "]"))
            is_open = True
    return lines
