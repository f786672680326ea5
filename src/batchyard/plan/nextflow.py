"""The text of a nextflow.config for a stack. It holds no secret: Nextflow reads any from AZURE_* variables."""

import math
from dataclasses import dataclass
from datetime import timedelta

from batchyard.spec.nextflow import SYSTEM_IDENTITY, NextflowSpec


@dataclass(frozen=True)
class DeployedNames:
    """The names and addresses in a nextflow.config that are known only once the stack is deployed.

    Azure allows no quote in any of them, so none is escaped.
    """

    location: str
    account: str
    url: str
    storage: str
    pool_id: str
    client_ids: dict[str, str]
    """The client id of each pool's identity, by the pool's name."""


def nextflow_config(nextflow: NextflowSpec, names: DeployedNames) -> str:
    # Nextflow would round the duration down to whole hours, so it is rounded up here.
    token_hours = math.ceil(nextflow.token_duration / timedelta(hours=1))
    lines = [
        "process.executor = 'azurebatch'",
        f"process.queue = '{names.pool_id}'",
        f"workDir = 'az://{nextflow.container}/work'",
    ]
    if nextflow.fusion:
        lines += ["wave.enabled = true", "fusion.enabled = true"]
    lines += [
        "",
        "azure {",
        f"    {_sign_in(nextflow, names)}",
        f"    storage.accountName = '{names.storage}'",
        f"    storage.tokenDuration = '{token_hours}h'",
        "    batch {",
        *(f"        {line}" for line in _batch_settings(nextflow, names)),
        "    }",
        "}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _sign_in(nextflow: NextflowSpec, names: DeployedNames) -> str:
    """Returns the line of Nextflow's config that says how it signs in.

    Nextflow takes a managed identity only from its config, although its manual also names variables.
    """
    if nextflow.managed_identity is None:
        return "// Nextflow signs in with AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET."
    if nextflow.head_pool:
        # Nextflow itself runs as a task on this pool, and so has the pool's identity.
        return f"managedIdentity.clientId = '{names.client_ids[nextflow.head_pool]}'"
    if nextflow.managed_identity == SYSTEM_IDENTITY:
        return "managedIdentity.system = true"
    return f"managedIdentity.clientId = '{nextflow.managed_identity}'"


def _batch_settings(nextflow: NextflowSpec, names: DeployedNames) -> list[str]:
    settings = [
        f"location = '{names.location}'",
        f"accountName = '{names.account}'",
        f"endpoint = '{names.url}'",
        # Nextflow uses the stack's pool, and makes none of its own.
        "autoPoolMode = false",
        "allowPoolCreation = false",
        # Each process is a Batch job, which counts against the account's quota until it has ended.
        "terminateJobsOnCompletion = true",
    ]
    if nextflow.fusion:
        # With Fusion, tasks reach their data as the pool's identity, and need no copy tool (azcopy).
        settings.append("copyToolInstallMode = 'off'")
        settings.append(f"poolIdentityClientId = '{names.client_ids[nextflow.pool]}'")
    else:
        settings.append(f"copyToolInstallMode = '{nextflow.azcopy}'")
    return settings
