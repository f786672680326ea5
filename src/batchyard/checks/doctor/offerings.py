"""Judges whether a region has room for a stack: an account, its sizes and images, and their cores."""

from collections.abc import Iterator

from batchyard.checks import check_quotas, with_quotas
from batchyard.checks.doctor.diagnosis import Diagnosis, unchecked
from batchyard.checks.doctor.region import region_name
from batchyard.checks.rules.quota import account_quotas, sizes_like
from batchyard.plan import needs
from batchyard.plan.compute_quotas import with_compute_cores
from batchyard.plan.pool.capacity import Nodes, least_nodes, most_nodes
from batchyard.plan.pool.probe import probes_on_spot
from batchyard.plan.pool.sizes import on_each_size
from batchyard.plan.slurm.cluster import deployed_pools
from batchyard.plan.survey import Survey, Target, Unread, is_user_subscription
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec, StackSpec
from batchyard.spec.catalogue import VmSize
from batchyard.spec.resource_ids import subscription_of

_MOST_ALTERNATIVES = 5
"""A fix suggests at most this many other VM sizes."""

_USUAL_SERIES = (
    "av2",
    "dv2",
    "dsv2",
    "dv3",
    "dsv3",
    "ev3",
    "esv3",
    "fsv2",
    "ddv4",
    "ddsv4",
    "edv4",
    "edsv4",
    "nc",
    "nv",
)
_USUAL_FAMILIES = {f"standard{series}family" for series in _USUAL_SERIES}
"""In Microsoft's recorded tests, new accounts have dedicated cores of these VM families."""


def _usually_lacks_quota(size: VmSize) -> bool:
    return size.quota_family.lower() not in _USUAL_FAMILIES


def _usable_account(target: Target, survey: Survey) -> Body | None:
    """Returns the account that exists and that the deploy would use. A change of region makes a new one."""
    if isinstance(survey.account, Unread) or region_name(survey.account["location"]) != target.region:
        return None
    return survey.account


def _mode_of(account: Body) -> str:
    return str(account["properties"].get("poolAllocationMode", "BatchService"))


def judge_account(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    existing = target.spec.account.existing
    account = _usable_account(target, survey)
    # An id that is `unresolved` only stands in for another stack's output, so its subscription is made up.
    if existing and existing not in target.unresolved and subscription_of(existing) != target.subscription_id.lower():
        fix = f"Set azure-native:subscriptionId to {subscription_of(existing)}."
        yield Diagnosis("account", "error", "account.existing is in another subscription.", fix)
    elif account and not existing and _mode_of(account).lower() != target.spec.account.allocation_mode.lower():
        message = f"The Batch account {account['name']} is in the mode {_mode_of(account)}, which cannot change."
        yield Diagnosis("account", "error", message, "Set account.allocation back, or deploy a new stack.")
    elif account:
        yield Diagnosis("account", "ok", f"The Batch account {account['name']} exists.")
        yield from _judge_data_plane(target, survey)
    elif existing and not isinstance(survey.account, Unread):
        region = region_name(survey.account["location"])
        fix = f"Set azure-native:location to {region}."
        yield Diagnosis("account", "error", f"account.existing is in {region}.", fix)
    elif target.account_id and isinstance(survey.account, Unread):
        yield _judge_unread_account(target, survey.account)
    else:
        yield _judge_account_quota(target, survey)


def _judge_unread_account(target: Target, unread: Unread) -> Diagnosis:
    """Judges an account that the config or the stack's state names, but that Azure did not show."""
    if unread.status != 404:
        return unchecked("account", "The Batch account", unread)
    fix = "Run `pulumi refresh`, so that the deploy makes it again."
    if target.spec.account.existing:
        fix = "Correct account.existing."
    return Diagnosis("account", "error", f"The Batch account {target.account_id} does not exist.", fix)


def _judge_data_plane(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    """Warns if the caller cannot use the account's own address, as the attempt to list its images has shown."""
    if not isinstance(survey.batch_images, Unread):
        return
    message = f"The account itself does not serve you, and a deploy needs it to. {survey.batch_images.reason}"
    account = target.spec.account
    if survey.batch_images.status not in (401, 403):
        yield Diagnosis("account", "warning", message, "Deploy from a machine that can reach the account.")
    elif account.existing and not account.deployers:
        # Only here is it an error, since the deploy assigns no role on such an account, and so cannot help itself.
        fix = "Get Azure Batch Data Contributor on the account, and check that its network rules admit this machine."
        yield Diagnosis("account", "error", message, fix)
    else:
        fix = "Check that account.deployers lists you, and that account.allowFrom, if it is set, admits this machine."
        yield Diagnosis("account", "warning", message, fix)


def _judge_account_quota(target: Target, survey: Survey) -> Diagnosis:
    """Judges whether the subscription may have one more Batch account in the region, for the deploy to create."""
    if isinstance(survey.account_quota, Unread):
        return unchecked("account", "The region's quota of Batch accounts", survey.account_quota)
    quota = survey.account_quota["accountQuota"]
    # A quota of 0 leaves no room, however many accounts there are, so it is judged even without their list.
    if isinstance(survey.accounts, Unread) and quota > 0:
        return unchecked("account", "The subscription's Batch accounts", survey.accounts)
    accounts = [] if isinstance(survey.accounts, Unread) else survey.accounts
    names = sorted(account["name"] for account in accounts if region_name(account["location"]) == target.region)
    message = f"The subscription may have {quota:,} Batch account(s) in {target.region}, and has {len(names)}"
    if len(names) < quota:
        return Diagnosis("account", "ok", f"{message} that you can see.")
    fix = "Ask for more under Quotas in the Azure portal, or use another region."
    if names:
        message += f": {', '.join(names)}"
        fix += " Or name one of these in account.existing."
    return Diagnosis("account", "error", f"{message}.", fix)


def capability(size: Body, name: str) -> str | None:
    """Returns one of the facts that Batch or Compute lists for a VM size, such as `vCPUs`."""
    for entry in size.get("capabilities") or []:
        if entry["name"] == name:
            return str(entry["value"])
    return None


def judge_sizes(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    if not target.spec.pools:
        return
    if isinstance(survey.batch_sizes, Unread):
        yield unchecked("sizes", "The sizes that Batch offers", survey.batch_sizes)
        return
    offered = {size["name"].lower(): size for size in survey.batch_sizes}
    usable_sizes = set()
    pools = [(name, each) for name, pool in sorted(deployed_pools(target.spec).items()) for each in on_each_size(pool)]
    for name, pool in pools:
        size = offered.get(pool.vm_size.lower())
        # If a formula of the user's own decides, no Spot nodes are assumed.
        largest = most_nodes(pool) or Nodes()
        if size is None:
            likeliest_first = sorted(sizes_like(pool), key=_usually_lacks_quota)
            alternatives = [other.name for other in likeliest_first if other.name.lower() in offered]
            fix = f"Use another region, or a size from: az batch location list-skus --location {target.region}"
            if alternatives:
                fix = f"Use a size of the same shape that it offers: {', '.join(alternatives[:_MOST_ALTERNATIVES])}."
            message = f"pools.{name}: Batch does not offer {pool.vm_size} in {target.region}."
            yield Diagnosis("sizes", "error", message, fix)
        elif largest.spot and capability(size, "LowPriorityCapable") == "False":
            message = f"pools.{name}: Batch has no Spot nodes of {pool.vm_size} in {target.region}."
            yield Diagnosis("sizes", "error", message, "Use dedicated nodes, or another size.")
        else:
            usable_sizes.add(size["name"])
    if usable_sizes:
        yield Diagnosis("sizes", "ok", f"Batch offers {', '.join(sorted(usable_sizes))} in {target.region}.")


def judge_images(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    """Judges whether each pool's image can be had.

    Pools that share an image get one diagnosis between them. Only an account can say which images Batch supports. Until
    there is one, the marketplace is asked instead.
    """
    images = needs.marketplace_images(target.spec)
    diagnoses = []
    for name, pool in sorted(deployed_pools(target.spec).items()):
        if name not in images:
            diagnoses.append(Diagnosis("images", "unknown", f"pools.{name}: A gallery image is not checked."))
        elif _usable_account(target, survey) and not isinstance(survey.batch_images, Unread):
            diagnoses.append(_judge_supported_image(images[name], pool.chosen_image.agent, survey.batch_images))
        else:
            diagnoses.append(_judge_marketplace_image(images[name], target.region, survey.image_versions[images[name]]))
    yield from dict.fromkeys(diagnoses)


def _judge_supported_image(image: needs.MarketplaceImage, agent: str, supported: list[Body]) -> Diagnosis:
    agents = set()
    for entry in supported:
        reference = entry["imageReference"]
        names = tuple(reference.get(key, "").lower() for key in ("publisher", "offer", "sku"))
        if names == image:
            agents.add(entry["nodeAgentSKUId"].lower())
    name = ":".join(image)
    if agent in agents:
        return Diagnosis("images", "ok", f"Batch offers {name}.")
    if agents:
        message = f"Batch does not offer {name} with the node agent {agent}."
        return Diagnosis("images", "error", message, f"Set the image's nodeAgent to {min(agents)}.")
    return Diagnosis("images", "error", f"Batch does not offer {name} here.", "Choose one from `batchyard images`.")


def _judge_marketplace_image(image: needs.MarketplaceImage, region: str, versions: list[Body] | Unread) -> Diagnosis:
    name = ":".join(image)
    if isinstance(versions, Unread) and versions.code != "NotFound":
        return unchecked("images", f"The marketplace's entry for {name}", versions)
    if isinstance(versions, Unread) or not versions:
        fix = f"Choose one from: az vm image list --all --location {region} --publisher {image[0]}"
        return Diagnosis("images", "error", f"The marketplace does not have {name} in {region}.", fix)
    message = f"The marketplace has {name} in {region}. Only an account can say whether Batch supports it."
    return Diagnosis("images", "unknown", message)


def judge_cores(target: Target, survey: Survey) -> Iterator[Diagnosis]:
    spec = target.spec
    if not spec.pools:
        return
    account = _usable_account(target, survey)
    if is_user_subscription(spec, survey.account):
        yield from _judge_compute_quotas(spec, account, survey)
        return
    if account is None and target.account_id and isinstance(survey.account, Unread):
        yield unchecked("cores", "The account's quotas", survey.account)
        return
    if account is None:
        message = (
            "Only an account has core quotas, and a new one may have none. "
            "`pulumi up` makes the account and checks them before it makes anything that bills by the hour."
        )
        yield Diagnosis("cores", "unknown", message)
        for name, pool in sorted(deployed_pools(spec).items()):
            yield from _judge_family(name, pool)
        return
    yield from _judge_core_quotas(spec, account)


def _judge_core_quotas(spec: StackSpec, account: Body) -> Iterator[Diagnosis]:
    quotas = account_quotas(spec, account["properties"])
    passed = "The account's quotas hold the pools. What other stacks use is not counted."
    yield from _judge_pools_against_quotas(with_quotas(spec, quotas), passed)


def _judge_compute_quotas(spec: StackSpec, account: Body | None, survey: Survey) -> Iterator[Diagnosis]:
    if isinstance(survey.compute_usages, Unread):
        yield unchecked("cores", "Compute's quotas", survey.compute_usages)
    elif isinstance(survey.account_pools, Unread):
        yield unchecked("cores", "The account's pools", survey.account_pools)
    else:
        own_quotas = account_quotas(spec, account["properties"] if account else {})
        quotas = with_compute_cores(own_quotas, survey.compute_usages, survey.account_pools)
        passed = "The subscription's Compute quotas hold the pools, beside its other VMs."
        yield from _judge_pools_against_quotas(with_quotas(spec, quotas, are_computes=True), passed)


def _judge_pools_against_quotas(spec: StackSpec, passed: str) -> Iterator[Diagnosis]:
    """Applies the rules about quotas to a spec that has Azure's real quotas under `checks.quotas`.

    `passed` is the message if all is well.
    """
    findings = check_quotas(spec)
    for finding in findings:
        yield Diagnosis("cores", finding.severity, f"{finding.path}: {finding.message}", finding.fix)
    unsized = sorted(name for name, pool in spec.pools.items() if pool.size is None)
    if spec.checks.quotas.dedicated_cores is None:
        yield Diagnosis("cores", "unknown", "Azure shows no quota of cores for these pools.")
    elif unsized:
        yield Diagnosis("cores", "unknown", f"batchyard does not know the cores of the size of {', '.join(unsized)}.")
    elif not findings:
        yield Diagnosis("cores", "ok", passed)


def _judge_family(name: str, pool: PoolSpec) -> Iterator[Diagnosis]:
    """Guesses whether an account that does not exist yet will have cores of the pool's VM family."""
    family = pool.size.quota_family if pool.size else ""
    largest = most_nodes(pool) or Nodes()
    # Spot nodes do not count against a family's quota. Even a pool without dedicated nodes may be probed on one.
    needs_dedicated = least_nodes(pool).dedicated > 0 or largest.dedicated > 0 or not probes_on_spot(pool)
    if not family or not needs_dedicated or family.lower() in _USUAL_FAMILIES:
        return
    # No warning is needed if the pool can fall back to a size that usually has quota.
    if any(each.size and not _usually_lacks_quota(each.size) for each in on_each_size(pool)):
        return
    alternatives = [size.name for size in sizes_like(pool) if not _usually_lacks_quota(size)]
    fix = "Expect to ask for them under Quotas on the Batch account, once the first deploy has made it."
    if alternatives:
        fix = f"Use a size of the same shape that usually has some: {', '.join(alternatives[:_MOST_ALTERNATIVES])}."
    yield Diagnosis("cores", "warning", f"pools.{name}: A new account usually has no cores of {family}.", fix)
