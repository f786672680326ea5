"""The faults that release 1 gave some pools, and that are corrected since.

A correction changes the pool's hash, so the pool is replaced although its config is the same. The preview says why.
"""

from batchyard.plan.pool import blobfuse
from batchyard.plan.stack_context import StackContext
from batchyard.spec import PoolSpec


def corrections(pool: PoolSpec, stack_context: StackContext) -> list[str]:
    """Returns a phrase for each correction that changes this pool.

    A correction changes nothing if the pool's `overrides` replace the input that it corrects.
    """
    reasons = []
    blob_mounts = [mount for mount in pool.mounts.values() if mount.container]
    if "mountConfiguration" not in pool.overrides:
        if any(map(blobfuse.switches_cache_off, blob_mounts)):
            reasons.append("its blob mounts must show what other nodes write")
        if any(map(blobfuse.reuses_cache_folder, blob_mounts)):
            reasons.append("its blob mounts must come back after a reboot")
    if pool.applications and not _overrides_start_command(pool):
        reasons.append("a node that lacks one of its packages must fail")
        if pool.is_windows:
            reasons.append("its package links must survive a reboot")
        elif any(_has_capitals(name, stack_context) for name in pool.applications):
            reasons.append("its packages must be found in any letter case")
    if _has_corrected_agent(pool):
        reasons.append("its Arm image needs the Arm node agent")
    return reasons


def _has_corrected_agent(pool: PoolSpec) -> bool:
    """Tells whether batchyard chooses the Arm node agent of Ubuntu 24.04, where release 1 chose the one for x64."""
    image = pool.chosen_image
    if image.node_agent or _overrides_node_agent(pool):
        return False
    return image.agent.endswith("24.04-arm64")


def _overrides_node_agent(pool: PoolSpec) -> bool:
    """Tells whether a pool's `overrides` set its node agent.

    Overrides are a merge patch, in which anything but a map replaces the whole section, and so the agent too.
    """
    patch = pool.overrides.get("deploymentConfiguration", {})
    if isinstance(patch, dict):
        patch = patch.get("virtualMachineConfiguration", {})
    return not isinstance(patch, dict) or "nodeAgentSkuId" in patch


def _overrides_start_command(pool: PoolSpec) -> bool:
    """Tells whether a pool's `overrides` set its start task's command, or replace the whole start task."""
    patch = pool.overrides.get("startTask", {})
    return not isinstance(patch, dict) or "commandLine" in patch


def _has_capitals(application: str, stack_context: StackContext) -> bool:
    text = stack_context.application_name(application) + stack_context.application_version(application)
    return text != text.lower()
