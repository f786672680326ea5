"""Typed models of a deployed stack's outputs, for the command line and for other stacks.

Within one `schemaVersion`, keys may be added, but none is removed or changes its meaning.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from batchyard.errors import BatchyardError

SCHEMA_VERSION = 1


class _Output(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel)


class AccountOutput(_Output):
    id: str
    name: str
    url: str


class ShareOutput(_Output):
    host: str
    path: str


class StorageOutput(_Output):
    id: str
    name: str
    blob_endpoint: str
    shares: dict[str, ShareOutput] = {}


class NetworkOutput(_Output):
    id: str
    subnet_ids: dict[str, str]


class ReadinessOutput(_Output):
    """How to wait for a pool's nodes. The defaults are those of the config, for outputs that do not say."""

    timeout_seconds: float = 1800
    min_ready_percent: int = 100
    reboot_attempts: int = 1


class FallbackOutput(_Output):
    """What a repair needs in order to move a pool to another VM size."""

    sizes: tuple[str, ...]
    """These are the pool's `vmSize` and then its `fallbackSizes`."""
    probe: dict[str, Any] | None = None
    """This is the probe task, which is run on the new size to prove that tasks work there."""


class PoolOutput(_Output):
    id: str
    """This is the pool's id in Batch, which jobs name. `resource_id` is its id in Resource Manager."""
    resource_id: str
    vm_size: str
    """The pool had this size at the last deploy. It may be one of its `fallbackSizes`."""
    existing: bool = False
    """The stack only uses this pool, and did not make it."""
    identity_client_id: str
    identity_principal_id: str | None = None
    """Roles are assigned to this id. It and `identity_resource_id` are None in an earlier release's outputs."""
    identity_resource_id: str | None = None
    """A task names the pool's identity by this id, in the `identityReference` of its files."""
    startup_seconds: float | None = None
    """This is the time from the pool's creation to its first usable node."""
    sas_expires: dict[str, datetime] = {}
    """This says when the SAS of each mount ends, by the mount's name."""
    readiness: ReadinessOutput = ReadinessOutput()
    """`batchyard pool repair` follows this and `fallback`."""
    fallback: FallbackOutput | None = None


class JobOutput(_Output):
    id: str
    pool_id: str


class JobAccessOutput(_Output):
    """The blob containers that a job which is submitted to the pool may read and write."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    files_url: str | None = None
    """A job's local files are uploaded to this container. It is None if the pool may not read them."""
    auto_storage: bool = True
    """This is false if the stack has nowhere to upload local files."""


class UserOutput(_Output):
    pools: tuple[str, ...] = ()
    admin: bool = False
    expires: datetime | None = None
    ssh_public_key: str | None = None
    password_secret: str | None = None
    """This is the name of the secret that holds the password. The outputs never hold a secret's value."""


class CertificateOutput(_Output):
    thumbprint: str
    expires: datetime


class SlurmOutput(_Output):
    login_hosts: tuple[str, ...]
    controller_hosts: tuple[str, ...]
    """Each host, here and in `login_hosts`, is a DNS name, or the private address of a VM that is not public."""
    users: tuple[str, ...] = ()
    job_prefix: str = ""
    """Each Slurm node is a task in a Batch job, and the ids of those jobs start with this."""


class StackOutputs(_Output):
    """All the outputs of one stack."""

    schema_version: int
    resource_group: str
    account: AccountOutput
    network: NetworkOutput
    storage: StorageOutput | None = None
    pools: dict[str, PoolOutput] = {}
    jobs: dict[str, JobOutput] = {}
    schedules: dict[str, JobOutput] = {}
    users: dict[str, UserOutput] = {}
    job_access: dict[str, JobAccessOutput] = {}
    """This gives, for each pool, the storage that its identity may use."""
    certificates: dict[str, CertificateOutput] = {}
    slurm: SlurmOutput | None = None
    nextflow_config: str | None = None

    @classmethod
    def read(cls, outputs: Mapping[str, Any]) -> Self:
        """Parses the result of `pulumi stack output --json`, or the outputs of a stack reference."""
        version = outputs.get("schemaVersion")
        if version is None:
            raise BatchyardError("The stack has no batchyard outputs. Deploy it with `pulumi up` first.")
        if version != SCHEMA_VERSION:
            raise BatchyardError(
                f"The stack's outputs have schemaVersion {version}, and this batchyard reads {SCHEMA_VERSION}. "
                "Upgrade batchyard."
            )
        try:
            return cls.model_validate(outputs)
        except ValidationError as error:
            locations = [problem["loc"] for problem in error.errors()]
            paths = ", ".join(".".join(map(str, location)) for location in locations)
            raise BatchyardError(f"The stack's outputs are incomplete at {paths}. Run `pulumi up` again.") from None
