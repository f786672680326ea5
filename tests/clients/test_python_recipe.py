"""The manual's script runs as a submitter, with the SDK that batchyard itself installs."""

from batchyard.plan.access.roles import Role
from tests.clients.recipes import output_of, recipe
from tests.clients.running import SUBMITTER


def test_a_script_with_the_default_credential_runs_a_task_and_ends_its_job(cloud, sandbox_run):
    cloud.pool()
    cloud.grant(SUBMITTER, Role.BATCH_JOB_SUBMITTER, cloud.account_id)
    command = ["env", f"AZURE_BATCH_ENDPOINT={cloud.url}", "python", "-c", recipe("python", "submit.py")]
    result = sandbox_run(*command, principal=SUBMITTER)
    assert (result.stdout, result.stderr) == (output_of("submit.py"), "")
    assert [job["state"] for job in cloud.batch.list("/jobs")] == ["completed"]
