"""Reads a stack's state, outputs and config by running the Pulumi CLI."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchyard.client.errors import PulumiFailure, PulumiMissing, StackUnreadable
from batchyard.client.local.programs import find_program, program_environment
from batchyard.errors import BatchyardError
from batchyard.outputs import StackOutputs
from batchyard.recovery.stack_outputs import current_outputs
from batchyard.recovery.state import State

if TYPE_CHECKING:
    from batchyard.dataplane.transport.sign_in import SignIn

PROVIDER_PREFIX = "azure-native:"
"""The config keys that start with this choose the subscription, the region and the way to sign in."""
_SHORTEST_TIMEOUT = timedelta(minutes=2)
_STATE_BEING_WRITTEN = "failed to load checkpoint: EOF"
"""A deploy empties a file beside a local state each time that it saves. Whoever reads in that instant gets this."""
_MOST_READS = 4
"""A read that fails with `_STATE_BEING_WRITTEN` is tried this many times in all."""


@dataclass(frozen=True)
class PulumiStack:
    """A stack on which Pulumi commands can be run."""

    name: str | None = None
    """None stands for the stack that is selected in the project."""
    directory: Path | None = None
    """Pulumi looks for the project here and above. None stands for the working directory."""
    checks_integrity: bool = True
    """If this is false, Pulumi opens even a state in which a resource depends on one that is missing."""

    def run(self, *arguments: str, timeout: timedelta = _SHORTEST_TIMEOUT) -> str:
        """Runs a Pulumi command on this stack, and returns what it printed.

        :param timeout: It can only lengthen the wait. Every command gets at least `_SHORTEST_TIMEOUT`.
        """
        program = find_program("pulumi")
        if program is None:
            raise PulumiMissing
        command = [program, *arguments, "--non-interactive"]
        if self.name:
            command.append(f"--stack={self.name}")
        if not self.checks_integrity:
            command.append("--disable-integrity-checking")
        seconds = max(timeout, _SHORTEST_TIMEOUT).total_seconds()
        try:
            result = subprocess.run(
                command,
                capture_output=True,
                stdin=subprocess.DEVNULL,
                cwd=self.directory,
                env=program_environment(),
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise BatchyardError(f"Pulumi did not answer within {seconds:.0f} s. Check `pulumi whoami`.") from None
        stdout = result.stdout.decode(errors="replace")
        if result.returncode != 0:
            raise PulumiFailure(arguments[0], _cause_of_failure(stdout, result.stderr.decode(errors="replace")))
        return stdout

    def read_state(self) -> State:
        return State(self._read_json("stack", "export"))

    def read_outputs(self) -> StackOutputs:
        return current_outputs(self.read_state())

    def read_config(self) -> dict[str, Any]:
        """Returns the config with its secrets decrypted.

        The result is empty if Pulumi cannot give the config. That happens away from the stack's project, where the
        state can still be read.
        """
        try:
            entries = self._read_json("config", "--show-secrets", "--json")
        except BatchyardError:
            return {}
        # Pulumi gives every value as text, and a map or a list also in parsed form, as `objectValue`.
        return {key: entry.get("objectValue", entry.get("value")) for key, entry in entries.items()}

    def _read_json(self, *arguments: str) -> Any:
        for _ in range(_MOST_READS):
            try:
                return json.loads(self.run(*arguments))
            except PulumiFailure as failure:
                cause = failure.cause
            if _STATE_BEING_WRITTEN not in cause:
                break
        raise StackUnreadable(cause)


def _cause_of_failure(stdout: str, stderr: str) -> str:
    """Picks the errors out of what a failed command has printed.

    Pulumi prints the error of a resource on stdout, under `Diagnostics:`, and its own errors on stderr.
    """
    diagnostics = stdout.partition("Diagnostics:")[2].partition("\nResources:")[0]
    return f"{diagnostics}\n{stderr}".strip().removeprefix("error: ")


def sign_in_for(config: Mapping[str, Any]) -> "SignIn":
    """Returns the sign-in that azure-native would use with this config and the current environment."""
    # This import loads the Azure SDKs, which completing a name in the shell does not need.
    from batchyard.dataplane.transport.sign_in import SignIn

    settings = {}
    for key, value in config.items():
        if key.startswith(PROVIDER_PREFIX):
            settings[key.removeprefix(PROVIDER_PREFIX)] = str(value)
    return SignIn(settings, os.environ)
