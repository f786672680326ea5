"""Refuses a change that a pool's hash cannot see."""

from collections.abc import Mapping

import pulumi
from pulumi import dynamic

from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.policy import announce_policy, policy_input
from batchyard.dynamic.provider import Props, Provider, changed, is_another_account, is_known
from batchyard.errors import BatchyardError
from batchyard.spec.pool import RolloutSpec


class PoolGuard(dynamic.Resource, module="batchyard", name="PoolGuard"):
    """Stands before a pool, and holds the secrets and ids that its nodes were made with.

    They are not in the hash, and Batch would not pass a new value on to nodes that exist.
    """

    def __init__(
        self,
        name: str,
        *,
        account: AccountAccess,
        pool: str,
        values: Mapping[str, pulumi.Input[str]],
        rollout: RolloutSpec,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        inputs = {"account": account.as_input(), "pool": pool, "values": dict(values), "drain": policy_input(rollout)}
        super().__init__(_GuardProvider(), name, inputs, with_provider(opts))


class _GuardProvider(Provider, kind="poolGuard"):
    def check(self, _olds: Props, news: Props) -> dynamic.CheckResult:
        announce_policy(news)
        return dynamic.CheckResult(news, [])

    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        if is_another_account(olds, news):
            return dynamic.DiffResult(changes=True, replaces=["account"], delete_before_replace=True)
        values = news["values"] if isinstance(news["values"], dict) else {}
        known = [key for key in values if key in olds["values"] and is_known(values[key])]
        if differing := changed(olds["values"], values, known):
            raise BatchyardError(
                f"The nodes of the pool {news['pool']} were made with another value of {', '.join(differing)}, and "
                f"would not get the new one. Raise pools.{news['pool']}.rollout.revision to roll the pool."
            )
        return dynamic.DiffResult(changes=olds["values"].keys() != values.keys() and bool(values))

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["pool"], props)

    def update(self, _id: str, _olds: Props, news: Props) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(news)
