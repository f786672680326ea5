"""Succeeds only when a pool's nodes work."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import pulumi
from pulumi import dynamic

from batchyard.dataplane.pool_state import Target, observe
from batchyard.dataplane.readiness import ReadinessWait
from batchyard.dataplane.verdict import Failed, Goal, Repair, Tried, judge, summary
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.provider import Props, Provider, changed, is_another_account
from batchyard.spec.pool import NodesSpec, ReadinessSpec

_AWAITED = ("poolId", "token", "nodes")


class PoolReady(dynamic.Resource, module="batchyard", name="PoolReady"):
    """Keeps its name through a roll. Whatever takes the pool id from here never sees a pool that does not work."""

    @property
    def pool_id(self) -> pulumi.Output[str]:
        output: pulumi.Output[str] = vars(self)["poolId"]
        return output

    @property
    def startup_seconds(self) -> pulumi.Output[float | None]:
        """From the pool's creation to its first usable node."""
        output: pulumi.Output[float | None] = vars(self)["startupSeconds"]
        return output

    def __init__(
        self,
        name: str,
        *,
        account: AccountAccess,
        pool_id: pulumi.Input[str],
        token: pulumi.Input[str] = "",
        nodes: NodesSpec | None = None,
        readiness: ReadinessSpec | None = None,
        granted_at: Sequence[pulumi.Input[str]] = (),
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        :param token: Waits again when it changes.
        :param nodes: The declared size, which repairs restore. None if something else sizes the pool.
        :param granted_at: When each role of the pool's identity was assigned.
        :param secrets: Values to mask in what the nodes wrote.
        """
        readiness = readiness or ReadinessSpec()
        inputs = {
            "account": account.as_input(),
            "pool": name,
            "poolId": pool_id,
            "token": token,
            "nodes": nodes and {"dedicated": nodes.dedicated, "spot": nodes.spot},
            "readiness": {
                "timeoutSeconds": readiness.timeout.total_seconds(),
                "minReadyPercent": readiness.min_ready_percent,
                "rebootAttempts": readiness.reboot_attempts,
            },
            "grantedAt": list(granted_at),
            "secrets": dict(secrets or {}),
            "startupSeconds": None,
        }
        opts = with_provider(opts).merge(pulumi.ResourceOptions(depends_on=list(account.grants)))
        super().__init__(_ReadyProvider(), name, inputs, opts)


class _ReadyProvider(Provider, kind="poolReady"):
    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        differs = changed(olds, news, (*_AWAITED, "account", "readiness"))
        return dynamic.DiffResult(changes=bool(differs or olds.get("drift")))

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["pool"], {**props, "startupSeconds": self._wait(props)})

    def update(self, _id: str, olds: Props, news: Props) -> dynamic.UpdateResult:
        startup = self._wait(news)
        is_same_pool = not changed(olds, news, ("poolId", "token")) and not is_another_account(olds, news)
        return dynamic.UpdateResult({**news, "startupSeconds": olds.get("startupSeconds") if is_same_pool else startup})

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        pool = observe(self.batch(props, to_read=True), props["poolId"])
        if pool is None:
            return dynamic.ReadResult("", {})
        is_broken = isinstance(judge(pool, _goal(props), Tried()), Repair | Failed)
        return dynamic.ReadResult(id_, {**props, "drift": summary(pool) if is_broken else None})

    def _wait(self, props: Props) -> float | None:
        granted = [datetime.fromisoformat(time) for time in props.get("grantedAt", []) if time]
        return ReadinessWait(
            self.batch(props),
            props["pool"],
            props["poolId"],
            _goal(props),
            timedelta(seconds=props["readiness"]["timeoutSeconds"]),
            roles_settle_at=max(granted) + timedelta(seconds=props["account"]["accessSeconds"]) if granted else None,
            secrets=list(props.get("secrets", {}).values()),
        ).run()


def _goal(props: Props) -> Goal:
    nodes, readiness = props.get("nodes"), props["readiness"]
    target = Target(int(nodes["dedicated"]), int(nodes["spot"])) if nodes else None
    return Goal(target, int(readiness["minReadyPercent"]), int(readiness["rebootAttempts"]))
