"""`batchyard doctor`, before and after a deploy, on subscriptions that refuse."""

import json
import os
import socket
from unittest import mock

import pytest
from typer.testing import CliRunner

from batchyard.cli import app
from batchyard.sandbox import transcript
from tests.e2e.test_first_deploy import NEW_ACCOUNT, pools, slurm_sections
from tests.harness import Cloud
from tests.warm import server as warm

UBUNTU = "canonical:ubuntu-24_04-lts:server"
SIZE = "Standard_D2ds_v4"


def problems(project, status="error"):
    """The fixes of the checks that have that status, from a run that is shown to have changed nothing."""
    requests = project.sandbox.directory / transcript.FILE

    def everything():
        return [project.resources(), project.state(), project.journal("arm"), project.sandbox.stack_file.read_text()]

    before = everything()
    earlier = len(requests.read_text().splitlines())
    # The warm Python takes no `-c`, by which doctor asks for versions.
    environment = {**project.environment(), warm.VARIABLE: ""}
    with mock.patch.dict(os.environ, environment, clear=True), pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.directory)
        result = CliRunner().invoke(app, ["doctor", "--json"], catch_exceptions=False)
    assert {json.loads(line)["method"] for line in requests.read_text().splitlines()[earlier:]} == {"GET"}
    assert everything() == before

    report = json.loads(result.stdout)
    has_error = any(each["status"] == "error" for each in report["checks"])
    assert (report["ok"], result.exit_code) == (not has_error, int(has_error))
    assert all(each["fix"] for each in report["checks"] if each["status"] in ("error", "warning"))
    return {each["check"]: each["fix"] for each in report["checks"] if each["status"] == status}


def test_each_fault_of_a_subscription_is_found_before_the_first_deploy(project):
    project.configure(pools=pools(SIZE))
    assert problems(project) == {}
    for faults, check, advice in [
        ({"roles": "Contributor"}, "roles", "Role Based Access Control Administrator"),
        ({"roles": []}, "roles", "resourceGroup.existing"),
        ({"refusedRegions": "westeurope"}, "region", "swedencentral"),
        ({"allowedRegions": "italynorth"}, "region", "Choose one of them"),
        ({"batchAccounts": 0}, "account", "Quotas"),
        ({"missingSizes": SIZE}, "sizes", "Standard_D2d_v4"),
        ({"missingImages": UBUNTU}, "images", "az vm image list"),
    ]:
        project.faults(subscription=faults)
        found = problems(project)
        assert list(found) == [check] and advice in found[check], faults

    project.faults(subscription={"refusedRegions": "westeurope", "hiddenPolicies": True})
    assert "swedencentral" in problems(project, "warning")["region"]
    project.faults(subscription={"unregisteredProviders": "Microsoft.Batch"})
    assert "az provider register --namespace Microsoft.Batch" in problems(project, "warning")["providers"]
    project.faults(subscription={"unregisteredProviders": "Microsoft.Batch", "roles": "Reader"})
    assert list(problems(project)) == ["roles", "providers"]

    text = project.batchyard("doctor", status=1).stdout
    assert "\nerror    providers  Microsoft.Batch is not registered" in text and "Fix: Ask a contributor" in text


def test_an_owner_of_one_group_passes_with_unknowns_and_can_deploy(project):
    cloud = Cloud(project)
    cloud.create("resources:ResourceGroup", location="westeurope")
    project.configure(resourceGroup={"existing": cloud.name}, pools=pools(SIZE))
    project.faults(execute=False, subscription={"roles": [], "groupRoles": {cloud.name: "Owner"}})
    assert problems(project) == {}
    assert "Reader on the subscription" in problems(project, "unknown")["sizes"]
    project.up()
    assert {"roles", "account", "images", "cores"} <= set(problems(project, "ok"))


def test_it_explains_a_first_deploy_without_quota_and_finds_nothing_in_a_healthy_stack(project):
    project.configure(**slurm_sections())
    project.faults(familyCores=NEW_ACCOUNT, execute=False, subscription={"computeCores": {"cores": 1}})
    assert list(problems(project)) == ["slurm"]
    project.up(fails=True)
    assert list(problems(project)) == ["cores", "slurm"]

    project.faults(execute=False)
    project.up()
    # The stack's own account and VMs fill these quotas, and need no more of them.
    full = {"batchAccounts": 1, "computeCores": {"cores": 1}}
    project.faults(execute=False, subscription=full)
    with mock.patch("batchyard.client.doctor.tools.pulumi_version", return_value="3.131.0"):
        assert [problems(project, status) for status in ("error", "warning", "unknown")] == [{}, {}, {}]

    project.faults(execute=False, subscription={"missingImages": UBUNTU})
    assert "batchyard images" in problems(project)["images"]


@pytest.mark.parametrize("subscription", [None, "7c1e52d4-93ab-4f06-b8d7-2a60c4e9f315"])
def test_without_a_sign_in_it_says_so_and_opens_no_connection(tmp_path, monkeypatch, subscription):
    assert CliRunner().invoke(app, ["new", str(tmp_path / "project")]).exit_code == 0
    az = tmp_path / "az"
    az.write_text(
        """#!/bin/sh
[ "$1" = version ] && exec echo '{"azure-cli": "2.70.0"}'
echo "Please run 'az login' to setup account." >&2
exit 1
"""
    )
    az.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PULUMI_BACKEND_URL", tmp_path.as_uri())
    if subscription:
        monkeypatch.setenv("ARM_SUBSCRIPTION_ID", subscription)
    monkeypatch.chdir(tmp_path / "project")
    network = mock.Mock(side_effect=AssertionError("It used the network."))
    monkeypatch.setattr(socket.socket, "connect", network)
    monkeypatch.setattr(socket, "getaddrinfo", network)

    result = CliRunner().invoke(app, ["doctor", "--json"], catch_exceptions=False)
    checks = json.loads(result.stdout)["checks"]
    (error,) = (each for each in checks if each["status"] == "error")
    assert (result.exit_code, error["check"]) == (1, "sign-in") and "az login" in error["fix"]
    assert (checks[-1]["check"], checks[-1]["status"]) == ("azure", "unknown")
    network.assert_not_called()
