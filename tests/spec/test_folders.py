"""Which files of a local folder are sent, and what its digest and its archive depend on."""

import io
import os
import random
import subprocess
import tarfile
from pathlib import Path

import pytest

from batchyard.checks import check_config
from batchyard.dataplane.storage.archives import open_archive, write_archive
from batchyard.errors import BatchyardError
from batchyard.plan.job.settings import fixed_version
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.job.tasks import mark_of, plan_tasks
from batchyard.plan.resource_files import Upload
from batchyard.spec import JobSpec, bundle
from batchyard.spec.base import Invalid
from batchyard.spec.folder import read_folder
from tests.harness import SIZE
from tests.plan.test_cmd import commands_in

PLACES = {"filesUrl:": "https://files.test/files", "identity:": "id"}
PATTERNS = ["a", "a/", "/a", "/b/", "*", "*/", "/*", "*.o", "a/*", "a/**", "a/**/", "**/b", "a/**/x.o", "a/b", "[ab]"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def sent(written="src", root="."):
    return list(read_folder(written, Path(root)).names)


def findings_of(task=None, **pool):
    task = {"command": "id", "inputs": [{"folder": "src"}], **(task or {})}
    pools = {"cpu": {"vmSize": SIZE, "nodes": {"dedicated": 1}, **pool}}
    _, findings = check_config({"pools": pools, "jobs": {"j": {"pool": "cpu", "tasks": {"t": task}}}}, [], Path.cwd())
    return " ".join(f"{finding.message} {finding.fix}" for finding in findings if finding.severity == "error")


def test_the_files_are_those_that_git_would_add():
    environment = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q"], env=environment, check=True)
    dice = random.Random(1)
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]
    for case in range(60):
        write({f"all/{case}/{each}{name}": "" for each in folders for name in ("x.o", "y")})
        for each in ("", "a/", "a/b/"):
            lines = [dice.choice(["", "!"]) + dice.choice(PATTERNS) for _ in range(dice.randrange(5))]
            write({f"all/{case}/{each}.gitignore": "\n".join(lines)})
    listing = subprocess.check_output(["git", "ls-files", "-oz", "--exclude-standard"], cwd="all", env=environment)
    assert sent("all") == sorted(listing.decode().split("\0")[:-1])


def test_gitignore_files_count_up_to_the_top_of_the_repository_or_else_the_project():
    write({".gitignore": "*.py", "repo/.gitignore": "\ufeff*.log\r\n/project/src/local\r\nbad\\\r\n"})
    write({"repo/project/.gitignore": ".env"})
    write({f"repo/project/src/{name}": "" for name in ("a.py", "a.log", ".env", "local", "lib/.git/HEAD", "sub/.git")})
    assert sent(root="repo/project") == ["a.log", "a.py", "local"]
    write({"repo/.git/HEAD": ""})
    assert sent(root="repo/project") == ["a.py"]
    write({"repo/.git/info/exclude": "/project/src/token", "repo/project/src/token": ""})
    assert sent(root="repo/project") == ["a.py"]
    write({"repo/project/src/.gitignore": "key[[:digit:]]"})
    with pytest.raises(Invalid, match="class of characters"):
        sent(root="repo/project")


def test_a_repositorys_exclusions_hold_only_inside_it():
    write({"all/project/.git/info/exclude": "*.py\n/token", "all/project/token": ""})
    write({"all/shared/library.py": "", "all/another/token": ""})
    assert sent("../shared", root="all/project") == ["library.py"]
    assert sent("..", root="all/project") == ["another/token", "shared/library.py"]


def test_a_folder_that_is_itself_ignored_is_sent_without_its_ignored_files():
    write({".gitignore": "build/\n.env", "build/out/app": "", "build/out/.env": ""})
    assert sent("build/out") == ["app"]


def archive_of(written):
    content = io.BytesIO()
    write_archive(read_folder(written, Path()), content)
    return content.getvalue()


def test_the_archive_and_the_digest_depend_only_on_names_bytes_and_execute_bits():
    write({"one/a": "1", "one/bin/run": "2", "two/bin/run": "2", "two/a": "1", "two/__pycache__/a.pyc": ""})
    os.utime("two/a", (5, 5))
    Path("two/a").chmod(0o600)
    assert archive_of("one") == archive_of("two")
    assert read_folder("one", Path()).digest == read_folder("two", Path()).digest
    Path("two/bin/run").chmod(0o700)
    assert read_folder("one", Path()).digest != read_folder("two", Path()).digest
    with tarfile.open(fileobj=io.BytesIO(archive_of("two"))) as archive:
        assert {entry.name: entry.mode for entry in archive} == {"a": 0o644, "bin/run": 0o755}


def test_a_folder_that_has_changed_since_it_was_read_is_not_uploaded():
    write({"src/a": "1"})
    upload = Upload(read_folder("src", Path()).digest, "src", bundle="folder")
    write({"src/a": "2"})
    with pytest.raises(BatchyardError, match="src changed while"), open_archive(upload, Path()):
        pass


def test_a_link_to_a_sent_file_arrives_as_a_copy():
    write({"src/a": "text"})
    Path("src/b").symlink_to("a")
    with tarfile.open(fileobj=io.BytesIO(archive_of("src"))) as archive:
        assert archive.getmember("b").isfile() and archive.extractfile("b").read() == b"text"


@pytest.mark.parametrize("target", ["../outside", "ignored", ".", "nothing", "link"])
def test_any_other_link_is_refused_unless_it_is_ignored(target):
    write({"src/a": "", "src/ignored": "", "outside": "", ".gitignore": "ignored"})
    Path("src/link").symlink_to(target)
    assert f"link is a link to {target}, which is not one of the files" in findings_of()
    write({".gitignore": "link"})
    assert findings_of() == ""


def test_what_cannot_be_sent_is_refused(monkeypatch):
    assert "src: No such file or directory" in findings_of()
    write({"src/.gitignore": "*", "src/a": ""})
    assert ".gitignore leaves out all its files" in findings_of()
    write({"src/.gitignore": "", ".git/HEAD": ""})
    assert "Write `file` in place of `folder`" in findings_of({"inputs": [{"folder": "src/a"}]})
    assert "never sent" in findings_of({"inputs": [{"folder": ".git"}]})
    assert "no effect with folder" in findings_of({"inputs": [{"folder": "src", "mode": "0755"}]})
    assert "same place in every task" in findings_of({"inputs": [{"folder": "src", "path": "{{x}}"}]})
    assert "A start task cannot take a folder" in findings_of(startTask={"inputs": [{"folder": "src"}]})
    assert "A folder is unpacked by a shell" in findings_of({"image": "tool:1", "command": ["-i"]}, containers={})
    os.truncate("src/a", bundle.MAX_BYTES + 1)
    assert "more than 1 GB, with a" in findings_of()
    os.truncate("src/a", 0)
    os.mkfifo("src/pipe")
    assert "It is a pipe" in findings_of()
    monkeypatch.setattr(bundle, "MAX_FILES", 1)
    assert "more than 1 files" in findings_of()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a:b", "no file called a:b"), ("lib/aux.py", "no file called lib/aux.py"), ("MAIN", "main would overwrite MAIN")],
)
def test_a_name_that_windows_cannot_hold_is_refused_only_there(name, cause):
    write({"src/main": "", "src/.auxiliary": ""})
    assert findings_of(image="windows-2022") == ""
    write({f"src/{name}": ""})
    assert cause in findings_of(image="windows-2022")
    assert findings_of() == ""


def test_windows_unpacks_with_its_own_tar_and_then_runs_the_command_untouched():
    write({"src/a": ""})
    command = 'echo "a & b" | sort'
    task = {"command": command, "inputs": [{"folder": "src", "path": "my code/v1"}]}
    host = TaskHost(windows=True)
    (body,) = plan_tasks(JobSpec.model_validate({"pool": "p", "tasks": {"t": task}}), JobContext("j", host, PLACES))
    make, unpack, *_, run = commands_in(body["commandLine"])
    place = r'"%AZ_BATCH_TASK_WORKING_DIR%\my code\v1"'
    archive = body["resourceFiles"][0]["filePath"].replace("/", "\\")
    assert make == f"mkdir {place} 2>nul"
    assert f'tar.exe" -xzf "%AZ_BATCH_TASK_WORKING_DIR%\\{archive}" -C {place} ||' in unpack
    assert run.strip() == host.command_line(command, in_container=False)


def test_only_a_change_to_what_is_sent_makes_a_new_version():
    command = {"command": "id", "inputs": [{"folder": "src"}]}

    def versions():
        job = JobSpec.model_validate({"pool": "p", "prepare": command, "tasks": {"t": command}})
        (task,) = plan_tasks(job, JobContext("j", places=PLACES))
        return {mark_of(task).version, fixed_version(job, {})}

    write({"src/a": "1", ".gitignore": "*.log"})
    first = versions()
    write({"src/run.log": ""})
    assert versions() == first
    write({"src/a": "2"})
    assert versions().isdisjoint(first)


def test_a_job_reads_a_folder_once_for_all_its_tasks():
    write({"src/a": ""})
    command = {"command": "id", "inputs": [{"folder": "src"}]}
    job = JobSpec.model_validate({"pool": "p", "tasks": {"a": command, "b": command}})
    assert job.tasks["a"].inputs[0].folder is job.tasks["b"].inputs[0].folder


@pytest.mark.parametrize("pattern", ["[x[:digit:]].txt", "[![:alpha:]].txt", "[][:digit:]].txt", r"[\][:digit:]].txt"])
def test_a_named_class_is_refused_anywhere_in_a_bracket(pattern):
    write({"src/1.txt": "", ".gitignore": pattern})
    with pytest.raises(Invalid, match="class of characters"):
        sent()


def test_a_bracket_that_only_looks_like_a_named_class_is_read():
    write({"src/1d": "", "src/11": "", ".gitignore": "[0-9][:digit:]"})
    assert sent() == ["11"]


def test_a_package_with_a_subfolder_that_cannot_be_read_is_refused(monkeypatch):
    write({"src/x": "", "src/closed/y": ""})
    scandir = os.scandir

    # The folder's mode would not keep out root, who may be running the tests.
    def refuse_closed(path):
        if Path(path).name == "closed":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse_closed)
    (finding,) = check_config({"applications": {"tool": {"source": "src"}}}, [], Path.cwd())[1]
    assert finding.message == f"Cannot read {Path.cwd()}/src/closed: Permission denied."
    assert "permission" in finding.fix
