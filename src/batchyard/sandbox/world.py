"""The state that every part of the server shares."""

import fnmatch
import json
import random
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchyard.sandbox.faults import Faults, PoolFaults

if TYPE_CHECKING:
    from batchyard.sandbox.batch.account import Account

Json = dict[str, Any]


@dataclass
class Resource:
    id: str
    token: str
    inputs: Json
    outputs: Json
    created: float
    is_outside: bool = False
    """Named by a config and taken to exist."""


def timestamp(seconds: float | None = None) -> str:
    """With seven decimals, as Azure writes them."""
    return datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f0Z")


class World:
    def __init__(self, directory: Path, secret: str, bubblewrap: str | None) -> None:
        self.directory, self.secret, self.bubblewrap = directory, secret, bubblewrap
        self.address = ""
        self.resources: dict[str, Resource] = {}
        """By lower-case id."""
        self.accounts: dict[str, Account] = {}
        self._journal = (directory / "journal.jsonl").open("a", buffering=1, encoding="utf-8")
        self.set_faults(Faults())

    def set_faults(self, faults: Faults) -> None:
        self.faults = faults
        self.dice = random.Random(faults.requests.seed)
        self._used: Counter[tuple[str, str]] = Counter()

    def pool_faults(self, pool_id: str) -> tuple[str, PoolFaults]:
        matches = (item for item in self.faults.pools.items() if fnmatch.fnmatch(pool_id, item[0]))
        return next(matches, ("", PoolFaults()))

    def take_fault(self, pool_id: str, kind: str) -> int:
        """Uses up one scripted fault, and returns its number from 1. Returns 0 when none is left."""
        pattern, faults = self.pool_faults(pool_id)
        scripted = getattr(faults, kind)
        if self._used[pattern, kind] >= (scripted if isinstance(scripted, int) else len(scripted)):
            return 0
        self._used[pattern, kind] += 1
        return self._used[pattern, kind]

    def find(self, resource_id: str) -> Resource | None:
        return self.resources.get(resource_id.lower())

    def of_type(self, token: str) -> list[Resource]:
        return [resource for resource in self.resources.values() if resource.token == token]

    def storage_account(self, name: str) -> Resource | None:
        return next((r for r in self.of_type("storage:StorageAccount") if r.outputs["name"] == name), None)

    def storage_directory(self, account: str, *names: str) -> Path:
        return self.directory.joinpath("storage", account, *names)

    def record(self, kind: str, **details: Any) -> None:
        self._journal.write(json.dumps({"time": time.time(), "kind": kind, **details}) + "\n")
