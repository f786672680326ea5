"""Finds the ids of the holders and scopes of a stack's roles, in its state or else from the names in its config."""

from dataclasses import dataclass

from batchyard.plan.access.assignments import Holder
from batchyard.plan.chosen_names import chosen_name
from batchyard.plan.late import Late
from batchyard.recovery.state import Entry
from batchyard.spec import StackSpec

_CONTAINERS = "blobServices/default/containers"
# These are Azure's resource types, by the field of `NamesSpec` that names such a resource.
_RESOURCE_TYPES = {
    "account": "Microsoft.Batch/batchAccounts",
    "storage": "Microsoft.Storage/storageAccounts",
    "auto_storage": "Microsoft.Storage/storageAccounts",
    "vault": "Microsoft.KeyVault/vaults",
    "identity": "Microsoft.ManagedIdentity/userAssignedIdentities",
}


@dataclass(frozen=True)
class Place:
    """A resource id or an object id. If neither is known yet, it is a description in angle brackets."""

    id: str
    exists: bool = True
    """It is False for what a deploy has yet to make."""


@dataclass(frozen=True)
class RolePlaces:
    """What is known of one stack's resources."""

    spec: StackSpec
    entries: list[Entry]
    """These are the resources in the stack's state."""
    subscription_id: str | None
    """The stack deploys to this subscription, if that is known without the state."""

    @property
    def first_deployer(self) -> str | None:
        """Returns the object id of whoever deployed first, who gets the deployers' roles if the config lists none.

        The assignments of those roles have it as their principal. A stack on an existing account may assign none of
        them, so it also keeps the object id as the id of a `FirstName` resource.
        """
        for entry in self.entries:
            if entry.kind == "FirstName" and entry.name == "first-deployer":
                return entry.id
            if entry.type.endswith(":RoleAssignment") and entry.name.endswith(".first-deployer"):
                return str(entry.inputs["principalId"])
        return None

    def principal(self, holder: Holder) -> Place:
        """Returns the holder's object id. Until a deploy has seen an identity, its resource id stands for it."""
        if holder.kind == "objectId":
            return Place(holder.name)
        if holder.kind == "firstDeployer":
            # A holder has this kind only while `first_deployer` is unknown. After that, its kind is `objectId`.
            return Place("<whoever deploys first>", exists=False)
        identity = Place(holder.name)
        if holder.kind == "ownIdentity":
            identity = self._own_resource("UserAssignedIdentity", holder.name, "identity")
        for entry in self.entries:
            if entry.id.lower() == identity.id.lower() and entry.outputs.get("principalId"):
                return Place(entry.outputs["principalId"])
        return identity

    def scope(self, scope: str | Late) -> Place:
        """Returns the resource id of a scope. The logical names here are those that the components give."""
        if isinstance(scope, str):
            return Place(scope)
        match scope.kind:
            case "subscription":
                return self._subscription()
            case "account":
                return self._own_resource("BatchAccount", "batch", "account")
            case "storage":
                return self._own_resource("StorageAccount", "storage", "storage")
            case "autoStorage":
                return self._own_resource("StorageAccount", "batch.auto-storage", "auto_storage")
            case "container":
                return self._container(f"storage.{scope.name}", Late("storage"), scope.name)
            case "files":
                return self._container("batch.files", Late("autoStorage"), "batchyard-files")
            case "vault":
                return self._own_resource("Vault", scope.name, "vault")
            case "certificate":
                return self._own_resource("Secret", f"certificates.{scope.name}")
            case "slurmSecret":
                return self._own_resource("Secret", f"slurm.{scope.name}")
        raise ValueError(f"No role is assigned on {scope}.")

    def _subscription(self) -> Place:
        """Reads the subscription from the id of a deployed resource, or else falls back on `subscription_id`."""
        own_ids = [entry.id for entry in self.entries if entry.type.endswith((":ResourceGroup", ":BatchAccount"))]
        subscriptions = [own_id.split("/")[2] for own_id in own_ids if own_id.startswith("/subscriptions/")]
        subscription_id = subscriptions[0] if subscriptions else self.subscription_id
        if subscription_id is None:
            return Place("<the subscription>", exists=False)
        return Place(f"/subscriptions/{subscription_id}")

    def _container(self, logical_name: str, account: Late, name: str) -> Place:
        """Finds a blob container. Before it is deployed, its id follows from its account's, if that is known."""
        container = self._own_resource("BlobContainer", logical_name)
        account_id = self.scope(account).id
        is_account_id_known = account_id.startswith("/")
        if container.exists or not is_account_id_known:
            return container
        return Place(f"{account_id}/{_CONTAINERS}/{name}", exists=False)

    def _own_resource(self, type_name: str, logical_name: str, kind: str | None = None) -> Place:
        """Finds a resource that the stack makes. Before it is deployed, its id is known only if the config names it.

        :param kind: The field of `NamesSpec` that can name the resource, if there is one.
        """
        for entry in self.entries:
            if entry.type.endswith(f":{type_name}") and entry.name == logical_name:
                return Place(entry.id)
        choice = chosen_name(self.spec.names, kind, logical_name) if kind else None
        group = self.spec.resource_group.existing or self.spec.resource_group.name
        subscription = self._subscription()
        if kind and choice and group and subscription.exists:
            group_id = f"{subscription.id}/resourceGroups/{group}"
            return Place(f"{group_id}/providers/{_RESOURCE_TYPES[kind]}/{choice.name}", exists=False)
        return Place(f"<{type_name} {logical_name}>", exists=False)
