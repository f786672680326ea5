"""Finds secrets in a text, in the forms that tools print: quoted, escaped, in base64, wrapped or cut short."""

import base64
import functools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from batchyard.dataplane.masking.unescaping import View, views_of, without_backslash_escapes

MASK = "[secret]"

# Quoting and wrapping put these between the characters of a secret. An encoded web form has `+` for a space.
_FILLERS = "'\"\\$`^+|>\r\n\t\0"
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
# This is what follows the last letter or digit of a base64 core: symbols, one more character, and the padding.
_BASE64_EDGE = re.compile(r"[+/_-]*[A-Za-z0-9]?=*")
# A shorter secret is part of many words, so it counts only where it stands alone.
_SHORTEST_INSIDE_A_WORD = 4
# One line of a secret is looked for by itself only if it is this long.
_SHORTEST_LINE = 8
# A secret is found with spaces between its characters only if it is this long.
_SHORTEST_WITH_SPACES = 8
# A piece of base64 is looked for by its letters and digits only if it has this many.
_SHORTEST_BASE64 = 6
# This many letters and digits in a row are hidden, from wherever in a secret they come.
_FRAGMENT = 20
# A pattern is slow to compile, so only the ends of a long secret get one. Fragments cover the rest.
_PATTERN_LENGTH = 64

Span = tuple[int, int]


def mask(text: str, secrets: Iterable[str], *, start: int = 0) -> str:
    """Returns the text from `start` on, with its secrets hidden. What comes before only helps to recognise them."""
    parts = []
    done = start
    for first, end in _merged(_spans(text, secrets)):
        if end > done:
            parts += [text[done:first], MASK]
            done = end
    return "".join(parts) + text[done:]


def _spans(text: str, secrets: Iterable[str]) -> Iterator[Span]:
    """Yields where each secret is in the text. The spans may overlap."""
    searches = [_search_for(secret.strip()) for secret in set(secrets) if secret.strip()]
    if not searches:
        return
    for view in views_of(text):
        letters = view.replacing(_NOT_ALPHANUMERIC, lambda _: "")
        for search in searches:
            for start, end in search.spans(text, view, letters):
                # A text may be masked twice, and a secret may be the word "secret".
                is_inside_a_mask = MASK in text[max(0, end - len(MASK)) : start + len(MASK)]
                if not is_inside_a_mask:
                    yield start, end


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


# This class and `_Search` have no repr, since that would show the secret.
@dataclass(frozen=True, repr=False)
class _Pieces:
    """Texts to find by their letters and digits alone, whole or in part."""

    short: frozenset[str]
    """The texts that are so short that they must be found whole."""
    fragments: frozenset[str]
    """Every run of `_FRAGMENT` characters in the longer texts."""

    @classmethod
    def of(cls, texts: Iterable[str], shortest: int) -> "_Pieces":
        """Makes the pieces of the texts. A text with fewer than `shortest` letters and digits is left out."""
        pieces = {_NOT_ALPHANUMERIC.sub("", text) for text in texts}
        short = {piece for piece in pieces if shortest <= len(piece) < _FRAGMENT}
        fragments = set()
        for piece in pieces:
            for start in range(len(piece) - _FRAGMENT + 1):
                fragments.add(piece[start : start + _FRAGMENT])
        return cls(frozenset(short), frozenset(fragments))

    def spans(self, letters: View) -> list[Span]:
        text = letters.text
        found = []
        for piece in self.short:
            at = text.find(piece)
            while at >= 0:
                found.append((at, at + len(piece)))
                at = text.find(piece, at + 1)
        if self.fragments:
            starts = range(len(text) - _FRAGMENT + 1)
            found += [(at, at + _FRAGMENT) for at in starts if text[at : at + _FRAGMENT] in self.fragments]
        return _merged(letters.origin(*span) for span in found)


@dataclass(frozen=True, repr=False)
class _Search:
    """Everything by which one secret can be recognised."""

    patterns: tuple[re.Pattern[str], ...]
    plain: _Pieces
    encoded: _Pieces
    """These are the pieces of the secret's base64."""

    def spans(self, text: str, view: View, letters: View) -> Iterator[Span]:
        """Yields where the secret is in `text`. `view` is one unescaping of it, and `letters` its alphanumerics."""
        for pattern in self.patterns:
            yield from (view.origin(*found.span()) for found in pattern.finditer(view.text))
        yield from self.plain.spans(letters)
        yield from (_with_base64_edges(text, *span) for span in self.encoded.spans(letters))


@functools.lru_cache(maxsize=256)
def _search_for(secret: str) -> _Search:
    # The `echo` of the shell dash turns backslash escapes into the characters that they stand for.
    spellings = {secret, without_backslash_escapes(secret)}
    # A log may hold only one line of a key or certificate.
    lines = {line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_LINE} - {secret}
    ends = {end for text in spellings for end in (text[:_PATTERN_LENGTH], text[-_PATTERN_LENGTH:])}
    patterns = {_pattern(end) for end in ends if _visible(end)}
    # A line that is mostly punctuation has too few letters and digits for `_Pieces`, so it is looked for as it is.
    patterns |= {re.escape(line) for line in lines if len(_NOT_ALPHANUMERIC.sub("", line)) < _SHORTEST_LINE}
    content = secret.encode(errors="replace")
    encodings = list(_base64_cores(content))
    if len(secret) >= _SHORTEST_INSIDE_A_WORD:
        # PowerShell encodes text as UTF-16.
        encodings += _base64_cores(secret.encode("utf-16-le", errors="replace"))
    if len(secret) < _FRAGMENT:
        # The base64 of a short secret may have too few letters and digits for `_Pieces`, so it gets patterns too. It
        # may have been encoded with the newline that `echo` adds, or in the alphabet for URLs. The cores of a secret of
        # up to three bytes are left out, since they would be in many words.
        whole = [base64.b64encode(content + ending).decode() for ending in (b"", b"\n")]
        cores = list(_base64_cores(content)) if len(content) >= _SHORTEST_INSIDE_A_WORD else []
        for text in whole + cores:
            patterns |= {_pattern(text), _pattern(text.replace("+", "-").replace("/", "_"))}
    long_spellings = [text for text in spellings if len(_NOT_ALPHANUMERIC.sub("", text)) >= _FRAGMENT]
    return _Search(
        tuple(map(re.compile, patterns)),
        _Pieces.of([*long_spellings, *lines], _SHORTEST_LINE),
        _Pieces.of(encodings, _SHORTEST_BASE64),
    )


def _visible(text: str) -> list[str]:
    return [character for character in text if not character.isspace() and character != "\0"]


def _pattern(text: str) -> str:
    """Returns a pattern that matches the text with up to 64 fillers between any two of its characters.

    It never backtracks, so no log can make it slow.
    """
    first, *rest = _visible(text)
    fillers = set(_FILLERS) | {character for character in text if character.isspace()}
    if len(text) >= _SHORTEST_WITH_SPACES:
        fillers.add(" ")
    pattern = re.escape(first)
    for character in rest:
        # The next character is no filler here, so the possessive `+` never has to give anything back.
        between = re.escape("".join(sorted(fillers - {character})))
        pattern += f"[{between}]{{0,64}}+{re.escape(character)}"
    if len(text) < _SHORTEST_INSIDE_A_WORD:
        return rf"(?<![^\W_]){pattern}(?![^\W_])"
    return pattern


def _base64_cores(content: bytes) -> Iterator[str]:
    """Yields the part of the content's base64 that does not depend on the bytes around it, which is its core.

    Base64 encodes three bytes at a time, so there is one core for each number of bytes that may come before.
    """
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + content).decode()
        # A byte has 8 bits, and a character holds 6.
        first = math.ceil(before * 8 / 6)
        end = (before + len(content)) * 8 // 6
        yield encoded[first:end]


def _with_base64_edges(text: str, start: int, end: int) -> Span:
    """Widens a core's span by the character on each side, since those hold a few bits of the secret.

    A core is found by its letters and digits alone, so base64's symbols at its ends are first added to the span.
    """
    while start and text[start - 1] in "+/_-":
        start -= 1
    if text[start - 1 : start].isalnum():
        start -= 1
    edge = _BASE64_EDGE.match(text, end)
    return start, edge.end() if edge else end
