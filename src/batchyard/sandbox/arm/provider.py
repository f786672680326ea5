"""The provider behaves as azure-native does. Its calls take and return the engine's gRPC messages as JSON."""

import asyncio
import re
import secrets
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from batchyard.api_versions import azure_native_version
from batchyard.sandbox.arm import versions
from batchyard.sandbox.arm.admission import admit
from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.arm.invokes import Functions
from batchyard.sandbox.arm.later_properties import later_properties
from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.outside import IDENTITY, find_identity
from batchyard.sandbox.arm.refresh import refreshed_inputs
from batchyard.sandbox.arm.types import TYPES, args_class, input_shape
from batchyard.sandbox.arm.values import UNKNOWN, as_outputs, differences, plain
from batchyard.sandbox.settings import token_of
from batchyard.sandbox.world import Json, Resource, World
from batchyard.sdk_inputs import shape_of
from batchyard.spec.shapes import mismatches

_AUTO_NAMED = "__createBeforeDelete"
"""azure-native adds this input to a resource whose name it has made up, since its replacement gets another name."""
_API_VERSION = "azureApiVersion"


class Provider:
    """Answers the calls that Pulumi's engine makes to azure-native.

    `sandbox.plugin` passes them on, and adds the provider's `principal`, `subscription`, `location` and
    `apiVersion` to each request.
    """

    def __init__(self, world: World, manager: ResourceManager) -> None:
        self._world = world
        self._manager = manager
        self.operations: dict[str, Callable[[Any], Awaitable[Any]]] = {
            "check": self.check,
            "diff": self.diff,
            "create": self.create,
            "read": self.read,
            "update": self.update,
            "delete": self.delete,
            "invoke": self.invoke,
        }

    async def check(self, request: Json) -> Json:
        """Validates a resource's inputs, and fills in its default name, location and API version."""
        token = _token_of(request)
        resource_type = TYPES[token]
        olds = request.get("olds", {})
        news = request.get("news", {})
        if resource_type.name_input not in news:
            name, is_random = _default_name(token, request["urn"])
            if is_random:
                news[_AUTO_NAMED] = True
            news[resource_type.name_input] = olds.get(resource_type.name_input, name)
        if resource_type.has_location and "location" not in news:
            location = olds.get("location") or request["location"]
            if location:
                news["location"] = location
        news.setdefault(_API_VERSION, _api_version(request))
        failures = [{"reason": reason} for reason in _problems_of(token, _inputs(news))]
        return {"inputs": news, "failures": failures}

    async def diff(self, request: Json) -> Json:
        """Says which inputs have changed, and whether that replaces the resource."""
        resource_type = TYPES[_token_of(request)]
        olds = request.get("old_inputs", {})
        news = request["news"]
        changes = dict(differences(_inputs(olds), _inputs(news)))
        # A state that an older sandbox wrote lacks this input, and that is no change.
        if _API_VERSION in olds and olds[_API_VERSION] != news.get(_API_VERSION):
            changes[_API_VERSION] = "UPDATE"
        changed_inputs = {_top_level_name(path) for path in changes}
        replacing_inputs = changed_inputs & {*resource_type.path_inputs, *resource_type.replaced_by}
        detailed_diff = {}
        for path, change in changes.items():
            kind = f"{change}_REPLACE" if _top_level_name(path) in replacing_inputs else change
            detailed_diff[path] = {"kind": kind, "inputDiff": True}
        return {
            "changes": "DIFF_SOME" if changes else "DIFF_NONE",
            "diffs": sorted(changed_inputs),
            "replaces": sorted(replacing_inputs),
            "deleteBeforeReplace": bool(replacing_inputs) and not olds.get(_AUTO_NAMED),
            "hasDetailedDiff": True,
            "detailedDiff": detailed_diff,
        }

    async def create(self, request: Json) -> Json:
        token = _token_of(request)
        if request.get("preview"):
            return {"properties": as_outputs(request["properties"])}
        inputs = self._admit_write(request, request["properties"])
        resource = self._manager.create(token, inputs, request["subscription"])
        reply = {"id": resource.id, "properties": self._outputs(request, resource)}
        await self._delay_for_type(token)
        await self._delay_for_pool(resource.id)
        return reply

    async def read(self, request: Json) -> Json:
        """Returns a resource as it is now, for a refresh or for a program that only reads it.

        An empty reply tells the engine that the resource no longer exists.
        """
        token = _token_of(request)
        self._admit(request, "read", request["id"])
        resource = self._world.find(request["id"])
        if token == IDENTITY:
            # A program may read an identity from outside the sandbox, which the world gets only at its first use.
            resource = find_identity(self._world, self._manager, request["id"])
        if resource is None:
            return {}
        # Azure fills in some properties only after it has made a resource, so only a read shows them.
        outputs = {**self._outputs(request, resource), **later_properties(self._world, resource)}
        input_names = shape_of(args_class(token))["fields"].keys() - set(TYPES[token].path_inputs)
        old_outputs = plain(request.get("properties", {}))
        inputs = refreshed_inputs(plain(request.get("inputs", {})), old_outputs, outputs, input_names)
        return {"id": resource.id, "properties": outputs, "inputs": inputs}

    async def update(self, request: Json) -> Json:
        if request.get("preview"):
            stable_outputs = {key: value for key, value in request["olds"].items() if key in ("name", "location")}
            return {"properties": as_outputs({**request["news"], **stable_outputs})}
        token = _token_of(request)
        inputs = self._admit_write(request, request["news"])
        resource = self._manager.put(token, inputs, request["subscription"])
        reply = {"properties": self._outputs(request, resource)}
        await self._delay_for_type(token)
        return reply

    async def delete(self, request: Json) -> Json:
        self._admit(request, "delete", request["id"])
        await self._manager.delete(request["id"], request["principal"])
        await self._delay_for_type(_token_of(request))
        await self._delay_for_pool(request["id"])
        return {}

    async def invoke(self, request: Json) -> Json:
        functions = Functions(self._world, self._manager, request, plain(request.get("args", {})))
        return {"return": functions.call(request["tok"])}

    def _admit(self, request: Json, action: str, resource_id: str, location: str | None = None) -> None:
        """Raises if Azure would refuse this call, or does not serve its API version."""
        token = _token_of(request)
        admit(self._world, request["principal"], action, resource_id, location)
        # azure-native deletes a secret through the vault's data plane, which has API versions of its own.
        if token == "keyvault:Secret" and action == "delete":
            return
        versions.require_served(self._world, token, _api_version(request))

    def _admit_write(self, request: Json, properties: Json) -> Json:
        """Checks that Azure lets a create or update in, and returns the inputs that reach it."""
        token = _token_of(request)
        inputs = _inputs(properties)
        resource_id = TYPES[token].id_of(request["subscription"], inputs)
        self._admit(request, "write", resource_id, inputs.get("location"))
        if token == "batch:Pool":
            return versions.pool_as_sent(inputs, _api_version(request))
        return inputs

    def _outputs(self, request: Json, resource: Resource) -> Json:
        return {**self._manager.outputs(resource), _API_VERSION: _api_version(request)}

    # A fault script can hold back a reply, so that a test can kill a deploy whose change Azure has already made.

    async def _delay_for_type(self, token: str) -> None:
        await asyncio.sleep(self._world.faults.reply_seconds.get(token, 0))

    async def _delay_for_pool(self, resource_id: str) -> None:
        if "/pools/" in resource_id:
            pool_id = resource_id.rpartition("/")[2]
            await asyncio.sleep(self._world.pool_faults(pool_id).reply_seconds)


def _token_of(request: Json) -> str:
    """Returns the resource's type, such as `batch:Pool`, which Pulumi calls its token."""
    token = token_of(request["urn"])
    if token not in TYPES:
        raise ArmError("NotModelled", f"The sandbox does not model azure-native:{token}.")
    return token


def _inputs(properties: Json) -> Json:
    """Returns the inputs that are meant for Azure, without those that the provider keeps for itself."""
    return {key: value for key, value in plain(properties).items() if key not in (_AUTO_NAMED, _API_VERSION)}


def _api_version(request: Json) -> str:
    """Returns the API version that a request would have on Azure.

    azure-native sends the version of the installed SDK, whichever version the resource was made with. The plugin puts
    that version into the request, since the deploy may use another SDK than this server, as after an upgrade. A test
    that calls the server directly names none, and gets that of the server's SDK.

    The result is "" if the SDK states no version for the type. That counts as older than any other version.
    """
    token = _token_of(request)
    return request.get("apiVersion") or azure_native_version(token) or ""


def _default_name(token: str, urn: str) -> tuple[str, bool]:
    """Returns the name of a resource that the program has not named, and whether that name is random.

    azure-native adds a random suffix to the logical name, unless the resource is the child of another. A role
    assignment gets a GUID, since Azure takes no other name for one.
    """
    logical_name = urn.rpartition("::")[2]
    if token == "authorization:RoleAssignment":
        return str(uuid.uuid4()), True
    if not TYPES[token].is_child:
        return logical_name + secrets.token_hex(4), True
    return logical_name, False


def _problems_of(token: str, inputs: Json) -> list[str]:
    """Holds the inputs against the installed SDK's types, and the name against Azure's rule for it."""
    resource_type = TYPES[token]
    if token == "batch:Pool":
        # API versions differ in where a data disk's type goes, so no one SDK could check both places.
        inputs = versions.without_disk_types(inputs)
    problems = []
    for path, message, fix in mismatches(inputs, input_shape(token), skip=UNKNOWN):
        problems.append(f"{path}: {message} {fix}")
    name = inputs[resource_type.name_input]
    if name != UNKNOWN and not re.fullmatch(resource_type.name_rule, name):
        problems.append(f"'{resource_type.name_input}' ({name}) does not match expression '{resource_type.name_rule}'")
    return problems


def _top_level_name(property_path: str) -> str:
    return re.split(r"[.\[]", property_path)[0]
