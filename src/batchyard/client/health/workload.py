"""Finds work that waits for nodes which are not coming, and nodes that wait for work."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from batchyard.client.health.deployed import readiness_timeout
from batchyard.client.health.intent import is_outside_working_hours, nodes_kept_on_purpose
from batchyard.client.health.problem import Problem, time_since
from batchyard.client.health.queued_work import Queue, has_finished_a_task, read_queues
from batchyard.client.health.repairs import could_get_other_size
from batchyard.client.health.survey import NODES_READ, Survey, SurveyedPool
from batchyard.dataplane.pools.verdict import summary
from batchyard.spec.times import format_duration

_IDLE_THRESHOLD = timedelta(hours=3)
_SPOT_PATIENCE = timedelta(hours=2)
"""Azure brings evicted nodes back when it can, and gives no time for that. So the queue of a pool with Spot nodes may
by default wait at least this long before it counts as stuck."""
_WITHOUT_TASKS = ("idle", "offline")
"""A node in one of these states has started and runs no task. An offline one has had its scheduling switched off."""


def workload_problems(survey: Survey, pool: SurveyedPool) -> Iterator[Problem]:
    """Compares a pool's nodes with its queue. The queue of a pool whose nodes are all at work is not read."""
    state = pool.state
    # Slurm has a queue of its own, and its controller keeps nodes as the cluster's config says.
    if pool.is_slurm_pool or (state.count("running") and not state.count(*_WITHOUT_TASKS)):
        return
    queues = read_queues(survey.workspace.batch, pool)
    yield from _wide_tasks(pool, queues)
    if any(queue.ready_since for queue in queues):
        yield from _stuck_queue(survey, pool, queues)
    else:
        yield from _idle_nodes(survey, pool)


def _wide_tasks(pool: SurveyedPool, queues: Sequence[Queue]) -> Iterator[Problem]:
    for queue in queues:
        if queue.widest:
            slots = queue.widest["requiredSlots"]
            message = (
                f"Its task {queue.widest['id']} takes {slots} slots and will never start, "
                f"since a node of {pool.shown_name} has {pool.task_slots}."
            )
            advice = f"Give the pool {slots} slots or more."
            yield Problem("task-too-wide", "job", queue.job_id, message, advice, pool=pool.name)


def _stuck_queue(survey: Survey, pool: SurveyedPool, queues: Sequence[Queue]) -> Iterator[Problem]:
    state = pool.state
    # A node that is leaving may still be running its last task.
    if state.count("running", "leavingpool"):
        return
    waiting = sorted((queue.ready_since, queue.job_id) for queue in queues if queue.ready_since)
    since, job_id = waiting[0]
    patience = survey.settings.threshold("stuck-queue", pool.name, _time_to_get_a_node(pool))
    # With no patience, as when no node is coming, the queue is stuck however lately it moved.
    if patience and _has_progressed(survey, pool, queues, since, after=survey.now - patience):
        return
    if is_outside_working_hours(pool, survey.now, patience):
        return

    jobs = job_id if len(waiting) == 1 else f"{job_id} and {len(waiting) - 1:,} more job(s)"
    message = f"Tasks of {jobs} have waited for {time_since(since, survey.now)}, and none runs ({summary(state)})."
    if sum(state.target) and not state.size and could_get_other_size(survey, pool):
        yield pool.problem("stuck-queue", message, "Azure does not allocate its nodes.", remedy="other-size")
    else:
        yield pool.problem("stuck-queue", message, _why_stuck(pool))


def _time_to_get_a_node(pool: SurveyedPool) -> timedelta:
    """Returns how long queued tasks may have to wait for a node. It is zero if no node is coming."""
    state = pool.state
    if state.steady and not state.autoscale and not sum(state.target) and not state.size:
        return timedelta(0)
    time = pool.interval + readiness_timeout(pool.description)
    if state.target.spot:
        return max(time, _SPOT_PATIENCE)
    return time


def _has_progressed(
    survey: Survey, pool: SurveyedPool, queues: Sequence[Queue], waiting_since: datetime, after: datetime
) -> bool:
    """Tells whether the wait began, or anything happened on the pool, later than `after`.

    The age of the queued tasks is not enough, since a long queue has old tasks even while it moves.
    """
    times = [waiting_since, pool.state.created, *(queue.last_requeue for queue in queues if queue.last_requeue)]
    # A resize is progress only without a formula, since one that cannot get nodes starts a resize at every run.
    if not pool.state.autoscale:
        times.append(pool.resized_at)
    if max(times) > after:
        return True
    if pool.state.size and any(time > after for time in _node_times(survey, pool)):
        return True
    return has_finished_a_task(survey.workspace.batch, pool, after)


def _why_stuck(pool: SurveyedPool) -> str:
    state = pool.state
    if state.count("idle"):
        return "Nodes are idle, so the tasks may need more nodes than that, or their job's preparation may fail."
    if state.count("offline"):
        return "Switch scheduling on again for the nodes that are offline."
    if state.count("preempted") or (state.target.spot and not state.size):
        return "Azure has no Spot nodes of this size. Give the pool some dedicated nodes, or another size."
    if state.size:
        return "Find out why its nodes do not get ready."
    if sum(state.target):
        return "Azure does not allocate its nodes. Try another size, or give the pool `fallbackSizes`."
    if state.autoscale:
        return "Its formula asks for no node. Correct the pool's `autoscale`."
    return "Its size is zero. Give it `nodes` or `autoscale`, or run `pulumi up --refresh` if it has them."


def _idle_nodes(survey: Survey, pool: SurveyedPool) -> Iterator[Problem]:
    """Yields `idle-nodes` for idle nodes beyond the declared size, or else `idle-pool` for those within it."""
    state = pool.state
    # The other nodes of an MPI task may show as idle.
    if not state.count(*_WITHOUT_TASKS) or (state.inter_node and state.count("running")):
        return
    times = _node_times(survey, pool, _WITHOUT_TASKS)

    def count_idle_for(threshold: timedelta) -> int:
        count = len([time for time in times if survey.now - time >= threshold])
        if count == NODES_READ:
            # The whole page has been idle for that long, so the idle nodes that were not read are counted too.
            return max(count, state.count(*_WITHOUT_TASKS))
        return count

    kept = nodes_kept_on_purpose(pool, survey.now)
    threshold = survey.settings.threshold("idle-nodes", pool.name, _IDLE_THRESHOLD)
    staying = state.size - state.count("preempted", "leavingpool")
    surplus = min(count_idle_for(threshold), staying - kept)
    if surplus > 0:
        message = f"{surplus:,} node(s) beyond the {kept:,} that it is declared to keep {_have_been_idle(threshold)}."
        if state.autoscale:
            advice = "Correct the pool's `autoscale`, which does not give them back."
        else:
            advice = "Run `pulumi up --refresh`, which sets its declared size."
        yield pool.problem("idle-nodes", message, advice)
        return

    # A formula keeps idle nodes only if it was told to, whereas a fixed size is easily forgotten. So a pool with a
    # formula is reported only if someone has set a threshold for this rule.
    if state.autoscale and survey.settings.chosen_threshold("idle-pool", pool.name) is None:
        return
    threshold = survey.settings.threshold("idle-pool", pool.name, _IDLE_THRESHOLD)
    idle = count_idle_for(threshold)
    if idle:
        # The nodes were listed after the pool's size was read, so there may be more of them.
        message = f"{idle:,} of {max(state.size, idle):,} node(s) {_have_been_idle(threshold)}."
        advice = "Lower its `minNodes`." if state.autoscale else "Give it fewer `nodes`, or `autoscale`."
        yield pool.problem("idle-pool", message, advice)


def _have_been_idle(threshold: timedelta) -> str:
    return f"have been idle for over {format_duration(threshold)}, with nothing queued that can run"


def _node_times(survey: Survey, pool: SurveyedPool, states: Sequence[str] = ()) -> list[datetime]:
    """Returns when each of one page of nodes entered its state."""
    nodes = survey.nodes(pool, "id,stateTransitionTime", states)
    return [datetime.fromisoformat(node["stateTransitionTime"]) for node in nodes if node.get("stateTransitionTime")]
