"""The config of a person who logs in to nodes."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.existing_pool import OwnPoolName
from batchyard.spec.secret_refs import SecretRef
from batchyard.spec.times import Moment
from batchyard.spec.values import Integer, Many, Text

_BYTE_ORDER_MARK = "\ufeff"


def _public_key(text: str) -> str:
    """Returns the key as one line with single spaces. Raises `Invalid` unless it is one OpenSSH public key."""
    # cryptography is imported here because it is slow to load, and most configs have no users.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    fix = "Give the one line of your .pub file, such as `ssh-ed25519 AAAA… you@host`."
    if "PRIVATE KEY" in text or text.lstrip().startswith("PuTTY-User-Key-File"):
        raise Invalid("This is a private key. Replace it, if others have seen this file.", fix, hide=True)
    line = text.removeprefix(_BYTE_ORDER_MARK).strip()
    if len(line.splitlines()) > 1:
        raise Invalid("This has several lines, and a user has one key.", fix)
    line = " ".join(line.split())
    try:
        load_ssh_public_key(line.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid("This is not a whole OpenSSH public key.", fix) from None
    return line


class UserSpec(Model):
    ssh_public_key: Annotated[Text, AfterValidator(_public_key)] | None = None
    """The user logs in to Linux nodes with this key. Give the one line of their `.pub` file."""
    password: SecretRef | None = None
    """The user logs in to Windows nodes with this password."""
    pools: Many[OwnPoolName] = ()
    """The user gets an account on every node of these pools."""
    admin: bool = False
    """The user gets sudo on Linux, or Administrator rights on Windows. Batch cannot change this on an account, so a
    change deletes the account and makes it anew."""
    expires: Moment | None = None
    """The account expires at this date, in UTC. On Linux, Batch keeps only the day and drops the time. By default the
    account lasts as long as its node."""
    uid: Annotated[Integer, Field(ge=2000, le=2**31 - 1)] | None = None
    """On a Slurm cluster the user has this numeric id. Set it to match files or machines that you already have. By
    default it is derived from the name."""

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if not self.password:
            self.require("ssh_public_key")
        return self
