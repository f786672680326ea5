"""Plays a script against one stack, under the real engine, and has each step checked."""

import copy
import json
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import yaml

from batchyard.dataplane.transport.waiting import wait_until
from batchyard.report import report
from batchyard.report.preview import Preview
from tests.e2e.killing import kill
from tests.harness import BATCHYARD, UP, Cloud, eventually, release_tasks
from tests.images import map_image, script, tiny_image
from tests.sequences import borrowing
from tests.sequences.edits import EDITS, HELD, IMAGE, PREVIEWED, SCARCE, first_config, pick
from tests.sequences.invariants import FAILS_AT_FIRST, SECRET, Checker, Outcome, Violation

_ALL_EDITS = EDITS | borrowing.EDITS
_DESTROY = ("destroy", "--yes", "--skip-preview")
_LONGEST_DEPLOY_SECONDS = 300
_AWAITS_RERUN = b"is added after its rerun"
"""A deploy says this while it waits for a changed task that had succeeded. A held one must then be let go."""


class Player:
    def __init__(self, project):
        self._project = project
        self._config = first_config()
        self._deployable = [self._config]
        """The configs that a revert goes back to: those of the green deploys."""
        self._wants_preview = False
        self._has_previewed_anything = False
        self._faults = {}
        self._submitted = 0
        self._commands = 0
        self.deploys = 0
        for name in ("one", "two"):
            (project.directory / f"{name}.txt").write_text(f"{name}.txt")
            (project.directory / name).mkdir()
            (project.directory / name / "requirements.txt").write_text(f"--no-index  # {name}\n")
        image = tiny_image(project.directory / "image", script("entry", 'exec "$@"'), Entrypoint=["/entry"])
        map_image(project, IMAGE, image)
        project.configure(**self._config)
        project.set_secret("batchyard:secrets.pw", SECRET)
        self._set_faults()
        self._checker = Checker(project)

    def _set_faults(self, pools="*", **pool_faults):
        lack = {"capacity": {SCARCE: 0}}
        by_pattern = {pools: lack | pool_faults}
        by_pattern.setdefault("*", lack)
        self._project.faults(**self._faults, pools=by_pattern)

    def play(self, step):
        if step.action in _ALL_EDITS:
            self._config = copy.deepcopy(self._config)
            _ALL_EDITS[step.action](self._config, step.choice)
            self._wants_preview = self._wants_preview or step.action in PREVIEWED
            if "roleAssignments" in self._config:
                # A deployed stack refuses to lose this key, so a revert keeps it.
                self._deployable = [{**config, "roleAssignments": "stack"} for config in self._deployable]
        else:
            getattr(self, step.action)(step.choice)
            self._checker.after_step("")

    def finish(self):
        """Whatever has happened, the stack can be deployed once its work has ended, and then destroyed."""
        self._faults = {}
        self._set_faults()
        for name, job in self._batch()["jobs"].items():
            if name in self._checker.disabled_by_hand and job["state"] in ("disabling", "disabled"):
                self.finish_tasks(0)
                self._project.batch().post_if_allowed(f"/jobs/{name}/enable")
        self._reboot_failed_nodes_of_retired_pools()
        self.finish_tasks(0)
        self._drop_failing_parts()
        # A job that a refused deploy has held runs again only during the next, and may outlast its short patience.
        for _ in range(3):
            outcome = self.up_while_tasks_finish(0, from_the_start=True)
            if outcome and outcome.status == "green":
                break
        else:
            raise Violation(1, f"the stack cannot be deployed any more:\n{self._last_errors()}")
        self.finish_tasks(0)
        self._checker.after_step("")
        self._project.destroy()
        self._checker.after_destroy()

    def _reboot_failed_nodes_of_retired_pools(self):
        """No deploy repairs a pool that it has replaced, and an outside job on it rightly holds the roll."""
        serving = {
            each["outputs"]["poolId"].lower() for each in self._project.state() if each["type"].endswith(":PoolReady")
        }
        for pool_id, pool in self._batch()["pools"].items():
            failed = [node for node, state in pool["nodes"].items() if state == "starttaskfailed"]
            if failed and pool_id not in serving:
                self._project.batch().post_if_allowed(f"/pools/{pool_id}/nodes/{failed[0]}/reboot")

    @property
    def _log(self):
        """Each of Pulumi's commands has its own, which stays in the test's folder."""
        return self._project.directory / f"pulumi-{self._commands:02}.log"

    def _last_errors(self):
        output = self._log.read_text()
        diagnostics = output.partition('"diagnostics":')[2]
        return diagnostics[:3000] or output[-3000:]

    def _drop_failing_parts(self):
        self._config = json.loads(json.dumps(self._config).replace('"exit 3"', '"true"'))
        self._config["jobs"].pop("leak", None)

    def borrow_pools(self, _):
        """It must be a script's first step."""
        self._config = borrowing.lend(Cloud(self._project).__enter__())
        self._deployable = [self._config]
        self._checker.note_what_is_outside()
        # Making the account has cleared them.
        self._set_faults()

    # Deploys

    def revert(self, _):
        if len(self._deployable) > 1 and self._config == self._deployable[-1]:
            self._deployable.pop()
        self._config = self._deployable[-1]
        self._wants_preview = self._wants_preview or self._has_previewed_anything

    def up(self, _):
        return self._deploy(lambda _: False)

    def up_while_tasks_finish(self, _, *, from_the_start=False):
        def release(entries):
            if from_the_start or any(map(_is_write, entries)):
                release_tasks(self._project)

        try:
            return self._deploy(release)
        finally:
            self._hold_tasks()

    def up_beside_repairs(self, choice):
        has_ended = threading.Event()

        def keep_repairing():
            while not has_ended.is_set():
                self.repair(choice)

        with ThreadPoolExecutor(1) as timer:
            repairs = timer.submit(keep_repairing)
            try:
                return self.up(choice)
            finally:
                has_ended.set()
                repairs.result()

    def up_killed(self, choice):
        """Most deploys change little, so most kills come early. A first deploy makes about forty changes."""
        writes = choice % 40 + 1 if self.deploys == 0 else (1, 1, 2, 2, 3, 4, 5, 7, 10, 14)[choice % 10]
        self._set_faults(replySeconds=0.7)
        try:
            return self._deploy(lambda entries: sum(map(_is_write, entries)) >= writes)
        finally:
            self._set_faults()

    def destroy_refused(self, _):
        jobs = self._batch()["jobs"]
        if any(name.startswith("theirs") and _unfinished(job) for name, job in jobs.items()):
            self._checker.before_destroy()
            status, output = self._run(_DESTROY, lambda _: False)
            if status == "green":
                raise Violation(4, "the destroy did not wait for an outside job")
            self._checker.after_deploy(Outcome(status, output, None))

    def refresh(self, _):
        if self.deploys:
            self._checker.after_step(self._project.refresh())

    def _deploy(self, should_kill):
        """Returns None if the preview refused the config, which is then given up."""
        self._project.configure(**self._config)
        is_previewed = self._wants_preview or bool(self._checker.disabled_by_hand & self._declared_jobs())
        shown = self._preview() if is_previewed else ""
        if shown is None and self._config == self._deployable[-1] and self._follow_advice_to_rename():
            shown = self._preview()
        if shown is None:
            self._config = self._deployable[-1]
            return None
        self._checker.before_deploy(self._config)
        status, output = self._run(UP, should_kill)
        self.deploys += 1
        # The manual prescribes `recover` for the second too, which is a fault of Pulumi CLIs before 3.131.
        if status == "killed" or "snapshot integrity failure" in output:
            output += self._project.batchyard("recover", "--yes").stdout
        outcome = Outcome(status, output, self._config, shown)
        self._checker.after_deploy(outcome)
        if status == "green":
            self._wants_preview = False
            if self._config != self._deployable[-1]:
                self._deployable.append(self._config)
        elif status == "failed":
            self._drop_failing_parts()
        return outcome

    def _declared_jobs(self):
        return {name.lower() for name in self._config["jobs"]}

    def _follow_advice_to_rename(self):
        """Going back from a rename is a rename too, and the preview says what to set for it."""
        advice = re.search(r"set pools\.([\w-]+)\.previousName to ([\w-]+)", self._log.read_text())
        if advice:
            self._config = copy.deepcopy(self._config)
            self._config["pools"][advice[1]]["previousName"] = advice[2]
            self._deployable[-1] = self._config
            self._project.configure(**self._config)
        return bool(advice)

    def _preview(self):
        """Its report, or None if it fails."""
        self._has_previewed_anything = True
        status, output = self._run(("preview", "--json", "--parallel", "32"), lambda _: False)
        self._checker.after_step(output)
        if status != "green":
            return None
        return report(Preview.read(output[output.index("{") :].encode(), "the preview"))

    def _run(self, arguments, should_kill):
        """`should_kill` is given the journal's entries since the start, many times a second."""
        self._commands += 1
        log = self._log
        deadline = time.monotonic() + _LONGEST_DEPLOY_SECONDS
        with log.open("w") as file, (self._project.sandbox.directory / "journal.jsonl").open() as journal:
            journal.read()
            process = subprocess.Popen(
                ["pulumi", "--non-interactive", *arguments],
                cwd=self._project.directory,
                env=self._project.environment(),
                stdout=file,
                stderr=subprocess.STDOUT,
            )
            text = ""
            entries = []
            while process.poll() is None:
                *lines, text = (text + journal.read()).split("\n")
                entries += map(json.loads, lines)
                if should_kill(entries) or time.monotonic() > deadline:
                    kill(process, is_host_at_work=False)
                    assert time.monotonic() < deadline, f"It hangs after:\n{log.read_text()[-3000:]}"
                    return "killed", log.read_text()
                if _AWAITS_RERUN in log.read_bytes():
                    release_tasks(self._project)
                time.sleep(0.02)
        if _AWAITS_RERUN in log.read_bytes():
            self._hold_tasks()
        output = log.read_text()
        assert "Traceback" not in output, output[-5000:]
        return "failed" if process.returncode else "green", output

    # Tasks, and changes by hand

    def _batch(self):
        return self._checker.batch()

    def _hold_tasks(self):
        for flag in self._project.sandbox.directory.glob("nodes/*/mnt/batch/tasks/shared/go"):
            flag.unlink(missing_ok=True)

    def finish_tasks(self, _):
        quiet_looks = 0

        def is_quiet():
            nonlocal quiet_looks
            release_tasks(self._project)
            tasks = [task for job in self._batch()["jobs"].values() for task in job["tasks"].values()]
            quiet_looks = 0 if any(task["state"] in ("preparing", "running") for task in tasks) else quiet_looks + 1
            return quiet_looks > 3

        eventually(is_quiet, 120)
        self._hold_tasks()

    def toggle_request_faults(self, choice):
        self._faults = {} if self._faults else {"requests": {"rate": 0.08, "seed": choice}}
        self._set_faults()

    def _serving_pool(self, choice):
        """The name and id of a pool that the last deploy left serving, or None."""
        pools = self._batch()["pools"]
        outputs = self._project.outputs().get("pools", {})
        serving = {name: each["id"] for name, each in outputs.items() if each["id"].lower() in pools}
        name = pick(serving, choice)
        return name and (name, serving[name])

    def _own_job(self, choice):
        declared = [name.lower() for name in self._deployable[-1]["jobs"]]
        jobs = self._batch()["jobs"]
        name = pick({name: None for name in declared if jobs.get(name, {}).get("state") == "active"}, choice)
        return name, jobs.get(name)

    def _outside_name(self):
        self._submitted += 1
        return f"theirs{self._submitted}"

    def submit_job(self, choice):
        if not (pool := self._serving_pool(choice)):
            return None
        task = {"command": HELD, "sweep": {"repeat": 2}}
        if self._runs_containers(pool[1]):
            task |= {"image": IMAGE, "imageEntrypoint": True}
        if "shared" in self._project.outputs()["jobAccess"][pool[0]]["write"] and self._has_role(pool[0]):
            task["outputs"] = [{"files": "out.txt", "container": "shared"}]
        name = self._outside_name()
        key = "t"
        if choice % 3 == 0:
            key = FAILS_AT_FIRST
            del task["sweep"]
            task["command"] = f'[[ "$AZ_BATCH_JOB_ID" == *-retry-* ]] || exit 1; {HELD}'
        (self._project.directory / "theirs.yaml").write_text(yaml.safe_dump({"pool": pool[0], "tasks": {key: task}}))
        self._project.batchyard("job", "submit", "theirs.yaml", "--id", name)
        if key == FAILS_AT_FIRST:
            self._retry_if_it_ends(name)
        return name

    def _retry_if_it_ends(self, name):
        """Held tasks may fill the pool. If they do not, the later steps meet a retry with a running task."""
        if wait_until(lambda: self._batch()["jobs"][name]["state"] == "completed", timedelta(seconds=3)):
            self._project.batchyard("job", "retry", name)

    def _runs_containers(self, pool_id):
        return "containerConfiguration" in self._batch()["pools"][pool_id.lower()]["virtualMachineConfiguration"]

    def _has_role(self, pool):
        return any(
            each["urn"].endswith(f"::{pool}.blob-contributor.container.shared") for each in self._project.state()
        )

    def submit_disabled_job(self, choice):
        if pool := self._serving_pool(choice):
            name = self._open_job(pool[1])
            self._project.batch().send("POST", f"/jobs/{name}/disable", {"disableTasks": "wait"})
            task = {"id": "t", "commandLine": "true"}
            if self._runs_containers(pool[1]):
                task["containerSettings"] = {"imageName": IMAGE}
            self._project.batch().post_if_allowed(f"/jobs/{name}/tasks", task)
            self._checker.disabled_by_hand.add(name)

    def open_idle_job(self, choice):
        if pool := self._serving_pool(choice):
            self._open_job(pool[1])

    def _open_job(self, pool_id):
        name = self._outside_name()
        self._project.batch().post_if_allowed("/jobs", {"id": name, "poolInfo": {"poolId": pool_id}})
        return name

    def disable_own_job(self, choice):
        name, _ = self._own_job(choice)
        if name:
            self._project.batchyard("job", "disable", name, "--yes")
            self._checker.disabled_by_hand.add(name)

    def delete_finished_tasks(self, choice):
        name, job = self._own_job(choice)
        finished = [key for key, task in job["tasks"].items() if task.get("result") == "success"] if job else []
        if finished:
            self._project.batchyard("task", "delete", name, *finished, "--yes")
            self._checker.deleted_by_hand |= {(name, task) for task in finished}

    def delete_queued_tasks(self, choice):
        name, job = self._own_job(choice)
        states = {key: task["state"] for key, task in job["tasks"].items()} if job else {}
        # While `held` runs, what depends on it cannot start before it is deleted.
        if (states.get("held"), states.get("after-1")) == ("running", "active"):
            self._project.batchyard("task", "delete", name, "after-1", "--yes")

    def resize_by_hand(self, choice):
        pool = self._serving_pool(choice)
        if not pool:
            return
        found = self._batch()["pools"][pool[1].lower()]
        # The command repairs nothing, and so rightly fails on a node that an earlier step has broken.
        if found["allocationState"] == "steady" and "starttaskfailed" not in found["nodes"].values():
            self._project.batchyard("pool", "resize", pool[0], "--dedicated", "2", "--wait", "--yes")

    def repair(self, _):
        """It may fail, as on a pool that a deploy has replaced. The invariants judge what it has done."""
        command = [self._project.python, BATCHYARD, "pool", "repair", "--all", "--timeout", "10s"]
        env = self._project.environment()
        result = subprocess.run(command, cwd=self._project.directory, env=env, capture_output=True, text=True)
        assert result.returncode in (0, 1) and "Traceback" not in result.stderr, result

    def break_node(self, choice):
        """Its start task fails once, after a reboot."""
        if not (pool := self._serving_pool(choice)):
            return
        nodes = self._batch()["pools"][pool[1].lower()]["nodes"]
        idle = next((node for node, state in nodes.items() if state == "idle"), None)
        if idle:
            self._set_faults(pool[1], failedStartTasks=1)
            self._project.batch().send("POST", f"/pools/{pool[1]}/nodes/{idle}/reboot")
            eventually(lambda: self._batch()["pools"][pool[1].lower()]["nodes"][idle] == "starttaskfailed")
            self._set_faults()


def _is_write(entry):
    return entry["kind"] == "arm" or (entry["kind"] == "request" and entry["method"] not in ("GET", "HEAD"))


def _unfinished(job):
    return any(task["state"] != "completed" for task in job["tasks"].values())
