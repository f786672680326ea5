"""When the sandbox's server stops by itself."""

import subprocess
from unittest import mock

import pytest

from batchyard.sandbox import server
from batchyard.sandbox.project import Sandbox
from tests.harness import eventually


@pytest.mark.parametrize(("error", "has_ended"), [(None, False), (PermissionError, False), (ProcessLookupError, True)])
def test_an_owner_has_ended_only_if_its_process_is_gone(error, has_ended):
    with mock.patch.object(server.os, "kill", side_effect=error):
        assert server._has_owner_ended() == has_ended


def test_a_server_stops_when_its_owner_is_killed(tmp_path, monkeypatch):
    (tmp_path / "Pulumi.yaml").write_text("name: p\nruntime: python\n")
    sandbox = Sandbox(tmp_path)
    with subprocess.Popen(["sleep", "60"]) as owner:
        monkeypatch.setenv(server.OWNER_VARIABLE, str(owner.pid))
        sandbox.start(None)
        assert sandbox.is_running
        owner.kill()
    eventually(lambda: not sandbox.is_running)
