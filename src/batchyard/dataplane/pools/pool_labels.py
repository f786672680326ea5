"""A pool's metadata and tags, changed by Resource Manager's PATCH and read back."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta

from batchyard.dataplane.pools.pool_state import REPAIR_KEY, observe
from batchyard.dataplane.pools.scale import is_shrinking, resume_stopped_shrink
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.dataplane.transport.service import Service, ServiceError
from batchyard.dataplane.transport.waiting import polls, wait_until
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body, pairs
from batchyard.spec.times import format_duration

_RESIZE_TIMEOUT = timedelta(minutes=30)
_READ_BACK_TIMEOUT = timedelta(seconds=30)


@dataclass(frozen=True)
class Labels:
    """A pool's metadata and tags."""

    metadata: Mapping[str, str]
    tags: Mapping[str, str] | None
    """The tags. None means that the pool shows none at all or, in the wanted labels, that none are compared."""

    def has_metadata_of(self, actual: "Labels") -> bool:
        """Compares the metadata, apart from a note that a repair has left."""
        return self.metadata == {name: value for name, value in actual.metadata.items() if name != REPAIR_KEY}

    def differences(self, actual: "Labels", removed_tags: Collection[str] = ()) -> list[str]:
        """Says how `actual` differs. Tags that others have added do not count, since Azure Policy puts its own back."""
        differences = []
        if not self.has_metadata_of(actual):
            differences.append("its metadata differs")
        actual_tags = {name.lower(): value for name, value in (actual.tags or {}).items()}
        for name, value in (self.tags or {}).items():
            if actual_tags.get(name.lower()) != value:
                differences.append(f"its tag {name} differs")
        differences += [f"it still has the tag {name}" for name in removed_tags if name.lower() in actual_tags]
        return differences


@dataclass(frozen=True)
class LabelledPool:
    """Reads and sets the metadata and tags of one pool."""

    batch: Batch
    resource_manager: Service
    account_id: str
    pool_id: str
    may_pause_resize: bool = True
    """Whether a resize may be stopped to make way for the change.

    It is False for a pool whose nodes Slurm removes by name, which a repeated resize could not do.
    """

    @property
    def _resource_id(self) -> str:
        return self.account_id + path("pools", self.pool_id)

    def read(self) -> Labels | None:
        """Returns the pool's metadata and tags, or None if the pool is gone."""
        try:
            pool = self.resource_manager.send("GET", self._resource_id).json()
        except ServiceError as error:
            if error.status != 404:
                raise
            return None
        return Labels(metadata_of(pool["properties"]), pool.get("tags") or None)

    def ensure(self, wanted: Labels, former_tags: Collection[str] = ()) -> bool:
        """Sets the labels, and returns whether Azure keeps tags on this pool at all.

        If Azure takes the metadata and then shows no tag at all, that is not an error, and the result is False.

        :param former_tags: The names that the last deploy set. Those that are no longer wanted are removed.
        """
        try:
            return self._change(wanted, former_tags)
        finally:
            # This is done even if nothing changed: a killed deploy may have stopped a resize and not resumed it.
            if self.may_pause_resize:
                resume_stopped_shrink(self.batch, self.pool_id)

    def _change(self, wanted: Labels, former_tags: Collection[str]) -> bool:
        tags = wanted.tags or {}
        kept_names = {name.lower() for name in tags}
        removed = [name for name in former_tags if name.lower() not in kept_names]
        if not wanted.differences(self._require(), removed):
            return True
        self._patch(lambda: {"properties": {"metadata": self._with_repair_note(wanted)}, "tags": tags})
        actual = self._require()
        left_over = [name for name in actual.tags or {} if name in removed]
        if left_over:
            # Azure has merged the new tags with the old ones instead of replacing them. A null value then removes one.
            self._patch(lambda: {"tags": {**tags, **dict.fromkeys(left_over)}})
        return self._read_back(wanted, removed)

    def _with_repair_note(self, wanted: Labels) -> list[Body]:
        """Returns the metadata to send. Azure replaces it whole, and a repair may be at work on the pool."""
        note = {name: value for name, value in self._require().metadata.items() if name == REPAIR_KEY}
        return pairs({**wanted.metadata, **note})

    def _read_back(self, wanted: Labels, removed: Collection[str]) -> bool:
        """Waits for the change to show and returns True, or returns False if only the metadata shows, and no tag."""
        for _ in polls(_READ_BACK_TIMEOUT):
            actual = self._require()
            if actual.tags is None and wanted.tags and wanted.has_metadata_of(actual):
                self.batch.progress(f"Azure keeps no tags on the pool {self.pool_id}")
                return False
            differences = wanted.differences(actual, removed)
            if not differences:
                return True
        raise BatchyardError(
            f"Azure took a change to the pool {self.pool_id}, but {' and '.join(differences)}. "
            "An Azure Policy may be setting it: make the config agree with that, and run `pulumi up` again."
        )

    def _require(self) -> Labels:
        labels = self.read()
        if labels is None:
            raise BatchyardError(f"The pool {self.pool_id} does not exist. Run `pulumi refresh`, then `pulumi up`.")
        return labels

    def _patch(self, body: Callable[[], Body]) -> None:
        """Patches the pool, and tries again for as long as Resource Manager refuses because the pool resizes.

        The body is made anew for each try, since a repair may change its note in the metadata meanwhile.
        """
        if not wait_until(lambda: self._try_patch(body()), _RESIZE_TIMEOUT):
            raise BatchyardError(
                f"The pool {self.pool_id} is still resizing after {format_duration(_RESIZE_TIMEOUT)}, so its "
                "metadata and tags are as they were. Run `pulumi up` again later."
            )

    def _try_patch(self, body: Body) -> bool:
        """Returns whether the patch was accepted. Any conflict but the pool's deletion is taken to be a resize."""
        try:
            self.resource_manager.send("PATCH", self._resource_id, body)
        except ServiceError as error:
            if error.status != 409 or error.code == "PoolBeingDeleted":
                raise
            self._make_way()
            return False
        return True

    def _make_way(self) -> None:
        """Stops a resize that shrinks the pool, since that may wait for tasks for days. A growing pool is soon done."""
        self.batch.progress(f"waiting for {self.pool_id} to finish resizing, to change its metadata and tags")
        pool = observe(self.batch, self.pool_id)
        if self.may_pause_resize and pool and is_shrinking(pool):
            self.batch.post_if_allowed(path("pools", self.pool_id, "stopresize"))
