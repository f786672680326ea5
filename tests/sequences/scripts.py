"""Makes random scripts, and shrinks one that fails. A script is a list of steps, any of which may be left out."""

import random
from typing import NamedTuple

from tests.sequences import borrowing
from tests.sequences.edits import EDITS

SOAK_SEEDS = (*range(25), 27, 41, 42, 45, 46, 61, 73)
"""The last few have steps that a mutant needs. A new edit changes every script, and so may need others here."""
BORROWING_SEEDS = range(6)
SOAK_STEPS = 32
HAND_CHANGES = (
    "submit_job",
    "submit_disabled_job",
    "open_idle_job",
    "disable_own_job",
    "delete_finished_tasks",
    "delete_queued_tasks",
    "resize_by_hand",
    "break_node",
    "repair",
    "finish_tasks",
    "refresh",
    "toggle_request_faults",
)
_COMMON_EDITS = (*["roll_pool"] * 5, "change_sweep_command", "change_logs", "remove_job")


class Step(NamedTuple):
    action: str
    choice: int = 0
    """Says which pool or job, or how far a deploy gets before it is killed."""

    def __str__(self):
        return f"{self.action} {self.choice}"


def parse(text):
    """Takes what a failure prints: steps with commas or line breaks between them."""
    words = (step.split() for step in text.replace("\n", ",").split(",") if step.strip())
    return [Step(action, *map(int, choice)) for action, *choice in words]


def borrowing_script(seed, length):
    edits = (*borrowing.SHARED_EDITS, *borrowing.EDITS, *borrowing.EDITS)
    return [Step("borrow_pools"), *script(seed, length, edits, borrowing.HAND_CHANGES)]


def script(seed, length, edits=(*EDITS, *_COMMON_EDITS), hand_changes=HAND_CHANGES):
    dice = random.Random(seed)

    def step(*actions):
        return Step(dice.choice(actions), dice.randrange(60))

    steps = [step("up", "up", "up_killed")]
    if steps[0].action == "up_killed":
        steps.append(step("up"))
    while len(steps) < length:
        for _ in range(dice.choice((0, 1, 1, 2))):
            steps.append(step(*hand_changes))
        if dice.random() < 0.08 and "submit_job" in hand_changes:
            steps += [step("submit_job"), step("destroy_refused"), step("up")]
            continue
        for _ in range(dice.choice((0, 1, 1, 2, 2, 3))):
            steps.append(step(*edits))
        if dice.random() < 0.3:
            steps.append(step("add_held_task"))
        deploy = step("up", "up_beside_repairs", "up_while_tasks_finish", "up_killed", "up_killed")
        steps.append(deploy)
        if dice.random() < (0.6 if deploy.action == "up_killed" else 0.25):
            steps += [step("revert"), step("up", "up_while_tasks_finish")]
    return steps


def shrink(steps, still_fails, attempts):
    """Leaves out ever smaller runs of steps for as long as `still_fails`, which is called at most `attempts` times."""
    size = len(steps) // 2
    while size and attempts:
        start = 0
        while start < len(steps) and attempts:
            shorter = steps[:start] + steps[start + size :]
            attempts -= 1
            if shorter and still_fails(shorter):
                steps = shorter
            else:
                start += size
        size //= 2
    return steps
