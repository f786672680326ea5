"""The parts of a pool's body that secure its machines and keep them patched."""

from batchyard.plan.wire import Body, compact
from batchyard.spec import PoolSpec, SecuritySpec

SECURITY_TYPES = {"trustedLaunch": "trustedLaunch", "confidential": "confidentialVM"}
CONFIDENTIAL_DISKS = {"guestStateOnly": "VMGuestStateOnly", "nonPersistedTpm": "NonPersistedTPM"}
ENCRYPTED_DISKS = {"osDisk": "OsDisk", "temporaryDisk": "TemporaryDisk"}
"""Each of these three tables turns the config's word for a choice into Azure's."""


def security_profile(security: SecuritySpec) -> Body:
    profile: Body = {}
    if security.type:
        profile["securityType"] = SECURITY_TYPES[security.type]
        profile["uefiSettings"] = {"secureBootEnabled": security.secure_boot, "vTpmEnabled": security.v_tpm}
    if security.encryption_at_host:
        profile["encryptionAtHost"] = True
    return profile


def disk_security_profile(security: SecuritySpec) -> Body | None:
    if security.type != "confidential":
        return None
    return {"securityEncryptionType": CONFIDENTIAL_DISKS[security.confidential_disk]}


def disk_encryption(security: SecuritySpec) -> Body:
    # They are sorted, so that their order in the config does not change the pool's hash.
    return compact({"targets": sorted({ENCRYPTED_DISKS[disk] for disk in security.disk_encryption})})


def upgrade_policy(pool: PoolSpec) -> Body | None:
    if not pool.os_upgrades:
        return None
    # Without the deferral, Azure upgrades a node while tasks are running on it.
    automatic = {"enableAutomaticOSUpgrade": True, "osRollingUpgradeDeferral": True}
    # Unlike most choices in a pool's body, the mode is spelled in lower case.
    return {"mode": "automatic", "automaticOSUpgradePolicy": automatic}
