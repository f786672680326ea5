"""Before its start task a node gets its mounts, certificates and packages. Each can make it unusable."""

import asyncio
import re
from urllib.parse import urlsplit

from batchyard.sandbox.batch.machine.machine import Machine
from batchyard.sandbox.batch.nodes.mounts import mounts_of
from batchyard.sandbox.batch.nodes.packages import download_packages, install_package
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.nodes.unusable import Unusable, identity_refused
from batchyard.sandbox.readings.nodes import CERTIFICATE_ARRIVAL, DATA_DISK_LINKS
from batchyard.sandbox.roles import is_allowed
from batchyard.sandbox.throwaways import throwaway_pem
from batchyard.sandbox.world import Json, World

_DISK_LINK_PREFIXES = {"byLun": "/dev/disk/azure/data/by-lun/", "scsi": "/dev/disk/azure/scsi1/lun"}
_CERTIFICATE_DELAY_SECONDS = 0.5


def provision(world: World, pool: PoolSettings, machine: Machine, address: str) -> dict[str, str]:
    """Prepares the machine, and returns the variables that name its packages' folders. Raises `Unusable`."""
    _require_way_to_batch(world, pool)
    mounts = mounts_of(world, pool, machine)
    certificates: dict[str, str] = {}
    for extension in pool.machine_config.get("extensions", []):
        certificates |= _files_of_extension(world, extension)
    archives = download_packages(world, pool)

    # The sandbox runs no commands on Windows, or if the fault script says so. Such a node can fail in the steps above,
    # but needs no files.
    if pool.is_windows or not world.faults.execute:
        return {}

    start_command = pool.config.get("startTask", {}).get("commandLine", "")
    if re.search(r"\b(apt-get|t?dnf) ", start_command):
        world.notice("Packages were not really installed: nodes have the programs of this machine.")
    machine.prepare(mounts, _disk_links(world, pool), address)
    if certificates and world.reading(CERTIFICATE_ARRIVAL) == "late":
        asyncio.get_running_loop().call_later(_CERTIFICATE_DELAY_SECONDS, _write_certificates, machine, certificates)
    else:
        _write_certificates(machine, certificates)
    variables: dict[str, str] = {}
    for name, archive in archives.items():
        variables |= install_package(world, machine, name, archive)
    return variables


def _require_way_to_batch(world: World, pool: PoolSettings) -> None:
    """Raises if a pool's nodes cannot reach the Batch service.

    A node reaches the Batch service through a public address, a NAT gateway or a private endpoint.
    """
    if pool.network_config.get("publicIPAddressConfiguration", {}).get("provision") != "NoPublicIPAddresses":
        return
    subnet = world.find(pool.network_config.get("subnetId", ""))
    # A subnet from outside the sandbox is taken to have a way out, and so is one with a route table.
    if subnet is None or "natGateway" in subnet.inputs or "routeTable" in subnet.inputs:
        return
    if not world.has_private_endpoint(pool.account_id, "nodeManagement"):
        raise Unusable("NodeUnreachable", "The node has no public address and its subnet no way out to Batch.")


def _disk_links(world: World, pool: PoolSettings) -> list[str]:
    prefix = _DISK_LINK_PREFIXES[world.reading(DATA_DISK_LINKS)]
    return [f"{prefix}{disk['lun']}" for disk in pool.machine_config.get("dataDisks", [])]


def _files_of_extension(world: World, extension: Json) -> dict[str, str]:
    """Returns the text of each file that a VM extension writes, by its path. Only Key Vault's extension is modelled."""
    if extension["publisher"] != "Microsoft.Azure.KeyVault":
        world.notice(f"The VM extension {extension['type']} was not installed.")
        return {}
    settings = extension["settings"]
    client_id = settings["authenticationSettings"]["msiClientId"]
    identities = world.of_type("managedidentity:UserAssignedIdentity")
    (identity,) = [identity for identity in identities if identity.outputs["clientId"] == client_id]
    files = {}
    for certificate in settings["secretsManagementSettings"]["observedCertificates"]:
        stored_text = _read_certificate(world, identity.outputs["principalId"], certificate["url"])
        link_name = certificate.get("customSymbolicLinkName")
        # Only a certificate's link is written. One from a vault outside the sandbox gets a made-up key and certificate.
        if link_name:
            path = f"{certificate['certificateStoreLocation']}/{link_name}"
            files[path] = throwaway_pem() if stored_text is None else stored_text
    return files


def _read_certificate(world: World, principal: str, url: str) -> str | None:
    """Returns the value of the vault secret at `url`. Raises `Unusable` if it is missing or may not be read.

    A vault from outside the sandbox is taken to have the secret. Its value is not known, so the result is None.
    """
    parts = urlsplit(url)
    vault_id = world.id_of("vaults", parts.netloc.partition(".")[0])
    secret_id = vault_id + parts.path
    secret = world.find(secret_id)
    is_missing = secret is None and world.find(vault_id) is not None
    if is_missing or not is_allowed(world, principal, "secrets/read", secret_id):
        cause = f"Failed to download {url}: 403 Forbidden"
        raise identity_refused(world, "VMExtensionProvisioningError", "A VM extension reported a failure.", cause)
    if secret is None:
        return None
    return str(secret.inputs["properties"]["value"])


def _write_certificates(machine: Machine, certificates: dict[str, str]) -> None:
    # When the certificates come late, the node may have been removed meanwhile.
    if machine.directory.exists():
        for path, text in certificates.items():
            machine.write(path, text)
