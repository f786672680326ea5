"""The config of a job, which is a set of tasks that Batch runs on one pool."""

import hashlib
import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, ValidationInfo, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.environment import Environment, secrets_in
from batchyard.spec.folder import reading_each_folder_once
from batchyard.spec.local import LocalContent, root_of
from batchyard.spec.pool import MetadataName
from batchyard.spec.python import PythonSpec
from batchyard.spec.task import CommandSpec, LogsSpec, TaskSpec
from batchyard.spec.task_names import require_valid_names
from batchyard.spec.times import Timeout
from batchyard.spec.values import BatchId, Integer, Name, Retries, Text, any_case, declared_in
from batchyard.stackfile.job_file import read_yaml

DEFAULT_ON_DELETE: Final = "drain"
_LONGEST_RELEASE_TASK = timedelta(minutes=15)
OnDelete = Annotated[
    Literal["drain", "terminate", "delete", "retain"], any_case("drain", "terminate", "delete", "retain")
]


def _with_ids(tasks: Any) -> Any:
    """Turns a list of tasks into a map by id.

    A task without an `id` gets one from its own text and not from its place in the list, so that inserting a task
    renames no other.

    Never change how that id is worked out. Users' tasks already have these ids, and would all run again under new ones.
    """
    if not isinstance(tasks, list):
        return tasks
    by_id: dict[str, Any] = {}
    times_seen: Counter[str] = Counter()
    for index, task in enumerate(tasks):
        body = dict(task) if isinstance(task, dict) else {"command": task}
        task_id = body.pop("id", None)
        if task_id is None:
            digest = hashlib.sha256(json.dumps(body, sort_keys=True, default=str).encode()).hexdigest()[:10]
            # Tasks with the same text have the same digest, so the second gets _2, the third _3, and so on.
            times_seen[digest] += 1
            task_id = f"task-{digest}"
            if times_seen[digest] > 1:
                task_id += f"_{times_seen[digest]}"
        if str(task_id) in by_id:
            message = f"Another task has the id {task_id}."
            raise Invalid(message, "Give each its own.", at=(index, "id"), rule="name-clash")
        by_id[str(task_id)] = body
    return by_id


class WorkSpec(Model):
    """The keys that a job and a schedule have in common."""

    pool: Annotated[Text, declared_in("pools")]
    """The tasks run on the pool of this name. When a change replaces that pool, they move to the new one."""
    priority: Annotated[Integer, Field(ge=-1000, le=1000)] = 0
    """Batch starts the tasks of jobs with a higher priority first. It is from -1000 to 1000."""
    retries: Retries = 0
    """Batch runs a failed task again up to this many times, or without limit for -1. A new value applies to the tasks
    that are added from then on. Tasks that the job already has keep their number."""
    timeout: Timeout | None = None
    """Batch terminates the job this long after it was created."""
    retention: Timeout | None = None
    """A finished task's files stay on its node for this long. Batch's default is seven days."""
    env: Environment = {}
    """Every task gets these environment variables, including tasks that other systems add to the job. A value is text,
    `{secret: name}`, or `{vaultSecret: URL}` for a secret in Key Vault."""
    metadata: dict[MetadataName, Text] = {}
    """Batch stores these names and values with the job, as notes of your own."""
    labels: dict[Name, Text] = {}
    """Commands can select jobs by these labels. Each is stored as metadata named `batchyard.label.NAME`."""
    logs: LogsSpec | None = None
    """Each task's stdout and stderr are uploaded to this place in blob storage."""
    python: PythonSpec | None = None
    """The tasks run in a Python environment with these packages, which each node builds once. This is for tasks that
    run on Linux and in no container. `prepare` and `release` do not get it."""
    prepare: CommandSpec | None = None
    """This command runs on a node before the job's first task starts there."""
    release: CommandSpec | None = None
    """When the job ends, this command runs on each node that the job has used. Batch allows it 15 minutes at most."""
    recreate: bool = False
    """This allows a change that kills running tasks, or for which the job or schedule must be deleted and made again.
    Without it, such a change is refused."""
    on_delete: OnDelete = DEFAULT_ON_DELETE
    """This says what happens when you remove the job or schedule from the config. `drain` lets running tasks finish and
    then terminates it. `terminate` and `delete` stop the tasks at once. `retain` leaves it running in Batch."""

    @model_validator(mode="wrap")
    @classmethod
    def _reads_each_folder_once(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        with reading_each_folder_once():
            return validate(data)

    @model_validator(mode="after")
    def _releases_in_time(self) -> Self:
        if self.release and self.release.timeout and self.release.timeout > _LONGEST_RELEASE_TASK:
            raise Invalid("Batch allows a release task 15 minutes.", "Lower it.", at=("release", "timeout"))
        return self

    @property
    @abstractmethod
    def tasks_by_path(self) -> Mapping[str, TaskSpec]:
        """Returns the tasks by their config path inside the job or schedule, such as `tasks.render`."""

    @cached_property
    def acts_on_job(self) -> bool:
        """Tells whether any task's failure disables or terminates the job.

        It is cached because the request body of every task depends on it.
        """
        exit_rules = (rule for task in self.tasks_by_path.values() for rule in task.on_exit)
        return any(rule.job != "continue" for rule in exit_rules)

    @property
    def commands(self) -> dict[str, CommandSpec]:
        """Returns the tasks together with `prepare` and `release`, by their config path inside the job."""
        commands: dict[str, CommandSpec] = {}
        if self.prepare:
            commands["prepare"] = self.prepare
        if self.release:
            commands["release"] = self.release
        commands.update(self.tasks_by_path)
        return commands

    @property
    def environments(self) -> list[Environment]:
        """Returns the job's own `env`, and that of each of its commands."""
        return [self.env, *(command.env for command in self.commands.values())]

    @property
    def secret_names(self) -> set[str]:
        return {name for env in self.environments for name in secrets_in(env)}

    def local_files(self) -> Iterator[LocalContent]:
        """Yields the local files and folders that must be uploaded before the job can run."""
        if self.python:
            yield self.python.requirements
        for command in self.commands.values():
            for source in command.all_inputs:
                if source.local:
                    yield source.local


class JobSpec(WorkSpec):
    """A job, which is a set of tasks that Batch runs on one pool."""

    tasks: Annotated[
        dict[BatchId, TaskSpec], BeforeValidator(_with_ids, json_schema_input_type=dict[str, TaskSpec] | list[Any])
    ] = {}
    """These are the job's tasks, as a map by task id, or as a list in which `id` is optional. A job with no tasks is a
    queue, which other systems fill."""
    auto_complete: bool = False
    """Batch ends the job when all its tasks have ended, which frees its place in the account's quota of jobs. Batch
    cannot switch this off again."""
    wait: bool = False
    """`pulumi up` waits until the tasks have ended, and fails if one of them fails."""
    wait_timeout: Timeout = timedelta(hours=2)
    """`pulumi up` waits this long for the tasks before it fails."""

    @model_validator(mode="after")
    def _has_tasks_where_needed(self) -> Self:
        if self.auto_complete and not self.tasks:
            raise Invalid("A job without tasks would end at once.", "Remove it.", at=("autoComplete",))
        if not self.tasks:
            self.forbid(["python"], "without tasks, since those that others add do not get it")
        return self

    @model_validator(mode="after")
    def _has_valid_task_names(self) -> Self:
        for key, task in self.tasks.items():
            if task.sweep:
                require_valid_names(key, task.sweep)
        return self

    @property
    def size(self) -> int:
        """Counts the tasks that Batch gets, with each sweep expanded."""
        return sum(task.size for task in self.tasks.values())

    @property
    def tasks_by_path(self) -> Mapping[str, TaskSpec]:
        return {f"tasks.{key}": task for key, task in self.tasks.items()}


def _from_file(job: Any, info: ValidationInfo) -> Any:
    """Reads a job that is written as `{file: PATH}`. Keys beside `file` override those in the file."""
    if not isinstance(job, dict) or "file" not in job:
        return job
    try:
        content = read_yaml(root_of(info) / str(job["file"]))
    except ValueError as error:
        fix = "Give a YAML file, by its path from Pulumi.yaml."
        raise Invalid(f"Cannot read this. {error}", fix, at=("file",), rule="missing-file") from None
    if not isinstance(content, dict):
        raise Invalid("This file does not hold a job.", "Put the job's keys at its top level.", at=("file",))
    beside_file = {key: value for key, value in job.items() if key != "file"}
    return content | beside_file


Job = Annotated[JobSpec, BeforeValidator(_from_file)]
"""The type of an entry under a stack's `jobs`, which may also be `{file: PATH}`. Everywhere else, use `JobSpec`."""
