"""Slurm's configuration files.

A pool's nodes are "cloud nodes" to Slurm: all of them are declared, and Slurm resumes and suspends each one as its
queue needs. The machines' scripts carry these files, so a change to their text reconfigures users' clusters.
"""

import math
import re
from collections.abc import Mapping, Sequence

from batchyard.spec import PoolSpec
from batchyard.spec.slurm import PartitionSpec, SlurmPoolSpec, SlurmSpec

WAKE_PROGRAM = "/usr/local/sbin/batchyard-wake"
"""Slurm runs this to resume or suspend nodes. It only wakes the reconciler, which works out for itself what to do."""
# A controller keeps Slurm's saved state on the disk that is mounted here, or with `stateShare` on the share.
STATE_DISK = "/var/lib/batchyard"
STATE_SHARE = "/var/lib/batchyard-state"
MANAGED = (
    "ClusterName",
    "SlurmctldHost",
    "SlurmUser",
    "StateSaveLocation",
    "AuthType",
    "AccountingStorageHost",
    "ResumeProgram",
    "ResumeFailProgram",
    "SuspendProgram",
    "SuspendTime",
    "SuspendExcNodes",
    "SuspendExcParts",
    "NodeName",
    "NodeSet",
    "DownNodes",
    "PartitionName",
    "Nodes",
    "Include",
    "ControlMachine",
    "ControlAddr",
)
"""The checks refuse these options of slurm.conf in a config.

They say which machines make up the cluster, how those work together, and how nodes come and go, which batchyard must
decide. `Include` could set any of them, and the last two are old forms of `SlurmctldHost`. The other options that this
module writes are defaults, which a config may change.
"""
# The user's value for one of these is added to batchyard's, and does not replace it.
_LIST_OPTIONS = ("slurmctldparameters", "slurmdparameters", "communicationparameters")
# A newer size has its GPU in its name, as Standard_NC4as_T4_v3 does, which serves for a size that the catalogue lacks.
# In Standard_NC6s_v3 this finds `nc6s`, which is no GPU. That feature stays, since users' jobs may ask for it.
_GPU_IN_SIZE_NAME = re.compile(r"_([a-z]+\d+[a-z]?)_v\d+$")
_MIB_PER_GIB = 1024

_CGROUP_CONF = "ConstrainCores=yes\nConstrainDevices=yes\nConstrainRAMSpace=yes\n"
SLURMDBD_CONF = """\
AuthType=auth/munge
DbdHost=localhost
SlurmUser=slurm
LogFile=/var/log/slurm/slurmdbd.log
PidFile=/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=slurm
StorageLoc=slurm_acct_db
"""
"""The text of slurmdbd.conf. The controller adds the database's password, which it reads from the vault."""


def host_name(slurm: SlurmSpec, kind: str, number: int) -> str:
    return f"{slurm.name}-{kind}{number}"


def hardware(pool: PoolSpec) -> dict[str, int | str]:
    """Returns the options with which slurm.conf describes one of the pool's nodes."""
    assert pool.size
    options: dict[str, int | str] = {
        # The catalogue has no topology, so each virtual CPU counts as a core.
        "CPUs": pool.size.cores,
        "Sockets": 1,
        "CoresPerSocket": pool.size.cores,
        "ThreadsPerCore": 1,
        "RealMemory": _usable_mib(pool.size.memory_gib * _MIB_PER_GIB),
    }
    gpus = _gpu_count(pool)
    if gpus:
        options["Gres"] = f"gpu:{gpus}"
    return options


def conf_files(slurm: SlurmSpec, pools: Mapping[str, PoolSpec], addresses: Sequence[str]) -> dict[str, str]:
    """Returns the text of each file by its name. `addresses` are the controllers'."""
    gres_lines = _gres_lines(slurm, pools)
    lines = ["# Written by batchyard. Change the stack's config, since the next deploy replaces this file."]
    for number, address in enumerate(addresses, 1):
        lines.append(f"SlurmctldHost={host_name(slurm, 'controller', number)}({address})")
    for key, value in _cluster_settings(slurm, addresses[0], has_gpus=bool(gres_lines)).items():
        lines.append(_line({key: value}))
    for name, entry in slurm.pools.items():
        lines.append(_cloud_nodes_line(name, entry, pools[name]))
    for node_names, options in sorted(slurm.nodes.items()):
        lines.append(_line({"NodeName": node_names, **options}))
    for name, partition in sorted(slurm.partitions.items()):
        lines.append(_partition_line(name, partition, slurm, pools))
    return {
        "slurm.conf": "\n".join(lines) + "\n",
        "gres.conf": "\n".join(gres_lines or ["# No GPUs"]) + "\n",
        "cgroup.conf": _CGROUP_CONF,
    }


def _usable_mib(nominal_mib: float) -> int:
    """Returns the memory that Slurm is told a node has.

    The system takes some of a VM's nominal memory, and Slurm drains a node that has less than it was told. So a
    twentieth is held back, or one GiB if that is more, but never more than half.
    """
    held_back = max(_MIB_PER_GIB, nominal_mib / 20)
    return int(max(nominal_mib - held_back, nominal_mib / 2))


def _gpu_count(pool: PoolSpec) -> int:
    """Returns the number of GPUs that Slurm is told a node has.

    Slurm is not told of AMD's GPUs, whose device files differ from one size to the next. A part of a GPU counts as one.
    """
    if not pool.size or pool.has_amd_gpus:
        return 0
    return math.ceil(pool.size.gpus)


def _gres_lines(slurm: SlurmSpec, pools: Mapping[str, PoolSpec]) -> list[str]:
    lines = []
    for name, entry in slurm.pools.items():
        gpus = _gpu_count(pools[name])
        if gpus:
            devices = f"/dev/nvidia[0-{gpus - 1}]" if gpus > 1 else "/dev/nvidia0"
            lines.append(f"NodeName={_node_names(name, entry.max_nodes)} Name=gpu File={devices}")
    return lines


def _node_names(pool: str, count: int | None) -> str:
    """Returns Slurm's short form for a pool's first `count` nodes. The checks refuse a pool whose count is None."""
    return f"{pool}-[1-{count}]"


def _line(options: Mapping[str, object]) -> str:
    return " ".join(f'{key}="{value}"' if " " in str(value) else f"{key}={value}" for key, value in options.items())


def _with_user_options(defaults: Mapping[str, object], user_options: Mapping[str, str]) -> dict[str, object]:
    """Merges the user's options over the defaults.

    Slurm reads an option's name without case, so the user's option replaces a default in any spelling.
    """
    merged = dict(defaults)
    spellings = {key.lower(): key for key in defaults}
    for user_key, value in sorted(user_options.items()):
        key = spellings.setdefault(user_key.lower(), user_key)
        if key.lower() in _LIST_OPTIONS and key in merged:
            merged[key] = f"{merged[key]},{value}"
        else:
            merged[key] = value
    return merged


def _cluster_settings(slurm: SlurmSpec, database_host: str, *, has_gpus: bool) -> dict[str, object]:
    state_folder = STATE_SHARE if slurm.controller.state_share else STATE_DISK
    settings: dict[str, object] = {
        "ClusterName": slurm.name,
        "SlurmUser": "slurm",
        "AuthType": "auth/munge",
        "StateSaveLocation": f"{state_folder}/slurmctld",
        "SlurmdSpoolDir": "/var/lib/slurm/slurmd",
        "SlurmctldPidFile": "/run/slurmctld.pid",
        "SlurmdPidFile": "/run/slurmd.pid",
        "SlurmctldLogFile": "/var/log/slurm/slurmctld.log",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "ProctrackType": "proctrack/cgroup",
        "TaskPlugin": "task/cgroup",
        "JobAcctGatherType": "jobacct_gather/cgroup",
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": database_host,
        # Nodes fetch these files from the controller, which learns a node's address when the node registers.
        "SlurmctldParameters": "enable_configless,cloud_reg_addrs",
        # A node is taken to have the hardware that slurm.conf declares, whatever slurmd finds.
        "SlurmdParameters": "config_overrides",
        # A node's name may have another address each time that it is resumed.
        "CommunicationParameters": "NoAddrCache",
        # A job keeps its node's limit on locked memory, which InfiniBand needs, and does not get the submitter's.
        "PropagateResourceLimitsExcept": "MEMLOCK",
        # With the widest tree, the controller talks to each node itself, and no node must find another's address.
        "TreeWidth": 65533,
        # A node that was down is used again as soon as it registers.
        "ReturnToService": 2,
        "ResumeProgram": WAKE_PROGRAM,
        "ResumeFailProgram": WAKE_PROGRAM,
        "SuspendProgram": WAKE_PROGRAM,
        # A rate of 0 puts no limit on the nodes a minute. The timeouts are in seconds.
        "ResumeRate": 0,
        "SuspendRate": 0,
        "ResumeTimeout": 1800,
        "SuspendTimeout": 600,
        "SuspendTime": int(slurm.idle_timeout.total_seconds()),
    }
    warm_nodes = [_node_names(name, entry.keep_warm) for name, entry in slurm.pools.items() if entry.keep_warm]
    # `slurm.nodes` are the user's own machines, which are in no pool.
    never_suspended = [*warm_nodes, *sorted(slurm.nodes)]
    if never_suspended:
        settings["SuspendExcNodes"] = ",".join(never_suspended)
    if has_gpus:
        settings["GresTypes"] = "gpu"
        settings["AccountingStorageTRES"] = "gres/gpu"
    preempt_modes = {partition.preempt for partition in slurm.partitions.values() if partition.preempt is not None}
    if preempt_modes:
        settings["PreemptType"] = "preempt/partition_prio"
        # Each partition sets its own mode. Slurm resumes a suspended job only if the whole cluster has GANG.
        settings["PreemptMode"] = "SUSPEND,GANG" if "suspend" in preempt_modes else "REQUEUE"
    return _with_user_options(settings, slurm.extra_config)


def _cloud_nodes_line(name: str, entry: SlurmPoolSpec, pool: PoolSpec) -> str:
    return _line(
        {
            "NodeName": _node_names(name, entry.max_nodes),
            "State": "CLOUD",
            **hardware(pool),
            "Weight": entry.weight,
            "Features": ",".join(_features(entry, pool)),
        }
    )


def _features(entry: SlurmPoolSpec, pool: PoolSpec) -> list[str]:
    """Returns the features of a pool's nodes, which a job can ask for with `--constraint`."""
    size = pool.vm_size.lower()
    features = [size]
    if pool.has_gpus:
        features += _GPU_IN_SIZE_NAME.findall(size)
    if pool.size and pool.size.gpu_model:
        features.append(pool.size.gpu_model.lower())
    if pool.size and pool.size.rdma and pool.inter_node:
        features.append("rdma")
    features += [entry.priority, *entry.features]
    return list(dict.fromkeys(features))


def _partition_line(name: str, partition: PartitionSpec, slurm: SlurmSpec, pools: Mapping[str, PoolSpec]) -> str:
    nodes = [_node_names(pool, slurm.pools[pool].max_nodes) for pool in sorted(partition.pools)]
    nodes += partition.nodes
    options: dict[str, object] = {
        "PartitionName": name,
        "Nodes": ",".join(nodes),
        "Default": "YES" if partition.default or len(slurm.partitions) == 1 else "NO",
        "MaxTime": math.ceil(partition.max_time.total_seconds() / 60) if partition.max_time else "INFINITE",
        "PriorityTier": partition.priority_tier,
        "PreemptMode": (partition.preempt or "off").upper(),
    }
    machines = [hardware(pools[pool]) for pool in partition.pools]
    # Slurm's options for a default amount of memory are DefMemPerCPU, DefMemPerGPU and DefMemPerNode.
    sets_memory = any(key.lower().startswith("defmemper") for key in (*partition.options, *slurm.extra_config))
    if machines and not sets_memory:
        # Without this default, a job that asks for no amount of memory takes all of its node's.
        options["DefMemPerCPU"] = min(int(machine["RealMemory"]) // int(machine["CPUs"]) for machine in machines)
    if partition.oversubscribe:
        options["OverSubscribe"] = partition.oversubscribe.upper()
    return _line(_with_user_options(options, partition.options))
