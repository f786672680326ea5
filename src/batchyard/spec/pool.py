"""The config of a pool, which is a set of like virtual machines (nodes) on which Batch runs tasks."""

import re
from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from batchyard.spec import catalogue
from batchyard.spec.autoscale import AutoscaleSpec
from batchyard.spec.base import Invalid, Model
from batchyard.spec.image import Image, ImageSpec
from batchyard.spec.inbound_nat import InboundNatSpec
from batchyard.spec.mounts import Caching, DataDiskSpec, MountSpec, OsDiskType
from batchyard.spec.node_extras import ExtensionSpec, UserAccountSpec
from batchyard.spec.public_ips import PublicIps
from batchyard.spec.resource_ids import IdentityId
from batchyard.spec.rollout import ReadinessSpec, RolloutSpec
from batchyard.spec.secret_refs import FreeForm
from batchyard.spec.security import SecuritySpec
from batchyard.spec.start_task import StartTaskSpec
from batchyard.spec.tags import Tags
from batchyard.spec.times import Duration, between
from batchyard.spec.values import (
    BatchId,
    Count,
    ImageName,
    Integer,
    Many,
    Name,
    Text,
    any_case,
    declared_in,
    matching,
    word_or_number,
)

MAX_TASK_SLOTS = 256
"""Batch runs at most this many tasks at once on a node, however many cores it has."""


def _vm_size(value: str) -> str:
    """Spells a VM size in Azure's letter case, such as Standard_NC24ads_A100_v4.

    The spelling follows a rule and not the catalogue. It is part of a pool's hash, so adding a size to the catalogue
    would otherwise replace the pools that already use it.
    """
    parts = re.fullmatch(r"(?:standard_)?([a-z]+)(\d[a-z\d-]*)((?:_[a-z\d]+)*)", value.strip().lower())
    if not parts:
        raise Invalid("This is not the name of a VM size.", "Write it like Standard_D4ds_v5.")
    series, cores_and_features, suffixes = parts.groups()
    suffixes = re.sub(r"_V(\d+)$", r"_v\1", suffixes.upper())
    return f"Standard_{series.upper()}{cores_and_features}{suffixes}"


VmSizeName = Annotated[str, AfterValidator(_vm_size)]
# `perCore` is another word for `cores`. pydantic runs `any_case` first, and the lambda then turns both into `cores`.
TaskSlots = Annotated[
    Annotated[Integer, Field(ge=1, le=MAX_TASK_SLOTS), Tag("<scalar>")]
    | Annotated[Literal["cores"], BeforeValidator(lambda _: "cores"), any_case("cores", "perCore"), Tag("<word>")],
    Discriminator(word_or_number),
]
MetadataName = Annotated[Text, matching(r"(?!batchyard\.).+", "a name that does not start with batchyard.")]
UserName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_.-]{0,19}", "a user name of up to 20 characters")]


class NodesSpec(Model):
    dedicated: Count = 0
    """The pool has this many dedicated nodes, which stay until the pool gives them up."""
    spot: Count = 0
    """The pool has this many Spot nodes. They cost less, but Azure may take them back (evict them) at any time."""


class ContainersSpec(Model):
    images: Many[ImageName] = ()
    """Each node pulls these container images when it starts, so that tasks do not wait for them."""
    registries: Many[Annotated[Text, declared_in("registries")]] = ()
    """Nodes sign in to these entries of the top-level `registries`, so that tasks can pull from them. A registry that
    holds one of `images` need not be listed."""
    prune: bool = False
    """When Docker's disk is 70% full, a Linux node removes the images that tasks have pulled and no longer use. It
    never removes one of `images`."""


class JobAccessSpec(Model):
    read: Many[Annotated[Text, declared_in("storage.containers")]] = ()
    """Submitted jobs may download their inputs from these containers of `storage.containers`. Unless the storage
    is `existing`, `account.submitters` may read them too."""
    write: Many[Annotated[Text, declared_in("storage.containers")]] = ()
    """Submitted jobs may read these containers, and also upload their outputs and logs to them. Unless the storage
    is `existing`, `account.submitters` may read and write them too."""
    local_files: bool = False
    """Submitted jobs may have local files as inputs. This lets `account.submitters` upload files for the stack's
    nodes."""


class WindowsSpec(Model):
    automatic_updates: bool = False
    """Windows updates itself. That restarts nodes, even while tasks are running on them."""
    license_type: Annotated[Literal["server", "client"], any_case("server", "client")] | None = None
    """The nodes use a Windows licence of this kind that you already own (Azure Hybrid Benefit)."""


class PoolSpec(Model):
    retired_keys: ClassVar[dict[str, str]] = dict.fromkeys(
        ("applicationLicenses", "applicationLicences"),
        "Batch has retired application licences. Run your own licence server, and name it in startTask.env.",
    )
    on_when_empty: ClassVar[tuple[str, ...]] = ("containers",)

    vm_size: VmSizeName
    """Every node is a virtual machine of this Azure size, such as `Standard_D4ds_v5`."""
    fallback_sizes: Annotated[Many[VmSizeName], Field(max_length=8)] = ()
    """If Azure has no capacity or family quota for `vmSize`, the pool moves to the first of these sizes that has. The
    next roll tries `vmSize` again."""
    pool_id: BatchId | None = None
    """The pool always has this id in Batch, so that outside clients can rely on it. By default the id changes with each
    roll. Two pools cannot share an id, so with this key a roll drains and deletes the old pool before it makes the new
    one."""
    previous_name: Name | None = None
    """To rename a pool and keep its nodes, give the key that it had at the last deploy. You can remove this
    afterwards."""
    image: Image | None = None
    """Nodes boot this operating system image, which is an [alias](#image-aliases) or a map. The default is
    `ubuntu-hpc-24.04` for a pool with containers, GPUs or `interNode`, and `ubuntu-24.04` for any other."""
    windows: WindowsSpec = WindowsSpec()
    """These settings apply to a pool whose image is Windows."""
    subnet: Annotated[Text, declared_in("network.subnets")] | None = None
    """The nodes go in this subnet of `network`. By default that is the only subnet, or the one called `nodes`."""
    nodes: NodesSpec | None = None
    """The pool has this fixed number of nodes. With neither this nor `autoscale`, it has none."""
    autoscale: AutoscaleSpec | None = None
    """Batch grows and shrinks the pool to follow the work. Use this in place of `nodes`."""
    resize_timeout: Annotated[Duration, between("5m", "7d")] = timedelta(minutes=15)
    """Batch tries for this long to get the fixed number of `nodes`. It is from 5 minutes to 7 days."""
    task_slots: TaskSlots = 1
    """A node has this many task slots, and so runs this many ordinary tasks at once. `cores` gives it one for each
    core."""
    fill: Annotated[Literal["spread", "pack"], any_case("spread", "pack")] | None = None
    """With `pack`, tasks fill one node before they go to the next. With `spread`, the default, they are shared out
    evenly."""
    inter_node: bool = False
    """The nodes can talk to each other, which MPI tasks need."""
    zones: bool = False
    """The nodes are spread over the region's availability zones."""
    display_name: Annotated[Text, Field(max_length=1024)] | None = None
    """The Azure portal shows this name for the pool."""
    metadata: dict[MetadataName, Text] = {}
    """Batch stores these names and values with the pool, as notes of your own."""
    tags: Tags = {}
    """The pool gets these Azure tags on top of the stack's `tags`. Together they may be 49."""
    os_disk_gib: Annotated[Integer, Field(ge=30, le=4095)] | None = None
    """Each node's system disk, which also holds container images, has this many GiB. By default it is as large as the
    image's own disk, or has 256 GiB on a pool with `containers`."""
    os_disk_type: OsDiskType | None = None
    """The system disk is a standard HDD, a standard SSD or a premium SSD. By default Batch chooses. An `ephemeral` one
    lies on the host and costs nothing, but must fit in the size's cache, and does not suit Spot nodes."""
    os_disk_caching: Caching | None = None
    """The machine that hosts the node caches nothing of the system disk, its reads, or its reads and writes."""
    os_upgrades: bool = False
    """Azure gives each node the newest version of its image, once no task is running on it. The node loses its local
    files, and runs its start task again."""
    security: SecuritySpec = SecuritySpec()
    """These settings say how the nodes boot, and how their disks are encrypted."""
    data_disks: dict[Name, DataDiskSpec] = {}
    """Each node gets these extra disks. They start empty, and are deleted with their node."""
    containers: ContainersSpec | None = None
    """This makes the pool a container pool, on which every task runs in Docker and must name an `image`. `containers:
    {}` is enough."""
    apptainer: bool = False
    """Nodes install the container runtime Apptainer, unless the image has it. Tasks that name an `apptainer` image need
    it."""
    job_access: JobAccessSpec = JobAccessSpec()
    """Jobs from `batchyard job submit` may use this storage when they run on the pool. The stack's own jobs do not need
    it, since batchyard works out their roles from the config."""
    identity: IdentityId | None = None
    """The nodes and tasks sign in as the [managed identity](landing-zone.md#using-your-own-identities) with this
    resource id. By default the stack makes one for the pool."""
    mounts: Annotated[dict[Name, MountSpec], Field(max_length=10)] = {}
    """Every node mounts these file systems, of which Batch allows ten. Each appears at
    `$AZ_BATCH_NODE_MOUNTS_DIR/NAME`, or on Windows at its drive letter."""
    certificates: Many[Annotated[Text, declared_in("certificates")]] = ()
    """Every node gets these entries of the top-level `certificates`. Each appears at
    `/etc/batchyard/certificates/NAME.pem`, or on Windows in `LocalMachine\\My`."""
    applications: Annotated[Many[Annotated[Text, declared_in("applications")]], Field(max_length=10)] = ()
    """Every node gets these entries of the top-level `applications`, of which Batch allows ten. Each appears at
    `$AZ_BATCH_NODE_SHARED_DIR/applications/NAME`."""
    user_accounts: dict[UserName, UserAccountSpec] = {}
    """Every node has these named users, which the start task or a task can run as. For people who log in, see the
    top-level `users`."""
    start_task: StartTaskSpec = StartTaskSpec()
    """The start task prepares a node. It runs on each one before any other task, and again after a reboot."""
    node_metrics: bool = False
    """Each Linux node samples its CPU, memory, disks and NVIDIA GPUs every 30 seconds, for `batchyard pool top`."""
    gpu_driver: Annotated[Literal["nvidia", "amd"], any_case("nvidia", "amd")] | None = None
    """A VM extension installs the GPU driver of this make on each node. The `ubuntu-hpc` images already have a driver
    for the T4, A100, H100 and H200."""
    extensions: dict[Name, ExtensionSpec] = {}
    """Azure installs these VM extensions on each node. An extension is an add-on such as a monitoring agent."""
    accelerated_networking: bool = False
    """The nodes' traffic bypasses their host's virtual switch, which lowers its latency."""
    public_ips: PublicIps = False
    """With true, the nodes are put behind a public address that Batch makes. To use [addresses of your
    own](pools.md#addresses-of-your-own), list their resource ids. By default nodes have only private addresses."""
    inbound_nat: Annotated[
        dict[Annotated[Name, matching(r".*\w", "a name that does not end in -")], InboundNatSpec], Field(max_length=5)
    ] = {}
    """These ports of the nodes can be reached from outside. They need `publicIps`, and Batch allows five."""
    readiness: ReadinessSpec = ReadinessSpec()
    """`pulumi up` waits until the pool works, and these settings say what counts as working."""
    rollout: RolloutSpec = RolloutSpec()
    """These settings say how the pool is replaced (rolled) when a change needs new nodes."""
    overrides: FreeForm = {}
    """This sets what batchyard has no key for. It is a JSON merge patch over the inputs of azure-native's `Pool`
    resource."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self.require_one_of("nodes", "autoscale", optional=True)
        if self.task_slots == "cores" and self.size is None:
            raise Invalid(f"The cores of {self.vm_size} are not known.", "Give a number.", at=("taskSlots",))
        if not self.is_windows:
            self.forbid(["windows"], "on Linux")
        if self.is_windows or self.containers is not None:
            self.forbid(["apptainer"], "on Windows, or with containers")
        if self.autoscale:
            self.forbid(["resize_timeout"], "with autoscale")
        self._require_room_under_cap()
        self._require_usable_fallback_sizes()
        return self

    def _require_usable_fallback_sizes(self) -> None:
        at = ("fallbackSizes",)
        if self.fallback_sizes and "vmSize" in self.overrides:
            message = "These sizes are checked against vmSize, which an override replaces."
            raise Invalid(message, "Remove overrides.vmSize, and set vmSize.", at=at, rule="conflicting-keys")
        for index, size in enumerate(self.sizes):
            if size in self.sizes[:index]:
                raise Invalid(f"The pool has {size} among its sizes twice.", "Remove it here.", at=at)

    @property
    def sizes(self) -> tuple[str, ...]:
        """Returns every size that the pool may have, in the order in which they are tried."""
        return (self.vm_size, *self.fallback_sizes)

    def _require_room_under_cap(self) -> None:
        cap = self.rollout.max_total_nodes
        if cap is None:
            return
        at = ("rollout", "maxTotalNodes")
        if self.pool_id:
            message = "This has no effect with a poolId, since the old pool is deleted before the new one is made."
            raise Invalid(message, "Remove it.", at=at, rule="conflicting-keys")
        if self.max_nodes is None or "scaleSettings" in self.overrides:
            message = "batchyard cannot tell how many nodes a formula or an override of your own asks for."
            raise Invalid(message, "Remove it, or size the pool with `nodes` or a policy.", at=at)
        if cap < self.max_nodes:
            message = f"The new pool alone may have {self.max_nodes} nodes."
            raise Invalid(message, f"Raise it to {self.max_nodes} or more, or make the pool smaller.", at=at)

    @property
    def size(self) -> catalogue.VmSize | None:
        """Returns what the catalogue says of the pool's VM size, if it has it."""
        return catalogue.vm_sizes().get(self.vm_size.lower())

    @property
    def own_addresses(self) -> tuple[str, ...]:
        """Returns the ids of the public addresses that `publicIps` lists."""
        return self.public_ips if isinstance(self.public_ips, tuple) else ()

    @property
    def architecture(self) -> str:
        if self.size:
            return self.size.architecture
        # The name of an Arm size has a p among its small letters.
        return "arm64" if re.search(r"\d[a-z]*p[a-z]*_", self.vm_size) else "x64"

    @property
    def has_gpus(self) -> bool:
        # These are Azure's GPU series. Going by the name also covers a size that the catalogue lacks.
        return self.vm_size.startswith(("Standard_NC", "Standard_ND", "Standard_NG", "Standard_NV"))

    @property
    def has_amd_gpus(self) -> bool:
        # The name has an AMD model in it, such as MI300X or V710, or is of the series NVv4 or NG.
        return bool(re.search(r"_MI\d|_V\d{3}|NV\d+as_v4|_NG", self.vm_size))

    @property
    def slots(self) -> int:
        """Returns `task_slots` as a number."""
        if self.task_slots != "cores":
            return self.task_slots
        # The 1 is only a stand-in: `_is_consistent` refuses `cores` for a size that the catalogue lacks.
        cores = self.size.cores if self.size else 1
        return min(cores, MAX_TASK_SLOTS)

    @property
    def wants_hpc_image(self) -> bool:
        return self.containers is not None or self.has_gpus or self.inter_node

    @property
    def chosen_image(self) -> ImageSpec:
        """Returns the image that the config names, or else the default for such a pool."""
        if self.image:
            return self.image
        return ImageSpec.named("ubuntu-hpc-24.04" if self.wants_hpc_image else "ubuntu-24.04")

    @property
    def is_windows(self) -> bool:
        return "windows" in self.chosen_image.agent

    @property
    def max_nodes(self) -> int | None:
        """Returns the most nodes that the pool can have, or None if a formula of the user's own decides that."""
        if self.autoscale:
            return self.autoscale.max_nodes
        if self.nodes:
            return self.nodes.dedicated + self.nodes.spot
        return 0
