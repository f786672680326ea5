"""These are the open questions about autoscale formulas, their samples and evicted nodes."""

from batchyard.sandbox.readings.question import Question

SAMPLE_LAG = Question(
    name="sampleLag",
    text="How long does it take until an autoscale formula can see a new sample of a metric?",
    readings={
        "twoMinutes": "Two minutes, so a formula sees a third of the samples of the last three minutes.",
        "oneMinute": "One minute, so it sees two thirds of them.",
        "none": "No time, so it sees all of them.",
    },
    evidence=(
        "Microsoft's page on formulas says about a minute. In Azure/Batch#120 a formula saw all the samples of the "
        "last three minutes, and a pool in 2025 had 29 of 30 samples."
    ),
    live_step=(
        "On an empty pool whose formula has been on for six minutes, evaluate "
        "`p = $PendingTasks.GetSamplePercent(3 * TimeInterval_Minute)`. "
        "Under 50 is `twoMinutes`, and over 75 is `none`."
    ),
)
SAMPLES_AFTER_ENABLING = Question(
    name="samplesAfterEnabling",
    text="When a formula is enabled on a pool that has existed for a while, can it see the samples from before?",
    readings={
        "lost": "No, not even when one formula replaces another.",
        "keptWhileOn": "Only if autoscale was on already.",
        "kept": "Yes, even if autoscale was off.",
    },
    evidence=(
        "`BatchPool.cs` in microsoft/ga4gh-tes says that there are no samples just after autoscale is switched on. No "
        "source covers a replaced formula."
    ),
    live_step=(
        "On an empty pool whose formula has been on for six minutes, enable one that sets `p = "
        "$PendingTasks.GetSamplePercent(10 * TimeInterval_Minute)`, and read `p` in the result of the formula's last "
        "run. Disable it, enable it after 30 s, and read `p` again. If `p` is 0 both times, the reading is `lost`. If "
        "it is 0 neither time, the reading is `kept`."
    ),
)
TARGET_AFTER_ENABLING = Question(
    name="targetAfterEnabling",
    text="Which value does `$TargetDedicatedNodes` have in the first run of a formula?",
    readings={
        "zero": "Zero, whatever the pool's size.",
        "poolTarget": "The target that the pool had.",
    },
    evidence=(
        "Microsoft's page says that a pool's fixed targets are ignored when a formula is evaluated. "
        "Its formula for keeping a pool's size reads `$CurrentDedicatedNodes` instead."
    ),
    live_step=(
        "On a fixed pool of one dedicated node, enable `t = $TargetDedicatedNodes; $TargetDedicatedNodes = 1`, and "
        "read `t` in the result of the formula's last run."
    ),
)
NO_SAMPLES = Question(
    name="noSamples",
    text="What does `GetSample` give when there are no samples?",
    readings={
        "refused": "Asking for the samples of a period fails, even if 0% of them are required. `GetSample(1)` gives "
        "an empty list, on which `max` and `avg` fail.",
        "empty": "An empty list, both for a period and for `GetSample(1)`.",
        "zero": "One sample of 0, both for a period and for `GetSample(1)`.",
    },
    evidence=(
        "In Azure/batch-shipyard#138, `val(GetSample(1), 0)` passed on a new pool. "
        "Microsoft's examples write `max(0, GetSample(1))`, as if the list could be empty."
    ),
    live_step=(
        "On a new empty pool with a formula, evaluate "
        "`n = len($PendingTasks.GetSample(2 * TimeInterval_Hour, 3 * TimeInterval_Hour, 0))`. "
        "An error is `refused`, 0 is `empty`, and 1 is `zero`."
    ),
)
LOGICAL_OPERATORS = Question(
    name="logicalOperators",
    text="Does `&&` evaluate its right side when the left is false?",
    readings={
        "bothSides": "Yes, so it cannot keep a `GetSample` that would fail from running. The logical OR operator also "
        "evaluates both sides.",
        "shortCircuit": "No.",
    },
    evidence="Microsoft's examples and the fix for Azure/batch-shipyard#138 guard a `GetSample` only with `? :`, "
    "which evaluates just the branch that it chooses.",
    live_step=(
        "On a new empty pool with a formula, evaluate `x = 0 && max($PendingTasks.GetSample(TimeInterval_Day, 100))`. "
        "An error is `bothSides`."
    ),
)
SUNDAY = Question(
    name="sundayNumber",
    text="In a formula, which number does `weekday` give for Sunday?",
    readings={"zero": "0.", "seven": "7."},
    evidence="Microsoft's page says only that Monday is 1.",
    live_step='On an empty pool with a formula, evaluate `d = time("2030-06-30T12:00:00Z").weekday`.',
)
RETIRED_METRICS = Question(
    name="retiredMetrics",
    text="What becomes of a formula that reads a retired metric, such as `$MemoryBytes`?",
    readings={"fails": "Its runs fail.", "zero": "It runs. The sandbox gives the metric as 0."},
    evidence="Microsoft's page listed ten such metrics in 2019. Later copies of its list have none of them.",
    live_step="On an empty pool with a formula, evaluate `m = max(0, $MemoryBytes.GetSample(1))`. An error is `fails`.",
)
EVICTION = Question(
    name="evictedNodeState",
    text="Does an evicted Spot node show as `unusable` before it shows as `preempted`?",
    readings={
        "unusableFirst": "Yes. In the sandbox that lasts two minutes of the autoscale clock.",
        "preemptedAtOnce": "No.",
    },
    evidence="The pull request MicrosoftDocs/azure-docs#128508 says that it sometimes does, but not for how long. It "
    "was closed without being merged.",
    live_step=(
        "None settles it, since Batch has no call that evicts a node. If a Spot node happens to be evicted during the "
        "test, the states that it goes through give the answer."
    ),
)

QUESTIONS: tuple[Question, ...] = (
    SAMPLE_LAG,
    SAMPLES_AFTER_ENABLING,
    TARGET_AFTER_ENABLING,
    NO_SAMPLES,
    LOGICAL_OPERATORS,
    SUNDAY,
    RETIRED_METRICS,
    EVICTION,
)
