"""What is known of VM sizes and images. The data files name their sources and dates."""

import csv
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from importlib import resources


@dataclass(frozen=True)
class VmSize:
    name: str
    cores: int
    memory_gib: float
    gpus: float
    rdma: bool
    generations: frozenset[int]
    architecture: str
    temp_disk_gib: float
    quota_family: str
    retires: date | None


@dataclass(frozen=True)
class KnownImage:
    node_agent: str
    generation: int
    containers: bool
    end_of_life: date | None
    successor: str


AGENT_ENDS = {
    **dict.fromkeys(("centos 7", "centos 8", "debian 8", "debian 9", "debian 10"), date(2024, 12, 31)),
    **dict.fromkeys(("ubuntu 14.04", "ubuntu 16.04", "ubuntu 18.04"), date(2024, 12, 31)),
    "ubuntu 20.04": date(2025, 4, 23),
    "ubuntu 22.04": date(2027, 6, 30),
}
"""When Batch's support of a system ends, whatever the image. From the retirement notices in Azure/Batch."""


def _rows(file: str) -> Iterator[dict[str, str]]:
    lines = (resources.files("batchyard.spec") / "data" / file).read_text(encoding="utf-8").splitlines()
    return csv.DictReader(line for line in lines if not line.startswith("#"))


def _date(text: str) -> date | None:
    return date.fromisoformat(text) if text else None


@functools.cache
def vm_sizes() -> dict[str, VmSize]:
    """By lower-case name."""
    return {
        row["name"].lower(): VmSize(
            row["name"],
            int(row["cores"]),
            float(row["memoryGiB"]),
            float(row["gpus"]),
            row["rdma"] == "true",
            frozenset(map(int, row["generations"])),
            row["architecture"],
            float(row["tempDiskGiB"]),
            row["quotaFamily"],
            _date(row["retires"]),
        )
        for row in _rows("vm_sizes.csv")
    }


@functools.cache
def images() -> dict[tuple[str, str, str], KnownImage]:
    """By lower-case publisher, offer and SKU."""
    return {
        (row["publisher"], row["offer"], row["sku"]): KnownImage(
            row["nodeAgent"],
            int(row["generation"]),
            row["containers"] == "true",
            _date(row["endOfLife"]),
            row["successor"],
        )
        for row in _rows("images.csv")
    }


def successor(size: VmSize) -> VmSize | None:
    """The smallest size with no announced end that has at least its cores, memory, GPUs and RDMA."""
    fitting = (
        other
        for other in vm_sizes().values()
        if not other.retires and other.architecture == size.architecture and "-" not in other.name
        if other.cores >= size.cores and other.memory_gib >= size.memory_gib and other.rdma >= size.rdma
        if other.gpus >= size.gpus and bool(other.gpus) == bool(size.gpus)
    )
    return min(
        fitting,
        key=lambda other: (
            other.gpus,
            other.cores,
            other.memory_gib,
            not other.temp_disk_gib,
            "ds_v5" not in other.name,
        ),
        default=None,
    )
