"""Finds out whether the id of a numbered task still stands for the same values.

With `firstId`, an id gives only a task's place in its sweep, so adding or removing a value shifts the ids after it.

The package's docstring defines "seed" and "version".
"""

from collections.abc import Collection, Mapping

from batchyard.plan.job.tasks import entry_seeds, task_versions
from batchyard.spec import JobSpec

SEEDS_KEY = "batchyard.numbered"
"""A submitted job's metadata has the seeds of its numbered sweeps here, from which their tasks' versions were made."""


def seeds_mark(job: JobSpec) -> dict[str, str]:
    """Returns the metadata that `renumbered_id` needs later. It is empty for a job without a numbered sweep."""
    seeds = _numbered_seeds(job)
    if not seeds:
        return {}
    return {SEEDS_KEY: " ".join(seeds.values())}


def renumbered_id(job: JobSpec, versions: Mapping[str, str], earlier_seeds: Collection[str]) -> str | None:
    """Returns the id of a task that has run with other values than the job now gives it, if there is one.

    :param versions: This has the version of each task that has run, by its id in lower case.
    :param earlier_seeds: These are the seeds that `seeds_mark` recorded for the job's earlier attempts.
    """
    for key, seed in _numbered_seeds(job).items():
        # This starts as the version of each task that has run. Those that today's values account for are removed.
        unexplained = {}
        for task_id, _ in task_versions(key, job.tasks[key], seed):
            if task_id.lower() in versions:
                unexplained[task_id] = versions[task_id.lower()]
        # A version is a hash of a seed, an id and values. So an earlier seed gives it again only for the same values.
        for candidate in {seed, *earlier_seeds}:
            for task_id, version in task_versions(key, job.tasks[key], candidate):
                if unexplained.get(task_id) == version:
                    del unexplained[task_id]
        if unexplained:
            return next(iter(unexplained))
    return None


def _numbered_seeds(job: JobSpec) -> dict[str, str]:
    """Returns the seed of each entry whose sweep has `firstId`, by the entry's key."""
    numbered = {key for key, task in job.tasks.items() if task.sweep and task.sweep.first_id}
    if not numbered:
        return {}
    # Only a stack's state counts the revisions of secrets, so a submitted job has none.
    return {entry.key: entry.seed for entry in entry_seeds(job, {}) if entry.key in numbered}
