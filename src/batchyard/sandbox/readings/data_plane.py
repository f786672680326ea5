"""These are the open questions about resizes, schedules, nodes' ids and node users on Batch's data plane.

Each is a row of the table in docs/limits.md. Its first reading is the sandbox's default. A "recording" is a log of real
Batch traffic, from the tests of Microsoft's own SDKs and tools.
"""

from batchyard.sandbox.readings.question import Question

FORMULA_OFF = Question(
    name="formulaOff",
    text="When a pool's autoscale formula is switched off while the pool has more nodes than its target, what happens "
    "to the tasks on the extra nodes?",
    readings={
        "requeued": "Batch shrinks the pool with its default option, which stops the tasks and queues them again.",
        "finished": "They finish first.",
    },
    evidence="In a recording the pool resizes, but it runs no task. Before batchyard switches a formula off, it sets "
    "one that keeps every node.",
    live_step="Sets a formula that asks for no nodes while a task runs, stops the resize, and switches the formula "
    "off.",
)
SHRINK_TIMEOUT = Question(
    name="shrinkTimeout",
    text="Does a resize that only waits for running tasks end at its timeout?",
    readings={
        "givesUp": "It ends with an error, and the busy nodes stay.",
        "waits": "It waits for as long as the tasks run.",
    },
    evidence="The timeout is documented for allocating and for removing nodes. When batchyard drains a pool, it gives "
    "the resize a timeout that is longer than its own wait for the tasks.",
    live_step="Shrinks a pool while a task runs, with the shortest timeout allowed, five minutes. It then watches the "
    "pool for ten minutes.",
)
DISABLED_SCHEDULE = Question(
    name="disabledSchedule",
    text="Can a disabled schedule be changed?",
    readings={
        "refused": "Batch answers `JobScheduleDisabled`.",
        "taken": "It can.",
    },
    evidence="That error code is documented, but not which operations return it. The recordings change only active "
    "schedules.",
    live_step="Disables a schedule, and changes its metadata.",
)
SCHEDULE_TIMES = Question(
    name="scheduleTimes",
    text="Does an update of a job schedule start a new job, if the request leaves out the `schedule` property, which "
    "holds the times?",
    readings={
        "kept": "It does not, and the next job starts when it was due.",
        "restarted": "It does, and the interval is counted from that job.",
    },
    evidence="The API says that the times stay unchanged if a request leaves out `schedule`.",
    live_step="Changes the metadata of a daily schedule whose job has ended, and counts its jobs.",
    why_no_switch="A client has no other way to update a schedule without starting a job, so batchyard could do "
    "nothing about `restarted`.",
)
FAR_EXPIRY = Question(
    name="farExpiry",
    text="Does Batch accept the year 2099 as a node user's expiry?",
    readings={
        "refused": "It answers 400.",
        "taken": "It does.",
    },
    evidence="No limit is documented, and the recordings set no expiry. If Batch refuses the date, batchyard tries "
    "again with an expiry one year from now.",
    live_step="Adds such a user to a node.",
)
MISSING_USER = Question(
    name="missingUser",
    text="What does Batch answer when a node user that does not exist is replaced or deleted?",
    readings={
        "otherCode": "404 with a general code.",
        "userNotFound": "404 `NodeUserNotFound`.",
    },
    evidence="`NodeUserNotFound` is in Batch's table of error codes, but no recording has it. batchyard looks only at "
    "the status 404, and not at the code.",
    live_step="Replaces a user that was never added.",
)
SPOT_NODE_ID = Question(
    name="spotNodeId",
    text="Does a node's id tell whether it is a Spot node?",
    readings={
        "alike": "No, every id ends in `_d`.",
        "marked": "Yes, a Spot node's id ends in `_p`.",
    },
    evidence="The form of an id is not documented. In recent recordings the ids of dedicated nodes end in `_d`, and "
    "no recording has a Spot node. `batchyard usage` relies on the id only for a node that no longer exists. Unless "
    "the id ends in `_p`, it prices that node as dedicated, which costs more. It says that it has guessed.",
    live_step="Makes a pool with one Spot node, and reads its id.",
)

QUESTIONS = (FORMULA_OFF, SHRINK_TIMEOUT, DISABLED_SCHEDULE, SCHEDULE_TIMES, FAR_EXPIRY, MISSING_USER, SPOT_NODE_ID)
