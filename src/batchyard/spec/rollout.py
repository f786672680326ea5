"""The config of when a pool counts as working, and of how it is replaced."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from batchyard.spec.base import Model
from batchyard.spec.times import Timeout
from batchyard.spec.values import Command, Count, Integer, Text, any_case

DEFAULT_RELEASE_IDLE_AFTER = timedelta(minutes=10)


class ProbeSpec(Model):
    enabled: bool = True
    """If this is false, a new pool is not probed. `probe: false` is short for that."""
    command: Command | None = None
    """The probe runs this command, and `probe: COMMAND` is short for it. The default command checks the mounts and
    disks."""
    image: Text | None = None
    """On a container pool, the probe runs in this image. The default is the first of the pool's images, or else a small
    one from Microsoft's registry."""
    image_entrypoint: bool = True
    """With false, the probe's `command` runs in place of the image's `ENTRYPOINT`, and not as its arguments."""


def _expand_probe(value: Any) -> Any:
    """Expands the two short forms of `probe`. A word such as `off` is a switch even as text, and never a command."""
    if isinstance(value, bool) or str(value).lower() in ("true", "false", "yes", "no", "on", "off"):
        return {"enabled": value}
    if isinstance(value, str | list | tuple):
        return {"command": value}
    return value


class ReadinessSpec(Model):
    timeout: Timeout = timedelta(minutes=30)
    """`pulumi up` waits this long for the nodes, and then for the probe, before it fails."""
    min_ready_percent: Annotated[Integer, Field(ge=1, le=100)] = 100
    """This percentage of the nodes that the pool asks for must be ready, which means idle or running tasks."""
    reboot_attempts: Annotated[Count, Field(le=20)] = 1
    """A node whose start task has failed is rebooted up to this many times before the deploy fails."""
    probe: Annotated[
        ProbeSpec, BeforeValidator(_expand_probe, json_schema_input_type=bool | str | list[str] | ProbeSpec)
    ] = ProbeSpec()
    """The probe is a trial task that must succeed on a new pool before jobs move to it. A pool with no nodes gets one
    for as long as the probe takes."""


class RolloutSpec(Model):
    strategy: Annotated[Literal["surge", "drainFirst"], any_case("surge", "drainFirst")] = "surge"
    """With `surge`, the new pool is made ready beside the old one, so the account's quota must hold both. With
    `drainFirst`, the old pool is emptied first, so that the new one fits in the quota."""
    canary: Annotated[Integer, Field(ge=1)] | None = None
    """A new pool first gets this many nodes. The rest are asked for only when those are ready and have passed the
    probe."""
    on_failure: Annotated[Literal["keep", "release"], any_case("keep", "release")] = "keep"
    """This says what becomes of a new pool that does not get ready. With `keep`, its nodes stay for you to examine, and
    go on billing. With `release`, the logs of the failed nodes are saved under `batchyard-logs` in the project, and all
    its nodes are given back."""
    max_total_nodes: Annotated[Integer, Field(ge=1)] | None = None
    """The old and the new pool together never have more nodes than this. The roll moves the nodes over in steps."""
    jobs: Annotated[Literal["move", "finish"], any_case("move", "finish")] = "move"
    """With `move`, the stack's jobs finish their running tasks on the old pool, and run the rest on the new one. With
    `finish`, they run all the tasks that they have on the old pool, while the new one is kept small."""
    release_idle_after: Timeout = DEFAULT_RELEASE_IDLE_AFTER
    """While a job waits for a long task before it can move, both pools may stand idle. After this long, the idle nodes
    are given back. The new pool gets them again when a job can move."""
    drain_timeout: Timeout = timedelta(hours=2)
    """A deploy waits this long for the work on the old pool to finish. That wait is called draining."""
    on_timeout: Annotated[Literal["fail", "requeue"], any_case("fail", "requeue")] = "fail"
    """This says what happens when `drainTimeout` has passed. With `fail`, the deploy fails and the old pool stays. With
    `requeue`, the pool is deleted and Batch queues its tasks again."""
    revision: Count = 0
    """Raise this number to replace the pool when nothing else about it has changed, such as to give its nodes a
    secret's new value."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.strategy == "drainFirst":
            self.forbid(["max_total_nodes"], "with drainFirst, which never has both pools at once")
        return self
