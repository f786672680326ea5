"""Everything that one stack config declares."""

from typing import Any

import pulumi

from batchyard.components.account import Account
from batchyard.components.application import Application
from batchyard.components.certificates import Certificates
from batchyard.components.config import StackConfig
from batchyard.components.network import Network
from batchyard.components.pool import Pool
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.storage import Storage
from batchyard.outputs import SCHEMA_VERSION
from batchyard.plan.nextflow import nextflow_config
from batchyard.plan.roles import Role


class Environment:
    """Not a resource itself, so a program can move from it to the single components without replacing anything."""

    def __init__(self, config: StackConfig) -> None:
        self.spec = spec = config.spec
        self.group = group = ResourceGroup("group", spec.resource_group, location=config.location, tags=spec.tags)
        self.network = network = Network("network", spec.network, group=group, pools=spec.pools)
        self.storage = Storage("storage", spec.storage, group=group, network=network) if spec.storage else None
        self.account = account = Account("batch", spec.account, group=group, network=network)
        self.certificates = (
            Certificates(
                "certificates", spec.certificates, group=group, account=account, secrets=config.secrets, network=network
            )
            if spec.certificates
            else None
        )
        self.applications = {
            name: Application(name, application, group=group, account=account)
            for name, application in sorted(spec.applications.items())
        }
        self.pools = {
            name: Pool(
                name,
                pool,
                group=group,
                account=account,
                network=network,
                storage=self.storage,
                registries=spec.registries,
                certificates=self.certificates,
                applications=self.applications,
                secrets=config.secrets,
            )
            for name, pool in sorted(spec.pools.items())
        }
        self.jobs = {name: self.pools[job.pool].add_job(name, job) for name, job in sorted(spec.jobs.items())}
        if spec.nextflow and self.storage:
            # Nextflow signs URLs for its tasks, which takes a role on the whole account.
            account.principals.grant_submitters("storage", Role.BLOB_CONTRIBUTOR, self.storage.id, self.storage)

    @property
    def outputs(self) -> dict[str, Any]:
        """The stack outputs, as `batchyard.outputs.StackOutputs` reads them."""
        account, storage = self.account, self.storage
        outputs = {
            "schemaVersion": SCHEMA_VERSION,
            "resourceGroup": self.group.name,
            "account": {"id": account.id, "name": account.name, "url": account.url},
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
            "certificates": self.certificates.details if self.certificates else {},
        }
        if storage:
            outputs["storage"] = {
                "id": storage.id,
                "name": storage.name,
                "blobEndpoint": storage.blob_endpoint,
                "shares": storage.shares,
            }
        if storage and (nextflow := self.spec.nextflow):
            outputs["nextflowConfig"] = pulumi.Output.all(
                location=self.group.location,
                account=account.name,
                url=account.url,
                storage=storage.name,
                container=nextflow.container,
                pool_id=self.pools[nextflow.pool].id,
            ).apply(lambda values: nextflow_config(**values))
        return outputs
