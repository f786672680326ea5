"""The scheduler starts a job's queued tasks on the free slots of its pool."""

import itertools
from collections import deque
from collections.abc import Iterable

from batchyard.sandbox.batch.jobs.job import Job
from batchyard.sandbox.batch.jobs.task import Task
from batchyard.sandbox.batch.nodes.node import Node
from batchyard.sandbox.batch.pools.pool import Pool


def start_queued_tasks(job: Job, pool: Pool) -> None:
    """Starts tasks in the order of the queue. One that fits nowhere keeps its place, and later ones may pass it."""
    # A pool that packs fills one node before the next. A pool that spreads gives its nodes a task each in turn.
    packs = pool.settings.scheduling_policy.get("nodeFillType") == "Pack"
    open_nodes = [node for node in pool.nodes.values() if node.free_slots and not job.preparations.has_failed_on(node)]
    candidates = deque(sorted(open_nodes, key=lambda node: node.free_slots, reverse=not packs))
    unplaced = []
    while candidates and job.queue:
        task = job.queue.popleft()
        # A task that is terminated or deleted while it is queued is not taken out of the queue, so it is dropped here.
        if task.state != "active":
            continue
        nodes = _nodes_for(task, pool, candidates)
        if nodes is None:
            unplaced.append(task)
            continue
        task.start(nodes)
        for node in nodes:
            candidates.remove(node)
            if not node.free_slots:
                continue
            if packs:
                candidates.appendleft(node)
            else:
                candidates.append(node)
    job.queue.extendleft(reversed(unplaced))


def _nodes_for(task: Task, pool: Pool, candidates: deque[Node]) -> list[Node] | None:
    """Returns as many nodes as the task needs, from the first candidates with room. With too few, it returns None."""
    # Batch accepts a multi-instance task for any pool, but leaves it queued on one that does not suit it.
    if task.is_multi_instance and (pool.settings.slots_per_node > 1 or not pool.settings.is_inter_node):
        return None
    with_room = (node for node in _in_order_for(task, candidates) if node.free_slots >= task.slots)
    nodes = list(itertools.islice(with_room, task.nodes_needed))
    if len(nodes) < task.nodes_needed:
        return None
    return nodes


def _in_order_for(task: Task, candidates: deque[Node]) -> Iterable[Node]:
    """Returns the candidates, with the node for which a task has an affinity first.

    An affinity is only a wish. The task does not wait for a node that is busy or gone.
    """
    if task.affinity_id is None:
        return candidates
    return sorted(candidates, key=lambda node: node.affinity_id != task.affinity_id)
