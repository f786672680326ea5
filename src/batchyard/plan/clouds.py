"""Azure's clouds, and the addresses that differ between them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cloud:
    """One of Azure's clouds, with its addresses."""

    names: tuple[str, ...]
    """The setting `azure-native:environment` may call the cloud by any of these."""
    region_prefixes: tuple[str, ...]
    """The names of its regions start with one of these. The public cloud has none, and gets every other region."""
    authority: str
    """This is the host at which Microsoft Entra signs principals in."""
    resource_manager: str
    batch_suffix: str
    batch_scope: str
    """Tokens for Batch are asked for with this scope. It has two slashes, since Batch's own identifier ends in one."""
    storage_suffix: str
    vault_suffix: str
    vault_zone: str
    """This follows `privatelink.` in the name of Key Vault's private DNS zone, which does not use `vault_suffix`."""
    registry_suffix: str

    def private_zone(self, endpoint: str) -> str:
        """Returns the private DNS zone for a kind of private endpoint.

        The kinds that are not listed here are Batch's two, `batchAccount` and `nodeManagement`, which share a zone.
        """
        zones = {
            "blob": f"blob.{self.storage_suffix}",
            "file": f"file.{self.storage_suffix}",
            "vault": self.vault_zone,
            "registry": self.registry_suffix,
        }
        return f"privatelink.{zones.get(endpoint, self.batch_suffix)}"


PUBLIC = Cloud(
    names=("public", "azurecloud", "azurepubliccloud"),
    region_prefixes=(),
    authority="login.microsoftonline.com",
    resource_manager="https://management.azure.com",
    batch_suffix="batch.azure.com",
    batch_scope="https://batch.core.windows.net//.default",
    storage_suffix="core.windows.net",
    vault_suffix="vault.azure.net",
    vault_zone="vaultcore.azure.net",
    registry_suffix="azurecr.io",
)
_US_GOVERNMENT = Cloud(
    names=("usgovernment", "usgov", "azureusgovernment", "azureusgovernmentcloud"),
    region_prefixes=("usgov", "usdod"),
    authority="login.microsoftonline.us",
    resource_manager="https://management.usgovcloudapi.net",
    batch_suffix="batch.usgovcloudapi.net",
    batch_scope="https://batch.core.usgovcloudapi.net//.default",
    storage_suffix="core.usgovcloudapi.net",
    vault_suffix="vault.usgovcloudapi.net",
    vault_zone="vaultcore.usgovcloudapi.net",
    registry_suffix="azurecr.us",
)
_CHINA = Cloud(
    names=("china", "azurechinacloud"),
    region_prefixes=("china",),
    authority="login.chinacloudapi.cn",
    resource_manager="https://management.chinacloudapi.cn",
    batch_suffix="batch.chinacloudapi.cn",
    batch_scope="https://batch.chinacloudapi.cn//.default",
    storage_suffix="core.chinacloudapi.cn",
    vault_suffix="vault.azure.cn",
    vault_zone="vaultcore.azure.cn",
    registry_suffix="azurecr.cn",
)
CLOUDS = (PUBLIC, _US_GOVERNMENT, _CHINA)


def cloud_of(location: str) -> Cloud:
    """Returns the cloud of a region, whose name must be in lower case and without spaces, as `usgovvirginia` is."""
    for cloud in CLOUDS:
        if location.startswith(cloud.region_prefixes):
            return cloud
    return PUBLIC
