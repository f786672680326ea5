"""Says which entries of a folder its .gitignore files leave out. pathspec reads the patterns."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec, RegexPattern

from batchyard.spec.base import Invalid

# This finds a named class, such as [:digit:], inside a bracket. A `]` does not close the bracket if it comes first or
# is escaped.
_NAMED_CLASS = re.compile(r"\[[!^]?\]?(?:\\.|[^\]\\])*\[:\w+:\]")


class _Rule(NamedTuple):
    prefix: str
    """The folder in which the rule holds, with a final slash. The pattern is matched against the rest of a path."""
    pattern: RegexPattern
    only_folders: bool


@dataclass(frozen=True)
class IgnoreRules:
    """These rules hold in one folder. Those of a deeper file come later, and the last that matches decides."""

    rules: tuple[_Rule, ...] = ()

    def within(self, folder: Path, name: str = ".gitignore") -> "IgnoreRules":
        """Returns these rules together with those of a file in the folder."""
        file = folder / name
        if not file.is_file():
            return self
        prefix = folder.as_posix().rstrip("/") + "/"
        rules = list(self.rules)
        for line in file.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n"):
            # Git knows named classes, such as [[:digit:]], but pathspec would misread them.
            if _NAMED_CLASS.search(line) and not line.startswith("#"):
                fix = "Write a range, such as [0-9]."
                raise Invalid(f"{file} has the pattern {line.strip()}, whose class of characters cannot be read.", fix)
            # A final slash limits a pattern to folders. It is taken off, and `leave_out` applies that limit itself.
            only_folders = line.rstrip(" ").endswith("/")
            text = line.rstrip(" ").removesuffix("/") if only_folders else line
            # For Git, a line that is no valid pattern matches nothing.
            with contextlib.suppress(ValueError):
                patterns = GitIgnoreSpec.from_lines([text], backend="simple").patterns
                rules += [_Rule(prefix, pattern, only_folders) for pattern in patterns]
        return IgnoreRules(tuple(rules))

    def leave_out(self, entry: Path, *, is_folder: bool) -> bool:
        """Tells whether the rules leave out this file or folder.

        As in Git, only the entry itself is judged. The caller has already judged the folders that it lies in.
        """
        path = entry.as_posix()
        for prefix, pattern, only_folders in reversed(self.rules):
            if not path.startswith(prefix) or (only_folders and not is_folder):
                continue
            result = pattern.match_file(path.removeprefix(prefix))
            # pathspec also matches all that lies inside a matching folder, and marks such a match with a group.
            if result and result.match.lastgroup is None:
                # For pathspec, a plain pattern "includes" what Git ignores, and one that starts with `!` does not.
                return bool(pattern.include)
        return False


def rules_above(folder: Path, project: Path) -> IgnoreRules:
    """Reads the rules from above a folder, up to the top of its repository or else of the project."""
    lineage = [folder, *folder.parents]
    top = next((each for each in lineage if (each / ".git").exists()), project)
    rules = IgnoreRules().within(top, ".git/info/exclude")
    for parent in reversed(folder.parents):
        if parent.is_relative_to(top):
            rules = rules.within(parent)
    return rules
