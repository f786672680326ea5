import itertools
import random
import shlex
import subprocess

import pytest

from batchyard.errors import BatchyardError
from batchyard.plan.job.sweep import with_blobs
from tests.shipyard.conftest import POOL, docker

LINK = {"storage_account_settings": "data"}


def lines(result):
    return {task_id: task["commandLine"] for task_id, task in result.tasks().items()}


def output_of(command_line, cwd=None, **env):
    words = shlex.split(command_line)
    return subprocess.run(
        words, capture_output=True, text=True, check=True, cwd=cwd, env={"PATH": "/usr/bin:/bin", **env}
    ).stdout


@pytest.mark.parametrize(
    "command",
    [
        "printf '[%s]' a 'b c' \"d e\" ''",
        'printf "[%s]" $WORD "$WORD" \'$WORD\'',
        "/bin/sh -c \"printf '[%s]' $WORD && echo done\"",
        "printf '[%s]' {{not.a.parameter}} '{{ x }}' a\\ b",
        "WORD=other printenv WORD | tr a-z A-Z",
        "printf '[%s]' 1e3 08 no null 2030-01-01 \"it's\" 'é#' : - '\"'",
    ],
)
def test_a_command_does_what_the_nodes_shell_made_of_it(imported, command):
    (line,) = lines(imported(tasks=[docker(command)])).values()
    assert output_of(line, WORD="two words") == output_of(f"sh -c {shlex.quote(command)}", WORD="two words")


def test_hidden_defaults_and_container_settings(imported):
    tasks = [
        docker("-v in.mp4", labels=["a=b c"], additional_docker_run_options=["--cap-add SYS_PTRACE"], shm_size="1g"),
        docker(None, default_working_dir="container", id="task-00007"),
        docker("$X", entrypoint="/bin/tool", gpus="device=1", data_volumes=["tmp"], shared_data_volumes=["refs"]),
    ]
    volumes = {
        "data_volumes": {"tmp": {"host_path": "/tmp", "container_path": "/host", "bind_options": "ro"}},
        "shared_data_volumes": {
            "refs": {
                "volume_driver": "azureblob",
                **LINK,
                "azure_blob_container_name": "refs",
                "container_path": "/refs",
            }
        },
    }
    pool = {"vm_size": "Standard_NC24r", "inter_node_communication_enabled": True}
    result = imported(pool=pool, tasks=tasks, job={"shm_size": "256m"}, resources={"volumes": volumes})
    first, own, last = (result.tasks()[f"task-0000{n}"] for n in (8, 7, 9))
    options = [shlex.split(task["containerSettings"]["containerRunOptions"]) for task in (first, own, last)]
    assert result.pool.size.gpus >= 4 and result.pool.size.rdma
    assert options[0][:4] == ["--rm", "--cap-add=IPC_LOCK", "--ulimit=memlock=-1", "--shm-size=1g"]
    assert options[0][-4:] == ["--shm-size=1g", "--label=a=b c", "--cap-add", "SYS_PTRACE"]
    assert (first["commandLine"], first["userIdentity"]["autoUser"]["elevationLevel"]) == ("-v in.mp4", "admin")
    assert (own["commandLine"], own["containerSettings"]["workingDirectory"]) == ("", "containerImageDefault")
    assert options[2][-4:] == [
        "--shm-size=256m",
        "--volume=/tmp:/host:ro",
        "--volume=/opt/volumes/refs:/refs",
        "--entrypoint=/usr/bin/env",
    ]
    assert last["commandLine"] == "/bin/sh -c '/bin/tool $X'"
    assert last["environmentSettings"] == [{"name": "CUDA_VISIBLE_DEVICES", "value": "1"}]
    assert result.pool.start_task.commands[0].endswith('"$AZ_BATCH_NODE_MOUNTS_DIR/refs" "/opt/volumes/refs"')


def test_volumes_whose_names_come_out_alike_stay_apart(imported):
    blob = {"volume_driver": "azureblob", **LINK, "azure_blob_container_name": "refs", "container_path": "/refs"}
    entry = {"fs_spec": "host@tcp:/fs", "fs_vfstype": "lustre"}
    lustre = {"volume_driver": "custom_linux_mount", "fstab_entry": entry, "container_path": "/fast"}
    volumes = {"shared_data_volumes": {"my data": lustre, "my-data": blob}}
    result = imported(tasks=[docker("t", shared_data_volumes=["my data", "my-data"])], resources={"volumes": volumes})
    options = result.tasks()["task-00000"]["containerSettings"]["containerRunOptions"]
    assert "--volume=/opt/volumes/my-data:/fast --volume=/opt/volumes/my-data-2:/refs" in options
    assert list(result.pool.mounts) == ["my-data-2"]
    assert result.pool.start_task.commands[-1].endswith('_DIR/my-data-2" "/opt/volumes/my-data-2"')


def seeded(method, *arguments):
    generator = random.Random(7)
    return [(getattr(generator, method)(*arguments),) for _ in range(6)]


@pytest.mark.parametrize(
    ("factory", "command", "rows"),
    [
        ({"repeat": 3}, "same {{x}} {0}", None),
        (
            {
                "parametric_sweep": {
                    "product": [{"start": 0, "stop": 10, "step": 4}, {"start": 3, "stop": 0, "step": -2}]
                }
            },
            "go {1} {0} {{braces}}",
            itertools.product([0, 4, 8], [3, 1]),
        ),
        (
            {"parametric_sweep": {"product": [{"start": 8, "stop": 11, "step": 1}]}},
            "go {0:03d} {0}",
            [(8,), (9,), (10,)],
        ),
        (
            {"parametric_sweep": {"product_iterables": ["aa", ["x1", "y2"]]}},
            "go {} {}",
            itertools.product("aa", ["x1", "y2"]),
        ),
        (
            {"parametric_sweep": {"product_iterables": ["ab", *"cdefghijk", "yz"]}},
            "go {0} {10}",
            itertools.product("ab", *"cdefghijk", "yz"),
        ),
        ({"parametric_sweep": {"zip": [[1, 2, 3]]}}, "go {0:03} {0:03d}", [(1,), (2,), (3,)]),
        ({"parametric_sweep": {"zip": [["1", 2, 0.5, True]]}}, "go {0} {0:04}", [("1",), (2,), (0.5,), (True,)]),
        (
            {"parametric_sweep": {"product_iterables": [[0, 2], [0.5, 1]]}},
            "go {0:03} {1:.2f}",
            itertools.product([0, 2], [0.5, 1]),
        ),
        ({"parametric_sweep": {"product_iterables": [[1, True, 0.5]]}}, "go {0}", [(1,), (True,), (0.5,)]),
        (
            {"parametric_sweep": {"combinations": {"iterable": [1, 2, 3], "length": 2}}},
            "go {0:03} {1:02d}",
            itertools.combinations([1, 2, 3], 2),
        ),
        (
            {"parametric_sweep": {"permutations": {"iterable": [1, 2], "length": 2}}},
            "go {0:03} {1:02d}",
            itertools.permutations([1, 2], 2),
        ),
        ({"parametric_sweep": {"zip": ["abc", "01"]}}, "go {0}{1}", zip("abc", "01", strict=False)),
        (
            {"parametric_sweep": {"combinations": {"iterable": ["A", "012", "c"], "length": 2, "replacement": True}}},
            "go {0} {1}",
            itertools.combinations_with_replacement(["A", "012", "c"], 2),
        ),
        (
            {"parametric_sweep": {"permutations": {"iterable": list("abc"), "length": 2}}},
            "go {0} {1}",
            itertools.permutations("abc", 2),
        ),
        (
            {"random": {"seed": 7, "generate": 6, "integer": {"start": 0, "stop": 3, "step": 1}}},
            "go {0}",
            seeded("randrange", 0, 3, 1),
        ),
        (
            {"random": {"seed": 7, "generate": 6, "distribution": {"gauss": {"mu": 1, "sigma": 0.1}}}},
            "go {0} {0:.2f}",
            seeded("gauss", 1, 0.1),
        ),
    ],
)
def test_a_factory_gives_shipyards_commands_under_shipyards_ids(imported, factory, command, rows):
    commands = [command.format(*row) for row in rows] if rows else [command] * 3
    result = imported(tasks=[docker("first"), docker(command, task_factory=factory), docker("last")])
    got = {key: shlex.split(line) for key, line in lines(result).items()}
    got = {key: shlex.split(words[2]) if words[0] == "/bin/sh" else words for key, words in got.items()}
    assert got == {f"task-{n:05}": each.split() for n, each in enumerate(["first", *commands, "last"])}


def test_a_factorys_numbers_are_read_as_shipyard_reads_them(imported):
    factory = "{parametric_sweep: {zip: [[010, 089, 1.10, 1e3, 0x1f, 1_000, yes, 2020-01-02]]}}"
    task = f"{{docker_image: tools, command: 'go {{0}}', task_factory: {factory}}}"
    result = imported(jobs=f"job_specifications: [{{id: j, tasks: [{task}]}}]")
    values = [shlex.split(line)[-1].removeprefix("go ") for line in lines(result).values()]
    assert values == ["10", "89", "1.1", "1000.0", "31", "1000", "yes", "2020-01-02"]


def test_a_format_that_does_not_fit_a_factorys_value_is_named(imported):
    with pytest.raises(BatchyardError, match=r"command: \{0:03d\} cannot format a value"):
        imported(tasks=[docker("go {0:03d}", task_factory={"parametric_sweep": {"zip": [["1", "2"]]}})])


def test_a_numbered_task_does_not_replace_one_whose_id_was_changed_to_that_number(imported):
    result = imported(tasks=[docker("first", id="task 00000"), docker("second")])
    assert lines(result) == {"task-00000": "first", "task-00000-2": "second"}


def test_a_file_factory_takes_each_blob(imported):
    storage = {**LINK, "remote_path": "reads/in", "exclude": ["*.tmp"]}
    factory = {"file": {"azure_storage": storage, "task_filepath": "file_name"}}
    result = imported(tasks=[docker("go {file_name} {file_name_no_extension} {url}", task_factory=factory)])
    blobs = result.spec.jobs["j"].tasks["sweep"].sweep.blobs
    assert list(filter(blobs.takes, ["in/a.fa.gz", "in/b.tmp", "out/c"])) == ["in/a.fa.gz"]
    result.spec.jobs["j"] = with_blobs(result.spec.jobs["j"], {"sweep": ["in/a.fa.gz"]})
    (task,) = result.tasks().values()
    assert task["commandLine"] == "go a.fa.gz a https://labdata.blob.core.windows.net/reads/in/a.fa.gz"
    assert task["resourceFiles"][0]["filePath"] == "a.fa.gz" and result.spec.storage.existing.endswith("/labdata")


def test_dependencies_ranges_and_the_merge_task(imported):
    numbered = {"repeat": 2, "autogenerated_task_id": {"prefix": "", "zfill_width": 1}}
    tasks = [
        docker(id="1"),
        docker(id="2"),
        docker(id="plain", depends_on_range=[1, 2]),
        docker(task_factory=numbered),
        docker(id="after", depends_on=["plain", "gone"], depends_on_range=[3, 4]),
    ]
    exits = {"default": {"exit_options": {"dependency_action": "satisfy"}}}
    result = imported(tasks=tasks, job={"merge_task": docker(), "exit_conditions": exits})
    waits = {key: task.get("dependsOn") for key, task in result.tasks().items()}
    assert waits["plain"] == {"taskIdRanges": [{"start": 1, "end": 2}]}
    assert waits["after"] == {"taskIds": ["plain", "3", "4"]}
    assert sorted(waits["merge-task-00000"]["taskIds"]) == ["1", "2", "3", "4", "after", "plain"]
    assert result.outcome("depends_on")[0] == "unsupported"
    assert result.tasks()["1"]["exitConditions"]["default"] == {"dependencyAction": "satisfy"}


def test_input_data_ends_up_where_blobxfer_put_it(imported, tmp_path):
    data = [
        {**LINK, "remote_path": "reads/run/7", "blobxfer_extra_options": "--strip-components 2"},
        {**LINK, "remote_path": "reads/ref", "local_path": "$AZ_BATCH_NODE_SHARED_DIR/my refs"},
        {**LINK, "remote_path": "reads", "local_path": "$AZ_BATCH_TASK_WORKING_DIR/all", "include": ["x/y*"]},
    ]
    (task,) = imported(tasks=[docker("find . ../shared -type f", input_data={"azure_storage": data})]).tasks().values()
    for download in task["resourceFiles"]:
        (file := tmp_path / "wd" / download["filePath"] / download["blobPrefix"] / "f").parent.mkdir(parents=True)
        file.touch()
    found = output_of(task["commandLine"], tmp_path / "wd", AZ_BATCH_NODE_SHARED_DIR=str(tmp_path / "shared"))
    assert sorted(found.splitlines()) == ["../shared/my refs/ref/f", "./all/x/y/f", "./f"]


def test_output_data(imported):
    data = [
        {**LINK, "remote_path": "out/run", "include": ["*.png", "logs/a*"], "local_path": "$AZ_BATCH_TASK_WORKING_DIR"},
        {**LINK, "remote_path": "out", "local_path": "$AZ_BATCH_TASK_DIR/stderr.txt", "condition": "taskfailure"},
        {**LINK, "remote_path": "out/all"},
    ]
    (task,) = imported(tasks=[docker(output_data={"azure_storage": data})]).tasks().values()
    assert [
        (each["filePattern"], each["destination"]["container"]["path"], each["uploadOptions"]["uploadCondition"])
        for each in task["outputFiles"]
    ] == [
        ("**/*.png", "run", "tasksuccess"),
        ("logs/a*", "run/logs", "tasksuccess"),
        ("../stderr.txt", "stderr.txt", "taskfailure"),
        ("../**/*", "all", "tasksuccess"),
    ]


def test_a_launch_that_needs_the_first_nodes_shell_runs_there(imported, tmp_path):
    launch = {"runtime": "intelmpi", "executable_path": "$LAUNCH", "options": ["-v $N"], "processes_per_node": "echo 3"}
    spread = {"num_instances": "pool_current_dedicated", "pre_execution_command": "LAUNCH=echo; N=1", "mpi": launch}
    result = imported(
        pool={"vm_count": {"dedicated": 2, "low_priority": 5}}, tasks=[docker("solve", multi_instance=spread)]
    )
    (task,) = result.tasks().values()
    assert task["multiInstanceSettings"]["numberOfInstances"] == 2 and result.pool.inter_node
    assert output_of(task["commandLine"], AZ_BATCH_HOST_LIST="a,b") == "-v 1 -np 6 -hosts a,b -ppn 3 solve\n"


def test_a_recurrence_is_a_schedule_unless_its_tasks_need_a_job(imported):
    times = {"schedule": {"recurrence_interval": "1.00:00:00", "do_not_run_until": "2030-01-01T02:00:00+01:00"}}
    schedule = imported(tasks=[docker()], job={"recurrence": times}).spec.schedules["j"]
    assert (schedule.every.days, schedule.start.hour, schedule.task.image) == (1, 1, "tools:1")
    result = imported(tasks=[docker(task_factory={"repeat": 2})], job={"recurrence": times})
    assert list(result.spec.jobs) == ["j"] and result.outcome("recurrence_interval")[0] == "unsupported"


def test_singularity_jobs_get_an_apptainer_pool(imported):
    sif = {"singularity_image": "oras://lab.azurecr.io/sim:1", "command": "x", "singularity_execution": {"cmd": "run"}}
    jobs = {"job_specifications": [{"id": "a", "tasks": [docker()]}, {"id": "b", "tasks": [sif, docker()]}]}
    login = {"singularity_registry": {"lab.azurecr.io": {"username": "me", "password": "p4ssw0rd!"}}}
    result = imported(jobs=jobs, credentials=login)
    assert [job.pool for job in result.spec.jobs.values()] == ["work", "work-apptainer"]
    first, second = result.spec.jobs["b"].tasks.values()
    assert first.command == ("/.singularity.d/runscript", "x") and second.apptainer == "docker://tools:1"
    assert first.env["APPTAINER_DOCKER_PASSWORD"].secret == "lab-password"


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (docker("go ${HOME}", task_factory={"parametric_sweep": {"zip": ["ab"]}}), r"tasks\[0\].command: A \{field\}"),
        (
            docker(resource_files=[{"blob_source": "https://x.org/a", "file_path": "/etc/a"}]),
            "inside the working directory",
        ),
        (docker(depends_on_range=[1]), "the first and the last"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_its_line(imported, task, message):
    with pytest.raises(BatchyardError, match=rf"jobs\.yaml:\d+: .*{message}"):
        imported(tasks=[task])


def test_a_dependency_on_a_blobs_task_waits_for_its_sweep(imported):
    factory = {"file": {"azure_storage": {**LINK, "remote_path": "reads"}, "task_filepath": "file_name"}}
    tasks = [docker(task_factory=factory), docker(id="n", depends_on=["task-00000"]), docker()]
    assert imported(tasks=tasks).spec.jobs["j"].tasks["n"].depends_on == ("sweep",)


def test_a_factory_too_large_to_list_is_left_to_fill_in(imported):
    factory = {"parametric_sweep": {"permutations": {"iterable": list("abcdefghijkl"), "length": 12}}}
    result = imported(tasks=[docker("go {0}", task_factory=factory)])
    assert result.outcome("length")[0] == "unsupported" and any(
        "sweep's values" in gap.note for gap in result.report.gaps
    )


def test_remote_paths_with_a_slash_a_new_name_or_variables(imported):
    inputs = [
        {**LINK, "remote_path": "reads/run1/"},
        {**LINK, "remote_path": "reads/a/f.txt", "local_path": "g.txt", "blobxfer_extra_options": "--rename"},
    ]
    outputs = [{**LINK, "remote_path": "out/$AZ_BATCH_JOB_ID/$AZ_BATCH_TASK_ID", "local_path": "v1.2"}]
    (task,) = (
        imported(tasks=[docker(input_data={"azure_storage": inputs}, output_data={"azure_storage": outputs})])
        .tasks()
        .values()
    )
    assert (task["resourceFiles"][0]["blobPrefix"], task["resourceFiles"][1]["filePath"]) == ("run1/", "g.txt")
    assert [(each["filePattern"], each["destination"]["container"]["path"]) for each in task["outputFiles"]] == [
        ("v1.2", "j/task-00000/v1.2"),
        ("v1.2/**/*", "j/task-00000"),
    ]


def test_jobs_go_to_the_pool_whose_file_is_named_alike(imported):
    files = {
        "pool-gpu": {"pool_specification": {**POOL, "id": "gpu"}},
        "jobs-gpu": {"job_specifications": [{"id": "train", "tasks": [docker()]}]},
    }
    assert {name: job.pool for name, job in imported(tasks=[docker()], **files).spec.jobs.items()} == {
        "j": "work",
        "train": "gpu",
    }


def test_the_schedule_of_a_task_takes_no_jobs_id(imported):
    every_hour = {"schedule": {"recurrence_interval": "01:00:00"}}
    recurring = {"id": "a", "recurrence": every_hour, "tasks": [docker(id="x"), docker(id="y")]}
    spec = imported(jobs={"job_specifications": [{"id": "a-x", "tasks": [docker()]}, recurring]}).spec
    assert (list(spec.jobs), list(spec.schedules)) == (["a-x"], ["a-x-2", "a-y"])


@pytest.mark.parametrize("path", ["$AZ_BATCH_TASK_WORKING_DIR/../res/", "${AZ_BATCH_TASK_DIR}/res/", "../res/"])
def test_an_upload_from_beside_the_working_directory(imported, path):
    data = [{**LINK, "remote_path": "out", "local_path": path}]
    (task,) = imported(tasks=[docker(output_data={"azure_storage": data})]).tasks().values()
    assert [each["filePattern"] for each in task["outputFiles"]] == ["../res/**/*"]
