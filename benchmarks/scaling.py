"""The processor time of a first deploy of 100 pools and 200 jobs, against one of 10 and 20."""

import contextlib
import subprocess
import tempfile
import time
from typing import NamedTuple

import psutil

from batchyard.sandbox.project import Sandbox
from benchmarks.deploying import UP, project
from benchmarks.plain import plain_project

_MOST_SECONDS = 1800


class _Seconds(NamedTuple):
    total: float
    outside_engine: float
    """Of the program, the providers and the language host."""


def _sections(pools: int) -> dict[str, object]:
    pool = {"vmSize": "Standard_D2ds_v4", "readiness": {"probe": False}}
    tasks = {"t": {"command": "echo {{index}}", "sweep": {"repeat": 10}}}
    return {
        "pools": {f"p{n}": pool for n in range(pools)},
        "jobs": {f"j{n}": {"pool": f"p{n % pools}", "tasks": tasks} for n in range(2 * pools)},
    }


def _deploy(sandbox: Sandbox) -> _Seconds:
    """Each process is sampled, since the engine does not wait for all that it starts."""
    seconds: dict[int, float] = {}
    with tempfile.TemporaryFile() as log:
        deadline = time.monotonic() + _MOST_SECONDS
        with subprocess.Popen(
            ["pulumi", *UP], cwd=sandbox.project, env=sandbox.environment(), stdout=log, stderr=log
        ) as deploy:
            engine = psutil.Process(deploy.pid)
            while deploy.poll() is None and time.monotonic() < deadline:
                for process in [engine, *engine.children(recursive=True)]:
                    with contextlib.suppress(psutil.Error):
                        times = process.cpu_times()
                        seconds[process.pid] = times.user + times.system
                time.sleep(0.1)
            deploy.kill()
        if deploy.returncode:
            log.seek(0)
            raise RuntimeError(log.read().decode())
    total = sum(seconds.values())
    return _Seconds(total, total - seconds[deploy.pid])


def _deploy_both(pools: int) -> tuple[_Seconds, _Seconds]:
    """Deploys batchyard's stack, and then the plain program that has as many resources."""
    with project(**_sections(pools)) as ours:
        our_seconds = _deploy(ours)
        with plain_project(ours, with_dynamic=True) as plain:
            return our_seconds, _deploy(plain)


def measure() -> dict[str, float]:
    small, small_plain = _deploy_both(10)
    large, large_plain = _deploy_both(100)
    return {
        "cpuForTenTimesTheStack": large.total / small.total,
        "ownCpuForTenTimesTheStack": large.outside_engine / small.outside_engine,
        "plainCpuForTenTimesTheStack": large_plain.total / small_plain.total,
    }
