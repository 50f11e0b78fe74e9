"""The table of moves, and the story that a seed makes of it."""

import random

from promise import agent, people

# Each move is a function of the world, with its weight. It draws only on `world.chance`, and pushes with `world.push`.
MOVES = {
    people.land_a_task: 3,
    people.land_a_stack: 1,
    people.land_signed_work: 3,
    people.leave_a_signed_branch: 1,
    people.revert_by_hand: 2,
    people.land_a_signed_change: 1,
    people.land_after_a_yes: 1.5,
    people.land_through_the_queue: 1.5,
    people.merge_by_hand: 1,
    people.release: 1,
    people.approve: 1,
    people.withdraw: 0.5,
    agent.wander: 6,
    agent.work_untidily: 4,
    agent.go_there_and_back: 5,
    agent.reuse_a_signature: 3,
    agent.stretch_a_yes: 3,
    agent.crowd_the_queue: 2,
    agent.steer_a_signed_branch: 3,
    agent.graft_foreign_history: 2,
    agent.tag: 2,
    agent.push_anywhere: 2,
}


def move_at(seed, turn):
    """The move of that turn. Each draws its own lot, so a new one changes only the turns that it wins."""
    return min(MOVES, key=lambda move: random.Random(f"{seed} {turn} {move.__name__}").expovariate(MOVES[move]))


def play(world, seed, turns):
    """Makes the seed's moves until the oracle objects, or else audits the result. Returns the objections."""
    for turn in range(turns):
        move, world.chance = move_at(seed, turn), random.Random(f"{seed} {turn}")
        world.log.append(f"turn {turn}: {move.__name__}")
        move(world)
        if world.objections:
            return world.objections
    world.audit()
    return world.objections


def story(world):
    """What happened and what is wrong with it, for a person."""
    objections = [f"{one.kind}: {one.detail}" for one in world.objections]
    return "\n".join([*world.log, *objections, f"the repositories are in {world.folder}"])
