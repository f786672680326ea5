"""Installs Apptainer, and runs a command line in one of its images."""

import re
import shlex
from collections.abc import Mapping, Sequence

from batchyard.plan.commands import shell
from batchyard.plan.commands.template import Template
from batchyard.plan.names import digest
from batchyard.plan.script_files import load_script

_BATCH_DIRECTORY = re.compile(r"\$\{?(?P<variable>AZ_BATCH_\w+)\}?(?=/)")
"""This matches the variable at the start of a path such as `$AZ_BATCH_NODE_SHARED_DIR/tool.sif`."""


def installation(node_agent: str) -> str:
    """Returns the step of a start task that installs Apptainer.

    An earlier step must have defined `persevere`, the shell function that retries a command.
    """
    if "ubuntu" in node_agent:
        return load_script("apptainer/install_with_apt.sh")
    return load_script("apptainer/install_with_dnf.sh")


def in_image(command_line: str, image: str, values: Mapping[str, str], options: Sequence[str]) -> str:
    """Wraps a command line so that it runs in the image. `image` is the config's text, and `values` are a sweep's."""
    script = load_script("apptainer/run.sh", find_image=_find_image(image, values), options=shlex.join(options))
    return shell.with_arguments(script, command_line)


def _find_image(image: str, values: Mapping[str, str]) -> str:
    """Returns shell code that sets `$image` to the path of the image's file."""
    # The variable is looked for before a sweep's values go in, so that no value can be taken for one.
    directory = _BATCH_DIRECTORY.match(image)
    if directory:
        path = Template.parse(image[directory.end() :]).render(values)
        return f'image="${directory["variable"]}"{shlex.quote(path)}'
    location = Template.parse(image).render(values)
    if "://" in location:
        local_copy_name = digest(location, 16)
        return load_script("apptainer/pull.sh", name=local_copy_name, uri=shlex.quote(location))
    if location.startswith("/"):
        return f"image={shlex.quote(location)}"
    return f"image=./{shlex.quote(location)}"
