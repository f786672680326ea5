"""Rules for public addresses that the user brings to a pool."""

import math
from collections.abc import Iterator

from batchyard.checks.rules.rendered import SECTIONS_OF_A_BODY, Rendered, Setting, rendered_pools, rendered_rule
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.pool.deployed import OWN_ADDRESSES, PROVISION
from batchyard.spec import StackSpec
from batchyard.spec.resource_ids import name_of

_PROVISION = Setting("publicIps", PROVISION)
_ADDRESSES = Setting("publicIps", OWN_ADDRESSES)
_NODES_PER_ADDRESS = 100


def _wrong_number(rendered: Rendered) -> Iterator[Problem]:
    """Reports addresses that do not suit the pool's way of getting them, or that are too few for its nodes."""
    count = len(rendered.items(_ADDRESSES))
    # `publicIps` renders UserManaged and the addresses together, so only an override can give one without the other.
    fix = "List the addresses' ids under publicIps, in place of the override."
    if rendered.word(_PROVISION) != "usermanaged":
        if count:
            cause = _PROVISION if rendered.is_patched(_PROVISION) else _ADDRESSES
            yield rendered.problem(cause, "Batch takes addresses only with UserManaged.", fix)
        return
    if not count:
        cause = _ADDRESSES if rendered.is_patched(_ADDRESSES) else _PROVISION
        yield rendered.problem(cause, "UserManaged needs addresses.", fix)
        return
    if rendered.most is None:
        # The pool's largest size is not known, so any number of addresses may be enough.
        return
    # An address serves dedicated nodes or Spot nodes, and not both.
    needed = sum(math.ceil(nodes / _NODES_PER_ADDRESS) for nodes in (rendered.most.dedicated, rendered.most.spot))
    if count < needed:
        message = f"An address serves {_NODES_PER_ADDRESS} dedicated or Spot nodes, so this pool takes {needed}."
        severity = rendered.mild_for_override(_ADDRESSES)
        yield rendered.problem(_ADDRESSES, message, f"List {needed + 1}, which leaves one spare.", severity)
    elif count == needed:
        message = "Microsoft asks for one address more than the nodes take."
        yield rendered.problem(_ADDRESSES, message, f"List {needed + 1}.", "warning")


def _listed_twice(spec: StackSpec) -> Iterator[Problem]:
    holders: dict[str, str] = {}
    for name, rendered in rendered_pools(spec):
        for address in map(str, rendered.items(_ADDRESSES)):
            holder = holders.get(address.lower())
            if holder:
                message = f"The pool {holder} already lists the address {name_of(address)}."
                yield rendered.problem(_ADDRESSES, message, "List each address once.").under(f"pools.{name}")
            holders[address.lower()] = name


RULES = (rendered_rule("own-addresses", _wrong_number), Rule("own-addresses", _listed_twice, needs=SECTIONS_OF_A_BODY))
