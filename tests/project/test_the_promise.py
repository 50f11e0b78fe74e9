"""Seeded stories, judged by the promise alone. `make fuzz ARGS="promise 600"` plays many more."""

import compileall
from collections import Counter

import pytest

from harness import run
from isolation import POLICY_LINE
from promise.moves import MOVES, move_at, play, story
from promise.oracle import FOREIGN, MOVED, SPENT, STRAY
from promise.world import UNVERIFIED, World
from released import FOURTH, Released

SEEDS, TURNS = (3, 4, 39), 20
# For each fault of 0.3.0, a seed whose first move meets it, and what the oracle has to say.
FAULTS = {
    "a change and its revert": (120, {STRAY, SPENT}),
    "a commit that was signed elsewhere": (354, {FOREIGN}),
    "a signed line that merges move": (7, {MOVED}),
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    old = Released(tmp_path_factory.mktemp("released"), FOURTH)
    compileall.compile_dir(old.packages, quiet=2)
    return old


def test_the_seeds_make_every_move():
    assert {move_at(seed, turn) for seed in SEEDS for turn in range(TURNS)} == set(MOVES)


@pytest.mark.slow
@pytest.mark.git2_formats
def test_the_promise_holds_whatever_an_agent_pushes(tmp_path):
    counts = Counter()
    for seed in SEEDS:
        world = World(tmp_path / str(seed), has_review=bool(seed % 2), has_queue=not POLICY_LINE)
        assert not play(world, seed, TURNS), story(world)
        counts += world.counts
    assert counts["honest", True] >= 20 and not counts["honest", False]
    assert counts["queued"] >= 2 or POLICY_LINE
    # The oracle sees only what is accepted, so a server that refused everything would pass.
    taken, refused = counts["agent", True], counts["agent", False]
    assert refused and taken / (taken + refused) >= 0.2


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.git2_formats
def test_the_oracle_finds_a_fault_that_a_release_had_and_today_lacks(tmp_path, released, fault):
    run("git", "config", "--global", "safe.bareRepository", "all")  # that release could not do without
    seed, expected = FAULTS[fault]
    then, today = World(tmp_path / "then", released.cli), World(tmp_path / "today")
    found = {objection.kind for objection in play(then, seed, turns=1)}
    assert expected <= found and UNVERIFIED not in found, story(then)
    assert not play(today, seed, turns=1), story(today)
    assert today.counts["agent", False], story(today)
