"""Copies remote files into a local folder. Each appears whole or not at all, and none lands outside the folder.

A file is first written to a temporary "draft", which gets the file's name once it is complete.
"""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from batchyard.dataplane.files.listing import RemoteFile
from batchyard.dataplane.storage.blob_errors import BlobProblem
from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.transport.concurrency import concurrently
from batchyard.dataplane.transport.service import ServiceError, is_transient
from batchyard.errors import BatchyardError

_FILES_AT_ONCE = 8
_MOST_SERVER_ERRORS_IN_A_ROW = 8
"""A server error is retried for minutes. If this many files get one, and none arrives in between, Batch is down."""


@dataclass
class Download:
    """Saves remote files in a folder, and keeps track of those that were saved, were skipped or failed."""

    batch: Batch
    folder: Path
    existing: Literal["refuse", "overwrite", "skip"] = "refuse"
    """This says what to do about a file that is in the folder already."""
    on_bytes: Callable[[int], None] = lambda _: None
    """It is told the size of each chunk that arrives, and is called from several threads."""
    saved: list[str] = field(default_factory=list, init=False)
    skipped: list[str] = field(default_factory=list, init=False)
    problems: list[str] = field(default_factory=list, init=False)
    _server_errors_in_a_row: int = field(default=0, init=False)

    def run(self, files: Iterable[tuple[str, RemoteFile]]) -> None:
        """Saves each file under the name that comes with it. One that cannot be saved does not stop the others.

        A failure that the others would meet too, such as a refused sign-in or a service that is down, is raised.
        """
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # The drafts are inside the folder, since a rename is atomic only within one file system.
            drafts = tempfile.TemporaryDirectory(prefix=".batchyard-", dir=self.folder, ignore_cleanup_errors=True)
        except OSError as error:
            option = self.batch.option_names.folder
            raise BatchyardError(
                f"Cannot write to {self.folder}: {error.strerror}. Choose another with {option}."
            ) from None

        def save(named_file: tuple[str, RemoteFile]) -> None:
            name, file = named_file
            self._save(name, file, draft=Path(drafts.name, uuid.uuid4().hex))

        with drafts:
            concurrently(save, files, workers=lambda: _FILES_AT_ONCE)

    def _save(self, name: str, file: RemoteFile, draft: Path) -> None:
        try:
            target = self._target_of(name)
            if self.existing != "overwrite" and os.path.lexists(target):
                raise FileExistsError
            self._fetch(file, draft)
            self._server_errors_in_a_row = 0
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
            except FileExistsError:
                # The handler below would take this error to mean that the target itself exists.
                raise ValueError("a file is in the place of its folder") from None
            if self.existing != "overwrite":
                _claim(draft, target)
            # If `_claim` has linked the two, the target keeps its content, and `finally` removes what is left.
            draft.replace(target)
            self.saved.append(name)
        except FileExistsError:
            if self.existing == "skip":
                self.skipped.append(name)
            else:
                options = self.batch.option_names
                self.problems.append(f"{name}: it exists. Pass {options.overwrite} or {options.skip_existing}.")
        except (OSError, ValueError) as error:
            self.problems.append(f"{name}: {getattr(error, 'strerror', None) or error}.")
        except BlobProblem as error:
            self.problems.append(f"{name}: {error}")
        except ServiceError as error:
            if is_transient(error):
                self._server_errors_in_a_row += 1
            if error.code == "AccountIsDisabled" or self._server_errors_in_a_row >= _MOST_SERVER_ERRORS_IN_A_ROW:
                raise
            self.problems.append(f"{name}: {error}")
        finally:
            draft.unlink(missing_ok=True)

    def _target_of(self, name: str) -> Path:
        """Returns the path at which to save a file. Raises ValueError if its name is not safe to use."""
        steps = name.split("/")
        root = self.folder.resolve()
        if any(step in ("", ".", "..") for step in steps):
            raise ValueError(f"it would land outside {self.folder}")
        # The parent is resolved, because a link that is already in the folder may lead out of it.
        parent = root.joinpath(*steps[:-1]).resolve()
        if not parent.is_relative_to(root):
            raise ValueError(f"it would land outside {self.folder}")
        if os.name == "nt" and any(":" in step for step in steps):
            raise ValueError("Windows allows no such name")
        return parent / steps[-1]

    def _fetch(self, file: RemoteFile, draft: Path) -> None:
        # A file whose node is gone is read from the copy that its task uploaded.
        chunks = file.stored_chunks() if file.stored_chunks else self.batch.chunks(file.resource, 0, file.size or 0)
        with draft.open("wb") as output:
            for chunk in chunks:
                output.write(chunk)
                self.on_bytes(len(chunk))
            if output.tell() != file.size:
                raise ValueError("it shrank or vanished on the node while it was read")


def _claim(draft: Path, target: Path) -> None:
    """Gives a draft the target's name, and raises FileExistsError if the target has appeared meanwhile.

    A hard link takes the name and checks it in one step. On a file system without hard links, it is only checked.
    """
    try:
        target.hardlink_to(draft)
    except OSError:
        if os.path.lexists(target):
            raise FileExistsError from None
