"""A view is what one node sees of a blob container that it mounts with blobfuse's caches switched on.

There is no FUSE here, so the view is a folder that is brought in step with the container around each command. It cannot
see what a command reads. So every file that is in the view while a command runs counts as read, and a missing file
counts as looked for if the command line names it.
"""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from batchyard.sandbox.batch.blobfuse import Caching

_Stamp = tuple[int, int, int]
"""A file's time, size and inode. The file has changed if one of them has."""


@dataclass
class _Copy:
    """This records a file at the moment when the view and the container last had the same content."""

    in_view: _Stamp
    in_container: _Stamp
    confirmed_at: float
    """The node last saw at this time that the container still has that content."""


class BlobView:
    """A node's own copy of a blob container, which lags behind it as blobfuse's caches would."""

    def __init__(
        self, container: Path, directory: Path, caching: Caching, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Sets up the view with empty caches, as after a boot."""
        self.directory = directory
        self._container = container
        self._caching = caching
        self._clock = clock
        self._copies: dict[str, _Copy] = {}
        """These are the files that have been uploaded or fetched, by their paths inside the container."""
        self._folders: set[str] = set()
        """These are the folders that the view had when it was last synchronised."""
        self._recent_commands: list[tuple[float, str]] = []
        """These are the start times and lines of the commands whose failed look-ups may still be cached."""
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        self._has_run_command = False
        """Until a command has run, the node has read nothing, so its caches hide nothing."""
        # The view is filled at once, since a user may log in before any command has run.
        self._fetch(clock())

    def before(self, command_line: str) -> None:
        """Brings the view up to date for a command that is about to run."""
        self.synchronise()
        self._has_run_command = True
        self._recent_commands.append((self._clock(), command_line))

    def synchronise(self) -> None:
        """Uploads what the node has changed, and fetches what its caches do not hide."""
        now = self._clock()
        self._recent_commands = [
            (started, line) for started, line in self._recent_commands if now - started < self._caching.absence
        ]
        self._upload(now)
        self._fetch(now)

    def _upload(self, now: float) -> None:
        """Repeats in the container what the node has deleted, made or changed in the view."""
        files, folders = _contents(self.directory)
        for name in self._copies.keys() - files.keys():
            del self._copies[name]
            _remove(self._container, name)
        for name in _deepest_first(self._folders - folders):
            _remove(self._container, name)
        for name in folders - self._folders:
            _make_folder(self._container, name)
        self._folders = folders
        for name, stamp in files.items():
            self._upload_file(name, stamp, now)

    def _upload_file(self, name: str, stamp: _Stamp, now: float) -> None:
        is_changed = name not in self._copies or self._copies[name].in_view != stamp
        if not is_changed or _is_being_written(self.directory / name):
            return
        uploaded_stamp = _copy(self.directory, self._container, name)
        if uploaded_stamp:
            self._copies[name] = _Copy(stamp, uploaded_stamp, now)

    def _fetch(self, now: float) -> None:
        """Repeats in the view what has been deleted, made or changed in the container, unless a cache hides it."""
        files, folders = _contents(self._container)
        for name, copy in list(self._copies.items()):
            is_remembered = self._has_run_command and now - copy.confirmed_at < self._caching.presence
            if name not in files and not is_remembered:
                del self._copies[name]
                _remove(self.directory, name)
        for name in _deepest_first(self._folders - folders):
            if _remove(self.directory, name):
                self._folders.remove(name)
        for name in folders - self._folders:
            if _make_folder(self.directory, name):
                self._folders.add(name)
        for name, stamp in files.items():
            self._fetch_file(name, stamp, now)

    def _fetch_file(self, name: str, stamp: _Stamp, now: float) -> None:
        copy = self._copies.get(name)
        if copy and copy.in_container == stamp:
            copy.confirmed_at = now
            return
        if self._is_hidden_by_cache(name, now):
            return
        if _is_being_written(self._container / name) or _is_being_written(self.directory / name):
            return
        fetched_stamp = _copy(self._container, self.directory, name)
        if fetched_stamp:
            self._copies[name] = _Copy(fetched_stamp, stamp, now)

    def _is_hidden_by_cache(self, name: str, now: float) -> bool:
        """Says whether the node still believes in a blob's old content, or that the blob does not exist."""
        if not self._has_run_command:
            return False
        copy = self._copies.get(name)
        if copy:
            return now - copy.confirmed_at < self._caching.content
        # A command names the blob as MOUNT/NAME, perhaps with quotes beside the slash. The view's folder has the
        # mount's name. The end of the pattern rules out a longer path that merely starts with NAME.
        mention = re.compile(rf"{re.escape(self.directory.name)}[\"']*/[\"']*{re.escape(name)}(?![\w./-])")
        return any(mention.search(line) for _, line in self._recent_commands)


def _deepest_first(folders: set[str]) -> list[str]:
    """Puts each folder before its parent, whose path is a prefix of its own and so sorts earlier."""
    return sorted(folders, reverse=True)


def _stamp(status: os.stat_result) -> _Stamp:
    return (status.st_mtime_ns, status.st_size, status.st_ino)


def _contents(root: Path) -> tuple[dict[str, _Stamp], set[str]]:
    """Returns the files and folders under a root. Links are left out, since one could lead to a file of the host."""
    files = {}
    folders = set()
    for directory, folder_names, file_names in os.walk(root):
        for name in folder_names + file_names:
            path = Path(directory, name)
            with contextlib.suppress(FileNotFoundError):
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode):
                    folders.add(path.relative_to(root).as_posix())
                elif stat.S_ISREG(status.st_mode):
                    files[path.relative_to(root).as_posix()] = _stamp(status)
    return files, folders


def _is_being_written(file: Path) -> bool:
    """Tells whether a process has a file open for writing.

    blobfuse uploads a file when it is closed. Linux refuses a read lease on one that is open for writing.
    """
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # If a writer opens the file during the lease, Linux sends this process a signal. The default, SIGIO, would end
        # the sandbox, while SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        # Only this error means that there is a writer. Any other means that the lease cannot tell.
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def _inside(root: Path, name: str) -> Path:
    """Returns a path under the root, and refuses one that a link would lead elsewhere."""
    if (root / name).resolve() != root / name:
        raise OSError(f"{name} leads through a link.")
    return root / name


# Commands run while a view is synchronised, so each function below may find that its path has changed. It then
# returns None or False instead of raising.


def _copy(source: Path, target: Path, name: str) -> _Stamp | None:
    """Copies the file `name` from one root folder to the other, and returns the stamp of the copy."""
    try:
        copy = _inside(target, name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(_inside(source, name), copy)
        return _stamp(copy.stat())
    except OSError:
        return None


def _make_folder(root: Path, name: str) -> bool:
    try:
        _inside(root, name).mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return True


def _remove(root: Path, name: str) -> bool:
    """Removes a file or an empty folder, and tells whether that worked."""
    try:
        path = _inside(root, name)
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()
    except OSError:
        return False
    return True
