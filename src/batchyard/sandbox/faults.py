"""A fault script says what is to go wrong in the sandbox, and how fast its clocks run. This is its model."""

from datetime import date
from ipaddress import IPv4Address
from typing import Annotated, Literal

from pydantic import Field, field_validator

from batchyard.sandbox.readings import QUESTIONS
from batchyard.sandbox.subscription_faults import Lower, SubscriptionFaults
from batchyard.spec.base import Invalid, Model, suggest
from batchyard.spec.values import Count, Many, any_case

Seconds = Annotated[float, Field(ge=0)]
RequestFault = Annotated[
    Literal["429", "500", "503", "drop", "lostReply"], any_case("429", "500", "503", "drop", "lostReply")
]


class PoolFaults(Model):
    """These faults hit the pools that match one glob. The counts are used up as the faults happen."""

    boot_seconds: Seconds | None = None
    """A node takes this long to boot. None stands for the `bootSeconds` of the whole script."""
    reply_seconds: Seconds = 0
    """Resource Manager takes this long to answer after it has created or deleted the pool."""
    failed_start_tasks: Count = 0
    """This many start task runs exit with 1."""
    unusable_nodes: Count = 0
    """This many nodes come up unusable."""
    evicted_nodes: Count = 0
    """This many Spot nodes are evicted as they come up."""
    capacity: dict[Lower, Count] = {}
    """Azure has only so many nodes of each of these VM sizes for a pool. This count is not used up."""
    resize_errors: Many[str] = ()
    """Each of the next resizes allocates nothing, and ends with the next of these codes."""


class RequestFaults(Model):
    """Which share of requests fails, and in what ways."""

    rate: Annotated[float, Field(ge=0, le=1)] = 0
    """This share of requests fails. Sign-ins and the calls of azure-native never do."""
    kinds: Many[RequestFault] = ("429", "500", "503", "drop", "lostReply")
    """A number is an HTTP status. `drop` closes the connection before the request takes effect, `lostReply` after."""
    seed: int = 0
    """This seeds the random choice of the requests that fail."""
    delay_seconds: Seconds = 0
    """Each request that could fail takes this much longer, as it does over a network."""


class Faults(Model):
    """A whole fault script."""

    execute: bool = True
    """If this is false, commands are not run, and count as succeeded after `taskSeconds`."""
    task_seconds: Seconds = 0
    boot_seconds: Seconds = 0.2
    resize_seconds: Seconds = 0.05
    """A resize takes this long before its nodes appear."""
    autoscale_speed: Annotated[float, Field(gt=0, le=3000)] = 60
    """The autoscale clock runs this many times faster than Batch's."""
    schedule_speed: Annotated[float, Field(gt=0, le=100_000)] = 1
    """The intervals of job schedules pass this many times faster than on Batch."""
    resize_timeout_speed: Annotated[float, Field(gt=0, le=100_000)] = 1
    """The timeouts of resizes pass this many times faster than on Batch."""
    today: date | None = None
    """An API version that Azure has retired by this day is refused, and so is a new budget of an earlier month."""
    missing_resources: Many[str] = ()
    """An outside resource whose id matches one of these globs does not exist."""
    regenerated_keys: dict[Literal["key1", "key2"], Count] = {}
    """This says how often each key of every storage account has been regenerated."""
    role_delay_seconds: Seconds = 0
    """A new role assignment takes this long to work."""
    token_seconds: Count = 3600
    """An access token lasts this long."""
    inside_network: bool = False
    """If this is true, clients are inside the stack's network, and reach storage through its private endpoint."""
    client_address: IPv4Address | None = None
    """Clients outside the network call storage from this address. By default it is one that a firewall lists."""
    dedicated_cores: Count = 100_000
    """Each Batch account has this quota of dedicated cores."""
    family_cores: dict[str, Count] = {}
    """These are quotas of dedicated cores by VM family. Once one is set, a family that is not listed has none."""
    spot_cores: Count = 100_000
    """Each Batch account has this quota of Spot cores."""
    pools: dict[str, PoolFaults] = {}
    """Each key is a glob of pool ids, such as `cpu-*`. A pool gets the faults of the first that matches."""
    reply_seconds: dict[str, Seconds] = {}
    """azure-native waits this long for the answer to a create, update or delete of a type like `network:Subnet`."""
    provisioning_seconds: dict[str, Seconds] = {}
    """Resource Manager shows a new resource of a type as being created for this long."""
    requests: RequestFaults = RequestFaults()
    subscription: SubscriptionFaults = SubscriptionFaults()
    readings: dict[str, str] = {}
    """Each key names a question in docs/limits.md, and its value is the answer that the sandbox acts out."""

    @field_validator("readings")
    @classmethod
    def _known_readings(cls, readings: dict[str, str]) -> dict[str, str]:
        for name, reading in readings.items():
            if name not in QUESTIONS:
                raise Invalid("There is no such question.", suggest(name, QUESTIONS), at=(name,))
            question = QUESTIONS[name]
            if question.why_no_switch:
                raise Invalid(f"This question has no switch. {question.why_no_switch}", "Remove it.", at=(name,))
            if reading not in question.readings:
                raise Invalid("There is no such reading.", suggest(reading, question.readings), at=(name,))
        return readings
