"""Gives the resources that are being deleted the drain policy of today's config.

Pulumi deletes a retired resource with the inputs that it last had, so a longer `drainTimeout` would not reach the very
drain that it was raised for. But one host process serves the whole run, and it checks a pool's new resources before it
deletes the old ones. So each `PoolGuard` announces its policy here when it is checked.

Two more facts reach other resources in the same way: which pool ids today's config has, and which pools roll.
"""

from datetime import timedelta
from typing import NotRequired

from batchyard.dataplane.transport.waiting import DrainPolicy
from batchyard.dynamic.properties import DrainProps, InAccountProps, OnPoolProps, is_known
from batchyard.spec.rollout import RolloutSpec

# Pools of different accounts can have the same name and id, so each key begins with the account's id.
_todays_policies: dict[tuple[str, str], DrainProps] = {}
"""Each drain policy, by account and pool name."""
_todays_ids: set[tuple[str, str]] = set()
"""The account and the id, in lower case, of each pool in today's config."""
_rolling: set[tuple[str, str]] = set()
"""The account and the name of each pool that rolls in this run."""


class AnnouncedProps(OnPoolProps):
    """The properties of a `PoolGuard` that `announce_policy` reads."""

    previousName: NotRequired[str]
    keptId: NotRequired[str]
    """The id that the pool really has, if it was renamed and today's config would give it another."""


def policy_input(rollout: RolloutSpec) -> DrainProps:
    """Returns a pool's drain policy as the input of a resource."""
    policy: DrainProps = {"timeoutSeconds": rollout.drain_timeout.total_seconds(), "onTimeout": rollout.on_timeout}
    # The default is stored as a missing key.
    if rollout.jobs == "finish":
        policy["jobs"] = "finish"
    return policy


def announce_policy(olds: AnnouncedProps, news: AnnouncedProps) -> None:
    """Notes a guard's drain policy, and the id of its pool. `olds` is empty for a new guard.

    The policy is also noted under the previous name and account, since the pool that is being retired may have those.
    """
    accounts = {_account_of(props) for props in (olds, news) if props}
    names = [name for name in (news["pool"], news.get("previousName")) if name]
    for account in accounts:
        for name in names:
            _todays_policies[account, name] = news["drain"]
    for pool_id in (news["poolId"], news.get("keptId")):
        if pool_id:
            _todays_ids.add((_account_of(news), pool_id.lower()))


def announce_roll(props: OnPoolProps) -> None:
    """Notes that a pool rolls. Its jobs cannot tell, since a pool with a fixed id keeps that."""
    _rolling.add((_account_of(props), props["pool"]))


def is_rolling(props: OnPoolProps) -> bool:
    return (_account_of(props), props["pool"]) in _rolling


def is_made_again(props: OnPoolProps) -> bool:
    """Says whether any pool of today's config has the id of this resource's pool. Batch compares ids without case."""
    return (_account_of(props), props["poolId"].lower()) in _todays_ids


def todays_policy(props: OnPoolProps) -> DrainPolicy:
    """Returns the drain policy that today's config gives a pool.

    For a pool that has left the config, and in a destroy, nothing is announced and the stored policy holds.
    """
    policy = _todays_policies.get((_account_of(props), props["pool"]), props["drain"])
    return DrainPolicy(
        timedelta(seconds=policy["timeoutSeconds"]),
        requeue=policy["onTimeout"] == "requeue",
        finishes_jobs=policy.get("jobs") == "finish",
    )


def _account_of(props: InAccountProps) -> str:
    """Returns the account's id, which is empty in the preview of an account that does not exist yet."""
    account = props["account"]
    if not isinstance(account, dict) or not is_known(account["id"]):
        return ""
    return account["id"].lower()
