"""The types of the properties that several dynamic resources share, and how old and new properties are compared.

Each resource's module has a TypedDict of all its properties as its provider receives them: the inputs, and the outputs
that the provider adds. They are in users' state, so none is ever renamed. A key is `NotRequired` if it is an output, if
it can be None (Pulumi leaves such a key out), or if a state of an earlier release lacks it.

Pulumi departs from these types in three ways:

- In a preview, a value that only the deploy will know is a placeholder. `is_known` tells.
- `check` gets empty `olds` for a resource that is new.
- A whole number arrives as a float.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Literal, NotRequired, TypedDict

from pulumi.output import Unknown
from pulumi.runtime.rpc import UNKNOWN


class AccountProps(TypedDict):
    """This is the stored form of an `AccountAccess`."""

    id: str
    url: str
    accessSeconds: float


class DrainProps(TypedDict):
    """This is the stored form of a pool's `rollout.drainTimeout`, `rollout.onTimeout` and `rollout.jobs`."""

    timeoutSeconds: float
    onTimeout: Literal["fail", "requeue"]
    jobs: NotRequired[Literal["finish"]]


class InAccountProps(TypedDict):
    """Every resource that calls a Batch account has this property."""

    account: AccountProps


class OnPoolProps(InAccountProps):
    """Every resource that may have to wait for a pool's running tasks has these properties."""

    pool: str
    """The pool's name in the config."""
    poolId: str
    """The pool's id in Batch."""
    drain: DrainProps


class OwnedProps(InAccountProps):
    """Every resource that must tell the stack's own pools and jobs from other people's has these properties."""

    owner: str
    """The mark that the stack puts in the metadata of its pools, jobs and schedules."""


class GrantedProps(InAccountProps):
    """A resource has these properties if it needs roles that Azure may not have put into effect yet."""

    grantedAt: list[str]
    """The time at which each of the roles was assigned."""


class DriftProps(TypedDict):
    """Every resource that can be marked for an update, although its config is unchanged, has this property."""

    drift: NotRequired[str | None]
    """What a refresh found to differ, or which step failed. While it is set, the next deploy updates the resource."""


def is_known(value: object) -> bool:
    """Tells whether a value and everything in it is known.

    In a preview, an input that comes from a resource not yet made is unknown. It may be nested in another.
    """
    if isinstance(value, dict):
        return all(map(is_known, value.values()))
    if isinstance(value, list):
        return all(map(is_known, value))
    return not isinstance(value, Unknown) and value != UNKNOWN


def changed(olds: Mapping[str, object], news: Mapping[str, object], keys: Iterable[str]) -> list[str]:
    """Returns those of the keys whose values differ."""
    return [key for key in keys if olds.get(key) != news.get(key)]


def is_another_account(olds: InAccountProps, news: InAccountProps) -> bool:
    """Says whether the resource moves to another Batch account.

    An account's id is unknown only when the account is being replaced, so an unknown id means another account. Its URL
    is unknown in the preview of any update, so an unknown URL means nothing.
    """
    account = news["account"]
    # The account as a whole may be unknown too, and is then a placeholder and not a dict.
    if not isinstance(account, dict) or account["id"] != olds["account"]["id"]:
        return True
    return is_known(account["url"]) and account["url"] != olds["account"]["url"]


def access_timeout(props: InAccountProps) -> timedelta:
    """Returns how long a new role may take to come into effect."""
    return timedelta(seconds=props["account"]["accessSeconds"])


def roles_settle_at(props: GrantedProps) -> datetime | None:
    """Returns the time by which the newest of the resource's roles should work.

    A role whose time is empty does not count. The result is None if no role counts, as when the resource needs none.
    """
    times = [datetime.fromisoformat(time) for time in props.get("grantedAt", []) if time]
    if not times:
        return None
    return max(times) + access_timeout(props)
