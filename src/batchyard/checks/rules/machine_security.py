"""Rules for trusted launch, confidential VMs and the encryption of a pool's disks."""

from collections.abc import Iterator

from batchyard.checks.rules.rendered import Rendered, Setting, rendered_rule
from batchyard.checks.rules.rule import Problem
from batchyard.plan.pool.deployed import MACHINE
from batchyard.spec import catalogue

_PROFILE = f"{MACHINE}.securityProfile"
_TYPE = Setting("security.type", f"{_PROFILE}.securityType")
_SECURE_BOOT = Setting("security.secureBoot", f"{_PROFILE}.uefiSettings.secureBootEnabled")
_TPM = Setting("security.vTpm", f"{_PROFILE}.uefiSettings.vTpmEnabled")
_AT_HOST = Setting("security.encryptionAtHost", f"{_PROFILE}.encryptionAtHost")
_DISKS = Setting("security.diskEncryption", f"{MACHINE}.diskEncryptionConfiguration.targets")
_CONFIDENTIAL_DISK = Setting(
    "security.confidentialDisk", f"{MACHINE}.osDisk.managedDisk.securityProfile.securityEncryptionType"
)
_CONFIDENTIAL_UBUNTU = "{publisher: canonical, offer: ubuntu-24_04-lts, sku: cvm}"


def _unsupported_boot(rendered: Rendered) -> Iterator[Problem]:
    """Finds secure boot or a TPM without a security type, and a security type on a size or image of generation 1."""
    pool = rendered.pool
    if not rendered.word(_TYPE):
        for setting in (_SECURE_BOOT, _TPM):
            if rendered.value(setting):
                yield rendered.problem(setting, "This needs trusted launch or a confidential VM.", "Set security.type.")
        return
    image = pool.chosen_image.known
    if pool.size and 2 not in pool.size.generations:
        message = f"This needs a VM of generation 2, which {pool.vm_size} is not."
        yield rendered.problem(_TYPE, message, "Choose a newer size, such as Standard_D4ds_v5.")
    elif image and image.generation == 1:
        message = "This needs an image of generation 2, and the pool's is of generation 1."
        yield rendered.problem(_TYPE, message, "Choose an image such as ubuntu-24.04 or windows-2022.")


def _unsupported_confidential_vm(rendered: Rendered) -> Iterator[Problem]:
    pool = rendered.pool
    if rendered.word(_TYPE) != "confidentialvm":
        if catalogue.is_confidential(pool.vm_size):
            message = f"{pool.vm_size} runs only confidential VMs."
            yield rendered.problem(_TYPE, message, "Set security.type to confidential.")
        elif rendered.value(_CONFIDENTIAL_DISK):
            yield rendered.problem(_CONFIDENTIAL_DISK, "Only a confidential VM has such a disk.", "Remove it.")
        return
    if not catalogue.is_confidential(pool.vm_size):
        message = f"{pool.vm_size} cannot run a confidential VM."
        yield rendered.problem(_TYPE, message, "Choose a size such as Standard_DC4ads_v5, or use trustedLaunch.")
    image = pool.chosen_image
    # Only an image of the catalogue can be judged. For Linux, the SKU of a confidential one ends in `cvm`.
    # No Windows SKU in the catalogue has such a mark, so those images pass.
    if image.known and not pool.is_windows and not (image.sku or "").endswith("cvm"):
        fix = f"Use `image: {_CONFIDENTIAL_UBUNTU}`."
        message = "This image is not made for confidential VMs."
        yield Problem("image", None, message, fix, rendered.mild_for_override(_TYPE))
    if rendered.value(_TPM) is False:
        yield rendered.problem(_TPM, "A confidential VM needs its virtual TPM.", "Remove it.")


def _unsupported_encryption(rendered: Rendered) -> Iterator[Problem]:
    pool = rendered.pool
    lacks_host_encryption = catalogue.lacks(pool.size, "encryptionAtHost")
    other_size = "Choose a size with an s in its name, such as Standard_D4ds_v5."
    if rendered.value(_AT_HOST) and lacks_host_encryption:
        yield rendered.problem(_AT_HOST, f"{pool.vm_size} has no encryption at host.", other_size)
    disks = [str(disk).lower() for disk in rendered.items(_DISKS)]
    if pool.is_windows or not disks:
        return
    if "osdisk" in disks:
        fix = "Keep only the temporary disk, or use security.encryptionAtHost."
        yield rendered.problem(_DISKS, "Batch does not encrypt the system disk of a Linux node in this way.", fix)
    elif pool.chosen_image.gallery and lacks_host_encryption:
        message = f"With a gallery image of Linux this needs encryption at host, which {pool.vm_size} lacks."
        yield rendered.problem(_DISKS, message, other_size)


def _unsupported(rendered: Rendered) -> Iterator[Problem]:
    for find in (_unsupported_boot, _unsupported_confidential_vm, _unsupported_encryption):
        yield from find(rendered)


def _unsigned_driver(rendered: Rendered) -> Iterator[Problem]:
    pool = rendered.pool
    if rendered.value(_SECURE_BOOT) and pool.gpu_driver and not pool.is_windows:
        message = "The driver that gpuDriver installs is not signed for secure boot, so the GPUs may not work."
        yield rendered.problem(_SECURE_BOOT, message, "Set security.secureBoot to false.")


RULES = (rendered_rule("security-not-supported", _unsupported), rendered_rule("secure-boot-driver", _unsigned_driver))
