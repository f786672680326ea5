"""A container is a directory, and a blob is a plain file in it, so that nodes can mount the container.

Tasks can therefore put links into a container at any moment. So each step of a blob's name is opened by itself, and
none is followed if it is a link.
"""

import contextlib
import errno
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from batchyard.sandbox.storage.errors import StorageError, container_not_found, not_modelled
from batchyard.sandbox.world import World

_MAX_NAME_CHARACTERS = 1024
_MAX_STEP_BYTES = 255
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)
"""Opening a name gives one of these if it is missing, lies under a file, is a link, or is a socket."""


def new_draft(world: World) -> Path:
    """Returns an unused path outside all containers, where content is gathered before it becomes a blob."""
    folder = world.directory / "uploads"
    folder.mkdir(exist_ok=True)
    return folder / uuid.uuid4().hex


@contextlib.contextmanager
def temporary_draft(world: World) -> Iterator[Path]:
    """Gives a draft that is removed at the end, unless it has been moved away."""
    draft = new_draft(world)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def require_storable_name(name: str) -> None:
    if len(name) > _MAX_NAME_CHARACTERS:
        raise StorageError(400, "OutOfRangeInput", f"A blob's name has at most {_MAX_NAME_CHARACTERS:,} characters.")
    if not _is_storable(name):
        raise not_modelled(
            f"the blob name {name!r}",
            f"It keeps blobs as files, so each part between slashes needs 1 to {_MAX_STEP_BYTES} bytes, "
            "and cannot be `.` or `..`.",
        )


def _is_storable(name: str) -> bool:
    for step in name.split("/"):
        if step in ("", ".", "..") or "\0" in step or len(os.fsencode(step)) > _MAX_STEP_BYTES:
            return False
    return True


class BlobFiles:
    """The files that hold one container's blobs."""

    def __init__(self, world: World, account: str, container: str) -> None:
        self._directory = world.storage_directory(account, container)
        self._is_outside_account = world.storage_account(account) is None
        """An account that was not created in the sandbox is taken to have every container."""

    def open(self, name: str) -> BinaryIO | None:
        """Opens a blob for reading, or returns None if there is no such blob.

        The file keeps its content even if the blob is then replaced.
        """
        if not _is_storable(name):
            return None
        try:
            with self._folder_of(name) as (folder, last_step):
                # Opening a named pipe would otherwise wait for its writer.
                descriptor = os.open(last_step, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except OSError as error:
            if error.errno not in _NO_SUCH_FILE:
                raise
            return None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            return None
        return os.fdopen(descriptor, "rb")

    def status(self, name: str) -> os.stat_result | None:
        file = self.open(name)
        if file is None:
            return None
        with file:
            return os.fstat(file.fileno())

    def install(self, draft: Path, name: str) -> None:
        """Makes a draft the blob of this name in one step, so that nobody sees a part of it."""
        require_storable_name(name)
        if self._is_outside_account:
            self._directory.mkdir(parents=True, exist_ok=True)
        try:
            with self._folder_of(name, creates=True) as (folder, last_step):
                _remove_empty_folders(folder, last_step)
                os.replace(draft, last_step, dst_dir_fd=folder)
        except (NotADirectoryError, IsADirectoryError):
            raise not_modelled(
                f"the blob name {name!r} in this container",
                "It keeps blobs as files, so one name cannot be both a blob and a folder of other blobs.",
            ) from None
        except FileNotFoundError:
            raise container_not_found() from None

    def delete(self, name: str) -> None:
        """Deletes a blob, if it exists.

        The blob's folders stay, since a task that mounts the container may be about to write in them.
        """
        require_storable_name(name)
        with contextlib.suppress(FileNotFoundError), self._folder_of(name) as (folder, last_step):
            os.unlink(last_step, dir_fd=folder)

    def walk(self, prefix: str = "", first_name: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """Yields the blobs that have a prefix, in the order of their names, from `first_name` on."""
        with contextlib.suppress(FileNotFoundError), _opened_folder(str(self._directory)) as root:
            yield from _walk(root, "", prefix, max(prefix, first_name))

    @contextlib.contextmanager
    def _folder_of(self, name: str, *, creates: bool = False) -> Iterator[tuple[int, str]]:
        """Gives the descriptor of the folder that holds a blob, and the blob's name within that folder."""
        *steps, last_step = name.split("/")
        with contextlib.ExitStack() as opened:
            folder = opened.enter_context(_opened_folder(str(self._directory)))
            for step in steps:
                if creates:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(step, dir_fd=folder)
                folder = opened.enter_context(_opened_folder(step, folder))
            yield folder, last_step


@contextlib.contextmanager
def _opened_folder(name: str, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, _FOLDER_FLAGS, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _remove_empty_folders(parent: int, name: str) -> None:
    """Removes a folder, if it holds nothing but empty folders.

    Storage has no folders, so those that deleted blobs have left behind must not keep a name taken.
    """
    with contextlib.suppress(OSError):
        with _opened_folder(name, parent) as folder:
            for child in os.listdir(folder):  # noqa: PTH208
                _remove_empty_folders(folder, child)
        os.rmdir(name, dir_fd=parent)


def _walk(folder: int, path: str, prefix: str, first_name: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yields the name and status of each blob in a folder, in the order of their names.

    A folder sorts with a slash at its end, which puts its blobs in their place among their neighbours.

    :param path: What the names of the folder's blobs start with, such as `a/b/`. It is empty for the container itself.
    :param first_name: Names that sort before it are skipped. It must not itself sort before `prefix`.
    """
    entries = {}
    with os.scandir(folder) as listing:
        for entry in listing:
            if entry.is_dir(follow_symlinks=False):
                entries[f"{path}{entry.name}/"] = entry
            elif entry.is_file(follow_symlinks=False):
                entries[f"{path}{entry.name}"] = entry
    for name in sorted(entries):
        # A task may remove an entry while the others are listed.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            is_wanted = name >= first_name and name.startswith(prefix)
            if not name.endswith("/"):
                if is_wanted:
                    yield name, entries[name].stat(follow_symlinks=False)
            elif is_wanted or first_name.startswith(name):
                # A folder that sorts before `first_name` is entered all the same if that name lies inside it.
                with _opened_folder(entries[name].name, folder) as child:
                    yield from _walk(child, name, prefix, first_name)
