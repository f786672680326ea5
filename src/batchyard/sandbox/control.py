"""This route takes the calls that are no part of Azure: those of the plugin, of `batchyard sandbox` and of tests.

The plugin is the sandbox's stand-in for Pulumi's azure-native provider. `Server.call` in `settings` is the client.
"""

import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.outside import grant
from batchyard.sandbox.arm.provider import Provider
from batchyard.sandbox.batch.snapshot import snapshot
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.faults import Faults
from batchyard.sandbox.world import Json, World


class ControlRoutes:
    """Serves the calls with which the plugin, the commands and the tests steer the sandbox."""

    def __init__(self, world: World, manager: ResourceManager) -> None:
        self._world = world
        self._manager = manager
        self._accounts = manager.accounts
        self._operations: dict[str, Callable[[Any], Awaitable[Any]]] = {
            "batch": self._show_batch,
            "join": self._join_network,
            "evict": self._evict,
            "notices": self._list_notices,
            "faults": self._set_faults,
            "grant": self._grant,
            "images": self._set_images,
            "pulls": self._list_pulls,
            "stop-work": self._stop_work,
            "resources": self._list_resources,
            **Provider(world, manager).operations,
        }
        self.routes = [web.post("/sandbox/{operation}", self._handle)]

    async def _handle(self, request: web.Request) -> web.Response:
        # Every caller sends the sandbox's client secret. The plugin takes it from the provider's config, so a wrong one
        # is answered with the error that Entra would give.
        if not secrets.compare_digest(request.headers.get("Authorization", "").encode(), self._world.secret.encode()):
            return web.Response(status=401, text="AADSTS7000215: Invalid client secret provided.")
        operation = self._operations[request.match_info["operation"]]
        try:
            result = await operation(await request.json())
        except ArmError as error:
            return web.Response(status=400, text=str(error))
        except BatchError as error:
            return web.Response(status=400, text=str(ArmError(error.code, error.message)))
        return web.json_response(result)

    async def _show_batch(self, _: Any) -> Json:
        return snapshot(self._accounts)

    async def _join_network(self, arguments: Json) -> list[str]:
        """Returns the words to put before a command, to run it at an address in an account's node network.

        Tests use that to run a Slurm controller there.
        """
        return await self._accounts[arguments["account"]].network.entrance(arguments["address"])

    async def _evict(self, node_id: str) -> None:
        """Evicts a node. As on Azure, only a Spot node can be evicted."""
        for account in self._accounts.values():
            for pool in account.pools.values():
                node = pool.nodes.get(node_id)
                if node and not node.is_dedicated:
                    node.evict()

    async def _list_notices(self, _: Any) -> list[str]:
        """Returns the sentences that tell the user what the sandbox has only pretended to do."""
        return sorted(self._world.notices)

    async def _set_faults(self, script: Json) -> None:
        self._world.set_faults(Faults.model_validate(script))

    async def _grant(self, role: Json) -> None:
        """Assigns a role from outside any stack."""
        grant(self._world, self._manager, role)

    async def _set_images(self, arguments: Json) -> None:
        """Maps the names of container images to folders, and sets the path of the `skopeo` that pulls other images."""
        self._world.images.configure(arguments["folders"], arguments["skopeo"])

    async def _list_pulls(self, _: Any) -> list[str]:
        """Returns the lines about the pulls of container images that have started since the last call."""
        announcements = self._world.images.announcements
        return [announcements.popleft() for _ in range(len(announcements))]

    async def _stop_work(self, _: Any) -> None:
        """Lifts all faults and ends all work, so that nothing makes a destroy wait or fail."""
        self._world.set_faults(Faults())
        for account in self._accounts.values():
            for schedule in account.schedules.values():
                if schedule.state == "active":
                    schedule.switch_to("disabled")
            for job in account.jobs.values():
                job.terminate("SandboxDown")

    async def _list_resources(self, _: Any) -> list[Json]:
        """Returns the resources that were created in the sandbox, without those that are only taken to exist."""
        created = [resource for resource in self._world.resources.values() if not resource.is_outside]
        return [{"id": resource.id, "type": resource.token, "inputs": resource.inputs} for resource in created]
