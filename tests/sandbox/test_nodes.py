"""What a task leaves on a node, and what a restart does to it."""

import shlex
import zipfile
from unittest import mock

import pytest

from batchyard.sandbox.batch.machine.machine import Machine
from batchyard.sandbox.batch.machine.services import Services
from batchyard.sandbox.batch.nodes.packages import install_package
from tests.harness import HOLD, eventually


def bash(script):
    return f"bash -c {shlex.quote(script)}"


def finished(cloud, task_id, script):
    cloud.batch.send("POST", "/jobs/j/tasks", {"id": task_id, "commandLine": bash(script)})
    eventually(lambda: cloud.task("j", task_id)["state"] == "completed", seconds=20)
    return cloud.task("j", task_id)["executionInfo"]


def restart(cloud, action):
    (node,) = cloud.batch.list("/pools/cpu/nodes")
    cloud.batch.send("POST", f"/pools/cpu/nodes/{node['id']}/{action}", {})


@pytest.fixture
def outside(tmp_path):
    """A folder beside the node, which must stay as it is."""
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "file").write_text("mine")

    def state():
        return {
            path: (path.stat().st_mode, path.is_file() and path.read_text()) for path in [folder, *folder.rglob("*")]
        }

    before = state()
    yield folder
    assert state() == before


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "node", None, {})


def link(machine, name, target):
    path = machine.directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize(("name", "target"), [("home/a/.ssh/rc", "file"), ("home/a", ".")])
def test_a_write_follows_a_link_only_within_the_node(machine, outside, name, target):
    link(machine, name, outside / target)
    machine.write("home/a/.ssh/rc", "text")
    assert [path.read_text() for path in machine.directory.rglob("*") if path.is_file() and not path.is_symlink()] == [
        "text"
    ]


@pytest.mark.parametrize(
    ("name", "target"),
    [("etc/passwd", "file"), ("local/sbin/dnf", "file"), ("etc", "."), ("var", "."), ("home/_azbatch", ".")],
)
def test_a_boot_follows_no_link_out_of_the_node(machine, outside, name, target):
    link(machine, name, outside / target)
    machine.prepare([], [], "10.0.0.4")


def test_a_package_is_not_unpacked_through_a_link(machine, outside, tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("bin/file", "theirs")
    link(machine, "mnt/batch/tasks/applications/app/bin", outside)
    install_package(mock.Mock(reading=lambda _: "upper"), machine, "app", tmp_path / "app.zip")


def test_a_shutdown_removes_nothing_through_a_link(machine, tmp_path):
    (tmp_path / "outside/sandbox-services").mkdir(parents=True)
    link(machine, "run", tmp_path / "outside")
    Services(machine, is_isolated=True).stop()
    assert (tmp_path / "outside/sandbox-services").exists()


def test_a_start_tasks_output_is_not_written_through_a_link(cloud, outside):
    script = f"echo output; ln -sf {shlex.quote(str(outside / 'file'))} ../stdout.txt"
    cloud.pool(startTask={"commandLine": bash(script)})
    cloud.idle_nodes(1)
    restart(cloud, "reboot")
    cloud.idle_nodes(1)


def test_a_task_folder_that_has_become_a_link_is_followed_only_within_the_node(cloud, outside):
    cloud.pool()
    cloud.outside_job("j", "cpu")
    for name, target in (("out", outside), ("circle", "circle"), ("in", "in.moved")):
        script = f"echo node >../file; cd ../..; mv {name} {name}.moved; ln -s {shlex.quote(str(target))} {name}"
        assert finished(cloud, name, script)["exitCode"] == 0
    assert cloud.batch.tail("/jobs/j/tasks/in/files/file", 100) == "node\n"
    assert cloud.batch.size_of("/jobs/j/tasks/out/files/file") is None
    assert cloud.batch.size_of("/jobs/j/tasks/circle/files/file") is None
    assert not list(cloud.batch.list("/jobs/j/tasks/out/files"))


def test_a_task_that_deletes_its_stderr_ends(cloud):
    cloud.pool()
    cloud.outside_job("j", "cpu")
    assert finished(cloud, "t", "rm ../stderr.txt; exit 1")["exitCode"] == 1


def test_a_task_whose_folder_cannot_be_made_fails(cloud):
    cloud.pool()
    cloud.outside_job("j", "cpu")
    finished(cloud, "first", "touch ../../second")
    assert finished(cloud, "second", "true")["result"] == "failure"


def prepared_job(cloud, script, **settings):
    cloud.pool()
    preparation = {"commandLine": bash(script), **settings}
    cloud.batch.send("POST", "/jobs", {"id": "j", "poolInfo": {"poolId": "cpu"}, "jobPreparationTask": preparation})


def preparation(cloud):
    statuses = list(cloud.batch.list("/jobs/j/jobpreparationandreleasetaskstatus"))
    return statuses[0].get("jobPreparationTaskExecutionInfo", {}) if statuses else {}


@pytest.mark.parametrize(
    ("action", "settings", "reruns"),
    [
        ("reboot", {}, True),
        ("reboot", {"rerunOnNodeRebootAfterSuccess": False}, False),
        ("reimage", {"rerunOnNodeRebootAfterSuccess": False}, True),
    ],
)
def test_a_preparation_that_succeeded_reruns_as_batch_documents(cloud, action, settings, reruns):
    prepared_job(cloud, "true", **settings)
    finished(cloud, "before", "true")
    first = preparation(cloud)
    restart(cloud, action)
    finished(cloud, "after", "true")
    assert (preparation(cloud) != first) == reruns


def test_a_preparation_that_a_reboot_interrupts_reruns(cloud):
    prepared_job(cloud, f"echo started; {HOLD}", rerunOnNodeRebootAfterSuccess=False)
    cloud.batch.send("POST", "/jobs/j/tasks", {"id": "t", "commandLine": "true"})
    first = eventually(lambda: preparation(cloud))
    restart(cloud, "reboot")
    eventually(lambda: preparation(cloud)["startTime"] != first["startTime"], seconds=20)
    cloud.release_tasks()
    eventually(lambda: cloud.task("j", "t")["state"] == "completed")


def test_a_preparation_that_failed_reruns_only_after_a_reimage(cloud):
    prepared_job(cloud, "false")
    cloud.batch.send("POST", "/jobs/j/tasks", {"id": "t", "commandLine": "true"})
    eventually(lambda: preparation(cloud).get("result") == "failure")
    first = preparation(cloud)
    restart(cloud, "reboot")
    cloud.idle_nodes(1)
    assert preparation(cloud) == first
    restart(cloud, "reimage")
    eventually(lambda: preparation(cloud) not in ({}, first), seconds=20)
