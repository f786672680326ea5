"""A user delegation key lets a principal sign URLs, with which others then act within that principal's roles."""

import hmac
from dataclasses import dataclass
from datetime import UTC, datetime

from batchyard.sandbox.world import World


@dataclass(frozen=True)
class DelegationKey:
    """A key with which a principal signs URLs for a limited time."""

    account: str
    principal: str
    tenant: str
    start: datetime
    expiry: datetime
    service: str
    """The letter by which a SAS names the service that the key is for. Blob Storage has `b`."""
    version: str
    """The version of Storage's API with which the key was requested."""

    def value(self, world: World) -> bytes:
        """Returns the key's secret value.

        The value follows from the fields, which a SAS repeats. So a SAS that alters one of them fails its check.
        """
        times = (format_time(self.start), format_time(self.expiry))
        fields = (self.account, self.principal, self.tenant, *times, self.service, self.version)
        return hmac.digest(world.secret.encode(), "\n".join(fields).encode(), "sha256")


def parse_time(text: str) -> datetime | None:
    """Parses a date alone, or a date and a time with their zone, as Storage does. Anything else gives None."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if moment.tzinfo:
        return moment
    is_date_alone = len(text) == len("YYYY-MM-DD")
    return moment.replace(tzinfo=UTC) if is_date_alone else None


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
