"""Tells on which hardware a task ran, although its pool may have gone or moved to another size since."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from batchyard.cost.nodes import HARDWARE_FIELDS, Hardware, hardware_of
from batchyard.dataplane.jobs.hardware_marks import OPEN_STATES, noted_hardware
from batchyard.plan.wire import Body

POOL_FIELDS = f"id,creationTime,{HARDWARE_FIELDS}"
"""The pools that are given to `HardwareHistory` must have been read with these fields."""


class HardwareHistory:
    """The hardware that pools have had over time.

    It comes from the pools that still exist, and from the notes in jobs' metadata, which `hardware_marks` describes.
    """

    def __init__(self, jobs: Iterable[Body], pools: Iterable[Body]) -> None:
        # Each pool's last known hardware. Here and below, a pool's id is in lower case.
        self._latest: dict[str, Hardware] = {}
        # The hardware that each pool had before a change of size, by the time of that change.
        self._earlier: dict[str, dict[datetime, Hardware]] = defaultdict(dict)
        # When each pool that still exists was made.
        self._created: dict[str, datetime] = {}
        # The note of each job that has ended, by the job's id.
        self._final_notes: dict[str, dict[str, Hardware]] = {}
        # A job that has ended has missed any later change, so the notes of open jobs are read last.
        for job in sorted(jobs, key=_is_open):
            self._read_note(job)
        for pool in pools:
            self._latest[pool["id"].lower()] = hardware_of(pool)
            self._created[pool["id"].lower()] = datetime.fromisoformat(pool["creationTime"])

    def _read_note(self, job: Body) -> None:
        note = noted_hardware(job)
        # A schedule's job inherits its note from the schedule's last deploy, which may be older than the pool's size.
        # Only such a job has a colon in its id, as in `nightly:job-1`.
        is_inherited = ":" in job["id"]
        if not is_inherited and not _is_open(job):
            self._final_notes[job["id"]] = note
        for key, hardware in note.items():
            # A key is a pool's id, or `ID@TIME` for the hardware that the pool had until that time.
            pool_id, _, until = key.partition("@")
            if until:
                # Anyone may edit a job's metadata, so an entry whose time cannot be read is skipped.
                with contextlib.suppress(ValueError):
                    self._earlier[pool_id][datetime.fromisoformat(until).astimezone()] = hardware
            elif not is_inherited or pool_id not in self._latest:
                self._latest[pool_id] = hardware

    def of_run(self, job: Body, pool_id: str, start: datetime) -> Hardware | None:
        """Returns the hardware of a task of this job that started at this time, if it is known."""
        pool_id = pool_id.lower()
        earlier = self._earlier.get(pool_id, {})
        later_changes = [until for until in earlier if until > start]
        if later_changes:
            return earlier[min(later_changes)]
        # An ended job's own note comes before the latest hardware, since the pool may have changed after the job ended.
        final_note = self._final_notes.get(job["id"], {})
        if pool_id in final_note and not self._was_made_again(pool_id, job, start):
            return final_note[pool_id]
        return self._latest.get(pool_id)

    def _was_made_again(self, pool_id: str, job: Body, start: datetime) -> bool:
        """Tells whether a pool with a fixed id rolled between the job's creation and the task's start."""
        created = self._created.get(pool_id)
        return created is not None and datetime.fromisoformat(job["creationTime"]) < created <= start


def _is_open(job: Body) -> bool:
    return job["state"].lower() in OPEN_STATES
