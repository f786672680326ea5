"""The KQL queries of the alerts and the workbook.

They run with the Batch account as their scope, so Azure gives them only that account's rows, from whichever workspace
has them. An account that sends to two workspaces has each row twice, so a query drops repeats before it counts.
"""

from datetime import timedelta

from batchyard.plan.job.tasks import GATE_PREFIX

_EVENT_COLUMNS = {
    "TimeGenerated": "datetime",
    "OperationName": "string",
    "id_s": "string",
    "jobId_s": "string",
    "taskType_s": "string",
    "nodeInfo_poolId_s": "string",
    "nodeInfo_nodeId_s": "string",
    "executionInfo_result_s": "string",
    "executionInfo_exitCode_d": "real",
    "resultCode_s": "string",
    "resultMessage_s": "string",
    "startTime_s": "string",
    "currentDedicatedNodes_d": "real",
    "targetDedicatedNodes_d": "real",
    "currentLowPriorityNodes_d": "real",
    "targetLowPriorityNodes_d": "real",
    "error_code_s": "string",
    "error_message_s": "string",
}
_METRIC_COLUMNS = {"TimeGenerated": "datetime", "MetricName": "string", "Total": "real"}

# This leaves out batchyard's own jobs. A probe, or a trial of an entrypoint or of access to storage, reports its own
# failure. Slurm's jobs hold a task for each node, which is ended whenever Slurm gives that node back.
_IS_USERS_JOB = 'not(jobId_s matches regex "^(batchyard-(probe|entrypoint|access)|slurm-[0-9a-f]{6})-")'
_RUN_FAILED = '(executionInfo_result_s =~ "failure" or coalesce(executionInfo_exitCode_d, 0.0) != 0)'
# Microsoft documents neither the name of this event, nor how it spells the type of a start task.
_IS_START_TASK = 'taskType_s contains "start"'
# Deleting a pool clears its failures. More may come while it is being deleted, so the deletion's end clears them again.
_IS_POOL_DELETION = 'OperationName in~ ("PoolDeleteStartEvent", "PoolDeleteCompleteEvent")'
_LONG_AGO = "datetime(1970-01-01)"

LOG_CAP = '_LogOperation\n| where Category =~ "Ingestion"\n| where Detail contains "OverQuota"'
"""Finds that the workspace has reached its daily cap. Unlike the other queries, it has the workspace as its scope."""


def _query(table: str, columns: dict[str, str], *steps: str) -> str:
    """Joins the steps into a query that also runs on a workspace without events.

    A table or a column exists only after its first row has come. The union with an empty table supplies both.
    """
    used = ", ".join(f"{name}:{kind}" for name, kind in columns.items() if any(name in step for step in steps))
    return "\n| ".join([f"union isfuzzy=true (datatable({used})[]), {table}", *steps])


def _events(*steps: str) -> str:
    return _query("AzureDiagnostics", _EVENT_COLUMNS, *steps)


def _ago(period: timedelta) -> str:
    return f"ago({int(period.total_seconds())}s)"


def _last_time(condition: str) -> str:
    """Returns an aggregate for the time of the last row that meets a condition. With none, it is long ago."""
    return f"max(iff({condition}, TimeGenerated, {_LONG_AGO}))"


def _still_failing(after: timedelta) -> list[str]:
    """Returns the steps that keep each pool with a failure at least this old, and no success since.

    Rows need the column `Failed`. A pool that fails again and again has only young failures at the end, so the age of
    the last failure would not do.
    """
    failed_at = _last_time(f"Failed and TimeGenerated <= {_ago(after)}")
    return [
        f"summarize FailedAt = {failed_at}, WorkedAt = {_last_time('not(Failed)')} by Pool = id_s",
        "where FailedAt > WorkedAt",
        "project Pool, FailedAt",
    ]


def failed_start_tasks(nodes: int, after: timedelta) -> str:
    """Finds the pools whose start task has failed on nodes, and has not succeeded on those since.

    No event tells that a node has left. So a failure counts only until the pool's size next changes, as it does when a
    failed node is replaced. A failed node that stays is left to the other alert, which watches Batch's metric.
    """
    changes_size = (
        'OperationName =~ "PoolResizeStartEvent" and (currentDedicatedNodes_d != targetDedicatedNodes_d '
        "or currentLowPriorityNodes_d != targetLowPriorityNodes_d)"
    )
    last_changes = _events(
        f"where ({changes_size}) or {_IS_POOL_DELETION}",
        "summarize ChangedAt = max(TimeGenerated) by Pool = id_s",
    )
    failed_at = _last_time(f"{_RUN_FAILED} and TimeGenerated <= {_ago(after)}")
    worked_at = _last_time(f"not({_RUN_FAILED})")
    return _events(
        f"where {_IS_START_TASK}",
        f"summarize FailedAt = {failed_at}, WorkedAt = {worked_at} by Pool = nodeInfo_poolId_s, nodeInfo_nodeId_s",
        f"join kind=leftouter ({last_changes}) on Pool",
        f"where FailedAt > WorkedAt and FailedAt > coalesce(ChangedAt, {_LONG_AGO})",
        "summarize Nodes = count() by Pool",
        f"where Nodes >= {nodes}",
    )


def failed_resizes(after: timedelta) -> str:
    """Finds the pools that a failed resize has left short of nodes.

    A roll stops resizes, and its shrink may time out under a long task. Neither is a fault. Nor is a lack of Spot
    capacity, which follows many an eviction.
    """
    return _events(
        f'where OperationName =~ "PoolResizeCompleteEvent" or {_IS_POOL_DELETION}',
        # A failure that gives no counts is taken for a lack of dedicated nodes.
        "extend LacksDedicated = coalesce(currentDedicatedNodes_d, 0.0) < coalesce(targetDedicatedNodes_d, 1.0)",
        "extend LacksSpot = coalesce(currentLowPriorityNodes_d, 0.0) < coalesce(targetLowPriorityNodes_d, 0.0)",
        # "allocat" matches both "allocate" and "allocation".
        'extend IsCapacity = resultMessage_s contains "allocat" and resultMessage_s !contains "quota"',
        # The error's code is `ResizeStopped`, but its message speaks of a "stop resize operation".
        'extend WasStopped = resultMessage_s contains "stop"',
        'extend Failed = isnotempty(resultCode_s) and resultCode_s !~ "Success" '
        "and not(WasStopped) and (LacksDedicated or (LacksSpot and not(IsCapacity)))",
        *_still_failing(after),
    )


def failed_formulas(after: timedelta) -> str:
    """Finds the pools whose autoscale formula failed at least `after` ago, and has not worked since."""
    return _events(
        f'where OperationName =~ "PoolAutoScaleEvent" or {_IS_POOL_DELETION}',
        "extend Failed = isnotempty(error_code_s)",
        *_still_failing(after),
    )


_ENDED_TASKS = (
    f'where OperationName =~ "TaskCompleteEvent" and {_IS_USERS_JOB}',
    # A task that was ended in the queue has had no node.
    f'where isnotempty(nodeInfo_poolId_s) and id_s !startswith "{GATE_PREFIX}"',
    f"extend Pool = nodeInfo_poolId_s, Job = jobId_s, Task = id_s, Failed = {_RUN_FAILED}",
    "extend ExitCode = executionInfo_exitCode_d",
    "distinct TimeGenerated, Pool, Job, Task, Failed, ExitCode",
)


def failed_tasks(percent: int, tasks: int, within: timedelta) -> str:
    """Finds the pools on which at least `tasks` tasks failed, if those are at least `percent` of all that ended."""
    return _events(
        f"where TimeGenerated > {_ago(within)}",
        *_ENDED_TASKS,
        "summarize Failures = countif(Failed), Tasks = count() by Pool",
        f"where Failures >= {tasks} and Failures * 100 >= Tasks * {percent}",
    )


def jobs_left_open(jobs: int) -> str:
    """Counts the jobs that started in the period of the query, less all that were terminated or deleted in it.

    The query has a row only if the count is at least `jobs`.

    The count is never more than the account's active jobs. It misses older ones, and a job that is terminated and
    then deleted is taken off twice.
    """
    return _query(
        "AzureMetrics",
        _METRIC_COLUMNS,
        'where MetricName in ("JobStartEvent", "JobTerminateCompleteEvent", "JobDeleteCompleteEvent")',
        "distinct TimeGenerated, MetricName, Total",
        'summarize Jobs = sum(iff(MetricName == "JobStartEvent", Total, -Total))',
        f"where Jobs >= {jobs}",
    )


def tasks_over_time() -> str:
    return _events(
        *_ENDED_TASKS,
        'summarize Tasks = count() by bin(TimeGenerated, 15m), Result = iff(Failed, "failed", "succeeded")',
    )


def task_failures() -> str:
    return _events(
        *_ENDED_TASKS,
        "where Failed",
        "summarize Tasks = count(), Latest = max(TimeGenerated) by Pool, Job, ExitCode",
        "order by Latest desc",
    )


def pool_failures() -> str:
    return _events(
        'extend What = case(OperationName =~ "PoolResizeCompleteEvent" and resultCode_s !~ "Success", "resize", '
        'OperationName =~ "PoolAutoScaleEvent" and isnotempty(error_code_s), "formula", '
        f'{_IS_START_TASK} and {_RUN_FAILED}, "start task", "")',
        "where isnotempty(What)",
        'extend Pool = iff(What == "start task", nodeInfo_poolId_s, id_s)',
        "extend Message = strcat(resultMessage_s, error_message_s)",
        "distinct TimeGenerated, Pool, What, Message, nodeInfo_nodeId_s",
        "summarize Times = count(), Latest = max(TimeGenerated) by Pool, What, Message",
        "order by Latest desc",
    )


def resize_times() -> str:
    return _events(
        'where OperationName =~ "PoolResizeCompleteEvent" and resultCode_s =~ "Success"',
        "distinct TimeGenerated, id_s, startTime_s",
        "extend Minutes = round((TimeGenerated - todatetime(startTime_s)) / 1m, 1)",
        "summarize Resizes = count(), MedianMinutes = percentile(Minutes, 50), LongestMinutes = max(Minutes) "
        "by Pool = id_s",
        "order by LongestMinutes desc",
    )
