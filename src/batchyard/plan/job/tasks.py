"""A job's tasks as Batch request bodies, produced lazily and with dependencies first.

An "entry" is one key under `tasks` in the config. It stands for one task, or for all the tasks of its sweep. A "gate"
is a task that does nothing and waits for many others, so that a dependent need name only the gate.

Each task has a version, which is a hash of its config and of the versions of the tasks that it waits for. The version
is written into the task's display name, so a later deploy can tell from Batch alone which tasks must run again. Users'
accounts hold these hashes, so what goes into them never changes.
"""

import functools
import graphlib
import hashlib
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from batchyard.plan.commands.template import Template
from batchyard.plan.job.sweep import members
from batchyard.plan.job.task_body import JobContext, exit_conditions, task_builder
from batchyard.plan.late import Late
from batchyard.plan.names import digest
from batchyard.plan.wire import Body, compact
from batchyard.spec import JobSpec, TaskSpec
from batchyard.spec.environment import secrets_in
from batchyard.spec.task import IdRangeSpec

MAX_TASKS = 1_000_000
GATE_PREFIX = "batchyard-gate-"
# Batch allows 64,000 characters of ids in one task's dependencies.
_MAX_DEPENDENCY_TEXT = 60_000
# Each task of a sweep would repeat the whole list of ids, so they share a gate much sooner.
_MAX_DEPENDENCY_TEXT_IN_A_SWEEP = 1000
_VERSION_LENGTH = 16
# The groups are the fields of `Mark`. In a gate's name, other words come before the key, and there is no setting.
_MARK = re.compile(r"(\S*) ?\[batchyard ([0-9a-f]+)\.?([0-9a-f]*)\]$")


class EntrySeed(NamedTuple):
    """The hashes that all tasks of one config entry share."""

    key: str
    upstream_version: str
    """This is a hash of the versions of all tasks that the entry waits for."""
    seed: str
    """The version of each of the entry's tasks is made from this hash, and from that task's id and values."""


class Mark(NamedTuple):
    """What batchyard writes into the display name of each task that it adds, as `KEY [batchyard VERSION.SETTING]`."""

    key: str
    """The task or gate belongs to the config entry with this key."""
    version: str
    """This hash changes with the task's config, and with the tasks that it depends on."""
    setting: str
    """This hash changes with what the task takes from its pool and job. It matters only until the task has started."""


def mark_of(task: Body) -> Mark | None:
    """Reads the mark from a task's display name. Returns None for a task that batchyard did not add."""
    match = _MARK.search(task.get("displayName") or "")
    return Mark(*match.groups()) if match else None


def awaited_keys(task: TaskSpec, job: JobSpec) -> list[str]:
    """Returns the config entries that a task waits for, whether it names them or gives a range of numbers."""
    keys = _named_dependencies(task)
    for id_range in _range_dependencies(task):
        keys.update(key for key in job.tasks if key.isdecimal() and id_range.start <= int(key) <= id_range.to)
    return sorted(keys)


def dependency_order(job: JobSpec) -> list[str]:
    """Returns the keys of the config entries, each after those that it waits for."""
    graph = {key: awaited_keys(task, job) for key, task in sorted(job.tasks.items())}
    return list(graphlib.TopologicalSorter(graph).static_order())


def entry_seeds(job: JobSpec, secret_revisions: Mapping[str, int]) -> Iterator[EntrySeed]:
    """Yields the seed of each config entry, after those of the entries that it waits for."""
    awaited = {name for task in job.tasks.values() for name in awaited_keys(task, job)}
    entry_versions: dict[str, str] = {}
    for key in dependency_order(job):
        task = job.tasks[key]
        upstream_version = digest([entry_versions[name] for name in awaited_keys(task, job)], _VERSION_LENGTH)
        seed = _seed(task, job, secret_revisions, upstream_version)
        yield EntrySeed(key, upstream_version, seed)
        # This goes through a whole sweep, so it is done only if another entry needs the result.
        if key in awaited:
            entry_versions[key] = combined_version(version for _, version in task_versions(key, task, seed))


def task_versions(key: str, task: TaskSpec, seed: str) -> Iterator[tuple[str, str]]:
    """Yields the id and the version of each task of a config entry."""
    return ((task_id, _version(seed, task_id, values)) for task_id, values in members(key, task))


def combined_version(versions: Iterable[str]) -> str:
    """Makes one version of many. It does not depend on their order, so reordering a sweep's values changes nothing."""
    total = 0
    for version in versions:
        total ^= int(version, 16)
    return f"{total:x}"


def plan_tasks(job: JobSpec, context: JobContext, only: Container[str] | None = None) -> Iterator[Body]:
    """Yields the tasks of every config entry, or of those in `only`, each after the gates that it needs."""
    for key, seed, gates, awaited_ids in _gated_entries(job, context, only):
        yield from gates

        task = job.tasks[key]
        dependencies = _dependencies(task, awaited_ids)
        build = task_builder(task, job, context)
        setting_suffix = _setting_suffix(task, job, context)
        for task_id, values in members(key, task):
            display_name = f"{key} [batchyard {_version(seed, task_id, values)}{setting_suffix}]"
            yield {"id": task_id, "displayName": display_name, **build(task_id, values), **dependencies}


def planned_gate_ids(job: JobSpec, context: JobContext) -> set[str]:
    """Returns the ids of the gates that `plan_tasks` yields, without building any other task."""
    return {gate["id"] for entry in _gated_entries(job, context) for gate in entry.gates}


class _GatedEntry(NamedTuple):
    key: str
    seed: str
    gates: list[Body]
    awaited_ids: list[str]
    """The entry's tasks depend on these ids: those of the entries that it names, or of the gates in their place."""


def _gated_entries(job: JobSpec, context: JobContext, only: Container[str] | None = None) -> Iterator[_GatedEntry]:
    @functools.cache
    def ids_of(key: str) -> list[str]:
        return sorted(task_id for task_id, _ in members(key, job.tasks[key]))

    for key, upstream_version, seed in entry_seeds(job, context.secret_revisions):
        if only is not None and key not in only:
            continue
        task = job.tasks[key]
        upstream_ids = [task_id for name in sorted(_named_dependencies(task)) for task_id in ids_of(name)]
        limit = _MAX_DEPENDENCY_TEXT if task.sweep is None else _MAX_DEPENDENCY_TEXT_IN_A_SWEEP
        gates, awaited_ids = _gates(key, upstream_ids, upstream_version, limit, idle_body(task, job, context))
        yield _GatedEntry(key, seed, gates, awaited_ids)


def idle_body(task: TaskSpec, job: JobSpec, context: JobContext) -> Body:
    """Returns a task that does nothing. On a container pool even that needs an image, so it borrows `task`'s."""
    image = None
    if task.image:
        # The image may have a sweep's parameters in it. Only the values are needed, so any key will do.
        _, first_values = next(members("", task))
        image = Template.parse(task.image).render(first_values)
    return compact({**context.host.own_task("exit 0", image), "exitConditions": exit_conditions(rules=(), job=job)})


def _named_dependencies(task: TaskSpec) -> set[str]:
    return {dependency for dependency in task.depends_on if isinstance(dependency, str)}


def _range_dependencies(task: TaskSpec) -> list[IdRangeSpec]:
    return [dependency for dependency in task.depends_on if isinstance(dependency, IdRangeSpec)]


def _dependencies(task: TaskSpec, awaited_ids: list[str]) -> Body:
    ranges = [{"start": id_range.start, "end": id_range.to} for id_range in _range_dependencies(task)]
    return compact({"dependsOn": compact({"taskIds": awaited_ids, "taskIdRanges": ranges})})


def _version(seed: str, task_id: str, values: Mapping[str, str]) -> str:
    text = "\0".join([seed, task_id, *values.keys(), *values.values()])
    return hashlib.sha256(text.encode()).hexdigest()[:_VERSION_LENGTH]


def _seed(task: TaskSpec, job: JobSpec, secret_revisions: Mapping[str, int], upstream_version: str) -> str:
    """Returns an entry's seed, which hashes its config, secrets' revisions, local files and upstream tasks.

    It hashes the config and not the request, so that a later release may render a task otherwise and rerun nothing.
    """
    # A sweep's values go into each task's own version, and `upstream_version` stands for the dependencies.
    left_out = {"sweep", "depends_on", *task.inert_fields}
    settings = task.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=left_out)
    secrets = {name: secret_revisions.get(name, 0) for name in secrets_in(task.env)}
    files = [source.local.digest for source in task.all_inputs if source.local]
    parts: list[object] = [settings, secrets, files, upstream_version]
    # Only a job with `python` has this part, since even an empty one would change the versions of every other job.
    if job.python:
        parts.append(job.python.identity)
    return digest(parts, _VERSION_LENGTH)


def _setting_suffix(task: TaskSpec, job: JobSpec, context: JobContext) -> str:
    """Returns a dot and the hash for `Mark.setting`, or "" if the task takes nothing from its pool and job."""
    host = context.host
    logs = task.logs or job.logs
    setting: Body = {"retention": job.retention}
    uses_storage = task.outputs or logs or job.python or any(not source.url for source in task.all_inputs)
    if uses_storage:
        # `host.identity` is empty if the stack makes the pool's identity. `places` then has that identity's id.
        setting["identity"] = host.identity or context.places.get(str(Late("identity")))
    if logs:
        setting["logs"] = logs.model_dump(mode="json", exclude_defaults=True)
    if host.windows:
        setting["windows"] = True
    if host.runs_cmd_script(task):
        setting["cmdScript"] = True
    if task.image:
        setting["docker"] = host.container_options
    elif task.image == "":
        # An empty `image` runs no container, but released versions have it in the hash.
        setting["docker"] = ""
    if task.apptainer:
        setting["apptainer"] = list(host.apptainer_options)
    if task.mpi and task.mpi.nodes == "pool":
        setting["nodes"] = host.nodes
    setting = compact(setting)
    return f".{digest(setting, 6)}" if setting else ""


def _gates(key: str, ids: list[str], upstream_version: str, limit: int, idle: Body) -> tuple[list[Body], list[str]]:
    """Shortens a list of ids to wait for until it fits `limit`, and returns the gates and the shortened list.

    A gate is a task that does nothing, and waits for a part of the ids. If the gates' own ids are still too many, they
    get gates in their turn.
    """
    gates: list[Body] = []
    while sum(map(_text_length, ids)) > limit:
        # Batch remembers for good that an id has succeeded, so changed upstream tasks need gates with new ids.
        stem = f"{GATE_PREFIX}{digest([key, upstream_version], 10)}"
        display_name = f"dependencies of {key} [batchyard {digest([upstream_version, idle], _VERSION_LENGTH)}]"
        gate_ids = []
        for part in _parts_that_fit(ids):
            gate_id = f"{stem}-{len(gates)}"
            gates.append({"id": gate_id, "displayName": display_name, **idle, "dependsOn": {"taskIds": part}})
            gate_ids.append(gate_id)
        ids = gate_ids
    return gates, ids


def _parts_that_fit(ids: Iterable[str]) -> Iterator[list[str]]:
    """Splits ids into lists that are each short enough for one task's dependencies."""
    part: list[str] = []
    length = 0
    for task_id in ids:
        if length + _text_length(task_id) > _MAX_DEPENDENCY_TEXT:
            yield part
            part = []
            length = 0
        part.append(task_id)
        length += _text_length(task_id)
    yield part


def _text_length(task_id: str) -> int:
    """Returns the room that an id takes in a list of dependencies, with its separator."""
    return len(task_id) + 1
