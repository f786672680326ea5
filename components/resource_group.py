"""The resource group, and what everything in it shares: region, tags and naming."""

import re
from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi_azure_native import authorization, resources
from pydantic.alias_generators import to_camel

from batchyard.components.role_ledger import RoleLedger
from batchyard.plan.chosen_names import chosen_name
from batchyard.plan.clouds import cloud_of
from batchyard.plan.names import Names
from batchyard.spec import NamesSpec, ResourceGroupSpec

_MOST_PLAIN_TAGS = 15
_PLAIN_TAG_NAME = re.compile(r"[A-Za-z][\w.-]*", re.ASCII)


class ResourceGroup(pulumi.ComponentResource):
    """Makes a resource group, or looks up the one that the spec names as `existing`."""

    name: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        spec: ResourceGroupSpec | None = None,
        *,
        location: str,
        tags: Mapping[str, str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        roles: RoleLedger | None = None,
        chosen_names: NamesSpec | None = None,
    ) -> None:
        """Declares the group. Only an `Environment` needs to pass `roles` and `chosen_names`.

        :param roles: What the components in this group share when they declare role assignments.
        :param chosen_names: The config's `names`. The group only keeps them for other components to read. It is the
            `Environment` that gives resources those names, by a transformation.
        """
        super().__init__("batchyard:index:ResourceGroup", name, None, opts)
        spec = spec or ResourceGroupSpec()
        self.spec = spec
        self.roles = roles or RoleLedger()
        self.chosen_names = chosen_names or NamesSpec()
        self.location = location.replace(" ", "").lower()
        self.cloud = cloud_of(self.location)
        self.tags = dict(tags or {})
        self.caller = authorization.get_client_config(pulumi.InvokeOptions(parent=self))
        self.names = Names(
            self.caller.subscription_id,
            pulumi.get_organization(),
            pulumi.get_project(),
            pulumi.get_stack(),
            group=spec.name or spec.existing or name,
        )
        if spec.existing:
            existing = resources.get_resource_group(spec.existing, pulumi.InvokeOptions(parent=self))
            self.name = pulumi.Output.from_input(existing.name)
        else:
            self.name = resources.ResourceGroup(
                name,
                resource_group_name=spec.name or self.names.resource_group(),
                location=self.location,
                tags=self.tags or None,
                opts=pulumi.ResourceOptions(parent=self) if spec.name else keeping_name(self, "resourceGroupName"),
            ).name
        self.register_outputs({})

    @property
    def id(self) -> pulumi.Output[str]:
        return pulumi.Output.concat("/subscriptions/", self.caller.subscription_id, "/resourceGroups/", self.name)

    def chosen_name(self, kind: str, logical_name: str) -> str | None:
        """Returns the name that the config's `names` gives to a resource, or None if it keeps its generated name.

        `kind` is a field of `NamesSpec`, such as `account`. The result can be relied on, since a deploy fails if the
        resource already exists under another name.
        """
        choice = chosen_name(self.chosen_names, kind, logical_name)
        return choice.name if choice else None

    @property
    def placement(self) -> dict[str, Any]:
        """Returns the arguments that put a top-level resource in this group."""
        return {"resource_group_name": self.name, "location": self.location, "tags": self.tags or None}

    @property
    def few_tags(self) -> dict[str, str] | None:
        """Returns the tags that every kind of resource accepts.

        Private DNS and a vault's secrets take fewer tags than other resources, and only those with plain names.
        """
        plain = sorted((name, value) for name, value in self.tags.items() if _PLAIN_TAG_NAME.fullmatch(name))
        return dict(plain[:_MOST_PLAIN_TAGS]) or None

    @property
    def camel_placement(self) -> dict[str, Any]:
        """Returns `placement` in camelCase, for inputs that `overrides` can patch."""
        return {to_camel(key): value for key, value in self.placement.items()}


def keeping_name(parent: pulumi.Resource, name_input: str, **options: Any) -> pulumi.ResourceOptions:
    """Returns options that ignore changes to the input that holds a resource's generated name.

    That name is made from the stack's own, and renaming or moving the stack must not replace the resource.
    """
    return pulumi.ResourceOptions(parent=parent, **options).merge(pulumi.ResourceOptions(ignore_changes=[name_input]))
