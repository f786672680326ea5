"""Fits inputs to the installed azure-native, which silently leaves out a field that its API version lacks."""

from collections.abc import Iterator
from typing import Any

import pulumi
from pulumi_azure_native import batch

from batchyard.plan.wire import Body, merge_patch
from batchyard.sdk_inputs import python_names, shape_of
from batchyard.spec.shapes import Shape, overridable

_PARTS_OF_POOL_ID = {"resourceGroupName", "accountName", "poolName"}


def pool_properties() -> set[str]:
    """Returns the name of each input of a pool that is no part of its id, for the pool to ignore changes to.

    A state may have been written with another azure-native, so the names of the oldest that batchyard takes count too.
    So does `azureApiVersion`, which `PoolArgs` lacks and which can change with azure-native.
    """
    in_installed_sdk = python_names(batch.PoolArgs)
    in_oldest_sdk = overridable()["pools"]["fields"]
    names = {*in_installed_sdk, *in_oldest_sdk, "azureApiVersion"}
    return names - _PARTS_OF_POOL_ID


def in_installed_shape(pool: Body) -> Body:
    """Returns a pool's inputs in the shape that the installed azure-native takes.

    Plans have the shape of API version 2024-07-01. From 2025-06-01, a data disk's type is under `managedDisk`.
    """
    disks = pool.get("deploymentConfiguration", {}).get("virtualMachineConfiguration", {}).get("dataDisks")
    if not disks or "storageAccountType" in python_names(batch.DataDiskArgs):
        return pool
    machine = {"dataDisks": [_with_nested_type(disk) for disk in disks]}
    reshaped: Body = merge_patch(pool, {"deploymentConfiguration": {"virtualMachineConfiguration": machine}})
    return reshaped


def _with_nested_type(disk: Body) -> Body:
    if "storageAccountType" not in disk:
        return disk
    # In a merge patch, None removes a key.
    move = {"storageAccountType": None, "managedDisk": {"storageAccountType": disk["storageAccountType"]}}
    moved: Body = merge_patch(disk, move)
    return moved


def require_known_inputs(args_class: type, inputs: Body) -> None:
    """Raises if the inputs have a field that `args_class`, such as `batch.PoolArgs`, would silently leave out."""
    unknown = sorted(_unknown_paths(inputs, shape_of(args_class), ""))
    if unknown:
        kind = args_class.__name__.removesuffix("Args")
        raise pulumi.RunError(
            f"The installed pulumi-azure-native would leave {', '.join(unknown)} out of a {kind}. "
            "Go back to the version of your last deploy, or upgrade batchyard."
        )


def _unknown_paths(value: Any, shape: Shape, path: str) -> Iterator[str]:
    """Yields the path of each field of the value that the shape lacks.

    Under `fields`, a shape has a function for each field, which returns that field's shape.
    """
    if "items" in shape and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown_paths(item, shape["items"], f"{path}[{index}]")
    elif "fields" in shape and isinstance(value, dict):
        for key, item in value.items():
            place = f"{path}.{key}".removeprefix(".")
            if key not in shape["fields"]:
                yield place
            elif isinstance(item, dict | list):
                yield from _unknown_paths(item, shape["fields"][key](), place)
