"""What Microsoft's page on container workloads forbids, wherever a container can be given."""

import pytest

from batchyard.checks import check_config, check_jobs
from tests.harness import ROOT, SIZE

POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}, "containers": {}}
WINDOWS = {**POOL, "image": "windows-containers-2019"}


def container(*options, **keys):
    return {"image": "tools:1", "command": "id", "containerOptions": list(options), **keys}


def findings_of(pool=POOL, **sections):
    findings = check_config({"pools": {"p": pool}, **sections}, ["s"], ROOT)[1]
    return [(finding.rule, finding.path, finding.severity) for finding in findings]


def job(**keys):
    return {"j": {"pool": "p", **keys}}


@pytest.mark.parametrize(
    ("options", "severity"),
    [
        (["--gpus", "all"], "error"),
        (["--gpus=all"], "error"),
        (["--gpus all"], "error"),
        (["\N{EN DASH}gpus", "all"], "error"),
        (["--shm-size=1g", "--gpus", '"device=0,1"'], "error"),
        (["--gpus"], "error"),
        (["--runtime=nvidia"], "warning"),
        (["-d"], "warning"),
        (["-dit"], "warning"),
        (["-itd"], "warning"),
        (["-dp", "80:80"], "warning"),
        (["-it", "-udev", "-wdata"], None),
        (["--entrypoint="], "warning"),
        (["--entrypoint", ""], "warning"),
        (["--entrypoint=/usr/bin/env"], None),
        (["--entrypoint", "/bin/sh"], None),
        (["--env=FLAGS=--gpus", "--label", "gpus", "--cpus=2", "--rm"], None),
    ],
)
def test_an_option_is_found_however_it_is_written(options, severity):
    expected = [("container-option", "jobs.j.tasks.a.containerOptions", severity)] if severity else []
    assert findings_of(jobs=job(tasks={"a": container(*options)})) == expected


def test_it_is_found_in_every_place_that_takes_options():
    bad = container("--gpus=all")
    start_task = {
        "commandLine": "id",
        "containerSettings": {"imageName": "a", "containerRunOptions": "--rm --gpus all"},
    }
    findings = findings_of(
        {**POOL, "overrides": {"startTask": start_task}},
        jobs=job(prepare=bad, release=bad, tasks={"a": bad}),
        schedules={"s": {"pool": "p", "every": "24h", "prepare": bad, "task": bad}},
    )
    assert {(rule, severity) for rule, _, severity in findings} == {("container-option", "error")}
    assert sorted(path.removesuffix(".containerOptions") for _, path, _ in findings) == [
        "jobs.j.prepare",
        "jobs.j.release",
        "jobs.j.tasks.a",
        "pools.p.overrides.startTask.containerSettings.containerRunOptions",
        "schedules.s.prepare",
        "schedules.s.task",
    ]


def test_it_is_found_in_a_job_that_is_submitted():
    spec, _ = check_config({"pools": {"p": POOL}, "jobs": job(tasks={"a": container("--gpus=all")})}, [], ROOT)
    assert [finding.rule for finding in check_jobs(spec)] == ["container-option"]


def test_it_is_found_once_among_a_sweeps_values():
    task = container("{{option}}", sweep={"product": {"option": ["--cpus=1", "--gpus=1", "--gpus=2"]}})
    assert findings_of(jobs=job(tasks={"a": task})) == [
        ("container-option", "jobs.j.tasks.a.containerOptions", "error")
    ]
    task = container("--entrypoint={{program}}", sweep={"product": {"program": ["a", "b"]}})
    assert findings_of(jobs=job(tasks={"a": task})) == []


def test_apptainers_options_are_not_dockers():
    pool = {"vmSize": SIZE, "nodes": {"dedicated": 1}, "apptainer": True}
    task = {"apptainer": "docker://tools:1", "command": "id", "containerOptions": ["-d"]}
    assert findings_of(pool, jobs=job(tasks={"a": task})) == []


def test_windows_containers_get_no_infiniband():
    assert findings_of({**WINDOWS, "vmSize": "Standard_HB120rs_v3", "interNode": True}) == [
        ("container-machine", "pools.p.interNode", "warning")
    ]
    assert findings_of({**POOL, "vmSize": "Standard_HB120rs_v3", "interNode": True}) == []


def test_an_rdma_image_needs_a_size_with_infiniband():
    image = {"publisher": "microsoft-azure-batch", "offer": "ubuntu-server-container-rdma", "sku": "20-04-lts"}
    warning = ("container-machine", "pools.p.image", "warning")
    assert warning in findings_of({**POOL, "image": image})
    assert warning not in findings_of({**POOL, "image": image, "vmSize": "Standard_HB120rs_v3"})


def test_an_override_must_leave_the_container_type():
    def with_configuration(**keys):
        machine = {"virtualMachineConfiguration": {"containerConfiguration": keys}}
        return [rule for rule, _, _ in findings_of({**POOL, "overrides": {"deploymentConfiguration": machine}})]

    assert "container-mismatch" in with_configuration(type=None)
    assert with_configuration(containerImageNames=["a"]) == []


def test_an_entrypoint_is_switched_off_only_in_a_linux_docker_image():
    def errors(task, pool=POOL):
        return [path for _, path, _ in findings_of(pool, jobs=job(tasks={"a": {"imageEntrypoint": False, **task}}))]

    key = "jobs.j.tasks.a.imageEntrypoint"
    assert errors(container()) == []
    assert errors(container(), WINDOWS) == [key]
    assert errors(container("--entrypoint=/bin/tool")) == [key]
    assert errors({"apptainer": "docker://tools", "command": "id"}) == [key]
    assert errors({"image": "tools:1"}) == ["jobs.j.tasks.a.command"]
    probed = {**WINDOWS, "readiness": {"probe": {"command": "ver", "imageEntrypoint": False}}}
    assert findings_of(probed) == [("container-option", "pools.p.readiness.probe.imageEntrypoint", "error")]


def test_a_probes_image_from_a_registry_without_a_sign_in_is_warned_of():
    probe = {"image": "myreg.azurecr.io/x:1"}
    pool = {**POOL, "readiness": {"probe": probe}}
    registries = {"own": {"server": "myreg.azurecr.io", "username": "me", "password": {"secret": "s"}}}
    warning = ("registry-not-on-pool", "pools.p.readiness.probe.image", "warning")
    assert findings_of(pool) == [warning]
    assert findings_of(pool, registries=registries) == [warning]
    assert findings_of({**pool, "containers": {"registries": ["own"]}}, registries=registries) == []
    assert findings_of({**POOL, "readiness": {"probe": {**probe, "enabled": False}}}) == []
