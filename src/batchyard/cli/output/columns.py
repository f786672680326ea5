"""The columns of each listing.

`column(key, title, brief)` shows one key of a row, and `Column(title, value, brief)` works its value out from the row.
`brief` shortens a value for a terminal, while a pipe gets all of it. A narrow terminal drops the optional columns.
The listings that are named `_IN_BRIEF` are those of `batchyard status`.
"""

import json
from collections.abc import Mapping

from rich.filesize import decimal

from batchyard.cli.output.tables import Column, View, column
from batchyard.cli.output.terminal import age, ago, listed, rough_duration
from batchyard.client.nodes import short_node_id
from batchyard.dataplane.jobs.tasks import TaskCounts


def _target(pool: View) -> str:
    if pool["targetSpot"]:
        return f"{pool['targetDedicated']} + {pool['targetSpot']} Spot"
    return str(pool["targetDedicated"])


def _nodes_by_state(pool: View) -> str:
    counts = [f"{count} {state}" for state, count in sorted(pool["nodes"].items())]
    return ", ".join(counts) or "none"


def _last_autoscale_time(pool: View) -> object:
    last_run = pool["lastAutoscaleRun"] or {}
    return last_run.get("time")


def _task_counts(job: View) -> str:
    if job["kind"] == "schedule":
        return "a schedule"
    tasks = job["tasks"]
    return str(TaskCounts(tasks["queued"], tasks["running"], tasks["succeeded"], tasks["failed"]))


def _labels(job: View) -> str:
    return ",".join(f"{name}={value}" for name, value in job["labels"].items())


def _error_code(failure: str) -> str:
    """Returns the code with which the description of a task's failure starts."""
    return failure.partition(":")[0]


_POOL_NAME = column("name", "pool")
_POOL_SIZE = column("vmSize", "size", lambda size: size.removeprefix("Standard_"))
_POOL_CONDITION = (
    column("state"),
    Column("nodes", _nodes_by_state, wraps=True),
    Column("target", _target),
    Column("autoscaled", _last_autoscale_time, ago),
)
POOLS_IN_BRIEF = (_POOL_NAME, _POOL_SIZE, *_POOL_CONDITION)
POOLS = (
    _POOL_NAME,
    _POOL_SIZE,
    column("id", is_optional=True),
    *_POOL_CONDITION,
    Column("errors", lambda pool: "; ".join(pool["errors"]), wraps=True),
)
REPAIRS = (
    _POOL_NAME,
    _POOL_SIZE,
    column("nodes", wraps=True),
    Column("done", lambda repair: ", ".join(repair["actions"]) or "nothing", wraps=True),
)

NODES = (
    column("index", "#"),
    column("id", "node", short_node_id),
    column("state"),
    column("since", brief=ago, is_optional=True),
    Column("kind", lambda node: "spot" if node["spot"] else "dedicated", is_optional=True),
    column("address", is_optional=True),
    column("runningTasks", "tasks"),
    column("error", wraps=True),
    # Scripts read a pipe's columns by position, so new ones go last.
    column("allocated", "age", age),
    column("imageVersion", "image"),
)
ENDPOINTS = (
    column("name", "endpoint"),
    column("protocol"),
    column("address"),
    column("port"),
    column("nodePort", "node port"),
)

JOB_ID = column("id", "job")
JOB_STATE = Column("state", lambda job: "stranded" if job["stranded"] else job["state"])
JOB_POOL = column("pool")
JOB_TASKS = Column("tasks", _task_counts, wraps=True)
JOBS_IN_BRIEF = (JOB_ID, JOB_STATE, JOB_POOL, JOB_TASKS)
JOBS = (*JOBS_IN_BRIEF, column("created", brief=ago, is_optional=True), Column("labels", _labels, wraps=True))

TASKS = (
    column("id", "task"),
    column("state"),
    column("exitCode", "exit"),
    column("node", brief=short_node_id, is_optional=True),
    column("seconds", "duration", rough_duration),
    column("failure", brief=_error_code, wraps=True),
)
FAILURES = (
    column("count"),
    column("cause", wraps=True),
    Column("tasks", lambda failure: ",".join(failure["tasks"]), lambda ids: listed(ids.split(",")), wraps=True),
)
FILES = (column("name", wraps=True), column("size", brief=decimal), column("modified", brief=ago, is_optional=True))
QUOTAS = (column("name", "quota"), column("used"), column("limit"), column("free"))

SLURM_POOLS = (column("pool"), column("state"), column("nodes"), column("target"), column("errors", wraps=True))
SLURM_NODES = (
    column("name"),
    column("pool"),
    column("state"),
    column("address"),
    column("node", brief=short_node_id, is_optional=True),
    column("since", brief=ago),
)

OPENINGS = [
    column("destination"),
    column("port"),
    Column("why", lambda opening: ", ".join(opening["why"]), wraps=True),
    Column("needed by", lambda opening: ", ".join(opening["neededBy"]), wraps=True),
]
"""An opening is a destination and port that a firewall must let the nodes reach, as `batchyard firewall` lists them."""


def image_line(image: View) -> str:
    """Formats an image as a line of YAML to paste. A table would not do, since a cell that wraps cannot be pasted."""
    config = image["image"]
    if not isinstance(config, str):
        config = _yaml_map(config)
    notes = [f"end of life: {image['endOfLife'] or 'not announced'}"]
    if image["containers"]:
        notes.append("containers")
    if not image["verified"]:
        notes.append("unverified")
    return f"image: {config}  # {', '.join(notes)}"


def _yaml_map(values: Mapping[str, str]) -> str:
    """Writes a map on one line. A value that YAML might read as a number is quoted."""
    pairs = []
    for key, value in values.items():
        looks_like_a_number = value[0].isdigit()
        pairs.append(f"{key}: {json.dumps(value) if looks_like_a_number else value}")
    return "{" + ", ".join(pairs) + "}"
