"""A job schedule, as one resource. Its task is the manager task of each job that it starts."""

from dataclasses import replace

from pulumi import dynamic

from batchyard.dataplane.jobs.job_marks import RELEASED_KEY
from batchyard.dataplane.jobs.schedules import ManagedSchedule
from batchyard.dataplane.masking.logs import masking
from batchyard.dataplane.transport.client import Batch, metadata_of
from batchyard.dynamic.deployment import is_deploy, without_run_inputs
from batchyard.dynamic.entrypoints import try_entrypoints
from batchyard.dynamic.foresight import check_work, is_still_declared, try_reading
from batchyard.dynamic.handovers import handover_to
from batchyard.dynamic.policy import todays_policy
from batchyard.dynamic.properties import is_known
from batchyard.dynamic.provider import UPDATE_FAILED, Provider, drifted, saved_on_failure
from batchyard.dynamic.work import (
    Work,
    await_outside_jobs_before_removal,
    diff_by_faults,
    diff_work,
    job_context,
    may_have_moved,
    parsed_spec,
)
from batchyard.dynamic.work_properties import ScheduleProps
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.wire import Body
from batchyard.report.job_facts import stored_spec
from batchyard.spec import ScheduleSpec
from batchyard.spec.job import DEFAULT_ON_DELETE, WorkSpec


class Schedule(Work, module="batchyard", name="Schedule"):
    """A Batch job schedule.

    `Pool.add_schedule` makes one from a `ScheduleSpec`, with the roles and uploads that its files need.
    """

    def _provider_and_inputs(self, name: str, spec: WorkSpec, host: TaskHost) -> tuple[Provider, dict[str, object]]:
        return _ScheduleProvider(), {"scheduleId": name}


class _ScheduleProvider(Provider, kind="schedule"):
    def check(self, olds: ScheduleProps, news: ScheduleProps) -> dynamic.CheckResult:
        inputs = without_run_inputs(news)
        check_work(self, "schedule", inputs["scheduleId"], olds, inputs)
        return dynamic.CheckResult(dict(inputs), [])

    def diff(self, _id: str, olds: ScheduleProps, news: ScheduleProps) -> dynamic.DiffResult:
        """Compares the inputs, and in two cases also looks at the schedule in Batch.

        A deploy updates an unchanged schedule if that needs a repair. A preview fails if Batch would refuse a change.
        """
        result = diff_work(olds, news)
        if not result.changes and has_other_places(olds, news):
            return dynamic.DiffResult(changes=True)
        if not result.changes and is_deploy():
            paused = stored_spec(news).get("paused", False)
            needed_repairs = self._schedule(news).faults(paused, news["poolId"], olds.get("stamp"))
            return diff_by_faults(f"schedule {news['scheduleId']}", needed_repairs)
        if not result.replaces and not is_deploy() and olds["spec"] != news["spec"]:
            self._foresee_refusal(olds, news)
        return result

    def _foresee_refusal(self, olds: ScheduleProps, news: ScheduleProps) -> None:
        """Raises in a preview what the update would raise because of the schedule's state."""

        def find(batch: Batch) -> Body | None:
            return ManagedSchedule(batch, olds["scheduleId"], olds["owner"]).find()

        existing = try_reading(self, olds, find)
        # `RELEASED_KEY` marks a schedule that left the config. The deploy may make it anew, so a preview cannot judge.
        if existing and RELEASED_KEY not in metadata_of(existing):
            spec = parsed_spec(ScheduleSpec, f"the schedule {news['scheduleId']}", news)
            self._schedule(olds).require_changeable(existing, spec)

    def create(self, props: ScheduleProps) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["scheduleId"], self._apply(None, props))

    def update(self, _id: str, olds: ScheduleProps, news: ScheduleProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._apply(olds, news))

    def read(self, id_: str, props: ScheduleProps) -> dynamic.ReadResult:
        schedule = self._schedule(props, to_read=True)
        paused = stored_spec(props).get("paused", False)
        return drifted(id_, props, schedule.drift(paused, props["poolId"], props.get("stamp")))

    def delete(self, _id: str, props: ScheduleProps) -> None:
        if is_still_declared("schedule", props["scheduleId"], props):
            # Another resource now stands for the same schedule, as after a rename by letter case.
            return
        await_outside_jobs_before_removal(self, props)
        self._schedule(props).remove(stored_spec(props).get("onDelete", DEFAULT_ON_DELETE), todays_policy(props))

    def _schedule(self, props: ScheduleProps, *former_owners: str, to_read: bool = False) -> ManagedSchedule:
        return ManagedSchedule(self.batch(props, to_read=to_read), props["scheduleId"], props["owner"], former_owners)

    def _apply(self, state: ScheduleProps | None, news: ScheduleProps) -> dict[str, object]:
        """Creates or updates the schedule, and returns its new state. `state` is None for a resource that is new."""
        # A new resource has no earlier state, so today's inputs stand in for its owner and for what a failure saves.
        olds = state or news
        handover = handover_to(news, news["poolId"])
        # The owner in the state is accepted too, since a renamed stack has another.
        schedule = replace(self._schedule(news, olds["owner"]), handover=handover)
        spec = parsed_spec(ScheduleSpec, f"the schedule {schedule.id}", news)
        # Secrets' revisions go into versions that decide what a job reruns. A schedule reruns nothing, so it has none.
        context = job_context(self, schedule.id, spec, news, revisions={})
        try_entrypoints(schedule.batch, f"schedules.{schedule.id}", spec, context, state, news)
        with saved_on_failure(schedule.id, {**olds, "drift": UPDATE_FAILED}), masking(context.hidden):
            stamp = schedule.ensure(spec, context, news["poolId"], todays_policy(news))
            if handover and may_have_moved(olds, news):
                # The handover may have shrunk the new pool while the schedule's job waited to move there.
                handover.await_nodes()
        return {**news, "stamp": stamp}


def has_other_places(olds: ScheduleProps, news: ScheduleProps) -> bool:
    """Tells whether a place that the schedule uses has moved, as a container does when `storage.existing` changes.

    The update gives the new place to the schedule's later jobs. A declared job needs no such update, since its tasks
    keep their containers. A place that is only added, or that a preview does not know yet, is no sign of a move.
    """
    before = olds.get("places") or {}
    after = news.get("places") or {}
    shared = before.keys() & after.keys()
    return any(is_known(after[key]) and after[key].lower() != before[key].lower() for key in shared)
