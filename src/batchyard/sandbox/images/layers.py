"""Unpacks an image's layers over each other, into one folder.

`tarfile` cannot do this by itself. A layer deletes files of the layers below it, and its links are meant for a system
whose root is that folder, so following them as the host would could lead out of it.
"""

import os
import shutil
import stat
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from batchyard.sandbox.images.image import ImageError

_DELETION_PREFIX = ".wh."
"""A layer deletes the file NAME of a lower layer with an entry `.wh.NAME`."""
_EMPTYING_ENTRY = ".wh..wh..opq"
"""This entry deletes all that lower layers have in its folder."""
_MOST_LINKS = 40
"""Linux, too, follows only this many links in one path."""
_PERMISSIONS = 0o777
"""This mask leaves out the setuid, setgid and sticky bits of an entry's mode."""


class _Rights(NamedTuple):
    """Who may write to a folder of an image."""

    owner: int
    is_open_to_all: bool


def path_within(root: Path, name: str) -> Path:
    """Returns the place on the host of a path in the image. Links are followed as if `root` were `/`."""
    remaining = list(reversed(name.split("/")))
    place = root
    links_followed = 0
    while remaining:
        part = remaining.pop()
        if part == "..":
            if place != root:
                place = place.parent
            continue
        if not (place / part).is_symlink():
            place = place / part
            continue
        links_followed += 1
        if links_followed > _MOST_LINKS:
            raise ImageError(f"The links in its path {name} go round in a circle.")
        target = (place / part).readlink()
        if target.is_absolute():
            place = root
        remaining.extend(reversed(str(target).split("/")))
    return place


class FileSystem:
    """An image's files while its layers are being unpacked.

    All the unpacked files belong to the user of the sandbox, so who may write to each folder is noted apart.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder_rights: dict[Path, _Rights] = {}
        root.mkdir()

    def add_layer(self, stream: IO[bytes]) -> None:
        """Unpacks a layer over the earlier ones.

        The layer's deletions come first, wherever they stand in it, since they apply only to lower layers.
        """
        with tarfile.open(fileobj=stream) as layer:
            additions = []
            for entry in layer:
                if PurePosixPath(entry.name).name.startswith(_DELETION_PREFIX):
                    self._delete(PurePosixPath(entry.name))
                else:
                    additions.append(entry)
            for entry in additions:
                self._add(layer, entry)

    def open_folders(self) -> tuple[str, ...]:
        """Returns the topmost folders that every user may write to."""
        return self._topmost({folder for folder, rights in self._folder_rights.items() if rights.is_open_to_all})

    def owned_folders(self) -> dict[int, tuple[str, ...]]:
        """Returns the topmost folders that belong to each user other than root, by uid."""
        by_owner: dict[int, set[Path]] = {}
        for folder, rights in self._folder_rights.items():
            if rights.owner != 0:
                by_owner.setdefault(rights.owner, set()).add(folder)
        return {owner: self._topmost(folders) for owner, folders in by_owner.items()}

    def _topmost(self, folders: set[Path]) -> tuple[str, ...]:
        """Returns the image's paths of those folders that still exist, and lie in none of the others."""
        paths = []
        for folder in sorted(folders):
            path = f"/{folder.relative_to(self._root)}"
            # A later layer may have deleted the folder, or put a link in the place of it or of a parent.
            still_exists = path_within(self._root, path) == folder and folder.is_dir()
            if still_exists and folders.isdisjoint(folder.parents):
                paths.append(path)
        return tuple(paths)

    def _delete(self, marker: PurePosixPath) -> None:
        if marker.name != _EMPTYING_ENTRY:
            place = self._place_of(f"{marker.parent}/{marker.name.removeprefix(_DELETION_PREFIX)}")
            _remove(place)
            return
        folder = path_within(self._root, str(marker.parent))
        if folder.is_dir():
            for child in list(folder.iterdir()):
                _remove(child)

    def _place_of(self, name: str) -> Path:
        """Returns the path on the host at which a layer's entry goes.

        An entry replaces a link of its own name, and does not follow it.
        """
        folder, _, last = name.rpartition("/")
        if last in ("", ".", ".."):
            raise ImageError(f"A layer has the entry {name}, which names no file.")
        return path_within(self._root, folder) / last

    def _add(self, layer: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
        if entry.name in ("", ".", "/"):
            # This entry is the root folder, which exists already.
            return
        place = self._place_of(entry.name)
        place.parent.mkdir(parents=True, exist_ok=True)
        if entry.isdir():
            self._add_folder(place, entry)
            return
        _remove(place)
        if entry.issym():
            place.symlink_to(entry.linkname)
        elif entry.islnk():
            os.link(self._place_of(entry.linkname), place, follow_symlinks=False)
        elif entry.isfile():
            _write_file(layer, entry, place)
        # Devices and pipes are left out. A container gets its own /dev.

    def _add_folder(self, place: Path, entry: tarfile.TarInfo) -> None:
        if place.is_symlink() or not place.is_dir():
            _remove(place)
            place.mkdir()
        # The sandbox's user keeps every right on a folder, in order to unpack further entries into it.
        place.chmod(entry.mode & _PERMISSIONS | stat.S_IRWXU)
        self._folder_rights[place] = _Rights(entry.uid, is_open_to_all=bool(entry.mode & stat.S_IWOTH))


def _write_file(layer: tarfile.TarFile, entry: tarfile.TarInfo, place: Path) -> None:
    content = layer.extractfile(entry)
    assert content is not None
    with place.open("wb") as file:
        shutil.copyfileobj(content, file)
    # The sandbox's user owns the file, and must be able to read it whatever its mode in the image.
    place.chmod(entry.mode & _PERMISSIONS | stat.S_IRUSR)
    # The file keeps its time. Python, for one, compiles a module anew unless its source has the time in its .pyc file.
    os.utime(place, (entry.mtime, entry.mtime))


def _remove(place: Path) -> None:
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)
