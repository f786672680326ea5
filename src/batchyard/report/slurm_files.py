"""Reads a Slurm cluster's configuration back from the scripts that `plan.slurm.bootstrap` writes for its machines."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from batchyard.report.logins import Login
from batchyard.report.preview import Inputs, Preview

Options = dict[str, str]

# A script installs each file with `stage NAME TEXT`. The text is one word of the shell, as `shlex.quote` writes it.
_STAGED_FILE = re.compile(r"""^stage (\S+) ((?:'[^']*'|"'"|[^\s'"])+)""", re.MULTILINE)
_QUOTED_APOSTROPHE = "'\"'\"'"
_OPTION = re.compile(r'(\w+)=("[^"]*"|\S*)')
_NEVER_EXPIRES = "-1"


@dataclass(frozen=True)
class MachineFiles:
    """The files that a machine's script installs, by name. There are none if the preview does not know the script."""

    texts: Mapping[str, str]

    def lines(self, name: str) -> list[str]:
        return [line for line in self.texts.get(name, "").splitlines() if line and not line.startswith("#")]

    def entries(self, key: str) -> dict[str, Options]:
        """Returns the options of each partition or node in slurm.conf, by name. `key` is PartitionName or NodeName."""
        lines = [_options(line) for line in self.lines("slurm.conf") if line.startswith(f"{key}=")]
        return {options.pop(key): options for options in lines}

    @property
    def settings(self) -> Options:
        """Returns the options of slurm.conf that hold for the whole cluster."""
        settings: Options = {}
        for line in self.lines("slurm.conf"):
            if line.startswith(("PartitionName=", "NodeName=")):
                continue
            for key, value in _options(line).items():
                # Each controller has a line of its own under one key.
                settings[key] = f"{settings[key]},{value}" if key in settings else value
        return settings

    @property
    def volumes(self) -> Options:
        """Returns what is mounted at each path."""
        return {path: source for source, path, *_ in map(str.split, self.lines("fstab"))}

    @property
    def uids(self) -> Options:
        return {name: uid for name, uid, *_ in map(str.split, self.lines("users"))}

    @property
    def logins(self) -> dict[str, Login]:
        """Joins the file `users`, whose lines are `NAME UID ROLE EXPIRY`, with `keys`, whose lines are `NAME KEY`."""
        keys = dict(line.split(" ", 1) for line in self.lines("keys"))
        logins = {}
        for name, _, role, expires in map(str.split, self.lines("users")):
            logins[name] = Login(role == "admin", keys.get(name), None if expires == _NEVER_EXPIRES else expires)
        return logins


class Reconfiguration(NamedTuple):
    """A change to the script of a cluster's machines of one kind, which all have the same files."""

    cluster: str
    kind: str
    """`controller` or `login`."""
    old: MachineFiles
    new: MachineFiles

    @property
    def is_known(self) -> bool:
        return bool(self.old.texts and self.new.texts)


def reconfigurations(preview: Preview) -> list[Reconfiguration]:
    """Returns the changed scripts. A cluster's controller comes before its login machine."""
    first_of_each_kind: dict[tuple[str, str], Reconfiguration] = {}
    for command in preview.of("VirtualMachineRunCommandByVirtualMachine"):
        if not command.old or not command.new:
            continue
        old = _files(command.old)
        # Only a controller gets the reconciler's settings.
        kind = "controller" if "cluster.json" in old.texts else "login"
        change = Reconfiguration(command.parent, kind, old, _files(command.new))
        first_of_each_kind.setdefault((change.cluster, kind), change)
    return [first_of_each_kind[key] for key in sorted(first_of_each_kind)]


def changed_logins(preview: Preview) -> list[tuple[str, dict[str, Login], dict[str, Login]]]:
    """Returns the name of each cluster that is configured again, with its users before and after."""
    # A login machine comes later and so replaces its cluster's controller, which has only the admins' keys.
    by_cluster = {each.cluster: each for each in reconfigurations(preview) if each.is_known}
    return [(cluster, each.old.logins, each.new.logins) for cluster, each in by_cluster.items()]


def _files(command: Inputs) -> MachineFiles:
    source = command.get("source")
    script = source.get("script", "") if isinstance(source, dict) else ""
    return MachineFiles({name: _unquoted(word) for name, word in _STAGED_FILE.findall(script)})


def _unquoted(word: str) -> str:
    return word.removeprefix("'").removesuffix("'").replace(_QUOTED_APOSTROPHE, "'")


def _options(line: str) -> Options:
    """Returns the `KEY=VALUE` pairs of a line of slurm.conf. A time limit gets its unit, for the report's reader."""
    options = {key: value.strip('"') for key, value in _OPTION.findall(line)}
    if options.get("MaxTime", "").isdecimal():
        options["MaxTime"] += " minutes"
    return options
