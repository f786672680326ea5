"""Finds the pools and accounts in JSON documents, whichever of Azure's APIs or tools wrote them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from batchyard.errors import BatchyardError
from batchyard.importers.pools import terraform
from batchyard.importers.pools.inventory import Inventory
from batchyard.importers.pools.source import Node
from batchyard.importers.pools.templates import is_template, with_values

_LARGEST_FILE_MB = 100
_DEEPEST_NESTING = 64
_POOL_TYPE = "microsoft.batch/batchaccounts/pools"
_ACCOUNT_TYPE = "microsoft.batch/batchaccounts"
_WHAT_TO_GIVE = (
    "Give the JSON of `az batch pool show`, of Resource Manager, of a template, or of `terraform show -json`."
)

_DATA_PLANE_PATHS = {
    "deploymentConfiguration.virtualMachineConfiguration": "virtualMachineConfiguration",
    "deploymentConfiguration.cloudServiceConfiguration": "cloudServiceConfiguration",
    "scaleSettings.fixedScale.targetDedicatedNodes": "targetDedicatedNodes",
    "scaleSettings.fixedScale.targetLowPriorityNodes": "targetLowPriorityNodes",
    "scaleSettings.fixedScale.resizeTimeout": "resizeTimeout",
    "scaleSettings.fixedScale.nodeDeallocationOption": "nodeDeallocationOption",
    "scaleSettings.autoScale.formula": "autoScaleFormula",
    "scaleSettings.autoScale.evaluationInterval": "autoScaleEvaluationInterval",
}
"""This gives the place on the data plane of each setting that Resource Manager nests more deeply."""


def read_files(files: Iterable[Path]) -> Inventory:
    inventory = Inventory()
    names = []
    distinct_files = dict.fromkeys(files)
    for file in distinct_files:
        names.append(str(file))
        _add_document(inventory, _parse(file), str(file))
    if not inventory.pools:
        raise BatchyardError(f"There is no pool in {', '.join(names)}. {_WHAT_TO_GIVE}")
    return inventory


def _parse(file: Path) -> Any:
    limit = _LARGEST_FILE_MB * 10**6
    try:
        with file.open("rb") as stream:
            content = stream.read(limit + 1)
    except OSError as error:
        raise BatchyardError(f"Cannot read {file}: {error.strerror}. Give the path of a JSON file.") from None
    if len(content) > limit:
        raise BatchyardError(f"{file} is over {_LARGEST_FILE_MB} MB. Save the pools in a file of their own.")
    if not content.strip():
        raise BatchyardError(f"{file} is empty. Check that the command that wrote it succeeded.")
    too_deep = BatchyardError(f"{file} is nested more than {_DEEPEST_NESTING} levels deep. {_WHAT_TO_GIVE}")
    try:
        # Given bytes, this also reads a byte order mark, and the UTF-16 that `>` writes in Windows PowerShell.
        document = json.loads(content)
    except json.JSONDecodeError as error:
        raise BatchyardError(
            f"{file}:{error.lineno}:{error.colno}: This is not JSON ({error.msg}). {_WHAT_TO_GIVE}"
        ) from None
    except UnicodeDecodeError:
        raise BatchyardError(f"{file} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None
    except ValueError:
        # Python refuses to read an integer that has thousands of digits.
        raise BatchyardError(f"{file} holds a number that is too long. {_WHAT_TO_GIVE}") from None
    except RecursionError:
        raise too_deep from None
    if _is_deeper_than(document, _DEEPEST_NESTING):
        raise too_deep
    return document


def _is_deeper_than(value: Any, levels: int) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return levels == 0 or any(_is_deeper_than(inner, levels - 1) for inner in value)


def _add_document(inventory: Inventory, document: Any, file: str) -> None:
    if terraform.is_terraform(document):
        terraform.add_resources(inventory, document, file)
    elif is_template(document):
        template = Node.of(with_values(document, file), file)
        # A Batch template has one `pool`, whereas one for Resource Manager has `resources`.
        if template["pool"]:
            add_pool(inventory, template["pool"])
        else:
            _add_declared_pools(inventory, template)
    else:
        _add_reply(inventory, Node.of(document, file))


def _add_declared_pools(inventory: Inventory, parent: Node) -> None:
    """Adds the pools of a Resource Manager template, which may be declared inside their account."""
    for resource in parent["resources"].children:
        kind = resource["type"].text.lower()
        # A resource that is declared inside its parent may give only the last part of its type.
        if kind in (_POOL_TYPE, "pools"):
            add_pool(inventory, resource)
        elif kind == _ACCOUNT_TYPE:
            _add_declared_pools(inventory, resource)


def _add_reply(inventory: Inventory, reply: Node) -> None:
    """Adds a pool, an account, a list of them, or a page of such a list."""
    if reply.kind == "list":
        for item in reply.items:
            _add_reply(inventory, item)
    elif reply.kind != "map":
        raise BatchyardError(f"{reply.place} is not a pool. {_WHAT_TO_GIVE}")
    elif reply["value"].kind == "list":
        _add_reply(inventory, reply["value"])
        # Resource Manager calls the link to the next page `nextLink`, and the data plane calls it `odata.nextLink`.
        inventory.next_pages += [link for link in reply.entries if link and link.name.endswith("nextLink")]
    elif reply["type"].text.lower() == _ACCOUNT_TYPE:
        add_account(inventory, reply)
    elif reply.either("vmSize", "properties.vmSize"):
        add_pool(inventory, reply)
    elif reply.either("error", "code"):
        raise BatchyardError(f"{reply.place} is an error from Azure, and not a pool. Save the pool again.")
    else:
        raise BatchyardError(f"{reply.place} is not a whole pool, since it has no vmSize. {_WHAT_TO_GIVE}")


def add_account(inventory: Inventory, account: Node) -> None:
    inventory.add_account(account)
    _lift_properties(account)


def add_pool(inventory: Inventory, pool: Node) -> None:
    """Adds a pool, and moves its settings from where Resource Manager has them to where the data plane does."""
    inventory.add_pool(pool)
    _lift_properties(pool)
    for path, data_plane_path in _DATA_PLANE_PATHS.items():
        parent, _, name = path.rpartition(".")
        pool.put(data_plane_path, pool[parent].take(name))


def _lift_properties(resource: Node) -> None:
    """Moves what Resource Manager nests under `properties` up into the resource itself."""
    if resource["properties"].kind == "map":
        resource.children += resource.take("properties").entries
