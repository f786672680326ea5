"""Waits until a pool's nodes work: it observes the pool, has `verdict` judge it, repairs it, and explains a failure."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from batchyard.dataplane.masking.logs import mask, quoted_output
from batchyard.dataplane.pools.formula_watch import FORMULA_FIX, FormulaWatch, is_starved
from batchyard.dataplane.pools.node_faults import advice_for
from batchyard.dataplane.pools.pool_state import USABLE, FaultyNode, PoolState, observe, startup_seconds
from batchyard.dataplane.pools.scale import Scale, pause_formula, try_scale
from batchyard.dataplane.pools.shortage import lacks_its_size
from batchyard.dataplane.pools.verdict import Failed, Goal, OtherSize, Ready, Repair, Tried, judge, summary
from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.spec.times import format_duration

_NODES_NAMED = 3
"""An error names this many nodes of each kind of failure, and quotes their output."""


class SizeUnavailable(BatchyardError):
    """A wait has ended because Azure has too few nodes of the pool's VM size, and the pool may move to another."""

    def __init__(self, pool: PoolState) -> None:
        super().__init__(f"Azure has too few nodes of {pool.vm_size} for the pool {pool.id}.")
        self.pool = pool


@dataclass
class ReadinessWait:
    """One wait for a pool's nodes to work, with the repairs that it makes on the way."""

    tasks_on_faulty_nodes: ClassVar[str] = "requeue"
    """What Batch does with the running tasks of a node that this wait reboots or removes."""

    batch: Batch
    name: str
    """The pool's name in the config, for messages."""
    pool_id: str
    goal: Goal
    timeout: timedelta
    roles_settle_at: datetime | None = None
    """Until then, a node that was refused access is repaired without counting the attempt."""
    secrets: Sequence[str] = field(default=(), repr=False)
    quota_advice: str = ""
    """This is added to the error if the pool fails for lack of quota."""
    keeps_nodes: bool = True
    """The caller keeps the nodes after a failure, so the error says that they are still billing."""
    only_watches: bool = False
    """If set, the wait changes nothing, and fails where it would have repaired."""
    on_state: Callable[[PoolState], None] = lambda _: None
    may_change_size: Callable[[PoolState], bool] = lambda _: False
    """Tells whether a pool that cannot get its nodes may try another VM size. If so, `SizeUnavailable` is raised."""
    _tried: Tried = field(default_factory=Tried, init=False)
    _formula: FormulaWatch = field(default_factory=FormulaWatch, init=False)
    _faults_seen: dict[str, FaultyNode] = field(default_factory=dict, init=False)
    """The latest fault of each node, by its id. It stays after a repair, so that a timeout can still report it."""
    _start_task_output: dict[FaultyNode, str] = field(default_factory=dict, init=False)

    def run(self) -> float | None:
        """Waits until the pool is ready, and raises if it fails or the time runs out.

        Returns the seconds from the pool's creation to its first usable node, if it has one.
        """
        startup = None
        for _ in polls(self.timeout):
            pool = observe(self.batch, self.pool_id)
            if pool is None:
                raise BatchyardError(f"The pool {self.pool_id} does not exist. Run `pulumi refresh`, then `pulumi up`.")
            self.batch.progress(f"{self.name}: {summary(pool)}")
            self._formula.note(pool, self.name, self.batch.progress)
            self.on_state(pool)
            if startup is None and pool.count(*USABLE):
                startup = startup_seconds(self.batch, pool)
            self._faults_seen.update({node.id: node for node in pool.faulty})
            roles_are_new = self.roles_settle_at is not None and datetime.now(UTC) < self.roles_settle_at
            may_change_size = lacks_its_size(pool) and self.may_change_size(pool)
            match judge(pool, self.goal, self._tried, roles_are_new=roles_are_new, may_change_size=may_change_size):
                case OtherSize():
                    raise SizeUnavailable(pool)
                case Ready() if is_starved(self.batch, pool):
                    # A pool with a target of zero is ready by the count. But work is queued, so the wait goes on until
                    # the formula asks for nodes or is known to be stuck.
                    if self._formula.is_stuck:
                        reason = f"Tasks are queued, and its autoscale formula keeps failing. {pool.formula_error}"
                        raise self._failure(pool, f"{reason}\n{FORMULA_FIX}", ())
                # A pool that is still shrinking can be ready. With `only_watches`, the wait goes on until it is steady.
                case Ready() if pool.steady or not self.only_watches:
                    return startup
                case Failed(reason, is_quota):
                    advice = self.quota_advice if is_quota else ""
                    raise self._failure(pool, f"{reason} {advice}".strip(), pool.faulty)
                case Repair() if self.only_watches:
                    raise self._failure(pool, self._how_to_repair(), pool.faulty)
                case Repair() as repair:
                    self._repair(pool, repair)
        # The time has run out. `polls` yields at least once, so `pool` is the last observation.
        assert pool is not None
        # Batch reports a lack of capacity only when the resize times out, which may be later than the wait does.
        is_still_allocating = not pool.steady and pool.size < sum(pool.target) and not self._faults_seen
        if is_still_allocating and self.may_change_size(pool):
            raise SizeUnavailable(pool)
        limit = self.batch.option_names.timeout if self.only_watches else f"pools.{self.name}.readiness.timeout"
        reason = f"It was not ready within {format_duration(self.timeout)}. If it is only slow, raise {limit}."
        if pool.formula_error:
            reason += f"\nIts autoscale formula fails. {pool.formula_error}"
        raise self._failure(pool, reason, list(self._faults_seen.values()))

    def _how_to_repair(self) -> str:
        return f"Try {self.batch.option_names.repair.format(pool=self.name)}."

    def _repair(self, pool: PoolState, repair: Repair) -> None:
        self._reboot(pool, repair)
        if repair.replace:
            self._remove(pool, repair)
        if repair.resize:
            self._resize(pool)

    def _reboot(self, pool: PoolState, repair: Repair) -> None:
        # The start task's output is read first, since a reboot overwrites it.
        self._read_output(repair.reboot)
        for node in repair.reboot:
            # The attempt counts even if Batch refuses it because the node is gone or has changed its state.
            self.batch.post_if_allowed(
                path("pools", pool.id, "nodes", node.id, "reboot"), {"nodeRebootOption": self.tasks_on_faulty_nodes}
            )
            if node not in repair.free:
                self._tried.reboots[node.id] += 1
            self._tried.handled.add(node)

    def _remove(self, pool: PoolState, repair: Repair) -> None:
        """Removes the nodes that are to be replaced. That lowers the target, which a later resize restores."""
        removal = {
            "nodeList": [node.id for node in repair.replace],
            "nodeDeallocationOption": self.tasks_on_faulty_nodes,
        }
        if pool.autoscale:
            # Later repairs undo this in two steps: `_resize` first restores the target, and then the formula.
            pause_formula(self.batch, pool.id)
            self._tried.target_before_removal = pool.target
        if self.batch.post_if_allowed(path("pools", pool.id, "removenodes"), removal):
            self._tried.replacements += len([node for node in repair.replace if node not in repair.free])
            self._tried.handled.update(repair.replace)
            self._tried.owes_resize = True

    def _resize(self, pool: PoolState) -> None:
        if self._tried.target_before_removal is not None:
            scale = Scale(self._tried.target_before_removal)
        elif self.goal.scale == Scale():
            # Something else, such as Slurm, sizes this pool, so its own failed resize is only repeated.
            scale = Scale(pool.target)
        else:
            scale = self.goal.scale
        if try_scale(self.batch, pool, scale):
            self._tried.resizes += 1
            self._tried.owes_resize = False
            self._tried.target_before_removal = None

    def _read_output(self, nodes: Sequence[FaultyNode]) -> None:
        """Reads the start task's output on a few nodes of each kind of failure, so that a large pool costs no more."""
        for alike in _by_kind_of_failure(nodes).values():
            for node in alike[:_NODES_NAMED]:
                if node.state == "starttaskfailed" and node not in self._start_task_output:
                    files = path("pools", self.pool_id, "nodes", node.id, "files")
                    self._start_task_output[node] = quoted_output(self.batch, files, self.secrets, "startup")

    def _failure(self, pool: PoolState, reason: str, nodes: Sequence[FaultyNode]) -> BatchyardError:
        """Builds the error of a failed wait. `nodes` are the faults to report, which may include earlier ones."""
        # A node that has been rebooted or removed since its fault no longer has that output.
        self._read_output([node for node in nodes if node in pool.faulty])
        lines = [f"Pool {self.name} ({pool.id}) is not ready: {summary(pool)}.", reason]
        lines += [f"  {error.description}" for error in pool.resize_errors]
        for (state, _, exit_code), alike in _by_kind_of_failure(nodes).items():
            named = ", ".join(node.id for node in alike[:_NODES_NAMED])
            more = f" and {len(alike) - _NODES_NAMED} more" if len(alike) > _NODES_NAMED else ""
            ending = f" with exit code {exit_code}" if exit_code is not None else ""
            lines += [f"  {len(alike)} node(s) {state}{ending}: {named}{more}", f"    {alike[0].description}"]
            outputs = [
                self._start_task_output[node] for node in alike[:_NODES_NAMED] if node in self._start_task_output
            ]
            # Output that several nodes have in common is shown once.
            lines += dict.fromkeys(outputs)
            advice = advice_for(alike[0].description, exit_code)
            if advice:
                lines.append(f"    {advice}")
        billing = pool.nodes.total() - pool.count("preempted", "deallocated")
        if self.keeps_nodes and billing:
            lines.append(
                f"{billing} {pool.vm_size} node(s) are still billing. "
                "The next `pulumi up` with a fixed or reverted config removes them, as does `pulumi destroy`."
            )
        return BatchyardError(mask("\n".join(lines), self.secrets))


def _by_kind_of_failure(nodes: Sequence[FaultyNode]) -> dict[tuple[str, str, int | None], list[FaultyNode]]:
    groups = defaultdict(list)
    for node in nodes:
        groups[node.state, node.code, node.exit_code].append(node)
    return groups
