"""SSH and RDP users, and who may reach them."""

import re
from datetime import timedelta
from pathlib import Path

from pydantic import ValidationError

from batchyard.importers.config import Commented, Config, comment_on
from batchyard.importers.shipyard.draft import Draft
from batchyard.importers.shipyard.network import allowed_ranges
from batchyard.importers.shipyard.source import Node
from batchyard.spec import UserSpec

_SSH_PORT = 22
_RDP_PORT = 3389
# Each node is reached at a port of its own. Batch wants a range of at least 40, outside the ports that it reserves.
_SHIPYARDS_FIRST_PORT = 49_000
_MOST_PORTS = 1000
_FEWEST_PORTS = 40
_RESERVED_PORTS = range(50_000, 55_001)
_HIGHEST_PORT = 65_534
_SHIPYARDS_EXPIRY_DAYS = 30
_LONGEST_EXPIRY_DAYS = 3650
"""A longer `expiry_days` is cut to these ten years, so even a huge one gives a valid date."""


def add_user(draft: Draft, login: Node) -> str | None:
    """Adds the user of an `ssh` or `rdp` section, and returns the name.

    It returns None for a user without a valid name, and for one without a key or password. Shipyard would generate
    the missing key or password, but batchyard does not.
    """
    name = login["username"].filled_in_text
    credential: str | Config | None
    if login.name == "ssh":
        credential = _public_key(draft, login)
        credential_word = "key"
        config_key = "sshPublicKey"
    else:
        credential = _password(draft, login)
        credential_word = "password"
        config_key = "password"

    if not credential or not re.fullmatch(r"[A-Za-z_][\w.-]{0,19}", name):
        cause = "has no valid name" if credential else f"has no {credential_word}, and batchyard generates none"
        login.unsupported(f"This user {cause}, so it is left out. Add it under `users`, with its `{config_key}`.")
        advice = f"the {credential_word} of the user {name or 'of this pool'}, under users, if anyone is to log in."
        draft.gap(login, advice)
        return None
    user = draft.section("users").setdefault(name, {config_key: credential, "admin": True})
    # Another section may have added this name already, with the other kind of credential or with a different one.
    user.setdefault(config_key, credential)
    if user[config_key] != credential:
        login.partly_kept(f"The user {name} keeps the key or password that came first.")
    return name


def _password(draft: Draft, login: Node) -> Config | None:
    return draft.secret("rdp-password", login["password"]) if login["password"] else None


def _public_key(draft: Draft, login: Node) -> str | None:
    """Returns the first valid key, from the section's own text or from the file that it names."""
    texts = [login["ssh_public_key_data"].text]
    path = login["ssh_public_key"].filled_in_text
    if path.startswith("~/"):
        path = str(Path.home()) + path.removeprefix("~")
    if path:
        texts += [file.read_text(encoding="utf-8", errors="replace") for file in draft.folder.find_files(path)]
    for text in texts:
        try:
            return UserSpec(ssh_public_key=text).ssh_public_key
        except ValidationError:
            continue
    return None


def login_entries(draft: Draft, pool: Node, pool_name: str, *, is_windows: bool) -> Config:
    """Adds the pool's user, and returns the pool's keys that let users in."""
    login = pool["rdp" if is_windows else "ssh"]
    rules = pool["remote_access_control"]
    user = _add_pool_user(draft, login, pool_name)
    # `read` marks a setting as carried over. This one needs no key, since `batchyard tunnel --docker` grants access.
    login["allow_docker_access"].read()
    sources = allowed_ranges(rules["allow"])
    if not sources:
        rules.partly_kept("No address is allowed by name, so no port is open. List yours in `inboundNat`.")
        if user and not rules:
            # A note on a section that the file lacks is never shown, so the user's name gets one too.
            login["username"].changed("Shipyard let every address try to log in. List yours in `inboundNat`.")
        if user:
            advice = "Its nodes have no open port. Add `publicIps` and `inboundNat` to the pool, or use a --jump host."
            comment_on(draft.section("users"), user, advice)
        return {}
    # This needs no key either, since every address that `allowFrom` does not list is denied.
    rules["deny"].read()
    nat = {
        "backendPort": _RDP_PORT if is_windows else _SSH_PORT,
        "frontendPorts": _frontend_ports(rules["starting_port"]),
        "allowFrom": sources,
    }
    return {"publicIps": True, Commented("inboundNat", "Every other address is denied."): {login.name: nat}}


def _add_pool_user(draft: Draft, login: Node, pool_name: str) -> str | None:
    days = login["expiry_days"].number
    if days is None:
        days = _SHIPYARDS_EXPIRY_DAYS
    name = add_user(draft, login) if login else None
    if name:
        user = draft.section("users")[name]
        user.setdefault("pools", []).append(pool_name)
        user["expires"] = str(draft.today + timedelta(days=min(days, _LONGEST_EXPIRY_DAYS)))
    return name


def _frontend_ports(starting_port: Node) -> str:
    first = starting_port.number or _SHIPYARDS_FIRST_PORT
    runs_into_reserved = _RESERVED_PORTS.start - _FEWEST_PORTS < first < _RESERVED_PORTS.stop
    runs_out = first + _FEWEST_PORTS - 1 > _HIGHEST_PORT
    if runs_into_reserved or runs_out:
        first = _SHIPYARDS_FIRST_PORT
        starting_port.changed(f"This leaves too few ports that Batch allows, so they start at {first}.")
    highest = _RESERVED_PORTS.start - 1 if first < _RESERVED_PORTS.start else _HIGHEST_PORT
    return f"{first}-{min(first + _MOST_PORTS - 1, highest)}"
