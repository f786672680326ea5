"""The sandbox overwrites and removes only a stack file of its own."""

from unittest import mock

import pytest
from typer.testing import CliRunner

from batchyard.cli.commands.sandbox import app
from batchyard.errors import BatchyardError
from batchyard.sandbox.project import Sandbox
from tests.harness import ROOT

CONFIG = "config:\n  azure-native:location: westeurope\n"
RELEASED = (ROOT / "tests/upgrades/v1/Pulumi.sandbox.yaml").read_text()
REAL_STACKS = [
    CONFIG,
    f"secretsprovider: hashivault://sandbox-team\nencryptedkey: abc\n{CONFIG}",
    f"encryptionsalt: v1:AAAAAAAAAAA=:v1:C6m+2k53b2PI/66B:SUxjsF6Pjgik+tBw1mZg2JPutU/jVw==\n{CONFIG}",
    f"encryptionsalt: v1:a:v1:b:c\n{CONFIG}",
]


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    (tmp_path / "Pulumi.yaml").write_text("name: p\nruntime: python\n")
    (tmp_path / "Pulumi.dev.yaml").write_text(CONFIG)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Sandbox, "start", lambda *_: pytest.fail("The server was started."))
    return Sandbox(tmp_path)


@pytest.mark.parametrize("text", REAL_STACKS, ids=["cloud", "vault", "passphrase", "damaged"])
def test_a_real_stack_named_sandbox_is_neither_overwritten_nor_removed(sandbox, text):
    sandbox.stack_file.write_text(text)
    sandbox.directory.mkdir()
    with pytest.raises(BatchyardError, match="pulumi stack rename"):
        sandbox.configure(sandbox.project / "Pulumi.dev.yaml")
    sandbox.stop()
    assert sandbox.stack_file.read_text() == text


@pytest.mark.parametrize("command", [["up"], ["run", "true"]])
def test_a_real_stack_is_refused_before_the_server_starts(sandbox, command):
    sandbox.stack_file.write_text(CONFIG)
    with pytest.raises(BatchyardError, match="did not write"):
        CliRunner().invoke(app, command, catch_exceptions=False)


@pytest.mark.parametrize(("program", "status"), [("./missing", 127), ("./Pulumi.yaml", 126)])
def test_a_command_that_cannot_run_ends_with_the_status_that_a_shell_gives(sandbox, monkeypatch, program, status):
    running = mock.Mock(**{"environment.return_value": {}, "edited_source.return_value": None})
    monkeypatch.setattr("batchyard.cli.commands.sandbox._open_sandbox", lambda: running)
    result = CliRunner().invoke(app, ["run", "--host-network", program], catch_exceptions=False)
    assert result.exit_code == status


def test_down_runs_no_pulumi_command_on_a_real_stacks_file(sandbox, monkeypatch):
    sandbox.stack_file.write_text(CONFIG)
    monkeypatch.setattr(Sandbox, "is_running", True)
    monkeypatch.setattr(Sandbox, "has_stack", True)
    assert CliRunner().invoke(app, ["down"], catch_exceptions=False).exit_code == 0
    assert sandbox.stack_file.read_text() == CONFIG


def test_the_sandboxs_own_file_is_removed_whoever_wrote_it_last(sandbox):
    with mock.patch.object(Sandbox, "pulumi", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        sandbox.configure(sandbox.project / "Pulumi.dev.yaml")
    fresh = sandbox.stack_file.read_text()
    rewritten = f"{CONFIG}secretsprovider: hashivault://sandbox\nencryptedkey: abc\n"
    for text in (fresh, rewritten, f"{rewritten}broken: [", RELEASED):
        sandbox.stack_file.write_text(text)
        sandbox.directory.mkdir()
        sandbox.stop()
        assert not sandbox.stack_file.exists()
