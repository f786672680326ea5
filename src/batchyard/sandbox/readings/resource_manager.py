"""These are the open questions about Resource Manager, and about azure-native in front of it."""

from batchyard.sandbox.readings.question import Question

WHOLE_POOL_PUT = Question(
    name="wholePoolPut",
    text="Does Resource Manager accept a PUT of an existing pool's whole definition, with only its scale, metadata or "
    "tags changed?",
    readings={
        "refused": "It answers `PropertyCannotBeUpdated`.",
        "taken": "It changes what differs.",
    },
    evidence="API versions before 2024-07-01 refused it (Azure/Batch#153, Azure/terraform-provider-azapi#263). "
    "batchyard never sends such a request.",
    live_step="Makes a pool with one node, and sends the same definition again.",
)
PATCH_WHILE_RESIZING = Question(
    name="patchWhileResizing",
    text="Does Resource Manager change the metadata or tags of a pool that is resizing?",
    readings={
        "refused": "It answers 409.",
        "taken": "It changes them, and the resize goes on.",
    },
    evidence="It is not documented. After a refusal batchyard waits for the resize to end. If the resize is waiting "
    "for running tasks, batchyard pauses it instead.",
    live_step="Changes a pool's metadata while the pool is shrinking and a task still runs on it.",
)
POOL_TAGS = Question(
    name="poolTags",
    text="What does a PATCH do with a pool's tags?",
    readings={
        "merged": "It adds to them, and removes a tag only if its value is null.",
        "replaced": "It replaces them all.",
        "dropped": "Azure stores no tags on a pool.",
    },
    evidence="The API has had `tags` on a pool since 2024-07-01, but no recording shows a pool with tags. After "
    "batchyard has set the tags, it reads them back to see what Azure did.",
    live_step="Patches one tag onto a pool that has another, and reads both.",
)
LATER_PROPERTIES = Question(
    name="laterProperties",
    text="Does Azure add properties to a resource after it was made, which a refresh then shows as a change?",
    readings={
        "added": "Yes. A public IP address then names its NAT gateway, an availability set its VMs, and a private "
        "endpoint its DNS records. A pool gains default values.",
        "none": "No. A resource reads back as it was made.",
    },
    evidence="In a refresh, azure-native copies into a resource's inputs each property that has appeared since it "
    "last read the resource. batchyard ignores the properties that Azure fills in according to its schemas.",
    live_step="Refreshes the stack, and compares each resource's inputs with those before.",
)
KEYLESS_PACKAGES = Question(
    name="keylessPackages",
    text="Do application packages work when the Batch account's auto-storage allows no access keys?",
    readings={
        "work": "Batch signs a package's URL as the account's identity.",
        "fail": "Batch needs a key. The package's upload then fails, which stops the deploy before any pool changes.",
    },
    evidence="Auto-storage has a mode in which Batch signs in with a managed identity. No recording uploads a package "
    "in that mode.",
    live_step="Deploys a pool with a package.",
    why_no_switch="batchyard could work under both readings only by allowing access keys in every stack.",
)
OMITTED_AUTO_STORAGE = Question(
    name="omittedAutoStorage",
    text="Does an update of a Batch account that leaves out `autoStorage` unlink the storage account?",
    readings={
        "kept": "The link stays, even when the storage account is then deleted.",
        "unlinked": "The link goes.",
    },
    evidence="It is not documented. Batch's team says to unlink it by setting `autoStorage` to null "
    "(Azure/azure-rest-api-specs#21291). If the link has stayed, batchyard sends that null in a PATCH, and deletes "
    "the storage only once the link is gone.",
    live_step="Deploys with `account.autoStorage: false`, and sees whether the PATCH was needed.",
)
BATCH_API_RETIREMENT = Question(
    name="batchApiRetirement",
    text="Does Azure still serve the Batch API version that azure-native 3.29 sends, 2024-07-01?",
    readings={
        "served": "It still does.",
        "retired": "It has stopped, and only a later azure-native can make a pool.",
    },
    evidence="Azure/Batch#140 announces the end of versions before 2025-06-01, without a date.",
    live_step="Reads the account with that version.",
    why_no_switch="Once that version is retired, azure-native 3.29 can deploy nothing. So the tests instead upgrade "
    "azure-native to a release that sends 2025-06-01.",
)
SOVEREIGN_CLOUDS = Question(
    name="sovereignClouds",
    text="Do the US Government and China clouds serve the API versions that batchyard sends?",
    readings={
        "served": "They do.",
        "notServed": "They serve only older versions, and the first call fails with Azure's own error.",
    },
    evidence="No recording comes from those clouds.",
    live_step="Reads the account and its pools with those versions. That settles it only if the live tests run in a "
    "region of such a cloud.",
    why_no_switch="The sandbox has one cloud.",
)
NODE_COUNT_METRICS = Question(
    name="nodeCountMetrics",
    text="Is each sample of a metric such as `UnusableNodeCount` the count of the whole account?",
    readings={
        "account": "It is, so its minimum over a period is the number of nodes that were in that state throughout.",
        "perPool": "Each pool sends its own samples. One healthy pool then keeps the minimum low, so the alerts on "
        "nodes and cores stay silent.",
    },
    evidence="Microsoft describes these metrics as counts for the account. It also advises taking their average, "
    "which is right only for such counts. batchyard's alerts use the minimum, since an average cannot tell a brief "
    "eviction from a lasting fault.",
    live_step="Reads the minimum of `TotalNodeCount` while one pool has a node and another has none.",
    why_no_switch="The sandbox has no Azure Monitor.",
)
ALERT_EVENTS = Question(
    name="alertEvents",
    text="Do Batch's events reach a Log Analytics workspace with the columns and the words that batchyard's alerts "
    "look for?",
    readings={
        "differ": "They do not. An alert that names a pool then stays silent, or fires for a resize that was only "
        "stopped.",
        "match": "They do.",
    },
    evidence="Microsoft's own queries show a few columns, and the rest follow from the events' schemas. No page says "
    "which task type a start task's event has, which message a failed resize has, or whether a job that ends by "
    "itself counts as terminated. batchyard's queries ignore letter case, and it also watches failed start tasks "
    "through a metric.",
    live_step="Makes a start task and a formula fail, and runs the alerts' queries. It does not try the alerts on "
    "resizes and jobs.",
    why_no_switch="The sandbox has no Azure Monitor.",
)

QUESTIONS = (
    WHOLE_POOL_PUT,
    PATCH_WHILE_RESIZING,
    POOL_TAGS,
    LATER_PROPERTIES,
    KEYLESS_PACKAGES,
    OMITTED_AUTO_STORAGE,
    BATCH_API_RETIREMENT,
    SOVEREIGN_CLOUDS,
    NODE_COUNT_METRICS,
    ALERT_EVENTS,
)
