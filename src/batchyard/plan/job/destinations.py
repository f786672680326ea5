"""Reads from a task's `outputFiles` where Batch has uploaded its outputs and logs."""

import posixpath
import re
from dataclasses import dataclass

from batchyard.plan.job.file_patterns import has_wildcard
from batchyard.plan.wire import Body

_VARIABLE = re.compile(r"\$\w+|\$\{\w+\}|%\w+%")
_WILDCARD = re.compile(r"[*?]|\[.+?\]")


@dataclass(frozen=True)
class Destination:
    """The place in a blob container to which the files that match one pattern go."""

    account_url: str
    container: str
    path: str
    """This is the name of the one blob, or of the folder if the pattern has a wildcard."""
    pattern: str
    """It starts at the task's folder, as `wd/out/*.png` and `std*.txt` do. `wd` is the task's working directory."""

    @property
    def is_folder(self) -> bool:
        return has_wildcard(self.pattern)

    @property
    def loose_pattern(self) -> str:
        """This is the pattern in lower case, with a `*` for each environment variable that Batch has filled in.

        Windows ignores the case of a file's name, so match it against names in lower case.
        """
        return _VARIABLE.sub("*", self.pattern).lower()

    def fixed_ends(self) -> tuple[str, str]:
        """Returns the texts with which the name of each of its blobs starts and ends.

        For the path `run` and the pattern `wd/out/frame-*.png`, they are `run/frame-` and `.png`.
        """
        if not self.is_folder:
            return self.path, ""
        steps = self.pattern.split("/")
        first_wild = next(index for index, step in enumerate(steps) if has_wildcard(step))
        start = _WILDCARD.split(_VARIABLE.sub("*", steps[first_wild]))[0]
        last_parts = _WILDCARD.split(_VARIABLE.sub("*", steps[-1]))
        return self.prefix + start, last_parts[-1]

    @property
    def prefix(self) -> str:
        """This is `path`, with a slash at the end if it is a folder."""
        if self.is_folder and self.path:
            return f"{self.path}/"
        return self.path

    def name_on_node(self, blob: str) -> str:
        """Returns the file that a blob came from. Batch leaves out the folders before the pattern's first wildcard."""
        steps = self.pattern.split("/")
        for index, step in enumerate(steps):
            if has_wildcard(step):
                return "/".join([*steps[:index], blob.removeprefix(self.prefix)])
        return self.pattern


def destinations_of(task: Body) -> list[Destination]:
    """Returns the destinations that apply to the way in which a completed task's command has ended."""
    unmet_condition = "taskfailure" if task["executionInfo"].get("exitCode") == 0 else "tasksuccess"
    destinations = []
    for output in task.get("outputFiles") or []:
        if output["uploadOptions"]["uploadCondition"].lower() != unmet_condition:
            destinations.append(_destination(output))
    return destinations


def _destination(output: Body) -> Destination:
    container = output["destination"]["container"]
    # Another tool's task may have a SAS token as the URL's query. That is meant for writing, so it is dropped.
    url = container["containerUrl"].partition("?")[0]
    account_url, _, container_name = url.rstrip("/").rpartition("/")
    # Batch's `filePattern` starts at the working directory, and a destination's pattern one folder above it.
    pattern = posixpath.normpath(posixpath.join("wd", output["filePattern"].replace("\\", "/")))
    # A file from outside the task's folder is shown as if it were inside.
    steps = [step for step in pattern.split("/") if step not in ("", "..")]
    path = container.get("path", "").strip("/")
    if not path and not has_wildcard(pattern):
        # A single file that is given no path keeps its own name.
        path = steps[-1]
    return Destination(account_url, container_name, path, "/".join(steps))
