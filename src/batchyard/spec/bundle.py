"""A bundle is a set of local files that travels to nodes as one archive.

Batch limits the size of a task's list of resource files, so a folder cannot be sent as one resource file for each file.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from batchyard.spec.base import Invalid
from batchyard.spec.local import LocalContent, content_digest, is_executable
from batchyard.stackfile.regular_file import size_of_regular_file

MAX_FILES = 20_000
MAX_BYTES = 2**30


@dataclass(frozen=True)
class Bundle(LocalContent):
    """The files of a local folder, or a pip requirements file together with the files that it names."""

    names: tuple[str, ...] = field(default=(), repr=False)
    """These are the files' paths in the archive, in order."""
    base: Path = field(default=Path(), compare=False)
    """On this machine, those paths start at this folder."""
    start: str = ""
    """In a bundle of requirements, this is the requirements file, which names the others. A folder has none."""
    variables: frozenset[str] = frozenset()
    """In a bundle of requirements, these are the environment variables that the files refer to."""


def names_within_limits(base: Path, files: Iterable[Path], fix: str) -> tuple[str, ...]:
    """Returns the files' paths from `base`, sorted, without reading any file.

    It raises at the first file that is past a limit, with `fix` as the advice.
    """
    names = []
    size = 0
    for file in files:
        names.append(file.relative_to(base).as_posix())
        size += size_of_regular_file(file)
        if len(names) > MAX_FILES:
            raise Invalid(f"This comes to more than {MAX_FILES:,} files.", fix, rule="out-of-range")
        if size > MAX_BYTES:
            raise Invalid(f"This comes to more than 1 GB, with {names[-1]}.", fix, rule="out-of-range")
    return tuple(sorted(names))


def bundle_digest(base: Path, names: Iterable[str], start: str = "") -> str:
    """Hashes the files' names, execute bits and bytes. An archive would not do, since it varies with the compressor.

    :param start: The bundle's `start`, which counts too.
    """
    digest = hashlib.sha256(os.fsencode(f"bundle\0{start}\0"))
    for name in names:
        file = base / name
        digest.update(os.fsencode(f"{name}\0{is_executable(file)}\0{content_digest(file)}\0"))
    return digest.hexdigest()
