"""What a node's fault may come from, and the way out."""

import re

from batchyard.plan.pool.linux_setup import MISSING_PACKAGE_STATUS

# When a role is missing, Batch does not always say that access was refused. So the first line has the errors that a
# missing role can cause, and the second has the words and HTTP statuses of an outright refusal.
_MAYBE_REFUSED = re.compile(
    r"MountConfiguration|ApplicationPackage|ContainerInvalidImage|VMExtension"
    r"|AccessDenied|Authoriz|Forbidden|denied|\b40[13]\b",
    re.IGNORECASE,
)
_MOUNT_ADVICE = (
    "Check the mount's source, its `options`, and that the node can reach it and Microsoft's packages. "
    "Batch's logs of it are under `fsmounts` in the node's files. "
    "If only a second container fails on Ubuntu 24.04, that is a fault of Batch's: "
    "set the pool's `image` to ubuntu-hpc-22.04 or almalinux-9, or mount one container."
)
_PACKAGE_ADVICE = (
    "Nodes download packages with the node identity of the account's storage, which needs Storage Blob Data Reader "
    "there. A new role can take ten minutes to work. Then deploy again, or repair a pool that is in service."
)


def may_await_role(description: str, exit_code: int | None) -> bool:
    """Tells whether a role that does not work yet could explain the fault. `exit_code` is the start task's."""
    if exit_code is not None:
        # The start task has run. It exits with this status if Batch could not download an application package.
        return exit_code == MISSING_PACKAGE_STATUS
    return bool(_MAYBE_REFUSED.search(description))


def advice_for(description: str, exit_code: int | None) -> str:
    """Returns what to do about a node's fault, or nothing if the fault speaks for itself."""
    if exit_code == MISSING_PACKAGE_STATUS or "ApplicationPackage" in description:
        return _PACKAGE_ADVICE
    if "MountConfiguration" in description:
        return _MOUNT_ADVICE
    return ""
