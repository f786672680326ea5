"""What a pool's plan knows of the rest of the stack. Ids that the config gives are text, so they reach the hash."""

from dataclasses import dataclass

from batchyard.plan.clouds import PUBLIC, Cloud
from batchyard.plan.late import Late
from batchyard.plan.names import digest
from batchyard.spec import PoolSpec, RegistrySpec, StackSpec, StorageSpec
from batchyard.spec.resource_ids import name_of

BY_IDENTITY = {"resourceId": Late("identity")}


@dataclass(frozen=True)
class Surroundings:
    stack: StackSpec
    owner: str = ""
    cloud: Cloud = PUBLIC
    has_node_reader: bool = True

    @property
    def storage(self) -> StorageSpec:
        return self.stack.storage or StorageSpec()

    @property
    def sharing_mark(self) -> str:
        """Keeps apart the pools and applications of stacks that share an account."""
        return digest(self.owner, 6) if self.stack.account.existing else ""

    def subnet(self, pool: PoolSpec) -> str | Late:
        network = self.stack.network
        name = network.subnet_for(pool.subnet)
        return (
            network.existing.subnets[name] if network.existing and name else Late("subnet", name or pool.subnet or "")
        )

    def storage_account(self, account_id: str | None) -> str | Late:
        account_id = account_id or self.storage.existing
        return name_of(account_id).lower() if account_id else Late("storageAccount")

    def container_id(self, account_id: str | None, container: str) -> str | Late:
        account_id = account_id or self.storage.existing
        return (
            f"{account_id}/blobServices/default/containers/{container}" if account_id else Late("container", container)
        )

    def container_url(self, account_id: str | None, container: str) -> str | Late:
        if isinstance(account := self.storage_account(account_id), Late):
            return Late("containerUrl", container)
        return f"https://{account}.blob.{self.cloud.storage_suffix}/{container}"

    def certificate_id(self, name: str) -> str | Late:
        """Of the secret behind the certificate, which alone has its private key."""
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
        if pool.containers is None:
            return []
        servers = {server_of(image) for image in pool.containers.images}
        listed = {self.stack.registries[name].server for name in pool.containers.registries}
        return [
            registry
            for name, registry in sorted(self.stack.registries.items())
            if name in pool.containers.registries or registry.server in servers - listed
        ]

    def application_name(self, name: str) -> str:
        return f"{name}-{self.sharing_mark}" if self.sharing_mark else name

    def application_version(self, name: str) -> str:
        """New content is a new version, so the package of a pool that is being retired stays as it is."""
        application = self.stack.applications[name]
        return f"{application.version}-{application.source.digest[:10]}"


def server_of(image: str) -> str:
    host, slash, _ = image.partition("/")
    return host.lower() if slash and ("." in host or ":" in host) else "docker.io"
