"""Tells whether a job's pool has only been renamed, or the job has been given a different pool.

`olds` are the job's properties in the state, and `news` are those that the config gives now.
"""

from batchyard.dynamic.work_properties import JobProps
from batchyard.report.job_facts import stored_spec


def first_pool_name(olds: JobProps, news: JobProps) -> str | None:
    """Returns what the job's pool was called when the job came to it, if it has another name now.

    The job goes on using that name, since it can be part of a hash in the job's metadata. Batch lets nobody change
    the metadata of a job that has ended, so a hash of the new name could not be stored.
    """
    if not _is_same_pool(olds, news):
        return None
    first_name = olds.get("firstPoolName") or olds["pool"]
    return None if first_name == news["pool"] else first_name


def has_same_config(olds: JobProps, news: JobProps) -> bool:
    """Says whether the job's config is unchanged, apart from a rename of its pool."""
    old = {**stored_spec(olds), "pool": None}
    new = {**stored_spec(news), "pool": None}
    return _is_same_pool(olds, news) and old == new


def _is_same_pool(olds: JobProps, news: JobProps) -> bool:
    """Says whether the name in the state is that of the job's present pool, or is that pool's `previousName`."""
    return olds["pool"] in (news["pool"], news.get("previousPool"))
