"""Finds a pool's failed nodes, and a formula or resize that fails."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from batchyard.client.health.deployed import readiness_timeout
from batchyard.client.health.problem import Problem
from batchyard.client.health.repairs import could_get_other_size, remedy_for_nodes, remedy_for_resize
from batchyard.client.health.survey import NODES_READ, Survey, SurveyedPool
from batchyard.dataplane.pools.node_faults import advice_for
from batchyard.dataplane.pools.pool_state import FAULT_FIELDS, FAULTY, FaultyNode
from batchyard.dataplane.pools.verdict import remedy

_STATES_IN_WORDS = {"unusable": "are unusable", "starttaskfailed": "failed their start task"}
_DISK_ADVICE = "Lower the jobs' `retention`, or give the pool a larger disk, so that it does not fill again."
_IMAGES_ADVICE = "If its tasks bring images, also set `containers.prune`."
_LONGEST_CAUSE = 200
_TIME_FOR_SAMPLES = timedelta(hours=1)


def failed_nodes(survey: Survey, pool: SurveyedPool) -> Iterator[Problem]:
    """Finds the nodes whose failure will not pass by itself. They make one problem, with the commonest cause."""
    counted = pool.state.count(*FAULTY)
    if not counted:
        return
    # Slurm's controller replaces a failed node by itself, so only one that stays needs a person.
    default = readiness_timeout(pool.description) if pool.is_slurm_pool else timedelta(0)
    threshold = survey.settings.threshold("failed-nodes", pool.name, default)
    listed = [FaultyNode.read(node) for node in survey.nodes(pool, FAULT_FIELDS, FAULTY)]
    failed = [node for node in listed if not node.may_pass(survey.now) and _has_lasted(node, threshold, survey.now)]
    if not failed:
        return

    causes = Counter((node.state, node.code) for node in failed)
    commonest, count = causes.most_common(1)[0]
    example = next(node for node in failed if (node.state, node.code) == commonest)
    # The survey lists no more than `NODES_READ` nodes, while Batch's count has them all.
    at_least = "At least " if len(listed) == NODES_READ and counted > NODES_READ else ""
    # The counts and the list come from separate requests, so the list may have more nodes.
    total = max(pool.state.nodes.total(), len(listed))
    message = f"{at_least}{count:,} of {total:,} node(s) {_STATES_IN_WORDS[example.state]} ({_cause(example)})"
    if len(failed) > count:
        message += f", and {len(failed) - count:,} more failed in other ways"
    advice = _disk_advice(pool) if example.code == "DiskFull" else advice_for(example.description, example.exit_code)
    if pool.is_slurm_pool:
        advice = f"{advice} Slurm has not replaced them, so run `pulumi up`, which repairs them."
    yield pool.problem("failed-nodes", f"{message}.", advice, remedy=remedy_for_nodes(pool))


def _disk_advice(pool: SurveyedPool) -> str:
    machine = pool.body.get("virtualMachineConfiguration") or {}
    can_prune = machine.get("containerConfiguration") and "windows" not in machine.get("nodeAgentSKUId", "")
    prunes_already = pool.description and "containers.prune" in pool.description.fields
    if can_prune and not prunes_already:
        return f"{_DISK_ADVICE} {_IMAGES_ADVICE}"
    return _DISK_ADVICE


def _has_lasted(node: FaultyNode, threshold: timedelta, now: datetime) -> bool:
    # Without a threshold the clocks are not compared, since this machine's may be behind Azure's.
    if not threshold or not node.since:
        return True
    return now - datetime.fromisoformat(node.since) >= threshold


def _cause(node: FaultyNode) -> str:
    if node.state == "starttaskfailed" and node.exit_code:
        return f"exit code {node.exit_code}"
    cause = node.description.rstrip(".") or "Batch gives no cause"
    if len(cause) > _LONGEST_CAUSE:
        return f"{cause[:_LONGEST_CAUSE]}…"
    return cause


def failed_formula(survey: Survey, pool: SurveyedPool) -> Iterator[Problem]:
    """Finds a formula whose last run failed. A new pool is given time to collect the samples that it lacks."""
    state = pool.state
    if not state.formula_error:
        return
    threshold = survey.settings.threshold("failed-formula", pool.name, _TIME_FOR_SAMPLES)
    if state.formula_lacks_samples and survey.now - state.created < threshold:
        return
    cause = state.formula_error.rstrip(".")
    yield pool.problem("failed-formula", f"Its formula fails, so it keeps its size ({cause}).")


def failed_resize(survey: Survey, pool: SurveyedPool) -> Iterator[Problem]:
    """Finds a pool that lacks nodes which nothing will bring.

    Batch goes on showing a resize error until the next resize, so an error counts only while nodes are lacking.
    """
    state = pool.state
    lacks_dedicated = pool.body.get("currentDedicatedNodes", 0) < state.target.dedicated
    lacks_spot = pool.body.get("currentLowPriorityNodes", 0) < state.target.spot
    if not state.steady or not state.resize_errors or not (lacks_dedicated or lacks_spot):
        return
    # `remedy` has advice only for the errors that need a person. A shortage or a timeout may pass by itself.
    lasting = [error for error in state.resize_errors if remedy(error.code)]
    # A formula and Slurm's controller ask again, and Azure goes on looking for Spot nodes.
    is_asked_again = state.autoscale or pool.is_slurm_pool or not lacks_dedicated
    if is_asked_again and not lasting:
        return
    threshold = survey.settings.threshold("failed-resize", pool.name, timedelta(0))
    if threshold and survey.now - pool.resized_at < threshold:
        return
    error = (lasting or state.resize_errors)[0]
    cause = error.description.rstrip(".")
    message = f"It has {state.size:,} of {sum(state.target):,} node(s), since its resize failed ({cause})."
    advice = remedy(error.code) or ""
    # Azure changes the size only of an empty pool, so a pool that has nodes must first be free of work.
    if could_get_other_size(survey, pool) and state.size:
        advice += " When it has no work, `pulumi up` moves it to another of its sizes."
    yield pool.problem("failed-resize", message, advice, remedy=remedy_for_resize(survey, pool))
