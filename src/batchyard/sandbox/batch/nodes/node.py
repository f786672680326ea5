"""A node boots, runs its pool's start task, and then holds the tasks that the scheduler gives it."""

import asyncio
import contextlib
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from batchyard.sandbox.batch.machine.disk import Disk
from batchyard.sandbox.batch.machine.layout import APPTAINER_FOLDER, IMAGE_LINKS_FOLDER, IMAGES_FOLDER, UV_FILE
from batchyard.sandbox.batch.machine.machine import Machine
from batchyard.sandbox.batch.machine.network import Network
from batchyard.sandbox.batch.machine.services import Services
from batchyard.sandbox.batch.nodes.commands import CommandRunner
from batchyard.sandbox.batch.nodes.images import prefetch_images
from batchyard.sandbox.batch.nodes.logins import Logins
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.nodes.provisioning import provision
from batchyard.sandbox.batch.nodes.resource_files import with_auto_storage_urls
from batchyard.sandbox.batch.nodes.task_packages import PackageNotInstalled, install_task_packages
from batchyard.sandbox.batch.nodes.unusable import Unusable
from batchyard.sandbox.batch.wire.outcomes import failure, is_success, outcome
from batchyard.sandbox.batch.wire.stateful import Stateful
from batchyard.sandbox.readings.data_plane import SPOT_NODE_ID
from batchyard.sandbox.readings.scaling import EVICTION
from batchyard.sandbox.tools import APPTAINER, find_uv
from batchyard.sandbox.world import Json, World, timestamp

TASK_OPTIONS = ("requeue", "terminate", "taskcompletion")
"""A request that takes a node out of service says with one of these what happens to its running tasks."""
_POLL_SECONDS = 0.05
_SHUTDOWN_SECONDS = 0.02
_START_TASK_RETRY_SECONDS = 0.05
_UNUSABLE_AFTER_EVICTION_SECONDS = 120
_RECENT_TASKS_SHOWN = 10
_LATEST_IMAGE_VERSION = "1.0.0"
_UNUSABLE_FILES = "The sandbox cannot use the node's files. A command may have left something in their place."


class AccountOfNode(Protocol):
    """This is what a node needs from its Batch account."""

    world: World
    name: str
    url: str
    network: Network

    def next_address(self) -> str: ...

    def wake_scheduler(self) -> None: ...


class TaskOnNode(Protocol):
    """This is what a node needs from a task that occupies it."""

    slots: int

    def requeue(self) -> None: ...

    def terminate(self) -> None: ...

    def summary(self) -> Json: ...


class Node(Stateful):
    """A node of a pool."""

    def __init__(self, account: AccountOfNode, pool: PoolSettings, *, dedicated: bool, number: int) -> None:
        """Makes a node.

        The node starts to boot at once. `number` counts the pool's nodes from 0, and sets the node's NAT ports.
        """
        super().__init__("creating")
        self._account = account
        self.world = account.world
        self.pool = pool
        self.is_dedicated = dedicated
        self.address = account.next_address()
        digits = secrets.token_hex(32)
        is_marked = not dedicated and self.world.reading(SPOT_NODE_ID) == "marked"
        self.id = f"tvmps_{digits}_{'p' if is_marked else 'd'}"
        self.url = f"{pool.url}/nodes/{self.id}"
        self.affinity_id = f"TVM:{self.id}"
        host_name = digits[:12]
        self.machine = Machine(self.world.directory / "nodes" / host_name, self.world.bubblewrap, _lent(self.world))
        self.logins = Logins(self.world, pool, self.machine, number)
        self._runner = CommandRunner(self.world, pool, self.machine)
        self._services = Services(self.machine, is_isolated=bool(self.world.bubblewrap))

        self.is_schedulable = True
        self.is_removed = False
        self.tasks: set[TaskOnNode] = set()
        self.recent_tasks: deque[TaskOnNode] = deque(maxlen=_RECENT_TASKS_SHOWN)
        self.tasks_run = 0
        self.tasks_succeeded = 0
        self.restart_listeners: list[Callable[[Node], None]] = []
        """Each is called when the node goes down, while its state still says whether it is rebooted or reimaged."""

        self._package_variables: dict[str, str] = {}
        self._boot_time: str | None = None
        self._start_task_info: Json | None = None
        self._errors: list[Json] | None = None
        self._set_up_was_pretended = False
        self._late_set_up: asyncio.Task[None] | None = None
        self._boot = asyncio.create_task(self._come_up())

    def enter(self, state: str) -> None:
        if state != self.state:
            self._record_state(state)
        super().enter(state)

    def _record_state(self, state: str) -> None:
        self.world.record("nodeState", pool=self.pool.id, node=self.id, state=state, vmSize=self.pool.vm_size)

    @property
    def is_usable(self) -> bool:
        return self.state in ("idle", "running")

    @property
    def is_leaving(self) -> bool:
        return self.state == "leavingpool"

    @property
    def free_slots(self) -> int:
        if not self.is_schedulable or not self.is_usable:
            return 0
        return self.pool.slots_per_node - self._used_slots

    @property
    def _used_slots(self) -> int:
        return sum(task.slots for task in self.tasks)

    def update_state(self) -> None:
        """Brings the state in line with the node's tasks and scheduling, and has the scheduler look for free slots."""
        if self.state in ("idle", "running", "offline"):
            if self.tasks:
                state = "running"
            elif self.is_schedulable:
                state = "idle"
            else:
                state = "offline"
            if state != self.state:
                self.enter(state)
        self._account.wake_scheduler()

    def interrupt(self, state: str, task_option: str = "requeue") -> None:
        """Takes the node out of service, even in the middle of a boot."""
        self._boot.cancel()
        self.enter(state)
        self.stop_tasks(task_option)

    def stop_tasks(self, task_option: str) -> None:
        if task_option == "taskcompletion":
            return
        for task in list(self.tasks):
            if task_option == "terminate":
                task.terminate()
            else:
                task.requeue()

    def restart(self, state: str, task_option: str) -> None:
        self.interrupt(state, task_option)
        self._boot = asyncio.create_task(self._come_up())

    def evict(self) -> None:
        """Takes a Spot node away, as Azure does. Its tasks are queued again at once, whichever state it shows first."""
        if self.world.reading(EVICTION) == "preemptedAtOnce":
            self.interrupt("preempted")
            return
        self.interrupt("unusable")
        delay = _UNUSABLE_AFTER_EVICTION_SECONDS / self.world.faults.autoscale_speed
        asyncio.get_running_loop().call_later(delay, self._show_as_preempted)

    def _show_as_preempted(self) -> None:
        # The node may have begun to leave its pool meanwhile.
        if self.state == "unusable":
            self.enter("preempted")

    def remove(self) -> None:
        self.is_removed = True
        self._record_state("removed")
        self.logins.close()
        self._services.stop()
        self.machine.wipe()

    async def _come_up(self) -> None:
        pool_boot_seconds = self.world.pool_faults(self.pool.id).boot_seconds
        await self._shut_down()
        self.enter("starting")
        await asyncio.sleep(self.world.faults.boot_seconds if pool_boot_seconds is None else pool_boot_seconds)
        self._boot_time = timestamp()
        self._errors = None
        self._start_task_info = None
        if not self.is_dedicated and self.world.take_fault(self.pool.id, "evicted_nodes"):
            self.evict()
            return
        if self.world.take_fault(self.pool.id, "unusable_nodes"):
            self._errors = [Unusable("DiskFull", "There is not enough disk space on the node.").error]
            self.enter("unusable")
            return
        self._set_up_was_pretended = not self.world.faults.execute
        self.enter(await self._set_up())
        self.update_state()

    async def _shut_down(self) -> None:
        """Ends the node's previous life, if it had one. Tasks that a restart lets finish are waited for."""
        while self.tasks:
            await asyncio.sleep(_POLL_SECONDS)
        for listener in self.restart_listeners:
            listener(self)
        self._services.stop()
        await asyncio.sleep(_SHUTDOWN_SECONDS)
        if self.state == "reimaging":
            self.machine.wipe()
            self.logins.users.clear()
        self.logins.disconnect()

    async def _set_up(self) -> str:
        """Provisions the machine and runs the start task. Returns the state that this leads to."""
        try:
            await prefetch_images(self.world, self.pool)
            self._package_variables = provision(self.world, self.pool, self.machine, self.address)
        except Unusable as problem:
            self._errors = [problem.error]
            return "unusable"
        except OSError as error:
            self._errors = [Unusable("NotModelled", _UNUSABLE_FILES, Message=str(error)).error]
            return "unusable"
        if self._needs_network:
            self.machine.network_entrance = await self._account.network.entrance(self.address)
            self.logins.open()
        start_task = self.pool.config.get("startTask")
        if start_task:
            has_succeeded = await self._run_start_task(start_task)
            await self._services.start()
            if not has_succeeded and start_task.get("waitForSuccess", True):
                return "starttaskfailed"
        return "idle"

    @property
    def _needs_network(self) -> bool:
        if not self.world.bubblewrap or not self.world.faults.execute or self.pool.is_windows:
            return False
        return self.pool.is_inter_node or self.logins.has_endpoints

    async def _make_up_for_pretended_set_up(self) -> None:
        """Really sets up a node whose set-up was only pretended.

        A node that booted while the fault script said `execute: false` is set up before its first real command.
        """
        if self._set_up_was_pretended:
            self._set_up_was_pretended = False
            self._late_set_up = asyncio.create_task(self._set_up_late())
            # It counts as the boot, so that an interruption cancels it.
            self._boot = self._late_set_up
        if self._late_set_up and not self._late_set_up.done():
            await asyncio.wait([self._late_set_up])

    async def _set_up_late(self) -> None:
        state = await self._set_up()
        self.enter(state)
        if state != "idle":
            self.stop_tasks("requeue")
        self.update_state()

    @property
    def _start_task_directory(self) -> Path:
        return self.machine.batch_root / "startup"

    async def _run_start_task(self, start_task: Json) -> bool:
        """Runs the start task until it succeeds or has no retries left. Returns whether it succeeded."""
        self.enter("waitingforstarttask")
        info: Json = {"state": "running", "startTime": timestamp(), "retryCount": 0}
        self._start_task_info = info
        while True:
            if self.world.take_fault(self.pool.id, "failed_start_tasks"):
                result = _scripted_failure(self.machine.disk, self._start_task_directory)
            else:
                result = await self.execute(start_task, self._start_task_directory, {})
            # A limit of -1 is never reached, so it retries without end.
            if is_success(result) or info["retryCount"] == start_task.get("maxTaskRetryCount", 0):
                break
            info["retryCount"] += 1
            await asyncio.sleep(_START_TASK_RETRY_SECONDS)
        info.update(result, state="completed")
        self.world.record("startTask", pool=self.pool.id, node=self.id, result=result["result"])
        return is_success(result)

    async def execute(
        self,
        task: Json,
        directory: Path,
        job_variables: Mapping[str, str],
        *,
        is_fresh: bool = True,
        lingering: contextlib.ExitStack | None = None,
    ) -> Json:
        """Runs the command of any kind of task, and returns its outcome.

        The last two arguments serve a multi-instance task. Its coordination command gets `lingering`, which keeps that
        command's background processes alive. Its main command is not fresh: it keeps the files and output of the first.
        """
        if not self.world.faults.execute:
            await asyncio.sleep(self.world.faults.task_seconds if lingering is None else 0)
            return outcome(0)
        # The start task is itself a part of the set-up, and its files survive a reboot.
        if directory != self._start_task_directory:
            await self._make_up_for_pretended_set_up()
            if is_fresh:
                self.machine.disk.remove_folder(directory)
        try:
            self.machine.disk.make_folder(directory / "wd")
            if is_fresh:
                self.machine.disk.write(directory / "stdout.txt", "")
                self.machine.disk.write(directory / "stderr.txt", "")
            task_packages = install_task_packages(self.world, self.pool, self.machine, task)
            node_variables = {**self._package_variables, **task_packages, **self._batch_variables(directory)}
            task = with_auto_storage_urls(self.world, self.pool, task)
            return await self._runner.run(task, directory, job_variables, node_variables, lingering)
        except PackageNotInstalled as problem:
            return outcome(None, problem.failure)
        except OSError as error:
            return outcome(None, failure("NotModelled", _UNUSABLE_FILES, Message=error))

    def _batch_variables(self, task_directory: Path) -> dict[str, str]:
        root = self.machine.batch_root
        seen_as = self.machine.seen_as
        return {
            "AZ_BATCH_ACCOUNT_NAME": self._account.name,
            "AZ_BATCH_ACCOUNT_URL": f"{self._account.url}/",
            "AZ_BATCH_POOL_ID": self.pool.id,
            "AZ_BATCH_NODE_ID": self.id,
            "AZ_BATCH_NODE_IS_DEDICATED": str(self.is_dedicated).lower(),
            "AZ_BATCH_NODE_ROOT_DIR": seen_as(root),
            "AZ_BATCH_NODE_SHARED_DIR": seen_as(root / "shared"),
            "AZ_BATCH_NODE_STARTUP_DIR": seen_as(root / "startup"),
            "AZ_BATCH_NODE_STARTUP_WORKING_DIR": seen_as(root / "startup/wd"),
            "AZ_BATCH_NODE_MOUNTS_DIR": seen_as(root / "fsmounts"),
            "AZ_BATCH_TASK_DIR": seen_as(task_directory),
            "AZ_BATCH_TASK_WORKING_DIR": seen_as(task_directory / "wd"),
        }

    def summary(self, task_folder: str) -> Json:
        """Returns the `nodeInfo` of a task that ran on this node."""
        return {
            "affinityId": self.affinity_id,
            "nodeUrl": self.url,
            "poolId": self.pool.id,
            "nodeId": self.id,
            "taskRootDirectory": task_folder,
            "taskRootDirectoryUrl": f"{self.url}/files/{task_folder}",
        }

    def _image_view(self) -> Json:
        """Returns the node's image. As in Azure's recorded replies, its exact version is known only after a boot."""
        version = self.pool.image.get("version", "latest")
        if version == "latest" and self._boot_time:
            version = _LATEST_IMAGE_VERSION
        return {**self.pool.image, "exactVersion": version}

    def view(self) -> Json:
        view: Json = {
            "id": self.id,
            "url": self.url,
            "state": self.state,
            "schedulingState": "enabled" if self.is_schedulable else "disabled",
            "stateTransitionTime": self.state_since,
            "allocationTime": self.created,
            "ipAddress": self.address,
            "affinityId": self.affinity_id,
            "vmSize": self.pool.vm_size.lower(),
            "isDedicated": self.is_dedicated,
            "totalTasksRun": self.tasks_run,
            "virtualMachineInfo": {"imageReference": self._image_view()},
        }
        if self._boot_time:
            view["lastBootTime"] = self._boot_time
            view["totalTasksSucceeded"] = self.tasks_succeeded
            view["runningTasksCount"] = len(self.tasks)
            view["runningTaskSlotsCount"] = self._used_slots
            view["nodeAgentInfo"] = {"version": "sandbox", "lastUpdateTime": self._boot_time}
        if self._start_task_info:
            view["startTask"] = self.pool.start_task_view()
            view["startTaskInfo"] = self._start_task_info
        if self.recent_tasks:
            view["recentTasks"] = [task.summary() for task in self.recent_tasks]
        if self._errors:
            view["errors"] = self._errors
        if self.logins.has_endpoints:
            view["endpointConfiguration"] = {"inboundEndpoints": self.logins.endpoints}
        return view


def _lent(world: World) -> dict[str, Path]:
    """Maps paths on a node to what the host lends it there, to run Apptainer's images and build Python environments."""
    lent = {
        APPTAINER_FOLDER: APPTAINER,
        IMAGES_FOLDER: world.images.cache.folder,
        IMAGE_LINKS_FOLDER: world.image_links,
    }
    uv = find_uv()
    if uv:
        lent[UV_FILE] = uv
    return lent


def _scripted_failure(disk: Disk, directory: Path) -> Json:
    """Fails a start task for a fault script. No command is run, so this works on Windows and container pools too."""
    disk.write(directory / "stdout.txt", "")
    disk.write(directory / "stderr.txt", "A scripted fault\n")
    return outcome(1)
