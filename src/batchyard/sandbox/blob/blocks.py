"""A block list names the blocks that make up a blob. Each is newly staged, or is a part of the blob as it was."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import Element

from batchyard.sandbox.blob.properties import Block, from_base64
from batchyard.sandbox.storage.errors import StorageError

_MAX_BLOCKS = 50_000
_MAX_ID_BYTES = 64


@dataclass(frozen=True)
class Piece:
    """This says where the content of one block of a new blob is."""

    block: Block
    staged_file: Path | None = None
    """This is None for a block that is taken from the old blob."""
    offset: int = 0
    """A block that is not staged starts here in the old blob."""


def require_valid_id(block_id: str, staged_ids: Iterable[str]) -> None:
    length = len(from_base64(block_id))
    if not 0 < length <= _MAX_ID_BYTES:
        message = f"The parameter blockid must be 1 to {_MAX_ID_BYTES} bytes in Base64."
        raise StorageError(400, "InvalidQueryParameterValue", message)
    # Every staged id has passed this check, so any one of them shows the length of all.
    other_id = next(iter(staged_ids), block_id)
    if len(from_base64(other_id)) != length:
        raise StorageError(400, "InvalidBlobOrBlock", "The ids of all blocks of a blob must have the same length.")


def pieces_of(block_list: Element, staged: Mapping[str, Path], committed: Sequence[Block]) -> list[Piece]:
    """Finds the content of each block that a request's list names.

    An entry's XML tag says where to look: among the `staged` blocks, among the old blob's `committed` ones, or in both.
    """
    if block_list.tag != "BlockList":
        raise StorageError(400, "InvalidXmlDocument", "The body must be a BlockList.")
    if len(block_list) > _MAX_BLOCKS:
        raise StorageError(400, "BlockListTooLong", f"The block list may not contain more than {_MAX_BLOCKS:,} blocks.")
    new_pieces = {block_id: Piece(Block(block_id, file.stat().st_size), file) for block_id, file in staged.items()}
    old_pieces = {}
    offset = 0
    for block in committed:
        old_pieces[block.id] = Piece(block, offset=offset)
        offset += block.size
    pieces_by_tag = {"Uncommitted": new_pieces, "Committed": old_pieces, "Latest": old_pieces | new_pieces}

    pieces = []
    for entry in block_list:
        piece = pieces_by_tag.get(entry.tag, {}).get(entry.text or "")
        if piece is None:
            raise StorageError(400, "InvalidBlockList", f"The block list names {entry.text}, which the blob lacks.")
        pieces.append(piece)
    return pieces


def join(pieces: Iterable[Piece], old_blob: BinaryIO | None, draft: Path) -> None:
    """Writes the pieces into `draft`. For a large blob this takes seconds, so call it in a thread.

    :param old_blob: It is None if the blob does not exist yet, in which case every piece is staged.
    """
    with draft.open("wb") as target:
        for piece in pieces:
            if piece.staged_file:
                with piece.staged_file.open("rb") as source:
                    _append(source, piece, target)
            elif old_blob:
                _append(old_blob, piece, target)


def _append(source: BinaryIO, piece: Piece, target: BinaryIO) -> None:
    copied = 0
    while copied < piece.block.size:
        count = os.sendfile(target.fileno(), source.fileno(), piece.offset + copied, piece.block.size - copied)
        if count == 0:
            raise StorageError(400, "InvalidBlockList", "A node rewrote the blob while its blocks were being reused.")
        copied += count
