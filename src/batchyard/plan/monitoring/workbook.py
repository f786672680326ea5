"""The content of the stack's workbook, a page of charts and tables in the Azure portal, in the portal's JSON format."""

from collections.abc import Sequence

from batchyard.plan.monitoring import queries
from batchyard.plan.monitoring.alerts import METRIC_NAMESPACE
from batchyard.plan.wire import Body

VERSION = "Notebook/1.0"
_RESOURCE_TYPE = METRIC_NAMESPACE.lower()
_PERIOD = "Period"
"""This names the workbook's one parameter: the time range that the reader picks, and that every panel shows."""
_HOUR_MS = 3_600_000
_PERIOD_HOURS = (1, 4, 24, 3 * 24, 7 * 24, 30 * 24)

# The format gives each of these a number.
_QUERY_ITEM = 3
_PARAMETERS_ITEM = 9
_METRICS_ITEM = 10
_TIME_RANGE_PARAMETER = 4
_LOGS_QUERY = 0
_LINE_CHART = 2
_AVERAGE = 4
_MEDIUM_SIZE = 0

# Batch has a metric for each state of a node. The first are those of a node's ordinary life.
_ORDINARY_STATES = ("Running", "Idle", "Creating", "Starting", "WaitingForStartTask", "Rebooting", "LeavingPool")
_CANNOT_WORK_STATES = ("Unusable", "StartTaskFailed", "Preempted", "Offline", "Reimaging", "UnknownState")


def workbook_content(account_id: str) -> Body:
    ordinary = [f"{state}NodeCount" for state in _ORDINARY_STATES]
    cannot_work = [f"{state}NodeCount" for state in _CANNOT_WORK_STATES]
    items = [
        _period_picker(),
        _metrics("Nodes by state", ordinary, account_id),
        _metrics("Nodes that cannot work", cannot_work, account_id),
        _metrics("Cores in use", ["CoreCount", "LowPriorityCoreCount"], account_id),
        _query("Tasks that ended", queries.tasks_over_time(), "barchart", account_id),
        _query("Failed tasks", queries.task_failures(), "table", account_id),
        _query("Failed resizes, formulas and start tasks", queries.pool_failures(), "table", account_id),
        _query("Resize times", queries.resize_times(), "table", account_id),
    ]
    return {"version": VERSION, "items": items, "fallbackResourceIds": [account_id]}


def _period_picker() -> Body:
    parameter = {
        "id": _PERIOD,
        "version": "KqlParameterItem/1.0",
        "name": _PERIOD,
        "type": _TIME_RANGE_PARAMETER,
        "isRequired": True,
        "value": {"durationMs": 24 * _HOUR_MS},
        "typeSettings": {"selectableValues": [{"durationMs": hours * _HOUR_MS} for hours in _PERIOD_HOURS]},
    }
    content = {"version": "KqlParameterItem/1.0", "parameters": [parameter], "style": "pills"}
    return {"type": _PARAMETERS_ITEM, "name": _PERIOD, "content": content}


def _panel(item_type: int, title: str, content: Body) -> Body:
    common = {"title": title, "size": _MEDIUM_SIZE, "resourceType": _RESOURCE_TYPE, "timeContextFromParameter": _PERIOD}
    return {"type": item_type, "name": title, "content": {**common, **content}}


def _metrics(title: str, names: Sequence[str], account_id: str) -> Body:
    # A metric's id has its category between the two dashes, and Batch's metrics have none.
    metrics = [
        {"namespace": _RESOURCE_TYPE, "metric": f"{_RESOURCE_TYPE}--{name}", "aggregation": _AVERAGE} for name in names
    ]
    content = {
        "version": "MetricsItem/2.0",
        "chartId": f"chart-{names[0]}",
        "chartType": _LINE_CHART,
        "metricScope": 0,
        "resourceIds": [account_id],
        "metrics": metrics,
    }
    return _panel(_METRICS_ITEM, title, content)


def _query(title: str, query: str, visualization: str, account_id: str) -> Body:
    content = {
        "version": "KqlItem/1.0",
        "query": query,
        "queryType": _LOGS_QUERY,
        "crossComponentResources": [account_id],
        "visualization": visualization,
    }
    return _panel(_QUERY_ITEM, title, content)
