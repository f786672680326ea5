"""A node's file system, and commands that really run on it."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_BATCH_ROOT = "mnt/batch/tasks"
_HOST_PROGRAMS = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
_HOST_SETTINGS = ("alternatives", "ld.so.cache", "localtime", "os-release", "ssl/certs")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PRETENDED = ("apt-get", "dnf", "tdnf", "mkfs.ext4", "mount")
"""They need a network or a real disk."""
_USERS = "root:x:0:0::/root:/bin/bash\n_azbatch:x:1000:1000::/home/_azbatch:/bin/bash\n"


@dataclass(frozen=True)
class Mount:
    name: str
    directory: Path
    read_only: bool = False
    root_only: bool = False


class ProgramNotFound(Exception):
    pass


class Machine:
    """Under bubblewrap a command sees this directory as `/`, the host's programs read-only, and no network."""

    def __init__(self, directory: Path, bubblewrap: str | None) -> None:
        self.directory, self._bubblewrap = directory, bubblewrap
        self.batch_root = directory / _BATCH_ROOT
        self.mounts: Sequence[Mount] = ()
        self._luns: Sequence[int] = ()

    def seen_as(self, path: Path) -> str:
        return f"/{path.relative_to(self.directory)}" if self._bubblewrap else str(path)

    def write(self, path: str, text: str, mode: int = 0o600) -> None:
        file = self.directory / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        file.chmod(mode)

    def prepare(self, mounts: Sequence[Mount], luns: Sequence[int]) -> None:
        self.mounts, self._luns = mounts, luns
        for program in _PRETENDED:
            self.write(f"local/sbin/{program}", f'#!/bin/sh\necho "sandbox: not really run: {program} $*"\n', 0o755)
        for name in ("applications", "fsmounts", "shared", "startup", "volatile", "workitems"):
            (self.batch_root / name).mkdir(parents=True, exist_ok=True)
        for name in ("dev", "proc", "etc/ssl", "opt", "root", "run", "var/lib", "var/log", "local/bin", "local/sbin"):
            (self.directory / name).mkdir(parents=True, exist_ok=True)
        for name in ("tmp", "var/tmp", "home/_azbatch"):
            (self.directory / name).mkdir(parents=True, exist_ok=True)
            (self.directory / name).chmod(0o1777)
        (self.directory / "etc/passwd").write_text(_USERS)
        (self.directory / "etc/group").write_text("root:x:0:\n_azbatchgrp:x:1000:\n")
        for mount in mounts:
            point = self.batch_root / "fsmounts" / mount.name
            if self._bubblewrap:
                point.mkdir(exist_ok=True)
            elif not point.is_symlink():
                point.symlink_to(mount.directory)
        for source in self._host_paths():
            point = self.directory / source.relative_to("/")
            point.mkdir(exist_ok=True) if source.is_dir() else point.touch()

    def wipe(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    async def run(self, command_line: str, task_directory: Path, env: Mapping[str, str], *, admin: bool) -> int:
        """Output goes where Batch puts it. Cancelling kills the command and all that it started."""
        workdir = task_directory / "wd"
        argv = shlex.split(command_line)
        search_path = _PATH if self._bubblewrap else f"{self.directory}/local/sbin:{_PATH}"
        env = {"PATH": search_path, "HOME": self.seen_as(workdir), "LANG": "C.UTF-8", **env}
        with (
            (task_directory / "stdout.txt").open("wb") as stdout,
            (task_directory / "stderr.txt").open("wb") as stderr,
            contextlib.ExitStack() as cleanup,
        ):
            descriptors = []
            if self._bubblewrap:
                # Through a descriptor, so that secrets are on no command line and variables cannot affect bubblewrap.
                options = cleanup.enter_context(os.fdopen(os.memfd_create("options"), "w+b"))
                options.write("".join(f"{word}\0" for word in self._options(workdir, env, admin)).encode())
                options.seek(0)
                descriptors = [options.fileno()]
                argv, env = [self._bubblewrap, "--args", str(options.fileno()), *argv], {}
            try:
                process = await asyncio.create_subprocess_exec(
                    *argv,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=workdir,
                    env=env,
                    pass_fds=descriptors,
                    start_new_session=True,
                )
            except OSError as error:
                raise ProgramNotFound(str(error)) from None
        try:
            status = await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        with (task_directory / "stderr.txt").open(errors="replace") as errors:
            if status == 1 and (first_line := errors.readline(500)).startswith("bwrap: execvp"):
                raise ProgramNotFound(first_line.removeprefix("bwrap: execvp").strip())
        return status

    def _host_paths(self) -> list[Path]:
        paths = [Path("/", name) for name in _HOST_PROGRAMS] + [Path("/etc", name) for name in _HOST_SETTINGS]
        return [path for path in paths if path.exists()]

    def _options(self, workdir: Path, env: Mapping[str, str], admin: bool) -> Iterator[str]:
        user, bind = ("0", "--bind") if admin else ("1000", "--ro-bind")
        yield from ("--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL")
        yield from ("--uid", user, "--gid", user, "--hostname", self.directory.name)
        yield from (bind, str(self.directory), "/", "--proc", "/proc", "--dev", "/dev")
        for source in self._host_paths():
            yield from ("--ro-bind", str(source), str(source))
        for lun in self._luns:
            yield from ("--symlink", "/dev/null", f"/dev/disk/azure/scsi1/lun{lun}")
        yield from (bind, str(self.directory / "local"), "/usr/local")
        for writable in () if admin else (self.batch_root, *self._open_to_all(self.directory, depth=3)):
            yield from ("--bind", str(writable), self.seen_as(writable))
        for mount in self.mounts:
            point = self.seen_as(self.batch_root / "fsmounts" / mount.name)
            if mount.root_only and not admin:
                yield from ("--tmpfs", point, "--remount-ro", point)
            else:
                yield from ("--ro-bind" if mount.read_only else "--bind", str(mount.directory), point)
        for name, value in env.items():
            yield from ("--setenv", name, value)
        yield from ("--chdir", self.seen_as(workdir))

    def _open_to_all(self, directory: Path, depth: int) -> Iterator[Path]:
        """All users are one on the host, so only what an admin opened to everyone is writable for the others."""
        for entry in os.scandir(directory):
            if entry.is_dir(follow_symlinks=False) and (path := Path(entry.path)) != self.batch_root:
                if entry.stat().st_mode & stat.S_IWOTH:
                    yield path
                elif depth > 1:
                    yield from self._open_to_all(path, depth - 1)
