"""The sandbox's server changes a node's files through a `Disk`, which keeps every path inside the node.

A task may have left a symbolic link there that, followed by the server, would lead to a file of the host.
"""

import contextlib
import errno
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from batchyard.sandbox.images.image import ImageError
from batchyard.sandbox.images.layers import path_within


@dataclass(frozen=True)
class Disk:
    """The files below a machine's root. Each path is either relative to that root, or begins with it."""

    root: Path

    def locate(self, path: Path | str) -> Path:
        """Returns where a path leads when its links are followed as the node would, which is never out of the root."""
        name = str((self.root / path).relative_to(self.root))
        try:
            return path_within(self.root, name)
        except ImageError:
            # `path_within` raises this only for links that go round in a circle.
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name) from None

    def make_folder(self, path: Path | str) -> Path:
        folder = self.locate(path)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def place_for_file(self, path: Path | str) -> Path:
        """Makes the folder that is to hold a file, and returns the path at which to write that file."""
        file = self.locate(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def write(self, path: Path | str, text: str, mode: int | None = None) -> None:
        file = self.place_for_file(path)
        file.write_text(text, encoding="utf-8")
        if mode is not None:
            file.chmod(mode)

    def remove_folder(self, path: Path) -> None:
        """Removes as much of a folder as it can. If the path itself is a link, nothing is removed."""
        with contextlib.suppress(OSError):
            shutil.rmtree(self.locate(path.parent) / path.name, ignore_errors=True)
