"""Puts the whole config together: decides which pools there are and which jobs run on each, and adds every section."""

from batchyard.importers.config import comment_on, unique
from batchyard.importers.shipyard import accounts, slurm
from batchyard.importers.shipyard.draft import Draft, config_name, variant_of
from batchyard.importers.shipyard.network import subnet_names
from batchyard.importers.shipyard.pools import add_pool, default_runtime, has_singularity, runtime_of
from batchyard.importers.shipyard.source import Node
from batchyard.importers.shipyard.volumes import cluster_share


def fill_draft(draft: Draft) -> None:
    pools = [document["pool_specification"] for document in draft.folder.documents["pool"]]
    jobs = [job for document in draft.folder.documents["jobs"] for job in document["job_specifications"]]

    accounts.add_account(draft)
    other_pools = _add_slurm_pools(draft, pools)
    if jobs and not other_pools:
        # Slurm's pools take no jobs, so the first pool is added once more, as an ordinary pool for the jobs.
        # The verdicts that its keys got as a Slurm pool, such as that Slurm sizes it, then no longer hold.
        pools[0].forget_verdicts()
        other_pools = pools[:1]
    for pool in other_pools:
        own_jobs = [job for job in jobs if _pool_of(draft, job, other_pools) is pool]
        _add_pool_for_each_runtime(draft, pool, own_jobs)
    _warn_of_several_job_files(draft, jobs)
    if draft.slurm:
        slurm.add_cluster(draft, draft.slurm)
    for file_server in draft.remote_fs["storage_clusters"]:
        cluster_share(draft, file_server.name, file_server)

    _place_shared_settings(draft)
    accounts.share_one_account(draft)
    _name_subnets_only_if_several(draft)


def _add_slurm_pools(draft: Draft, pools: list[Node]) -> list[Node]:
    """Adds the pools that slurm.yaml names, and returns the others."""
    other_pools = list(pools)
    names = slurm.pool_names(draft.slurm)
    for pool_id, entry in slurm.elastic_pools(draft.slurm).items():
        name = names[pool_id]
        pool = next((pool for pool in pools if pool["id"].value == pool_id), None)
        if pool is None:
            _add_undescribed_slurm_pool(draft, name, entry, model=pools[0])
        else:
            _add_slurm_pool(draft, name, pool)
            pool["id"].read()
            if name != pool_id:
                pool["id"].changed(f"It is called {name}, which Slurm can use and no other pool has.")
            other_pools.remove(pool)
    return other_pools


def _add_slurm_pool(draft: Draft, name: str, pool: Node) -> None:
    runtime = "apptainer" if has_singularity(draft, pool) else ""
    add_pool(draft, name, pool, runtime, jobs=[], for_slurm=True)
    # All pools share this list. One that runs Docker tasks is added later, and takes this verdict back.
    images = draft.resources["docker_images"]
    images.unsupported("Slurm's nodes run no Docker tasks. Set the pool's `apptainer`, and run docker:// images.")


def _add_undescribed_slurm_pool(draft: Draft, name: str, entry: Node, model: Node) -> None:
    """Adds a pool that slurm.yaml names and no pool file describes, with the settings of the pool `model`."""
    # Adding the copy gives the model's keys verdicts for the report, which need not be true of the model's own pool.
    own_verdicts = {node: node.verdict for node in model.walk()}
    _add_slurm_pool(draft, name, model)
    for node, verdict in own_verdicts.items():
        node.verdict = verdict
    advice = f"the settings of the pool {name}. No file describes it, so they are those of {model.file}."
    comment_on(draft.section("pools"), name, draft.gap(entry, advice))


def _pool_of(draft: Draft, job: Node, pools: list[Node]) -> Node:
    """Returns the pool that a job runs on.

    Shipyard is told a job's pool on its command line. So the files' names decide here: jobs-gpu runs on pool-gpu.
    """
    for pool in pools:
        if variant_of(pool) == variant_of(job):
            return pool
    if len(pools) > 1:
        draft.gap(job["id"], f"the job's `pool`. It is the one of {pools[0].file} for now.")
    return pools[0]


def _add_pool_for_each_runtime(draft: Draft, pool: Node, jobs: list[Node]) -> None:
    """Adds a pool, or two if its jobs need both Docker and Apptainer.

    A Batch pool runs either Docker tasks or plain ones, such as Apptainer's. So jobs of both kinds need two.
    """
    name = config_name(pool["id"], "pool", draft.section("pools"))
    used_runtimes = {runtime_of(job) for job in jobs}
    if {"docker", "apptainer"} <= used_runtimes:
        add_pool(draft, name, pool, "docker", [job for job in jobs if runtime_of(job) != "apptainer"])
        second_name = unique(f"{name}-apptainer", draft.section("pools"))
        add_pool(draft, second_name, pool, "apptainer", [job for job in jobs if runtime_of(job) == "apptainer"])
        note = "A pool has one runtime, so the Singularity jobs have a second pool, with as many nodes."
        pool["id"].changed(note)
        comment_on(draft.section("pools"), second_name, f"CHANGED: {note}")
    elif "docker" in used_runtimes:
        add_pool(draft, name, pool, "docker", jobs)
    elif "apptainer" in used_runtimes:
        add_pool(draft, name, pool, "apptainer", jobs)
    else:
        add_pool(draft, name, pool, default_runtime(draft, pool), jobs)


def _warn_of_several_job_files(draft: Draft, jobs: list[Node]) -> None:
    files = list(dict.fromkeys(job.file for job in jobs))
    if "jobs" in draft.config and len(files) > 1:
        advice = f"which jobs to keep. Those of {', '.join(files)} all start with the deploy, side by side."
        # The report points at the last file's whole list of jobs, since the choice is not about one job.
        comment_on(draft.config, "jobs", draft.gap(jobs[-1].parent or jobs[-1], advice))


def _place_shared_settings(draft: Draft) -> None:
    """Says where the comments go for Shipyard's sections that belong to no single pool or job."""
    draft.became(draft.resources, "pools")
    draft.became(draft.credentials["storage"], "storage")
    draft.became(draft.remote_fs, "storage")
    draft.became(draft.slurm, "slurm")


def _name_subnets_only_if_several(draft: Draft) -> None:
    """Removes every `subnet` key if there is no choice. Otherwise, whatever has named no subnet gets the first."""
    subnets = subnet_names(draft)
    pools_and_cluster = list(draft.section("pools").values())
    if draft.config.get("slurm"):
        pools_and_cluster.append(draft.config["slurm"])
    for entry in pools_and_cluster:
        if len(subnets) > 1:
            entry.setdefault("subnet", subnets[0])
        else:
            entry.pop("subnet", None)
