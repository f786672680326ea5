"""Packs a bundle of local files into the archive that nodes unpack."""

import contextlib
import gzip
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from batchyard.errors import BatchyardError
from batchyard.plan.resource_files import Upload
from batchyard.spec.base import Invalid
from batchyard.spec.bundle import Bundle, bundle_digest
from batchyard.spec.folder import read_folder
from batchyard.spec.local import is_executable
from batchyard.spec.requirements import read_requirements

_READERS = {"folder": read_folder, "requirements": read_requirements}
_FILE_TIME = 946_684_800
"""Every packed file gets this time, the start of 2000.

The time 0 would not do: GNU tar warns of it, and a task cannot put a file from before 1980 into a zip.
"""
_COMPRESSION_LEVEL = 6
"""This is the default of the `gzip` command. Python's default, 9, is slower."""


def write_archive(bundle: Bundle, target: IO[bytes]) -> None:
    """Writes a bundle as an archive. The same files give the same archive, whenever and wherever they were checked out.

    It is a gzipped tar, since Linux images, most containers and Windows all have `tar`, and many lack `unzip`.
    """
    with (
        # The empty name and the fixed time keep gzip's own header the same too.
        gzip.GzipFile(filename="", mode="wb", compresslevel=_COMPRESSION_LEVEL, fileobj=target, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for name in bundle.names:
            file = bundle.base / name
            entry = tarfile.TarInfo(name)
            entry.size = file.stat().st_size
            entry.mode = 0o755 if is_executable(file) else 0o644
            entry.mtime = _FILE_TIME
            with file.open("rb") as content:
                archive.addfile(entry, content)


@contextlib.contextmanager
def open_archive(upload: Upload, root: Path) -> Iterator[IO[bytes]]:
    """Packs an upload's bundle into a temporary file, and gives that file. The caller must rewind it.

    The archive's blob is named after the digest that the files had when the upload was planned, and is never replaced.
    So the files are hashed again once they are packed, and this raises if they have changed.
    """
    assert upload.path and upload.bundle
    with tempfile.TemporaryFile() as archive:
        try:
            bundle = _READERS[upload.bundle](upload.path, root)
            write_archive(bundle, archive)
            digest = bundle_digest(bundle.base, bundle.names, bundle.start)
        except (Invalid, OSError) as error:
            raise BatchyardError(f"Could not pack {upload.path}: {error}") from None
        if digest != upload.digest:
            raise BatchyardError(f"{upload.path} changed while it was being sent. Run the command again.")
        yield archive
