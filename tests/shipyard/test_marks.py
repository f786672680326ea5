"""Whatever the import drops or cannot split is marked in the file that it writes."""

import re
import shlex

import pytest

from tests.harness import shared
from tests.shipyard.conftest import POOL, docker, import_and_check
from tests.shipyard.test_recipes import FOLDERS

LINK = {"storage_account_settings": "data"}


def comments_above(text, key):
    """As one line."""
    (comments,) = re.findall(rf"(?m)((?:^ *#.*\n)*)^ *{re.escape(key)}:", text)
    return " ".join(comments.replace("#", " ").split())


def all_comments(text):
    return " ".join(" ".join(re.findall(r"(?m)^ *# (.*)", text)).split())


def test_an_upload_to_a_share_is_marked_at_its_task(tmp_path):
    result = import_and_check(shared("cases/config/import-share-output"), tmp_path / "out.yaml")
    comment = comments_above(result.text, "task-00000")
    assert comment.startswith("FILL IN: output_data.azure_storage[0] (jobs.yaml:9) is left out. Batch uploads only")


@pytest.mark.parametrize("name", ["templates", *(f"recipes/{name}" for name in FOLDERS)])
def test_all_that_the_report_calls_unsupported_or_open_is_in_the_file(name, tmp_path):
    result = import_and_check(shared(f"shipyard/{name}"), tmp_path / "out.yaml")
    comments = all_comments(result.text)
    open_sections = [(gap.file, gap.path) for gap in result.report.gaps]
    for key in result.report.keys:
        is_unused_credential = key.file == "credentials.yaml" and "no effect" in key.note
        is_a_gap = any(file == key.file and key.path.startswith(path) for file, path in open_sections)
        if key.status == "unsupported" and not is_unused_credential and not is_a_gap:
            assert key.note in comments, key
    for gap in result.report.gaps:
        if not gap.note.endswith("The output does not need it."):
            assert gap.note.rpartition("Fill in ")[2] in comments, gap


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"name": "mine"}, "name (jobs.yaml:"),
        ({"comand": "x"}, "Did you mean command?"),
        ({"command": "run $X | sort"}, "cannot be split into words"),
        ({"command": "run <input file>"}, "It holds <input file>."),
        ({"additional_docker_run_options": ["-v $HOME:/home"]}, "a $VARIABLE in them stays as it is"),
        ({"depends_on": ["elsewhere"]}, "has no task elsewhere"),
        ({"remove_container_after_exit": False}, "always removed"),
        ({"infiniband": True}, "InfiniBand is passed in exactly when"),
        ({"output_data": {"azure_storage": [{**LINK, "remote_path": "out/$X"}]}}, "without variables"),
        (
            {"input_data": {"azure_storage": [{**LINK, "remote_path": "ins", "local_path": ".", "include": ["*.a"]}]}},
            "filters by prefix alone",
        ),
        (
            {
                "input_data": {
                    "azure_storage": [
                        {**LINK, "remote_path": "ins/a", "local_path": ".", "is_file_share": True, "include": ["*.a"]}
                    ]
                }
            },
            "copies all of the share's folder",
        ),
    ],
)
def test_what_a_task_loses_is_marked_at_that_task_alone(imported, keys, said):
    result = imported(tasks=[docker(id="before"), {**docker(id="lossy"), **keys}, docker(id="after")])
    comment = comments_above(result.text, "lossy")
    assert comment.startswith("FILL IN: ") and said in comment
    assert [comments_above(result.text, key) for key in ("before", "after", "j")] == ["", "", ""]


def test_a_loss_is_marked_at_its_pool_job_or_schedule_and_an_unread_file_at_the_top(imported):
    every_hour = {"schedule": {"recurrence_interval": "01:00:00"}}
    result = imported(
        pool={"batch_insights_enabled": True},
        job={"restrict_default_bind_mounts": True, "recurrence": every_hour},
        tasks=[docker(name="mine")],
        monitor={"monitoring": {}},
    )
    assert "batch_insights_enabled" in comments_above(result.text, "work")
    assert "restrict_default_bind_mounts" in comments_above(result.text, "j")
    assert "FILL IN: name" in comments_above(result.text, "task")
    assert "monitor.yaml was not read" in comments_above(result.text, "config")


@pytest.mark.parametrize(
    ("key", "lost", "kept"),
    [
        ("node_deallocation_option", "requeue", "taskcompletion"),
        ("bias_node_type", "low_priority", "auto"),
        ("sample_lookback_interval", "01:00:00", None),
    ],
)
def test_what_a_policy_cannot_do_is_marked_at_its_pool(imported, key, lost, kept):
    def comment(value):
        scenario = {"name": "pending_tasks", "maximum_vm_count": {"dedicated": 4, "low_priority": 4}, key: value}
        return comments_above(imported(pool={"autoscale": {"scenario": scenario}}).text, "work")

    assert comment(lost).startswith(f"FILL IN: autoscale.scenario.{key} ")
    assert comment(kept) == ""


def test_an_auto_pool_that_stays_is_marked_at_its_job(imported):
    task = docker(multi_instance={"num_instances": 2})
    result = imported(tasks=[task], job={"auto_pool": {"keep_alive": False, "pool_lifetime": "job"}})
    assert "The pool stays, at its own size." in comments_above(result.text, "j")


def test_an_auto_pool_is_marked_when_the_pools_own_formula_is_kept(imported):
    pool = {"autoscale": {"formula": "$TargetDedicatedNodes = 2;"}}
    result = imported(pool=pool, tasks=[docker()], job={"auto_pool": {"pool_lifetime": "job"}})
    assert result.pool.autoscale.formula == "$TargetDedicatedNodes = 2;"
    assert "The pool stays, at its own size." in comments_above(result.text, "j")


def test_a_dependency_that_grows_to_a_whole_sweep_is_marked(imported):
    result = imported(tasks=[docker(task_factory={"repeat": 3}), docker(id="last", depends_on=["task-00001"])])
    assert "It waits for the whole sweep" in comments_above(result.text, "last")


def test_a_new_network_in_place_of_a_named_one_is_marked(imported):
    subnet = {"name": "nodes", "address_prefix": "10.0.0.0/24"}
    network = {"name": "lab", "create_nonexistant": True, "address_space": "10.0.0.0/16", "subnet": subnet}
    result = imported(pool={"virtual_network": network})
    assert "To keep yours, use `network.existing`." in comments_above(result.text, "work")


def test_a_recurring_sweep_that_becomes_a_job_keeps_its_exit_rule(imported):
    rule = {"default": {"exit_options": {"job_action": "terminate"}}}
    task = docker(task_factory={"repeat": 2}, exit_conditions=rule)
    result = imported(job={"recurrence": {"schedule": {"recurrence_interval": "01:00:00"}}}, tasks=[task])
    assert [each.job for each in result.spec.jobs["j"].tasks["sweep"].on_exit] == ["terminate"]


def options_of(result):
    (task,) = result.tasks().values()
    return shlex.split(task["containerSettings"]["containerRunOptions"])[1:]


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (["--gpus all", "--ipc=host"], ["--ipc=host"]),
        (["--cap-add SYS_PTRACE --gpus='\"device=0,1\"' -d"], ["--cap-add", "SYS_PTRACE"]),
        (["--runtime", "nvidia"], []),
        (["-dit", "-dp 80:80"], ["-it", "-p", "80:80"]),
        (["--entrypoint ''"], ["--entrypoint=/usr/bin/env"]),
    ],
)
def test_an_option_that_does_not_suit_batch_is_dropped_and_marked(imported, given, kept):
    result = imported(tasks=[docker(id="t", additional_docker_run_options=given)])
    assert options_of(result) == kept
    assert comments_above(result.text, "t").startswith("FILL IN: additional_docker_run_options")


def test_an_entrypoint_names_its_program(imported):
    result = imported(tasks=[docker("-v 'a b'", entrypoint="/bin/tool")])
    assert options_of(result) == ["--entrypoint=/bin/tool"]
    assert [task["commandLine"] for task in result.tasks().values()] == ["-v 'a b'"]


@pytest.mark.parametrize(
    ("size", "in_docker", "sku", "driver", "mark"),
    [
        ("STANDARD_NC24R", True, "2404", None, "CHANGED"),
        ("STANDARD_ND40RS_V2", True, "2404-v100", None, "FILL IN"),
        ("STANDARD_NV36ADS_A10_V5", False, "server", "nvidia", "CHANGED"),
        ("STANDARD_NV36ADS_A10_V5", True, "2404", None, "FILL IN"),
        ("STANDARD_D4PDS_V6", False, "server-arm64", None, "FILL IN"),
    ],
)
def test_a_pool_gets_an_image_that_suits_its_size_or_is_marked(imported, size, in_docker, sku, driver, mark):
    result = imported(pool={**POOL, "vm_size": size}, resources={"docker_images": ["tools:1"]} if in_docker else None)
    assert (result.pool.chosen_image.sku, result.pool.gpu_driver) == (sku, driver)
    assert comments_above(result.text, "image").startswith(mark)


def with_volumes(imported, path):
    blobs = {"volume_driver": "azureblob", **LINK}
    volumes = {
        "data": {**blobs, "azure_blob_container_name": "data", "container_path": path},
        "refs": {**blobs, "azure_blob_container_name": "refs", "container_path": "$AZ_BATCH_NODE_MOUNTS_DIR/refs"},
    }
    return imported(resources={"volumes": {"shared_data_volumes": volumes}})


@pytest.mark.parametrize(
    "path",
    [
        "$AZ_BATCH_NODE_SHARED_DIR",
        "${AZ_BATCH_NODE_ROOT_DIR}/",
        "$AZ_BATCH_NODE_ROOT_DIR/shared",
        "$AZ_BATCH_NODE_MOUNTS_DIR/data/inner",
        "$AZ_BATCH_NODE_MOUNTS_DIR/refs",
    ],
)
def test_a_volume_whose_path_cannot_be_a_link_is_marked(imported, path):
    result = with_volumes(imported, path)
    assert result.pool.start_task.commands == ()
    assert result.outcome("data.container_path")[0] == "unsupported"
    assert "Use $AZ_BATCH_NODE_MOUNTS_DIR/data in commands" in all_comments(result.text)


@pytest.mark.parametrize("path", ["${AZ_BATCH_NODE_MOUNTS_DIR}/data", "$AZ_BATCH_NODE_ROOT_DIR//fsmounts/data/"])
def test_a_volume_that_is_mounted_at_its_path_gets_no_link(imported, path):
    result = with_volumes(imported, path)
    assert result.pool.start_task.commands == ()
    assert result.outcome("data.container_path")[0] == "mapped"


def test_shipyards_own_folder_of_mounts_is_not_batchs_and_gets_a_link(imported):
    (command,) = with_volumes(imported, "$AZ_BATCH_NODE_ROOT_DIR/mounts/data").pool.start_task.commands
    assert command.endswith('ln -sfn "$AZ_BATCH_NODE_MOUNTS_DIR/data" "$AZ_BATCH_NODE_ROOT_DIR/mounts/data"')


def test_a_variable_in_a_launcher_that_no_shell_expands_is_marked(imported):
    spread = {"num_instances": 2, "mpi": {"runtime": "openmpi", "executable_path": "$MPI/mpirun"}}
    result = imported(tasks=[{"id": "t", "command": "solve", "multi_instance": spread}])
    assert result.outcome("executable_path")[0] == "changed"
    assert "a $VARIABLE in it stays as it is" in comments_above(result.text, "t")


@pytest.mark.parametrize("owner", ["j", "t"])
@pytest.mark.parametrize(("days", "is_cut"), [(180, False), (365, True)])
def test_a_retention_time_that_is_cut_is_marked(imported, owner, days, is_cut):
    keys = {"j": {}, "t": {}, owner: {"retention_time": f"{days}.00:00:00"}}
    result = imported(job=keys["j"], tasks=[docker(id="t", **keys["t"])])
    assert result.spec.jobs["j"].retention.days == 180
    assert ("It is cut to 180d" in comments_above(result.text, owner)) == is_cut


@pytest.mark.parametrize(("include", "is_marked"), [(["a/*.txt", "b/*.txt"], True), (["*.txt", "log"], False)])
def test_folders_that_an_upload_to_the_default_path_loses_are_marked(imported, include, is_marked):
    upload = {**LINK, "remote_path": "out/$AZ_BATCH_JOB_ID/$AZ_BATCH_TASK_ID", "local_path": ".", "include": include}
    result = imported(tasks=[docker(id="t", output_data={"azure_storage": [upload]})])
    comment = comments_above(result.text, "t")
    assert "overwrite each other" in comment if is_marked else comment == ""


@pytest.mark.parametrize("is_sweep", [False, True])
def test_the_default_path_of_uploads_is_a_gap_in_a_download(imported, is_sweep):
    storage = {**LINK, "remote_path": "reads/$AZ_BATCH_JOB_ID/$AZ_BATCH_TASK_ID"}
    task = docker(id="t", input_data={"azure_storage": [storage]})
    if is_sweep:
        task = docker(task_factory={"file": {"azure_storage": storage, "task_filepath": "file_name"}})
    (gap,) = (gap for gap in imported(tasks=[task]).report.gaps if gap.path.endswith("remote_path"))
    assert "without variables" in gap.note and "JOB/TASK" not in gap.note
