"""Draws all of `batchyard doctor`'s conclusions.

Nothing here calls Azure. A `Target` says what the stack needs, a `Survey` holds Azure's answers, and each `judge_…`
function compares the two. An answer that Azure refused to give is an `Unread`.
"""

from collections.abc import Iterator, Sequence

from batchyard.checks.doctor import locks, offerings, region, slurm_machines, subscription, user_subscription
from batchyard.checks.doctor.diagnosis import Diagnosis, Status
from batchyard.findings import Finding
from batchyard.plan.survey import Survey, Target

AZURE_CHECKS = "Roles, providers, the region, sizes, images and quotas"
"""This sums up what `judge_survey` checks, for a message."""


def judge_config(file_name: str, findings: Sequence[Finding]) -> Iterator[Diagnosis]:
    # `check` only warns of a secret that is not set. A deploy fails on it, unless an ESC environment supplies it.
    # `check` does not read such an environment, and says so in a finding.
    imports_environment = any(finding.rule == "not-checked" and finding.path == "environment" for finding in findings)
    for finding in findings:
        status: Status = finding.severity
        if finding.rule == "secret-not-set" and not imports_environment:
            status = "error"
        yield Diagnosis("config", status, f"{finding.path}: {finding.message} [{finding.rule}]", finding.fix)
    if any(finding.severity == "error" for finding in findings):
        message = "A part of the config that has an error may be left out of the checks that follow."
        yield Diagnosis("config", "unknown", message, "Correct the config, and run this again.")
    if not findings:
        yield Diagnosis("config", "ok", f"{file_name} passes `batchyard check`.")


def not_asked(reason: str) -> Diagnosis:
    """Returns the one diagnosis that stands for every check of Azure, when none of them could be made."""
    return Diagnosis("azure", "unknown", f"{AZURE_CHECKS} were not checked, since {reason}.")


def judge_survey(target: Target, survey: Survey, sign_in_method: str) -> Iterator[Diagnosis]:
    yield subscription.judge_sign_in(target, survey, sign_in_method)
    # If Azure could not be asked about the subscription, the survey ended there and has no other answers. Any
    # survey that went on has an entry for each scope in `permissions`, even if that entry is an `Unread`.
    if not survey.permissions:
        yield not_asked("the subscription cannot be read")
        return
    yield from subscription.judge_roles(target, survey)
    yield from user_subscription.judge_batch_role(target, survey)
    yield from subscription.judge_providers(target, survey)
    yield from locks.judge_locks(target, survey)
    yield from region.judge_region(target, survey)
    yield from offerings.judge_account(target, survey)
    yield from offerings.judge_sizes(target, survey)
    yield from offerings.judge_images(target, survey)
    yield from user_subscription.judge_terms(survey)
    yield from offerings.judge_cores(target, survey)
    yield from slurm_machines.judge_slurm_machines(target, survey)
