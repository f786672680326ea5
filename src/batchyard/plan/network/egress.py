"""Works out what a firewall between a stack's network and the internet must let out.

The list has what Batch and batchyard's own scripts fetch. What a user's commands fetch cannot be known.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from batchyard.plan import auto_storage
from batchyard.plan.clouds import cloud_of
from batchyard.plan.job.settings import container_users
from batchyard.plan.network import egress_hosts
from batchyard.plan.network.egress_hosts import HTTPS, Need
from batchyard.plan.slurm.cluster import for_slurm
from batchyard.plan.stack_context import StackContext, server_of
from batchyard.spec import InputSpec, MountSpec, PoolSpec, SlurmSpec, StackSpec
from batchyard.spec.job import WorkSpec
from batchyard.spec.resource_ids import name_of

_NFS = "2049/tcp"
_SMB = "445/tcp"


@dataclass(frozen=True)
class Opening:
    """One destination that the firewall must allow."""

    destination: str
    """This is a host name or one of Azure's service tags. Words in brackets stand for hosts that cannot be known."""
    port: str
    reasons: tuple[str, ...]
    needed_by: tuple[str, ...]
    """These are the config paths of the pools that need it, and `slurm` for Slurm's machines."""


def openings(spec: StackSpec, location: str) -> list[Opening]:
    """Returns each destination once. What goes through a private or service endpoint passes no firewall."""
    traffic = _StackTraffic(spec, location)
    needs = {f"pools.{name}": list(traffic.needs_of_pool(name)) for name in spec.pools}
    if spec.slurm:
        needs["slurm"] = list(traffic.needs_of_slurm(spec.slurm))
    reasons: dict[tuple[str, str], set[str]] = {}
    users: dict[tuple[str, str], set[str]] = {}
    for user, its_needs in needs.items():
        for destination, port, reason in its_needs:
            reasons.setdefault((destination, port), set()).add(reason)
            users.setdefault((destination, port), set()).add(user)
    return [
        Opening(
            destination,
            port,
            reasons=tuple(sorted(reasons[destination, port])),
            needed_by=tuple(sorted(users[destination, port])),
        )
        for destination, port in sorted(reasons)
    ]


class _StackTraffic:
    """Says what the machines of one stack connect to. An `account_id` of None means the stack's own storage."""

    def __init__(self, spec: StackSpec, location: str) -> None:
        self._spec = spec
        self._region = location.replace(" ", "").lower()
        self._cloud = cloud_of(self._region)
        self._endpoints = spec.network.private_endpoints

    def needs_of_pool(self, name: str) -> Iterator[Need]:
        spec = self._spec
        pool = spec.pools[name]
        if spec.slurm and name in spec.slurm.pools:
            pool = for_slurm(pool, spec.slurm)
            yield from self._own_vault("Slurm's keys")
        # The stack makes private endpoints only for a Batch account of its own.
        if spec.account.existing or "nodeManagement" not in self._endpoints:
            yield Need(f"BatchNodeManagement.{self._region}", "443/tcp, 443/udp", "node management")
        if name in spec.account.submitting_pools.values():
            yield from self._batch_account()
        yield from egress_hosts.of_setup(pool)
        yield from self._storage_of_pool(name, pool)
        yield from self._certificates(pool)
        if pool.security.disk_encryption:
            # On a size without encryption at host, Batch keeps the disks' keys in a vault of its own.
            yield Need(f"*.{self._cloud.vault_suffix}", HTTPS, "disk encryption")
        yield from self._inputs(pool.start_task.inputs)
        work = [each for each in spec.work.values() if each.pool == name]
        yield from self._registries(pool, work)
        for each in work:
            yield from self._needs_of_work(each)
        if spec.nextflow and spec.nextflow.pool == name:
            yield from self._blobs(account_id=None)
            yield from egress_hosts.of_nextflow(spec.nextflow)

    def needs_of_slurm(self, slurm: SlurmSpec) -> Iterator[Need]:
        yield from egress_hosts.ubuntu_mirrors("x64", "system packages")
        yield from self._batch_account()
        yield from self._own_vault("Slurm's keys")
        for volume in slurm.mounts.values():
            yield from self._mount(MountSpec(share=volume.share, nfs=volume.nfs))

    def _needs_of_work(self, work: WorkSpec) -> Iterator[Need]:
        for user in container_users(work):
            yield from self._blobs(user.account)
        for command in work.commands.values():
            yield from self._inputs(command.all_inputs)
        if work.python:
            yield from egress_hosts.of_python(work.python)
        if any(work.local_files()):
            yield from self._uploaded_files()

    def _batch_account(self) -> Iterator[Need]:
        existing = self._spec.account.existing
        if existing or "batchAccount" not in self._endpoints:
            # The name of an account that the stack has yet to make is not known.
            name = name_of(existing).lower() if existing else "*"
            yield Need(f"{name}.{self._region}.{self._cloud.batch_suffix}", HTTPS, "calls to the Batch account")

    def _storage_of_pool(self, name: str, pool: PoolSpec) -> Iterator[Need]:
        for mount in pool.mounts.values():
            yield from self._mount(mount)
        if pool.job_access.read or pool.job_access.write:
            yield from self._blobs(account_id=None)
        if any(auto_storage.uploads_of_pool(self._spec, name)):
            yield from self._uploaded_files()
        if pool.applications:
            yield from self._regional_storage(HTTPS, "application packages")

    def _mount(self, mount: MountSpec) -> Iterator[Need]:
        if mount.container:
            yield from self._blobs(mount.account)
        elif mount.nfs:
            host = mount.nfs.partition(":")[0]
            yield Need(host.lower(), _NFS, "file shares")
        elif mount.cifs:
            host = mount.cifs.removeprefix("//").partition("/")[0]
            yield Need(host.lower(), _SMB, "file shares")
        elif mount.account:
            yield from self._share(mount.account, _SMB)
        elif mount.share:
            protocol = StackContext(self._spec).storage.shares[mount.share].protocol
            yield from self._share(None, _NFS if protocol == "nfs" else _SMB)

    def _inputs(self, sources: tuple[InputSpec, ...]) -> Iterator[Need]:
        for source in sources:
            if source.container:
                yield from self._blobs(source.account)
            elif source.url:
                yield egress_hosts.of_url(source.url, "input files")

    def _blobs(self, account_id: str | None) -> Iterator[Need]:
        yield from self._storage(account_id, "blob", HTTPS, "blob containers")

    def _share(self, account_id: str | None, port: str) -> Iterator[Need]:
        yield from self._storage(account_id, "file", port, "file shares")

    def _storage(self, account_id: str | None, service: str, port: str, reason: str) -> Iterator[Need]:
        account = StackContext(self._spec).storage_account(account_id)
        # An account that exists is always listed by name. The stack gives it no private endpoint, and its id does not
        # say whether it is in the region, which is all that a service endpoint covers.
        # The name of an account that the stack has yet to make is not known, so only its region's tag can be given.
        if isinstance(account, str):
            yield Need(f"{account}.{service}.{self._cloud.storage_suffix}", port, reason)
        elif service not in self._endpoints:
            yield from self._regional_storage(port, reason)

    def _uploaded_files(self) -> Iterator[Need]:
        # Nodes reach closed auto-storage through a private endpoint.
        if not auto_storage.is_closed(self._spec):
            yield from self._regional_storage(HTTPS, "uploaded files")

    def _regional_storage(self, port: str, reason: str) -> Iterator[Need]:
        """Yields the service tag of the region's storage, which only a network that the stack did not make needs.

        The subnets that a stack makes have a service endpoint, which takes this traffic past any route table.
        """
        if self._spec.network.existing:
            yield Need(f"Storage.{self._region}", port, reason)

    def _certificates(self, pool: PoolSpec) -> Iterator[Need]:
        for name in pool.certificates:
            vault_id = self._spec.certificates[name].vault_id
            if vault_id:
                yield Need(f"{name_of(vault_id).lower()}.{self._cloud.vault_suffix}", HTTPS, "certificates")
            else:
                yield from self._own_vault("certificates")

    def _own_vault(self, reason: str) -> Iterator[Need]:
        if "vault" not in self._endpoints:
            yield Need(f"AzureKeyVault.{self._region}", HTTPS, reason)

    def _registries(self, pool: PoolSpec, work: list[WorkSpec]) -> Iterator[Need]:
        servers = registry_servers(self._spec, pool, work)
        uris = [command.apptainer for each in work for command in each.commands.values() if command.apptainer]
        for uri in uris:
            if "://" not in uri:
                # This is the path of an image file on the node.
                continue
            scheme, _, image = uri.partition("://")
            if scheme in ("docker", "oras"):
                servers.add(server_of(image))
            elif scheme in ("http", "https"):
                yield egress_hosts.of_url(uri, "container images")
            else:
                yield Need(f"(the hosts behind {scheme}://)", HTTPS, "container images")
        for server in servers - private_registry_servers(self._spec):
            yield from egress_hosts.of_registry(server, self._cloud)


def registry_servers(spec: StackSpec, pool: PoolSpec, work: list[WorkSpec]) -> set[str]:
    """Returns the registries from which Docker pulls on a pool, for the pool itself and for this work."""
    images = [command.image for each in work for command in each.commands.values()]
    images.append(pool.readiness.probe.image)
    if pool.start_task.container:
        images.append(pool.start_task.container.image)
    if pool.containers:
        images += pool.containers.images
    servers = {server_of(image) for image in images if image}
    return servers | {registry.server for registry in StackContext(spec).registries(pool)}


def private_registry_servers(spec: StackSpec) -> set[str]:
    """Returns the servers of the registries that get a private endpoint."""
    if "registry" not in spec.network.private_endpoints:
        return set()
    return {registry.server for registry in spec.registries.values() if registry.resource_id}
