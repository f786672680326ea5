"""What a repair must know of a pool's config. `PoolReady` and the stack's outputs hold it in the same form."""

from batchyard.plan.pool.probe import probe_task
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec


def repair_settings(pool: PoolSpec) -> Body:
    """Returns the key `readiness`, and `fallback` if the pool has `fallbackSizes`.

    `fallback` has all the sizes, starting with `vmSize`, and the task that probes the pool after a change of size.
    """
    settings: Body = {
        "readiness": {
            "timeoutSeconds": pool.readiness.timeout.total_seconds(),
            "minReadyPercent": pool.readiness.min_ready_percent,
            "rebootAttempts": pool.readiness.reboot_attempts,
        }
    }
    if pool.fallback_sizes:
        settings["fallback"] = {"sizes": list(pool.sizes), "probe": probe_task(pool)}
    return settings
