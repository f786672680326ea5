"""This module runs one task's command on a machine, with the files, user, variables and time limit that it asks for."""

import asyncio
import contextlib
from collections.abc import Mapping
from pathlib import Path

from batchyard.sandbox.batch.containers.run_options import InvalidSettings, OptionNotModelled
from batchyard.sandbox.batch.machine.machine import Machine, NotStarted
from batchyard.sandbox.batch.nodes.container_tasks import container_of
from batchyard.sandbox.batch.nodes.images import (
    INVALID_IMAGE,
    INVALID_IMAGE_MESSAGE,
    image_of_task,
    link_apptainer_images,
    unfetchable_scheme,
)
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.nodes.resource_files import fetch
from batchyard.sandbox.batch.nodes.variables import expand_variables
from batchyard.sandbox.batch.wire.bodies import seconds_of, variables_of
from batchyard.sandbox.batch.wire.outcomes import ended_by_batch, failure, outcome
from batchyard.sandbox.images.image import ImageError
from batchyard.sandbox.readings.nodes import VARIABLE_EXPANSION
from batchyard.sandbox.tools import has_apptainer
from batchyard.sandbox.world import Json, World

Lingering = contextlib.ExitStack | None
"""If a command is given such a stack, its background processes outlive it until the stack is closed."""


class CommandRunner:
    """Runs tasks' commands on one node's machine."""

    def __init__(self, world: World, pool: PoolSettings, machine: Machine) -> None:
        self._world = world
        self._pool = pool
        self._machine = machine

    async def run(
        self,
        task: Json,
        directory: Path,
        job_variables: Mapping[str, str],
        node_variables: Mapping[str, str],
        lingering: Lingering,
    ) -> Json:
        """Runs a task's command, and returns its outcome.

        Only the coordination command of a multi-instance task has `lingering`.
        """
        # Batch puts the common files of a multi-instance task beside the working directory, and not in it.
        files_directory = directory / "wd" if lingering is None else directory
        for file in task.get("resourceFiles", []):
            problem = fetch(self._world, self._machine.disk, file, files_directory)
            if problem:
                return outcome(None, problem)

        user = self._user_of(task)
        if user is None:
            message = "The pool has no such user account."
            return outcome(None, failure("UserNotFound", message, UserName=_user_name_of(task)))

        variables = {**job_variables, **variables_of(task.get("environmentSettings", [])), **node_variables}
        if self._world.reading(VARIABLE_EXPANSION) == "expanded":
            variables = {name: expand_variables(value, variables) for name, value in variables.items()}
        is_admin = user.get("elevationLevel", "").lower() == "admin"
        try:
            if "containerSettings" in task:
                return await self._run_in_container(task, directory, variables, is_admin, lingering)
            return await self._run_on_node(task, directory, variables, is_admin, lingering)
        except ImageError as error:
            # A task without container settings gets here when an image for Apptainer cannot be fetched.
            name = task.get("containerSettings", {}).get("imageName", "Apptainer's")
            return outcome(None, failure(INVALID_IMAGE, INVALID_IMAGE_MESSAGE, ContainerImage=name, Message=error))
        except TimeoutError:
            return ended_by_batch(Reason="MaxWallClockTime")

    def _user_of(self, task: Json) -> Json | None:
        """Returns the settings of the user that a task runs as, or None if it names a user that the pool lacks."""
        name = _user_name_of(task)
        if not name:
            return dict(task.get("userIdentity", {}).get("autoUser", {}))
        users: dict[str, Json] = {user["name"]: user for user in self._pool.config.get("userAccounts", [])}
        return users.get(name)

    def _kind_that_cannot_run(self, task: Json) -> str | None:
        """Returns None if this host can really run the task, or else the `subject` for `_pretend`."""
        if self._pool.is_windows:
            return "Windows commands"
        if "containerSettings" in task and not self._world.bubblewrap:
            return "Container tasks, which need bubblewrap,"
        if "multiInstanceSettings" in task and not self._machine.network_entrance:
            return "Multi-instance tasks, for which the nodes have no network here,"
        return None

    def _pretend(self, directory: Path, subject: str, advice: str = "") -> Json:
        """Counts a task as succeeded without running it, and says so in a notice and in the task's stdout.

        `subject` names such tasks, in the plural, and starts the notice's sentence.
        """
        notice = f"{subject} were validated and counted as succeeded, but not really run. {advice}".strip()
        self._world.notice(notice)
        self._machine.disk.write(directory / "stdout.txt", f"{notice}\n")
        return outcome(0)

    def _pretend_without_image(self, directory: Path, name: str) -> Json:
        advice = (
            "To run them, use `batchyard sandbox down`, "
            f"and then `batchyard sandbox up` with either `--pull` or `--image {name}=PATH`."
        )
        return self._pretend(directory, f"Tasks in the image {name}", advice)

    async def _run_on_node(
        self, task: Json, directory: Path, variables: Mapping[str, str], is_admin: bool, lingering: Lingering
    ) -> Json:
        pretended_kind = self._kind_that_cannot_run(task)
        if pretended_kind:
            return self._pretend(directory, pretended_kind)
        if "apptainer exec" in task["commandLine"]:
            pretended = await self._prepare_for_apptainer(task, directory, variables)
            if pretended:
                return pretended

        # An MPI task starts an sshd. As root, that would switch between users, and a node here has only one.
        keeps_uid = "multiInstanceSettings" in task
        try:
            async with _time_limit_of(task):
                exit_code = await self._machine.run(
                    task["commandLine"], directory, variables, admin=is_admin, lingering=lingering, keeps_uid=keeps_uid
                )
        except (NotStarted, ValueError) as error:
            # A command line with an unclosed quote raises ValueError.
            return outcome(None, failure("CommandProgramNotFound", "The command program was not found", Message=error))
        return outcome(exit_code)

    async def _prepare_for_apptainer(self, task: Json, directory: Path, variables: Mapping[str, str]) -> Json | None:
        """Makes the task's images available to Apptainer, and returns None.

        If this host cannot run the task, the result is its pretended outcome instead.
        """
        if not self._world.bubblewrap:
            return self._pretend(directory, "Apptainer tasks, which need bubblewrap,")
        scheme = unfetchable_scheme(task["commandLine"])
        if scheme:
            advice = "To run them, name a `docker://` image, or a SIF file on the node."
            return self._pretend(directory, f"Apptainer tasks with an image from {scheme}", advice)
        missing = await link_apptainer_images(self._world, task["commandLine"], variables)
        if missing:
            return self._pretend_without_image(directory, missing[0].removeprefix("docker://"))
        if not has_apptainer():
            return self._pretend(directory, "Apptainer tasks", "Run `batchyard sandbox setup --containers` first.")
        return None

    async def _run_in_container(
        self, task: Json, directory: Path, variables: Mapping[str, str], is_admin: bool, lingering: Lingering
    ) -> Json:
        # The pull comes first, so that a registry's refusal fails even a task that would only be pretended.
        image = await image_of_task(self._world, self._pool, task["containerSettings"])
        pretended_kind = self._kind_that_cannot_run(task)
        if pretended_kind:
            return self._pretend(directory, pretended_kind)
        if image is None:
            return self._pretend_without_image(directory, task["containerSettings"]["imageName"])
        try:
            container = container_of(self._world, image, task, variables, admin=is_admin)
            async with _time_limit_of(task):
                return outcome(await self._machine.run_container(container, directory, lingering))
        except OptionNotModelled as option:
            message = f"The sandbox does not model the container option {option}. Azure may accept it."
            return outcome(None, failure("NotModelled", message))
        except (InvalidSettings, NotStarted, ValueError) as error:
            # A command line with an unclosed quote raises ValueError.
            message = "At least one value of specified task container settings is invalid"
            return outcome(None, failure("ContainerInvalidSettings", message, Message=error))


def _time_limit_of(task: Json) -> asyncio.Timeout:
    return asyncio.timeout(seconds_of(task.get("constraints", {}).get("maxWallClockTime")))


def _user_name_of(task: Json) -> str | None:
    """Returns the name of the user account that a task runs as, if it names one.

    A task comes in the data plane's spelling, and a start task in that of Resource Manager.
    """
    identity: dict[str, str] = task.get("userIdentity", {})
    return identity.get("username") or identity.get("userName")
