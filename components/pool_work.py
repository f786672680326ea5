"""Declares the jobs and schedules of one pool, whether the stack makes that pool or only uses it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import pulumi

from batchyard.components.account import Account
from batchyard.components.dependencies import together
from batchyard.components.pool_inventory import PoolInventory
from batchyard.components.pool_roles import PoolRoles
from batchyard.components.pool_sources import PoolSources, naming_what_is_missing
from batchyard.components.pool_uploads import PoolUploads
from batchyard.dynamic import Job, Schedule
from batchyard.dynamic.work import Work
from batchyard.plan.job.settings import job_places, listed_containers
from batchyard.plan.late import Late
from batchyard.plan.stack_context import StackContext
from batchyard.spec import JobSpec, PoolSpec, ScheduleSpec, WorkSpec

WorkT = TypeVar("WorkT", bound=Work)


@dataclass(frozen=True, kw_only=True)
class PoolWork:
    """What a pool gives to the work on it. Each job or schedule waits for the roles and the files that it needs."""

    account: Account
    pool_id: pulumi.Input[str]
    pool: PoolSpec
    stack_context: StackContext
    inventory: PoolInventory
    sources: PoolSources
    resolve: Callable[[str | Late], pulumi.Input[str]]
    """Returns the Pulumi output that a `Late` placeholder stands for, and any other value as it is."""
    roles: PoolRoles | None
    """This is None for an existing pool whose identity the config does not name."""
    uploads: PoolUploads | None = None
    """This is None for an existing pool, whose work can have no local files."""
    node_secrets: Mapping[str, pulumi.Input[str]] = field(default_factory=dict)
    """The nodes have these secrets. A task could print them, so they are masked in its output like its own."""
    previous_pool: str | None = None
    """The pool's `previousName`."""

    def add_job(self, name: str, spec: JobSpec, opts: pulumi.ResourceOptions | None) -> Job:
        self.account.quotas.add_job(name, spec)
        job = self._declare(Job, name, spec, opts)
        self.inventory.add_work("job", name, spec.on_delete, job)
        return job

    def add_schedule(self, name: str, spec: ScheduleSpec, opts: pulumi.ResourceOptions | None) -> Schedule:
        self.account.quotas.add_schedule(name, spec)
        schedule = self._declare(Schedule, name, spec, opts)
        self.inventory.add_work("schedule", name, spec.on_delete, schedule)
        return schedule

    def _declare(self, kind: type[WorkT], name: str, spec: WorkSpec, opts: pulumi.ResourceOptions | None) -> WorkT:
        context = self.stack_context
        with naming_what_is_missing(self.inventory.pool):
            grants = self.roles.grant_for_work(spec) if self.roles else []
            places = {str(place): self.resolve(value) for place, value in job_places(spec, context).items()}
            secrets = {key: self.sources.secrets[key] for key in spec.secret_names}
            deployers_grants = [self.sources.let_deployers_list(blobs, context) for blobs in listed_containers(spec)]
        files = self.uploads.for_work(name, spec) if self.uploads else []
        waiting = pulumi.ResourceOptions(depends_on=together(grants, files, *deployers_grants))
        return kind(
            name,
            spec,
            account=self.account.access,
            pool_id=self.pool_id,
            owner=context.owner,
            pool=self.pool,
            secrets={**self.node_secrets, **secrets},
            places=places,
            granted_at=[grant.created_on for grant in grants],
            previous_pool=self.previous_pool,
            opts=pulumi.ResourceOptions.merge(opts, waiting),
        )
