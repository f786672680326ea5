"""A session of requests that spends little time on each request."""

from collections.abc import Mapping
from typing import Any

import requests


class DirectSession(requests.Session):
    """Hands each request of an Azure SDK pipeline straight to its adapter.

    An ordinary session first merges its cookies, hooks and settings with the request's, which slows the submission of
    tasks by a quarter. This one adds only its headers and proxies. A pipeline needs no cookies or hooks, and follows
    redirects by itself.
    """

    def request(  # type: ignore[override]
        self, method: str, url: str, *, headers: Mapping[str, str], data: Any, files: Any, **options: Any
    ) -> requests.Response:
        request = requests.PreparedRequest()
        request.prepare_method(method)
        request.prepare_url(url, params=None)
        request.prepare_headers({**self.headers, **headers})
        request.prepare_body(data, files)
        return self.get_adapter(url).send(
            request, stream=True, timeout=options["timeout"], verify=options["verify"], proxies=self.proxies
        )
