"""A job's tasks as Batch request bodies, produced lazily and with dependencies first."""

import graphlib
import hashlib
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass

from batchyard.plan.names import digest
from batchyard.plan.sweep import members
from batchyard.plan.task_host import TaskHost
from batchyard.plan.template import Template
from batchyard.plan.wire import Body, compact, iso_duration, pairs
from batchyard.spec.job import JobSpec, TaskSpec

MAX_TASKS = 1_000_000
GATE_PREFIX = "batchyard-gate-"
# Batch allows 64,000 characters of ids in one task's dependencies.
_MAX_DEPENDENCY_TEXT = 60_000
_MARK = re.compile(r"\[batchyard ([0-9a-f]+)\]$")


@dataclass(frozen=True)
class _Finished:
    """How to depend on every task of a config entry."""

    ids: list[str]
    version: str


def version_of(task: Body) -> str | None:
    """The version of a task that batchyard added. It changes with the task's config, and with what it depends on."""
    mark = _MARK.search(task.get("displayName") or "")
    return mark[1] if mark else None


def dependency_order(job: JobSpec) -> list[str]:
    graph = {key: sorted(task.depends_on) for key, task in sorted(job.tasks.items())}
    return list(graphlib.TopologicalSorter(graph).static_order())


def plan_tasks(job: JobSpec, host: TaskHost) -> Iterator[Body]:
    awaited = {name for task in job.tasks.values() for name in task.depends_on}
    finished: dict[str, _Finished] = {}
    for key in dependency_order(job):
        task = job.tasks[key]
        upstream = [finished[name] for name in sorted(set(task.depends_on))]
        upstream_version = digest([entry.version for entry in upstream], 16)
        upstream_ids = [task_id for entry in upstream for task_id in entry.ids]
        # Each task of a sweep would repeat the whole list, so they share a gate sooner.
        limit = _MAX_DEPENDENCY_TEXT if task.sweep is None else 1000
        depends_on = yield from _gates(key, upstream_ids, upstream_version, limit, _idle_body(task, host))

        settings = task.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"sweep", "depends_on"})
        seed = digest([settings, upstream_version], 16)
        build, ids, versions = _body_builder(task, depends_on, host), [], 0
        for task_id, values in members(key, task):
            version = hashlib.sha256(f"{seed}{task_id}{''.join(values)}".encode()).hexdigest()[:16]
            yield {"id": task_id, "displayName": f"{key} [batchyard {version}]", **build(values)}
            if key in awaited:
                ids.append(task_id)
                versions ^= int(version, 16)
        finished[key] = _Finished(sorted(ids), f"{versions:x}")


def _gates(key: str, ids: list[str], version: str, limit: int, idle: Body) -> Generator[Body, None, list[str]]:
    """Yields do-nothing tasks that each wait for a share of `ids`, until what is left to wait for fits `limit`."""
    level = 0
    while sum(len(task_id) + 1 for task_id in ids) > limit:
        gates = []
        for index, share in enumerate(_shares(ids)):
            gates.append(f"{GATE_PREFIX}{digest(key, 10)}-{level}-{index}")
            yield {
                "id": gates[-1],
                "displayName": f"dependencies of {key} [batchyard {version}]",
                **idle,
                "dependsOn": {"taskIds": share},
            }
        ids, level = gates, level + 1
    return ids


def _shares(ids: Iterable[str]) -> Iterator[list[str]]:
    share: list[str] = []
    length = 0
    for task_id in ids:
        if length + len(task_id) + 1 > _MAX_DEPENDENCY_TEXT:
            yield share
            share, length = [], 0
        share.append(task_id)
        length += len(task_id) + 1
    yield share


def _idle_body(task: TaskSpec, host: TaskHost) -> Body:
    """On a container pool even a task that does nothing needs an image."""
    image = task.image and Template.parse(task.image).render(next(members("", task))[1])
    return {"commandLine": host.command_line("exit 0", in_container=bool(image)), **host.container(image)}


def _body_builder(task: TaskSpec, depends_on: list[str], host: TaskHost) -> Callable[[Mapping[str, str]], Body]:
    constraints = {"maxTaskRetryCount": task.retries, "maxWallClockTime": task.timeout and iso_duration(task.timeout)}
    shared = compact(
        {
            "constraints": compact(constraints),
            "requiredSlots": task.slots,
            "userIdentity": compact({"username": task.user}),
            "dependsOn": compact({"taskIds": depends_on}),
        }
    )
    env = {name: Template.parse(value) for name, value in task.env.items()}
    image = Template.parse(task.image) if task.image else None
    render = host.renderer(task.command, in_container=bool(image))

    def build(values: Mapping[str, str]) -> Body:
        command_line, variables = render(values)
        body = {"commandLine": command_line, **shared}
        if image:
            body.update(host.container(image.render(values)))
        if variables or env:
            body["environmentSettings"] = pairs({name: text.render(values) for name, text in env.items()} | variables)
        return body

    return build
