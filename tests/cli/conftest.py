import json
import os
import pty
import subprocess
import sys
from typing import NamedTuple

import pytest

from batchyard.cli import main
from tests.harness import BATCHYARD


class Result(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [line.split("\t") for line in self.out.splitlines()]


class Command:
    """`batchyard`, pointed at an account without a stack."""

    def __init__(self, capture, monkeypatch):
        self._capture, self._monkeypatch = capture, monkeypatch

    def __call__(self, *arguments, status=0):
        """In this process, which is quicker, and with pipes for its streams."""
        self._capture.readouterr()
        self._monkeypatch.setattr(sys, "argv", ["batchyard", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        result = Result(*(stream.decode(errors="surrogateescape") for stream in self._capture.readouterr()))
        assert (ending.value.code or 0) == status, result
        return result

    def start(self, *arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([BATCHYARD, *map(str, arguments)], **pipes, start_new_session=True)

    def on_terminal(self, *arguments, typed="", status=0, width=120):
        ours, theirs = pty.openpty()
        env = {**os.environ, "TERM": "xterm-256color", "COLUMNS": str(width), "NO_COLOR": ""}
        with subprocess.Popen([BATCHYARD, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
            os.close(theirs)
            os.write(ours, typed.encode())
            shown = b""
            try:
                while chunk := os.read(ours, 2**16):
                    shown += chunk
            except OSError:
                os.close(ours)
        assert process.returncode == status, shown
        return shown.decode()


@pytest.fixture
def run(cloud, capfdbinary, monkeypatch, tmp_path):
    for name, value in cloud.project.sandbox.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("BATCHYARD_ACCOUNT_URL", cloud.url)
    monkeypatch.chdir(tmp_path)
    return Command(capfdbinary, monkeypatch)
