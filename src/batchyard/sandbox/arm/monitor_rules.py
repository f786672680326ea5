"""These are the rules by which Azure Monitor and Cost Management refuse a resource."""

import json
from collections.abc import Callable, Collection
from datetime import date

import isodate

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.world import Json, World

# The frequencies and windows that alerts may have, in minutes.
_METRIC_FREQUENCIES = (1, 5, 15, 30, 60)
_METRIC_WINDOWS = (1, 5, 15, 30, 60, 360, 720, 1440)
_LOG_FREQUENCIES = (1, 5, 10, 15, 30, 45, 60, 120, 180, 240, 300, 360, 1440)
_LOG_WINDOWS = (*_LOG_FREQUENCIES, 2880)

_LONGEST_SHORT_NAME = 12
_LONGEST_METRIC_DESCRIPTION = 2048
_LONGEST_LOG_DESCRIPTION = 4096
_LEAST_DAILY_GB = 0.023
_NO_DAILY_CAP = -1
_MOST_DIAGNOSTIC_SETTINGS = 5
_MOST_NOTIFICATIONS = 5
_HIGHEST_PERCENT = 1000


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ArmError("BadRequest", message)


def _check_action_group(world: World, resource_id: str, inputs: Json) -> None:
    _require(len(inputs["groupShortName"]) <= _LONGEST_SHORT_NAME, "The short name has more than 12 characters.")
    emails = inputs.get("emailReceivers", [])
    webhooks = inputs.get("webhookReceivers", [])
    names = [receiver["name"] for receiver in (*emails, *webhooks)]
    addresses = [receiver["emailAddress"].lower() for receiver in emails]
    _require(len(set(names)) == len(names), "Each receiver needs a name of its own.")
    _require(len(set(addresses)) == len(addresses), "An email address is listed twice.")
    for webhook in webhooks:
        _require(webhook["serviceUri"].lower().startswith(("https://", "http://")), "A webhook's URI is not valid.")


def _check_alert(
    inputs: Json, frequencies: Collection[int], windows: Collection[int], longest_description: int
) -> None:
    """Checks what metric alerts and log alerts have in common."""
    frequency = isodate.parse_duration(inputs["evaluationFrequency"]).total_seconds() / 60
    window = isodate.parse_duration(inputs["windowSize"]).total_seconds() / 60
    _require(frequency in frequencies, f"The frequency {inputs['evaluationFrequency']} is not supported.")
    _require(window in windows and window >= frequency, f"The window {inputs['windowSize']} is not supported.")
    _require(inputs["severity"] in range(5), "The severity is from 0 to 4.")
    _require(len(inputs.get("description", "")) <= longest_description, "The description is too long.")


def _check_metric_alert(world: World, resource_id: str, inputs: Json) -> None:
    _check_alert(inputs, _METRIC_FREQUENCIES, _METRIC_WINDOWS, _LONGEST_METRIC_DESCRIPTION)
    _require(inputs["location"] == "global", "A rule on a platform metric has the location global.")
    world.notice("The alerts were validated, but the sandbox evaluates none and tells nobody.")


def _check_log_alert(world: World, resource_id: str, inputs: Json) -> None:
    _check_alert(inputs, _LOG_FREQUENCIES, _LOG_WINDOWS, _LONGEST_LOG_DESCRIPTION)
    old = world.find(resource_id)
    _require(old is None or old.inputs["scopes"] == inputs["scopes"], "Scope can not be updated.")
    world.notice("The alerts were validated, but the sandbox evaluates none and tells nobody.")


def _check_workspace(world: World, resource_id: str, inputs: Json) -> None:
    cap = inputs.get("workspaceCapping", {}).get("dailyQuotaGb", _NO_DAILY_CAP)
    _require(cap == _NO_DAILY_CAP or cap >= _LEAST_DAILY_GB, f"The daily cap is at least {_LEAST_DAILY_GB} GB.")


def _check_workbook(world: World, resource_id: str, inputs: Json) -> None:
    try:
        json.loads(inputs["serializedData"])
    except ValueError:
        raise ArmError("BadRequest", "The workbook's content is not JSON.") from None


def _check_setting(world: World, resource_id: str, inputs: Json) -> None:
    """Checks a diagnostic setting against the others on its resource.

    Azure refuses two settings that send the same category to one workspace. Every setting of batchyard's sends the
    metrics, so the categories are not compared.
    """
    others = [
        other.inputs
        for other in world.of_type("monitor:DiagnosticSetting")
        if other.inputs["resourceUri"].lower() == inputs["resourceUri"].lower() and other.id != resource_id
    ]
    _require(len(others) < _MOST_DIAGNOSTIC_SETTINGS, "A resource has at most five diagnostic settings.")
    workspace = inputs.get("workspaceId", "").lower()
    if workspace and any(other.get("workspaceId", "").lower() == workspace for other in others):
        raise ArmError("Conflict", "Data sinks can't be reused in different settings on the same category.")


def _start_day(budget: Json) -> str:
    """Returns the day on which a budget starts, without the time that follows it."""
    start: str = budget["timePeriod"]["startDate"]
    return start[: len("YYYY-MM-DD")]


def _check_budget(world: World, resource_id: str, inputs: Json) -> None:
    start = date.fromisoformat(_start_day(inputs))
    old = world.find(resource_id)
    if old:
        is_same_start = _start_day(old.inputs) == start.isoformat()
        _require(is_same_start, "Start date of budgets cannot be updated. Please delete and create a new budget.")
    else:
        _require(start.day == 1, "The start date must be the first of a month.")
        # The month is checked only if the fault script says what day it is.
        today = world.faults.today
        _require(today is None or start >= today.replace(day=1), "The start date is before the current month.")
    notifications = inputs.get("notifications", {}).values()
    _require(len(notifications) <= _MOST_NOTIFICATIONS, "A budget has at most five notifications.")
    for notification in notifications:
        _require(0 <= notification["threshold"] <= _HIGHEST_PERCENT, "A threshold is from 0 to 1000 percent.")
        has_contact = notification["contactEmails"] or notification.get("contactGroups")
        _require(has_contact, "A notification needs an email address or an action group.")
    conditions = inputs.get("filter", {}).get("and")
    _require(conditions is None or len(conditions) > 1, "The `and` of a filter needs at least two items.")
    world.notice("The budget was validated, but the sandbox bills nothing.")


RULES: dict[str, Callable[[World, str, Json], None]] = {
    "applicationinsights:Workbook": _check_workbook,
    "consumption:Budget": _check_budget,
    "monitor:ActionGroup": _check_action_group,
    "monitor:DiagnosticSetting": _check_setting,
    "monitor:MetricAlert": _check_metric_alert,
    "monitor:ScheduledQueryRule": _check_log_alert,
    "operationalinsights:Workspace": _check_workspace,
}
"""The check of each type. It takes the world, the resource's id and its inputs, and raises `ArmError` to refuse."""
