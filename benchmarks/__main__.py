"""Speed targets, each a ratio of two measurements in one run. Prints a table and writes build/bench.json."""

import json
import subprocess
import sys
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


def main() -> int:
    ratio, target = wait_for(12) / wait_for(1), 1.3
    results = {"twelvePoolsOverOne": {"value": round(ratio, 2), "target": target, "ok": ratio <= target}}
    (ROOT / "build").mkdir(exist_ok=True)
    (ROOT / "build/bench.json").write_text(json.dumps(results, indent=1) + "\n")
    rows = [
        ("benchmark", "value", "at most", "ok"),
        *((name, *map(str, row.values())) for name, row in results.items()),
    ]
    sys.stdout.writelines("{:<24}{:>8}{:>10}{:>8}\n".format(*row) for row in rows)
    return not all(result["ok"] for result in results.values())


sys.exit(main())
