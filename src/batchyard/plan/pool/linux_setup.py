"""The script of a Linux start task. Batch runs it again after a reboot, so each step is safe to repeat."""

import re
import shlex

from batchyard.plan.commands import shell
from batchyard.plan.pool import apptainer
from batchyard.plan.pool.machine import CERTIFICATE_INBOX
from batchyard.plan.script_files import load_script
from batchyard.plan.stack_context import StackContext
from batchyard.spec.local import Script
from batchyard.spec.pool import PoolSpec
from batchyard.spec.start_task import StartTaskSpec

CERTIFICATES = "/etc/batchyard/certificates"
"""Tasks find certificates here. It is outside Batch's directories, which any reader of the pool can download."""

MISSING_PACKAGE = "batchyard: Batch did not put this package on the node:"
"""The start task prints this, and the package's name, when an application package is missing."""
MISSING_PACKAGE_STATUS = 187
"""It then exits with this code, on Windows too. By that, a deploy tells this fault from one of the user's script."""

# The ubuntu-hpc images forbid Ubuntu's Slurm, in favour of a build that the controller does not have.
_UNPIN_SLURM = "rm -f /etc/apt/preferences.d/slurm-repository-pin-990 /etc/apt/sources.list.d/slurm.list"
_SHELL_SHEBANG = re.compile(r"#! *\S*/(?:env +)?(?P<shell>bash|sh)(?P<flags>(?: +-\w+)*) *")
_ANY_SHELL_SHEBANG = re.compile(r"#!.*[/\s](?:a|ba|da|k|z)?sh(?:\s|$)")
_STOPS_ITSELF = re.compile(r"^(?:#!|[ \t]*set\b).*[ \t](?:-[a-zA-Z]*e|errexit)", re.MULTILINE)
"""This finds `-e` or `errexit`, in a `#!` line or after `set`."""


def linux_script(pool: PoolSpec, stack_context: StackContext, *, script_is_uploaded: bool) -> str:
    """Returns batchyard's set-up steps and then the user's script or commands, or "" if there is nothing to do."""
    task = pool.start_task
    disks = sorted((disk.lun, disk.path) for disk in pool.data_disks.values() if disk.path)
    steps = []
    if disks or task.packages or pool.certificates or pool.apptainer:
        # This defines the shell function `persevere`, with which the steps below repeat a command until it succeeds.
        steps.append(load_script("linux/persevere.sh"))
    if disks:
        steps.append(load_script("linux/mount_disk.sh"))
        steps += [f"mount_disk {lun} {shlex.quote(path)}" for lun, path in disks]
    if task.packages:
        steps += _install_packages(sorted(set(task.packages)), pool.chosen_image.agent)
    if pool.apptainer:
        steps.append(apptainer.installation(pool.chosen_image.agent))
    if pool.certificates:
        steps += _publish_certificates(sorted(set(pool.certificates)))
    if pool.applications:
        steps += _link_applications(sorted(set(pool.applications)), stack_context)
    if task.script:
        steps += _run_script(task.script, script_is_uploaded)
    if not steps and not task.commands:
        return ""
    return shell.until_first_failure(task.commands, first=steps)


def container_script(task: StartTaskSpec, *, script_is_uploaded: bool) -> str:
    """Returns the user's script or commands for a start task that runs in a container.

    Many images have no bash, so the result suits any POSIX shell.
    """
    if task.script:
        steps = _run_script(task.script, script_is_uploaded, default_shebang="#!/bin/sh")
    else:
        # `set -e` alone would run on after a failed `a && b`, but a failed `eval` always stops the script.
        steps = [f"eval {shlex.quote(command)}" for command in task.commands]
    return "\n".join(["set -e", *steps])


def _install_packages(packages: list[str], node_agent: str) -> list[str]:
    names = shlex.join(packages)
    if "ubuntu" in node_agent or "debian" in node_agent:
        install = load_script("linux/install_with_apt.sh", packages=names)
        if "slurmd" in packages:
            return [_UNPIN_SLURM, install]
        return [install]
    if "azurelinux" in node_agent or "mariner" in node_agent:
        return [f"tdnf install -y {names}"]
    # Unlike apt, dnf waits for its lock by itself.
    return [f"dnf install -y {names}"]


def _publish_certificates(names: list[str]) -> list[str]:
    """Copies certificates from the Key Vault extension's folder, which only root can read, to one that tasks can."""
    waits = [f"persevere test -s {CERTIFICATE_INBOX}/{name}" for name in names]
    copies = [f"install -m 644 {CERTIFICATE_INBOX}/{name} {CERTIFICATES}/{name}.pem" for name in names]
    # The extension fetches renewed certificates, so cron repeats the copies every ten minutes.
    schedule_copies = f"printf '*/10 * * * * root %s\\n' {shlex.join(copies)} > /etc/cron.d/batchyard-certificates"
    return [f"mkdir -p {CERTIFICATES} /etc/cron.d", *waits, *copies, schedule_copies]


def _link_applications(names: list[str], stack_context: StackContext) -> list[str]:
    steps = [load_script("linux/link_package.sh", message=MISSING_PACKAGE, status=MISSING_PACKAGE_STATUS)]
    for name in names:
        package = f"{stack_context.application_name(name)}_{stack_context.application_version(name)}"
        # On Linux, Batch writes dots and hyphens as underscores in the name of the package's variable.
        # The letter case of that name is not certain, so `link_package` compares it in lower case.
        variable = "az_batch_app_package_" + re.sub(r"[.-]", "_", package).lower()
        steps.append(f"link_package {name} {variable}")
    return steps


def runs_on_after_failure(script: Script) -> bool:
    """Tells whether this is a shell script that neither `_run_script` nor its own text stops at its first failure.

    Making `_run_script` stop more scripts would change their pools' start tasks, and so roll those pools.
    """
    shebang = script.text.partition("\n")[0]
    if _SHELL_SHEBANG.fullmatch(shebang) or not _ANY_SHELL_SHEBANG.match(shebang):
        return False
    return not _STOPS_ITSELF.search(script.text)


def _run_script(script: Script, is_uploaded: bool, default_shebang: str = "#!/bin/bash") -> list[str]:
    """Returns the shell lines that run a user's script.

    A script is made to stop at its first failure if it has no `#!` line, or if that line names bash or sh with no more
    than flags such as `-x`. Any other is run as its `#!` line says, and so stops only if it sees to that itself.
    """
    file = shlex.quote(f"./{script.name}")
    steps = []
    if not is_uploaded:
        steps.append(f"printf %s {shlex.quote(script.text)} > {file}")

    shebang = script.text.partition("\n")[0] if script.text.startswith("#!") else default_shebang
    match = _SHELL_SHEBANG.fullmatch(shebang)
    if match:
        stop_at_failure = "-eo pipefail" if match["shell"] == "bash" else "-e"
        steps.append(f"{match['shell']}{match['flags']} {stop_at_failure} {file}")
    else:
        steps += [f"chmod +x {file}", file]
    return steps
