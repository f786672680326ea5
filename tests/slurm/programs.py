"""Unpacks Slurm into the virtual environment. Tests lay it over /usr, in their own namespaces."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from batchyard.sandbox import tools

TREE = Path(sys.prefix, "share/slurm-for-tests")
PACKAGES = "slurmctld slurmd slurmdbd slurm-client munge mariadb-server libuid-wrapper cloud-init openssh-client"
OVERLAY = f"mount -t overlay overlay -o {shlex.quote(f'lowerdir={TREE}/usr:/usr')} /usr"


def unpack():
    with tempfile.TemporaryDirectory(dir=TREE.parent) as scratch:
        (archives := Path(scratch, "archives/partial")).mkdir(parents=True)
        if os.geteuid() == 0:
            subprocess.run(["apt-get", "update", "-qq"], check=True, timeout=600)
        options = ["-o", f"Dir::Cache::archives={archives.parent}", "-o", "Debug::NoLocking=1"]
        download = ["apt-get", "install", "-qq", "--download-only", "--no-install-recommends", *options]
        subprocess.run([*download, *PACKAGES.split()], check=True, timeout=1200, capture_output=True)
        (tree := Path(scratch, "tree")).mkdir()
        for package in archives.parent.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, tree], check=True)
        for folder in filter(Path.is_dir, (tree / name for name in ("bin", "sbin", "lib"))):
            shutil.copytree(folder, tree / "usr" / folder.name, symlinks=True, dirs_exist_ok=True)
        for program in tree.glob("usr/sbin/*-wlm"):
            program.with_name(program.name.removesuffix("-wlm")).symlink_to(program.name)
        tree.rename(TREE)


def under_overlay(*command):
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{OVERLAY} && exec "$@"', "sh", *map(str, command)]


def problem():
    if not TREE.exists():
        return "Slurm is not unpacked: on Debian or Ubuntu, run `python -m tests.slurm.programs`"
    result = subprocess.run(under_overlay("/usr/sbin/slurmctld", "-V"), capture_output=True, text=True)
    return f"Slurm cannot run in a user namespace here: {result.stderr}" if result.returncode else None


def bubblewrap_with_slurm(folder):
    script = folder / "bwrap"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(under_overlay(tools.ensure_bubblewrap(lambda _: None)))} "$@"\n')
    script.chmod(0o755)
    return str(script)


if __name__ == "__main__" and not TREE.exists():
    TREE.parent.mkdir(exist_ok=True)
    unpack()
