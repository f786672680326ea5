"""Keeps resources from being made until the account's quotas are known to suffice."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

import pulumi


class QuotaGate:
    """Holds resources back until the check of the quotas has passed.

    Only a Batch account that exists has quotas. So the account comes first, and whatever costs money waits here. The
    wait is not recorded as a dependency, so it changes neither the state nor the order of a destroy.
    """

    def __init__(self) -> None:
        # This is a future because some resources start to wait before the account, and so its check, is declared.
        self._check: asyncio.Future[pulumi.Output[Any] | None] = asyncio.get_event_loop().create_future()

    def open_after(self, check: pulumi.Output[Any] | None) -> None:
        """Opens the gate once the check has passed.

        If the check fails, so does everything that waits. With None, the gate opens at once.
        """
        self._check.set_result(check)

    @contextlib.contextmanager
    def failing_on_error(self) -> Iterator[None]:
        """Wraps the code that runs before `open_after`, so that its error also fails everything that waits.

        Pulumi reports a program's error only when every resource has been registered or has failed. Without this it
        would wait for ever.
        """
        try:
            yield
        except Exception as error:
            self._check.set_exception(error)
            raise

    def holding(
        self, kind: type[pulumi.Resource] = pulumi.CustomResource, but: tuple[type, ...] = ()
    ) -> pulumi.ResourceOptions:
        """Returns options for a component, which make its resources of the class `kind` wait at the gate.

        Resources of the classes in `but` do not wait.
        """

        def hold(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
            if not isinstance(args.resource, kind) or isinstance(args.resource, but):
                return None
            waiting = pulumi.ResourceOptions(depends_on=pulumi.Output.from_input(self._no_resources_once_open()))
            return pulumi.ResourceTransformationResult(args.props, args.opts.merge(waiting))

        return pulumi.ResourceOptions(transformations=[hold])

    async def _no_resources_once_open(self) -> list[pulumi.Resource]:
        """Waits until the gate opens, and returns an empty list of dependencies.

        Pulumi registers a resource only when its list of dependencies has resolved, even to an empty one.
        """
        check = await self._check
        if check is not None:
            # In the preview of a new account the check is unknown, and this returns at once.
            await check.future()
        return []
