"""A pool as Batch shows it, for a job that comes from outside the stack."""

from dataclasses import dataclass
from typing import Self

from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.plan.job.task_host import APPTAINER_KEY, VOLUMES_KEY, TaskHost
from batchyard.plan.wire import IDENTITY_KEY, OWNER_KEY, Body
from batchyard.spec import PoolSpec, catalogue
from batchyard.spec.autoscale import AutoscaleSpec
from batchyard.spec.image import ImageSpec
from batchyard.spec.node_extras import UserAccountSpec
from batchyard.spec.pool import ContainersSpec, NodesSpec
from batchyard.spec.resource_ids import name_of
from batchyard.spec.secret_refs import SecretRef

# Batch does not show a user's password, and a job needs only the name.
_SOME_USER = UserAccountSpec.model_construct(password=SecretRef.model_construct(secret=""))


@dataclass(frozen=True)
class LivePool:
    """What a job needs to know of a pool, read from Batch and not from a config."""

    id: str
    spec: PoolSpec
    """The pool as a spec, which has only the fields that bear on a job, and is not validated."""
    host: TaskHost
    owner: str
    """The stack that made the pool, from its metadata. It is plain `batchyard` for a pool that no stack made."""
    identity: str | None
    """The managed identity as which its tasks reach storage."""

    @classmethod
    def read(cls, batch: Batch, pool_id: str) -> Self:
        return cls.of(batch.get(path("pools", pool_id)))

    @classmethod
    def of(cls, pool: Body) -> Self:
        machine = pool["virtualMachineConfiguration"]
        marks = metadata_of(pool)
        size = catalogue.vm_sizes().get(pool["vmSize"].lower())
        nodes = NodesSpec(dedicated=pool.get("targetDedicatedNodes", 0), spot=pool.get("targetLowPriorityNodes", 0))
        formula = AutoscaleSpec.model_construct(formula=pool.get("autoScaleFormula") or "unknown")
        spec = PoolSpec.model_construct(
            # Batch may change a size's letter case. One that the catalogue lacks gets `Standard_` and then capitals,
            # which is how `PoolSpec.has_gpus` knows a GPU series such as `Standard_NC`.
            vm_size=size.name if size else f"Standard_{pool['vmSize'].partition('_')[2].upper()}",
            image=ImageSpec.model_construct(node_agent=machine["nodeAgentSKUId"]),
            nodes=None if pool.get("enableAutoScale") else nodes,
            autoscale=formula if pool.get("enableAutoScale") else None,
            task_slots=pool.get("taskSlotsPerNode", 1),
            inter_node=pool.get("enableInterNodeCommunication", False),
            containers=ContainersSpec() if machine.get("containerConfiguration") else None,
            # Nothing says whether a pool that batchyard did not make has Apptainer, so it is taken to have it.
            apptainer=APPTAINER_KEY in marks or OWNER_KEY not in marks,
            user_accounts={user["name"]: _SOME_USER for user in pool.get("userAccounts") or []},
        )
        volumes = [volume for volume in marks.get(VOLUMES_KEY, "").split(",") if volume]
        return cls(pool["id"], spec, TaskHost.of(spec, volumes), marks.get(OWNER_KEY, "batchyard"), _own_identity(pool))


def _own_identity(pool: Body) -> str | None:
    """Returns the id of the pool's own identity, if it has one.

    A pool with application packages has a second identity, the account's, for reading those.
    """
    identities: list[str] = [
        item["resourceId"] for item in (pool.get("identity") or {}).get("userAssignedIdentities", [])
    ]
    named = metadata_of(pool).get(IDENTITY_KEY)
    if named:
        return named
    # The metadata names the identity only if the user chose it or its name. A generated name starts with `pool-`.
    for identity in identities:
        if name_of(identity).startswith("pool-"):
            return identity
    return identities[0] if identities else None
