"""Reads a local folder that a task takes as an input, without the files that Git would ignore."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from batchyard.spec.base import Invalid
from batchyard.spec.bundle import Bundle, bundle_digest, names_within_limits
from batchyard.spec.gitignore import IgnoreRules, rules_above
from batchyard.spec.local import NEVER_PACKED, locate, root_of, unreadable

_SEND_LESS = "List what the tasks do not need in .gitignore, and put data in a container."

_folders_read: ContextVar[dict[str, Bundle]] = ContextVar("folders_read")
"""The folders that have been read within `reading_each_folder_once`, by their path as the config has it."""


@contextlib.contextmanager
def reading_each_folder_once() -> Iterator[None]:
    """Within this block, a folder that the config names several times is read only once.

    Many tasks of a job name the same folder, and hashing it for each of them would be slow.
    """
    token = _folders_read.set({})
    try:
        yield
    finally:
        _folders_read.reset(token)


def read_folder(written: str, root: Path) -> Bundle:
    """Lists and hashes the files to send from a folder. `written` is its path from `root`, as the config has it.

    The folder itself is sent even if Git ignores it, as Git often does with one that holds a build.
    """
    folder = Path(os.path.realpath(root / written))
    if folder.is_file():
        raise Invalid("This is a file.", "Write `file` in place of `folder`.")
    if ".git" in folder.parts:
        raise Invalid("Git's own folder is never sent.", "Give the folder that holds your code.")
    names = names_within_limits(folder, _files_in(folder, rules_above(folder, root.resolve())), _SEND_LESS)
    if not names:
        message = "This folder is empty, or .gitignore leaves out all its files."
        raise Invalid(message, "Build its contents first, or change .gitignore.", rule="missing-file")
    _require_links_to_sent_files(folder, names)
    return Bundle(written, bundle_digest(folder, names), is_folder=True, names=names, base=folder)


def _files_in(top: Path, rules_of_parent: IgnoreRules) -> Iterator[Path]:
    """Yields the files to send, at any depth. It refuses a link that leads to a folder or to nothing."""
    pending = [(top, rules_of_parent)]
    while pending:
        folder, outer_rules = pending.pop()
        rules = outer_rules.within(folder)
        for entry in sorted(folder.iterdir()):
            is_link = entry.is_symlink()
            is_folder = not is_link and entry.is_dir()
            if entry.name in NEVER_PACKED or rules.leave_out(entry, is_folder=is_folder):
                continue
            if is_folder:
                pending.append((entry, rules))
            elif is_link and not entry.is_file():
                raise _bad_link(entry, top)
            else:
                yield entry


def _require_links_to_sent_files(folder: Path, names: tuple[str, ...]) -> None:
    """Refuses a link unless it leads to a file that is sent anyway.

    A link arrives as a copy of its file, so any other link would send what nobody meant to.
    """
    files = {folder / name for name in names}
    for file in sorted(files):
        if file.is_symlink() and file.resolve() not in files:
            raise _bad_link(file, folder)


def _bad_link(link: Path, folder: Path) -> Invalid:
    name = link.relative_to(folder).as_posix()
    message = f"{name} is a link to {link.readlink()}, which is not one of the files that this folder sends."
    return Invalid(message, "List the link in .gitignore. If tasks need its target, make that an input of its own.")


def _validate(value: Any, info: ValidationInfo) -> Bundle:
    written, _ = locate(value, info)
    # Outside `reading_each_folder_once` this is a new dict each time, so nothing is remembered.
    folders = _folders_read.get({})
    if written not in folders:
        try:
            folders[written] = read_folder(written, root_of(info))
        except OSError as error:
            raise unreadable(error) from None
    return folders[written]


LocalFolder = Annotated[
    Bundle, PlainValidator(_validate, json_schema_input_type=str), PlainSerializer(lambda folder: folder.path)
]
