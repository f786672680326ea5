"""A throwaway project in the sandbox."""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from batchyard.sandbox import tools
from batchyard.sandbox.project import Sandbox

ROOT = Path(__file__).parent.parent
UP = ("up", "--yes", "--skip-preview", "--parallel", "32")


@contextlib.contextmanager
def project(**sections: Any) -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        for name in ("Pulumi.yaml", "__main__.py"):
            (folder / name).write_bytes((ROOT / name).read_bytes())
        config = {"azure-native:location": "westeurope", **{f"batchyard:{k}": v for k, v in sections.items()}}
        (folder / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": config}))
        sandbox = Sandbox(folder)
        sandbox.start(tools.ensure_bubblewrap(lambda _: None))
        try:
            sandbox.configure(folder / "Pulumi.dev.yaml")
            yield sandbox
        finally:
            sandbox.stop()


def seconds_for(*command: str, sandbox: Sandbox | None = None) -> float:
    place, env = (sandbox.project, sandbox.environment()) if sandbox else (None, None)
    start = time.monotonic()
    subprocess.run(command, cwd=place, env=env, check=True, capture_output=True, timeout=600)
    return time.monotonic() - start
