"""Turns a Shipyard pool, and the jobs that run on it, into entries of the draft config.

Calling `read` on a key of the source marks it as carried over, for the import's report.

A pool's "runtime" is what runs its tasks' images: `docker`, `apptainer`, or "" for a pool without containers.
"""

from batchyard.importers.config import Config, comment_on, present
from batchyard.importers.shipyard import transfers
from batchyard.importers.shipyard.accounts import docker_registries
from batchyard.importers.shipyard.draft import Draft, text_with_fill_ins
from batchyard.importers.shipyard.jobs import add_job
from batchyard.importers.shipyard.logins import login_entries
from batchyard.importers.shipyard.machines import machine_entries
from batchyard.importers.shipyard.network import add_subnet, uses_existing_network
from batchyard.importers.shipyard.scaling import scale_entries
from batchyard.importers.shipyard.source import Node
from batchyard.importers.shipyard.task_ids import tasks_of
from batchyard.importers.shipyard.tasks import TargetPool
from batchyard.importers.shipyard.volumes import NodeSetup, mount_volumes
from batchyard.spec import PoolSpec

_DECIDED_BY_SLURM = ("vm_count", "autoscale", "max_tasks_per_node", "task_slots_per_node", "resize_timeout", "ssh")
"""These keys of a Shipyard pool are not carried over if the pool serves a Slurm cluster."""


def runtime_of(job: Node) -> str:
    """Returns the container runtime that a job needs, which is empty if it needs none.

    One task with only a Singularity image makes the job need Apptainer, which also runs Docker images.
    """
    if any(task["singularity_image"] and not task["docker_image"] for task in tasks_of(job)):
        return "apptainer"
    if any(task["docker_image"] for task in tasks_of(job)):
        return "docker"
    return ""


def default_runtime(draft: Draft, pool: Node) -> str:
    """Returns the runtime of a pool on which no job names an image."""
    if draft.resources["docker_images"]:
        return "docker"
    if has_singularity(draft, pool):
        return "apptainer"
    return ""


def has_singularity(draft: Draft, pool: Node) -> bool:
    installed = [runtime.value for runtime in pool["container_runtimes"]["install"]]
    return bool(draft.resources["singularity_images"]) or "singularity" in installed


def add_pool(draft: Draft, name: str, pool: Node, runtime: str, jobs: list[Node], *, for_slurm: bool = False) -> None:
    """Adds Shipyard's `pool` to the draft under `name`, together with the jobs that run on it."""
    machine = machine_entries(draft, pool, docker=runtime == "docker", slurm=for_slurm)
    spec = PoolSpec.model_validate(machine)
    setup = NodeSetup(spec.is_windows)
    mount_volumes(draft, setup, for_slurm=for_slurm)
    config = {**machine, **present(subnet=add_subnet(draft, pool["virtual_network"]))}
    # The draft holds this very dict, so it also gets the entries that are added below.
    draft.section("pools")[name] = config
    draft.became(pool, "pools", name)
    # The jobs come before the rest of the pool, since their tasks may add mounts to `setup`.
    for job in jobs:
        add_job(draft, job, TargetPool(name, pool, spec, runtime, setup))

    if for_slurm:
        for key in _DECIDED_BY_SLURM:
            pool[key].changed("Slurm sizes this pool and runs its work, and people log in through the cluster.")
    else:
        scales_from_zero = _replace_auto_pools(pool, jobs)
        config |= scale_entries(draft, pool, only_for_work=scales_from_zero)
        config |= _slot_entries(pool)
    config |= _inter_node_entry(pool, jobs)
    config |= _runtime_entries(draft, pool, runtime)
    start_task = _start_task(draft, pool, setup)
    # Shipyard's nodes had public addresses, and an existing network may have no other way out.
    config |= present(mounts=setup.mounts, startTask=start_task, publicIps=uses_existing_network(draft))
    if pool["reboot_on_start_task_failed"].is_off:
        config["readiness"] = {"rebootAttempts": 0}
    if not for_slurm:
        config |= login_entries(draft, pool, name, is_windows=spec.is_windows)
    _add_own_addresses(draft, config, pool["public_ips"])


def _add_own_addresses(draft: Draft, config: Config, source: Node) -> None:
    """Gives the pool the public addresses that Shipyard's file names, if there are any.

    An address serves one pool, so if Shipyard's pool becomes several, only the first gets them.
    """
    addresses = source.texts
    if not addresses:
        return
    if any(other.get("publicIps") == addresses for other in draft.section("pools").values()):
        config["publicIps"] = True
        comment_on(config, "publicIps", "CHANGED: Another pool has Shipyard's addresses, so Batch makes this one's.")
    else:
        config["publicIps"] = addresses


def _has_multi_instance_task(jobs: list[Node]) -> bool:
    return any(task["multi_instance"] for job in jobs for task in tasks_of(job))


def _replace_auto_pools(pool: Node, jobs: list[Node]) -> bool:
    """Returns whether the pool is to scale from zero, and records for the report what became of each `auto_pool`.

    An auto pool lives only as long as its job. If every job has one, a pool that scales from zero does the same.
    """
    # The key alone asks for an auto pool, even if all of its settings are false.
    auto_pools = [job["auto_pool"] for job in jobs if "auto_pool" in job.children]
    all_have_one = bool(jobs) and len(auto_pools) == len(jobs)
    # An autoscale policy counts a multi-instance task as one node's work, so such a task would never get its nodes.
    has_mpi = _has_multi_instance_task(jobs)
    # A pool with its own formula or scenario keeps that, and it need not go down to zero nodes.
    scales_by_itself = bool(pool["autoscale"]["formula"] or pool["autoscale"]["scenario"])
    can_replace = all_have_one and not has_mpi and not scales_by_itself
    for auto_pool in auto_pools:
        if can_replace:
            auto_pool.read()
        else:
            auto_pool.partly_kept("The pool stays, at its own size. Remove it from the config when the work is done.")
    return can_replace


def _slot_entries(pool: Node) -> Config:
    slots = (pool["task_slots_per_node"] or pool["max_tasks_per_node"]).number or 1
    fill = pool["node_fill_type"].text
    if slots > 1:
        # Shipyard packs tasks onto a node unless it is told otherwise, and Batch spreads them.
        return {"taskSlots": slots, "fill": fill or "pack"}
    return present(fill=fill)


def _inter_node_entry(pool: Node, jobs: list[Node]) -> Config:
    source = pool["inter_node_communication_enabled"]
    if source.is_on:
        return {"interNode": True}
    if _has_multi_instance_task(jobs):
        source.changed("It is on, since a multi-instance task needs it.")
        return {"interNode": True}
    return {}


def _runtime_entries(draft: Draft, pool: Node, runtime: str) -> Config:
    # This section has `default`, which is one runtime, and `install`, which is a list of them.
    for source in pool["container_runtimes"].read():
        if "kata_containers" in (source.text, *source.texts):
            source.unsupported("Kata is not installed. To isolate tasks, give them a pool of their own.")
    if runtime == "apptainer":
        draft.resources["singularity_images"].read()
        return {"apptainer": True}
    if runtime == "docker":
        docker_images = draft.resources["docker_images"].read()
        # All pools share this list. A Slurm pool may have marked it as unsupported, but this pool has a use for it.
        docker_images.verdict = None
        images = [text_with_fill_ins(image) for image in docker_images]
        return {"containers": present(images=images, registries=docker_registries(draft))}
    return {}


def _start_task(draft: Draft, pool: Node, setup: NodeSetup) -> Config:
    preparation = pool["additional_node_prep"]
    downloads = transfers.input_data(draft, pool["input_data"], setup)
    commands = [
        *preparation["commands"]["pre"].texts,
        *setup.commands,
        *downloads.steps,
        *preparation["commands"]["post"].texts,
    ]
    inputs = transfers.resource_files(draft, pool["resource_files"]) + downloads.inputs
    if not commands and not inputs:
        return {}
    env = draft.environment(preparation["environment_variables"])
    return present(admin=True, shell="cmd" if setup.is_windows else None, env=env, inputs=inputs, commands=commands)
