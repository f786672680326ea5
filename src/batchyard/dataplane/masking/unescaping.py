"""A text as it was before tools escaped it, with the place that each character came from."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

# Text that one tool has escaped may be escaped again by the next. This many layers are undone.
_MAX_LAYERS = 3
# These letters stand for control characters after a backslash, and after PowerShell's backtick.
_CONTROLS = dict(zip("abeEfnrtv0", "\a\b\x1b\x1b\f\n\r\t\v\0", strict=True))
_BYTE = r"\\x[0-9a-fA-F]{2}|\\[0-3][0-7]{2}"
# A run of bytes or of UTF-16 units is matched as a whole, since one character may take several of them.
_BACKSLASHED = re.compile(rf"(?:{_BYTE})+|(?:\\u[0-9a-fA-F]{{4}})+|\\U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{{4}}|\\.")
_PERCENT_ENCODED = re.compile(r"(?:%[0-9a-fA-F]{2})+")
# PowerShell escapes with a backtick, and writes a character as `_x000A_` in its XML output.
_BACKTICKED = re.compile(r"`u\{[0-9a-fA-F]{1,5}\}|`.|_x[0-9A-F]{4}_")
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|amp|lt|gt|quot|apos);")
# A terminal's codes, line breaks and NULs are no escapes, but they too can stand between the letters of a secret.
_COLOUR_OR_BREAK = re.compile(r"\x1b\[[0-9;]*[mK]|[\r\n\0]+")


@dataclass(frozen=True)
class View:
    """A text with some escapes undone, which can be mapped back to the original."""

    text: str
    starts: Sequence[int]
    """Where each character starts in the original text."""
    ends: Sequence[int]
    """Where each character ends in the original text, as the end of a slice."""

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(text, range(len(text)), range(1, len(text) + 1))

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """Returns the bounds of the part of the original text that `text[start:end]` came from."""
        return self.starts[start], self.ends[end - 1]

    def replacing(self, pattern: re.Pattern[str], replace: Callable[[str], str]) -> "View":
        parts: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        done = 0
        for found in pattern.finditer(self.text):
            start, end = found.span()
            new = replace(found[0])
            parts += [self.text[done:start], new]
            starts += self.starts[done:start]
            ends += self.ends[done:start]
            # Each new character comes from the whole of the escape.
            starts += [self.starts[start]] * len(new)
            ends += [self.ends[end - 1]] * len(new)
            done = end
        if not parts:
            return self
        return View("".join(parts) + self.text[done:], [*starts, *self.starts[done:]], [*ends, *self.ends[done:]])


def views_of(text: str) -> list[View]:
    """Returns the text, and what it is without each mix of escapes, since a log does not say which tools wrote it."""
    views = {text: View.of(text)}
    newest = list(views.values())
    for _ in range(_MAX_LAYERS):
        peeled = [view.replacing(pattern, replace) for view in newest for pattern, replace in _LAYERS]
        unseen = {view.text: view for view in peeled if view.text not in views}
        views |= unseen
        newest = list(unseen.values())
    return list(views.values())


def without_backslash_escapes(text: str) -> str:
    return _BACKSLASHED.sub(lambda found: _from_backslashes(found[0]), text)


def _from_bytes(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        # Then these are no UTF-8 bytes but whole characters, since Python writes those below 256 as `\xNN` too.
        return content.decode("latin-1")


def _from_backslashes(escape: str) -> str:
    if len(escape) == 2:
        return _CONTROLS.get(escape[1], escape[1])
    if escape[1] == "U":
        return chr(int(escape[2:], 16))
    if escape[1] == "u":
        return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", errors="replace")
    codes = escape.split("\\")[1:]
    return _from_bytes(bytes(int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in codes))


def _from_percents(escape: str) -> str:
    return _from_bytes(bytes.fromhex(escape.replace("%", "")))


def _from_powershell(escape: str) -> str:
    if len(escape) == 2:
        return _CONTROLS.get(escape[1], escape[1])
    return chr(int(escape.strip("`u{}_x"), 16))


_LAYERS: tuple[tuple[re.Pattern[str], Callable[[str], str]], ...] = (
    (_BACKSLASHED, _from_backslashes),
    (_PERCENT_ENCODED, _from_percents),
    (_BACKTICKED, _from_powershell),
    (_ENTITY, html.unescape),
    (_COLOUR_OR_BREAK, lambda _: ""),
)
"""Each kind of escape has a pattern that finds it, and a function that undoes it."""
