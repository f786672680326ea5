"""This is one project's sandbox as seen from outside: it is started, given a stack, used and stopped."""

import contextlib
import importlib.metadata
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import psutil

from batchyard.errors import BatchyardError
from batchyard.sandbox.client_settings import Caller, client_variables, without_users_settings
from batchyard.sandbox.enclosure.entry import enter_own_network
from batchyard.sandbox.faults import Faults
from batchyard.sandbox.interpreter import lend_interpreter, take_back_interpreter
from batchyard.sandbox.settings import (
    BROWSER_FILE,
    CA_FILE,
    DEFAULT_PRINCIPAL,
    LOGIN_PORTS_FOLDER,
    SERVER_FILE,
    SIGN_IN_FILE,
    SUBSCRIPTION_ID,
    Server,
)
from batchyard.sandbox.stack_file import for_sandbox
from batchyard.sandbox.stack_ownership import PASSPHRASE, SECRETS_PROVIDER, is_sandboxs_own
from batchyard.sandbox.tools import search_path
from batchyard.spec.local import content_digest
from batchyard.stackfile.stack_file import find_project_root

STACK = "sandbox"
_OWN_KEY_LINE = f"secretsprovider: {SECRETS_PROVIDER}\n"
"""This marks a new stack file as the sandbox's own, even before Pulumi has made its key."""
_START_SECONDS = 60
_STOP_SECONDS = 10
_POLL_SECONDS = 0.02
_SHOWN_LOG_CHARACTERS = 2000
_SHOWN_ERROR_CHARACTERS = 3000


class Sandbox:
    """The sandbox of one Pulumi project."""

    def __init__(self, project: Path) -> None:
        self.project = project.resolve()
        self.directory = self.project / ".sandbox"
        # This file says as whom clients sign in. `configure` writes it, so it also shows that the stack exists.
        self._sign_in_file = self.directory / SIGN_IN_FILE
        # This file has the path and the digest of the stack file that the sandbox's own was copied from.
        self._source_file = self.directory / "source.json"
        self.stack_file = self.project / f"Pulumi.{STACK}.yaml"

    @classmethod
    def around(cls, directory: Path) -> Self:
        """Returns the sandbox of the Pulumi project in or above a directory."""
        project = find_project_root(directory)
        if project is None:
            raise BatchyardError(
                f"There is no Pulumi.yaml in or above {directory}. Make a project with `batchyard new DIR`."
            )
        return cls(project)

    @property
    def server(self) -> Server:
        return Server.read(self.directory)

    def _server_process(self) -> psutil.Process | None:
        with contextlib.suppress(FileNotFoundError, psutil.Error):
            process = psutil.Process(self.server.pid)
            # The id may have passed to another process, and a copied project has the id of the original's server.
            if str(self.directory) in process.cmdline():
                return process
        return None

    @property
    def is_running(self) -> bool:
        return self._server_process() is not None

    def start(self, bubblewrap: str | None) -> None:
        """Starts an empty sandbox.

        The resources live in the server's memory. So the Pulumi state that an earlier server left is void, and is
        removed with the rest of its files.

        :param bubblewrap: The path of the program that isolates the nodes, or None to run them without it.
        """
        _remove_tree(self.directory)
        self.directory.mkdir(mode=0o700)
        (self.directory / ".gitignore").write_text("*\n")
        (self.directory / "state").mkdir()
        self._install_plugin()
        self._install_browser()
        self._start_server(bubblewrap)

    def _start_server(self, bubblewrap: str | None) -> None:
        log = self.directory / "server.log"
        command = [sys.executable, "-m", "batchyard.sandbox.server", str(self.directory)]
        if bubblewrap:
            command.append(bubblewrap)
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.directory,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while not (self.directory / SERVER_FILE).exists():
            if process.poll() is not None or time.monotonic() > deadline:
                process.kill()
                end_of_log = log.read_text()[-_SHOWN_LOG_CHARACTERS:]
                raise BatchyardError(f"The sandbox's server did not start:\n{end_of_log}")
            time.sleep(_POLL_SECONDS)

    def _install_plugin(self) -> None:
        """Puts the sandbox's own plugin where Pulumi looks for azure-native's, under the installed SDK's version."""
        version = importlib.metadata.version("pulumi-azure-native")
        plugin = self.directory / f"home/plugins/resource-azure-native-v{version}/pulumi-resource-azure-native"
        plugin.parent.mkdir(parents=True)
        command = [sys.executable, "-m", "batchyard.sandbox.plugin", str(self.directory), version]
        plugin.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n", encoding="utf-8")
        plugin.chmod(0o755)

    def _install_browser(self) -> None:
        """Writes the program that stands in for a web browser when `az login` opens its sign-in page."""
        browser = self.directory / BROWSER_FILE
        command = [sys.executable, "-m", "batchyard.sandbox.browser"]
        browser.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
        browser.chmod(0o755)

    @property
    def has_stack(self) -> bool:
        return self._sign_in_file.exists()

    @property
    def has_foreign_stack_file(self) -> bool:
        """Tells whether the project has a real stack with the same name as the sandbox's."""
        if not self.stack_file.exists():
            return False
        return not is_sandboxs_own(self.stack_file.read_text(encoding="utf-8", errors="replace"))

    def refuse_foreign_stack_file(self) -> None:
        if self.has_foreign_stack_file:
            raise BatchyardError(
                f"{self.stack_file}: The sandbox needs this name for its copy of your config, and did not write this "
                f"file. If it belongs to a real stack, run `pulumi stack rename NAME --stack {STACK}`. "
                "Otherwise rename or delete the file."
            )

    def configure(self, source: Path) -> None:
        """Makes `source` the config of the sandbox's stack, and selects that stack."""
        self.refuse_foreign_stack_file()
        is_new = not self.has_stack
        previous = None
        if not is_new and self.stack_file.exists():
            previous = self.stack_file
        config = for_sandbox(source, previous, self.project)
        # Pulumi insists on the project's virtualenv. If that is missing, this makes one that borrows our packages.
        lend_interpreter(self.project)
        # A copy that follows a previous one has taken over that file's secrets provider and key.
        text = config.text if previous else _OWN_KEY_LINE + config.text
        self.stack_file.write_text(text, encoding="utf-8")
        if is_new:
            self.pulumi("stack", "select", "--create", STACK, "--secrets-provider", SECRETS_PROVIDER)
        sign_in = {"principal": config.deployer, "subscription": config.subscription, "batch": config.batch_principal}
        self._sign_in_file.write_text(json.dumps(sign_in))
        self._source_file.write_text(json.dumps([str(source.resolve()), content_digest(source)]))
        # The real secrets are not copied, so each gets a made-up value.
        for key, value in config.throwaways.items():
            self.pulumi("config", "set", "--stack", STACK, "--secret", "--path", key, stdin=value)

    def edited_source(self) -> Path | None:
        """Returns the file that the stack's config was copied from, if it has changed since.

        The result is also None if nothing has been copied yet, or if that file cannot be read any more.
        """
        with contextlib.suppress(OSError):
            path, digest = json.loads(self._source_file.read_text())
            source = Path(path)
            # The sandbox rewrites its own stack file, so a change to that one is no sign of an edit.
            if source != self.stack_file and content_digest(source) != digest:
                return source
        return None

    def set_faults(self, faults: Faults) -> None:
        self.server.call("faults", faults.model_dump(mode="json"))

    def set_images(self, folders: Mapping[str, Path], skopeo: str | None) -> None:
        """Maps images' names to folders of the cache. With `skopeo`, the server pulls any other image."""
        self.server.call("images", {"folders": {name: str(path) for name, path in folders.items()}, "skopeo": skopeo})

    def environment(self, principal: str | None = None) -> dict[str, str]:
        """Returns this process's variables, with the user's own Azure and Pulumi settings swapped for the sandbox's."""
        server = self.server
        configured = json.loads(self._sign_in_file.read_text()) if self.has_stack else {}
        caller = Caller(
            principal=principal or configured.get("principal") or DEFAULT_PRINCIPAL,
            subscription=configured.get("subscription") or SUBSCRIPTION_ID,
        )
        return {
            **without_users_settings(os.environ),
            **client_variables(server, caller),
            # batchyard keeps its backups of states and the host keys of nodes under this folder.
            "XDG_STATE_HOME": str(self.directory / "user"),
            "PATH": search_path(),
            "PULUMI_HOME": str(self.directory / "home"),
            "PULUMI_BACKEND_URL": f"file://{self.directory / 'state'}",
            # Only a sandbox's state from release 1, which the tests of upgrades import, has a passphrase.
            "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
            "PULUMI_PYTHON_CMD": sys.executable,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            # These two keep Pulumi from using the real azure-native plugin in place of the stand-in.
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
            # These lead the stack's secrets provider, `hashivault`, to the sandbox's server: see `stack_key.py`.
            "VAULT_SERVER_URL": f"https://{server.address}",
            "VAULT_SERVER_TOKEN": STACK,
            "VAULT_CACERT": str(self.directory / CA_FILE),
        }

    def leave_host_network(self, allowed_ports: Iterable[int] = ()) -> None:
        """Lets this process and its children reach only the sandbox, and these other ports of 127.0.0.1."""
        server = self.server
        own_ports = [int(address.rpartition(":")[2]) for address in (server.address, server.proxy)]
        enter_own_network([*own_ports, *allowed_ports], self.directory / LOGIN_PORTS_FOLDER)

    def pulumi(self, *arguments: str, stdin: str = "") -> str:
        """Runs a short command quietly, and returns its output."""
        result = subprocess.run(
            ["pulumi", "--non-interactive", *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=self.project,
            env=self.environment(),
        )
        if result.returncode != 0:
            first_errors = result.stderr.strip()[:_SHOWN_ERROR_CHARACTERS]
            raise BatchyardError(f"`pulumi {shlex.join(arguments)}` failed:\n{first_errors}")
        return result.stdout

    def outputs(self) -> Any:
        return json.loads(self.pulumi("stack", "output", "--json", "--stack", STACK))

    def secrets(self) -> list[str]:
        """Returns the values of the stack's secrets, so that they can be masked in what is shown."""
        if "batchyard:secrets" not in self.stack_file.read_text(encoding="utf-8"):
            return []
        secrets = json.loads(self.pulumi("config", "get", "--stack", STACK, "batchyard:secrets"))
        return list(secrets.values())

    def release(self) -> None:
        """Removes whatever would make `pulumi destroy` wait or refuse."""
        self.server.call("stop-work")
        if not self.stack_file.exists():
            # Someone has deleted the file, and the commands below need it to name the stack's secrets provider.
            self.stack_file.write_text(_OWN_KEY_LINE + "config: {}\n")
        # This lifts the lock that a killed deploy leaves on the stack.
        self.pulumi("cancel", "--yes", "--stack", STACK)
        if '"protect": true' in self.pulumi("stack", "export", "--stack", STACK):
            self.pulumi("state", "unprotect", "--all", "--yes", "--stack", STACK)

    def stop(self) -> None:
        """Ends the server and all that it started, and removes the sandbox's files."""
        server = self._server_process()
        if server:
            _kill_with_children(server)
        if self.directory.exists() and not self.has_foreign_stack_file:
            self.stack_file.unlink(missing_ok=True)
        _remove_tree(self.directory)
        take_back_interpreter(self.project)


def _kill_with_children(parent: psutil.Process) -> None:
    """Waits until the processes have ended, since one that still runs could write into the sandbox's directory."""
    processes = [parent, *parent.children(recursive=True)]
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + _STOP_SECONDS
    while any(_is_alive(process) for process in processes) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _remove_tree(directory: Path) -> None:
    if directory.exists():
        # A task may have left directories that their owner cannot write to.
        subprocess.run(["chmod", "-R", "u+rwX", str(directory)], capture_output=True)
        shutil.rmtree(directory)
