"""Reads a stack file for a command whose answer is right only if it knows all that the stack declares."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from batchyard.checks.job_file import is_job_file
from batchyard.client.project.stack_files import check_stack_file, location_of, project_of
from batchyard.errors import BatchyardError
from batchyard.findings import ConfigError
from batchyard.spec import StackSpec

_NOT_ABOUT_THE_CONFIG = ("cost-limit", "cost-unknown", "placeholder-id", "quota")
"""These rules say that a config cannot be deployed yet, though it describes its resources soundly. Its owner may well
want their cost or their destinations while waiting for a budget, a quota or a real id."""


@dataclass(frozen=True)
class Stack:
    """What a stack file declares, and where."""

    spec: StackSpec
    location: str
    project: Path
    unread_paths: tuple[str, ...]
    """Only Pulumi can read these parts of the config, so the spec may lack something."""


def read_whole_stack(file: Path, subject: str, also_tolerated: Collection[str] = ()) -> Stack:
    """Reads a stack file. One with an error is refused, since its spec may lack the faulty part, or misdescribe it.

    :param subject: What the caller works out, in the plural, for the errors: "prices" or "destinations".
    :param also_tolerated: Further rules whose errors do not make the caller's answer wrong.
    """
    if is_job_file(file):
        raise BatchyardError(f"{file} is a job file, and only a stack has {subject}. Give a stack file.")
    spec, findings = check_stack_file(file, shows_unread=True)
    tolerated = {*_NOT_ABOUT_THE_CONFIG, *also_tolerated}
    errors = [finding for finding in findings if finding.severity == "error" and finding.rule not in tolerated]
    if errors:
        raise ConfigError(errors)
    location = location_of(file)
    if not location:
        raise BatchyardError(f"{file} sets no region, and {subject} depend on it. Set azure-native:location.")
    unread_paths = tuple(finding.path for finding in findings if finding.rule == "not-checked")
    return Stack(spec, location, project_of(file), unread_paths)
