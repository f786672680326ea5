"""A pool's start task, as Azure Resource Manager takes it, and the files that must be uploaded for it."""

import hashlib

from batchyard.plan.commands import shell
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.late import with_stand_ins
from batchyard.plan.pool.linux_setup import container_script, linux_script
from batchyard.plan.pool.node_services import service_keys, with_services
from batchyard.plan.pool.windows_setup import script_file, under_powershell, windows_script
from batchyard.plan.resource_files import Upload, resource_file, uploaded_file
from batchyard.plan.stack_context import StackContext
from batchyard.plan.wire import Body, compact, pairs
from batchyard.spec.docker_options import PASS_THROUGH_ENTRYPOINT
from batchyard.spec.pool import PoolSpec

MAX_CHARACTERS = 32_768
"""Batch refuses a start task that is larger, with its files and variables counted in."""
# If the user's script would make the command line longer than this, it is uploaded instead.
_MAX_INLINE_CHARACTERS = 20_000


def needs_admin(pool: PoolSpec) -> list[str]:
    """Returns the pool's config keys whose set-up only root or Administrator can do."""
    keys = []
    if pool.start_task.packages:
        keys.append("startTask.packages")
    if any(disk.path for disk in pool.data_disks.values()):
        keys.append("dataDisks")
    if pool.apptainer:
        keys.append("apptainer")
    # Only on Linux does the start task copy certificates and set up services.
    if not pool.is_windows:
        if pool.certificates:
            keys.append("certificates")
        keys += service_keys(pool)
    return keys


def plan_start_task(pool: PoolSpec, stack_context: StackContext, pool_name: str) -> tuple[Body | None, list[Upload]]:
    """Returns the start task, or None if a node has nothing to do, and the blobs that it downloads."""
    task = pool.start_task
    uploads = [Upload(source.file.digest, path=source.file.path) for source in task.inputs if source.file]
    # An input that names no container still gets a container's URL here, which `resource_file` then ignores.
    files = [
        resource_file(source, stack_context.container_url(source.account, source.container or ""), pool_name)
        for source in task.inputs
    ]
    command_line = _command_line(pool, stack_context, script_is_uploaded=False)
    if task.script and len(command_line) > _MAX_INLINE_CHARACTERS:
        name, text = script_file(task) if pool.is_windows else (task.script.name, task.script.text)
        script = Upload(hashlib.sha256(text.encode()).hexdigest(), text=text)
        uploads.append(script)
        files.append({**uploaded_file(pool_name, script.digest), "filePath": name})
        command_line = _command_line(pool, stack_context, script_is_uploaded=True)
    if not command_line and not files:
        return None, []
    if not command_line:
        # Batch needs a command even for a start task that only downloads files.
        command_line = "cmd /c exit 0" if pool.is_windows else "/bin/true"

    body = {
        "commandLine": command_line,
        "containerSettings": _container_settings(pool),
        "resourceFiles": files,
        "environmentSettings": pairs(with_stand_ins(task.env)),
        "userIdentity": _user_identity(pool),
        "maxTaskRetryCount": task.retries,
        "waitForSuccess": True,
    }
    # Files with the same content share one blob, so it is uploaded once.
    uploads_by_digest = {upload.digest: upload for upload in uploads}
    return compact(body), list(uploads_by_digest.values())


def _container_settings(pool: PoolSpec) -> Body | None:
    container = pool.start_task.container
    if not container:
        return None
    options = list(container.options)
    if not pool.is_windows and not any(word.startswith("--entrypoint") for word in options):
        options.append(PASS_THROUGH_ENTRYPOINT)
    settings: Body = TaskHost.of(pool).container(container.image, options)["containerSettings"]
    if container.image_workdir:
        settings["workingDirectory"] = "ContainerImageDefault"
    return settings


def _user_identity(pool: PoolSpec) -> Body:
    task = pool.start_task
    if task.user:
        return {"userName": task.user}
    # Batch runs a Windows container only for an admin.
    is_windows_container = pool.is_windows and task.container is not None
    elevation = "Admin" if task.admin or needs_admin(pool) or is_windows_container else "NonAdmin"
    return {"autoUser": {"scope": "Pool", "elevationLevel": elevation}}


def _command_line(pool: PoolSpec, stack_context: StackContext, *, script_is_uploaded: bool) -> str:
    """Returns the start task's command line, or "" if there is nothing to run."""
    if pool.is_windows:
        script = windows_script(pool, stack_context, script_is_uploaded=script_is_uploaded)
        return under_powershell(script) if script else ""
    if pool.start_task.container and pool.start_task.shell != "bash":
        # Many images have no bash, so a container runs it only if the config asks for it by name.
        return shell.under_shell(container_script(pool.start_task, script_is_uploaded=script_is_uploaded), "/bin/sh")
    script = with_services(linux_script(pool, stack_context, script_is_uploaded=script_is_uploaded), pool)
    return shell.under_shell(script) if script else ""
