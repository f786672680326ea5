"""A pool's azure-native inputs, and the hash that decides when it rolls."""

from dataclasses import dataclass

from batchyard.plan.late import Late
from batchyard.plan.mounts import mount_body
from batchyard.plan.names import digest
from batchyard.plan.start_task import start_task_body
from batchyard.plan.wire import OWNER_KEY, Body, compact, pairs
from batchyard.spec.pool import NodesSpec, PoolSpec

LIVE_INPUTS = frozenset({"scaleSettings", "metadata", "tags"})
"""What Batch changes on a pool that has nodes. Every other input is hashed, so a change to it makes a new pool."""


@dataclass(frozen=True)
class PoolPlan:
    name: str
    inputs: Body
    """In azure-native's camelCase, with stand-ins for ids and secrets."""
    hash: str

    @property
    def id(self) -> str:
        return f"{self.name}-{self.hash}"


def plan_pool(name: str, pool: PoolSpec, *, subnet: str, owner: str) -> PoolPlan:
    inputs = compact(
        {
            "vmSize": pool.vm_size,
            "deploymentConfiguration": {"virtualMachineConfiguration": _machine()},
            "identity": {"type": "UserAssigned", "userAssignedIdentities": [Late("identity")]},
            "networkConfiguration": {
                "subnetId": Late("subnet", subnet),
                "publicIPAddressConfiguration": {"provision": "NoPublicIPAddresses"},
            },
            "taskSlotsPerNode": pool.task_slots,
            "mountConfiguration": [mount_body(path, mount) for path, mount in sorted(pool.mounts.items())],
            "startTask": start_task_body(pool),
            "scaleSettings": _scale(pool),
            "metadata": pairs({OWNER_KEY: owner}),
        }
    )
    rolled = {key: value for key, value in inputs.items() if key not in LIVE_INPUTS}
    return PoolPlan(name, inputs, digest([rolled, pool.rollout.revision], 8))


def _machine() -> Body:
    return {
        "imageReference": {"publisher": "canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest"},
        "nodeAgentSkuId": "batch.node.ubuntu 24.04",
    }


def _scale(pool: PoolSpec) -> Body:
    nodes = pool.nodes or NodesSpec()
    return {
        "fixedScale": {
            "targetDedicatedNodes": nodes.dedicated,
            "targetLowPriorityNodes": nodes.spot,
            "resizeTimeout": "PT15M",
            "nodeDeallocationOption": "TaskCompletion",
        }
    }
