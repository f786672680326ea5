"""Refuses a rename, a new id or a repeated role that Azure would refuse, before any pool has changed."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import NotRequired

import pulumi
from pulumi import dynamic

from batchyard.api_versions import IDENTITY_MANAGEMENT
from batchyard.dynamic.account import with_provider
from batchyard.dynamic.lookup import look_up
from batchyard.dynamic.provider import Provider
from batchyard.dynamic.taken_ids import PlaceProps, held_outside, holder_of
from batchyard.errors import BatchyardError
from batchyard.plan.access.twice_held_roles import RoleHolders, twice_held_refusals
from batchyard.plan.pool.renames import (
    NamedPool,
    Pools,
    case_refusals,
    id_is_held,
    pool_refusals,
    predecessor,
    with_earlier_names,
)
from batchyard.spec import StackSpec

_KEEP_ROLE_ASSIGNMENTS = (
    "batchyard:roleAssignments cannot be removed, because the stack would assign each role anew, and Azure refuses a "
    "role that is assigned already. Set it to `stack`, which assigns only those that are missing."
)


class NameGuardProps(PlaceProps):
    pools: str
    """The fields of each `NamedPool` by its name, as JSON."""
    applications: list[str]
    """The name of each application, and for each also an entry `NAME.version VERSION`."""
    users: list[str]
    roleAssignments: NotRequired[str]
    """The config key of that name. Once it is set, the roles are resources of another type, so it must stay set."""
    roleHolders: NotRequired[str]
    """The `RoleHolders`, as text."""


class NameGuard(dynamic.Resource, module="batchyard", name="NameGuard"):
    """A resource that holds the names of the last deploy, and every name that each pool has had.

    Pools must depend on it, so that none of them changes in a deploy that it refuses.
    """

    def __init__(
        self,
        name: str,
        spec: StackSpec,
        *,
        account_id: pulumi.Input[str],
        location: str,
        owner: str,
        deployer: str | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the guard. `deployer` is the object id of the stack's first deployer, if that is known."""
        pools = {key: NamedPool(pool.previous_name, pool.pool_id) for key, pool in spec.pools.items()}
        # Neither an application's name nor its version may change by letter case alone, since both are in the name of
        # its package in Azure. So the versions go through the same comparison, worded as a refusal is to show them.
        versions = [f"{key.lower()}.version {application.version}" for key, application in spec.applications.items()]
        inputs = {
            "pools": _as_text(pools),
            "applications": sorted([*spec.applications, *versions]),
            "users": sorted(spec.users),
            "accountId": account_id,
            "location": location,
            "owner": owner,
            "roleAssignments": spec.role_assignments,
            "roleHolders": RoleHolders.of(spec, deployer).as_text(),
        }
        super().__init__(_NameProvider(), name, inputs, with_provider(opts))


class _NameProvider(Provider, kind="nameGuard"):
    """The provider of `NameGuard`.

    It compares in `check` and not in `diff`, so that the guard never shows as a change in a preview. `check` gets the
    last inputs, which Pulumi saves even when `diff` reports no change.
    """

    def check(self, olds: NameGuardProps, news: NameGuardProps) -> dynamic.CheckResult:
        old = _from_text(olds.get("pools", "{}"))
        new = with_earlier_names(old, _from_text(news["pools"]))
        refusals = list(pool_refusals(old, new))
        refusals += case_refusals("applications", olds.get("applications", []), news["applications"])
        refusals += case_refusals("users", olds.get("users", []), news["users"])
        if olds.get("roleAssignments") and not news.get("roleAssignments"):
            refusals.append(_KEEP_ROLE_ASSIGNMENTS)
        refusals += self._roles_held_twice(olds, news)
        if not refusals:
            # The ids that the pools had in another account say nothing about this one, so there every id is looked up.
            in_this_account = old if olds.get("accountId") == news["accountId"] else {}
            refusals = list(self._taken_ids(in_this_account, new, news))
        if refusals:
            raise BatchyardError("\n".join(refusals))
        # The pools are saved with their earlier names, which is how the next deploy learns of those.
        return dynamic.CheckResult({**news, "pools": _as_text(new)}, [])

    def diff(self, _id: str, _olds: NameGuardProps, _news: NameGuardProps) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=False)

    def create(self, props: NameGuardProps) -> dynamic.CreateResult:
        return dynamic.CreateResult("names", dict(props))

    def _roles_held_twice(self, olds: NameGuardProps, news: NameGuardProps) -> Iterator[str]:
        @functools.cache
        def object_id_of(identity_id: str) -> str | None:
            identity = look_up(self, news["location"], identity_id, IDENTITY_MANAGEMENT).resource
            return identity["properties"]["principalId"] if identity else None

        return twice_held_refusals(_role_holders(olds), _role_holders(news), object_id_of)

    def _taken_ids(self, old: Pools, new: Pools, place: PlaceProps) -> Iterator[str]:
        """Yields a refusal for each new `poolId` that a pool in Azure already has.

        Azure is asked because the guard knows neither other people's pools, nor those in a state of release 1.
        """
        staying_names = set(new)
        for pool in new.values():
            staying_names.update(pool.earlier_names)
        for name, pool in sorted(new.items()):
            old_name = predecessor(name, old, new)
            old_pool = old[old_name] if old_name else None
            if pool.pool_id is None or (old_pool and old_pool.pool_id == pool.pool_id):
                continue
            holder = holder_of(self, place, pool.pool_id)
            if holder is None:
                continue
            if holder.name is None:
                yield held_outside(name, pool.pool_id)
            elif holder.name not in (name, *pool.earlier_names):
                yield id_is_held(name, pool.pool_id, holder.name, is_leaving=holder.name not in staying_names)
            # From here on, the pool that has the id is this very pool, which is fine unless the id was generated.
            elif old_pool and old_pool.pool_id is None and _looks_generated(pool.pool_id):
                yield (
                    f"{pool.pool_id} is the generated id that the pool {name} has now, and fixing an id makes a new "
                    "pool. Choose another poolId."
                )


def _role_holders(props: NameGuardProps) -> RoleHolders:
    # The key is missing before the first deploy, and from a state that was saved before the guard had it.
    if "roleHolders" not in props:
        return RoleHolders()
    return RoleHolders.from_text(props["roleHolders"])


def _looks_generated(pool_id: str) -> bool:
    """Tells whether the id ends in a hash, like those that batchyard makes, such as `cpu-15cbd0e8`."""
    return re.search("-[0-9a-f]{8}$", pool_id.lower()) is not None


def _as_text(pools: Pools) -> str:
    return json.dumps({name: asdict(pool) for name, pool in pools.items()}, sort_keys=True)


def _from_text(text: str) -> dict[str, NamedPool]:
    return {name: NamedPool(**fields) for name, fields in json.loads(text).items()}
