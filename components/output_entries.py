"""The entry that a pool, a job, a schedule or a user has in the stack's outputs. `batchyard.outputs` reads them."""

from collections.abc import Mapping
from typing import Any

import pulumi

from batchyard.components.pool import Pool
from batchyard.dynamic import Job, Schedule
from batchyard.plan.pool.repair_settings import repair_settings
from batchyard.plan.sas import sas_expiry
from batchyard.spec import UserSpec


def pool_output(pool: Pool, secrets: Mapping[str, pulumi.Input[str]]) -> dict[str, Any]:
    output: dict[str, Any] = {
        "id": pool.id,
        "resourceId": pool.resource_id,
        "vmSize": pool.vm_size,
        **repair_settings(pool.spec),
        "identityClientId": pool.identity_client_id,
        "identityPrincipalId": pool.identity.principal_id,
        "identityResourceId": pool.identity.id,
        "startupSeconds": pool.startup_seconds,
    }
    tokens = {name: secrets[mount.sas.secret] for name, mount in pool.spec.mounts.items() if mount.sas}
    if tokens:
        # The tokens are secret, but the times at which they expire are not.
        output["sasExpires"] = pulumi.Output.unsecret(pulumi.Output.all(**tokens).apply(_expiry_times))
    return output


def _expiry_times(tokens: dict[str, str]) -> dict[str, str]:
    """Returns when each mount's SAS expires, by the mount's name. A SAS that does not say so is left out."""
    ends = {name: sas_expiry(str(token)) for name, token in tokens.items()}
    return {name: end.isoformat() for name, end in ends.items() if end}


def work_output(work: Job | Schedule) -> dict[str, Any]:
    return {"id": work.id, "poolId": work.pool_id}


def user_output(user: UserSpec) -> dict[str, Any]:
    output = user.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"password"})
    if user.password:
        # This is the name of the secret, and not its value.
        output["passwordSecret"] = user.password.secret
    return output
