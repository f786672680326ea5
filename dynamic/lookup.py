"""Reads an Azure resource for a check that must also work for a caller who may not read it."""

from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus

from batchyard.dataplane.transport.service import ServiceError
from batchyard.dynamic.provider import Provider
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import cloud_of
from batchyard.plan.wire import Body


@dataclass(frozen=True)
class Answer:
    """The result of a look-up: the resource, or the fact that it is absent.

    If neither field is set, Azure did not say.
    """

    resource: Body | None = None
    is_absent: bool = False


def look_up(provider: Provider, location: str, resource_id: str, api_version: str) -> Answer:
    """Reads a resource in the cloud that has the region `location`.

    It does not wait for a missing role to start working. Any failure but "not found" gives an empty `Answer`.
    """
    # This import loads Azure's SDKs, and most previews have nothing to look up.
    from batchyard.dataplane.transport.management import resource_manager

    cloud = cloud_of(location)
    try:
        service = resource_manager(
            provider.sign_in(), cloud, provider.credential(cloud), access_timeout=timedelta(0), progress=lambda _: None
        )
        return Answer(service.send("GET", resource_id, query={"api-version": api_version}).json())
    except ServiceError as error:
        return Answer(is_absent=error.status == HTTPStatus.NOT_FOUND)
    except BatchyardError:
        # The caller lacks a role, the sign-in failed, or no answer came.
        return Answer()


def name_in_azure(provider: Provider, location: str, collection: str, api_version: str, last: str, today: str) -> str:
    """Returns the name that a resource has or will get: `last`, which a guard saved, or `today`, which is planned now.

    `collection` is the resource's id without the name at its end.

    A resource keeps its name when its stack is renamed. But a guard is saved before its resource is made, so the last
    name may be one that Azure refused, or that something else has. If Azure does not say, the last name stands.
    """
    if last == today or look_up(provider, location, f"{collection}/{today}", api_version).resource:
        return today
    return today if look_up(provider, location, f"{collection}/{last}", api_version).is_absent else last
