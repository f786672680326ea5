"""A pool that someone else made, on which the stack declares jobs and schedules."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pulumi
from pulumi_azure_native import batch, managedidentity

from batchyard.checks import without_ignored
from batchyard.checks.existing_pool import FoundPool, check_found_pool, check_work_on
from batchyard.components.account import Account
from batchyard.components.findings import report_findings
from batchyard.components.identity import identity_for
from batchyard.components.network import Network
from batchyard.components.pool_inventory import PoolInventory
from batchyard.components.pool_roles import PoolRoles
from batchyard.components.pool_sources import PoolSources
from batchyard.components.pool_work import PoolWork
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.storage import Storage
from batchyard.dataplane.pools.live_pool import LivePool
from batchyard.dynamic import Job, Schedule
from batchyard.findings import Finding
from batchyard.plan.late import Late
from batchyard.plan.stack_context import StackContext
from batchyard.plan.wire import OWNER_KEY, Body
from batchyard.spec import ChecksSpec, ExistingPoolSpec, JobSpec, ScheduleSpec
from batchyard.spec.resource_ids import group_of, name_of


class ExistingPool:
    """Looks up a pool of an existing account, and declares work on it.

    No resource stands for the pool, so nothing that Pulumi does can change or delete it. If the config later declares
    a `Pool` of the same name instead, each job stays the same resource and moves to the new pool, as in a roll.
    """

    id: str
    """The pool's id, as Batch spells it."""
    identity: managedidentity.UserAssignedIdentity | None
    """The identity that its spec names, to which the stack gives the roles that its work needs."""
    inventory: PoolInventory

    def __init__(
        self,
        name: str,
        spec: ExistingPoolSpec,
        *,
        group: ResourceGroup,
        account: Account,
        network: Network,
        storage: Storage | None = None,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        checks: ChecksSpec | None = None,
        with_line: Callable[[Finding], Finding] = lambda finding: finding,
    ) -> None:
        """Reads the pool from Resource Manager, and raises if jobs cannot rely on it.

        :param checks: Its `ignore` lists the rules that are left out.
        :param with_line: Gives a finding its line in the stack's file.
        """
        self.spec = spec
        self._sources = PoolSources(
            account, network, storage, registries={}, certificates=None, applications={}, secrets=secrets or {}
        )
        stack = self._sources.as_stack(group.tags, names=group.chosen_names)
        stack_context = StackContext(stack, group.names.owner, group.cloud)
        self._ignored = checks.ignore if checks else ()
        self._with_line = with_line

        pool = _look_up(name, spec, account)
        found = _as_found(pool)
        self._report(check_found_pool(name, spec, found))
        self.id = pool.name
        self._resource_id = pool.id
        rollout = spec.rollout.as_rollout
        self._pool_spec = found.spec.model_copy(update={"rollout": rollout, "identity": spec.identity})
        # The stack never rolls this pool, so its id stands where another pool has the hash of its version.
        self.inventory = PoolInventory(name, self.id, rollout, spec.identity or "")

        self.identity = None
        roles = None
        if spec.identity:
            self.identity = identity_for(f"pool.{name}", spec.identity, group, parent=group)
            roles = PoolRoles(
                self.inventory,
                identity=self.identity,
                group=group,
                stack_context=stack_context,
                own_grants=(),
                job_access=(),
                resolve=self._resolve,
                parent=group,
            )
        self._work = PoolWork(
            account=account,
            pool_id=self.id,
            pool=self._pool_spec,
            stack_context=stack_context,
            inventory=self.inventory,
            sources=self._sources,
            resolve=self._resolve,
            roles=roles,
        )

    @property
    def output(self) -> dict[str, Any]:
        """Returns the pool's entry in the stack output `pools`."""
        output: dict[str, Any] = {
            "id": self.id,
            "resourceId": self._resource_id,
            "vmSize": self._pool_spec.vm_size,
            "existing": True,
            # The readers of the outputs expect this key of every pool.
            "identityClientId": "",
        }
        if self.identity:
            output["identityClientId"] = self.identity.client_id
            output["identityPrincipalId"] = self.identity.principal_id
            output["identityResourceId"] = self.identity.id
        return output

    def add_job(self, name: str, spec: JobSpec, opts: pulumi.ResourceOptions | None = None) -> Job:
        """Declares a job on this pool, with the roles that its files need."""
        self._report(check_work_on(self._pool_spec, name, spec))
        return self._work.add_job(name, spec, opts)

    def add_schedule(self, name: str, spec: ScheduleSpec, opts: pulumi.ResourceOptions | None = None) -> Schedule:
        """Declares a job schedule on this pool, with the roles that its files need."""
        self._report(check_work_on(self._pool_spec, name, spec))
        return self._work.add_schedule(name, spec, opts)

    def _resolve(self, value: str | Late) -> pulumi.Input[str]:
        """Returns the value, or the Pulumi output that a `Late` placeholder stands for."""
        if not isinstance(value, Late):
            return value
        if self.identity is None:
            raise pulumi.RunError(f"Work on the pool {self.inventory.pool} uses storage. Give the pool its `identity`.")
        return self._sources.value(value, self.identity)

    def _report(self, findings: Iterable[Finding]) -> None:
        report_findings(map(self._with_line, without_ignored(findings, self._ignored)))


def _look_up(name: str, spec: ExistingPoolSpec, account: Account) -> batch.GetPoolResult:
    account_id = account.spec.existing
    if account_id is None:
        raise pulumi.RunError(f"The pool {name} has `existing`, so its Account needs `existing` too.")
    try:
        return batch.get_pool(
            account_name=name_of(account_id),
            pool_name=spec.existing,
            resource_group_name=group_of(account_id),
            opts=pulumi.InvokeOptions(parent=account),
        )
    except Exception as error:  # Pulumi raises nothing more specific for a look-up that fails.
        raise pulumi.RunError(
            f"pools.{name}.existing: the pool {spec.existing} of {name_of(account_id)} cannot be read. {error}\n"
            "Correct the id. If the pool has been deleted, declare one in its place, and the jobs move there."
        ) from None


def _as_found(pool: batch.GetPoolResult) -> FoundPool:
    marks = {item.name: item.value for item in pool.metadata or []}
    identities = pool.identity.user_assigned_identities if pool.identity else None
    return FoundPool(
        spec=LivePool.of(_as_batch_shows_it(pool)).spec,
        owner=marks.get(OWNER_KEY),
        is_deleting=pool.provisioning_state.lower() == "deleting",
        identities=sorted(identities or {}),
    )


def _as_batch_shows_it(pool: batch.GetPoolResult) -> Body:
    """Returns the properties that bear on a job, under the names that the Batch service gives them."""
    deployment = pool.deployment_configuration
    machine = deployment.virtual_machine_configuration if deployment else None
    if machine is None:
        raise pulumi.RunError(f"The pool {pool.name} is a Cloud Services pool, which Azure has retired. Use another.")
    body: Body = {
        "id": pool.name,
        "vmSize": pool.vm_size,
        "virtualMachineConfiguration": {
            "nodeAgentSKUId": machine.node_agent_sku_id,
            "containerConfiguration": machine.container_configuration,
        },
        "taskSlotsPerNode": int(pool.task_slots_per_node or 1),
        "enableInterNodeCommunication": pool.inter_node_communication == "Enabled",
        "userAccounts": [{"name": user.name} for user in pool.user_accounts or []],
    }
    scale = pool.scale_settings
    if scale and scale.auto_scale:
        body["enableAutoScale"] = True
        body["autoScaleFormula"] = scale.auto_scale.formula
    elif scale and scale.fixed_scale:
        body["targetDedicatedNodes"] = int(scale.fixed_scale.target_dedicated_nodes or 0)
        body["targetLowPriorityNodes"] = int(scale.fixed_scale.target_low_priority_nodes or 0)
    return body
