"""These are the open questions about mounts, packages and commands on a node.

The first of a question's readings is the one that the sandbox acts out by default. `Question` explains the fields.
"""

from batchyard.sandbox.readings.question import Question

BLOBFUSE_VERSION = Question(
    name="blobfuseVersion",
    text="Which version of blobfuse2 does a node get?",
    readings={
        "old": "Version 2.3. It refuses newer flags, and its option `direct_io` does not switch blobfuse's own caches "
        "off.",
        "current": "Version 2.5 or later.",
    },
    evidence="Batch's mount script, quoted in Azure/Batch#194, installs blobfuse2 without naming a version. An image "
    "or its package source may hold an older one.",
    live_step="Make a one-node pool whose blob mount has `options: --cleanup-on-start`. Only 2.5 or later mounts it.",
)
BLOB_CACHE_AFTER_REBOOT = Question(
    name="blobCacheAfterReboot",
    text="Is blobfuse's cache folder empty when a node mounts again after a reboot?",
    readings={
        "kept": "No. Files stay in it, and by default blobfuse refuses to mount with a cache folder that is not empty.",
        "emptied": "Yes.",
    },
    evidence="blobfuse empties the folder only when it shuts down cleanly. Azure/azure-storage-fuse#1843 shows a "
    "reboot that left files. The part of Batch's mount script that is public only creates the folder.",
    live_step="Mount a container with a long timeout for cached files, write a file in a task, and reboot the node. "
    "The node becomes usable again only if the folder was emptied.",
)
SECOND_BLOB_MOUNT = Question(
    name="secondBlobMount",
    text="Can a node with Ubuntu 24.04 mount a second blob container?",
    readings={"works": "Yes.", "fails": "No. The node is unusable, and the deploy says to choose another image."},
    evidence="In March 2025 the second mount failed because a key file already existed (Azure/Batch#190, still open). "
    "Batch's mount script of September 2025 removes that file first (Azure/Batch#194). So the sandbox's default is "
    "`works`, although that is the milder reading.",
    live_step="Make a one-node pool on `ubuntu-24.04` with two blob mounts, and see whether the node is usable.",
)
PACKAGE_VARIABLE_CASE = Question(
    name="packageVariableCase",
    text="On a Linux node, in which letter case is the name of the variable that holds an application package's "
    "folder?",
    readings={
        "upper": "In capitals only.",
        "kept": "As the application and version are spelled, and also in capitals.",
        "lower": "With the application and version in lower case.",
    },
    evidence="Batch's page on packages says that the case is kept. Node agent 1.8.2 added a variable that keeps the "
    "case, beside the one in capitals. No source shows a package version with letters.",
    live_step="Give a pool the application `Probe` with the version `1-Rc`, and print `env` in a task.",
)
PACKAGE_WITHOUT_ROLE = Question(
    name="packageWithoutRole",
    text="What becomes of a node whose identity may not yet read its package?",
    readings={
        "emptyFolder": "It starts. The package's variable names an empty folder.",
        "noFolder": "It starts. The variable names a folder that does not exist.",
        "noVariable": "It starts without the variable.",
        "unusable": "It is unusable, with `ApplicationPackageError`.",
    },
    evidence="Microsoft's troubleshooting page on managed identities in pools says that the node becomes idle without "
    "the package. Node agent 1.10.7 changed how such a download ends.",
    live_step="Give the account a node identity that has no role, and start a node that has a package and no start "
    "task. Read its state, then list the variable's folder in a task.",
)
REFUSED_NODE_ERROR = Question(
    name="refusedNodeError",
    text="When a registry, a vault or a package's storage refuses a node's identity, does the node's error say so?",
    readings={"bare": "No. It has only a general code and message.", "detailed": "Yes, in its details."},
    evidence="No recording has a failed node. Microsoft's troubleshooting page shows `ApplicationPackageError` with a "
    "general message.",
    live_step="Have a node fetch a certificate as an identity that has no role on it, and read the node's errors.",
)
REFUSED_UPLOAD_CODE = Question(
    name="refusedUploadCode",
    text="Which error code does a task get when storage refuses its upload?",
    readings={"misc": "`FileUploadMiscError`.", "accessDenied": "`FileUploadAccessDenied`."},
    evidence="Microsoft documents `ResourceContainerAccessDenied` for downloads, and no code was found for uploads. "
    "One public project names roles or the network as the cause of `FileUploadMiscError`.",
    live_step="Add a task that uploads a file to a container on which the pool has no role, and read its failure.",
)
REACTIVATING_FAILED_UPLOAD = Question(
    name="reactivatingFailedUpload",
    text="Can a task that exited with 0, and failed only in its upload, be reactivated?",
    readings={"refused": "No. Batch answers `TaskSucceeded`.", "allowed": "Yes."},
    evidence="The SDK says that reactivation fails for a task that completed successfully, with an exit code of 0.",
    live_step="Add a task that uploads a file to a container on which the pool has no role, and reactivate it.",
)
DELETED_TASK_ID = Question(
    name="deletedTaskId",
    text="Is a deleted task's id free as soon as the task is no longer listed?",
    readings={
        "taken": "No. For a moment, Batch answers `TaskExists` when a task with that id is added.",
        "free": "Yes.",
    },
    evidence="The API says that a task is deleted at once, and its subtasks later. It does not say when the id can be "
    "used again.",
    live_step="Delete a finished task, add one with the same id at once, and read the answer.",
)
VARIABLE_EXPANSION = Question(
    name="variableExpansion",
    text="Does the node agent expand other variables inside a variable's value?",
    readings={"expanded": "Yes: `$NAME` and `${NAME}`, and on Windows `%NAME%`.", "literal": "No."},
    evidence="The change log of node agent 1.3.0.9 mentions a fix for a loop in such an expansion. It does not say "
    "which syntax is expanded.",
    live_step="Add a task with the variable `A` set to `$AZ_BATCH_JOB_ID`, and the command `printenv A`.",
)
CERTIFICATE_ARRIVAL = Question(
    name="certificateArrival",
    text="Has the Key Vault extension made the link to a certificate's file by the time that the start task runs?",
    readings={"late": "No. The link appears a moment later.", "early": "Yes."},
    evidence="batchyard tells the extension to finish its first download before it reports success. No source says "
    "that Batch waits for that report.",
    live_step="Give a pool a certificate, and override its start task to list the extension's folder at once.",
)
CERTIFICATE_FROM_SECRET = Question(
    name="certificateFromSecret",
    text="Does the Key Vault extension deliver a PEM file that is stored as a plain secret, and not as a Key Vault "
    "certificate, if the node's identity has a role only on that secret?",
    readings={
        "refused": "No, and the node fails.",
        "delivered": "Yes. On Linux it appears under the link name that batchyard gave it, and on Windows the group "
        "`Users` may read its key.",
    },
    evidence="The extension's settings take the address of a secret. But no source shows it with a secret that does "
    "not belong to a certificate.",
    live_step="Deploy a one-node pool with a `pem` certificate. Its start task fails if the file does not arrive.",
    why_no_switch="The sandbox cannot run the extension. It could only make the node fail, which the fault "
    "`unusableNodes` already does.",
)
DATA_DISK_LINKS = Question(
    name="dataDiskLinks",
    text="At which path does a Linux node put the link to a data disk?",
    readings={"byLun": "`/dev/disk/azure/data/by-lun/N`.", "scsi": "`/dev/disk/azure/scsi1/lunN`."},
    evidence="It depends on the VM size's disk controller and on the image. batchyard's script that formats data "
    "disks has not run on a real disk.",
    live_step="Give a pool a data disk with a `path`, so that the pool's probe task writes to the disk. In a task, "
    "list `/dev/disk/azure`.",
)
WINDOWS_SCRIPTS = Question(
    name="windowsScripts",
    text="Do batchyard's scripts for cmd and PowerShell 5.1 work on a Windows node?",
    readings={"differ": "No. A node or task fails.", "work": "Yes."},
    evidence="They have run under PowerShell 7 for Linux, and in part under Wine's cmd. The script that formats a "
    "disk has not run. batchyard writes a command's script into the folder that holds the task's stdout, and "
    "Microsoft does not promise that this folder is writable.",
    live_step="Deploy one Windows node with a package and a data disk, and reboot it. Then run a command of several "
    "lines with `rem`, `goto` and a sweep value that holds `&` and `%PATH%`.",
    why_no_switch="The sandbox runs no Windows command.",
)
COORDINATION_PROCESS = Question(
    name="coordinationProcess",
    text="If an MPI task's coordination command leaves a process in the background, when does that process end?",
    readings={"outlives": "Some time after the task.", "withTask": "With the task."},
    evidence="The API describes such a background service, and says that subtasks are deleted later than the task.",
    live_step="Have a coordination command leave a loop that adds a line to a shared file ten times a second. "
    "See in the next task whether the file still grows.",
)
CONTAINER_RUNTIME = Question(
    name="containerRuntime",
    text="Does Batch give a container the host's network and InfiniBand, and does it run an MPI task's coordination "
    "command and main command in the same container?",
    readings={"no": "No. MPI in a container fails, or falls back to TCP.", "yes": "Yes."},
    evidence="Node agent 1.7.2 added InfiniBand for containers. When Batch Shipyard lets Batch start a container, it "
    "passes no option for devices or for the network.",
    live_step="Run `hostname` under Open MPI in a container on two nodes. InfiniBand is not tried, since the VM sizes "
    "that have it cost too much.",
    why_no_switch="The sandbox's containers always share their node's network, and the sandbox has no InfiniBand.",
)
EMPTY_ENTRYPOINT = Question(
    name="emptyEntrypoint",
    text="Does the container run option `--entrypoint=`, with no program, switch an image's entrypoint off?",
    readings={"ignored": "No. batchyard therefore advises `--entrypoint=/usr/bin/env`.", "cleared": "Yes."},
    evidence="Batch parses a container's run options itself. MicrosoftDocs/azure-docs#94943 shows `--entrypoint` only "
    "with a program.",
    live_step="Run `echo ok` with that option, in an image that has an entrypoint.",
)
REMOVED_IMAGE = Question(
    name="removedImage",
    text="What becomes of a task whose image the node once pulled, and `containers.prune` has since removed?",
    readings={
        "fails": "It fails, since the node agent assumes that the image is still there.",
        "pulledAgain": "It runs.",
    },
    evidence="The node agent's change log says that since 1.2.0.11 it asks Docker whether an image is present before "
    "it pulls it. No source says whether it remembers the answer. So batchyard never removes a prefetched image. It "
    "removes others only when the disk is filling up, since a full disk would make the node unusable.",
    live_step="On one node of a container pool, run a task, have a service remove its image, and run it again.",
    why_no_switch="The sandbox's nodes have no Docker, and share one store of images.",
)
APPTAINER_PACKAGES = Question(
    name="apptainerPackages",
    text="On Batch's VM images, can Apptainer be installed from its PPA or from EPEL, and can it then pull a "
    "container image?",
    readings={"fails": "No. The start task or the task fails, and shows why.", "works": "Yes."},
    evidence="Tasks run under Apptainer 1.4 in the sandbox. The installation and Apptainer's own pull have not run.",
    live_step="Deploy one node with `apptainer: true`, and run `echo ok` in a small public image.",
    why_no_switch="The sandbox's nodes reach no package source or registry, so the sandbox itself provides Apptainer "
    "and the image.",
)

QUESTIONS: tuple[Question, ...] = (
    BLOBFUSE_VERSION,
    BLOB_CACHE_AFTER_REBOOT,
    SECOND_BLOB_MOUNT,
    PACKAGE_VARIABLE_CASE,
    PACKAGE_WITHOUT_ROLE,
    REFUSED_NODE_ERROR,
    REFUSED_UPLOAD_CODE,
    REACTIVATING_FAILED_UPLOAD,
    DELETED_TASK_ID,
    VARIABLE_EXPANSION,
    CERTIFICATE_ARRIVAL,
    CERTIFICATE_FROM_SECRET,
    DATA_DISK_LINKS,
    WINDOWS_SCRIPTS,
    COORDINATION_PROCESS,
    CONTAINER_RUNTIME,
    EMPTY_ENTRYPOINT,
    REMOVED_IMAGE,
    APPTAINER_PACKAGES,
)
