"""What the plan of a pool or job knows of the rest of its stack.

Where the config names a resource by its id, these methods return text, so a change to that id changes a pool's hash.
Where the stack makes the resource, they return a stand-in, which a component fills in later.
"""

from dataclasses import dataclass

from batchyard.plan.clouds import PUBLIC, Cloud
from batchyard.plan.late import Late
from batchyard.plan.names import digest
from batchyard.spec import PoolSpec, RegistrySpec, StackSpec, StorageSpec
from batchyard.spec.resource_ids import name_of

BY_IDENTITY = {"resourceId": Late("identity")}
"""As an `identityReference`, this has Batch sign in as the pool's own identity."""


@dataclass(frozen=True)
class StackContext:
    """A stack's config, with the ids and addresses that its pools and jobs refer to."""

    stack: StackSpec
    owner: str = ""
    """The text that marks pools and jobs as this stack's. It is empty for a caller that has only the config."""
    cloud: Cloud = PUBLIC
    has_node_reader: bool = True
    """The Batch account has an identity with which nodes download application packages."""

    @property
    def storage(self) -> StorageSpec:
        return self.stack.storage or StorageSpec()

    @property
    def sharing_mark(self) -> str:
        """Returns a short hash that keeps this stack's pools and applications apart from others' in the same account.

        It is empty unless the account is an existing one, which other stacks may use too.
        """
        return digest(self.owner, 6) if self.stack.account.existing else ""

    def subnet(self, pool: PoolSpec) -> str | Late:
        """Returns the id of the subnet that the pool's nodes are in."""
        network = self.stack.network
        name = network.subnet_for(pool.subnet)
        if network.existing and name:
            return network.existing.subnets[name]
        # `name` is None if the network has no such subnet, which a rule of `batchyard check` reports.
        return Late("subnet", name or pool.subnet or "")

    def storage_account(self, account_id: str | None) -> str | Late:
        """Returns the account's name. Here and below, no `account_id` means the stack's own storage account."""
        account_id = account_id or self.storage.existing
        if account_id:
            return name_of(account_id).lower()
        return Late("storageAccount")

    def container_id(self, account_id: str | None, container: str) -> str | Late:
        account_id = account_id or self.storage.existing
        if account_id:
            return f"{account_id}/blobServices/default/containers/{container}"
        return Late("container", container)

    def container_url(self, account_id: str | None, container: str) -> str | Late:
        account = self.storage_account(account_id)
        if isinstance(account, Late):
            return Late("containerUrl", container)
        return f"https://{account}.blob.{self.cloud.storage_suffix}/{container}"

    def certificate_id(self, name: str) -> str | Late:
        """Returns the id of the Key Vault secret behind the certificate, since only the secret has the private key."""
        certificate = self.stack.certificates[name]
        if not certificate.vault_id:
            return Late("certificate", name)
        return f"{certificate.vault_id}/secrets/{certificate.name or name}"

    def certificate_url(self, name: str) -> str | Late:
        certificate = self.stack.certificates[name]
        if not certificate.vault_id:
            return Late("certificateUrl", name)
        host = f"{name_of(certificate.vault_id).lower()}.{self.cloud.vault_suffix}"
        return f"https://{host}/secrets/{certificate.name or name}"

    def registries(self, pool: PoolSpec) -> list[RegistrySpec]:
        """Returns the registries that a pool signs in to: those that it lists, and those of its images' servers."""
        if pool.containers is None:
            return []
        image_servers = {server_of(image) for image in pool.containers.images}
        if pool.start_task.container:
            image_servers.add(server_of(pool.start_task.container.image))
        listed_servers = {self.stack.registries[name].server for name in pool.containers.registries}
        # Several registries may have one server. If the pool lists one of them, an image does not bring in the others.
        unlisted_servers = image_servers - listed_servers
        return [
            registry
            for name, registry in sorted(self.stack.registries.items())
            if name in pool.containers.registries or registry.server in unlisted_servers
        ]

    def application_name(self, name: str) -> str:
        return f"{name}-{self.sharing_mark}" if self.sharing_mark else name

    def application_version(self, name: str) -> str:
        """Returns an application's version in Batch, which ends in a hash of its content.

        New content is a new version, so the package of a pool that is being retired stays as it is.
        """
        application = self.stack.applications[name]
        return f"{application.version}-{application.source.digest[:10]}"


def server_of(image: str) -> str:
    """Returns the registry that an image comes from.

    As in Docker, the first part of an image's name is a registry only if it has a dot or a port.
    """
    host, slash, _ = image.partition("/")
    if slash and ("." in host or ":" in host):
        return host.lower()
    return "docker.io"
