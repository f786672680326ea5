"""The alert rules that a config asks for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from batchyard.plan.monitoring import queries
from batchyard.plan.monitoring.workspace import makes_workspace
from batchyard.spec import AccountSpec, AlertsSpec, CoresAlertSpec, MonitoringSpec, QuotasSpec
from batchyard.spec.times import format_duration

METRIC_NAMESPACE = "Microsoft.Batch/batchAccounts"
METRIC_FREQUENCY = timedelta(minutes=5)
"""Azure judges each metric rule this often."""
LOG_FREQUENCY = timedelta(minutes=15)
"""Azure runs the query of each log rule this often. A longer interval would not make the rule any cheaper."""
_DAY = timedelta(days=1)
_LONGEST_LOOK_BACK = timedelta(days=2)
"""Azure lets the query of a log rule see no further back."""


@dataclass(frozen=True, kw_only=True)
class AlertRule:
    """What both kinds of rule have."""

    name: str
    """It is part of the rule's logical name, so it never changes."""
    key: str
    """The key under `monitoring.alerts` that tunes the rule."""
    severity: int
    problem: str
    """A sentence that says what is wrong when the rule fires."""
    is_active: bool = True
    """A rule about a quota is made but switched off if the account has no such quota."""


@dataclass(frozen=True, kw_only=True)
class MetricRule(AlertRule):
    """Fires when a metric of the whole account has been at the threshold or above throughout the window.

    An average would let many nodes that are unusable for a moment, as in an eviction, pass for one that stays so.
    """

    metric: str
    threshold: int
    window: timedelta


@dataclass(frozen=True, kw_only=True)
class LogRule(AlertRule):
    """Fires while its query returns a row."""

    query: str
    window: timedelta
    """The query sees the events of this period."""
    names_pool: bool = False
    """The rows have the column `Pool`, and each pool gets an alert of its own."""
    scope: Literal["account", "workspace"] = "account"
    """The query runs on the logs of the Batch account, or on those of the whole Log Analytics workspace."""


def alert_rules(monitoring: MonitoringSpec, account: AccountSpec, quotas: QuotasSpec) -> list[AlertRule]:
    """Lists the rules. The quotas affect only their thresholds and `is_active`, and not which rules there are.

    So the rules can be declared before the account exists, when its quotas are not yet known.
    """
    alerts = monitoring.alerts
    if not alerts.enabled:
        return []
    rules = [*_node_rules(alerts), *_scaling_and_task_rules(alerts), *_quota_rules(alerts, quotas)]
    if alerts.log_cap.enabled and makes_workspace(monitoring, account):
        rules.append(
            LogRule(
                name="log-cap",
                key="logCap",
                severity=alerts.log_cap.severity,
                problem="The workspace has reached its daily cap. Alerts on events are blind until it resets.",
                query=queries.LOG_CAP,
                window=_DAY,
                scope="workspace",
            )
        )
    return rules


def _node_rules(alerts: AlertsSpec) -> Iterator[AlertRule]:
    unusable = alerts.unusable_nodes
    if unusable.enabled:
        yield MetricRule(
            name="unusable-nodes",
            key="unusableNodes",
            severity=unusable.severity,
            problem=f"At least {unusable.nodes} node(s) have been unusable for {format_duration(unusable.after)}.",
            metric="UnusableNodeCount",
            threshold=unusable.nodes,
            window=unusable.after,
        )
    failed = alerts.failed_start_tasks
    if failed.enabled:
        problem = (
            f"The start task has stayed failed on at least {failed.nodes} node(s) for {format_duration(failed.after)}."
        )
        # Batch's log event says which pool has failed, but little of that event is documented. So a second rule
        # watches the metric, which covers the whole account.
        yield MetricRule(
            name="failed-start-tasks",
            key="failedStartTasks",
            severity=failed.severity,
            problem=problem,
            metric="StartTaskFailedNodeCount",
            threshold=failed.nodes,
            window=failed.after,
        )
        yield LogRule(
            name="failed-start-tasks-by-pool",
            key="failedStartTasks",
            severity=failed.severity,
            problem=problem,
            query=queries.failed_start_tasks(failed.nodes, failed.after),
            # The query looks for a failure that is at least `after` old, so it must see further back than that.
            window=_DAY if failed.after < _DAY else _LONGEST_LOOK_BACK,
            names_pool=True,
        )


def _scaling_and_task_rules(alerts: AlertsSpec) -> Iterator[AlertRule]:
    resizes = alerts.failed_resizes
    if resizes.enabled:
        yield LogRule(
            name="failed-resizes",
            key="failedResizes",
            severity=resizes.severity,
            problem=f"A resize has failed, and left the pool short of nodes for {format_duration(resizes.after)}.",
            query=queries.failed_resizes(resizes.after),
            window=_DAY,
            names_pool=True,
        )
    formulas = alerts.failed_formulas
    if formulas.enabled:
        yield LogRule(
            name="failed-formulas",
            key="failedFormulas",
            severity=formulas.severity,
            problem=f"The pool's autoscale formula has been failing for {format_duration(formulas.after)}.",
            query=queries.failed_formulas(formulas.after),
            window=_DAY,
            names_pool=True,
        )
    tasks = alerts.failed_tasks
    if tasks.enabled:
        yield LogRule(
            name="failed-tasks",
            key="failedTasks",
            severity=tasks.severity,
            problem=f"At least {tasks.percent}% of the pool's tasks failed within {format_duration(tasks.within)}.",
            query=queries.failed_tasks(tasks.percent, tasks.tasks, tasks.within),
            window=_DAY,
            names_pool=True,
        )


def _quota_rules(alerts: AlertsSpec, quotas: QuotasSpec) -> Iterator[AlertRule]:
    if alerts.core_quota.enabled:
        yield _core_rule("dedicated", "CoreCount", alerts.core_quota, quotas.dedicated_cores)
        yield _core_rule("Spot", "LowPriorityCoreCount", alerts.core_quota, quotas.spot_cores)
    jobs = alerts.job_quota
    if jobs.enabled:
        yield LogRule(
            name="job-quota",
            key="jobQuota",
            severity=jobs.severity,
            problem=f"The jobs that were left open in the last two days take at least {jobs.percent}% of the quota.",
            is_active=bool(quotas.jobs),
            query=queries.jobs_left_open(_threshold(quotas.jobs, jobs.percent)),
            window=_LONGEST_LOOK_BACK,
        )


def _core_rule(kind: str, metric: str, alert: CoresAlertSpec, quota: int | None) -> MetricRule:
    period = format_duration(alert.after)
    return MetricRule(
        name=f"{kind.lower()}-core-quota",
        key="coreQuota",
        severity=alert.severity,
        problem=f"At least {alert.percent}% of the account's quota of {kind} cores has been in use for {period}.",
        is_active=bool(quota),
        metric=metric,
        threshold=_threshold(quota, alert.percent),
        window=alert.after,
    )


def _threshold(quota: int | None, percent: int) -> int:
    """Returns a percentage of a quota. Without a quota the rule is switched off, but it still needs a threshold."""
    return math.ceil((quota or 1) * percent / 100)
