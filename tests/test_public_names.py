"""Programs that were written against a release import these names."""

import importlib
import pkgutil

import pytest

from batchyard import spec
from batchyard.spec.base import Model

RELEASED = {
    "batchyard": ["BatchyardError", "Client", "__version__"],
    "batchyard.client.api": [
        "Blob",
        "Client",
        "Failure",
        "Job",
        "JobResult",
        "Pool",
        "Task",
        "TaskFile",
        "TransferProgress",
        "Transferred",
    ],
    "batchyard.components": [
        "Account",
        "Application",
        "Budget",
        "Certificates",
        "Environment",
        "ExistingPool",
        "Locks",
        "Monitoring",
        "Network",
        "Pool",
        "ResourceGroup",
        "Safeguard",
        "SlurmCluster",
        "StackConfig",
        "Storage",
        "load_config",
    ],
    "batchyard.dynamic": [
        "AccountAccess",
        "ApplicationPackage",
        "DataPlaneProvider",
        "FixedValues",
        "GeneratedSecret",
        "Job",
        "NodeUser",
        "Nonce",
        "PoolDrain",
        "PoolGuard",
        "PoolReady",
        "Schedule",
        "SlurmJob",
        "UploadedFile",
        "load_provider",
    ],
    "batchyard.errors": ["BatchyardError"],
    "batchyard.findings": ["Finding", "ConfigError"],
    "batchyard.outputs": [
        "AccountOutput",
        "ShareOutput",
        "StorageOutput",
        "NetworkOutput",
        "PoolOutput",
        "JobOutput",
        "JobAccessOutput",
        "UserOutput",
        "CertificateOutput",
        "SlurmOutput",
        "StackOutputs",
    ],
    "batchyard.spec": [
        "AccountSpec",
        "ApplicationSpec",
        "CertificateSpec",
        "JobSpec",
        "NetworkSpec",
        "PoolSpec",
        "RegistrySpec",
        "ResourceGroupSpec",
        "ScheduleSpec",
        "StackSpec",
        "StorageSpec",
        "TaskSpec",
        "UserSpec",
    ],
    "batchyard.spec.account": ["ResourceGroupSpec", "PrincipalSpec", "DiagnosticsSpec", "AccountSpec"],
    "batchyard.spec.autoscale": ["WorkingHoursSpec", "AutoscaleSpec"],
    "batchyard.spec.checks": ["QuotasSpec", "ChecksSpec"],
    "batchyard.spec.environment": ["VaultSecretRef"],
    "batchyard.spec.image": ["ImageSpec"],
    "batchyard.spec.inbound_nat": ["InboundNatSpec"],
    "batchyard.spec.job": ["WorkSpec", "JobSpec"],
    "batchyard.spec.mounts": ["MountSpec", "DataDiskSpec"],
    "batchyard.spec.mpi": ["MpiSpec"],
    "batchyard.spec.network": ["SubnetSpec", "ExistingNetworkSpec", "NetworkSpec"],
    "batchyard.spec.pool": [
        "NodesSpec",
        "ContainersSpec",
        "JobAccessSpec",
        "WindowsSpec",
        "UserAccountSpec",
        "ExtensionSpec",
        "PoolSpec",
    ],
    "batchyard.spec.rollout": ["ProbeSpec", "ReadinessSpec", "RolloutSpec"],
    "batchyard.spec.schedule": ["ScheduleSpec"],
    "batchyard.spec.secret_refs": ["SecretRef"],
    "batchyard.spec.slurm": [
        "SharedHomeSpec",
        "VolumeSpec",
        "MachinesSpec",
        "ControllerSpec",
        "LoginSpec",
        "SlurmPoolSpec",
        "PartitionSpec",
        "SlurmSpec",
    ],
    "batchyard.spec.software": ["RegistrySpec", "CertificateSpec", "ApplicationSpec"],
    "batchyard.spec.stack": ["NextflowSpec", "StackSpec"],
    "batchyard.spec.start_task": ["InputSpec", "StartTaskSpec"],
    "batchyard.spec.storage": ["ContainerSpec", "ShareSpec", "StorageSpec"],
    "batchyard.spec.sweep": ["RangeSpec", "BlobsSpec", "SweepSpec"],
    "batchyard.spec.task": [
        "LogsSpec",
        "OutputSpec",
        "ExitRuleSpec",
        "IdRangeSpec",
        "CommandSpec",
        "SingleTaskSpec",
        "TaskSpec",
    ],
    "batchyard.spec.user": ["UserSpec"],
}


@pytest.mark.parametrize("module", RELEASED)
def test_released_names_stay_importable(module):
    assert set(RELEASED[module]) <= set(dir(importlib.import_module(module)))


def test_every_model_is_exported():
    models = set()
    for module in pkgutil.iter_modules(spec.__path__):
        for name, value in vars(importlib.import_module(f"batchyard.spec.{module.name}")).items():
            if isinstance(value, type) and issubclass(value, Model) and value is not Model:
                models.add(name)
    assert models == set(spec.__all__)
