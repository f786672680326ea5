"""The drain policy, as an input and as it stands today."""

from datetime import timedelta
from typing import Any

from batchyard.dataplane.waiting import DrainPolicy
from batchyard.dynamic.provider import Props
from batchyard.spec.rollout import RolloutSpec

# Pulumi deletes a retired resource with the inputs that it last had. One host process serves the whole deployment,
# and checks a pool's new resources before it deletes the old ones, so today's policy can be passed along here.
_todays: dict[str, Props] = {}


def policy_input(rollout: RolloutSpec) -> dict[str, Any]:
    return {"timeoutSeconds": rollout.drain_timeout.total_seconds(), "onTimeout": rollout.on_timeout}


def announce_policy(props: Props) -> None:
    _todays[props["pool"]] = {"drain": props["drain"], "poolId": props["poolId"]}


def is_made_again(props: Props) -> bool:
    """Whether today's config has a pool with this id."""
    return bool(_todays.get(props["pool"], {}).get("poolId") == props["poolId"])


def todays_policy(props: Props) -> DrainPolicy:
    """For a pool that has left the config, and in `destroy`, that is the stored one."""
    policy = (_todays.get(props["pool"]) or props)["drain"]
    return DrainPolicy(timedelta(seconds=policy["timeoutSeconds"]), requeue=policy["onTimeout"] == "requeue")
