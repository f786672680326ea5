"""Every role assignment that a config needs.

The components assign the same grants, each in the place where its scope and its principal come to exist.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from batchyard.plan.access import stack_grants
from batchyard.plan.access.container_access import listed_grants, submitters_grants
from batchyard.plan.access.roles import Role
from batchyard.plan.encryption import key_grants
from batchyard.plan.job.settings import grants_relied_on
from batchyard.plan.late import Late
from batchyard.plan.pool.client_grants import client_storage_grants, submitter_grants, submitters_account_grants
from batchyard.plan.pool.grants import Grant
from batchyard.plan.pool.inputs import plan_pool
from batchyard.plan.slurm.cluster import for_slurm
from batchyard.plan.stack_context import StackContext
from batchyard.spec import StackSpec
from batchyard.spec.account import PrincipalSpec


@dataclass(frozen=True)
class Holder:
    """Whoever gets a role."""

    kind: Literal["objectId", "existingIdentity", "ownIdentity", "firstDeployer"]
    name: str
    """This is an object id, an existing identity's resource id, or the logical name of one that the stack makes.

    It is empty for `firstDeployer`, which stands for whoever will deploy the stack first and has no known id yet.
    """
    path: str = field(compare=False)
    """The place in the config that it comes from, such as `pools.cpu`."""


@dataclass(frozen=True)
class Assignment:
    """One role of one holder on one scope, with every reason for it."""

    holder: Holder
    grant: Grant
    reasons: tuple[str, ...]


_Need = tuple[Holder, Grant]
"""One reason for an assignment. Several parts of a config may need the same grant for the same holder."""


def stack_assignments(spec: StackSpec, first_deployer: str | None = None) -> list[Assignment]:
    """Lists each assignment once, however many pools or keys ask for it.

    :param first_deployer: The object id of whoever deployed the stack first, if someone has.
    """
    needs = [
        *_needs_of_identities(spec),
        *_needs_of_keys(spec),
        *_needs_of_pools(spec),
        *_needs_of_existing_pools(spec),
        *_needs_of_people(spec),
    ]
    uploads_files = any(grant.scope == Late("files") for _, grant in needs)
    needs += _needs_of_deployers_and_containers(spec, first_deployer, uploads_files=uploads_files)
    return _merged(spec, needs)


def listed_assignments(spec: StackSpec, first_deployer: str | None) -> list[Assignment]:
    """Lists the assignments to the principals that the config gives by object id, such as readers and deployers.

    It assumes that the stack uploads files, since finding that out would take a plan of every pool.
    """
    needs = [*_needs_of_people(spec), *_needs_of_deployers_and_containers(spec, first_deployer, uploads_files=True)]
    return _merged(spec, needs)


def _needs_of_deployers_and_containers(
    spec: StackSpec, first_deployer: str | None, *, uploads_files: bool
) -> Iterator[_Need]:
    deployers = _deployers(spec, first_deployer)
    for deployer in deployers:
        for grant in _deployers_grants(spec, uploads_files=uploads_files):
            yield deployer, grant
    yield from _needs_of_containers(spec, [deployer.name for deployer in deployers])


def _merged(spec: StackSpec, needs: list[_Need]) -> list[Assignment]:
    """Returns one assignment for each holder, role and scope, with the reasons of all the needs that ask for it."""
    assignments: dict[tuple[str, str, str], Assignment] = {}
    for holder, grant in needs:
        # An existing account is named by its id, so that a grant on the stand-in and one on that id are the same.
        placed = grant
        if grant.scope == Late("account") and spec.account.existing:
            placed = replace(grant, scope=spec.account.existing)
        key = (holder.kind, holder.name.lower(), placed.label)
        known = assignments.get(key, Assignment(holder, placed, ()))
        reasons = dict.fromkeys([*known.reasons, f"{holder.path}: {grant.why}"])
        assignments[key] = replace(known, reasons=tuple(reasons))
    return list(assignments.values())


def vault_names(spec: StackSpec) -> list[str]:
    """Returns the logical names of the vaults in which a deploy keeps secrets.

    The vault `batch` of a user-subscription account is not among them, since only Batch writes to it.
    """
    names = []
    if any(not certificate.vault_id for certificate in spec.certificates.values()):
        names.append("certificates")
    if spec.slurm:
        names.append("slurm")
    return names


def existing_identities(spec: StackSpec) -> dict[str, str]:
    """Returns the ids of the identities that the config brings, by config path."""
    identities = {"account.identity": spec.account.identity}
    if spec.storage:
        identities["storage.identity"] = spec.storage.identity
    if spec.slurm:
        identities["slurm.controller.identity"] = spec.slurm.controller.identity
        identities["slurm.login.identity"] = spec.slurm.login.identity
    identities |= {f"pools.{name}.identity": pool.identity for name, pool in sorted(spec.pools.items())}
    identities |= {f"pools.{name}.identity": pool.identity for name, pool in sorted(spec.existing_pools.items())}
    return {path: identity for path, identity in identities.items() if identity}


def _identity_holder(existing: str | None, logical_name: str, path: str) -> Holder:
    """Returns the identity that the config brings, or else the one that the stack makes under this logical name."""
    if existing:
        return Holder("existingIdentity", existing, path)
    return Holder("ownIdentity", logical_name, path)


def _needs_of_identities(spec: StackSpec) -> Iterator[_Need]:
    """Yields the roles of the Batch account's identities, and of Slurm's machines."""
    if not spec.account.existing and spec.account.auto_storage:
        yield _identity_holder(spec.account.identity, "batch.service", "account"), stack_grants.ACCOUNT_ON_AUTO_STORAGE
        if any(pool.applications for pool in spec.pools.values()):
            yield Holder("ownIdentity", "batch.node-reader", "applications"), stack_grants.NODE_READERS
    if spec.account.batch_service_object_id:
        batch = Holder("objectId", spec.account.batch_service_object_id, "account.allocation")
        yield batch, stack_grants.BATCH_ON_SUBSCRIPTION
        yield batch, stack_grants.batch_on_vault("batch")
    if spec.slurm:
        for kind, machines in (("controller", spec.slurm.controller), ("login", spec.slurm.login)):
            if machines.count:
                holder = _identity_holder(machines.identity, f"slurm.{kind}", f"slurm.{kind}")
                for grant in stack_grants.machine_grants(kind).values():
                    yield holder, grant


def _encryption_keys(spec: StackSpec) -> Iterator[tuple[Holder, str]]:
    """Yields a pair for each customer-managed key of the config: the identity that uses the key, and the key."""
    if spec.account.encryption_key:
        holder = _identity_holder(spec.account.identity, "batch.service", "account.encryptionKey")
        yield holder, spec.account.encryption_key
    if spec.storage and spec.storage.encryption_key:
        holder = _identity_holder(spec.storage.identity, "storage.encryption", "storage.encryptionKey")
        yield holder, spec.storage.encryption_key


def _needs_of_keys(spec: StackSpec) -> Iterator[_Need]:
    for holder, key in _encryption_keys(spec):
        for grant in key_grants(key):
            yield holder, grant


def unplaced_keys(spec: StackSpec) -> list[str]:
    """Returns the config path of each encryption key that is given by its URL, which is no scope for a role."""
    return [holder.path for holder, key in _encryption_keys(spec) if not key_grants(key)]


def unplaced_assignments(spec: StackSpec) -> list[Assignment]:
    """Returns the roles on `unplaced_keys`, with the URL as their scope. A stack neither assigns nor checks them."""
    return [
        Assignment(holder, Grant(Role.KEY_USER, key), (f"{holder.path}: Azure encrypts the account with this key.",))
        for holder, key in _encryption_keys(spec)
        if not key_grants(key)
    ]


def _needs_of_pools(spec: StackSpec) -> Iterator[_Need]:
    """Yields the roles of each pool's identity: those for the pool itself, and then those that only its work needs."""
    stack_context = StackContext(spec)
    for name, pool in sorted(spec.pools.items()):
        holder = _identity_holder(pool.identity, f"pool.{name}", f"pools.{name}")
        planned = pool
        if spec.slurm and name in spec.slurm.pools:
            planned = for_slurm(pool, spec.slurm)
            yield holder, stack_grants.MUNGE_READERS
        own_grants = plan_pool(name, planned, stack_context).grants
        for grant in (*own_grants, *submitter_grants(name, spec.account), *client_storage_grants(name, spec)):
            yield holder, grant
        for path, work in sorted(spec.work.items()):
            if work.pool == name:
                for grant in grants_relied_on(work, own_grants, stack_context):
                    if grant not in own_grants:
                        yield replace(holder, path=path), grant


def _needs_of_existing_pools(spec: StackSpec) -> Iterator[_Need]:
    stack_context = StackContext(spec)
    for path, work in sorted(spec.work.items()):
        pool = spec.existing_pools.get(work.pool)
        if pool and pool.identity:
            holder = Holder("existingIdentity", pool.identity, path)
            # The stack plans no grants for an existing pool itself, so there are none that the work could share.
            for grant in grants_relied_on(work, (), stack_context):
                yield holder, grant


def _listed_holders(key: str, entries: dict[str, PrincipalSpec]) -> list[Holder]:
    return [Holder("objectId", entry.principal_id, f"account.{key}.{name}") for name, entry in sorted(entries.items())]


def _deployers(spec: StackSpec, first_deployer: str | None) -> list[Holder]:
    if spec.account.deployers:
        return _listed_holders("deployers", spec.account.deployers)
    if first_deployer:
        return [Holder("objectId", first_deployer.lower(), "the first deployer")]
    return [Holder("firstDeployer", "", "the first deployer")]


def _deployers_grants(spec: StackSpec, *, uploads_files: bool) -> Iterator[Grant]:
    yield from stack_grants.deployers_on_account(spec.account)
    if uploads_files:
        yield stack_grants.DEPLOYERS_ON_FILES
    yield from map(stack_grants.deployers_on_vault, vault_names(spec))
    if spec.storage and not spec.storage.existing:
        yield from map(stack_grants.deployers_on_container, sorted(spec.storage.containers))


def _needs_of_people(spec: StackSpec) -> Iterator[_Need]:
    """Yields the roles of `account.readers`, and of the `account.submitters` that are given by their object id."""
    for reader in _listed_holders("readers", spec.account.readers):
        yield reader, stack_grants.READERS
    for submitter in _listed_holders("submitters", spec.account.outside_submitters):
        for grant in (stack_grants.SUBMITTERS, *submitters_account_grants(spec)):
            yield submitter, grant


def _needs_of_containers(spec: StackSpec, deployer_ids: list[str]) -> Iterator[_Need]:
    """Yields the roles on blob containers of their readers and writers, and of the submitters that do not deploy."""
    stack_context = StackContext(spec)
    for listed in listed_grants(stack_context.storage):
        holder = Holder("objectId", listed.principal_id, f"storage.containers.{listed.container}")
        scope = stack_context.container_id(None, listed.container)
        yield holder, Grant(listed.role, scope, "It is among the readers or writers.")
    for shared in submitters_grants(spec, deployer_ids):
        holder = Holder("objectId", shared.principal_id, "account.submitters")
        yield holder, Grant(shared.role, Late("container", shared.container), "A pool's jobAccess lists it.")
