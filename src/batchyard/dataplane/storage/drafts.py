"""Names, opens and removes drafts, which are the hidden files in which downloads gather.

A draft lies beside its target. A later download of the same version of the blob continues it.
"""

import hashlib
import os
import re
from pathlib import Path
from typing import BinaryIO

_DRAFT = re.compile(r"\.batchyard-[0-9a-f]{16}-[0-9a-f]{16}\.part")


def draft_of(target: Path, version: str) -> Path:
    """Returns the path of the draft for this version of the target.

    The names are hashed, since the target's own may already be as long as the file system allows.
    """
    return target.with_name(f".batchyard-{_short_hash(target.name)}-{_short_hash(version)}.part")


def is_draft(name: str) -> bool:
    return _DRAFT.fullmatch(name) is not None


def remove_other_drafts(target: Path, draft: Path) -> None:
    """Removes what was gathered of the target's other versions."""
    for other in target.parent.glob(f".batchyard-{_short_hash(target.name)}-*.part"):
        if other != draft:
            other.unlink(missing_ok=True)


def open_draft(draft: Path) -> BinaryIO:
    """Opens or creates the draft, at its start.

    It is neither emptied nor opened for appending. So two downloads at once write the same bytes to the same places.
    """
    # A draft's name can be foreseen. Opening a link of that name would overwrite the file that it leads to.
    if draft.is_symlink():
        draft.unlink()
    draft.touch()
    return draft.open("r+b")


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
