"""Random sequences of changes keep every invariant. docs/testing.md says how to run more, and to replay one."""

import itertools
import os
import shutil

import pytest

from tests.harness import ROOT, Cloud, Project, trust
from tests.sequences.borrowing import lend
from tests.sequences.invariants import Checker, Violation
from tests.sequences.mutants import MUTANTS, scripts_for
from tests.sequences.player import Player
from tests.sequences.scripts import (
    BORROWING_SEEDS,
    SOAK_SEEDS,
    SOAK_STEPS,
    Step,
    borrowing_script,
    parse,
    script,
    shrink,
)

SHRINK_ATTEMPTS = int(os.environ.get("BATCHYARD_SHRINK_ATTEMPTS", "0"))


@pytest.fixture
def search(tmp_path, monkeypatch, record_property, _warm_pythons):
    numbers = itertools.count()

    def play(steps):
        """The violation, if there is one, and the steps up to it."""
        played = []
        with Project(tmp_path / f"project{next(numbers)}") as project:
            trust(project, monkeypatch)
            player = Player(project)
            try:
                for step in steps:
                    played.append(step)
                    player.play(step)
                player.finish()
            except Violation as violation:
                shutil.copy(project.sandbox.directory / "journal.jsonl", project.directory)
                return violation, played
            except Exception as error:
                error.add_note(f"After: {', '.join(map(str, played))}")
                raise
        record_property("sequence", (len(played), player.deploys))
        return None, played

    def run(steps):
        violation, played = play(steps)
        if violation is None:
            return

        def still_fails(shorter):
            found, _ = play(shorter)
            return found is not None and found.invariant == violation.invariant

        shortest = shrink(played, still_fails, SHRINK_ATTEMPTS)
        pytest.fail(f"{violation}\nBATCHYARD_SCRIPT='{', '.join(map(str, shortest))}'", pytrace=False)

    return run


@pytest.mark.parametrize("seed", [1001, 1002])
def test_a_short_sequence(search, seed):
    search(script(seed, 12))


def test_a_short_sequence_on_borrowed_pools(search):
    search(borrowing_script(1001, 5))


def test_a_change_to_a_borrowed_pool_is_a_violation(project, monkeypatch):
    trust(project, monkeypatch)
    cloud = Cloud(project).__enter__()
    lend(cloud)
    checker = Checker(project)
    checker.note_what_is_outside()
    checker.after_destroy()
    cloud.batch.send("POST", "/pools/spare/resize", {"targetDedicatedNodes": 2})
    with pytest.raises(Violation, match="spare is not the stack's"):
        checker.after_destroy()


@pytest.mark.soak
@pytest.mark.parametrize("seed", SOAK_SEEDS, ids="seed{:03}".format)
def test_a_long_sequence(search, seed):
    search(script(seed, SOAK_STEPS))


@pytest.mark.soak
@pytest.mark.parametrize("seed", BORROWING_SEEDS, ids="seed{:03}".format)
def test_a_long_sequence_on_borrowed_pools(search, seed):
    search(borrowing_script(seed, SOAK_STEPS))


@pytest.mark.replay
def test_the_given_script(search):
    search(parse(os.environ["BATCHYARD_SCRIPT"]))


def test_a_failure_shrinks_to_the_steps_that_cause_it():
    cause = [Step("roll_pool", 99), Step("up_killed", 99), Step("revert", 99)]
    steps = script(1, 40)
    for place, step in zip((5, 17, 33), cause, strict=True):
        steps.insert(place, step)
    assert shrink(steps, lambda shorter: set(cause) <= set(shorter), attempts=100) == cause
    assert parse(", ".join(map(str, steps))) == steps


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_a_mutant_still_fits_the_source_and_the_soak_has_its_steps(mutant):
    for patch in mutant.patches:
        assert (ROOT / patch.file).read_text().count(patch.old) == 1
    assert scripts_for(mutant)
