"""Builds the JSON of a preview, with the types that a real one has."""

import json

from batchyard.report import report
from batchyard.report.preview import Preview

DYNAMIC = "pulumi-python:dynamic/batchyard"
IN_POOL = "batchyard:index:Pool$"
IN_SLURM = "batchyard:index:SlurmCluster$azure-native:"
IN_STORAGE = "batchyard:index:Storage$azure-native:"
TYPES = {
    "BlobContainer": f"{IN_STORAGE}storage:BlobContainer",
    "Disk": f"{IN_SLURM}compute:Disk",
    "FileShare": f"{IN_STORAGE}storage:FileShare",
    "Job": f"{DYNAMIC}:Job",
    "ManagementPolicy": f"{IN_STORAGE}storage:ManagementPolicy",
    "NetworkSecurityGroup": f"{IN_SLURM}network:NetworkSecurityGroup",
    "NodeUser": f"{DYNAMIC}:NodeUser",
    "Pool": f"{IN_POOL}azure-native:batch:Pool",
    "PoolGuard": f"{IN_POOL}{DYNAMIC}:PoolGuard",
    "PoolLabels": f"{IN_POOL}{DYNAMIC}:PoolLabels",
    "PoolReady": f"{IN_POOL}{DYNAMIC}:PoolReady",
    "RoleAssignment": f"{IN_STORAGE}authorization:RoleAssignment",
    "RunCommand": f"{IN_SLURM}compute:VirtualMachineRunCommandByVirtualMachine",
    "StorageAccount": f"{IN_STORAGE}storage:StorageAccount",
    "UserAssignedIdentity": f"{IN_POOL}azure-native:managedidentity:UserAssignedIdentity",
}


def urn(kind, name):
    """`kind` is a key of `TYPES`, or else the types as they stand in a URN."""
    return f"urn:pulumi:dev::p::{kind if ':' in kind else TYPES[kind]}::{name}"


def step(op, kind, name, old=None, new=None):
    states = {key: {"inputs": inputs} for key, inputs in (("oldState", old), ("newState", new)) if inputs is not None}
    if kind == "RunCommand":
        states = {
            key: {**state, "parent": urn("batchyard:index:SlurmCluster", "slurm")} for key, state in states.items()
        }
    return {"op": op, "urn": urn(kind, name), **states}


def report_of(*steps, **rest):
    return report(Preview.read(json.dumps({"steps": steps, **rest}).encode(), "preview.json"))


def lead(text):
    return text.splitlines()[2]


def section(text, heading):
    """Returns the lines under a heading of a report."""
    return text.partition(f"### {heading}\n\n")[2].partition("\n### ")[0].splitlines()
