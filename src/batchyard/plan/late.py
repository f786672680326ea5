"""Stand-ins for values that a plan cannot know: ids that Azure assigns, and secrets.

A plan is hashed with its stand-ins, and a component then replaces them with Pulumi outputs by calling `fill`. So a hash
is known in the first preview, and no secret's value reaches one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from batchyard.spec.secret_refs import SecretRef

# Each kind says what a `Late` stands for. Where there are several of a kind, its `name` says which.
Kind = Literal[
    "secret",  # The value of the named secret of the config.
    "subnet",  # The id of the named subnet.
    "identity",  # The id of the pool's managed identity.
    "identityClientId",  # Its client id.
    "nodeReader",  # The id of the identity as which nodes download application packages.
    "account",  # The id of the Batch account.
    "storage",  # The id of the storage account that the config's `storage` declares.
    "storageAccount",  # Its name.
    "storageUrl",  # The URL of its blob service.
    "container",  # The id of the named container in it.
    "containerUrl",  # That container's URL.
    "shareAccount",  # The name of the account that holds the shares of the named protocol.
    "shareKey",  # The first key of the account that holds the SMB shares.
    "secondShareKey",  # Its second key.
    "certificate",  # The id of the named certificate's secret in Key Vault.
    "certificateUrl",  # That secret's URL.
    "application",  # The id of the named application.
    "files",  # The id of the container to which local files are uploaded.
    "filesUrl",  # That container's URL.
    "autoStorage",  # The id of the account's auto-storage, which holds that container.
    "vault",  # The id of the named vault.
    "slurmSecret",  # The id, and not the value, of the named secret in Slurm's vault.
    "subscription",  # The id of the subscription.
]


@dataclass(frozen=True, order=True)
class Late:
    """This stands for one value, such as the id of the subnet `nodes` in `Late("subnet", "nodes")`."""

    kind: Kind
    name: str = ""

    def __str__(self) -> str:
        """Returns the text that a hash sees in place of the value. Its form must never change."""
        return f"{self.kind}:{self.name}"

    @property
    def is_secret(self) -> bool:
        return self.kind in ("secret", "shareKey", "secondShareKey")


SHARE_KEYS = {"key1": Late("shareKey"), "key2": Late("secondShareKey")}
"""These stand for the two keys of the account that holds the SMB shares, by Azure's names for them.

Each key has its own stand-in, so a pool that switches to the other key gets another hash, and rolls.
"""


class Joined:
    """This stands for a text of which only some parts are known, such as a URL with an account's name in it."""

    def __init__(self, *parts: str | Late) -> None:
        self.parts = parts

    def __str__(self) -> str:
        return "".join(f"<{part}>" if isinstance(part, Late) else part for part in self.parts)

    __repr__ = __str__


def with_stand_ins(value: Any) -> Any:
    """Returns a copy of a config value, with a stand-in for each `{secret: name}` in it."""
    if isinstance(value, dict):
        return {key: with_stand_ins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_stand_ins(item) for item in value]
    if isinstance(value, SecretRef):
        return Late("secret", value.secret)
    return value


def with_parts(body: Any, replacements: Mapping[str, Any]) -> Any:
    """Returns a copy of `body`, in which each text part of a `Joined` that `replacements` has as a key is replaced.

    This corrects a part after the plan has been hashed. For example, a plan puts a start task's files in a folder that
    is named after the pool, but a renamed pool's files are still in the old one. A replacement may be a Pulumi output,
    which `fill` later passes to `join` as it is.
    """

    def replace_part(part: str | Late) -> Any:
        return replacements.get(part, part) if isinstance(part, str) else part

    return fill(body, resolve=lambda late: late, join=lambda *parts: Joined(*map(replace_part, parts)))


def fill(body: Any, resolve: Callable[[Late], Any], join: Callable[..., Any]) -> Any:
    """Returns a copy of `body`, in which `resolve` has replaced each `Late`, and `join` the parts of each `Joined`."""
    if isinstance(body, Late):
        return resolve(body)
    if isinstance(body, Joined):
        return join(*fill(list(body.parts), resolve, join))
    if isinstance(body, dict):
        return {key: fill(value, resolve, join) for key, value in body.items()}
    if isinstance(body, list):
        return [fill(value, resolve, join) for value in body]
    return body


def stand_ins(body: Any) -> list[Late]:
    """Lists the distinct stand-ins in `body`."""
    seen: set[Late] = set()
    # `fill` serves only to visit each stand-in, so its copy is dropped.
    fill(body, resolve=seen.add, join=lambda *_: None)
    return sorted(seen)
