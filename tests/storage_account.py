"""A storage account in the sandbox, and the clients that anyone's script would make for it."""

from datetime import UTC, datetime, timedelta

import pytest
from azure.core.exceptions import HttpResponseError
from azure.storage.blob import BlobServiceClient, ContainerClient, generate_container_sas

from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.plan.access.roles import Role
from batchyard.plan.clouds import PUBLIC

WRITER = "b10b0000-0000-4000-8000-00000000000a"
OTHER = "b10b0000-0000-4000-8000-00000000000b"
"""This principal has no role until a test grants one."""


def in_hours(hours):
    return datetime.now(UTC) + timedelta(hours=hours)


def refusal(action, *arguments, **options):
    """Returns the status and the code with which Storage refuses a call."""
    with pytest.raises(HttpResponseError) as raised:
        action(*arguments, **options)
    response = raised.value.response
    return response.status_code, response.headers["x-ms-error-code"]


class StorageAccount:
    """It takes no keys, like a stack's. It has the container `data`, and WRITER may use all of it."""

    def __init__(self, cloud, **inputs):
        self.cloud = cloud
        self.name = cloud.name
        self._inputs = {"accountName": self.name, "kind": "StorageV2", "sku": {"name": "Standard_LRS"}}
        made = cloud.create("storage:StorageAccount", **self._inputs, **{"allowSharedKeyAccess": False, **inputs})
        self.id = made["id"]
        self.url = made["properties"]["primaryEndpoints"]["blob"]
        self.data_id = self.add_container("data")
        self.data_url = f"{self.url}data"
        self.directory = cloud.project.sandbox.directory / "storage" / self.name / "data"
        self.writers_role = cloud.grant(WRITER, Role.BLOB_CONTRIBUTOR, self.id)
        cloud.project.faults(subscription={"principals": {WRITER: [], OTHER: []}})
        self.service = self.client()
        self.data = self.service.get_container_client("data")

    def add_container(self, name):
        return self.cloud.create("storage:BlobContainer", accountName=self.name, containerName=name)["id"]

    def add_private_endpoint(self):
        cloud = self.cloud
        connection = {"name": "blob", "privateLinkServiceId": self.id, "groupIds": ["blob"]}
        cloud.create("network:PrivateEndpoint", privateEndpointName="blob", privateLinkServiceConnections=[connection])
        cloud.create("network:PrivateDnsZoneGroup", privateEndpointName="blob", privateDnsZoneGroupName="default")

    def client(self, principal=WRITER, **options):
        credential = SignIn({}, self.cloud.project.environment(principal)).credential(PUBLIC)
        return BlobServiceClient(self.url, credential, **{"retry_total": 0, **options})

    def key(self, principal=WRITER, start=-1, expiry=1):
        service = self.service if principal == WRITER else self.client(principal)
        return service.get_user_delegation_key(in_hours(start), in_hours(expiry))

    def sas(self, permission, key=None, container="data", **options):
        options.setdefault("expiry", in_hours(1))
        key = key or self.key()
        return generate_container_sas(self.name, container, user_delegation_key=key, permission=permission, **options)

    def by_sas(self, sas, container="data"):
        return ContainerClient(self.url, container, credential=sas, retry_total=0)

    def names(self):
        return list(self.data.list_blob_names())

    def read(self, name):
        return self.data.download_blob(name).readall()
