"""A node downloads its pool's application packages from the account's storage, and unpacks them."""

import re
import shutil
import stat
import zipfile
from pathlib import Path

from batchyard.sandbox.batch.machine.disk import Disk
from batchyard.sandbox.batch.machine.machine import Machine
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.nodes.unusable import Unusable, identity_refused
from batchyard.sandbox.readings.nodes import PACKAGE_VARIABLE_CASE, PACKAGE_WITHOUT_ROLE
from batchyard.sandbox.storage import identity_may_use, package_container
from batchyard.sandbox.storage.accounts import has_firewall
from batchyard.sandbox.world import Json, World

ERROR_CODE = "ApplicationPackageError"
_ERROR_MESSAGE = "One or more application packages specified for the pool are invalid"
_UNIX_MODE_SHIFT = 16
"""A zip entry has its Unix file mode in the upper half of its external attributes."""


def package_name(*parts: str) -> str:
    """Joins an application's id and its version as Linux nodes do in the name of a variable."""
    return re.sub("[.-]", "_", "_".join(parts))


def download_packages(world: World, pool: PoolSettings) -> dict[str, Path | None]:
    """Returns the path of each package's archive, or None for one that storage refused.

    The keys are from `package_name`, and are what follows `AZ_BATCH_APP_PACKAGE_` in the packages' variables.
    """
    archives = {}
    for reference in pool.config.get("applicationPackages", []):
        application = reference["id"].rpartition("/")[2]
        name = package_name(application, reference["version"])
        archives[name] = _download(world, pool, application, reference["version"])
    return archives


def _download(world: World, pool: PoolSettings, application: str, version: str) -> Path | None:
    auto_storage: Json = world.resources[pool.account_id.lower()].inputs["autoStorage"]
    storage_account, container = package_container(auto_storage, application)
    # Batch cannot serve packages from storage that has a firewall, whatever that admits.
    if has_firewall(world, storage_account):
        raise Unusable(ERROR_CODE, _ERROR_MESSAGE)
    identity = auto_storage.get("nodeIdentityReference")
    if identity:
        if identity["resourceId"] not in pool.identity_ids:
            raise Unusable(ERROR_CODE, _ERROR_MESSAGE)
        if not identity_may_use(world, identity, "blobs/read", storage_account, container):
            # What Azure does then is not known. `world.reading` gives the answer to act out: see `sandbox.readings`.
            if world.reading(PACKAGE_WITHOUT_ROLE) == "unusable":
                raise identity_refused(world, ERROR_CODE, _ERROR_MESSAGE, "AuthorizationPermissionMismatch")
            return None
    return world.storage_directory(storage_account, container, version)


def install_package(world: World, machine: Machine, name: str, archive: Path | None) -> dict[str, str]:
    """Unpacks a package, and returns the variables that name its folder.

    `archive` is None if storage refused it. The reading of `PACKAGE_WITHOUT_ROLE` then decides between an empty folder,
    no variable, and a variable that names a missing folder.
    """
    directory = machine.batch_root / "applications" / name.lower()
    if archive:
        unpack(archive, machine.disk, directory)
    elif world.reading(PACKAGE_WITHOUT_ROLE) == "emptyFolder":
        machine.disk.make_folder(directory)
    elif world.reading(PACKAGE_WITHOUT_ROLE) == "noVariable":
        return {}
    return package_variables(world, machine, name, directory)


def package_variables(world: World, machine: Machine, name: str, directory: Path) -> dict[str, str]:
    """Returns the variables that name a package's folder. A reading decides the letter case of their names."""
    spellings_by_reading = {"upper": [name.upper()], "kept": [name, name.upper()], "lower": [name.lower()]}
    spellings = spellings_by_reading[world.reading(PACKAGE_VARIABLE_CASE)]
    return {f"AZ_BATCH_APP_PACKAGE_{spelling}": machine.seen_as(directory) for spelling in spellings}


def unpack(archive: Path, disk: Disk, directory: Path) -> None:
    """Unpacks an application package.

    Python's own `extract` would follow a link out of the node, and does not restore file modes.
    """
    with zipfile.ZipFile(archive) as package:
        for entry in package.infolist():
            steps = [step for step in entry.filename.split("/") if step != ".."]
            path = directory.joinpath(*steps)
            if entry.is_dir():
                disk.make_folder(path).chmod(0o755)
                continue
            file = disk.place_for_file(path)
            with package.open(entry) as source, file.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            mode = entry.external_attr >> _UNIX_MODE_SHIFT
            file.chmod(0o755 if mode & stat.S_IXUSR else 0o644)
