"""A job's Python environment, which the real uv builds from local wheels on nodes that have no network."""

import hashlib
import shlex
import subprocess
import zipfile
from pathlib import Path

import pytest

from batchyard.dataplane.storage.archives import write_archive
from batchyard.errors import BatchyardError
from batchyard.plan.job import python
from batchyard.plan.job.folders import archive_path
from batchyard.sandbox.tools import find_uv, node_program
from batchyard.spec import JobSpec
from tests.dataplane.sending import Sender
from tests.harness import HOLD, eventually, fail_or_skip
from tests.spec.test_folders import write
from tests.wheels import write_wheel

PYTHON = {"requirements": "requirements.txt"}
SHOW_BUILD = 'greeter; stat -c "%n %y" "$VIRTUAL_ENV/pyvenv.cfg"'
HELD_BUILD = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": f"""
import shutil, subprocess
def build_wheel(folder, *_, **__):
    subprocess.run('touch "$AZ_BATCH_NODE_SHARED_DIR/building"; {HOLD}', shell=True)
    shutil.copy("slow-1-py3-none-any.whl", folder)
    return "slow-1-py3-none-any.whl"
""",
}
"""This source package takes until the test releases it to build."""


def require(text):
    Path("requirements.txt").write_text(f"--no-index\n--find-links wheels\n{text}\n")


@pytest.fixture(autouse=True)
def _wheels(tmp_path, monkeypatch):
    if not find_uv() or not node_program("python3"):
        fail_or_skip("nodes need uv and /usr/bin/python3")
    monkeypatch.chdir(tmp_path)
    for version in "12":
        write_wheel("wheels", "greeter", version)
    require("greeter==1")


def test_tasks_and_jobs_that_start_together_share_one_build_and_a_change_leaves_theirs_alone(cloud):
    sender = Sender(cloud)
    together = {"command": f"{SHOW_BUILD}; {HOLD}; greeter", "sweep": {"repeat": 2}}
    for job_id in "jk":
        sender.submit(job_id, {"t": together}, python=PYTHON)
    cloud.pool(taskSlotsPerNode=5)
    tasks = [(job_id, f"t-{number}") for job_id in "jk" for number in (1, 2)]
    eventually(lambda: all("pyvenv.cfg" in cloud.stdout(*task) for task in tasks))

    require("greeter==2")
    write({"src/main.py": "import greeter; print(greeter.VERSION)"})
    sender.run("new", {"t": {"command": ["python", "src/main.py"], "inputs": {"folder": "src"}}}, python=PYTHON)
    assert cloud.stdout("new", "t") == "2\n"
    cloud.release_tasks()
    for job_id in "jk":
        sender.wait(job_id)
    (output,) = {cloud.stdout(*task) for task in tasks}
    assert output.splitlines()[::2] == ["1", "1"]
    assert cloud.batch.size_of("/jobs/new/tasks/t/files/stderr.txt") == 0


def test_a_task_that_waits_takes_over_a_build_that_is_killed(cloud):
    with zipfile.ZipFile("wheels/slow-1.zip", "w") as source:
        source.write(write_wheel(".", "slow", "1"), "slow-1/slow-1-py3-none-any.whl")
        for name, text in HELD_BUILD.items():
            source.writestr(f"slow-1/{name}", text)
    require("greeter==1\nslow")
    sender = Sender(cloud)
    cloud.pool(taskSlotsPerNode=2)
    sender.submit("killed", {"t": {"command": "slow"}}, python=PYTHON)
    eventually(lambda: any(cloud.project.sandbox.directory.glob("nodes/*/mnt/batch/tasks/shared/building")))
    sender.submit("j", {"t": {"command": "slow; greeter"}}, python=PYTHON)
    eventually(lambda: cloud.task("j", "t")["state"] == "running")
    cloud.batch.send("POST", "/jobs/killed/tasks/t/terminate")
    eventually(lambda: cloud.task("killed", "t")["state"] == "completed")
    cloud.release_tasks()
    sender.wait("j")
    assert (cloud.stdout("killed", "t"), cloud.stdout("j", "t")) == ("", "1\n1\n")


def test_a_failed_build_fails_the_task_with_uvs_reason_and_the_mended_file_replaces_it(cloud):
    sender = Sender(cloud)
    cloud.pool()
    require("greeter==3")
    with pytest.raises(BatchyardError, match=r"(?s)exit code 88.*greeter==3.*environment of requirements\.txt"):
        sender.run("j", {"t": {"command": "greeter"}}, python=PYTHON)
    require("greeter==2")
    sender.run("j", {"t": {"command": "greeter"}}, python=PYTHON)
    assert cloud.stdout("j", "t") == "2\n"


def test_every_way_to_name_a_local_file_works_on_a_node(cloud):
    write_wheel("app/dist", "mine", "5", requires="greeter")
    write_wheel("app", "other", "6")
    write({"pins.txt": "\ufeffgreeter<2\r\n", "app/more/base.txt": "-f ../../wheels\n-c ../../pins.txt\n"})
    lines = ["--no-index", "-r more/base.txt", "./dist/mine-5-py3-none-any.whl", "other @ ./other-6-py3-none-any.whl"]
    Path("app/my needs.txt").write_text("\r\n".join(lines), encoding="utf-16")
    version = subprocess.check_output([node_program("python3"), "--version"], text=True).split()[1]
    sender = Sender(cloud)
    cloud.pool()
    tasks = {"t": {"command": "mine; other; greeter"}, "as-root": {"command": "mine", "admin": True}}
    sender.run("j", tasks, python={"requirements": "app/my needs.txt", "version": version})
    assert cloud.stdout("j", "t") == "5\n6\n1\n"
    with pytest.raises(BatchyardError, match=r"(?s)exit code 88.*3\.99"):
        sender.run("k", tasks, python={**PYTHON, "version": "3.99"}, env={"UV_OFFLINE": "1"})


def test_the_ranks_of_an_mpi_task_have_the_environment_on_every_node(cloud, node_programs):
    sender = Sender(cloud)
    cloud.pool(dedicated=2, interNodeCommunication="Enabled")
    task = {"mpi": {"runtime": "openmpi", "nodes": 2}, "command": 'echo "$AZ_BATCH_NODE_ID $(greeter)"; sleep 0.5'}
    sender.run("j", {"t": task}, python=PYTHON)
    assert dict(map(str.split, cloud.stdout("j", "t").splitlines())) == dict.fromkeys(cloud.idle_nodes(2), "1")


def test_a_node_without_uv_runs_only_the_download_that_has_the_pinned_hash(tmp_path, monkeypatch):
    """A sandbox node is lent uv, so this runs the script on this machine, with a local file for the download."""
    if node_program("uv") or not node_program("curl"):
        fail_or_skip("the system's programs must include curl, and not uv")
    wheel = tmp_path / "uv.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(find_uv(), f"uv-{python.UV_VERSION}.data/scripts/uv")
    job = JobSpec.model_validate({"pool": "p", "python": PYTHON, "tasks": {"t": {"command": "id"}}})
    requirements = Path(archive_path(job.python.requirements))
    requirements.parent.mkdir()
    with requirements.open("wb") as target:
        write_archive(job.python.requirements, target)

    def run(file, sha256):
        for name in ("INTEL_WHEEL", "ARM_WHEEL"):
            monkeypatch.setattr(python, name, python.Wheel(file.as_uri(), sha256))
        env = dict.fromkeys(("AZ_BATCH_NODE_SHARED_DIR", "FILES", "HOME"), str(tmp_path))
        env |= {"PATH": "/usr/bin:/bin", "UV_OFFLINE": "1"}
        command = shlex.split(python.activating(job.tasks["t"], job, "FILES")("greeter"))
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    sha256 = hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert "put uv on its PATH" in run(tmp_path / "absent", sha256).stderr
    refused = run(wheel, "0" * 64)
    assert refused.returncode == 88 and "wrong SHA-256" in refused.stderr
    assert run(wheel, sha256).stdout == "1\n"
