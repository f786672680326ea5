"""The config of a Slurm cluster whose compute nodes are Batch nodes."""

from datetime import timedelta
from ipaddress import IPv4Address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.existing_pool import OwnPoolName
from batchyard.spec.local import ScriptFile
from batchyard.spec.pool import VmSizeName
from batchyard.spec.resource_ids import IdentityId
from batchyard.spec.times import Duration, between
from batchyard.spec.values import Cidr, Count, Integer, Many, Text, any_case, declared_in, matching

_SYSTEM_FOLDERS = "bin|boot|dev|etc|lib|lib64|proc|root|run|sbin|sys|tmp|usr|var"


def _address(text: str) -> str:
    try:
        return str(IPv4Address(text.strip()))
    except ValueError:
        raise Invalid("This is not an IPv4 address.", "Write it like 10.40.16.250.") from None


def _yes_or_no(value: object) -> object:
    """Turns a value that YAML has read as a boolean back into the word `yes` or `no`."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value


def _upper_case_yes_or_no(value: object) -> object:
    """Turns a value that YAML has read as a boolean into slurm.conf's word for it."""
    if isinstance(value, bool):
        return "YES" if value else "NO"
    return value


SlurmName = Annotated[Text, matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", "letters, digits, _ . and -")]
HostList = Annotated[
    Text,
    matching(r"[A-Za-z][A-Za-z0-9.-]*(\[\d+(-\d+)?(,\d+(-\d+)?)*\])?", "a node's name, or a range such as lab[01-04]"),
]
Options = dict[
    Annotated[Text, matching(r"[A-Za-z][A-Za-z0-9]*", "the name of a slurm.conf option")],
    Annotated[
        Text,
        BeforeValidator(_upper_case_yes_or_no),
        matching(r"[ !$-\[\]-~]+", 'one line of ASCII, without # " or \\'),
    ],
]
# A mount hides what its folder holds. So it may not be in a system folder, nor be all of /home or /mnt.
MountPoint = Annotated[
    Text,
    matching(
        rf"(?!/({_SYSTEM_FOLDERS})(/|$)|/(home|mnt)/?$)(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+/?",
        "a path of its own, such as /shared",
    ),
    AfterValidator(lambda path: path.rstrip("/")),
]
Share = Annotated[Text, declared_in("storage.shares")]
# This is shorter than the 63 characters that DNS allows, since each VM's number is added to it.
DnsLabel = Annotated[
    Text,
    matching(
        r"(?!.*(login|microsoft|windows))[a-z][a-z0-9-]{1,56}[a-z0-9]",
        "a DNS label in lower case, without login, microsoft or windows, which Azure reserves",
    ),
]
Oversubscribe = Annotated[
    Text,
    BeforeValidator(_yes_or_no),
    matching(r"(?i)no|exclusive|(yes|force)(:\d+)?", "no, exclusive, yes, force, yes:N or force:N"),
]


class SharedHomeSpec(Model):
    share: Share
    """The homes are on this NFS share of `storage.shares`."""
    path: MountPoint = "/shared"
    """Every machine of the cluster mounts the share at this path. The homes are in the folder `home` under it."""


class VolumeSpec(Model):
    share: Share | None = None
    """This mounts an NFS share of `storage.shares`."""
    nfs: Annotated[Text, matching(r"[\w.-]+:/[\w./-]*", "an NFS export, such as 10.0.0.4:/data")] | None = None
    """This mounts an export of any NFS server, written as `host:/path`."""
    path: MountPoint
    """Every machine of the cluster mounts the volume at this path."""

    @model_validator(mode="after")
    def _is_one_source(self) -> Self:
        self.require_one_of("share", "nfs")
        return self


class MachinesSpec(Model):
    """The keys that the controllers and the login VMs have in common. They are ordinary VMs, and not Batch nodes."""

    vm_size: VmSizeName = "Standard_D2ds_v5"
    """Each VM has this Azure size. It must be an x64 size that boots generation 2 images."""
    count: Annotated[Count, Field(le=100)] = 1
    """The cluster has this many such VMs."""
    identity: IdentityId | None = None
    """The VMs sign in as the [managed identity](landing-zone.md#using-your-own-identities) with this resource id. By
    default the stack makes one."""
    allow_from: Many[Cidr] = ()
    """If you list ranges here, each VM gets a public address, with SSH open to those ranges."""
    dns_name: DnsLabel | None = None
    """The VMs' public DNS names start with this, followed by `-1`, `-2` and so on. By default batchyard generates
    one."""
    script: ScriptFile | None = None
    """This local script runs as root on each VM whenever the cluster is configured, so it must be safe to repeat."""
    revision: Count = 0
    """Raise this number to replace the VMs."""

    @model_validator(mode="after")
    def _is_public_if_named(self) -> Self:
        if not self.allow_from:
            self.forbid(["dns_name"], "without allowFrom")
        return self


class ControllerSpec(MachinesSpec):
    count: Annotated[Integer, Field(ge=1, le=2)] = 1
    """The cluster has 1 or 2 controllers. The second takes over when the first is down."""
    addresses: Many[Annotated[Text, AfterValidator(_address)]] = ()
    """The controllers have these private addresses, one each. By default they take the last ones of the subnet. On an
    existing network you must give them."""
    state_share: Share | None = None
    """Slurm keeps its job queue on this NFS share of `storage.shares`, which nothing else may use. Two controllers need
    it, so that both see the queue."""
    disk_gib: Annotated[Integer, Field(ge=8, le=4095)] = 64
    """A disk of this many GiB holds the accounting database, and a single controller's queue. It outlives the VM."""

    @model_validator(mode="after")
    def _can_fail_over(self) -> Self:
        if self.count == 2:
            self.require("state_share")
        # The controllers take the first addresses of the list. A repeat after those is accepted, as in release 1.
        taken = set(self.addresses[: self.count])
        if self.addresses and (len(taken) != self.count or taken != set(self.addresses)):
            raise Invalid(f"There are {self.count} controller(s).", "Give each its own address.", at=("addresses",))
        return self


class LoginSpec(MachinesSpec):
    users: Many[Annotated[Text, declared_in("users")]] = ()
    """These entries of the top-level `users` get an account on every machine of the cluster. Admins get sudo, and can
    also log in to the controllers."""


class SlurmPoolSpec(Model):
    max_nodes: Annotated[Integer, Field(ge=1, le=5000)] | None = None
    """Slurm may start this many nodes in the pool, called `POOL-1` to `POOL-N`. If a pool is in several partitions,
    give this and its other keys in only one of them."""
    priority: Annotated[Literal["dedicated", "spot"], any_case("dedicated", "spot")] = "dedicated"
    """The nodes are dedicated, or they are Spot nodes, which Azure may evict. The jobs of an evicted node are queued
    again."""
    keep_warm: Count = 0
    """This many nodes stay up even when they are idle."""
    # Slurm keeps a weight in 32 bits, and reserves the two highest values.
    weight: Annotated[Integer, Field(ge=1, le=2**32 - 3)] = 1
    """Slurm gives jobs to the nodes with the lowest weight first."""
    features: Many[SlurmName] = ()
    """A job can ask for these nodes by giving one of these words to `--constraint`. The nodes also have their size,
    their GPU class, `rdma`, and `dedicated` or `spot` as features."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        # An entry may be wholly empty, since another partition can give the pool's settings.
        if self.model_fields_set:
            self.require("max_nodes")
        if self.keep_warm > (self.max_nodes or 0):
            raise Invalid(f"This is more than maxNodes ({self.max_nodes}).", "Lower it.", at=("keepWarm",))
        return self


class PartitionSpec(Model):
    pools: dict[OwnPoolName, SlurmPoolSpec] = {}
    """The partition has the nodes of these entries of the top-level `pools`. Slurm alone then sizes and uses those
    pools."""
    nodes: Many[HostList] = ()
    """The partition has these machines of your own. Spell each as its key in `slurm.nodes`."""
    default: bool = False
    """Jobs that name no partition go to this one. If there is only one partition, it is always the default."""
    max_time: Annotated[Duration, between("1m", "365d")] | None = None
    """A job may run for this long. By default there is no limit."""
    # 65533 is the highest tier that Slurm takes.
    priority_tier: Annotated[Count, Field(le=65533)] = 1
    """Jobs in a partition of a higher tier start first, and may take nodes from those of a lower tier."""
    preempt: Annotated[Literal["requeue", "cancel", "suspend"], any_case("requeue", "cancel", "suspend")] | None = None
    """This says what happens to the partition's jobs when a higher tier needs their nodes. By default they go on
    running."""
    oversubscribe: Oversubscribe | None = None
    """This is Slurm's `OverSubscribe`, which says whether jobs may share cores. It is `no`, `exclusive`, `yes`,
    `force`, `yes:N` or `force:N`."""
    options: Options = {}
    """These options are added to the partition's line in slurm.conf."""

    @model_validator(mode="after")
    def _has_nodes(self) -> Self:
        if not self.pools and not self.nodes:
            raise Invalid("This partition has no nodes.", "Add `pools` or `nodes`.", rule="missing-key")
        return self


class SlurmSpec(Model):
    name: Annotated[Text, matching(r"[a-z][a-z0-9]{0,29}", "up to 30 lower-case letters and digits")] = "batchyard"
    """Slurm knows the cluster by this name. It cannot be changed after the first deploy."""
    subnet: Annotated[Text, declared_in("network.subnets")] | None = None
    """The controllers and login VMs go in this subnet. By default that is the only subnet, or the one called
    `nodes`."""
    zones: Many[Annotated[Integer, Field(ge=1, le=3)]] = ()
    """The VMs are placed in these availability zones in turn. With no zones, the controllers are in one availability
    set, and the login VMs in another."""
    shared_home: SharedHomeSpec
    """This file system holds the users' home folders."""
    volumes: Annotated[
        dict[Annotated[Text, matching(r"[a-z0-9-]{1,30}", "lower-case letters, digits and -")], VolumeSpec],
        # Batch allows a pool ten mounts, and the homes take one.
        Field(max_length=9),
    ] = {}
    """Every machine of the cluster also mounts these file systems."""
    controller: ControllerSpec = ControllerSpec()
    """The controller VM runs Slurm's scheduler (slurmctld), its accounting database, and batchyard's reconciler, which
    starts and stops Batch nodes as Slurm asks for them."""
    login: LoginSpec = LoginSpec()
    """People log in to these VMs to submit jobs."""
    idle_timeout: Annotated[Duration, between("1s", "30d")] = timedelta(minutes=15)
    """A node is removed after it has been idle for this long."""
    partitions: Annotated[dict[SlurmName, PartitionSpec], Field(min_length=1)]
    """These are Slurm's partitions, by name. A partition is a queue of jobs, with the nodes that run them."""
    nodes: dict[HostList, Options] = {}
    """These machines of your own join the cluster, and are never started or stopped. Each key is a name, or a range
    such as `lab[01-04]`. Its value holds the slurm.conf options, such as `CPUs` and `NodeAddr`."""
    extra_config: Options = {}
    """These options are added to slurm.conf. Each replaces batchyard's own value, except that a list such as
    `SchedulerParameters` is added to."""

    @property
    def pools(self) -> dict[str, SlurmPoolSpec]:
        """Returns every pool of the cluster in name order, with its settings from the partition that gives them."""
        pools: dict[str, SlurmPoolSpec] = {}
        for partition in self.partitions.values():
            for name, settings in partition.pools.items():
                has_settings = name in pools and pools[name].max_nodes is not None
                if settings.max_nodes is not None or not has_settings:
                    pools[name] = settings
        return {name: pools[name] for name in sorted(pools)}

    @property
    def mounts(self) -> dict[str, VolumeSpec]:
        """Returns the homes and the volumes, by the names that they have among a pool's mounts.

        They are in the order of their paths, so that a folder is mounted before any that lies inside it.
        """
        # The underscore keeps the homes apart from a volume called `home`, whose name here is `slurm-home`.
        volumes = {"slurm_home": VolumeSpec.model_construct(share=self.shared_home.share, path=self.shared_home.path)}
        for name, volume in self.volumes.items():
            volumes[f"slurm-{name}"] = volume
        return dict(sorted(volumes.items(), key=lambda entry: entry[1].path))
