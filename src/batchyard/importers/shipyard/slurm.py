"""Shipyard's slurm.yaml as the `slurm` section.

Shipyard's "elastic" partitions have Batch pools as their nodes. Its "unmanaged" ones are lines of slurm.conf for
machines of the user's own.
"""

import ipaddress
import os
import re

from pydantic import TypeAdapter, ValidationError

from batchyard.importers.config import LONGEST_NAME, Commented, Config, present, unique
from batchyard.importers.shipyard.commands import split
from batchyard.importers.shipyard.draft import Draft
from batchyard.importers.shipyard.logins import add_user
from batchyard.importers.shipyard.machines import size_entry
from batchyard.importers.shipyard.network import add_subnet, address_range, allowed_ranges, uses_existing_network
from batchyard.importers.shipyard.source import Node
from batchyard.importers.shipyard.volumes import cluster_share, nfs_share
from batchyard.spec.slurm import MountPoint

_PREEMPT_MODES = ("requeue", "cancel", "suspend")
_DEFAULT_NODE_STATE = "UNKNOWN"
_MOST_CONTROLLERS = 2
# The controller and login VMs boot an image of this Hyper-V generation.
_IMAGE_GENERATION = 2
_LONGEST_CLUSTER_NAME = 30
# A volume's name may have 30 characters. This leaves room for the number that `unique` may add.
_LONGEST_VOLUME_NAME = 26
# If slurm.yaml gives no range for an existing subnet, the controllers' suggested addresses come from this one.
_FALLBACK_SUBNET = "10.0.0.0/24"
# A comma separates two host lists, unless it is inside brackets, as in `lab[1,3]`.
_HOST_LIST = re.compile(r"(?:[^,[]|\[[^\]]*\])+")


def _pool_name(pool_id: str) -> str:
    """Turns a pool's id into a name that Slurm can use.

    The host names of a pool's nodes start with its name, so that must start with a letter and be in lower case.
    """
    name = re.sub(r"[^a-z0-9]+", "-", pool_id.lower()).strip("-")
    if not name:
        return "pool"
    if name[0].isdigit():
        name = f"p{name}"
    return name[:LONGEST_NAME]


def elastic_pools(cluster: Node) -> dict[str, Node]:
    """Returns the entry of each pool by its id. If several partitions list a pool, that is the last one's entry."""
    partitions = cluster["slurm_options"]["elastic_partitions"]
    return {pool.name: pool for partition in partitions for pool in partition["batch_pools"]}


def pool_names(cluster: Node) -> dict[str, str]:
    """Returns the name of each pool by its id. Ids such as `gpu_a` and `gpu-a` are kept apart by a number."""
    names: dict[str, str] = {}
    for pool_id in elastic_pools(cluster):
        names[pool_id] = unique(_pool_name(pool_id), names.values())
    return names


def add_cluster(draft: Draft, cluster: Node) -> None:
    name = _cluster_name(cluster["cluster_id"])
    subnet = add_subnet(draft, cluster["controller"]["virtual_network"], default_name="slurm")
    cluster["login"]["virtual_network"].changed("Login VMs share the controllers' subnet, and have rules of their own.")
    volumes = _volume_entries(draft, cluster["shared_data_volumes"])
    users = _add_users(draft, cluster)

    options = cluster["slurm_options"]
    pools = elastic_pools(cluster)
    names = pool_names(cluster)
    partitions = {each.name: _elastic_partition(each, pools, names) for each in options["elastic_partitions"]}
    nodes: Config = {}
    for partition in options["unmanaged_partitions"]:
        _add_unmanaged_partition(partition, partitions, nodes)
    if not partitions:
        options.fail("This has no partition.", "Add elastic_partitions.")

    draft.config["slurm"] = present(
        name=name,
        subnet=subnet,
        **volumes,
        controller=_controller(draft, cluster["controller"]),
        login=_machines(draft, cluster["login"]) | present(users=users),
        idleTimeout=options["idle_reclaim_time"].text,
        partitions=partitions,
        nodes=nodes,
    )


def _cluster_name(source: Node) -> str:
    name = re.sub(r"^[^a-z]+|[^a-z0-9]", "", source.filled_in_text.lower())[:_LONGEST_CLUSTER_NAME] or "slurm"
    if name != source.text:
        source.changed(f"It is {name}: lower-case letters and digits.")
    return name


def _add_users(draft: Draft, cluster: Node) -> list[str]:
    """Adds the SSH users of the controllers and of the login VMs to the config, and returns their names."""
    names = []
    for kind in ("controller", "login"):
        login = cluster[kind]["ssh"]
        name = add_user(draft, login) if login else None
        if name and name not in names:
            names.append(name)
    return names


def _volume_entries(draft: Draft, volumes: Node) -> Config:
    """Converts the cluster's shared volumes.

    The volume on which Shipyard kept Slurm's state, or else the first, becomes `sharedHome`. A cluster without volumes
    gets a new share for that.
    """
    mounts: Config = {}
    state_volume_first = sorted(volumes, key=lambda volume: not volume["store_slurmctld_state"].is_on)
    for volume in state_volume_first:
        path_source = volume["host_mount_path"] or volume["mount_path"]
        path = path_source.text or f"/{volume.name}"
        share = cluster_share(draft, volume.name, volume)
        if not _is_free_mount_point(path):
            path = f"/shared/{share}" if mounts else "/shared"
            path_source.changed(f"The system needs that path, so it is {path}.")
        name = unique(share[:_LONGEST_VOLUME_NAME].rstrip("-"), mounts)
        mounts[name] = {"share": share, "path": path}
    if not mounts:
        return {"sharedHome": {"share": nfs_share(draft, "home")}}
    home = mounts.pop(next(iter(mounts)))
    return {"sharedHome": home, "volumes": mounts}


def _is_free_mount_point(path: str) -> bool:
    """Tells whether the config allows a volume at this path. It does not look at the other volumes."""
    try:
        TypeAdapter(MountPoint).validate_python(path)
    except ValidationError:
        return False
    return True


def _machines(draft: Draft, source: Node) -> Config:
    """Returns the keys that `controller` and `login` have in common."""
    if not source:
        return {}
    allow_from = [] if source["public_ip"]["enabled"].is_off else allowed_ranges(source["network_security"]["ssh"])
    machines = size_entry(source["vm_size"], draft.today, _IMAGE_GENERATION)
    count = source["vm_count"].number
    if count is not None and count != 1:
        machines["count"] = count
    machines |= present(allowFrom=allow_from)

    script = source["additional_prep_script"]
    if script:
        files = draft.folder.find_files(script.text)
        if files:
            key = Commented("script", "It now runs at every change of the cluster.")
            machines[key] = os.path.relpath(files[0], draft.root)
        else:
            script.unsupported("There is no such file. Put it beside Pulumi.yaml, and name it as `script`.")
    return machines


def _controller(draft: Draft, source: Node) -> Config:
    controller = _machines(draft, source)
    if controller.get("count", 1) > _MOST_CONTROLLERS:
        source["vm_count"].partly_kept(f"A cluster has {_MOST_CONTROLLERS} controllers at most.")
        controller["count"] = _MOST_CONTROLLERS
    count = controller.get("count", 1)
    if count == _MOST_CONTROLLERS:
        # Both controllers must reach Slurm's state, so that one can take over from the other.
        controller["stateShare"] = nfs_share(draft, "slurm-state")
    if uses_existing_network(draft):
        # batchyard cannot know which addresses of an existing subnet are free, so it suggests the last ones.
        prefix = source["virtual_network"]["subnet"]["address_prefix"]
        subnet = ipaddress.IPv4Network(address_range(prefix, prefix.filled_in_text or _FALLBACK_SUBNET))
        addresses = [str(subnet.broadcast_address - number) for number in range(1, count + 1)]
        comment = draft.gap(prefix, "a free address of the subnet for each controller, as slurm.controller.addresses.")
        controller[Commented("addresses", comment)] = addresses
    return controller


def _elastic_partition(source: Node, deciding_entries: dict[str, Node], names: dict[str, str]) -> Config:
    """Converts a partition whose nodes come from Batch pools.

    `deciding_entries` has, for each pool, the one partition's entry whose settings count. `names` has its name.
    """
    oversubscribe = source["over_subscribe"].text
    other_options = source["other_options"]
    return present(
        default=source["default"].is_on,
        maxTime=source["max_runtime_limit"].text,
        priorityTier=source["priority_tier"].number,
        preempt=_preempt_mode(source["preempt_mode"]),
        # YAML reads Slurm's YES and NO as booleans.
        oversubscribe={"true": "yes", "false": "no"}.get(oversubscribe, oversubscribe),
        # `other_options` may be a list or a single text.
        options=_parse_options(other_options, " ".join(other_options.texts) or other_options.text),
        pools={names[pool.name]: _pool(pool, deciding_entries[pool.name]) for pool in source["batch_pools"]},
    )


def _preempt_mode(source: Node) -> str | None:
    """Returns the mode that Slurm's `PreemptMode` names, which may be a list such as `SUSPEND,GANG`."""
    text = source.text.lower()
    for mode in _PREEMPT_MODES:
        if mode in text:
            return mode
    if text not in ("", "off"):
        source.unsupported(f"Use one of {', '.join(_PREEMPT_MODES)} as `preempt`.")
    return None


def _pool(source: Node, deciding_entry: Node) -> Config:
    """Returns a pool's settings in one partition. Only the partition with the deciding entry gets any."""
    if source is not deciding_entry:
        source.partly_kept("Partitions share a pool's nodes, so the last one's settings count. For others, add a pool.")
        return {}
    weight = source["weight"].number
    return present(
        maxNodes=source["max_compute_nodes"].number,
        priority="spot" if source["compute_node_type"].text == "low_priority" else None,
        keepWarm=source["reclaim_exclude_num_nodes"].number or None,
        # Shipyard's weights start at 0, and batchyard's at 1. So a 0 becomes batchyard's default, and is left out.
        weight=weight + 1 if weight else None,
        features=source["features"].texts,
    )


def _parse_options(source: Node, line: str) -> dict[str, str]:
    words = split(source, line)
    if not all("=" in word for word in words):
        source.fail("This is not a list of slurm.conf options.", "Write each as Name=value.")
    return dict(word.split("=", 1) for word in words)


def _pop_option(options: dict[str, str], name: str) -> str:
    """Removes an option and returns its value. Slurm reads an option's name without case."""
    key = next((key for key in options if key.lower() == name.lower()), "")
    return options.pop(key, "")


def _add_unmanaged_partition(source: Node, partitions: Config, nodes: Config) -> None:
    """Adds a partition of the user's own machines to `partitions`, and those machines to `nodes`."""
    members = _add_unmanaged_nodes(source["nodes"], nodes)
    options = _parse_options(source["partition"], source["partition"].text)
    name = _pop_option(options, "PartitionName")
    is_default = _pop_option(options, "Default").lower() == "yes"
    if not name or not members:
        source.fail("This lacks a PartitionName or a NodeName.", "Add it.")
    listed = _HOST_LIST.findall(_pop_option(options, "Nodes"))
    # A partition can name a host list only in the very spelling that `slurm.nodes` has. If its `Nodes` option has
    # another, or is missing, it gets the nodes that slurm.yaml declares beside it.
    if listed and all(host_list in nodes for host_list in listed):
        members = listed
    else:
        source["partition"].partly_kept("It has the nodes that are listed with it.")
    partitions[name] = present(default=is_default, nodes=members, options=options)


def _add_unmanaged_nodes(lines: Node, nodes: Config) -> list[str]:
    """Adds the nodes that these lines of slurm.conf declare, and returns their host lists."""
    host_lists = []
    for line in lines.read():
        options = _parse_options(line, line.text)
        names = _HOST_LIST.findall(_pop_option(options, "NodeName"))
        state = _pop_option(options, "State")
        if state.upper() == "CLOUD":
            lines.partly_kept("State=CLOUD is left out, since batchyard never starts or stops your own machines.")
        elif state and state.upper() != _DEFAULT_NODE_STATE:
            options["State"] = state
        nodes.update(dict.fromkeys(names, options))
        host_lists += names
    return host_lists
