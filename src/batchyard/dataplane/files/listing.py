"""The files of a task or node, and patterns over their names."""

import fnmatch
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from batchyard.dataplane.transport.client import Batch, literal, path


@dataclass(frozen=True)
class RemoteFile:
    """A file or folder on a node."""

    name: str
    """The file's path, with forward slashes on Windows too."""
    resource: str
    """The path at which Batch's API serves the file."""
    size: int | None
    """The size in bytes, or None for a folder."""
    modified: str | None = None
    stored_chunks: Callable[[], Iterator[bytes]] | None = None
    """If the node is gone, this reads the copy that the task uploaded."""


def list_files(batch: Batch, owner: str, *, recursive: bool = True, prefix: str = "") -> Iterator[RemoteFile]:
    """Lists the files of a task or node. `owner` is its path in Batch's API, such as `/jobs/JOB/tasks/TASK`."""
    where = f"startswith(name,{literal(prefix)})" if prefix else None
    for entry in batch.list(f"{owner}/files", where=where, recursive=recursive):
        properties = entry.get("properties") or {}
        size = None if entry.get("isDirectory") else int(properties.get("contentLength", 0))
        resource = f"{owner}/files{path(entry['name'])}"
        yield RemoteFile(entry["name"].replace("\\", "/"), resource, size, properties.get("lastModified"))


def fixed_start(pattern: str) -> str:
    """Returns what every matching name starts with: the folders before the first wildcard, or else the whole path."""
    return "/".join(itertools.takewhile(lambda step: not re.search(r"[*?\[]", step), _steps(pattern)))


def matches(name: str, pattern: str) -> bool:
    """Tells whether a file's name fits a pattern.

    In the pattern, `*` stays within a folder and `**` does not. A folder stands for all that is in it.
    """
    return _match(name.split("/"), _steps(pattern))


def _steps(pattern: str) -> list[str]:
    """Splits a pattern into the parts between its slashes or backslashes."""
    return [step for step in re.split(r"[/\\]", pattern) if step not in ("", ".")]


def _match(names: Sequence[str], steps: Sequence[str]) -> bool:
    if not steps:
        # Any names that are left lie inside the folder that the pattern has matched.
        return True
    if not names:
        return False
    if steps[0] == "**":
        return any(_match(names[skipped:], steps[1:]) for skipped in range(len(names) + 1))
    # Equal text matches too, since fnmatch would read the brackets of a name such as `a[1].txt` as a wildcard.
    first_matches = names[0] == steps[0] or fnmatch.fnmatchcase(names[0], steps[0])
    return first_matches and _match(names[1:], steps[1:])
