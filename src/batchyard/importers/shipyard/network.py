"""The virtual network: an existing one where the files give its id, and otherwise a new one with the same ranges."""

import ipaddress
import re

from batchyard.importers.config import Commented, Config, slug, unique
from batchyard.importers.shipyard.accounts import resource_id
from batchyard.importers.shipyard.draft import Draft, text_with_fill_ins
from batchyard.importers.shipyard.source import Node
from batchyard.spec.values import FILL_IN

_EXISTING_NETWORK_COMMENT = (
    "Its nodes have public addresses, as with Shipyard. An NFS share needs its Microsoft.Storage service endpoint."
)
# This matches a service tag, such as AzureCloud, which stands for many ranges and cannot be carried over. It leaves out
# the tag Internet, which `address_range` turns into 0.0.0.0/0.
_SERVICE_TAG = re.compile(r"(?i)(?!internet$)[a-z][\w.]*")


def uses_existing_network(draft: Draft) -> bool:
    return "existing" in draft.config.get("network", {})


def subnet_names(draft: Draft) -> list[str]:
    """Returns the subnets that were added so far, whether they exist or the stack makes them."""
    network = draft.config.get("network", {})
    if "existing" in network:
        return list(network["existing"]["subnets"])
    return list(network.get("subnets", {}))


def address_range(source: Node, text: str) -> str:
    """Returns `text` as a range in CIDR form. `source` is only the key that an error names."""
    if text.lower() in ("*", "internet"):
        return "0.0.0.0/0"
    try:
        return str(ipaddress.IPv4Network(text.strip(), strict=False))
    except ValueError:
        source.fail("This is not an IPv4 address or range.", "Write it like 10.0.0.0/24.")


def allowed_ranges(source: Node) -> list[str]:
    """Reads a list of the addresses that may connect."""
    tags = [text for text in source.texts if _SERVICE_TAG.fullmatch(text)]
    if tags:
        source.partly_kept(f"Only addresses can be allowed, so {', '.join(tags)} is left out.")
    return [address_range(item, item.text) for item in source if item.filled_in_text and item.text not in tags]


def add_subnet(draft: Draft, source: Node, default_name: str = "nodes") -> str | None:
    """Adds the subnet of a `virtual_network` section, and returns its name. None means the stack's default subnet."""
    subnet_id = _subnet_id(draft, source)
    is_new = _makes_new_network(draft, source, subnet_id)
    # Without a section, or without a range for a new subnet, there is nothing to add.
    if not source or (is_new and not source["subnet"]["address_prefix"].filled_in_text):
        if draft.config.get("network"):
            source.partly_kept("It shares the stack's first subnet.")
        return next(iter(subnet_names(draft)), None)
    # The subnet's name is the last part of its id, which is `FILL_IN` if the files do not give it.
    name = slug(subnet_id.rpartition("/")[2].replace(FILL_IN, default_name))
    if is_new:
        return _add_new_subnet(draft, source, name)
    return _add_existing_subnet(draft, source, name, subnet_id)


def _makes_new_network(draft: Draft, source: Node, subnet_id: str) -> bool:
    """Tells whether a subnet goes into a network that the stack makes.

    A stack has one network, so the first subnet that is added decides between an existing one and a new one.
    """
    has_ranges = source["address_space"].filled_in_text and source["subnet"]["address_prefix"].filled_in_text
    # "nonexistant" is Shipyard's spelling. An id with gaps names no network that exists, so it too calls for a new one.
    wants_new = source["create_nonexistant"].is_on or FILL_IN in subnet_id or _is_network_of_a_cluster(draft, source)
    network = draft.config.get("network")
    if network:
        # A new network has `subnets` here, and an existing one has them under `existing`.
        return "subnets" in network
    return bool(has_ranges) and wants_new and not source["arm_subnet_id"].filled_in_text


def _add_existing_subnet(draft: Draft, source: Node, name: str, subnet_id: str) -> str:
    if FILL_IN in subnet_id:
        draft.gap(source, "the id of the subnet, under network.existing.subnets.")
    for unused in (source["address_space"], source["subnet"]["address_prefix"]):
        unused.changed("The network exists, and is used as it is.")
    existing = draft.section("network").setdefault(Commented("existing", _EXISTING_NETWORK_COMMENT), {"subnets": {}})
    return _add_once(existing["subnets"], name, subnet_id)


def _add_new_subnet(draft: Draft, source: Node, name: str) -> str:
    for unused in (source["name"], source["resource_group"], source["arm_subnet_id"]):
        unused.partly_kept("The stack makes a network with these ranges. To keep yours, use `network.existing`.")
    if not draft.config.get("network"):
        address_space = source["address_space"]
        draft.section("network")["addressSpace"] = address_range(address_space, address_space.text)
    subnets = draft.section("network", "subnets")
    prefix = source["subnet"]["address_prefix"]
    cidr = ipaddress.IPv4Network(address_range(prefix, prefix.text))
    for other_name, other in subnets.items():
        if other["cidr"] != str(cidr) and cidr.overlaps(ipaddress.IPv4Network(other["cidr"])):
            source["subnet"].partly_kept(f"It overlaps the subnet {other_name}, which is used instead.")
            return other_name
    return _add_once(subnets, name, {"cidr": str(cidr)})


def _add_once(subnets: Config, name: str, subnet: str | Config) -> str:
    """Adds a subnet and returns its name, which is an earlier one if the same subnet is there already."""
    for other_name, other in subnets.items():
        if other == subnet:
            return other_name
    name = unique(name, subnets)
    subnets[name] = subnet
    return name


def _subnet_id(draft: Draft, source: Node) -> str:
    """Returns the subnet's Azure id, as given or as built from its names, with `FILL_IN` for each unknown part."""
    given_id = source["arm_subnet_id"]
    # An id that is still a placeholder is used only if there is no network name to build one from.
    if given_id.filled_in_text or (given_id and not source["name"]):
        return text_with_fill_ins(given_id)
    # As in Shipyard, the network is in the Batch account's resource group by default.
    group = source["resource_group"].filled_in_text or draft.credentials["batch"]["resource_group"].value or ""
    if "<" in group:
        # The account's group is still a placeholder.
        group = ""
    network = source["name"].filled_in_text or FILL_IN
    subnet = source["subnet"]["name"].filled_in_text or FILL_IN
    return resource_id(draft, group, "Microsoft.Network/virtualNetworks", f"{network}/subnets/{subnet}")


def _is_network_of_a_cluster(draft: Draft, source: Node) -> bool:
    """Tells whether a network is that of a file server or of the Slurm controller.

    Shipyard makes the network of a file server or Slurm cluster, and so does batchyard.
    """
    clusters = [*draft.remote_fs["storage_clusters"], draft.slurm["controller"]]
    return any(cluster["virtual_network"]["name"].value == source["name"].value for cluster in clusters if cluster)
