"""What `batchyard doctor` concludes from Azure's replies. Recorded replies are used wherever there are any."""

import json

import pytest

from batchyard.checks.doctor import offerings, region, slurm_machines, subscription, tool_versions
from batchyard.checks.doctor.preflight import judge_config, judge_survey
from batchyard.checks.offline import check_file
from batchyard.plan.needs import ASSIGN_ROLES
from batchyard.plan.survey import DeployedResources, Survey, Target, Unread
from batchyard.spec import StackSpec
from tests.harness import ELSEWHERE, shared, spec_of

SUBSCRIPTION_ID = ELSEWHERE.split("/")[2]
SUBSCRIPTION = f"/subscriptions/{SUBSCRIPTION_ID}"
GROUP = f"{SUBSCRIPTION}/resourceGroups/mine"
DEPLOYED = DeployedResources(GROUP, f"{GROUP}/providers/Microsoft.Batch/batchAccounts/mine")
REFUSED = Unread("Azure answered 403.", 403, "AuthorizationFailed")
OWNER = [{"actions": ["*"], "notActions": []}]
UBUNTU = ("canonical", "ubuntu-24_04-lts", "server")
WEST_EUROPE_POLICY = "/PROVIDERS/MICROSOFT.AUTHORIZATION/POLICYDEFINITIONS/7509877F-D414-4D79-8D1F-D600EA78D087"


def target(place="swedencentral", deployed=None, sections=None, **pool):
    pools = {"cpu": {"vmSize": "Standard_D2ds_v4", "nodes": {"dedicated": 2}, **pool}}
    return Target(spec_of(pools=pools, **(sections or {})), SUBSCRIPTION_ID, place, deployed or DeployedResources())


def only(diagnoses):
    (diagnosis,) = diagnoses
    assert diagnosis.fix or diagnosis.status in ("ok", "unknown")
    return diagnosis


def built_in(name):
    return json.loads(shared("azure/built-in-roles.json").read_text())[name]["permissions"]


def recorded(ending):
    calls = map(json.loads, shared("azure/recordings/cli-general-arm.jsonl").read_text().splitlines())
    return next(call["response_body"] for call in calls if call["path"].endswith(ending))


def recorded_account():
    account = json.loads(shared("azure/pools/accounts/cli-general-arm.json").read_text())
    return {**account, "location": "swedencentral"}


@pytest.mark.parametrize(
    ("keys", "imports", "statuses"),
    [
        ("", "", ["ok"]),
        ("nods: 1", "", ["error", "unknown"]),
        ("startTask: {commands: [a], env: {A: {secret: a}}}", "", ["error"]),
        ("startTask: {commands: [a], env: {A: {secret: a}}}", "environment: [shared]", ["warning", "warning"]),
    ],
)
def test_the_config_has_an_error_if_a_deploy_would_refuse_it(tmp_path, keys, imports, statuses):
    file = tmp_path / "Pulumi.dev.yaml"
    pools = f"batchyard:pools: {{cpu: {{vmSize: Standard_D2ds_v4, nodes: {{dedicated: 1}}, {keys}}}}}"
    file.write_text(f"{imports}\nconfig:\n  azure-native:location: swedencentral\n  {pools}\n")
    assert [diagnosis.status for diagnosis in judge_config(file.name, check_file(file, tmp_path).findings)] == statuses


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ({"state": "Enabled"}, "ok"),
        ({"state": "PastDue"}, "ok"),
        ({"state": "Warned"}, "error"),
        ({"state": "Disabled"}, "error"),
        (REFUSED, "ok"),
        (Unread("Not found.", 404, "SubscriptionNotFound"), "error"),
        (Unread("Could not reach it."), "error"),
    ],
)
def test_the_subscription_must_take_writes(reply, status):
    assert only([subscription.judge_sign_in(target(), Survey(reply), "OIDC")]).status == status


def roles(permissions):
    return only(subscription.judge_roles(target(), Survey({}, permissions={SUBSCRIPTION: permissions})))


def test_a_contributor_lacks_only_the_assigning_of_roles_which_another_role_may_give():
    refusal = roles(built_in("Contributor"))
    assert (refusal.status, refusal.message) == ("error", f"On the subscription, you may not do {ASSIGN_ROLES}.")
    assert "give you Role Based Access Control Administrator on" in refusal.fix
    assigner = {"actions": [ASSIGN_ROLES.upper()]}
    assert roles([*built_in("Contributor"), assigner]).status == "ok"
    assert roles([*built_in("Contributor"), {**assigner, "condition": "some roles"}]).status == "warning"


def test_a_reader_and_a_stranger_are_told_both_roles_and_the_way_by_one_group():
    for permissions in (built_in("Reader"), [], REFUSED):
        fix = roles(permissions).fix
        assert "Contributor and Role Based" in fix and "resourceGroup.existing" in fix
    assert roles(Unread("Azure answered 500.", 500)).status == "unknown"


def test_a_wildcard_spans_slashes_and_a_dot_is_only_a_dot():
    assert roles([{"actions": ["Microsoft.*/write", "*/action", "*/read"]}]).status == "ok"
    assert roles([{"actions": ["*"], "notActions": ["Microsoft.Network/*/write"]}]).status == "error"
    assert roles([{"actions": ["*"], "notActions": ["Microsoft.Network.*"]}]).status == "ok"


def test_a_resource_that_the_config_names_is_judged_at_its_own_scope():
    subnet = f"{ELSEWHERE}/Microsoft.Network/virtualNetworks/hub/subnets/nodes"
    joining = target(sections={"network": {"existing": {"subnets": {"nodes": subnet}}}})

    def at_the_subnet(permissions):
        survey = Survey({}, permissions={SUBSCRIPTION: OWNER, subnet: permissions})
        return list(subscription.judge_roles(joining, survey))[1]

    assert at_the_subnet(built_in("Network Contributor")).status == "ok"
    assert "subnets/join/action" in at_the_subnet(built_in("Reader")).message
    assert "cannot find" in at_the_subnet(Unread("Not found.", 404, "ResourceNotFound")).message


@pytest.mark.parametrize(
    ("provider", "permissions", "status"),
    [
        ({"registrationState": "Registered"}, [], "ok"),
        ({"registrationState": "NotRegistered"}, OWNER, "warning"),
        ({"registrationState": "Unregistered"}, [{"actions": ["*/read"]}], "error"),
        ({"registrationState": "NotRegistered"}, REFUSED, "error"),
        (REFUSED, REFUSED, "unknown"),
    ],
)
def test_an_unregistered_provider_stops_only_a_caller_who_may_not_register_it(provider, permissions, status):
    survey = Survey({}, permissions={SUBSCRIPTION: permissions}, providers={"Microsoft.Batch": provider})
    assert only(subscription.judge_providers(target(), survey)).status == status


def region_under(policies, place, **replies):
    batch = {"resourceTypes": [{"resourceType": "batchAccounts", "locations": ["West Europe", "Sweden Central"]}]}
    survey = Survey({}, providers={"Microsoft.Batch": batch}, policies=policies, **replies)
    return only(region.judge_region(target(place), survey))


def by_location(**selector):
    return {"selectors": [{"kind": "resourceLocation", **selector}]}


@pytest.mark.parametrize(
    ("properties", "refuses"),
    [
        ({}, True),
        ({"parameters": None, "notScopes": None, "overrides": None, "resourceSelectors": None}, True),
        ({"enforcementMode": "DoNotEnforce"}, False),
        ({"notScopes": [SUBSCRIPTION.upper()]}, False),
        ({"notScopes": [GROUP]}, True),
        ({"parameters": {"effect": {"value": "Audit"}}}, False),
        ({"resourceSelectors": [by_location(**{"in": ["northeurope"]})]}, False),
        ({"resourceSelectors": [by_location(notIn=["swedencentral"])]}, False),
        ({"resourceSelectors": [by_location(**{"in": [name]}) for name in ("eastus", "swedencentral")]}, True),
        ({"overrides": [{"kind": "policyEffect", "value": "Disabled"}]}, False),
        ({"overrides": [{"kind": "policyEffect", "value": "Disabled", **by_location(**{"in": ["eastus"]})}]}, True),
    ],
)
def test_a_policy_counts_only_where_it_is_enforced(properties, refuses):
    allowed = {"listOfAllowedLocations": {"value": ["italynorth"]}}
    parameters = {**allowed, **(properties.get("parameters") or {})}
    policy = {"name": "sys.regionrestriction", "properties": {**properties, "parameters": parameters}}
    assert region_under([policy], "swedencentral").status == ("error" if refuses else "ok")


def test_west_europe_is_refused_by_its_policy_suspect_without_it_and_never_left_by_a_deployed_stack():
    policy = {"name": "block", "properties": {"policyDefinitionId": WEST_EUROPE_POLICY, "parameters": None}}
    assert region_under([policy], "westeurope").status == "error"
    assert region_under([policy], "swedencentral").status == "ok"
    assert region_under([], "westeurope").status == "warning"
    assert region_under([], "westeurope", account={"location": "westeurope"}).status == "ok"
    deployed = region_under([policy], "westeurope", account={"location": "westeurope"})
    assert deployed.status == "warning" and "azure-native:location" not in deployed.fix
    assert "swedencentral" in region_under([], "swedencentrall").fix


def test_only_the_regions_own_accounts_count_against_its_quota():
    def with_accounts(*places):
        accounts = [{"name": f"a{index}", "location": place} for index, place in enumerate(places)]
        survey = Survey({}, accounts=accounts, account_quota=recorded("/quotas"))
        return only(offerings.judge_account(target(), survey))

    assert with_accounts("swedencentral", "swedencentral", "eastus").status == "ok"
    full = with_accounts("swedencentral", "swedencentral", "Sweden Central")
    assert full.status == "error" and "a0, a1, a2" in full.message and "account.existing" in full.fix


def test_sizes_are_judged_by_a_recorded_list():
    sizes = recorded("/virtualMachineSkus")["value"]

    def judged(listed, **pool):
        return only(offerings.judge_sizes(target(**pool), Survey({}, batch_sizes=listed)))

    assert judged(sizes, nodes={"spot": 1}).status == "ok"
    absent = judged([size for size in sizes if size["name"] != "Standard_D2ds_v4"])
    assert absent.status == "error" and "that it offers: Standard_D2d_v4, " in absent.fix
    no_spot = [{"name": "Standard_D2ds_v4", "capabilities": [{"name": "LowPriorityCapable", "value": "False"}]}]
    assert (judged(no_spot).status, judged(no_spot, nodes={"spot": 1}).status) == ("ok", "error")
    assert "Register" in judged(Unread("No.", 404, "SubscriptionNotRegistered")).fix


def test_an_account_says_which_images_batch_offers_and_before_it_only_the_marketplace_can_refuse():
    listed = json.loads(shared("azure/supported-images-2025-01-16.json").read_text())["value"]
    survey = Survey({}, account=recorded_account(), batch_images=listed)

    def judged(**image):
        names = {"publisher": "Canonical", "offer": "0001-com-ubuntu-server-jammy", "sku": "22_04-lts", **image}
        pools = {"cpu": {"vmSize": "Standard_D2ds_v4", "nodes": {"dedicated": 1}, "image": names}}
        spec = StackSpec.model_validate({"pools": pools})
        return only(offerings.judge_images(Target(spec, SUBSCRIPTION_ID, "swedencentral", DEPLOYED), survey))

    assert judged().status == "ok"
    assert judged(sku="22_04-nope").status == "error"
    assert judged(nodeAgent="ubuntu 24.04").fix == "Set the image's nodeAgent to batch.node.ubuntu 22.04."
    for versions, status in (([{}], "unknown"), ([], "error"), (Unread("", 404, "NotFound"), "error")):
        assert only(offerings.judge_images(target(), Survey({}, image_versions={UBUNTU: versions}))).status == status


def test_cores_are_judged_by_a_recorded_account_and_guessed_alike_before_there_is_one():
    survey = Survey({}, account=recorded_account())
    assert only(offerings.judge_cores(target(deployed=DEPLOYED), survey)).status == "ok"
    short = only(offerings.judge_cores(target(deployed=DEPLOYED, vmSize="Standard_D2ds_v5"), survey))
    assert short.status == "error" and "Standard_D2ds_v4" in short.fix

    assert only(offerings.judge_cores(target(), Survey({}))).status == "unknown"
    _, guess = offerings.judge_cores(target(vmSize="Standard_D2ds_v5"), Survey({}))
    assert guess.status == "warning" and "Standard_D2ds_v4" in guess.fix


def test_a_subscription_that_cannot_be_read_is_one_error_and_nothing_is_called_fine():
    diagnoses = judge_survey(target(), Survey(Unread("Not found.", 404)), "OIDC")
    assert [(diagnosis.check, diagnosis.status) for diagnosis in diagnoses] == [
        ("sign-in", "error"),
        ("azure", "unknown"),
    ]


@pytest.mark.parametrize(
    ("version", "status"),
    [
        ("3.125.0", "warning"),
        ("3.131.0", "ok"),
        ("3.1000.0-alpha.1", "ok"),
        ("3.99.0", "error"),
        ("4.0.0", "error"),
        (None, "error"),
    ],
)
def test_versions_are_compared_as_numbers(version, status):
    assert only([tool_versions.judge_pulumi(version)]).status == status


def test_each_package_out_of_bounds_or_missing_is_named():
    versions = dict.fromkeys(("batchyard", *tool_versions.SDKS), "3.29.0")
    versions |= {"python": "3.10.9", "azure-batch": "14.2.0", "azure-identity": None}
    diagnoses = tool_versions.judge_python(versions, {"azure-batch": "<17,>=16"}, "python")
    assert [(diagnosis.message.split()[0], diagnosis.status) for diagnosis in diagnoses] == [
        ("Python", "error"),
        ("azure-batch", "error"),
        ("azure-identity", "error"),
    ]


def test_slurms_vms_need_their_size_in_their_zones_and_cores_of_the_subscription():
    slurm = {"sharedHome": {"share": "home"}, "zones": [1], "partitions": {"all": {"pools": {"cpu": {"maxNodes": 1}}}}}
    cluster = target(sections={"slurm": slurm, "storage": {"shares": {"home": {}}}}, nodes=None)
    size = {
        "name": "Standard_D2ds_v5",
        "resourceType": "virtualMachines",
        "family": "standardDDSv5Family",
        "capabilities": [{"name": "vCPUs", "value": "2"}],
        "locationInfo": [{"zones": ["1", "2"]}],
    }

    def judged(cores_left, **keys):
        usages = [{"name": {"value": "standardDDSv5Family"}, "limit": 10, "currentValue": 10 - cores_left}]
        survey = Survey({}, compute_sizes=[{**size, **keys}], compute_usages=usages)
        return list(slurm_machines.judge_slurm_machines(cluster, survey))

    assert only(judged(4)).status == "ok"
    assert "need 4 more cores of standardDDSv5Family" in only(judged(3)).message
    controller, login = judged(4, restrictions=[{"type": "Zone", "restrictionInfo": {"zones": ["1"]}}])
    assert controller.status == login.status == "error"


def test_the_size_scale_and_image_that_overrides_give_are_the_ones_judged():
    no_spot = [{"name": "Standard_D2ds_v4", "capabilities": [{"name": "LowPriorityCapable", "value": "False"}]}]
    survey = Survey({}, account=recorded_account(), batch_sizes=no_spot, batch_images=[])

    def judged(judge, **overrides):
        return only(judge(target(deployed=DEPLOYED, overrides=overrides), survey)).message

    assert "does not offer Standard_D4ds_v4" in judged(offerings.judge_sizes, vmSize="Standard_D4ds_v4")
    assert "no Spot nodes" in judged(offerings.judge_sizes, scaleSettings={"fixedScale": {"targetLowPriorityNodes": 1}})
    machine = {"virtualMachineConfiguration": {"imageReference": {"sku": "other"}}}
    assert ":other here" in judged(offerings.judge_images, deploymentConfiguration=machine)
