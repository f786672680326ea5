"""Says what happens to a Slurm cluster's machines, partitions and settings. The module `access` covers logins."""

from collections.abc import Iterator

from batchyard.report.markdown import bullet, code, old_and_new
from batchyard.report.preview import Change, Inputs, Preview
from batchyard.report.slurm_files import MachineFiles, Options, Reconfiguration, reconfigurations
from batchyard.report.verdict import Concern, Item
from batchyard.spec.secret_text import looks_secret


def slurm_items(preview: Preview) -> Iterator[Item]:
    for machine in preview.of("VirtualMachine"):
        yield from _machine_items(machine)
    changes = reconfigurations(preview)
    for cluster in dict.fromkeys(change.cluster for change in changes):
        yield from _cluster_items(cluster, [change for change in changes if change.cluster == cluster])


def vm_size(machine: Inputs) -> str:
    return str(machine.get("hardwareProfile", {}).get("vmSize", ""))


def _machine_items(machine: Change) -> Iterator[Item]:
    title = f"The VM {code(machine.name)}"
    if machine.new is None or machine.is_replaced:
        how = "deleted" if machine.new is None else "replaced"
        yield Item(bullet(f"{title} is **{how}**."), Concern.DISTURBS_SLURM)
    elif machine.old is None:
        yield Item(bullet(f"{title} is **new**: {code(vm_size(machine.new))}."))
    elif vm_size(machine.old) != vm_size(machine.new):
        line = old_and_new("vmSize", vm_size(machine.old), vm_size(machine.new))
        yield Item(bullet(f"{title} is resized, which **restarts** it.", [line]), Concern.RECONFIGURES_SLURM)


def _cluster_items(cluster: str, changes: list[Reconfiguration]) -> list[Item]:
    """Describes a cluster's new configuration. `changes` has one entry for each kind of machine that gets one."""
    title = f"The cluster {code(cluster)}"
    if not all(change.is_known for change in changes):
        text = (
            f"The configuration of {code(cluster)} is not known until the deploy, "
            "so a change of its partitions, settings or users is not shown."
        )
        return [Item(bullet(text), Concern.UNFORESEEN)]
    # Every machine has the same slurm.conf and users, so the first stands for all.
    old = changes[0].old
    new = changes[0].new
    items = list(_partition_items(old, new))
    lines = [*_changed_options(old.settings, new.settings), *_node_lines(old, new), *_uid_lines(old, new)]
    lines += _changed_options(old.volumes, new.volumes)
    for change in changes:
        # The file `extra` holds the user's own `script` for this kind of machine.
        if change.old.texts.get("extra") != change.new.texts.get("extra"):
            lines.append(f"{code(f'{change.kind}.script')} changes")
    if lines:
        items.append(Item(bullet(f"{title} has **new settings**.", lines), Concern.RECONFIGURES_SLURM))
    return items or [Item(bullet(f"{title} is configured again, and keeps its partitions and slurm.conf."))]


def _partition_items(old_files: MachineFiles, new_files: MachineFiles) -> Iterator[Item]:
    old = old_files.entries("PartitionName")
    new = new_files.entries("PartitionName")
    for name in sorted(old.keys() | new.keys()):
        title = f"The partition {code(name)}"
        if name not in new:
            yield Item(bullet(f"{title} is **removed**."), Concern.DISTURBS_SLURM)
        elif name not in old:
            yield Item(bullet(f"{title} is **new**, with the nodes {code(new[name].get('Nodes', ''))}."))
        elif old[name] != new[name]:
            yield Item(bullet(f"{title} changes.", _changed_options(old[name], new[name])), Concern.RECONFIGURES_SLURM)


def _node_lines(old_files: MachineFiles, new_files: MachineFiles) -> Iterator[str]:
    old = old_files.entries("NodeName")
    new = new_files.entries("NodeName")
    # One line of slurm.conf declares a whole range of nodes, so each key stands for several names.
    for names in sorted(old.keys() | new.keys()):
        if names not in new:
            yield f"the nodes {code(names)} are no longer declared"
        elif names not in old:
            yield f"the nodes {code(names)} are declared"
        else:
            yield from (f"{line}, on {code(names)}" for line in _changed_options(old[names], new[names]))


def _uid_lines(old_files: MachineFiles, new_files: MachineFiles) -> list[str]:
    old = old_files.uids
    new = new_files.uids
    changed = [name for name in old if name in new and old[name] != new[name]]
    return [old_and_new(f"users.{name}.uid", old[name], new[name]) for name in changed]


def _changed_options(old: Options, new: Options) -> list[str]:
    lines = []
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) == new.get(key):
            continue
        # slurm.conf's passwords have names such as `AccountingStoragePass`.
        is_secret = key.lower().endswith("pass") or any(looks_secret(key, each.get(key, "")) for each in (old, new))
        lines.append(f"{code(key)} changes" if is_secret else old_and_new(key, old.get(key), new.get(key)))
    return lines
