"""The PowerShell script of a Windows start task. Batch runs it again after a reboot, so each step is safe to repeat."""

import base64
import re
from collections.abc import Sequence

from batchyard.plan.pool.linux_setup import MISSING_PACKAGE, MISSING_PACKAGE_STATUS
from batchyard.plan.script_files import load_script
from batchyard.plan.stack_context import StackContext
from batchyard.spec.pool import PoolSpec
from batchyard.spec.start_task import StartTaskSpec

# PowerShell stops only for its own errors, and not when a program fails.
_STOP_IF_FAILED = "if ($LASTEXITCODE) { exit $LASTEXITCODE }"
_STOP_CMD_IF_FAILED = "@if %errorlevel% neq 0 exit /b %errorlevel%"
_SWITCH_CMD_TO_UTF8 = "@chcp 65001 >nul"
_BYTE_ORDER_MARK = "\ufeff"
# PowerShell also takes the typographic single quotes for quotes.
_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")


def quote(text: str) -> str:
    """Returns a PowerShell string in which nothing is expanded. A quote inside one is written twice."""
    return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", text) + "'"


def under_powershell(script: str) -> str:
    """Returns the command line that runs a script in PowerShell.

    The script is passed in base64, because no quoting carries every character through a Windows command line.
    """
    encoded = base64.b64encode(script.encode("utf-16-le")).decode()
    return f"powershell.exe -NoProfile -NonInteractive -ExecutionPolicy Bypass -EncodedCommand {encoded}"


def script_file(task: StartTaskSpec) -> tuple[str, str]:
    """Returns the name and the text that the user's script must have on a node."""
    assert task.script
    if _uses_cmd(task):
        return _cmd_file(task.script.text)
    # Without the mark, Windows PowerShell reads the file in the legacy code page.
    return "start-task.ps1", _BYTE_ORDER_MARK + task.script.text


def windows_script(pool: PoolSpec, stack_context: StackContext, *, script_is_uploaded: bool) -> str:
    """Returns batchyard's set-up steps and then the user's script or commands, or "" if there is nothing to do.

    :param script_is_uploaded: Batch downloads the user's script to the node, so no step has to write it there.
    """
    steps = [
        *_format_disks(pool),
        *_link_applications(pool, stack_context),
        *_user_steps(pool.start_task, script_is_uploaded),
    ]
    if not steps:
        return ""
    checked_steps = "\n".join(f"{step}\n{_STOP_IF_FAILED}" for step in steps)
    return load_script("windows/until_first_failure.ps1", steps=checked_steps)


def _format_disks(pool: PoolSpec) -> list[str]:
    disks = sorted((disk.lun, disk.path[0].upper()) for disk in pool.data_disks.values() if disk.path)
    return [load_script("windows/format_disk.ps1", lun=lun, drive=drive) for lun, drive in disks]


def _link_applications(pool: PoolSpec, stack_context: StackContext) -> list[str]:
    if not pool.applications:
        return []
    # The first step only defines the function `Add-PackageLink`, which the others call.
    steps = [load_script("windows/link_package.ps1", message=MISSING_PACKAGE, status=MISSING_PACKAGE_STATUS)]
    for name in sorted(set(pool.applications)):
        package = f"{stack_context.application_name(name)}#{stack_context.application_version(name)}"
        # Batch puts the folder in which it has unpacked the package into this environment variable.
        variable = f"AZ_BATCH_APP_PACKAGE_{package}"
        steps.append(f"Add-PackageLink {quote(name)} {quote(variable)}")
    return steps


def _user_steps(task: StartTaskSpec, script_is_uploaded: bool) -> list[str]:
    if task.script:
        name, text = script_file(task)
        if script_is_uploaded:
            return [_run_file(name)]
        return [_write_file(name, text), _run_file(name)]
    if task.commands and _uses_cmd(task):
        name, text = _cmd_file(_cmd_until_first_failure(task.commands))
        return [_write_file(name, text), _run_file(name)]
    # The dot runs each command in the script's own scope, so that it sees the variables of those before it.
    return [f". ([scriptblock]::Create({quote(command)}))" for command in task.commands]


def _uses_cmd(task: StartTaskSpec) -> bool:
    if task.shell:
        return task.shell == "cmd"
    return task.script is not None and task.script.name.lower().endswith((".cmd", ".bat"))


def _cmd_until_first_failure(commands: Sequence[str]) -> str:
    return "".join(f"{command}\n{_STOP_CMD_IF_FAILED}\n" for command in commands)


def _cmd_file(text: str) -> tuple[str, str]:
    """Returns the name and the text of a file in which cmd can run these lines."""
    return "start-task.cmd", f"{_SWITCH_CMD_TO_UTF8}\n{text}".replace("\n", "\r\n")


def _write_file(name: str, text: str) -> str:
    return f'[IO.File]::WriteAllText("$PWD/{name}", {quote(text)})'


def _run_file(name: str) -> str:
    return f'& "$PWD/{name}"'
