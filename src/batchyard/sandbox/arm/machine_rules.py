"""These are the rules by which Batch, or Compute behind it, refuses the machines that a pool asks for.

Azure reports some of them only when it makes the nodes. The sandbox refuses the pool at once.
"""

from collections.abc import Iterator

from batchyard.sandbox.world import Json
from batchyard.spec import catalogue


def problems_of_machines(config: Json) -> Iterator[str]:
    """Yields each reason to refuse a pool. `config` has the pool's properties, in Resource Manager's form.

    A size or an image that is not in the catalogue is taken to support every feature.
    """
    machine = config["deploymentConfiguration"]["virtualMachineConfiguration"]
    size = catalogue.vm_sizes().get(config["vmSize"].lower())
    is_windows = "windows" in machine.get("nodeAgentSkuId", "")
    yield from _security_problems(machine, config["vmSize"], size)
    yield from _disk_problems(config, machine, size, is_windows=is_windows)
    yield from _upgrade_problems(config, machine, is_windows=is_windows)
    is_accelerated = config.get("networkConfiguration", {}).get("enableAcceleratedNetworking")
    if is_accelerated and catalogue.lacks(size, "acceleratedNetworking"):
        yield "The VM size does not support accelerated networking."
    if "containerSettings" in config.get("startTask", {}) and "containerConfiguration" not in machine:
        yield "A start task with containerSettings needs a pool with containerConfiguration."
    for user in config.get("userAccounts", []):
        on_linux = user.get("linuxUserConfiguration", {})
        if ("uid" in on_linux) != ("gid" in on_linux):
            yield "uid and gid are given together, or not at all."
        if "windowsUserConfiguration" in user and not is_windows:
            yield "windowsUserConfiguration is only for a Windows pool."


def _security_problems(machine: Json, size_name: str, size: catalogue.VmSize | None) -> Iterator[str]:
    profile = machine.get("securityProfile", {})
    kind = profile.get("securityType", "").lower()
    reference = machine.get("imageReference", {})
    publisher, offer, sku = (reference.get(key, "").lower() for key in ("publisher", "offer", "sku"))
    image = catalogue.images().get((publisher, offer, sku))
    if not kind and any(profile.get("uefiSettings", {}).values()):
        yield "uefiSettings needs a securityType."
    if kind and image and image.generation == 1:
        yield "A securityType needs an image of generation 2."
    if (kind == "confidentialvm") != catalogue.is_confidential(size_name):
        yield "confidentialVM and the confidential sizes go only with each other."
    if profile.get("encryptionAtHost") and catalogue.lacks(size, "encryptionAtHost"):
        yield "The VM size does not support encryptionAtHost."


def _disk_problems(config: Json, machine: Json, size: catalogue.VmSize | None, *, is_windows: bool) -> Iterator[str]:
    disk = machine.get("osDisk", {})
    if "OsDisk" in machine.get("diskEncryptionConfiguration", {}).get("targets", []) and not is_windows:
        yield "A Linux pool can encrypt only its TemporaryDisk."
    if disk.get("managedDisk", {}).get("storageAccountType") == "Premium_LRS" and size and not size.premium_storage:
        yield "The VM size does not support Premium_LRS."
    if not disk.get("ephemeralOSDiskSettings", {}).get("placement"):
        return
    if catalogue.lacks(size, "ephemeralOSDisk"):
        yield "The VM size does not support an ephemeral OS disk."
    if config.get("scaleSettings", {}).get("fixedScale", {}).get("targetLowPriorityNodes"):
        yield "Spot nodes cannot have an ephemeral OS disk."


def _upgrade_problems(config: Json, machine: Json, *, is_windows: bool) -> Iterator[str]:
    if not config.get("upgradePolicy", {}).get("automaticOSUpgradePolicy", {}).get("enableAutomaticOSUpgrade"):
        return
    if machine.get("imageReference", {}).get("version", "latest") != "latest":
        yield "Automatic OS upgrades need the image's version to be latest."
    # Only an explicit true is refused. Recorded traffic shows that Azure accepts a body without this key, although the
    # key's default is true.
    if is_windows and machine.get("windowsConfiguration", {}).get("enableAutomaticUpdates"):
        yield "With automatic OS upgrades, enableAutomaticUpdates cannot be set to true."
