"""The manager creates, changes and deletes resources, and refuses what would leave a reference broken."""

import re
import shutil
import time

from batchyard.sandbox.arm import pools, rules
from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.arm.kept_settings import kept_settings
from batchyard.sandbox.arm.later_properties import used_ids
from batchyard.sandbox.arm.locks import require_unlocked
from batchyard.sandbox.arm.offers import require_offered
from batchyard.sandbox.arm.types import TYPES, is_user_subscription
from batchyard.sandbox.arm.user_subscription import SubscriptionNodes
from batchyard.sandbox.arm.values import as_outputs, resource_ids
from batchyard.sandbox.batch.account import Account, Accounts
from batchyard.sandbox.roles import is_allowed
from batchyard.sandbox.world import Json, Resource, World, is_within

_TYPES_WITH_FILES = ("storage:BlobContainer", "storage:FileShare")


class ResourceManager:
    """Creates, changes and deletes the sandbox's resources."""

    def __init__(self, world: World, accounts: Accounts) -> None:
        self._world = world
        self.accounts = accounts
        self._deleted_ids: set[str] = set()
        self._recoverable: dict[str, list[Resource]] = {}
        """The deleted vaults and secrets that can be recovered.

        A list has one deleted secret, or a deleted vault followed by its secrets. Its key is the name that stays taken.
        """

    def exists(self, resource_id: str) -> bool:
        """Tells whether a resource exists.

        What lies outside the groups that the sandbox made is taken to exist, unless a fault script denies it or it
        has been deleted here.
        """
        if self._world.is_scripted_as_missing(resource_id):
            return False
        group = self._world.find(_group_id_of(resource_id))
        is_outside = group is None or group.is_outside
        if is_outside and resource_id.lower() not in self._deleted_ids:
            return True
        # A storage account's blob service exists with the account.
        return self._world.find(resource_id.removesuffix("/blobServices/default")) is not None

    def outputs(self, resource: Resource) -> Json:
        """Returns a resource's properties as Azure shows them now, without the ones that can only be written."""
        if resource.token == "batch:Pool":
            return as_outputs(pools.live_outputs(self._world, self.accounts, resource))
        outputs = dict(resource.outputs)
        if resource.token == "keyvault:Secret":
            outputs["properties"] = {"contentType": resource.inputs["properties"].get("contentType")}
        return as_outputs(outputs)

    def create(self, token: str, inputs: Json, subscription: str) -> Resource:
        """Creates a resource, or recovers a deleted vault if the inputs ask for that.

        Unlike `put`, it refuses one that already exists, as azure-native does, and one whose name a deleted one holds.
        """
        resource_id = TYPES[token].id_of(subscription, inputs)
        if token == "keyvault:Vault" and inputs["properties"].get("createMode") == "recover":
            return self.recover(resource_id, inputs["location"])
        if TYPES[token].is_soft_deleted and _held_name(resource_id) in self._recoverable:
            code = "ConflictError" if token == "keyvault:Vault" else "Conflict"
            raise ArmError(code, f"'{resource_id}' is in a deleted but recoverable state.")
        if token == "operationalinsights:Workspace" and resource_id.lower() in self._deleted_ids:
            # Azure should bring a deleted workspace back, but users report a conflict, or one that does not work.
            raise ArmError("Conflict", f"'{resource_id}' is in a soft-deleted state.")
        existing = self._world.find(resource_id)
        if existing:
            raise ArmError("Conflict", f"cannot create already existing resource '{existing.id}'")
        return self.put(token, inputs, subscription)

    def recover(self, resource_id: str, location: str | None = None) -> Resource:
        """Brings back a deleted secret, or a deleted vault with its secrets but without its role assignments.

        `location` must be the deleted vault's region. A secret has none.
        """
        resources = self._recoverable.get(_held_name(resource_id))
        if not resources or resources[0].id.lower() != resource_id.lower():
            raise ArmError("SoftDeletedVaultDoesNotExist", "There is nothing to recover in this group.")
        if resources[0].inputs.get("location") != location:
            raise ArmError("SoftDeletedVaultDoesNotExist", "There is nothing to recover in this region.")
        for resource in self._recoverable.pop(_held_name(resource_id)):
            self._world.resources[resource.id.lower()] = resource
            self._world.record("arm", operation="recover", type=resource.token, name=resource.name)
        return resources[0]

    def put(self, token: str, inputs: Json, subscription: str) -> Resource:
        """Creates a resource, or replaces all the inputs of one that exists."""
        resource_id = TYPES[token].id_of(subscription, inputs)
        old = self._world.find(resource_id)
        if old:
            inputs = {**kept_settings(self._world, old), **inputs}
        self._require_parents(token, inputs, subscription)
        self._require_references(inputs)
        if old is None:
            self._require_free_name(token, inputs)
            require_offered(self._world, token, inputs)
        rules.check(self._world, token, resource_id, inputs, old)

        created = old.created if old else time.time()
        resource = Resource(resource_id, token, inputs, self._stored_outputs(token, inputs, old), created)
        self._tell_service(resource, old)
        self._world.resources[resource_id.lower()] = resource
        self._world.record("arm", operation="update" if old else "create", type=token, name=resource.name)
        return resource

    def _require_parents(self, token: str, inputs: Json, subscription: str) -> None:
        path = TYPES[token].path.replace("{subscription}", subscription)
        placeholders = list(re.finditer(r"/\{\w+\}", path))
        # The path up to a placeholder is the id of a parent, except that the last is the resource's own name.
        for placeholder in placeholders[:-1]:
            parent_id = path[: placeholder.end()].format_map(inputs)
            if self._world.find(parent_id) is None:
                raise ArmError("ParentResourceNotFound", f"The resource '{parent_id}' was not found.")

    def _require_references(self, inputs: Json) -> None:
        for resource_id in resource_ids(inputs):
            if not self.exists(resource_id):
                raise ArmError("InvalidResourceReference", f"The resource '{resource_id}' was not found.")

    def _require_free_name(self, token: str, inputs: Json) -> None:
        resource_type = TYPES[token]
        name = inputs[resource_type.name_input]
        if resource_type.has_global_name and any(other.name == name for other in self._world.of_type(token)):
            raise ArmError("NameAlreadyTaken", f"The name '{name}' is already in use.")

    def _stored_outputs(self, token: str, inputs: Json, old: Resource | None) -> Json:
        resource_type = TYPES[token]
        # The inputs that make up the id are no properties, apart from the scope of a role assignment.
        outputs = {
            key: value for key, value in inputs.items() if key not in resource_type.path_inputs or key == "scope"
        }
        # What Azure generates, such as an identity's client id, stays the same through an update.
        for key, generated in resource_type.read_only(self._world, inputs).items():
            outputs[key] = old.outputs[key] if old else generated
        outputs["name"] = inputs[resource_type.name_input]
        return outputs

    def _tell_service(self, resource: Resource, old: Resource | None) -> None:
        """Passes a new or changed resource on to the service that acts it out.

        Most resources are only records. These few also exist in the model of Batch, or as a directory.
        """
        if resource.token == "batch:Pool":
            pools.put(self._world, self.accounts, resource, old)
        elif resource.token == "batch:BatchAccount" and old is None:
            self.accounts[resource.name] = Account(self._world, resource.name, resource.id)
            if is_user_subscription(resource.inputs):
                self.accounts[resource.name].use_subscription(SubscriptionNodes(self._world, resource))
        elif resource.token in _TYPES_WITH_FILES:
            directory = self._world.storage_directory(resource.inputs["accountName"], resource.name)
            directory.mkdir(parents=True, exist_ok=True)

    async def delete(self, resource_id: str, principal: str) -> None:
        """Deletes a resource with all that lies inside it. As on Azure, one that does not exist is no error.

        `principal` is the caller. Its roles are checked here only for a secret, which the vault's data plane deletes.
        """
        target = self._world.find(resource_id)
        is_secret = target is not None and target.token == "keyvault:Secret"
        if is_secret and not is_allowed(self._world, principal, "secrets/delete", resource_id):
            raise ArmError("Forbidden", "A secret is deleted through the data plane, which refuses this caller.")
        require_unlocked(self._world, resource_id)
        doomed = [resource for resource in self._world.resources.values() if is_within(resource.id, resource_id)]
        self._require_unused(doomed)
        # A child has a longer id than its parent, and goes first.
        for resource in sorted(doomed, key=lambda resource: len(resource.id), reverse=True):
            await self._remove(resource)
        self._keep_recoverable(doomed)

    def _require_unused(self, doomed: list[Resource]) -> None:
        held_ids = set()
        for resource in doomed:
            # An application package has no entry in the table of types.
            if resource.token in TYPES and TYPES[resource.token].held_while_used:
                held_ids.add(resource.id.lower())
        for other in self._world.resources.values():
            if other in doomed:
                continue
            ids_in_use = held_ids & used_ids(other)
            if ids_in_use:
                raise ArmError("InUseCannotBeDeleted", f"'{min(ids_in_use)}' is in use by '{other.id}'.")

    async def _remove(self, resource: Resource) -> None:
        if resource.token == "batch:Pool":
            await self.accounts[resource.inputs["accountName"]].delete_pool(resource.name)
        elif resource.token == "batch:BatchAccount":
            account = self.accounts.pop(resource.name)
            account.network.close()
        elif resource.token in _TYPES_WITH_FILES:
            directory = self._world.storage_directory(resource.inputs["accountName"], resource.name)
            shutil.rmtree(directory, ignore_errors=True)
        self._world.resources.pop(resource.id.lower(), None)
        self._deleted_ids.add(resource.id.lower())
        self._world.record("arm", operation="delete", type=resource.token, name=resource.name)

    def _keep_recoverable(self, deleted: list[Resource]) -> None:
        """Keeps deleted vaults and secrets, so that they can be recovered.

        Secrets that are deleted with their vault come back with it. One that is deleted alone comes back alone.
        """
        vaults = [resource for resource in deleted if resource.token == "keyvault:Vault"]
        secrets = [resource for resource in deleted if resource.token == "keyvault:Secret"]
        for vault in vaults:
            self._recoverable[_held_name(vault.id)] = [vault]
        for secret in secrets:
            if vaults:
                vault_name = _held_name(secret.id).partition("/")[0]
                self._recoverable[vault_name].append(secret)
            else:
                self._recoverable[_held_name(secret.id)] = [secret]


def _group_id_of(resource_id: str) -> str:
    """Returns the start of an id, up to `/subscriptions/ID/resourceGroups/NAME`."""
    return "/".join(resource_id.split("/")[:5])


def _held_name(resource_id: str) -> str:
    """Returns the name that a deleted vault or secret holds: `VAULT` or `VAULT/secrets/NAME`.

    A deleted vault's name stays taken in every group and region.
    """
    return resource_id.lower().partition("/microsoft.keyvault/vaults/")[2]
