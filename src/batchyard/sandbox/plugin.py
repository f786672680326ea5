"""This program takes the place of the azure-native plugin. It passes the engine's calls on to the sandbox's server."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import empty_pb2, json_format
from google.protobuf.message import Message
from pulumi.runtime import proto
from pulumi.runtime.proto import provider_pb2_grpc

from batchyard.api_versions import azure_native_version
from batchyard.errors import BatchyardError
from batchyard.sandbox.settings import Server, token_of

_WORKER_THREADS = 128
"""Each of the engine's calls holds a thread until the server answers, so this many can be under way at once."""
_MAX_MESSAGE_BYTES = 400 * 2**20
"""The largest gRPC message that the plugin takes, which is the engine's limit too."""


class Plugin(provider_pb2_grpc.ResourceProviderServicer):
    """The gRPC service that Pulumi's engine takes for azure-native."""

    def __init__(self, server: Server, version: str) -> None:
        self._server = server
        self._version = version
        self._settings: dict[str, str] = {}

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return proto.PluginInfo(version=self._version)

    def Configure(self, request: Any, context: Any) -> Any:
        # A key has the form `azure-native:config:NAME`.
        self._settings = {key.rpartition(":")[2]: value for key, value in request.variables.items()}
        # Like the real provider, it leaves it to the engine to keep secrets secret.
        return proto.ConfigureResponse(acceptSecrets=False, supportsPreview=True)

    def CheckConfig(self, request: Any, context: Any) -> Any:
        """Accepts any config of the provider as it is. `news` is Pulumi's word for the new inputs."""
        return proto.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: Any, context: Any) -> Any:
        return proto.DiffResponse()

    def Cancel(self, request: Any, context: Any) -> Any:
        return empty_pb2.Empty()

    def Check(self, request: Any, context: Any) -> Any:
        return self._forward("check", request, proto.CheckResponse(), context)

    def Diff(self, request: Any, context: Any) -> Any:
        return self._forward("diff", request, proto.DiffResponse(), context)

    def Create(self, request: Any, context: Any) -> Any:
        return self._forward("create", request, proto.CreateResponse(), context)

    def Read(self, request: Any, context: Any) -> Any:
        return self._forward("read", request, proto.ReadResponse(), context)

    def Update(self, request: Any, context: Any) -> Any:
        return self._forward("update", request, proto.UpdateResponse(), context)

    def Delete(self, request: Any, context: Any) -> Any:
        return self._forward("delete", request, empty_pb2.Empty(), context)

    def Invoke(self, request: Any, context: Any) -> Any:
        return self._forward("invoke", request, proto.InvokeResponse(), context)

    def _setting(self, name: str, variable: str) -> str:
        """Returns a setting. As in azure-native, the provider's config comes before the environment."""
        return self._settings.get(name) or os.environ.get(variable, "")

    def _forward(self, operation: str, request: Message, response: Message, context: Any) -> Message:
        """Sends a call to the server with the provider's settings added, and fills `response` with the answer."""
        arguments = json_format.MessageToDict(request, preserving_proto_field_name=True)
        arguments["principal"] = self._setting("clientId", "ARM_CLIENT_ID")
        arguments["subscription"] = self._setting("subscriptionId", "ARM_SUBSCRIPTION_ID")
        # The config may have a region's display name, such as `Sweden Central` for `swedencentral`.
        arguments["location"] = self._settings.get("location", "").replace(" ", "").lower()
        if "urn" in arguments:
            arguments["apiVersion"] = azure_native_version(token_of(arguments["urn"]))
        secret = self._setting("clientSecret", "ARM_CLIENT_SECRET")
        try:
            return json_format.ParseDict(self._server.call(operation, arguments, secret=secret), response)
        except BatchyardError as error:
            context.abort(grpc.StatusCode.UNKNOWN, str(error))
            # `abort` raises, so this line is never reached. It shows a type checker that the method ends here.
            raise


def main(directory: str, version: str) -> None:
    """Serves the engine for the sandbox that runs in `directory`, and claims to be azure-native of this `version`."""
    plugin = Plugin(Server.read(Path(directory)), version)
    options = [("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES)]
    grpc_server = grpc.server(ThreadPoolExecutor(_WORKER_THREADS), options=options)
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(plugin, grpc_server)
    port = grpc_server.add_insecure_port("127.0.0.1:0")
    grpc_server.start()
    # The engine reads a plugin's port from the first line of its output.
    sys.stdout.write(f"{port}\n")
    sys.stdout.flush()
    # An engine that is killed cannot stop its plugins, so the plugin ends when its parent changes.
    engine_pid = os.getppid()
    while os.getppid() == engine_pid:
        grpc_server.wait_for_termination(timeout=1)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
