"""Container tasks run their real image, by Docker's rules."""

import itertools
import shlex
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.pool.start_task import plan_start_task
from batchyard.plan.stack_context import StackContext
from batchyard.sandbox.batch.containers.run_options import InvalidSettings, parse_run_options
from batchyard.sandbox.tools import APPTAINER, NODE_PROGRAMS
from tests.dataplane.declaring import declare
from tests.harness import ELSEWHERE, SIZE, eventually, spec_of
from tests.images import entry, folder, map_image, registry, script, tiny_image

ADMIN = {"autoUser": {"elevationLevel": "admin"}}
_task_numbers = itertools.count()


@pytest.fixture
def image(cloud, tmp_path):
    """Makes and maps an image, and returns its name."""

    def make(*entries, name=None, **settings):
        name = name or f"tool:{uuid.uuid4().hex}"
        map_image(cloud.project, name, tiny_image(tmp_path / uuid.uuid4().hex, *entries, **settings))
        return name

    return make


def run(cloud, image, command, options="", registry=None, workdir="taskWorkingDirectory", **body):
    """Returns the task's stdout, or else the code and the details of its failure."""
    cloud.batch.post_if_allowed("/jobs", {"id": "j", "poolInfo": {"poolId": "cpu"}})
    task_id = f"t{next(_task_numbers)}"
    settings = {"imageName": image, "containerRunOptions": options, "workingDirectory": workdir}
    if registry:
        settings["registry"] = registry
    cloud.batch.send(
        "POST", "/jobs/j/tasks", {"id": task_id, "commandLine": command, "containerSettings": settings, **body}
    )
    eventually(lambda: cloud.task("j", task_id)["state"] == "completed")
    failure = cloud.task("j", task_id)["executionInfo"].get("failureInfo")
    if failure is None:
        return cloud.stdout("j", task_id).strip()
    stderr = cloud.batch.tail(f"/jobs/j/tasks/{task_id}/files/stderr.txt", 1000)
    return f"{failure['code']}: {failure['message']} {failure.get('details')} {stderr}"


def sh(text):
    return f"/bin/sh -c {shlex.quote(text)}"


def test_a_start_task_runs_in_its_image_in_place_of_the_entrypoint(cloud, image):
    name = image(entry("which", b"from the image"), Entrypoint=["false"])
    task = {"container": {"image": name}, "commands": 'cat /which > "$AZ_BATCH_NODE_SHARED_DIR/left"'}
    spec = spec_of(pools={"cpu": {"vmSize": SIZE, "containers": {}, "startTask": task}})
    cloud.container_pool(startTask=plan_start_task(spec.pools["cpu"], StackContext(spec), "cpu")[0])
    assert run(cloud, image(), sh('cat "$AZ_BATCH_NODE_SHARED_DIR/left"')) == "from the image"


def test_the_entrypoint_and_the_command_combine_as_in_docker(cloud, image):
    cloud.container_pool()
    name = image(Entrypoint=["echo", "entry"], Cmd=["own"])
    assert run(cloud, name, "") == "entry own"
    assert run(cloud, name, "'a  b' $HOME") == "entry a  b $HOME"
    assert run(cloud, name, "", "--entrypoint echo") == ""
    assert run(cloud, name, "echo mine", "--entrypoint=/usr/bin/env") == "mine"
    assert run(cloud, name, "echo mine", "--entrypoint=") == "entry echo mine"
    cloud.project.faults(readings={"emptyEntrypoint": "cleared"})
    assert run(cloud, name, "echo mine", "--entrypoint=") == "mine"
    assert "No command specified" in run(cloud, image(), "")
    assert run(cloud, image(), "python3").startswith("ContainerInvalidSettings")


def test_variables_come_from_the_image_then_the_task_then_the_options(cloud, image):
    cloud.container_pool()
    name = image(script("opt/tool", "env"), Env=["PATH=/opt:/bin", "A=image", "B=image", "C=image"])
    variables = [{"name": "B", "value": "task"}, {"name": "C", "value": "task"}]
    lines = run(cloud, name, "tool", "-e 'C=an option'", environmentSettings=variables).splitlines()
    assert {"A=image", "B=task", "C=an option", "PATH=/opt:/bin", "AZ_BATCH_JOB_ID=j"} <= set(lines)


def test_the_user_and_the_working_directory(cloud, image):
    cloud.container_pool()
    name = image(entry("etc/passwd", b"app:x:7:8::/app:/bin/sh\n"), folder("app", uid=7), User="app", WorkingDir="/app")
    where = sh('echo "$(id -u):$(id -g) ${PWD##*/}"')
    assert run(cloud, name, where) == "1000:1000 wd"
    assert run(cloud, name, where, workdir="containerImageDefault", userIdentity=ADMIN) == "0:0 app"
    assert run(cloud, name, where, "-u app -w /made/now") == "7:8 now"
    assert "Unable to find ghost" in run(cloud, name, where, "--user=ghost")

    writable = sh("for folder in / /app /tmp .; do if true >$folder/new; then echo $folder; fi; done")
    assert run(cloud, name, writable).split() == ["/tmp", "."]
    assert run(cloud, name, writable, "-u 7").split() == ["/app", "/tmp", "."]
    assert run(cloud, name, writable, userIdentity=ADMIN).split() == ["/", "/app", "/tmp", "."]
    assert run(cloud, name, writable, "--read-only --tmpfs /tmp", userIdentity=ADMIN).split() == ["/tmp", "."]


def test_a_container_sees_only_its_image_and_its_changes_end_with_it(cloud, image):
    cloud.container_pool()
    name = image(entry("data/file", b"original"))
    change = sh("rm -r /data && mkdir /data && echo changed >/data/file && cat /data/file")
    assert run(cloud, name, change, userIdentity=ADMIN) == "changed"
    assert run(cloud, name, "cat /data/file") == "original"
    assert "bash" not in run(cloud, name, "ls /usr/bin").split()


def test_volumes_are_the_nodes_folders(cloud, image):
    cloud.container_pool(startTask={"commandLine": sh("mkdir /data; echo node >/data/a"), "userIdentity": ADMIN})
    name = image()
    assert run(cloud, name, "cat /in/a", "-v /data:/in:ro") == "node"
    assert "Read-only" in run(cloud, name, sh("echo >/in/b"), "-v /data:/in:ro", userIdentity=ADMIN)
    assert run(cloud, name, sh("echo kept >/out/b"), "--volume=cache:/out", userIdentity=ADMIN) == ""
    assert run(cloud, name, "cat /b/b", "--mount source=cache,target=/b") == "kept"
    assert run(cloud, name, "true", "--mount type=bind,src=/absent,dst=/b").startswith("ContainerInvalidSettings")
    assert "has no source" in run(cloud, name, "true", "--mount type=bind,dst=/b")
    assert "not an absolute path" in run(cloud, name, "true", "-v /data:in")


def test_a_flag_may_be_given_a_value():
    assert parse_run_options("--rm=true --read-only=1").is_read_only
    assert not parse_run_options("--read-only --read-only=false --rm=False").is_read_only
    assert parse_run_options("--init=true --privileged=false -i=t").without_effect == ("--init", "-i")
    assert parse_run_options("--mount type=tmpfs,dst=/a,readonly=True").volumes[0].is_read_only
    with pytest.raises(InvalidSettings, match="--rm"):
        parse_run_options("--rm=perhaps")


def test_a_tmpfs_may_be_read_only(cloud, image):
    cloud.container_pool()
    options = "--tmpfs /a:size=1m,ro --tmpfs /a/in --tmpfs /b:ro,rw --mount type=tmpfs,dst=/c,readonly"
    writable = sh("for folder in /a /a/in /b /c; do if true >$folder/new; then echo $folder; fi; done")
    assert run(cloud, image(), writable, options, userIdentity=ADMIN).split() == ["/a/in", "/b"]


def test_other_options_are_refused_by_name(cloud, image):
    cloud.container_pool()
    name = image()
    assert run(cloud, name, "uname -n", "--rm --shm-size=1g --cap-add IPC_LOCK --hostname box --net=host") == "box"
    assert run(cloud, name, "echo as Nextflow", "--cpu-shares 2048 --memory 1024m") == "as Nextflow"
    assert "The container option --shm-size was accepted" in str(cloud.project.sandbox.server.call("notices"))
    refusal = run(cloud, name, "true", "--rm --device /dev/fuse")
    assert refusal.startswith("NotModelled: The sandbox does not model the container option --device.")
    assert run(cloud, name, "true", "--gpus all").startswith("ContainerInvalidSettings")


def test_a_time_limit_ends_the_container(cloud, image):
    cloud.container_pool()
    assert run(cloud, image(), "sleep 600", constraints={"maxWallClockTime": "PT0.3S"}).startswith("TaskEnded")


def test_a_task_without_its_image_is_only_validated_and_says_how_to_run_it(cloud):
    cloud.container_pool()
    output = run(cloud, "absent:1", "false")
    assert "not really run" in output and "`--pull` or `--image absent:1=PATH`" in output
    assert output in cloud.project.sandbox.server.call("notices")


def test_a_mapped_image_of_a_private_registry_still_needs_the_role_or_a_password(cloud, image):
    identity = cloud.create("managedidentity:UserAssignedIdentity", resourceName="pool", location="westeurope")
    server = f"{cloud.name}.azurecr.io"
    cloud.container_pool(
        registries=[{"registryServer": server, "identityReference": {"resourceId": identity["id"]}}],
        identity={"type": "UserAssigned", "userAssignedIdentities": [identity["id"]]},
    )
    name = image(name=f"{server}/tool:1")
    assert "unauthorized" in run(cloud, name, "echo ran")
    assert "unauthorized" in run(cloud, "other.azurecr.io/unmapped", "echo ran")
    assert run(cloud, name, "echo ran", registry={"registryServer": server, "username": "a", "password": "b"}) == "ran"
    scope = f"{ELSEWHERE}/Microsoft.ContainerRegistry/registries/{cloud.name}"
    cloud.grant(identity["properties"]["principalId"], Role.ACR_PULL, scope)
    assert run(cloud, name, "echo ran") == "ran"


@pytest.fixture
def pulling(cloud, skopeo):
    cloud.project.sandbox.set_images({}, skopeo)
    yield lambda: cloud.project.sandbox.server.call("pulls")
    cloud.project.sandbox.set_images({}, None)


def test_only_with_pull_is_a_registry_asked_and_then_only_for_what_has_changed(cloud, tmp_path, skopeo, pulling):
    sandbox = cloud.project.sandbox
    with registry(tool=tiny_image(tmp_path / "first", Cmd=["echo", "first"])) as served:
        name = f"{served.host}/tool:1"
        sandbox.set_images({}, None)
        cloud.container_pool(images=[name], dedicated=2)
        assert "not really run" in run(cloud, name, "")
        assert served.paths == []

        sandbox.set_images({}, skopeo)
        assert run(cloud, name, "") == "first"
        (announcement,) = pulling()
        assert announcement.startswith(f"Pulling {name} (") and announcement.endswith(" MB)")
        sandbox.set_images({}, skopeo)
        assert (run(cloud, name, ""), pulling()) == ("first", [])

        served.layouts["tool"] = tiny_image(tmp_path / "second", Cmd=["echo", "second"])
        served.paths.clear()
        sandbox.set_images({}, None)
        assert (run(cloud, name, ""), served.paths) == ("first", [])
        sandbox.set_images({}, skopeo)
        assert run(cloud, name, "") == "second"


def test_a_pull_uses_the_pools_password_and_a_failed_one_makes_the_node_unusable(cloud, tmp_path, pulling):
    with registry("me:right", tool=tiny_image(tmp_path / "tool")) as served:
        cases = {"cpu": ("tool", "right"), "wrong": ("tool", "wrong"), "typo": ("tol", "right")}
        for pool, (repository, password) in cases.items():
            login = {"registryServer": served.host, "userName": "me", "password": password}
            cloud.container_pool(pool, images=[f"{served.host}/{repository}"], registries=[login])
        assert run(cloud, f"{served.host}/tool", "echo ran") == "ran"
        for pool, cause in {"wrong": "unauthorized", "typo": "manifest unknown"}.items():
            (node,) = eventually(
                lambda pool=pool: list(cloud.batch.list(f"/pools/{pool}/nodes", where="state eq 'unusable'"))
            )
            assert node["errors"][0]["code"] == "ContainerInvalidImage" and cause in str(node["errors"])


def test_prepare_release_and_expected_files_run_in_the_image(cloud, image):
    cloud.container_pool()
    name = image(script("usr/bin/mark", 'echo "$1" >>"$AZ_BATCH_NODE_SHARED_DIR/marks"'))
    steps = {step: {"image": name, "command": ["mark", step]} for step in ("prepare", "release")}
    declare(cloud, {"a": {"image": name, "command": "mark task; echo >out", "expectFiles": "out"}}, **steps)
    with pytest.raises(BatchyardError, match="an expected file is missing: out"):
        declare(cloud, {"b": {"image": name, "command": ["true"], "expectFiles": "out"}}, **steps)
    cloud.batch.send("POST", "/jobs/j/terminate")
    (node,) = cloud.idle_nodes(1)
    marks = f"/pools/cpu/nodes/{node}/files/shared/marks"
    eventually(lambda: cloud.batch.tail(marks, 100).split() == ["prepare", "task", "release"])


def test_mpi_ranks_run_in_containers_on_two_nodes(cloud, image, node_programs):
    """The image borrows Open MPI and OpenSSH through volumes, which keeps it tiny."""
    cloud.container_pool(dedicated=2, interNodeCommunication="Enabled")
    name = image(entry("etc/which-image", b"tiny"), Env=[f"PATH=/usr/bin:{NODE_PROGRAMS}/bin"])
    lent = [path for path in ("/usr", "/etc/alternatives", "/etc/openmpi", NODE_PROGRAMS) if Path(path).exists()]
    task = {
        "image": name,
        "containerOptions": [f"--volume={path}:{path}:ro" for path in lent],
        "mpi": {"runtime": "openmpi", "processesPerNode": 1},
        "command": 'echo "$(cat /etc/which-image) $AZ_BATCH_NODE_ID"',
    }
    declare(cloud, {"run": task}, host=TaskHost(nodes=2))
    assert set(cloud.stdout("j", "run").splitlines()) == {f"tiny {node}" for node in cloud.idle_nodes(2)}


def test_apptainer_runs_an_image_with_its_variables_and_batchs_folders(cloud, image, apptainer):
    cloud.pool()
    absent = f"tool:{uuid.uuid4().hex}"
    task = {"apptainer": f"docker://{absent}", "command": 'tool "$MINE" >out; cat "$AZ_BATCH_TASK_WORKING_DIR/out"'}
    declare(cloud, {"a": task})
    assert f"--image {absent}=PATH" in cloud.stdout("j", "a")

    image(script("opt/tool", 'echo "$GREETING $1"'), name=absent, Env=["PATH=/opt:/bin", "GREETING=it's", "MINE=image"])
    declare(
        cloud,
        {"b": {**task, "env": {"APPTAINERENV_MINE": "mine"}}, "c": {**task, "env": {"MINE": "mine"}, "admin": True}},
    )
    assert (cloud.stdout("j", "b"), cloud.stdout("j", "c")) == ("it's mine\n", "it's image\n")
    with pytest.raises(BatchyardError, match="exit code 3"):
        declare(cloud, {"d": {**task, "command": "exit 3"}})


def test_another_clients_task_may_give_apptainer_the_uri_itself(cloud, image, apptainer):
    cloud.pool()
    cloud.outside_job("j", "cpu", t=f"apptainer exec docker://{image(entry('which-image', b'tiny'))} cat /which-image")
    eventually(lambda: cloud.task("j", "t")["state"] == "completed")
    assert cloud.stdout("j", "t") == "tiny"


def test_an_apptainer_image_from_another_kind_of_address_is_only_validated(cloud):
    cloud.pool()
    declare(cloud, {"a": {"apptainer": "oras://registry.example/tool:1", "command": "false"}})
    assert cloud.stdout("j", "a").startswith("Apptainer tasks with an image from oras:// were validated")


def build_sif(layout, file):
    build = [APPTAINER / "bin/apptainer", "--silent", "build", "--disable-cache", file, f"oci:{layout}"]
    subprocess.run(build, check=True, env={"HOME": str(file.parent), "PATH": f"{APPTAINER}/bin:/usr/bin:/bin"})
    return file


def test_a_sif_file_that_apptainer_built_runs_and_has_the_variables_of_the_mapped_image(cloud, tmp_path, apptainer):
    cloud.pool()
    cloud.idle_nodes(1)
    variables = ["PATH=/opt:/bin", "HOME=/image", "A=image", "B=image", "C=image", "LD_LIBRARY_PATH=/opt/lib"]
    layout = tiny_image(tmp_path / "layout", entry("which-image", b"tiny"), Env=variables)
    name = f"tool:{uuid.uuid4().hex}"
    map_image(cloud.project, name, layout)
    file = build_sif(layout, tmp_path / "tool.sif")
    for shared in cloud.project.sandbox.directory.glob("nodes/*/mnt/batch/tasks/shared"):
        shutil.copy(file, shared)
    task = {
        "command": 'echo "$(cat /which-image) $A $B $C $D"; echo "$PATH $HOME $LD_LIBRARY_PATH"',
        "env": {"A": "task", "APPTAINERENV_B": "prefixed", "D": "task"},
        "containerOptions": ["--env=C=option"],
    }
    images = {"file": "$AZ_BATCH_NODE_SHARED_DIR/tool.sif", "mapped": f"docker://{name}"}
    declare(cloud, {task_id: {**task, "apptainer": place} for task_id, place in images.items()})
    assert cloud.stdout("j", "file").startswith("tiny image prefixed option task\n/opt:/bin:")
    assert cloud.stdout("j", "mapped") == cloud.stdout("j", "file")
