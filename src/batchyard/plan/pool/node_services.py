"""The programs that a Linux start task leaves running on its node: one removes unused images, and one samples load."""

import shlex

from batchyard.plan.script_files import load_script
from batchyard.spec.pool import PoolSpec

METRICS_FILE = "batchyard-metrics.jsonl"
"""The sampler keeps this file in the node's shared folder, where Batch's API can read it."""
SAMPLE_SECONDS = 30
SAMPLES_KEPT = 120
"""These samples cover the last hour."""

_FULL_PERCENT = 70
_UNUSED_MINUTES = 15
"""An image is removed only if its disk is `_FULL_PERCENT` full, and it has been unused for this long."""
_FIRST_IMAGES = "/var/lib/batchyard/first-images"
"""This file lists the images that a node had before its first task. They are never removed."""
_STAMPS = "/run/batchyard/image-stamps"
"""This folder has a file for each image, whose time says when the image was first seen or last used."""


def service_keys(pool: PoolSpec) -> list[str]:
    """Returns the pool's config keys that ask for a service."""
    keys = []
    if pool.containers and pool.containers.prune:
        keys.append("containers.prune")
    if pool.node_metrics:
        keys.append("nodeMetrics")
    return keys


def prune_script() -> str:
    return load_script("services/prune.sh", full_percent=_FULL_PERCENT, unused_minutes=_UNUSED_MINUTES)


def sampler_script() -> str:
    return load_script("services/sample.sh", sample_seconds=SAMPLE_SECONDS, samples_kept=SAMPLES_KEPT)


def with_services(script: str, pool: PoolSpec) -> str:
    """Returns a start task's script, followed by the steps that start the pool's services.

    The services come last, so that they find the images and drivers that the script brings. The script gets a subshell,
    since it may end with `exit 0`. A service that does not start says so, and does not fail the node.
    """
    if not service_keys(pool):
        return script
    steps = ["set -e"]
    if script:
        steps.append(f"(\n{script}\n)")
    steps.append(load_script("services/start.sh"))
    if pool.containers and pool.containers.prune:
        arguments = shlex.join([_FIRST_IMAGES, _STAMPS, *sorted(set(pool.containers.images))])
        start = f'start_service prune {shlex.quote(prune_script())} "$AZ_BATCH_NODE_ROOT_DIR" {arguments}'
        steps.append(load_script("services/keep_images.sh"))
        steps.append(_or_warning(f"keep_first_images {_FIRST_IMAGES} && {start}", "containers.prune"))
    if pool.node_metrics:
        start = f'start_service metrics {shlex.quote(sampler_script())} "$AZ_BATCH_NODE_SHARED_DIR/{METRICS_FILE}"'
        steps.append(_or_warning(start, "nodeMetrics"))
    return "\n".join(steps)


def _or_warning(command: str, key: str) -> str:
    return f'{command} || echo "batchyard: {key} did not start on this node" >&2'
