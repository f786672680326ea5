"""The line that stands for one of Azure's errors."""

from batchyard.dataplane.transport.service import describe_error


def test_a_failed_tasks_message_is_given_once():
    message = "The task exited with an exit code representing a failure"
    details = [{"name": "Message", "value": message}, {"name": "ExitCode", "value": "3"}]
    error = {"code": "FailureExitCode", "message": message, "details": details}
    assert describe_error(error) == f"FailureExitCode: {message} (ExitCode: 3)"
