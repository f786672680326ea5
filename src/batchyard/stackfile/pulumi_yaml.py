"""Reads YAML as the Pulumi CLI does, and keeps each value's line.

`batchyard check` must see the same values as a deploy, and PyYAML's own loaders would give others. Pulumi follows YAML
1.2 for words, so `no` and `12:00:00` are text, and it follows Go for numbers and dates. So only PyYAML's parser is used
here, and the values are built from its events.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from batchyard.stackfile.regular_file import size_of_regular_file

MAX_YAML_BYTES = 5 * 2**20
_MAX_DEPTH = 100
_MAX_EXPANDED_SIZE = 4 * MAX_YAML_BYTES
"""The most bytes that a file may come to once its aliases are expanded.

Aliases of aliases can make a small file expand to gigabytes, so the size that it expands to is limited too.
"""
_VALUE_COST = 16
"""Every value counts this much towards that size, in addition to the length of its text."""
_FIX_FOR_SIGN = {
    "\t": "Indent with spaces, not tabs.",
    "\u00a0": "Retype the no-break space on this line or the last.",
    "```": "Remove the lines of backticks, which came with a copy from Markdown.",
}
"""The fix for each sign that is the likely cause of a syntax error near it."""
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
"""Without quotes, these words stand for null, true and false."""
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
"""A 64-bit integer has at most 20 decimal digits. A longer number is read as a float."""
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")

_MOMENT = re.compile(
    r"(?P<year>\d{4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"(?:(?P<separator>[Tt]| +)"
    r"(?P<hour>\d\d?):(?P<minute>\d\d?):(?P<second>\d\d?)(?P<fraction>\.\d+)?"
    r"(?P<zone>Z|[-+]\d\d:\d\d)?)?",
    re.ASCII,
)
_PLAIN_FLOAT_LIMIT = 1e21
"""Go writes a whole number below this without an exponent, so it arrives as an integer even if it was typed as 1.0."""


class YamlProblem(ValueError):
    """A file cannot be read as YAML, or not as the kind of file that it should be."""

    def __init__(self, message: str, fix: str, line: int | None = None) -> None:
        super().__init__(f"Line {line}: {message} {fix}" if line else f"{message} {fix}")
        self.message = message
        self.fix = fix
        self.line = line or 1
        self.file: Path | None = None
        """This is set if the problem is in another file than the one that was asked for."""


@dataclass
class Entry:
    """An entry is one YAML value, with the line that it starts on. A map or list holds further entries."""

    content: "dict[str, Entry] | list[Entry] | str | float | bool | None"
    line: int
    typed: str | None = None
    """This is the text of a number or date as it was typed, if Pulumi passes it on in another form.

    In a file that is read `as_typed`, only a null has it.
    """
    size: int = _VALUE_COST
    """This is roughly how many bytes the entry comes to once its aliases are expanded."""
    keys: "dict[str, Entry]" = field(default_factory=dict)
    """For a map, this has each key as an entry of its own, since a key has a line and may be rewritten too."""

    @property
    def children(self) -> "dict[str, Entry]":
        return self.content if isinstance(self.content, dict) else {}

    @property
    def value(self) -> Any:
        """Returns the plain Python value. Maps are sorted by key, as they are when Pulumi passes them on."""
        if isinstance(self.content, dict):
            return {key: entry.value for key, entry in sorted(self.content.items())}
        if isinstance(self.content, list):
            return [entry.value for entry in self.content]
        return self.content


def read_document(file: Path) -> Entry:
    """Reads the first YAML document of a file, which is all that Pulumi reads."""
    return parse_document(read_yaml_bytes(file))


def read_yaml_bytes(file: Path) -> bytes:
    try:
        if size_of_regular_file(file) > MAX_YAML_BYTES:
            raise YamlProblem("This file is over 5 MB, which no config is.", "Move long lists into a sweep's CSV file.")
        return file.read_bytes()
    except OSError as error:
        raise YamlProblem(f"Cannot read this file: {error.strerror}.", "Give the path of a YAML file.") from None


def parse_document(content: bytes, *, as_typed: bool = False) -> Entry:
    """Parses the first YAML document.

    `as_typed` is for a file that Pulumi does not read, such as a job file. Every scalar except a null then stays text,
    and a second document is refused.
    """
    try:
        # PyYAML has the faster `CBaseLoader` only if it was built with libyaml.
        events = yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        first = _next_node(events)
        if first is None:
            return Entry(None, 1)
        top = _Builder(events, as_typed=as_typed).entry(first, depth=0)
        second = _next_node(events) if as_typed else None
        if second:
            raise YamlProblem("A second document starts here.", "Remove the `---`.", second.start_mark.line + 1)
        return top
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise YamlProblem(f"This is not valid YAML: {error.problem}.", _fix_for_syntax(content, line), line) from None
    except yaml.YAMLError as error:
        # The one error without a line comes from decoding the bytes, and has a position among them instead.
        line = content[: getattr(error, "position", 0)].count(b"\n") + 1
        raise YamlProblem("This holds a byte that is not UTF-8 text.", "Save the file as UTF-8.", line) from None


def _next_node(events: Iterator[yaml.Event]) -> Any:
    """Skips to the event that starts the next document's value, and returns None if there is no such document."""
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            return event
    return None


def _fix_for_syntax(content: bytes, line: int) -> str:
    this_and_previous_line = b"\n".join(content.splitlines()[max(0, line - 2) : line])
    for sign, fix in _FIX_FOR_SIGN.items():
        if sign.encode() in this_and_previous_line:
            return fix
    return "Check the indentation and quotes."


class _Builder:
    """This builds entries from the parser's events, and resolves each alias (`*name`) to its anchor (`&name`)."""

    def __init__(self, events: Iterator[yaml.Event], *, as_typed: bool) -> None:
        self._as_typed = as_typed
        self._events = events
        self._anchors: dict[str, Entry] = {}

    def entry(self, event: Any, depth: int) -> Entry:
        """Builds the value that starts with this event. For a map or list, it reads on to the event that ends it."""
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            name = str(event.anchor)
            if name not in self._anchors:
                raise YamlProblem(f"*{name} names no anchor that ends before it.", "Quote it, or define it.", line)
            return self._anchors[name]
        if depth > _MAX_DEPTH:
            raise YamlProblem(f"This is nested more than {_MAX_DEPTH} deep.", "Close the brackets above it.", line)
        if not isinstance(event, yaml.ScalarEvent):
            entry = self._collection(event, line, depth)
        elif self._as_typed:
            entry = _scalar_as_typed(event, line)
        else:
            entry = _scalar_as_pulumi_reads_it(event, line)
        if entry.size > _MAX_EXPANDED_SIZE:
            raise YamlProblem("With its aliases expanded, this is too large.", "Nest fewer aliases.", line)
        if event.anchor:
            self._anchors[event.anchor] = entry
        return entry

    def _collection(self, start: yaml.Event, line: int, depth: int) -> Entry:
        items = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self.entry(event, depth + 1))
        entry = Entry(items, line) if isinstance(start, yaml.SequenceStartEvent) else _mapping(items, line)
        # Each level adds a tenth, so that a chain of aliases that is very deep but not wide is refused too.
        entry.size += sum(item.size for item in items) * 11 // 10
        return entry


def _mapping(items: list[Entry], line: int) -> Entry:
    """Builds a map from its keys and values in turn.

    The merge key `<<` brings in the entries of other maps, except those whose key this map has itself.
    """
    content: dict[str, Entry] = {}
    keys: dict[str, Entry] = {}
    bases: list[Entry] = []
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key.content, dict | list):
            raise YamlProblem("A key is a map or list.", "Quote text that starts with { or [.", key.line)
        name = _as_text(key.content)
        if key.content is None and key.typed:
            # In a file that is read as typed, a key such as `null` is that word.
            name = key.typed
        if name in keys:
            raise YamlProblem(f"The key {name} is also on line {keys[name].line}.", "Keep one of them.", key.line)
        keys[name] = key
        if name == "<<":
            bases = value.content if isinstance(value.content, list) else [value]
        else:
            content[name] = value
    for base in bases:
        if not isinstance(base.content, dict):
            raise YamlProblem("<< takes only maps.", "Give it the alias of a map.", keys["<<"].line)
        content = base.content | content
        keys = base.keys | keys
    return Entry(content, line, keys={name: keys[name] for name in content})


def _scalar_as_typed(event: Any, line: int) -> Entry:
    text = event.value
    size = _VALUE_COST + len(text)
    is_quoted = bool(event.style)
    if not is_quoted and text in _WORDS and _WORDS[text] is None:
        return Entry(None, line, typed=text, size=size)
    return Entry(text, line, size=size)


def _scalar_as_pulumi_reads_it(event: Any, line: int) -> Entry:
    text = event.value
    size = _VALUE_COST + len(text)
    if _stays_text(event):
        return Entry(text, line, size=size)
    if text in _WORDS:
        return Entry(_WORDS[text], line, size=size)
    value = _moment(text) or _number(text)
    # Go reads a number that fits 64 bits only without a sign as unsigned, and Pulumi has no such type.
    is_unsigned = isinstance(value, int) and 2**63 <= value < 2**64 and text.isdecimal()
    if is_unsigned or _NOT_FINITE.fullmatch(text):
        raise YamlProblem(f"Pulumi cannot take {text} as a number.", "Quote it.", line)
    typed = None if _as_text(value) == text else text
    return Entry(value, line, typed, size)


def _stays_text(event: Any) -> bool:
    """Tells whether a scalar is text, whatever it looks like.

    A tag such as `!!int` or `!!str` decides. Without one, a scalar is text if it is quoted or a block.
    """
    if event.tag:
        return not event.tag.endswith((":int", ":float", ":bool", ":null"))
    return bool(event.style)


def _number(text: str) -> str | float:
    """Returns the number that Go reads in the text, or the text itself if it is none."""
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        # Python reads the prefixes 0x, 0o and 0b by itself, but must be told that a bare leading zero means octal.
        is_octal = re.fullmatch("[-+]?0[0-7]+", digits)
        return int(digits, 8 if is_octal else 0)
    if not _FLOAT.fullmatch(digits):
        return text
    number = float(digits)
    if not math.isfinite(number):
        return text
    if number.is_integer() and abs(number) < _PLAIN_FLOAT_LIMIT:
        return int(number)
    return number


def _moment(text: str) -> str | None:
    """Returns a date as Go prints it, such as `2030-06-30 00:00:00 +0000 UTC`, or None if Go reads no date here."""
    parts = _MOMENT.fullmatch(text)
    if parts is None:
        return None
    # Go needs a zone if the time follows a T, and takes none if it follows a space.
    has_t = parts["separator"] in ("T", "t")
    has_zone = parts["zone"] is not None
    if has_t != has_zone:
        return None
    numbers = parts.group("year", "month", "day", "hour", "minute", "second")
    year, month, day, hour, minute, second = (int(number or 0) for number in numbers)
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    fraction = (parts["fraction"] or "").rstrip("0").rstrip(".")
    offset = "+0000" if parts["zone"] in (None, "Z") else parts["zone"].replace(":", "")
    zone_name = "UTC" if offset == "+0000" else offset
    return f"{moment:%Y-%m-%d %H:%M:%S}{fraction} {offset} {zone_name}"


def _as_text(value: object) -> str:
    """Writes a scalar as Go prints it."""
    if value is None:
        return "<nil>"
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)
