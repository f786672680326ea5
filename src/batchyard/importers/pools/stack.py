"""Puts the whole config together: the account, a twin of each pool, and a mark on all that is left open.

A twin is the config of a new pool that is made from the definition of an old one. A mark is a FILL IN comment in the
stack file, with a line in the import's report.
"""

from datetime import date
from pathlib import Path

from batchyard.checks import check_config
from batchyard.importers.config import TOP, as_subject, present, slug, unique
from batchyard.importers.pools import account, machines, mounts, network, scaling, security, software, start_task
from batchyard.importers.pools.draft import Draft, Twin
from batchyard.importers.pools.inventory import Definition, Inventory
from batchyard.importers.pools.source import Node, Unresolved, Verdict, folded
from batchyard.plan.pool.inputs import HASH_TAG
from batchyard.spec.base import EVERY_NAME
from batchyard.spec.values import FILL_IN

_STATE = (
    "account_name",
    "allocationState",
    "allocationStateTransitionTime",
    "apiVersion",
    "autoScaleRun",
    "creationTime",
    "currentDedicated",
    "currentDedicatedNodes",
    "currentLowPriorityNodes",
    "currentNodeCommunicationMode",
    "dependsOn",
    "eTag",
    "lastModified",
    "location",
    "odata.metadata",
    "provisioningState",
    "provisioningStateTransitionTime",
    "resizeErrors",
    "resizeOperationStatus",
    "resourceGroup",
    "resource_group_name",
    "state",
    "stateTransitionTime",
    "stats",
    "stop_pending_resize_operation",
    "systemData",
    "timeouts",
    "type",
    "url",
)
"""These properties describe a pool as it is now, or the resource that declares it. None is a setting to carry over.

Those with underscores are Terraform's.
"""
_FOLDED_STATE = frozenset(map(folded, _STATE))
_RETIRED_CERTIFICATES = "Batch has retired account certificates. Use `certificates`, which takes them from Key Vault."
_RETIRED = {
    "applicationLicenses": "Batch has retired application licences. Run your own licence server.",
    "certificates": _RETIRED_CERTIFICATES,
    "certificateReferences": _RETIRED_CERTIFICATES,
    "resourceTags": "Batch has retired these. Use `tags`, which go on the pool and not on its machines.",
}
_NO_KEY = "batchyard has no key for this property, or for its value."


def draft_of(inventory: Inventory, root: Path, today: date) -> Draft:
    """Converts the pools into a stack's config. `root` is the folder that the config's paths will start from."""
    inventory.remove_credentials()
    draft = Draft(inventory, today)
    account.add_account(draft)
    twins = [_add_twin(draft, definition) for definition in inventory.pools]
    network.add_subnets(draft, twins)
    for twin in twins:
        twin.config.update(present(overrides=twin.overrides))
        _mark_open_values(twin)
        _mark_unused_properties(twin)
    for link in inventory.next_pages:
        draft.gap(link.file, link.path, "This file is one page of a list. Import the other pages with it.")
    _mark_errors(draft, root)
    return draft


def _add_twin(draft: Draft, definition: Definition) -> Twin:
    pools = draft.section("pools")
    # The id has `FILL_IN` in it where its file leaves it open, and is then of no use as a name.
    is_named = definition.pool_id and FILL_IN not in definition.pool_id
    name = slug(definition.pool_id) if is_named else "pool"
    twin = Twin(draft, definition, unique(name, pools))
    pools[twin.name] = twin.config
    _report_id_and_state(twin)
    machines.add_machine(twin)
    scaling.add_scaling(twin)
    security.add_identity(twin)
    security.add_security(twin)
    security.add_upgrades(twin)
    security.add_users(twin)
    network.add_network(twin)
    software.add_containers(twin)
    mounts.add_mounts(twin)
    start_task.add_start_task(twin)
    software.add_extensions(twin)
    software.add_applications(twin)
    _add_labels(twin)
    return twin


def _report_id_and_state(twin: Twin) -> None:
    """Reports the properties that become no key of the config: the pool's id, its state, and what Batch has retired.

    The old id never becomes `poolId`, since a deploy would then replace the old pool.
    """
    pool = twin.pool
    for source in (pool["id"], pool["name"]):
        source.changed(f"The new pool is called {twin.name}. Its id ends in a hash, so the old pool stays as it is.")
        twin.settled.add(source)
    for entry in pool.entries:
        if folded(entry.name) in _FOLDED_STATE:
            entry.changed("This describes the old pool, and is no setting of a new one.")
            twin.settled.update(entry.leaves())
    mode = pool["targetNodeCommunicationMode"]
    mode.changed("Batch has retired the choice. Every pool now has the mode `simplified`, which needs no inbound port.")
    twin.settled.add(mode)
    for name, why in _RETIRED.items():
        twin.leave_out(pool[name], why)
    if twin.definition.owner:
        note = f"The stack {twin.definition.owner} manages this pool. Its config says more than Azure shows."
        twin.ask(pool["metadata"], f"{note} Destroying that stack also deletes any identity or subnet that it made.")


def _add_labels(twin: Twin) -> None:
    twin.config.update(present(displayName=twin.pool["displayName"].to_text("displayName")))
    for key in ("metadata", "tags"):
        labels = {}
        for name, value, entry in twin.pool[key].pairs():
            if name.startswith("batchyard.") or name == HASH_TAG:
                entry.changed("batchyard gives the new pool its own marks.")
            elif value.held_credential:
                twin.leave_out(entry, "It looks like a credential, and anyone who may read the pool could read it.")
            else:
                labels[name] = value.text
                entry.mapped(key)
        if labels and twin.can_write_map(twin.pool[key], labels):
            twin.config[key] = labels


def _mark_open_values(twin: Twin) -> None:
    """Marks the values that a template or plan leaves open, and those from which a credential was taken."""
    for leaf in twin.definition.properties:
        if not leaf.is_open or leaf in twin.settled:
            continue
        if isinstance(leaf.value, Unresolved):
            twin.fill_in(leaf, f"{leaf.value.reason} Fill in its value.")
        else:
            advice = "In a command, pass it in `env` as a secret, and use that."
            twin.fill_in(leaf, f"It held a credential, which is not copied, and {FILL_IN} stands for it. {advice}")


def _mark_unused_properties(twin: Twin) -> None:
    """Marks as left out each property that has no verdict, which means that no step of the import has read it."""
    unused: list[Node] = [leaf for leaf in twin.definition.properties if leaf and leaf.verdict is None]
    for leaf in unused:
        leaf.judge(Verdict("unsupported", _NO_KEY))
    if unused:
        subject = as_subject([leaf.path for leaf in unused])
        twin.draft.gap(twin.pool.file, subject, f"It is left out. {_NO_KEY}", ("pools", twin.name))


def _mark_errors(draft: Draft, root: Path) -> None:
    """Marks what the checks refuse, since Azure allows or once allowed things that batchyard does not."""
    # The user has yet to set the new secrets, so `EVERY_NAME` has them all count as set.
    _, findings = check_config(draft.sections, EVERY_NAME, root, today=draft.today)
    for finding in findings:
        if finding.severity != "error":
            continue
        section, _, rest = finding.path.partition(".")
        name = rest.partition(".")[0]
        # The mark goes above the entry at fault, such as a pool, or else at the top of the file.
        place = (section, name) if name in draft.sections.get(section, {}) else TOP
        draft.gap("the new config", finding.path, f"{finding.message} {finding.fix}", place)
