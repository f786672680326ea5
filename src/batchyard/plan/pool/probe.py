"""The probe, which is a task that must succeed on a new pool before a deploy counts that pool as ready."""

import shlex
from datetime import UTC, datetime

from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.names import digest
from batchyard.plan.pool.linux_setup import CERTIFICATES
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec
from batchyard.spec.docker_options import PASS_THROUGH_ENTRYPOINT

_SMALL_LINUX_IMAGE = "mcr.microsoft.com/azurelinux/busybox:1.36"
_SMALL_WINDOWS_IMAGE = "mcr.microsoft.com/windows/nanoserver:ltsc2019"


def probe_job_id(pool_id: str) -> str:
    """Returns the id of the job that probes a pool.

    The id depends only on the pool, so that a probe that a killed deploy has left is found again.
    """
    return f"batchyard-probe-{digest(pool_id.lower(), 12)}"


def repair_probe_job_id(pool_id: str) -> str:
    """Returns the id of the job with which a repair probes a pool. A deploy may be running its own at the same time."""
    return f"{probe_job_id(pool_id)}-repair"


def probe_task(pool: PoolSpec) -> Body | None:
    """Returns the task that probes a pool, or None if the probe is switched off.

    The probe runs as an ordinary task's user, so it fails on a mount or a file that only root could use.
    """
    probe = pool.readiness.probe
    if not probe.enabled:
        return None
    host = TaskHost.of(pool)
    image = _probe_image(pool)
    if probe.command:
        options = [] if probe.image_entrypoint else [PASS_THROUGH_ENTRYPOINT]
        command_line = host.command_line(probe.command, in_container=bool(image))
        return {"commandLine": command_line, **host.container(image, options)}
    checks = _windows_checks(pool) if pool.is_windows else _linux_checks(pool)
    return host.own_task(" && ".join(checks) or "exit 0", image)


def probes_on_spot(pool: PoolSpec) -> bool:
    """Tells whether a pool is probed on a Spot node.

    That is so if it autoscales and its first nodes would all be Spot nodes, since the account may have no quota for
    dedicated ones. A formula of the user's own may read the day, so it is tried out from today's date.
    """
    if pool.autoscale is None:
        return False
    if pool.autoscale.formula is None:
        return pool.autoscale.spot_percent == 100
    # The parser is slow to load, and most configs have no formula of their own.
    from batchyard.autoscale.trials import starts_on_spot

    return starts_on_spot(pool.autoscale.formula, pool.slots, datetime.now(UTC).date())


def _probe_image(pool: PoolSpec) -> str | None:
    """Chooses the image in which the probe runs, if it needs one.

    Every task on a container pool needs an image. One that the nodes have prefetched saves a download.
    """
    if not pool.containers:
        return None
    if pool.readiness.probe.image:
        return pool.readiness.probe.image
    if pool.containers.images:
        return pool.containers.images[0]
    return _SMALL_WINDOWS_IMAGE if pool.is_windows else _SMALL_LINUX_IMAGE


def _linux_checks(pool: PoolSpec) -> list[str]:
    checks = []
    writable_paths = []
    for name, mount in sorted(pool.mounts.items()):
        path = f'"$AZ_BATCH_NODE_MOUNTS_DIR/{name}"'
        # This opens the directory without listing what may be millions of blobs.
        checks.append(f"(cd {path})")
        # Among the mounts, only blob containers are tested for writing. A share need only be there.
        if mount.container and not mount.read_only:
            writable_paths.append(path)
    writable_paths += sorted(shlex.quote(disk.path) for disk in pool.data_disks.values() if disk.path)
    for path in writable_paths:
        checks.append(f"{{ test -w {path} || {{ echo {path} is not writable >&2; false; }}; }}")
    for name in sorted(pool.applications):
        checks.append(f'ls -dL "$AZ_BATCH_NODE_SHARED_DIR/applications/{name}/" >/dev/null')
    for name in sorted(pool.certificates):
        checks.append(f"ls -dL {CERTIFICATES}/{name}.pem >/dev/null")
    if pool.apptainer:
        checks.append("apptainer --version")
    return checks


def _windows_checks(pool: PoolSpec) -> list[str]:
    if pool.containers:
        # A Windows container sees none of its host's drives.
        return []
    drives = [mount.drive for mount in pool.mounts.values() if mount.drive]
    # A disk's path starts with its drive's letter.
    drives += [disk.path[0].upper() for disk in pool.data_disks.values() if disk.path]
    return [f"pushd {drive}:\\" for drive in sorted(drives)]
