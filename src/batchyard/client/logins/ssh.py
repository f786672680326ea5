"""Prepares an ssh login to a node. The caller runs the commands, since ssh takes over the terminal."""

import contextlib
import secrets
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from batchyard.client.errors import NoSshOnWindows
from batchyard.client.local.programs import as_file_name, find_program, state_folder
from batchyard.client.logins.destination import Destination, OnWarning
from batchyard.dataplane.jobs.task_secrets import new_ssh_key
from batchyard.dataplane.pools.users import Login
from batchyard.errors import BatchyardError
from batchyard.plan.names import digest

DOCKER_SOCKET = "/var/run/docker.sock"
SSH_FAILED = 255
"""ssh ends with this status if it fails itself, and otherwise with the status of the remote command."""

_TEMPORARY_USER_LIFETIME = timedelta(days=1)
"""A temporary user expires after this long, in case it cannot be deleted after the session.

It is a whole day, since on Linux Batch keeps only the date of an expiry.
"""
_LONGEST_FOLDER_LABEL = 80


@dataclass(frozen=True)
class ExistingUser:
    """A user who is declared in the stack, or is on the node already."""

    name: str | None = None
    """None stands for the pool's only declared user, or else for the declared user with the caller's own name."""
    private_key: Path | None = None
    """Without it, ssh tries the keys that it knows."""


@dataclass(frozen=True)
class TemporaryUser:
    """A user with a new key, who is made for one session and deleted after it."""

    admin: bool = False


@dataclass(frozen=True)
class SshSession:
    """Makes the ssh commands for one node and user.

    Each method returns a program with its arguments, which works for as long as the session is open.
    """

    ssh_with_options: Sequence[str]
    host: str

    def login_command(self, remote_command: Sequence[str] = (), *, tty: bool = False) -> list[str]:
        """Returns the command that runs `remote_command` on the node, or else opens a shell there."""
        return self._command(["-t"] if tty else [], remote_command)

    def forwarding_command(self, local: str, remote: str) -> list[str]:
        """Returns the command that forwards `local` to `remote`. Each is HOST:PORT, or the path of a socket."""
        return self._command(["-N", "-o", "ExitOnForwardFailure=yes", "-L", f"{local}:{remote}"], [])

    def docker_access_command(self) -> list[str]:
        """Returns the command that adds the user to Docker's group if need be.

        That command fails if there is no Docker, or if it needs sudo and the user has none.
        """
        script = f'test -S {DOCKER_SOCKET} && {{ test -w {DOCKER_SOCKET} || sudo -n usermod -aG docker "$(id -un)"; }}'
        # With -n, ssh does not read the caller's standard input.
        return self._command(["-n"], [script])

    def _command(self, options: Sequence[str], remote_command: Sequence[str]) -> list[str]:
        return [*self.ssh_with_options, *options, "--", self.host, *remote_words(remote_command)]


@contextlib.contextmanager
def ssh_session(
    destination: Destination, user: ExistingUser | TemporaryUser, on_warning: OnWarning
) -> Iterator[SshSession]:
    """Prepares a login to a Linux node, and gives the session that makes its commands.

    A temporary user is added to the node now, and deleted when the session closes. A declared user is added in case the
    node lacks it, and a failure to do so is only a warning. Any other user must be on the node already.
    """
    if destination.is_windows:
        raise NoSshOnWindows(str(destination), destination.pool_name)
    address = destination.address()
    with contextlib.ExitStack() as cleanup:
        private_key: Path | None
        if isinstance(user, TemporaryUser):
            name, private_key = cleanup.enter_context(_temporary_login(destination, user, on_warning))
        else:
            name = destination.admit(user.name, on_warning)
            private_key = user.private_key
        account_url = destination.workspace.batch.url
        command = ssh_command(destination.pool.owner, account_url, destination.node.id, private_key)
        command += ["-p", str(address.port), "-l", name]
        if destination.jump_host:
            command += ["-J", destination.jump_host]
        yield SshSession(command, address.host)


@contextlib.contextmanager
def _temporary_login(
    destination: Destination, user: TemporaryUser, on_warning: OnWarning
) -> Iterator[tuple[str, Path]]:
    """Adds a user to the node for the length of the block. Gives its name, and the file with its private key."""
    private_key, public_key = new_ssh_key()
    expires = datetime.now(UTC) + _TEMPORARY_USER_LIFETIME
    login = Login(f"tmp-{secrets.token_hex(4)}", user.admin, expires, public_key)
    with tempfile.TemporaryDirectory(prefix="batchyard-") as folder:
        key_file = Path(folder, "key")
        # ssh refuses a key that others can read.
        key_file.touch(mode=0o600)
        key_file.write_bytes(private_key.encode())
        destination.add_user(login)
        try:
            yield login.name, key_file
        finally:
            try:
                destination.delete_user(login)
            except BatchyardError as error:
                on_warning(f"The user {login.name} stays until tomorrow, but its key is gone. {error}")


def ssh_command(stack: str, account_url: str, host_alias: str, private_key: Path | None) -> list[str]:
    """Returns the ssh program with the options that every login has.

    Azure gives the addresses and ports of old nodes to new ones, which ssh would take for an attack. So each stack has
    its own file of host keys, in which a machine is known by `host_alias` and not by its address.
    """
    program = find_program("ssh")
    if program is None:
        raise BatchyardError("There is no ssh on PATH. Install the OpenSSH client.")
    known_hosts = _known_hosts_file(stack, account_url)
    settings = {
        "UserKnownHostsFile": f'"{escape_percent_signs(known_hosts.as_posix())}"',
        "HostKeyAlias": host_alias,
        "StrictHostKeyChecking": "accept-new",
        "CheckHostIP": "no",
        "PreferredAuthentications": "publickey",
        "ConnectTimeout": "30",
        "ServerAliveInterval": "30",
    }
    command = [program]
    command += [f"-o{name}={value}" for name, value in settings.items()]
    if private_key:
        command += ["-i", str(private_key), "-oIdentitiesOnly=yes"]
    return command


def _known_hosts_file(stack: str, account_url: str) -> Path:
    """Returns the path of a stack's file of host keys, after making the folder for it."""
    # The label is cut to keep the folder's name short. The hash keeps apart stacks of one name in different accounts.
    label = as_file_name(stack)[:_LONGEST_FOLDER_LABEL]
    folder = state_folder() / f"{label}-{digest(account_url.lower(), 8)}"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder / "known_hosts"


def escape_percent_signs(text: str) -> str:
    """Doubles each percent sign, since ssh replaces tokens such as %h in the values of some options."""
    return text.replace("%", "%%")


def remote_words(command: Sequence[str]) -> list[str]:
    """Quotes a remote command for ssh.

    ssh joins its words with spaces, and hands them to a shell that splits them anew. So a single word is passed on as a
    line of shell, and several are quoted as a program and its arguments.
    """
    if len(command) <= 1:
        return list(command)
    return [shlex.join(command)]
