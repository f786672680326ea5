"""Refuses two environments of one program that would get in each other's way."""

import re
import weakref

import pulumi

from batchyard.spec import ResourceGroupSpec

_NAME = re.compile("[A-Za-z][A-Za-z0-9_-]*")
_NAME_OF_UNNAMED_GROUP = "group"

# This holds each kind and name that has been claimed, with the name in lower case.
# The key is a stack's root resource, because one process can run several stacks through Pulumi's Automation API.
_claims: weakref.WeakKeyDictionary[pulumi.Resource, set[tuple[str, str]]] = weakref.WeakKeyDictionary()


def claim_name(name: str | None, group: ResourceGroupSpec) -> str:
    """Claims an environment's name and resource group, and returns the logical name of that group.

    The logical name is the environment's name, if it has one. The names of accounts and networks are generated from the
    group's name in Azure if the config gives one, and otherwise from its logical name. So two environments that shared
    that name would also generate the same names for those.
    """
    if name is not None and not _NAME.fullmatch(name):
        raise pulumi.RunError(
            f"An environment cannot have the name {name!r}. Start with a letter, and use letters, digits, - and _."
        )
    logical_name = name or _NAME_OF_UNNAMED_GROUP
    _claim("name", logical_name, "Two environments of this program have the same name, or none. Give each its `name`.")
    group_name = group.name or group.existing or logical_name
    _claim(
        "group",
        group_name,
        f"Two environments of this program use the resource group {group_name}. Give each its own.",
    )
    return logical_name


def claim_account(name: str, location: str) -> None:
    """Claims a Batch account, and raises if another environment of this program has claimed it.

    Both environments would mark their pools and jobs as this stack's, and so take each other's for their own.
    """
    _claim(
        "account",
        f"{location}/{name}",
        f"Two environments of this program use the Batch account {name}. Declare all its pools in one of them.",
    )


def _claim(kind: str, name: str, refusal: str) -> None:
    stack = pulumi.runtime.get_root_resource()
    assert stack is not None
    claims = _claims.setdefault(stack, set())
    if (kind, name.lower()) in claims:
        raise pulumi.RunError(refusal)
    claims.add((kind, name.lower()))
