"""A task that runs on several nodes at once."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from batchyard.spec.base import Model
from batchyard.spec.start_task import InputSpec
from batchyard.spec.values import Command, ExactText, Integer, Many, Text, any_case, word_or_number

MOST_INSTANCES = 150
Runtime = Annotated[
    Literal["openmpi", "mpich", "mvapich", "intelmpi"], any_case("openmpi", "mpich", "mvapich", "intelmpi")
]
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
    """Starts the command once for each rank. With none, the command runs once, on the first node."""
    nodes: Nodes = "pool"
    """How many nodes it takes: a number, or `pool` for the pool's `nodes` or `maxNodes`."""
    processes_per_node: Processes = 1
    """A number, or one for each of the node's `cores` or NVIDIA `gpus`."""
    setup: ExactText | None = None
    """Shell code that runs on each node before MPI starts there, such as `module load mpi/openmpi`."""
    launcher: Text = "mpirun"
    """The runtime's launcher, by name or path."""
    options: Many[Text] = ()
    """More arguments for the launcher, one word each."""
    coordination: Command | None = None
    """Runs on every node first, and must exit. Without a `runtime`, it replaces batchyard's SSH between the nodes."""
    inputs: Many[InputSpec] = ()
    """Files for `$AZ_BATCH_TASK_SHARED_DIR` on every node. The task's own `inputs` reach only the first."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.runtime:
            self.forbid(["processes_per_node", "launcher", "options"], "without runtime")
        if not self.uses_ssh:
            self.forbid(["setup"], "with coordination and no runtime")
        return self

    @property
    def uses_ssh(self) -> bool:
        return bool(self.runtime or not self.coordination)
