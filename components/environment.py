"""Everything that one stack config declares."""

from typing import Any

from batchyard.components.account import Account
from batchyard.components.config import StackConfig
from batchyard.components.network import Network
from batchyard.components.pool import Pool
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.storage import Storage
from batchyard.dynamic import Job
from batchyard.outputs import SCHEMA_VERSION


class Environment:
    """Not a resource itself, so a program can move from it to the single components without replacing anything."""

    def __init__(self, config: StackConfig) -> None:
        spec = config.spec
        self.group = ResourceGroup("group", spec.resource_group, location=config.location, tags=spec.tags)
        self.network = Network("network", spec.network, group=self.group)
        self.storage = Storage("storage", spec.storage, group=self.group) if spec.storage else None
        self.account = Account("batch", spec.account, group=self.group)
        self.pools = {
            name: Pool(
                name,
                pool,
                group=self.group,
                account=self.account,
                network=self.network,
                storage=self.storage,
                secrets=config.secrets,
            )
            for name, pool in sorted(spec.pools.items())
        }
        self.jobs = {
            name: Job(
                name,
                job,
                account=self.account.access,
                pool_id=self.pools[job.pool].id,
                owner=self.group.names.owner,
                rollout=spec.pools[job.pool].rollout,
            )
            for name, job in sorted(spec.jobs.items())
        }

    @property
    def outputs(self) -> dict[str, Any]:
        """The stack outputs, as `batchyard.outputs.StackOutputs` reads them."""
        outputs = {
            "schemaVersion": SCHEMA_VERSION,
            "resourceGroup": self.group.name,
            "account": {"id": self.account.id, "name": self.account.name, "url": self.account.url},
            "network": {"id": self.network.id, "subnetIds": self.network.subnet_ids},
            "pools": {
                name: {
                    "id": pool.id,
                    "resourceId": pool.resource_id,
                    "vmSize": pool.spec.vm_size,
                    "identityClientId": pool.identity_client_id,
                    "startupSeconds": pool.startup_seconds,
                }
                for name, pool in self.pools.items()
            },
            "jobs": {name: {"id": job.id, "poolId": job.pool_id} for name, job in self.jobs.items()},
        }
        if storage := self.storage:
            outputs["storage"] = {
                "id": storage.id,
                "name": storage.name,
                "blobEndpoint": storage.blob_endpoint,
                "shares": {},
            }
        return outputs
