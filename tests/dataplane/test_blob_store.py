import base64
import dataclasses
import gzip
import hashlib
import random
from urllib.parse import quote

import pytest
import requests
from azure.storage.blob import ContentSettings

from batchyard.dataplane.storage import blob_store, drafts
from batchyard.dataplane.storage.blob_errors import BlobProblem, StorageFirewalled, StorageRefused
from batchyard.dataplane.storage.blob_store import BlobStore, has_same_content
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import PUBLIC
from tests.storage_account import OTHER, WRITER, StorageAccount

PIECE = 1000
LARGE = random.Random(0).randbytes(20 * PIECE + 1)


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(blob_store, "PIECE_BYTES", PIECE)


@pytest.fixture
def storage(cloud):
    return StorageAccount(cloud)


@pytest.fixture
def store(storage):
    return store_of(storage, WRITER)


def store_of(storage, principal):
    return BlobStore(storage.url, SignIn({}, storage.cloud.project.environment(principal)).credential(PUBLIC))


@pytest.mark.parametrize("content", [b"", b"short", LARGE], ids=["empty", "short", "large"])
def test_a_file_comes_back_as_it_went(store, tmp_path, content):
    (tmp_path / "in").write_bytes(content)
    store.put(tmp_path / "in", "data", "a b/ü#?%20.bin")
    blob = store.find("data", "a b/ü#?%20.bin")
    assert list(store.list("data", "a b/")) == [blob]
    assert (blob.size, blob.md5) == (len(content), hashlib.md5(content).digest())
    assert b"".join(store.chunks(blob)) == content
    assert store.tail(blob, 3) == content[-3:]
    assert store.tail(blob, 10**6) == content
    store.save(blob, tmp_path / "out/file")
    assert [file.read_bytes() for file in (tmp_path / "out").iterdir()] == [content]


def test_folder_markers_and_missing_blobs_are_not_found(storage, store):
    storage.data.upload_blob("folder", b"", metadata={"hdi_isfolder": "true"})
    assert list(store.list("data")) == []
    assert store.find("data", "folder") is None
    assert store.find("data", "missing") is None
    with pytest.raises(BatchyardError, match="has no container other"):
        store.find("other", "missing")
    with pytest.raises(BlobProblem, match="no URL can name"):
        store.find("data", "../other/a")


def test_a_blob_without_an_md5_is_known_by_its_version(storage, store, tmp_path):
    (storage.directory / "out").write_bytes(LARGE)
    first = store.find("data", "out")
    assert first.md5 is None
    store.save(first, tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == LARGE
    assert has_same_content(first, tmp_path / "out")
    (storage.directory / "out").write_bytes(LARGE[::-1])
    assert not has_same_content(store.find("data", "out"), tmp_path / "out")
    with pytest.raises(BlobProblem, match="data/out: it changed"):
        store.tail(first, 1)


def test_content_that_does_not_match_its_md5_replaces_nothing(storage, store, tmp_path):
    blob = storage.data.upload_blob("a", LARGE)
    blob.set_http_headers(ContentSettings(content_md5=bytearray(16)))
    target = tmp_path / "out/a"
    target.parent.mkdir()
    target.write_text("old")
    with pytest.raises(BlobProblem, match="does not match the blob's MD5"):
        store.save(store.find("data", "a"), target)
    assert [file.read_text() for file in target.parent.iterdir()] == ["old"]
    with pytest.raises(BlobProblem, match="does not match the blob's MD5"):
        list(store.chunks(store.find("data", "a")))


@pytest.mark.parametrize("has_md5", [True, False])
def test_a_compressed_blob_is_saved_as_it_is_stored(storage, store, has_md5):
    packed = gzip.compress(LARGE)
    blob = storage.data.upload_blob("a.gz", packed)
    md5 = bytearray(hashlib.md5(packed).digest()) if has_md5 else None
    blob.set_http_headers(ContentSettings(content_encoding="gzip", content_md5=md5))
    assert b"".join(store.chunks(store.find("data", "a.gz"))) == packed


@pytest.mark.parametrize("block_id", [b"x" * 48, b"\xff" * 64, b"\xff" * 16], ids=["text", "binary", "short"])
def test_blocks_that_another_program_left_are_not_in_the_way(storage, store, tmp_path, block_id):
    query = f"{storage.sas('w')}&comp=block&blockid={quote(base64.b64encode(block_id), safe='')}"
    requests.put(f"{storage.data_url}/a?{query}", b"left over", timeout=60).raise_for_status()
    (tmp_path / "a").write_bytes(LARGE)
    store.put(tmp_path / "a", "data", "a")
    assert storage.read("a") == LARGE


def test_a_file_that_changes_while_it_is_read_is_not_committed(storage, store, tmp_path):
    source = tmp_path / "a"
    source.write_bytes(LARGE)
    with pytest.raises(BlobProblem, match="changed while it was read"):
        store.put(source, "data", "a", lambda *_: source.write_bytes(LARGE * 2))
    assert storage.names() == []


def test_a_refusal_by_the_network_is_told_from_a_missing_role(cloud):
    storage = StorageAccount(cloud, publicNetworkAccess="Disabled")
    storage.add_private_endpoint()
    with pytest.raises(StorageFirewalled, match="publicAccess: false"):
        store_of(storage, WRITER).find("data", "a")
    cloud.project.faults(insideNetwork=True)
    with pytest.raises(StorageRefused, match="Storage Blob Data Reader on data"):
        list(store_of(storage, OTHER).list("data"))


def test_two_downloads_to_one_target_both_succeed(storage, store, tmp_path):
    storage.data.upload_blob("a", LARGE)
    blob = store.find("data", "a")
    target = tmp_path / "out/a"

    def let_another_finish_first(*_):
        if not target.exists():
            store.save(blob, target)

    store.save(blob, target, let_another_finish_first)
    assert [file.read_bytes() for file in target.parent.iterdir()] == [LARGE]


def test_a_download_whose_draft_is_removed_does_not_pass_an_old_file_for_the_new(storage, store, tmp_path):
    storage.data.upload_blob("a", LARGE)
    blob = store.find("data", "a")
    target = tmp_path / "old"
    target.write_bytes(LARGE[::-1])
    with pytest.raises(BlobProblem, match="No such file"):
        store.save(blob, target, lambda *_: drafts.draft_of(target, blob.etag).unlink(missing_ok=True))


def test_a_download_that_is_cut_short_goes_on_where_it_stopped(storage, store, tmp_path):
    storage.data.upload_blob("a", LARGE)
    blob = store.find("data", "a")
    # The last piece of the real blob is then shorter than expected.
    with pytest.raises(BlobProblem, match="cut short"):
        store.save(dataclasses.replace(blob, size=blob.size + 1), tmp_path / "out/a")
    moved = []
    store.save(blob, tmp_path / "out/a", lambda size, is_moved: moved.append(size if is_moved else 0))
    assert (tmp_path / "out/a").read_bytes() == LARGE
    assert sum(moved) == 1


def test_a_file_that_is_replaced_keeps_its_mode(storage, store, tmp_path):
    storage.data.upload_blob("a", b"new")
    (tmp_path / "a").touch(0o600)
    store.save(store.find("data", "a"), tmp_path / "a")
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600
