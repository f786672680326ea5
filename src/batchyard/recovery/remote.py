"""Asks Azure what became of the steps that an interrupted deploy had begun, and deletes what a recovery gives up."""

import time
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus

from batchyard.api_versions import VAULT_MANAGEMENT, azure_native_version
from batchyard.dataplane.storage.uploads import Uploader
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.service import Refused, Service, ServiceError
from batchyard.dataplane.transport.sign_in import SignIn, signed_pipeline
from batchyard.dataplane.transport.waiting import Progress, polls
from batchyard.dataplane.vaults import with_other_names
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import Cloud
from batchyard.plan.wire import Body
from batchyard.recovery.arm_ids import arm_id, subscription_in
from batchyard.recovery.errors import AzureHasNotFinished, MayNotDeploy
from batchyard.recovery.plan import Sighting, is_in_resource_manager, provisioning_state
from batchyard.recovery.state import Entry, Operation, State
from batchyard.spec.times import format_duration

_LANDING_SECONDS = 5
"""A request that was sent just before the deploy was killed is given this long to show in Azure."""
_FINAL_STATES = ("succeeded", "failed", "canceled")


class _ResourceManager(Service):
    api_version = "2021-04-01"
    """This is the API version for resource groups. A request about one resource names the version of its own type."""

    def missing_role(self, error: ServiceError, method: str) -> str:
        """Returns no advice, since `MayNotDeploy` takes its place."""
        return ""


class Remote:
    """Looks up and deletes resources in Azure for a recovery."""

    def __init__(self, sign_in: SignIn, cloud: Cloud, timeout: timedelta, progress: Progress) -> None:
        """Connects to Resource Manager, which is given `timeout` to finish with each resource."""
        self._sign_in = sign_in
        self._timeout = timeout
        self._progress = progress
        url = sign_in.resource_manager(cloud)
        pipeline = signed_pipeline(url, sign_in.credential(cloud), cloud.resource_manager)
        self._arm = _ResourceManager(url, pipeline, access_timeout=timedelta(0), progress=progress)
        self._landing_deadline = time.monotonic() + _LANDING_SECONDS

    def look(self, state: State, default_subscription: Callable[[], str]) -> dict[str, Sighting]:
        """Waits until Azure has finished with every pending operation. Returns what each create has left, by URN.

        :param default_subscription: It is called only for a resource whose subscription the state does not show.
        """
        entries = state.entries

        def look_at(operation: Operation) -> Sighting:
            entry = operation.entry
            if operation.verb != "creating":
                return self._wait_until_settled(operation, [entry.id])
            resource_id = arm_id(entry, subscription_in(entries, entry) or default_subscription())
            if resource_id is None:
                return Sighting(None)
            if entry.kind == "Vault":
                # The provider of vaults goes on to other names if the first is taken.
                return self._wait_until_settled(operation, with_other_names(resource_id))
            return self._wait_until_settled(operation, [resource_id])

        operations = [operation for operation in state.operations if is_in_resource_manager(operation.entry)]
        sightings = {}
        for operation, sighting in zip(operations, in_order(look_at, operations), strict=True):
            if operation.verb == "creating":
                sightings[operation.entry.urn] = sighting
        return sightings

    def remove(self, entry: Entry) -> None:
        """Deletes an azure-native resource, a package or an uploaded file. One that is already gone is no error."""
        # Only an azure-native resource has a token.
        if entry.token:
            self._send("DELETE", entry.id, {"api-version": _api_version(entry)})
            return
        account = entry.inputs["account"]
        uploader = Uploader(account["url"], self._sign_in, timedelta(seconds=account["accessSeconds"]), self._progress)
        if entry.kind == "ApplicationPackage":
            uploader.delete_package(entry.id)
        else:
            uploader.delete_file(entry.inputs["url"], entry.id)

    def _wait_until_settled(self, operation: Operation, possible_ids: list[str]) -> Sighting:
        """Waits until Azure has finished an interrupted operation, and returns what it then shows.

        What Azure shows is final once the request has had its effect, or has had the time to arrive and has not.
        """
        entry = operation.entry
        is_create = operation.verb == "creating"
        for _ in polls(self._timeout):
            request_has_landed = time.monotonic() >= self._landing_deadline
            sighting = self._find(entry, possible_ids)
            if sighting.found is None:
                # A create may still be on its way. Any other request can do nothing to a resource that is gone.
                if request_has_landed or not is_create:
                    return sighting
                continue
            # A type of resource that Azure makes at once has no provisioning state.
            status = provisioning_state(sighting.found) or "succeeded"
            if status.lower() not in _FINAL_STATES:
                self._progress(f"{entry.label}: waiting for Azure, where it is {status}")
            elif request_has_landed or is_create:
                # A create has had its effect once the resource exists. An update or delete may still be on its way.
                return sighting
        raise AzureHasNotFinished(
            f"Azure has not finished {operation.verb} {possible_ids[0]} after {format_duration(self._timeout)}. "
            "The state is unchanged."
        )

    def _find(self, entry: Entry, possible_ids: list[str]) -> Sighting:
        """Returns the resource under the first id that Azure has. If it has none, the sighting has only an id."""
        for resource_id in possible_ids:
            resource = self._send("GET", resource_id, {"api-version": _api_version(entry)})
            if not resource:
                continue
            if entry.token == "resources:ResourceGroup":
                # A recovery reads when a resource was made, and a group shows that only if it is asked to.
                resource["createdTime"] = self._creation_time_of_group(resource_id)
            return Sighting(resource_id, resource)
        return Sighting(possible_ids[0])

    def _creation_time_of_group(self, group_id: str) -> str | None:
        """Returns when a resource group was made, if Azure tells.

        Azure's API description lacks this option (Azure/azure-powershell#27865), so it may be refused.
        """
        try:
            group = self._send("GET", group_id, {"$expand": "createdTime"})
        except ServiceError:
            return None
        return (group or {}).get("createdTime")

    def _send(self, method: str, resource: str, query: Body) -> Body | None:
        """Sends a request to Resource Manager, and returns its reply, or None if there is no such resource."""
        try:
            response = self._arm.send(method, resource, query=query)
        except Refused as refusal:
            # The message ends in an empty line, where the advice of `missing_role` would be.
            raise MayNotDeploy(str(refusal).removesuffix("\n")) from None
        except ServiceError as error:
            # A subscription in which a service is not registered yet has none of its resources.
            if error.status != HTTPStatus.NOT_FOUND and error.code != "MissingSubscriptionRegistration":
                raise
            return None
        return dict(response.json()) if response.content else None


def _api_version(entry: Entry) -> str:
    """Returns the API version that a deploy would use for a resource."""
    # An entry without a token is a dynamic resource, which here can only be a vault. An older state has azure-native's
    # vaults and secrets, whose own API version Azure is retiring.
    if entry.token is None or entry.token.startswith("keyvault:"):
        return VAULT_MANAGEMENT
    version = entry.inputs.get("azureApiVersion") or azure_native_version(entry.token)
    if not version:
        raise BatchyardError(f"The installed azure-native does not name its API version for {entry.token}.")
    return str(version)
