"""Repairs pools by the settings of their stack, without a deploy."""

from collections.abc import Sequence
from datetime import timedelta

from batchyard.client.workspace import NO_WAIT_FOR_ROLES, Workspace
from batchyard.dataplane.pools.fallback import Fallback
from batchyard.dataplane.pools.repair import PoolRepair, RepairView
from batchyard.dataplane.pools.scale import Scale
from batchyard.dataplane.pools.verdict import Goal
from batchyard.dataplane.pools.vm_size import SizeChanger
from batchyard.dataplane.transport.client import metadata_of, path
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.management import resource_manager
from batchyard.outputs import ReadinessOutput
from batchyard.plan.wire import OWNER_KEY


def repair_pools(
    workspace: Workspace, pools: Sequence[str] | None, *, timeout: timedelta | None = None, again: bool = False
) -> list[RepairView]:
    """Repairs the pools side by side, and returns how each was left.

    :param pools: Their names or ids. None stands for all that the stack has in service.
    :param timeout: By default each pool gets its own `readiness.timeout`.
    :param again: Nodes are repaired even if earlier repairs have given up on them.
    """
    if pools is None:
        pool_ids = _pools_in_service(workspace)
    else:
        pool_ids = list(dict.fromkeys(workspace.pool_id(pool) for pool in pools))
    repairs = [_repair_of(workspace, pool_id, timeout, again=again) for pool_id in pool_ids]
    if len(repairs) == 1:
        # Ctrl-C reaches only the main thread. A lone repair runs there, so that it can then put the pool's size back.
        return [repairs[0].run()]
    return list(in_order(PoolRepair.run, repairs))


def _pools_in_service(workspace: Workspace) -> list[str]:
    """Returns the ids of the stack's pools. Without a stack, they are those that any stack has made."""
    if workspace.outputs is not None:
        return [pool.id for _, pool in sorted(workspace.outputs.pools.items()) if not pool.existing]
    listed = workspace.batch.list("/pools", select="id,metadata")
    return sorted(pool["id"] for pool in listed if OWNER_KEY in metadata_of(pool))


def _repair_of(workspace: Workspace, pool_id: str, timeout: timedelta | None, *, again: bool) -> PoolRepair:
    name = workspace.pool_name(pool_id)
    declared = workspace.outputs.pools.get(name) if workspace.outputs else None
    readiness = declared.readiness if declared else ReadinessOutput()
    # A pool that no longer exists is not an error here. The repair says so in its result.
    metadata = metadata_of(workspace.batch.find(path("pools", pool_id), "metadata") or {})
    return PoolRepair(
        workspace.batch,
        name,
        pool_id,
        # An empty `Scale` asks for no other size or formula than the pool has.
        Goal(Scale(), readiness.min_ready_percent, readiness.reboot_attempts),
        timeout or timedelta(seconds=readiness.timeout_seconds),
        owner=metadata.get(OWNER_KEY, ""),
        fallback=_fallback_of(workspace, name),
        secrets=list(workspace.secrets.values()),
        again=again,
    )


def _fallback_of(workspace: Workspace, name: str) -> Fallback | None:
    """Returns what moves the pool to one of its `fallbackSizes`, or None if the stack's outputs give it none."""
    outputs = workspace.outputs
    pool = outputs.pools.get(name) if outputs else None
    if outputs is None or pool is None or pool.fallback is None:
        return None
    batch = workspace.batch
    sign_in = workspace.sign_in
    cloud = sign_in.cloud(batch.url)
    manager = resource_manager(sign_in, cloud, sign_in.credential(cloud), NO_WAIT_FOR_ROLES, batch.progress)
    changer = SizeChanger(batch, manager, outputs.account.id, pool.id)
    return Fallback(name, changer, pool.fallback.sizes, pool.fallback.probe)
