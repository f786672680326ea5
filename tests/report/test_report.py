import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from batchyard.plan.lifecycle import lifecycle_rules
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.inputs import plan_pool
from batchyard.plan.slurm.cluster import ssh_rule
from batchyard.plan.stack_context import StackContext
from batchyard.report.environments import environment_type
from batchyard.report.job_facts import RenewedSecrets
from batchyard.report.markdown import bullet, code, quoted
from batchyard.report.preview import UNKNOWN, Preview
from batchyard.report.task_counts import StoredTasks, TaskCounts, count_tasks
from batchyard.spec import StorageSpec
from tests.harness import SIZE, spec_of
from tests.report.previews import TYPES, report_of, step, urn


def job(**tasks):
    return {"spec": json.dumps({"tasks": tasks}), "fixed": "", "pool": "cpu"}


def counts_of(before, after, renewed_secrets=()):
    return count_tasks(StoredTasks(before), StoredTasks(after), renewed_secrets)


def frames(last, command="render {{n}}"):
    return {"command": command, "sweep": {"product": {"n": {"from": 1, "to": last}}}}


@given(st.lists(st.sampled_from([*"`*_<>[]()#|@\\&!-~ a\n\r\t\x00\u2028\u202e", "```", "<b>", "\n# "])).map("".join))
def test_no_text_leaves_its_code_span_or_block(text):
    tokens = MarkdownIt().parse(f"{bullet(f'x {code(text)} y')}\n\n{quoted(text)}\n\nend")
    assert [token.type for token in tokens if not token.nesting] == ["inline", "fence", "inline"]
    spans = [[child.type for child in token.children] for token in tokens if token.type == "inline"]
    assert spans == [["text", "code_inline", "text"], ["text"]]


def test_only_a_new_or_shorter_life_of_blobs_counts_as_deleted_data():
    def policy(**days):
        storage = StorageSpec(containers={name: {"deleteAfter": f"{count}d"} for name, count in days.items()})
        return {"policy": {"rules": lifecycle_rules(storage)}}

    old = policy(same=7, longer=7, shorter=7, gone=7)
    text = report_of(step("update", "ManagementPolicy", "p", old, policy(same=7, longer=8, shorter=6, new=9)))
    assert re.findall(r"The blobs in `(\w+)`, once they are \*\*(\d)", text) == [("new", "9"), ("shorter", "6")]
    assert "Deleted data" not in report_of(step("delete", "ManagementPolicy", "p", old))


def test_a_large_stack_fits_a_comment_and_keeps_its_one_deletion():
    jobs = [step("create", "Job", f"{'é' * 50}{number}", new=job(a=frames(10))) for number in range(3000)]
    warnings = [{"severity": "warning", "message": f"{number} {'x' * 9000}"} for number in range(100)]
    text = report_of(*jobs, step("delete", "FileShare", "home", old={}), diagnostics=warnings)
    assert 50_000 < len(text.encode()) < 65_536 and "The share `home`, with its files: **deleted**" in text
    shown = text.count("is **new**")
    assert f"And {3000 - shown:,} more" in text and len(re.findall("^```", text, re.M)) % 2 == 0


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({"a": frames(100_000)}, {"added": 99_990, "rerun": 1}),
        ({"a": frames(4)}, {"removed": 6, "rerun": 1}),
        ({"a": frames(12, "draw {{n}}")}, {"added": 2, "rerun": 11}),
        ({"c": {"command": "id"}}, {"added": 1}),
        ({}, {}),
    ],
)
def test_tasks_are_counted_with_those_that_depend_on_them(after, expected):
    before = {"a": frames(10), "b": {"command": "id", "dependsOn": ["a"]}}
    assert counts_of(job(**before), job(**before | after)) == TaskCounts(**expected)


def test_access_that_narrows_is_not_called_wider():
    def account(*ranges):
        return {"networkRuleSet": {"defaultAction": "Deny", "ipRules": [{"value": each} for each in ranges]}}

    narrower = step("update", "StorageAccount", "s", account("203.0.113.0/24"), account("203.0.113.7"))
    assert "Wider access" not in report_of(narrower)
    text = report_of(step("update", "StorageAccount", "s", account("203.0.113.7"), {"allowSharedKeyAccess": True}))
    assert "accepts account keys" in text and "admits **every address**" in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_preview_is_read_however_a_shell_saved_it(encoding):
    assert Preview.read('{"changeSummary": {"create": 2}}\r\n'.encode(encoding), "p").counts == {"create": 2}


@pytest.mark.parametrize("content", [b"", b"Previewing update (dev)", b"[]", b'{"a": 1}', b'{"steps": [{}]}'])
def test_anything_else_is_refused_with_the_command_to_run(content):
    with pytest.raises(BatchyardError, match="pulumi preview --json"):
        Preview.read(content, "p")


def test_a_slurm_clusters_disk_and_ssh_are_watched():
    old, new = ({"securityRules": [ssh_rule(ranges)]} for ranges in (("10.0.0.0/8",), ("10.1.0.0/16", "192.0.2.0/24")))
    text = report_of(step("update", "NetworkSecurityGroup", "login", old, new), step("delete", "Disk", "state", {}))
    assert "in `login`, opens to `192.0.2.0/24`" in text and "queue and accounting: **deleted**" in text


def test_files_that_are_gone_count_by_their_digests():
    tasks = {
        "rows": {"command": "echo {{name}}", "sweep": {"csv": "rows.csv"}},
        "join": {"command": "id", "dependsOn": ["rows"]},
        "script": {"command": "id", "inputs": [{"file": "run.sh", "mode": "0755"}]},
        "solver": {"command": "id", "mpi": {"nodes": 2, "inputs": [{"file": "run.sh"}]}},
    }

    def with_files(rows, script):
        return {**job(**tasks), "contents": json.dumps({"rows.csv": rows, "run.sh": [script, 0]})}

    before = with_files(["aa", 3], "bb")
    assert counts_of(before, before) == TaskCounts()
    assert counts_of(before, with_files(["aa", 3], "cc")) == TaskCounts(rerun=2)
    assert counts_of(before, with_files(["dd", 5], "bb")) == TaskCounts(added=2, rerun=1, has_changed_csv=True)
    assert counts_of(before, with_files(["dd", 3], "bb")) == TaskCounts(rerun=1, has_changed_csv=True)


def test_a_renewed_secret_counts_for_its_own_job_whatever_words_are_around_its_record():
    inputs = job(sign={"command": "id", "env": {"KEY": {"secret": "key"}}}, other={"command": "id"})

    def update(account, **more):
        own = {**inputs, "jobId": "J", "account": {"id": f"/batchAccounts/{account}"}, **more}
        return step("update", "Job", "j", own, own)

    log = [{"severity": "info#err", "message": f"any words {RenewedSecrets('J', 'east', ['key']).as_record()} at all"}]
    assert "`J`: 1 task rerun" in report_of(update("east"), diagnostics=log)
    assert "`J`: no task is added or rerun" in report_of(update("west"), diagnostics=log)
    assert "**deleted and made again**" in report_of(update("east", fixedSecrets=["key"]), diagnostics=log)


def test_switching_auto_complete_off_makes_a_job_again():
    before = {**job(), "spec": json.dumps({"tasks": {"a": {"command": "id"}}, "autoComplete": True})}
    text = report_of(step("update", "Job", "j", before, job(a={"command": "id"})))
    assert "**deleted and made again**: all 1 task rerun" in text and "Deleted data" in text


def test_a_job_that_is_made_again_tells_its_new_and_removed_tasks_from_those_that_rerun():
    text = report_of(step("replace", "Job", "j", job(a=frames(5)), job(a=frames(4), b={"command": "id"})))
    assert "**deleted and made again**: 1 task added, 4 tasks rerun, 1 task removed." in text


def test_a_job_that_cannot_be_parsed_costs_only_its_own_count():
    broken = step("update", "Job", "j", job(a={"command": "id", "retired": 1}), job(a={"command": "id"}))
    text = report_of(broken, step("delete", "FileShare", "home", old={}))
    assert "`j` changes, and its tasks cannot be counted" in text and "The share `home`" in text


@pytest.mark.parametrize(("parent", "is_pools"), [("Pool", True), ("ResourceGroup", True), ("SlurmCluster", False)])
def test_a_pools_identity_is_told_by_its_component_and_not_by_its_name(parent, is_pools):
    role = {"roleDefinitionId": Role.BATCH_JOB_SUBMITTER.definition_id("/subscriptions/s")}
    assigned = step("create", "RoleAssignment", "one", new={**role, "scope": "/a/batch", "principalId": UNKNOWN})
    identity = urn(f"batchyard:index:{parent}$azure-native:managedidentity:UserAssignedIdentity", "pool.any")
    assigned["newState"]["propertyDependencies"] = {"principalId": [identity]}
    assert ("any task on that pool" in report_of(assigned)) == is_pools


def test_a_role_is_described_by_its_inputs_and_not_by_its_name():
    role = {"roleDefinitionId": Role.BLOB_READER.definition_id("/subscriptions/s")}
    unknown = {"scope": UNKNOWN, "principalId": UNKNOWN, "principalType": "ServicePrincipal"}
    to_identity = step("create", "RoleAssignment", "one", new=role | unknown)
    to_identity["newState"]["propertyDependencies"] = {
        "scope": [urn("BlobContainer", "storage.data")],
        "principalId": [urn("UserAssignedIdentity", "pool.cpu")],
    }
    to_person = step("create", "RoleAssignment", "two", new={**role, "scope": "/a/containers/logs", "principalId": "7"})
    text = report_of(to_identity, to_person)
    assert "The identity `pool.cpu` gets `blob-reader` on `storage.data`." in text
    assert "`7` gets `blob-reader` on `logs`." in text


def test_each_named_environment_has_its_own_sections():
    def new_job(environment, size):
        return step("create", f"{environment_type(environment)}${TYPES['Job']}", "j", new=job(a=frames(size)))

    text = report_of(new_job("west", 3), new_job("east", 2))
    assert "in `east`\n\n- `j` is **new**, on `cpu`: 2 tasks" in text
    assert "in `west`\n\n- `j` is **new**, on `cpu`: 3 tasks" in text


def test_naming_the_tasks_of_a_csv_file_replaces_them():
    def sheet(**naming):
        inputs = job(qc={"command": "id", "sweep": {"csv": "samples.csv", **naming}})
        return {**inputs, "contents": json.dumps({"samples.csv": ["abc", 3]})}

    assert counts_of(sheet(), sheet(nameBy="sample")) == TaskCounts(added=3, removed=3)


def test_new_content_reruns_the_tasks_that_get_the_folder_or_the_requirements():
    def with_digests(folder, requirements):
        tasks = {"a": {**frames(3), "inputs": [{"folder": "src"}]}, "b": {"command": "id"}}
        spec = {"tasks": tasks, "python": {"requirements": "requirements.txt"}}
        contents = {"src": [folder, 0], "requirements.txt": [requirements, 0]}
        return {"spec": json.dumps(spec), "contents": json.dumps(contents)}

    assert counts_of(with_digests("a", "a"), with_digests("b", "a")) == TaskCounts(rerun=3)
    assert counts_of(with_digests("a", "a"), with_digests("a", "b")) == TaskCounts(rerun=4)


def fixed_pool(command):
    spec = spec_of(pools={"cpu": {"vmSize": SIZE, "poolId": "cpu", "startTask": {"commands": [command]}}})
    pool = spec.pools["cpu"]
    context = StackContext(spec)
    return {"pool": "cpu", "description": str(PoolDescription.of(pool, plan_pool("cpu", pool, context), context))}


@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_revert_after_a_failed_roll_says_whether_it_replaces_the_pool_of_a_fixed_id(is_replaced):
    steps = [
        step("delete", "PoolGuard", "cpu-bad", old=fixed_pool("false")),
        step("update", "PoolReady", "cpu", fixed_pool("true"), fixed_pool("true")),
    ]
    if is_replaced:
        steps.append(step("replace", "Pool", "cpu", {"poolName": "cpu"}, {"poolName": "cpu"}))
    assert ("**rolls** (a fixed id" in report_of(*steps)) == is_replaced


@pytest.mark.parametrize("pool_step", ["replace", "create", None])
def test_the_deploy_after_a_killed_roll_says_whether_the_pool_of_a_fixed_id_is_still_to_be_made(pool_step):
    steps = [
        step("delete", "PoolGuard", "cpu-old", old=fixed_pool("old")),
        step("update", "PoolReady", "cpu", fixed_pool("old"), fixed_pool("new")),
    ]
    if pool_step:
        old = {"poolName": "cpu"} if pool_step == "replace" else None
        steps.append(step(pool_step, "Pool", "cpu", old, {"poolName": "cpu"}))
    text = report_of(*steps)
    assert ("**rolls** (a fixed id" in text) == ("without nodes for a while" in text) == bool(pool_step)
    assert ("**finishes its roll**" in text) == (pool_step is None)
