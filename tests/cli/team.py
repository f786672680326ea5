"""A pool with storage for its jobs, and a saved copy of the outputs that its stack would have."""

import json

from batchyard.plan.access.roles import Role
from batchyard.plan.wire import OWNER_KEY, POOL_KEY, pairs
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL
from tests.harness import eventually
from tests.storage_account import StorageAccount


class Team:
    """The pool `cpu` has one node, and may write to the containers `results` and `logs`."""

    def __init__(self, cloud, file):
        self.cloud = cloud
        self.file = file
        self.storage = StorageAccount(cloud)
        for container in ("results", "logs"):
            self.storage.add_container(container)
        self._identity = cloud.create(
            "managedidentity:UserAssignedIdentity", resourceName="pool-cpu", location="westeurope"
        )
        for principal in (DEFAULT_PRINCIPAL, self._identity["properties"]["principalId"]):
            cloud.grant(principal, Role.BLOB_CONTRIBUTOR, self.storage.id)
        self._pool = self._add_pool("cpu-1")
        file.write_text(json.dumps(self._outputs()))

    def _add_pool(self, pool_id):
        identity = {"type": "UserAssigned", "userAssignedIdentities": [self._identity["id"]]}
        return self.cloud.pool(pool_id, identity=identity, metadata=pairs({POOL_KEY: "cpu", OWNER_KEY: "team"}))

    def _outputs(self):
        cloud = self.cloud
        pool = {
            "id": "cpu-1",
            "resourceId": self._pool["id"],
            "vmSize": "",
            "identityClientId": self._identity["properties"]["clientId"],
            "identityResourceId": self._identity["id"],
        }
        return {
            "schemaVersion": 1,
            "resourceGroup": cloud.name,
            "account": {"id": cloud.account_id, "name": cloud.name, "url": cloud.url},
            "network": {"id": "", "subnetIds": {}},
            "storage": {"id": self.storage.id, "name": self.storage.name, "blobEndpoint": self.storage.url},
            "pools": {"cpu": pool},
            "jobAccess": {"cpu": {"read": ["data"], "write": ["results", "logs"]}},
        }

    def put(self, container, name, text):
        self.storage.service.get_blob_client(container, name).upload_blob(text)

    def remove_nodes(self):
        self.cloud.batch.send("POST", "/pools/cpu-1/resize", {"targetDedicatedNodes": 0})
        eventually(lambda: not list(self.cloud.batch.list("/pools/cpu-1/nodes")))

    def roll(self):
        self._add_pool("cpu-2")
        self.cloud.call("delete", "batch:Pool", id=self._pool["id"])
        eventually(lambda: self.cloud.batch.find("/pools/cpu-1") is None)
