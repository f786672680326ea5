"""The three resources that a roll replaces: a pool's guard, the Batch pool itself, and its drain."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
from pulumi_azure_native import batch

from batchyard.components.account import Account
from batchyard.components.overrides import arguments
from batchyard.components.sdk_shapes import in_installed_shape, pool_properties
from batchyard.dynamic import PoolDrain, PoolGuard
from batchyard.plan.late import Late, stand_ins
from batchyard.plan.pool.deployed import OWN_ADDRESSES, value_at
from batchyard.plan.pool.inputs import PoolPlan
from batchyard.plan.pool.pace import Pace
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec
from batchyard.spec.resource_ids import name_of

_LONGEST_DISPLAY_NAME = 1024
_NO_NODES = {"fixedScale": {"targetDedicatedNodes": 0, "targetLowPriorityNodes": 0}}
_POOL_HASH = re.compile("[0-9a-f]{8}")


class BatchPool:
    """Declares the guard, the Batch pool and the drain of one version of a pool.

    It is not a resource itself. What it declares are children of `parent`. The plan's hash is in their logical names,
    so Pulumi makes new ones before it deletes the old.

    Two pools cannot share an id, though. So a pool with a fixed `poolId` and its drain have no hash in their names, and
    are replaced in the other order: drain, delete, create.
    """

    id: pulumi.Output[str]
    """The pool's id in Batch."""
    resource_id: pulumi.Output[str]
    token: pulumi.Output[str]
    """A value that is new for each pool that is made, even under the same id."""

    def __init__(
        self,
        name: str,
        spec: PoolSpec,
        plan: PoolPlan,
        *,
        account: Account,
        owner: str,
        inputs: Body,
        values: Mapping[Late, pulumi.Input[str]],
        description: str,
        prerequisites: Sequence[pulumi.Resource],
        former_names: Sequence[str],
        parent: pulumi.Resource,
    ) -> None:
        """Declares the pool's guard, the pool itself and its drain.

        :param owner: The mark by which this stack's pools are known in Batch.
        :param inputs: The plan's inputs, with its stand-ins filled in.
        :param values: The value of each of those stand-ins.
        :param description: The pool's config as text, which the guard keeps for previews and reports.
        :param prerequisites: The grants, files and packages that the pool's nodes need.
        :param former_names: The logical names that the resources with a hash may have in the state.
        """
        self._name = name
        self._plan = plan
        self._account = account
        hashed_name = f"{name}-{plan.hash}"
        aliases = [pulumi.Alias(name=former) for former in former_names]
        hashed_options = pulumi.ResourceOptions(parent=parent, aliases=aliases)
        guard = PoolGuard(
            hashed_name,
            account=account.access,
            pool=name,
            pool_id=plan.id,
            values={str(late): value for late, value in values.items()},
            live=plan.live_hash,
            rollout=spec.rollout,
            description=description,
            generation=plan.hash,
            owner=owner,
            previous_name=spec.previous_name,
            addresses=value_at(inputs, OWN_ADDRESSES) or (),
            opts=hashed_options,
        )

        if Pace.of(spec).starts_empty:
            # `PoolReady` then adds the nodes step by step.
            inputs = {**inputs, "scaleSettings": _NO_NODES}

        # A retired pool keeps these dependencies, so its grants, files and packages outlive it.
        dependencies = pulumi.ResourceOptions(depends_on=[guard, *prerequisites])
        if spec.pool_id is None:
            logical_name = hashed_name
            options = hashed_options
            scale_to_restore = None
            pool = self._with_generated_id(logical_name, inputs, options.merge(dependencies))
            # The id is read from the resource, since a renamed pool keeps an id that is no longer the plan's.
            self.id = pool.id.apply(name_of)
        else:
            logical_name = name
            # No alias is needed for a rename. These have their parent's name, so Pulumi derives theirs from its alias.
            options = pulumi.ResourceOptions(parent=parent)
            # This drain empties the pool to make way for the next with its id, and restores this size if that fails.
            scale_to_restore = plan.inputs.get("scaleSettings")
            pool = self._with_fixed_id(inputs, guard, options.merge(dependencies))
            self.id = pulumi.Output.from_input(plan.id)
        self.resource_id = pool.id

        drain = PoolDrain(
            logical_name,
            account=account.access,
            pool=name,
            pool_id=self.id,
            pool_resource_id=pool.id,
            rollout=spec.rollout,
            reused_at=scale_to_restore,
            opts=options,
        )
        self.token = drain.token

    def _with_generated_id(self, logical_name: str, inputs: Body, opts: pulumi.ResourceOptions) -> batch.Pool:
        # azure-native would update a pool by sending all of it again, so it must never see a change. `poolName` is
        # ignored too, so that a pool that was taken over by an alias keeps its id.
        never_changed = pulumi.ResourceOptions(ignore_changes=sorted(pool_properties() | {"poolName"}))
        return self._pool(logical_name, inputs, opts.merge(never_changed))

    def _with_fixed_id(self, inputs: Body, guard: PoolGuard, opts: pulumi.ResourceOptions) -> batch.Pool:
        """Declares a pool that has a `poolId`, and so is deleted and made again when its hash changes.

        The hash goes into the display name, which is the one input whose change is not ignored. A tag cannot hold it,
        since tags change in place and so must all be ignored.
        """
        display_name = pulumi.Output.all(inputs.get("displayName"), guard.id).apply(self._marked_display_name)
        replaced_by_hash = pulumi.ResourceOptions(
            ignore_changes=sorted(pool_properties() - {"displayName"}),
            replace_on_changes=["displayName"],
            delete_before_replace=True,
        )
        return self._pool(self._name, {**inputs, "displayName": display_name}, opts.merge(replaced_by_hash))

    def _marked_display_name(self, values: list[Any]) -> str | None:
        """Adds the pool's hash to its display name. `values` has the config's display name and the guard's id."""
        own_text: str | None = values[0]
        guard_id: str = values[1]
        if guard_id == self._name or not _POOL_HASH.fullmatch(guard_id):
            # Release 1 made this guard and its pool, without the mark. Such a guard's id is the pool's name at the
            # time, and not a hash. The comparison is for a name that happens to look like a hash, and the pattern is
            # for a pool that has since been renamed.
            return own_text
        # The guard's id is the hash that the pool was made with, even after a rename has changed the plan's.
        mark = f" [{guard_id}]"
        return (own_text or self._plan.id)[: _LONGEST_DISPLAY_NAME - len(mark)] + mark

    def _pool(self, logical_name: str, inputs: Body, opts: pulumi.ResourceOptions) -> batch.Pool:
        account = self._account
        # Taking the name by way of the free cores makes the pool wait until the quotas are known to suffice.
        account_name = pulumi.Output.all(account.name, account.free_cores).apply(lambda values: values[0])
        # Azure returns a start task's environment as plain text, so whatever holds a secret is marked as one.
        secret_outputs = [key for key, value in self._plan.inputs.items() if _holds_a_secret(value)]
        return batch.Pool(
            logical_name,
            resource_group_name=account.resource_group_name,
            account_name=account_name,
            pool_name=self._plan.id,
            **arguments(batch.PoolArgs, in_installed_shape(inputs)),
            opts=opts.merge(pulumi.ResourceOptions(additional_secret_outputs=secret_outputs)),
        )


def _holds_a_secret(planned: object) -> bool:
    return any(late.is_secret for late in stand_ins(planned))
