"""A command that an image's entrypoint would not run is refused before its task is added."""

import uuid
from datetime import UTC, datetime, timedelta
from unittest import mock

import pulumi
import pytest

from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.left_trials import SUBMISSION_TRIAL_PREFIX, left_trials
from batchyard.dataplane.pools.drain import Drain
from batchyard.dataplane.pools.probe import await_probe, queued_probe
from batchyard.dataplane.transport.waiting import DrainPolicy
from batchyard.dynamic import Job, Schedule
from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from batchyard.plan.pool.probe import probe_task
from batchyard.spec import PoolSpec
from tests.dataplane.declaring import declare, until_running
from tests.dataplane.deploying import deployer_in
from tests.harness import ELSEWHERE, eventually
from tests.images import entry, link, map_image, script, tiny_image

PRINTS_ITS_ARGUMENTS = 'echo "usage: tool $*"'
WRAPPER = 'GREETING=hello; export GREETING; exec "$@"'
NEEDS_A_FILE = '[ -e settings ] || exit 9; exec "$@"'


@pytest.fixture
def image(cloud, tmp_path):
    """Maps an image whose entrypoint is this script, and returns its name."""

    def make(text):
        name = f"tool:{uuid.uuid4().hex}"
        layout = tiny_image(tmp_path / uuid.uuid4().hex, script("entry", text), Entrypoint=["/entry"])
        map_image(cloud.project, name, layout)
        return name

    return make


@pytest.fixture
def warnings():
    with mock.patch.object(pulumi.log, "warn") as warn:
        yield lambda: [call.args[0] for call in warn.call_args_list]


@pytest.fixture
def job(cloud, monkeypatch, tmp_path):
    cloud.container_pool()
    eventually(lambda: any(node["state"] == "idle" for node in cloud.batch.list("/pools/cpu/nodes")))
    return deployer_in(tmp_path, Job, cloud, monkeypatch)


def waited(**tasks):
    return {"wait": True, "autoComplete": False, "tasks": tasks}


def trials_run(cloud):
    return len([entry for entry in cloud.journal("task") if entry["task"].startswith("through-")])


def live_jobs(cloud):
    return [job["id"] for job in cloud.batch.list("/jobs") if job["state"] != "deleting"]


@pytest.mark.parametrize("entrypoint", [PRINTS_ITS_ARGUMENTS, "true", "echo no such file >&2; exit 2"])
@pytest.mark.parametrize("keys", [{"command": "echo work"}, {"command": ["echo", "work"], "expectFiles": ["out"]}])
def test_a_command_that_would_not_run_is_refused_each_time(cloud, job, image, entrypoint, keys):
    task = {"image": image(entrypoint), **keys}
    for _ in range(2):
        with pytest.raises(BatchyardError, match=r"(?s)never run.*Set jobs\.j\.tasks\.a\.imageEntrypoint to false"):
            job.up({"tasks": {"a": task}})
    assert live_jobs(cloud) == []


def test_an_image_without_a_shell_is_refused_too(cloud, job, tmp_path):
    """Its entrypoint exits with 0, and the task that would run a shell in its place cannot start."""
    layout = tiny_image(tmp_path / "bare", entry("usr/bin/.wh.sh"), link("tool", "/bin/true"), Entrypoint=["/tool"])
    map_image(cloud.project, "bare:1", layout)
    with pytest.raises(BatchyardError, match=r"(?s)never run.*has no /bin/sh.*list of words"):
        job.up({"tasks": {"a": {"image": "bare:1", "command": "echo work"}}})
    assert live_jobs(cloud) == []


def test_a_trial_that_cannot_pull_its_image_warns(cloud, job, warnings):
    job.up({"tasks": {"a": {"image": "closed.azurecr.io/tool:1", "command": "echo work"}}})
    assert "the trial could not run a shell in the image" in warnings()[0]


def test_every_command_that_a_trial_stands_for_is_named(cloud, job, image):
    """The one that may only lack its files comes first, and must not excuse the others."""
    task = {"image": image("exit 2"), "command": "echo work"}
    with pytest.raises(BatchyardError, match=r"(?s)of jobs\.j\.tasks\.b would never.*same holds for jobs\.j\.tasks\.c"):
        job.up({"tasks": {"a": {**task, "dependsOn": ["b"]}, "b": task, "c": task}})


def test_each_fix_that_the_refusal_names_works(cloud, job, image):
    name = image(PRINTS_ITS_ARGUMENTS)
    job.up(
        waited(
            script={"image": name, "command": "echo work", "imageEntrypoint": False},
            arguments={"image": name, "command": ["--help"]},
        )
    )
    assert cloud.stdout("j", "script") == "work\n"
    assert cloud.stdout("j", "arguments") == "usage: tool --help\n"
    assert trials_run(cloud) == 0


def test_a_wrapper_still_wraps_and_is_tried_once(cloud, job, image, warnings):
    task = {"image": image(WRAPPER), "command": "echo $GREETING"}
    job.up(waited(a=task, b={**task, "sweep": {"repeat": 3}}))
    assert cloud.stdout("j", "a") == "hello\n"
    job.up({**waited(a=task), "priority": 5})
    assert trials_run(cloud) == 1
    assert warnings() == []


def test_vouching_for_an_entrypoint_runs_nothing_again(cloud, job, image):
    command = {"image": image(WRAPPER), "command": "echo $GREETING"}
    job.up({**waited(a=command), "prepare": command})
    started = len(cloud.journal("task"))
    vouched = {**command, "imageEntrypoint": True}
    job.up({**waited(a=vouched), "prepare": vouched})
    assert len(cloud.journal("task")) == started


def test_a_refused_change_leaves_the_jobs_tasks_alone(cloud, job, image):
    job.up(waited(a={"image": image(WRAPPER), "command": "echo first"}))
    with pytest.raises(BatchyardError, match="never run"):
        job.up(waited(a={"image": image("true"), "command": "echo second"}))
    assert cloud.stdout("j", "a") == "first\n"


def test_a_wrapper_gets_the_variables_of_the_job_and_of_the_task(cloud, job, image):
    task = {"image": image('[ "$A$B" = 12 ] && exec "$@"'), "command": "echo work", "env": {"B": "2"}}
    job.up({**waited(a=task), "env": {"A": "1", "B": "0"}})
    assert cloud.stdout("j", "a") == "work\n"


def test_a_wrapper_that_may_only_lack_the_tasks_files_is_not_refused(cloud, job, image, warnings):
    name = image(NEEDS_A_FILE)
    first = {"image": name, "command": "true", "imageEntrypoint": False}
    job.up({"tasks": {"first": first, "a": {"image": name, "command": "echo work", "dependsOn": ["first"]}}})
    assert live_jobs(cloud) == ["j"]
    assert "without the task's files" in warnings()[0]


def test_a_full_pool_is_not_waited_for(cloud, job, image, warnings):
    name = image(WRAPPER)
    job.up({"tasks": {"a": {"image": name, "command": ["sleep", "600"]}}})
    until_running(cloud, "a")
    job.up({**waited(a={"image": name, "command": "echo work"}), "recreate": True})
    assert "the pool has no idle node" in warnings()[0]
    assert cloud.stdout("j", "a") == "work\n"


def test_a_killed_trial_is_run_again(cloud, job, image):
    keys = {"tasks": {"a": {"image": image("true"), "command": "echo work"}}}
    assert job.killed_up(keys, at=lambda _, resource: resource.endswith("stdout.txt"))
    with pytest.raises(BatchyardError, match="never run"):
        job.up(keys)
    assert live_jobs(cloud) == []


def test_a_killed_deploys_trial_holds_up_no_drain_and_a_submissions_is_left_alone(cloud, job, image):
    keys = {"tasks": {"a": {"image": image("sleep 600"), "command": "echo work"}}}
    assert job.killed_up(keys, at=lambda method, resource: method == "GET" and resource.endswith("/tasks"))
    under_way = f"{SUBMISSION_TRIAL_PREFIX}0"
    cloud.batch.send("POST", "/jobs", {"id": under_way, "poolInfo": {"poolId": "cpu"}})
    assert len(left_trials(cloud.batch, "cpu")) == 1
    assert left_trials(cloud.batch, "other") == []
    Drain(cloud.batch, "cpu", "cpu", DrainPolicy(timedelta(seconds=5), requeue=False)).until_unused()
    assert live_jobs(cloud) == [under_way]


def test_a_schedules_task_is_tried(cloud, job, image):
    job.kind = Schedule
    with pytest.raises(BatchyardError, match=r"schedules\.j\.task\.imageEntrypoint"):
        job.up({"every": "24h", "task": {"image": image("true"), "command": "echo work"}})
    assert list(cloud.batch.list("/jobschedules")) == []


def test_a_probe_that_never_ran_does_not_pass(cloud, job, image):
    def probe(**keys):
        readiness = {"probe": {"image": name, **keys}}
        pool = PoolSpec.model_validate({"vmSize": "Standard_D2ds_v4", "containers": {}, "readiness": readiness})
        with queued_probe(cloud.batch, "cpu", "cpu", probe_task(pool)):
            await_probe(cloud.batch, "cpu", "cpu", probe_task(pool), timedelta(seconds=60), ())

    name = image(PRINTS_ITS_ARGUMENTS)
    with pytest.raises(BatchyardError, match=r"Set pools\.cpu\.readiness\.probe\.imageEntrypoint to false"):
        probe(command="exit 3")
    with pytest.raises(BatchyardError, match="failed with exit code 3"):
        probe(command="exit 3", imageEntrypoint=False)
    probe(command=["--version"])


def test_a_pull_is_tried_again_until_a_new_role_works(cloud, tmp_path):
    identity = cloud.create("managedidentity:UserAssignedIdentity", resourceName="pool", location="westeurope")
    server = f"{cloud.name}.azurecr.io"
    cloud.container_pool(
        registries=[{"registryServer": server, "identityReference": {"resourceId": identity["id"]}}],
        identity={"type": "UserAssigned", "userAssignedIdentities": [identity["id"]]},
    )
    map_image(cloud.project, f"{server}/tool:1", tiny_image(tmp_path / "image"))
    declare(cloud, {"a": {"image": f"{server}/tool:1", "command": ["echo", "ran"]}}, wait=False)
    wait = JobWait(cloud.batch, "j")
    with pytest.raises(BatchyardError, match="ContainerInvalidImage"):
        wait.until_done(timedelta(seconds=60))

    scope = f"{ELSEWHERE}/Microsoft.ContainerRegistry/registries/{cloud.name}"
    cloud.grant(identity["properties"]["principalId"], Role.ACR_PULL, scope)
    wait.until_done(timedelta(seconds=60), roles_settle_at=datetime.now(UTC) + timedelta(minutes=1))
    assert cloud.stdout("j", "a") == "ran\n"
