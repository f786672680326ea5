"""One task of a job, for Python callers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Self

from batchyard.client import files, logs
from batchyard.client.api.arguments import (
    Duration,
    PathLike,
    duration,
    explaining_file_errors,
    local_path,
    optional_text,
    require_choice,
    text,
    texts,
)
from batchyard.client.files import ChosenFile, IfExists
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.attempts import Attempts
from batchyard.dataplane.view_types import TaskView


@dataclass(frozen=True)
class TaskFile:
    """A file in a task's folder. Those of its working directory have names that start with `wd/`."""

    name: str
    size: int


@dataclass(frozen=True, slots=True)
class Task:
    """A task as it was when it was read. Its logs and files come from its node, or from storage once that is gone."""

    id: str
    state: str
    """This is `queued`, `preparing`, `running`, `succeeded` or `failed`."""
    exit_code: int | None
    failure: str | None = field(repr=False)
    """This is Batch's description of why the task failed."""
    node: str | None = field(repr=False)
    started: datetime | None = field(repr=False)
    seconds: float | None = field(repr=False)
    """This is the task's running time."""
    retries: int = field(repr=False)
    """Batch itself has run the task again this many times, as its `retries` allow."""
    _workspace: Workspace = field(repr=False, compare=False)
    _job: Attempts = field(repr=False, compare=False)
    """This is the task's job, together with any jobs that retry it."""

    @classmethod
    def _from_view(cls, view: TaskView, workspace: Workspace, job: Attempts) -> Self:
        """Makes a task for the other classes of this package. It is private because users never make one."""
        return cls(
            id=view["id"],
            state=view["state"],
            exit_code=view["exitCode"],
            failure=view["failure"],
            node=view["node"],
            started=datetime.fromisoformat(view["started"]) if view["started"] else None,
            seconds=view["seconds"],
            retries=view["retries"],
            _workspace=workspace,
            _job=job,
        )

    def stdout(self) -> str:
        """Returns what the task has printed so far. Secrets are not masked."""
        return self.read(logs.TASK_STDOUT)

    def stderr(self) -> str:
        """Returns what the task has written to stderr so far.

        It raises for a task whose command never started, which has no logs. Its `failure` gives the reason.
        """
        return self.read(logs.TASK_STDERR)

    def read(self, file: str) -> str:
        """Returns the text of a file in the task's folder or working directory."""
        pieces = logs.read_task_log(self._workspace, self._job, self.id, text("file", file))
        return "".join(_readable(piece.text) for piece in pieces)

    def follow(self, file: str | None = None, *, timeout: Duration = "24h") -> Iterator[str]:
        """Yields the task's stdout and stderr, or else `file`, while they are written and until the task has ended."""
        pieces = logs.follow_task_log(
            self._workspace, self._job, self.id, duration(timeout), optional_text("file", file)
        )
        return (_readable(piece.text) for piece in pieces if piece.text)

    def files(self, patterns: str | Sequence[str] = ()) -> list[TaskFile]:
        """Lists the task's files, or those that match a pattern such as `out/*.png`."""
        listed = files.list_task_files(self._workspace, self._job, self.id, texts("patterns", patterns))
        return [TaskFile(file.name, file.size or 0) for file in listed]

    def download(
        self, to: PathLike, patterns: str | Sequence[str] = (), *, if_exists: IfExists = "refuse"
    ) -> list[Path]:
        """Saves the task's files in a folder, and returns the paths of those that it has saved."""
        chosen = files.choose_task_files(self._workspace, self._job, self.id, texts("patterns", patterns))
        return save_files(self._workspace, chosen, to, if_exists)


def save_files(workspace: Workspace, chosen: Iterable[ChosenFile], to: PathLike, if_exists: IfExists) -> list[Path]:
    """Downloads files into the folder `to`, and returns the paths of those that it has saved.

    If some could not be saved, it raises once it has tried them all.
    """
    require_choice("if_exists", if_exists, IfExists)
    folder = local_path(to)
    with explaining_file_errors():
        result = files.download(workspace, chosen, folder, if_exists, on_progress=lambda *_: None)
    result.raise_for_problems()
    return sorted(folder / name for name in result.saved)


def _readable(log: str) -> str:
    """Replaces a log's bytes that are not UTF-8. They arrive here as surrogates, which cannot be printed."""
    return log.encode(errors="surrogateescape").decode(errors="replace")
