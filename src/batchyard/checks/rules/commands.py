"""Rules for the text of commands, and for the sweep values that go into it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from batchyard.checks.rules.jobs import commands_of, job_tasks
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.commands.second_shell import command_of, parsed_again
from batchyard.plan.commands.shell_scanner import HOLE, scan
from batchyard.plan.commands.template import ShellTemplate, Template, cmd_script, is_inert
from batchyard.plan.job.sweep import members
from batchyard.plan.job.tasks import MAX_TASKS
from batchyard.spec import JobSpec, StackSpec, TaskSpec
from batchyard.spec.base import suggest
from batchyard.spec.job import WorkSpec
from batchyard.spec.sweep import RangeSpec, SweepSpec
from batchyard.spec.table import numbered_rows
from batchyard.spec.task import CommandSpec

_LINUX_ARGUMENT_BYTES = 131_071
"""Linux takes at most this many bytes in one argument or environment variable."""
_CMD_CHARACTERS = 8191
# This matches the label of a row of totals, in English or German.
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)
# This matches errors such as #N/A and #DIV/0!, their translations, LibreOffice's Err:502, and a narrow column's ####.
_SPREADSHEET_ERROR = re.compile(r"#[^\s#]{2,20}[!?]|#N/[ABD]|#NV|#N\.D\.|#GETTING_DATA|Err:\d{3}|#{3,}")


def _commands_in(task: CommandSpec) -> Iterator[tuple[str, str | tuple[str, ...]]]:
    """Yields each part of a task that becomes a command line, as (key, command). A tuple is a list of arguments."""
    yield "command", task.command
    if not isinstance(task, TaskSpec) or not task.mpi:
        return
    if task.mpi.setup:
        yield "mpi.setup", task.mpi.setup
    if task.mpi.coordination:
        yield "mpi.coordination", task.mpi.coordination
    if task.mpi.options:
        yield "mpi.options", task.mpi.options


def _words(command: str | tuple[str, ...]) -> tuple[str, ...]:
    """Returns a list of arguments as it is, and a line for the shell as a single word."""
    return (command,) if isinstance(command, str) else command


def _templates(job: WorkSpec, task: CommandSpec) -> Iterator[tuple[str, str | None]]:
    """Yields each text of a task in which `{{name}}` may stand, as (key, text). A key that is not set gives None."""
    for key, command in _commands_in(task):
        for word in _words(command):
            yield key, word
    yield "image", task.image
    yield "apptainer", task.apptainer
    for word in task.container_options:
        yield "containerOptions", word
    for name, value in task.env.items():
        if isinstance(value, str):
            yield f"env.{name}", value
    for source in task.all_inputs:
        for text in (source.blob, source.prefix, source.path, source.url):
            yield "inputs", text
    if not isinstance(task, TaskSpec):
        return
    for output in task.outputs:
        yield "outputs", output.files
        yield "outputs", output.prefix
    for pattern in task.expect_files:
        yield "expectFiles", pattern
    logs = task.logs or job.logs
    if logs:
        yield "logs.prefix", logs.prefix


def _placeholder(name: str) -> str:
    return "{{" + name + "}}"


def _unknown_parameters(spec: StackSpec) -> Iterator[Problem]:
    for path, job, task in commands_of(spec):
        sweep = task.sweep if isinstance(task, TaskSpec) else None
        for key, text in _templates(job, task):
            for name in sorted(set(Template.parse(text or "").names)):
                matches = sweep.parameters_called(name) if sweep else []
                if len(matches) > 1:
                    message = f"{_placeholder(name)} could be the column {' or '.join(matches)}."
                    yield Problem(f"{path}.{key}", text, message, "Write it in the letter case of one of them.")
                elif not matches:
                    fix = suggest(name, sweep.names) if sweep else "Add a sweep with that parameter."
                    fix += f" For the literal text, write \\{_placeholder(name)}."
                    yield Problem(f"{path}.{key}", text, f"{_placeholder(name)} names no sweep parameter.", fix)


def _incomplete_rows(spec: StackSpec) -> Iterator[Problem]:
    for path, job, task in _swept_tasks(spec):
        if not task.sweep or not task.sweep.csv:
            continue
        faults = _rows_without_values(task.sweep.csv.file, _used_columns(job, task, task.sweep))
        first_fault = next(faults, None)
        if first_fault is None:
            continue
        message = f"{first_fault} The row still becomes a task."
        other_faults = sum(1 for _ in faults)
        if other_faults:
            message += f" So do {other_faults:,} more like it."
        fix = "Remove the row if it holds totals or units, or fill the cell in."
        yield Problem(f"{path}.sweep.csv", task.sweep.csv.content.path, message, fix)


def _used_columns(job: JobSpec, task: TaskSpec, sweep: SweepSpec) -> list[str]:
    names = set(sweep.id_from)
    if sweep.name_by:
        names.add(sweep.name_by)
    for _, text in _templates(job, task):
        names.update(Template.parse(text or "").names)
    return sorted({column for name in names for column in sweep.parameters_called(name)})


def _rows_without_values(file: Path, columns: list[str]) -> Iterator[str]:
    """Yields a sentence about each row that is unlikely to be meant as a task."""
    for line, row in numbered_rows(file):
        for column in columns:
            cell = row[column].strip()
            if not cell or _SPREADSHEET_ERROR.fullmatch(cell):
                yield f"On line {line}, {column} is {cell or 'empty'}."
                break
        else:
            if _looks_like_totals(row):
                yield f"Line {line} looks like a row of totals."


def _looks_like_totals(row: dict[str, str]) -> bool:
    """Tells whether a row seems to hold a table's totals.

    A row of totals has empty cells, and the first cell that is filled in holds a word such as Total.
    """
    filled_cells = [cell for cell in row.values() if cell]
    return len(filled_cells) < len(row) and bool(_TOTAL.fullmatch(filled_cells[0]))


def _swept_tasks(spec: StackSpec) -> Iterator[tuple[str, JobSpec, TaskSpec]]:
    """Yields the tasks that have a sweep, except those of a job that is too large to read through."""
    # A job's size is a sum over all its tasks, so it is worked out once and not for each of them.
    too_large = {id(job) for job in spec.jobs.values() if job.size > MAX_TASKS}
    for path, job, task in job_tasks(spec):
        if task.sweep and id(job) not in too_large:
            yield path, job, task


def _values_of(task: TaskSpec, name: str) -> Iterable[str]:
    """Returns the values that `{{name}}` takes. A name that is unknown or ambiguous has none, and a rule of its own."""
    if task.sweep is None or len(task.sweep.parameters_called(name)) != 1:
        return ()
    # A range in chunks also has the names NAME.from and NAME.to.
    parameter = task.sweep.parameters.get(name.partition(".")[0])
    if isinstance(parameter, tuple):
        return parameter
    # The key only goes into the tasks' ids, which are not used here.
    values = (row[name] for _, row in members(key="", task=task))
    if isinstance(parameter, RangeSpec):
        # A range's values are all numbers, so the first is as safe in a command as any other.
        return itertools.islice(values, 1)
    return values


def _is_on_windows(spec: StackSpec, job: JobSpec) -> bool:
    return job.pool in spec.pools and spec.pools[job.pool].is_windows


def _misplaced_values(spec: StackSpec) -> Iterator[Problem]:
    """Finds a sweep's values that are not safe where the command puts them.

    In a few places, such as arithmetic, a POSIX shell offers no way to quote a value.
    """
    for path, job, task in _swept_tasks(spec):
        if _is_on_windows(spec, job):
            continue
        scripts = [command for _, command in _commands_in(task) if isinstance(command, str)]
        places = [place for script in scripts for place in ShellTemplate(script).places]
        for name, place in dict.fromkeys(places):
            # A place that can hold a space can hold any value, so the values need not be read.
            if ShellTemplate.fits(" ", place):
                continue
            unfit_values = (value for value in _values_of(task, name) if not ShellTemplate.fits(value, place))
            unfit_value = next(unfit_values, None)
            if unfit_value is not None:
                message = f"{_placeholder(name)} stands in {place.quoting.value}."
                yield Problem(
                    f"{path}.sweep", unfit_value, message, f"Change the value, or pass it with {_by_env(name)}."
                )


def _by_env(name: str) -> str:
    """Returns the config that hands a parameter to a task as an environment variable."""
    return "`env: {VALUE: '" + _placeholder(name) + "'}`"


def _names_parsed_again(command: str | tuple[str, ...], *, windows: bool) -> dict[str, str]:
    """Maps each parameter whose value a second shell would parse to that program, such as `eval` or `ssh`."""
    templates = [Template.parse(word) for word in _words(command)]
    # Each parameter leaves a hole in the text. The holes are numbered through the command, in the order of `names`.
    names = [name for template in templates for name in template.names]
    texts = [template.with_holes for template in templates]
    if not isinstance(command, str):
        commands = [command_of(texts)]
    elif windows:
        # `scan` reads only POSIX shell, so here each line is taken for one command.
        commands = []
        holes_before = 0
        for line in texts[0].splitlines():
            commands.append(command_of(line.split(), holes_before))
            holes_before += line.count(HOLE)
    else:
        commands = scan(texts[0]).commands
    return {names[hole]: program for hole, program in parsed_again(commands).items()}


def _values_parsed_again(spec: StackSpec) -> Iterator[Problem]:
    for path, job, task in _swept_tasks(spec):
        windows = _is_on_windows(spec, job)
        for key, command in _commands_in(task):
            for name, program in _names_parsed_again(command, windows=windows).items():
                risky_values = (value for value in _values_of(task, name) if not is_inert(value))
                risky_value = next(risky_values, None)
                # The names of blobs are not known yet, and whoever may write to the container chooses them.
                if risky_value is None and not (task.sweep and task.sweep.blobs):
                    continue
                message = (
                    f"`{program}` parses {_placeholder(name)} again, so a value can be split, or run as a command."
                )
                variable = "$env:VALUE or !VALUE!" if windows else '"$VALUE", in single quotes'
                fix = f"Pass it with {_by_env(name)}, and let the inner script read {variable}."
                if program == "ssh":
                    fix += " ssh passes on only the variables that its SendEnv option names."
                yield Problem(f"{path}.{key}", risky_value, message, fix)


def _literal(text: str | None) -> str:
    """Returns the text without its sweep values. If that alone is too long, every task of the sweep is."""
    return "".join(Template.parse(text or "").literals)


def _too_long(spec: StackSpec) -> Iterator[Problem]:
    fix = "Move the long text into a file, and list that under `inputs`."
    for path, job, task in commands_of(spec):
        pool = spec.pools.get(job.pool)
        if pool is None:
            continue
        if not pool.is_windows:
            for key, text in _templates(job, task):
                size = len(_literal(text).encode())
                if size > _LINUX_ARGUMENT_BYTES:
                    message = f"This has {size:,} bytes, and Linux takes {_LINUX_ARGUMENT_BYTES:,} in one piece."
                    yield Problem(f"{path}.{key}", None, message, fix)
        elif isinstance(task.command, str):
            without_parameters = Template(literals=(_literal(task.command),), names=())
            line, _ = cmd_script(without_parameters, values={})
            if len(line) > _CMD_CHARACTERS:
                message = f"This makes a line of {len(line):,} characters, and cmd takes {_CMD_CHARACTERS:,}."
                yield Problem(f"{path}.command", None, message, fix)


RULES = (
    Rule("unknown-parameter", _unknown_parameters),
    Rule("parameter-misplaced", _misplaced_values),
    Rule("parameter-parsed-again", _values_parsed_again),
    Rule("csv-row-incomplete", _incomplete_rows),
    Rule("command-too-long", _too_long),
)
