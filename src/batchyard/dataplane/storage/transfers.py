"""Moves many files between a folder and Blob Storage at once, and skips those that are the same on both sides."""

import functools
import math
import os
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from batchyard.dataplane.storage.blob_errors import BlobProblem
from batchyard.dataplane.storage.blob_store import (
    PIECE_BYTES,
    PIECES_AT_ONCE,
    Blob,
    BlobStore,
    OnBytes,
    has_same_content,
)
from batchyard.dataplane.storage.transfer_names import (
    blob_name_problem,
    files_under,
    place_in,
    require_room,
)
from batchyard.dataplane.transport.concurrency import WORKERS, concurrently
from batchyard.errors import BatchyardError

_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Transferred:
    """What an upload or a download did."""

    files: int
    """This many files were moved."""
    bytes: int
    """This many bytes were moved. What an interrupted attempt had already moved does not count."""
    skipped: int
    """This many files were the same on both sides."""


@dataclass(frozen=True)
class TransferProgress:
    """How far a transfer has come. What it skips counts as done."""

    files_done: int
    files_total: int
    bytes_done: int
    bytes_total: int


OnTransfer = Callable[[TransferProgress], None]
"""It is called from several threads, but by one at a time."""


class TransferIncomplete(BatchyardError):
    """Some files could not be moved, and all the others were. `problems` has a sentence for each."""

    def __init__(self, transferred: Transferred, problems: Iterable[str]) -> None:
        self.transferred = transferred
        self.problems = tuple(sorted(problems))
        count = len(self.problems)
        lines = [f"{count:,} of {count + transferred.files + transferred.skipped:,} files could not be copied:"]
        lines += [f"  {problem}" for problem in self.problems[:_PROBLEMS_SHOWN]]
        if count > _PROBLEMS_SHOWN:
            lines.append(f"  and {count - _PROBLEMS_SHOWN:,} more.")
        super().__init__("\n".join(lines))


@dataclass(frozen=True, slots=True)
class _Copy:
    """The upload or download of one file, ready to be run."""

    size: int
    run: Callable[[OnBytes], bool]
    """It returns False if there was nothing to move."""


def upload_files(
    store: BlobStore, path: Path, container: str, folder: str, progress: OnTransfer | None = None
) -> Transferred:
    """Uploads a file, or a folder's content. Each blob's name starts with `folder`, which is empty or ends with `/`."""
    problems: list[str] = []
    sources = {}
    for name, file, size in _local_files(path, problems):
        problem = blob_name_problem(folder + name)
        if problem:
            problems.append(f"{file}: {problem}. Rename it.")
        else:
            sources[folder + name] = (file, size)
    if not sources and not problems:
        raise BatchyardError(f"There are no files in {path}.")
    existing = {}
    if sources:
        # Storage matches a prefix character by character, so `commonprefix` is meant here, and not `commonpath`.
        listing = store.list(container, os.path.commonprefix(list(sources)), to_write=True)  # noqa: RUF071
        existing = {blob.name: blob for blob in listing if blob.name in sources}

    def put(name: str, file: Path, on_bytes: OnBytes) -> bool:
        if name in existing and has_same_content(existing[name], file):
            return False
        store.put(file, container, name, on_bytes)
        return True

    copies = [_Copy(size, functools.partial(put, name, file)) for name, (file, size) in sources.items()]
    return _Transfer(progress, problems).run(copies)


def save_blobs(
    store: BlobStore, targets: Iterable[tuple[Blob, str]], to: Path, progress: OnTransfer | None = None
) -> Transferred:
    """Saves each blob under its relative name, in place of any file that differs. Nothing lands outside `to`."""
    problems: list[str] = []
    blobs = _without_clashes(targets, problems)
    folder = Path(os.path.realpath(to))
    if blobs:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BatchyardError(f"Cannot make the folder {to}: {error.strerror}. Choose another.") from None
    # Of the names that `_folded` gives the same key, this holds the first. The loop below fills it before `save` runs.
    first_spellings: dict[str, str] = {}

    def save(name: str, blob: Blob, on_bytes: OnBytes) -> bool:
        target = place_in(folder, name)
        require_room(folder, target)
        first = first_spellings[_folded(name)]
        if first != name and _are_one_file(target, folder / first):
            raise BlobProblem(f"{name}: this file system takes it for {first}. Rename one of the blobs.")
        if has_same_content(blob, target):
            return False
        store.save(blob, target, on_bytes)
        return True

    # macOS and Windows ignore a name's case. That shows only once the first spelling is saved, so each further spelling
    # of a name goes into a later round.
    rounds: dict[int, list[_Copy]] = defaultdict(list)
    spellings_seen: dict[str, int] = defaultdict(int)
    for name, blob in blobs.items():
        key = _folded(name)
        first_spellings.setdefault(key, name)
        rounds[spellings_seen[key]].append(_Copy(blob.size, functools.partial(save, name, blob)))
        spellings_seen[key] += 1
    return _Transfer(progress, problems).run(*rounds.values())


def _local_files(path: Path, problems: list[str]) -> list[tuple[str, Path, int]]:
    """Returns the relative name, the path and the size of each file to upload."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise BatchyardError(f"Cannot upload {path}: {error.strerror}.") from None
    if path.is_dir():
        return [(file.relative_to(path).as_posix(), file, size) for file, size in files_under(path, problems)]
    if not path.is_file():
        raise BatchyardError(f"Cannot upload {path}: it is neither a file nor a folder.")
    return [(path.name, path, size)]


def _without_clashes(targets: Iterable[tuple[Blob, str]], problems: list[str]) -> dict[str, Blob]:
    """Returns the blobs by their local names. Those that cannot be saved beside the others go to `problems`.

    Storage lets `a` and `a/b` both be blobs, which no file system does. The folder wins.
    """
    blobs: dict[str, Blob] = {}
    for blob, name in targets:
        first = blobs.setdefault(name, blob)
        if first.path != blob.path:
            problems.append(f"{name}: both {first.path} and {blob.path} would be saved as this. Fetch them apart.")
    # A name with `..` is refused when it is saved, so it must not push out a blob that has the name of its folder.
    folders = {str(parent) for name in blobs if ".." not in name.split("/") for parent in PurePosixPath(name).parents}
    for name in folders & blobs.keys():
        blob = blobs.pop(name)
        # An empty blob of a folder's name only marks that folder.
        if blob.size:
            problems.append(f"{name}: other blobs need a folder of this name. Fetch {blob.path} into another folder.")
    return blobs


def _folded(name: str) -> str:
    """Returns a key that is equal for names which differ only in case or in Unicode composition."""
    return unicodedata.normalize("NFC", name).casefold()


def _are_one_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


class _Stopped(Exception):
    """This ends a thread's file after the transfer has failed or was interrupted."""


class _Transfer:
    """Runs copies on threads, and counts. A problem with one file does not stop the others."""

    def __init__(self, progress: OnTransfer | None, problems: list[str]) -> None:
        self._progress = progress
        self._problems = problems
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self._files_total = 0
        self._files_done = 0
        self._files_moved = 0
        self._files_skipped = 0
        self._bytes_total = 0
        self._bytes_done = 0
        self._bytes_moved = 0

    def run(self, *rounds: Sequence[_Copy]) -> Transferred:
        """Runs the copies, and returns what was moved. Each round starts when the one before it has ended."""
        self._files_total = sum(len(copies) for copies in rounds)
        self._bytes_total = sum(copy.size for copies in rounds for copy in copies)
        self._report_or_stop()
        try:
            for copies in rounds:
                self._run_round(copies)
        except _Stopped:
            # A thread that was only told to stop may be heard from before the one that failed.
            assert self._failure
            raise self._failure from None
        except KeyboardInterrupt as interrupt:
            # Ctrl-C does not wait for the threads. This makes each of them stop at its next report.
            self._failure = interrupt
            raise
        transferred = Transferred(self._files_moved, self._bytes_moved, self._files_skipped)
        if self._problems:
            raise TransferIncomplete(transferred, self._problems)
        return transferred

    def _run_round(self, copies: Sequence[_Copy]) -> None:
        """Runs copies side by side.

        A large file moves several pieces at once. So fewer of those run together, which bounds the memory.
        """
        by_workers = defaultdict(list)
        for copy in copies:
            pieces = min(max(1, math.ceil(copy.size / PIECE_BYTES)), PIECES_AT_ONCE)
            by_workers[WORKERS // pieces].append(copy)
        for workers, alike in by_workers.items():
            # `concurrently` takes a function for the number of workers. This one always returns the same.
            concurrently(self._run_copy, alike, workers=functools.partial(int, workers))

    def _run_copy(self, copy: _Copy) -> None:
        uncounted = copy.size

        def count(size: int, is_moved: bool) -> None:
            nonlocal uncounted
            with self._lock:
                uncounted -= size
                self._bytes_done += size
                if is_moved:
                    self._bytes_moved += size
                self._report_or_stop()

        is_moved = False
        problem = None
        try:
            is_moved = copy.run(count)
        except BlobProblem as error:
            problem = str(error)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}."
        except Exception as error:
            self._failure = self._failure or error
            raise
        with self._lock:
            if problem:
                self._problems.append(problem)
            elif is_moved:
                self._files_moved += 1
            else:
                self._files_skipped += 1
            self._files_done += 1
            # A file that was skipped or had a problem has not reported all its bytes, and they count as done too.
            self._bytes_done += uncounted
            self._report_or_stop()

    def _report_or_stop(self) -> None:
        """Reports progress, or stops the calling thread if the transfer has failed."""
        if self._failure:
            raise _Stopped
        if self._progress:
            self._progress(TransferProgress(self._files_done, self._files_total, self._bytes_done, self._bytes_total))
