"""The invariants of docs/architecture.md, judged by the sandbox's journal and state after each step."""

import base64
import json
import re
import shlex
from dataclasses import dataclass
from urllib.parse import quote, quote_plus

from tests.report.effects import Snapshot, disagreements

SECRET = 'it\'s a "s3cret" & more/é+x'
FAILS_AT_FIRST = "flaky"
"""This task of a submitted job is meant to fail, and to succeed in the job's retry."""
_OPEN = ("active", "enabling", "disabling", "disabled")
_WORKING = ("idle", "running", "leavingpool")
_UNKNOWABLE = re.compile(
    "is still busy after|still has running tasks|An earlier deploy has paused|would kill"
    "|Nothing was removed|did not finish within"
    "|A task of the job leak failed|The job leak is disabled|starttaskfailed with exit code 3"
)
"""The failures that depend on running work or on nodes, which no preview can know."""


class Violation(AssertionError):
    def __init__(self, invariant, message):
        super().__init__(f"Invariant {invariant}: {message}")
        self.invariant = invariant


@dataclass
class Outcome:
    """Of one `pulumi up` or `destroy`."""

    status: str
    """`green`, `failed` or `killed`."""
    output: str
    config: dict | None
    """None for a destroy."""
    report: str = ""
    """Of the preview before it, if there was one."""


def secret_forms():
    raw = SECRET.encode()
    forms = {SECRET, quote(SECRET, safe=""), quote_plus(SECRET), shlex.quote(SECRET)[1:-1], "s3cret"}
    for shift in range(3):
        forms.add(base64.b64encode(b"x" * shift + raw).decode()[4:-4])
    return forms


def declared_tasks(config):
    """What decides whether each task may run again, by job and task id."""
    tasks = {}
    for name, job in config["jobs"].items():
        for key, task in job["tasks"].items():
            own = {field: value for field, value in task.items() if field != "sweep"}
            if own.get("imageEntrypoint") is True:
                # This only vouches for the entrypoint, so it must run nothing again.
                del own["imageEntrypoint"]
            upstream = job["tasks"].get(task.get("dependsOn"))
            meaning = json.dumps([own, upstream, job.get("python")], sort_keys=True)
            ids = [f"{key}-{index + 1}" for index in range(task["sweep"]["repeat"])] if "sweep" in task else [key]
            tasks |= {(name.lower(), task_id): (meaning, task["command"]) for task_id in ids}
    return tasks


def _is_meant_to_fail(entry):
    return entry["task"] == "leak" or (entry["task"] == FAILS_AT_FIRST and "-retry-" not in entry["job"])


def _as_made(pool):
    """A pool's ETag changes with its settings, though not with a resize. A replaced node has another id."""
    return pool["eTag"], pool["targetDedicatedNodes"], pool["targetLowPriorityNodes"], sorted(pool["nodes"])


class Checker:
    def __init__(self, project):
        self._project = project
        self._lines_read = 0
        self._meanings = {}
        self._submitted_as = {}
        """The meaning that each version of a task had when it was first seen in Batch."""
        self._succeeded = set()
        self._proven_pools = set()
        self._retained = set()
        self._before = self.batch()
        self._snapshot = None
        self._outside = {}
        """The resources that someone else made before the first deploy, by id."""
        self._outside_pools = {}
        self.disabled_by_hand = set()
        self.deleted_by_hand = set()
        """Of tasks that had succeeded."""
        self._deleted_as = {}
        """The meaning that such a task had before a deploy tried to change it. After a revert it may stay deleted."""

    def batch(self):
        return self._project.sandbox.server.call("batch")

    def note_what_is_outside(self):
        """Whatever exists now is someone else's, and must outlast the stack as it is."""
        self._outside = {resource["id"]: resource for resource in self._project.resources()}
        self._outside_pools = {name: _as_made(pool) for name, pool in self.batch()["pools"].items()}

    def _stacks_resources(self):
        return [resource for resource in self._project.resources() if resource["id"] not in self._outside]

    def _outside_is_untouched(self):
        present = {resource["id"]: resource for resource in self._project.resources()}
        for resource_id, resource in self._outside.items():
            if resource_id not in present or present[resource_id]["inputs"] != resource["inputs"]:
                raise Violation(2, f"{resource_id} is not the stack's, and was changed or deleted")
        pools = self.batch()["pools"]
        for name, as_made in self._outside_pools.items():
            if _as_made(pools[name]) != as_made:
                raise Violation(2, f"the pool {name} is not the stack's, and was changed")

    def before_deploy(self, config):
        """Whatever a deploy is asked to change may run again, however far that deploy gets."""
        self.after_step("")
        self._snapshot = Snapshot.of(self._project)
        self._before = self._snapshot.batch
        for name, job in self._before["jobs"].items():
            for task_id, task in job["tasks"].items():
                self._meaning_of((name, task_id), task)
        jobs = {name.lower() for name in config["jobs"]}
        tasks = declared_tasks(config)
        for key in list(self._meanings):
            if key[0] in jobs and (key not in tasks or tasks[key][0] != self._meanings[key]):
                self._forget(key)
        self._meanings |= {key: meaning for key, (meaning, _) in tasks.items()}
        self._retained |= {name.lower() for name, job in config["jobs"].items() if job.get("onDelete") == "retain"}

    def before_destroy(self):
        self.after_step("")
        self._before = self.batch()

    def _meaning_of(self, key, task):
        """A refused deploy leaves the old version of a task to finish, and the new one has then yet to run."""
        return self._submitted_as.setdefault((key, task.get("displayName")), self._meanings.get(key))

    def _forget(self, key):
        if key in self.deleted_by_hand:
            self._deleted_as[key] = self._meanings.get(key)
        self._meanings.pop(key, None)
        self._succeeded.discard(key)
        self.deleted_by_hand.discard(key)

    def after_step(self, output):
        """Invariants 2, 3 and 7 hold at every moment. Returns the journal's new entries."""
        lines = (self._project.sandbox.directory / "journal.jsonl").read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines[self._lines_read :]]
        self._lines_read = len(lines)
        for entry in entries:
            self._judge_event(entry)
        self._no_secret_in(output, "the output")
        self._no_secret_in(json.dumps(self._project.state(), ensure_ascii=False), "the state")
        return entries

    def _judge_event(self, entry):
        if entry["kind"] == "arm" and (entry["operation"], entry["type"]) == ("delete", "batch:Pool"):
            self._proven_pools.discard(entry["name"].lower())
        if not entry["kind"].startswith("task"):
            return
        key = (entry["job"].lower(), entry["task"])
        if entry["task"] == "probe":
            if entry["kind"] == "task" and entry["pool"].lower() in self._proven_pools:
                raise Violation(1, f"the pool {entry['pool']} had proved itself, and was probed again")
        elif entry["kind"] == "taskKilled":
            raise Violation(2, f"the running task {key} was killed")
        elif entry["kind"] == "task" and key in self._succeeded:
            raise Violation(3, f"the task {key} had succeeded, and ran again")
        elif entry["kind"] == "taskEnded" and entry["result"] == "success":
            if key in self._meanings and self._meaning_of(key, entry) == self._meanings[key]:
                self._succeeded.add(key)
        elif entry["kind"] == "taskEnded" and not _is_meant_to_fail(entry):
            raise Violation(2, f"the task {key} failed with {entry['code']}")

    def _no_secret_in(self, text, place):
        for form in secret_forms():
            if form in text:
                raise Violation(7, f"{place} holds the secret as {form}")

    def after_deploy(self, outcome):
        if outcome.config and outcome.status != "failed":
            # A job that has left the config starts afresh if it comes back.
            jobs = {name.lower() for name in outcome.config["jobs"]}
            gone = [key for key in self._meanings if key[0] not in jobs]
        else:
            gone = []
        entries = self.after_step(outcome.output)
        for key in gone:
            self._forget(key)
            # A deploy that was killed may have left the job as it was.
            if outcome.status == "green":
                self._deleted_as.pop(key, None)
        now = self.batch()
        if self._outside:
            self._outside_is_untouched()
        if outcome.status == "failed":
            self._refusal_was_unknowable(outcome)
            self._refusal_ended_no_work(now)
        if outcome.status == "green" and outcome.config:
            self._pools_work(outcome.config, now)
            self._tasks_exist(outcome.config, now)
            self._no_job_is_silently_stranded(outcome, now)
            self._nothing_is_outside_the_state(outcome.config, now)
            self._report_was_true(outcome, entries)
        for resource in self._project.state():
            outputs = resource.get("outputs", {})
            if resource["type"].endswith(":PoolReady") and outcome.status == "green":
                self._proven_pools.add(outputs["poolId"].lower())

    def _refusal_was_unknowable(self, outcome):
        if not _UNKNOWABLE.search(outcome.output):
            errors = outcome.output.partition("Diagnostics:")[2].partition("\nOutputs:")[0] or outcome.output
            raise Violation(6, f"the deploy failed for a reason that the preview let pass:\n{errors[-3000:]}")

    def _refusal_ended_no_work(self, now):
        for name, job in self._before["jobs"].items():
            is_own_work = not name.startswith("batchyard-probe") and ":" not in name
            today = now["jobs"].get(name, {})
            ended_by_itself = today.get("executionInfo", {}).get("terminateReason") == "AllTasksComplete"
            if is_own_work and job["state"] in _OPEN and today.get("state") not in _OPEN and not ended_by_itself:
                raise Violation(6, f"the refused deploy ended the job {name}")

    def _pools_work(self, config, now):
        exported = self._project.outputs()["pools"]
        for name in config["pools"]:
            pool = now["pools"].get(exported[name]["id"].lower())
            if pool is None:
                raise Violation(1, f"the pool {name} does not exist")
            broken = [state for state in pool["nodes"].values() if state in ("starttaskfailed", "unusable")]
            if broken or not any(state in _WORKING for state in pool["nodes"].values()):
                raise Violation(1, f"the nodes of {name} are {list(pool['nodes'].values())}")

    def _tasks_exist(self, config, now):
        exported = self._project.outputs()["pools"]
        for name, declared in config["jobs"].items():
            job = now["jobs"].get(name.lower())
            allowed = _OPEN if name.lower() in self.disabled_by_hand else ("active", "enabling")
            if job is None or job["state"] not in allowed:
                raise Violation(1, f"the job {name} is {job['state'] if job else 'missing'}")
            if job["poolInfo"]["poolId"].lower() != exported[declared["pool"]]["id"].lower():
                raise Violation(1, f"the job {name} is on the pool {job['poolInfo']['poolId']}")
        wanted = declared_tasks(config)
        for (name, task_id), (meaning, command) in wanted.items():
            task = now["jobs"][name]["tasks"].get(task_id)
            if task:
                self._deleted_as.pop((name, task_id), None)
            elif (name, task_id) not in self.deleted_by_hand and self._deleted_as.get((name, task_id)) != meaning:
                raise Violation(1, f"the task {task_id} of {name} is missing")
            if task and command.startswith("echo") and command.partition("{")[0] not in task["commandLine"]:
                raise Violation(1, f"the task {task_id} of {name} runs {task['commandLine']}")
        for name in {name for name, _ in wanted}:
            if extra := [task_id for task_id in now["jobs"][name]["tasks"] if (name, task_id) not in wanted]:
                raise Violation(1, f"the job {name} has the undeclared task {extra[0]}")

    def _no_job_is_silently_stranded(self, outcome, now):
        for name, job in now["jobs"].items():
            pool = job["poolInfo"]["poolId"].lower()
            if job["state"] not in _OPEN or pool in now["pools"]:
                continue
            if any(task["state"] != "completed" for task in job["tasks"].values()):
                raise Violation(4, f"the job {name} has unfinished tasks, and its pool {pool} is gone")
            if pool not in self._before["pools"]:
                continue
            if f"the job {name}" not in outcome.output.lower():
                raise Violation(4, f"the deploy deleted {pool} without naming the job {name}")
            listed = json.loads(self._project.batchyard("job", "list", "--json").stdout)
            if not any(each["id"].lower() == name and each.get("stranded") for each in listed):
                raise Violation(4, f"`job list` does not show {name} as stranded")

    def _nothing_is_outside_the_state(self, config, now):
        recorded = {resource.get("id", "").lower() for resource in self._project.state()}
        for resource in self._stacks_resources():
            if resource["id"].lower() not in recorded:
                raise Violation(5, f"{resource['id']} is not in the state")
        own_pools = [pool for pool in config["pools"].values() if "existing" not in pool]
        if len(now["pools"]) != len(own_pools) + len(self._outside_pools):
            raise Violation(5, f"the account has the pools {list(now['pools'])}")
        declared = {name.lower() for name in (*config["jobs"], *config.get("schedules", {}))} | self._retained
        for name, work in {**now["jobs"], **now["schedules"]}.items():
            if work["state"] in _OPEN and name.partition(":")[0] not in declared and not name.startswith("theirs"):
                raise Violation(5, f"{name} has left the config, and is still {work['state']}")

    def _report_was_true(self, outcome, entries):
        """Held tasks run long after their deploy, so tests/e2e/test_report_pairs.py compares the tasks."""
        if not outcome.report:
            return
        after = Snapshot.of(self._project)
        if lines := disagreements(outcome.report, self._snapshot, after, entries, ("pool", "data", "access")):
            raise Violation(6, "\n".join(["the report was not true:", *lines, outcome.report]))

    def after_destroy(self):
        self._outside_is_untouched()
        if left := [resource["id"] for resource in self._stacks_resources()]:
            raise Violation(5, f"the destroy left {left[0]}")
