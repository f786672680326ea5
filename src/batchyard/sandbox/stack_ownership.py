"""Tells the sandbox's own stack file from the file of a real stack that has the same name.

It goes by the line that says how the stack's secrets are encrypted, which Pulumi keeps whenever it rewrites the file.
"""

import base64
import hashlib
import re

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from batchyard.sandbox.settings import STACK_KEY_NAME

SECRETS_PROVIDER = f"hashivault://{STACK_KEY_NAME}"
PASSPHRASE = "sandbox"
"""The sandbox of release 1 used this passphrase in place of a secrets provider."""
_PULUMI_KEY_ROUNDS = 1_000_000
"""Pulumi derives a key from a passphrase with this many rounds of PBKDF2."""


def is_sandboxs_own(text: str) -> bool:
    """Tells whether the text of a stack file has the sandbox's secrets provider, or a salt for its passphrase."""
    if _top_level_value(text, "secretsprovider") == SECRETS_PROVIDER:
        return True
    return _fits_passphrase(_top_level_value(text, "encryptionsalt"))


def _top_level_value(text: str, key: str) -> str:
    """Returns the value of a top-level key, or "" if there is none.

    The text is not parsed, so that a file with a mistake in its YAML is still recognised.
    """
    match = re.search(rf"^{key}: +(\S+)", text, re.MULTILINE)
    return match[1].strip("'\"") if match else ""


def _fits_passphrase(encryption_salt: str) -> bool:
    """Tells whether the salt was made for `PASSPHRASE`.

    Pulumi writes `v1:SALT:v1:NONCE:SAMPLE`, and only the right passphrase decrypts the sample.
    """
    match = re.fullmatch("v1:([^:]+):v1:([^:]+):([^:]+)", encryption_salt)
    if match is None:
        return False
    try:
        salt, nonce, sample = [base64.b64decode(part) for part in match.groups()]
        key = hashlib.pbkdf2_hmac("sha256", PASSPHRASE.encode(), salt, _PULUMI_KEY_ROUNDS)
        AESGCM(key).decrypt(nonce, sample, None)
    except (ValueError, InvalidTag):
        return False
    return True
