"""These functions describe how a command ended, in the form that Batch uses for tasks and start tasks alike."""

from typing import Any

from batchyard.sandbox.world import Json, timestamp


def failure(code: str, message: str, **details: Any) -> Json:
    """Builds the `failureInfo` of a task. Each keyword names one of its `details`, and so is spelt as in Batch."""
    info: Json = {"category": "UserError", "code": code, "message": message}
    if details:
        info["details"] = [{"name": name, "value": str(value)} for name, value in details.items()]
    return info


def outcome(exit_code: int | None, failure_info: Json | None = None) -> Json:
    """Builds the part of `executionInfo` that says how a command ended.

    `exit_code` is None for a command that never exited. `failure_info` makes it a failure, whatever the exit code.
    """
    if exit_code and not failure_info:
        message = "The task exited with an exit code representing a failure"
        failure_info = failure("FailureExitCode", message, Message=message)
    info: Json = {"endTime": timestamp()}
    if exit_code is not None:
        info["exitCode"] = exit_code
    if failure_info:
        info["failureInfo"] = failure_info
        info["result"] = "failure"
    else:
        info["result"] = "success"
    return info


def ended_by_batch(**details: Any) -> Json:
    """Builds the outcome of a command that Batch stopped. Its message names a user even if a time limit did that."""
    return outcome(None, failure("TaskEnded", "Task Was Ended by User Request", **details))


def is_success(info: Json) -> bool:
    return info.get("result") == "success"
