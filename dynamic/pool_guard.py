"""Refuses a change that would not reach a pool's nodes, and removes a pool that a killed deploy left behind."""

from collections.abc import Mapping, Sequence
from typing import NotRequired

import pulumi
from pulumi import dynamic

from batchyard.dataplane.pools.addresses import require_free_addresses
from batchyard.dataplane.pools.drain import Drain
from batchyard.dataplane.transport.client import metadata_of, path
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.policy import AnnouncedProps, announce_policy, is_made_again, policy_input, todays_policy
from batchyard.dynamic.pool_drain import retire
from batchyard.dynamic.properties import changed, is_another_account, is_known
from batchyard.dynamic.provider import IN_ANOTHER_ACCOUNT, Provider
from batchyard.errors import BatchyardError
from batchyard.plan.late import SHARE_KEYS, Late
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.wire import OWNER_KEY, Body
from batchyard.spec.rollout import RolloutSpec


class PoolGuardProps(AnnouncedProps):
    """The properties of a `PoolGuard`, whose constructor explains each."""

    values: dict[str, str]
    live: str
    description: str
    generation: NotRequired[str]
    owner: NotRequired[str]
    addresses: NotRequired[list[str]]


class PoolGuard(dynamic.Resource, module="batchyard", name="PoolGuard"):
    """A resource that holds the secrets and ids that a pool's nodes were made with, and refuses a change to one.

    Those values are not in the pool's hash, so a change would not roll the pool. Nor would Batch pass a new value on to
    the nodes that exist.
    """

    def __init__(
        self,
        name: str,
        *,
        account: AccountAccess,
        pool: str,
        pool_id: str,
        values: Mapping[str, pulumi.Input[str]],
        live: str,
        rollout: RolloutSpec,
        description: str = "",
        generation: str = "",
        owner: str = "",
        previous_name: str | None = None,
        addresses: Sequence[str] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the guard of one pool.

        :param pool: The pool's name in the config.
        :param values: The secrets and ids that are known only at deploy time, by their placeholders in the plan.
        :param live: A hash of the pool's inputs that change in place. A new one updates the guard's state and nothing
            else. It stays because the properties of a dynamic resource, which users' states hold, never change.
        :param description: A `PoolDescription`, which `batchyard report` reads from a preview.
        :param generation: The pool's hash. It becomes the guard's id, by which `delete` recognises the pool.
        :param owner: The mark of this stack's pools.
        :param addresses: The ids of the pool's own public addresses. A new pool is refused if another has one.
        """
        inputs = {
            "account": account.as_input(),
            "pool": pool,
            "poolId": pool_id,
            "values": dict(values),
            "live": live,
            "description": description,
            "generation": generation,
            "owner": owner,
            "drain": policy_input(rollout),
        }
        if previous_name:
            inputs["previousName"] = previous_name
        if addresses:
            inputs["addresses"] = list(addresses)
        super().__init__(_GuardProvider(), name, inputs, with_provider(opts, account))


class _GuardProvider(Provider, kind="poolGuard"):
    def check(self, olds: PoolGuardProps, news: PoolGuardProps) -> dynamic.CheckResult:
        kept_id = _kept_id(olds, news)
        if kept_id:
            news = {**news, "keptId": kept_id}
        # A guard without old inputs belongs to a new pool. An account that does not exist yet has no URL to ask.
        if not olds and "addresses" in news and is_known(news["account"]["url"]):
            require_free_addresses(self.batch(news), news["pool"], news["poolId"], news["addresses"])
        # This deploy's deletes run later in the same process, and learn today's drain policy and pool ids from this.
        announce_policy(olds, news)
        return dynamic.CheckResult(dict(news), [])

    def diff(self, _id: str, olds: PoolGuardProps, news: PoolGuardProps) -> dynamic.DiffResult:
        if is_another_account(olds, news):
            return IN_ANOTHER_ACCOUNT
        # In a preview, the whole map can be one unknown value.
        values = news["values"] if isinstance(news["values"], dict) else {}
        comparable = [key for key in values if key in olds["values"] and is_known(values[key])]
        differing = [key for key in comparable if not _is_same_value(key, olds["values"][key], values[key])]
        _refuse_regenerated_key(news["pool"], differing)
        if differing:
            raise BatchyardError(
                f"The nodes of the pool {news['pool']} were made with another value of {', '.join(differing)}, and "
                f"would not get the new one. Raise pools.{news['pool']}.rollout.revision to roll the pool."
            )
        has_new_values = any(key not in olds["values"] for key in values)
        # The description includes `rollout`, so a new drain policy is stored too, though `drain` is not compared.
        differs = bool(changed(olds, news, ["pool", "live", "poolId", "description"]))
        return dynamic.DiffResult(changes=differs or has_new_values)

    def create(self, props: PoolGuardProps) -> dynamic.CreateResult:
        return dynamic.CreateResult(props.get("generation") or props["pool"], dict(props))

    def update(self, _id: str, _olds: PoolGuardProps, news: PoolGuardProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(dict(news))

    def delete(self, id_: str, props: PoolGuardProps) -> None:
        """Drains and deletes the guard's pool, if it is still there.

        Pulumi has deleted the pool by now, unless a deploy was killed before it could record that pool.
        """
        # Without an owner, the pool cannot be proved to be ours. If today's config has its id, it is in service.
        if not props.get("owner") or is_made_again(props):
            return
        batch = self.batch(props)
        pool = batch.find(path("pools", props["poolId"]), "id,displayName,metadata")
        if pool and _was_made_under(pool, id_, props["owner"]):
            drain = Drain(batch, props["pool"], pool["id"], todays_policy(props))
            retire(drain)
            drain.delete_pool()


def _is_same_value(key: str, old: str, new: str) -> bool:
    if key == str(Late("identity")):
        # The config may give the identity's id in another letter case than before, which Azure takes for the same id.
        return old.lower() == new.lower()
    return old == new


def _refuse_regenerated_key(pool: str, differing: list[str]) -> None:
    """Raises if the key of the SMB shares is among the values that differ from those that the nodes have."""
    # A storage account has two keys, `key1` and `key2`. `differing` lists values by their placeholders.
    for key, placeholder in SHARE_KEYS.items():
        if str(placeholder) in differing:
            (other_key,) = SHARE_KEYS.keys() - {key}
            raise BatchyardError(
                f"The nodes of the pool {pool} mount an SMB share with the storage account's {key}, which has since "
                f"been regenerated. They lose the share, and new nodes cannot mount it. Set storage.activeKey to "
                f"{other_key}, which rolls every pool that mounts an SMB share."
            )


def _was_made_under(pool: Body, generation: str, owner: str) -> bool:
    """Tells whether a pool is this owner's, and has this hash.

    A generated id ends in the pool's hash. A pool with a fixed id has the hash at the end of its display name.
    """
    has_hash = pool["id"].endswith(f"-{generation}") or pool.get("displayName", "").endswith(f"[{generation}]")
    return has_hash and metadata_of(pool).get(OWNER_KEY) == owner


def _kept_id(olds: PoolGuardProps, news: PoolGuardProps) -> str | None:
    """Returns the id that a renamed pool was made with and keeps, if today's name would give it another.

    A `poolId` in the config does not depend on the pool's name, so such a pool has no id to keep.
    """
    if not olds or _has_fixed_id(olds) or _has_fixed_id(news):
        return None
    first_id = olds.get("keptId") or olds["poolId"]
    return None if first_id == news["poolId"] else first_id


def _has_fixed_id(props: PoolGuardProps) -> bool:
    """Tells whether the pool's config has a `poolId`."""
    description = PoolDescription.read(props.get("description"))
    return description is not None and description.strategy == "poolId"
