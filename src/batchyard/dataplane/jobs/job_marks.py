"""What batchyard keeps in a job's metadata, so that a later command knows where an earlier one got to.

Each such key is a "mark". "The state" is the stack's Pulumi state, and an "update" is one run of `sync_job`. The
package's docstring defines the other words.
"""

import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from batchyard.dataplane.jobs.filling import EXPECTED_KEY
from batchyard.dataplane.transport.client import metadata_of
from batchyard.plan.names import digest
from batchyard.plan.wire import Body

PAUSED_KEY = "batchyard.paused"
"""This is set while batchyard has the job disabled, to tell that from a user's own pause."""
RELEASED_KEY = "batchyard.released"
"""This is set when a job or schedule has left the config."""
FIXED_KEY = "batchyard.fixed"
"""A hash of the settings that Batch cannot change once the job exists."""
SPENT_KEY = "batchyard.spent"
"""The config entries of which a task that had run was deleted. Batch remembers that an id has succeeded, even for a
new task with that id, so the dependents of these entries are held back while they run again."""
STAMP_KEY = "batchyard.stamp"
"""A random word that each update of a job or schedule writes first, and that the state gets only when the update has
finished. So where the two differ, Batch may hold something other than what the state says."""
EMPTIED_KEY = "batchyard.emptied"
"""The config entries whose tasks batchyard itself has deleted, since the last update that the state knows of."""
ABSENT_KEY = "batchyard.absent"
"""The tasks that a user had already deleted when an update began to empty their entries. An update that resumes adds
the emptied entries' tasks again, apart from these. Each run of tasks is written as a span, `ENTRY:FIRST:LAST`."""
REVISIONS_KEY = "batchyard.revisions"
"""The highest revision of each secret in the updates that the state does not know of.

A revision is a number that stands for one value of a secret, so that a task's version can change with that value and
not reveal it. If a later value got the number that an interrupted update had used, its tasks would look up to date.
"""
OWED_KEY = "batchyard.owed"
"""The tasks that a user deleted through batchyard before they had succeeded. The next deploy adds them again."""

EVERY_ENTRY = "*"
"""In an `EntrySet`, this takes the place of the hashes, and means that every entry is in the set."""
_MOST_ENTRIES = 200
_HASH_LENGTH = 6
_STAMP_BYTES = 6


@dataclass(frozen=True)
class EntrySet:
    """A set of a job's config entries, which are the keys under its `tasks`, kept as short hashes.

    Letter case does not count in a key, as it does not in Batch's task ids.

    Batch limits the size of metadata, so a set that grows past a bound holds every entry instead. That errs on
    the safe side: at worst a task is held back needlessly, or one that a user had deleted is added again.
    """

    hashes: frozenset[str]

    @classmethod
    def read(cls, job: Body, mark: str) -> Self:
        """Reads the set that the job's metadata has under the key `mark`."""
        return cls(frozenset(metadata_of(job).get(mark, "").split()))

    def including(self, keys: Collection[str]) -> "EntrySet":
        hashes = self.hashes | {digest(key.lower(), _HASH_LENGTH) for key in keys}
        if len(hashes) > _MOST_ENTRIES or EVERY_ENTRY in hashes:
            return EntrySet(frozenset([EVERY_ENTRY]))
        return EntrySet(hashes)

    def __contains__(self, key: str) -> bool:
        return EVERY_ENTRY in self.hashes or digest(key.lower(), _HASH_LENGTH) in self.hashes

    def __str__(self) -> str:
        return " ".join(sorted(self.hashes))


def new_stamp() -> str:
    return secrets.token_hex(_STAMP_BYTES)


def stamp_of(work: Body) -> str | None:
    """Returns the stamp of a job's or schedule's last update, or None if only release 1 has deployed it."""
    return metadata_of(work).get(STAMP_KEY)


def _is_last_update_in_state(job: Body, known_stamp: str | None) -> bool:
    """Tells whether the job's last update finished. `known_stamp` is the stamp that the state has."""
    return stamp_of(job) == known_stamp


def emptied_entries(job: Body, known_stamp: str | None) -> EntrySet:
    """Returns the entries whose tasks an interrupted update has deleted."""
    if _is_last_update_in_state(job, known_stamp):
        return EntrySet(frozenset())
    return EntrySet.read(job, EMPTIED_KEY)


def absent_spans(job: Body, known_stamp: str | None) -> list[str]:
    """Returns the tasks of the emptied entries that were already gone when the interrupted update began."""
    if _is_last_update_in_state(job, known_stamp):
        return []
    return metadata_of(job).get(ABSENT_KEY, "").split()


def unrecorded_revisions(job: Body, known_stamp: str | None) -> dict[str, int]:
    """Returns the secrets' revision numbers in updates that the state does not know of."""
    if _is_last_update_in_state(job, known_stamp):
        return {}
    revisions = {}
    for item in metadata_of(job).get(REVISIONS_KEY, "").split():
        name, _, number = item.rpartition("=")
        if number.isdecimal():
            revisions[name] = int(number)
    return revisions


def revisions_text(revisions: Mapping[str, int]) -> str:
    """Writes secrets' revision numbers as the value of `REVISIONS_KEY`."""
    return " ".join(f"{name}={number}" for name, number in sorted(revisions.items()))


def carried_marks(job: Body, known_stamp: str | None, revisions: Mapping[str, int]) -> dict[str, str]:
    """Returns the marks that an update must write again, since Batch replaces a job's metadata whole.

    The marks in `copied` hold until the step that they call for is done. The revisions, emptied entries and absent
    tasks describe interrupted updates, so their old values are kept only while the state knows nothing of those. The
    update writes its own stamp and hash of settings, and drops `RELEASED_KEY`, because the job is in the config again.

    :param revisions: The revision of each secret in this update. They are noted in case it is interrupted too.
    """
    copied = (PAUSED_KEY, SPENT_KEY, OWED_KEY, EXPECTED_KEY)
    marks = {key: value for key, value in metadata_of(job).items() if key in copied}
    earlier = unrecorded_revisions(job, known_stamp)
    highest = earlier | {name: max(number, earlier.get(name, 0)) for name, number in revisions.items()}
    marks[REVISIONS_KEY] = revisions_text(highest)
    marks[EMPTIED_KEY] = str(emptied_entries(job, known_stamp))
    marks[ABSENT_KEY] = " ".join(absent_spans(job, known_stamp))
    return {key: value for key, value in marks.items() if value}
