"""The storage account for users' data."""

import pulumi
from pulumi_azure_native import storage

from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.spec import StorageSpec


def keyless_account(
    name: str, group: ResourceGroup, parent: pulumi.Resource, *, protect: bool
) -> storage.StorageAccount:
    return storage.StorageAccount(
        name,
        account_name=group.names.account(name),
        kind="StorageV2",
        sku=storage.SkuArgs(name="Standard_LRS"),
        allow_shared_key_access=False,
        allow_blob_public_access=False,
        default_to_o_auth_authentication=True,
        enable_https_traffic_only=True,
        minimum_tls_version="TLS1_2",
        **group.placement,
        opts=keeping_name(parent, "accountName", protect=protect or None),
    )


class Storage(pulumi.ComponentResource):
    id: pulumi.Output[str]
    name: pulumi.Output[str]
    blob_endpoint: pulumi.Output[str]
    container_ids: dict[str, pulumi.Output[str]]

    def __init__(
        self, name: str, spec: StorageSpec, *, group: ResourceGroup, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("batchyard:index:Storage", name, None, opts)
        account = keyless_account(name, group, self, protect=spec.protect)
        self.id, self.name, self.blob_endpoint = account.id, account.name, account.primary_endpoints.blob
        self.container_ids = {
            container: storage.BlobContainer(
                f"{name}.{container}",
                resource_group_name=group.name,
                account_name=account.name,
                container_name=container,
                opts=pulumi.ResourceOptions(parent=self, protect=spec.protect or None),
            ).id
            for container in sorted(spec.containers)
        }
        self.register_outputs({})
