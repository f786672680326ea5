"""Keeps track of the role assignments that a stack's components declare.

With `roleAssignments: external`, someone else assigns the roles. They are then collected into one `RoleCheck`, so that
a deploy names all the missing ones at once.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import pulumi
from pulumi_azure_native import authorization

from batchyard import dynamic
from batchyard.spec.stack import RoleAssignments

Assignment = authorization.RoleAssignment | dynamic.RoleAssignment


class RoleLedger:
    """Holds what the components of one resource group share when they declare role assignments."""

    check: dynamic.RoleCheck | None
    """The check of the external roles, if there is one. Whatever calls the Batch account must wait for it."""
    existing_identities: dict[pulumi.Resource, str]
    """The identities that the stack only reads, which may have roles already.

    Each maps to a short hash that stands for it in the logical names of its role assignments.
    """
    of_shared_identities: dict[str, Assignment]
    """The assignments of identities that several pools may use, so that each is declared once."""

    def __init__(self, mode: RoleAssignments | None = None, access_timeout: timedelta = timedelta(minutes=10)) -> None:
        """Takes the config's `roleAssignments`, or None if it has none, and how long a new role may take to show."""
        self.mode = mode
        self.access_timeout = access_timeout
        self.check = None
        self.existing_identities = {}
        self.of_shared_identities = {}
        self._roles: dict[str, dict[str, Any]] = {}
        self._declaring_applies: list[pulumi.Output[Any]] = []
        self._is_collecting = False

    def collect(self, name: str, role: dict[str, Any]) -> dynamic.RoleCheck | None:
        """Adds a role to the check, and returns the check. Returns None if no check is collecting roles."""
        if not self._is_collecting:
            return None
        self._roles[name] = role
        return self.check

    def expect(self, declaring: pulumi.Output[Any]) -> None:
        """Keeps the check collecting until `declaring`, the result of an `apply` that declares roles, resolves."""
        self._declaring_applies.append(declaring)

    @contextlib.contextmanager
    def checking_together(self, location: str, parent: pulumi.Resource) -> Iterator[None]:
        """Wraps the code that declares the components. If the roles are external, one resource then checks them all."""
        if self.mode != "external":
            yield
            return
        declared: asyncio.Future[None] = asyncio.get_event_loop().create_future()
        self._is_collecting = True
        self.check = dynamic.RoleCheck(
            "roles",
            asyncio.ensure_future(self._all_roles(declared)),
            location=location,
            access_timeout=self.access_timeout,
            opts=pulumi.ResourceOptions(parent=parent),
        )
        try:
            yield
        except Exception as error:
            # Pulumi reports a program's error only when every resource has been registered or has failed. So the
            # check, which still waits for its roles, must fail too.
            declared.set_exception(error)
            raise
        declared.set_result(None)

    async def _all_roles(self, declared: asyncio.Future[None]) -> list[dict[str, Any]]:
        """Waits until no more roles can be declared, ends the collecting, and returns the roles in a stable order."""
        await declared
        for declaring in self._declaring_applies:
            await declaring.future()
        self._is_collecting = False
        return [role for _, role in sorted(self._roles.items())]
