"""Finds the outputs and logs that tasks have uploaded, which outlive their nodes."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from batchyard.client.workspace import Workspace
from batchyard.dataplane.files.listing import RemoteFile, matches
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.plan.job.destinations import Destination, destinations_of
from batchyard.plan.wire import Body

if TYPE_CHECKING:
    from batchyard.dataplane.storage.blob_store import Blob, BlobStore

UPLOAD_FIELDS = "id,state,executionInfo,outputFiles"
"""The fields that a task must be read with for its uploads to be found."""
_CLOCK_SLACK = timedelta(minutes=1)
"""Batch and Storage have clocks of their own, and a task's end may be noted before its uploads."""


class StoredFile(NamedTuple):
    """A file that a task has uploaded."""

    name: str
    """This is the name that the file had in the task's folder."""
    store: "BlobStore"
    blob: "Blob"

    def as_remote_file(self) -> RemoteFile:
        chunks = functools.partial(self.store.chunks, self.blob)
        return RemoteFile(self.name, self.blob.name, self.blob.size, self.blob.modified.isoformat(), chunks)


@dataclass(frozen=True)
class _Place:
    """Where one output of one task has gone."""

    destination: Destination
    earliest: datetime
    """A blob that is older than this was there before the task started."""

    def holds(self, blob: "Blob") -> bool:
        """Tells whether the blob has a name that this output gives, and is new enough to be the task's."""
        destination = self.destination
        if blob.modified < self.earliest:
            return False
        if not destination.is_folder:
            return blob.name == destination.path
        return matches(destination.name_on_node(blob.name).lower(), destination.loose_pattern)


@dataclass
class Uploaded:
    """What many tasks have uploaded to one storage account."""

    store: "BlobStore"
    blobs: list["Blob"] = field(default_factory=list)
    empty: list[Destination] = field(default_factory=list)
    """These have no blob. Their task wrote no such file, or it has been deleted since."""


class TaskUploads:
    """Reads the storage accounts that tasks upload to, and signs in to each only once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._stores: dict[str, BlobStore] = {}

    def of_task(self, task: Body, only: Sequence[str] = ()) -> list[StoredFile]:
        """Returns what one task has uploaded. `task` has `UPLOAD_FIELDS`.

        A blob that was written after the task ended is left out, since it is no longer that task's file.

        :param only: If given, just these files are looked for, so that no other container need be readable.
        """
        files = {}
        for place in _places(task):
            destination = place.destination
            if only and not any(matches(name.lower(), destination.loose_pattern) for name in only):
                continue
            store = self._store(destination.account_url)
            latest = datetime.fromisoformat(task["executionInfo"]["endTime"]) + _CLOCK_SLACK
            name_start, _ = destination.fixed_ends()
            for blob in store.list(destination.container, name_start):
                name = destination.name_on_node(blob.name)
                if place.holds(blob) and blob.modified <= latest and (not only or name in only):
                    files[name] = StoredFile(name, store, blob)
        return list(files.values())

    def of_tasks(self, tasks: Iterable[Body]) -> Iterator[Uploaded]:
        """Yields what many tasks have uploaded to each storage account. A folder that they share is listed once.

        Unlike `of_task`, this also takes a blob that was written after its task ended. `of_task` presents a blob as
        one task's own log or file, which a later write makes untrue. This serves a download of what the job's
        destinations hold now, which would otherwise lack every file that a later run has replaced.
        """
        listings: dict[str, dict[tuple[str, str], list[_Place]]] = defaultdict(lambda: defaultdict(list))
        for task in tasks:
            for place in _places(task):
                destination = place.destination
                # Places under the same first folder of a container share one listing.
                top_folder = destination.prefix.partition("/")[0] if "/" in destination.prefix else ""
                listings[destination.account_url][destination.container, top_folder].append(place)
        for account_url, folders in listings.items():
            uploaded = Uploaded(self._store(account_url))
            # Two listings can overlap, so the blobs are collected by their path.
            blobs = {}
            for part in in_order(functools.partial(_search, uploaded.store), folders.values()):
                blobs.update({blob.path: blob for blob in part.blobs})
                uploaded.empty += part.empty
            uploaded.blobs += blobs.values()
            yield uploaded

    def _store(self, account_url: str) -> "BlobStore":
        # The storage SDK is slow to load, and a task's files are mostly read from its node.
        from batchyard.client.data import blob_store

        if account_url not in self._stores:
            self._stores[account_url] = blob_store(self._workspace, account_url)
        return self._stores[account_url]


def _places(task: Body) -> list[_Place]:
    """Returns where a task has uploaded. It does so only when it ends, and not at all if it never started."""
    started = (task.get("executionInfo") or {}).get("startTime")
    if task["state"].lower() != "completed" or not started:
        return []
    earliest = datetime.fromisoformat(started) - _CLOCK_SLACK
    return [_Place(destination, earliest) for destination in destinations_of(task)]


def _search(store: "BlobStore", places: Sequence[_Place]) -> Uploaded:
    """Finds the blobs of places in one container, with one listing.

    The "ends" of a destination are the fixed texts with which the names of its blobs start and end.
    """
    # A folder may hold the blobs of 100,000 patterns. So each blob is tried only on those that start and end like it.
    by_ends: dict[tuple[str, str], dict[Destination, _Place]] = defaultdict(dict)
    starts = set()
    for place in sorted(places, key=lambda place: place.earliest):
        start, end = place.destination.fixed_ends()
        starts.add(start)
        # Of the tasks that share a destination, the first to start is kept, since it rules out the fewest blobs.
        by_ends[start.lower(), end.lower()].setdefault(place.destination, place)
    lengths = {(len(start), len(end)) for start, end in by_ends}
    found = Uploaded(store)
    filled = set()
    for blob in store.list(places[0].destination.container, os.path.commonprefix(list(starts))):  # noqa: RUF071
        name = blob.name.lower()
        holders = []
        for start_length, end_length in lengths:
            candidates = by_ends.get((name[:start_length], name[len(name) - end_length :]), {})
            holders += [destination for destination, place in candidates.items() if place.holds(blob)]
        if holders:
            found.blobs.append(blob)
            filled.update(holders)
    found.empty += {place.destination for place in places} - filled
    return found
