"""Reads what a subscription allows and offers. It sends only GET requests.

One that fails stops no other, except the first, which reads the subscription itself.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from batchyard.api_versions import BATCH_MANAGEMENT, COMPUTE_MANAGEMENT
from batchyard.dataplane.compute_usage import read_pools, read_usages
from batchyard.dataplane.role_assignments import RoleAssignments
from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.transport.reader import RESOURCES_API, Reader
from batchyard.dataplane.transport.service import ServiceError
from batchyard.dataplane.transport.sign_in import SignIn, SignInError, connect, signed_pipeline
from batchyard.errors import BatchyardError
from batchyard.plan import needs
from batchyard.plan.access.needed_role import NeededRole
from batchyard.plan.access.roles import Role
from batchyard.plan.clouds import cloud_of
from batchyard.plan.survey import NOT_ASKED, ImageTerms, Survey, Target, Unread, is_user_subscription
from batchyard.plan.wire import Body

T = TypeVar("T")

_SUBSCRIPTIONS_API = "2022-12-01"
_PERMISSIONS_API = "2022-04-01"
_POLICY_API = "2023-04-01"
_LOCKS_API = "2020-05-01"
_COMPUTE_SKUS_API = "2021-07-01"
_TERMS_API = "2021-01-01"
_WORKERS = 8
_AUTHORIZATION = "providers/Microsoft.Authorization"
_ELSEWHERE = Unread("Its id comes from another stack.")


class _Account(Batch):
    """Reads from a Batch account, without waiting through a refusal."""

    def awaits_role(self, error: ServiceError) -> bool:
        return False


def take_survey(target: Target, sign_in: SignIn) -> Survey:
    """Asks Azure everything that `doctor` judges. A request that fails gives an `Unread` in place of its reply.

    It raises only `SignInError`, when there is no token to be had.
    """
    cloud = cloud_of(target.region)
    url = sign_in.resource_manager(cloud)
    pipeline = signed_pipeline(url, sign_in.credential(cloud), cloud.resource_manager)
    arm = Reader(url, pipeline, timedelta(0), _say_nothing)

    subscription: Body | Unread
    try:
        subscription = arm.get(target.subscription, _SUBSCRIPTIONS_API)
    except SignInError:
        raise
    except (BatchyardError, ValueError) as error:
        subscription = _unread(error)
        # A caller whose roles are all on one group may be refused here, and still get the other answers.
        if subscription.status != 403:
            return Survey(subscription)
    executor = ThreadPoolExecutor(_WORKERS)
    try:
        survey = _read_the_rest(target, sign_in, arm, executor, subscription)
    finally:
        # A `with` block would wait for every request that is still queued, even after Ctrl-C.
        executor.shutdown(wait=False, cancel_futures=True)
    if not is_user_subscription(target.spec, survey.account):
        return survey
    return _with_user_subscription(target, survey, arm, RoleAssignments(url, pipeline, timedelta(0), _say_nothing))


def _with_user_subscription(target: Target, survey: Survey, arm: Reader, assignments: RoleAssignments) -> Survey:
    """Adds what matters only when the nodes are the subscription's own VMs."""
    has_role: bool | Unread = NOT_ASKED
    principal = target.spec.account.batch_service_object_id
    if principal:
        is_held = assignments.is_held(NeededRole(principal, Role.BATCH_ORCHESTRATION, target.subscription))
        has_role = Unread("Azure does not list the subscription's roles.", 403) if is_held is None else is_held
    pools: list[Body] | Unread = []
    if not isinstance(survey.account, Unread):
        pools = _attempt(read_pools, arm, survey.account["id"])
    terms = {
        # The last version that Azure lists stands for the image. An image without versions is left out.
        image: versions if isinstance(versions, Unread) else _attempt(_image_terms, arm, target, versions[-1])
        for image, versions in survey.image_versions.items()
        if versions
    }
    usages = _attempt(read_usages, arm, target.subscription_id, target.region)
    return replace(survey, compute_usages=usages, account_pools=pools, batch_has_role=has_role, image_terms=terms)


def _image_terms(arm: Reader, target: Target, version: Body) -> ImageTerms:
    plan = arm.get(version["id"], COMPUTE_MANAGEMENT)["properties"].get("plan")
    if not plan:
        return ImageTerms()
    offers = f"{target.subscription}/providers/Microsoft.MarketplaceOrdering/offerTypes/virtualmachine"
    terms = f"{offers}/publishers/{plan['publisher']}/offers/{plan['product']}/plans/{plan['name']}/agreements/current"
    is_accepted = arm.get(terms, _TERMS_API)["properties"].get("accepted", False)
    return ImageTerms((plan["publisher"], plan["product"], plan["name"]), is_accepted)


def _read_the_rest(
    target: Target, sign_in: SignIn, arm: Reader, executor: ThreadPoolExecutor, subscription: Body | Unread
) -> Survey:
    def ask(read: Callable[..., Any], resource: str, *arguments: Any) -> Future[Any]:
        """Starts a read in the background, unless the resource's id only stands in for another stack's output."""
        if any(stand_in in resource for stand_in in target.unresolved):
            return executor.submit(lambda: _ELSEWHERE)
        return executor.submit(_attempt, read, resource, *arguments)

    spec = target.spec
    batch = f"{target.subscription}/providers/Microsoft.Batch"
    compute = f"{target.subscription}/providers/Microsoft.Compute"
    policy_scope = target.group_id or target.subscription
    # Each key is the name of the field of `Survey` that gets the reply.
    pending = {
        "policies": ask(
            arm.get_all, f"{policy_scope}/{_AUTHORIZATION}/policyAssignments", _POLICY_API, {"$filter": "atScope()"}
        ),
        "locks": ask(arm.get_all, f"{target.home_of_pools}/{_AUTHORIZATION}/locks", _LOCKS_API),
        "accounts": ask(arm.get_all, f"{batch}/batchAccounts", BATCH_MANAGEMENT),
        "account_quota": ask(arm.get, f"{batch}/locations/{target.region}/quotas", BATCH_MANAGEMENT),
        "batch_sizes": ask(arm.get_all, f"{batch}/locations/{target.region}/virtualMachineSkus", BATCH_MANAGEMENT),
    }
    if target.account_id:
        pending["account"] = ask(arm.get, target.account_id, BATCH_MANAGEMENT)
    if spec.slurm:
        in_region = {"$filter": f"location eq '{target.region}'"}
        pending["compute_sizes"] = ask(arm.get_all, f"{compute}/skus", _COMPUTE_SKUS_API, in_region)
        pending["compute_usages"] = ask(arm.get_all, f"{compute}/locations/{target.region}/usages", COMPUTE_MANAGEMENT)
    permissions = {
        scope: ask(arm.get_all, f"{scope}/{_AUTHORIZATION}/permissions", _PERMISSIONS_API)
        for scope in {target.subscription, *target.actions}
    }
    providers = {
        namespace: ask(arm.get, f"{target.subscription}/providers/{namespace}", RESOURCES_API)
        for namespace in needs.providers(spec)
    }
    versions = {}
    for publisher, offer, sku in set(needs.marketplace_images(spec).values()):
        image = f"publishers/{publisher}/artifacttypes/vmimage/offers/{offer}/skus/{sku}"
        resource = f"{compute}/locations/{target.region}/{image}/versions"
        versions[publisher, offer, sku] = ask(arm.get, resource, COMPUTE_MANAGEMENT)

    replies = _results(pending)
    account = replies.get("account", NOT_ASKED)
    if not isinstance(account, Unread):
        replies["batch_images"] = _attempt(_supported_images, account, sign_in)
    return Survey(
        subscription,
        permissions=_results(permissions),
        providers=_results(providers),
        image_versions=_results(versions),
        **replies,
    )


def _supported_images(account: Body, sign_in: SignIn) -> list[Body]:
    url = f"https://{account['properties']['accountEndpoint']}"
    return list(_Account(url, connect(url, sign_in), timedelta(0), _say_nothing).list("/supportedimages"))


def _results(pending: dict[T, Future[Any]]) -> dict[T, Any]:
    return {key: future.result() for key, future in pending.items()}


def _attempt(read: Callable[..., T], *arguments: Any) -> T | Unread:
    try:
        return read(*arguments)
    except (BatchyardError, ValueError, KeyError) as error:
        return _unread(error)


def _unread(error: Exception) -> Unread:
    if isinstance(error, ServiceError):
        return Unread(f"Azure answered {error.status} {error.description}".strip(), error.status, error.code)
    if isinstance(error, BatchyardError):
        return Unread(str(error).splitlines()[0])
    return Unread("Azure's reply does not have the documented form.")


def _say_nothing(line: str) -> None:
    """Discards a line of progress, since a survey waits for nothing."""
