"""Moving files to and from the sandbox's Blob Storage. `python -m benchmarks.data` runs these alone."""

import filecmp
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from azure.storage.blob import ContainerClient

from batchyard.dataplane.storage.blob_store import BlobStore
from batchyard.dataplane.storage.transfers import upload_files
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.plan.clouds import PUBLIC
from batchyard.sandbox.faults import Faults, RequestFaults
from batchyard.sandbox.project import Sandbox
from benchmarks.azcopy import installed_azcopy
from benchmarks.deploying import ROOT, UP, project, seconds_for

LATENCY_SECONDS = 0.03
SMALL_FILES = 2000
SMALL_FILE_BYTES = 4096
LOOP_FILES = 200
"""The loop's rate does not depend on the count, and 2,000 would take over a minute each time."""
LARGE_FILE_MEGABYTES = 1000
_TRIES = 3
_MOST_SECONDS = 600
_BATCHYARD = str(Path(sys.executable).with_name("batchyard"))


class _Cost(NamedTuple):
    seconds: float
    megabytes: float


def _seconds_of(action: Callable[[str], object], argument: str) -> float:
    start = time.perf_counter()
    action(argument)
    return time.perf_counter() - start


def _small_files(sandbox: Sandbox, url: str) -> dict[str, float]:
    """Each try goes to a new prefix, so that nothing is skipped."""
    folder = sandbox.project / "small"
    folder.mkdir()
    files = [folder / f"{number}.bin" for number in range(SMALL_FILES)]
    for file in files:
        file.write_bytes(random.randbytes(SMALL_FILE_BYTES))
    credential = SignIn({}, os.environ).credential(PUBLIC)

    def own(prefix: str) -> None:
        if upload_files(BlobStore(url, credential), folder, "data", prefix).files != SMALL_FILES:
            raise RuntimeError("Some files were skipped.")

    def loop(prefix: str) -> None:
        container = ContainerClient(url, "data", credential)
        for file in files[:LOOP_FILES]:
            container.upload_blob(prefix + file.name, file.read_bytes(), overwrite=True)

    sandbox.set_faults(Faults(requests=RequestFaults(delay_seconds=LATENCY_SECONDS)))
    tries = [(_seconds_of(own, f"own{number}/"), _seconds_of(loop, f"loop{number}/")) for number in range(_TRIES)]
    sandbox.set_faults(Faults())
    own_rate = SMALL_FILES / min(seconds for seconds, _ in tries)
    loop_rate = LOOP_FILES / min(seconds for _, seconds in tries)
    return {"smallFilesOverLoop": own_rate / loop_rate}


def _cost_of(sandbox: Sandbox, *command: str) -> _Cost:
    """`sandbox run` keeps azcopy off the network. The clock runs inside it, so that its own start does not count."""
    timer = [sys.executable, str(ROOT / "benchmarks/timer.py")]
    output = subprocess.check_output(
        [_BATCHYARD, "sandbox", "run", "--", *timer, *command],
        cwd=sandbox.project,
        stdin=subprocess.DEVNULL,
        timeout=_MOST_SECONDS,
    )
    return _Cost(*json.loads(output))


def _large_file(sandbox: Sandbox, url: str, azcopy_program: Path) -> dict[str, float]:
    """Each side is a whole command, and records or checks the file's MD5. They take turns."""
    # azcopy would otherwise make a folder in the user's home.
    azcopy = ["env", f"HOME={sandbox.project}", str(azcopy_program)]
    source = sandbox.project / "large.bin"
    with source.open("wb") as file:
        for _ in range(LARGE_FILE_MEGABYTES):
            file.write(random.randbytes(10**6))
    commands = {
        "batchyard": (
            [_BATCHYARD, "data", "upload", "large.bin", "data"],
            [_BATCHYARD, "data", "download", "data/large.bin", "--to", "back"],
        ),
        "azcopy": (
            [*azcopy, "copy", "large.bin", f"{url}data/large.bin", "--put-md5"],
            [*azcopy, "copy", f"{url}data/large.bin", "back/large.bin", "--check-md5=FailIfDifferentOrMissing"],
        ),
    }
    container = ContainerClient(url, "data", SignIn({}, os.environ).credential(PUBLIC))
    uploads: dict[str, list[_Cost]] = {name: [] for name in commands}
    downloads: dict[str, list[_Cost]] = {name: [] for name in commands}
    for _ in range(_TRIES):
        for name, (upload, download) in commands.items():
            uploads[name].append(_cost_of(sandbox, *upload))
            downloads[name].append(_cost_of(sandbox, *download))
            if not filecmp.cmp(source, sandbox.project / "back/large.bin", shallow=False):
                raise RuntimeError(f"{name} did not bring the file back.")
            shutil.rmtree(sandbox.project / "back")
            container.delete_blob("large.bin")
    return {
        "largeUploadOverAzcopy": _best(uploads["batchyard"]) / _best(uploads["azcopy"]),
        "largeDownloadOverAzcopy": _best(downloads["batchyard"]) / _best(downloads["azcopy"]),
        "peakMegabytesForALargeFile": max(cost.megabytes for cost in uploads["batchyard"] + downloads["batchyard"]),
    }


def _best(costs: Sequence[_Cost]) -> float:
    return min(cost.seconds for cost in costs)


def measure() -> dict[str, float]:
    # Without a network of its own, nothing would stop azcopy from calling its makers.
    subprocess.run(["unshare", "--map-root-user", "--net", "true"], check=True)
    # It is installed first, since npm reaches no registry from the sandbox's environment.
    azcopy = installed_azcopy()
    with project(storage={"containers": {"data": {}}}) as sandbox:
        seconds_for("pulumi", *UP, sandbox=sandbox)
        url = sandbox.outputs()["storage"]["blobEndpoint"]
        with mock.patch.dict(os.environ, sandbox.environment(), clear=True):
            return _small_files(sandbox, url) | _large_file(sandbox, url, azcopy)


if __name__ == "__main__":
    sys.stdout.writelines(f"{name:<32}{value:>8.2f}\n" for name, value in measure().items())
