"""Finds a project's stack files, and checks them and job files without Pulumi or Azure."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from batchyard.checks.catalogue import CATALOGUE
from batchyard.checks.job_file import Target, check_job_file, is_job_file, job_files_of, naming_stacks
from batchyard.checks.offline import Checked, check_file
from batchyard.checks.raw_config import RawConfig
from batchyard.checks.rules.monitoring import email_notes
from batchyard.checks.rules.time_zones import time_zone_notes
from batchyard.client.errors import InvalidArgument
from batchyard.findings import Finding
from batchyard.stackfile.pulumi_yaml import YamlProblem
from batchyard.stackfile.stack_file import StackFile, find_project_root


@dataclass(frozen=True)
class Review:
    """The files that were checked, and the problems that were found in them."""

    stack_files: Sequence[Path]
    job_files: Sequence[Path]
    findings: Sequence[Finding]
    notes: Sequence[str] = ()
    """Each note is something worth knowing about a stack that is not a problem."""


def project_stack_files() -> list[Path]:
    """Returns the stack files of the project around the working directory, without the copy that the sandbox makes."""
    project = find_project_root(Path.cwd()) or Path.cwd()
    files = _stack_files_in(project)
    if not files:
        raise InvalidArgument(f"There is no Pulumi.STACK.yaml in {project}. Give a stack file.")
    return files


def _stack_files_in(project: Path) -> list[Path]:
    return sorted(file for file in project.glob("Pulumi.*.y*ml") if file.name != "Pulumi.sandbox.yaml")


def stack_name_of(file: Path) -> str:
    return file.stem.removeprefix("Pulumi.")


def chosen_stack_file(stack: str | None) -> Path:
    """Returns the config file of the stack with this name.

    Pulumi is not asked for its selected stack. The default is PULUMI_STACK, or the only stack, or `dev`.
    """
    files = {stack_name_of(file): file for file in project_stack_files()}
    full_name = stack or os.environ.get("PULUMI_STACK", "")
    # A stack's full name is ORGANISATION/PROJECT/STACK, and its file is named after the last part.
    name = full_name.rpartition("/")[2]
    if not name:
        name = next(iter(files)) if len(files) == 1 else "dev"
    if name not in files:
        raise InvalidArgument(f"Choose one of: {', '.join(files)}.", "stack")
    return files[name]


def project_of(file: Path) -> Path:
    """Returns the folder of the project that a stack file belongs to."""
    return _possible_projects(file)[0]


def location_of(file: Path) -> str | None:
    """Returns the region that a stack file, or else its project or the environment, sets."""
    source = StackFile.read(file, project_of(file))
    return RawConfig(source.values, source.encrypted, source.project, source).location


def review_stack_files(files: Sequence[Path], today: date | None = None, ignored_rules: Sequence[str] = ()) -> Review:
    """Checks these stack files and job files, or else every stack file of the project.

    Stacks may share a file, such as a job's. A problem in it is reported once.

    :param today: The rules that depend on the date take this day for the real one. None of them is about a job file.
    """
    for rule in ignored_rules:
        if rule not in CATALOGUE or not CATALOGUE[rule].can_be_ignored:
            raise InvalidArgument(f"{rule} is not a rule that can be ignored.", "ignored_rules")
    files = files or project_stack_files()
    job_files = [file for file in files if is_job_file(file)]
    stack_files = [file for file in files if file not in job_files]
    checked = {file: check_stack_file(file, today, ignored_rules) for file in stack_files}
    findings = _stack_findings(checked)
    for file in job_files:
        findings += _job_findings(file, stack_files, ignored_rules)
    notes = [note for each in checked.values() for note in (*time_zone_notes(each.spec), *email_notes(each.spec))]
    return Review(stack_files, job_files, list(dict.fromkeys(findings)), list(dict.fromkeys(notes)))


def _job_findings(file: Path, given_stack_files: Sequence[Path], ignored_rules: Sequence[str]) -> list[Finding]:
    """Checks a job file as part of the stacks that declare it, or else as it would be submitted to any of the stacks.

    A stack that declares the job assigns the roles that it needs, and may override its keys. So that stack is checked,
    and only the findings that lie in the job file are kept.
    """
    project = find_project_root(file.resolve().parent)
    stack_files = given_stack_files or _stack_files_in(project or find_project_root(Path.cwd()) or Path.cwd())
    declaring = [stack_file for stack_file in stack_files if _declares(stack_file, file)]
    if declaring:
        findings = _stack_findings({each: check_stack_file(each, ignored_rules=ignored_rules) for each in declaring})
        return [finding for finding in findings if finding.file and Path(finding.file).resolve() == file.resolve()]
    targets = [Target(stack_file, check_stack_file(stack_file).spec) for stack_file in stack_files]
    return check_job_file(file, project or file.parent, ignored_rules, targets)


def _declares(stack_file: Path, job_file: Path) -> bool:
    """Tells whether one of the stack's jobs comes from this job file. A stack file that cannot be read has none."""
    try:
        sources = [StackFile.read(stack_file, root) for root in _possible_projects(stack_file)]
    except YamlProblem:
        return False
    return any(job_file.resolve() in job_files_of(source) for source in sources)


def _stack_findings(files: Mapping[Path, Checked]) -> list[Finding]:
    """Returns each finding of the stack files once. A finding that only some of them have says which those are."""
    files_by_finding: dict[Finding, list[Path]] = {}
    for file, checked in files.items():
        for finding in checked.findings:
            files_by_finding.setdefault(finding, []).append(file)

    findings = []
    for finding, affected_files in files_by_finding.items():
        if len(affected_files) < len(files):
            findings.append(_naming_its_stacks(finding, affected_files))
        else:
            findings.append(finding)
    return findings


def _naming_its_stacks(finding: Finding, stack_files: Sequence[Path]) -> Finding:
    """Adds the names of the affected stacks to a finding, unless it is in one of those stack files itself."""
    if any(finding.file == os.path.relpath(file) for file in stack_files):
        return finding
    return naming_stacks(finding, [file.name for file in stack_files])


def check_stack_file(
    file: Path, today: date | None = None, ignored_rules: Sequence[str] = (), *, shows_unread: bool = False
) -> Checked:
    """Parses and checks one stack file.

    Its paths start at its project. If several projects are possible, the one that lacks the fewest files wins.

    :param shows_unread: The warnings about parts that could not be checked are returned even if the config ignores
        their rule, `not-checked`.
    """
    results = []
    for root in _possible_projects(file):
        result = check_file(file, root, today, ignored_rules, shows_unread=shows_unread)
        if _count_missing_files(result) == 0:
            return result
        results.append(result)
    return min(results, key=_count_missing_files)


def _possible_projects(file: Path) -> list[Path]:
    """Returns the folders at which a stack file's paths may start, with the likeliest first.

    A file that does not lie beside a Pulumi.yaml may be an example, or a draft for the current project.
    """
    folder = file.absolute().parent
    enclosing_project = find_project_root(folder)
    if enclosing_project == folder:
        return [folder]
    candidates = [enclosing_project, folder, find_project_root(Path.cwd())]
    return [candidate for candidate in dict.fromkeys(candidates) if candidate is not None]


def _count_missing_files(result: Checked) -> int:
    return len([finding for finding in result.findings if finding.rule == "missing-file"])
