"""Keeps a pool from being deleted while it has work."""

import uuid
from typing import NotRequired

import pulumi
from pulumi import dynamic

from batchyard.dataplane.pools.drain import Drain
from batchyard.dataplane.pools.pool_state import observe
from batchyard.dataplane.pools.scale import Scale
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.policy import is_made_again, policy_input, todays_policy
from batchyard.dynamic.properties import OnPoolProps, changed, is_another_account
from batchyard.dynamic.provider import Provider, gone
from batchyard.plan.wire import Body
from batchyard.spec.rollout import RolloutSpec


class PoolDrainProps(OnPoolProps):
    poolResourceId: str
    reusedAt: NotRequired[Body]
    """This is a size and not a time: the `scaleSettings` of a pool with a fixed id. Other pools have none."""


class PoolDrain(dynamic.Resource, module="batchyard", name="PoolDrain"):
    """A resource that drains its pool when it is deleted. It depends on the pool, so Pulumi deletes it first."""

    @property
    def token(self) -> pulumi.Output[str]:
        """Returns a token that is new for each pool that is made, even under the same id."""
        return self.id

    def __init__(
        self,
        name: str,
        *,
        account: AccountAccess,
        pool: str,
        pool_id: pulumi.Input[str],
        pool_resource_id: pulumi.Input[str],
        rollout: RolloutSpec,
        reused_at: Body | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the drain, which does its work when it is deleted.

        :param reused_at: The `scaleSettings` of a pool with a fixed id. If a pool of that id takes its place, queued
            tasks stay for the new pool, and a drain that fails restores this size.
        """
        inputs = {
            "account": account.as_input(),
            "pool": pool,
            "poolId": pool_id,
            "poolResourceId": pool_resource_id,
            "reusedAt": reused_at,
            "drain": policy_input(rollout),
        }
        opts = with_provider(opts, account)
        super().__init__(_DrainProvider(), name, inputs, opts)


class _DrainProvider(Provider, kind="poolDrain"):
    def diff(self, _id: str, olds: PoolDrainProps, news: PoolDrainProps) -> dynamic.DiffResult:
        if is_another_account(olds, news) or changed(olds, news, ["poolResourceId"]):
            # The old pool is drained before anything takes its place, since the new one may need its id.
            return dynamic.DiffResult(changes=True, replaces=["poolResourceId"], delete_before_replace=True)
        return dynamic.DiffResult(changes=bool(changed(olds, news, ["account", "pool", "reusedAt", "drain"])))

    def create(self, props: PoolDrainProps) -> dynamic.CreateResult:
        return dynamic.CreateResult(str(uuid.uuid4()), dict(props))

    def update(self, _id: str, _olds: PoolDrainProps, news: PoolDrainProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(dict(news))

    def read(self, id_: str, props: PoolDrainProps) -> dynamic.ReadResult:
        pool = observe(self.batch(props, to_read=True), props["poolId"])
        return dynamic.ReadResult(id_, dict(props)) if pool else gone()

    def delete(self, _id: str, props: PoolDrainProps) -> None:
        drain = Drain(self.batch(props), props["pool"], props["poolId"], todays_policy(props))
        if props.get("reusedAt") and is_made_again(props):
            # A new pool is about to take this id, so queued tasks can stay for it, and no job is stranded.
            if drain.policy.finishes_jobs:
                drain.until_jobs_have_run()
            drain.until_empty(Scale.read(props["reusedAt"]))
        else:
            retire(drain)


def retire(drain: Drain) -> None:
    """Waits until the pool can be deleted, and warns of the jobs and schedules that still name it."""
    drain.until_unused()
    stranded = drain.stranded()
    if stranded:
        pulumi.log.warn(
            f"The pool {drain.pool_id} is being deleted, and is still named by {', '.join(stranded)}. Tasks there "
            "will never run. Submit them to the pool's successor, or give the pool a `poolId`, which outlasts a roll."
        )
