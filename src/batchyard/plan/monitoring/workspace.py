"""Decides whether `monitoring` sends Batch's events to a Log Analytics workspace, and whether it makes one."""

from batchyard.spec import AccountSpec, MonitoringSpec


def needs_setting(monitoring: MonitoringSpec, account: AccountSpec) -> bool:
    """Tells whether the monitoring needs a diagnostic setting of its own, which sends the account's events.

    With `account.diagnostics`, the account has such a setting already.
    """
    alerts = monitoring.alerts
    # These alerts query the account's events. The others watch its metrics, or the workspace itself.
    event_alerts = (
        alerts.failed_start_tasks,
        alerts.failed_resizes,
        alerts.failed_formulas,
        alerts.failed_tasks,
        alerts.job_quota,
    )
    reads_events = monitoring.workbook or (alerts.enabled and any(alert.enabled for alert in event_alerts))
    return reads_events and monitoring.send_logs and account.diagnostics is None


def makes_workspace(monitoring: MonitoringSpec, account: AccountSpec) -> bool:
    return needs_setting(monitoring, account) and monitoring.workspace_id is None
