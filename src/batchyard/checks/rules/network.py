"""Rules for the network: its ranges, what can reach what, and the ports that are open."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Network

from batchyard.checks.rules.rule import Problem, Rule, case_clashes, each_pool, repeats
from batchyard.findings import Severity
from batchyard.plan import auto_storage
from batchyard.plan.clouds import PUBLIC
from batchyard.plan.job.settings import container_users
from batchyard.plan.network.egress import private_registry_servers, registry_servers
from batchyard.plan.pool.deployed import as_deployed
from batchyard.plan.pool.pace import extra_nodes
from batchyard.plan.slurm.cluster import deployed_pools, sized_pools
from batchyard.spec import NetworkSpec, PoolSpec, StackSpec
from batchyard.spec.job import WorkSpec

_SMALLEST_SUBNET_PREFIX = 29
_RESERVED_ADDRESSES = 5
"""Azure keeps this many addresses of every subnet for itself."""
_MAX_NAT_RULES = 25
_AZURE_DNS = "168.63.129.16"
"""This is Azure's own DNS server, which sees the private zones that are linked to the network."""
_RESERVED_SUBNET_NAMES = (
    "gatewaysubnet",
    "azurebastionsubnet",
    "azurefirewallsubnet",
    "azurefirewallmanagementsubnet",
    "routeserversubnet",
)
_LOGIN_PORTS = (22, 3389)
"""These are the ports of SSH and of Remote Desktop."""
_WIDEST_OWN_PREFIX = 8
"""No one organisation has a range wider than a /8, so such a range is taken to mean everyone."""


def path_of_range(network: NetworkSpec, subnet_name: str) -> str:
    """Returns the key that sets a subnet's range. The default subnet takes its range from the address space."""
    if network.subnets:
        return f"network.subnets.{subnet_name}.cidr"
    return "network.addressSpace"


def _ranges(spec: StackSpec) -> Iterator[Problem]:
    space = IPv4Network(spec.network.address_space)
    ranges = {name: IPv4Network(cidr) for name, cidr in spec.network.ranges.items()}
    for name, subnet in ranges.items():
        path = path_of_range(spec.network, name)
        if not subnet.subnet_of(space):
            message = f"This is outside the address space {space}."
            yield Problem(path, str(subnet), message, "Move it inside, or change network.addressSpace.")
        if subnet.is_loopback or subnet.is_link_local or subnet.is_multicast:
            fix = "Use a private one, such as 10.40.0.0/16."
            yield Problem(path, str(subnet), "Azure does not allow this range.", fix)
        if subnet.prefixlen > _SMALLEST_SUBNET_PREFIX:
            yield Problem(path, str(subnet), f"Azure's smallest subnet is a /{_SMALLEST_SUBNET_PREFIX}.", "Widen it.")
    for (name, subnet), (other_name, other) in itertools.combinations(ranges.items(), 2):
        if subnet.overlaps(other):
            message = f"This overlaps the subnet {name} ({subnet})."
            yield Problem(f"network.subnets.{other_name}.cidr", str(other), message, "Give each its own range.")


def _reserved_names(spec: StackSpec) -> Iterator[Problem]:
    for name in spec.network.subnets:
        if name.lower() in _RESERVED_SUBNET_NAMES:
            message = "Azure keeps a subnet of this name for one of its services, and batchyard sets it up for nodes."
            yield Problem(f"network.subnets.{name}", None, message, "Rename it.")


def _unplaced_pools(spec: StackSpec) -> Iterator[Problem]:
    for name, pool in spec.pools.items():
        if spec.network.subnet_for(pool.subnet) is None:
            fix = f"Set it to one of: {', '.join(spec.network.subnet_names)}."
            yield Problem(f"pools.{name}.subnet", None, "There are several subnets, and none is called nodes.", fix)


def _full_subnets(spec: StackSpec) -> Iterator[Problem]:
    all_pools = deployed_pools(spec)
    for name, cidr in spec.network.ranges.items():
        pools = _pools_in(spec, name, all_pools)
        nodes = sum(pool.max_nodes or 0 for pool in pools)
        # In a roll, the old pool and the new one have addresses at once. There must be room for the largest to roll.
        extra_in_roll = max(map(extra_nodes, pools), default=0)
        endpoints = _addresses_of_endpoints(spec, name)
        others = endpoints + _addresses_of_slurm(spec, name)
        usable = IPv4Network(cidr).num_addresses - _RESERVED_ADDRESSES
        # A subnet with no usable address is smaller than Azure allows, which another rule reports.
        if usable <= 0 or nodes + extra_in_roll + others <= usable:
            continue
        message = f"This has {usable} usable addresses. Its pools may have {nodes} nodes"
        if extra_in_roll:
            message += f", and {extra_in_roll} more during a roll"
        if others:
            message += f", beside {others} endpoint(s) and VM(s)"
        fix = "Widen it."
        if nodes + others <= usable:
            fix = "Widen it, or roll by rollout.strategy: drainFirst."
        # Release 1 did not count endpoints that are in the first subnet only for want of a choice. A stack that they
        # alone overfill may therefore be deployed, so it is refused only if its pools could not get ready.
        are_endpoints_unplaced = spec.network.subnet_for(spec.network.endpoint_subnet) is None
        fits_without_endpoints = nodes + extra_in_roll + others - endpoints <= usable
        can_get_ready = sum(map(_fewest_ready_nodes, pools)) + others <= usable
        severity: Severity | None = None
        if are_endpoints_unplaced and fits_without_endpoints and can_get_ready:
            severity = "warning"
        # Azure may accept the size that an override gives, and an override that Azure accepts must still deploy.
        configured = _pools_in(spec, name, sized_pools(spec))
        if _most_addresses(configured) + others <= usable:
            severity = "warning"
        yield Problem(path_of_range(spec.network, name), cidr, f"{message}.", fix, severity)


def _pools_in(spec: StackSpec, subnet: str, pools: Mapping[str, PoolSpec]) -> list[PoolSpec]:
    return [pool for pool in pools.values() if spec.network.subnet_for(pool.subnet) == subnet]


def _most_addresses(pools: Sequence[PoolSpec]) -> int:
    """Counts the pools' nodes at their maximum, and the extra nodes of the largest roll."""
    return sum(pool.max_nodes or 0 for pool in pools) + max(map(extra_nodes, pools), default=0)


def _fewest_ready_nodes(pool: PoolSpec) -> int:
    """Counts the nodes without which a deploy is sure to fail. A formula or an override may ask for none."""
    if pool.nodes is None or pool.overrides:
        return 0
    return pool.nodes.dedicated * pool.readiness.min_ready_percent // 100


def _addresses_of_endpoints(spec: StackSpec, subnet_name: str) -> int:
    if spec.network.subnet_of_endpoints != subnet_name:
        return 0
    kinds = set(spec.network.private_endpoints) - {"registry"}
    count = len([kind for kind in kinds if _creates_service(spec, kind)])
    # A registry takes one address for its API, and one for its data in each of its regions. The config does not show
    # those regions, so one is assumed.
    count += 2 * len(private_registry_servers(spec))
    # Auto-storage that is closed to the public has a private endpoint of its own.
    if auto_storage.is_closed(spec):
        count += 1
    return count


def _addresses_of_slurm(spec: StackSpec, subnet_name: str) -> int:
    if spec.slurm and spec.network.subnet_for(spec.slurm.subnet) == subnet_name:
        return spec.slurm.controller.count + spec.slurm.login.count
    return 0


def _ways_out(spec: StackSpec) -> Iterator[Problem]:
    if spec.network.has_route_out:
        return
    for name, pool in spec.pools.items():
        if as_deployed(pool).public_ips:
            continue
        downloads = list(_fetched_from_outside(spec, name))
        if downloads:
            message = f"With network.outbound: none, its nodes cannot fetch {', '.join(downloads)}."
            fix = "Use a NAT gateway, or give network.routeTable a table with a route out."
            yield Problem(f"pools.{name}", None, message, fix)


def _fetched_from_outside(spec: StackSpec, pool_name: str) -> Iterator[str]:
    """Names each thing that the pool's nodes need, and that no private endpoint of the stack leads to."""
    pool = spec.pools[pool_name]
    endpoints = spec.network.private_endpoints
    work_on_pool = [work for work in spec.work.values() if work.pool == pool_name]
    inputs = list(pool.start_task.inputs)
    for work in work_on_pool:
        for command in work.commands.values():
            inputs += command.all_inputs
    # For each use of a blob container, this has its storage account, which is None for the stack's own.
    blob_accounts = [source.account for source in inputs if source.container]
    for work in work_on_pool:
        blob_accounts += [user.account for user in container_users(work)]

    if pool.start_task.packages or pool.apptainer or pool.gpu_driver:
        yield "packages"
    if pool.mounts and not pool.is_windows:
        yield "the packages that a mount installs"
    if pool.containers is not None and not _pulls_only_privately(spec, pool, work_on_pool):
        yield "container images"
    # Batch cannot serve these from storage that has a firewall, so their auto-storage gets no private endpoint.
    if pool.applications:
        yield "application packages"
    has_local_files = any(source.local for source in inputs)
    if any(source.url for source in inputs) or (has_local_files and not auto_storage.is_closed(spec)):
        yield "input files"
    if any(work.python for work in work_on_pool):
        yield "Python requirements"
    uses_other_account = any(blob_accounts)
    if blob_accounts and ("blob" not in endpoints or uses_other_account):
        yield "blobs"
    if pool.certificates and "vault" not in endpoints:
        yield "certificates"


def _pulls_only_privately(spec: StackSpec, pool: PoolSpec, work: list[WorkSpec]) -> bool:
    """Tells whether all the pool's registries have a private endpoint. That is not assumed if it names none."""
    servers = registry_servers(spec, pool, work)
    return bool(servers) and servers <= private_registry_servers(spec)


def _own_zones_behind_other_servers(spec: StackSpec) -> Iterator[Problem]:
    """Finds a private DNS zone that the network's own DNS servers would not see."""
    network = spec.network
    if not set(network.dns_servers) - {_AZURE_DNS}:
        return
    # The zones' names only tell which kinds of endpoint share a zone, and that is the same in every cloud.
    given_zones = set(map(PUBLIC.private_zone, network.dns_zones))
    kinds = [kind for kind in network.private_endpoints if PUBLIC.private_zone(kind) not in given_zones]
    if kinds:
        message = (
            f"The stack links its DNS zones for {' and '.join(kinds)} to its own network only. A server in another "
            "network would give nodes the public addresses."
        )
        fix = (
            "Name the zones that these servers use in network.dnsZones. If they are in this network, ignore this rule."
        )
        yield Problem("network.dnsServers", None, message, fix)


def _private_account(spec: StackSpec) -> Iterator[Problem]:
    if not spec.account.public_access and spec.pools:
        message = "Readiness and jobs call the account from where Pulumi runs, which must then be inside the network."
        fix = "Use allowFrom instead. If Pulumi does run there, or in a peered network, ignore this rule."
        # Pulumi may already run in an existing network, but it cannot run in one that the stack has yet to make.
        yield Problem("account.publicAccess", False, message, fix, "warning" if spec.network.existing else None)


def _private_sweeps(spec: StackSpec) -> Iterator[Problem]:
    """Finds a sweep over blobs that the deploy may be unable to list.

    Nodes reach the containers through the private endpoint, but it is the deploy that lists a sweep's blobs.
    """
    if spec.storage is None or spec.storage.public_access:
        return
    for name, job in spec.jobs.items():
        for path, task in job.tasks_by_path.items():
            if task.sweep and task.sweep.blobs and not task.sweep.blobs.account:
                message = (
                    "With storage.publicAccess: false, the deploy can list this container only if Pulumi runs inside "
                    "the network."
                )
                fix = "Sweep over a CSV file of the blobs' names. If Pulumi does run there, ignore this rule."
                yield Problem(f"jobs.{name}.{path}.sweep.blobs", task.sweep.blobs.container, message, fix)


def _reachability(spec: StackSpec) -> Iterator[Problem]:
    endpoints = spec.network.private_endpoints
    for name, pool in spec.pools.items():
        has_way_out = spec.network.has_route_out or as_deployed(pool).public_ips
        if not has_way_out and "nodeManagement" not in endpoints:
            message = f"The nodes of {name} could not reach Batch."
            yield Problem("network.outbound", "none", message, _add_endpoints("nodeManagement"))
    missing = sorted({"batchAccount", "nodeManagement"} - set(endpoints))
    if not spec.account.public_access and missing:
        yield Problem("account.publicAccess", False, "Nothing could reach the account.", _add_endpoints(*missing))
    if spec.storage and not spec.storage.public_access and "blob" not in endpoints:
        yield Problem("storage.publicAccess", False, "Nothing could reach the containers.", _add_endpoints("blob"))


def _add_endpoints(*endpoints: str) -> str:
    return f"Add {' and '.join(endpoints)} to network.privateEndpoints."


def _idle_endpoints(spec: StackSpec) -> Iterator[Problem]:
    for endpoint in spec.network.private_endpoints:
        if endpoint == "registry":
            if not private_registry_servers(spec):
                message = "No entry of `registries` has a resourceId, so there is no registry to connect."
                yield Problem("network.privateEndpoints", endpoint, message, "Remove it, or add the registry.")
        elif not _creates_service(spec, endpoint):
            message = "The stack creates no such service, and leaves existing ones as they are."
            yield Problem("network.privateEndpoints", endpoint, message, "Remove it.")


def _creates_service(spec: StackSpec, endpoint: str) -> bool:
    """Tells whether the stack itself creates the service that this kind of private endpoint leads to."""
    if endpoint == "vault":
        # The stack makes a vault for Slurm, and for the certificates that are not in an existing one.
        has_own_certificate = any(not certificate.vault_id for certificate in spec.certificates.values())
        return spec.slurm is not None or has_own_certificate
    if endpoint in ("batchAccount", "nodeManagement"):
        return not spec.account.existing
    if spec.storage is None or spec.storage.existing:
        return False
    # The kinds that are left are `blob`, and `file`, which leads to the shares.
    return endpoint == "blob" or bool(spec.storage.shares)


def _inbound_ports(pool: PoolSpec) -> Iterator[Problem]:
    entries = sorted(pool.inbound_nat.items())
    if entries and not as_deployed(pool).public_ips:
        yield Problem("inboundNat", None, "Inbound ports need a public address.", "Set publicIps to true.")
    yield from case_clashes("inboundNat", pool.inbound_nat)
    yield from repeats({f"inboundNat.{name}.backendPort": nat.backend_port for name, nat in entries})
    for (name, nat), (other_name, other) in itertools.combinations(entries, 2):
        first, last = nat.frontend_ports
        other_first, other_last = other.frontend_ports
        if first <= other_last and other_first <= last:
            message = f"These overlap those of {name}."
            yield Problem(f"inboundNat.{other_name}.frontendPorts", None, message, "Move one range.")
    for name, nat in entries:
        first, last = nat.frontend_ports
        ports = last - first + 1
        if ports < (pool.max_nodes or 0):
            message = f"Each node takes a port, and there are {ports} for {pool.max_nodes} nodes."
            yield Problem(f"inboundNat.{name}.frontendPorts", None, message, "Widen the range.")
    # Each port has a rule for each source that it allows, and one that denies all others.
    rules = sum(len(nat.allow_from) + 1 for _, nat in entries)
    if rules > _MAX_NAT_RULES:
        message = f"With a closing rule for each port these make {rules} rules, and Batch allows {_MAX_NAT_RULES}."
        yield Problem("inboundNat", None, message, "Merge addresses into ranges.")


def is_open_to_all(sources: Iterable[str]) -> bool:
    return any(IPv4Network(source).prefixlen < _WIDEST_OWN_PREFIX for source in sources)


def _open_logins(pool: PoolSpec) -> Iterator[Problem]:
    for name, nat in pool.inbound_nat.items():
        if nat.backend_port in _LOGIN_PORTS and is_open_to_all(nat.allow_from):
            yield Problem(f"inboundNat.{name}.allowFrom", None, "Anyone may try to log in.", "List your own addresses.")


RULES = (
    Rule("subnet-range", _ranges),
    Rule("subnet-not-chosen", _unplaced_pools, needs=("network",)),
    Rule("subnet-too-small", _full_subnets, needs=("network",)),
    Rule("name-clash", lambda spec: case_clashes("network.subnets", spec.network.subnets)),
    Rule("name-clash", _reserved_names),
    Rule("unreachable", _reachability, needs=("network",)),
    Rule("no-way-out", _ways_out),
    Rule("private-account", _private_account, needs=("network",)),
    Rule("private-sweep", _private_sweeps, needs=("storage",)),
    Rule("idle-endpoint", _idle_endpoints, needs=("storage", "certificates", "slurm", "registries")),
    Rule("private-dns", _own_zones_behind_other_servers),
    Rule("nat-ports", each_pool(_inbound_ports)),
    Rule("open-login", each_pool(_open_logins)),
)
