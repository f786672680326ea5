"""Changes a pool's metadata and tags in place."""

from collections.abc import Mapping, Sequence
from typing import NotRequired

import pulumi
from pulumi import dynamic

from batchyard.dataplane.pools.pool_labels import LabelledPool, Labels
from batchyard.dataplane.transport.client import metadata_of
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.properties import DriftProps, InAccountProps, changed, is_another_account, is_known
from batchyard.dynamic.provider import Provider, drifted, saved_on_failure
from batchyard.dynamic.taken_ids import ClaimProps, require_free_id
from batchyard.plan.wire import Body


class PoolLabelsProps(InAccountProps, DriftProps):
    poolId: str
    token: str
    metadata: list[Body]
    tags: dict[str, str]
    isSizedElsewhere: bool
    claim: NotRequired[ClaimProps]
    """The pool that a preview may be about to create. Only `check` sees it, and only in a preview."""
    keepsTags: NotRequired[bool]
    """Whether Azure kept the tags that it was sent. If it did not, a refresh does not compare them."""


class PoolLabels(dynamic.Resource, module="batchyard", name="PoolLabels"):
    """A resource that keeps a pool's metadata and tags as declared.

    It keeps its logical name through a roll. It leaves the pool's size alone, and nothing waits for it.

    It has a second task, in a preview: to refuse a new pool whose id Azure already has.
    """

    def __init__(
        self,
        name: str,
        *,
        account: AccountAccess,
        pool_id: pulumi.Input[str],
        token: pulumi.Input[str],
        metadata: Sequence[Body],
        tags: Mapping[str, pulumi.Input[str]],
        is_sized_elsewhere: bool = False,
        claim: Mapping[str, pulumi.Input[object]] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares a pool's metadata and tags.

        :param token: Tells this pool from an earlier one with the same id. A new token has the labels set again.
        :param metadata: Pairs of `name` and `value`.
        :param is_sized_elsewhere: Whether Slurm sizes the pool. A resize is then never paused to change the labels.
        :param claim: The fields of `ClaimProps`, with which a preview refuses a new pool whose id is taken.
        """
        inputs: dict[str, object] = {
            "account": account.as_input(),
            "poolId": pool_id,
            "token": token,
            "metadata": list(metadata),
            "tags": dict(tags),
            "isSizedElsewhere": is_sized_elsewhere,
        }
        if claim and pulumi.runtime.is_dry_run():
            inputs["claim"] = claim
        super().__init__(_LabelsProvider(), name, inputs, with_provider(opts, account))


class _LabelsProvider(Provider, kind="poolLabels"):
    def check(self, olds: PoolLabelsProps, news: PoolLabelsProps) -> dynamic.CheckResult:
        claim = news.get("claim")
        # The pool's resource id is unknown if the preview is about to create it. Only a resource that depends on the
        # pool sees that, which is why the check is here. An id that this resource already had is the stack's own.
        if claim and not is_known(claim["resourceId"]) and olds.get("poolId") != claim["poolId"]:
            require_free_id(self, claim)
        return dynamic.CheckResult({key: value for key, value in news.items() if key != "claim"}, [])

    def diff(self, _id: str, olds: PoolLabelsProps, news: PoolLabelsProps) -> dynamic.DiffResult:
        differs = changed(olds, news, ("poolId", "token", "metadata", "tags"))
        return dynamic.DiffResult(changes=bool(differs or is_another_account(olds, news) or olds.get("drift")))

    def create(self, props: PoolLabelsProps) -> dynamic.CreateResult:
        # There is no earlier state, so the inputs stand in for it, and no tag counts as removed.
        return dynamic.CreateResult("labels", self._apply(props, props))

    def update(self, id_: str, olds: PoolLabelsProps, news: PoolLabelsProps) -> dynamic.UpdateResult:
        # A revert must remove the tags that this update may have added.
        outputs_if_failed = {**olds, "tags": {**news["tags"], **olds["tags"]}}
        with saved_on_failure(id_, outputs_if_failed):
            return dynamic.UpdateResult(self._apply(olds, news))

    def read(self, id_: str, props: PoolLabelsProps) -> dynamic.ReadResult:
        actual = self._pool(props, to_read=True).read()
        if actual is None:
            return drifted(id_, props, None)
        expected = Labels(metadata_of(dict(props)), props["tags"] if props["keepsTags"] else None)
        return drifted(id_, props, expected.differences(actual))

    def _apply(self, olds: PoolLabelsProps, news: PoolLabelsProps) -> dict[str, object]:
        keeps_tags = self._pool(news).ensure(Labels(metadata_of(dict(news)), news["tags"]), olds["tags"].keys())
        return {**news, "keepsTags": keeps_tags}

    def _pool(self, props: PoolLabelsProps, *, to_read: bool = False) -> LabelledPool:
        return LabelledPool(
            self.batch(props, to_read=to_read),
            self.resource_manager(props, to_read=to_read),
            props["account"]["id"],
            props["poolId"],
            may_pause_resize=not props["isSizedElsewhere"],
        )
