"""Finds nodes that bill and never get ready, as under a start task that hangs. Batch does not call those failed."""

from collections.abc import Iterator

from batchyard.client.health.deployed import readiness_timeout
from batchyard.client.health.problem import Problem
from batchyard.client.health.survey import NODES_READ, Survey, SurveyedPool, changed_at
from batchyard.spec.times import format_duration

_STATES_IN_WORDS = {
    "creating": "starting",
    "starting": "starting",
    "waitingforstarttask": "running their start task",
    "rebooting": "rebooting",
    "reimaging": "reimaging",
    "unknown": "out of Batch's reach",
}
"""A node can be stuck in these states. Each has the words that complete "The nodes have been …"."""


def stuck_nodes(survey: Survey, pool: SurveyedPool) -> Iterator[Problem]:
    states = tuple(_STATES_IN_WORDS)
    if not pool.state.count(*states):
        return
    # By default, a node is stuck once it has taken longer than a deploy would wait for its pool.
    threshold = survey.settings.threshold("stuck-nodes", pool.name, readiness_timeout(pool.description))
    listed = survey.nodes(pool, "id,state,stateTransitionTime", states)
    stuck = [node for node in listed if node.get("stateTransitionTime") and survey.now - changed_at(node) >= threshold]
    if not stuck:
        return
    activities = {_STATES_IN_WORDS[node["state"].lower()] for node in stuck}
    # The survey lists no more than `NODES_READ` nodes, so a full list may leave out further stuck ones.
    at_least = "At least " if len(listed) == NODES_READ else ""
    # Batch's counts by state can lag behind its list of nodes.
    total = max(pool.state.nodes.total(), len(listed))
    message = (
        f"{at_least}{len(stuck):,} of {total:,} node(s) have been {' or '.join(sorted(activities))} "
        f"for over {format_duration(threshold)}."
    )
    yield pool.problem("stuck-nodes", message)
