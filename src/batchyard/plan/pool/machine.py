"""A pool's virtual machine configuration: image, disks, containers and extensions."""

from batchyard.plan.late import Late, with_stand_ins
from batchyard.plan.pool.security import disk_encryption, disk_security_profile, security_profile
from batchyard.plan.stack_context import BY_IDENTITY, StackContext
from batchyard.plan.wire import Body, compact
from batchyard.spec import ExtensionSpec, RegistrySpec
from batchyard.spec.image import ImageSpec
from batchyard.spec.pool import PoolSpec

CERTIFICATE_INBOX = "/var/lib/waagent/Microsoft.Azure.KeyVault.Store"
"""On Linux, the Key Vault extension writes certificates to this folder, which only root can read."""

_CONTAINER_DISK_GIB = 256
_DISK_TYPES = {"hdd": "Standard_LRS", "ssd": "StandardSSD_LRS", "premium": "Premium_LRS"}
_GPU_EXTENSION_VERSIONS = {"NvidiaGpuDriverLinux": "1.6", "NvidiaGpuDriverWindows": "1.4"}
_AMD_EXTENSION_VERSION = "1.0"
# A VM gets its identity's tokens from the instance metadata service.
_IDENTITY_ENDPOINT = "http://169.254.169.254/metadata/identity"


def machine_body(pool: PoolSpec, stack_context: StackContext) -> Body:
    image = pool.chosen_image
    body: Body = {"imageReference": _image_reference(image), "nodeAgentSkuId": image.agent}
    if pool.is_windows:
        body["windowsConfiguration"] = {"enableAutomaticUpdates": pool.windows.automatic_updates}
    if pool.windows.license_type:
        body["licenseType"] = f"Windows_{pool.windows.license_type.capitalize()}"
    body["osDisk"] = os_disk(pool)
    body["securityProfile"] = security_profile(pool.security)
    body["diskEncryptionConfiguration"] = disk_encryption(pool.security)
    body["dataDisks"] = _data_disks(pool)
    if pool.zones:
        body["nodePlacementConfiguration"] = {"policy": "Zonal"}
    body["containerConfiguration"] = _containers(pool, stack_context)
    body["extensions"] = _extensions(pool, stack_context)
    return compact(body)


def _image_reference(image: ImageSpec) -> Body:
    if not image.gallery:
        return {"publisher": image.publisher, "offer": image.offer, "sku": image.sku, "version": image.version}
    # The id starts with /communityGalleries/ or /sharedGalleries/, or else is the resource id of an image.
    gallery_kind = image.gallery.split("/")[1].lower()
    if gallery_kind == "communitygalleries":
        return {"communityGalleryImageId": image.gallery}
    if gallery_kind == "sharedgalleries":
        return {"sharedGalleryImageId": image.gallery}
    return {"id": image.gallery}


def os_disk(pool: PoolSpec) -> Body:
    disk: Body = {"diskSizeGB": _os_disk_gib(pool)}
    managed_disk: Body = {"securityProfile": disk_security_profile(pool.security)}
    if pool.os_disk_type == "ephemeral":
        disk["ephemeralOSDiskSettings"] = {"placement": "CacheDisk"}
    elif pool.os_disk_type:
        managed_disk["storageAccountType"] = _DISK_TYPES[pool.os_disk_type]
    if pool.os_disk_caching:
        disk["caching"] = _caching(pool.os_disk_caching)
    disk["managedDisk"] = compact(managed_disk)
    return compact(disk)


def _caching(caching: str) -> str:
    """Turns the config's spelling, such as `readOnly`, into Azure's, such as `ReadOnly`."""
    return caching[0].upper() + caching[1:]


def _os_disk_gib(pool: PoolSpec) -> int | None:
    """Returns the size to ask for, or None to leave the disk as large as its image."""
    if pool.os_disk_gib:
        return pool.os_disk_gib
    if pool.os_disk_type == "ephemeral":
        # Such a disk lies in the VM's cache, and few VM sizes have one that would hold `_CONTAINER_DISK_GIB`.
        return None
    if pool.containers and not pool.chosen_image.gallery:
        # Docker keeps its store on the system disk, and Batch prefetches images before a start task could move it.
        # A gallery image is left at its own size, which its id does not tell.
        return _CONTAINER_DISK_GIB
    return None


def _data_disks(pool: PoolSpec) -> list[Body]:
    return [
        {
            "lun": disk.lun,
            "diskSizeGB": disk.size_gib,
            "storageAccountType": _DISK_TYPES[disk.type],
            "caching": _caching(disk.caching),
        }
        for disk in sorted(pool.data_disks.values(), key=lambda disk: disk.lun)
    ]


def _containers(pool: PoolSpec, stack_context: StackContext) -> Body | None:
    if pool.containers is None:
        return None
    return compact(
        {
            "type": "DockerCompatible",
            "containerImageNames": sorted(set(pool.containers.images)),
            "containerRegistries": [_registry(registry) for registry in stack_context.registries(pool)],
        }
    )


def _registry(registry: RegistrySpec) -> Body:
    if registry.resource_id:
        # This is an Azure container registry, to which the nodes sign in as the pool's identity.
        return {"registryServer": registry.server, "identityReference": BY_IDENTITY}
    return {
        "registryServer": registry.server,
        "userName": registry.username,
        "password": with_stand_ins(registry.password),
    }


def _extensions(pool: PoolSpec, stack_context: StackContext) -> list[Body]:
    extensions = [_declared_extension(name, spec) for name, spec in sorted(pool.extensions.items())]
    system = "Windows" if pool.is_windows else "Linux"
    if pool.gpu_driver:
        kind = f"{pool.gpu_driver.capitalize()}GpuDriver{system}"
        version = _GPU_EXTENSION_VERSIONS.get(kind, _AMD_EXTENSION_VERSION)
        extensions.append(_extension("batchyard-gpu", "Microsoft.HpcCompute", kind, version))
    if pool.certificates:
        kind = f"KeyVaultFor{system}"
        # Version 4.0 for Windows cannot hold a node back until its certificates have arrived.
        version = "3.0"
        settings = _key_vault_settings(pool, stack_context)
        extensions.append(_extension("batchyard-certificates", "Microsoft.Azure.KeyVault", kind, version, settings))
    return extensions


def _declared_extension(name: str, spec: ExtensionSpec) -> Body:
    body = _extension(name, spec.publisher, spec.type, spec.version, spec.settings, spec.protected_settings)
    if spec.automatic_upgrade:
        body["enableAutomaticUpgrade"] = True
    if spec.after:
        body["provisionAfterExtensions"] = sorted(set(spec.after))
    return body


def _extension(
    name: str,
    publisher: str,
    kind: str,
    version: str,
    settings: Body | None = None,
    protected_settings: Body | None = None,
) -> Body:
    return compact(
        {
            "name": name,
            "publisher": publisher,
            "type": kind,
            "typeHandlerVersion": version,
            "autoUpgradeMinorVersion": True,
            "settings": with_stand_ins(settings),
            "protectedSettings": with_stand_ins(protected_settings),
        }
    )


def _key_vault_settings(pool: PoolSpec, stack_context: StackContext) -> Body:
    certificates = [
        {"url": stack_context.certificate_url(name), **_certificate_store(pool, name)}
        for name in sorted(set(pool.certificates))
    ]
    return {
        "secretsManagementSettings": {
            "pollingIntervalInS": "3600",
            "requireInitialSync": True,
            "observedCertificates": certificates,
        },
        "authenticationSettings": {
            # Microsoft's pages for the Windows extension and for the Linux one each give their own address.
            "msiEndpoint": f"{_IDENTITY_ENDPOINT}/oauth2/token" if pool.is_windows else _IDENTITY_ENDPOINT,
            "msiClientId": Late("identityClientId"),
        },
    }


def _certificate_store(pool: PoolSpec, name: str) -> Body:
    if pool.is_windows:
        # `MY` is Windows' name for the personal store. The `accounts` may read the certificate's private key.
        return {"certificateStoreName": "MY", "certificateStoreLocation": "LocalMachine", "accounts": ["Users"]}
    return {"certificateStoreLocation": CERTIFICATE_INBOX, "customSymbolicLinkName": name}
