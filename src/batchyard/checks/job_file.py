"""Checks a job file, by itself and against the stacks that have its pool. Its secrets are left to the submission."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from batchyard.checks import check_jobs, without_ignored
from batchyard.checks.job_access import missing_access
from batchyard.checks.raw_config import RawConfig
from batchyard.findings import ConfigError, Finding
from batchyard.plan.slurm.cluster import sized_pools
from batchyard.spec import JobSpec, PoolSpec, StackSpec
from batchyard.spec.base import EVERY_NAME, Source, suggest
from batchyard.spec.parse import parse_model, show
from batchyard.stackfile.job_file import read_job_document, read_yaml
from batchyard.stackfile.pulumi_yaml import Entry, YamlProblem
from batchyard.stackfile.stack_file import NAMESPACE, Setting, StackFile

_JOB_ID = "job"
"""The rules check a stack, so the file's job is put into an otherwise empty one under this id."""
_JOB_PATH = f"jobs.{_JOB_ID}."
_JOB_KEYS = {field.alias or name for name, field in JobSpec.model_fields.items()}


class Target(NamedTuple):
    """A stack to which the job could be submitted, with its stack file."""

    file: Path
    spec: StackSpec


def is_job_file(file: Path) -> bool:
    """Tells a job file from a stack file by its top-level keys."""
    try:
        keys = read_job_document(file).children.keys()
    except YamlProblem:
        return False
    return "config" not in keys and not _JOB_KEYS.isdisjoint(keys)


def job_files_of(source: StackFile) -> set[Path]:
    """Returns the files from which a stack declares jobs."""
    jobs = RawConfig(source.values, source.encrypted, source.project, source).sections.get("jobs")
    if not isinstance(jobs, dict):
        return set()
    names = [job["file"] for job in jobs.values() if isinstance(job, dict) and "file" in job]
    # The config has not been validated, and `resolve` raises for a name with a NUL character.
    return {(source.root / str(name)).resolve() for name in names if "\0" not in str(name)}


def check_job_file(file: Path, root: Path, ignored: Collection[str], targets: Sequence[Target] = ()) -> list[Finding]:
    """Returns the file's findings, each with its line and with a path that starts at the file's own keys.

    :param root: The paths of the job's local files start at this folder.
    :param ignored: The findings of these rules are left out.
    """
    findings = without_ignored(_findings(file, root, targets), ignored)
    stack = _stack_around(file, root)
    placed = [stack.placed(finding) for finding in findings]
    return [dataclasses.replace(finding, path=finding.path.removeprefix(_JOB_PATH)) for finding in placed]


def _findings(file: Path, root: Path, targets: Sequence[Target]) -> list[Finding]:
    # A key without a value counts as absent, so an empty `pool:` names no pool.
    values = {key: value for key, value in read_yaml(file).items() if value is not None}
    # The file is parsed without a stack, so it may refer to any pool, container or secret.
    names = dict.fromkeys(("pools", "storage.containers", "secrets"), EVERY_NAME)
    try:
        # The file need not name a pool, since that may come from `--pool` or from the stack.
        job = parse_model(JobSpec, {"pool": "any", **values}, file, Source(names, root))
    except ConfigError as error:
        return [_in_the_job(finding) for finding in error.findings]
    # Where the pool's settings are not known, the job is checked without it, and the rules that need it find nothing.
    # That is so if the file names no pool, or one with `existing`, or one that no stack has.
    if "pool" not in values:
        return _check(job, {})
    hosts = [target for target in targets if job.pool in target.spec.pools]
    if not hosts and any(job.pool in target.spec.existing_pools for target in targets):
        return _check(job, {})
    if not hosts:
        return _check(job, {}) + _unknown_pool(job, targets)

    files_by_finding: dict[Finding, list[str]] = {}
    for host in hosts:
        pool = sized_pools(host.spec)[job.pool]
        missing = missing_access(job, pool.job_access, has_auto_storage=host.spec.account.auto_storage)
        findings = _check(job, {job.pool: pool}) + [_in_the_job(each) for each in missing]
        for finding in findings:
            files_by_finding.setdefault(finding, []).append(host.file.name)
    # A finding that holds for every stack with the pool need not name any.
    return [
        finding if len(files) >= len(hosts) else naming_stacks(finding, files)
        for finding, files in files_by_finding.items()
    ]


def naming_stacks(finding: Finding, file_names: Sequence[str]) -> Finding:
    """Returns the finding with the names of the stack files that it holds for added to its message."""
    return dataclasses.replace(finding, message=f"{finding.message} (With {', '.join(file_names)}.)")


def _check(job: JobSpec, pools: Mapping[str, PoolSpec]) -> list[Finding]:
    return check_jobs(StackSpec.model_construct(pools=dict(pools), jobs={_JOB_ID: job}))


def _unknown_pool(job: JobSpec, targets: Sequence[Target]) -> list[Finding]:
    """Reports that no stack has the job's pool.

    This is only a warning, since a submission may name another pool or another account. If the stacks have no pools at
    all, or none were given, there was nothing to check against and nothing is reported.
    """
    pools = {name for target in targets for name in target.spec.pools}
    if not pools:
        return []
    message = "No stack file has a valid pool of this name, so the job was not checked against one."
    return [Finding("not-checked", f"{_JOB_PATH}pool", message, suggest(job.pool, pools), show(job.pool), "warning")]


def _in_the_job(finding: Finding) -> Finding:
    return dataclasses.replace(finding, path=_JOB_PATH + finding.path)


def _stack_around(file: Path, root: Path) -> RawConfig:
    """Returns a config whose only job is this file's text, so that it can give each finding its line."""
    jobs = Entry({_JOB_ID: read_job_document(file)}, line=1, keys={_JOB_ID: Entry(_JOB_ID, line=1)})
    source = StackFile(file, root, settings={f"{NAMESPACE}jobs": Setting(file, line=1, entry=jobs)})
    return RawConfig(values={}, encrypted=(), project="", source=source)
