"""The config of who is told when something goes wrong between deploys, and of what counts as wrong."""

from datetime import timedelta
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from batchyard.spec.base import Invalid, Model
from batchyard.spec.resource_ids import ActionGroupId, WorkspaceId
from batchyard.spec.secret_refs import SecretRef
from batchyard.spec.times import Duration, between, format_duration
from batchyard.spec.values import Integer, Many, Text, matching

_METRIC_WINDOWS = tuple(timedelta(hours=hours) for hours in (0.25, 0.5, 1, 6, 12, 24))
"""These are the periods over which Azure can judge a metric. Those of 1 and 5 minutes are left out, because Batch's
metrics are incomplete for the last three minutes."""
_SWITCH_WORDS = ("true", "false", "yes", "no", "on", "off")


def _metric_window(value: timedelta) -> timedelta:
    if value not in _METRIC_WINDOWS:
        choices = ", ".join(map(format_duration, _METRIC_WINDOWS))
        raise Invalid("Azure judges a metric only over certain periods.", f"Use one of: {choices}.")
    return value


def _is_switch(value: Any) -> bool:
    return isinstance(value, bool | str) and str(value).lower() in _SWITCH_WORDS


def _expand_switch(value: Any) -> Any:
    return {"enabled": value} if _is_switch(value) else value


def _switch(model: type[Model]) -> BeforeValidator:
    """Accepts `false` or `true` in place of a map with only `enabled`."""
    return BeforeValidator(_expand_switch, json_schema_input_type=bool | model)


Email = Annotated[
    Text,
    AfterValidator(str.strip),
    matching(
        r"(?=.{1,64}$)[A-Za-z0-9!#$%&'*+/=?^_`{|}~.-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+",
        "one email address of up to 64 ASCII characters, such as oncall@example.org",
    ),
]
MetricWindow = Annotated[Duration, AfterValidator(_metric_window)]
LogWindow = Annotated[Duration, between("5m", "12h")]
Severity = Annotated[Integer, Field(ge=0, le=4)]
Percent = Annotated[Integer, Field(ge=1, le=100)]
AtLeastOne = Annotated[Integer, Field(ge=1)]


class NotifySpec(Model):
    emails: Annotated[Many[Email], Field(max_length=1000)] = ()
    """Azure sends an email to each of these addresses, once it has been [verified](monitoring.md#who-is-told)."""
    webhook: SecretRef | None = None
    """Azure posts JSON to the HTTPS URL in this secret. Alerts come in Azure's common alert schema."""
    action_group: ActionGroupId | None = None
    """Azure tells the existing action group with this resource id."""

    @model_validator(mode="after")
    def _tells_somebody(self) -> Self:
        if not (self.needs_own_group or self.action_group):
            raise Invalid("This tells nobody.", "Add `emails`, `webhook` or `actionGroup`.", rule="missing-key")
        return self

    @property
    def needs_own_group(self) -> bool:
        return bool(self.emails or self.webhook)


class AlertSpec(Model):
    """The keys that all alerts have."""

    enabled: bool = True
    """If this is false, the alert is not made. `false` in place of the whole map is short for that."""
    severity: Severity = 2
    """The alert has this severity, from 0 (critical) to 4 (verbose)."""


class NodesAlertSpec(AlertSpec):
    nodes: AtLeastOne = 1
    """The alert fires when at least this many nodes are in that state."""
    after: MetricWindow = timedelta(minutes=15)
    """They must have been so for this long, which is 15m, 30m, 1h, 6h, 12h or 24h."""


class ScalingAlertSpec(AlertSpec):
    after: LogWindow = timedelta(minutes=30)
    """The alert fires when no success has followed a failure for this long, which is from 5m to 12h."""


class TasksAlertSpec(AlertSpec):
    percent: Percent = 20
    """The alert fires when at least this percentage of the tasks that ended on a pool have failed."""
    tasks: AtLeastOne = 5
    """At least this many must have failed, too."""
    within: LogWindow = timedelta(hours=1)
    """The tasks that ended in this period count. It is from 5m to 12h."""


class QuotaAlertSpec(AlertSpec):
    severity: Severity = 3
    """The alert has this severity, from 0 (critical) to 4 (verbose)."""
    percent: Percent = 80
    """The alert fires at this percentage of the quota that the account had at the last deploy."""


class CoresAlertSpec(QuotaAlertSpec):
    after: MetricWindow = timedelta(hours=6)
    """The cores must have been in use for this long, which is 15m, 30m, 1h, 6h, 12h or 24h. A roll holds two pools for
    a while, so keep it longer than your rolls take."""


class AlertsSpec(Model):
    enabled: bool = True
    """If this is false, no alert is made. `alerts: false` is short for that."""
    unusable_nodes: Annotated[NodesAlertSpec, _switch(NodesAlertSpec)] = NodesAlertSpec()
    """This alert fires when nodes stay unusable."""
    failed_start_tasks: Annotated[NodesAlertSpec, _switch(NodesAlertSpec)] = NodesAlertSpec()
    """This alert fires when the start task has failed on nodes, and has not succeeded since."""
    failed_resizes: Annotated[ScalingAlertSpec, _switch(ScalingAlertSpec)] = ScalingAlertSpec()
    """This alert fires when a pool cannot get its nodes. A shortage of Spot capacity does not count."""
    failed_formulas: Annotated[ScalingAlertSpec, _switch(ScalingAlertSpec)] = ScalingAlertSpec()
    """This alert fires when a pool's autoscale formula goes on failing."""
    failed_tasks: Annotated[TasksAlertSpec, _switch(TasksAlertSpec)] = TasksAlertSpec()
    """This alert fires when a high share of a pool's tasks fail."""
    core_quota: Annotated[CoresAlertSpec, _switch(CoresAlertSpec)] = CoresAlertSpec()
    """This alert fires when the account's dedicated cores, or its Spot cores, stay near their quota."""
    job_quota: Annotated[QuotaAlertSpec, _switch(QuotaAlertSpec)] = QuotaAlertSpec()
    """This alert fires when the jobs that were left open in the last two days come near the quota. Azure has no signal
    for the number of active jobs."""
    log_cap: Annotated[AlertSpec, _switch(AlertSpec)] = AlertSpec()
    """This alert fires when the stack's own workspace reaches `dailyCapGiB`, and so takes no more events that day."""


class MonitoringSpec(Model):
    # An empty `notify:` is read as `{}`, so that its error is "This tells nobody".
    on_when_empty: ClassVar[tuple[str, ...]] = ("notify",)

    notify: NotifySpec
    """The alerts and the budget tell everyone who is listed here."""
    alerts: Annotated[AlertsSpec, _switch(AlertsSpec)] = AlertsSpec()
    """These settings tune the [alerts](monitoring.md#the-alerts), or switch them off."""
    workbook: bool = True
    """The Azure portal gets a workbook that shows the nodes, tasks, failures and resize times."""
    workspace_id: WorkspaceId | None = None
    """The account's events go to the Log Analytics workspace with this resource id. By default they go to that of
    `account.diagnostics`, or else to one that the stack makes."""
    daily_cap_gib: Annotated[float, Field(ge=0.1, allow_inf_nan=False)] = 1
    """The workspace that the stack makes takes about this much data a day, and drops the rest."""
    send_logs: bool = True
    """Set this to false if an existing account already sends its `ServiceLog` and its metrics to a workspace. The stack
    then makes neither a workspace nor a diagnostic setting."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.send_logs:
            self.forbid(["workspace_id", "daily_cap_gib"], "without sendLogs")
        if self.workspace_id:
            self.forbid(["daily_cap_gib"], "on a workspace that the stack does not make")
        return self
