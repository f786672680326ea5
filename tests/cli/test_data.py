"""`batchyard data` and the client under it, against the sandbox's Blob Storage."""

import dataclasses
import hashlib
import os
import random
import signal
import subprocess
import sys

import pytest

from batchyard.client import data
from batchyard.client.workspace import Workspace
from batchyard.dataplane.storage import blob_store
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.errors import BatchyardError
from batchyard.outputs import StackOutputs
from batchyard.plan.access.roles import Role
from tests.storage_account import OTHER, WRITER, StorageAccount

TREE = {"a.txt": b"one", "deep/er/b ü.txt": b"two", "empty": b"", ".hidden": b"three"}
PIECE = 2**16
LARGE = random.Random(0).randbytes(40 * PIECE)

KILLED_HALFWAY = f"""
import os, signal, sys
from pathlib import Path
from batchyard.dataplane.storage import blob_store, transfers
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.plan.clouds import PUBLIC

def die_halfway(progress):
    if progress.bytes_done > progress.bytes_total / 2:
        os.kill(os.getpid(), signal.SIGKILL)

blob_store.PIECE_BYTES = {PIECE}
url, direction, folder = sys.argv[1:]
store = blob_store.BlobStore(url, SignIn({{}}, os.environ).credential(PUBLIC))
if direction == "up":
    transfers.upload_files(store, Path(folder), "data", "", die_halfway)
else:
    transfers.save_blobs(store, [(blob, blob.name) for blob in store.list("data")], Path(folder), die_halfway)
"""


def write(folder, tree):
    for name, content in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def workspace_of(storage, principal):
    """It has the outputs that a stack with this storage would have."""
    cloud = storage.cloud
    outputs = {
        "schemaVersion": 1,
        "resourceGroup": cloud.name,
        "account": {"id": cloud.account_id, "name": cloud.name, "url": cloud.url},
        "network": {"id": "", "subnetIds": {}},
        "storage": {"id": storage.id, "name": storage.name, "blobEndpoint": storage.url},
    }
    sign_in = SignIn({}, cloud.project.environment(principal))
    return Workspace(cloud.batch, sign_in, outputs=StackOutputs.read(outputs))


@pytest.fixture
def storage(cloud):
    return StorageAccount(cloud)


@pytest.fixture
def workspace(storage, monkeypatch):
    """The commands get it too."""
    made = workspace_of(storage, WRITER)
    monkeypatch.setattr("batchyard.cli.commands.data.open_workspace", lambda *_, **__: made)
    return made


def test_a_folder_goes_up_and_comes_down_and_only_what_changed_moves_again(run, workspace, storage, tmp_path):
    write(tmp_path / "in", TREE)
    assert run("data", "upload", "in", "data/set").err == "Uploaded 4 file(s) to data/set (11 bytes).\n"
    assert storage.names() == sorted(f"set/{name}" for name in TREE)
    assert run("data", "download", "data/set/", "--to", "out").err == "Downloaded 4 file(s) to out (11 bytes).\n"
    assert read(tmp_path / "out") == TREE

    before = (tmp_path / "in/a.txt").stat()
    write(tmp_path / "in", {"a.txt": b"uno"})
    os.utime(tmp_path / "in/a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run("data", "upload", "in", "data/set").err.endswith(
        "1 file(s) to data/set (3 bytes). Skipped 3 unchanged.\n"
    )
    write(tmp_path / "out", {".hidden": b"THREE", "mine": b"stays"})
    assert data.download(workspace, "data/set", "out") == data.Transferred(files=2, bytes=8, skipped=2)
    assert read(tmp_path / "out") == {**TREE, "a.txt": b"uno", "mine": b"stays"}


def test_a_prefix_is_a_whole_name(run, workspace, storage, tmp_path):
    write(storage.directory, {"a/1": b"1", "ab/2": b"2", "a.txt": b"3"})
    assert [row[:2] for row in run("data", "list", "data/a").rows] == [["a/1", "1"]]
    assert [blob["name"] for blob in run("data", "list", "data", "--json").json] == ["a.txt", "a/1", "ab/2"]
    assert run("data", "list", "data/a.t").err == "There is nothing at data/a.t.\n"
    run("data", "download", "data/a", "--to", "out")
    run("data", "download", "data/ab/2", "--to", "out")
    assert read(tmp_path / "out") == {"1": b"1", "2": b"2"}
    assert "nothing at data/b" in run("data", "download", "data/b", "--to", "none", status=1).err
    assert not (tmp_path / "none").exists()


def test_a_file_keeps_its_name(run, workspace, storage, tmp_path):
    write(tmp_path, {"a.txt": b"one"})
    for destination in ("data", "data/x", "data/y/a.txt", "data/z/a.txt/"):
        run("data", "upload", "a.txt", destination)
    assert storage.names() == ["a.txt", "x/a.txt", "y/a.txt", "z/a.txt/a.txt"]
    (listed,) = run("data", "list", "data/a.txt", "--json").json
    assert listed["md5"] == hashlib.md5(b"one").hexdigest()


@pytest.mark.parametrize("place", ["", "/data", "Data/a", "data/../other", "data//a", "https://a.example/data"])
def test_a_bad_destination_is_wrong_usage(run, workspace, storage, tmp_path, place):
    run("data", "upload", write(tmp_path / "in", TREE), place, status=2)
    assert storage.names() == []


def test_an_upload_follows_links_and_reports_what_cannot_be_a_blob(run, workspace, storage, tmp_path):
    folder = write(tmp_path / "in", {"good": b"1", "back\\slash": b"2", "dot./a": b"3", os.fsdecode(b"\xff"): b"4"})
    (folder / "linked").symlink_to(write(tmp_path / "elsewhere", {"b": b"5"}))
    (folder / "loop").symlink_to(folder)
    (folder / "broken").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")
    said = run("data", "upload", "in", "data", status=1).err
    assert storage.names() == ["good", "linked/b"]
    assert "Uploaded 2 file(s)" in said and "6 of 8 files could not be copied" in said
    (tmp_path / "empty").mkdir()
    assert "no files in empty" in run("data", "upload", "empty", "data", status=1).err


def test_no_name_leads_out_of_the_folder(workspace, storage, tmp_path):
    """The sandbox cannot store such names, so one blob is saved under each."""
    storage.data.upload_blob("a", b"new")
    store = data.blob_store(workspace)
    blob = store.find("data", "a")
    outside = write(tmp_path / "outside", {"file": b"old"})
    out = write(tmp_path / "out", {"is-file": b"old", "is-folder/kept": b"old"})
    (out / "link").symlink_to(outside)
    (out / "file-link").symlink_to(outside / "file")
    refused = ["../outside/a", str(outside / "a"), "..\\outside\\a", "x//a", "x/./a", "x/", "", "a\0"]
    refused += ["link/a", "link/new/a", "is-file/a", "is-file/deep/a", "is-folder", "clash", "n" * 300]
    with pytest.raises(data.TransferIncomplete) as raised:
        data.save_blobs(store, [(blob, name) for name in [*refused, "file-link", "clash/a", "n" * 255]], out)
    assert len(raised.value.problems) == len(refused)
    assert [file.name for file in outside.iterdir()] == ["file"] and read(outside) == {"file": b"old"}
    saved = dict.fromkeys(["file-link", "clash/a", "n" * 255], b"new")
    assert read(out) == {"is-file": b"old", "is-folder/kept": b"old", **saved}


def test_two_blobs_never_share_a_file(workspace, storage, tmp_path):
    write(storage.directory, {"one": b"1", "two": b"2", "marker": b""})
    store = data.blob_store(workspace)
    marker, one, two = store.list("data")
    # With this link, the two spellings are one folder, as they are on macOS.
    (tmp_path / "out/dir").mkdir(parents=True)
    (tmp_path / "out/DIR").symlink_to("dir")
    targets = [(one, "same"), (two, "same"), (one, "dir/a"), (two, "DIR/a"), (one, "b"), (two, "B"), (marker, "dir")]
    with pytest.raises(data.TransferIncomplete) as raised:
        data.save_blobs(store, targets, tmp_path / "out")
    assert [problem.partition(":")[0] for problem in raised.value.problems] == ["DIR/a", "same"]
    assert read(tmp_path / "out") == {"same": b"1", "dir/a": b"1", "b": b"1", "B": b"2"}


def kill_halfway(storage, direction, folder):
    command = [sys.executable, "-c", KILLED_HALFWAY, storage.url, direction, folder]
    ended = subprocess.run(command, env=storage.cloud.project.environment(WRITER), timeout=120)
    assert ended.returncode == -signal.SIGKILL


def test_a_killed_transfer_leaves_no_half_file_and_goes_on_where_it_was(workspace, storage, tmp_path, monkeypatch):
    monkeypatch.setattr(blob_store, "PIECE_BYTES", PIECE)
    source = write(tmp_path / "in", {"large": LARGE})
    storage.data.upload_blob("large", b"old")
    kill_halfway(storage, "up", source)
    assert storage.read("large") == b"old"
    assert 0 < data.upload(workspace, source, "data").bytes <= len(LARGE) / 2
    assert storage.read("large") == LARGE

    out = write(tmp_path / "out", {"large": b"old"})
    kill_halfway(storage, "down", out)
    assert (out / "large").read_bytes() == b"old"
    assert 0 < data.download(workspace, "data", out).bytes <= len(LARGE) / 2
    assert read(out) == {"large": LARGE}


def test_what_an_interrupted_transfer_left_is_not_used_for_other_content(workspace, storage, tmp_path, monkeypatch):
    def interrupt_halfway(progress):
        if progress.bytes_done > progress.bytes_total / 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(blob_store, "PIECE_BYTES", PIECE)
    source = write(tmp_path / "in", {"large": LARGE})
    with pytest.raises(KeyboardInterrupt):
        data.upload(workspace, source, "data", interrupt_halfway)
    write(source, {"large": b"x" + LARGE[1:]})
    data.upload(workspace, source, "data")
    assert storage.read("large") == b"x" + LARGE[1:]

    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        data.download(workspace, "data", out, interrupt_halfway)
    with pytest.raises(BatchyardError, match="no files in"):
        data.upload(workspace, out, "data/copy")
    write(storage.directory, {"large": LARGE})
    data.download(workspace, "data", out)
    assert read(out) == {"large": LARGE}


def test_progress_ends_at_the_totals_and_nothing_is_printed(workspace, tmp_path, capfd):
    source = write(tmp_path / "in", TREE)
    for _ in ("moves", "skips"):
        seen = []
        data.upload(workspace, source, "data", seen.append)
        assert (seen[0], seen[-1]) == (data.TransferProgress(0, 4, 0, 11), data.TransferProgress(4, 4, 11, 11))
    assert capfd.readouterr() == ("", "")


def test_a_transfer_gets_through_failing_requests(workspace, storage, tmp_path, monkeypatch):
    monkeypatch.setattr(blob_store, "PIECE_BYTES", PIECE)
    monkeypatch.setattr("azure.storage.blob.ExponentialRetry.get_backoff_time", lambda *_: 0)
    storage.cloud.project.faults(requests={"rate": 0.1})
    tree = {**TREE, "large": LARGE}
    data.upload(workspace, write(tmp_path / "in", tree), "data")
    data.download(workspace, "data", tmp_path / "out")
    assert read(tmp_path / "out") == tree


def test_a_refusal_names_the_key_that_grants_the_role(storage, tmp_path):
    workspace = workspace_of(storage, OTHER)
    source = write(tmp_path / "in", TREE)
    with pytest.raises(data.StorageRefused, match=r"storage\.containers\.data\.readers"):
        data.download(workspace, "data/a", tmp_path)
    with pytest.raises(data.StorageRefused, match=r"storage\.containers\.data\.writers"):
        data.upload(workspace, source, "data")
    storage.cloud.grant(OTHER, Role.BLOB_READER, storage.data_id)
    assert list(data.list_data(workspace, "data")) == []
    with pytest.raises(data.StorageRefused, match=r"storage\.containers\.data\.writers"):
        data.upload(workspace, source, "data")


def test_only_a_storage_account_is_opened(workspace, storage):
    assert data.blob_store(workspace, f"{storage.data_url}/a?sig=secret").url == storage.url.rstrip("/")
    with pytest.raises(BatchyardError, match=r"127\.0\.0\.1 is not a storage account"):
        data.blob_store(workspace, "https://127.0.0.1/data")
    with pytest.raises(BatchyardError, match="Only a stack knows"):
        data.blob_store(dataclasses.replace(workspace, outputs=None))
