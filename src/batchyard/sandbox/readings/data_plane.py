"""These are the open questions about resizes, schedules, nodes' ids and node users on Batch's data plane.

Each is a row of the table in docs/limits.md. Its first reading is the sandbox's default. A "recording" is a log of real
Batch traffic, from the tests of Microsoft's own SDKs and tools.
"""

from batchyard.sandbox.readings.question import Question

FORMULA_OFF = Question(
    name="formulaOff",
    text="When a formula is switched off while the pool is over its target, "
    "what happens to the tasks on the spare nodes?",
    readings={
        "requeued": "Batch shrinks the pool with its default option, which stops them.",
        "finished": "They finish first.",
    },
    evidence="In a recording the pool resizes, but it has no task. "
    "batchyard first sets a formula that keeps every node.",
    live_step="Lets a formula ask for no nodes under a running task, stops the resize, and switches the formula off.",
)
SHRINK_TIMEOUT = Question(
    name="shrinkTimeout",
    text="Does a resize that only waits for running tasks end at its timeout?",
    readings={
        "givesUp": "It ends with an error, and the busy nodes stay.",
        "waits": "It waits for as long as they run.",
    },
    evidence="The timeout is documented for allocating and for removing nodes. "
    "A drain sets one beyond its own deadline.",
    live_step="Shrinks a pool under a running task with the least timeout, five minutes, and watches for ten.",
)
DISABLED_SCHEDULE = Question(
    name="disabledSchedule",
    text="Can a disabled schedule be changed?",
    readings={
        "refused": "Batch answers `JobScheduleDisabled`.",
        "taken": "It can.",
    },
    evidence="That error code is documented without its operations, and the recordings change only active schedules.",
    live_step="Disables a schedule, and changes its metadata.",
)
SCHEDULE_TIMES = Question(
    name="scheduleTimes",
    text="Does a change to a schedule that leaves out its times start a job?",
    readings={
        "kept": "It does not, and the interval runs on.",
        "restarted": "The interval starts again with a new job.",
    },
    evidence="The API says that a schedule which is left out stays unchanged.",
    live_step="Changes the metadata of a daily schedule whose job has ended, and counts its jobs.",
    why_no_switch="Only by leaving the times out can a client ask for no new job.",
)
FAR_EXPIRY = Question(
    name="farExpiry",
    text="Does Batch take the year 2099 as a node user's expiry?",
    readings={
        "refused": "It answers 400.",
        "taken": "It does.",
    },
    evidence="No limit is documented, and the recordings set no expiry. After a refusal batchyard asks for a year.",
    live_step="Adds such a user to a node.",
)
MISSING_USER = Question(
    name="missingUser",
    text="What does Batch answer when a node user that does not exist is replaced or deleted?",
    readings={
        "otherCode": "404 with a general code.",
        "userNotFound": "404 `NodeUserNotFound`.",
    },
    evidence="That code is in the table of errors, but no recording has it. batchyard goes by the status.",
    live_step="Replaces a user that was never added.",
)
SPOT_NODE_ID = Question(
    name="spotNodeId",
    text="Does a node's id tell whether it is a Spot node?",
    readings={
        "alike": "No, every id ends in `_d`.",
        "marked": "Yes, that of a Spot node ends in `_p`.",
    },
    evidence="The form of an id is not documented. The dedicated nodes of recent recordings end in `_d`, and no "
    "recording has a Spot node. `usage` goes by the id only for a node that is gone. It takes any other ending than "
    "`_p` for the dearer kind, and says that it has guessed.",
    live_step="Makes a pool with one Spot node, and reads its id.",
)

QUESTIONS = (FORMULA_OFF, SHRINK_TIMEOUT, DISABLED_SCHEDULE, SCHEDULE_TIMES, FAR_EXPIRY, MISSING_USER, SPOT_NODE_ID)
