"""Declares the planned alert rules in Azure Monitor."""

from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi_azure_native import monitor

from batchyard.components.alert_advice import description_of
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.plan.monitoring.alerts import (
    LOG_FREQUENCY,
    METRIC_FREQUENCY,
    METRIC_NAMESPACE,
    AlertRule,
    LogRule,
    MetricRule,
)
from batchyard.plan.wire import iso_duration


@dataclass(frozen=True)
class AlertRules:
    """Declares rules as children of `parent`.

    Each public method takes a rule twice. `rule` is as the config alone gives it. `with_quotas` also reflects the
    account's quotas, which only Azure knows, so the threshold, the query and whether it is enabled come from that.
    """

    label: str
    group: ResourceGroup
    action_group_ids: list[pulumi.Input[str]]
    parent: pulumi.Resource

    def on_metric(
        self, rule: MetricRule, with_quotas: pulumi.Output[MetricRule], scope: pulumi.Input[str]
    ) -> pulumi.Resource:
        condition = monitor.MetricCriteriaArgs(
            criterion_type="StaticThresholdCriterion",
            name=rule.name,
            metric_namespace=METRIC_NAMESPACE,
            metric_name=rule.metric,
            # The metric must have been at the threshold or above throughout the window.
            time_aggregation="Minimum",
            operator="GreaterThanOrEqual",
            threshold=with_quotas.apply(lambda known: known.threshold),
        )
        return monitor.MetricAlert(
            f"{self.label}.{rule.name}",
            **self._common(rule, scope),
            enabled=with_quotas.apply(lambda known: known.is_active),
            location="global",
            evaluation_frequency=iso_duration(METRIC_FREQUENCY),
            window_size=iso_duration(rule.window),
            criteria=monitor.MetricAlertSingleResourceMultipleMetricCriteriaArgs(
                odata_type="Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria", all_of=[condition]
            ),
            actions=[monitor.MetricAlertActionArgs(action_group_id=each) for each in self.action_group_ids],
        )

    def on_logs(self, rule: LogRule, with_quotas: pulumi.Output[LogRule], scope: pulumi.Input[str]) -> pulumi.Resource:
        # Splitting the query's rows by their column `Pool` gives each pool an alert of its own.
        by_pool = monitor.DimensionArgs(name="Pool", operator="Include", values=["*"])
        # The rule fires as soon as its query returns a row.
        condition = monitor.ConditionArgs(
            query=with_quotas.apply(lambda known: known.query),
            time_aggregation="Count",
            operator="GreaterThan",
            threshold=0,
            dimensions=[by_pool] if rule.names_pool else None,
            failing_periods=monitor.ConditionFailingPeriodsArgs(
                min_failing_periods_to_alert=1, number_of_evaluation_periods=1
            ),
        )
        return monitor.ScheduledQueryRule(
            f"{self.label}.{rule.name}",
            **self._common(rule, scope),
            enabled=with_quotas.apply(lambda known: known.is_active),
            location=self.group.location,
            kind="LogAlert",
            evaluation_frequency=iso_duration(LOG_FREQUENCY),
            window_size=iso_duration(rule.window),
            criteria=monitor.ScheduledQueryRuleCriteriaArgs(all_of=[condition]),
            actions=monitor.ActionsArgs(action_groups=self.action_group_ids),
            # Azure's check runs the query, and a workspace that is seconds old may not answer yet.
            skip_query_validation=True,
        )

    def _common(self, rule: AlertRule, scope: pulumi.Input[str]) -> dict[str, Any]:
        return {
            "rule_name": self.group.names.local(f"batchyard-{rule.name}"),
            "resource_group_name": self.group.name,
            "tags": self.group.tags or None,
            "description": description_of(rule, pulumi.get_project(), pulumi.get_stack()),
            "severity": rule.severity,
            "scopes": [scope],
            # A rule then tells once when it fires and once when it is resolved, and not at every evaluation.
            "auto_mitigate": True,
            # Azure refuses to change the scope of a log rule, so a new scope replaces the rule. The old one is deleted
            # first, because the new one has the same name.
            "opts": keeping_name(self.parent, "ruleName", replace_on_changes=["scopes"], delete_before_replace=True),
        }
