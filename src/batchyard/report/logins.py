"""Compares what a person may do on a machine before and after a deploy. The machine is a pool's node or Slurm's."""

from typing import NamedTuple


class Login(NamedTuple):
    """A person's account on a machine."""

    is_admin: bool
    key: str | None
    expires: str | None
    """A date that sorts as text, or None if the account never expires."""


class _Words(NamedTuple):
    """The phrase for each thing that a person can gain or lose: a whole account, or one property of an account."""

    account: str
    admin_account: str
    admin: str
    key: str
    expiry: str


_GAINED = _Words(
    account="can log in",
    admin_account="can log in, **as an admin**",
    admin="becomes **an admin**",
    key="gets a new key",
    expiry="expires later",
)
_LOST = _Words(
    account="can no longer log in",
    admin_account="can no longer log in",
    admin="is no longer an admin",
    key="can no longer use the old key",
    expiry="expires sooner",
)


def gains(old: Login | None, new: Login | None) -> list[str]:
    return _beyond(new, old, _GAINED)


def losses(old: Login | None, new: Login | None) -> list[str]:
    return _beyond(old, new, _LOST)


def _beyond(login: Login | None, other: Login | None, words: _Words) -> list[str]:
    """Returns a phrase for each thing that `login` allows and `other` does not. None stands for no account."""
    if login is None:
        return []
    if other is None:
        return [words.admin_account if login.is_admin else words.account]
    phrases = []
    if login.is_admin and not other.is_admin:
        phrases.append(words.admin)
    if login.key and login.key != other.key:
        phrases.append(words.key)
    if other.expires and (not login.expires or login.expires > other.expires):
        phrases.append(words.expiry)
    return phrases
