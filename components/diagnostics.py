"""Sends a resource's logs and metrics to a Log Analytics workspace."""

import pulumi
from pulumi_azure_native import monitor

from batchyard.components.resource_group import keeping_name
from batchyard.spec.account import DiagnosticsSpec


def send_diagnostics(
    name: str, spec: DiagnosticsSpec, source: pulumi.Input[str], metrics: str, parent: pulumi.Resource
) -> None:
    """Declares the setting that sends a resource's logs and metrics to a Log Analytics workspace.

    `source` is the id of the resource to watch, and `metrics` is the name of its category of metrics.
    """
    monitor.DiagnosticSetting(
        name,
        name="batchyard",
        resource_uri=source,
        workspace_id=spec.workspace_id,
        logs=[monitor.DiagnosticsLogSettingsArgs(enabled=True, category_group="allLogs")],
        metrics=[monitor.DiagnosticsMetricSettingsArgs(enabled=True, category=metrics)],
        opts=pulumi.ResourceOptions(parent=parent),
    )


def send_batch_events(
    name: str, setting_name: str, workspace_id: pulumi.Input[str], source: pulumi.Input[str], parent: pulumi.Resource
) -> pulumi.Resource:
    """Declares the setting that sends what the alerts read of a Batch account, without its costly audit log.

    Azure refuses two settings that send the same logs to one workspace. So give this the `name` and `parent` that
    `send_diagnostics` would get, and a move from one to the other is then an update.

    `name` is the logical name, and `setting_name` is the name in Azure. That may be made from the stack's name, so
    later changes to it are ignored.
    """
    return monitor.DiagnosticSetting(
        name,
        name=setting_name,
        resource_uri=source,
        workspace_id=workspace_id,
        logs=[monitor.DiagnosticsLogSettingsArgs(enabled=True, category="ServiceLog")],
        metrics=[monitor.DiagnosticsMetricSettingsArgs(enabled=True, category="AllMetrics")],
        opts=keeping_name(parent, "name"),
    )
