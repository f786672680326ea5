"""Rebuilds as much of a pool's config as its cost and its cores depend on, from its stored description."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from batchyard.plan.pool.capacity import least_nodes, most_nodes
from batchyard.plan.pool.deployed import with_deployed_scale
from batchyard.plan.pool.description import PoolDescription
from batchyard.spec import PoolSpec

_BILLED_PATH = re.compile(
    r"(autoscale|containers|dataDisks|fallbackSizes|image|nodes|osDiskGiB|osDiskType|publicIps|slurm|vmSize|windows"
    # Extensions are left out. They are free, and a key of their settings may have dots, which would split its path.
    r"|overrides\.(deploymentConfiguration(?!\.\w+\.extensions)|networkConfiguration|scaleSettings|vmSize))\b"
)
_PATH_STEP = re.compile(r"\[\d+\]|[^.\[]+")
"""This splits a path such as `dataDisks[0].lun` into `dataDisks`, `[0]` and `lun`."""
_ANY_ADDRESS = "/subscriptions/any/resourceGroups/any/providers/Microsoft.Network/publicIPAddresses/any"
_PATHS_OF_LISTS = ("fallbackSizes", "publicIps", "autoscale.workingHours.days")
"""These billed fields can hold a list of plain values, which is stored whole, as JSON."""


def billed_fields(pool: PoolDescription | None) -> dict[str, str]:
    fields = pool.fields if pool else {}
    return {path: text for path, text in fields.items() if _BILLED_PATH.match(path)}


def vm_sizes(pool: PoolDescription) -> list[str]:
    """Returns every size that a pool's nodes may have."""
    overridden = pool.fields.get("overrides.vmSize")
    if overridden:
        return [overridden]
    spec = pool_from(billed_fields(pool))
    return [pool.vm_size, *(spec.fallback_sizes if spec else ())]


def with_overridden_nodes(pool: PoolDescription) -> PoolDescription:
    """Returns the description with the numbers of nodes that Azure gets. The stored ones ignore `overrides`."""
    spec = pool_from(billed_fields(pool))
    if spec is None or "scaleSettings" not in spec.overrides:
        return pool
    sized = with_deployed_scale(spec)
    if sized is None:
        return replace(pool, most=None)
    return replace(pool, least=least_nodes(sized), most=most_nodes(sized))


def with_overrides(pool: PoolDescription) -> PoolDescription:
    """Returns the description with both the VM size and the numbers of nodes that Azure gets."""
    vm_size = pool.fields.get("overrides.vmSize") or pool.vm_size
    return replace(with_overridden_nodes(pool), fields={**pool.fields, "vmSize": vm_size})


def pool_from(fields: Mapping[str, str]) -> PoolSpec | None:
    """Rebuilds a pool's spec from its `billed_fields`. Returns None if this release cannot read them."""
    config: dict[str, Any] = {}
    for path, text in fields.items():
        if path == "publicIps" and text.startswith("["):
            # The stack does not pay for the user's own addresses, and a long list of them is stored cut short. So one
            # made-up address stands for the list.
            config["publicIps"] = [_ANY_ADDRESS]
        elif path.startswith("containers"):
            # Only the disk that containers need is billed, and their registries are declared elsewhere.
            config["containers"] = {}
        # An image's alias is stored with a version, but a config cannot have both. The cost does not depend on it.
        elif path != "image.version":
            _put(config, path, _value(path, text))
    # The description of a pool that Slurm scales has Slurm's limits under this key, in the form of `autoscale`.
    if "slurm" in config:
        config["autoscale"] = config.pop("slurm")
    try:
        return PoolSpec.model_validate(_with_lists(config))
    except ValueError:
        return None


def _put(config: dict[str, Any], path: str, value: object) -> None:
    *parents, key = _PATH_STEP.findall(path)
    section = config
    for parent in parents:
        section = section.setdefault(parent, {})
    section[key] = value


def _value(path: str, text: str) -> object:
    """Turns a field's stored text back into a config value.

    Most values can stay text, since the models read a number from that. An empty section and a list are parsed as JSON.
    So is an override, which has no model.
    """
    if text != "{}" and path not in _PATHS_OF_LISTS and not path.startswith("overrides."):
        return text
    try:
        return json.loads(text)
    except ValueError:
        return text


def _with_lists(value: object) -> object:
    """Turns each map whose keys are `[0]`, `[1]` and so on into a list."""
    if not isinstance(value, dict):
        return value
    if "[0]" in value:
        return [_with_lists(value[key]) for key in sorted(value, key=lambda key: int(key.strip("[]")))]
    return {key: _with_lists(item) for key, item in value.items()}
