"""How a dynamic resource finds its Batch account, and signs in to it."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pulumi

from batchyard.dataplane.transport.settings import VARIABLES

_PACKAGE = "pulumi-python"
"""Pulumi puts every dynamic resource of a Python program in this package."""
_SECRET_SETTINGS = ("clientCertificatePassword", "clientSecret", "oidcRequestToken", "oidcToken")
"""These are credentials, and so are encrypted in the state even if the user gave them as plain text."""


@dataclass(frozen=True)
class AccountAccess:
    """What a dynamic resource needs to reach a Batch account, and takes as its `account`."""

    id: pulumi.Input[str]
    """The account's Azure resource id."""
    url: pulumi.Input[str]
    timeout: timedelta = timedelta(minutes=10)
    """How long to wait for a role to take effect."""
    grants: Sequence[pulumi.Resource] = ()
    """The deployers' role assignments and the account's endpoints, which must outlive every resource that uses them."""

    def as_input(self) -> dict[str, Any]:
        """Returns the input that a provider receives as `AccountProps`."""
        return {"id": self.id, "url": self.url, "accessSeconds": self.timeout.total_seconds()}


class DataPlaneProvider(pulumi.ProviderResource):
    """Carries sign-in settings to the dynamic resources. Settings that it lacks come from `ARM_*` variables.

    They are the provider's inputs and not each resource's, so that a resource that is being deleted signs in with
    today's settings, as it would with azure-native.
    """

    def __init__(
        self, name: str, settings: Mapping[str, pulumi.Input[str]], opts: pulumi.ResourceOptions | None = None
    ) -> None:
        """Declares the provider. `settings` has azure-native's config keys, such as `clientId`."""
        inputs = {
            f"azure-native:{key}": pulumi.Output.secret(value) if key in _SECRET_SETTINGS else value
            for key, value in settings.items()
        }
        super().__init__(_PACKAGE, name, inputs, opts)


# The key is a stack's root resource, because one process can run several stacks through Pulumi's Automation API.
_default_providers: weakref.WeakKeyDictionary[pulumi.Resource, DataPlaneProvider] = weakref.WeakKeyDictionary()


def with_provider(opts: pulumi.ResourceOptions | None, account: AccountAccess | None = None) -> pulumi.ResourceOptions:
    """Returns the options for a dynamic resource, which wait for the account's grants and name a `DataPlaneProvider`.

    A provider that the options or their parent already choose is kept. Otherwise one is made from the stack's config.
    """
    grants = list(account.grants) if account else []
    opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=grants))
    if _names_a_provider(opts):
        return opts
    return opts.merge(pulumi.ResourceOptions(provider=_default_provider()))


def _names_a_provider(opts: pulumi.ResourceOptions) -> bool:
    """Tells whether the options or their parent already choose a provider for dynamic resources.

    Options that an `Environment` passes on may name providers of other packages, which do not count.
    """
    providers = opts.providers or []
    if isinstance(providers, Mapping):
        providers = list(providers.values())
    if any(provider and provider.package == _PACKAGE for provider in (opts.provider, *providers)):
        return True
    return opts.parent is not None and opts.parent.get_provider(f"{_PACKAGE}:dynamic:Resource") is not None


def _default_provider() -> DataPlaneProvider:
    stack = pulumi.runtime.get_root_resource()
    assert stack is not None
    if stack not in _default_providers:
        # The engine leaves providers named `default…` out of its count of changes, so a new credential is no change.
        _default_providers[stack] = DataPlaneProvider("default_batchyard", _configured_settings())
    return _default_providers[stack]


def _configured_settings() -> dict[str, pulumi.Input[str]]:
    """Returns the sign-in settings that the stack has under `azure-native:`. Those that are secret there stay so."""
    config = pulumi.Config("azure-native")
    settings: dict[str, pulumi.Input[str]] = {}
    # `VARIABLES` has a key for each sign-in setting. The variables themselves are read when the provider runs.
    for key in VARIABLES:
        value = pulumi.runtime.get_config(config.full_key(key))
        if not value:
            continue
        is_secret = pulumi.runtime.is_config_secret(config.full_key(key))
        settings[key] = pulumi.Output.secret(value) if is_secret else value
    return settings
