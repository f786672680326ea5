"""Lists the blobs that a job's sweeps stand for."""

import itertools
import os
import re
from collections.abc import Mapping
from datetime import timedelta

from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.errors import BatchyardError
from batchyard.plan.job.sweep import shared_id, with_blobs
from batchyard.plan.job.task_body import container_place
from batchyard.spec import JobSpec
from batchyard.spec.base import Invalid
from batchyard.spec.task_names import require_valid_names

MOST_BLOBS = 100_000


def list_blobs(
    spec: JobSpec, places: Mapping[str, str], batch: Batch, sign_in: SignIn, access_timeout: timedelta
) -> dict[str, list[str]]:
    """Returns the names of the matching blobs, by the key of each task that sweeps over blobs.

    It raises if a sweep matches no blob or too many, or if the names do not give valid task ids.

    :param places: It has each container's URL, under the text of its `container_place`.
    :param batch: Only its URL and its way to report progress are used.
    :param access_timeout: How long to wait for a role on a container to take effect.
    """
    listings = {}
    for key, task in spec.tasks.items():
        if not task.sweep or not task.sweep.blobs:
            continue
        blobs = task.sweep.blobs
        # The storage SDK is slow to load, and most jobs do not need it.
        from batchyard.dataplane.storage.uploads import Uploader

        storage = Uploader(batch.url, sign_in, access_timeout, batch.progress)
        before_wildcards = [re.split(r"[*?[]", pattern)[0] for pattern in blobs.include]
        # Storage filters only by a prefix of characters, so this need not end at a folder.
        prefix = os.path.commonprefix(before_wildcards)  # noqa: RUF071
        names = storage.list_names(places[str(container_place(blobs))], prefix)
        # One name more than the limit is enough to show that there are too many.
        listings[key] = sorted(itertools.islice(filter(blobs.takes, names), MOST_BLOBS + 1))
        if not 0 < len(listings[key]) <= MOST_BLOBS:
            amount = f"over {MOST_BLOBS:,} blobs. Narrow `include`" if listings[key] else "no blob. Upload them"
            raise BatchyardError(
                f"In the container {blobs.container}, the sweep of {key} matches {amount}, and run the command again."
            )
    if listings:
        _require_valid_ids(with_blobs(spec, listings))
    return listings


def _require_valid_ids(spec: JobSpec) -> None:
    """Raises if the blobs' names give task ids that are invalid, or that clash.

    No earlier check could see those ids, since the blobs had not been listed.
    """
    for key, task in spec.tasks.items():
        if task.sweep and task.sweep.blobs:
            try:
                require_valid_names(key, task.sweep)
            except Invalid as problem:
                raise BatchyardError(f"The sweep of {key} cannot name its tasks. {problem}") from None
    clash = shared_id(spec)
    if clash:
        _, message = clash
        raise BatchyardError(f"{message} Rename one, or change `firstId`.")
