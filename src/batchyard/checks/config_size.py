"""The rule for a config that is too large for Pulumi to start the program with.

Pulumi passes the whole config, as JSON, in the one environment variable PULUMI_CONFIG, and Linux limits a variable's
size. This module works out how long that JSON would be.
"""

import json
from collections.abc import Iterator
from typing import Any

from batchyard.findings import Finding
from batchyard.stackfile.stack_file import NAMESPACE, StackFile

# Linux allows a variable 32 pages of 4 KiB, including its name and the NUL that ends it.
MAX_CONFIG_BYTES = 128 * 1024 - len("PULUMI_CONFIG=\0")
_ESCAPED_BY_GO = str.maketrans({sign: f"\\u{ord(sign):04x}" for sign in "<>&\u2028\u2029"})
_ENCRYPTION_OVERHEAD = 16
"""Pulumi's own encryption (AES-GCM) makes a secret this much longer."""
_OTHER_ENCRYPTION_OVERHEAD = 64
"""This is an estimate of the same overhead for any other kind of encryption."""


def config_too_large(source: StackFile) -> Iterator[Finding]:
    texts = passed_config(source)
    size = len(_go_json(texts).encode())
    if size <= MAX_CONFIG_BYTES:
        return
    largest = max(texts, key=lambda key: len(texts[key]))
    message = (
        f"Pulumi passes the config as {size:,} bytes of JSON in one environment variable, and Linux starts no program "
        f'with more than {MAX_CONFIG_BYTES:,} ("argument list too long"). This key is the largest.'
    )
    fix = "Move each large job to a file of its own (`jobs.NAME.file`), and long lists of values to a `sweep.csv`."
    yield Finding("config-too-large", largest.removeprefix(NAMESPACE), message, fix)


def passed_config(source: StackFile) -> dict[str, str]:
    """Returns the text that Pulumi passes for each key.

    A map or list is passed as JSON text, so its quotes are escaped a second time in the variable.
    """
    texts = {}
    for key, setting in source.settings.items():
        value = _with_secrets_sized(setting.entry.value)
        if value is None:
            texts[key] = ""
        elif isinstance(value, str):
            texts[key] = value
        else:
            texts[key] = _go_json(value)
    return texts


def _go_json(value: Any) -> str:
    """Writes JSON as the Pulumi CLI does, which is written in Go."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).translate(_ESCAPED_BY_GO)


def _with_secrets_sized(value: Any) -> Any:
    """Replaces each encrypted secret with filler of its decrypted length, since Pulumi passes secrets decrypted."""
    if isinstance(value, list):
        return [_with_secrets_sized(item) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) == ["secure"] and isinstance(value["secure"], str):
        return "x" * _plain_length(value["secure"])
    return {key: _with_secrets_sized(item) for key, item in value.items()}


def _plain_length(encrypted: str) -> int:
    """Returns a secret's length once it is decrypted.

    This is exact for Pulumi's own encryption, which is written as `v1:NONCE:TEXT`, and otherwise an estimate.
    """
    base64_text = encrypted.rpartition(":")[2].rstrip("=")
    encrypted_bytes = len(base64_text) * 3 // 4
    overhead = _ENCRYPTION_OVERHEAD if encrypted.startswith("v1:") else _OTHER_ENCRYPTION_OVERHEAD
    return max(0, encrypted_bytes - overhead)
