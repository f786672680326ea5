"""What an alert tells its reader to do, in the command line's words."""

from batchyard.plan.monitoring.alerts import AlertRule, LogRule

# `description_of` puts the option `--stack NAME` in place of each `{stack}`, which an f-string writes as `{{stack}}`.
_CHECK = "`batchyard status --check {stack}`"
_REPAIR = "`batchyard pool repair POOL {stack}`"
_MORE_QUOTA = "ask for more under Quotas on the Batch account in the Azure portal"
_ADVICE = {
    "unusableNodes": f"Run {_CHECK} to see the pool and the cause, and then {_REPAIR}.",
    "failedStartTasks": f"Run {_CHECK} to see the cause. If it has passed, run {_REPAIR}.",
    # `--check` could show nothing here, since it accepts a lack of capacity in a pool whose formula will ask again.
    "failedResizes": f"Run `batchyard status {{stack}}` to see Azure's reason. Once that is dealt with, run {_REPAIR}.",
    "failedFormulas": f"Run {_CHECK} to see the error. Correct the formula in the config, and deploy it.",
    "failedTasks": "Run `batchyard job list {stack}` to find the job, and then `batchyard job failures JOB {stack}`.",
    "coreQuota": f"Run `batchyard status {{stack}}` to see what uses the cores. Shrink a pool, or {_MORE_QUOTA}.",
    "jobQuota": f"Run `batchyard job list {{stack}}`. End the jobs that have no more work, or {_MORE_QUOTA}.",
    # Alerts on events are blind until the daily cap on logs resets, which is the "meantime" of this advice.
    "logCap": f"Run {_CHECK} in the meantime. Raise monitoring.dailyCapGiB, and deploy it.",
}


def description_of(rule: AlertRule, project: str, stack: str) -> str:
    """Returns the text that Azure puts into the rule's emails and webhook calls."""
    sentences = [f"{project}/{stack}: {rule.problem}", _ADVICE[rule.key].format(stack=f"--stack {stack}")]
    if isinstance(rule, LogRule) and rule.names_pool:
        sentences.append("The alert's dimension Pool has the pool's id.")
    sentences.append(f"To tune this alert, see monitoring.alerts.{rule.key}.")
    return " ".join(sentences)
