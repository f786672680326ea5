"""Reads the state of a stack's Slurm cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.slurm_jobs import cluster_view
from batchyard.dataplane.view_types import SlurmNodeView, SlurmPoolView
from batchyard.errors import BatchyardError
from batchyard.outputs import SlurmOutput, StackOutputs


@dataclass(frozen=True)
class ClusterStatus:
    """The machines, pools and nodes of a Slurm cluster."""

    login_hosts: Sequence[str]
    controller_hosts: Sequence[str]
    pools: Sequence[SlurmPoolView]
    nodes: Sequence[SlurmNodeView]
    """These are the Slurm nodes that are up, are starting or have failed, each with its Batch node if it has one."""


def cluster_of(outputs: StackOutputs | None) -> SlurmOutput:
    """Returns what the stack's outputs say about its Slurm cluster. Raises if it has none."""
    if outputs is None or outputs.slurm is None:
        raise BatchyardError("The stack has no Slurm cluster. Add batchyard:slurm, and run `pulumi up`.")
    return outputs.slurm


def read_cluster_status(workspace: Workspace) -> ClusterStatus:
    cluster = cluster_of(workspace.outputs)
    pools, nodes = cluster_view(workspace.batch, cluster.job_prefix, workspace.pool_name)
    return ClusterStatus(cluster.login_hosts, cluster.controller_hosts, pools, nodes)
