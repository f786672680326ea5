"""A job and all its tasks, as one resource."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

import pulumi
from pulumi import dynamic

from batchyard.dataplane.jobs.access_trial import await_access
from batchyard.dataplane.jobs.any_job import ENDED, ends_with_its_tasks
from batchyard.dataplane.jobs.attempts import require_all_tasks, require_attempts
from batchyard.dataplane.jobs.job_marks import RELEASED_KEY, stamp_of
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.managed_job import ManagedJob, cannot_change, has_ended
from batchyard.dataplane.jobs.task_comparison import (
    deleted_by_others,
    is_disabled_by_hand,
    present_tasks,
    require_enabled_for_reruns,
    unsubmitted_entries,
)
from batchyard.dataplane.jobs.task_sync import sync_job
from batchyard.dataplane.transport.client import Batch, metadata_of
from batchyard.dynamic.deployment import is_deploy, without_run_inputs
from batchyard.dynamic.entrypoints import try_entrypoints
from batchyard.dynamic.foresight import check_work, is_still_declared, try_reading
from batchyard.dynamic.handovers import handover_to
from batchyard.dynamic.job_history import history_outputs, listings_of, packed, read_history
from batchyard.dynamic.policy import is_rolling, todays_policy
from batchyard.dynamic.properties import access_timeout, changed, is_known, roles_settle_at
from batchyard.dynamic.provider import UPDATE_FAILED, WAIT_FAILED, Provider, drifted, saved_on_failure
from batchyard.dynamic.renamed_pool import first_pool_name, has_same_config
from batchyard.dynamic.renamed_tasks import warn_of_renamed_tasks
from batchyard.dynamic.secret_revisions import secret_revisions, with_unrecorded_values
from batchyard.dynamic.work import (
    Work,
    await_outside_jobs_before_removal,
    diff_by_faults,
    diff_work,
    job_context,
    may_have_moved,
    parsed_spec,
)
from batchyard.dynamic.work_properties import JobProps
from batchyard.errors import BatchyardError
from batchyard.plan.job.settings import fixed_secrets, fixed_version, listed_containers
from batchyard.plan.job.submitted import History, entry_records
from batchyard.plan.job.sweep import with_blobs
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.wire import Body
from batchyard.report.job_facts import RenewedSecrets, needs_new_job, stored_spec
from batchyard.spec import JobSpec
from batchyard.spec.job import DEFAULT_ON_DELETE, WorkSpec
from batchyard.spec.resource_ids import name_of


class Job(Work, module="batchyard", name="Job"):
    """A Batch job with all its tasks.

    Its state holds the declaration and not the tasks, so it does not grow with a sweep. `Pool.add_job` makes one from a
    `JobSpec`, with the roles and uploads that its files need.
    """

    def _provider_and_inputs(self, name: str, spec: WorkSpec, host: TaskHost) -> tuple[Provider, dict[str, object]]:
        return _JobProvider(), {
            "jobId": name,
            # `fixed` is a hash of the settings that Batch takes only when it creates a job. It gets no revisions of
            # secrets, which only the provider knows. The provider looks for new values among `fixedSecrets` instead.
            "fixed": fixed_version(spec, {}, host.identity),
            "fixedSecrets": sorted(fixed_secrets(spec)),
        }


class _JobProvider(Provider, kind="job"):
    def check(self, olds: JobProps, news: JobProps) -> dynamic.CheckResult:
        inputs = without_run_inputs(news)
        check_work(self, "job", inputs["jobId"], olds, inputs)
        return dynamic.CheckResult(dict(inputs), [])

    def diff(self, _id: str, olds: JobProps, news: JobProps) -> dynamic.DiffResult:
        """Compares the inputs, and refuses a change that needs a new job unless the config allows one.

        In two cases it also looks at the job in Batch. A deploy updates an unchanged job if that needs a repair. A
        preview fails if the job could no longer take the change.
        """
        result = diff_work(olds, news)
        renewed = _renewed_secrets(olds, news)
        if renewed:
            _log_renewal(olds, news, renewed)
        warn_of_renamed_tasks(olds, news)
        must_keep_job = not result.replaces and not stored_spec(news).get("recreate")
        if must_keep_job and needs_new_job(olds, news, renewed):
            raise cannot_change(news["jobId"])
        if not result.changes and is_deploy():
            return diff_by_faults(f"job {news['jobId']}", self._job(news).faults(news["poolId"], olds.get("stamp")))
        if must_keep_job and not is_deploy() and changed(olds, news, ("spec", "files", "secrets")):
            self._foresee_refusal(olds, news)
        return result

    def create(self, props: JobProps) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["jobId"], self._apply(None, props))

    def update(self, _id: str, olds: JobProps, news: JobProps) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._apply(olds, news))

    def read(self, id_: str, props: JobProps) -> dynamic.ReadResult:
        job = self._job(props, to_read=True)
        spec = stored_spec(props)
        # A job without tasks is a queue that others fill. With `recreate`, one that has ended is made again.
        must_be_open = bool(spec.get("recreate") and not spec.get("tasks"))
        differences = job.drift(spec.get("priority", 0), props["poolId"], props.get("stamp"), must_be_open=must_be_open)
        return drifted(id_, props, differences)

    def delete(self, _id: str, props: JobProps) -> None:
        if is_still_declared("job", props["jobId"], props):
            # Another resource now stands for the same job in Batch, so the job must not be ended.
            return
        await_outside_jobs_before_removal(self, props)
        self._job(props).remove(stored_spec(props).get("onDelete", DEFAULT_ON_DELETE), todays_policy(props))

    def _job(self, props: JobProps, *former_owners: str, to_read: bool = False) -> ManagedJob:
        return ManagedJob(self.batch(props, to_read=to_read), props["jobId"], props["owner"], former_owners)

    def _foresee_refusal(self, olds: JobProps, news: JobProps) -> None:
        """Raises in a preview what the update would raise because of the job's state."""

        def find(batch: Batch) -> Body | None:
            return ManagedJob(batch, olds["jobId"], olds["owner"]).find()

        existing = try_reading(self, olds, find)
        # A job with the released mark had left the config. If it has ended too, it starts afresh, so nothing is
        # refused.
        if existing is None or (existing["state"] in ENDED and RELEASED_KEY in metadata_of(existing)):
            return
        spec = parsed_spec(JobSpec, f"the job {news['jobId']}", news)
        self._job(olds).require_time_left(existing, spec)
        if existing["state"] in ENDED or is_disabled_by_hand(existing):
            self._foresee_refused_tasks(existing, spec, olds, news)
        elif _ends_before_it_moves(existing, olds, news) and not spec.recreate:
            # The job will have ended by the time of its update, so it is judged as if it had ended already.
            try:
                self._foresee_refused_tasks({**existing, "state": "completed"}, spec, olds, news)
            except BatchyardError:
                raise BatchyardError(
                    f"The job {news['jobId']} will finish on its old pool and end there, so new or changed tasks could "
                    f"not run in it. Change them in a deploy of their own, or set pools.{news['pool']}.rollout.jobs to "
                    "move."
                ) from None

    def _foresee_refused_tasks(self, job: Body, spec: JobSpec, olds: JobProps, news: JobProps) -> None:
        """Raises at preview if the change needs a task that the job can no longer take or run.

        Batch adds no task to a job that has ended, and starts none in one that is disabled. If the preview cannot tell
        whether the change needs that, the deploy decides.
        """
        secrets = {name: news["secrets"][name] for name in spec.secret_names}
        if not is_known(secrets):
            return
        present = try_reading(self, olds, lambda batch: present_tasks(batch, job["id"]))
        if present is None or stamp_of(job) != olds.get("stamp"):
            # After a kill, the job may hold secrets and blobs that the state does not know.
            return
        # A preview lists no blobs, so each sweep is taken to find those that it found before.
        listings = listings_of(olds)
        blob_sweeps = {key for key, task in spec.tasks.items() if task.sweep and task.sweep.blobs}
        spec = with_blobs(spec, {key: listings[key] for key in blob_sweeps if key in listings})
        revisions, _ = secret_revisions(olds, {"secrets": secrets})
        history = read_history(olds, {**news, "blobs": olds.get("blobs", "")}, spec, revisions)
        records = entry_records(spec, revisions)
        if job["state"] not in ENDED:
            require_enabled_for_reruns(job, spec, records, history, present)
            return
        deleted = deleted_by_others(job, spec, records, history, present)
        unlisted_sweeps = blob_sweeps - listings.keys()
        entries_to_add = unsubmitted_entries(spec, records, present, deleted) | unlisted_sweeps
        if entries_to_add:
            # The error names one entry as an example: the first in the alphabet.
            raise has_ended(news["jobId"], min(entries_to_add))

    def _apply(self, state: JobProps | None, news: JobProps) -> dict[str, object]:
        """Makes the job in Batch as declared, and returns its outputs. `state` is None for a resource that is new."""
        # A new resource has no earlier state, so today's inputs stand in for its owner and for what a failure saves.
        olds = state or news
        handover = handover_to(news, news["poolId"])
        job = replace(self._job(news, olds["owner"]), handover=handover)
        spec = parsed_spec(JobSpec, f"the job {job.id}", news)
        revisions, tried_secrets = secret_revisions(with_unrecorded_values(job, spec, state, news), news)
        context = job_context(self, job.id, spec, news, revisions)
        outputs: JobProps = {**news, "secretRevisions": revisions}

        first_name = first_pool_name(olds, news)
        # The pool's name can be part of a version in the job's metadata, so a renamed pool keeps its first name here.
        if first_name:
            spec = spec.model_copy(update={"pool": first_name})
            outputs["firstPoolName"] = first_name
        if listed_containers(spec):
            outputs["blobs"] = self._packed_listings(spec, context.places, olds, news)
            spec = with_blobs(spec, listings_of(outputs))
        history = read_history(state, outputs, spec, revisions) if state else History()

        # The commands are tried on a node. Only a deploy that waits for the job anyway also waits for such a node.
        node_timeout = spec.wait_timeout if spec.wait else None
        try_entrypoints(job.batch, f"jobs.{job.id}", spec, context, state, news, node_timeout)
        settle_at = roles_settle_at(news)
        # A new role may not work until `settle_at`. Only a deploy that waits for the job makes up for that.
        awaits_roles = bool(spec.wait and settle_at and datetime.now(UTC) < settle_at)
        # A failure saves the old inputs, since a revert must find the old secrets there. A kill saves nothing, and the
        # next deploy then knows the job by the owner in its metadata.
        outputs_if_failed = {
            **olds,
            **history_outputs(history),
            "secrets": {**olds["secrets"], **tried_secrets},
            "drift": UPDATE_FAILED,
        }
        with saved_on_failure(job.id, outputs_if_failed):
            if awaits_roles and settle_at:
                await_access(job, spec, context, news["poolId"], settle_at)
            synced = sync_job(
                job,
                spec,
                context,
                news["poolId"],
                todays_policy(news),
                history=history,
                # An update that leaves the job's config as it was, as a roll does, keeps a priority set by hand.
                # That is reset if a refresh has recorded drift.
                keeps_settings=has_same_config(olds, news) and not olds.get("drift"),
                roles_settle_at=settle_at,
                # A task that fails for want of a new role is run again, which Batch refuses once the job has ended.
                may_complete=not awaits_roles,
            )
        finished = {**outputs, **history_outputs(synced.history)}
        if handover and may_have_moved(olds, news):
            with saved_on_failure(job.id, {**finished, "drift": WAIT_FAILED}):
                handover.await_nodes()

        if spec.wait:
            with saved_on_failure(job.id, {**finished, "drift": WAIT_FAILED}):
                if synced.is_open:
                    wait = JobWait(job.batch, job.id, context.hidden)
                    wait.retry_failures_of_other_pools(news["poolId"])
                else:
                    # Someone may have retried the job since it ended.
                    attempts = require_attempts(job.batch, job.id)
                    require_all_tasks(job.batch, attempts)
                    wait = JobWait.of_whole(job.batch, attempts, context.hidden, in_deploy=True)
                wait.until_done(spec.wait_timeout, settle_at)
                # `sync_job` was told not to let the job end, so that is done now.
                if spec.auto_complete and awaits_roles:
                    job.complete_when_done()
        return finished

    def _packed_listings(self, spec: JobSpec, places: Mapping[str, str], olds: JobProps, news: JobProps) -> str:
        """Returns the blobs that the job's sweeps run over, packed for the state.

        The blobs are listed again only when the job's config changes, so that a roll adds and removes no task.
        """
        if olds.get("blobs") and has_same_config(olds, news):
            return olds["blobs"]
        # This import loads Azure's SDKs, which a preview does not need.
        from batchyard.dataplane.storage.blob_sweeps import list_blobs

        listings = list_blobs(spec, places, self.batch(news), self.sign_in(), access_timeout(news))
        return packed(listings)


def _ends_before_it_moves(job: Body, olds: JobProps, news: JobProps) -> bool:
    """Tells whether the job will have ended before a roll of its pool can move it.

    That is so if the roll lets jobs finish on the old pool, and Batch ends this job with its last task.
    """
    keeps_pool = olds["pool"] in (news["pool"], news.get("previousPool"))
    return keeps_pool and is_rolling(news) and todays_policy(news).finishes_jobs and ends_with_its_tasks(job)


def _renewed_secrets(olds: JobProps, news: JobProps) -> list[str]:
    """Returns the names of the secrets that the job had before with another value."""
    old = olds.get("secrets", {})
    new = news.get("secrets", {})
    if not is_known(new):
        return []
    return changed(old, new, sorted(old.keys() & new.keys()))


def _log_renewal(olds: JobProps, news: JobProps, names: list[str]) -> None:
    """Logs which secrets have a new value. In a preview the line also has a record, which `batchyard report` reads."""
    line = f"job {news['jobId']}: a new value of the secret(s) {', '.join(names)}"
    if not is_deploy():
        record = RenewedSecrets(news["jobId"], name_of(olds["account"]["id"]), names)
        line += f" [{record.as_record()}]"
    pulumi.log.info(line)
