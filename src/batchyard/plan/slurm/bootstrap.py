"""The scripts that configure a Slurm cluster's machines, put together from the files in `batchyard/slurm/scripts`.

A controller's script also carries the reconciler, which is the program that starts and stops Batch nodes for Slurm. No
script holds a secret: each machine reads those from the vault, as its own identity.
"""

import base64
import io
import json
import shlex
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import TypeVar

from batchyard.plan.clouds import Cloud
from batchyard.plan.commands import shell
from batchyard.plan.pool.mounts import AZURE_FILES_NFS
from batchyard.plan.slurm.cluster import job_prefix, uid_of
from batchyard.plan.slurm.conf import SLURMDBD_CONF, STATE_SHARE, conf_files, hardware, host_name
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec, UserSpec
from batchyard.spec.slurm import SlurmSpec

T = TypeVar("T")

TOKEN_URL = "http://169.254.169.254/metadata/identity/oauth2/token"
"""An Azure VM gets the tokens of its managed identity from this address."""
_CONTROLLER_PORT = 6817
# A controller's script waits at most this long for the jobs that are in the way of a change. Azure gives the script 90
# minutes, in which it must also install packages and run a trial job.
_LONGEST_CHANGE_SECONDS = 40 * 60
_ZIP_MADE_ON_UNIX = 3
"""A zip entry records the system that made it, and Python would write another number on Windows."""


def cloud_init() -> str:
    return _read("scripts/cloud-init.yaml")


def reconciler_archive() -> bytes:
    """Returns `batchyard.slurm` as a zip application.

    It has neither times nor compression, so the same source gives the same bytes on any computer.
    """
    names = sorted(file.name for file in resources.files("batchyard.slurm").iterdir() if file.name.endswith(".py"))
    files = {f"batchyard/slurm/{name}": _read(name) for name in names}
    files["batchyard/__init__.py"] = ""
    files["__main__.py"] = "from batchyard.slurm.command import main\n\nmain()\n"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = _ZIP_MADE_ON_UNIX
            archive.writestr(entry, text)
    return content.getvalue()


@dataclass(frozen=True)
class DeployedValues:
    """The values in a cluster's scripts that are known only once the resources behind them exist."""

    account_url: str
    munge_url: str
    """The vault has the munge key, with which Slurm's daemons authenticate each other, at this URL."""
    database_url: str
    """The vault has the password of Slurm's accounting database at this URL."""
    client_ids: Mapping[str, str]
    """The machines' identities have these client ids, under the keys `controller` and `login`."""
    pool_client_ids: Mapping[str, str]
    job_ids: Mapping[str, str]
    """Each pool's name gives the id of the Batch job whose tasks make its nodes Slurm nodes."""
    exports: Mapping[str, str]
    """Each share's name gives its NFS address, as `host:/path`."""
    node_stems: Mapping[str, str] = field(default_factory=dict)
    """The names of each pool's nodes start with this text. By default that is the pool's name."""


@dataclass(frozen=True)
class Bootstrap:
    """Writes the scripts and settings for one cluster's machines and nodes."""

    slurm: SlurmSpec
    pools: Mapping[str, PoolSpec]
    users: Mapping[str, UserSpec]
    addresses: Sequence[str]
    """The controllers' private addresses, with the first controller's first."""
    cloud: Cloud
    owner: str
    """The mark that the stack puts on its pools and jobs."""
    deployed: DeployedValues

    def by_node_stems(self) -> "Bootstrap":
        """Returns a copy in which each pool is called what its nodes are, so that renaming a pool changes no script."""
        stems = self.deployed.node_stems

        def rekeyed(by_pool: Mapping[str, T]) -> dict[str, T]:
            return dict(sorted((stems.get(name, name), value) for name, value in by_pool.items()))

        partitions = {
            name: partition.model_copy(update={"pools": rekeyed(partition.pools)})
            for name, partition in self.slurm.partitions.items()
        }
        deployed = replace(
            self.deployed,
            pool_client_ids=rekeyed(self.deployed.pool_client_ids),
            job_ids=rekeyed(self.deployed.job_ids),
            node_stems={},
        )
        slurm = self.slurm.model_copy(update={"partitions": partitions})
        return replace(self, slurm=slurm, pools=rekeyed(self.pools), deployed=deployed)

    def node_script(self, pool: str) -> str:
        """Returns the script of the Batch task that makes one of the pool's nodes a Slurm node."""
        variables = {
            **self._sign_in(self.deployed.pool_client_ids[pool]),
            "CONTROLLERS": ",".join(f"{address}:{_CONTROLLER_PORT}" for address in self.addresses),
            "VOLUMES": "\n".join(f"{name} {volume.path}" for name, volume in self.slurm.mounts.items()),
        }
        return _script(variables, _read("scripts/common.sh"), _read("scripts/node.sh"))

    def machine_script(self, kind: str, number: int) -> str:
        """Returns the script that configures a VM of the kind `controller` or `login`."""
        variables = self._sign_in(self.deployed.client_ids[kind])
        if kind == "controller":
            variables["NUMBER"] = str(number)
            variables["DATABASE_URL"] = self.deployed.database_url
            variables["DISK_GIB"] = str(self.slurm.controller.disk_gib)
        # machine.sh defines `stage`, which writes a file into the folder from which the rest of the script installs it.
        staging = [f"stage {shlex.quote(name)} {shlex.quote(text)}" for name, text in self._files(kind).items()]
        return _script(variables, _read("scripts/machine.sh"), *staging, _read(f"scripts/{kind}.sh"))

    def settings(self) -> Body:
        """Returns the content of cluster.json, which `batchyard.slurm.cluster.Cluster` reads on the controller."""
        slurm = self.slurm
        drain_seconds = [self.pools[name].rollout.drain_timeout.total_seconds() for name in slurm.pools]
        return {
            "account_url": self.deployed.account_url,
            "audience": self.cloud.batch_scope.removesuffix("/.default"),
            "token_url": TOKEN_URL,
            "client_id": self.deployed.client_ids["controller"],
            "job_prefix": job_prefix(self.owner),
            "hosts_file": f"{slurm.shared_home.path}/.batchyard/hosts",
            "controllers": {
                host_name(slurm, "controller", number): address for number, address in enumerate(self.addresses, 1)
            },
            "partitions": sorted(slurm.partitions),
            # These are the machines that Slurm uses and Batch does not supply.
            "own_nodes": {names: json.dumps(options, sort_keys=True) for names, options in slurm.nodes.items()},
            "change_seconds": min([*drain_seconds, _LONGEST_CHANGE_SECONDS]),
            "pools": {name: self._pool_settings(name) for name in slurm.pools},
        }

    def _files(self, kind: str) -> dict[str, str]:
        """Returns the text of each file that a machine's script carries, by its name."""
        files = conf_files(self.slurm, self.pools, self.addresses)
        files.update(self._user_files(kind))
        files["fstab"] = self._fstab(kind)
        files["common.sh"] = _read("scripts/common.sh")
        machines = self.slurm.controller if kind == "controller" else self.slurm.login
        if machines.script:
            files["extra"] = _with_shebang(machines.script.text)
        if kind == "controller":
            files["slurmdbd.conf"] = SLURMDBD_CONF
            files["cluster.json"] = json.dumps(self.settings(), indent=1)
            files["reconciler.base64"] = base64.encodebytes(reconciler_archive()).decode()
        return files

    def _pool_settings(self, name: str) -> Body:
        entry = self.slurm.pools[name]
        pool = self.pools[name]
        return {
            "job_id": self.deployed.job_ids[name],
            "size": entry.max_nodes,
            "keep_warm": entry.keep_warm,
            "is_spot": entry.priority == "spot",
            "hardware": json.dumps(hardware(pool)),
            # The controller tries a new pool with a small Slurm job, its trial. Any partition of the pool will do.
            "partition": min(key for key, partition in self.slurm.partitions.items() if name in partition.pools),
            "has_trial": pool.readiness.probe.enabled,
            "task": {
                "commandLine": shell.under_shell(self.node_script(name)),
                "userIdentity": {"autoUser": {"scope": "pool", "elevationLevel": "admin"}},
                "constraints": {"maxTaskRetryCount": 0},
            },
        }

    def _sign_in(self, client_id: str) -> dict[str, str]:
        """Returns the variables with which common.sh gets a token, reads the munge key, and finds the shared home."""
        query = f"api-version=2018-02-01&resource=https://{self.cloud.vault_suffix}&client_id={client_id}"
        return {
            "TOKEN_URL": f"{TOKEN_URL}?{query}",
            "MUNGE_URL": self.deployed.munge_url,
            "SHARED": self.slurm.shared_home.path,
        }

    def _user_files(self, kind: str) -> dict[str, str]:
        """Returns the files that list a machine's users and their keys.

        Every user has an account on every machine, but only an admin's key opens a controller.
        """
        accounts = []
        keys = []
        for name in sorted(set(self.slurm.login.users)):
            user = self.users[name]
            role = "admin" if user.admin else "user"
            # As an account's expiry date, -1 means never.
            expires = f"{user.expires:%Y-%m-%d}" if user.expires else "-1"
            accounts.append(f"{name} {uid_of(name, user)} {role} {expires}\n")
            if user.admin or kind == "login":
                keys.append(f"{name} {user.ssh_public_key}\n")
        return {"users": "".join(accounts), "keys": "".join(keys)}

    def _fstab(self, kind: str) -> str:
        exports = self.deployed.exports
        lines = []
        for volume in self.slurm.mounts.values():
            if volume.share:
                lines.append(_fstab_line(exports[volume.share], volume.path, AZURE_FILES_NFS))
            else:
                lines.append(_fstab_line(volume.nfs, volume.path, "defaults"))
        state_share = self.slurm.controller.state_share
        if state_share and kind == "controller":
            lines.append(_fstab_line(exports[state_share], STATE_SHARE, AZURE_FILES_NFS))
        return "".join(lines)


def _fstab_line(source: str | None, path: str, options: str) -> str:
    return f"{source} {path} nfs {options},_netdev,nofail 0 0\n"


def _with_shebang(script: str) -> str:
    """Returns a script that names its interpreter.

    A user's script that names no interpreter runs under bash, and stops at its first failure.
    """
    if script.startswith("#!"):
        return script
    return f"#!/bin/bash\nset -eo pipefail\n{script}"


def _read(name: str) -> str:
    return (resources.files("batchyard.slurm") / name).read_text(encoding="utf-8")


def _script(variables: Mapping[str, str], *parts: str) -> str:
    assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    return "\n".join(["#!/bin/bash", "set -euo pipefail", *assignments, *parts])
