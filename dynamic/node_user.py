"""A log-in user on every node of one pool."""

from datetime import datetime
from typing import NotRequired

import pulumi
from pulumi import dynamic

from batchyard.dataplane.pools.users import Login, PoolUser
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.handovers import announce_user
from batchyard.dynamic.properties import DriftProps, InAccountProps, changed, is_another_account
from batchyard.dynamic.provider import UPDATE_FAILED, Provider, drifted, saved_on_failure
from batchyard.spec import PoolSpec, UserSpec

_LOGIN_KEYS = ("admin", "expires", "sshPublicKey", "password")


class NodeUserProps(InAccountProps, DriftProps):
    userName: str
    poolId: str
    readyAt: str
    fixedSize: bool
    """Whether the pool does not autoscale. Only then does a refresh count a new node that lacks the user as drift."""
    admin: bool
    expires: NotRequired[str]
    sshPublicKey: NotRequired[str]
    password: NotRequired[str]
    nodes: NotRequired[list[str]]
    """A short hash of each node that has the user."""
    missed: NotRequired[list[str]]
    """A short hash of each node that the last update could not reach."""
    adminUnsettled: NotRequired[bool]
    """Whether some node may still have the user with the other value of `admin`."""


class NodeUser(dynamic.Resource, module="batchyard", name="NodeUser"):
    """A log-in user on every node of a pool.

    Batch keeps users on each node and not on the pool, so this visits every node. `Pool.add_user` makes one.
    """

    def __init__(
        self,
        name: str,
        user_name: str,
        spec: UserSpec,
        *,
        account: AccountAccess,
        pool_id: pulumi.Input[str],
        pool: PoolSpec,
        ready_at: pulumi.Input[str] = "",
        password: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the user on a pool's nodes.

        :param pool: The pool's spec, which says what system its nodes run and whether it scales by itself.
        :param ready_at: The time of the pool's last wait for its nodes. They are visited again when it changes.
        :param password: The value of the spec's secret, for a Windows pool.
        """
        inputs = {
            "account": account.as_input(),
            "userName": user_name,
            "poolId": pool_id,
            "readyAt": ready_at,
            "fixedSize": pool.autoscale is None,
            "admin": spec.admin,
            "expires": spec.expires.isoformat() if spec.expires else None,
            "sshPublicKey": None if pool.is_windows else spec.ssh_public_key,
            "password": pulumi.Output.secret(password) if pool.is_windows else None,
        }
        super().__init__(_UserProvider(), name, inputs, with_provider(opts, account))


class _UserProvider(Provider, kind="nodeUser"):
    def check(self, _olds: NodeUserProps, news: NodeUserProps) -> dynamic.CheckResult:
        # The nodes that this pool gave up in a roll would come back without the user, so its handover is told.
        announce_user(news, news["poolId"])
        return dynamic.CheckResult(dict(news), [])

    def diff(self, _id: str, olds: NodeUserProps, news: NodeUserProps) -> dynamic.DiffResult:
        replaces = ["account"] if is_another_account(olds, news) else changed(olds, news, ["userName"])
        differs = changed(olds, news, (*_LOGIN_KEYS, "account", "poolId", "readyAt", "fixedSize"))
        changes = bool(replaces or differs or olds.get("drift") or olds.get("missed"))
        # Deleting first means that the old user's delete cannot remove the new one, should both be on the same nodes.
        return dynamic.DiffResult(changes=changes, replaces=replaces, delete_before_replace=True)

    def create(self, props: NodeUserProps) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["userName"], self._apply(props, props))

    def update(self, _id: str, olds: NodeUserProps, news: NodeUserProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._apply(olds, news))

    def read(self, id_: str, props: NodeUserProps) -> dynamic.ReadResult:
        user = self._user(props, props["poolId"], to_read=True)
        lacking = user.nodes_without(set(props.get("nodes", [])), counts_new_nodes=props["fixedSize"])
        if lacking is None:
            return drifted(id_, props, None)
        return drifted(id_, props, [f"{lacking} node(s) lack the user"] if lacking else [])

    def delete(self, _id: str, props: NodeUserProps) -> None:
        self._user(props, props["poolId"]).delete_everywhere(_visited_nodes(props))

    def _user(self, props: NodeUserProps, pool_id: str, *, to_read: bool = False) -> PoolUser:
        expires = datetime.fromisoformat(props["expires"]) if props.get("expires") else None
        login = Login(props["userName"], props["admin"], expires, props.get("sshPublicKey"), props.get("password"))
        return PoolUser(self.batch(props, to_read=to_read), pool_id, login)

    def _apply(self, olds: NodeUserProps, news: NodeUserProps) -> dict[str, object]:
        """Puts the user on each node, and returns the outputs. For a new user, `olds` are the same as `news`."""
        # Batch cannot change whether a user is an admin, so such a user is deleted and made anew.
        anew = olds["admin"] != news["admin"] or bool(olds.get("adminUnsettled"))
        outputs_if_failed = {**olds, "drift": UPDATE_FAILED, "adminUnsettled": anew}
        with saved_on_failure(news["userName"], outputs_if_failed):
            if olds["poolId"] != news["poolId"] and changed(olds, news, _LOGIN_KEYS):
                # A retired pool may drain for hours, and the old key must not open it meanwhile. No nodes are
                # passed as known, so one that is restarting is not waited for.
                self._user(news, olds["poolId"]).delete_everywhere()
            reach = self._user(news, news["poolId"]).put_everywhere(_visited_nodes(olds), anew=anew)
        return {**news, "nodes": reach.done, "missed": reach.missed, "adminUnsettled": anew and bool(reach.missed)}


def _visited_nodes(props: NodeUserProps) -> set[str]:
    """Returns the hashes of the nodes that may have the user. One that is restarting is waited for."""
    return {*props.get("nodes", []), *props.get("missed", [])}
