"""The reconciler's decisions, against a model of Slurm and Batch in which anything may happen in any order."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.slurm.changes import altered_names
from batchyard.slurm.cluster import Cluster, Job, Name, Node, Pool, Task
from batchyard.slurm.decision import Decision, decide
from batchyard.slurm.scontrol import parse_names

NAMES = ["cpu-1", "cpu-2", "cpu-3"]


def cluster(job_id="job0", size=3, **keys):
    return Cluster({"cpu": Pool(job_id, size, **keys)}, *[""] * 6, {}, [], 0, back_off_seconds=2)


def name(flags, *rest):
    return Name(frozenset(flags.split()), *rest)


class World:
    def __init__(self, keep_warm):
        self.cluster, self.now, self.ids = cluster(keep_warm=keep_warm), 0, itertools.count(1)
        self.names = {key: name("IDLE POWERED_DOWN") for key in NAMES}
        self.jobs = {"job0": Job("job0", {}, {})}
        self.has_quota, self.hosts = True, {}
        self.running = {}
        """For each name whose job is running, the node that it really runs on."""

    def flag(self, key, add="", remove="", **changes):
        flags = self.names[key].flags - set(remove.split()) | set(add.split())
        self.names[key] = replace(self.names[key], flags=flags, **changes)

    def submit(self, key):
        if "IDLE" in self.names[key].flags and not self.names[key].flags & {"DRAIN", "POWERING_DOWN"}:
            self.flag(key, "ALLOCATED", "IDLE")

    def end(self, key):
        if self.running.pop(key, None):
            self.flag(key, "IDLE", "ALLOCATED")

    def suspend(self, key):
        is_warm = int(key[-1]) <= self.cluster.pools["cpu"].keep_warm
        if "IDLE" in self.names[key].flags and not (self.names[key].is_off or self.names[key].is_starting or is_warm):
            self.flag(key, "POWER_DOWN")

    def evict(self, key):
        for job in self.jobs.values():
            if (task := job.tasks.get(key)) and task.node:
                job.nodes[task.node] = replace(job.nodes[task.node], state="preempted")
                job.tasks[key] = Task("active", task.created, has_restarted=True)
                self.running.pop(key, None)

    def toggle_quota(self, _):
        self.has_quota = not self.has_quota

    def roll(self, _):
        job_id = f"job{next(self.ids)}"
        self.jobs[job_id] = Job(job_id, {}, {})
        self.cluster = cluster(job_id, keep_warm=self.cluster.pools["cpu"].keep_warm)

    def slurm(self, _=None):
        for key, state in self.names.items():
            nodes = [
                (job, job.tasks[key].node) for job in self.jobs.values() if key in job.tasks and job.tasks[key].node
            ]
            if "POWERING_DOWN" in state.flags:
                self.flag(key, "POWERED_DOWN", "POWERING_DOWN")
            elif "POWER_DOWN" in state.flags and not state.has_job and not state.is_starting:
                self.flag(key, "POWERING_DOWN", "POWER_DOWN", address="")
            elif "POWERED_DOWN" in state.flags and state.flags & {"ALLOCATED", "POWER_UP"}:
                self.flag(key, "POWERING_UP", "POWERED_DOWN POWER_UP")
            elif nodes and self.hosts.get(key, ("", ""))[1] == nodes[0][1] and not state.is_off:
                self.flag(key, remove="POWERING_UP", address=self.hosts[key][0])
                self.running |= {key: nodes[0][1]} if state.has_job else {}

    def batch(self, _=None):
        self.now += 1
        for job_id, job in self.jobs.items():
            for key, node in job.nodes.items():
                job.nodes[key] = replace(node, state="idle") if node.state == "starting" else node
            if job.steady_since is None:
                missing = sum(job.target) - len(job.nodes)
                for number in itertools.islice(self.ids, missing * self.has_quota):
                    job.nodes[f"node{number}"] = Node("starting", f"10.0.0.{number}")
                error = "Quota" if missing and not self.has_quota else ""
                self.jobs[job_id] = replace(job, steady_since=self.now, resize_error=error)
            idle = [key for key, node in job.nodes.items() if node.state == "idle"]
            for key, node in zip(
                [key for key, task in job.tasks.items() if task.state == "active"], idle, strict=False
            ):
                job.tasks[key] = replace(job.tasks[key], state="running", node=node)
                job.nodes[node] = replace(job.nodes[node], state="running")

    def reconcile(self, steps=None):
        """With `steps`, it is killed after that many."""
        decision = decide(self.cluster, self.names, self.jobs, self.now)
        assert not decision.removals.keys() & decision.resizes.keys()
        actions = [
            *((self._update, *each) for each in decision.updates),
            (setattr, self, "hosts", decision.hosts),
            *((self._delete, *each) for each in decision.deleted),
            *((self._add, *each) for each in decision.added),
            *((self._remove, *each) for each in decision.removals.items()),
            *((self._resize, *each) for each in decision.resizes.items()),
        ]
        for action, *arguments in actions[:steps]:
            action(*arguments)
        return replace(decision, hosts={})

    def _update(self, key, state, reason):
        assert key not in self.running or state == "power_down_asap"
        if reason:
            self.flag(key, reason=reason, reason_time=self.now)
        add, remove = {
            "down": ("DOWN", "IDLE ALLOCATED"),
            "power_down_force": ("POWER_DOWN", "POWERING_UP"),
            "power_down_asap": ("POWER_DOWN DRAIN", ""),
            "power_up": ("POWER_UP", ""),
            "resume": ("IDLE", "DOWN DRAIN"),
        }[state]
        self.flag(key, add, remove)

    def _delete(self, job_id, key):
        job = self.jobs[job_id]
        if node := job.tasks.pop(key).node:
            assert node not in self.running.values()
            job.nodes[node] = replace(job.nodes[node], state="idle")

    def _add(self, job_id, key):
        assert not any(key in job.tasks for job in self.jobs.values())
        self.jobs[job_id].tasks[key] = Task("active", self.now)

    def _remove(self, job_id, nodes):
        job = self.jobs[job_id]
        assert job.steady_since is not None and not set(nodes) & {task.node for task in job.tasks.values()}
        for node in nodes:
            del job.nodes[node]
        self._resize(job_id, (len(job.nodes), 0))

    def _resize(self, job_id, target):
        assert len(self.jobs[job_id].nodes) <= sum(target) <= len(NAMES)
        self.jobs[job_id] = replace(self.jobs[job_id], target=target, steady_since=None, resize_error="")

    def settle(self, *events):
        for _ in range(30):
            self.slurm(), self.reconcile(), self.batch()
            for event, key in itertools.product(events, NAMES):
                event(key)


EVENTS = ("submit", "end", "suspend", "evict", "toggle_quota", "roll", *["slurm", "batch", "reconcile"] * 4)


@settings(max_examples=300)
@given(
    st.integers(0, 1),
    st.lists(st.tuples(st.sampled_from(EVENTS), st.sampled_from(NAMES), st.integers(0, 8)), min_size=40, max_size=120),
)
def test_it_never_ends_a_running_job_and_always_converges(keep_warm, events):
    world = World(keep_warm)
    for event, key, steps in events:
        getattr(world, event)(steps if event == "reconcile" else key)
    world.has_quota = True
    world.settle(world.end)
    world.settle(world.submit)
    assert sorted(world.running) == NAMES
    assert world.reconcile() == Decision()
    world.settle(world.end, world.suspend)
    assert world.reconcile() == Decision()
    sizes = [(len(job.tasks), len(job.nodes), sum(job.target)) for job in world.jobs.values()]
    assert sizes == [(0, 0, 0)] * (len(sizes) - 1) + [(keep_warm,) * 3]


def test_what_an_administrator_did_and_machines_of_your_own_are_left_alone():
    names = {"cpu-1": name("IDLE DRAIN POWERED_DOWN", "bad cable"), "lab01": name("IDLE"), "cpu-9": name("DOWN")}
    assert decide(cluster(keep_warm=1), names, {"job0": Job("p", {}, {})}, 10**6) == Decision()


def test_a_failed_resize_takes_down_only_the_names_that_it_was_for_and_that_got_no_node():
    tasks = {"cpu-1": Task("active", 1), "cpu-2": Task("active", 2), "cpu-3": Task("active", 9)}
    job = Job("p", tasks, {"n": Node("starting")}, (2, 0), 5, "AccountCoreQuotaReached")
    decision = decide(cluster(), dict.fromkeys(NAMES, name("ALLOCATED POWERING_UP")), {"job0": job}, 10)
    assert decision.updates[0] == ("cpu-2", "down", "batchyard: AccountCoreQuotaReached")
    assert (decision.deleted, decision.resizes) == ([("job0", "cpu-2")], {"p": (2, 0)})


def test_a_warm_node_is_drained_long_before_batch_would_end_its_task():
    jobs = {"job0": Job("p", {"cpu-1": Task("running", 0, "n")}, {"n": Node("running")}, (1, 0))}
    states = [decide(cluster(), {"cpu-1": name("MIXED")}, jobs, days * 86400).updates for days in (100, 130)]
    assert states == [[], [("cpu-1", "power_down_asap", "batchyard: drained")]]


def test_at_most_a_hundred_nodes_go_in_one_call():
    job = Job("p", {}, {f"n{number}": Node("idle") for number in range(150)}, (150, 0))
    assert len(decide(cluster(), {}, {"job0": job}, 0).removals["p"]) == 100


@pytest.mark.parametrize(
    ("new", "altered"), [(cluster("job1", 9), []), (cluster(size=2), ["cpu-3"]), (cluster(hardware="more"), NAMES)]
)
def test_a_change_clears_only_the_names_that_it_removes_or_alters(new, altered):
    assert altered_names(cluster(), new) == altered


def test_a_reason_cannot_pose_as_a_field():
    text = (
        "NodeName=cpu-1 Arch=x86_64\n   NodeAddr=10.0.0.5 NodeHostName=x\n   State=MIXED+CLOUD+DRAIN ThreadsPerCore=1\n"
        "   Reason=State=IDLE NodeName=a [root@1700000000]\n\n"
        "NodeName=cpu-2\n   NodeAddr=cpu-2 \n   State=DOWN* Weight=1\n"
    )
    assert parse_names(text) == {
        "cpu-1": name("MIXED CLOUD DRAIN", "State=IDLE NodeName=a", 1700000000, "10.0.0.5"),
        "cpu-2": name("DOWN"),
    }


def test_a_failed_start_task_takes_one_name_down_with_its_cause_and_buys_no_other_node():
    nodes = {"bad": Node("starttaskfailed", failure="FailureExitCode"), "good": Node("starting")}
    job = Job("p", {key: Task("active", 0) for key in NAMES[:2]}, nodes, (2, 0))
    decision = decide(cluster(), dict.fromkeys(NAMES[:2], name("ALLOCATED POWERING_UP")), {"job0": job}, 10)
    assert decision.updates[0] == ("cpu-2", "down", "batchyard: its node is starttaskfailed: FailureExitCode")
    assert (decision.deleted, decision.removals, decision.resizes) == ([("job0", "cpu-2")], {"p": ["bad"]}, {})
