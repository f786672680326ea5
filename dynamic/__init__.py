"""Dynamic resources for what azure-native cannot declare.

A resource's module has three parts: the TypedDict of its properties, the resource that a program declares, and the
provider that Pulumi calls in another process. The providers are thin, and leave the work to `batchyard.dataplane`.

That other process is the *host*, and one serves all the providers of a run. Pulumi passes a provider `olds`, which are
a resource's properties in the state, and `news`, which are those that the program declares. *Today's* config is the one
that is being deployed, as opposed to the earlier one that the state was made from.
"""

from batchyard.startup import paused_collection

# These modules import large SDKs, which load faster without the garbage collector.
with paused_collection():
    from batchyard.dynamic.account import AccountAccess, DataPlaneProvider
    from batchyard.dynamic.account_guard import AccountGuard
    from batchyard.dynamic.auto_storage_record import AutoStorageRecord
    from batchyard.dynamic.clearance import Clearance
    from batchyard.dynamic.first_name import FirstName
    from batchyard.dynamic.fixed_values import FixedValues
    from batchyard.dynamic.generated_secret import GeneratedSecret
    from batchyard.dynamic.inventory import Inventory
    from batchyard.dynamic.job import Job
    from batchyard.dynamic.key_record import KeyRecord
    from batchyard.dynamic.name_guard import NameGuard
    from batchyard.dynamic.network_guard import NetworkGuard
    from batchyard.dynamic.node_user import NodeUser
    from batchyard.dynamic.nonce import Nonce
    from batchyard.dynamic.pool_drain import PoolDrain
    from batchyard.dynamic.pool_guard import PoolGuard
    from batchyard.dynamic.pool_labels import PoolLabels
    from batchyard.dynamic.pool_ready import PoolReady
    from batchyard.dynamic.provider import load_provider
    from batchyard.dynamic.role_assignment import RoleAssignment
    from batchyard.dynamic.role_check import RoleCheck
    from batchyard.dynamic.schedule import Schedule
    from batchyard.dynamic.slurm_job import SlurmJob
    from batchyard.dynamic.uploads import ApplicationPackage, UploadedFile
    from batchyard.dynamic.vault import Vault, VaultSecret

__all__ = [
    "AccountAccess",
    "AccountGuard",
    "ApplicationPackage",
    "AutoStorageRecord",
    "Clearance",
    "DataPlaneProvider",
    "FirstName",
    "FixedValues",
    "GeneratedSecret",
    "Inventory",
    "Job",
    "KeyRecord",
    "NameGuard",
    "NetworkGuard",
    "NodeUser",
    "Nonce",
    "PoolDrain",
    "PoolGuard",
    "PoolLabels",
    "PoolReady",
    "RoleAssignment",
    "RoleCheck",
    "Schedule",
    "SlurmJob",
    "UploadedFile",
    "Vault",
    "VaultSecret",
    "load_provider",
]
