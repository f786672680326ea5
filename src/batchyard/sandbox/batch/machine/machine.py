"""A machine is a node's file system, on which commands really run."""

import asyncio
import contextlib
import dataclasses
import os
import shlex
import shutil
import signal
import socket
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from batchyard.sandbox.batch.containers.container import ROOT_UID, Container
from batchyard.sandbox.batch.machine import nesting
from batchyard.sandbox.batch.machine.blob_view import BlobView
from batchyard.sandbox.batch.machine.disk import Disk
from batchyard.sandbox.batch.machine.layout import BATCH_ROOT, UV_FILE, host_paths, lay_out, link_uv
from batchyard.sandbox.images.layers import path_within
from batchyard.sandbox.tools import NODE_PROGRAMS

USER_UID = 1000
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SYNCHRONISE_SECONDS = 1
_OPEN_FOLDER_DEPTH = 3
"""How many levels below the root are searched for folders that an admin has opened to everyone."""
_BUBBLEWRAP_CANNOT_START = "bwrap: "
_BUBBLEWRAP_MESSAGE_BYTES = 500
"""This much of the start of a command's stderr is searched for bubblewrap's own message."""

Streams = tuple[int, int, int | None]
"""These are the descriptors of a process's stdin, stdout and stderr."""


@dataclass(frozen=True)
class Mount:
    """A directory of the host that a machine sees under `fsmounts`."""

    name: str
    directory: Path
    read_only: bool = False
    root_only: bool = False
    view: BlobView | None = None
    """A blob mount that caches has a view, which keeps `directory` in step with the container."""
    is_lost: Callable[[], bool] = lambda: False
    """This tells whether the server has stopped accepting the mount's key."""


@dataclass(frozen=True)
class Launch:
    """The command and the settings with which a process is started on a machine."""

    argv: Sequence[str]
    options: Sequence[str]
    """bubblewrap's options, which set the folder and the variables. Without bubblewrap, `workdir` and `env` do."""
    descriptors: Sequence[int] = ()
    """The file descriptors that the process inherits."""
    before_bubblewrap: Sequence[str] = ()
    """The words of a command that sets something up, and then runs bubblewrap."""
    workdir: Path | None = None
    env: Mapping[str, str] | None = None


class NotStarted(Exception):
    """A command names no program that can be started, or its container lacks a folder that it needs."""


def kill_with_children(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class Machine:
    """A machine runs commands under bubblewrap or, without isolation, directly on the host.

    Under bubblewrap a command sees the machine's directory as `/`, and the host's programs read-only. It has no
    network but that of its Batch account.
    """

    def __init__(self, directory: Path, bubblewrap: str | None, lent_folders: Mapping[str, Path]) -> None:
        """Sets up a machine whose root is `directory`.

        The machine sees each of the host's `lent_folders` that exists, read-only, at the path that is its key.
        """
        self.directory = directory
        self.disk = Disk(directory)
        self.batch_root = directory / BATCH_ROOT
        self.mounts: Sequence[Mount] = ()
        self.has_used_mounts = False
        """This is true once a command has run since the machine was imaged, and may have left files in a cache."""
        self.network_entrance: Sequence[str] = ()
        """These words before a command make it run in the machine's network namespace. Most machines have none."""
        self._bubblewrap = bubblewrap
        self._lent_folders = lent_folders
        self._disk_links: Sequence[str] = ()

    def seen_as(self, path: Path) -> str:
        """Returns the name by which a command on the machine knows a path of the host."""
        if self._bubblewrap:
            return f"/{path.relative_to(self.directory)}"
        return str(path)

    def write(self, path: str, text: str) -> None:
        """Writes a file that only its owner may read."""
        self.disk.write(path.lstrip("/"), text, 0o600)

    def prepare(self, mounts: Sequence[Mount], disk_links: Sequence[str], address: str) -> None:
        """Creates the machine's folders and mount points. `address` is its IP address, for /etc/hosts.

        `disk_links` are the paths at which Azure would show the data disks. Here each is a link to /dev/null.
        """
        self.mounts = mounts
        self._disk_links = disk_links
        lay_out(self.disk, address)
        uv = self._lent_folders.get(UV_FILE)
        if uv:
            link_uv(self.disk, f"/{UV_FILE}" if self._bubblewrap else str(uv))
        for mount in mounts:
            mount_point = self._mount_point(mount)
            if self._bubblewrap:
                self.disk.make_folder(mount_point)
            else:
                link = self.disk.locate(mount_point.parent) / mount_point.name
                link.unlink(missing_ok=True)
                link.symlink_to(mount.directory)

    def wipe(self) -> None:
        """Deletes all the machine's files."""
        # The mounts go first. Otherwise a view would take the loss of its files for deletions, and delete the blobs.
        self.mounts = ()
        self.has_used_mounts = False
        shutil.rmtree(self.directory, ignore_errors=True)

    async def run(
        self,
        command_line: str,
        task_directory: Path,
        env: Mapping[str, str],
        *,
        admin: bool,
        lingering: contextlib.ExitStack | None = None,
        keeps_uid: bool = False,
    ) -> int:
        """Runs a command with its output where Batch puts it, and returns its exit code.

        The processes that it leaves in the background end with it. If `lingering` is given, they live until that
        stack is closed. With `keeps_uid`, an admin has an admin's rights but does not become root. An MPI task
        needs that, since an sshd that runs as root would switch between users, and a machine has only one.
        """
        workdir = task_directory / "wd"
        argv = shlex.split(command_line)
        env = {"PATH": self._search_path, "HOME": self.seen_as(workdir), "LANG": "C.UTF-8", **env}
        uid = ROOT_UID if admin and not keeps_uid else USER_UID
        options = list(self.bubblewrap_options(workdir, env, admin=admin, uid=uid))
        return await self._run(Launch(argv, options, workdir=workdir, env=env), command_line, task_directory, lingering)

    async def run_container(
        self, container: Container, task_directory: Path, lingering: contextlib.ExitStack | None
    ) -> int:
        """Runs a container with its output where Batch puts it, and returns its exit code."""
        assert self._bubblewrap
        self._create_volume_sources(container)
        # Root's container is writable all over unless it is `--read-only`. That shows an admin even in an MPI task,
        # whose container has been given the uid of the node's user.
        is_admin = "/" in container.writable_folders or container.is_root
        # These options are for the outer bubblewrap. The inner one sets the container's own user and variables.
        options = list(self.bubblewrap_options(task_directory / "wd", {}, admin=is_admin, uid=USER_UID))
        options += nesting.machine_options(self.directory, self._bubblewrap)
        with _options_file(nesting.container_options(container, self.directory.name)) as descriptor:
            argv = [nesting.inner_bubblewrap(self._bubblewrap), "--args", str(descriptor), "--", *container.argv]
            launch = Launch(argv, options, [descriptor], nesting.with_writable_image(self.directory, container))
            return await self._run(launch, shlex.join(container.argv), task_directory, lingering)

    def _create_volume_sources(self, container: Container) -> None:
        for volume in container.volumes:
            if volume.source and volume.creates_source:
                source = path_within(self.directory, volume.source)
                if not source.exists():
                    source.mkdir(parents=True)

    async def _run(
        self, launch: Launch, command_line: str, task_directory: Path, lingering: contextlib.ExitStack | None
    ) -> int:
        with contextlib.ExitStack() as cleanup:
            lifetime = cleanup if lingering is None else lingering
            lifetime.enter_context(self._using_mounts(command_line))
            stdout = cleanup.enter_context(self.disk.place_for_file(task_directory / "stdout.txt").open("ab"))
            stderr = cleanup.enter_context(self.disk.place_for_file(task_directory / "stderr.txt").open("a+b"))
            streams = (asyncio.subprocess.DEVNULL, stdout.fileno(), stderr.fileno())
            if lingering is not None:
                return await self._run_and_linger(launch, streams, lingering)
            process = await self.spawn(launch, streams)
            cleanup.callback(kill_with_children, process)
            exit_code = await process.wait()
            # The command may have deleted the file, so it is read through the descriptor that is still open.
            start_of_stderr = os.pread(stderr.fileno(), _BUBBLEWRAP_MESSAGE_BYTES, 0)
        _require_started(exit_code, start_of_stderr)
        return exit_code

    async def _run_and_linger(self, launch: Launch, streams: Streams, lingering: contextlib.ExitStack) -> int:
        """Runs a command, and leaves its background processes alive until `lingering` is closed.

        bubblewrap ends all processes when its command exits, so here that command is a shell that never exits. The
        shell runs the real command, reports its exit code through a socket, and then sleeps.
        """
        receiver, sender = socket.socketpair()
        with receiver, sender:
            # The real command runs with the socket closed, so that only the shell can write to it.
            script = f'"$@" {sender.fileno()}>&-; echo $? >&{sender.fileno()}; exec sleep infinity'
            shell = ["/bin/bash", "-c", script, "bash", *launch.argv]
            descriptors = [*launch.descriptors, sender.fileno()]
            process = await self.spawn(dataclasses.replace(launch, argv=shell, descriptors=descriptors), streams)
            lingering.callback(kill_with_children, process)
            sender.close()
            receiver.setblocking(False)
            report = await asyncio.get_running_loop().sock_recv(receiver, 16)
        # A shell that died before it could report counts as a command that failed.
        return int(report) if report else 1

    async def spawn(self, launch: Launch, streams: Streams) -> asyncio.subprocess.Process:
        """Starts a process on the machine, and returns it without waiting for it."""
        stdin, stdout, stderr = streams
        argv = launch.argv
        descriptors = launch.descriptors
        env = launch.env
        with contextlib.ExitStack() as cleanup:
            if self._bubblewrap:
                descriptor = cleanup.enter_context(_options_file(launch.options))
                descriptors = [*descriptors, descriptor]
                bubblewrap = [self._bubblewrap, "--args", str(descriptor), "--"]
                argv = [*self.network_entrance, *launch.before_bubblewrap, *bubblewrap, *argv]
                # These are bubblewrap's own variables. The command gets its variables from the options.
                env = {"PATH": _PATH}
            try:
                return await asyncio.create_subprocess_exec(
                    *argv,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=launch.workdir,
                    env=env,
                    pass_fds=descriptors,
                    start_new_session=True,
                )
            except OSError as error:
                raise NotStarted(str(error)) from None

    def bubblewrap_options(self, workdir: Path, env: Mapping[str, str], *, admin: bool, uid: int) -> Iterator[str]:
        """Yields the options with which bubblewrap runs a command on the machine, as this user."""
        yield from ("--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL")
        if uid == ROOT_UID:
            # Without this, Linux would not let root's Apptainer make its user namespace.
            yield from ("--cap-add", "CAP_SETFCAP")
        if self.network_entrance:
            # The command is already in the machine's network namespace, which `--unshare-all` would make it leave.
            yield "--share-net"
        yield from ("--uid", str(uid), "--gid", str(uid), "--hostname", self.directory.name)
        yield from self._file_system_options(admin=admin)
        yield from self._mount_options(admin=admin)
        for name, value in env.items():
            yield from ("--setenv", name, value)
        yield from ("--chdir", self.seen_as(workdir))

    def _file_system_options(self, *, admin: bool) -> Iterator[str]:
        """Yields the options with which bubblewrap lays out the machine's file system.

        All of a node's users are one user on the host, so read-only mounts stand in for file permissions.
        """
        bind = "--bind" if admin else "--ro-bind"
        yield from (bind, str(self.directory), "/", "--proc", "/proc", "--dev", "/dev")
        for source in host_paths():
            yield from ("--ro-bind", str(source), str(source))
        for link in self._disk_links:
            yield from ("--symlink", "/dev/null", link)
        # /usr is the host's, so the machine keeps its own /usr/local in the folder `local`.
        yield from (bind, str(self.disk.locate("local")), "/usr/local")
        for place, folder in self._lent_folders.items():
            yield from ("--ro-bind-try", str(folder), f"/{place}")
        if not admin:
            for writable in (self.batch_root, *self._folders_open_to_all(self.directory, _OPEN_FOLDER_DEPTH)):
                yield from ("--bind", str(self.disk.locate(writable)), self.seen_as(writable))
        # The nodes' own programs are mounted again, since one of the writable folders, such as /tmp, may hide them.
        yield from ("--ro-bind-try", str(NODE_PROGRAMS), str(NODE_PROGRAMS))

    def _mount_options(self, *, admin: bool) -> Iterator[str]:
        for mount in self.mounts:
            mount_point = self.seen_as(self._mount_point(mount))
            # A view lies on the machine's own disk, where an admin could have put a link in its place.
            source = self.disk.locate(mount.directory) if mount.view else mount.directory
            if mount.is_lost() or (mount.root_only and not admin):
                # A mount that the user cannot use looks like an empty, read-only folder.
                yield from ("--tmpfs", mount_point, "--remount-ro", mount_point)
            elif mount.read_only:
                yield from ("--ro-bind", str(source), mount_point)
            else:
                yield from ("--bind", str(source), mount_point)

    def _folders_open_to_all(self, directory: Path, depth: int) -> Iterator[Path]:
        """Yields the folders that everyone may write to, down to `depth` levels below `directory`."""
        for entry in os.scandir(directory):
            path = Path(entry.path)
            if not entry.is_dir(follow_symlinks=False) or path == self.batch_root:
                continue
            if entry.stat().st_mode & stat.S_IWOTH:
                yield path
            elif depth > 1:
                yield from self._folders_open_to_all(path, depth - 1)

    def _mount_point(self, mount: Mount) -> Path:
        return self.batch_root / "fsmounts" / mount.name

    @property
    def _search_path(self) -> str:
        if self._bubblewrap:
            return f"{_PATH}:{NODE_PROGRAMS}/bin"
        # Without bubblewrap, nothing mounts the machine's folder `local` at /usr/local.
        return f"{self.directory}/local/sbin:{_PATH}"

    @contextlib.contextmanager
    def _using_mounts(self, command_line: str) -> Iterator[None]:
        """Keeps the mounts that cache in step with their containers before, during and after a command."""
        self.has_used_mounts = True
        views = [mount.view for mount in self.mounts if mount.view]
        if not views:
            yield
            return
        for view in views:
            view.before(command_line)
        synchroniser = asyncio.create_task(self._keep_synchronising())
        try:
            yield
        finally:
            synchroniser.cancel()
            self._synchronise_mounts()

    async def _keep_synchronising(self) -> None:
        while True:
            await asyncio.sleep(_SYNCHRONISE_SECONDS)
            self._synchronise_mounts()

    def _synchronise_mounts(self) -> None:
        for mount in self.mounts:
            if mount.view:
                mount.view.synchronise()


@contextlib.contextmanager
def _options_file(options: Iterable[str]) -> Iterator[int]:
    """Yields the descriptor of a file in memory, from which bubblewrap reads its options.

    In this way secrets are on no command line, and a task's variables cannot affect bubblewrap itself.
    """
    with os.fdopen(os.memfd_create("options"), "w+b") as file:
        file.write("".join(f"{word}\0" for word in options).encode())
        file.seek(0)
        yield file.fileno()


def _require_started(exit_code: int, start_of_stderr: bytes) -> None:
    """Raises `NotStarted` if it was bubblewrap that failed, and not the command.

    When bubblewrap cannot start a program it exits with 1, as a program might. Only its message tells them apart.
    """
    first_line = start_of_stderr.decode(errors="replace").partition("\n")[0]
    if exit_code == 1 and first_line.startswith(_BUBBLEWRAP_CANNOT_START):
        raise NotStarted(first_line.removeprefix(_BUBBLEWRAP_CANNOT_START).removeprefix("execvp").strip())
