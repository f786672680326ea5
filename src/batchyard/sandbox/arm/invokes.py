"""These are the functions of azure-native that batchyard calls, which Pulumi names "invokes".

An "outside" resource is one that no stack in the sandbox has made, such as an account that a config names as existing.
Looking up an outside resource group or Batch account brings it into being.
"""

import time

from batchyard.sandbox.arm.admission import admit
from batchyard.sandbox.arm.errors import ArmError, not_found
from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.types import TYPES, quotas_of
from batchyard.sandbox.batch.account import Account
from batchyard.sandbox.settings import TENANT_ID
from batchyard.sandbox.storage import account_keys
from batchyard.sandbox.world import Json, Resource, World


class Functions:
    """Serves one call of an azure-native function.

    `request` has the provider's principal, subscription and location.
    """

    def __init__(self, world: World, manager: ResourceManager, request: Json, arguments: Json) -> None:
        self._world = world
        self._manager = manager
        self._principal = request["principal"]
        self._subscription = request["subscription"]
        self._inputs = {**arguments, "location": request["location"]}

    def call(self, token: str) -> Json:
        match token.removeprefix("azure-native:"):
            case "authorization:getClientConfig":
                return self._get_client_config()
            case "resources:getResourceGroup":
                return self._get_resource_group()
            case "batch:getBatchAccount":
                return self._get_batch_account()
            case "batch:getPool":
                return self._get_pool()
            case "storage:listStorageAccountKeys":
                return self._list_storage_account_keys()
        raise ArmError("NotModelled", f"The sandbox does not model {token}.")

    def _get_client_config(self) -> Json:
        return {
            "clientId": self._principal,
            "objectId": self._principal,
            "subscriptionId": self._subscription,
            "tenantId": TENANT_ID,
        }

    def _get_resource_group(self) -> Json:
        self._require("read", "resources:ResourceGroup")
        return self._view(self._find_or_assume("resources:ResourceGroup", self._inputs))

    def _get_batch_account(self) -> Json:
        self._require("read", "batch:BatchAccount")
        # The group is recorded too, since a pool can be made in the account only if all its parents are.
        self._find_or_assume("resources:ResourceGroup", self._inputs)
        # An outside account is taken to have auto-storage, in a storage account of the same name and group.
        storage_id = TYPES["storage:StorageAccount"].id_of(self._subscription, self._inputs)
        inputs = {**self._inputs, "autoStorage": {"storageAccountId": storage_id}}
        resource = self._find_or_assume("batch:BatchAccount", inputs)
        name = inputs["accountName"]
        # An outside account gets its data plane when it is first looked up.
        if name not in self._manager.accounts:
            self._manager.accounts[name] = Account(self._world, name, resource.id)
        # A fault script may have changed the quotas since the account was made.
        resource.outputs |= quotas_of(self._world, resource.inputs)
        return self._view(resource)

    def _get_pool(self) -> Json:
        self._require("read", "batch:Pool")
        pool_id = TYPES["batch:Pool"].id_of(self._subscription, self._inputs)
        pool = self._world.find(pool_id)
        if pool is None:
            raise not_found(pool_id)
        return {**self._manager.outputs(pool), "id": pool.id}

    def _list_storage_account_keys(self) -> Json:
        self._require("listKeys/action", "storage:StorageAccount")
        keys = account_keys(self._world, self._inputs["accountName"])
        return {"keys": [{"keyName": name, "permissions": "FULL", "value": key} for name, key in keys.items()]}

    def _require(self, action: str, token: str) -> None:
        """Checks that the caller may take an action on the resource that the arguments name, and that it exists.

        An outside resource counts as existing here, even before `_find_or_assume` has added it to the world.
        """
        resource_id = TYPES[token].id_of(self._subscription, self._inputs)
        admit(self._world, self._principal, action, resource_id)
        if not self._manager.exists(resource_id):
            raise not_found(resource_id)

    def _find_or_assume(self, token: str, inputs: Json) -> Resource:
        """Returns a resource. One that the sandbox did not make is added to the world, as made outside any stack."""
        resource_type = TYPES[token]
        resource_id = resource_type.id_of(self._subscription, inputs)
        inputs = {**inputs, "subscription": self._subscription}
        outputs = {**inputs, **resource_type.read_only(self._world, inputs), "name": inputs[resource_type.name_input]}
        assumed = Resource(resource_id, token, inputs, outputs, time.time(), is_outside=True)
        return self._world.resources.setdefault(resource_id.lower(), assumed)

    def _view(self, resource: Resource) -> Json:
        """Returns what a lookup shows of a Batch account, or of a resource group, which has fewer of these keys."""
        shown: tuple[str, ...] = ("name", "location", "accountEndpoint", "autoStorage", "poolAllocationMode")
        shown += tuple(quotas_of(self._world, resource.inputs))
        properties = {key: resource.outputs[key] for key in shown if key in resource.outputs}
        return {"id": resource.id, **properties}
