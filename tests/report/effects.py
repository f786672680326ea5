"""What a report says that a deploy will do, and what the sandbox saw it do, in one form so that they can be compared.

An effect is a tuple that starts with its subject: `pool`, `size`, `tasks`, `data` or `access`. The observed ones come
from the sandbox's journal and resources. Pulumi's state serves only to find the resource that a logical name means.
"""

import re
from dataclasses import dataclass
from ipaddress import IPv4Network

from batchyard.plan.access.roles import Role
from tests.report.previews import section

_HOLDERS_OF_DATA = (
    "resources:ResourceGroup",
    "batch:BatchAccount",
    "storage:StorageAccount",
    "storage:BlobContainer",
    "storage:FileShare",
    "operationalinsights:Workspace",
)
_ROLE = "authorization:RoleAssignment"
_IDENTITY = "managedidentity:UserAssignedIdentity"
_SLUGS = {role.value: role.slug for role in Role}
_POOL_LINE = re.compile(r"- `(?P<name>[^`]+)`( is \*\*renamed\*\* from `(?P<previous>[^`]+)`, and)?(?P<fate>.*)")
_ROLE_LINE = re.compile(r"- (?:The identity |The principal of )?`([^`]+)` (gets|loses) `([^`]+)` on `([^`]+)`\.")


@dataclass
class Snapshot:
    """A stack and its sandbox at one moment."""

    state: list
    resources: list
    batch: dict
    pool_ids: dict
    """The id of each pool that is in service, by its name."""

    @classmethod
    def of(cls, project):
        state = project.state()
        ready = [each["outputs"] for each in state if each["type"].endswith(":PoolReady")]
        pool_ids = {each["pool"]: each["poolId"].lower() for each in ready}
        return cls(state, project.resources(), project.sandbox.server.call("batch"), pool_ids)

    def declared(self, *tokens):
        """Returns the state's resources of these types, by logical name."""
        types = [f"azure-native:{token}" for token in tokens]
        return {each["urn"].rpartition("::")[2]: each for each in self.state if each["type"] in types}

    def found(self, token):
        """Returns the inputs of the sandbox's resources of a type, by their name in Azure."""
        return {_name(each["id"]): each["inputs"] for each in self.resources if each["type"] == token}


def disagreements(report, before, after, entries, subjects=None):
    """Returns a line for each effect that only the report has, or only the deploy. `entries` are the journal's."""
    said = said_effects(report, before, after)
    done = done_effects(entries, before, after)
    lines = [("said but not done", each) for each in said - done]
    lines += [("done but not said", each) for each in done - said]
    return sorted(f"{kind}: {effect}" for kind, effect in lines if subjects is None or effect[0] in subjects)


def said_effects(report, before, after):
    access = [*_said_access(report, "Wider access", after), *_said_access(report, "Narrower access", before)]
    return {*_said_pools(report), *_said_tasks(report), *_said_data(report), *access}


def done_effects(entries, before, after):
    made = _written(entries, "create")
    deleted = _written(entries, "delete")
    return {
        *_done_pools(made, deleted, before, after),
        *_done_tasks(entries, before, after),
        *_done_data(deleted, before, after),
        *_done_roles(made, deleted, before, after),
        *_done_ports(before, after),
    }


def _name(resource_id):
    return resource_id.rpartition("/")[2].lower()


def _written(entries, operation):
    writes = [each for each in entries if each["kind"] == "arm" and each["operation"] == operation]
    return {(each["type"], each["name"].lower()) for each in writes}


def _said_pools(report):
    for line in filter(None, map(_POOL_LINE.match, section(report, "Pools"))):
        if re.search(r"\*\*(rolls|replaced|made again|new|missing)\*\*", line["fate"]):
            yield "pool", line["name"], "gets new nodes"
        if re.search(r"\*\*(rolls|replaced|made again|deleted)\*\*", line["fate"]):
            yield "pool", line["previous"] or line["name"], "loses its nodes"
        if "Its size is set" in line["fate"]:
            yield "size", line["name"], "is set"


def _done_pools(made, deleted, before, after):
    for name, pool_id in before.pool_ids.items():
        if ("batch:Pool", pool_id) in deleted:
            yield "pool", name, "loses its nodes"
    for name, pool_id in after.pool_ids.items():
        # A roll may also move to a pool that an unfinished roll has left, whose nodes were not in service.
        if ("batch:Pool", pool_id) in made or pool_id not in before.pool_ids.values():
            yield "pool", name, "gets new nodes"
        elif _target(before, pool_id) != _target(after, pool_id):
            yield "size", name, "is set"


def _target(snapshot, pool_id):
    pool = snapshot.batch["pools"].get(pool_id, {})
    return pool.get("targetDedicatedNodes"), pool.get("targetLowPriorityNodes")


def _said_tasks(report):
    for line in section(report, "Jobs and schedules"):
        if job := re.match(r"- `([^`]+)`", line):
            for number, verb in re.findall(r"(\d+) tasks? (added|rerun|removed)", line):
                yield "tasks", job[1].lower(), verb, int(number)


def _done_tasks(entries, before, after):
    """This holds where every deploy waits for its jobs, so that each task that it submits runs before it ends."""
    runs = [each for each in entries if each["kind"] == "task" and each["task"] != "probe"]
    for name, job in after.batch["jobs"].items():
        earlier = before.batch["jobs"].get(name, {}).get("tasks", {})
        ran = [each["task"] for each in runs if each["job"].lower() == name]
        ids_by_verb = {
            "added": [task for task in ran if task not in earlier],
            "rerun": [task for task in ran if task in earlier],
            "removed": [task for task in earlier if task not in job["tasks"] and task != "probe"],
        }
        yield from (("tasks", name, verb, len(ids)) for verb, ids in ids_by_verb.items() if ids)


def _said_data(report):
    for line in section(report, "Deleted data"):
        if holder := re.match(r"- The [^`]+ `([^`]+)`.*: \*\*(deleted|replaced)", line):
            yield "data", holder[1], "is deleted"
        if expiry := re.match(r"- The blobs in `([^`]+)`, once they are \*\*(\d+) day", line):
            yield "data", expiry[1], "expires", int(expiry[2])


def _done_data(deleted, before, after):
    for token in _HOLDERS_OF_DATA:
        for name, resource in before.declared(token).items():
            if (token, _name(resource["id"])) in deleted:
                yield "data", name, "is deleted"
    old_days = _days_kept(before)
    for container, days in _days_kept(after).items():
        if days < old_days.get(container, float("inf")):
            yield "data", container, "expires", days


def _days_kept(snapshot):
    days = {}
    for policy in snapshot.found("storage:ManagementPolicy").values():
        for rule in policy["policy"]["rules"]:
            age = rule["definition"]["actions"]["baseBlob"]["delete"]["daysAfterModificationGreaterThan"]
            days |= {prefix.rstrip("/"): int(age) for prefix in rule["definition"]["filters"]["prefixMatch"]}
    return days


def _said_access(report, heading, snapshot):
    """`snapshot` is of the side of the deploy on which the access exists."""
    principals = {name: each["outputs"]["principalId"] for name, each in snapshot.declared(_IDENTITY, _ROLE).items()}
    # An identity that the stack only reads goes by its name in Azure.
    principals |= {_name(each["id"]): each["outputs"]["principalId"] for each in snapshot.declared(_IDENTITY).values()}
    scopes = {name: _name(each["id"]) for name, each in snapshot.declared(*_HOLDERS_OF_DATA).items()}
    for line in section(report, heading):
        if role := _ROLE_LINE.match(line):
            principal, verb, slug, scope = role.groups()
            yield "access", principals.get(principal, principal), verb, slug, scopes.get(scope, scope)
        elif address := re.match(r"- The nodes of `([^`]+)` (get|lose) (a|their) public address", line):
            yield "access", address[1], "address", heading
        elif port := re.match(r"- Port (\d+) of `([^`]+)`", line):
            yield "access", port[2], int(port[1]), heading


def _done_roles(made, deleted, before, after):
    def effect(role, verb):
        return "access", role["principalId"], verb, _SLUGS[_name(role["roleDefinitionId"])], _name(role["scope"])

    yield from (effect(role, "gets") for name, role in after.found(_ROLE).items() if (_ROLE, name) in made)
    # A role that goes with its identity or its scope takes nothing from anyone who stays.
    gone = {name for token, name in deleted if token in _HOLDERS_OF_DATA}
    for identity in before.declared(_IDENTITY).values():
        if (_IDENTITY, _name(identity["id"])) in deleted:
            gone.add(identity["outputs"]["principalId"])
    for name, role in before.found(_ROLE).items():
        if (_ROLE, name) in deleted and gone.isdisjoint({role["principalId"], _name(role["scope"])}):
            yield effect(role, "loses")


def _done_ports(before, after):
    names_before = {pool_id: name for name, pool_id in before.pool_ids.items()}
    for name, pool_id in after.pool_ids.items():
        old = _ways_in(before, before.pool_ids.get(names_before.get(pool_id, name)))
        new = _ways_in(after, pool_id)
        for heading, more, less in (("Wider access", new, old), ("Narrower access", old, new)):
            for way, ranges in more.items():
                if any(not any(each.subnet_of(other) for other in less.get(way, [])) for each in ranges):
                    yield "access", name, way, heading


def _ways_in(snapshot, pool_id):
    """Returns the ranges that may reach each port of a pool. Its public address counts as one more port."""
    network = snapshot.found("batch:Pool").get(pool_id, {}).get("networkConfiguration")
    if network is None or network.get("publicIPAddressConfiguration", {}).get("provision") == "NoPublicIPAddresses":
        return {}
    ways = {"address": [IPv4Network("0.0.0.0/0")]}
    for nat in network.get("endpointConfiguration", {}).get("inboundNatPools", []):
        allowed = [rule for rule in nat["networkSecurityGroupRules"] if rule["access"] == "Allow"]
        ways[int(nat["backendPort"])] = [IPv4Network(rule["sourceAddressPrefix"]) for rule in allowed]
    return ways
