"""The entry point on the controller."""

import argparse
import logging
import sys
from pathlib import Path

from batchyard.slurm import changes, reconciler
from batchyard.slurm.batch import BatchError
from batchyard.slurm.cluster import Cluster
from batchyard.slurm.scontrol import SlurmError


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=("reconcile", "make-room", "release", "try-pools"))
    parser.add_argument("settings", type=Path)
    parser.add_argument("place", type=Path, nargs="?", help="A folder for the step, or for make-room the new settings.")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    cluster = Cluster.read(arguments.settings)
    try:
        if arguments.step == "reconcile":
            reconciler.serve(cluster, arguments.place)
        elif arguments.step == "make-room":
            changes.make_room(cluster, Cluster.read(arguments.place))
        elif arguments.step == "release":
            changes.release()
        else:
            changes.try_pools(cluster, arguments.place)
    except (BatchError, SlurmError) as error:
        sys.exit(str(error))
