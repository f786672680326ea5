"""Runs every rule of the health check."""

from collections.abc import Iterator
from datetime import UTC, datetime

from batchyard.client.health import deploys, endings, faults, repairs
from batchyard.client.health.problem import Health, Problem
from batchyard.client.health.settings import Settings, config_sections
from batchyard.client.health.stuck_nodes import stuck_nodes
from batchyard.client.health.survey import Survey, SurveyedPool
from batchyard.client.health.workload import workload_problems
from batchyard.client.jobs.listing import open_schedules, summarise_jobs, summarise_stranded_schedules
from batchyard.client.jobs.lookup import concerns_stack, is_stranded, is_stranded_outsider
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.attempts import group_attempts
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.spec.health import split_selector


def check_health(
    workspace: Workspace, settings: Settings, *, whole_account: bool = False, now: datetime | None = None
) -> Health:
    """Checks the stack once. If it cannot read something, it raises an error rather than report no problem.

    :param whole_account: Also check the pools and jobs of other stacks that share the account.
    """
    survey = Survey.read(workspace, settings, now or datetime.now(UTC), whole_account=whole_account)
    found = list(_missing_pools(survey))
    for problems in in_order(lambda pool: list(_pool_problems(survey, pool)), survey.pools):
        found += problems
    found += _stranded_work(survey, whole_account=whole_account)
    found += endings.ending_certificates(survey)
    found += endings.ending_sas_tokens(survey)
    found += endings.ending_images(survey)
    counted = [problem for problem in found if not settings.ignores(problem)]
    return Health(
        account_url=workspace.batch.url,
        pools_checked=len(survey.pools),
        problems=counted,
        ignored=[problem for problem in found if settings.ignores(problem)],
        notes=[*_notes(survey), *_notes_on_existing_pools(survey, counted)],
    )


def _pool_problems(survey: Survey, pool: SurveyedPool) -> Iterator[Problem]:
    """Yields one pool's problems, without those that a running deploy or repair explains."""
    if deploys.is_awaited_by_deploy(survey, pool) or repairs.is_being_repaired(survey, pool):
        return
    failures = [
        *faults.failed_nodes(survey, pool),
        *stuck_nodes(survey, pool),
        *faults.failed_formula(survey, pool),
        *faults.failed_resize(survey, pool),
    ]
    # No repair is at work here, so one that still owes the pool its size or formula was cut short.
    if repairs.is_owed_its_scale(pool):
        yield from failures
        yield repairs.unfinished_repair(pool)
        return
    # A roll holds queues back, and keeps nodes idle, on purpose. So only failures count while a deploy is at work.
    if deploys.is_being_deployed(survey, pool):
        yield from failures
        return
    # A pool that is not in service is not worth repairing, so its failures become one problem about the deploy.
    if failures and deploys.is_extra(survey, pool):
        yield deploys.failed_deploy(pool, failures[0])
        return
    yield from failures
    leftovers = list(deploys.left_by_a_deploy(survey, pool))
    yield from leftovers
    for problem in workload_problems(survey, pool):
        # The nodes of a pool that a deploy has left are idle for that reason, and have the same fix.
        if leftovers and problem.rule in ("idle-nodes", "idle-pool"):
            continue
        yield problem


def _missing_pools(survey: Survey) -> Iterator[Problem]:
    """Yields a problem for each pool of the stack's outputs that is gone, or one if there is no pool to check."""
    workspace = survey.workspace
    # A roll by `poolId` deletes its pool before it makes it again, and a removed pool goes before the outputs change.
    if deploys.is_stack_deploying(survey):
        return
    present = {pool.id for pool in survey.pools}
    declared = workspace.outputs.pools if workspace.outputs else {}
    for name, pool in declared.items():
        # In a roll's last steps the outputs still name the old pool. If the state does not show that deploy, the only
        # signs of it are a successor that is being deployed, and an old pool that is being deleted.
        has_successor = any(other.name == name and deploys.is_being_deployed(survey, other) for other in survey.pools)
        if pool.id not in present and pool.id not in survey.deleting_ids and not has_successor:
            advice = "Declare a pool in its place." if pool.existing else "Run `pulumi up --refresh`."
            if workspace.stack is None:
                advice += " If the pool was removed on purpose, save the stack's outputs again."
            yield Problem("missing-pool", "pool", name, f"The pool {pool.id} no longer exists.", advice, pool=name)
    is_meant_to_be_empty = bool(workspace.config) and not config_sections(workspace.config).get("pools")
    if not declared and not present and not survey.deleting_ids and not is_meant_to_be_empty:
        message = "There is no pool to check."
        yield Problem("missing-pool", "account", workspace.batch.url, message, "Run `pulumi up`.")


def _stranded_work(survey: Survey, *, whole_account: bool) -> Iterator[Problem]:
    """Yields a problem for each open job or schedule whose pool is gone.

    :param whole_account: Also check the jobs of other stacks. Their schedules are left out even then.
    """
    workspace = survey.workspace
    jobs = []
    for job in survey.open_jobs:
        is_checked = whole_account or concerns_stack(workspace, job) or is_stranded_outsider(workspace, job)
        if is_checked and is_stranded(workspace, job):
            jobs.append(job)
    summaries = [
        *summarise_jobs(workspace, group_attempts(jobs)),
        *summarise_stranded_schedules(workspace, open_schedules(workspace)),
    ]
    # A running deploy may be about to make one of its pools again, under the same id.
    returning_ids = set()
    if survey.deployed and deploys.is_stack_deploying(survey):
        returning_ids = {pool_id.lower() for pool_id in survey.deployed.descriptions}
    for work in summaries:
        view = work.view
        if view["poolId"].lower() in returning_ids:
            continue
        pool = view["pool"]
        if pool == view["poolId"]:
            # Only the pool's id is known. A generated id is the pool's name, a dash and a hash.
            pool = pool.rpartition("-")[0] or pool
        yield Problem("stranded-job", view["kind"], view["id"], view["stranded"] or "", pool=pool, stranded=work)


def _notes_on_existing_pools(survey: Survey, problems: list[Problem]) -> Iterator[str]:
    troubled = {problem.pool for problem in problems}
    for pool in survey.pools:
        if pool.name in troubled and survey.workspace.is_existing_pool(pool.id):
            yield f"{pool.name} has `existing`, so no config key or deploy changes it. Fix it where it is managed."


def _notes(survey: Survey) -> Iterator[str]:
    workspace = survey.workspace
    rolling = sorted({pool.name for pool in survey.pools if deploys.is_being_deployed(survey, pool)})
    if rolling:
        yield f"A deploy seems to be at work on {', '.join(rolling)}, so what a deploy causes there does not count yet."
    elif deploys.is_stack_deploying(survey):
        yield "A deploy is running or has only just ended, so a pool that is missing does not count yet."
    repaired = [pool.shown_name for pool in survey.pools if repairs.is_being_repaired(survey, pool)]
    if repaired:
        yield f"A repair seems to be at work on {', '.join(repaired)}, so nothing counts there yet."
    if workspace.stack and not workspace.config:
        yield "The stack's config cannot be read here, so checks.ignore and checks.thresholds do not apply."
    names = {name.lower() for pool in survey.pools for name in (pool.name, pool.shown_name)}
    # A selector is a `RULE/POOL` that the user has asked to ignore, or has given a threshold.
    for selector in survey.settings.pool_selectors:
        _, pool_name = split_selector(selector)
        if pool_name not in names:
            yield f"{selector} has no effect, since there is no such pool."
    yield from endings.unknown_endings(workspace)
