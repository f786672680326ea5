"""The properties that Pulumi's state keeps for a job and for a schedule.

Pulumi hands every number back as a float. `properties.py` says how else its values depart from such types.
"""

from typing import NotRequired, TypedDict

from batchyard.dynamic.properties import DriftProps, GrantedProps, OnPoolProps, OwnedProps


class HostProps(TypedDict):
    """This is the stored form of a `TaskHost`."""

    windows: bool
    containerOptions: str
    apptainerOptions: NotRequired[list[str]]
    nodes: NotRequired[float]
    """The pool's size. It is stored only if an MPI task takes the whole pool, so that a resize updates no other job."""
    identity: NotRequired[str]
    """The id of the pool's identity, if the config names an existing one."""


class WorkProps(OnPoolProps, OwnedProps, GrantedProps, DriftProps):
    """These are the properties that jobs and schedules share."""

    spec: str
    """The config, as JSON text, because Pulumi turns integers into floats and drops keys that start with `__`."""
    host: HostProps
    secrets: dict[str, str]
    """Each secret's value, by its name.

    After a failed update, a job's outputs also have each value that was tried, under `NAME@REVISION`.
    """
    places: dict[str, str]
    """The id of the pool's identity and the URL of each container, in the form of `JobContext.places`."""
    files: str
    """One digest of all the local files."""
    contents: str
    """The digest and number of rows of each local file by its path, as JSON. `batchyard report` reads it."""
    previousPool: NotRequired[str]
    """The `previousName` of the pool. No diff compares it, so removing that key from the config changes nothing."""
    previousFixed: NotRequired[str]
    """What `JobProps.fixed` would be if the pool still had that name. By it, a report sees a rename as no change."""
    stamp: NotRequired[str | None]
    """The random mark that the last finished update left in the metadata."""


class ScheduleProps(WorkProps):
    scheduleId: str


class JobProps(WorkProps):
    jobId: str
    fixed: str
    """A hash of the settings that Batch takes only when it creates a job."""
    fixedSecrets: list[str]
    """The names of the secrets in those settings."""
    secretRevisions: NotRequired[dict[str, int]]
    """The revision of each secret: a number that stands for its value in hashes. See `secret_revisions.py`."""
    submitted: NotRequired[str]
    """The `EntryRecord` of each task or sweep that has been submitted, as JSON."""
    deletedTasks: NotRequired[float]
    """How many tasks the last update found that someone else had deleted."""
    blobs: NotRequired[str]
    """The names of the blobs that the job's sweeps found, as JSON that is compressed and then encoded in base64."""
    firstPoolName: NotRequired[str]
    """What the pool was called when the job came to it, if it has been renamed since."""
