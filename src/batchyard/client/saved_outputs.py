"""A copy of a stack's outputs, for someone who cannot read its Pulumi state."""

import json
from pathlib import Path

from batchyard.client.errors import InvalidArgument
from batchyard.dataplane.transport.client import Batch, metadata_of
from batchyard.outputs import PoolOutput, StackOutputs
from batchyard.plan.wire import POOL_KEY, Body

_HOW_TO_SAVE = "Save it with `pulumi stack output --json`."


def read_saved_outputs(file: Path) -> StackOutputs:
    """Reads a file that `pulumi stack output --json` has written."""
    try:
        # Given bytes, this also reads the UTF-16 that `>` writes in Windows PowerShell.
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise InvalidArgument(f"Cannot read {file}: {error.strerror}.", "outputs") from None
    except ValueError as error:
        raise InvalidArgument(f"{file} is not JSON ({error}). {_HOW_TO_SAVE}", "outputs") from None
    if not isinstance(document, dict) or "schemaVersion" not in document:
        raise InvalidArgument(f"{file} does not hold the outputs of a batchyard stack. {_HOW_TO_SAVE}", "outputs")
    return StackOutputs.read(document)


def with_todays_pools(outputs: StackOutputs, batch: Batch) -> StackOutputs:
    """Returns the saved outputs with the id of each replaced pool changed to that of its successor.

    A pool may have rolled since the outputs were saved, and a roll changes its id.
    """
    listed = batch.list("/pools", select="id,creationTime,metadata,identity")
    # While a roll lasts there are two, and the older one still serves.
    oldest_first = sorted(listed, key=lambda pool: pool["creationTime"])
    pools = dict(outputs.pools)
    for name, saved in outputs.pools.items():
        live_ids = [pool["id"] for pool in oldest_first if _is_same_or_successor(pool, name, saved)]
        if live_ids and saved.id not in live_ids:
            # The saved fallback sizes are dropped. They need not suit the successor's image or tasks.
            pools[name] = saved.model_copy(update={"id": live_ids[0], "fallback": None})
    return outputs.model_copy(update={"pools": pools})


def _is_same_or_successor(pool: Body, name: str, saved: PoolOutput) -> bool:
    """Tells whether a live pool is the saved one or its successor, by its name and its managed identity.

    The name alone would not do, since stacks that share an account may use the same one. The identity tells their pools
    apart, and a pool keeps it through every roll.
    """
    identities = (pool.get("identity") or {}).get("userAssignedIdentities") or []
    resource_ids = [identity["resourceId"].lower() for identity in identities]
    return metadata_of(pool).get(POOL_KEY) == name and (saved.identity_resource_id or "").lower() in resource_ids
