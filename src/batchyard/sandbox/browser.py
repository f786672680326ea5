"""This program is the web browser under `sandbox run`: `python -m batchyard.sandbox.browser URL`.

`az login` and its like open Entra's sign-in page, and wait on a local port for the code that the page sends there. A
real browser would open the real page. This one sends a code for the sandbox's principal at once.
"""

import os
import sys
import urllib.request
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

_TIMEOUT_SECONDS = 60


class Grant(NamedTuple):
    """The content of an authorisation code or of a refresh token.

    The sandbox's Entra reads it back, and checks the sandbox's client secret in it. Without that, any user of this
    machine could make up a code and sign in.
    """

    secret: str
    principal: str
    nonce: str = ""
    """The value that the program sent with its request to sign in. Entra repeats it in the id token."""

    @property
    def text(self) -> str:
        return urlencode(self._asdict())

    @classmethod
    def parse(cls, text: str) -> "Grant":
        fields = dict(parse_qsl(text))
        return cls(*(fields.get(name, "") for name in cls._fields))


def _send_code(query: dict[str, str]) -> None:
    """Sends a code to the waiting program, in the way that the query of the sign-in page's URL asks for."""
    grant = Grant(os.environ["AZURE_CLIENT_SECRET"], os.environ["AZURE_CLIENT_ID"], query.get("nonce", ""))
    answer = urlencode({"code": grant.text, "state": query.get("state", "")})
    if query.get("response_mode") == "form_post":
        request = urllib.request.Request(query["redirect_uri"], answer.encode())
    else:
        request = urllib.request.Request(f"{query['redirect_uri']}?{answer}")
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    without_proxy.open(request, timeout=_TIMEOUT_SECONDS).close()


def main(url: str) -> None:
    """Signs in, or says why not. It never exits with an error, or the caller would go on to try a real browser."""
    page = urlsplit(url)
    if not page.path.endswith("/oauth2/v2.0/authorize"):
        sys.stderr.write(f"The sandbox opens no web page. Open it yourself: {url}\n")
        return
    query = dict(parse_qsl(page.query))
    if urlsplit(query.get("redirect_uri", "")).hostname not in ("localhost", "127.0.0.1"):
        sys.stderr.write("error: The sandbox signs in only a program whose redirect URI is on localhost.\n")
        return
    # The caller listens for the code only once this program has ended, so a child process sends it.
    if os.fork() == 0:
        _send_code(query)


if __name__ == "__main__":
    main(sys.argv[1])
