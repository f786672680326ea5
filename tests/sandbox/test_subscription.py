"""A subscription refuses requests by role, region, provider and quota."""

import json
import uuid
from datetime import timedelta
from fnmatch import fnmatchcase

import pytest

from batchyard.dataplane.transport.management import resource_manager
from batchyard.dataplane.transport.service import Refused
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from batchyard.plan.clouds import PUBLIC
from batchyard.sandbox.arm.admission import type_of
from batchyard.sandbox.arm.types import TYPES
from batchyard.sandbox.built_in_roles import ROLES
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL, SUBSCRIPTION_ID
from tests.harness import SIZE, shared

SUBSCRIPTION = f"/subscriptions/{SUBSCRIPTION_ID}"


@pytest.fixture
def script(cloud):
    """Sets the subscription's faults, and lifts them so that the cloud can be deleted."""
    yield lambda **faults: cloud.project.faults(subscription=faults)
    cloud.project.faults()


def management(cloud, principal=None):
    sign_in = SignIn({}, cloud.project.environment(principal))
    return resource_manager(sign_in, PUBLIC, sign_in.credential(PUBLIC), timedelta(0), print)


def make_identity(cloud, principal=DEFAULT_PRINCIPAL, location="swedencentral"):
    inputs = {"resourceGroupName": cloud.name, "resourceName": f"i{uuid.uuid4().hex}", "location": location}
    return cloud.call("create", "managedidentity:UserAssignedIdentity", properties=inputs, principal=principal)


def list_keys(cloud, principal=DEFAULT_PRINCIPAL):
    arguments = {"resourceGroupName": "outside", "accountName": "any"}
    return cloud.call(
        "invoke", "", tok="azure-native:storage:listStorageAccountKeys", args=arguments, principal=principal
    )


def read_group(cloud, principal=DEFAULT_PRINCIPAL):
    return cloud.call("read", "resources:ResourceGroup", id=cloud.group_id, principal=principal)


def refused(action):
    return pytest.raises(BatchyardError, match=f"AuthorizationFailed.*{action}'")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/subscriptions/s", "Microsoft.Resources/subscriptions"),
        ("/subscriptions/s/resourceGroups/providers", "Microsoft.Resources/subscriptions/resourceGroups"),
        ("/subscriptions/s/providers/Microsoft.Batch", "Microsoft.Resources/subscriptions/providers"),
        ("/subscriptions/s/providers/Microsoft.Batch/locations/x/quotas", "Microsoft.Batch/locations/quotas"),
        ("/subscriptions/s/resourceGroups/g/providers/A.B/cs/providers/ds/d", "A.B/cs/ds"),
        ("/subscriptions/s/resourceGroups/g/providers/A.B/cs/c/providers/E.F/gs/g", "E.F/gs"),
    ],
)
def test_a_path_has_the_type_that_actions_name(path, expected):
    assert type_of(path) == expected


def test_each_role_allows_what_azures_own_definition_does():
    definitions = json.loads(shared("azure/built-in-roles.json").read_text())
    paths = [
        kind.path.replace("{scope}", SUBSCRIPTION).replace("{resourceUri}", SUBSCRIPTION) for kind in TYPES.values()
    ]
    types = [
        *map(type_of, paths),
        "Microsoft.Batch/batchAccounts/applications/versions",
        "Microsoft.Batch/locations/quotas",
    ]
    verbs = ("read", "write", "delete", "listKeys/action", "activate/action")
    actions = [f"{name}/{verb}" for name in types for verb in verbs]

    def matches(action, patterns):
        return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)

    by_id = {role.id: role for role in ROLES.values()}
    assert {"Contributor", "Reader"} <= definitions.keys() & ROLES.keys()
    for name, definition in definitions.items():
        if name not in ROLES and definition["id"] not in {role.value for role in Role}:
            continue
        (real,) = definition["permissions"]
        expected = [
            action for action in actions if matches(action, real["actions"]) and not matches(action, real["notActions"])
        ]
        ours = by_id.get(definition["id"])
        assert [action for action in actions if ours and ours.allows(action)] == expected, name


def test_a_contributor_assigns_no_role_without_a_second_one(cloud, script):
    script(roles="contributor")
    assert make_identity(cloud) and list_keys(cloud)
    with refused("Microsoft.Authorization/roleAssignments/write"):
        cloud.grant(str(uuid.uuid4()), Role.BATCH_ACCOUNT_READER, cloud.account_id)
    script(roles=["Contributor", "Role Based Access Control Administrator"])
    assert cloud.grant(str(uuid.uuid4()), Role.BATCH_ACCOUNT_READER, cloud.account_id)


def test_a_reader_writes_only_where_the_stack_or_a_group_gives_it_more(cloud, script):
    script(roles="Reader")
    assert read_group(cloud)
    with refused("userAssignedIdentities/write"):
        make_identity(cloud)
    with refused("storageAccounts/listKeys/action"):
        list_keys(cloud)
    with refused("resourceGroups/delete"):
        cloud.call("delete", "resources:ResourceGroup", id=cloud.group_id)
    # The cloud gave it Azure Batch Data Contributor on the account.
    assert cloud.pool(dedicated=0)
    script(roles=[], groupRoles={cloud.name.upper(): "Owner"})
    assert make_identity(cloud)
    with refused("resourceGroups/write"):
        cloud.create("resources:ResourceGroup", resourceGroupName="another", location="swedencentral")


def test_only_strangers_and_deployers_get_the_deployers_roles(cloud, script):
    stranger, deployer, reader, submitter = (str(uuid.uuid4()) for _ in range(4))
    cloud.grant(deployer, Role.BATCH_DATA_CONTRIBUTOR, cloud.account_id)
    cloud.grant(deployer, Role.BATCH_JOB_SUBMITTER, cloud.account_id)
    cloud.grant(reader, Role.BATCH_ACCOUNT_READER, cloud.account_id)
    cloud.grant(submitter, Role.BATCH_JOB_SUBMITTER, cloud.account_id)
    assert make_identity(cloud, stranger)
    identity = make_identity(cloud, deployer)["properties"]["principalId"]
    assert read_group(cloud, reader)
    for principal in (reader, submitter, identity):
        with refused("write"):
            make_identity(cloud, principal)
    with refused("read"):
        read_group(cloud, submitter)
    script(principals={reader: "Owner", stranger: []})
    assert make_identity(cloud, reader)
    with refused("read"):
        read_group(cloud, stranger)


def test_direct_calls_are_held_to_the_same_roles(cloud):
    reader = str(uuid.uuid4())
    submitter = str(uuid.uuid4())
    cloud.grant(reader, Role.BATCH_ACCOUNT_READER, cloud.account_id)
    cloud.grant(submitter, Role.BATCH_JOB_SUBMITTER, cloud.account_id)
    assert management(cloud, reader).send("GET", cloud.account_id).json()["name"] == cloud.name
    package = f"{cloud.account_id}/applications/a/versions/1"
    for principal, method, path, action in (
        (submitter, "GET", cloud.account_id, "batchAccounts/read"),
        (reader, "PATCH", cloud.account_id, "batchAccounts/write"),
        (reader, "PUT", package, "applications/versions/write"),
        (reader, "DELETE", package, "applications/versions/delete"),
        (reader, "POST", f"{package}/activate", "applications/versions/activate/action"),
    ):
        with pytest.raises(Refused, match=f"403 AuthorizationFailed.*{action}'"):
            management(cloud, principal).send(method, path)
    listed = management(cloud, submitter).send("GET", f"{SUBSCRIPTION}/providers/Microsoft.Batch/batchAccounts")
    assert listed.json() == {"value": []}


@pytest.mark.parametrize("faults", [{"refusedRegions": "West Europe"}, {"allowedRegions": ["swedencentral"]}])
def test_a_region_takes_a_group_and_refuses_what_it_would_hold(cloud, script, faults):
    script(**faults)
    group = cloud.create("resources:ResourceGroup", resourceGroupName=f"{cloud.name}2", location="westeurope")
    cloud.call("delete", "resources:ResourceGroup", id=group["id"])
    with pytest.raises(BatchyardError, match="RequestDisallowedByAzure"):
        make_identity(cloud, location="westeurope")
    assert make_identity(cloud, location="swedencentral")
    assert cloud.create("privatedns:PrivateZone", privateZoneName="a.example", location="global")


def test_a_provider_is_registered_by_the_first_write_if_the_caller_may(cloud, script):
    def state():
        reply = management(cloud).send("GET", f"{SUBSCRIPTION}/providers/Microsoft.ManagedIdentity")
        return reply.json()["registrationState"]

    script(unregisteredProviders="Microsoft.ManagedIdentity", roles="Reader", groupRoles={cloud.name: "Owner"})
    with refused("Microsoft.ManagedIdentity/register/action"):
        make_identity(cloud)
    script(unregisteredProviders="Microsoft.ManagedIdentity")
    assert state() == "NotRegistered"
    make_identity(cloud)
    assert state() == "Registered"


def test_the_account_quota_counts_one_region(cloud, script):
    script(batchAccounts=1)
    assert cloud.create("batch:BatchAccount", accountName=f"{cloud.name}b", location="uksouth")
    with pytest.raises(BatchyardError, match="SubscriptionQuotaExceeded"):
        cloud.create("batch:BatchAccount", accountName=f"{cloud.name}c", location="uksouth")


@pytest.mark.parametrize("faults", [{"missingSizes": SIZE}, {"missingImages": "canonical:ubuntu-24_04-lts:server"}])
def test_a_pool_is_refused_a_size_or_image_that_is_not_offered(cloud, script, faults):
    script(**faults)
    with pytest.raises(BatchyardError, match="is not available"):
        cloud.pool(dedicated=0)


def test_a_vm_is_refused_beyond_computes_quota(cloud, script):
    def make_vm(name):
        profiles = {"hardwareProfile": {"vmSize": "Standard_D2ds_v5"}, "storageProfile": {}}
        return cloud.create("compute:VirtualMachine", vmName=name, location="Sweden Central", **profiles)

    script(computeCores={"cores": 3})
    assert make_vm("first")
    with pytest.raises(BatchyardError, match="exceed the approved cores quota"):
        make_vm("second")


def test_batchs_regional_replies_have_the_recorded_shape(cloud):
    exchanges = map(json.loads, shared("azure/recordings/cli-general-arm.jsonl").read_text().splitlines())
    recorded = {row["path"]: row["response_body"] for row in exchanges if "/locations/" in row["path"]}
    (quota_path,) = (path for path in recorded if path.endswith("/quotas"))
    assert management(cloud).send("GET", quota_path).json().keys() == recorded[quota_path].keys()

    (sizes_path,) = (path for path in recorded if path.endswith("/virtualMachineSkus"))
    real = {size["name"]: size for size in recorded[sizes_path]["value"]}
    page = management(cloud).send("GET", sizes_path).json()
    ours = page["value"]
    assert "nextLink" in page
    while "nextLink" in page:
        page = management(cloud).send("GET", page["nextLink"]).json()
        ours += page["value"]
    (size,) = (size for size in ours if size["name"] == "Standard_D2ds_v4")
    assert size["familyName"] == real["Standard_D2ds_v4"]["familyName"]
    assert all(capability in real["Standard_D2ds_v4"]["capabilities"] for capability in size["capabilities"])
