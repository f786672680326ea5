"""Loads the shell and PowerShell that nodes run, from the folder `scripts` beside this module.

Most of those files are fragments, which a planner joins into one script. They follow two rules:

- A line that starts with `##`, indented or not, is a comment for whoever reads the file. It is not sent to a node.
- A word such as `__DRIVE__` is a placeholder, for which the caller gives a value.

All other text is sent as it is, comments with a single `#` included. A start task is part of its pool's hash, so a
change to that text in `scripts/linux`, `scripts/services`, `scripts/windows` or an Apptainer installation replaces
users' pools.
"""

import functools
import re
from importlib import resources

_PLACEHOLDER = re.compile(r"__([A-Z]+(?:_[A-Z]+)*)__")


def load_script(path: str, /, **values: str | int) -> str:
    """Returns a file's text without its `##` comments and its last newline, and with its placeholders filled in.

    Each placeholder takes the argument of the same name in lower case, so `drive="F"` fills in `__DRIVE__`.
    A value goes in as it is, so the caller must quote it. It is not searched for placeholders in its turn.
    """
    return _PLACEHOLDER.sub(lambda placeholder: str(values[placeholder[1].lower()]), _without_comments(path))


@functools.cache
def _without_comments(path: str) -> str:
    text = resources.files("batchyard.plan").joinpath("scripts", *path.split("/")).read_text(encoding="utf-8")
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("##")]
    return "\n".join(lines)
