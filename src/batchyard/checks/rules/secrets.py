"""Rules for text that must not stay in the config: credentials, and placeholders for real values.

A credential in plain text would reach the repository and Pulumi's state.
"""

import re
from collections.abc import Iterator
from typing import Any

from batchyard.checks.rules.rule import Problem, Rule, each_pool
from batchyard.spec import PoolSpec, StackSpec
from batchyard.spec.base import Model, config_key
from batchyard.spec.local import Script
from batchyard.spec.secret_refs import SET_A_SECRET, SecretRef
from batchyard.spec.secret_text import looks_secret
from batchyard.spec.values import FILL_IN

_NAMED_BY_THE_USER = (".env.", ".settings.", ".protectedSettings.", ".overrides.")
"""The parts of a config path under which the user chooses the keys, so that a key's name may hint at a credential."""
_GUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PLACEHOLDER_GUIDS = re.compile(
    r"""(?ix)
    (\w)\1{7} - (\w)\2{3} - (\w)\3{3} - (\w)\4{3} - \w{12}  # Each of the first four groups repeats one digit.
    | 12345678-.*
    """
)


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Yields the config path and the text of every string that the user wrote, and of every script."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Script):
        yield path, value.text
    elif isinstance(value, Model) and not isinstance(value, SecretRef):
        for name in sorted(value.model_fields_set):
            yield from _texts(getattr(value, name), f"{path}.{config_key(name)}".lstrip("."))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _texts(item, f"{path}[{index}]")


def _plain_credentials(spec: StackSpec) -> Iterator[Problem]:
    for path, text in _texts(spec, ""):
        name = ""
        if any(part in path for part in _NAMED_BY_THE_USER):
            name = path.rpartition(".")[2]
        if looks_secret(name, text):
            fix = SET_A_SECRET if name else "Move it into an `env` variable as {secret: NAME}, and use that here."
            # Release 1 accepted any name that ends in D_PWD, such as PROD_PWD. Stacks with one must still deploy, so
            # it is only a warning, unless the text would look like a credential without its name.
            was_accepted = name.lower().endswith("d_pwd") and not looks_secret("", text)
            message = "This looks like a credential, in plain text."
            yield Problem(path, None, message, f"{fix} Then replace it.", "warning" if was_accepted else None)


def _not_filled_in(spec: StackSpec) -> Iterator[Problem]:
    for path, text in _texts(spec, ""):
        if FILL_IN in text:
            yield Problem(path, None, "The import left this for you to fill in.", f"Replace {FILL_IN}.")


def is_placeholder_guid(text: str) -> bool:
    return bool(_PLACEHOLDER_GUIDS.fullmatch(text))


def _placeholder_ids(spec: StackSpec) -> Iterator[Problem]:
    for path, text in _texts(spec, ""):
        if path.endswith(".principalId") and is_placeholder_guid(text):
            fix = "Give the object id of the user, group or identity, which Entra ID shows."
            yield Problem(path, text, "This id is a placeholder, and Azure gives no role to it.", fix)
        resource = re.match(r"(?i)/subscriptions/([^/]+)/resourceGroups/", text)
        if resource is None:
            continue
        subscription = resource[1]
        # What an import left has its own rule, and a shell's variable or a sweep's parameter is filled in later.
        if any(mark in subscription for mark in (FILL_IN, "$", "%", "{{")):
            continue
        if is_placeholder_guid(subscription) or not _GUID.fullmatch(subscription):
            fix = "Give the resource's own id, which `az resource list` shows."
            yield Problem(path, subscription, "The subscription in this id is a placeholder.", fix)


def _expiring_mounts(pool: PoolSpec) -> Iterator[Problem]:
    for name, mount in pool.mounts.items():
        if mount.sas:
            message = "Nodes that join after this token expires are unusable."
            yield Problem(f"mounts.{name}.sas", None, message, "Remove it, and the pool's identity is used.")


RULES = (
    Rule("not-filled-in", _not_filled_in),
    Rule("placeholder-id", _placeholder_ids),
    Rule("looks-like-a-secret", _plain_credentials),
    Rule("expiring-mount", each_pool(_expiring_mounts)),
)
