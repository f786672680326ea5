"""Makes the container of a task that has `containerSettings`, as the node agent would."""

import dataclasses
import shlex
from collections.abc import Mapping

from batchyard.sandbox.batch.containers.container import ROOT_UID, Container, TaskSettings, plan_container
from batchyard.sandbox.batch.containers.run_options import Volume, parse_run_options
from batchyard.sandbox.batch.machine.machine import USER_UID
from batchyard.sandbox.images.image import Image
from batchyard.sandbox.readings.nodes import EMPTY_ENTRYPOINT
from batchyard.sandbox.world import Json, World


def container_of(world: World, image: Image, task: Json, variables: Mapping[str, str], *, admin: bool) -> Container:
    """Works out a task's container, or raises InvalidSettings or OptionNotModelled.

    A command line with an unclosed quote raises ValueError.

    :param variables: The environment that Batch gives the task.
    :param admin: The task's user is an administrator. The container then runs as root, unless it has `--user`.
    """
    settings = task["containerSettings"]
    options = parse_run_options(settings.get("containerRunOptions", ""))
    for name in options.without_effect:
        world.notice(f"The container option {name} was accepted, but has no effect here.")
    # An empty `--entrypoint=` would remove the image's entrypoint, which None keeps. Batch may ignore that option.
    if options.entrypoint == "" and world.reading(EMPTY_ENTRYPOINT) == "ignored":
        options = dataclasses.replace(options, entrypoint=None)

    task_workdir = variables["AZ_BATCH_TASK_WORKING_DIR"]
    uses_image_workdir = settings.get("workingDirectory", "").lower() == "containerimagedefault"
    batch_settings = TaskSettings(
        command=shlex.split(task["commandLine"]),
        env={"HOME": task_workdir, **variables},
        uid=ROOT_UID if admin else USER_UID,
        workdir=None if uses_image_workdir else task_workdir,
        batch_root=variables["AZ_BATCH_NODE_ROOT_DIR"],
    )
    container = plan_container(image, batch_settings, options)
    if container.is_root and "multiInstanceSettings" in task:
        return _under_node_user(container)
    return container


def _under_node_user(container: Container) -> Container:
    """Returns a container that has the uid of the node's user, but keeps the `writable_folders` that root was given.

    An MPI task starts an sshd. As root, that would switch between users, and a container here has only one.
    The container gets the node's /etc/passwd, since sshd refuses to start under a uid that has no name.
    """
    accounts = Volume("/etc/passwd", "/etc/passwd", is_read_only=True, creates_source=False)
    return dataclasses.replace(container, uid=USER_UID, gid=USER_UID, volumes=(*container.volumes, accounts))
