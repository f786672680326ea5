"""Frozen models of the stack config."""

from batchyard.spec.account import AccountSpec, ResourceGroupSpec
from batchyard.spec.job import JobSpec
from batchyard.spec.network import NetworkSpec
from batchyard.spec.pool import PoolSpec
from batchyard.spec.schedule import ScheduleSpec
from batchyard.spec.software import ApplicationSpec, CertificateSpec, RegistrySpec
from batchyard.spec.stack import StackSpec
from batchyard.spec.storage import StorageSpec
from batchyard.spec.task import TaskSpec
from batchyard.spec.user import UserSpec

__all__ = [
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
]
