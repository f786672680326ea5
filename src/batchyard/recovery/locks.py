"""Finds out who holds a stack's lock. Each kind of backend shows that in its own way."""

import json
import re
import socket
import subprocess
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from batchyard.recovery.file_backend import backend_folder

_LOCK_LINE = re.compile(r"created by (?P<user>.*)@(?P<host>\S+) \(pid (?P<pid>\d+)\) at (?P<time>\S+)")
_PS_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Lock:
    """A lock on a stack's state, with the user, machine and process that hold it. Pulumi Cloud gives only the user."""

    holder: str
    host: str | None = None
    pid: int | None = None
    since: datetime | None = None

    def __str__(self) -> str:
        text = self.holder
        if self.host:
            text += f" on {self.host} (process {self.pid})"
        if self.since:
            text += f" since {self.since.astimezone():%Y-%m-%d %H:%M:%S}"
        return text

    def is_held_by_a_process_here(self) -> bool:
        if self.pid is None or self.host != socket.gethostname():
            return False
        # The holder may have ended, and its process id may since have been given to another program.
        return "pulumi" in _program_of(self.pid)


def locks_in_folder(backend_url: str, qualified_stack: str) -> list[Lock]:
    """Reads a stack's locks from a `file://` backend, which keeps a file for each."""
    locks = []
    for file in sorted((backend_folder(backend_url) / "locks" / qualified_stack).glob("*.json")):
        try:
            lock = json.loads(file.read_bytes())
        except (FileNotFoundError, ValueError):
            # The lock has just been released, or Pulumi was killed while it wrote the file.
            continue
        locks.append(Lock(lock["username"], lock["hostname"], lock["pid"], datetime.fromisoformat(lock["timestamp"])))
    return locks


def locks_in_refusal(message: str) -> list[Lock]:
    """Reads the error with which a self-managed backend, such as a storage container, refuses a locked stack."""
    locks = []
    for line in _LOCK_LINE.finditer(message):
        locks.append(Lock(line["user"], line["host"], int(line["pid"]), datetime.fromisoformat(line["time"])))
    return locks


def locks_in_summary(summary: str) -> list[Lock]:
    """Reads what `pulumi stack` prints for a stack in Pulumi Cloud."""
    if "Update in progress" not in summary:
        return []
    author = re.search(r"Requested By: (.+)", summary)
    return [Lock(author[1].strip() if author else "someone")]


def _program_of(pid: int) -> str:
    """Returns the program that a process runs, or an empty string if the process has ended or cannot be seen."""
    try:
        # Linux has /proc. Other systems, such as macOS, are asked through `ps`.
        if Path("/proc/self").exists():
            return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").partition("\0")[0]
        command = ["ps", "-p", str(pid), "-o", "comm="]
        return subprocess.run(command, capture_output=True, text=True, timeout=_PS_TIMEOUT_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
