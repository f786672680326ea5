"""The state, its times and the ETag, which pools, nodes, jobs, schedules and tasks all show in the same way."""

import time

from batchyard.sandbox.world import Json, timestamp

_NANOSECONDS_PER_TICK = 100


class Stateful:
    """The base class of everything that shows a state."""

    def __init__(self, state: str) -> None:
        self.created = timestamp()
        self.state = state
        self.state_since = self.created
        self._previous_state: Json = {}
        self.touch()

    def enter(self, state: str) -> None:
        """Sets the state and its time. Entering the same state again renews the time, and keeps the previous state."""
        if state != self.state:
            self._previous_state = {"previousState": self.state, "previousStateTransitionTime": self.state_since}
        self.state = state
        self.state_since = timestamp()

    def touch(self) -> None:
        """Records that a client has changed the settings. Like Batch's, the ETag is a count of 100 ns ticks."""
        self.modified = timestamp()
        self.etag = f"0x{time.time_ns() // _NANOSECONDS_PER_TICK:X}"

    def common_fields(self) -> Json:
        return {
            "eTag": self.etag,
            "state": self.state,
            "creationTime": self.created,
            "lastModified": self.modified,
            "stateTransitionTime": self.state_since,
            **self._previous_state,
        }
