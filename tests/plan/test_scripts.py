"""The script files, and the scripts that are rendered from them, under shellcheck and PowerShell's parser."""

import base64
import shlex
import subprocess

import pytest

from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.pool.node_services import prune_script, sampler_script
from batchyard.plan.pool.probe import probe_task
from batchyard.plan.pool.start_task import plan_start_task
from batchyard.plan.script_files import load_script
from batchyard.plan.stack_context import StackContext
from tests.harness import ROOT, SIZE, spec_of
from tests.plan.test_launch import body
from tests.plan.test_pool import CHANGES, HERE, STACK

SCRIPTS = ROOT / "src/batchyard/plan/scripts"
SLURM_SCRIPTS = ROOT / "src/batchyard/slurm/scripts"

# A file is only a part of a script, so these are checked in the rendered scripts instead.
FRAGMENT_EXCEPTIONS = [
    "SC2034",  # It sets a variable that another part reads.
    "SC2154",  # It reads a variable that another part sets.
    "SC2164",  # It uses `cd`, and another part has `set -e`.
    "SC2242",  # Its exit status is a placeholder.
]
EXCEPTIONS = [
    "SC1090",  # A script sources a file that only the node has.
    "SC2015",  # `a && b || fail` is meant to fail if either does.
    "SC2094",  # shellcheck takes `$ssh` in the text of the file `ssh` for a read of that file.
]
CARRIES_A_SCRIPT = "SC2016"  # A script holds another in single quotes, with variables that it must not expand.

PARSE_FILES = """
foreach ($file in $args) {
  $problems = $null
  [Management.Automation.Language.Parser]::ParseFile($file, [ref]$null, [ref]$problems) | Out-Null
  foreach ($problem in $problems) { "${file}:$($problem.Extent.StartLineNumber): $($problem.Message)" }
}
"""


def shellcheck(script, shell, *exceptions):
    command = ["shellcheck", f"--shell={shell}", f"--exclude={','.join([*EXCEPTIONS, *exceptions])}", "-"]
    result = subprocess.run(command, input=script, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr


def shellcheck_command_line(command_line, *exceptions):
    """Checks the script of a `SHELL -c SCRIPT` command line, in the dialect of that shell, and returns it."""
    program, flag, script, *_ = shlex.split(command_line)
    assert flag == "-c"
    shellcheck(script, program.removeprefix("/bin/"), *exceptions)
    return script


def powershell_problems(tmp_path, files):
    (tmp_path / "parse.ps1").write_text(PARSE_FILES)
    command = ["pwsh", "-NoProfile", "-NonInteractive", "-File", tmp_path / "parse.ps1", *files]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.splitlines()


def start_command_line(root, **pool):
    spec = spec_of(root, ["key"], **STACK, pools={"cpu": {"vmSize": SIZE, **pool}})
    start_task, _ = plan_start_task(spec.pools["cpu"], StackContext(spec), "cpu")
    return start_task["commandLine"]


def test_the_loader_drops_only_comments_with_two_signs():
    script = load_script("mpi/start_sshd.sh")
    assert "##" not in script
    assert "\n#!/bin/sh\n" in script
    assert "\n  # Without PAM" in script
    assert script.endswith("\nexit 1")


def test_a_value_is_not_taken_for_a_placeholder_or_a_comment():
    value = "## __STEPS__ \\1"
    assert f"\n{value}\n" in load_script("windows/until_first_failure.ps1", steps=value)


def test_every_script_file_is_of_a_kind_that_is_checked():
    assert {file.suffix for file in SCRIPTS.rglob("*") if file.is_file()} == {".sh", ".ps1"}


@pytest.mark.usefixtures("workflow_tools")
@pytest.mark.parametrize(
    "file",
    sorted([*SCRIPTS.rglob("*.sh"), *SLURM_SCRIPTS.glob("*.sh")]),
    ids=lambda file: str(file.relative_to(ROOT / "src/batchyard")),
)
def test_each_shell_file_passes_shellcheck(file):
    shellcheck(file.read_text(), "bash", *FRAGMENT_EXCEPTIONS)


@pytest.mark.usefixtures("workflow_tools")
@pytest.mark.parametrize("name", ["apptainer.sh", "mount_image.sh", "systemd.sh"])
def test_the_sandboxs_commands_pass_shellcheck(name):
    shellcheck((ROOT / "src/batchyard/sandbox/batch/machine" / name).read_text(), "sh")


@pytest.mark.usefixtures("workflow_tools")
def test_the_services_and_the_start_task_that_starts_them_pass_shellcheck():
    shellcheck(prune_script(), "bash")
    shellcheck(sampler_script(), "bash")
    keys = {"containers": {"images": ["python:3.12"], "prune": True}, "nodeMetrics": True}
    shellcheck_command_line(start_command_line(HERE, **keys, startTask={"commands": "id"}), CARRIES_A_SCRIPT)


@pytest.mark.usefixtures("workflow_tools")
@pytest.mark.parametrize(("image", "certificates"), [("ubuntu-24.04", ["own"]), ("almalinux-9", [])])
def test_a_start_task_with_every_step_passes_shellcheck(image, certificates):
    command_line = start_command_line(
        HERE,
        image=image,
        dataDisks=CHANGES["data_disks"],
        apptainer=True,
        certificates=certificates,
        applications=["solver"],
        startTask={"packages": ["jq", "slurmd"], "script": "files/prepare.sh"},
    )
    shellcheck_command_line(command_line, CARRIES_A_SCRIPT)


@pytest.mark.usefixtures("workflow_tools")
@pytest.mark.parametrize("runtime", ["openmpi", "mpich", "intelmpi"])
def test_the_scripts_of_an_mpi_task_pass_shellcheck(runtime):
    task = body({"command": ["solve"], "mpi": {"runtime": runtime, "nodes": 2, "setup": "module load mpi"}})
    shellcheck_command_line(task["commandLine"])
    script = shellcheck_command_line(task["multiInstanceSettings"]["coordinationCommandLine"], CARRIES_A_SCRIPT)
    session = shlex.split(script[script.index("\nsession=") : script.index("\nPATH=")])[0].removeprefix("session=")
    # The coordination script has made the folder that a session changes to.
    shellcheck(session, "bash", "SC2164")


@pytest.mark.usefixtures("workflow_tools")
@pytest.mark.parametrize("image", ["docker://alpine", "$AZ_BATCH_NODE_SHARED_DIR/a b.sif", "tool.sif"])
def test_the_script_of_an_apptainer_task_passes_shellcheck(image):
    shellcheck_command_line(body({"command": ["solve"], "apptainer": image}, apptainer=True)["commandLine"])


@pytest.mark.usefixtures("workflow_tools")
def test_the_probe_and_the_check_for_expected_files_pass_shellcheck():
    pool = {"vmSize": SIZE, "mounts": {"data": {"container": "data"}}, "applications": ["solver"], "apptainer": True}
    spec = spec_of(HERE, ["key"], **STACK, pools={"cpu": pool})
    shellcheck_command_line(probe_task(spec.pools["cpu"])["commandLine"])
    shellcheck_command_line(TaskHost().with_file_check("solve", [["out/", ".csv"], ["a b"]]))


@pytest.mark.usefixtures("powershell")
def test_each_powershell_file_and_a_start_task_with_every_step_are_parsed(tmp_path):
    command_line = start_command_line(
        HERE,
        image="windows-2022",
        dataDisks={"scratch": {"lun": 1, "sizeGiB": 64, "path": "F:"}},
        applications=["solver"],
        startTask={"commands": ["echo 'it''s'"]},
    )
    script = base64.b64decode(command_line.split()[-1]).decode("utf-16-le")
    (tmp_path / "rendered.ps1").write_text(script, encoding="utf-8")
    (tmp_path / "broken.ps1").write_text("if (")

    files = [*SCRIPTS.rglob("*.ps1"), tmp_path / "rendered.ps1", tmp_path / "broken.ps1"]
    problems = powershell_problems(tmp_path, files)
    # The broken file shows that the parser's complaints arrive.
    assert {problem.partition(":")[0] for problem in problems} == {str(tmp_path / "broken.ps1")}, problems
