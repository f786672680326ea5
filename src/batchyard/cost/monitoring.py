"""What the alerts and their events cost. A budget, a workbook and an action group are free."""

from collections.abc import Iterator

from batchyard.cost import prices as meters
from batchyard.cost.items import Item, UsageItem, fixed_item
from batchyard.cost.prices import PriceList
from batchyard.plan.monitoring.alerts import AlertRule, LogRule, MetricRule, alert_rules
from batchyard.plan.monitoring.workspace import makes_workspace, needs_setting
from batchyard.spec import QuotasSpec, StackSpec

_PATH = "monitoring.alerts"


def _rules(spec: StackSpec) -> list[AlertRule]:
    # Which rules there are does not depend on the quotas, so the default ones will do.
    return alert_rules(spec.monitoring, spec.account, QuotasSpec()) if spec.monitoring else []


def alert_items(spec: StackSpec, prices: PriceList) -> Iterator[Item]:
    """Prices every alert rule. Azure's ten free metric rules are not deducted, since others may have used them up."""
    rules = _rules(spec)
    for kind, what, meter in ((MetricRule, "metric", meters.METRIC_ALERT), (LogRule, "log", meters.LOG_ALERT)):
        count = len([rule for rule in rules if isinstance(rule, kind)])
        if count:
            yield fixed_item(_PATH, f"{count} x {what} alert", count, prices.meter(meter))


def monitoring_usage(spec: StackSpec, prices: PriceList) -> Iterator[UsageItem]:
    """Yields the prices of what is billed by use: alerts that fire for each pool, and the events that are logged."""
    # A rule that names the pool fires for each pool separately, and its fixed price covers only the first.
    if any(isinstance(rule, LogRule) and rule.names_pool for rule in _rules(spec)):
        price = prices.meter(meters.LOG_ALERT_SERIES)
        yield UsageItem(_PATH, "further pools that an alert fires for", price, "pool a month")
    monitoring = spec.monitoring
    # The events count here only if the stack makes a diagnostic setting to send them for the monitoring's sake.
    if monitoring and needs_setting(monitoring, spec.account):
        what = "events"
        if makes_workspace(monitoring, spec.account):
            what += f", capped at {monitoring.daily_cap_gib:g} GiB a day"
        yield UsageItem("monitoring", what, prices.meter(meters.LOG_INGESTION), "GB")
