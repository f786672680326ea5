"""The stack's `revision`, which rolls every pool at once."""

import dataclasses
import itertools

import pytest

from batchyard.checks import check_quotas
from batchyard.dynamic.joint_rolls import require_pool_quota, require_room_beside_other_rolls
from batchyard.dynamic.roll_preview import require_room, roll_causes
from batchyard.errors import BatchyardError
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.inputs import plan_pool
from batchyard.plan.stack_context import StackContext
from tests.harness import SIZE, spec_of
from tests.plan.test_pool import plan, stack

POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}}


def described(pool, **sections):
    spec = stack(pool, **sections)
    return PoolDescription.of(spec.pools["cpu"], plan(pool, **sections), StackContext(spec))


def test_each_pair_of_revisions_has_a_hash_of_its_own():
    pairs = list(itertools.product([0, 1, 2, 11, 12], repeat=2))
    hashes = {plan({"rollout": {"revision": own}}, revision=stacks).hash for own, stacks in pairs}
    assert len(hashes) == len(pairs)


def test_the_default_changes_neither_the_hash_nor_the_state():
    assert str(described({}, revision=0)) == str(described({}))
    assert "revision" not in str(described({}))


def test_a_password_that_an_older_state_shows_is_not_named_as_a_cause():
    pool = {"startTask": {"commands": ["id"], "env": {"PROD_PWD": "Tr0ub4dor"}}}
    before, after = described(pool), described(pool, revision=1)
    assert "Tr0ub4dor" not in str(after)
    before = dataclasses.replace(before, fields={**before.fields, "startTask.env.PROD_PWD": "Tr0ub4dor"})
    assert roll_causes(before, after) == "batchyard:revision changes from its default to 1"


def test_a_long_value_is_marked_where_it_is_cut():
    assert roll_causes(described({}), described({"startTask": {"commands": ["echo " * 20]}})).endswith("…")


def test_it_rolls_a_slurm_pool_and_leaves_no_former_hash_to_take_over():
    def slurm_plan(revision):
        spec = stack({"metadata": {"team": "a"}}, revision=revision)
        return plan_pool("cpu", spec.pools["cpu"], StackContext(spec), is_sized_elsewhere=True)

    before, after = slurm_plan(0), slurm_plan(1)
    assert {before.hash, before.former_hash}.isdisjoint({after.hash, after.former_hash})


@pytest.mark.parametrize(
    ("old", "new", "change"), [(0, 1, "its default to 1"), (2, 1, "2 to 1"), (2, 0, "2 to its default")]
)
def test_any_change_is_named_as_the_cause(old, new, change):
    before, after = described({}, revision=old), described({}, revision=new)
    assert after.rolls_from(before)
    assert roll_causes(before, after) == f"batchyard:revision changes from {change}"
    assert after.other_causes(before) == []


def test_rolls_in_one_account_share_its_free_cores(request):
    account = request.node.nodeid
    free = {"dedicated": 5}
    old, new = described(POOL), described(POOL, revision=1)
    draining = described({**POOL, "rollout": {"strategy": "drainFirst"}}, revision=1)
    for name in ("a", "a", "b"):
        require_room_beside_other_rolls(account, name, old, new, free)
    require_room_beside_other_rolls(account, "draining", old, draining, free)
    require_room_beside_other_rolls(f"{account}-other", "c", old, new, free)
    with pytest.raises(BatchyardError, match=r"pools a, b, c roll at once.* 6 more dedicated cores, and it leaves 5"):
        require_room_beside_other_rolls(account, "c", old, new, free)


@pytest.mark.parametrize(
    "overrides", [{"vmSize": "Standard_D8s_v5"}, {"scaleSettings": {"fixedScale": {"targetDedicatedNodes": 4}}}]
)
def test_a_roll_takes_the_cores_of_the_size_and_nodes_that_overrides_give(request, overrides):
    pool = {**POOL, "overrides": overrides}
    old, new = described(pool), described(pool, revision=1)
    with pytest.raises(BatchyardError, match="8 more dedicated cores"):
        require_room("cpu", old, new, {"dedicated": 7})
    with pytest.raises(BatchyardError, match="8 more dedicated cores"):
        require_room_beside_other_rolls(request.node.nodeid, "cpu", old, new, {"dedicated": 7})


def test_each_roll_takes_one_of_the_accounts_pools_unless_its_id_stays_fixed(request):
    account = request.node.nodeid
    surging = described(POOL)
    draining = described({**POOL, "rollout": {"strategy": "drainFirst"}})
    fixed = described({**POOL, "poolId": "fixed"})
    require_pool_quota(account, "fixed", fixed, fixed, 0)
    require_pool_quota(account, "unknown", surging, surging, None)
    for old, new in ((draining, draining), (surging, surging), (fixed, surging), (surging, fixed)):
        with pytest.raises(BatchyardError, match=r"Rolling a takes 1 more pool\(s\), and .* leaves 0"):
            require_pool_quota(account, "a", old, new, 0)
    # Pulumi passes every number on as a float.
    require_pool_quota(account, "a", draining, draining, 1.0)
    with pytest.raises(BatchyardError, match=r"Rolling a, b takes 2 more pool\(s\), and .* leaves 1\."):
        require_pool_quota(account, "b", draining, draining, 1.0)


def test_rolls_count_the_size_in_use_and_the_sizes_that_a_new_pool_may_take(request):
    older = "Standard_D2ds_v4"
    sizes = [SIZE, older]
    old, new = described(POOL), described(POOL, revision=1)

    def roll(account, name, first_family, **sizes):
        free = {"standardDDSv5Family": first_family, "standardDDSv4Family": 2}
        require_room_beside_other_rolls(f"{request.node.nodeid}-{account}", name, old, new, free, **sizes)

    roll("fallen", "a", 0, old_size=older, new_sizes=sizes)
    with pytest.raises(BatchyardError, match=r"pools a, b roll at once.* 4 more .*DDSv4"):
        roll("fallen", "b", 0, old_size=older, new_sizes=sizes)

    roll("tight", "a", 2, new_sizes=sizes)
    roll("tight", "without-a-choice", 2)
    with pytest.raises(BatchyardError, match=r"pools c, without-a-choice roll at once.*DDSv5"):
        roll("tight", "c", 2, new_sizes=sizes)


@pytest.mark.parametrize(
    ("quotas", "second", "warning"),
    [
        ({"dedicatedCores": 7}, {}, "needs 4 more dedicated cores, and the quota has 3 left"),
        ({"dedicatedCores": 8}, {}, None),
        ({"dedicatedCores": 7}, {"rollout": {"strategy": "drainFirst"}}, None),
        ({"pools": 3}, {"rollout": {"strategy": "drainFirst"}}, "makes 4 pools, and the quota is 3"),
        ({"pools": 3}, {"poolId": "fixed"}, None),
        ({"pools": 4}, {}, None),
    ],
)
def test_the_check_counts_all_rolls_in_a_stack_with_a_revision(quotas, second, warning):
    sections = {"pools": {"a": POOL, "b": {**POOL, **second}}, "checks": {"quotas": quotas}}
    assert check_quotas(spec_of(**sections)) == []
    findings = check_quotas(spec_of(**sections, revision=0))
    assert [(each.rule, warning in each.message) for each in findings] == ([("quota-roll", True)] if warning else [])


def test_the_check_counts_the_rolls_of_pools_that_fall_back_against_the_family_that_they_get():
    pool = {**POOL, "fallbackSizes": ["Standard_D2ds_v4"]}
    families = {"standardDDSv5Family": 0, "standardDDSv4Family": 7}
    spec = spec_of(pools={"a": pool, "b": pool}, checks={"quotas": {"families": families}}, revision=0)
    (warning,) = [finding for finding in check_quotas(spec) if finding.rule == "quota-roll"]
    assert warning.path == "revision"
    assert "needs 4 more" in warning.message and "DDSv4" in warning.message
