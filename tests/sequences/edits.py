"""The config that a sequence starts from, and the edits that it may make. Each edit suits any config."""

from batchyard.sandbox.settings import DEFAULT_PRINCIPAL, SUBSCRIPTION_ID
from tests.harness import ELSEWHERE, SIZE

BIGGER = "Standard_D4ds_v5"
SCARCE = "Standard_D2ds_v4"
"""Azure has no nodes of this size, so a pool that asks for it must fall back."""
FALLBACKS = ("Standard_D4ads_v5", "Standard_D4ds_v4")
COLLEAGUE = "c011ea90-0000-4000-8000-000000000001"
HELD = 'until [ -e "$AZ_BATCH_NODE_SHARED_DIR/go" ]; do sleep 0.3; done; echo done > out.txt'
LEAKING = (
    'set -x; printf %s "$PW" | base64 >&2; printf "user:%s" "$PW" | base64 >&2; '
    'printf "%q\\n" "$PW" >&2; false --password "$PW"'
)
IMAGE = "wrapped:1"
"""Its entrypoint is a wrapper, so a command runs in it whatever `imageEntrypoint` says."""
EDITS = {}
PREVIEWED = set()
"""The edits after which a deploy is previewed first. A preview costs as much as a small deploy."""


def _pool(**keys):
    return {
        "vmSize": SIZE,
        "nodes": {"dedicated": 1},
        "startTask": {"commands": "true"},
        "rollout": {"drainTimeout": "2s"},
        "readiness": {"timeout": "40s"},
        **keys,
    }


def first_config():
    busy = {
        "held": {"command": HELD, "inputs": [{"file": "one.txt"}]},
        "after": {"command": "echo 0 {{index}}", "sweep": {"repeat": 12}, "dependsOn": "held"},
    }
    quick = {"each": {"command": "echo 0 {{index}}", "sweep": {"repeat": 3}}}
    return {
        "account": {"accessTimeout": "2s"},
        "storage": {"protect": False, "containers": {"first": {}, "second": {}, "shared": {}}},
        "pools": {"cpu": _pool(jobAccess={"write": ["shared"]}), "fixed": _pool(poolId="fixed")},
        "jobs": {
            "Busy": {"pool": "cpu", "logs": {"container": "first"}, "tasks": busy},
            "quick": {"pool": "fixed", "tasks": quick},
        },
    }


def edit(function):
    EDITS[function.__name__] = function
    return function


def previewed(function):
    PREVIEWED.add(function.__name__)
    return edit(function)


def pick(mapping, choice):
    """A key, or None. A rename keeps a key's place."""
    return list(mapping)[choice % len(mapping)] if mapping else None


def _pool_in(config, choice):
    return config["pools"][pick(config["pools"], choice)]


def _plain_pools(config):
    """A task without an image can run only on these."""
    return {name: pool for name, pool in config["pools"].items() if "containers" not in pool}


def _job_in(config, choice):
    """Without a job, the edit goes to one that is thrown away."""
    pools = _plain_pools(config)
    jobs = {name: job for name, job in config["jobs"].items() if name != "leak" and job["pool"] in pools}
    return jobs[pick(jobs, choice)] if jobs else {"tasks": {}}


def _fixed_nodes(pool):
    """A pool that follows a shift gets a fixed size again."""
    pool.pop("autoscale", None)
    return pool.setdefault("nodes", {"dedicated": 1})


def _toggle(mapping, key, value):
    if mapping.get(key) == value:
        del mapping[key]
    else:
        mapping[key] = value


def _renamed(mapping, old, new):
    return {new if key == old else key: value for key, value in mapping.items()}


def _unused(mapping, stem):
    taken = {key.lower() for key in mapping}
    return next(f"{stem}{number}" for number in range(1000) if f"{stem}{number}" not in taken)


@edit
def add_held_task(config, choice):
    tasks = _job_in(config, choice)["tasks"]
    tasks[_unused(tasks, "held")] = {"command": HELD, "outputs": [{"files": "out.txt", "container": "second"}]}


@previewed
def share_identity(config, choice):
    _toggle(_pool_in(config, choice), "identity", f"{ELSEWHERE}/Microsoft.ManagedIdentity/userAssignedIdentities/ours")


@edit
def change_sweep_command(config, choice):
    for task in _job_in(config, choice)["tasks"].values():
        if "sweep" in task:
            task["command"] = f"echo {int(task['command'].split()[1]) + 1} {{{{index}}}}"


@edit
def resize_sweep(config, choice):
    for task in _job_in(config, choice)["tasks"].values():
        if "sweep" in task:
            task["sweep"]["repeat"] += 2 if choice % 3 or task["sweep"]["repeat"] < 3 else -1


@edit
def change_logs(config, choice):
    job = _job_in(config, choice)
    job["logs"] = {"container": "second" if job.get("logs") == {"container": "first"} else "first"}


@edit
def change_input(config, choice):
    for task in _job_in(config, choice)["tasks"].values():
        if "inputs" in task:
            task["inputs"] = [{"file": "two.txt" if task["inputs"] == [{"file": "one.txt"}] else "one.txt"}]


@edit
def change_folder(config, choice):
    for task in _job_in(config, choice)["tasks"].values():
        if "inputs" in task:
            task["inputs"] = [{"folder": "two" if task["inputs"] == [{"folder": "one"}] else "one"}]


@edit
def toggle_python(config, choice):
    requirements = "one/requirements.txt" if choice % 3 else "two/requirements.txt"
    _toggle(_job_in(config, choice), "python", {"requirements": requirements})


@edit
def toggle_task_names(config, choice):
    """The ids stay as they were, so no task may run again."""
    for task in _job_in(config, choice)["tasks"].values():
        if "sweep" in task:
            _toggle(task["sweep"], "nameBy", "index")


@edit
def retain_job(config, choice):
    _toggle(_job_in(config, choice), "onDelete", "retain")


@edit
def add_job(config, choice):
    task = {"command": HELD, "inputs": [{"file": "two.txt"}], "outputs": [{"files": "out.txt", "container": "first"}]}
    job = {"pool": pick(_plain_pools(config), choice), "tasks": {"held": task}}
    if choice % 3 == 0:
        job["onDelete"] = "retain"
    config["jobs"][f"job{choice}"] = job


@edit
def remove_job(config, choice):
    config["jobs"].pop(pick(config["jobs"], choice), None)


@edit
def move_job(config, choice):
    _job_in(config, choice)["pool"] = pick(_plain_pools(config), choice // 2)


@edit
def rename_job_by_case(config, choice):
    name = pick(config["jobs"], choice)
    if name and name != "leak":
        config["jobs"] = _renamed(config["jobs"], name, name.swapcase())


@edit
def leak_secret(config, choice):
    """Its task fails, and prints the secret as tools do."""
    task = {"command": LEAKING, "env": {"PW": {"secret": "pw"}}}
    job = {"pool": pick(_plain_pools(config), -1), "wait": True, "waitTimeout": "4s", "tasks": {"leak": task}}
    config["jobs"]["leak"] = job


@edit
def toggle_schedule(config, choice):
    task = {"command": HELD, "outputs": [{"files": "out.txt", "container": "first" if choice % 2 else "second"}]}
    schedule = {"pool": pick(_plain_pools(config), 0), "every": "24h", "task": task}
    _toggle(config.setdefault("schedules", {}), "daily", schedule)


@edit
def change_entrypoint(config, choice):
    """The first such edit adds a container pool, and a job on it."""
    if len(_plain_pools(config)) == len(config["pools"]):
        config["pools"][f"boxes{choice}"] = _pool(containers={"images": [IMAGE]})
    (pool,) = config["pools"].keys() - _plain_pools(config).keys()
    task = {"image": IMAGE}
    if choice % 3:
        task["imageEntrypoint"] = choice % 3 == 1
    tasks = {"early": {**task, "command": "echo boxed"}, "held": {**task, "command": HELD}}
    name = next((name for name in config["jobs"] if name.lower() == "boxed"), "boxed")
    config["jobs"][name] = {"pool": pool, "tasks": tasks}


@edit
def toggle_submitting_pool(config, choice):
    _toggle(config["account"], "submitters", {"heads": {"pool": pick(config["pools"], choice)}})


@edit
def roll_pool(config, choice):
    pool = _pool_in(config, choice)
    pool["vmSize"] = BIGGER if pool["vmSize"] == SIZE else SIZE


@edit
def harden_pool(config, choice):
    settings = [
        ("security", {"type": "trustedLaunch", "encryptionAtHost": True}),
        ("osDiskType", "ssd"),
        ("acceleratedNetworking", True),
        ("osUpgrades", True),
    ]
    _toggle(_pool_in(config, choice), *settings[choice // 2 % len(settings)])


@previewed
def use_own_addresses(config, choice):
    """Only a pool with a fixed id can keep its addresses through the rolls of other edits."""
    addresses = [f"{ELSEWHERE}/Microsoft.Network/publicIPAddresses/own{choice}-{number}" for number in range(3)]
    pool = _pool_in(config, choice)
    if "poolId" in pool:
        _toggle(pool, "publicIps", addresses)


@edit
def change_storage_key(config, choice):
    _toggle(config["storage"], "encryptionKey", f"{ELSEWHERE}/Microsoft.KeyVault/vaults/central/keys/key{choice % 2}")


@edit
def toggle_locks(config, choice):
    _toggle(config, "locks", ["account", "storage"] if choice % 2 else ["storage"])


@previewed
def choose_names(config, choice):
    _toggle(config.setdefault("names", {}), ("securityGroup", "identity")[choice % 2], "corp-{name}")


@edit
def state_who_assigns_roles(config, choice):
    config["roleAssignments"] = "stack"


@edit
def break_pool(config, choice):
    _pool_in(config, choice)["startTask"] = {"commands": "exit 3"}


@edit
def toggle_drain_first(config, choice):
    pool = _pool_in(config, choice)
    if "poolId" not in pool:
        _toggle(pool["rollout"], "strategy", "drainFirst")
        pool["rollout"].pop("maxTotalNodes", None)


@edit
def roll_carefully(config, choice):
    """It rolls too, since these keys do nothing otherwise. Two nodes make room for steps."""
    pool = _pool_in(config, choice)
    careful = [{"canary": 1}, {"onFailure": "release"}, {"jobs": "finish"}, {"releaseIdleAfter": "1s"}]
    if "poolId" not in pool and "strategy" not in pool["rollout"]:
        careful += [{"maxTotalNodes": 2}, {"maxTotalNodes": 3, "canary": 1}]
    pool["rollout"].update(careful[choice // 2 % len(careful)])
    _fixed_nodes(pool)["dedicated"] = 2
    roll_pool(config, choice)


@edit
def roll_to_scarce_size(config, choice):
    if choice % 3:
        roll_carefully(config, choice)
    _pool_in(config, choice).update(vmSize=SCARCE, fallbackSizes=list(FALLBACKS))


@edit
def change_fallback_sizes(config, choice):
    """This may drop the size that the pool runs on."""
    _pool_in(config, choice)["fallbackSizes"] = [FALLBACKS[choice // 2 % 2]]


@edit
def resize_pool(config, choice):
    nodes = _fixed_nodes(_pool_in(config, choice))
    nodes["dedicated"] = 3 - nodes["dedicated"]


@edit
def toggle_mount(config, choice):
    mount = {"container": "shared", "cache": True} if choice % 3 == 0 else {"container": "shared"}
    _toggle(_pool_in(config, choice), "mounts", {"data": mount})


@edit
def toggle_job_access(config, choice):
    _toggle(_pool_in(config, choice), "jobAccess", {"write": ["shared"]})


def _person(choice):
    """Half the time it is whoever deploys, who has roles already. Its key varies too."""
    return {f"person{choice % 3}": {"principalId": COLLEAGUE if choice % 2 else DEFAULT_PRINCIPAL}}


@edit
def toggle_container_role(config, choice):
    _toggle(config["storage"]["containers"]["shared"], "readers" if choice % 5 == 0 else "writers", _person(choice))


@edit
def toggle_submitter(config, choice):
    _toggle(config["account"], "submitters", {f"submitter{choice % 2}": {"principalId": COLLEAGUE}})


@edit
def toggle_delete_after(config, choice):
    containers = config["storage"]["containers"]
    _toggle(containers[pick(containers, choice)], "deleteAfter", "7d" if choice % 2 else "30d")


@edit
def add_pool(config, choice):
    if len(config["pools"]) < 3:
        config["pools"][f"pool{choice}"] = _pool()


@edit
def remove_pool(config, choice):
    name = pick(config["pools"], choice)
    if _plain_pools(config).keys() - {name}:
        del config["pools"][name]
        if config["account"].get("submitters") == {"heads": {"pool": name}}:
            del config["account"]["submitters"]
        for section in ("jobs", "schedules"):
            config[section] = {key: work for key, work in config.get(section, {}).items() if work["pool"] != name}


def _rename_pool(config, old, new):
    config["pools"] = _renamed(config["pools"], old, new)
    config["pools"][new].pop("previousName", None)
    submitters = config["account"].get("submitters", {})
    for user in (*config["jobs"].values(), *config.get("schedules", {}).values(), *submitters.values()):
        if user.get("pool") == old:
            user["pool"] = new


@previewed
def rename_pool(config, choice):
    _rename_pool(config, pick(config["pools"], choice), _unused(config["pools"], f"other{choice}-"))


@previewed
def rename_pool_by_case(config, choice):
    old = pick(config["pools"], choice)
    _rename_pool(config, old, old.swapcase())


@previewed
def rename_pool_in_place(config, choice):
    old = pick(config["pools"], choice)
    new = old.swapcase() if choice % 3 == 0 else _unused(config["pools"], f"same{choice}-")
    _rename_pool(config, old, new)
    config["pools"][new]["previousName"] = old


@previewed
def drop_previous_name(config, choice):
    _pool_in(config, choice).pop("previousName", None)


@previewed
def toggle_pool_id(config, choice):
    pool = _pool_in(config, choice)
    if "poolId" in pool:
        del pool["poolId"]
        pool.pop("publicIps", None)
    else:
        pool["poolId"] = f"id{choice}"
        pool["rollout"].pop("strategy", None)
        pool["rollout"].pop("maxTotalNodes", None)


@previewed
def change_tags(config, choice):
    config["tags"] = {"edit": str(choice)}


@previewed
def change_network(config, choice):
    networks = ({"addressSpace": "10.50.0.0/16"}, {"subnets": {"work": {"cidr": "10.40.0.0/20"}}})
    config["network"] = networks[choice % 2]


@previewed
def change_pool_tags(config, choice):
    _toggle(_pool_in(config, choice), "tags", {"Edit" if choice % 3 else "team": str(choice % 5)})


def _monitoring_in(config):
    return config.setdefault("monitoring", {"notify": {"emails": ["oncall@example.org"]}})


@edit
def toggle_monitoring(config, choice):
    if config.pop("monitoring", None):
        config.get("cost", {}).pop("budget", None)
    else:
        _monitoring_in(config)


@edit
def change_monitoring(config, choice):
    changes = (
        ("alerts", False),
        ("alerts", {"unusableNodes": {"nodes": 2}, "failedTasks": False}),
        ("workbook", False),
        ("workspaceId", f"{ELSEWHERE}/Microsoft.OperationalInsights/workspaces/logs"),
    )
    _toggle(_monitoring_in(config), *changes[choice % len(changes)])


@edit
def change_notify(config, choice):
    existing = {"actionGroup": f"{ELSEWHERE}/Microsoft.Insights/actionGroups/oncall"}
    _monitoring_in(config)["notify"] = existing if choice % 2 else {"emails": [f"oncall{choice}@example.org"]}


@edit
def change_budget(config, choice):
    _monitoring_in(config)
    _toggle(config.setdefault("cost", {}), "budget", {"monthly": 1000 + choice % 2})


@edit
def toggle_cost_limit(config, choice):
    """The limit is one that no sequence reaches."""
    cost = config.setdefault("cost", {})
    _toggle(cost, "maxMonthly", 100_000)
    cost["discountPercent"] = choice


@edit
def change_stack_revision(config, choice):
    """It is raised, lowered or removed, and each of these rolls every pool."""
    _toggle(config, "revision", 1 + choice % 2)


@edit
def change_time_zone(config, choice):
    """The shift never ends, so the pool has a node whenever the search runs."""
    clock = ({"timeZone": "Europe/Stockholm"}, {"timeZone": "America/Santiago"}, {"utcOffset": 1})[choice % 3]
    hours = {"days": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"], "hours": "00:00-24:00", **clock}
    pool = _pool_in(config, choice // 3)
    pool.pop("nodes", None)
    pool["autoscale"] = {"policy": "workingHours", "minNodes": 1, "maxNodes": 1, "workingHours": hours}


@edit
def switch_storage_key(config, choice):
    """The first such edit adds an SMB share. One more pool may mount it each time."""
    storage = config["storage"]
    storage["allowKeys"] = True
    storage.setdefault("shares", {})["office"] = {"protocol": "smb"}
    _pool_in(config, choice).setdefault("mounts", {})["office"] = {"share": "office"}
    _toggle(storage, "activeKey", "key2")


@edit
def toggle_private_storage(config, choice):
    """The deployer is outside the network, and uploads from an address that the firewall lists."""
    storage = config["storage"]
    _toggle(config.setdefault("network", {}), "privateEndpoints", ["blob"])
    _toggle(storage, "publicAccess", False)
    _toggle(storage, "allowUploadsFrom", "203.0.113.0/24")


@edit
def change_routes_or_dns(config, choice):
    table = f"/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/hub/providers/Microsoft.Network/routeTables/spoke"
    changes = (("routeTable", table), ("dnsServers", ["168.63.129.16"]))
    _toggle(config.setdefault("network", {}), *changes[choice % len(changes)])


@edit
def toggle_node_metrics(config, choice):
    _toggle(_pool_in(config, choice), "nodeMetrics", True)


@edit
def toggle_prune(config, choice):
    """Only a container pool can prune, so this adds one if there is none."""
    if len(_plain_pools(config)) == len(config["pools"]):
        change_entrypoint(config, choice)
    (pool,) = config["pools"].keys() - _plain_pools(config).keys()
    _toggle(config["pools"][pool]["containers"], "prune", True)
