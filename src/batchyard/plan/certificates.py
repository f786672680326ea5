"""Reads a certificate and its private key from the stack's secrets. No error here quotes any part of them."""

import base64
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from batchyard.spec.base import Invalid


@dataclass(frozen=True)
class Certificate:
    """A certificate with its private key."""

    pem: str = field(repr=False)
    """This holds the key and then the chain. It has no password, since the Key Vault extension takes none."""
    thumbprint: str
    """This is the certificate's SHA-1 hash in hex, by which Windows and Azure identify it."""
    expires: datetime


def read_certificate(content: str, password: str | None, *, is_pfx: bool, now: datetime) -> Certificate:
    read = _read_pfx if is_pfx else _read_pem
    key, chain = read(content, password.encode() if password else None)
    leaf = _certificate_of(key, chain)
    expires = leaf.not_valid_after_utc
    if expires <= now:
        raise _invalid(f"This certificate expired on {expires:%Y-%m-%d}.", "Set the secret to a renewed one.")

    encoding = serialization.Encoding.PEM
    pem = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    # The key's own certificate comes first, and each appears once.
    for certificate in dict.fromkeys([leaf, *chain]):
        pem += certificate.public_bytes(encoding)
    thumbprint = leaf.fingerprint(hashes.SHA1()).hex().upper()
    return Certificate(pem.decode(), thumbprint, expires)


def _certificate_of(key: Any, chain: list[x509.Certificate]) -> x509.Certificate:
    for certificate in chain:
        if key and certificate.public_key() == key.public_key():
            return certificate
    raise _invalid("This has no certificate that goes with a private key.", "Include the certificate and its key.")


def _invalid(message: str, fix: str) -> Invalid:
    return Invalid(message, fix, rule="bad-certificate")


def _read_pfx(content: str, password: bytes | None) -> tuple[Any, list[x509.Certificate]]:
    try:
        key, leaf, others = pkcs12.load_key_and_certificates(base64.b64decode(content), password)
    except (ValueError, UnsupportedAlgorithm):
        fix = "Check `password`, and set the secret from `base64 < FILE.pfx`."
        raise _invalid("The password is wrong, or this is not a PFX file in base64.", fix) from None
    if leaf is None:
        return key, others
    return key, [leaf, *others]


def _read_pem(content: str, password: bytes | None) -> tuple[Any, list[x509.Certificate]]:
    try:
        chain = x509.load_pem_x509_certificates(content.encode())
    except ValueError:
        raise _invalid("This holds no PEM certificate.", "Set the secret from `cat key.pem cert.pem`.") from None
    if not re.search("BEGIN [A-Z ]*PRIVATE KEY", content):
        # `_certificate_of` reports the missing key. Trying to load one would blame the password.
        return None, chain
    try:
        return serialization.load_pem_private_key(content.encode(), password), chain
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _invalid("The key's password is wrong, missing or not needed.", "Check `password`.") from None
