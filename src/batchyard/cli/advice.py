"""Completes the client's errors with the command or flag that fixes them, which the client itself never names."""

import contextlib
from collections.abc import Iterator

import typer

from batchyard.client import errors
from batchyard.cost.errors import PricesUnavailable
from batchyard.errors import BatchyardError
from batchyard.recovery.errors import AzureHasNotFinished, MayNotDeploy

_OPTIONS: dict[errors.Argument, str] = {
    "account_url": "--account-url",
    "by": "--by",
    "example": "--example",
    "ignored_rules": "--ignore",
    "job_id": "--id",
    "jump": "--jump",
    "labels": "--label",
    "outputs": "--outputs",
    "since": "--since",
    "stack": "--stack",
    "thresholds": "--threshold",
    "user": "--user",
}


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    """Reports a value that the client refuses as wrong usage, which shows the usage line and has the exit status 2."""
    try:
        yield
    except errors.InvalidArgument as error:
        option = _OPTIONS[error.argument] if error.argument else None
        raise typer.BadParameter(with_advice(error), param_hint=option) from None


def with_advice(error: BatchyardError) -> str:
    """Returns the error's message, followed by what to do about it on the command line.

    An error that matches no case gets no advice. That includes a `NoSuchJob` whose message suggests another name, and
    a `NoTaskLog` whose message has the task's failure.
    """
    match error:
        case errors.NoProject():
            return f"{error} Make a project with `batchyard new DIR`."
        case errors.PulumiMissing():
            return f"{error} Install it, or pass --account-url."
        case errors.StackUnreadable():
            return f"{error}\nRun this in the Pulumi project with a stack selected, or pass --stack, or --account-url."
        case errors.UnknownOrigin():
            return f"{error} Give its wheel or git URL in --source."
        case errors.OutputIsAnInput() | errors.OutputOwnsImport():
            return f"{error} Choose another with -o."
        case errors.OutputExists():
            return f"{error} Pass --force, or choose another with -o."
        case PricesUnavailable():
            return f"{error} Run `batchyard cost --update-prices`."

        case errors.RefreshFailed():
            return f"{error}\nThen run `batchyard recover` again."
        case AzureHasNotFinished():
            return f"{error} Run `batchyard recover` again later."
        case MayNotDeploy():
            return f"{error}\nRun `batchyard recover` as someone who may deploy the stack."

        case errors.PoolIsAutoscaled():
            return f"{error} Change pools.{error.pool}.autoscale, or pass --stop-autoscale."
        case errors.PoolHasNoNodes():
            return f"{error} See `batchyard status`."
        case errors.NoSingleNode():
            return f"{error} Give an index from 0 to {error.pool_size - 1}, or see `batchyard pool nodes {error.pool}`."

        case errors.NoSuchJob(suggestion=None) | errors.NoJobWithLabels():
            return f"{error} See `batchyard job list`."
        case errors.JobHasRun():
            return (
                f"{error} Pass --only-failed to run what has not succeeded, --recreate to run it all, or another --id."
            )
        case errors.NoSuchTask():
            return f"{error} See `batchyard task list {error.job_id}`."
        case errors.TaskNotStarted():
            return f"{error} Pass --follow to wait for it."

        case errors.NoTaskLog(failure=None):
            return f"{error} See `batchyard task files {error.job_id} {error.task_id}`."
        case errors.NoSuchNodeFile():
            return f"{error} See `batchyard node files {error.pool} {error.node_index}`."
        case errors.UnmatchedPattern():
            return f"{error} See `batchyard task files {error.job_id} {error.task_id}`."
        case errors.NothingStored(declares_uploads=False):
            return f"{error} While their nodes exist, `batchyard task download {error.job_id}` fetches tasks' files."
        case errors.NothingStored():
            return f"{error} See `batchyard job failures {error.job_id}` and `batchyard data list`."
        case errors.NothingToDownload():
            return f"{error} `batchyard task files` and `batchyard node files` list what there is."

        case errors.NodeHasNoAddress():
            return f"{error} See `batchyard pool wait`."
        case errors.NoPublicEndpoint():
            return f"{error} {_how_to_reach(error)}"
        case errors.NoUserChosen():
            return f"{error} {_how_to_choose_a_user(error)}"
        case errors.NoSshOnWindows():
            # For a Windows pool, that command prints what a remote desktop needs.
            return f"{error} See `batchyard ssh {error.pool}`."
    return str(error)


def _how_to_reach(error: errors.NoPublicEndpoint) -> str:
    privately = f"Reach {error.private_address} from inside its network with --private"
    if not error.is_windows:
        privately += " or through a host there with --jump USER@HOST"
    # This is an example for the user to paste. Each node takes one of the frontend ports, so it fits 100 nodes.
    nat_rule = f"{{login: {{backendPort: {error.port}, frontendPorts: 15000-15099, allowFrom: [YOUR-RANGE]}}}}"
    return f"{privately}. Or set `publicIps: true` and `inboundNat: {nat_rule}` on the pool, which rolls it."


def _how_to_choose_a_user(error: errors.NoUserChosen) -> str:
    if error.declared_users:
        advice = f"Choose one of {', '.join(error.declared_users)} with --user"
    else:
        advice = "Declare one under batchyard:users, or name one with --user"
    if not error.is_windows:
        advice += ", or pass --temporary"
    return f"{advice}."
