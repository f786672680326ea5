"""Imports a pool's identities and users, how its machines boot and are encrypted, and how they are upgraded.

Each `add_` function reads the old pool's definition, and writes the config of its twin, which is the new pool. Reading
a property with a `to_` method also reports it as mapped to the config key that is passed. `changed` reports it with a
note instead.
"""

from batchyard.importers.config import Config, present
from batchyard.importers.pools.draft import Twin
from batchyard.importers.pools.source import Node, folded
from batchyard.plan.pool.security import CONFIDENTIAL_DISKS, ENCRYPTED_DISKS, SECURITY_TYPES
from batchyard.plan.wire import iso_duration

_AUTOMATIC = "upgradePolicy.automaticOSUpgradePolicy"
_ROLLING = "upgradePolicy.rollingUpgradePolicy"
_UPGRADE_FLAGS = (
    f"{_AUTOMATIC}.disableAutomaticRollback",
    f"{_AUTOMATIC}.useRollingUpgradePolicy",
    f"{_ROLLING}.enableCrossZoneUpgrade",
    f"{_ROLLING}.prioritizeUnhealthyInstances",
    f"{_ROLLING}.rollbackFailedInstancesOnPolicyBreach",
)
_UPGRADE_PERCENTAGES = (
    f"{_ROLLING}.maxBatchInstancePercent",
    f"{_ROLLING}.maxUnhealthyInstancePercent",
    f"{_ROLLING}.maxUnhealthyUpgradedInstancePercent",
)


def add_identity(twin: Twin) -> None:
    """Gives the twin the old pool's identities, which already hold the roles that its tasks need."""
    identity = twin.pool["identity"]
    identities = identity["userAssignedIdentities"]
    # In a map, each identity's resource id is a key, and its client and principal ids are the values under that key.
    identities.changed("These are the identity's own ids, which stay the same.")
    # This reports `UserAssigned` as mapped, and leaves any other type to be reported as left out.
    identity["type"].to_choice("identity", {"UserAssigned": True})
    # Resource Manager gives a map. The data plane gives a list of objects, and Terraform a list of resource ids.
    if identities.kind == "map":
        ids = [entry.name for entry in identities.entries]
    else:
        sources = [item["resourceId"] if item.kind == "map" else item for item in identities.items]
        ids = [source.to_text("identity") for source in sources]
    if not ids:
        identity["type"].changed("The new pool gets an identity of its own.")
        return
    # The twin's main identity is one that the old pool signs in with somewhere, or else the first.
    used = [leaf.text.lower() for leaf in _identity_references(twin.pool)]
    twin.identity = next((each for each in ids if each.lower() in used), ids[0])
    twin.config["identity"] = twin.identity
    if len(ids) > 1:
        twin.override("identity.userAssignedIdentities", ids)


def _identity_references(node: Node) -> list[Node]:
    """Returns the resource ids in each `identityReference` at or below the node."""
    if folded(node.name) == "identityreference":
        return list(node.leaves())
    return [leaf for child in node.children for leaf in _identity_references(child)]


def _inverted(azure_values: dict[str, str]) -> dict[str, str]:
    return {azure_value: own_value for own_value, azure_value in azure_values.items()}


def add_security(twin: Twin) -> None:
    profile = twin.machine["securityProfile"]
    kind = profile["securityType"].to_choice("security.type", _inverted(SECURITY_TYPES))
    security = present(type=kind)
    for key, name in (("secureBoot", "secureBootEnabled"), ("vTpm", "vTpmEnabled")):
        source = profile["uefiSettings"][name]
        is_on = source.to_flag(f"security.{key}")
        if kind is None:
            source.changed("It has no effect without a security type.")
        # Both are on by default, so the config needs a key only to turn one off.
        elif is_on is False:
            security[key] = False
        elif is_on is None:
            twin.ask(source, f"The file does not say. security.{key} is on, which you may have to turn off.")
    if kind == "confidential":
        source = twin.machine["osDisk.managedDisk.securityProfile.securityEncryptionType"]
        disk = source.to_choice("security.confidentialDisk", _inverted(CONFIDENTIAL_DISKS))
        security.update(present(confidentialDisk=disk))
    at_host = profile["encryptionAtHost"].to_flag("security.encryptionAtHost")
    targets = twin.machine["diskEncryptionConfiguration.targets"].items
    disks = [target.to_choice("security.diskEncryption", _inverted(ENCRYPTED_DISKS)) for target in targets]
    security.update(present(encryptionAtHost=at_host, diskEncryption=[disk for disk in disks if disk]))
    twin.config.update(present(security=security))


def add_upgrades(twin: Twin) -> None:
    pool = twin.pool
    mode = pool["upgradePolicy.mode"]
    if not pool[f"{_AUTOMATIC}.enableAutomaticOSUpgrade"].to_flag("osUpgrades"):
        pool["upgradePolicy"].changed("Azure does not upgrade these nodes, which is the default.")
        return
    twin.config["osUpgrades"] = True
    if not mode.to_choice("osUpgrades", {"Automatic": True}):
        mode.changed("With `osUpgrades`, the mode is Automatic.")
    deferral = pool[f"{_AUTOMATIC}.osRollingUpgradeDeferral"]
    if not deferral.to_flag("osUpgrades"):
        deferral.changed("With `osUpgrades`, a node is upgraded only once its tasks have finished.")

    # The config has no keys for the rest of the policy, so that goes into `overrides`.
    details: Config = {path: pool[path].to_flag("overrides") for path in _UPGRADE_FLAGS}
    details |= {path: pool[path].to_number("overrides") for path in _UPGRADE_PERCENTAGES}
    pause = pool[f"{_ROLLING}.pauseTimeBetweenBatches"].to_duration("overrides")
    if pause is not None:
        details[f"{_ROLLING}.pauseTimeBetweenBatches"] = iso_duration(pause)
    for path, value in details.items():
        if value is not None:
            twin.override(path, value)


def add_users(twin: Twin) -> None:
    users = {}
    for user in twin.pool["userAccounts"].items:
        name = user["name"].to_text("userAccounts")
        is_admin = user["elevationLevel"].to_choice("userAccounts", {"Admin": True, "NonAdmin": False})
        entry = present(password=twin.secret(user["password"], f"{name}-password"), admin=is_admin)
        on_linux = user["linuxUserConfiguration"]
        on_windows = user["windowsUserConfiguration"]
        if twin.is_windows:
            on_linux.changed("It has no effect on Windows.")
            # An SSH key among these is dropped, so the user is not asked to fill it in.
            twin.settled.update(on_linux.leaves())
            modes = {"Batch": "batch", "Interactive": "interactive"}
            entry.update(present(loginMode=on_windows["loginMode"].to_choice("userAccounts", modes)))
        else:
            on_windows.changed("It has no effect on Linux.")
            entry.update(_linux_user(twin, name, on_linux))
        users[name] = entry
    twin.config.update(present(userAccounts=users))


def _linux_user(twin: Twin, name: str, source: Node) -> Config:
    entry = present(uid=source["uid"].to_number("userAccounts"), gid=source["gid"].to_number("userAccounts"))
    if source["sshPrivateKey"]:
        entry["sshPrivateKey"] = twin.secret(source["sshPrivateKey"], f"{name}-ssh-key")
    return entry
