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
