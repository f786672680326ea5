"""Which local files go with a requirements file, and what a change to them does."""

from pathlib import Path

import pytest

from batchyard.plan.job.settings import fixed_version
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.job.tasks import mark_of, plan_tasks
from batchyard.spec import JobSpec
from batchyard.spec.base import Invalid
from batchyard.spec.requirements import read_requirements
from tests.spec.test_folders import PLACES, write


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_what_is_on_the_network_or_the_node_is_not_sent():
    lines = [
        "# -r commented.txt",
        "--extra-index-url https://index.test/simple",
        "-f /mnt/batch/tasks/fsmounts/wheels",
        "-f ${AZ_BATCH_NODE_MOUNTS_DIR}/wheels",
        "-c https://index.test/constraints.txt",
        "numpy[all]==2.1 ; sys_platform != 'a/b' \\\n    --hash=sha256:00  # via ./x",
        "tool @ git+https://git.test/tool@v1",
        "git+ssh://git@git.test/other",
    ]
    write({"requirements.txt": "\n".join(lines)})
    assert read_requirements("requirements.txt", Path()).names == ("requirements.txt",)


@pytest.mark.parametrize(
    "line",
    ["-e .", "--editable=lib", ".", "./lib[extra]", "lib/", "mine @ ./lib", "mine @ file:lib"],
)
def test_a_project_folder_is_refused(line):
    write({"requirements.txt": f"numpy \\\n --hash=sha256:00\n{line}\n", "lib/pyproject.toml": ""})
    with pytest.raises(Invalid, match=r"Line 3 of requirements\.txt installs a project .* `inputs: \[\{folder"):
        read_requirements("requirements.txt", Path())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("r.txt", b"\n-r gone.txt", "Line 2 of r.txt names gone.txt, which does not exist"),
        ("r.txt", b"gone-1-py3-none-any.whl", "names gone-1-py3-none-any.whl, which does not exist"),
        ("r.txt", b"--find-links .", "holds no package"),
        ("r.txt", b"-i .", "names a local index"),
        ("uv.lock", b"version = 1", "uv export"),
        ("r.txt", "numpy".encode("utf-16-le"), "not UTF-8"),
        ("pyproject.toml", b"[project]", "uv export"),
    ],
)
def test_a_file_that_no_node_could_install_is_refused(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(Invalid, match=cause):
        read_requirements(name, Path())


def test_a_change_to_any_of_the_files_changes_the_tasks_and_needs_no_new_job():
    def versions(**python):
        keys = {"python": {"requirements": "a.txt", **python}, "tasks": {"t": {"command": "id"}}}
        job = JobSpec.model_validate({"pool": "p", **keys})
        assert fixed_version(job, {}) == fixed_version(JobSpec(pool="p"), {})
        (task,) = plan_tasks(job, JobContext("j", places=PLACES))
        return mark_of(task).version

    write({"a.txt": "-r b.txt\n-f wheels", "b.txt": "-r a.txt\n-f wheels", "wheels/x.whl": "1"})
    seen = [versions(), versions(version="3.12"), versions(requirements="b.txt")]
    write({"wheels/x.whl": "2"})
    seen.append(versions())
    assert len(set(seen)) == 4
    write({"wheels/notes.md": ""})
    assert versions() == seen[-1]


def test_every_option_of_a_line_counts():
    write({"requirements.lock": "--no-index --find-links my wheels --pre\nscorer", "my wheels/scorer-1.whl": ""})
    assert read_requirements("requirements.lock", Path()).names == ("my wheels/scorer-1.whl", "requirements.lock")


def test_tasks_share_an_environment_only_if_its_variables_are_the_same():
    write({"requirements.txt": "--find-links ${WHEELS}"})

    def command(job_env, task_env):
        tasks = {"a": {"command": "true", "env": task_env}}
        python = {"requirements": "requirements.txt"}
        job = JobSpec.model_validate({"pool": "cpu", "python": python, "env": job_env, "tasks": tasks})
        return next(plan_tasks(job, JobContext("j", places=PLACES)))["commandLine"]

    first = command({"WHEELS": "/a"}, {})
    assert first == command({"OTHER": "1"}, {"WHEELS": "/a"})
    assert first != command({"WHEELS": "/b"}, {})
    assert first != command({"WHEELS": "/a"}, {"UV_DEFAULT_INDEX": "https://index.test"})


@pytest.mark.parametrize("name", ["pkg-1.0.tar.bz2", "pkg-1.0.tgz", "pkg-1.0.tar.xz"])
def test_an_archive_that_uv_does_not_install_is_refused_as_such(name):
    Path(name).write_bytes(b"\xff\0")
    write({"requirements.txt": f"./{name}"})
    with pytest.raises(Invalid, match=f"Line 1 of requirements.txt names {name}, which is not a package that uv"):
        read_requirements("requirements.txt", Path())
