"""This stands in for a node's systemd, as far as the transient services of `systemd-run --unit=NAME` go."""

import asyncio
import os
from pathlib import Path

from batchyard.sandbox.batch.containers.container import ROOT_UID
from batchyard.sandbox.batch.machine.layout import SERVICES_FOLDER
from batchyard.sandbox.batch.machine.machine import Launch, Machine, kill_with_children

_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"}
"""A service gets none of the variables of whoever started it."""


class Services:
    """Runs the services that a machine's start task asked for, until the machine shuts down.

    The node's `systemd-run` leaves a file for each service, with the words of its command, each ended by a NUL byte.
    A service that ends is not run again.
    """

    def __init__(self, machine: Machine, *, is_isolated: bool) -> None:
        self._machine = machine
        self._is_isolated = is_isolated
        self._folder = machine.directory / SERVICES_FOLDER
        self._processes: list[asyncio.subprocess.Process] = []

    async def start(self) -> None:
        # Without isolation, a service would act on the host, and for example remove its images.
        if not self._is_isolated:
            return
        for unit in sorted(self._machine.disk.locate(self._folder).glob("*")):
            # A task may have left a link here, which the server would follow to a file of the host.
            if unit.is_file() and not unit.is_symlink():
                self._processes.append(await self._spawn(unit))

    def stop(self) -> None:
        """Ends the services, and forgets them as a reboot does."""
        for process in self._processes:
            if process.returncode is None:
                kill_with_children(process)
        self._processes = []
        self._machine.disk.remove_folder(self._folder)

    async def _spawn(self, unit: Path) -> asyncio.subprocess.Process:
        machine = self._machine
        argv = os.fsdecode(unit.read_bytes()).split("\0")[:-1]
        options = list(machine.bubblewrap_options(machine.directory, _ENVIRONMENT, admin=True, uid=ROOT_UID))
        nowhere = asyncio.subprocess.DEVNULL
        return await machine.spawn(Launch(argv, options), (nowhere, nowhere, nowhere))
