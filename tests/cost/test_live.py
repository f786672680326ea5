"""The arithmetic of live pools and of tasks' runs. The prices are written out, apart from the product's tables."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from batchyard.cost import built_in
from batchyard.cost.nodes import hardware_of
from batchyard.cost.running import pool_hourly
from batchyard.cost.usage import NodeKind, Runs, Window, hours_in, placement_of, usage_of
from batchyard.dataplane.jobs import hardware_marks
from batchyard.dataplane.jobs.hardware_marks import HARDWARE_KEY, hardware_mark, noted_hardware
from batchyard.dataplane.transport.service import ServiceError
from batchyard.plan.wire import pairs

PRICES = built_in.price_list("westeurope")
LINUX, LINUX_SPOT, WINDOWS = 0.136, 0.025133, 0.228
P4, P10, S4, E10 = (monthly / 730 for monthly in (5.8072, 21.68, 1.536, 9.6))
ON_WINDOWS = {"nodeAgentSKUId": "batch.node.windows amd64"}


def pool(size="STANDARD_D2DS_V5", dedicated=1, spot=0, slots=1, **machine):
    nodes = {"currentDedicatedNodes": dedicated, "currentLowPriorityNodes": spot}
    machine["imageReference"] = {"offer": "an-offer", "sku": "server"}
    return {"vmSize": size, "taskSlotsPerNode": slots, "virtualMachineConfiguration": machine, **nodes}


def at(hour):
    return datetime(2026, 1, 1, hour, tzinfo=UTC)


def task(state="completed", start=2, end=6, **fields):
    times = {"startTime": start, "endTime": end}
    info = {name: f"2026-01-01T{hour:02}:00:00.0000000Z" for name, hour in times.items() if hour}
    return {"id": "t", "state": state, "executionInfo": info, "nodeInfo": {"poolId": "cpu"}, **fields}


@pytest.mark.parametrize(
    ("body", "vms", "disks"),
    [
        (pool(dedicated=2, spot=3), 2 * LINUX + 3 * LINUX_SPOT, 5 * P4),
        (pool(**ON_WINDOWS), WINDOWS, P10),
        (pool(**ON_WINDOWS, licenseType="Windows_Server"), LINUX, P10),
        (pool(osDisk={"ephemeralOSDiskSettings": {"placement": "cachedisk"}}), LINUX, 0),
        (pool(osDisk={"diskSizeGB": 100, "managedDisk": {"storageAccountType": "StandardSSD_LRS"}}), LINUX, E10),
        (
            pool(dataDisks=[{"diskSizeGB": 8}, {"diskSizeGB": 99, "storageAccountType": "premium_lrs"}]),
            LINUX,
            P4 + S4 + P10,
        ),
        (pool(dataDisks=[{"diskSizeGB": 8, "managedDisk": {"storageAccountType": "ultrassd_lrs"}}]), LINUX, None),
        (pool("Mix"), None, P4),
        (pool("Mix", dedicated=0), 0, 0),
    ],
)
def test_a_pool_costs_its_vms_and_their_disks(body, vms, disks):
    hourly = pool_hourly(body, {}, PRICES)
    assert hourly == pytest.approx((vms, disks))
    assert (hourly.total is None) == (None in (vms, disks))


def test_an_evicted_node_is_free_and_a_deallocated_one_pays_for_its_disks():
    counts = {"dedicated": {"total": 2, "deallocated": 1}, "lowPriority": {"total": 3, "preempted": 2}}
    assert pool_hourly(pool(dedicated=2, spot=3), counts, PRICES) == pytest.approx((LINUX + LINUX_SPOT, 3 * P4))


@pytest.mark.parametrize(
    ("body", "since", "hours"),
    [
        (task(), None, 4),
        (task(), 5, 1),
        (task(), 7, None),
        (task("Running", end=None), 3, 7),
        (task("running", start=11, end=None), None, 0),
        (task("active", end=None), None, None),
        (task(nodeInfo={}), None, None),
        (task(start=None), None, None),
    ],
)
def test_the_window_cuts_a_run(body, since, hours):
    assert hours_in(Window(since and at(since), at(10)), body) == hours


@pytest.mark.parametrize(
    ("fields", "kind", "node_hours", "price"),
    [
        ({}, NodeKind(False), 1, LINUX),
        ({"requiredSlots": 3}, NodeKind(True), 3, LINUX_SPOT),
        ({}, NodeKind(True, is_guess=True), 1, LINUX_SPOT),
        ({"multiInstanceSettings": {"numberOfInstances": 5}}, NodeKind(False, is_guess=True), 20, LINUX),
    ],
)
def test_a_task_pays_for_its_share_of_its_nodes(fields, kind, node_hours, price):
    placement = placement_of(task(**fields), kind)
    usage = usage_of(Runs(tasks=1, hours=4), placement, hardware_of(pool(slots=4)), PRICES)
    assert (usage.node_hours, usage.cost) == pytest.approx((node_hours, node_hours * (price + P4)))
    assert usage.spot_node_hours == (node_hours if kind.is_spot else 0)
    assert usage.tasks_taken_as_dedicated == (kind == (False, True))
    assert usage.tasks_taken_as_spot == (kind == (True, True))


def test_a_gate_takes_time_but_is_no_task_and_earlier_runs_are_counted():
    runs = Runs()
    runs.add(task(id="batchyard-gate-1"), 1)
    runs.add(task(executionInfo={"retryCount": 2, "requeueCount": 1}), 2)
    assert runs == Runs(tasks=1, hours=3, earlier_runs=3)


def test_a_job_remembers_its_ten_latest_pools_and_a_spoilt_note_is_none():
    hardware = hardware_of(pool(**ON_WINDOWS))
    job = {}
    for number in (*range(12), 5):
        job = {"metadata": pairs(hardware_mark({f"p{number}": hardware}, job))}
    assert list(noted_hardware(job).items()) == [(f"p{n}", hardware) for n in (2, 3, 4, 6, 7, 8, 9, 10, 11, 5)]
    assert noted_hardware({"metadata": pairs({HARDWARE_KEY: '{"p": 3'})}) == {}


@pytest.mark.parametrize(
    ("image", "gib"),
    [({"offer": "windowsserver", "sku": "2022-datacenter-smalldisk"}, 30), ({"virtualMachineImageId": "/x"}, None)],
)
def test_the_system_disk_of_a_live_pool_follows_its_image(image, gib):
    machine = {"nodeAgentSKUId": "batch.node.windows amd64", "imageReference": image}
    hardware = hardware_of({"vmSize": "standard_d2ds_v5", "virtualMachineConfiguration": machine})
    assert [disk.gib for disk in hardware.disks] == [gib]
    assert (hardware.hourly(PRICES, spot=False) is None) == (gib is None)


def test_a_note_that_cannot_be_written_in_time_is_warned_of(monkeypatch):
    monkeypatch.setattr(hardware_marks, "_WRITE_TIMEOUT", timedelta(0))
    before = hardware_of(pool())
    job = {"id": "film", "state": "active", "eTag": "1", "metadata": pairs(hardware_mark({"cpu": before}))}
    batch = mock.Mock()
    batch.list.return_value = [job]
    batch.find.side_effect = lambda resource, _: job if resource == "/jobs/film" else pool("STANDARD_D4DS_V5")
    batch.send.side_effect = ServiceError("PATCH", 412, {"code": "ConditionNotMet"})
    hardware_marks.note_size_change(batch, "cpu", before, at(1))
    batch.progress.assert_called_once()
    assert batch.progress.call_args.args[0].startswith("warning: job film:")
