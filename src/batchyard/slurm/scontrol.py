"""Slurm, by its commands."""

import itertools
import os
import re
import socket
import subprocess
from collections.abc import Iterable

from batchyard.slurm.cluster import Name

_COMMAND_SECONDS = 60


class SlurmError(Exception):
    pass


def run(*command: str, seconds: float = _COMMAND_SECONDS, check: bool = True) -> str:
    env = {**os.environ, "SLURM_TIME_FORMAT": "%s"}
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=seconds, env=env)
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} did not end in {seconds:.0f} s") from None
    if check and result.returncode:
        raise SlurmError(f"{' '.join(command)[:200]}: {(result.stderr or result.stdout).strip()[-1000:]}")
    return result.stdout


def is_in_control() -> bool:
    """Of a pair, only the first that answers acts."""
    answering = re.findall(r" at (\S+) is UP", run("scontrol", "ping", check=False))
    return answering[:1] == [socket.gethostname().partition(".")[0]]


def read_names() -> dict[str, Name]:
    if not (names := parse_names(run("scontrol", "--all", "show", "nodes"))):
        raise SlurmError("Slurm lists no nodes")
    return names


def parse_names(text: str) -> dict[str, Name]:
    names = {}
    for record in re.split(r"^NodeName=", text, flags=re.M)[1:]:
        if not (state := re.search(r"^ +State=(\S+)", record, re.M)):
            raise SlurmError(f"A node has no state: {record[:200]}")
        reason = re.search(r"^ +Reason=(.*?)(?: \[[^@\]]*@(\d+)\])? *$", record, re.M)
        address = re.search(r"^ +NodeAddr=(\d+\.\d+\.\d+\.\d+)\s", record, re.M)
        names[record.split()[0]] = Name(
            frozenset(re.findall(r"[A-Z_]+", state[1])),
            reason[1] if reason else "",
            float(reason[2] or 0) if reason else 0,
            address[1] if address else "",
        )
    return names


def update(changes: Iterable[tuple[str, str, str]]) -> list[str]:
    """One command for all names with the same change, and `down` before the rest. Returns the errors."""
    errors = []
    ordered = sorted(changes, key=lambda change: (change[1] != "down", change[1:]))
    for (state, reason), same in itertools.groupby(ordered, key=lambda change: change[1:]):
        words = [f"nodename={','.join(change[0] for change in same)}", *[f"state={state}"] * bool(state)]
        words += ["reason=" + " ".join(re.sub(r"[^ -~]|[\"'\[\]]", " ", reason).split())[:300]] * bool(reason)
        try:
            run("scontrol", "update", *words)
        except SlurmError as error:
            errors.append(str(error))
    return errors
