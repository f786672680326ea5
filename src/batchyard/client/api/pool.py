"""A pool, for Python callers."""

from collections.abc import Callable

from batchyard.client import pools
from batchyard.client.api.arguments import Duration, duration, require_choice, require_number
from batchyard.client.errors import InvalidArgument, PoolIsAutoscaled
from batchyard.client.nodes import list_nodes
from batchyard.client.pools import RunningTasks
from batchyard.client.repairing import repair_pools
from batchyard.client.workspace import Workspace
from batchyard.dataplane.pools.repair import RepairView
from batchyard.dataplane.view_types import NodeView, PoolView
from batchyard.errors import BatchyardError

_MOST_NODES = 100_000
"""The command line has the same bound."""


class Pool:
    """A pool, known by its name in the config. After a roll, the same object stands for the new pool."""

    def __init__(self, current_workspace: Callable[[], Workspace], name: str) -> None:
        """Get a pool from `Client.pool` or `Client.pools`."""
        self._current_workspace = current_workspace
        self.name: str = name

    def __repr__(self) -> str:
        return f"<Pool {self.name}>"

    def status(self) -> PoolView:
        """Returns the pool's id, size, nodes by state, target and errors."""
        workspace = self._current_workspace()
        pool_id = workspace.pool_id(self.name)
        for view in pools.account_pools(workspace):
            if view["id"] == pool_id:
                return view
        raise BatchyardError(f"The pool {self.name} has been deleted.")

    def nodes(self) -> list[NodeView]:
        """Lists the pool's nodes, oldest first."""
        workspace = self._current_workspace()
        return [node.view for node in list_nodes(workspace, workspace.pool_id(self.name))]

    def wait(self, timeout: Duration = "30m", *, min_ready: int = 100) -> None:
        """Waits until `min_ready` percent of the nodes work, and raises if they will not. It repairs nothing."""
        require_number("min_ready", min_ready, 1, 100)
        pools.wait_for_pool(
            self._current_workspace(),
            self.name,
            duration(timeout),
            min_ready_percent=min_ready,
            on_progress=lambda *_: None,
        )

    def repair(self, timeout: Duration | None = None, *, again: bool = False) -> RepairView:
        """Reboots or replaces failed nodes, and returns what it did. Raises if the pool still does not work.

        :param timeout: By default it is the pool's `readiness.timeout`.
        :param again: Nodes are repaired even if earlier repairs have given up on them.
        """
        limit = None if timeout is None else duration(timeout)
        (view,) = repair_pools(self._current_workspace(), [self.name], timeout=limit, again=again)
        if not view["ok"]:
            raise BatchyardError(view["error"] or f"The pool {self.name} has {view['nodes']}. {view['leftAlone']}")
        return view

    def resize(
        self,
        dedicated: int | None = None,
        spot: int | None = None,
        *,
        running_tasks: RunningTasks = "wait",
        stop_autoscale: bool = False,
    ) -> None:
        """Starts a change of the number of nodes. A number that is left out stays. The next deploy may undo it.

        :param running_tasks: What happens to the tasks on nodes that leave. By default they finish first.
        :param stop_autoscale: Switches off the pool's formula. Without it, a pool that has one is refused.
        """
        require_choice("running_tasks", running_tasks, RunningTasks)
        require_number("dedicated", dedicated, 0, _MOST_NODES)
        require_number("spot", spot, 0, _MOST_NODES)
        if dedicated is None and spot is None:
            raise InvalidArgument("Give `dedicated`, `spot` or both.")
        workspace = self._current_workspace()
        try:
            plan = pools.plan_resize(
                workspace, self.name, dedicated=dedicated, spot=spot, stop_autoscale=stop_autoscale
            )
        except PoolIsAutoscaled as error:
            raise BatchyardError(f"{error} Change its `autoscale`, or pass `stop_autoscale=True`.") from None
        pools.start_resize(workspace, plan, running_tasks)
