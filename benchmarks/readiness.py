"""Waiting for twelve pools, against waiting for one."""

import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from batchyard.sandbox import tools
from batchyard.sandbox.faults import Faults
from batchyard.sandbox.project import Sandbox

ROOT = Path(__file__).parent.parent
BOOT_SECONDS = 20


def seconds_to_deploy(pools: int, boot_seconds: float) -> float:
    with tempfile.TemporaryDirectory() as directory:
        project = Path(directory)
        for name in ("Pulumi.yaml", "__main__.py"):
            (project / name).write_bytes((ROOT / name).read_bytes())
        declared = {f"p{n}": {"vmSize": "Standard_D2ds_v5", "nodes": {"dedicated": 2}} for n in range(pools)}
        config = {"azure-native:location": "westeurope", "batchyard:pools": declared}
        (project / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": config}))
        sandbox = Sandbox(project)
        sandbox.start(tools.ensure_bubblewrap(lambda _: None))
        try:
            sandbox.configure(project / "Pulumi.dev.yaml")
            sandbox.set_faults(Faults(boot_seconds=boot_seconds))
            command = ["pulumi", "up", "--yes", "--skip-preview", "--parallel", "32"]
            start = time.monotonic()
            subprocess.run(
                command, cwd=project, env=sandbox.environment(), check=True, capture_output=True, timeout=600
            )
            return time.monotonic() - start
        finally:
            sandbox.stop()


def wait_for(pools: int) -> float:
    """Without the engine's overhead, which is what the same deploy takes when nodes boot at once."""
    return seconds_to_deploy(pools, BOOT_SECONDS) - seconds_to_deploy(pools, 0)


def twelve_pools_over_one() -> float:
    return wait_for(12) / wait_for(1)
