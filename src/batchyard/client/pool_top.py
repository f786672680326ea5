"""Sums up the samples of a pool's nodes, and says where the pool is paid for and not used."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from statistics import fmean
from typing import Any

from batchyard.client.node_metrics import NodeLoad, PoolLoad

_SHORTEST_HISTORY = timedelta(minutes=10)
"""A node with less history may only be waiting for its first task, or for that task's input."""
_IDLE_PERCENT = 5
"""A CPU or GPU whose busy level is under this counts as idle."""
_IDLE_SHARE_OF_NODES = 0.25
"""A pool is called too large once this share of its judged nodes is idle."""
# Work that stays under both of these would also fit on a node of half the size.
_LOW_CPU_PERCENT = 40
_LOW_MEMORY_PERCENT = 40
_BUSY_QUANTILE = 0.95

View = dict[str, Any]


def top_view(load: PoolLoad) -> View:
    return {
        "poolId": load.pool_id,
        "nodeCount": load.nodes,
        "nodesUp": load.nodes_up,
        "partial": load.is_partial,
        "nodes": [_node_view(each) for each in load.loads],
        "advice": [{"kind": kind, "message": message} for kind, message in _advice(load)],
        "notes": list(_notes(load)),
    }


def _node_view(load: NodeLoad) -> View:
    """Describes a node. If its samples are not fresh it gets no figures, since old ones would be taken as current."""
    samples = load.samples if load.freshness == "fresh" else ()
    latest = samples[-1] if samples else None
    return {
        "index": load.node.view["index"],
        "id": load.node.id,
        "state": load.node.state,
        "runningTasks": load.node.view["runningTasks"],
        "samples": load.freshness,
        "sampledAt": f"{load.samples[-1].taken_at:%Y-%m-%dT%H:%M:%SZ}" if load.samples else None,
        "cpu": latest.cpu if latest else None,
        "meanCpu": _mean(sample.cpu for sample in samples),
        "memory": latest.memory if latest else None,
        "disk": latest.disk if latest else None,
        "gpu": list(latest.gpu) if latest else [],
        "gpuMemory": list(latest.gpu_memory) if latest else [],
    }


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _mean(values: Iterable[float | None]) -> float | None:
    known = _known(values)
    return round(fmean(known), 1) if known else None


def _busy_level(values: Iterable[float | None]) -> float | None:
    """Returns the level that all but a few samples stay within. A mean would hide work that comes in bursts."""
    known = sorted(_known(values))
    if not known:
        return None
    position = int(_BUSY_QUANTILE * (len(known) - 1))
    return known[position]


def _is_below(level: float | None, limit: float) -> bool:
    return level is not None and level < limit


def _gpu_levels(load: NodeLoad) -> list[float | None]:
    """Returns the busy level of each GPU, or None for one that does not report its load."""
    gpu_count = max(len(sample.gpu) for sample in load.samples)
    if load.has_gpus and not gpu_count:
        # The samples do not even say how many GPUs there are, so one unknown level stands for them all.
        return [None]
    # A sample that lacks some GPUs is left out, since it does not say which of them its figures belong to.
    complete = [sample.gpu for sample in load.samples if len(sample.gpu) == gpu_count]
    return [_busy_level(of_one_gpu) for of_one_gpu in zip(*complete, strict=True)]


def _cpu_level(load: NodeLoad) -> float | None:
    return _busy_level(sample.cpu for sample in load.samples)


def _has_no_gpu_work(load: NodeLoad) -> bool:
    """Tells whether every GPU is known to be idle. That is so on a node without GPUs too."""
    return all(_is_below(level, _IDLE_PERCENT) for level in _gpu_levels(load))


def _is_idle(load: NodeLoad) -> bool:
    has_no_task = not load.node.view["runningTasks"]
    return has_no_task and _is_below(_cpu_level(load), _IDLE_PERCENT) and _has_no_gpu_work(load)


def _is_underused(load: NodeLoad) -> bool:
    peak_memory = max(_known(sample.memory for sample in load.samples), default=None)
    has_room = _is_below(_cpu_level(load), _LOW_CPU_PERCENT) and _is_below(peak_memory, _LOW_MEMORY_PERCENT)
    return has_room and _has_no_gpu_work(load)


def _nodes_to_judge(load: PoolLoad) -> list[NodeLoad]:
    """Returns the nodes that have enough history, or none if they are too few to speak for the pool."""
    fresh = [each for each in load.loads if each.freshness == "fresh"]
    settled = [each for each in fresh if each.samples[-1].taken_at - each.samples[0].taken_at >= _SHORTEST_HISTORY]
    if len(settled) < len(load.loads) / 2:
        return []
    return settled


def _advice(load: PoolLoad) -> Iterator[tuple[str, str]]:
    """Yields the kind and the text of each piece of advice."""
    judged = _nodes_to_judge(load)
    idle = [each for each in judged if _is_idle(each)]
    if idle and len(idle) >= _IDLE_SHARE_OF_NODES * len(judged):
        yield (
            "idleNodes",
            f"The pool is too large for its work: {len(idle)} of {len(judged)} measured node(s) have been idle. "
            "Give it fewer `nodes`, or use `autoscale` with a lower `minNodes`.",
        )
    working = [each for each in judged if not _is_idle(each)]
    if working and all(map(_is_underused, working)):
        yield (
            "underusedNodes",
            f"The nodes are too large for their work: those that work have stayed under {_LOW_CPU_PERCENT}% of their "
            f"CPU and {_LOW_MEMORY_PERCENT}% of their memory. Unless the tasks wait for disks or the network, raise "
            "`taskSlots` or choose a smaller `vmSize`.",
        )
    yield from _gpu_advice(judged)


def _gpu_advice(judged: Sequence[NodeLoad]) -> Iterator[tuple[str, str]]:
    levels = _known(level for each in judged for level in _gpu_levels(each))
    idle = [level for level in levels if level < _IDLE_PERCENT]
    if idle:
        yield (
            "idleGpus",
            f"{len(idle)} of {len(levels)} measured GPU(s) have been idle. Check that the tasks use every GPU of "
            "their node, or use fewer nodes or a size with fewer GPUs.",
        )


def _notes(load: PoolLoad) -> Iterator[str]:
    """Yields a sentence for each thing that the figures leave out."""
    if load.is_partial:
        yield f"This is a sample: {len(load.loads)} of the {load.nodes_up:,} nodes that are up were read."
    if load.nodes_up < load.nodes:
        yield f"{load.nodes - load.nodes_up:,} node(s) are starting, leaving or have failed, and were not read."
    if not load.loads:
        return
    if all(each.freshness == "missing" for each in load.loads):
        yield (
            "No node has samples. Set `nodeMetrics: true` on the pool, which rolls it and needs Linux. "
            "If that is set, the start task's stderr says why the sampler did not start."
        )
        return
    lacking = [each for each in load.loads if each.freshness != "fresh"]
    if lacking:
        yield f"{len(lacking)} node(s) have no fresh samples, and count in no advice."
    if any(None in _gpu_levels(each) for each in load.loads if each.freshness == "fresh"):
        yield "Some GPUs do not tell how busy they are, and count in no advice. That takes NVIDIA's driver, and no MIG."
    if not _nodes_to_judge(load):
        yield "There is no advice until half of the nodes have ten minutes of samples."
