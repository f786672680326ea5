"""All that an import has found in its files, or in a live account."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from batchyard.importers.pools.redaction import redact
from batchyard.importers.pools.source import Node
from batchyard.importers.report import KeyOutcome
from batchyard.plan.wire import OWNER_KEY
from batchyard.spec.resource_ids import name_of
from batchyard.spec.values import FILL_IN

STORAGE_ACCOUNTS = "Microsoft.Storage/storageAccounts"
REGISTRIES = "Microsoft.ContainerRegistry/registries"
POOL_URL = re.compile(r"(?i)https://(?P<account>[a-z0-9]+)\.(?P<region>[a-z0-9]+)\.batch\.")

_ACCOUNT_ID = re.compile(
    r"(?i)/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Batch/batchAccounts/[^/]+"
)


@dataclass(frozen=True)
class Definition:
    """The definition of one pool or account."""

    root: Node
    """The definition as a tree. Whatever form the file had, it has the shape that Batch's data plane uses."""
    properties: list[Node]
    """The leaves that the tree had when it was read, in the order of the file. The report says what became of each."""

    @property
    def account_id(self) -> str | None:
        """Returns the id of the account, or of the pool's account, if the definition gives it."""
        match = _ACCOUNT_ID.match(self.root["id"].text)
        return match[0] if match else None

    @property
    def account_name(self) -> str:
        """Returns the account's name, which the data plane and Terraform give even where they give no id."""
        url = POOL_URL.match(self.root["url"].text)
        name = url["account"] if url else self.root["account_name"].text
        return name_of(self.account_id or name).lower()

    @property
    def pool_id(self) -> str:
        """Returns the pool's id in Batch, without any account's name or resource path that comes before it."""
        return self.root.either("name", "id").text.rpartition("/")[2]

    @property
    def owner(self) -> str | None:
        """Returns `organisation/project/stack`, if it is a batchyard stack that made the pool."""
        for name, value, _ in self.root["metadata"].pairs():
            if name == OWNER_KEY:
                return value.text
        return None


@dataclass
class Inventory:
    """The pools to convert, with what is known of the resources around them."""

    pools: list[Definition] = field(default_factory=list)
    accounts: list[Definition] = field(default_factory=list)
    resource_ids: list[str] = field(default_factory=list)
    """The ids of storage accounts and registries. The config needs them, and a pool gives only their names."""
    next_pages: list[Node] = field(default_factory=list)
    """Each of these links shows that a file holds only a part of a list."""

    def add_pool(self, root: Node) -> None:
        """Adds a pool, and lists its values in the file's order. The caller may reshape the tree afterwards."""
        self.pools.append(Definition(root, list(root.leaves())))

    def add_account(self, root: Node) -> None:
        self.accounts.append(Definition(root, list(root.leaves())))

    def remove_credentials(self) -> None:
        redact([definition.root for definition in (*self.accounts, *self.pools)])

    def id_of(self, resource_type: str, name: str) -> str:
        """Returns a resource's id, with the placeholder `FILL_IN` for each part that is not known."""
        ending = f"/providers/{resource_type}/{name}"
        for resource_id in self.resource_ids:
            if resource_id.lower().endswith(ending.lower()):
                return resource_id
        return f"/subscriptions/{FILL_IN}/resourceGroups/{FILL_IN}{ending}"

    def account_of(self, account_id: str | None) -> Definition | None:
        """Returns the definition of the account whose id ends in the same name as this one, if the files have it.

        Given no id, it returns the account only if the files have exactly one.
        """
        if account_id is None:
            return self.accounts[0] if len(self.accounts) == 1 else None
        wanted = name_of(account_id).lower()
        return next((each for each in self.accounts if name_of(each.account_id or "").lower() == wanted), None)

    def outcomes(self) -> Iterator[KeyOutcome]:
        """Yields what became of each property, for the report. It is called once the conversion has finished."""
        for definition in (*self.accounts, *self.pools):
            for leaf in definition.properties:
                # The conversion has given a verdict to every property that is not empty.
                if leaf.verdict:
                    yield KeyOutcome(leaf.file, leaf.path, *leaf.verdict)
