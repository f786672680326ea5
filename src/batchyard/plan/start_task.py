"""A pool's start task, as ARM takes it."""

from batchyard.plan import shell
from batchyard.plan.late import text_or_secret
from batchyard.plan.wire import Body, compact, pairs
from batchyard.spec.pool import PoolSpec


def start_task_body(pool: PoolSpec) -> Body | None:
    task = pool.start_task
    if task is None or not task.commands:
        return None
    return compact(
        {
            "commandLine": shell.under_shell(shell.until_first_failure(task.commands)),
            "environmentSettings": pairs({name: text_or_secret(value) for name, value in task.env.items()}),
            "userIdentity": {"autoUser": {"scope": "Pool", "elevationLevel": "Admin" if task.admin else "NonAdmin"}},
            "maxTaskRetryCount": task.retries,
            "waitForSuccess": True,
        }
    )
