"""Lets the Pulumi program call Resource Manager itself, when what it must declare depends on what Azure has."""

import asyncio
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import pulumi

from batchyard.dataplane.transport.management import resource_manager
from batchyard.dataplane.transport.service import Service
from batchyard.dataplane.transport.settings import VARIABLES
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import Cloud

T = TypeVar("T")


class DirectCalls:
    """Runs operations on Resource Manager, signed in as the `azure-native:` config says."""

    def __init__(self, cloud: Cloud, failure: str) -> None:
        """Prepares the calls.

        :param failure: The sentence that starts the error if a call fails.
        """
        config = pulumi.Config("azure-native")
        # The keys of `VARIABLES` are azure-native's settings for signing in. One that is not set becomes empty.
        settings = {key: pulumi.runtime.get_config(config.full_key(key)) or "" for key in VARIABLES}
        self._sign_in = SignIn(settings, os.environ)
        self._cloud = cloud
        self._error_prefix = failure

    async def run(self, operation: Callable[..., T], *arguments: Any) -> T:
        """Calls `operation` in a thread, with a client of Resource Manager followed by the arguments.

        A `BatchyardError` becomes a `RunError`, which Pulumi shows without a traceback.
        """
        try:
            return await asyncio.to_thread(operation, self.resource_manager(), *arguments)
        except BatchyardError as error:
            raise pulumi.RunError(f"{self._error_prefix} {error}") from None

    def resource_manager(self) -> Service:
        """Returns a client that fails at once if it is refused, and does not wait for a new role to work."""
        credential = self._sign_in.credential(self._cloud)
        return resource_manager(
            self._sign_in, self._cloud, credential, access_timeout=timedelta(0), progress=pulumi.log.info
        )
