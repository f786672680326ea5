"""What the other components give a pool: the values behind its plan's stand-ins, and what it must wait for."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi_azure_native import managedidentity

from batchyard.components.account import Account
from batchyard.components.application import Application
from batchyard.components.certificates import Certificates
from batchyard.components.network import Network
from batchyard.components.storage import Storage
from batchyard.plan.late import Late
from batchyard.plan.stack_context import StackContext
from batchyard.spec import NamesSpec, PoolSpec, RegistrySpec, StackSpec
from batchyard.spec.sweep import BlobsSpec


@contextlib.contextmanager
def naming_what_is_missing(pool_name: str) -> Iterator[None]:
    """Turns a failed look-up into an error that names what the pool lacks.

    A program that uses the components one by one may leave out one that the pool or its work refers to.
    """
    try:
        yield
    except KeyError as missing:
        raise pulumi.RunError(
            f"The pool {pool_name} uses {missing}. Pass the component or secret that provides it."
        ) from None


@dataclass(frozen=True)
class PoolSources:
    """The components and secrets that a pool draws on."""

    account: Account
    network: Network
    storage: Storage | None
    registries: Mapping[str, RegistrySpec]
    certificates: Certificates | None
    applications: Mapping[str, Application]
    secrets: Mapping[str, pulumi.Input[str]]

    def as_stack(self, tags: dict[str, str], revision: int = 0, names: NamesSpec | None = None) -> StackSpec:
        """Returns the config that these components would come from, since a pool is planned against a config."""
        return StackSpec.model_construct(
            tags=tags,
            revision=revision,
            names=names or NamesSpec(),
            account=self.account.spec,
            network=self.network.spec,
            storage=self.storage.spec if self.storage else None,
            registries=dict(self.registries),
            certificates=self.certificates.specs if self.certificates else {},
            applications={name: application.spec for name, application in self.applications.items()},
        )

    def value(self, late: Late, identity: managedidentity.UserAssignedIdentity) -> pulumi.Input[str]:
        """Returns the value behind a stand-in, and raises KeyError if no component or secret provides it."""
        storage = self.storage
        certificates = self.certificates
        name = late.name
        match late.kind:
            case "secret":
                return pulumi.Output.secret(self.secrets[name])
            case "subnet":
                return self.network.subnet_ids[name]
            case "identity":
                return identity.id
            case "identityClientId":
                return identity.client_id
            case "nodeReader" if self.account.node_reader_id is not None:
                return self.account.node_reader_id
            case "application":
                return self.applications[name].id
            case "files":
                return self.account.files.id
            case "filesUrl":
                return self.account.files.url
            case "account":
                return self.account.id
            case "storage" if storage:
                return storage.id
            case "storageAccount" if storage:
                return storage.name
            case "storageUrl" if storage:
                return storage.blob_endpoint.apply(lambda url: url.rstrip("/"))
            case "container" if storage:
                return storage.container_ids[name]
            case "containerUrl" if storage:
                return pulumi.Output.concat(storage.blob_endpoint, name)
            case "shareAccount" if storage:
                return storage.share_accounts[name]
            # A plan holds only the stand-in of `storage.activeKey`. There are two so that a switch changes its hash.
            case "shareKey" | "secondShareKey" if storage:
                return storage.share_key
            case "certificate" if certificates:
                return certificates.ids[name]
            case "certificateUrl" if certificates:
                return certificates.urls[name]
        raise KeyError(str(late))

    def prerequisites(self, pool: PoolSpec) -> list[pulumi.Resource]:
        """Returns what must exist before the pool's nodes start, and must outlive them."""
        needed: list[pulumi.Resource] = [self.applications[name].package for name in pool.applications]
        if pool.applications:
            needed += self.account.package_grants
        # Tags have no bearing on which registries a pool uses.
        for registry in StackContext(self.as_stack({})).registries(pool):
            needed += self.network.connect_registry(registry)
        if self.storage:
            needed += self.storage.prerequisites
        if self.certificates:
            needed += self.certificates.prerequisites
        return needed

    def let_deployers_list(self, blobs: BlobsSpec, stack_context: StackContext) -> pulumi.Input[list[Any]]:
        """Lets whoever deploys list the blobs of a sweep, if the container is the stack's own.

        The result has the role assignments to wait for. A container of an existing storage account gets none, since
        another stack may have given the same deployer that role there, and Azure refuses to assign it twice.
        """
        scope = stack_context.container_id(blobs.account, blobs.container)
        # Only a container that the stack makes has a stand-in for its id.
        if not isinstance(scope, Late):
            return []
        storage = self.storage
        if storage is None or blobs.container not in storage.container_ids:
            raise KeyError(str(scope))
        return storage.grant_deployers(blobs.container, self.account.principals.deployer_ids)
