"""What batchyard knows of VM sizes and images without asking Azure.

The facts are in the CSV files under `data/`, which name their sources and dates. A size or image that is missing from
them can still be deployed.
"""

import csv
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from importlib import resources
from typing import Literal

from batchyard.spec import gpus

Feature = Literal["acceleratedNetworking", "encryptionAtHost", "ephemeralOSDisk"]


@dataclass(frozen=True)
class VmSize:
    """What the catalogue says of a VM size."""

    name: str
    cores: int
    memory_gib: float
    gpus: float
    """This is a fraction for a size that has only a part of a GPU."""
    rdma: bool
    """The size has InfiniBand, the fast network that MPI uses between nodes."""
    generations: frozenset[int]
    """The size boots images of these Hyper-V generations, which are 1 and 2."""
    architecture: str
    temp_disk_gib: float | None
    """This is 0 if the size has no local disk, and None if it has one whose capacity is not known."""
    quota_family: str
    retires: date | None
    gpu_model: str = ""
    premium_storage: bool = False
    max_data_disks: int | None = None
    """This is None if the limit is not known."""

    @property
    def is_constrained(self) -> bool:
        """Tells whether the size has some of its cores switched off. Standard_E16-4ds_v5 uses 4 of its 16."""
        return "-" in self.name

    @property
    def nominal_cores(self) -> int:
        """Counts the cores, including those that a constrained size switches off."""
        before_dash = re.search(r"(\d+)-", self.name)
        return int(before_dash[1]) if before_dash else self.cores


@dataclass(frozen=True)
class KnownImage:
    """What the catalogue says of a Marketplace image."""

    node_agent: str
    """Batch runs its own program, the node agent, on every node. This names the build for the image's system."""
    generation: int
    containers: bool
    """The image comes with a container runtime."""
    end_of_life: date | None
    successor: str
    """This names the image to use instead, and is empty if the catalogue suggests none."""
    architecture: str = "x64"
    gpu_driver: str = ""
    """This names the kind of GPU driver that the image comes with, and is empty if it has none."""
    is_listed: bool = True
    """Batch is known to offer the image. If this is false, `node_agent` is not certain either."""


@dataclass(frozen=True)
class NextflowSize:
    """This is what the lists that Nextflow ships say of a VM size."""

    cores: int
    regions: frozenset[str]


AGENT_ENDS = {
    **dict.fromkeys(("centos 7", "centos 8", "debian 8", "debian 9", "debian 10"), date(2024, 12, 31)),
    **dict.fromkeys(("ubuntu 14.04", "ubuntu 16.04", "ubuntu 18.04"), date(2024, 12, 31)),
    "ubuntu 20.04": date(2025, 4, 23),
    "ubuntu 22.04": date(2027, 6, 30),
}
"""Batch stops supporting each system on this day, whatever the image. The dates are from Azure/Batch's notices.

A key is the name of a node agent without its prefix `batch.node.`.
"""

_FAMILIES_WITH_QUOTA = ("standardDDSv4Family", "standardEDSv4Family")
"""Most Batch accounts in Azure's recorded replies have quota for these families, so `replacements` prefers them.

They also boot both generations, and take premium disks.
"""
_ONE_OF_A_KIND = ("Standard_NP", "Standard_DC")
"""The series that nothing can replace, since no other has their FPGAs or enclaves."""


def _rows(file: str) -> Iterator[dict[str, str]]:
    lines = (resources.files("batchyard.spec") / "data" / file).read_text(encoding="utf-8").splitlines()
    return csv.DictReader(line for line in lines if not line.startswith("#"))


def _date(text: str) -> date | None:
    return date.fromisoformat(text) if text else None


def _size(row: dict[str, str]) -> VmSize:
    return VmSize(
        name=row["name"],
        cores=int(row["cores"]),
        memory_gib=float(row["memoryGiB"]),
        gpus=float(row["gpus"]),
        gpu_model=row["gpuModel"],
        rdma=row["rdma"] == "true",
        # The cell has one digit for each generation, so `12` means both.
        generations=frozenset(map(int, row["generations"])),
        architecture=row["architecture"],
        premium_storage=row["premiumStorage"] == "true",
        max_data_disks=int(row["maxDataDisks"]) if row["maxDataDisks"] else None,
        temp_disk_gib=float(row["tempDiskGiB"]) if row["tempDiskGiB"] else None,
        quota_family=row["quotaFamily"],
        retires=_date(row["retires"]),
    )


def _image(row: dict[str, str]) -> KnownImage:
    return KnownImage(
        node_agent=row["nodeAgent"],
        generation=int(row["generation"]),
        architecture=row["architecture"],
        containers=row["containers"] == "true",
        gpu_driver=row["gpuDriver"],
        is_listed=row["listed"] == "true",
        end_of_life=_date(row["endOfLife"]),
        successor=row["successor"],
    )


@functools.cache
def vm_sizes() -> dict[str, VmSize]:
    """Returns every known size, by its name in lower case."""
    return {row["name"].lower(): _size(row) for row in _rows("vm_sizes.csv")}


@functools.cache
def _sizes_without() -> dict[str, list[str]]:
    """Returns, for each feature, the sizes that lack it. Their names have no `Standard_` in front."""
    return {row["feature"]: row["sizes"].split() for row in _rows("missing_features.csv")}


def lacks(size: VmSize | None, feature: Feature) -> bool:
    """Tells whether a size is known to lack a feature."""
    if size is None:
        return False
    if feature == "ephemeralOSDisk" and size.temp_disk_gib == 0:
        return True
    return size.name.removeprefix("Standard_") in _sizes_without()[feature]


def is_confidential(vm_size: str) -> bool:
    """Tells whether a size is for confidential VMs, as Standard_DC4ads_v5 and Standard_NCC40ads_H100_v5 are.

    DCsv2, DCsv3 and the sizes with `_cc_` in their names have similar names, but hold enclaves instead.
    """
    return bool(re.fullmatch(r"standard_([de]c\d+i?[ae]d?s|ncc\d+[a-z]*_[a-z\d]+)_v\d+", vm_size.lower()))


@functools.cache
def images() -> dict[tuple[str, str, str], KnownImage]:
    """Returns every known image, by its publisher, offer and SKU in lower case."""
    return {(row["publisher"], row["offer"], row["sku"]): _image(row) for row in _rows("images.csv")}


@functools.cache
def nextflow_sizes() -> dict[str, NextflowSize]:
    """Returns those of the known sizes that Nextflow knows too, by their names in lower case."""
    sizes = {}
    for row in _rows("nextflow_sizes.csv"):
        regions = frozenset(row["regions"].split())
        for entry in row["sizes"].split():
            # An entry ends in `=CORES` only if Nextflow's count differs from the catalogue's.
            short_name, _, cores = entry.partition("=")
            name = f"standard_{short_name}"
            sizes[name] = NextflowSize(int(cores or vm_sizes()[name].cores), regions)
    return sizes


def _can_replace(size: VmSize, other: VmSize) -> bool:
    if other.retires or other.is_constrained:
        return False
    if size.rdma and not other.rdma:
        return False
    if other.gpus < size.gpus or bool(other.gpus) != bool(size.gpus):
        return False
    return other.cores >= size.cores and other.memory_gib >= size.memory_gib


@functools.cache
def replacements(size: VmSize) -> tuple[VmSize, ...]:
    """Returns the sizes that have at least this one's cores, memory, GPUs and RDMA, with the best first.

    It leaves out sizes that are constrained or have an announced end, and those with GPUs if this one has none.
    """
    if size.name.startswith(_ONE_OF_A_KIND):
        return ()

    def rank(other: VmSize) -> tuple[float | str, ...]:
        """Returns the key that sorts the best substitute first.

        False sorts before True, so each test here names a drawback. The gravest is first.
        """
        # "open" is the kind of image driver that has NVIDIA's open kernel modules.
        needs_special_driver = bool(other.gpus) and not gpus.image_driver_runs("open", other.gpu_model)
        return (
            other.architecture != size.architecture,
            needs_special_driver,
            other.quota_family not in _FAMILIES_WITH_QUOTA,
            other.gpus,
            other.cores,
            other.memory_gib,
            other.temp_disk_gib == 0,
            other.name,
        )

    candidates = [other for other in vm_sizes().values() if _can_replace(size, other)]
    return tuple(sorted(candidates, key=rank))


def successor(size: VmSize) -> VmSize | None:
    """Returns the best of the size's replacements that has the same architecture."""
    for other in replacements(size):
        if other.architecture == size.architecture:
            return other
    return None
