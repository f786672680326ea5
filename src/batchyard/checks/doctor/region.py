"""Judges whether a region is open to a subscription: whether Batch is there, and what policies say of it."""

from batchyard.checks.doctor.diagnosis import Diagnosis, Status, unchecked
from batchyard.plan.survey import Survey, Target, Unread
from batchyard.plan.wire import Body
from batchyard.spec.base import suggest

# These two are the ids of policy definitions that are built into Azure.
_NOT_IN_WEST_EUROPE = "7509877f-d414-4d79-8d1f-d600ea78d087"
_ALLOWED_LOCATIONS = "e56962a6-4747-49cd-b67b-bf8b01975c4c"
_AZURES_REGION_RESTRICTION = "sys.regionrestriction"
"""This is the name of the assignment by which Azure itself keeps some subscriptions to a few regions."""
_SET_REGION = "pulumi config set azure-native:location"


def region_name(text: str) -> str:
    """Returns a region's name in lower case and without spaces.

    Azure writes a region as `Sweden Central` in some answers, and as `swedencentral` in others.
    """
    return text.replace(" ", "").lower()


def judge_region(target: Target, survey: Survey) -> list[Diagnosis]:
    region = target.region
    offered = _batch_regions(survey)
    if offered and region not in offered:
        return [Diagnosis("region", "error", f"Batch is not offered in {region}.", suggest(region, offered))]
    has_account = not isinstance(survey.account, Unread) and region_name(survey.account["location"]) == region
    problems = []
    if not isinstance(survey.policies, Unread):
        for assignment in survey.policies:
            problem = _judge_policy(target, assignment)
            if problem:
                problems.append(problem)
    if problems and has_account:
        return [_despite_the_account(problem) for problem in problems]
    if problems:
        return problems
    if region == "westeurope" and not has_account:
        message = "West Europe refuses many new subscriptions, by a policy that is not always listed."
        fix = f"If the deploy fails with RequestDisallowedByAzure, destroy it and run: {_SET_REGION} swedencentral"
        return [Diagnosis("region", "warning", message, fix)]
    if isinstance(survey.policies, Unread):
        return [unchecked("region", "The subscription's policies", survey.policies)]
    message = f"None of Azure's region policies that you can see refuses {region}. Only a deploy can prove it open."
    if has_account:
        message = f"None of Azure's region policies that you can see refuses {region}, and the account is there."
    return [Diagnosis("region", "ok", message)]


def _batch_regions(survey: Survey) -> set[str]:
    """Returns the regions that offer Batch accounts. It is empty if they could not be read."""
    provider = survey.providers["Microsoft.Batch"]
    if isinstance(provider, Unread):
        return set()
    regions: set[str] = set()
    for resource_type in provider.get("resourceTypes", []):
        if resource_type["resourceType"].lower() == "batchaccounts":
            regions.update(map(region_name, resource_type.get("locations", [])))
    return regions


def _despite_the_account(problem: Diagnosis) -> Diagnosis:
    """Turns a policy's refusal into a warning, for a stack whose account is in the region already.

    The stack may have an exemption, which is not read. And the usual fix, another region, would replace all of it.
    """
    message = f"{problem.message} The account is there already, so the stack may be exempt."
    fix = "If a deploy fails with RequestDisallowedByAzure or RequestDisallowedByPolicy, ask for an exemption."
    return Diagnosis("region", "warning", message, fix)


def _parameter(policy: Body, name: str) -> object:
    parameters = policy.get("parameters") or {}
    parameter = parameters.get(name) or {}
    return parameter.get("value")


def _selects(selection: Body, region: str) -> bool:
    """Tells whether a resource selector or an override covers the region. Other kinds of selector always match."""
    for selector in selection.get("selectors") or []:
        if selector.get("kind") != "resourceLocation":
            continue
        if selector.get("in") and region not in map(region_name, selector["in"]):
            return False
        if region in map(region_name, selector.get("notIn") or []):
            return False
    return True


def _is_enforced(target: Target, policy: Body) -> bool:
    """Tells whether this assignment of a policy can deny a request of the stack."""
    if policy.get("enforcementMode") == "DoNotEnforce":
        return False
    stack_scope = f"{target.group_id or target.subscription}/".lower()
    if any(stack_scope.startswith(f"{scope.lower()}/") for scope in policy.get("notScopes") or []):
        return False
    selections = policy.get("resourceSelectors")
    if selections and not any(_selects(selection, target.region) for selection in selections):
        return False
    # The policy's definition is not read, so an assignment that names no effect is taken to deny.
    effect = _parameter(policy, "effect") or "Deny"
    for override in policy.get("overrides") or []:
        if override.get("kind") == "policyEffect" and _selects(override, target.region):
            effect = override["value"]
    return str(effect).lower() == "deny"


def _judge_policy(target: Target, assignment: Body) -> Diagnosis | None:
    """Returns the problem that this assignment of a policy makes for the stack's region, or None if it makes none."""
    policy = assignment["properties"]
    if not _is_enforced(target, policy):
        return None
    name = policy.get("displayName") or assignment["name"]
    definition = policy.get("policyDefinitionId", "").lower().rpartition("/")[2]
    if definition == _NOT_IN_WEST_EUROPE and target.region == "westeurope":
        message = f"The policy {name} refuses West Europe."
        return Diagnosis("region", "error", message, f"Run: {_SET_REGION} swedencentral")
    allowed = _parameter(policy, "listOfAllowedLocations")
    if not isinstance(allowed, list) or target.region in map(region_name, allowed):
        return None
    # Other policies have a parameter of this name, and may only audit it or apply it to some resources.
    is_certain = definition == _ALLOWED_LOCATIONS or assignment["name"] == _AZURES_REGION_RESTRICTION
    status: Status = "error" if is_certain else "warning"
    message = f"The policy {name} allows only {', '.join(allowed)}."
    return Diagnosis("region", status, message, f"Choose one of them, and run: {_SET_REGION} REGION")
