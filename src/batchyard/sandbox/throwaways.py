"""These functions make stand-in values for secrets: plain text, or a certificate where a config key takes one."""

import base64
import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

_PREFIX = "Throwaway-"


def throwaway_text(name: str) -> str:
    """Returns a made-up value for a secret.

    A name always gives the same text, so that a password fits a certificate that was made at another time. The
    prefix is how `is_throwaway` knows the text. Nothing reads the `-0` at its end.
    """
    return f"{_PREFIX}{name}-0"


def is_throwaway(text: str) -> bool:
    return text.startswith(_PREFIX)


def _self_signed_certificate() -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=throwaway.invalid")
    builder = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now,
        not_valid_after=now + datetime.timedelta(days=365),
    )
    return key, builder.sign(key, hashes.SHA256())


def _encryption(password: str | None) -> serialization.KeySerializationEncryption:
    if password:
        return serialization.BestAvailableEncryption(password.encode())
    return serialization.NoEncryption()


def throwaway_pem(password: str | None = None) -> str:
    """Returns a new private key, followed by its self-signed certificate. The password encrypts the key."""
    key, certificate = _self_signed_certificate()
    key_pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, _encryption(password))
    certificate_pem = certificate.public_bytes(serialization.Encoding.PEM)
    return (key_pem + certificate_pem).decode()


def throwaway_pfx(password: str | None = None) -> str:
    """Returns a PKCS #12 archive, in base64, with a new private key and its self-signed certificate."""
    key, certificate = _self_signed_certificate()
    archive = pkcs12.serialize_key_and_certificates(
        name=None, key=key, cert=certificate, cas=None, encryption_algorithm=_encryption(password)
    )
    return base64.b64encode(archive).decode()
