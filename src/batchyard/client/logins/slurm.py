"""Prepares an ssh login to a Slurm cluster's login VM, controller or compute node."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from batchyard.client.errors import InvalidArgument
from batchyard.client.local.pulumi_cli import PulumiStack
from batchyard.client.logins.destination import SSH_HOST
from batchyard.client.logins.ssh import escape_percent_signs, remote_words, ssh_command
from batchyard.client.slurm import cluster_of
from batchyard.errors import BatchyardError
from batchyard.outputs import SlurmOutput

_VM_NAME = re.compile(r"(?P<kind>login|controller)(?P<number>[1-9]\d*)?")


def cluster_login_command(
    stack: PulumiStack,
    machine: str,
    remote_command: Sequence[str] = (),
    *,
    user: str | None = None,
    private_key: Path | None = None,
    jump_host: str | None = None,
) -> list[str]:
    """Returns the ssh command that logs in to a machine of the cluster, as a program and its arguments.

    :param machine: This is `login`, `controller`, one of those with a number, or the name of a Slurm node.
    :param user: None stands for the cluster's only user, or else for ssh's own default.
    :param jump_host: ssh connects through this host, as its `-J` does.
    """
    for name in (machine, user, jump_host):
        if name and not SSH_HOST.fullmatch(name):
            raise InvalidArgument(f"{name} is not the name of a machine or user.")
    outputs = stack.read_outputs()
    cluster = cluster_of(outputs)
    if not user and len(cluster.users) == 1:
        user = cluster.users[0]

    def ssh_to(host: str) -> list[str]:
        """Returns ssh with its options for this host, but without the destination."""
        # "slurm" takes the place of a stack's name, which only labels the folder of the account's host keys.
        command = ssh_command("slurm", outputs.account.url, host, private_key)
        if user:
            command += ["-l", user]
        return command

    # Machines that cannot be reached directly are reached through this one.
    entrance = (cluster.login_hosts or cluster.controller_hosts)[0]
    options = ["-J", jump_host] if jump_host else []
    words = remote_words(remote_command)

    vm_host = _host_of_vm(cluster, machine)
    if vm_host is None:
        # A compute node is reached by a second ssh, which runs on the entrance. That one uses the user's key in the
        # shared home folder, which every node accepts and which never leaves the cluster.
        if not words:
            # The first ssh is given a command, so it must be told to make a terminal for the node's shell.
            options.append("-t")
        return [*ssh_to(entrance), *options, "--", entrance, shlex.join(["ssh", machine, *words])]

    if _is_private(vm_host) and not _is_private(entrance) and not jump_host:
        # A private VM is reached through the public entrance. That takes a ProxyCommand, since with -J the connection
        # to the entrance would get neither the private key nor the file of host keys.
        proxy = escape_percent_signs(shlex.join(ssh_to(entrance)))
        options = [f"-oProxyCommand={proxy} -W %h:%p {entrance}"]
    return [*ssh_to(vm_host), *options, "--", vm_host, *words]


def _host_of_vm(cluster: SlurmOutput, machine: str) -> str | None:
    """Returns the host of a login VM or a controller, or None if the name is that of neither."""
    match = _VM_NAME.fullmatch(machine)
    if match is None:
        return None
    hosts = cluster.login_hosts if match["kind"] == "login" else cluster.controller_hosts
    number = int(match["number"] or 1)
    if number > len(hosts):
        raise BatchyardError(f"The cluster has {len(hosts)} {match['kind']} VM(s).")
    return hosts[number - 1]


def _is_private(host: str) -> bool:
    """Tells whether a VM has only a private address.

    The outputs give a public VM by its DNS name, and a private one by its IP address.
    """
    return host.replace(".", "").isdecimal()
