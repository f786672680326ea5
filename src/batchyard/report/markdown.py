"""Builds Markdown that fits in a GitHub comment.

Callers pass any text from a config through `code` or `quoted`, so that it cannot act as markup.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

# GitHub allows 65,536 characters. Bytes are counted, to be safe, and a workflow may add a few lines.
MAX_BYTES = 60_000
_BYTES_OUTSIDE_ITEMS = 1500
"""This much is set aside for the title, the headings, and the lines that say how many items were left out."""
_LONGEST_CODE = 120
_LONGEST_QUOTE = 6000
_MOST_DETAILS = 8
_QUOTE = re.compile(r"`+text\n(.*)\n`+", re.DOTALL)
"""This matches a block that `quoted` has made, and captures its text."""


class Section(NamedTuple):
    """A heading of the report, and the items under it."""

    title: str
    items: Sequence[str]
    """Each item is whole Markdown, and is kept or left out as one."""


def code(text: object) -> str:
    """Returns the text as a code span of one line."""
    line = shortened(" ".join(_printable(str(text)).split()), _LONGEST_CODE) or '""'
    if "`" not in line:
        return f"`{line}`"
    fence = _fence(line, shortest=1)
    return f"{fence} {line} {fence}"


def quoted(text: str) -> str:
    """Returns the text as a fenced block."""
    text = _printable(shortened(text, _LONGEST_QUOTE))
    fence = _fence(text, shortest=3)
    return f"{fence}text\n{text}\n{fence}"


def bullet(text: str, details: Sequence[str] = ()) -> str:
    """Returns an item of a list, with the first few details as a list inside it."""
    lines = [f"- {text}", *details[:_MOST_DETAILS]]
    if len(details) > _MOST_DETAILS:
        lines.append(f"and {len(details) - _MOST_DETAILS:,} more")
    return "\n  - ".join(lines)


def old_and_new(key: str, old: str | None, new: str | None) -> str:
    """Returns a key with its value before and after. None stands for a key that is not set."""
    before, after = ("not set" if value is None else code(value) for value in (old, new))
    return f"{code(key)}: {before} → {after}"


def row(*cells: str) -> str:
    """Returns a row of a table. A bar would end its cell, even inside a code span."""
    escaped = [cell.replace("|", r"\|") for cell in cells]
    return f"| {' | '.join(escaped)} |"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def document(title: str, lead: str, sections: Sequence[Section], max_bytes: int = MAX_BYTES) -> str:
    """Joins the sections into Markdown of at most `max_bytes`.

    Short sections stay whole, and the long ones share the room that is left.
    """
    sections = [section for section in sections if section.items]
    shortest_first = sorted(sections, key=lambda section: _bytes("".join(section.items)))
    room = max_bytes - _BYTES_OUTSIDE_ITEMS - _bytes(lead)
    bodies = {}
    for position, section in enumerate(shortest_first):
        sections_left = len(sections) - position
        items = _items_that_fit(section.items, room // sections_left)
        room -= sum(map(_bytes_as_line, items))
        bodies[section.title] = "\n".join(items).rstrip()
        left_out = len(section.items) - len(items)
        if left_out:
            bodies[section.title] += f"\n\nAnd {left_out:,} more, which `pulumi preview` shows."
    parts = [f"## {title}", lead, *(f"### {section.title}\n\n{bodies[section.title]}" for section in sections)]
    return "\n\n".join(parts) + "\n"


def _items_that_fit(items: Sequence[str], room: int) -> list[str]:
    kept: list[str] = []
    for item in items:
        # An item is cut only where its section would otherwise be empty.
        if not kept and _bytes_as_line(item) > room:
            item = _cut_if_quote(item, room)
        room -= _bytes_as_line(item)
        if room < 0:
            break
        kept.append(item)
    return kept


def _cut_if_quote(item: str, room: int) -> str:
    """Shortens an item to fit, if it is a quoted error.

    The start of a long error is worth more than none of it. A quarter of the room is left for its fences.
    """
    quote = _QUOTE.fullmatch(item)
    if not quote:
        return item
    start = quote[1].encode()[: room * 3 // 4].decode(errors="ignore")
    return quoted(f"{start}…")


def _bytes(text: str) -> int:
    return len(text.encode())


def _bytes_as_line(text: str) -> int:
    return _bytes(f"{text}\n")


def shortened(text: str, longest: int) -> str:
    return f"{text[:longest]}…" if len(text) > longest else text


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def _fence(text: str, shortest: int) -> str:
    """Returns a run of backticks that is longer than any in the text, so that the text cannot close it."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)
