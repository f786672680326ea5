"""Finds out who has the id that a new pool is about to get."""

from dataclasses import dataclass
from typing import TypedDict

from batchyard.api_versions import BATCH_MANAGEMENT
from batchyard.dataplane.transport.client import metadata_of, path
from batchyard.dynamic.lookup import look_up
from batchyard.dynamic.properties import is_known
from batchyard.dynamic.provider import Provider
from batchyard.errors import BatchyardError
from batchyard.plan.pool.renames import id_is_held
from batchyard.plan.wire import OWNER_KEY, POOL_KEY


class PlaceProps(TypedDict):
    """These properties say where to look for a pool, and which pools there are the stack's own."""

    accountId: str
    location: str
    owner: str
    """The stack's name, as the metadata of its pools has it."""


class ClaimProps(PlaceProps):
    """These properties describe a pool that a preview may be about to create."""

    pool: str
    """The pool's name in the config."""
    poolId: str
    isFixed: bool
    """Whether the config gives the id, as `poolId`."""
    hash: str
    """The hash of the pool's settings. A pool with a fixed id has it in brackets at the end of its display name."""
    resourceId: str
    """The pool's Azure resource id, which is unknown if the preview creates or replaces the pool."""


@dataclass(frozen=True)
class Holder:
    """The pool that has an id which another pool is about to get."""

    name: str | None
    """What this stack calls the pool, or None if it is not this stack's."""
    display_name: str


def holder_of(provider: Provider, place: PlaceProps, pool_id: str) -> Holder | None:
    """Returns who has a pool's id, or None if the id is free or that cannot be found out."""
    if not is_known(place["accountId"]):
        return None
    pool = look_up(provider, place["location"], place["accountId"] + path("pools", pool_id), BATCH_MANAGEMENT).resource
    if pool is None:
        return None
    marks = metadata_of(pool["properties"])
    name = marks.get(POOL_KEY) if marks.get(OWNER_KEY) == place["owner"] else None
    return Holder(name, pool["properties"].get("displayName") or "")


def held_outside(name: str, pool_id: str) -> str:
    """Returns the error message for an id that belongs to a pool from outside the stack."""
    return (
        f"The pool {name} would get the id {pool_id}, but the account has a pool with that id which this stack did "
        f"not make. Give {name} another name, or another poolId."
    )


def require_free_id(provider: Provider, claim: ClaimProps) -> None:
    """Raises if a pool in Azure has the id of one that a preview is about to create, and will not make way for it."""
    name = claim["pool"]
    pool_id = claim["poolId"]
    holder = holder_of(provider, claim, pool_id)
    if holder is None:
        return
    if claim["isFixed"]:
        # The stack's NameGuard refuses a fixed id that another pool holds. If this pool holds it with another hash, the
        # deploy replaces that one. With the same hash, it is the very pool to be made, which a killed deploy has left.
        if holder.name == name and holder.display_name.endswith(f"[{claim['hash']}]"):
            raise _left_over(pool_id)
        return
    if holder.name is None:
        raise BatchyardError(held_outside(name, pool_id))
    if holder.name != name:
        # Another of the stack's pools has the id. `is_leaving` selects the advice for a pool that is being renamed.
        raise BatchyardError(id_is_held(name, pool_id, holder.name, is_leaving=True))
    raise _left_over(pool_id)


def _left_over(pool_id: str) -> BatchyardError:
    return BatchyardError(
        f"The pool {pool_id} exists, but the stack's state lacks it, as happens when a deploy is killed. "
        "Run `batchyard recover`, and then `pulumi up`."
    )
