"""Rules for ephemeral disks, accelerated networking, upgrades, a start task's container, users and extensions."""

import graphlib
import re
from collections.abc import Iterator

from batchyard.checks.rules.rendered import Rendered, Setting, rendered_rule
from batchyard.checks.rules.rule import Problem
from batchyard.plan.pool.deployed import MACHINE, value_at
from batchyard.plan.pool.start_task import needs_admin
from batchyard.spec import catalogue

_EPHEMERAL = Setting("osDiskType", f"{MACHINE}.osDisk.ephemeralOSDiskSettings.placement")
_CACHING = Setting("osDiskCaching", f"{MACHINE}.osDisk.caching")
_FORMULA = Setting("autoscale.formula", "scaleSettings.autoScale.formula")
_ACCELERATED = Setting("acceleratedNetworking", "networkConfiguration.enableAcceleratedNetworking")
_UPGRADES = Setting("osUpgrades", "upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade")
_DEFERRAL = Setting("osUpgrades", "upgradePolicy.automaticOSUpgradePolicy.osRollingUpgradeDeferral")
_VERSION = Setting("image.version", f"{MACHINE}.imageReference.version")
_GALLERY_IMAGES = [
    Setting("image.gallery", f"{MACHINE}.imageReference.{name}")
    for name in ("id", "sharedGalleryImageId", "communityGalleryImageId")
]
_WINDOWS_UPDATE = Setting("windows.automaticUpdates", f"{MACHINE}.windowsConfiguration.enableAutomaticUpdates")
_START_CONTAINER = Setting("startTask.container", "startTask.containerSettings")
_START_COMMAND = Setting("startTask", "startTask.commandLine")
_CONTAINERS = Setting("containers", f"{MACHINE}.containerConfiguration")
_USERS = Setting("userAccounts", "userAccounts")
_EXTENSIONS = Setting("extensions", f"{MACHINE}.extensions")

# This matches an assignment of anything but 0, and not a comparison with `==`.
_ASKS_FOR_SPOT = re.compile(r"\$TargetLowPriorityNodes\s*=(?!=|\s*0\s*(;|$))")
# This matches the D and E series from version 5 on.
_SIZE_WITHOUT_CACHE = re.compile(r"Standard_[DE].*_v([5-9]|\d\d)")


def _may_have_spot_nodes(rendered: Rendered) -> bool:
    if rendered.most:
        return rendered.most.spot > 0
    # A formula of the user's own decides, so only its text can tell.
    return bool(_ASKS_FOR_SPOT.search(str(rendered.value(_FORMULA))))


def _ephemeral_disk(rendered: Rendered) -> Iterator[Problem]:
    if not rendered.value(_EPHEMERAL):
        return
    size = rendered.pool.vm_size
    cache_fix = "Use a managed disk, or a size with a cache, such as Standard_D4ds_v4."
    if _may_have_spot_nodes(rendered):
        message = "Batch gives no ephemeral system disk to a Spot node."
        yield rendered.problem(_EPHEMERAL, message, "Use a managed disk, or only dedicated nodes.")
    if catalogue.lacks(rendered.pool.size, "ephemeralOSDisk"):
        yield rendered.problem(_EPHEMERAL, f"{size} cannot hold an ephemeral system disk.", cache_fix)
    elif _SIZE_WITHOUT_CACHE.fullmatch(size):
        message = f"Batch puts an ephemeral disk in the VM's cache, and sizes as new as {size} mostly have none."
        yield rendered.problem(_EPHEMERAL, message, cache_fix, "warning")
    if rendered.word(_CACHING) not in ("", "readonly"):
        message = "Batch accepts this, but a VM's ephemeral disk takes only read-only caching, so it may not apply."
        yield rendered.problem(_CACHING, message, "Remove it.", "warning")


def _accelerated_networking(rendered: Rendered) -> Iterator[Problem]:
    if rendered.value(_ACCELERATED) and catalogue.lacks(rendered.pool.size, "acceleratedNetworking"):
        message = f"{rendered.pool.vm_size} has no accelerated networking."
        yield rendered.problem(_ACCELERATED, message, "Remove it, or choose a newer size.")


def _os_upgrades(rendered: Rendered) -> Iterator[Problem]:
    if not rendered.value(_UPGRADES):
        return
    if not rendered.value(_DEFERRAL):
        message = "Without osRollingUpgradeDeferral, Azure upgrades a node while tasks are running on it."
        cause = _DEFERRAL if rendered.is_patched(_DEFERRAL) else _UPGRADES
        yield rendered.problem(cause, message, "Use `osUpgrades: true` in place of the override.", "warning")
    pinned_versions = [image for image in _GALLERY_IMAGES if re.search("/versions/(?!latest$)", rendered.word(image))]
    if rendered.word(_VERSION) not in ("", "latest"):
        pinned_versions.append(_VERSION)
    for setting in pinned_versions:
        message = "Automatic upgrades follow the image's newest version, and this fixes one."
        yield rendered.problem(setting, message, "Leave the version out, or remove osUpgrades.")
    # Only a Windows Update that is switched on explicitly is a problem. Azure accepts a body that leaves it out.
    if rendered.pool.is_windows and rendered.value(_WINDOWS_UPDATE):
        message = "Azure refuses Windows Update beside automatic upgrades of the image."
        yield rendered.problem(_WINDOWS_UPDATE, message, "Keep one of the two.")


def _start_task_container(rendered: Rendered) -> Iterator[Problem]:
    if not rendered.value(_START_CONTAINER):
        return
    pool = rendered.pool
    if not rendered.value(_CONTAINERS):
        yield rendered.problem(_START_CONTAINER, "This is not a container pool.", "Add `containers: {}` to the pool.")
    # These config keys add steps to the start task that must run on the node itself. An override of the command line
    # drops those steps.
    node_setup_keys = needs_admin(pool)
    if pool.applications:
        node_setup_keys.append("applications")
    if node_setup_keys and not rendered.is_patched(_START_COMMAND):
        message = f"The start task also sets up {' and '.join(node_setup_keys)}, which would happen in the container."
        fix = "Run the start task on the node, with `admin: true` and a `docker run` among its commands."
        yield rendered.problem(_START_CONTAINER, message, fix, rendered.mild_for_override(_START_CONTAINER))


def _windows_start_container(rendered: Rendered) -> Iterator[Problem]:
    if not rendered.pool.is_windows or not rendered.value(_START_CONTAINER):
        return
    identity = value_at(rendered.body, "startTask.userIdentity")
    user = value_at(identity, "autoUser")
    for account in rendered.items(_USERS):
        if value_at(account, "name") == value_at(identity, "userName"):
            user = account
    runs_as_admin = str(value_at(user, "elevationLevel")).lower() == "admin"
    # The plan makes the automatic user an admin here even against `admin: false`, so the body does not show that key.
    if not runs_as_admin or rendered.pool.start_task.admin is False:
        message = "Batch runs a Windows container only for an admin."
        severity = rendered.mild_for_override(_START_CONTAINER)
        yield rendered.problem(_START_CONTAINER, message, "Run the start task as an admin.", severity)


def _entries(rendered: Rendered, setting: Setting) -> Iterator[tuple[str, object]]:
    """Yields the config path and the value of each entry of a list in the body, such as each user account."""
    for index, entry in enumerate(rendered.items(setting)):
        if rendered.is_patched(setting):
            yield f"{rendered.path(setting)}[{index}]", entry
        else:
            yield f"{setting.key}.{value_at(entry, 'name')}", entry


def _user_accounts(rendered: Rendered) -> Iterator[Problem]:
    paths_by_uid: dict[str, str] = {}
    severity = rendered.mild_for_override(_USERS)
    for path, user in _entries(rendered, _USERS):
        uid = value_at(user, "linuxUserConfiguration.uid")
        gid = value_at(user, "linuxUserConfiguration.gid")
        if not rendered.pool.is_windows and value_at(user, "windowsUserConfiguration"):
            yield Problem(path, None, "Only a user of Windows has a login mode.", "Remove it.")
        if uid is None and gid is None:
            continue
        first_path = paths_by_uid.setdefault(str(uid), path)
        if rendered.pool.is_windows:
            yield Problem(path, None, "Only a user of Linux has a uid and a gid.", "Remove them.", severity)
        elif uid is None or gid is None:
            yield Problem(path, None, "Batch takes a uid and a gid only together.", "Give both.")
        elif first_path != path:
            yield Problem(path, None, f"{first_path} has the uid {uid} too.", "Give each user their own.", severity)


def _extension_order(rendered: Rendered) -> Iterator[Problem]:
    names = [str(value_at(extension, "name")) for extension in rendered.items(_EXTENSIONS)]
    order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for name, (path, extension) in zip(names, _entries(rendered, _EXTENSIONS), strict=True):
        earlier = value_at(extension, "provisionAfterExtensions")
        if not isinstance(earlier, list | tuple):
            continue
        for other in map(str, earlier):
            order.add(name, other)
            if other not in names:
                message = f"It comes after {other}, which the pool lacks."
                yield Problem(path, None, message, "Correct the name.", rendered.mild_for_override(_EXTENSIONS))
    try:
        order.prepare()
    except graphlib.CycleError as circle:
        message = f"These wait for each other in a circle: {', '.join(sorted(set(circle.args[1])))}."
        yield rendered.problem(_EXTENSIONS, message, "Remove one `after`.")


SIZE_RULES = (
    rendered_rule("ephemeral-disk", _ephemeral_disk),
    rendered_rule("accelerated-networking", _accelerated_networking),
)
"""What these rules find depends on the VM size, so they are also applied to each of a pool's `fallbackSizes`."""
RULES = (
    *SIZE_RULES,
    rendered_rule("os-upgrades", _os_upgrades),
    rendered_rule("container-mismatch", _start_task_container),
    rendered_rule("container-user", _windows_start_container),
    rendered_rule("user-account", _user_accounts),
    rendered_rule("extension-order", _extension_order),
)
