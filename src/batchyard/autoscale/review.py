"""Finds what is wrong with a formula by running it on made-up pools.

Some of Batch's behaviour is not documented, and a *dialect* is one guess at it. A trial that is given no dialect
runs under the strict one. A *fault* is a failure that happens under every dialect, and is reported as an error. A
*doubt* happens only under some dialects or when samples are late, or is over once the first samples have arrived. It
is reported as a warning.

The pools are of three ages. A *new* one has no samples, a *young* one has some, and a *settled* one has hours of them.
A *lag* is how late the samples reach the formula. `LAGS` starts with no lag, and ends with the longest.
"""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple

from batchyard.autoscale.evaluator import ALIASES, DEDICATED, LACKS_SAMPLES, OPTION, SPOT, Decision, NotFinite
from batchyard.autoscale.history import METRICS, RETIRED_METRICS
from batchyard.autoscale.parser import FormulaError, assigned_in, names_in
from batchyard.autoscale.trials import DIALECTS, LAGS, SETTLED, Trial, fails_only_without_samples, moments
from batchyard.spec.times import format_duration

_TARGETS = (DEDICATED, SPOT, "$TargetDedicated", "$TargetLowPriority")
"""A formula must set one of these. The last two are older names of the first two, which Batch still accepts."""
_SETTLED_TEXT = format_duration(SETTLED)
_FIRST_SAMPLES = timedelta(minutes=5)
"""The time after which a new pool's formula first runs with samples.

Batch runs no formula more often than this, so a pool that scales from zero waits this long under any formula.
"""
_MANY_TASKS = 100
_CORRECT = "Correct the formula."
_GUARD = "Test GetSamplePercent first, and give GetSample the same percentage. Without one, it demands 70."
_WIDEN = (
    "Use a window of 10 minutes or more, or demand less of it, as in "
    "`$PendingTasks.GetSamplePercent(w) < 1 ? … : max($PendingTasks.GetSample(w, 1))`."
)


class Remark(NamedTuple):
    """A problem of a formula, and its fix."""

    message: str
    fix: str


@dataclass(frozen=True)
class Review:
    """Tries one formula on made-up pools, to find its first fault or doubt."""

    formula: str
    task_slots: int
    interval: timedelta
    """Batch runs the formula this often."""
    today: date
    """The made-up pools are created on this day, or in the week that starts with it."""

    def fault(self) -> Remark | None:
        try:
            assigned = assigned_in(self.formula)
        except FormulaError as error:
            return Remark(f"Batch would refuse this. {error}", _CORRECT)
        return self._fault_when_settled() or _missing_target(assigned) or self._fault_when_new()

    def doubt(self) -> Remark | None:
        """Returns the first doubt. Call it only for a formula that has no fault."""
        first_failure = next(self._failures_when_new(), None)
        if first_failure:
            trial, error = first_failure
            return self._remark_on_new_pool(trial, error)
        if not names_in(self.formula) & {"GetSample", "GetSamplePercent"}:
            return None
        return self._doubt_when_settled() or self._doubt_when_new() or self._doubt_when_young()

    def _new_pools(self) -> list[Trial]:
        """Returns one new pool, or one for each hour of a week if the formula reads the day or the hour."""
        return [Trial(now, self.task_slots) for now in moments(self.formula, self.today)]

    def _settled_pools(self) -> Iterator[Trial]:
        """Yields pools in varied states, so that a formula takes as many of its branches as possible.

        First comes an empty pool with a long queue, at each time that `_new_pools` has. Then come a large and busy one
        that has lost Spot nodes, a small one with one task queued, a small idle one, and an empty idle one.
        """
        new_pools = self._new_pools()
        for new in new_pools:
            yield replace(new, age=SETTLED, queued=_MANY_TASKS)
        settled = replace(new_pools[0], age=SETTLED)
        yield replace(settled, queued=_MANY_TASKS, nodes=(100, 100), evicted=50)
        yield replace(settled, queued=1, nodes=(1, 1))
        yield replace(settled, nodes=(1, 1))
        yield settled

    def _certain_error(self, trial: Trial) -> FormulaError | None:
        """Returns the formula's error on this pool if it fails under every dialect."""
        errors = []
        for dialect in DIALECTS:
            result = trial.run(self.formula, dialect)
            if isinstance(result, Decision):
                return None
            errors.append(result)
        return errors[0]

    def _fault_when_settled(self) -> Remark | None:
        for trial in self._settled_pools():
            error = self._certain_error(trial)
            # Too few samples, or a division by zero, may be due to the made-up pool and not to the formula.
            if error and error.code != LACKS_SAMPLES and not isinstance(error, NotFinite):
                return Remark(f"This would not scale the pool. {error}", _CORRECT)
        return None

    def _failures_when_new(self) -> Iterator[tuple[Trial, FormulaError]]:
        for trial in self._new_pools():
            error = self._certain_error(trial)
            if error:
                yield trial, error

    def _fault_when_new(self) -> Remark | None:
        """Returns a remark if the formula fails on a new pool, and goes on failing.

        Failing on a new pool is a fault only if the first samples do not end it. A formula that merely waits for those
        does work on Azure: Microsoft's own project microsoft/ga4gh-tes uses one.
        """
        for trial, error in self._failures_when_new():
            sampled = replace(trial, now=trial.now + _FIRST_SAMPLES, age=_FIRST_SAMPLES, queued=_MANY_TASKS)
            if self._certain_error(sampled):
                return self._remark_on_new_pool(trial, error)
        return None

    def _remark_on_new_pool(self, trial: Trial, error: FormulaError) -> Remark:
        message = f"This fails on a new pool, which has no samples and no nodes. {_sentence(error)}"
        fix = _GUARD if error.code == LACKS_SAMPLES else _CORRECT
        return Remark(f"{message} {self._recovery(trial)}", fix)

    def _young_pools(self, new: Trial, lag: timedelta) -> Iterator[Trial]:
        """Yields the new pool as it is at each later run of its formula, with tasks waiting."""
        runs = max(1, SETTLED // self.interval)
        for run in range(1, runs + 1):
            age = self.interval * run
            yield replace(new, now=new.now + age, age=age, lag=lag, queued=_MANY_TASKS)

    def _first_success(self, new: Trial, lag: timedelta) -> timedelta | None:
        """Returns the pool's age when its formula first runs without failing, if that is before it has settled."""
        for trial in self._young_pools(new, lag):
            if isinstance(trial.run(self.formula), Decision):
                return trial.age
        return None

    def _recovery(self, new: Trial) -> str:
        """Says how long a new pool stays empty before its formula stops failing."""
        soonest = self._first_success(new, LAGS[0])
        if soonest is None:
            return f"The pool is still empty after {_SETTLED_TEXT}."
        stays = f"The pool stays empty for {format_duration(soonest)}"
        for lag in LAGS[1:]:
            if self._first_success(new, lag) is None:
                return f"{stays}. If samples are {format_duration(lag)} late, it still is after {_SETTLED_TEXT}."
        latest = self._first_success(new, LAGS[-1])
        if latest is None or latest == soonest:
            return f"{stays}."
        return f"{stays}, or {format_duration(latest)} if samples are {format_duration(LAGS[-1])} late."

    def _doubt_when_settled(self) -> Remark | None:
        """Finds a result that depends on how late the samples are."""
        for trial in self._settled_pools():
            on_time = _outcome_in_words(trial.run(self.formula))
            for lag in LAGS[1:]:
                late = _outcome_in_words(replace(trial, lag=lag).run(self.formula))
                if late != on_time:
                    message = (
                        f"With {trial.queued} task(s) queued, this {on_time} if Batch's samples are on time. If they "
                        f"are {format_duration(lag)} late, it {late}. Microsoft says to expect about a minute."
                    )
                    return Remark(message, _WIDEN)
        return None

    def _doubt_when_new(self) -> Remark | None:
        for trial in self._new_pools():
            error = trial.run(self.formula)
            if isinstance(error, FormulaError) and fails_only_without_samples(self.formula, trial.now):
                fix = "Guard the samples with GetSamplePercent and `? :`, or add a 0, as in `max(0, …)`."
                return Remark(f"This may fail until a new pool's first samples arrive. {_sentence(error)}", fix)
        return None

    def _doubt_when_young(self) -> Remark | None:
        """Finds a guard that asks for less than the `GetSample` behind it."""
        for lag in LAGS:
            for trial in self._young_pools(self._new_pools()[0], lag):
                error = trial.run(self.formula)
                if isinstance(error, FormulaError) and error.code == LACKS_SAMPLES:
                    when = f"when the pool is {format_duration(trial.age)} old"
                    if lag:
                        when += f" and samples are {format_duration(lag)} late"
                    return Remark(f"This fails {when}. {_sentence(error)}", _GUARD)
        return None


def retired_parts(formula: str) -> Iterator[Remark]:
    """Yields remarks on the options and metrics that a formula uses although Batch has retired them."""
    names = names_in(formula)
    if "retaineddata" in names:
        yield Remark(
            "Batch's current API has retired retaineddata. It keeps a node, billed, for as long as its tasks' files.",
            "Upload the tasks' outputs, and use taskcompletion.",
        )
    retired = [f"${metric}" for metric in RETIRED_METRICS if f"${metric}" in names]
    if retired:
        yield Remark(
            f"Batch has retired {', '.join(retired)}, so the formula may fail or read 0.",
            "Scale by tasks, or by $CPUPercent.",
        )


def requeues_by_default(formula: str) -> bool:
    """Tells whether a formula's targets can change over time while it leaves `$NodeDeallocationOption` unset.

    Batch then stops the tasks on the nodes that it removes, and queues them again.
    """
    names = {ALIASES.get(name, name) for name in names_in(formula)}
    # The slots never change, and the numbers of nodes only follow the targets that the formula itself has set.
    fixed = ("TaskSlotsPerNode", "CurrentDedicatedNodes", "CurrentLowPriorityNodes")
    changing = {f"${metric}" for metric in (*METRICS, *RETIRED_METRICS) if metric not in fixed}
    can_change = not names.isdisjoint({"time", "rand", "GetSample", *changing})
    return can_change and OPTION not in assigned_in(formula)


def _missing_target(assigned: set[str]) -> Remark | None:
    if assigned & set(_TARGETS):
        return None
    misspelt = [name for name in sorted(assigned) if difflib.get_close_matches(name, _TARGETS, cutoff=0.8)]
    # YAML's `>` joins the lines of a formula into one, so a `//` comment runs to the formula's end.
    hint = "Under `>`, a comment swallows the rest."
    if misspelt:
        hint = f"{misspelt[0]} is only a variable of your own."
    return Remark(f"This would not scale the pool. It sets neither {DEDICATED} nor {SPOT}. {hint}", _CORRECT)


def _outcome_in_words(result: Decision | FormulaError) -> str:
    if isinstance(result, FormulaError):
        return "fails"
    if result.dedicated and result.spot:
        return f"asks for {result.dedicated} dedicated and {result.spot} Spot node(s)"
    if result.spot:
        return f"asks for {result.spot} Spot node(s)"
    return f"asks for {result.dedicated} node(s)"


def _sentence(error: FormulaError) -> str:
    return f"{str(error).removesuffix('.')}."
