"""The config of a task that runs on several nodes at once, which Batch calls a multi-instance task."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from batchyard.spec.base import Model
from batchyard.spec.start_task import InputSpec
from batchyard.spec.values import Command, ExactText, Integer, Many, Text, any_case, word_or_number

MOST_INSTANCES = 150
"""Batch gives one task at most this many nodes."""
Runtime = Annotated[
    Literal["openmpi", "mpich", "mvapich", "intelmpi"], any_case("openmpi", "mpich", "mvapich", "intelmpi")
]
# In these two unions, `word_or_number` returns the tag of the one member that is to read a value.
Nodes = Annotated[
    Annotated[Integer, Field(ge=1, le=MOST_INSTANCES), Tag("<scalar>")]
    | Annotated[Literal["pool"], any_case("pool"), Tag("<word>")],
    Discriminator(word_or_number),
]
Processes = Annotated[
    Annotated[Integer, Field(ge=1, le=4096), Tag("<scalar>")]
    | Annotated[Literal["cores", "gpus"], any_case("cores", "gpus"), Tag("<word>")],
    Discriminator(word_or_number),
]


class MpiSpec(Model):
    runtime: Runtime | None = None
    """This MPI implementation starts the command once for each process (rank). With no runtime, the command runs once,
    on the first node."""
    nodes: Nodes = "pool"
    """The task takes this many nodes, up to 150. `pool` stands for all of them: the pool's `nodes`, or its
    `maxNodes`."""
    processes_per_node: Processes = 1
    """Each node runs this many processes. Give a number, or ask for one on each of the node's `cores` or NVIDIA
    `gpus`."""
    setup: ExactText | None = None
    """This shell code runs on each node before MPI starts there, such as `module load mpi/openmpi`."""
    launcher: Text = "mpirun"
    """This is the name or path of the runtime's program that starts the processes."""
    options: Many[Text] = ()
    """The launcher also gets these arguments. Write each word as an item of its own."""
    coordination: Command | None = None
    """This command runs on every node before the task's own, and must exit. Without a `runtime`, it takes the place of
    the SSH that batchyard sets up between the nodes."""
    inputs: Many[InputSpec] = ()
    """These files are downloaded to `$AZ_BATCH_TASK_SHARED_DIR` on every node. The task's own `inputs` reach only the
    first node."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.runtime:
            self.forbid(["processes_per_node", "launcher", "options"], "without runtime")
        if not self.uses_ssh:
            # The setup code is run only by the scripts with which batchyard starts SSH and MPI.
            self.forbid(["setup"], "with coordination and no runtime")
        return self

    @property
    def uses_ssh(self) -> bool:
        """Tells whether batchyard sets up SSH between the task's nodes."""
        return bool(self.runtime or not self.coordination)
