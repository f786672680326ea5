"""A Key Vault and its secrets. azure-native's own resources send an API version that Azure retires in 2027.

Each takes the place of azure-native's resource of the same name by an alias. Pulumi then updates the resource, and
deletes nothing. In that one update `olds` are azure-native's outputs, which have other keys than batchyard's. So
`_VaultProvider` and `_SecretProvider` then compare the new inputs with the resource's id instead.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, NotRequired

import pulumi
from pulumi import dynamic

from batchyard.api_versions import VAULT_MANAGEMENT, retirement_of
from batchyard.dynamic.account import with_provider
from batchyard.dynamic.properties import DriftProps, changed
from batchyard.dynamic.provider import Provider, drifted, logged_progress
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import cloud_of

if TYPE_CHECKING:
    from batchyard.dataplane.vaults import Vaults

_SWITCHES_FOR_NODES = ("enabledForDeployment", "enabledForTemplateDeployment", "enabledForDiskEncryption")
_REPLACED = dynamic.DiffResult(changes=True, replaces=["id"], delete_before_replace=True)
"""The old resource is deleted first, since the new one may have the same id, as a vault in another region does."""


class VaultProps(DriftProps):
    subscriptionId: str
    resourceGroupName: str
    vaultName: str
    location: str
    tenantId: str
    tags: dict[str, str]
    isForNodes: NotRequired[bool]
    isNameChosen: NotRequired[bool]
    """The name comes from the config's `names`, and so is not random. `components/chosen_names.py` adds this input."""
    azureApiVersion: NotRequired[str]
    """The API version, which only the outputs of azure-native's resource have."""


class VaultSecretProps(DriftProps):
    vaultId: str
    location: str
    secretName: str
    value: str
    contentType: str
    accessSeconds: NotRequired[float]
    """How long a delete waits for the deployer's role on the vault to work. azure-native's outputs lack this."""
    tags: dict[str, str]


class Vault(dynamic.Resource, module="batchyard", name="Vault"):
    """A Key Vault, whose `id` is its Azure resource id.

    Access to it is given by Entra roles, and not by access policies.
    """

    def __init__(
        self,
        name: str,
        *,
        subscription_id: str,
        resource_group_name: pulumi.Input[str],
        vault_name: pulumi.Input[str],
        location: str,
        tenant_id: str,
        tags: Mapping[str, str] | None = None,
        is_for_nodes: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the vault.

        :param is_for_nodes: Azure may read it to deploy VMs. That is set only when the vault is made.
        """
        inputs: dict[str, object] = {
            "subscriptionId": subscription_id,
            "resourceGroupName": resource_group_name,
            "vaultName": vault_name,
            "location": location,
            "tenantId": tenant_id,
            "tags": dict(tags or {}),
        }
        if is_for_nodes:
            inputs["isForNodes"] = True
        super().__init__(_VaultProvider(), name, inputs, _in_place_of_azure_native("Vault", opts))


class VaultSecret(dynamic.Resource, module="batchyard", name="Secret"):
    """A secret in a Key Vault, whose `id` is its Azure resource id."""

    def __init__(
        self,
        name: str,
        *,
        vault_id: pulumi.Input[str],
        location: str,
        secret_name: pulumi.Input[str],
        value: pulumi.Input[str],
        content_type: str,
        access_seconds: float,
        tags: Mapping[str, str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares a secret in a vault.

        :param access_seconds: How long deleting it waits for the deployer's role on the vault to work.
        """
        inputs = {
            "vaultId": vault_id,
            "location": location,
            "secretName": secret_name,
            "value": pulumi.Output.secret(value),
            "contentType": content_type,
            "accessSeconds": access_seconds,
            "tags": dict(tags or {}),
        }
        super().__init__(_SecretProvider(), name, inputs, _in_place_of_azure_native("Secret", opts))


def _in_place_of_azure_native(kind: str, opts: pulumi.ResourceOptions | None) -> pulumi.ResourceOptions:
    alias = pulumi.Alias(type_=f"azure-native:keyvault:{kind}")
    return with_provider(opts).merge(pulumi.ResourceOptions(aliases=[alias]))


def _vaults(provider: Provider, location: str, access_seconds: float = 0) -> "Vaults":
    """Returns a client for vaults. `access_seconds` is how long it waits for a new role to work."""
    # This import loads Azure's SDKs, which a preview does not need.
    from batchyard.dataplane.vaults import Vaults

    cloud = cloud_of(location)
    timeout = timedelta(seconds=access_seconds)
    return Vaults(provider.sign_in(), cloud, provider.credential(cloud), timeout, logged_progress())


def _was_made_by_azure_native(olds: VaultProps) -> bool:
    """Tells whether a state is that of the azure-native resource which this one takes the place of.

    Pulumi stores `__provider` in the state of every dynamic resource, and of no other.
    """
    return "__provider" not in olds


def _vault_id(props: VaultProps) -> str:
    group = f"/subscriptions/{props['subscriptionId']}/resourceGroups/{props['resourceGroupName']}"
    return f"{group}/providers/Microsoft.KeyVault/vaults/{props['vaultName']}"


def _secret_id(props: VaultSecretProps) -> str:
    return f"{props['vaultId']}/secrets/{props['secretName']}"


class _VaultProvider(Provider, kind="vault"):
    def diff(self, id_: str, olds: VaultProps, news: VaultProps) -> dynamic.DiffResult:
        # If a deleted vault holds the name, `create_vault` picks another, and `id_` differs from what was asked for.
        # So today's request is compared with the old request, wherever the state has that.
        asked_for = id_ if _was_made_by_azure_native(olds) else _vault_id(olds)
        if _vault_id(news).lower() != asked_for.lower() or changed(olds, news, ["location"]):
            return _REPLACED
        if _was_made_by_azure_native(olds):
            _warn_of_retirement(news["vaultName"], olds)
            return dynamic.DiffResult(changes=True)
        # An update changes only the tags. The tenant and `isForNodes` are sent only when the vault is made.
        return dynamic.DiffResult(changes=bool(changed(olds, news, ["tags"]) or olds.get("drift")))

    def create(self, props: VaultProps) -> dynamic.CreateResult:
        # This import loads Azure's SDKs, which a preview does not need.
        from batchyard.dataplane.vaults import VaultNameTaken

        vaults = _vaults(self, props["location"])
        create = vaults.create_named_vault if props.get("isNameChosen") else vaults.create_vault
        settings: dict[str, object] = {"tenantId": props["tenantId"]}
        if props.get("isForNodes"):
            settings |= dict.fromkeys(_SWITCHES_FOR_NODES, True)
        try:
            vault_id = create(_vault_id(props), props["location"], settings, props["tags"])
        except VaultNameTaken as error:
            advice = "If a deploy of this stack was interrupted, run `batchyard recover`."
            raise BatchyardError(f"{error} {advice}") from None
        return dynamic.CreateResult(vault_id, dict(props))

    def update(self, id_: str, _olds: VaultProps, news: VaultProps) -> dynamic.UpdateResult:
        _vaults(self, news["location"]).update_vault(id_, news["tags"])
        return dynamic.UpdateResult(dict(news))

    def read(self, id_: str, props: VaultProps) -> dynamic.ReadResult:
        vault = _vaults(self, props["location"]).find(id_)
        if vault is None:
            return drifted(id_, props, None)
        has_its_tags = props["tags"].items() <= (vault.get("tags") or {}).items()
        return drifted(id_, props, [] if has_its_tags else ["its tags differ"])

    def delete(self, id_: str, props: VaultProps) -> None:
        _vaults(self, props["location"]).delete_vault(id_)


def _warn_of_retirement(name: str, olds: VaultProps) -> None:
    retirement = retirement_of("keyvault", olds.get("azureApiVersion", ""))
    if retirement:
        pulumi.log.warn(
            f"The stack manages the vault {name} with an API version that Azure stops serving on {retirement.day}. "
            f"This deploy moves it to {VAULT_MANAGEMENT}, and keeps the vault and its secrets. From that day, "
            "`pulumi refresh` and `destroy` fail until it has run. [api-version-retiring]"
        )


class _SecretProvider(Provider, kind="vaultSecret"):
    def diff(self, id_: str, olds: VaultSecretProps, news: VaultSecretProps) -> dynamic.DiffResult:
        if _secret_id(news).lower() != id_.lower():
            return _REPLACED
        differs = changed(olds, news, ("value", "contentType", "tags", "accessSeconds"))
        return dynamic.DiffResult(changes=bool(differs))

    def create(self, props: VaultSecretProps) -> dynamic.CreateResult:
        self._put(_secret_id(props), props)
        return dynamic.CreateResult(_secret_id(props), dict(props))

    def update(self, id_: str, olds: VaultSecretProps, news: VaultSecretProps) -> dynamic.UpdateResult:
        # A change of `accessSeconds` alone only has to reach the state, where a later delete finds it.
        if changed(olds, news, ("value", "contentType", "tags")):
            self._put(id_, news)
        return dynamic.UpdateResult(dict(news))

    def read(self, id_: str, props: VaultSecretProps) -> dynamic.ReadResult:
        # Resource Manager does not show a secret's value, so a refresh does not notice a change of it.
        if self._vaults(props).find(id_) is None:
            return drifted(id_, props, None)
        return drifted(id_, props, [])

    def delete(self, id_: str, props: VaultSecretProps) -> None:
        self._vaults(props).delete_secret(id_)

    def _put(self, secret_id: str, props: VaultSecretProps) -> None:
        self._vaults(props).put_secret(secret_id, props["value"], props["contentType"], props["tags"])

    def _vaults(self, props: VaultSecretProps) -> "Vaults":
        return _vaults(self, props["location"], props.get("accessSeconds", 0))
