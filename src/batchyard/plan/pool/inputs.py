"""A pool's azure-native inputs, and the hash that decides when it rolls.

Batch changes very little on a pool that has nodes. So all other inputs go into a hash, which is part of the pool's id.
A change to one of them "rolls" the pool: a deploy makes a new pool, moves the work there, and deletes the old one.
"""

from collections.abc import Collection
from dataclasses import dataclass

from batchyard.autoscale.presets import formula_for
from batchyard.plan.job.task_host import host_metadata
from batchyard.plan.late import Late, with_stand_ins
from batchyard.plan.names import digest
from batchyard.plan.pool.grants import Grant, pool_grants
from batchyard.plan.pool.inbound_nat import nat_pools
from batchyard.plan.pool.machine import machine_body
from batchyard.plan.pool.mounts import mount_body
from batchyard.plan.pool.security import upgrade_policy
from batchyard.plan.pool.start_task import plan_start_task
from batchyard.plan.pool.tags import pool_tags
from batchyard.plan.resource_files import Upload
from batchyard.plan.stack_context import StackContext
from batchyard.plan.wire import IDENTITY_KEY, OWNER_KEY, POOL_KEY, Body, compact, iso_duration, merge_patch, pairs
from batchyard.spec import NodesSpec, PoolSpec, UserAccountSpec

LIVE_INPUTS = frozenset({"scaleSettings", "metadata", "tags"})
"""The inputs that Batch changes on a pool that has nodes.

Every other input is hashed, so a change to it makes a new pool.
"""

_LIVE_FIELDS = ("nodes", "autoscale", "resize_timeout", "metadata", "tags", "readiness", "job_access")
_ROLLING_FIELDS = (
    "vm_size",
    "pool_id",
    "image",
    "windows",
    "subnet",
    "identity",
    "task_slots",
    "fill",
    "inter_node",
    "zones",
    "display_name",
    "os_disk_gib",
    "os_disk_type",
    "os_disk_caching",
    "os_upgrades",
    "security",
    "accelerated_networking",
    "data_disks",
    "containers",
    "mounts",
    "certificates",
    "applications",
    "user_accounts",
    "start_task",
    "node_metrics",
    "gpu_driver",
    "extensions",
    "public_ips",
    "inbound_nat",
    "apptainer",
)
UPDATE_POLICY = {
    **dict.fromkeys(_LIVE_FIELDS, "live"),
    **dict.fromkeys(_ROLLING_FIELDS, "roll"),
    "previous_name": "live",
    "fallback_sizes": "live",
    "rollout": "live; `revision` rolls",
    "overrides": "roll, apart from `scaleSettings`, `metadata` and `tags`",
}
"""This says what a change to each field of a PoolSpec does, for previews and the manual. The hash does not use it."""

HASH_TAG = "batchyardHash"
"""A pool with a fixed id cannot show its hash in that id, so it has this tag."""
_LABEL_INPUTS = ("metadata", "tags")
"""A pool's labels. They are the only inputs that change in place on a pool that Slurm sizes."""


@dataclass(frozen=True)
class PoolPlan:
    """All that a deploy needs to declare one pool."""

    id: str
    hash: str
    inputs: Body
    """The pool's inputs in azure-native's camelCase, with stand-ins for ids and secrets."""
    grants: list[Grant]
    uploads: list[Upload]
    former_hash: str
    """Release 1 gave the same config this hash. It differs for a Slurm pool with metadata or tags, which it hashed."""

    @property
    def live_hash(self) -> str:
        """Returns a hash of the inputs that Batch can change in place."""
        return digest({key: self.inputs.get(key) for key in LIVE_INPUTS}, 16)


def plan_pool(name: str, pool: PoolSpec, stack_context: StackContext, *, is_sized_elsewhere: bool = False) -> PoolPlan:
    """Plans the pool that has this name in the config.

    :param is_sized_elsewhere: Slurm sizes the pool, so the size that it is made with is hashed and never set again.
    """
    start_task, uploads = plan_start_task(pool, stack_context, name)
    own_metadata = {OWNER_KEY: stack_context.owner, POOL_KEY: name, **host_metadata(pool)}
    inputs = _inputs(pool, stack_context, start_task, own_metadata)
    overrides = with_stand_ins(pool.overrides)
    # These are the inputs as release 1 made them. It had no key for a pool's own tags, so those are added afterwards.
    former_inputs = merge_patch(inputs, overrides)
    if pool.tags:
        inputs = {**inputs, "tags": pool_tags(stack_context.stack.tags, pool.tags)}
    inputs = merge_patch(inputs, overrides)

    if is_sized_elsewhere:
        # batchyard's own metadata stays in the hash, so that a pool without labels keeps the hash of release 1.
        hashed_inputs = {**_without(inputs, _LABEL_INPUTS), "metadata": pairs(own_metadata)}
        pool_hash = _hash(hashed_inputs, pool, stack_context)
        former_hash = _hash(former_inputs, pool, stack_context)
    else:
        pool_hash = _hash(_without(inputs, LIVE_INPUTS), pool, stack_context)
        former_hash = pool_hash
    if pool.pool_id:
        inputs["tags"] = {**inputs.get("tags", {}), HASH_TAG: pool_hash}

    return PoolPlan(
        id=pool.pool_id or f"{name}-{pool_hash}",
        hash=pool_hash,
        inputs=inputs,
        grants=pool_grants(pool, stack_context, uploads_files=bool(uploads)),
        uploads=uploads,
        former_hash=former_hash,
    )


def earlier_identities(name: str, plan: PoolPlan, previous: tuple[str, PoolPlan] | None) -> list[tuple[str, str]]:
    """Lists each other name and hash under which the state may hold the same pool.

    :param previous: This is the pool's `previousName`, with the plan that today's config gives under that name.
    """
    candidates = [(name, plan.former_hash)]
    if previous:
        previous_name, previous_plan = previous
        candidates += [(previous_name, previous_plan.hash), (previous_name, previous_plan.former_hash)]
    return [candidate for candidate in dict.fromkeys(candidates) if candidate != (name, plan.hash)]


def _inputs(pool: PoolSpec, stack_context: StackContext, start_task: Body | None, own_metadata: dict[str, str]) -> Body:
    """Builds a pool's inputs for azure-native.

    Existing pools would roll if their inputs changed, so a new config key must add nothing here by default.
    """
    identities = [Late("identity")]
    metadata: Body = {**pool.metadata, **own_metadata}
    if pool.applications and stack_context.has_node_reader:
        # Nodes fetch packages as the account's one node identity, which the pool must therefore have too.
        identities.append(Late("nodeReader"))
        if pool.identity or stack_context.stack.names.identity:
            # A generated name would show which of the two identities is the pool's own. This one's name was chosen by
            # the user, so the metadata says which it is.
            metadata[IDENTITY_KEY] = Late("identity")
    mounts = [mount_body(name, mount, stack_context) for name, mount in sorted(pool.mounts.items())]
    packages = [
        {"id": Late("application", name), "version": stack_context.application_version(name)}
        for name in sorted(set(pool.applications))
    ]
    return compact(
        {
            "vmSize": pool.vm_size,
            "displayName": pool.display_name,
            "deploymentConfiguration": {"virtualMachineConfiguration": machine_body(pool, stack_context)},
            "identity": {"type": "UserAssigned", "userAssignedIdentities": identities},
            "networkConfiguration": _network(pool, stack_context),
            "interNodeCommunication": "Enabled" if pool.inter_node else None,
            "taskSlotsPerNode": pool.slots,
            "taskSchedulingPolicy": {"nodeFillType": (pool.fill or "spread").capitalize()},
            "mountConfiguration": mounts,
            "applicationPackages": packages,
            "userAccounts": [_user_account(name, user) for name, user in sorted(pool.user_accounts.items())],
            "startTask": start_task,
            "upgradePolicy": upgrade_policy(pool),
            "scaleSettings": scale_settings(pool),
            "metadata": pairs(metadata),
            "tags": stack_context.stack.tags,
        }
    )


def _without(inputs: Body, keys: Collection[str]) -> Body:
    return {key: value for key, value in inputs.items() if key not in keys}


def _hash(inputs: Body, pool: PoolSpec, stack_context: StackContext) -> str:
    """Hashes the inputs, and the other facts whose change must roll the pool.

    The last two parts are added only when they are set, so that a pool without them keeps the hash that it has.
    """
    # A share stays mounted from the address that it had when the node started. A private endpoint changes that address.
    mounts_shares = any(mount.share for mount in pool.mounts.values())
    has_private_shares = mounts_shares and "file" in stack_context.stack.network.private_endpoints
    parts = [inputs, pool.rollout.revision, stack_context.sharing_mark, has_private_shares]
    if stack_context.stack.revision:
        # The two revisions stay apart. In a sum, raising one and lowering the other would roll nothing.
        parts.append(stack_context.stack.revision)
    if pool.identity:
        # The inputs have only a stand-in for the identity, which is the same whichever identity the config names.
        parts.append(pool.identity.lower())
    return digest(parts, 8)


def _network(pool: PoolSpec, stack_context: StackContext) -> Body:
    return compact(
        {
            "subnetId": stack_context.subnet(pool),
            "publicIPAddressConfiguration": public_addresses(pool),
            "enableAcceleratedNetworking": pool.accelerated_networking or None,
            "endpointConfiguration": compact({"inboundNatPools": nat_pools(pool)}),
        }
    )


def public_addresses(pool: PoolSpec) -> Body:
    if pool.own_addresses:
        return {"provision": "UserManaged", "ipAddressIds": sorted(pool.own_addresses)}
    return {"provision": "BatchManaged" if pool.public_ips else "NoPublicIPAddresses"}


def _user_account(name: str, user: UserAccountSpec) -> Body:
    on_linux = {"sshPrivateKey": with_stand_ins(user.ssh_private_key), "uid": user.uid, "gid": user.gid}
    return compact(
        {
            "name": name,
            "password": with_stand_ins(user.password),
            "elevationLevel": "Admin" if user.admin else "NonAdmin",
            "linuxUserConfiguration": compact(on_linux),
            "windowsUserConfiguration": {"loginMode": user.login_mode.capitalize()} if user.login_mode else None,
        }
    )


def scale_settings(pool: PoolSpec) -> Body:
    if pool.autoscale:
        formula = formula_for(pool.autoscale, pool.slots)
        return {"autoScale": {"formula": formula, "evaluationInterval": iso_duration(pool.autoscale.interval)}}
    nodes = pool.nodes or NodesSpec()
    return {
        "fixedScale": {
            "targetDedicatedNodes": nodes.dedicated,
            "targetLowPriorityNodes": nodes.spot,
            "resizeTimeout": iso_duration(pool.resize_timeout),
            "nodeDeallocationOption": "TaskCompletion",
        }
    }
