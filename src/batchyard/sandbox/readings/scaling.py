"""These are the open questions about autoscale formulas, their samples and evicted nodes."""

from batchyard.sandbox.readings.question import Question

SAMPLE_LAG = Question(
    name="sampleLag",
    text="How late does a formula see a sample?",
    readings={
        "twoMinutes": "Two minutes, so a third of a three-minute window has arrived.",
        "oneMinute": "One minute, so two thirds have.",
        "none": "At once, so all of it has.",
    },
    evidence=(
        "Microsoft's page on formulas says about a minute. Azure/Batch#120 saw all of a three-minute window, "
        "and a pool in 2025 had 29 of 30 samples."
    ),
    live_step=(
        "On an empty pool whose formula has been on for six minutes, evaluate "
        "`p = $PendingTasks.GetSamplePercent(3 * TimeInterval_Minute)`. "
        "Under 50 is `twoMinutes`, and over 75 is `none`."
    ),
)
SAMPLES_AFTER_ENABLING = Question(
    name="samplesAfterEnabling",
    text="Does an old pool still have its samples when a formula is enabled?",
    readings={
        "lost": "No, not even when one formula replaces another.",
        "keptWhileOn": "Only if autoscale was on already.",
        "kept": "Yes, even if autoscale was off.",
    },
    evidence=(
        "`BatchPool.cs` in microsoft/ga4gh-tes says that there are none whenever autoscale is switched on. "
        "No source covers a replaced formula."
    ),
    live_step=(
        "On an empty pool whose formula has been on for six minutes, enable one that sets "
        "`p = $PendingTasks.GetSamplePercent(10 * TimeInterval_Minute)`, and read `p` in the pool's last run. "
        "Disable it, enable it after 30 s, and read `p` again. Both 0 is `lost`, and neither is `kept`."
    ),
)
TARGET_AFTER_ENABLING = Question(
    name="targetAfterEnabling",
    text="What does `$TargetDedicatedNodes` read as in the first run of a formula?",
    readings={
        "zero": "Zero, whatever the pool's size.",
        "poolTarget": "The target that the pool had.",
    },
    evidence=(
        "Microsoft's page says that a pool's fixed targets are ignored when a formula is evaluated. "
        "Its formula for keeping a pool's size reads `$CurrentDedicatedNodes` instead."
    ),
    live_step=(
        "On a fixed pool of one dedicated node, enable `t = $TargetDedicatedNodes; $TargetDedicatedNodes = 1`, "
        "and read `t` in the pool's last run."
    ),
)
NO_SAMPLES = Question(
    name="noSamples",
    text="What does `GetSample` give when there are no samples?",
    readings={
        "refused": "A window fails even at 0%. `GetSample(1)` is an empty list, of which `max` or `avg` fails.",
        "empty": "Both are an empty list.",
        "zero": "Both are one sample of 0.",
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
        # The operator `||` is named in words, since this text goes into a Markdown table.
        "bothSides": "Yes, so it cannot guard a `GetSample`. The same goes for the operator for or.",
        "shortCircuit": "No.",
    },
    evidence="Microsoft's examples and the fix for Azure/batch-shipyard#138 guard only with `? :`, which is lazy.",
    live_step=(
        "On a new empty pool with a formula, evaluate `x = 0 && max($PendingTasks.GetSample(TimeInterval_Day, 100))`. "
        "An error is `bothSides`."
    ),
)
SUNDAY = Question(
    name="sundayNumber",
    text="Which `weekday` is Sunday?",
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
    evidence="MicrosoftDocs/azure-docs#128508 says that it sometimes does. It was closed unmerged, and gives no time.",
    live_step=(
        "None settles it, since Batch has no call that evicts a node. "
        "If a Spot node is evicted during the test, the states that it was seen in tell."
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
