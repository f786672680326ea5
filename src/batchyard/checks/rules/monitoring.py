"""Rules for the alerts and the budget."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from batchyard.checks.rules.rule import Problem, Rule
from batchyard.findings import Finding
from batchyard.plan.monitoring.budget import other_group
from batchyard.plan.pool.tags import pool_tags
from batchyard.spec import StackSpec
from batchyard.spec.base import suggest

_BUDGET = "cost.budget"
EMAIL_NOTE = (
    "monitoring.notify.emails: Azure mails a passcode to an address that is new to your tenant. Enter it within 30 "
    "minutes of the deploy, or that address gets no alert."
)
"""Every stack with an address gets this note, because batchyard cannot tell whether the passcode was entered.

The deploy succeeds either way, and the API version that azure-native sends does not show who is verified.
"""


def email_notes(spec: StackSpec) -> Iterator[str]:
    if spec.monitoring and spec.monitoring.notify.emails:
        yield EMAIL_NOTE


def webhook_findings(spec: StackSpec, secrets: Mapping[str, Any]) -> Iterator[Finding]:
    """Checks the value of the webhook's secret, which only a Pulumi program can read."""
    webhook = spec.monitoring.notify.webhook if spec.monitoring else None
    if webhook is None or webhook.secret not in secrets:
        return
    if not re.fullmatch(r"(?i)https://[^\s/?#]+\S*", str(secrets[webhook.secret]).strip()):
        fix = f"Run: pulumi config set --secret --path batchyard:secrets.{webhook.secret}"
        yield Finding("invalid-value", "monitoring.notify.webhook", "This secret does not hold an HTTPS URL.", fix)


def _workspace_conflicts(spec: StackSpec) -> Iterator[Problem]:
    monitoring = spec.monitoring
    if monitoring is None:
        return
    diagnostics = spec.account.diagnostics
    if diagnostics:
        message = "The alerts read the workspace of account.diagnostics, so this has no effect."
        if monitoring.workspace_id and monitoring.workspace_id.lower() != diagnostics.workspace_id.lower():
            yield Problem("monitoring.workspaceId", None, message, "Remove it.")
        if "daily_cap_gib" in monitoring.model_fields_set:
            yield Problem("monitoring.dailyCapGiB", None, message, "Remove it, and set the cap on that workspace.")


def _no_events(spec: StackSpec) -> Iterator[Problem]:
    account = spec.account
    if spec.monitoring and not spec.monitoring.send_logs and not (account.existing or account.diagnostics):
        message = "The stack makes the account, and nothing in it sends the events that the alerts read."
        yield Problem("monitoring.sendLogs", False, message, "Remove it, unless an Azure Policy sends them.")


def _shared_account(spec: StackSpec) -> Iterator[Problem]:
    if spec.monitoring and spec.monitoring.alerts.enabled and spec.account.existing:
        message = "Azure counts nodes for a whole account, so the alerts also fire for other people's pools in it."
        yield Problem("monitoring", None, message, "If that is what you want, add this rule to checks.ignore.")


def _nobody_to_tell(spec: StackSpec) -> Iterator[Problem]:
    if spec.cost.budget and spec.monitoring is None:
        fix = (
            "Add monitoring.notify. For the budget alone, also set monitoring.alerts and monitoring.workbook to false."
        )
        yield Problem(_BUDGET, None, "A budget only sends warnings, and this one has nobody to tell.", fix)


def _unknown_tag(spec: StackSpec) -> Iterator[Problem]:
    tag = spec.cost.budget.tag if spec.cost.budget else None
    if tag and tag not in spec.tags:
        fix = "Declare it under tags, with a value that only this stack has."
        if spec.tags:
            fix = f"{suggest(tag, spec.tags)} Or declare it under tags."
        yield Problem(f"{_BUDGET}.tag", tag, "tags has no such entry.", fix)


def _misses_nodes(spec: StackSpec) -> Iterator[Problem]:
    """Finds a budget that would not count what the stack's nodes cost."""
    budget = spec.cost.budget
    if budget is None:
        return
    if spec.account.is_user_subscription:
        message = "In user-subscription mode, nodes are billed in resource groups that Batch makes."
        yield Problem(_BUDGET, None, message, "Remove it, and make a budget for the subscription in the Azure portal.")
    tag = budget.tag
    # `_unknown_tag` reports a tag that the stack lacks.
    if tag is None or tag not in spec.tags:
        return
    if spec.account.existing:
        message = "Nodes are billed under the tags of their Batch account, which this stack does not set."
        fix = "Remove it. If the account has the same tag and value, add this rule to checks.ignore."
        yield Problem(f"{_BUDGET}.tag", tag, message, fix)
    for name, pool in spec.pools.items():
        tags = {key.lower(): value for key, value in pool_tags(spec.tags, pool.tags).items()}
        if tags[tag.lower()] != spec.tags[tag]:
            message = f"The budget counts by the stack's value of the tag {tag}, and this pool has another."
            yield Problem(f"pools.{name}.tags", None, message, "Give the pool's tag another name.")


def _counts_others(spec: StackSpec) -> Iterator[Problem]:
    """Finds a budget that would also count other people's resources. One with a tag counts only those that have it."""
    budget = spec.cost.budget
    if budget is None or budget.tag:
        return
    if spec.account.existing:
        # This is None if the account is in the stack's own group.
        accounts_group = other_group(spec.resource_group, spec.account)
        message = (
            f"Nodes are billed in the account's group, so the budget counts all of {accounts_group or 'that group'}."
        )
        yield Problem(_BUDGET, None, message, "Allow for that in the amount, and add this rule to checks.ignore.")
    elif spec.resource_group.existing:
        message = f"The budget counts everything in {spec.resource_group.existing}, whoever made it."
        yield Problem(_BUDGET, None, message, "Give the stack a tag of its own, and name it in cost.budget.tag.")


RULES = (
    Rule("conflicting-keys", _workspace_conflicts),
    Rule("alerts-without-events", _no_events, needs=("account",)),
    Rule("alerts-on-shared-account", _shared_account),
    Rule("missing-key", _nobody_to_tell, needs=("monitoring",)),
    Rule("unknown-reference", _unknown_tag, needs=("tags",)),
    Rule("budget-misses-nodes", _misses_nodes),
    Rule("budget-counts-others", _counts_others, needs=("resourceGroup",)),
)
