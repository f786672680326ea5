"""Works out a stack's outputs from the resources in its state.

Pulumi stores outputs only at the end of a deploy that succeeds. After a failed first deploy there are none, and
after a later one they describe the deploy before it.

Each resource is an `Entry`. Only batchyard's dynamic resources have a `kind`, so `entry.kind` is the test for one.
"""

import re
from collections.abc import Collection
from typing import Any

from batchyard.errors import BatchyardError
from batchyard.outputs import SCHEMA_VERSION, StackOutputs
from batchyard.plan.access.roles import Role
from batchyard.plan.names import identity_mark
from batchyard.plan.slurm.cluster import job_prefix
from batchyard.plan.wire import Body, merge_patch
from batchyard.recovery.state import Entry, State, is_secret
from batchyard.spec.resource_ids import group_of, name_of

_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""With `--continue-on-error`, Pulumi stores this for the output of a resource that failed."""


def current_outputs(state: State) -> StackOutputs:
    """Returns the stored outputs, brought up to date with the resources that the state holds."""
    stored = _stored_outputs(state)
    if stored and stored["schemaVersion"] != SCHEMA_VERSION:
        # This raises the error about the version.
        return StackOutputs.read(stored)
    entries = _live_entries(state)
    account = _account(entries)
    if account is None:
        if not stored:
            raise BatchyardError("The stack has no Batch account yet. Deploy it with `pulumi up` first.")
        return StackOutputs.read(stored)

    # The stored outputs know more about these than the resources do, so these only fill gaps.
    fallbacks = {
        "schemaVersion": SCHEMA_VERSION,
        "resourceGroup": _resource_group(entries, account["id"]),
        "network": _network(entries),
        "storage": _storage(entries),
        "slurm": _slurm(entries, owners_in(state)),
    }
    # A deploy that failed may have changed these, so they win over the stored outputs.
    pools = _pools(entries, account["id"])
    updates = {
        "account": account,
        "pools": pools,
        "jobs": {job.name: _job_or_schedule(job) for job in _of_type(entries, "Job")},
        "schedules": {schedule.name: _job_or_schedule(schedule) for schedule in _of_type(entries, "Schedule")},
        "users": _users(entries),
        "jobAccess": {name: _job_access(entries, name) for name in pools},
    }
    return StackOutputs.read(merge_patch(merge_patch(fallbacks, stored), updates))


def owners_in(state: State) -> set[str]:
    """Returns the owners that the stack writes into the metadata of its pools and jobs. A renamed stack has several."""
    owners = set()
    for entry in _live_entries(state):
        owner = entry.inputs.get("owner")
        if entry.kind and owner and isinstance(owner, str):
            owners.add(owner)
    return owners


def _stored_outputs(state: State) -> Body:
    for entry in state.entries:
        if entry.type == "pulumi:pulumi:Stack":
            outputs: Body = _as_shown(entry.outputs)
            # Outputs without this key come from a program of the user's own.
            return outputs if "schemaVersion" in outputs else {}
    return {}


def _live_entries(state: State) -> list[Entry]:
    """Returns batchyard's resources, apart from those that have been replaced, with their secrets masked.

    A dynamic resource counts as soon as a deploy has begun to create it, even if that deploy was then killed.
    """
    entries = state.entries
    for operation in state.operations:
        if operation.verb == "creating" and operation.entry.kind:
            entries.append(operation.entry)
    live = [entry for entry in entries if entry.is_batchyards and not entry.is_replaced]
    return [entry.changed(inputs=_as_shown(entry.inputs), outputs=_as_shown(entry.outputs)) for entry in live]


def _as_shown(value: Any) -> Any:
    """Returns the value as `pulumi stack output` shows it, but without the parts that are unknown."""
    if is_secret(value):
        return "[secret]"
    if isinstance(value, dict):
        return {key: _as_shown(item) for key, item in value.items() if item != _UNKNOWN}
    if isinstance(value, list):
        return [_as_shown(item) for item in value if item != _UNKNOWN]
    return value


def _of_type(entries: list[Entry], type_name: str, inside: str | None = None) -> list[Entry]:
    """Returns the entries of one type.

    `type_name` is the last part of a type, such as `Pool`. `inside` is a component, such as `Storage`.
    """
    matches = [entry for entry in entries if entry.type.endswith(f":{type_name}")]
    if inside:
        return [entry for entry in matches if f"batchyard:index:{inside}$" in entry.urn]
    return matches


def _account(entries: list[Entry]) -> Body | None:
    for entry in _of_type(entries, "BatchAccount"):
        endpoint = entry.outputs.get("accountEndpoint")
        if endpoint:
            return {"id": entry.id, "name": name_of(entry.id), "url": f"https://{endpoint}"}
    # An account that existed before the stack is not in its state, but each dynamic resource in the account names it.
    for entry in entries:
        account = entry.inputs.get("account")
        if entry.kind and isinstance(account, dict):
            return {"id": account["id"], "name": name_of(account["id"]), "url": account["url"]}
    return None


def _resource_group(entries: list[Entry], account_id: str) -> str:
    groups = _of_type(entries, "ResourceGroup")
    return name_of(groups[0].id) if groups else group_of(account_id)


def _pools(entries: list[Entry], account_id: str) -> Body:
    pools_by_id = {name_of(pool.id): pool for pool in _of_type(entries, "Pool")}
    pools = {}
    for name, pool_id in sorted(_pool_ids_by_name(entries, pools_by_id.keys()).items()):
        pools[name] = {
            "id": pool_id,
            "resourceId": f"{account_id}/pools/{pool_id}",
            "vmSize": pools_by_id[pool_id].inputs.get("vmSize", ""),
            "existing": False,
            **_identity_ids(_identity_of(entries, name)),
            **_sizes_and_readiness(entries, pool_id),
        }
    return pools


def _sizes_and_readiness(entries: list[Entry], pool_id: str) -> Body:
    """Returns the pool's readiness, its fallback and the VM size in use, as far as its `PoolReady` knows them."""
    for entry in _of_type(entries, "PoolReady"):
        ready = entry.outputs
        if ready.get("poolId") != pool_id:
            continue
        known = {"readiness": ready.get("readiness"), "fallback": ready.get("fallback")}
        # This corrects the size from the Batch pool's inputs, which is the first, or whichever the last refresh saw.
        if ready.get("otherSize"):
            known["vmSize"] = ready["otherSize"]
        elif ready.get("fallback"):
            known["vmSize"] = ready["fallback"]["sizes"][0]
        return known
    # The pool never became ready. In the merge, None removes the fallback that the stored outputs may have.
    return {"fallback": None}


def _identity_of(entries: list[Entry], pool: str) -> Entry | None:
    """Returns the identity that the latest deploy declared for a pool, which the state lists first."""
    # These are the logical names of an identity that the stack makes, and of one that existed before it.
    names = (f"pool.{pool}", f"pool.{pool}.existing")
    return next((entry for entry in _of_type(entries, "UserAssignedIdentity") if entry.name in names), None)


def _identity_ids(identity: Entry | None) -> Body:
    if identity is None:
        return {"identityClientId": ""}
    return {
        "identityClientId": identity.outputs.get("clientId") or "",
        "identityPrincipalId": identity.outputs.get("principalId"),
        "identityResourceId": identity.id,
    }


def _pool_ids_by_name(entries: list[Entry], existing_ids: Collection[str]) -> dict[str, str]:
    """Returns the Batch id of each pool, by its name.

    A name stands for the pool that last became ready, or else for the latest one that has a drain. Failing both, it
    stands for the latest one that has a guard, since a deploy can stop between making a pool and making its drain.
    """
    pool_ids: dict[str, str] = {}
    # The first match for a name stays. Of each type, the state lists first what the latest deploy declared.
    for entry in [*_of_type(entries, "PoolDrain"), *_of_type(entries, "PoolGuard")]:
        if entry.inputs["poolId"] in existing_ids:
            pool_ids.setdefault(entry.inputs["pool"], entry.inputs["poolId"])
    for entry in _of_type(entries, "PoolReady"):
        if entry.outputs.get("poolId") in existing_ids:
            pool_ids[entry.inputs["pool"]] = entry.outputs["poolId"]
    return pool_ids


def _job_or_schedule(entry: Entry) -> Body:
    """Returns the output for a job or schedule. One that is still being made has neither an id nor outputs."""
    return {"id": entry.id or entry.name, "poolId": entry.outputs.get("poolId") or entry.inputs["poolId"]}


def _users(entries: list[Entry]) -> Body:
    """Rebuilds the output `users`. A user has one resource on each pool, whose logical name is POOL.USER."""
    users: Body = {}
    for entry in sorted(_of_type(entries, "NodeUser"), key=lambda entry: entry.name):
        name = entry.inputs["userName"]
        user = users.setdefault(name, {"pools": []})
        pool = entry.name.removesuffix(f".{name}")
        if pool not in user["pools"]:
            user["pools"].append(pool)
        for key in ("admin", "expires", "sshPublicKey"):
            if key in entry.inputs:
                user[key] = entry.inputs[key]
    return users


def _job_access(entries: list[Entry], pool: str) -> Body:
    """Rebuilds a pool's entry in the output `jobAccess`.

    The access is read from the logical names of the pool's role assignments. Such a name is POOL.ROLE.container.NAME,
    or POOL.ROLE.files for the uploads. The assignments of an existing identity belong to no one pool. Their names have
    `pools` in place of POOL and end in the identity's mark, so they are first rewritten into the usual form.
    """
    assignments = sorted(entry.name for entry in _of_type(entries, "RoleAssignment", inside="Pool"))
    identity = _identity_of(entries, pool)
    if identity and identity.name.endswith(".existing"):
        mark = f".{identity_mark(identity.id)}"
        shared = [entry.name for entry in _of_type(entries, "RoleAssignment", inside="ResourceGroup")]
        assignments = sorted(pool + name.removeprefix("pools").removesuffix(mark) for name in shared if mark in name)

    def containers_with(role: Role) -> list[str]:
        prefix = f"{pool}.{role.slug}.container."
        return [name.removeprefix(prefix) for name in assignments if name.startswith(prefix)]

    access: Body = {"read": containers_with(Role.BLOB_READER), "write": containers_with(Role.BLOB_CONTRIBUTOR)}
    if f"{pool}.{Role.BLOB_READER.slug}.files" in assignments:
        for account in _of_type(entries, "StorageAccount", inside="Account"):
            access["filesUrl"] = f"{_blob_endpoint(account)}batchyard-files"
    if any(not account.inputs.get("autoStorage") for account in _of_type(entries, "BatchAccount")):
        access["autoStorage"] = False
    return access


def _blob_endpoint(account: Entry) -> str:
    return str(account.outputs.get("primaryEndpoints", {}).get("blob", ""))


def _network(entries: list[Entry]) -> Body:
    networks = _of_type(entries, "VirtualNetwork")
    return {
        "id": networks[0].id if networks else "",
        "subnetIds": {name_of(subnet.id): subnet.id for subnet in _of_type(entries, "Subnet")},
    }


def _storage(entries: list[Entry]) -> Body | None:
    """Returns the storage account that holds the containers. One for file shares has a name that ends in a protocol."""
    for account in _of_type(entries, "StorageAccount", inside="Storage"):
        if not account.name.endswith((".smb", ".nfs")):
            return {"id": account.id, "name": name_of(account.id), "blobEndpoint": _blob_endpoint(account)}
    return None


def _slurm(entries: list[Entry], owners: set[str]) -> Body | None:
    controller_hosts = _slurm_hosts(entries, "controller")
    if not controller_hosts:
        return None
    return {
        "loginHosts": _slurm_hosts(entries, "login"),
        "controllerHosts": controller_hosts,
        # There is one owner unless the stack was renamed. A prefix in the stored outputs wins over this one.
        "jobPrefix": job_prefix(min(owners, default="")),
    }


def _slurm_hosts(entries: list[Entry], role: str) -> list[str]:
    """Returns the DNS name of each VM with this role, or its private address if it is not public."""

    def outputs_by_name(type_name: str) -> dict[str, Body]:
        return {entry.name: entry.outputs for entry in _of_type(entries, type_name, inside="SlurmCluster")}

    # A VM, its network interface and its public address all have the same logical name.
    interfaces = outputs_by_name("NetworkInterface")
    public_addresses = outputs_by_name("PublicIPAddress")
    machines = _of_type(entries, "VirtualMachine", inside="SlurmCluster")
    hosts = []
    for name in sorted(machine.name for machine in machines):
        if not re.search(rf"\.{role}\d+$", name) or name not in interfaces:
            continue
        dns_name = public_addresses.get(name, {}).get("dnsSettings", {}).get("fqdn")
        hosts.append(str(dns_name or interfaces[name]["ipConfigurations"][0].get("privateIPAddress", "")))
    return hosts
