import os
import shlex
import subprocess

from batchyard.plan.probe import probe_task
from tests.harness import SIZE, spec_of


def probe(**pool):
    stack = spec_of(storage={"containers": {"data": {}}}, pools={"cpu": {"vmSize": SIZE, **pool}})
    return probe_task(stack.pools["cpu"])


def test_the_default_probe_fails_until_the_mount_is_there(tmp_path):
    command = shlex.split(probe(mounts={"data": {"container": "data"}})["commandLine"])
    env = {**os.environ, "AZ_BATCH_NODE_MOUNTS_DIR": str(tmp_path)}
    assert subprocess.run(command, env=env, check=False).returncode != 0
    (tmp_path / "data").mkdir()
    assert subprocess.run(command, env=env, check=False).returncode == 0


def test_only_the_default_probe_overrides_an_images_entry_point():
    containers = {"images": ["ffmpeg"]}
    default = probe(containers=containers)
    assert default["commandLine"] == "-c 'exit 0'"
    assert default["containerSettings"] == {"imageName": "ffmpeg", "containerRunOptions": "--rm --entrypoint=/bin/sh"}
    own = probe(containers=containers, readiness={"probe": {"command": ["-version"]}})
    assert (own["commandLine"], own["containerSettings"]["containerRunOptions"]) == ("-version", "--rm")


def test_a_windows_container_runs_as_an_admin():
    task = probe(image="windows-containers-2019", containers={})
    assert task["userIdentity"]["autoUser"]["elevationLevel"] == "admin"


def test_it_can_be_switched_off():
    assert probe(readiness={"probe": False}) is None
