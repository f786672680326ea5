"""Shipyard's command lines, which the node's shell splits and expands before the container sees them."""

import re
import shlex
from typing import Any, TypeVar, cast

from batchyard.importers.shipyard.source import Node

T = TypeVar("T")

_SINGLE_QUOTED = r"'[^']*'"
_DOUBLE_QUOTED_WITHOUT_EXPANSION = r'"(?:[^"\\$`]|\\[^$`\n])*"'
_SWEEP_PARAMETER = r"\{\{[\w.]+\}\}"
_SPECIAL_CHARACTER = r"""[$`|&;<>()*?[{~#\\\n"']"""
_LEADING_ASSIGNMENT = r"^\w+="
_SHELL_SYNTAX = re.compile(
    f"{_SINGLE_QUOTED}|{_DOUBLE_QUOTED_WITHOUT_EXPANSION}|{_SWEEP_PARAMETER}"
    f"|(?P<special>{_SPECIAL_CHARACTER}|{_LEADING_ASSIGNMENT})"
)
"""Only the group `special` needs a shell. The other alternatives match so that the characters in them are skipped."""


def literal(value: T) -> T:
    """Puts a backslash before each `{{x}}` in a text, list or map, so that it is not taken for a sweep's parameter."""
    escaped: Any = value
    if isinstance(value, dict):
        escaped = {key: literal(inner) for key, inner in value.items()}
    elif isinstance(value, list):
        escaped = [literal(inner) for inner in value]
    elif isinstance(value, str):
        escaped = re.sub(r"\{\{.*?\}\}", r"\\\g<0>", value)
    return cast(T, escaped)


def needs_shell(text: str, *, is_windows: bool = False) -> bool:
    if is_windows:
        return bool(re.search(r"[%&|<>^\n]", text)) or _leaves_a_quote_open(text)
    return any(match["special"] for match in _SHELL_SYNTAX.finditer(text.strip()))


def _leaves_a_quote_open(text: str) -> bool:
    """Tells whether a Windows program would find a quote open. cmd itself may not, as in `dir "C:\\data\\"`."""
    try:
        _windows_words(text)
    except ValueError:
        return True
    return False


def split(source: Node, text: str, *, is_windows: bool = False) -> list[str]:
    """Splits a command line into words. If it cannot, the import fails with an error at `source`."""
    try:
        return _windows_words(text) if is_windows else shlex.split(text)
    except ValueError:
        fix = "Close it, and double any backslash just before a closing quote." if is_windows else "Close it."
        source.fail("This has a quote that is not closed.", fix)


def _windows_words(text: str) -> list[str]:
    """Splits a command line as a Windows program does, to which a single quote is plain text."""
    # Backslashes escape only where they lead up to a double quote. The others are doubled, so that `shlex` keeps them.
    escaped = re.sub(r'\\(?!\\*")', r"\\\\", text)
    lexer = shlex.shlex(escaped, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.quotes = '"'
    return list(lexer)


def as_command(source: Node, text: str, *, is_windows: bool = False) -> str | list[str]:
    """Returns the command as one text if it needs a shell, and otherwise as a list of words.

    Words are preferred, since they can also be the arguments of an image's entrypoint.
    """
    if needs_shell(text, is_windows=is_windows):
        return text.strip()
    return split(source, text, is_windows=is_windows)


def option_words(source: Node, *, is_windows: bool = False) -> list[str]:
    """Splits a list of options, each of which may be several words, into single words."""
    if any("$" in text for text in source.texts):
        source.partly_kept("No shell reads these, so a $VARIABLE in them stays as it is. Write its value.")
    words = []
    for option in source:
        words += split(option, option.text, is_windows=is_windows)
    # The words are escaped only now, since splitting would remove the backslashes.
    return literal(words)
