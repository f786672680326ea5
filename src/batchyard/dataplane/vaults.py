"""The stack's own Key Vaults and their secrets. Every step is safe to repeat."""

from collections.abc import Mapping
from datetime import timedelta

from azure.core.credentials import TokenCredential

from batchyard.api_versions import VAULT_MANAGEMENT
from batchyard.dataplane.transport.service import Service, ServiceError, ignoring
from batchyard.dataplane.transport.sign_in import SignIn, signed_pipeline
from batchyard.dataplane.transport.waiting import Progress, polls, wait_until
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import Cloud
from batchyard.plan.names import digest
from batchyard.plan.wire import Body
from batchyard.spec.resource_ids import name_of
from batchyard.spec.times import format_duration

_PROVISIONING_TIMEOUT = timedelta(minutes=15)
_RECOVERY_TIMEOUT = timedelta(minutes=5)
_RETENTION_DAYS = 7
"""A deleted vault or secret holds its name for this long. It is the shortest time that Azure allows."""
_OTHER_NAMES = 5
"""A vault whose name is held is tried under this many other names."""
_VARIED_CHARACTERS = 4
"""The other names differ in this many last characters. They are no longer, since the name may be at Azure's limit."""


class VaultNameTaken(BatchyardError):
    """The name that the user has chosen belongs to a vault that exists, or that is deleted but not yet purged."""


class Vaults:
    """Creates, changes and deletes Key Vaults and their secrets."""

    def __init__(
        self, sign_in: SignIn, cloud: Cloud, credential: TokenCredential, access_timeout: timedelta, progress: Progress
    ) -> None:
        self._cloud = cloud
        self._credential = credential
        self._access_timeout = access_timeout
        self._progress = progress
        url = sign_in.resource_manager(cloud)
        pipeline = signed_pipeline(url, credential, cloud.resource_manager)
        self._management = _VaultManagement(url, pipeline, access_timeout, progress)
        # The stack assigns no role that allows registering a service, so this client does not wait for one.
        self._providers = _Providers(url, pipeline, timedelta(0), progress)

    def find(self, resource_id: str) -> Body | None:
        """Returns a vault, or a secret without its value. Returns None if it does not exist."""
        try:
            found: Body = self._management.send("GET", resource_id).json()
        except ServiceError as error:
            if error.status != 404:
                raise
            return None
        return found

    def create_vault(self, vault_id: str, location: str, settings: Body, tags: Mapping[str, str]) -> str:
        """Creates or recovers the vault, and returns its id. `settings` are properties, such as its `tenantId`.

        It gets another name if a deleted vault holds this one and cannot be recovered here.
        """
        for candidate in with_other_names(vault_id):
            if self.find(candidate) or self._create(candidate, location, settings, tags):
                self._settle(candidate, tags)
                return candidate
        raise BatchyardError(
            f"Deleted vaults hold every name tried for {vault_id}. "
            "Purge them with `az keyvault purge`, and run `pulumi up` again."
        )

    def create_named_vault(self, vault_id: str, location: str, settings: Body, tags: Mapping[str, str]) -> str:
        """Creates or recovers a vault whose name the user has chosen. One that exists may be someone else's."""
        if self.find(vault_id) or not self._create(vault_id, location, settings, tags):
            raise VaultNameTaken(
                f"Another vault, which may be a deleted one, has the name {name_of(vault_id)}. Choose another in "
                "names.vault."
            )
        self._settle(vault_id, tags)
        return vault_id

    def update_vault(self, vault_id: str, tags: Mapping[str, str]) -> None:
        if self.find(vault_id) is None:
            raise BatchyardError(f"The vault {vault_id} does not exist. Run `pulumi refresh`, then `pulumi up`.")
        self._settle(vault_id, tags)

    def _settle(self, vault_id: str, tags: Mapping[str, str]) -> None:
        """Waits until the vault can be used, and gives it the tags."""
        if not wait_until(lambda: self._is_provisioned(vault_id), _PROVISIONING_TIMEOUT):
            raise BatchyardError(
                f"The vault {vault_id} is not ready after {format_duration(_PROVISIONING_TIMEOUT)}. "
                "Run `pulumi up` again."
            )
        vault = self.find(vault_id) or {}
        if (vault.get("tags") or {}) != tags:
            self._management.send("PATCH", vault_id, {"tags": dict(tags)})

    def delete_vault(self, vault_id: str) -> None:
        if self.find(vault_id):
            self._management.send("DELETE", vault_id)

    def put_secret(self, secret_id: str, value: str, content_type: str, tags: Mapping[str, str]) -> None:
        """Stores a secret through Resource Manager.

        That needs neither a role on the vault nor a way through its firewall.
        """
        # From here on, the client masks the value in its errors.
        self._management.hiding([value])
        body = {"tags": dict(tags), "properties": {"value": value, "contentType": content_type}}
        for _ in polls(_RECOVERY_TIMEOUT):
            try:
                self._management.send("PUT", secret_id, body)
                return
            except ServiceError as error:
                if error.status != 409:
                    raise
                conflict = error
            # A deleted secret still holds its name. Pools know the secret by that name, so it is recovered.
            with ignoring("SecretNotFound", "Conflict"):
                self._data_plane(secret_id).send("POST", f"/deletedsecrets/{name_of(secret_id)}/recover")
        raise conflict

    def delete_secret(self, secret_id: str) -> None:
        """Deletes a secret through the vault's data plane, since Resource Manager cannot."""
        if self.find(secret_id) is None:
            return
        with ignoring("SecretNotFound"):
            self._data_plane(secret_id).send("DELETE", f"/secrets/{name_of(secret_id)}")

    def _data_plane(self, secret_id: str) -> Service:
        # A secret's id ends in `/vaults/VAULT/secrets/SECRET`.
        vault_name = secret_id.split("/")[-3]
        url = f"https://{vault_name}.{self._cloud.vault_suffix}"
        pipeline = signed_pipeline(url, self._credential, f"https://{self._cloud.vault_suffix}")
        return _Secrets(url, pipeline, self._access_timeout, self._progress)

    def _create(self, vault_id: str, location: str, settings: Body, tags: Mapping[str, str]) -> bool:
        """Creates or recovers a vault, and returns False if its name is held.

        A deleted vault can be recovered only into its own group and region.
        """
        properties = {
            **settings,
            "sku": {"family": "A", "name": "standard"},
            "accessPolicies": [],
            "enableRbacAuthorization": True,
            "enableSoftDelete": True,
            "softDeleteRetentionInDays": _RETENTION_DAYS,
        }
        body = {"location": location, "tags": dict(tags), "properties": properties}
        with ignoring("ConflictError", "VaultAlreadyExists"):
            self._put_once_registered(vault_id, body)
            return True
        # The name is taken, perhaps by a deleted vault that can be recovered.
        try:
            self._management.send("PUT", vault_id, {**body, "properties": {**properties, "createMode": "recover"}})
        except ServiceError as error:
            if error.status not in (400, 404, 409):
                raise
            # Azure has no such vault to recover here. But an earlier request, whose reply was lost, may have made or
            # recovered it.
            return self.find(vault_id) is not None
        return True

    def _put_once_registered(self, vault_id: str, body: Body) -> None:
        """Creates a vault. A subscription that has never had a vault must first register the service."""
        subscription = "/".join(vault_id.split("/")[:3])
        for _ in polls(_PROVISIONING_TIMEOUT):
            with ignoring("MissingSubscriptionRegistration"):
                self._management.send("PUT", vault_id, body)
                return
            self._progress("registering Microsoft.KeyVault in the subscription")
            self._providers.send("POST", f"{subscription}/providers/Microsoft.KeyVault/register")
        raise BatchyardError("Microsoft.KeyVault is still being registered. Run `pulumi up` again later.")

    def _is_provisioned(self, vault_id: str) -> bool:
        vault = self.find(vault_id)
        return vault is not None and vault["properties"].get("provisioningState") != "RegisteringDns"


def with_other_names(vault_id: str) -> list[str]:
    """Returns the ids to try. They are the same every time, so a repeat finds the vault of an interrupted attempt."""
    stem = vault_id[:-_VARIED_CHARACTERS]
    others = [stem + digest([vault_id.lower(), attempt], _VARIED_CHARACTERS) for attempt in range(_OTHER_NAMES)]
    return [vault_id, *others]


class _VaultManagement(Service):
    api_version = VAULT_MANAGEMENT

    def awaits_role(self, error: ServiceError) -> bool:
        """Returns False, since the stack assigns no role that these calls need, and waiting would not help."""
        return False


class _Providers(Service):
    """Resource Manager's API for registering a service in a subscription."""

    api_version = "2021-04-01"

    def missing_role(self, error: ServiceError, method: str) -> str:
        return "Ask an owner of the subscription to run `az provider register --namespace Microsoft.KeyVault`."


class _Secrets(Service):
    """The data plane of one vault."""

    api_version = "7.5"

    def missing_role(self, error: ServiceError, method: str) -> str:
        return (
            "This principal needs the role Key Vault Secrets Officer on the vault. "
            "Add its object id under batchyard:account.deployers."
        )
