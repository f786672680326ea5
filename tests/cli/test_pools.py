"""The commands `batchyard status` and `batchyard images`, and those under `batchyard pool` and `batchyard node`."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import yaml

from batchyard.cli.output.columns import image_line
from batchyard.dataplane.views import image_views, quota_views
from tests.harness import HOLD, SIZE, eventually, shared, spec_of

NAMED = [{"name": "batchyard.pool", "value": "cpu"}]
FAILING = {"commandLine": "sh -c 'echo out; echo broken >&2; exit 3'"}


def test_status_shows_nodes_errors_autoscale_and_failures(run, cloud):
    cloud.pool("cpu-1234", metadata=NAMED)
    cloud.pool("bad", startTask=FAILING)
    formula = {"formula": "$TargetDedicatedNodes = 0;", "evaluationInterval": "PT5M"}
    cloud.pool("auto", scaleSettings={"autoScale": formula})
    cloud.outside_job("j", "cpu-1234", good="true", bad="sh -c 'exit 7'")
    run("job", "wait", "j", status=1)
    run("pool", "wait", "bad", status=1)
    eventually(lambda: cloud.batch.get("/jobs/j/taskcounts")["taskCounts"]["completed"] == 2)

    status = run("status", "--json").json
    auto, bad, cpu = status["pools"]
    assert (cpu["name"], cpu["id"], cpu["nodes"], cpu["targetDedicated"]) == ("cpu", "cpu-1234", {"idle": 1}, 1)
    assert "FailureExitCode" in bad["errors"][0] and "$TargetDedicatedNodes=0" in auto["lastAutoscaleRun"]["results"]
    assert [(task["id"], task["exitCode"]) for task in status["jobs"][0]["failures"]] == [("bad", 7)]
    assert status["quota"][0] == {"name": "dedicated cores", "used": 4, "limit": None, "free": None}

    plain = run("status")
    assert ["job", "j", "active", "cpu", "1/2 succeeded, 1 failed"] in plain.rows and "\x1b" not in plain.out
    screen = run.on_terminal("status")
    assert "\x1b[" in screen and "████" in screen and "job j: failed: bad (exit 7)" in screen
    assert [row[:3] for row in run("pool", "list").rows][-1] == ["cpu", SIZE, "cpu-1234"]


def test_a_formula_that_keeps_failing_shows_in_job_wait_and_status(run, cloud):
    cloud.project.faults(autoscaleSpeed=600)
    formula = "$TargetDedicatedNodes = max($PendingTasks.GetSample(3 * TimeInterval_Minute))"
    cloud.pool(scaleSettings={"autoScale": {"formula": formula, "evaluationInterval": "PT5M"}})
    cloud.outside_job("j", "cpu", a="true")
    cause = "InsufficientSampleData: Line 1, Col 52: Insufficient data from data set: $PendingTasks wanted 70%"
    assert f"has no nodes, and the autoscale formula keeps failing. {cause}" in run("job", "wait", "j", status=1).err
    assert ["error", f"pool cpu: its formula fails: {cause}, received 33%"] in run("status").rows
    assert "33%" in run.on_terminal("status", width=80)


def test_watching_shows_a_change_and_ends_cleanly_on_ctrl_c(run, cloud):
    with run.start("status", "--watch", "--json", "--interval", "1s") as watch:
        assert json.loads(watch.stdout.readline())["pools"] == []
        cloud.pool(dedicated=0)
        eventually(lambda: json.loads(watch.stdout.readline())["pools"])
        watch.send_signal(signal.SIGINT)
        assert b"Traceback" not in watch.communicate(timeout=30)[1]
    assert watch.returncode == 130


def test_quota_is_counted_by_family_where_azure_enforces_that():
    families = [{"name": "standardDDSv5Family", "coreQuota": 10}]
    quotas = {"dedicatedCoreQuota": 100, "lowPriorityCoreQuota": 6, "poolQuota": 3}
    quotas |= {"dedicatedCoreQuotaPerVMFamily": families, "dedicatedCoreQuotaPerVMFamilyEnforced": True}
    pools = [{"vmSize": SIZE, "dedicated": 3, "spot": 1}, {"vmSize": "Standard_E16ds_v5", "dedicated": 1, "spot": 0}]
    free = {row["name"]: row["free"] for row in quota_views(quotas, pools, 0)}
    assert [free[name] for name in ("dedicated cores", "Spot cores", "standardDDSv5Family", "pools")] == [78, 4, 4, 1]


def test_images_are_filtered_and_can_be_pasted(run):
    lines = run("images", "ubuntu", "HPC").out.splitlines()
    assert lines[0] == "image: ubuntu-hpc-24.04  # end of life: not announced, containers"
    assert all("hpc" in line for line in lines)
    assert len(run("images", "--all", "--json").json) > len(run("images", "--json").json)


def test_the_real_image_list_comes_newest_first_as_valid_config():
    recorded = json.loads(shared("azure/supported-images-2025-01-16.json").read_text())
    views = image_views(recorded["value"] if isinstance(recorded, dict) else recorded)
    agents = [view["nodeAgent"] for view in views]
    assert agents.index("batch.node.ubuntu 22.04") < agents.index("batch.node.ubuntu 20.04")
    for view in views:
        config = yaml.safe_load(image_line(view))
        size = "Standard_D2ps_v5" if "arm64" in view["sku"] + view["offer"] else "Standard_D2s_v3"
        # The list is an old one, and from an account that is offered every image.
        checks = {"ignore": ["image-end-of-life", "image-not-offered"]}
        spec = spec_of(pools={"p": {"vmSize": size, **config}}, checks=checks)
        assert spec.pools["p"].chosen_image.sku == view["sku"]


def test_resize_wait_reboot_and_remove(run, cloud):
    cloud.pool("cpu-1234", metadata=NAMED, startTask={"commandLine": "sh -c 'echo up >> ../../shared/boots'"})
    assert "The next `pulumi up` may undo this" in run("pool", "resize", "cpu", "--dedicated", 3, "--wait").err
    assert "set pools.cpu.nodes" in run("pool", "resize", "cpu-1234", "--dedicated", 3, "--wait").err
    nodes = run("pool", "nodes", "cpu", "--json").json
    assert [(node["index"], node["state"]) for node in nodes] == [(0, "idle"), (1, "idle"), (2, "idle")]

    assert "Pass --yes" in run("node", "reboot", "cpu", 1, status=2).err
    run("node", "reboot", "cpu", 1, "--yes", "--wait")
    boots = [run("node", "logs", "cpu", index, "--file", "shared/boots").out for index in (0, 1)]
    assert boots == ["up\n", "up\nup\n"]

    run("node", "remove", "cpu", nodes[0]["id"][:14], "--yes", "--wait")
    assert [row[1] for row in run("pool", "nodes", "cpu").rows] == [node["id"] for node in nodes[1:]]
    assert "cpu has no node 2. Give an index from 0 to 1" in run("node", "remove", "cpu", 2, "-y", status=1).err


def test_shrinking_asks_first_and_lets_running_tasks_finish(run, cloud):
    cloud.pool()
    cloud.outside_job("j", "cpu", a=f"sh -c '{HOLD}'")
    eventually(lambda: cloud.task("j", "a")["state"] == "running")
    run("pool", "resize", "cpu", "--dedicated", 0, status=2)
    assert "Nothing was done" in run.on_terminal("pool", "resize", "cpu", "--dedicated", "0", typed="n\n", status=1)
    assert cloud.batch.get("/pools/cpu")["targetDedicatedNodes"] == 1
    run.on_terminal("pool", "resize", "cpu", "--dedicated", "0", typed="y\n")
    assert (cloud.batch.get("/pools/cpu")["targetDedicatedNodes"], cloud.task("j", "a")["state"]) == (0, "running")
    cloud.release_tasks()
    run("job", "wait", "j")


def test_a_formula_is_switched_off_only_on_request(run, cloud):
    cloud.pool(scaleSettings={"autoScale": {"formula": "$TargetDedicatedNodes = 0;", "evaluationInterval": "PT5M"}})
    assert "--stop-autoscale" in run("pool", "resize", "cpu", "--spot", 1, status=1).err
    run("pool", "resize", "cpu", "--spot", 1, "--stop-autoscale", "--wait")
    assert run("pool", "nodes", "cpu").rows[0][4] == "spot"


def test_a_formula_is_paused_while_a_node_is_removed(run, cloud):
    formula = "$TargetDedicatedNodes = 2;"
    cloud.pool(scaleSettings={"autoScale": {"formula": formula, "evaluationInterval": "PT1H"}})
    leaving, staying = cloud.idle_nodes(2)
    run("node", "remove", "cpu", leaving, "--yes")
    pool = cloud.batch.get("/pools/cpu")
    nodes = cloud.idle_nodes(2)
    assert (pool["autoScaleFormula"], pool["autoScaleEvaluationInterval"]) == (formula, "PT1H")
    assert pool["enableAutoScale"] and staying in nodes and leaving not in nodes


def test_a_broken_node_is_explained_and_left_alone_and_its_files_can_be_read(run, cloud):
    cloud.pool(startTask=FAILING)
    assert re.search(r"(?s)starttaskfailed with exit code 3.*\| broken", run("pool", "wait", "cpu", status=1).err)
    assert cloud.journal("reboot") == []
    logs = run("node", "logs", "cpu")
    assert logs.out == "out\n" and logs.err.endswith("broken\n")
    assert "startup/" in [row[0] for row in run("node", "files", "cpu", 0).rows]
    assert [file["name"] for file in run("node", "files", "cpu", 0, "*/*err*", "--json").json] == ["startup/stderr.txt"]
    run("node", "download", "cpu", 0, "startup", "--to", "got")
    assert Path("got/startup/stderr.txt").read_text() == "broken\n"


def test_a_wait_has_a_deadline(run, cloud):
    cloud.project.faults(bootSeconds=60)
    cloud.pool()
    assert "not ready within 1s" in run("pool", "wait", "cpu", "--timeout", "1s", status=1).err


def test_mistakes_get_one_message(run, cloud, monkeypatch):
    cloud.pool("cpu-1", dedicated=0, metadata=NAMED)
    assert run("pool", "nodes", "cpuu", status=1).err == "error: There is no pool cpuu. Did you mean cpu?\n"
    cloud.pool("cpu-2", dedicated=0, metadata=NAMED)
    assert "Give one of their ids: cpu-1, cpu-2" in run("pool", "nodes", "cpu", status=1).err
    assert "with a unit" in run("pool", "wait", "cpu", "--timeout", 5, status=2).err
    assert "Write it like https://" in run("status", "--account-url", "http://plain", status=2).err
    monkeypatch.setenv("ARM_CLIENT_ID", "00000000-0000-0000-0000-000000000009")
    assert "needs the role" in run("pool", "list", status=1).err
    monkeypatch.delenv("BATCHYARD_ACCOUNT_URL")
    assert "or pass --stack, or --account-url" in run("status", status=1).err


def test_help_loads_nothing_heavy():
    script = "import sys, batchyard.cli as c\ntry: c.app(['--help'])\nexcept SystemExit: print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded and not {"azure", "pulumi", "pydantic", "rich", "yaml"} & set(loaded)
