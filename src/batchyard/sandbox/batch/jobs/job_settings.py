"""A job's settings are what its tasks, and its preparation and release tasks, need to know of it."""

from dataclasses import dataclass

from batchyard.sandbox.batch.wire.bodies import UNLIMITED, variables_of
from batchyard.sandbox.world import Json


@dataclass
class JobSettings:
    """What a job's tasks know of it.

    A job and its tasks share one of these, so the tasks see every change to `body`.
    """

    id: str
    url: str
    folder: str
    """The tasks' directories lie in this folder, which is relative to Batch's root on a node."""
    body: Json

    @property
    def pool_id(self) -> str:
        return str(self.body["poolInfo"]["poolId"])

    @property
    def priority(self) -> int:
        return int(self.body["priority"])

    @property
    def constraints(self) -> Json:
        return {"maxWallClockTime": UNLIMITED, "maxTaskRetryCount": 0, **self.body.get("constraints", {})}

    @property
    def ends_when_tasks_complete(self) -> bool:
        # The job has put this option in lower case already. It keeps `onTaskFailure` as the client spelt it.
        return bool(self.body["onAllTasksComplete"] == "terminatejob")

    @property
    def acts_on_task_failure(self) -> bool:
        return bool(self.body.get("onTaskFailure", "").lower() == "performexitoptionsjobaction")

    def variables_for(self, task_id: str) -> dict[str, str]:
        common = variables_of(self.body.get("commonEnvironmentSettings", []))
        return {**common, "AZ_BATCH_JOB_ID": self.id, "AZ_BATCH_TASK_ID": task_id}
