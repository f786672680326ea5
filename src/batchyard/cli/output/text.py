"""Makes text from Batch or from a node harmless for a terminal, which would otherwise obey the commands in it."""

import re

_CONTROL_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]"
"""Such a sequence sets a colour, moves the cursor or clears the screen."""
_SYSTEM_COMMAND = r"\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)"
"""Such a sequence sets the window's title or writes to the clipboard."""
_ESCAPE_SEQUENCE = re.compile(f"{_CONTROL_SEQUENCE}|{_SYSTEM_COMMAND}")
_UNPRINTABLE = re.compile(
    "["
    "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f"  # These are the control characters, apart from tabs and line ends.
    "\u202a-\u202e\u2066-\u2069"  # These change the direction in which text runs.
    "\ud800-\udfff"  # These stand for bytes that are not UTF-8.
    "]"
)
_REPLACEMENT_CHARACTER = "\ufffd"


def printable(text: str) -> str:
    """Drops escape sequences, and replaces other control characters. Tabs and line ends stay."""
    return _UNPRINTABLE.sub(_REPLACEMENT_CHARACTER, _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str) -> str:
    """Makes the text `printable`, and puts a space in place of each run of tabs and line ends."""
    return re.sub(r"[\t\r\n]+", " ", printable(text))
