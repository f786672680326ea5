"""The world is the state that every part of the server shares: resources, the fault script, notices and a journal."""

import fnmatch
import json
import random
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from batchyard.sandbox.faults import Faults, PoolFaults
from batchyard.sandbox.images.catalogue import ImageCatalogue
from batchyard.sandbox.readings import Question
from batchyard.sandbox.subscription_faults import region_name

Json = dict[str, Any]


@dataclass
class Resource:
    """One resource of Resource Manager."""

    id: str
    token: str
    """This is the type as azure-native names it, such as `batch:Pool`."""
    inputs: Json
    outputs: Json
    created: float
    is_outside: bool = False
    """An outside resource was not created in the sandbox. A config names it, and so it is taken to exist."""

    @property
    def name(self) -> str:
        return str(self.outputs["name"])

    @property
    def region(self) -> str:
        return region_name(self.inputs.get("location") or "")


def is_within(resource_id: str, scope: str) -> bool:
    """Says whether a resource is the scope itself, or lies inside it. Azure compares ids without regard to case."""
    return f"{resource_id.lower()}/".startswith(f"{scope.lower()}/")


def timestamp(seconds: float | None = None) -> str:
    """Writes a time, or else the present, with seven decimals as Azure does."""
    if seconds is None:
        seconds = time.time()
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f0Z")


class World:
    """The state that every part of the server shares."""

    def __init__(self, directory: Path, secret: str, bubblewrap: str | None) -> None:
        self.directory = directory
        self.secret = secret
        """Callers show this to sign in or to control the sandbox. Storage's signatures are derived from it too."""
        self.bubblewrap = bubblewrap
        """The program that isolates the nodes from the host. With None, they are not isolated."""
        self.address = ""
        """The server sets its host and port here as soon as it listens."""
        self.resources: dict[str, Resource] = {}
        """Every resource, by its id in lower case."""
        self.own_nodes: dict[str, Callable[[], Counter[str]]] = {}
        """For each account in user-subscription mode, by its id, this has a function that counts its nodes' cores by
        quota. In that mode the nodes are the subscription's own VMs, and so use up Compute's quotas."""
        self.notices: set[str] = set()
        self.images = ImageCatalogue()
        self.image_links = directory / "image-links"
        """The nodes' `apptainer pull` finds images through the links in this folder."""
        self.image_links.mkdir(exist_ok=True)
        self._journal = (directory / "journal.jsonl").open("a", buffering=1, encoding="utf-8")
        self.set_faults(Faults())

    def notice(self, text: str) -> None:
        """Keeps a sentence about something that was only pretended, which the user is shown after the deploy."""
        self.notices.add(text)

    def record(self, kind: str, **details: Any) -> None:
        """Adds an event to the journal, from which tests learn what happened and in which order."""
        self._journal.write(json.dumps({"time": time.time(), "kind": kind, **details}) + "\n")

    def storage_directory(self, account: str, *names: str) -> Path:
        return self.directory.joinpath("storage", account, *names)

    def set_faults(self, faults: Faults) -> None:
        """Replaces the fault script. Its counted faults and its random choices start afresh."""
        self.faults = faults
        self.dice = random.Random(faults.requests.seed)
        self._faults_used: Counter[tuple[str | None, str]] = Counter()
        """How many faults have been used up, by the script's glob of pool ids and the kind of fault."""

    def reading(self, question: Question) -> str:
        """Returns the answer that the sandbox acts out to an open question about Azure.

        That is the one which the fault script chooses, or else the question's default.
        """
        return self.faults.readings.get(question.name, question.default_reading)

    def is_scripted_as_missing(self, resource_id: str) -> bool:
        return any(fnmatch.fnmatch(resource_id.lower(), glob.lower()) for glob in self.faults.missing_resources)

    def pool_faults(self, pool_id: str) -> PoolFaults:
        glob = self._glob_of_pool(pool_id)
        return PoolFaults() if glob is None else self.faults.pools[glob]

    def _glob_of_pool(self, pool_id: str) -> str | None:
        for glob in self.faults.pools:
            if fnmatch.fnmatch(pool_id, glob):
                return glob
        return None

    def take_fault(self, pool_id: str, kind: Literal["failed_start_tasks", "unusable_nodes", "evicted_nodes"]) -> bool:
        """Uses up one of a pool's counted faults, if one is left. All pools that match a glob share its counts."""
        key = (self._glob_of_pool(pool_id), kind)
        if self._faults_used[key] >= getattr(self.pool_faults(pool_id), kind):
            return False
        self._faults_used[key] += 1
        return True

    def take_resize_error(self, pool_id: str) -> str | None:
        """Uses up the next of a pool's scripted resize errors, and returns its code."""
        key = (self._glob_of_pool(pool_id), "resize_errors")
        codes = self.pool_faults(pool_id).resize_errors
        position = self._faults_used[key]
        if position >= len(codes):
            return None
        self._faults_used[key] += 1
        return codes[position]

    def find(self, resource_id: str) -> Resource | None:
        return self.resources.get(resource_id.lower())

    def of_type(self, token: str) -> list[Resource]:
        return [resource for resource in self.resources.values() if resource.token == token]

    def storage_account(self, name: str) -> Resource | None:
        for account in self.of_type("storage:StorageAccount"):
            if account.name == name:
                return account
        return None

    def id_of(self, collection: str, name: str) -> str:
        """Returns the id of the resource with this name, or an empty text if none is known.

        A request's host name gives only the name of a vault, registry or storage account. `collection` is the part of
        the id before the name, such as `vaults`. The id of an outside resource is also looked for in the scopes of role
        assignments, which may be the only place that has it.
        """
        scopes = [assignment.inputs["scope"] for assignment in self.of_type("authorization:RoleAssignment")]
        pattern = re.compile(f".*/{collection}/{re.escape(name)}(?=/|$)", re.IGNORECASE)
        for known_id in [*self.resources, *scopes]:
            match = pattern.match(known_id)
            if match:
                return match[0]
        return ""

    def has_container(self, account_name: str, container: str) -> bool:
        return self._storage_account_has(account_name, f"blobServices/default/containers/{container}")

    def has_share(self, account_name: str, share: str) -> bool:
        return self._storage_account_has(account_name, f"fileServices/default/shares/{share}")

    def _storage_account_has(self, account_name: str, child_path: str) -> bool:
        """Tells whether a storage account has a container or a share.

        An outside storage account is taken to have every container and share.
        """
        account = self.storage_account(account_name)
        return account is None or self.find(f"{account.id}/{child_path}") is not None

    def has_private_endpoint(self, target_id: str, group_id: str) -> bool:
        """Tells whether nodes can reach a resource through a private endpoint.

        `group_id` is Azure's name for the service of that resource which the endpoint leads to, such as `blob`.
        An endpoint counts only once it has a DNS zone group, since without its records no node would use it.
        """
        for zone_group in self.of_type("network:PrivateDnsZoneGroup"):
            endpoint_id = zone_group.id.rpartition("/privateDnsZoneGroups/")[0]
            (connection,) = self.resources[endpoint_id.lower()].inputs["privateLinkServiceConnections"]
            if connection["privateLinkServiceId"] == target_id and group_id in connection["groupIds"]:
                return True
        return False
