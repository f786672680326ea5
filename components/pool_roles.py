"""The roles of a pool's identity, for the pool itself and for its jobs and schedules."""

from collections.abc import Callable, Sequence

import pulumi
from pulumi_azure_native import managedidentity

from batchyard.components.identity import assign_role
from batchyard.components.pool_inventory import PoolInventory
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.role_ledger import Assignment
from batchyard.plan.access.roles import Role
from batchyard.plan.job.settings import grants_relied_on
from batchyard.plan.late import Late
from batchyard.plan.pool.grants import Grant, blob_url_of
from batchyard.plan.stack_context import StackContext
from batchyard.spec.job import WorkSpec


class PoolRoles:
    """Declares role assignments for a `Pool`, and notes them in its inventory."""

    def __init__(
        self,
        inventory: PoolInventory,
        *,
        identity: managedidentity.UserAssignedIdentity,
        group: ResourceGroup,
        stack_context: StackContext,
        own_grants: Sequence[Grant],
        job_access: Sequence[Grant],
        resolve: Callable[[str | Late], pulumi.Input[str]],
        parent: pulumi.Resource,
    ) -> None:
        """Prepares to give roles to the pool's identity.

        :param own_grants: The roles that the pool's plan asks for.
        :param job_access: The roles that tasks may use from their own code, such as those of the pool's `jobAccess`.
            Batch does not show which tasks use one, so the inventory marks them.
        :param resolve: Returns the Pulumi output that a `Late` placeholder stands for.
        """
        self._inventory = inventory
        self._identity = identity
        self._group = group
        self._stack_context = stack_context
        self._own_grants = own_grants
        self._job_access = job_access
        self._resolve = resolve
        self._parent = parent
        self._assignments: dict[str, Assignment] = {}

    def containers_with(self, role: Role) -> list[str]:
        """Returns the names of the stack's containers on which the identity has been given this role so far."""
        names = sorted(self._stack_context.storage.containers)
        # In place of an account's id, None stands for the stack's own storage.
        return [name for name in names if self.has(role, self._stack_context.container_id(None, name))]

    def has(self, role: Role, scope: str | Late) -> bool:
        return Grant(role, scope).label in self._assignments

    def grant_for_work(self, spec: WorkSpec) -> list[Assignment]:
        """Gives the identity the roles that a job or schedule needs on this pool, and returns their assignments."""
        return [self.grant(grant) for grant in grants_relied_on(spec, self._own_grants, self._stack_context)]

    def grant(self, grant: Grant) -> Assignment:
        """Gives the pool's identity a role. It is assigned once, however many of the pool's jobs need it."""
        if grant.label not in self._assignments:
            # Only an identity that exists outside the stack has a mark, which is a short hash of its id.
            mark = self._group.roles.existing_identities.get(self._identity)
            if mark:
                assignment = self._shared_assignment(grant, mark)
            else:
                assignment = self._assign(f"{self._inventory.pool}.{grant.label}", grant, self._parent)
            self._assignments[grant.label] = assignment
            self._add_to_inventory(grant)
        return self._assignments[grant.label]

    def _shared_assignment(self, grant: Grant, identity_mark: str) -> Assignment:
        """Returns the assignment for an existing identity, which several pools may use.

        It belongs to the resource group and not to this pool, so it lasts while any of those pools needs it.
        """
        assignments = self._group.roles.of_shared_identities
        key = f"{identity_mark}.{grant.label}"
        if key not in assignments:
            assignments[key] = self._assign(f"pools.{grant.label}", grant, self._group)
        return assignments[key]

    def _assign(self, name: str, grant: Grant, parent: pulumi.Resource) -> Assignment:
        # A scope that is text is an id from the config. If only its letter case changes, `name` stays the same. Pulumi
        # would then replace the assignment, and Azure would refuse the new one as a repeat of the old.
        # The id of the role's definition is ignored too, since it begins with the scope's subscription.
        ignored = ["scope", "roleDefinitionId"] if isinstance(grant.scope, str) else None
        options = pulumi.ResourceOptions(parent=parent, ignore_changes=ignored)
        return assign_role(name, grant.role, self._resolve(grant.scope), self._identity, self._group, options)

    def _add_to_inventory(self, grant: Grant) -> None:
        """Notes a role to submit jobs or to use blobs, so that no deploy takes it from a task that is running."""
        if grant.role is Role.BATCH_JOB_SUBMITTER:
            self._inventory.add_submitter_role()
        url = blob_url_of(grant, self._stack_context)
        if url is not None:
            writes = grant.role is Role.BLOB_CONTRIBUTOR
            self._inventory.add_role(self._resolve(url), writes=writes, is_job_access=grant in self._job_access)
