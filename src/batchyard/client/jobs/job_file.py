"""Reads a job file, which holds one job as it would stand under `batchyard:jobs` in a stack's config."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from batchyard.client.errors import InvalidArgument
from batchyard.client.workspace import Workspace
from batchyard.errors import BatchyardError
from batchyard.spec import JobSpec
from batchyard.spec.base import EVERY_NAME, Source
from batchyard.spec.parse import parse_model
from batchyard.stackfile.job_file import read_yaml
from batchyard.stackfile.stack_file import find_project_root

_JOB_ID = re.compile("[A-Za-z0-9_-]{1,64}")
_ANY_POOL = Source({"pools": EVERY_NAME}, Path())
"""With this source, the parser accepts any pool's name. The pool is checked later, against what is deployed."""


@dataclass(frozen=True)
class JobDefinition:
    """All that a submission needs to know of a job, wherever the job was written down."""

    id: str
    spec: JobSpec
    root: Path
    """The paths of the job's local files start at this folder."""
    origin: str
    """A report of the job's problems calls it by this name."""


def read_job_file(file: Path, pool: str | None, labels: Sequence[str]) -> dict[str, Any]:
    """Returns the job's keys, with `pool` in place of the file's own and the labels, each NAME=VALUE, added."""
    try:
        document = read_yaml(file)
    except ValueError as error:
        raise BatchyardError(f"Cannot read {file}: {error}") from None
    is_stack_file = isinstance(document, dict) and "config" in document
    if is_stack_file or not isinstance(document, dict):
        raise BatchyardError(f"{file} does not hold a job. Put the job's keys, such as `pool` and `tasks`, at its top.")
    return as_submitted(document, pool, labels)


def as_submitted(document: Mapping[str, Any], pool: str | None, labels: Sequence[str]) -> dict[str, Any]:
    """Applies the defaults and the options of a submission to a job's keys."""
    added_labels = _parse_labels(labels)

    # No deploy ever removes a submitted job, so by default it ends with its tasks and frees its place in the quota.
    content: dict[str, Any] = {"autoComplete": bool(document.get("tasks"))}
    # A key without a value counts as left out, so that an empty `autoComplete:` keeps the default.
    for key, value in document.items():
        if value is not None:
            content[key] = value
    own_labels = content.get("labels", {})
    # Labels that are not a map are left for the parser to report.
    if added_labels and isinstance(own_labels, dict):
        content["labels"] = own_labels | added_labels
    if pool:
        content["pool"] = pool
    return content


def _parse_labels(labels: Sequence[str]) -> dict[str, str]:
    parsed = {}
    for label in labels:
        name, equals_sign, value = label.partition("=")
        if not equals_sign:
            raise InvalidArgument("Write it as NAME=VALUE.", "labels")
        parsed[name] = value
    return parsed


def parse_job(workspace: Workspace, job_id: str, content: dict[str, Any], file: Path) -> JobDefinition:
    """Checks what `read_job_file` returned against the model of a job, and against the stack's secrets."""
    _require_valid_id(job_id)
    # Paths start at Pulumi.yaml, so that a file means the same whether it is submitted or named in a stack.
    root = find_project_root(file.resolve().parent) or file.parent
    # The pool and the containers are checked later, against what is deployed.
    known_names = {"pools": EVERY_NAME, "storage.containers": EVERY_NAME, "secrets": list(workspace.secrets)}
    spec = parse_model(JobSpec, content, file, Source(known_names, root))
    return JobDefinition(job_id, spec, root, str(file))


def define_job(
    workspace: Workspace, job_id: str, spec: JobSpec, pool: str | None, labels: Sequence[str]
) -> JobDefinition:
    """Treats a model that was built in Python as a job file would be. Its paths start at the working directory."""
    _require_valid_id(job_id)
    unknown = sorted(spec.secret_names - workspace.secrets.keys())
    if unknown:
        raise BatchyardError(f"The job {job_id} needs the secret {unknown[0]}, which the stack's config does not give.")
    origin = f"the job {job_id}"
    # `model_copy` checks nothing, so the pool and the labels are first parsed as a job of their own.
    options = parse_model(
        JobSpec, {"pool": pool or spec.pool, "labels": _parse_labels(labels)}, Path(origin), _ANY_POOL
    )
    changes: dict[str, object] = {"pool": options.pool, "labels": spec.labels | options.labels}
    # This is the same default as `as_submitted` gives a job file.
    if "auto_complete" not in spec.model_fields_set:
        changes["auto_complete"] = bool(spec.tasks)
    return JobDefinition(job_id, spec.model_copy(update=changes), Path.cwd(), origin)


def _require_valid_id(job_id: str) -> None:
    if not _JOB_ID.fullmatch(job_id):
        raise InvalidArgument(f"{job_id} is not 1 to 64 letters, digits, - and _. Give another.", "job_id")
