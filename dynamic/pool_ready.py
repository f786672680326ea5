"""Gives a pool its declared size, and succeeds only when its nodes work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pulumi
from pulumi import dynamic

from batchyard.dataplane.jobs.left_trials import delete_left_trials, left_trials
from batchyard.dataplane.pools.commissioning import await_serving_pool, empty_failed_attempts
from batchyard.dataplane.pools.drain import Drain
from batchyard.dataplane.pools.fallback import Fallback
from batchyard.dataplane.pools.formula_watch import is_starved
from batchyard.dataplane.pools.handover import Handover
from batchyard.dataplane.pools.pool_state import observe
from batchyard.dataplane.pools.readiness import ReadinessWait
from batchyard.dataplane.pools.repair_note import RepairNote, lasting_scale, restore_owed_scale
from batchyard.dataplane.pools.rollout import OldPool, Rollout
from batchyard.dataplane.pools.scale import Scale, ensure_scale, formula_drift
from batchyard.dataplane.pools.verdict import Failed, Repair, Tried, Waiting, judge, summary
from batchyard.dataplane.pools.vm_size import SizeChanger
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.deployment import is_deploy, run_inputs, without_run_inputs
from batchyard.dynamic.handovers import announce_handover
from batchyard.dynamic.policy import announce_roll, policy_input, todays_policy
from batchyard.dynamic.pool_ready_preview import foresee_change
from batchyard.dynamic.pool_ready_properties import (
    PoolReadyProps,
    deallocation_option,
    goal_of,
    other_size_of,
    proven_tokens,
    sizes_of,
)
from batchyard.dynamic.properties import (
    changed,
    is_another_account,
    roles_settle_at,
)
from batchyard.dynamic.provider import UPDATE_FAILED, Provider, drifted, saved_on_failure
from batchyard.plan.pool.deployed import with_deployed_scale
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.pace import Pace
from batchyard.plan.pool.probe import probe_task, probes_on_spot
from batchyard.plan.pool.repair_settings import repair_settings
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec

_PROVEN_POOLS_REMEMBERED = 10


class PoolReady(dynamic.Resource, module="batchyard", name="PoolReady"):
    """A resource that sizes a pool, and is complete only when its nodes work.

    It keeps its name through a roll. Whatever takes the pool id from here never sees a pool that does not work.
    """

    @property
    def pool_id(self) -> pulumi.Output[str]:
        output: pulumi.Output[str] = vars(self)["poolId"]
        return output

    @property
    def startup_seconds(self) -> pulumi.Output[float | None]:
        """Returns the time from the pool's creation to its first usable node."""
        output: pulumi.Output[float | None] = vars(self)["startupSeconds"]
        return output

    @property
    def other_size(self) -> pulumi.Output[str | None]:
        """Returns the size that the pool has fallen back to, or None if it has its `vmSize`."""
        output: pulumi.Output[str | None] = vars(self)["otherSize"]
        return output

    @property
    def ready_at(self) -> pulumi.Output[str]:
        """Returns a stamp that changes with every wait, after which the pool may have new nodes."""
        output: pulumi.Output[str] = vars(self)["readyAt"]
        return output

    def __init__(
        self,
        name: str,
        *,
        account: AccountAccess,
        pool_id: pulumi.Input[str],
        token: pulumi.Input[str] = "",
        pool: PoolSpec,
        scale: Body | None = None,
        owner: str = "",
        granted_at: Sequence[pulumi.Input[str]] = (),
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        description: str = "",
        free_cores: pulumi.Input[dict[str, int]] | None = None,
        free_pools: pulumi.Input[int | None] = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the wait for a pool's nodes.

        :param token: The token of the pool's `PoolDrain`. The nodes are waited for again when it changes.
        :param owner: The mark of this stack's jobs.
        :param scale: The pool's `scaleSettings`, which this applies. None if something else sizes the pool.
        :param granted_at: When each role of the pool's identity was assigned.
        :param secrets: Values to mask in what the nodes wrote.
        :param description: A `PoolDescription`, from which a preview says why the pool rolls.
        :param free_cores: The cores that each quota has left with this pool in place. A roll is refused if the old pool
            does not fit in them.
        :param free_pools: How many more pools the account may have. Rolls that need more are refused.
        """
        inputs = {
            "account": account.as_input(),
            "pool": name,
            "poolId": pool_id,
            "token": token,
            "owner": owner,
            "scale": scale,
            "probe": {"task": probe_task(pool), "spot": probes_on_spot(with_deployed_scale(pool) or pool)},
            "strategy": pool.rollout.strategy,
            "pace": Pace.of(pool).stored(),
            "drain": policy_input(pool.rollout),
            **repair_settings(pool),
            "grantedAt": list(granted_at),
            "secrets": dict(secrets or {}),
            "description": description,
            "freeCores": free_cores,
            "freePools": free_pools,
            # These three are outputs. Pulumi gives a dynamic resource only the outputs that are among its inputs.
            "startupSeconds": None,
            "readyAt": None,
            "otherSize": None,
            **run_inputs(),
        }
        opts = with_provider(opts, account)
        super().__init__(_ReadyProvider(), name, inputs, opts)


class _ReadyProvider(Provider, kind="poolReady"):
    def check(self, _olds: PoolReadyProps, news: PoolReadyProps) -> dynamic.CheckResult:
        if news.get("scale"):
            announce_handover(news, news["poolId"], lambda: self._handover(news))
        return dynamic.CheckResult(dict(without_run_inputs(news)), [])

    def _handover(self, props: PoolReadyProps) -> Handover:
        idle_limit = timedelta(seconds=Pace.read(props.get("pace")).release_idle_seconds)
        return Handover(self._readiness_wait(props), props["owner"], idle_limit)

    def diff(self, _id: str, olds: PoolReadyProps, news: PoolReadyProps) -> dynamic.DiffResult:
        foresee_change(self, olds, news)
        if changed(olds, news, ("poolId", "token")):
            announce_roll(news)
        # The other inputs say how a roll is done, so they matter only when there is one. `repair_settings` gives the
        # inputs `readiness` and `fallback`.
        differs = changed(olds, news, ("poolId", "token", "scale", "account", "readiness", "fallback"))
        if differs or olds.get("drift"):
            return dynamic.DiffResult(changes=True)
        # A deploy looks at the pool even when nothing has changed, so that a green one means that the nodes work.
        return dynamic.DiffResult(changes=is_deploy() and self._needs_repair(olds, news))

    def _needs_repair(self, olds: PoolReadyProps, props: PoolReadyProps) -> bool:
        """Says whether the pool is gone, has nodes that do not work, or is as a killed deploy or repair left it.

        Its size is left out of this. Only a refresh makes a size that was set by hand count as drift.
        """
        batch = self.batch(props)
        pool = observe(batch, props["poolId"])
        if pool is None or pool.is_parked or RepairNote.of(pool).owed or left_trials(batch, pool.id):
            return True
        if other_size_of(pool, props) != olds.get("otherSize"):
            # A repair has moved the pool to another size, which the outputs do not show yet.
            return True
        # An empty `Scale` asks for no particular size, and an empty `Tried` says that no repair has been tried yet.
        verdict = judge(pool, replace(goal_of(props), scale=Scale()), Tried())
        # Nodes that are only booting need no repair.
        is_failing = isinstance(verdict, Waiting) and bool(pool.faulty or pool.count("unknown"))
        return is_failing or isinstance(verdict, Repair | Failed) or is_starved(batch, pool)

    def create(self, props: PoolReadyProps) -> dynamic.CreateResult:
        rollout = self._rollout(props)
        empty_failed_attempts(rollout.wait, props["owner"], todays_policy(props))
        startup = rollout.run()
        return dynamic.CreateResult(props["pool"], self._outputs(props, startup, []))

    def update(self, id_: str, olds: PoolReadyProps, news: PoolReadyProps) -> dynamic.UpdateResult:
        is_roll = bool(changed(olds, news, ("poolId", "token"))) or is_another_account(olds, news)
        sets_size = is_roll or bool(changed(olds, news, ["scale"]) or olds.get("drift"))
        # After a failure the old outputs stay, so that the old pool stays exported. The next deploy then waits again,
        # even if the config was reverted.
        outputs_if_failed = dict(olds)
        if sets_size:
            # Drift makes the next update set the size too. Without it, that update keeps a size that was set by hand.
            outputs_if_failed["drift"] = UPDATE_FAILED
        with saved_on_failure(id_, outputs_if_failed):
            delete_left_trials(self.batch(news), news["poolId"])
            restore_owed_scale(self.batch(news), news["poolId"])
            if is_roll:
                return dynamic.UpdateResult(self._outputs(news, self._roll(olds, news), proven_tokens(olds)))
            if olds.get("drift"):
                # This may be the revert of a roll that was killed, whose new pool still has part of the quota.
                empty_failed_attempts(self._readiness_wait(news), news["owner"], todays_policy(news))
            self._await_same_pool(olds, news, sets_size=sets_size)
            return dynamic.UpdateResult(self._outputs(news, olds.get("startupSeconds"), proven_tokens(olds)))

    def _outputs(self, props: PoolReadyProps, startup: float | None, proven: list[str]) -> dict[str, object]:
        pool = observe(self.batch(props), props["poolId"])
        return {
            **_ready_outputs(props, startup, proven),
            "otherSize": other_size_of(pool, props) if pool else None,
            "poolCreatedAt": pool.created.isoformat() if pool else None,
        }

    def _await_same_pool(self, olds: PoolReadyProps, props: PoolReadyProps, *, sets_size: bool) -> None:
        """Waits for a pool that does not roll. With `sets_size`, it is given its declared size first."""
        wait = self._readiness_wait(props)
        pool = observe(wait.batch, wait.pool_id)
        if sets_size or (pool and pool.is_parked):
            ensure_scale(wait.batch, wait.pool_id, wait.goal.scale, deallocation_option(props))
        elif props.get("scale"):
            # A size that was set by hand stays, so that is the size to wait for.
            wait.goal = replace(wait.goal, scale=lasting_scale(wait.batch, wait.pool_id) or Scale())
        fallback = self._fallback(props)
        if fallback is None or pool is None:
            wait.run()
            return
        is_proven = other_size_of(pool, props) == olds.get("otherSize")
        await_serving_pool(wait, fallback, is_proven=is_proven, probe_on_spot=props["probe"]["spot"])

    def _roll(self, olds: PoolReadyProps, news: PoolReadyProps) -> float | None:
        """Makes the new pool ready by the roll's strategy, and returns how many seconds its first node took."""
        rollout = self._rollout(news)
        wait = rollout.wait
        if news["token"] in proven_tokens(olds) or self._is_same_pool(olds, news):
            # After a revert the pool may be full of long tasks, and a probe would queue behind them.
            rollout = replace(rollout, probe=None, has_served=True)
        empty_failed_attempts(wait, news["owner"], todays_policy(news), replaced_id=olds["poolId"])
        if olds["poolId"] == news["poolId"] or is_another_account(olds, news):
            # This account has no old pool beside the new one.
            return rollout.run()
        is_emptied_first = news["strategy"] == "drainFirst"
        if not is_emptied_first:
            wait.quota_advice = (
                f"The old pool {olds['poolId']} still holds its cores. If the quota fits only one of the two, "
                f"set pools.{wait.name}.rollout.strategy to drainFirst."
            )
        restore_owed_scale(wait.batch, olds["poolId"])
        drain = Drain(wait.batch, wait.name, olds["poolId"], todays_policy(news))
        description = PoolDescription.read(olds.get("description"))
        most_nodes = sum(description.most) if description and description.most else None
        # Renaming the stack does not update this resource, so the jobs may have either mark.
        old = OldPool(
            drain, Scale.read(olds.get("scale")), news["owner"], is_emptied_first, most_nodes, [olds["owner"]]
        )
        return replace(rollout, old=old).run()

    def _is_same_pool(self, olds: PoolReadyProps, news: PoolReadyProps) -> bool:
        """Tells whether the pool is the one that last passed, although its token is new.

        A roll of a fixed id may end between the drain and the deletion. A revert then gives the pool a new `PoolDrain`.
        """
        if olds["poolId"] != news["poolId"] or is_another_account(olds, news):
            return False
        pool = observe(self.batch(news), news["poolId"])
        return pool is not None and pool.created.isoformat() == olds.get("poolCreatedAt")

    def _rollout(self, props: PoolReadyProps) -> Rollout:
        probe = props["probe"]
        pace = Pace.read(props.get("pace"))
        fallback = self._fallback(props)
        return Rollout(self._readiness_wait(props), probe.get("task"), pace, probe["spot"], fallback=fallback)

    def _fallback(self, props: PoolReadyProps) -> Fallback | None:
        if not sizes_of(props):
            return None
        changer = SizeChanger(self.batch(props), self.resource_manager(props), props["account"]["id"], props["poolId"])
        return Fallback(props["pool"], changer, sizes_of(props), props["probe"].get("task"))

    def read(self, id_: str, props: PoolReadyProps) -> dynamic.ReadResult:
        batch = self.batch(props, to_read=True)
        pool = observe(batch, props["poolId"])
        if pool is None:
            return drifted(id_, props, None)
        goal = goal_of(props)
        differences = formula_drift(batch, pool.id, goal.scale)
        if isinstance(judge(pool, goal, Tried()), Repair | Failed) or is_starved(batch, pool):
            differences.append(summary(pool))
        return drifted(id_, props, differences)

    def _readiness_wait(self, props: PoolReadyProps) -> ReadinessWait:
        return ReadinessWait(
            self.batch(props),
            props["pool"],
            props["poolId"],
            goal_of(props),
            timedelta(seconds=props["readiness"]["timeoutSeconds"]),
            roles_settle_at=roles_settle_at(props),
            secrets=list(props.get("secrets", {}).values()),
        )


def _ready_outputs(props: PoolReadyProps, startup: float | None, proven: list[str]) -> dict[str, object]:
    tokens = [token for token in proven if token != props["token"]] + [props["token"]]
    ready_at = datetime.now(UTC).isoformat()
    return {**props, "startupSeconds": startup, "readyAt": ready_at, "provenTokens": tokens[-_PROVEN_POOLS_REMEMBERED:]}
