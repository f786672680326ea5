"""Numbers for the values of a job's secrets.

A task's version must change with the secrets that it uses. But anyone who can list the tasks can read the version, so
it holds no hash of a secret. Each value gets a number instead, which is called its *revision*. A value keeps its number
through failed updates, so that going back to it reruns nothing.
"""

from collections.abc import Iterator, Mapping
from typing import NotRequired, TypedDict

from batchyard.dataplane.jobs.job_marks import unrecorded_revisions
from batchyard.dataplane.jobs.managed_job import ManagedJob
from batchyard.dataplane.transport.client import path
from batchyard.dynamic.work_properties import JobProps
from batchyard.spec import JobSpec
from batchyard.spec.secret_refs import SecretRef

_UNKNOWN_VALUE = "(a value that an interrupted update used)"
"""This is stored in place of a value that is lost, so that its number stays taken and matches no real value."""


class NumberedSecrets(TypedDict):
    """These are the two properties in which a job's state remembers its secrets."""

    secrets: dict[str, str]
    """This has each secret's value under `NAME`, and the values that unfinished updates tried under `NAME@NUMBER`."""
    secretRevisions: NotRequired[dict[str, int]]
    """This has the number of the value under each `NAME`. A name that it lacks has the number 0."""


def secret_revisions(olds: NumberedSecrets, news: NumberedSecrets) -> tuple[dict[str, int], dict[str, str]]:
    """Returns the number of each secret's value of today, and the `secrets` to store if the update fails.

    The latter are the old ones, and each value that has been tried since under the key `NAME@NUMBER`.
    """
    tried = dict(olds.get("secrets", {}))
    revisions = {}
    for name, value in news.get("secrets", {}).items():
        numbers = _numbers_by_value(olds, name)
        if value in numbers:
            revisions[name] = numbers[value]
        else:
            revisions[name] = _highest(olds, name) + 1
            tried[f"{name}@{revisions[name]}"] = value
    return revisions, tried


def with_unrecorded_values(job: ManagedJob, spec: JobSpec, state: JobProps | None, news: JobProps) -> NumberedSecrets:
    """Returns the state's secrets, and those that a killed update numbered in the job's metadata alone.

    Another value must not get one of those numbers, or tasks that have the killed update's value would seem current.
    """
    olds: NumberedSecrets = state or {"secrets": {}}
    existing = job.find() if spec.secret_names else None
    if existing is None:
        return olds
    stamp = state.get("stamp") if state else None
    unrecorded = {
        name: number
        for name, number in unrecorded_revisions(existing, stamp).items()
        if name in spec.secret_names and number > _highest(olds, name)
    }
    if not unrecorded:
        return olds
    current = _secrets_that_are_current(job, spec, news["secrets"])
    tried = dict(olds.get("secrets", {}))
    for name, number in unrecorded.items():
        value = news["secrets"][name]
        # The killed update used today's value if the job holds it, and the state has no other number for it.
        was_todays_value = name in current and value not in _numbers_by_value(olds, name)
        tried[f"{name}@{number}"] = value if was_todays_value else _UNKNOWN_VALUE
    return {"secrets": tried, "secretRevisions": olds.get("secretRevisions", {})}


def _numbers_by_value(olds: NumberedSecrets, name: str) -> dict[str, int]:
    """Returns the revision number of every value that the state remembers for this secret."""
    return dict(_numbered_values(olds, name))


def _numbered_values(olds: NumberedSecrets, name: str) -> Iterator[tuple[str, int]]:
    """Yields each remembered value of this secret with its number. `_UNKNOWN_VALUE` may come with several."""
    secrets = olds.get("secrets", {})
    if name in secrets:
        yield secrets[name], int(olds.get("secretRevisions", {}).get(name, 0))
    for key, value in secrets.items():
        if key.startswith(f"{name}@"):
            yield value, int(key.partition("@")[2])


def _highest(olds: NumberedSecrets, name: str) -> int:
    """Returns the highest revision number. A secret's first value gets the number 0, so the highest of none is -1."""
    return max((number for _, number in _numbered_values(olds, name)), default=-1)


def _secrets_that_are_current(job: ManagedJob, spec: JobSpec, values: Mapping[str, str]) -> set[str]:
    """Returns the names of the secrets whose value of today is in one of the job's environment variables.

    The variables are read from Batch, since no hash of a secret is kept.
    """
    secret_by_variable = {}
    for env in spec.environments:
        for name, setting in env.items():
            if isinstance(setting, SecretRef):
                secret_by_variable[name, values[setting.secret]] = setting.secret
    return {secret_by_variable[variable] for variable in _variables_in(job) if variable in secret_by_variable}


def _variables_in(job: ManagedJob) -> Iterator[tuple[str, str]]:
    """Yields the name and value of every environment variable of the job and its tasks."""
    body = job.batch.get(path("jobs", job.id), "commonEnvironmentSettings,jobPreparationTask,jobReleaseTask")
    tasks = [
        body.get("jobPreparationTask") or {},
        body.get("jobReleaseTask") or {},
        *job.batch.list(path("jobs", job.id, "tasks"), select="environmentSettings"),
    ]
    environments = [body.get("commonEnvironmentSettings"), *(task.get("environmentSettings") for task in tasks)]
    for environment in environments:
        for variable in environment or []:
            yield variable["name"], variable.get("value")
