"""A client of Resource Manager for commands that only read."""

from datetime import timedelta
from typing import Any
from urllib.parse import quote

from batchyard.dataplane.transport.service import Service, ServiceError
from batchyard.dataplane.transport.sign_in import SignIn, signed_pipeline
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import Cloud
from batchyard.plan.wire import Body

RESOURCES_API = "2021-04-01"
"""This is the version of Resource Manager's own API, for groups and providers. Each service has versions of its own."""
_MOST_PAGES = 200
"""This limit keeps a list whose pages never end from holding a command up for ever."""


class Reader(Service):
    """Reads from Resource Manager. A refusal is raised at once, with no wait for a new role to take effect."""

    api_version = RESOURCES_API

    def awaits_role(self, error: ServiceError) -> bool:
        return False

    def get(self, resource: str, api_version: str, query: Body | None = None) -> Any:
        return self.send("GET", quote(resource), query={"api-version": api_version, **(query or {})}).json()

    def get_all(self, collection: str, api_version: str, query: Body | None = None) -> list[Body]:
        return all_items(self, quote(collection), {"api-version": api_version, **(query or {})})


def all_items(arm: Service, collection: str, query: Body) -> list[Body]:
    """Returns the items on every page of one of Resource Manager's lists."""
    page = arm.send("GET", collection, query=query).json()
    items = []
    for _ in range(_MOST_PAGES):
        items += page["value"]
        if not page.get("nextLink"):
            return items
        page = arm.send("GET", page["nextLink"]).json()
    raise BatchyardError(f"{collection} has more than {_MOST_PAGES} pages.")


def reader_for(sign_in: SignIn, cloud: Cloud) -> Reader:
    url = sign_in.resource_manager(cloud)
    pipeline = signed_pipeline(url, sign_in.credential(cloud), cloud.resource_manager)
    # A reader waits for nothing, and so has no progress to tell of.
    return Reader(url, pipeline, access_timeout=timedelta(0), progress=lambda _: None)
