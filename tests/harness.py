"""Projects and accounts for tests to work in."""

import base64
import contextlib
import functools
import json
import os
import pickletools
import re
import shutil
import subprocess
import sys
import textwrap
import time
import uuid
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest
import yaml
from azure.batch import BatchClient
from azure.core.rest import HttpRequest
from azure.identity import ClientSecretCredential

from batchyard.checks import check_config
from batchyard.dataplane.jobs.task_secrets import new_ssh_key
from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.transport.management import resource_manager
from batchyard.dataplane.transport.sign_in import SignIn, connect, signed_pipeline
from batchyard.plan.access.roles import Role
from batchyard.plan.clouds import PUBLIC
from batchyard.sandbox import tools
from batchyard.sandbox.faults import Faults
from batchyard.sandbox.interpreter import lend_interpreter
from batchyard.sandbox.project import Sandbox
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL, SUBSCRIPTION_ID
from tests.warm import server as warm

ROOT = Path(__file__).parent.parent
BATCHYARD = str(Path(sys.executable).with_name("batchyard"))
ELSEWHERE = "/subscriptions/7c1e52d4-93ab-4f06-b8d7-2a60c4e9f315/resourceGroups/shared/providers"
SIZE = "Standard_D2ds_v5"
VAULT = "https://outside.vault.azure.net/secrets"
"""Served by the sandbox, through its proxy."""
SSH = {"backendPort": 22, "frontendPorts": "15000-15099", "allowFrom": "203.0.113.0/24"}


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        fail_or_skip(f"the reference data ../shared/{name} is absent")
    return path


def spec_of(root=ROOT, secrets=(), **sections):
    spec, findings = check_config(sections, secrets, root)
    assert [finding for finding in findings if finding.severity == "error"] == []
    return spec


def code_blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def fail_or_skip(reason):
    """In CI, a test that cannot run fails."""
    if os.environ.get("BATCHYARD_TESTS_NEED_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason)


def assert_golden(name, value):
    """These values are in users' state. UPDATE_GOLDEN=1 rewrites the file, which is right only for additions."""
    file = ROOT / "tests/golden" / f"{name}.json"
    text = json.dumps(value, indent=1, sort_keys=True, default=str) + "\n"
    if os.environ.get("UPDATE_GOLDEN"):
        file.write_text(text)
    assert text == file.read_text()


def shape_of(state):
    """What later releases must keep: URNs, and the dynamic resources' properties and pickled providers."""
    shape = {}
    for resource in state:
        inputs = resource.get("inputs", {})
        shape[resource["urn"]] = sorted(inputs)
        if "__provider" in inputs:
            pickled = pickletools.genops(base64.b64decode(inputs["__provider"]))
            shape[resource["urn"]] = {
                "provider": [text for _, text, _ in pickled if isinstance(text, str)],
                "outputs": sorted(resource["outputs"]),
            }
    return shape


@functools.cache
def installed_packages():
    return subprocess.run(
        [sys.executable, "-m", "pip", "list", "-v", "--format", "json"], capture_output=True, text=True, check=True
    ).stdout


class Driver:
    """Runs pulumi and batchyard in `directory`, with `environment`."""

    patience_seconds = 300
    python = sys.executable

    def start(self, *arguments, principal=None, env=None, **options):
        if "--expect-no-changes" in arguments:
            # Forks of one server share a hash seed, which would hide a diff that comes from the order of a set.
            env = {warm.VARIABLE: os.environ.get(warm.SECOND_VARIABLE, ""), **(env or {})}
        return subprocess.Popen(
            ["pulumi", "--non-interactive", *arguments],
            cwd=self.directory,
            env={**self.environment(principal), **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def pulumi(self, *arguments, fails=False, **options):
        return finish(self.start(*arguments, **options), fails=fails, seconds=self.patience_seconds)

    def up(self, *arguments, **options):
        return self.pulumi(*UP, *arguments, **options)

    def destroy(self, **options):
        return self.pulumi("destroy", "--yes", "--skip-preview", **options)

    def batchyard(self, *arguments, status=0, principal=None):
        env = self.environment(principal)
        result = subprocess.run(
            [self.python, BATCHYARD, *arguments],
            cwd=self.directory,
            env=env,
            capture_output=True,
            text=True,
            timeout=self.patience_seconds,
        )
        assert result.returncode == status and "Traceback" not in result.stderr, result
        return result


class Project(Driver):
    def __init__(self, directory, bubblewrap=None):
        self.directory, self._bubblewrap = directory, bubblewrap
        directory.mkdir()
        for name in ("Pulumi.yaml", "__main__.py"):
            shutil.copy(ROOT / name, directory)
        self.sandbox = Sandbox(directory)

    def _lend_warm_python(self):
        """Pulumi also runs `pip list` before every program, which takes half a second and always says the same."""
        lend_interpreter(self.directory)
        (python := self.directory / ".venv/bin/python").unlink()
        python.with_name("packages.json").write_text(installed_packages())
        for_pip = '[ "$2 $3" = "pip list" ] && exec cat "${0%/*}/packages.json"\n'
        python.write_text(f"#!/bin/sh\n{for_pip}{warm.launcher()}")
        python.chmod(0o755)
        return str(python)

    def __enter__(self):
        bubblewrap = self._bubblewrap or tools.ensure_bubblewrap(lambda _: None)
        self.python = self._lend_warm_python()
        with mock.patch.object(sys, "executable", self.python):
            self.sandbox.start(bubblewrap)
        return self

    def __exit__(self, *_):
        log = (self.sandbox.directory / "server.log").read_text() if self.sandbox.directory.exists() else ""
        self.sandbox.stop()
        assert "Traceback" not in log, log

    def environment(self, principal=None):
        # Pulumi starts this Python for a project that names no virtualenv, as those of `another` do not.
        return {**self.sandbox.environment(principal), "PULUMI_PYTHON_CMD": self.python}

    def configure(self, **sections):
        config = {"azure-native:location": "westeurope", **{f"batchyard:{k}": v for k, v in sections.items()}}
        source = self.directory / "Pulumi.dev.yaml"
        source.write_text(yaml.safe_dump({"config": config}))
        self.sandbox.configure(source)

    def another(self, name, program):
        """A further Pulumi project in the same sandbox, with the stack `main`. Returns its folder."""
        (folder := self.directory / name).mkdir()
        (folder / "Pulumi.yaml").write_text(f"name: {name}\nruntime: python\n")
        (folder / "__main__.py").write_text(textwrap.dedent(program))
        self.pulumi("-C", name, "stack", "init", "main")
        return folder

    def set_secret(self, key, value):
        self.sandbox.pulumi("config", "set", "--secret", "--path", key, stdin=value)

    def faults(self, **faults):
        self.sandbox.set_faults(Faults.model_validate(faults))

    def refresh(self, *arguments):
        return self.pulumi("refresh", "--yes", "--skip-preview", "--parallel", "32", *arguments)

    def assert_settled(self):
        self.refresh()
        self.pulumi("preview", "--expect-no-changes", "--diff", "--parallel", "32")

    def outputs(self):
        return next((each.get("outputs", {}) for each in self.state() if each["type"] == "pulumi:pulumi:Stack"), {})

    def state(self):
        """From the backend's file, which spares a start of the CLI."""
        file = self.sandbox.directory / "state/.pulumi/stacks/batchyard/sandbox.json"
        checkpoint = json.loads(file.read_bytes())["checkpoint"]
        # `pulumi stack import` writes the key with a capital.
        return (checkpoint.get("latest") or checkpoint.get("Latest") or {}).get("resources") or []

    def resources(self, token=None):
        return [found for found in self.sandbox.server.call("resources") if token in (None, found["type"])]

    def journal(self, kind):
        lines = (self.sandbox.directory / "journal.jsonl").read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry["kind"] == kind]

    def task_runs(self):
        return sorted(entry["task"] for entry in self.journal("task") if entry["task"] != "probe")

    def pool_ids(self):
        return sorted(pool["inputs"]["poolName"] for pool in self.resources("batch:Pool"))

    def account_url(self):
        (account,) = self.resources("batch:BatchAccount")
        return f"https://{self.sandbox.server.address}/batch/{account['inputs']['accountName']}"

    def sdk_client(self, url=None, principal=None):
        """As anyone's script would make it."""
        env = self.sandbox.environment(principal)
        credential = ClientSecretCredential(
            *(env[f"AZURE_{name}"] for name in ("TENANT_ID", "CLIENT_ID", "CLIENT_SECRET")),
            authority=env["AZURE_AUTHORITY_HOST"],
            disable_instance_discovery=True,
        )
        return BatchClient(url or self.account_url(), credential)

    def batch(self, url=None, principal=None, access_seconds=10, progress=lambda _: None):
        url = url or self.account_url()
        client = connect(url, SignIn({}, self.sandbox.environment(principal)))
        return Batch(url, client, timedelta(seconds=access_seconds), progress)

    def stdout(self, job, task):
        return b"".join(self.sdk_client().download_task_file(job, task, "stdout.txt")).decode()


def trust(project, monkeypatch):
    """Lets this process call the project's sandbox."""
    environment = project.sandbox.environment()
    for name in ("REQUESTS_CA_BUNDLE", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, environment[name])


UP = ("up", "--yes", "--skip-preview", "--parallel", "32")


def finish(process, *, fails=False, seconds=300):
    try:
        output, _ = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired as timeout:
        raise AssertionError(f"It hangs after:\n{(timeout.output or b'')[-5000:].decode(errors='replace')}") from None
    finally:
        process.kill()
    telling = "\n".join(line for line in output.splitlines() if not re.search(r"(ing|ed) \([\d.]+s\) $", line))
    assert bool(process.returncode) == fails, _without_outputs(telling)[-5000:]
    assert output.count("Traceback") == 0, _without_outputs(telling)[-5000:]
    # An error for a user does not begin with the name of a Python class.
    assert not re.search(r"batchyard\.[a-z_.]+\.\w+: |BatchyardError", output), _without_outputs(telling)[-5000:]
    return output


def _without_outputs(text):
    """Pulumi prints the stack's outputs last, where they would push the error out of view."""
    return re.sub(r"(?s)\nOutputs:\n.*?\nResources:", "\nResources:", text)


class Cloud:
    """Makes resources as the plugin would, for tests of the data plane alone."""

    def __init__(self, project):
        self.project, self.name = project, f"a{uuid.uuid4().hex[:12]}"
        self.progress = []

    def __enter__(self):
        self.project.faults()
        self._started = time.time()
        self.group_id = self.create("resources:ResourceGroup", location="westeurope")["id"]
        account = self.create("batch:BatchAccount", accountName=self.name, location="westeurope")
        self.account_id, self.url = account["id"], f"https://{account['properties']['accountEndpoint']}"
        self.grant(DEFAULT_PRINCIPAL, Role.BATCH_DATA_CONTRIBUTOR, self.account_id)
        self.batch = self.project.batch(self.url, progress=self.progress.append)
        return self

    def __exit__(self, *_):
        self.call("delete", "resources:ResourceGroup", id=self.group_id)

    def resource_manager(self):
        sign_in = SignIn({}, self.project.environment())
        return resource_manager(sign_in, PUBLIC, sign_in.credential(PUBLIC), timedelta(0), self.progress.append)

    def call(self, operation, token, **request):
        urn = f"urn:pulumi:s::p::azure-native:{token}::name"
        caller = {"location": "westeurope", "subscription": SUBSCRIPTION_ID, "principal": DEFAULT_PRINCIPAL}
        return self.project.sandbox.server.call(operation, {"urn": urn, **caller, **request})

    def create(self, token, **inputs):
        return self.call("create", token, properties={"resourceGroupName": self.name, **inputs})

    def grant(self, principal, role, scope):
        inputs = {"scope": scope, "principalId": principal, "roleDefinitionId": role.definition_id(scope)}
        return self.create("authorization:RoleAssignment", roleAssignmentName=str(uuid.uuid4()), **inputs)

    def pool_inputs(self, name="cpu", dedicated=1, spot=0, **inputs):
        image = {"publisher": "canonical", "offer": "ubuntu-24_04-lts", "sku": "server"}
        machine = {"imageReference": image, "nodeAgentSkuId": "batch.node.ubuntu 24.04"}
        return {
            "resourceGroupName": self.name,
            "accountName": self.name,
            "poolName": name,
            "vmSize": SIZE,
            "deploymentConfiguration": {"virtualMachineConfiguration": machine},
            "scaleSettings": {"fixedScale": {"targetDedicatedNodes": dedicated, "targetLowPriorityNodes": spot}},
            **inputs,
        }

    def pool(self, *arguments, **inputs):
        return self.create("batch:Pool", **self.pool_inputs(*arguments, **inputs))

    def container_pool(self, name="cpu", images=(), registries=(), **inputs):
        inputs = self.pool_inputs(name, **inputs)
        docker = {
            "type": "DockerCompatible",
            "containerImageNames": list(images),
            "containerRegistries": list(registries),
        }
        inputs["deploymentConfiguration"]["virtualMachineConfiguration"] |= {
            "imageReference": {"publisher": "microsoft-dsvm", "offer": "ubuntu-hpc", "sku": "2404"},
            "containerConfiguration": docker,
        }
        return self.create("batch:Pool", **inputs)

    def login_pool(self, dedicated=1, port=22, **inputs):
        rule = {"name": "login", "protocol": "TCP", "backendPort": port}
        rule |= {"frontendPortRangeStart": 15000, "frontendPortRangeEnd": 15099}
        self.pool(
            dedicated=dedicated, networkConfiguration={"endpointConfiguration": {"inboundNatPools": [rule]}}, **inputs
        )
        return self.idle_nodes(dedicated)

    def idle_nodes(self, count, pool="cpu"):
        """Their ids, oldest first."""

        def ids():
            idle = [node["id"] for node in self.batch.list(f"/pools/{pool}/nodes", where="state eq 'idle'")]
            return len(idle) == count and self.batch.get(f"/pools/{pool}")["allocationState"] == "steady" and idle

        return eventually(ids)

    def journal(self, kind):
        return [entry for entry in self.project.journal(kind) if entry["time"] >= self._started]

    def task_runs(self):
        return sorted(entry["task"] for entry in self.journal("task"))

    def task(self, job, task):
        return self.batch.get(f"/jobs/{job}/tasks/{task}")

    def stdout(self, job, task):
        return self.batch.tail(f"/jobs/{job}/tasks/{task}/files/stdout.txt", 10_000)

    def outside_job(self, job_id, pool, **commands):
        self.batch.send("POST", "/jobs", {"id": job_id, "poolInfo": {"poolId": pool}})
        for task_id, command in commands.items():
            self.batch.send("POST", f"/jobs/{job_id}/tasks", {"id": task_id, "commandLine": command})

    def release_tasks(self):
        """Ends every task that runs HOLD."""
        release_tasks(self.project)


HOLD = 'until [ -e "$AZ_BATCH_NODE_SHARED_DIR/go" ]; do sleep 0.05; done'
"""A command that runs until the test releases it."""


def release_tasks(project):
    for directory in project.sandbox.directory.glob("nodes/*/mnt/batch/tasks/shared"):
        # A node may be removed at this moment.
        with contextlib.suppress(FileNotFoundError):
            (directory / "go").touch()


def set_vault_secret(project, name, value):
    """None deletes it."""
    env, url = project.sandbox.environment(), VAULT.removesuffix("/secrets")
    assert os.environ["HTTPS_PROXY"] == env["HTTPS_PROXY"]
    pipeline = signed_pipeline(url, SignIn({}, env).credential(PUBLIC), "https://vault.azure.net")
    request = HttpRequest("DELETE" if value is None else "PUT", f"{VAULT}/{name}", json={"value": value})
    pipeline.send_request(request).raise_for_status()


def key_pair(folder, name="key"):
    """The private key's file, and the public key."""
    private, public = new_ssh_key()
    (file := folder / name).touch(mode=0o600)
    file.write_text(private)
    return str(file), public
