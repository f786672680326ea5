"""An address is what a URL of Blob Storage names: an account, a container in it, or a blob in that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, unquote

# A URL names its account either in a path at the sandbox's own address, or in the host name as on Azure.
_BLOB_URL = re.compile(
    r"""
    https://
    (?: 127\.0\.0\.1:\d+/blob/(?P<sandbox_account>\w+) | (?P<azure_account>\w+)\.blob\.[\w.]+ )
    /(?P<container>[\w-]+)
    /?(?P<blob>[^?]*)
    \??(?P<query>.*)
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class BlobAddress:
    """The parts of a URL of Blob Storage."""

    account: str
    container: str = ""
    blob: str = ""
    query: Mapping[str, str] = field(default_factory=dict)
    """These are the URL's parameters, among which is its SAS if it has one."""

    @classmethod
    def parse(cls, url: str) -> Self | None:
        """Reads the URL of a container or a blob. Any other URL gives None."""
        match = _BLOB_URL.fullmatch(url)
        if match is None:
            return None
        account = match["sandbox_account"] or match["azure_account"]
        return cls(account, match["container"], unquote(match["blob"]), dict(parse_qsl(match["query"])))

    @property
    def has_sas(self) -> bool:
        return "sig" in self.query


def blob_endpoint(account: str) -> str:
    """Returns the URL of a storage account's blob service.

    This is the URL that Azure would give, since azcopy sends a token to no other. `batchyard.sandbox.proxy` passes
    requests for it on to the sandbox.
    """
    return f"https://{account}.blob.core.windows.net/"
