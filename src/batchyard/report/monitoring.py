"""Says what happens to the budget and the alerts, and to their recipients. A webhook's URL is never read."""

import json
from collections.abc import Iterator

from batchyard.report.markdown import bullet, code, count, old_and_new
from batchyard.report.preview import UNKNOWN, Change, Inputs, Preview
from batchyard.report.verdict import Concern, Item
from batchyard.spec.resource_ids import name_of

_ALERTS = ("MetricAlert", "ScheduledQueryRule")
_CONDITIONS = ("criteria", "windowSize", "enabled")


def monitoring_items(preview: Preview) -> Iterator[Item]:
    yield from _budget_items(preview)
    yield from _alert_items(preview)
    yield from _recipient_items(preview)
    yield from _cap_items(preview)


def _budget_items(preview: Preview) -> Iterator[Item]:
    # A change to the budget deletes one resource and creates another.
    budgets = preview.of("Budget")
    old = next((change.old for change in budgets if change.old), None)
    new = next((change.new for change in budgets if change.new), None)
    if old and new:
        yield _changed_budget(old, new)
    elif old:
        yield Item(bullet(f"The budget of {_amount(old)} a month is **deleted**."), Concern.WEAKENS_ALERTS)
    elif new:
        yield Item(bullet(f"A budget of {_amount(new)} a month is made."))


def _changed_budget(old: Inputs, new: Inputs) -> Item:
    before = _budget_keys(old)
    after = _budget_keys(new)
    changed = [key for key in before if before[key] != after[key]]
    lines = [old_and_new(key, before[key], after[key]) for key in changed]
    is_raised = new["amount"] > old["amount"]
    loses_a_warning = not _thresholds(old).issubset(_thresholds(new))
    # With a new tag, the budget no longer counts spending that it counted before.
    counts_less = "tag" in changed and after["tag"] is not None
    concern = Concern.WEAKENS_ALERTS if is_raised or loses_a_warning or counts_less else None
    return Item(bullet("The budget changes.", lines), concern)


def _budget_keys(budget: Inputs) -> dict[str, str | None]:
    """Works back from a budget's inputs to the keys of `cost.budget`, each with its value as the report shows it."""
    thresholds = sorted(_thresholds(budget))
    conditions = budget.get("filter") or {}
    # A filter is either one condition, or a list of several under `and`.
    tags = [each["tags"] for each in conditions.get("and", [conditions]) if each.get("tags")]
    return {
        "monthly": _amount(budget),
        "percents": ", ".join(f"{percent:g}" for kind, percent in thresholds if kind == "Actual"),
        "forecast": json.dumps(any(kind == "Forecasted" for kind, _ in thresholds)),
        "tag": f"{tags[0]['name']}={tags[0]['values'][0]}" if tags else None,
    }


def _amount(budget: Inputs) -> str:
    return f"{budget['amount']:,.0f}"


def _thresholds(budget: Inputs) -> set[tuple[str, float]]:
    """Returns the type and the percentage of each of the budget's warnings."""
    # A refresh may have found a budget from which someone has removed the notifications.
    notifications = budget.get("notifications", {}).values()
    return {(each.get("thresholdType", "Actual"), each["threshold"]) for each in notifications}


def _alert_items(preview: Preview) -> Iterator[Item]:
    alerts = preview.of(*_ALERTS)
    groups = (
        ("**deleted**", [alert for alert in alerts if alert.new is None], Concern.WEAKENS_ALERTS),
        ("**new**", [alert for alert in alerts if alert.old is None], None),
        ("with another condition", [alert for alert in alerts if _differs(alert, *_CONDITIONS)], None),
        ("with another severity", [alert for alert in alerts if _differs(alert, "severity")], None),
    )
    for fate, changes, concern in groups:
        if changes:
            names = ", ".join(code(change.name) for change in changes)
            yield Item(bullet(f"{count(len(changes), 'alert')} {fate}: {names}."), concern)


def _differs(change: Change, *keys: str) -> bool:
    """Tells whether one of these inputs changes. One that only the deploy will know is taken to stay."""
    if change.old is None or change.new is None:
        return False
    known = [key for key in keys if UNKNOWN not in json.dumps(change.new.get(key))]
    return any(change.old.get(key) != change.new.get(key) for key in known)


def _recipient_items(preview: Preview) -> Iterator[Item]:
    old, new = _outside_groups(preview)
    for group in preview.of("ActionGroup"):
        old |= _receivers(group.old or {})
        new |= _receivers(group.new or {})
    for recipient in sorted(old - new):
        yield Item(bullet(f"{recipient} is **no longer told**."), Concern.WEAKENS_ALERTS)
    for recipient in sorted(new - old):
        yield Item(bullet(f"{recipient} is told from now on."))


def _receivers(group: Inputs) -> set[str]:
    receivers = {code(email["emailAddress"].lower()) for email in group.get("emailReceivers", [])}
    if group.get("webhookReceivers"):
        receivers.add("The webhook")
    return receivers


def _outside_groups(preview: Preview) -> tuple[set[str], set[str]]:
    """Returns the action groups that are told before and after the deploy, apart from the stack's own."""
    senders = preview.of("Budget", *_ALERTS)
    old = [sender.old for sender in senders if sender.old]
    new = [sender.new for sender in senders if sender.new]
    # The senders that do not change are not listed here. So if senders are only added, or only deleted, nothing can
    # be said: the unchanged ones may well tell the same groups.
    if not old or not new:
        return set(), set()
    own_names = {(group.old or group.new or {}).get("actionGroupName") for group in preview.of("ActionGroup")}

    def describe_groups(senders: list[Inputs]) -> set[str]:
        names = {name_of(id_) for sender in senders for id_ in _group_ids(sender) if id_ != UNKNOWN}
        return {f"The action group {code(name)}" for name in names - own_names}

    return describe_groups(old), describe_groups(new)


def _group_ids(sender: Inputs) -> list[str]:
    """Returns the action groups of a budget, a log alert or a metric alert, each of which has its own shape."""
    if "notifications" in sender:
        return [id_ for each in sender["notifications"].values() for id_ in each.get("contactGroups", [])]
    actions = sender.get("actions", [])
    if isinstance(actions, dict):
        return list(actions.get("actionGroups", []))
    return [action["actionGroupId"] for action in actions]


def _cap_items(preview: Preview) -> Iterator[Item]:
    """Reports a change to how much the Log Analytics workspace may take in a day."""
    for workspace in preview.of("Workspace"):
        if workspace.old and workspace.new and _differs(workspace, "workspaceCapping"):
            line = old_and_new("dailyCapGiB", _cap(workspace.old), _cap(workspace.new))
            yield Item(bullet(f"{line}. Events are billed by usage."))


def _cap(workspace: Inputs) -> str | None:
    gib = workspace.get("workspaceCapping", {}).get("dailyQuotaGb")
    return None if gib is None else f"{gib:g}"
