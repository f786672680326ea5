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
    evidence="Batch's .NET SDK has all three codes, and microsoft/CromwellOnAzure#531 reports the last. Microsoft's "
    "troubleshooting page also has `AllocationFailed` for a bad subnet and for an internal error. On any of the "
    "three, batchyard tries the pool's next VM size. It does not if one of the first two comes with details that name "
    "a subnet, a policy, a permission, the marketplace or an internal error.",
    live_step="None, since a test cannot make a region run out of VMs.",
)
IDENTITY_AFTER_PATCH = Question(
    name="identityAfterPatch",
    text="Does a pool keep its managed identity when a PATCH names only its `vmSize`?",
    readings={
        "dropped": "No, it has none afterwards.",
        "kept": "Yes.",
    },
    evidence="Microsoft's page on updating pools says that a PATCH keeps the properties that it leaves out, but no "
    "recording changes the size of a pool with an identity. batchyard names the identity in the PATCH if the caller "
    "has the right to assign it, and then checks that the pool still has it.",
    live_step="Deploys a pool without nodes, changes its size, and reads its identity.",
)
# `batchyard pool repair` gives its own resizes a timeout that nobody else would choose. From the timeout that the pool
# shows later, it can tell who resized the pool last. The next two questions are about that.
REMOVAL_TIMEOUT = Question(
    name="removalTimeout",
    text="After nodes are removed by name, does the pool's `resizeTimeout` show the timeout of that removal?",
    readings={
        "hidden": "No, it still shows the timeout of the previous resize.",
        "shown": "Yes.",
    },
    evidence="The SDK describes `resizeTimeout` as the timeout of the most recent resize. `batchyard pool repair` "
    "notes what the pool shows after a removal, and so can tell later whether someone else has resized it.",
    live_step="Removes a pool's node with an unusual timeout, and reads the pool's `resizeTimeout`.",
)
TIMEOUT_AFTER_FORMULA = Question(
    name="timeoutAfterFormula",
    text="When a pool's formula is switched off, which `resizeTimeout` does the pool show?",
    readings={
        "earlier": "The timeout of the last resize before the formula was switched on.",
        "default": "The default of 15 minutes.",
    },
    evidence="The SDK describes `resizeTimeout` as the timeout of the most recent resize, and does not say whether a "
    "formula's resizes count. So after `batchyard pool repair` has switched a formula off, it does not treat the "
    "timeout that the pool shows as a sign that a deploy has resized the pool.",
    live_step="Resizes a pool with an unusual timeout, switches a formula on and off, and reads the pool's "
    "`resizeTimeout`.",
)

QUESTIONS = (CAPACITY_ERROR, IDENTITY_AFTER_PATCH, REMOVAL_TIMEOUT, TIMEOUT_AFTER_FORMULA)
