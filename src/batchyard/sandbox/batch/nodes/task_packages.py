"""A node installs the application packages that a task names just before the task runs, unless it has them already."""

import zipfile
from pathlib import Path

from batchyard.sandbox.batch.machine.machine import Machine
from batchyard.sandbox.batch.nodes.packages import ERROR_CODE, package_name, package_variables, unpack
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.wire.outcomes import failure
from batchyard.sandbox.storage import identity_may_use, package_container
from batchyard.sandbox.world import Json, Resource, World


class PackageNotInstalled(Exception):
    """A task's package could not be installed, so the task fails before its command starts."""

    def __init__(self, reference: Json, cause: str) -> None:
        message = "One or more application packages specified for the task are invalid"
        self.failure = failure(ERROR_CODE, message, ApplicationId=reference["applicationId"], Message=cause)


def install_task_packages(world: World, pool: PoolSettings, machine: Machine, task: Json) -> dict[str, str]:
    """Installs a task's packages, and returns the variables that name their folders for this task alone."""
    variables: dict[str, str] = {}
    for reference in task.get("applicationPackageReferences", []):
        application, package = _find(world, pool, reference)
        archive = _readable_archive(world, pool, reference, application, package)
        name = package_name(application.name, package.name)
        try:
            directory = _unpacked(machine, name, archive)
        except (OSError, zipfile.BadZipFile):
            raise PackageNotInstalled(reference, "The package is no zip file that can be unpacked.") from None
        # The variable of a default version has no version in its name.
        variable_name = name if reference.get("version") else package_name(application.name)
        variables |= package_variables(world, machine, variable_name, directory)
    return variables


def _find(world: World, pool: PoolSettings, reference: Json) -> tuple[Resource, Resource]:
    application = world.find(f"{pool.account_id}/applications/{reference['applicationId']}")
    if application is None:
        raise PackageNotInstalled(reference, "The application does not exist.")
    version = reference.get("version") or application.inputs.get("defaultVersion")
    if not version:
        raise PackageNotInstalled(reference, "The task names no version, and the application has no default.")
    package = world.find(f"{application.id}/versions/{version}")
    if package is None or package.outputs["state"] != "Active":
        raise PackageNotInstalled(reference, f"The version {version} does not exist, or is not active.")
    return application, package


def _readable_archive(
    world: World, pool: PoolSettings, reference: Json, application: Resource, package: Resource
) -> Path:
    """Returns where the archive lies in auto-storage, if the pool's nodes may read it there. Nothing is copied."""
    auto_storage: Json = world.resources[pool.account_id.lower()].inputs["autoStorage"]
    storage_account, container = package_container(auto_storage, application.name)
    identity = auto_storage.get("nodeIdentityReference")
    if identity and identity["resourceId"] not in pool.identity_ids:
        raise PackageNotInstalled(reference, "The pool lacks the identity with which nodes read auto-storage.")
    if identity and not identity_may_use(world, identity, "blobs/read", storage_account, container):
        raise PackageNotInstalled(reference, "The identity with which nodes read auto-storage has no role on it.")
    return world.storage_directory(storage_account, container, package.name)


def _unpacked(machine: Machine, name: str, archive: Path) -> Path:
    """Returns the folder of an unpacked package, and unpacks it if need be.

    A package that was uploaded again gets a new folder, since a running task may still use the old one.
    """
    directory = machine.batch_root / "applications" / f"{name.lower()}-{archive.stat().st_mtime_ns}"
    if not machine.disk.locate(directory).exists():
        try:
            unpack(archive, machine.disk, directory)
        except (OSError, zipfile.BadZipFile):
            # The next task would take a half-filled folder for an installed package.
            machine.disk.remove_folder(directory)
            raise
    return directory
