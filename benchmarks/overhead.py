"""A preview and an `up` with no change, against a plain program with the same resources."""

from benchmarks.deploying import UP, Cost, cost_of, project
from benchmarks.plain import plain_project

_TRIES = 4
_COMMANDS = {"preview": ("preview", "--parallel", "32"), "up": UP}


def _costs(pools: int) -> dict[str, list[Cost]]:
    """For each command, the least of batchyard, of the plain program, and of that without dynamic resources."""
    pool = {"vmSize": "Standard_D2ds_v4", "readiness": {"probe": False}, "startTask": {"commands": ["true"]}}
    with project(pools={f"p{n}": pool for n in range(pools)}) as ours:
        cost_of("pulumi", *UP, sandbox=ours)
        with plain_project(ours, with_dynamic=True) as plain, plain_project(ours, with_dynamic=False) as bare:
            cost_of("pulumi", *UP, sandbox=plain)
            cost_of("pulumi", *UP, sandbox=bare)
            costs = {}
            for name, command in _COMMANDS.items():
                # By turns, so that all meet the same load.
                rounds = [
                    [cost_of("pulumi", *command, "--expect-no-changes", sandbox=each) for each in (ours, plain, bare)]
                    for _ in range(_TRIES)
                ]
                costs[name] = [min(tries) for tries in zip(*rounds, strict=True)]
            return costs


def measure() -> dict[str, float]:
    few = _costs(5)
    many = _costs(50)
    values = {}
    for name in _COMMANDS:
        for pools, (ours, plain, bare) in ((5, few[name]), (50, many[name])):
            values[f"{name}OverPlainAt{pools}Pools"] = ours.seconds / plain.seconds
            values[f"{name}OverBareAt{pools}Pools"] = ours.seconds / bare.seconds
    growth = [(many[name][0], few[name][0]) for name in _COMMANDS]
    values["timeForTenTimesThePools"] = max(large.seconds / small.seconds for large, small in growth)
    values["memoryForTenTimesThePools"] = max(large.kilobytes / small.kilobytes for large, small in growth)
    return values
