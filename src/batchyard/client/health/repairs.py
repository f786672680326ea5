"""Tells which of a pool's problems a repair would put right, and finds what a killed repair has left."""

from batchyard.client.health.problem import Problem, Remedy
from batchyard.client.health.survey import Survey, SurveyedPool
from batchyard.dataplane.pools.repair_note import RepairNote
from batchyard.dataplane.pools.repair_steps import MOST_ATTEMPTS
from batchyard.dataplane.pools.scale import Scale
from batchyard.dataplane.pools.shortage import lacks_its_size


def is_owed_its_scale(pool: SurveyedPool) -> bool:
    """Tells whether a repair has changed the pool's size or stopped its formula, and has not put it back yet."""
    return RepairNote.of(pool.state).is_due(Scale.shown_by(pool.body))


def is_being_repaired(survey: Survey, pool: SurveyedPool) -> bool:
    """Tells whether a repair has shrunk the pool or stopped its formula, and may still be at work."""
    return is_owed_its_scale(pool) and RepairNote.of(pool.state).is_held(survey.now)


def unfinished_repair(pool: SurveyedPool) -> Problem:
    """Returns the problem of a pool that is still owed its scale, although no repair is at work on it any more."""
    owed = RepairNote.of(pool.state).owed
    lost = "size" if owed and owed.target else "formula"
    return pool.problem("unfinished-repair", f"A repair has ended without giving it back its {lost}.", remedy="repair")


def remedy_for_nodes(pool: SurveyedPool) -> Remedy | None:
    """Returns how a repair would help a pool with failed nodes, or None if it would not."""
    # Slurm's controller replaces failed nodes. If it does not, `faults.failed_nodes` advises a deploy.
    if pool.is_slurm_pool:
        return None
    if RepairNote.of(pool.state).attempts >= MOST_ATTEMPTS:
        return "repair-again"
    return "repair"


def remedy_for_resize(survey: Survey, pool: SurveyedPool) -> Remedy | None:
    """Returns how a repair would help a pool whose resize has failed, or None if it would not."""
    has_nodes = pool.state.size > 0
    # Azure changes the VM size only of a pool without nodes.
    if could_get_other_size(survey, pool) and not has_nodes:
        return "other-size"
    # Slurm and a formula ask again by themselves. To ask in their place, a repair would have to stop them. It never
    # stops Slurm, and for this it stops a formula only while the pool has no nodes.
    if pool.is_slurm_pool or (pool.state.autoscale and has_nodes):
        return None
    return "resize"


def could_get_other_size(survey: Survey, pool: SurveyedPool) -> bool:
    """Tells whether the pool has `fallbackSizes`, and lacks nodes for a reason that another size may not have."""
    outputs = survey.workspace.outputs
    declared = outputs.pools.get(pool.name) if outputs else None
    if declared is None or declared.id != pool.id or declared.fallback is None:
        return False
    # Batch shows no error while it tries again, as it does at each run of a formula.
    is_allocating = not pool.state.steady and pool.state.size < sum(pool.state.target)
    return is_allocating or lacks_its_size(pool.state)
