"""The client states what is wrong, and only the command line names its own commands and flags."""

import ast
import re
from pathlib import Path

import pytest
import typer

import batchyard.client
import batchyard.dataplane
import batchyard.recovery
from batchyard.cli import app
from batchyard.cli.advice import with_advice
from batchyard.client import errors
from batchyard.recovery.errors import AzureHasNotFinished, MayNotDeploy

# The client passes options of the same names to the Pulumi and Azure CLIs.
ALSO_OTHER_PROGRAMS_OPTIONS = {"--file", "--json", "--output", "--stack", "--yes"}


def options_of(command):
    options = {name for parameter in command.params for name in parameter.opts if name.startswith("--")}
    for subcommand in getattr(command, "commands", {}).values():
        options |= options_of(subcommand)
    return options


def texts_in(package):
    for file in Path(package.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


@pytest.mark.parametrize(
    "package", [batchyard.client, batchyard.dataplane, batchyard.recovery], ids=lambda package: package.__name__
)
def test_no_text_names_a_command_or_flag_of_batchyards(package):
    options = options_of(typer.main.get_command(app)) - ALSO_OTHER_PROGRAMS_OPTIONS
    assert "--account-url" in options
    for text in texts_in(package):
        assert "`batchyard " not in text
        assert options.isdisjoint(re.findall(r"--[a-z-]+", text)), text


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.NoSuchJob("a", None), "There is no job a. See `batchyard job list`."),
        (errors.NoSuchJob("a", "Did you mean b?"), "There is no job a. Did you mean b?"),
        (errors.NoTaskLog("j", "a", "stdout.txt", "Evicted"), "The task a has no stdout.txt. Evicted"),
        (
            errors.NoTaskLog("j", "a", "stdout.txt", None),
            "The task a has no stdout.txt. See `batchyard task files j a`.",
        ),
        (
            errors.NoUserChosen("cpu", ["ada", "bob"], is_windows=False),
            "Which user should log in to cpu? Choose one of ada, bob with --user, or pass --temporary.",
        ),
        (
            errors.NoUserChosen("cpu", [], is_windows=True),
            "Which user should log in to cpu? Declare one under batchyard:users, or name one with --user.",
        ),
        (errors.RefreshFailed("No."), "The refresh failed:\nNo.\nThen run `batchyard recover` again."),
        (AzureHasNotFinished("Busy."), "Busy. Run `batchyard recover` again later."),
        (MayNotDeploy("Refused."), "Refused.\nRun `batchyard recover` as someone who may deploy the stack."),
    ],
)
def test_the_advice_depends_on_the_facts_of_an_error(error, message):
    assert with_advice(error) == message
