"""Saves what a pool's failed nodes have written, before those nodes are given back."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from batchyard.dataplane.files.listing import RemoteFile, list_files
from batchyard.dataplane.masking.logs import masked_end
from batchyard.dataplane.pools.pool_state import FAULT_FIELDS, FAULTY, FaultyNode
from batchyard.dataplane.storage.transfer_names import place_in
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.errors import BatchyardError

_MOST_NODES_OF_A_KIND = 20
_MOST_MOUNT_LOGS = 20
_MOST_BYTES_OF_A_LOG = 2**20
_START_TASK_LOGS = ("startup/stdout.txt", "startup/stderr.txt")


def save_failure_logs(batch: Batch, pool_id: str, failure: str, folder: Path, secrets: Sequence[str]) -> int:
    """Writes the failure into the folder, and the state and logs of the nodes that do not work, without their secrets.

    Returns the number of nodes that it has saved, which in a large pool are only a sample of those.

    :param folder: Its links must be resolved already, as `place_in` requires.
    """
    folder.mkdir(parents=True, exist_ok=True)
    # A project that an earlier batchyard made lacks this folder in its own .gitignore.
    (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    (folder / "error.txt").write_text(f"{failure}\n", encoding="utf-8")
    nodes = list(_sample(_nodes_that_do_not_work(batch, pool_id)))
    # The client usually retries a 403, in case a new role has yet to take effect. But a node also answers 403 for a
    # file that it cannot open, and no wait would mend that.
    batch = batch.without_waiting()
    for node in nodes:
        _write(place_in(folder, f"{node.id}/fault.txt"), f"{node.state} since {node.since}\n{node.description}\n")
        # An unusable node often serves no files at all.
        with contextlib.suppress(BatchyardError):
            for log in _logs_of(batch, path("pools", pool_id, "nodes", node.id)):
                text = masked_end(batch, log.resource, _MOST_BYTES_OF_A_LOG, secrets)
                if text:
                    _write(place_in(folder, f"{node.id}/{log.name}"), text)
    return len(nodes)


def _nodes_that_do_not_work(batch: Batch, pool_id: str) -> list[FaultyNode]:
    """Lists the failed nodes, and those whose start task has not ended, since it may hang."""
    where = any_of("state", *FAULTY, "waitingforstarttask")
    with ignoring("PoolNotFound"):
        nodes = batch.list(path("pools", pool_id, "nodes"), select=FAULT_FIELDS, where=where)
        return [FaultyNode.read(node) for node in nodes]
    return []


def _sample(nodes: Sequence[FaultyNode]) -> Iterator[FaultyNode]:
    """Yields some nodes of each kind of fault, so that a large pool is not kept waiting, and billing, for its logs."""
    kinds = defaultdict(list)
    for node in nodes:
        kinds[node.state, node.code, node.exit_code].append(node)
    for alike in kinds.values():
        yield from alike[:_MOST_NODES_OF_A_KIND]


def _logs_of(batch: Batch, node_path: str) -> Iterator[RemoteFile]:
    """Yields the start task's logs, which may not exist, and then the mounts' logs that are not empty."""
    for name in _START_TASK_LOGS:
        yield RemoteFile(name, f"{node_path}/files{path(name)}", size=None)
    # The mounts' logs lie beside the mounted file systems, which may hold millions of files. So this lists one level.
    files = list_files(batch, node_path, recursive=False, prefix="fsmounts/")
    # Each mount has two entries there: its own folder and its log.
    for file in itertools.islice(files, 2 * _MOST_MOUNT_LOGS):
        if file.size and file.name.endswith(".log"):
            yield file


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
