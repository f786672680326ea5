"""Azure's clouds, and the addresses that differ between them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cloud:
    names: tuple[str, ...]
    """What `azure-native:environment` may call it."""
    region_prefixes: tuple[str, ...]
    authority: str
    resource_manager: str
    batch_suffix: str
    batch_scope: str
    storage_suffix: str
    vault_suffix: str
    vault_zone: str

    def private_zone(self, endpoint: str) -> str:
        zones = {"blob": f"blob.{self.storage_suffix}", "file": f"file.{self.storage_suffix}", "vault": self.vault_zone}
        return f"privatelink.{zones.get(endpoint, self.batch_suffix)}"


PUBLIC = Cloud(
    ("public", "azurecloud", "azurepubliccloud"),
    (),
    "login.microsoftonline.com",
    "https://management.azure.com",
    "batch.azure.com",
    "https://batch.core.windows.net//.default",
    "core.windows.net",
    "vault.azure.net",
    "vaultcore.azure.net",
)
CLOUDS = (
    PUBLIC,
    Cloud(
        ("usgovernment", "usgov", "azureusgovernment", "azureusgovernmentcloud"),
        ("usgov", "usdod"),
        "login.microsoftonline.us",
        "https://management.usgovcloudapi.net",
        "batch.usgovcloudapi.net",
        "https://batch.core.usgovcloudapi.net//.default",
        "core.usgovcloudapi.net",
        "vault.usgovcloudapi.net",
        "vaultcore.usgovcloudapi.net",
    ),
    Cloud(
        ("china", "azurechinacloud"),
        ("china",),
        "login.chinacloudapi.cn",
        "https://management.chinacloudapi.cn",
        "batch.chinacloudapi.cn",
        "https://batch.chinacloudapi.cn//.default",
        "core.chinacloudapi.cn",
        "vault.azure.cn",
        "vaultcore.azure.cn",
    ),
)


def cloud_of(location: str) -> Cloud:
    return next((cloud for cloud in CLOUDS if location.startswith(cloud.region_prefixes)), PUBLIC)
