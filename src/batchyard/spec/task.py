"""The config of a task, which is one command that Batch runs on a node."""

import itertools
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationInfo, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.docker_options import PASS_THROUGH_ENTRYPOINT
from batchyard.spec.environment import Environment
from batchyard.spec.mpi import MpiSpec
from batchyard.spec.resource_ids import StorageAccountId
from batchyard.spec.start_task import InputSpec
from batchyard.spec.storage import StorageName
from batchyard.spec.sweep import SweepSpec
from batchyard.spec.times import Timeout
from batchyard.spec.values import (
    Command,
    Count,
    Integer,
    Many,
    Retries,
    Text,
    any_case,
    matching,
    require_declared,
    scalar_or_map,
)

_LARGEST_ID_IN_RANGE = 2**31 - 1
"""Batch takes the ends of a range of task ids as 32-bit integers."""
_PASSING_ENTRYPOINTS = {PASS_THROUGH_ENTRYPOINT, "--entrypoint=env", "--entrypoint=/bin/env", "--entrypoint="}
"""With any of these Docker options, a container runs its command as it is."""


class LogsSpec(Model):
    """The place in blob storage to which a task's logs are uploaded, and when they are."""

    container: StorageName
    """The files are uploaded to the blob container of this name. Nodes write to it with the pool's identity."""
    account: StorageAccountId | None = None
    """If the container is not in the stack's own storage, give the resource id of the storage account that holds it."""
    prefix: Text | None = None
    """The files go in this folder of the container. The default is `JOB/TASK`, from the ids of the job and the task."""
    when: Annotated[Literal["success", "failure", "always"], any_case("success", "failure", "always")] | None = None
    """The files are uploaded only if the task ends in this way. The default is `success` for outputs, and `always` for
    logs."""

    @model_validator(mode="after")
    def _is_declared(self, info: ValidationInfo) -> Self:
        if not self.account:
            require_declared(self.container, "storage.containers", info, at=("container",))
        return self


class OutputSpec(LogsSpec):
    """Files that a task writes, and the place in blob storage to which they are uploaded."""

    files: Text
    """The files at this path are uploaded. It is relative to the task's working directory, and may have the wildcards
    `*` and `**`."""


def _exit_codes(value: Any) -> str:
    """Accepts an exit code or a range of them, and writes it without spaces. 0 is success, so it is refused."""
    # Nine digits always fit into the 32-bit integer that an exit code is.
    span = re.fullmatch(r"(-?\d{1,9})(?: *- *(\d{1,9}))?", str(value).strip())
    if span:
        first = int(span[1])
        last = int(span[2] or span[1])
        if first <= last and not first <= 0 <= last:
            return f"{span[1]}-{span[2]}" if span[2] else span[1]
    raise Invalid("This must be an exit code other than 0, or a range of them.", "Write it like 3 or 10-20.")


class ExitRuleSpec(Model):
    """A rule for what a task's failure does to the tasks that depend on it, and to its job."""

    codes: Many[Annotated[str, BeforeValidator(_exit_codes)]] = ()
    """The rule applies to these exit codes and ranges, such as `[3, 10-20]`. A rule with no codes applies to every
    failure that no other rule covers."""
    dependents: Annotated[Literal["block", "run"], any_case("block", "run")] = "block"
    """With `block`, the tasks that depend on the failed one never start. With `run`, they start anyway, and the job's
    `wait` accepts the failure."""
    job: Annotated[Literal["continue", "disable", "terminate"], any_case("continue", "disable", "terminate")] = (
        "continue"
    )
    """After the failure the job goes on, is disabled so that it starts no more tasks, or is terminated."""

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Returns the first and last code of each range. A single code is both."""
        spans = []
        for codes in self.codes:
            # The first number may be negative, so the text cannot simply be split at a dash.
            ends = re.findall(r"^-?\d+|\d+$", codes)
            spans.append((int(ends[0]), int(ends[-1])))
        return spans


class IdRangeSpec(Model):
    """A dependency on all the single tasks whose keys are the numbers in a range."""

    start: Annotated[Count, Field(le=_LARGEST_ID_IN_RANGE)] = Field(alias="from")
    """The task waits for the tasks whose keys are the numbers from this one up to `to`. For a sweep, give its key."""
    to: Annotated[Count, Field(le=_LARGEST_ID_IN_RANGE)]
    """This is the last of those numbers, and is included."""


Dependency = Annotated[
    Annotated[Text, Tag("<scalar>")] | Annotated[IdRangeSpec, Tag("<map>")], Discriminator(scalar_or_map)
]


class CommandSpec(Model):
    """A command and how it runs. A task has these keys in common with a job's `prepare` and `release`."""

    command: Command = ()
    """This is what runs. A string runs under the shell. A list is a program and its arguments, which no shell reads. If
    you leave it out, `image` runs its own command."""
    image: Text | None = None
    """The command runs in a Docker container from this image, which is removed afterwards. The pool needs
    `containers`."""
    apptainer: Annotated[Text, matching(r"[^\s-].*", "an image's URI or path")] | None = None
    """The command runs in this Apptainer image. It is a URI such as `docker://python:3.12`, or the path of a SIF file
    on the node. The pool needs `apptainer: true`."""
    container_options: Many[Text] = ()
    """`docker create` or `apptainer exec` also gets these arguments. Write each word as an item of its own."""
    image_entrypoint: bool | None = None
    """With false, the command runs in place of the Docker image's `ENTRYPOINT`. With true, the entrypoint gets the
    command as its arguments. Without this key it also does, but a string command is first tried on a node, and refused
    if the entrypoint does not run it."""
    image_workdir: bool = False
    """The command starts in the Docker image's own working directory, and not in the one that Batch makes for the
    task."""
    admin: bool = False
    """The command runs as root or Administrator."""
    user: Text | None = None
    """The command runs as this user, who is one of the pool's `userAccounts`."""
    env: Environment = {}
    """The command gets these environment variables, which override the job's."""
    inputs: Many[InputSpec] = ()
    """These files and folders are put in the working directory before the command runs."""
    timeout: Timeout | None = None
    """Batch ends the command after it has run for this long."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.user:
            self.forbid(["admin"], "with user")
        self.require_one_of("image", "apptainer", optional=True)
        if not self.image:
            self.forbid(["image_entrypoint", "image_workdir"], "without image")
            self._require_command()
        if self.image_entrypoint is False:
            self._require_command()
            if self._entrypoint_options:
                self.forbid(["image_entrypoint"], "with --entrypoint in containerOptions")
        if not self.image and not self.apptainer:
            self.forbid(["container_options"], "without image")
        return self

    @model_validator(mode="after")
    def _can_unpack_folders(self) -> Self:
        if any(source.folder for source in self.inputs):
            self._require_shell_around("inputs", "A folder is unpacked")
        return self

    def _require_shell_around(self, key: str, purpose: str) -> None:
        """Raises unless a shell can be put around the command. `key` and `purpose` say what needs one."""
        self._require_command()
        if self.image and self._relies_on_entrypoint():
            raise Invalid(
                f"{purpose} by a shell around the command, which the entrypoint would get as arguments.",
                "Start the command with its program, and set `imageEntrypoint: false` in place of any --entrypoint.",
                at=(key,),
                rule="conflicting-keys",
            )

    def _relies_on_entrypoint(self) -> bool:
        """Tells whether the command is meant as arguments for an entrypoint, and is no program itself."""
        if self.command[0].startswith("-"):
            return True
        return any(option not in _PASSING_ENTRYPOINTS for option in self._entrypoint_options)

    def _require_command(self) -> None:
        if not self.command:
            raise Invalid("This key is required.", "Add `command`.", at=("command",), rule="missing-key")

    @property
    def _entrypoint_options(self) -> set[str]:
        return {word for word in self.container_options if word.startswith("--entrypoint")}

    @property
    def all_inputs(self) -> tuple[InputSpec, ...]:
        """Returns the command's inputs, with those under `mpi` if it is such a task."""
        return self.inputs

    @property
    def inert_fields(self) -> set[str]:
        """Returns the fields to leave out of a command's hash, so that setting one does not make it run again.

        `imageEntrypoint: true` runs the command as leaving the key out does. It only skips the trial on a node.
        """
        return {"image_entrypoint"} if self.image_entrypoint else set()


class SingleTaskSpec(CommandSpec):
    """A task that stands alone, as a schedule's does."""

    slots: Annotated[Integer, Field(ge=1, le=256)] = 1
    """The task takes this many of a node's task slots. See the pool's `taskSlots`."""
    retries: Retries | None = None
    """Batch runs the task again up to this many times after a failure, or without limit for -1. The default is the
    job's `retries`."""
    outputs: Many[OutputSpec] = ()
    """These files are uploaded to blob storage when the task ends."""
    logs: LogsSpec | None = None
    """The task's stdout and stderr are uploaded to this place. The default is the job's `logs`."""
    expect_files: Many[Text] = ()
    """The task fails unless these files are in its working directory when the command ends. A name may have the
    wildcard `*`."""

    @model_validator(mode="after")
    def _can_be_wrapped(self) -> Self:
        if not self.expect_files:
            return self
        self._require_shell_around("expectFiles", "The files are checked")
        # The files are expected in the task's working directory, and the command would start in another.
        self.forbid(["image_workdir"], "with expectFiles")
        return self


class TaskSpec(SingleTaskSpec):
    """A task of a job. It may wait for other tasks, or stand for many through a sweep."""

    depends_on: Many[Dependency] = ()
    """The task starts only after these tasks of the same job have succeeded. Each is a key under `tasks`, or a range
    of keys that are numbers. A sweep is waited for as a whole, by its key, and not by its tasks' ids or a range."""
    sweep: SweepSpec | None = None
    """A sweep turns this task into many, one for each set of values. `{{name}}` stands for a parameter's value in the
    command, the image, `env` and the keys that name files."""
    mpi: MpiSpec | None = None
    """The task runs on several nodes at once, as an MPI program does. The pool needs `interNode` and one task slot."""
    on_exit: Many[ExitRuleSpec] = ()
    """These rules say what follows when the task fails. By default the tasks that depend on it never start, and the job
    goes on."""

    on_when_empty: ClassVar[tuple[str, ...]] = ("mpi",)
    """A bare `mpi:` in YAML counts as `mpi: {}`, and not as a key that was left out."""

    @model_validator(mode="after")
    def _suits_mpi(self) -> Self:
        if self.mpi:
            self._require_command()
            self.forbid(["slots"], "with mpi, which takes whole nodes")
        if self.mpi and self.mpi.uses_ssh and self.image:
            self.forbid(["user"], "with mpi in a container, where SSH works only for root")
        return self

    @model_validator(mode="after")
    def _has_one_rule_a_code(self) -> Self:
        spans = sorted(span for rule in self.on_exit for span in rule.spans)
        spans_overlap = any(end >= next_start for (_, end), (next_start, _) in itertools.pairwise(spans))
        catch_all_rules = [rule for rule in self.on_exit if not rule.codes]
        if spans_overlap or len(catch_all_rules) > 1:
            raise Invalid("Two rules cover the same exit code.", "Keep one for each.", at=("onExit",))
        return self

    @property
    def size(self) -> int:
        """Counts the tasks that Batch gets for this one."""
        return self.sweep.size if self.sweep else 1

    @property
    def all_inputs(self) -> tuple[InputSpec, ...]:
        if self.mpi:
            return (*self.inputs, *self.mpi.inputs)
        return self.inputs
