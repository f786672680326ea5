import gc
import os
import shutil
import signal
import sys

import pytest
from hypothesis import settings

from batchyard.errors import BatchyardError
from batchyard.sandbox import tools, transcript
from tests.conformance.validation import problems_in
from tests.harness import Cloud, Project, fail_or_skip, trust
from tests.slurm import programs
from tests.warm import server as warm

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
gc.set_threshold(warm.RARE_COLLECTIONS)
os.environ["BATCHYARD_SANDBOX_OWNER_PID"] = str(os.getpid())
# A shell's background job ignores Ctrl-C, and its children would inherit that. The tests that send it would then hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_real_credentials(monkeypatch, request):
    if request.node.get_closest_marker("live"):
        return
    for name in list(os.environ):
        if name.startswith(("ARM_", "AZURE_", "PULUMI_", "IDENTITY_", "MSI_", "ACTIONS_ID_TOKEN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("BATCHYARD_TODAY", "2026-12-25")
    # The Pulumi CLI would spend a fifth of its short life collecting garbage.
    monkeypatch.setenv("GOGC", "800")


@pytest.fixture(scope="session", autouse=True)
def _own_image_cache(tmp_path_factory):
    """No test finds an image that the user has pulled, or leaves one behind."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BATCHYARD_IMAGE_CACHE", str(tmp_path_factory.mktemp("images")))
        yield


@pytest.fixture
def apptainer():
    if not tools.has_apptainer():
        fail_or_skip("Apptainer is not installed: run `batchyard sandbox setup --containers`")


@pytest.fixture
def skopeo():
    try:
        return tools.ensure_skopeo(lambda _: None)
    except BatchyardError as error:
        fail_or_skip(str(error))


@pytest.fixture
def node_programs():
    """For tests that run OpenSSH or Open MPI on nodes."""
    if not all(map(tools.node_program, ("sshd", "ssh", "mpirun"))):
        fail_or_skip("nodes lack OpenSSH or Open MPI: run `batchyard sandbox setup --node-programs`")


@pytest.fixture
def workflow_tools(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{sys.prefix}/share/workflow-tools/bin")
    if not all(map(shutil.which, ("actionlint", "shellcheck", "jq"))):
        fail_or_skip("actionlint, shellcheck or jq is not installed")


@pytest.fixture
def powershell(monkeypatch):
    tools = f"{sys.prefix}/share/workflow-tools"
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tools}/bin")
    monkeypatch.setenv("DOTNET_ROOT", f"{tools}/lib/dotnet")
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")
    if not shutil.which("pwsh"):
        fail_or_skip("PowerShell is not installed")


@pytest.fixture(scope="session")
def _warm_sockets():
    with warm.running() as first, warm.running() as second:
        yield first, second


@pytest.fixture
def _warm_pythons(_warm_sockets, monkeypatch):
    first, second = _warm_sockets
    monkeypatch.setenv(warm.VARIABLE, first)
    monkeypatch.setenv(warm.SECOND_VARIABLE, second)


@pytest.fixture
def project(tmp_path, monkeypatch, _warm_pythons):
    """A Pulumi project with a running sandbox."""
    yield from _transcribed(Project(tmp_path / "project"), monkeypatch)


def _transcribed(project, monkeypatch):
    """Every request that it gets is held against Azure's own descriptions."""
    monkeypatch.setenv(transcript.VARIABLE, "1")
    with project:
        trust(project, monkeypatch)
        yield project
        # `sandbox down` removes it.
        file = project.sandbox.directory / transcript.FILE
        assert not project.sandbox.directory.exists() or problems_in(file) == []


@pytest.fixture
def slurm_tree():
    """Debian's Slurm, munge, MariaDB and cloud-init, unpacked."""
    if problem := programs.problem():
        fail_or_skip(problem)
    return programs.TREE


@pytest.fixture
def slurm_project(tmp_path, monkeypatch, slurm_tree, _warm_pythons):
    """A project whose nodes have those programs."""
    yield from _transcribed(Project(tmp_path / "project", programs.bubblewrap_with_slurm(tmp_path)), monkeypatch)


@pytest.fixture(scope="session")
def _shared_project(tmp_path_factory, _own_image_cache):
    with Project(tmp_path_factory.mktemp("cloud") / "project") as made:
        yield made


@pytest.fixture
def cloud(_shared_project, monkeypatch):
    """A fresh Batch account in the sandbox, without Pulumi."""
    trust(_shared_project, monkeypatch)
    with Cloud(_shared_project) as made:
        yield made


ENGINE_FIXTURES = {"project", "stack", "repository", "search"}
SLOW_FIXTURES = {"cloud", "_warm_pythons", "powershell", "workflow_tools"}
"""These need the sandbox, or a program that only `make test` installs."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The long tests go first, so that no worker is left with one at the end."""
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    items.sort(key=_rank)


def _rank(item):
    if "slurm_project" in item.fixturenames:
        return 0
    if ENGINE_FIXTURES.intersection(item.fixturenames):
        return 1
    return 2


def pytest_collection_finish():
    """The tests' modules last as long as the process, so the garbage collector need not walk through them."""
    gc.freeze()
