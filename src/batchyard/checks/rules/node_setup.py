"""Rules for what a node is given: mounts, disks, certificates, the start task and sign-ins to registries."""

from collections.abc import Iterator

from batchyard.checks.rules.jobs import commands_of
from batchyard.checks.rules.rule import Problem, Rule, case_clashes, each_pool, repeats
from batchyard.plan.pool import blobfuse
from batchyard.plan.pool.linux_setup import runs_on_after_failure
from batchyard.plan.pool.mounts import protocol_of
from batchyard.plan.pool.node_services import service_keys
from batchyard.plan.pool.start_task import MAX_CHARACTERS, needs_admin, plan_start_task
from batchyard.plan.stack_context import StackContext, server_of
from batchyard.spec import PoolSpec, StackSpec
from batchyard.spec.mounts import MountSpec

_PROBE_IMAGE = "readiness.probe.image"


def _mounts(spec: StackSpec) -> Iterator[Problem]:
    for pool_name, pool in spec.pools.items():
        for name, mount in pool.mounts.items():
            path = f"pools.{pool_name}.mounts.{name}"
            protocol = protocol_of(mount, StackContext(spec))
            if not pool.is_windows:
                if mount.drive:
                    yield Problem(f"{path}.drive", mount.drive, "Linux has no drive letters.", "Remove it.")
                if mount.container:
                    yield from _blobfuse_options(f"{path}.options", mount)
            elif protocol != "smb":
                message = f"Batch accepts a {protocol} mount on Windows, and the nodes then fail."
                yield Problem(path, None, message, "Mount a share with `protocol: smb`.")
            elif not mount.drive:
                fix = "Add it, such as `drive: S`."
                yield Problem(f"{path}.drive", None, "Windows mounts a share as a drive.", fix)
            elif mount.read_only:
                yield Problem(f"{path}.readOnly", True, "Windows cannot mount a share read-only.", "Remove it.")


def _blobfuse_options(path: str, mount: MountSpec) -> Iterator[Problem]:
    unknown = blobfuse.unknown_fuse_options(mount)
    if unknown:
        message = f"blobfuse2 does not take `-o {unknown[0]}`, and a mount that fails makes its node unusable."
        yield Problem(path, mount.options, message, "Remove that option.", "warning")
    timeouts = blobfuse.own_cache_timeouts(mount)
    if timeouts and not blobfuse.may_cache(mount):
        message = f"With {timeouts[0]} this mount caches, so a task may read what another node has since rewritten."
        fix = "Remove that option, or set `cache: true` to accept it."
        # The option contradicts an explicit `cache: false`. If `cache` is left out, the user may have meant it.
        yield Problem(path, mount.options, message, fix, "error" if mount.cache is False else "warning")


def _disks(pool: PoolSpec) -> Iterator[Problem]:
    yield from repeats({f"dataDisks.{name}.lun": disk.lun for name, disk in pool.data_disks.items()})
    places = {f"dataDisks.{name}.path": disk.path for name, disk in pool.data_disks.items() if disk.path}
    for path, place in places.items():
        is_for_windows = not place.startswith("/")
        if is_for_windows != pool.is_windows:
            fix = "Give a drive letter, such as F:." if pool.is_windows else "Give a path, such as /scratch."
            yield Problem(path, place, "This does not suit the pool's system.", fix)
    places |= {f"mounts.{name}.drive": mount.drive for name, mount in pool.mounts.items() if mount.drive}
    # One place has several spellings, such as `f` and `F:`, or `/scratch` and `/scratch/`.
    if pool.is_windows:
        yield from repeats({path: place[0].upper() for path, place in places.items()})
    else:
        yield from repeats({path: place.rstrip("/") for path, place in places.items()})


def _wrong_system(pool: PoolSpec) -> Iterator[Problem]:
    task = pool.start_task
    agent = pool.chosen_image.agent
    shells = ("powershell", "cmd") if pool.is_windows else ("bash",)
    if task.shell and task.shell not in shells:
        yield Problem("startTask.shell", task.shell, "The pool's system does not have this shell.", "Remove it.")
    if task.script and not pool.is_windows and task.script.name.lower().endswith((".ps1", ".cmd", ".bat")):
        yield Problem("startTask.script", task.script.name, "This is a script for Windows.", "Choose a Windows image.")
    if task.script and pool.is_windows and task.script.name.lower().endswith(".sh"):
        yield Problem("startTask.script", task.script.name, "This is a script for Linux.", "Choose a Linux image.")
    if task.packages and pool.is_windows:
        yield Problem("startTask.packages", None, "Windows has neither apt nor dnf.", "Install them in `commands`.")
    if pool.is_windows:
        for key in service_keys(pool):
            yield Problem(key, True, "This runs as a service of Linux, and not on Windows.", "Remove it.")
    if pool.certificates and not any(system in agent for system in ("windows", "ubuntu", "azurelinux", "mariner")):
        message = "The Key Vault VM extension supports only Ubuntu, Azure Linux and Windows."
        yield Problem("certificates", None, message, "Choose one of those images.")
    # The agents for Enterprise Linux have names such as `batch.node.el 9`.
    if pool.apptainer and "ubuntu" not in agent and "node.el " not in agent:
        yield Problem("apptainer", True, "It has packages for Ubuntu and Enterprise Linux.", "Choose such an image.")
    for name, user in pool.user_accounts.items():
        if user.ssh_private_key and pool.is_windows:
            yield Problem(f"userAccounts.{name}.sshPrivateKey", None, "Batch ignores this on Windows.", "Remove it.")


def _start_task_user(pool: PoolSpec) -> Iterator[Problem]:
    task = pool.start_task
    if task.user and task.user not in pool.user_accounts:
        yield Problem("startTask.user", task.user, "The pool has no such user.", "Declare it under userAccounts.")
        return
    admin_steps = needs_admin(pool)
    if not admin_steps:
        return
    message = f"The start task sets up {' and '.join(admin_steps)}, which only an admin can."
    if task.user and not pool.user_accounts[task.user].admin:
        yield Problem("startTask.user", task.user, message, "Run it as an admin.")
    elif not task.user and task.admin is False:
        yield Problem("startTask.admin", False, message, "Run it as an admin.")


def _script_that_runs_on(pool: PoolSpec) -> Iterator[Problem]:
    script = pool.start_task.script
    if script and not pool.is_windows and runs_on_after_failure(script):
        message = "With its `#!` line, this script runs on after a command fails, so a broken node may count as ready."
        fix = "Add `set -e` below that line, or change the line to `#!/bin/bash`."
        yield Problem("startTask.script", script.name, message, fix)


def _long_start_tasks(spec: StackSpec) -> Iterator[Problem]:
    for name, pool in spec.pools.items():
        start_task, _uploads = plan_start_task(pool, StackContext(spec), name)
        # The length of the dict as Python prints it is close to that of the JSON which Batch gets.
        size = len(str(start_task))
        if size > MAX_CHARACTERS:
            message = f"This comes to {size:,} characters, and Batch allows {MAX_CHARACTERS:,}."
            yield Problem(f"pools.{name}.startTask", None, message, "Move the commands into a `script`.")


def _unused_probe_image(pool: PoolSpec) -> Iterator[Problem]:
    image = pool.readiness.probe.image
    if image and pool.containers is None:
        fix = "Remove it, or add `containers: {}`."
        yield Problem(_PROBE_IMAGE, image, "This is not a container pool.", fix)


def _container_images(spec: StackSpec) -> Iterator[tuple[str, str, str]]:
    """Yields, for each use of a Docker image, its config path, the name of the pool that pulls it, and the image."""
    for name, pool in spec.pools.items():
        if pool.containers:
            for image in pool.containers.images:
                yield f"pools.{name}.containers.images", name, image
        if pool.start_task.container:
            yield f"pools.{name}.startTask.container.image", name, pool.start_task.container.image
        probe = pool.readiness.probe
        if probe.enabled and probe.image:
            yield f"pools.{name}.{_PROBE_IMAGE}", name, probe.image
    for path, work, command in commands_of(spec):
        if command.image:
            yield f"{path}.image", work.pool, command.image


def _registries(spec: StackSpec) -> Iterator[Problem]:
    """Finds an image that may need a sign-in, from a registry that its pool does not sign in to."""
    stack_context = StackContext(spec)
    registry_names = {registry.server: name for name, registry in spec.registries.items()}
    for path, pool_name, image in _container_images(spec):
        pool = spec.pools.get(pool_name)
        # A pool that the stack does not make, or that runs no containers, has no sign-ins to check.
        if not pool or not pool.containers:
            continue
        server = server_of(image)
        if any(registry.server == server for registry in stack_context.registries(pool)):
            continue
        message = f"The nodes of {pool_name} do not sign in to {server}."
        # Most images on Docker Hub are public, so a pool may pull from there without the sign-in that is declared.
        if server in registry_names and server != "docker.io":
            fix = f"Add {registry_names[server]} to pools.{pool_name}.containers.registries."
            # Release 1 accepted such an image for a probe, which works if anyone may pull it.
            yield Problem(path, image, message, fix, "warning" if path.endswith(_PROBE_IMAGE) else None)
        elif server.endswith(".azurecr.io"):
            yield Problem(path, image, message, "Declare it under registries, unless anyone may pull.", "warning")


def _name_clashes(spec: StackSpec) -> Iterator[Problem]:
    yield from case_clashes("certificates", spec.certificates)
    yield from case_clashes("applications", spec.applications)


RULES = (
    Rule("mount-not-supported", _mounts, needs=("storage",)),
    Rule("disk-placement", each_pool(_disks)),
    Rule("wrong-system", each_pool(_wrong_system)),
    Rule("start-task-user", each_pool(_start_task_user)),
    Rule("script-runs-on", each_pool(_script_that_runs_on)),
    Rule("start-task-too-long", _long_start_tasks, needs=("applications",)),
    Rule("container-mismatch", each_pool(_unused_probe_image)),
    Rule("registry-not-on-pool", _registries, needs=("registries",)),
    Rule("name-clash", _name_clashes),
)
