"""Decides which local file a blob may be saved as, and which blob a local file may be uploaded as."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from batchyard.dataplane.storage.blob_errors import BlobProblem
from batchyard.dataplane.storage.drafts import is_draft

_LONGEST_BLOB_NAME = 1024
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
"""These are the control characters and the surrogates. Python shows the bytes of a file name that is not UTF-8 as
surrogates."""
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]|[. ]$')


def place_in(folder: Path, name: str) -> Path:
    """Returns the path in `folder` at which a blob of this relative name is saved. Refuses a name that leads elsewhere.

    `folder` must have its links resolved already, since it is compared with a path that has.
    """
    steps = name.split("/")
    if "\\" in name or "\0" in name or any(step in ("", ".", "..") for step in steps):
        raise BlobProblem(f"{name}: such a name could lead out of the folder. Rename the blob.")
    if os.name == "nt" and any(_NOT_ON_WINDOWS.search(step) or PureWindowsPath(step).is_reserved() for step in steps):
        raise BlobProblem(f"{name}: Windows allows no such name. Rename the blob.")
    parent = Path(os.path.realpath(folder.joinpath(*steps[:-1])))
    if not parent.is_relative_to(folder):
        raise BlobProblem(f"{name}: a link on its way leads out of the folder. Remove the link.")
    return parent / steps[-1]


def require_room(folder: Path, target: Path) -> None:
    """Refuses a target for which a file or folder would have to be removed."""
    name = target.relative_to(folder).as_posix()
    if target.is_dir() and not target.is_symlink():
        raise BlobProblem(f"{name}: a folder has this name. Move it away.")
    nearest = next(parent for parent in target.parents if os.path.lexists(parent))
    if not nearest.is_dir():
        raise BlobProblem(f"{name}: the file {nearest.name} is in the place of its folder. Move it away.")


def blob_name_problem(name: str) -> str | None:
    """Says why storage would refuse the name, or keep the blob under another."""
    if len(name) > _LONGEST_BLOB_NAME:
        return f"a blob's name has at most {_LONGEST_BLOB_NAME:,} characters"
    if _UNPRINTABLE.search(name):
        return "a blob's name must be UTF-8, without control characters"
    if "\\" in name:
        return "a blob's name cannot have a backslash"
    if any(not step or step.endswith(".") for step in name.split("/")):
        return "no part of a blob's name may be empty or end with a dot"
    return None


def files_under(folder: Path, problems: list[str], above: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, int]]:
    """Yields each file with its size, except for the drafts that unfinished downloads have left.

    Links are followed, and what cannot be read is added to `problems`.

    :param above: The recursion passes the folders that it is inside, to notice a link that leads in a circle.
    """
    real_folder = folder.resolve()
    if real_folder in above:
        problems.append(f"{folder}: it links to a folder that contains it. Remove the link.")
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        problems.append(f"{folder}: {error.strerror}.")
        return
    for entry in entries:
        try:
            if entry.is_dir():
                yield from files_under(entry, problems, above | {real_folder})
            elif not entry.is_file():
                problems.append(f"{entry}: it is a broken link, or neither a file nor a folder. Remove it.")
            elif not is_draft(entry.name):
                yield entry, entry.stat().st_size
        except OSError as error:
            problems.append(f"{entry}: {error.strerror}.")
