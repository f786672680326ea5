"""These are the open questions about moving a pool to another VM size, and about repairing one."""

from batchyard.sandbox.readings.question import Question

CAPACITY_ERROR = Question(
    name="capacityError",
    text="With which code does a resize fail when the region has too few VMs of a size?",
    readings={
        "timedOut": "`AllocationTimedout`, and only when the resize's timeout has passed.",
        "failed": "`AllocationFailed`.",
        "overconstrained": "`OverconstrainedAllocationRequestError`.",
    },
    evidence="Batch's .NET SDK has all three codes, and microsoft/CromwellOnAzure#531 met the last. Microsoft's "
    "troubleshooting page also has `AllocationFailed` for a bad subnet and for an internal error. batchyard falls "
    "back on all three, unless the details of the first two name a subnet, a policy, a permission, the marketplace or "
    "an internal error.",
    live_step="None, since a lack of capacity cannot be ordered.",
)
IDENTITY_AFTER_PATCH = Question(
    name="identityAfterPatch",
    text="Does a pool keep its managed identity when a PATCH names only its `vmSize`?",
    readings={
        "dropped": "No, it has none afterwards.",
        "kept": "Yes.",
    },
    evidence="Microsoft's page on updating pools says that what a PATCH leaves out stays, but no recording changes "
    "the size of a pool with an identity. batchyard sends the identity along if the caller may, and reads it back.",
    live_step="Deploys a pool without nodes, changes its size, and reads its identity.",
)
# A repair gives its own resizes an odd timeout, one that nobody else would choose. From the timeout that the pool shows
# later, it can tell who resized the pool last. The next two questions are about that.
REMOVAL_TIMEOUT = Question(
    name="removalTimeout",
    text="After nodes are removed by name, does the pool's `resizeTimeout` show the timeout of that removal?",
    readings={
        "hidden": "No, it still shows that of the resize before.",
        "shown": "Yes.",
    },
    evidence="The SDK calls it the timeout of the most recent resize. A repair notes what the pool shows after a "
    "removal, and so can tell later whether someone else has resized it.",
    live_step="Removes a pool's node with an odd timeout, and reads the pool.",
)
TIMEOUT_AFTER_FORMULA = Question(
    name="timeoutAfterFormula",
    text="When a pool's formula is switched off, which `resizeTimeout` does the pool show?",
    readings={
        "earlier": "That of the last resize before the formula was switched on.",
        "default": "The default of 15 minutes.",
    },
    evidence="The SDK calls it the timeout of the most recent resize, and does not say whether a formula's resizes "
    "count. A repair that has switched the formula off does not take the timeout for the mark of a deploy.",
    live_step="Resizes a pool with an odd timeout, switches a formula on and off, and reads the pool.",
)

QUESTIONS = (CAPACITY_ERROR, IDENTITY_AFTER_PATCH, REMOVAL_TIMEOUT, TIMEOUT_AFTER_FORMULA)
