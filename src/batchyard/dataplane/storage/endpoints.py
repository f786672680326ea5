"""Decides which hosts may be sent the caller's token for Azure Storage."""

import re
from urllib.parse import urlsplit

from batchyard.errors import BatchyardError
from batchyard.plan.clouds import Cloud

_DNS_ZONE_SUFFIX = "storage.azure.net"
"""An account with an Azure DNS zone endpoint is at `NAME.zNN.blob.storage.azure.net`."""


def trusted_endpoint(url: str, cloud: Cloud) -> str:
    """Returns `https://HOST` for a URL in a storage account, and raises for any other.

    The URL may come from a task, a job file or saved outputs, and the token opens every account of the caller.
    Parsers disagree on where a host with a backslash ends. So the whole host must be plain, and callers must use the
    result in place of their URL.
    """
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        host = ""
    match = re.fullmatch(r"(?:[a-z0-9-]+\.)+blob\.([a-z.]+)", host)
    if not match or match[1] not in (cloud.storage_suffix, _DNS_ZONE_SUFFIX):
        # The query is left out, since it may be a SAS token.
        shown = host or url.partition("?")[0]
        raise BatchyardError(f"{shown} is not a storage account. Those end in .blob.{cloud.storage_suffix}.")
    return f"https://{host}"
