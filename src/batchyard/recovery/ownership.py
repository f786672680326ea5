"""Decides whether a resource that Azure has was made by the interrupted deploy.

A pending create proves nothing by itself. Someone else may hold the name, and the create may have been about to fail
for that reason. If the state took in such a resource, a later `pulumi destroy` would delete it.
"""

from dataclasses import dataclass
from datetime import datetime

from batchyard.plan.names import Names, digest
from batchyard.plan.wire import OWNER_KEY, Body
from batchyard.recovery.arm_ids import subscription_of
from batchyard.recovery.state import Entry


@dataclass(frozen=True)
class Ownership:
    """Judges whose a resource is, from the stack's state and the time at which the interrupted deploy began."""

    entries: list[Entry]
    organization: str
    began_at: datetime
    """The interrupted deploy made nothing before this."""

    def doubt(self, entry: Entry, resource_id: str, in_azure: Body) -> str | None:
        """Returns why the resource may be someone else's, or None if the deploy made it.

        `entry` is the resource's pending create in the state, and `in_azure` is what Azure has at `resource_id`.
        """
        if entry.token == "batch:Pool":
            return self._doubt_about_pool(entry, in_azure)
        if self._has_generated_name(entry, resource_id):
            return None
        existed_at = _earliest_known_time(in_azure)
        if existed_at is not None and existed_at < self.began_at:
            return "it is older than the interrupted deploy"
        # A recent time proves that the resource is new only if it is a time of creation. An old resource can have a
        # recent time of last change.
        if _creation_times(in_azure):
            return None
        if self._lies_in_own_resource(resource_id) or self._refers_to_own_resource(in_azure):
            return None
        return "nothing shows that this stack made it"

    def _names(self, entry: Entry, subscription: str = "", group: str = "") -> Names:
        """Returns the names that the entry's stack generates. Their `owner` needs no subscription and no group."""
        return Names(subscription, self.organization, entry.project, entry.stack, group)

    def _doubt_about_pool(self, entry: Entry, pool: Body) -> str | None:
        """Returns why a pool may not be this stack's, or None if it is.

        People also make pools by hand in the stack's own account, so only the owner in a pool's metadata counts.
        """
        metadata = _properties(pool).get("metadata") or []
        owner = next((pair["value"] for pair in metadata if pair["name"] == OWNER_KEY), None)
        if owner == self._names(entry).owner:
            return None
        if owner is None:
            return "it lacks this stack's mark"
        return f"it belongs to the stack {owner}"

    def _has_generated_name(self, entry: Entry, resource_id: str) -> bool:
        """Tells whether a resource's name is random or holds a hash of this stack, and so cannot be someone else's."""
        # A vault has this input if the config's `names` chose its name, which is then not random.
        if entry.inputs.get("isNameChosen"):
            return False
        if entry.token in ("authorization:RoleAssignment", "keyvault:Vault") or entry.kind == "Vault":
            # These names are random. A vault is a dynamic resource, or azure-native's in an older state.
            return True
        name = resource_id.rpartition("/")[2]
        if entry.token == "batch:Application":
            # In an account that stacks may share, the name ends in this hash, which is `StackContext.sharing_mark`.
            return name.endswith(f"-{digest(self._names(entry).owner, 6)}")
        # A generated name also depends on the resource group, which the stack either makes or is given.
        groups = [other.name for other in self.entries if other.component == "ResourceGroup"]
        groups.append(str(entry.inputs.get("resourceGroupName")))
        for group in groups:
            names = self._names(entry, subscription_of(resource_id), group)
            if name in (names.resource_group(), names.account(entry.name), names.local(entry.name)):
                return True
        return False

    def _lies_in_own_resource(self, resource_id: str) -> bool:
        """Tells whether the resource is inside one that the stack has made, as a subnet is inside its network."""
        for other in self.entries:
            # Pulumi calls a resource external if the program only reads it.
            is_own = other.token and other.id and not other.fields.get("external")
            if is_own and resource_id.lower().startswith(f"{other.id.lower()}/"):
                return True
        return False

    def _refers_to_own_resource(self, resource: Body) -> bool:
        """Tells whether a resource is an account with the stack's auto-storage, or an endpoint to something of its own.

        A Batch account and a private endpoint do not show when they were made. And if the config's `names` chose their
        names, someone else could have chosen the same.
        """
        properties = _properties(resource)
        targets = [(properties.get("autoStorage") or {}).get("storageAccountId")]
        for connection in properties.get("privateLinkServiceConnections") or []:
            targets.append((_properties(connection) or connection).get("privateLinkServiceId"))
        own_ids = {
            other.id.lower() for other in self.entries if other.is_batchyards and not other.fields.get("external")
        }
        return any(target.lower() in own_ids for target in targets if target)


def _properties(resource: Body) -> Body:
    return resource.get("properties") or {}


def _creation_times(resource: Body) -> list[datetime]:
    """Returns the times of creation that a resource shows.

    Each Azure service has its own place for the time at which a resource was made, and some have none.
    """
    candidates = [
        resource.get("createdTime"),
        (resource.get("systemData") or {}).get("createdAt"),
        _properties(resource).get("creationTime"),
        _properties(resource).get("timeCreated"),
    ]
    return _comparable_times(candidates)


def _comparable_times(texts: list[str | None]) -> list[datetime]:
    """Parses the times that are given. One without a zone cannot be compared with the deploy's, and is left out."""
    times = [datetime.fromisoformat(text) for text in texts if text]
    return [time for time in times if time.tzinfo]


def _earliest_known_time(resource: Body) -> datetime | None:
    """Returns the earliest time at which the resource is known to have existed."""
    # A blob container or a file share shows only when it last changed.
    last_change = _properties(resource).get("lastModifiedTime")
    return min(_creation_times(resource) + _comparable_times([last_change]), default=None)
