"""The steps before and after a new configuration: clearing the nodes that it alters, and trying those of a new pool."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from batchyard.slurm import scontrol
from batchyard.slurm.batch import Batch, BatchError
from batchyard.slurm.cluster import Cluster
from batchyard.slurm.decision import DRAINED
from batchyard.slurm.scontrol import SlurmError

_HELD = "batchyard is reconfiguring it"
_ACCESS_SECONDS = 600
_TRIAL_SECONDS = 1800


def altered_names(old: Cluster, new: Cluster) -> list[str]:
    """Slurm kills the jobs on a node that leaves its config, or whose resources change."""
    return [key for key, pool in old.names.items() if key not in new.names or new.names[key].hardware != pool.hardware]


def _own_nodes(cluster: Cluster) -> dict[str, str]:
    lists = cluster.own_nodes.items()
    return {
        key: options for names, options in lists for key in scontrol.run("scontrol", "show", "hostnames", names).split()
    }


def make_room(old: Cluster, new: Cluster) -> None:
    altered, closed = set(altered_names(old, new)), sorted(set(old.partitions) - set(new.partitions))
    own = {key for key, _ in _own_nodes(old).items() - _own_nodes(new).items()}
    deadline = time.monotonic() + new.change_seconds
    while altered or closed or own:
        every = scontrol.read_names()
        names = {key: name for key, name in every.items() if key in altered}
        scontrol.update(
            (key, "drain" if name.is_off else "power_down_asap", name.reason if "DRAIN" in name.flags else _HELD)
            for key, name in names.items()
            if "DRAIN" not in name.flags or not (name.is_off or "POWER_DOWN" in name.flags)
            # Slurm kills a job whose node is drained before it is up.
            if not (name.is_starting or (name.is_off and name.has_job))
        )
        # A queued job would be lost with its partition.
        queue = scontrol.run("squeue", "-ho%i", f"--partition={','.join(closed)}").split() if closed else []
        busy = [key for key, name in names.items() if name.has_job or not name.is_off or "DRAIN" not in name.flags]
        busy += (key for key, name in every.items() if key in own and name.has_job)
        if not busy and not queue:
            return
        if time.monotonic() > deadline:
            release()
            causes = [f"the node(s) {', '.join(busy[:20])} are in use"] * bool(busy)
            causes += [f"the partition(s) {', '.join(closed)} have the job(s) {', '.join(queue[:20])}"] * bool(queue)
            raise SlurmError(
                f"The change would end running work, so it was not made: {' and '.join(causes)}. "
                "Deploy again when that work has ended."
            )
        time.sleep(min(5, new.interval_seconds))


def release() -> None:
    """The reconciler returns each to service once it is off."""
    scontrol.update((key, "", DRAINED) for key, name in scontrol.read_names().items() if name.reason == _HELD)


def try_pools(cluster: Cluster, folder: Path) -> None:
    """Runs a job on each pool that has not run one. `folder` keeps which have."""
    _await_access(cluster)
    folder.mkdir(exist_ok=True)
    new = [key for key, pool in cluster.pools.items() if pool.has_trial and not (folder / pool.job_id).exists()]
    with ThreadPoolExecutor(max(1, len(new))) as executor:
        list(executor.map(lambda key: _try_pool(cluster, key, folder), new))


def _await_access(cluster: Cluster) -> None:
    """A new role takes minutes to work."""
    deadline = time.monotonic() + _ACCESS_SECONDS
    while True:
        try:
            Batch(cluster).jobs()
            return
        except BatchError:
            if time.monotonic() > deadline:
                raise
            time.sleep(10)


def _try_pool(cluster: Cluster, key: str, folder: Path) -> None:
    pool, names = cluster.pools[key], scontrol.read_names()
    # One that is off, since one that is up may still be a node of the old pool. With none, real jobs come first.
    free = [
        name
        for name, state in names.items()
        if cluster.names.get(name) is pool and state.is_off and not state.has_job and "DOWN" not in state.flags
        if "DRAIN" not in state.flags or state.reason == DRAINED
    ]
    if not free:
        return
    options = ("--job-name=batchyard-trial", f"--partition={pool.partition}", f"--nodelist={free[-1]}", "--chdir=/")
    try:
        scontrol.run("srun", *options, "--time=1", "/bin/true", seconds=_TRIAL_SECONDS)
    except SlurmError as error:
        scontrol.run("scancel", "--name=batchyard-trial", f"--nodelist={free[-1]}", check=False)
        reason = scontrol.read_names()[free[-1]].reason
        raise SlurmError(f"A trial job on the pool {key} failed: {reason}\n{error}") from None
    (folder / pool.job_id).touch()
    if int(free[-1].rpartition("-")[2]) > pool.keep_warm:
        scontrol.update([(free[-1], "power_down", "")])
