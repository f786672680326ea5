"""The id, severity and meaning of every rule. The texts are for users, since docs/checks.md is made from them."""

from typing import NamedTuple

from batchyard.findings import Severity


class Description(NamedTuple):
    """A rule's entry in the catalogue."""

    severity: Severity
    """This is the rule's usual severity. A single problem may have another."""
    finds: str
    can_be_ignored: bool = True


def _error(finds: str) -> Description:
    return Description("error", finds)


def _warning(finds: str) -> Description:
    return Description("warning", finds)


def _fatal(finds: str) -> Description:
    """Describes an error that cannot be ignored, because the program could not run past it."""
    return Description("error", finds, can_be_ignored=False)


SECTIONS = {
    "Reading the config": {
        "unreadable-file": _fatal(
            "A stack file is missing, is not YAML or not UTF-8, or is over 5 MB, or its YAML aliases expand to far "
            "more than that."
        ),
        "config-too-large": _error(
            "The config comes to more than 128 KiB of JSON. Pulumi passes it to Python in one environment variable, "
            "and Linux starts no program with a larger one."
        ),
        "unknown-key": _fatal("The config has a key that batchyard does not know."),
        "retired-key": _fatal("The config has a key for a feature that Azure no longer has."),
        "missing-key": _fatal(
            "A required key is missing. A missing region is only a warning in `batchyard check`, since an environment "
            "variable may set it when you deploy."
        ),
        "conflicting-keys": _fatal("Two keys exclude each other, or a key would have no effect beside the others."),
        "wrong-type": _fatal("A value is of the wrong kind, such as a list where a map belongs."),
        "invalid-value": _fatal("A value is not in the form that its key takes."),
        "out-of-range": _fatal("A number, a length or a count is outside what Azure allows."),
        "quote-it": _fatal(
            "A value needs quotes, because YAML would change it. It turns 22.10 into 22.1 and 0750 into 488, and "
            "rewrites dates."
        ),
        "missing-file": _fatal("A local file that the config names cannot be read."),
        "unknown-reference": _fatal(
            "The config refers to a pool, container, task or the like that it does not declare."
        ),
        "name-clash": _error(
            "Two names or ids differ only in letter case, which Azure ignores. Or a name is one that Azure or the "
            "node's system has taken."
        ),
        "bad-name": _error("A name under `names` breaks Azure's rules for its kind of resource."),
        "unused-name": _error("An entry under `names` is for a resource that the stack does not make."),
        "wrong-namespace": _error(
            "A section is outside the `batchyard:` namespace, so it would be ignored. This is only a warning for a "
            "name that your own program might use, such as `tags`."
        ),
        "stack-reference": _fatal(
            "A value comes from an output that the other stack does not have, or that is secret. `batchyard check` "
            "does not read other stacks, so it cannot find this."
        ),
        "not-checked": _warning(
            "`batchyard check` has left a part of the config to the preview, because it comes from another stack or "
            "from a Pulumi ESC environment. Or it has found no stack with a job file's pool."
        ),
        "not-filled-in": _warning(
            "The config still has a `to-fill-in` that `batchyard import` left for you to replace."
        ),
        "placeholder-id": _warning(
            "An id looks like a placeholder for a real one, such as a subscription or principal id of all zeros."
        ),
        "bad-override": _fatal(
            "An entry under `overrides` does not fit the inputs of the azure-native resource, or sets something that "
            "Batch has retired."
        ),
    },
    "Secrets": {
        "secret-not-set": _fatal(
            "The config refers to a secret that has no value. This is only a warning in `batchyard check`, since you "
            "may set it before you deploy."
        ),
        "plain-secret": _fatal(
            "A value in `batchyard:secrets` is not encrypted, or a key that takes a secret's name was given a value."
        ),
        "misplaced-secret": _fatal("An encrypted value is somewhere other than in `batchyard:secrets`."),
        "looks-like-a-secret": _error(
            "An unencrypted value has the form of a key or token, or its name says that it is a password. A name "
            "that ends in `D_PWD`, such as `PROD_PWD`, is only a warning."
        ),
        "bad-certificate": _fatal(
            "A certificate has expired, or cannot be opened. `batchyard check` does not decrypt secrets, so it cannot "
            "find this."
        ),
        "expiring-url": _fatal("An input's URL is signed. Nodes that join after the signature expires would fail."),
        "expiring-mount": _warning("A mount signs in with a SAS token. Nodes that join after it expires are unusable."),
        "needs-key": _fatal(
            "The config has an SMB share but not `storage.allowKeys`. Batch mounts such a share only by account key."
        ),
    },
    "Images and sizes": {
        "image-end-of-life": _error("Batch no longer supports the pool's image."),
        "image-near-end-of-life": _warning("Batch will stop supporting the pool's image within 180 days."),
        "vm-size-retired": _error("Azure has retired the pool's VM size."),
        "vm-size-retiring": _warning("Azure will retire the pool's VM size within 180 days."),
        "unknown-image": _warning("The image is not in batchyard's catalogue, so the other rules cannot check it."),
        "unknown-vm-size": _warning("The VM size is not in batchyard's catalogue, so the other rules cannot check it."),
        "managed-image": _fatal("The image is a managed image. Batch has retired those in favour of gallery images."),
        "image-generation": _error("The image is for a generation of VM (1 or 2) that the pool's size cannot boot."),
        "image-architecture": _error("The image is for x64 and the VM size is Arm, or the other way round."),
        "node-agent": _error(
            "`image.nodeAgent` names the agent for another system than the image's. This is only a warning when the "
            "right agent is not known for certain."
        ),
        "image-not-offered": _error(
            "Batch offers the image only to accounts in user-subscription mode, and the stack's account is not one."
        ),
        "no-container-runtime": _error("The pool has `containers`, but its image comes without a container runtime."),
        "no-gpu": _error("The pool has a `gpuDriver`, but its VM size has no GPU of that make."),
        "no-gpu-driver": _warning("The VM size has a GPU, but neither the image nor `gpuDriver` has a driver for it."),
        "disk-not-supported": _error(
            "The pool has a premium disk on a VM size without premium storage, more data disks than its size takes, "
            "or a system disk that is too small for its image."
        ),
        "security-not-supported": _error(
            "Trusted launch, a confidential VM or a kind of disk encryption does not suit the pool's size, its image "
            "or its other security settings."
        ),
        "secure-boot-driver": _warning("Secure boot may keep the driver of `gpuDriver` from loading on Linux."),
        "ephemeral-disk": _error(
            "An ephemeral system disk is on a pool with Spot nodes, or on a size that cannot hold it. A size that is "
            "likely to have no cache gives a warning, and so does caching other than read-only."
        ),
        "accelerated-networking": _error("The pool's VM size has no accelerated networking."),
        "os-upgrades": _error(
            "Automatic upgrades of the system cannot work with a fixed version of the image, or with Windows Update. "
            "An override by which they would interrupt tasks gives a warning."
        ),
    },
    "Containers": {
        "container-option": _error(
            "A container's options include `--gpus`, which Batch refuses, or a Windows container has "
            "`imageEntrypoint: false`. `--runtime`, `--detach` and an empty `--entrypoint` give a warning."
        ),
        "container-user": _error("A Windows container runs as a user who is not an admin, which Batch does not allow."),
        "container-machine": _warning(
            "Windows containers are on a VM size with one core, or are meant to use InfiniBand. Or an `-rdma` image is "
            "on a size that has no InfiniBand."
        ),
        "container-network": _warning(
            "A subnet overlaps 172.17.0.0/16, which Docker uses on the nodes for its own network."
        ),
    },
    "Pools": {
        "fallback-size": _error(
            "One of a pool's `fallbackSizes` could not run its tasks. It has another architecture, fewer or other "
            "GPUs, too few cores for `taskSlots: cores` or Docker's `--cpus`, or differs in InfiniBand on a pool with "
            "`interNode`. The rules for images, disks and slots are applied to each fallback size too."
        ),
        "fallback-size-smaller": _warning(
            "One of a pool's `fallbackSizes` has less memory than its `vmSize`, or lacks its local disk."
        ),
        "too-many-slots": _error(
            "A pool has more than four task slots for each core, or `autoscale.slotsPerTask` is more than a node has."
        ),
        "user-account": _error(
            "One of a pool's `userAccounts` has a setting for the other system, half of a uid and gid, or another "
            "user's uid."
        ),
        "extension-order": _error("An extension is installed `after` one that the pool lacks, or after itself."),
        "inter-node-size": _warning(
            "A pool with `interNode` may have more than 100 nodes, which is Batch's documented limit."
        ),
        "autoscale-formula": _error(
            "An autoscale formula does not parse, is too long, sets no target number of nodes, or fails on a pool that "
            "is five minutes old."
        ),
        "formula-requeues": _warning("An autoscale formula lets Batch stop running tasks when it removes their nodes."),
        "formula-retired": _warning("An autoscale formula uses an option or a variable that Batch has retired."),
        "formula-samples": _warning(
            "An autoscale formula's result depends on how late Batch's samples of the pool arrive, or the formula "
            "fails until the first ones do."
        ),
        "mount-not-supported": _error("A mount, or one of its settings, does not work on the pool's operating system."),
        "disk-placement": _error(
            "Two disks or mounts share a LUN, path or drive letter, or a disk's path is for another operating system."
        ),
        "wrong-system": _error("A Windows pool has a setting that is only for Linux, or the other way round."),
        "start-task-user": _error(
            "The start task's user is not one of the pool's `userAccounts`, or lacks the admin rights that it needs."
        ),
        "script-runs-on": _warning(
            "A start task's shell script would run on after a failure. Its `#!` line is not plain bash or sh, and it "
            "has no `set -e`."
        ),
        "start-task-too-long": _error("A start task comes to more than the 32,768 characters that Batch allows."),
        "registry-not-on-pool": _error(
            "A container image comes from a registry that its pool does not sign in to. This is only a warning if the "
            "config does not declare that registry, or if the image is the probe's."
        ),
    },
    "Existing pools": {
        "existing-pool": _fatal(
            "A pool with `existing` is not in `account.existing`, was made by a batchyard stack, or is used for "
            "something that needs a pool of the stack's own."
        ),
        "existing-pool-network": _warning(
            "Work on a pool with `existing` uses a private container, whose endpoint is in the stack's own network."
        ),
        "existing-pool-empty": _warning(
            "A pool with `existing` has no nodes and no formula. Only a preview finds this."
        ),
    },
    "Outside clients": {
        "changing-pool-id": _warning(
            "Outside jobs do not follow a roll. The pool that `nextflow` names has no `poolId`, or the account has "
            "`submitters` and the stack has neither a pool with a `poolId` nor a queue."
        ),
        "shared-head-pool": _warning(
            "A pool is a submitter and runs the tasks that it submits, and a roll empties it first. A head task would "
            "then wait for tasks that cannot start."
        ),
        "head-pool-route": _warning(
            "A pool is a submitter, but its nodes have no route to the account, or none that `account.allowFrom` "
            "admits."
        ),
        "nextflow-pool": _error(
            "The pool that `nextflow` names is not a container pool, or does not have one task slot for each core. "
            "A Windows pool is only warned of."
        ),
        "nextflow-size": _warning(
            "Nextflow's built-in list of VM sizes lacks the pool's size or the stack's region, or gives the size "
            "another number of cores than the pool has task slots."
        ),
        "nextflow-submitter": _warning(
            "The stack has `nextflow` but no `account.submitters`, so nobody may write to the work directory."
        ),
        "nextflow-sign-in": _error(
            "`nextflow.managedIdentity` is a pool that is no submitter, or an object id in place of a client id. This "
            "is only a warning if the key is missing or `system` although every submitter is a pool."
        ),
        "nextflow-token": _error(
            "`nextflow.tokenDuration` is less than an hour, or more than the 7 days that Azure allows."
        ),
        "nextflow-container": _warning(
            "Nextflow's pool mounts or may read a second blob container. Without `fusion`, a task cannot take a `path` "
            "input from there."
        ),
        "nextflow-azcopy": _warning(
            "Nextflow's tasks need azcopy, and can neither download one that runs on the pool nor expect it from the "
            "pool's start task."
        ),
        "nextflow-fusion": _warning(
            "Fusion is to run on Ubuntu 24.04, and the pool's start task loads no AppArmor profile that lets it mount."
        ),
    },
    "Network and access": {
        "subnet-range": _error("A subnet overlaps another, lies outside the address space, or is smaller than a /29."),
        "subnet-not-chosen": _fatal(
            "A pool names no subnet, although the network has several and none is called `nodes`."
        ),
        "subnet-too-small": _error(
            "A subnet has too few addresses for all its pools at their maximum, while the largest of them is being "
            "replaced by a new pool beside it. This is only a warning if the pools can get ready, and the excess is "
            "private endpoints that are in the first subnet because no other is chosen."
        ),
        "unreachable": _error(
            "Nodes would have no route to Batch, or a service has neither public access nor a private endpoint."
        ),
        "no-way-out": _error(
            "Nodes must fetch packages, images or files, but have neither a public address nor a NAT gateway."
        ),
        "private-account": _error(
            "The Batch account has no public access, so Pulumi could not call it from outside the network. This is "
            "only a warning on an existing network."
        ),
        "private-sweep": _warning(
            "A job sweeps over a container that has no public access, so Pulumi could not list its blobs from outside "
            "the network."
        ),
        "private-uploads": _warning(
            "The stack uploads local files to auto-storage that has no public access, so Pulumi and `job submit` could "
            "not upload them from outside the network."
        ),
        "public-storage": _warning(
            "`storage.publicAccess` is false, but a storage account keeps its public address. That is auto-storage if "
            "it holds application packages or nodes have no private endpoint for it, or the account of the SMB shares."
        ),
        "no-auto-storage": _fatal(
            "`account.autoStorage` is false, but the config has an application package or a local file to upload."
        ),
        "private-dns": _warning(
            "The network has DNS servers of its own, which may not see the private DNS zones that the stack makes."
        ),
        "idle-endpoint": _warning(
            "The config asks for a private endpoint for a service that the stack does not create."
        ),
        "nat-ports": _error(
            "A pool has `inboundNat` without `publicIps`, or its ports are reserved by Batch, used twice, or too few "
            "for its nodes."
        ),
        "own-addresses": _error(
            "A pool's own public addresses are too few for its nodes, or one of them is listed twice in the stack. "
            "Having no spare one gives a warning."
        ),
        "encryption-key": _error(
            "An account could not reach its customer-managed key: the key is a URL and the account's identity is new, "
            "or an override leaves the key or the identity out."
        ),
        "lock-not-possible": _fatal(
            "`locks` names an account that the stack does not make, or a Batch account without auto-storage. Or "
            "something else has the name `batchyard-lock`."
        ),
        "lock-may-fail": _warning(
            "The stack has `locks`, and its deployers are likely to be Contributors, or its auto-storage is closed."
        ),
        "open-login": _warning("SSH or Remote Desktop is open to the whole internet."),
        "shared-identity": _warning(
            "A pool or Slurm's login VMs use the identity of the Batch account or of Slurm's controller, so users' "
            "code gets its roles."
        ),
        "repeated-principal": _error("The same principal is listed twice for one role on the account."),
        "user-credential": _error(
            "A user of a Linux pool has no SSH key, or a user of a Windows pool has no password."
        ),
        "time-zone-ending": _warning(
            "The clock changes that a pool's formula lists for its `timeZone` end within a year, or have ended."
        ),
        "expired": _warning("A user's `expires` or a schedule's `end` has already passed."),
    },
    "Jobs": {
        "task-needs-more-slots": _error(
            "A task takes more task slots than a node of its pool has, so it would never run."
        ),
        "container-mismatch": _error(
            "A task names a container image on a pool that cannot run it, or names none on a container pool. Or a "
            "start task's container is on such a pool, or would hold set-up that belongs on the node."
        ),
        "mpi-pool": _error(
            "A task with `mpi` is on a pool that lacks `interNode` or has several task slots. Or it needs SSH between "
            "the nodes, and the pool runs Windows."
        ),
        "mpi-too-few-nodes": _error("A task with `mpi` needs more nodes than its pool will ever have."),
        "job-without-nodes": _warning(
            "A job or schedule is on a pool that is fixed at zero nodes. This is an error if the job has `wait`."
        ),
        "folder-on-windows": _error(
            "A folder among a task's inputs has a name that Windows cannot hold, or its pool's image has no `tar`."
        ),
        "python-unsupported": _fatal("A job with `python` is on a Windows pool, or has a task in a container."),
        "job-access": _fatal("A job that is submitted needs storage that its pool's `jobAccess` does not give."),
        "command-too-long": _error("A command or a variable is longer than the node's operating system can run."),
        "dependency-cycle": _fatal("Tasks wait for each other in a circle, so none of them could start."),
        "too-many-tasks": _fatal("A job has more than 1,000,000 tasks."),
        "unknown-parameter": _fatal("A `{{name}}` does not name a parameter of the task's sweep."),
        "parameter-misplaced": _fatal(
            "A sweep's value stands at a place in the command where the shell cannot keep it as literal text, such as "
            "in arithmetic."
        ),
        "csv-row-incomplete": _warning(
            "A row of a sweep's CSV file looks like a row of totals, or a cell that the task uses is empty or holds a "
            "spreadsheet's error."
        ),
        "parameter-parsed-again": _warning(
            "A sweep's value has spaces or shell signs, and a second shell or `eval` would parse it. It could be "
            "split, or run as a command."
        ),
    },
    "Slurm": {
        "slurm-pool": _fatal(
            "A pool that belongs to Slurm has its own number of nodes, jobs, users or containers, or does not run "
            "Ubuntu 24.04."
        ),
        "slurm-partition": _fatal(
            "Two partitions are the default, or give one pool different settings. Or a partition names nodes that are "
            "not declared, or mixes an InfiniBand (RDMA) pool with other nodes."
        ),
        "slurm-name": _error("Slurm would refuse a name, or the config sets a slurm.conf option that batchyard sets."),
        "slurm-user": _error(
            "A user of the cluster has no SSH key, has a name that the system uses, or has the same uid as another."
        ),
        "slurm-volume": _error("A volume of the cluster is not on NFS, or a share or a path is used twice."),
        "slurm-network": _fatal(
            "A Slurm pool is outside the controller's network, a controller's address is missing or cannot be used, "
            "or the network has no route out to install packages."
        ),
        "slurm-machine": _error(
            "A controller or login VM has a size that cannot boot Ubuntu's image, or a `script` of more than 100 kB."
        ),
    },
    "Azure's API versions": {
        "api-version-retiring": _warning(
            "The stack uses a version of an Azure API that Azure retires within 120 days, or has retired."
        ),
    },
    "Cost": {
        "cost-limit": _error("With every pool at its largest, the stack costs more a month than `cost.maxMonthly`."),
        "cost-unknown": _error(
            "`cost.maxMonthly` is set, but a price is not known, or a pool's own formula leaves its size open."
        ),
    },
    "Alerts and the budget": {
        "alerts-without-events": _warning(
            "`monitoring.sendLogs` is false on the stack's own account, so most alerts would never fire."
        ),
        "alerts-on-shared-account": _warning("On an existing account, the alerts also watch other people's pools."),
        "budget-misses-nodes": _error("The nodes would be billed outside what the budget counts."),
        "budget-counts-others": _warning(
            "The resource group or the account is not the stack's own, so the budget also counts what others spend."
        ),
    },
    "Quota": {
        "quota": _error(
            "The stack needs more cores, pools or jobs than the account's quota, even with every pool at its smallest."
        ),
        "quota-fallback": _warning(
            "The family of a pool's `vmSize` has too little quota, so the pool will run on one of its `fallbackSizes`."
        ),
        "quota-peak": _warning("With every pool at its largest, the stack needs more cores than the account's quota."),
        "quota-roll": _warning(
            "The quota cannot hold a pool and its replacement side by side, or all pools and theirs in a stack that "
            "has a `revision`. This is an error in the preview of a change whose rolls lack the cores or the pools."
        ),
    },
}
CATALOGUE = {rule: description for rules in SECTIONS.values() for rule, description in rules.items()}
