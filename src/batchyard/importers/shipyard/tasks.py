"""Converts one Batch Shipyard task: its image, command, options, environment and files.

A `Node` is a key of Shipyard's files, and not a machine. Its methods `changed`, `partly_kept` and `unsupported` add a
note to the import's report, and raise nothing. `literal` escapes each `{{x}}`, so that a sweep leaves it alone.
"""

import re
from dataclasses import dataclass

from batchyard.importers.config import Commented, Config, present
from batchyard.importers.shipyard import transfers
from batchyard.importers.shipyard.accounts import apptainer_login
from batchyard.importers.shipyard.commands import as_command, literal, needs_shell, option_words, split
from batchyard.importers.shipyard.draft import Draft, text_with_fill_ins
from batchyard.importers.shipyard.factories import Expansion
from batchyard.importers.shipyard.multi_instance import mpi_settings
from batchyard.importers.shipyard.source import Node
from batchyard.importers.shipyard.volumes import SCRATCH, NodeSetup, bind_options, nfs_share
from batchyard.spec import PoolSpec
from batchyard.spec.docker_options import PASS_THROUGH_ENTRYPOINT, UnsuitableOption, unsuitable_options
from batchyard.spec.values import FILL_IN

# batchyard starts a command with `apptainer exec`. This file in an image is what `singularity run` would start.
_RUNSCRIPT = "/.singularity.d/runscript"
# This matches `library://IMAGE` and `library://USER/COLLECTION/IMAGE`, neither of which names a host.
_LIBRARY_URI = re.compile(r"library://(?P<path>[^/]+(?P<collection_and_image>/[^/]+/[^/]+)?)")
_MOST_GPUS = 64
"""No VM size has this many. The cap only keeps an absurd count from becoming a huge list of devices."""


@dataclass(frozen=True)
class TargetPool:
    """This is the pool that a job runs on."""

    name: str
    source: Node
    machine: PoolSpec
    """This spec has only the pool's size and image."""
    runtime: str
    """This is `docker`, `apptainer`, or "" for a pool without containers."""
    setup: NodeSetup

    @property
    def has_docker(self) -> bool:
        return self.runtime == "docker"

    @property
    def is_windows(self) -> bool:
        return self.setup.is_windows


def environment(draft: Draft, owner: Node) -> Config:
    """Returns the `env` of a job or a task."""
    vault_secret = owner["environment_variables_keyvault_secret_id"].filled_in_text
    return {**draft.environment(owner["environment_variables"]), **present(vaultSecret=vault_secret)}


def task_config(draft: Draft, job: Node, task: Node, pool: TargetPool, expansion: Expansion) -> Config:
    image = _image(draft, task, pool)
    options = _container_options(draft, job, task, pool, has_image=bool(image))
    uses_image_workdir = _uses_image_workdir(job, task, pool, has_image=bool(image))
    remove_container = _setting(job, task, "remove_container_after_exit")
    if remove_container.is_off:
        remove_container.unsupported("Containers are always removed. Upload files with `outputs`.")

    env = literal(environment(draft, task))
    env |= apptainer_login(draft, image.get("apptainer", ""))
    env |= _gpu_variables(_setting(job, task, "gpus") or _setting(job, task, "gpu"), pool)
    _check_infiniband(_setting(job, task, "infiniband"), pool)

    # An MPI task's command runs on one node or under a launcher, so no step can first move its downloads into place.
    downloads = transfers.input_data(draft, task["input_data"], pool.setup, can_move=not task["multi_instance"])
    command, mpi = _command_and_mpi(draft, job, task, pool, expansion.command, literal(downloads.steps), options)
    inputs = transfers.resource_files(draft, task["resource_files"]) + downloads.inputs
    return {
        **present(sweep=expansion.sweep),
        **image,
        **command,
        **present(
            mpi=mpi,
            containerOptions=options,
            imageWorkdir=uses_image_workdir,
            admin=_runs_as_root(job, task, pool),
            env=env,
            inputs=expansion.inputs + literal(inputs),
            outputs=literal(transfers.output_data(draft, task["output_data"])),
            retries=task["max_task_retries"].number,
            timeout=task["max_wall_time"].text,
            onExit=_on_exit(job, task),
        ),
    }


def _setting(job: Node, task: Node, key: str) -> Node:
    """Returns a task's setting, or else its job's. The job's always counts as read, so it is not reported as lost."""
    job[key].read()
    return task[key] or job[key]


def _image(draft: Draft, task: Node, pool: TargetPool) -> Config:
    """Returns the task's `image` or `apptainer` entry, or no entry if the task runs outside a container."""
    docker = task["docker_image"]
    singularity = task["singularity_image"]
    if docker and singularity:
        singularity.unsupported("A task has one image, and docker_image was taken. Give this one a task of its own.")
    if docker and pool.has_docker:
        return {"image": text_with_fill_ins(docker)}
    if docker:
        docker.changed("Its job also has Singularity tasks, and a pool has one runtime, so Apptainer runs this image.")
        return {"apptainer": f"docker://{text_with_fill_ins(docker)}"}
    if singularity:
        return {"apptainer": _apptainer_uri(singularity)}
    if pool.has_docker:
        comment = draft.gap(task, "the task's image, which every task on a container pool needs.")
        return {Commented("image", comment): FILL_IN}
    return {}


def _apptainer_uri(source: Node) -> str:
    uri = text_with_fill_ins(source)
    match = _LIBRARY_URI.fullmatch(uri)
    if not match:
        return uri
    source.changed("Apptainer has no default library, so the URI names Sylabs'.")
    if match["collection_and_image"]:
        return f"library://library.sylabs.io/{match['path']}"
    return f"library://library.sylabs.io/library/default/{match['path']}"


def _uses_image_workdir(job: Node, task: Node, pool: TargetPool, *, has_image: bool) -> bool:
    source = _setting(job, task, "default_working_dir")
    if source.text != "container":
        return False
    if has_image and not pool.has_docker:
        source.unsupported("Apptainer starts in the task's directory. Use `cd` in the command.")
    return pool.has_docker


def _runs_as_root(job: Node, task: Node, pool: TargetPool) -> bool:
    is_asked_for = job["user_identity"]["default_pool_admin"].is_on or task["singularity_execution"]["elevated"].is_on
    # Shipyard always runs Docker as root.
    return is_asked_for or pool.has_docker


def _container_options(draft: Draft, job: Node, task: Node, pool: TargetPool, *, has_image: bool) -> list[str]:
    options = []
    if pool.has_docker:
        options += literal(_docker_options_from_settings(job, task))
        options += _additional_docker_options(task["additional_docker_run_options"], pool.is_windows)
    else:
        if task["singularity_image"]:
            options += option_words(task["additional_singularity_options"])
        job["user_identity"]["specific_user"].unsupported("Apptainer runs as the task's user. See `userAccounts`.")
    if has_image:
        flag = "--volume" if pool.has_docker else "--bind"
        options += literal(bind_options(draft, [job, task], flag, is_windows=pool.is_windows))
    return options


def _docker_options_from_settings(job: Node, task: Node) -> list[str]:
    options = []
    shm_size = _setting(job, task, "shm_size")
    if shm_size:
        options.append(f"--shm-size={shm_size.text}")
    options += [f"--label={label}" for label in task["labels"].texts]
    options += [f"--publish={port}" for port in task["ports"].texts]
    user = job["user_identity"]["specific_user"]
    if user and task["multi_instance"]:
        user.unsupported("SSH between containers works only for root. Switch users in the command.")
    elif user:
        options.append(f"--user={user['uid'].number}:{user['gid'].number}")
    return options


def _additional_docker_options(source: Node, is_windows: bool) -> list[str]:
    """Returns the user's own options, without those that suit `docker run` but not Batch."""
    words = option_words(source, is_windows=is_windows)
    unsuitable = list(unsuitable_options(words))
    # The last is removed first, so that the positions of the others stay right.
    for option in reversed(unsuitable):
        replacement = [option.remainder] if option.remainder else []
        if _is_linux_entrypoint(option, is_windows):
            replacement = [PASS_THROUGH_ENTRYPOINT]
        words[option.positions.start : option.positions.stop] = replacement
    if unsuitable:
        # `partly_kept` replaces the verdict, so a note that `option_words` has left is repeated.
        notes = [source.verdict.note] if source.verdict else []
        notes += [_what_became_of(option, is_windows) for option in unsuitable]
        source.partly_kept(" ".join(dict.fromkeys(notes)))
    return words


def _is_linux_entrypoint(option: UnsuitableOption, is_windows: bool) -> bool:
    return option.name == "--entrypoint" and not is_windows


def _what_became_of(option: UnsuitableOption, is_windows: bool) -> str:
    if _is_linux_entrypoint(option, is_windows):
        return f"{option.why} So it is {PASS_THROUGH_ENTRYPOINT}, which the image must have."
    if option.name == "--gpus" and option.value != "all":
        return f"{option.why} So it is dropped. Choose the GPUs with CUDA_VISIBLE_DEVICES in `env`."
    return f"{option.why} So {option.name} is dropped."


def _check_infiniband(source: Node, pool: TargetPool) -> None:
    """Notes in the report if a task asks for InfiniBand and will not get it, or the other way round."""
    size = pool.machine.size
    gets_infiniband = bool(size and size.rdma and pool.source["inter_node_communication_enabled"])
    if source and source.is_on != gets_infiniband:
        source.partly_kept("InfiniBand is passed in exactly when the pool is `interNode` and its size has it.")


def _gpu_variables(source: Node, pool: TargetPool) -> Config:
    """Converts a task's choice of GPUs into environment variables.

    Shipyard takes what `docker run --gpus` does: `all`, a count, or a list such as `device=0,2`.
    """
    text = source.text.strip("\"' ")
    if not pool.machine.has_gpus:
        if text.lower() not in ("", "disable", "false"):
            source.unsupported(f"{pool.machine.vm_size} has no GPU. Give the pool an N-series size.")
        return {}
    if text.lower() in ("", "all", "true"):
        return {}
    source.changed("Batch passes every GPU in, so CUDA_VISIBLE_DEVICES chooses among them.")
    if text.isdecimal():
        devices = ",".join(str(number) for number in range(min(int(text), _MOST_GPUS)))
    else:
        # `disable` has no list, and an empty one hides every GPU.
        _, _, devices = text.partition("=")
    return {"CUDA_VISIBLE_DEVICES": devices}


def _command_and_mpi(
    draft: Draft, job: Node, task: Node, pool: TargetPool, text: str, steps: list[str], options: list[str]
) -> tuple[Config, Config]:
    """Returns the `command` entry and the `mpi` settings.

    :param text: This is the task's command, with a sweep's parameters in it.
    :param steps: These shell commands must run before it.
    :param options: These are the container's options, to which an entrypoint may be added.
    """
    text = _with_program(task, text)
    scratch_steps = _scratch_steps(draft, job, pool)
    mpi: Config = {}
    script = None
    if task["multi_instance"]:
        mpi, script = mpi_settings(
            draft, task, pool.source, text, scratch_steps, in_docker=pool.has_docker, is_windows=pool.is_windows
        )
    else:
        steps = scratch_steps + steps

    if not text.strip():
        if pool.has_docker and not steps and not mpi:
            # The image runs its own command.
            return {}, mpi
        return {Commented("command", draft.gap(task["command"], "the task's command.")): FILL_IN}, mpi
    if pool.has_docker and task["docker_image"] and task["entrypoint"]:
        if not mpi and not steps and not needs_shell(text, is_windows=pool.is_windows):
            program, *arguments = split(task["command"], text, is_windows=pool.is_windows)
            options.append(f"--entrypoint={program}")
            return present(command=arguments), mpi
        _bypass_entrypoint(task["entrypoint"], options, pool.is_windows)
    if script and not pool.is_windows:
        return {"command": ["/bin/bash", "-c", script]}, mpi
    lines = [f"{step} || exit" for step in steps]
    lines.append(script or text)
    return _command_entry(draft, task, pool, "\n".join(lines), options), mpi


def _with_program(task: Node, text: str) -> str:
    """Puts the program that Shipyard would have started before the command, which then holds its arguments."""
    if task["docker_image"]:
        if task["entrypoint"]:
            # As part of the command, an entrypoint also works under a shell or a launcher.
            return f"{literal(task['entrypoint'].text)} {text}"
    elif task["singularity_image"] and task["singularity_execution"]["cmd"].text == "run":
        return f"{_RUNSCRIPT} {text}"
    return text


def _command_entry(draft: Draft, task: Node, pool: TargetPool, text: str, options: list[str]) -> Config:
    """Converts a task's command.

    In Shipyard the node's shell reads a command. Here a shell in the container does, which an ENTRYPOINT upsets.
    """
    source = task["command"]
    if needs_shell(text, is_windows=pool.is_windows) and task["docker_image"] and not task["entrypoint"]:
        note = "It cannot be split into words, so the image's shell runs it."
        if pool.has_docker:
            bypass = "the option --entrypoint=PROGRAM" if pool.is_windows else "`imageEntrypoint: false`"
            note += f" If the image has an ENTRYPOINT, start the command with that, and add {bypass}."
        source.partly_kept(note)
        is_only_arguments = source.text.lstrip().startswith("-")
        if is_only_arguments:
            if pool.has_docker and not pool.is_windows:
                options.append(PASS_THROUGH_ENTRYPOINT)
            advice = "the image's program at the start of the command, since a shell now comes before it."
            return {Commented("command", draft.gap(source, advice)): text}
    return {"command": as_command(source, text, is_windows=pool.is_windows)}


def _bypass_entrypoint(source: Node, options: list[str], is_windows: bool) -> None:
    """Keeps a command that starts with a shell or a launcher from being passed to the image's own entrypoint."""
    if is_windows:
        source.partly_kept("It starts the command, under cmd. An ENTRYPOINT of the image still comes before that.")
    else:
        options.append(PASS_THROUGH_ENTRYPOINT)


def _scratch_steps(draft: Draft, job: Node, pool: TargetPool) -> list[str]:
    """Returns the shell commands that link the job's scratch space to where Shipyard's tasks expect it."""
    auto_scratch = job["auto_scratch"].read()
    if not auto_scratch:
        return []
    if pool.is_windows:
        auto_scratch.unsupported("Windows nodes mount no NFS share. Use an SMB share in `mounts`.")
        return []
    # The share replaces the pool's scratch space too, so that key is marked as carried over.
    pool.source["per_job_auto_scratch"].read()
    share = nfs_share(draft, SCRATCH, comment="CHANGED: In place of BeeOND on the nodes. It has a folder for each job.")
    mount_path = pool.setup.mount(SCRATCH, {"share": share})
    folder = f'"{mount_path}/$AZ_BATCH_JOB_ID"'
    return [f'mkdir -p {folder} && ln -sfn {folder} "$AZ_BATCH_TASK_DIR/auto_scratch"']


def _on_exit(job: Node, task: Node) -> list[Config]:
    """Converts Shipyard's default exit options into `onExit`, which is empty if they ask for nothing special."""
    job_options = job["exit_conditions"]["default"]["exit_options"].read()
    task_options = task["exit_conditions"]["default"]["exit_options"].read()
    job_action = _setting(job_options, task_options, "job_action").text
    rule = {}
    if job_action not in ("", "none"):
        rule["job"] = job_action
    if _setting(job_options, task_options, "dependency_action").text == "satisfy":
        rule["dependents"] = "run"
    return [rule] if rule else []
