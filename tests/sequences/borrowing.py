"""A second kind of sequence, in which the stack uses someone else's account and pools beside a pool of its own.

The step `borrow_pools` begins it. Jobs on such pools can have no local files, so only some of the edits suit it.
"""

from tests.sequences.edits import first_config, roll_pool

LENT_POOLS = ("Lent", "spare")
SHARED_EDITS = (
    "add_held_task",
    "change_logs",
    "change_sweep_command",
    "move_job",
    "remove_job",
    "rename_job_by_case",
    "resize_sweep",
    "retain_job",
    "toggle_schedule",
)
HAND_CHANGES = (
    "delete_finished_tasks",
    "delete_queued_tasks",
    "disable_own_job",
    "finish_tasks",
    "open_idle_job",
    "refresh",
    "toggle_request_faults",
)


def lend(cloud):
    """Makes the account and its pools, and returns a config whose busy job runs on one of them."""
    identity = cloud.create("managedidentity:UserAssignedIdentity", resourceName="theirs", location="westeurope")
    for pool_id in LENT_POOLS:
        cloud.pool(pool_id, identity={"type": "UserAssigned", "userAssignedIdentities": [identity["id"]]})
        cloud.idle_nodes(1, pool_id)
    config = first_config()
    config["account"]["existing"] = cloud.account_id
    config["pools"]["cpu"] = {"existing": LENT_POOLS[0], "identity": identity["id"], "rollout": {"drainTimeout": "2s"}}
    del config["jobs"]["Busy"]["tasks"]["held"]["inputs"]
    return config


def _lent_pools(config):
    """These have the lender's identity, whether the config still borrows them or has replaced them with twins."""
    return {name: pool for name, pool in config["pools"].items() if "identity" in pool}


def toggle_twin(config, choice):
    """A pool of the stack's own takes the place of the borrowed one, or gives it back."""
    for name, pool in _lent_pools(config).items():
        if "existing" in pool:
            config["pools"][name] = {**first_config()["pools"]["cpu"], "identity": pool["identity"]}
        else:
            borrowed = {"existing": LENT_POOLS[choice % 2], "rollout": {"drainTimeout": "2s"}}
            config["pools"][name] = {**borrowed, "identity": pool["identity"]}


def borrow_other_pool(config, _):
    for pool in _lent_pools(config).values():
        if "existing" in pool:
            pool["existing"] = LENT_POOLS[1] if pool["existing"] == LENT_POOLS[0] else LENT_POOLS[0]


def roll_own_pool(config, choice):
    own = {name: pool for name, pool in config["pools"].items() if "existing" not in pool}
    roll_pool({"pools": own}, choice)


EDITS = {edit.__name__: edit for edit in (toggle_twin, borrow_other_pool, roll_own_pool)}
