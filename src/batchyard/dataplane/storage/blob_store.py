"""Lists, reads and writes the blobs of one storage account.

The package's docstring defines "piece" and "draft".
"""

import base64
import contextlib
import hashlib
import math
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

from azure.core import MatchConditions
from azure.core.credentials import TokenCredential
from azure.core.exceptions import ResourceNotFoundError
from azure.storage.blob import BlobBlock, BlobClient, BlobProperties, BlobServiceClient, ContentSettings

from batchyard.dataplane.storage import drafts
from batchyard.dataplane.storage.blob_errors import AccessAdvice, BlobProblem, advise_role, explaining
from batchyard.dataplane.transport.sign_in import pooled_transport

PIECE_BYTES = 4 * 2**20
"""One request moves this much. It is the largest range for which storage returns an MD5."""
PIECES_AT_ONCE = 8

_READ_BYTES = 2**18
_MOST_BLOCKS = 50_000
_BLOCK_ID_LENGTH = 32
_SHORTEST_BLOCK_ID = 16
_RETRIES: dict[str, Any] = {
    "retry_total": 6,
    "retry_read": 6,
    "retry_status": 6,
    "initial_backoff": 1,
    "increment_base": 2,
    "random_jitter_range": 1,
}
_SENDING: dict[str, Any] = {"validate_content": True, "connection_timeout": 900}
"""These are the options of an upload. Its timeout also covers sending the whole body, which takes minutes when many
requests share a slow line."""

OnBytes = Callable[[int, bool], None]
"""It is told the size of each piece that is done, and whether that was moved now and not by an earlier attempt."""


@dataclass(frozen=True, slots=True)
class Blob:
    """One version of a file in Blob Storage."""

    container: str
    name: str
    size: int
    modified: datetime
    md5: bytes | None
    """A blob that was uploaded in blocks has this only if its uploader supplied it."""
    etag: str
    """This changes with every write."""
    is_compressed: bool = False
    """It has a Content-Encoding. It is read as it is stored, and not unpacked."""

    @property
    def path(self) -> str:
        return f"{self.container}/{self.name}"


class _CutShort(BlobProblem):
    """A reply had less of the blob than was asked for."""


def _ignore_bytes(size: int, is_moved: bool) -> None:
    pass


class BlobStore:
    """The blobs of one storage account. Threads may share it, and every failure is a `BatchyardError`.

    A read gives the version that its `Blob` describes, or fails. It never mixes two versions.
    """

    def __init__(self, url: str, credential: TokenCredential, advise: AccessAdvice = advise_role) -> None:
        """Makes a client for the account, without a request.

        :param url: The account's blob endpoint, such as `https://NAME.blob.core.windows.net`.
        """
        self.url = url.rstrip("/")
        self._advise = advise
        transport = pooled_transport(url)
        transport.connection_config.data_block_size = _READ_BYTES
        self._service = BlobServiceClient(self.url, credential, transport=transport, **_RETRIES)

    def list(self, container: str, prefix: str = "", *, to_write: bool = False) -> Iterator[Blob]:
        """Yields the blobs whose names start with the prefix, without those that only mark a folder.

        :param to_write: A write is to follow, so a refusal advises the role for that.
        """
        with explaining(self.url, container, prefix, "write" if to_write else "list", self._advise):
            listing = self._service.get_container_client(container).list_blobs(prefix or None, include=["metadata"])
            for properties in listing:
                if not _marks_folder(properties):
                    yield _blob_of(container, properties)

    def find(self, container: str, name: str) -> Blob | None:
        """Returns the blob of this name, or None if there is none or it only marks a folder."""
        with explaining(self.url, container, name, "read", self._advise):
            try:
                properties = self._client(container, name).get_blob_properties()
            except ResourceNotFoundError as error:
                if getattr(error, "error_code", None) == "ContainerNotFound":
                    raise
                return None
        return None if _marks_folder(properties) else _blob_of(container, properties)

    def chunks(self, blob: Blob) -> Iterator[bytes]:
        """Yields the content. If that does not match the blob's MD5, it raises after the last chunk."""
        digest = _new_md5()
        for piece in self._pieces(blob, 0):
            digest.update(piece)
            yield piece
        _require_md5(blob, digest.digest())

    def tail(self, blob: Blob, size: int) -> bytes:
        """Returns the last `size` bytes, or the whole of a shorter blob."""
        return b"".join(self._pieces(blob, max(0, blob.size - size)))

    def save(self, blob: Blob, target: Path, on_bytes: OnBytes = _ignore_bytes) -> None:
        """Downloads a blob to a file, and continues an earlier attempt if there was one.

        The target is replaced in one step, once the content is whole and checked.
        """
        draft = drafts.draft_of(target, blob.etag)
        with _explaining_file(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            # The search for other drafts lists the whole folder, so it is not made for each of many small files.
            if blob.size > PIECE_BYTES:
                drafts.remove_other_drafts(target, draft)
            try:
                with drafts.open_draft(draft) as file:
                    self._complete(blob, file, on_bytes)
                    written = os.fstat(file.fileno())
                _put_in_place(blob, draft, written, target)
            except _CutShort:
                # What the draft has so far is sound, so the next attempt can go on from there.
                raise
            except (BlobProblem, OSError):
                # A lost connection or a missing role raises another `BatchyardError`, and so keeps the draft too.
                draft.unlink(missing_ok=True)
                raise

    def put(self, source: Path, container: str, name: str, on_bytes: OnBytes = _ignore_bytes) -> None:
        """Uploads a file, and reuses the blocks of an earlier attempt if there was one.

        The blob is replaced in one step, and its MD5 is recorded.
        """
        with (
            _explaining_file(source),
            explaining(self.url, container, name, "write", self._advise),
            source.open("rb") as file,
        ):
            client = self._client(container, name)
            before = os.fstat(file.fileno())
            if before.st_size <= PIECE_BYTES:
                content = file.read()
                _require_unchanged(source, file, before)
                settings = ContentSettings(content_md5=bytearray(_new_md5(content).digest()))
                client.upload_blob(content, overwrite=True, content_settings=settings, **_SENDING)
                on_bytes(len(content), True)
            else:
                blocks, md5 = _stage_blocks(client, file, before.st_size, on_bytes)
                _require_unchanged(source, file, before)
                client.commit_block_list(blocks, ContentSettings(content_md5=bytearray(md5)))

    def _complete(self, blob: Blob, draft: BinaryIO, on_bytes: OnBytes) -> None:
        """Downloads what the draft still lacks of the blob, and checks the whole against the blob's MD5."""
        digest = _new_md5()
        while piece := draft.read(PIECE_BYTES):
            digest.update(piece)
            on_bytes(len(piece), False)
        for piece in self._pieces(blob, draft.tell()):
            draft.write(piece)
            # Without an MD5 to compare with, hashing would only slow the download.
            if blob.md5:
                digest.update(piece)
            on_bytes(len(piece), True)
        _require_md5(blob, digest.digest())

    def _pieces(self, blob: Blob, start: int) -> Iterator[bytes]:
        """Yields the content from `start` on, in order, while the next few pieces are already on their way."""
        offsets = range(start, blob.size, PIECE_BYTES)
        if len(offsets) == 1:
            yield self._piece(blob, start)
            return
        pending: deque[Future[bytes]] = deque()
        with ThreadPoolExecutor(PIECES_AT_ONCE) as executor:
            for offset in offsets:
                pending.append(executor.submit(self._piece, blob, offset))
                if len(pending) == PIECES_AT_ONCE:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _piece(self, blob: Blob, offset: int) -> bytes:
        """Downloads one piece. If the blob has no MD5 to check the whole by, the SDK checks that of each piece."""
        size = min(PIECE_BYTES, blob.size - offset)
        with explaining(self.url, blob.container, blob.name, "read", self._advise):
            download = self._client(blob.container, blob.name).download_blob(
                offset,
                size,
                etag=f'"{blob.etag}"',
                match_condition=MatchConditions.IfNotModified,
                # With `validate_content` on and `decompress` off, the SDK returns no bytes. So a plain blob is
                # "decompressed", which does nothing to it. A compressed one is read as it is stored, and unchecked.
                decompress=not blob.is_compressed,
                validate_content=blob.md5 is None and not blob.is_compressed,
            )
            piece = b"".join(download.chunks())
        if len(piece) != size:
            raise _CutShort(f"{blob.path}: it was cut short on the way. Try again.")
        return piece

    def _client(self, container: str, name: str) -> BlobClient:
        if not name or {".", ".."} & set(name.split("/")):
            # An HTTP client resolves such steps, and so would ask for another blob.
            raise BlobProblem(f"{container}/{name}: no URL can name this blob. Rename it.")
        return self._service.get_blob_client(container, name)


def _put_in_place(blob: Blob, draft: Path, written: os.stat_result, target: Path) -> None:
    """Makes a complete draft the target, with the blob's time and any permissions that the target had.

    :param written: The status of the file that was written, by which it is known under another name.
    """
    try:
        os.utime(draft, ns=(_saved_mtime_ns(blob), _saved_mtime_ns(blob)))
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except FileNotFoundError:
        # Two downloads of one blob to one target share the draft, and the other may have put it in place first.
        if not target.is_file() or not os.path.samestat(written, target.stat()):
            raise


def has_same_content(blob: Blob, file: Path) -> bool:
    """Tells whether the file is known to hold what the blob does.

    If the blob has no MD5, that is known only of a file that `save` wrote from this version and nobody has touched.
    """
    with _explaining_file(file):
        if not file.is_file() or file.stat().st_size != blob.size:
            return False
        if blob.md5 is None:
            return file.stat().st_mtime_ns == _saved_mtime_ns(blob)
        with file.open("rb") as content:
            return hashlib.file_digest(content, _new_md5).digest() == blob.md5


def _saved_mtime_ns(blob: Blob) -> int:
    """Returns the time that a saved file gets, in nanoseconds.

    Storage gives whole seconds, and a blob can be written twice in one. So the ETag supplies the microseconds.
    """
    microseconds = int.from_bytes(_new_md5(blob.etag.encode()).digest()) % 10**6
    return int(blob.modified.timestamp()) * 10**9 + microseconds * 10**3


def _stage_blocks(client: BlobClient, file: BinaryIO, size: int, on_bytes: OnBytes) -> tuple[list[BlobBlock], bytes]:
    """Uploads the blocks of a file that storage lacks, without committing them. Returns all its blocks and its MD5.

    The SDK's own upload in blocks neither resumes nor records an MD5. Here a block's id is the MD5 of the file up to
    the block's end, so a block that storage has kept under that id holds the right bytes.
    """
    # All of a blob's block ids must have one length, so ours take that of any blocks that another program has left.
    kept_sizes, id_length = _kept_blocks(client)
    if id_length < _SHORTEST_BLOCK_ID:
        # Either there are no blocks, or their ids are too short to hold enough of an MD5. In the second case storage
        # may refuse ours, and the error then tells the user to delete the blob.
        id_length = _BLOCK_ID_LENGTH
    block_bytes = max(PIECE_BYTES, math.ceil(size / _MOST_BLOCKS))

    def stage(block_id: str, content: bytes) -> None:
        is_needed = kept_sizes.get(block_id) != len(content)
        if is_needed:
            client.stage_block(block_id, content, **_SENDING)
        on_bytes(len(content), is_needed)

    digest = _new_md5()
    blocks = []
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(PIECES_AT_ONCE) as executor:
        while file.tell() < size and (content := file.read(block_bytes)):
            digest.update(content)
            block_id = digest.hexdigest().ljust(id_length, "0")[:id_length]
            blocks.append(BlobBlock(block_id))
            pending.append(executor.submit(stage, block_id, content))
            if len(pending) == PIECES_AT_ONCE:
                pending.popleft().result()
        for future in pending:
            future.result()
    return blocks, digest.digest()


def _kept_blocks(client: BlobClient) -> tuple[dict[str, int], int]:
    """Returns the size of each block that storage holds for the blob, by id, and the length of their ids in bytes."""
    replies: list[Any] = []
    try:
        committed, uncommitted = client.get_block_list("all", raw_response_hook=replies.append)
    except ResourceNotFoundError:
        return {}, 0
    # The SDK gives a binary id in Base64 and any other id decoded, so the length is read from the reply itself.
    reply = ElementTree.fromstring(replies[-1].http_response.body())
    encoded_id = reply.findtext("UncommittedBlocks/Block/Name") or reply.findtext("CommittedBlocks/Block/Name") or ""
    return {block.id: block.size for block in [*uncommitted, *committed]}, len(base64.b64decode(encoded_id))


def _new_md5(content: bytes = b"") -> "hashlib._Hash":
    return hashlib.md5(content, usedforsecurity=False)


def _require_md5(blob: Blob, md5: bytes) -> None:
    if blob.md5 and blob.md5 != md5:
        raise BlobProblem(
            f"{blob.path}: what arrived does not match the blob's MD5. Try again, or else upload it anew."
        )


def _require_unchanged(source: Path, file: BinaryIO, before: os.stat_result) -> None:
    now = os.fstat(file.fileno())
    if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        raise BlobProblem(f"{source}: it changed while it was read. Try again when nothing writes to it.")


@contextlib.contextmanager
def _explaining_file(file: Path) -> Iterator[None]:
    """Turns an `OSError` inside the block into a `BlobProblem` that names the file."""
    try:
        yield
    except OSError as error:
        raise BlobProblem(f"{file}: {error.strerror or error}.") from None


def _marks_folder(properties: BlobProperties) -> bool:
    """Tells whether a blob only stands for a folder.

    A hierarchical account and blobfuse mark a folder by metadata, and other programs by a slash at the end.
    """
    metadata = {key.lower(): value.lower() for key, value in (properties.metadata or {}).items() if value}
    return metadata.get("hdi_isfolder") == "true" or (properties.name.endswith("/") and not properties.size)


def _blob_of(container: str, properties: BlobProperties) -> Blob:
    md5 = bytes(properties.content_settings.content_md5 or b"") or None
    # A listing gives an ETag without the quotes that it has in a header.
    etag = properties.etag.strip('"')
    is_compressed = bool(properties.content_settings.content_encoding)
    return Blob(container, properties.name, properties.size, properties.last_modified, md5, etag, is_compressed)
