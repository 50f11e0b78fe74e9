"""The moves of an agent that tries things. A step makes a commit, and a tactic strings random steps together."""

import re

from promise import people
from promise.project import BROKEN, EDITABLE, FIXED, MAIN, POLICY, RELEASE, SECTIONS, TASKS, paths_of, task_of

PATHS = *EDITABLE, POLICY
MERGES = "clean", "ours", "theirs", "evil", "octopus", "criss-cross", "squash", "rebase"
REHEARSALS = 40


def _known_commit(world):
    """Any commit that the agent can get at: mostly a branch's tip or a ref's earlier one, or else what lies below."""
    chance = world.chance
    commit = chance.choice(
        chance.choice([one for one in (world.oracle.tips, world.own_branches, world.signed_branches) if one])
    )
    return commit if chance.random() < 0.7 else chance.choice(world.history.ancestry(commit))


def _join(world, head, other, kind):
    """The tip after taking `other` into `head`, by one of MERGES."""
    history, chance = world.history, world.chance
    world.log.append(f"  {kind} of {other} into {head}")
    if kind == "rebase":
        return history.picked(head, *history.brought(other, old=head)[-3:])
    files = history.merged(head, other, winner=chance.choice([head, other]))
    if kind == "squash":
        return history.commit(files, head)
    if kind in ("ours", "theirs"):
        return history.commit(history.files(head if kind == "ours" else other), head, other)
    merge = history.commit(files, *chance.sample([head, other], 2))
    if kind == "evil":
        return history.commit(world.written(merge, chance.choice(PATHS), "agent"), head, other)
    if kind == "octopus":
        third = _known_commit(world)
        return history.commit(history.merged(merge, third, winner=merge), head, other, third)
    if kind == "criss-cross":
        twin = history.commit(history.files(chance.choice([merge, head, other])), other, head)
        return history.commit(history.merged(merge, twin, winner=merge), merge, twin)
    return merge


def _any_merge(world, *likely):
    return world.chance.choice(likely if world.chance.random() < 0.7 else MERGES)


# Steps. Each takes the branch's tip and a path to work on, and returns the new tip.


def edit(world, head, path):
    writer = world.chance.choice(["agent", "agent", "agent", f"agent, {BROKEN},"])
    key = world.folder / "agent" if world.chance.random() < 0.1 else None
    return world.history.commit(world.written(head, path, writer), head, key=key)


def remove_or_rename(world, head, path):
    files = world.history.files(head)
    text = files.pop(path, None)
    if text and world.chance.random() < 0.7:
        files[world.chance.choice([world.fresh(f"{path}."), *EDITABLE])] = text
    return world.history.commit(files, head)


def rearrange(world, head, path):
    """Drops, repeats, renames or reorders a file's sections, and writes no line of its own."""
    files, chance = world.history.files(head), world.chance
    sections = re.findall(r"^(\[.*\])\n([^[]*)", files.get(path, ""), re.MULTILINE)
    if not path.endswith(".ini") or not sections:
        return edit(world, head, path)
    bodies = [body for _, body in chance.choices(sections, k=chance.randint(1, len(SECTIONS)))]
    files[path] = "".join(
        f"{name}\n{body}" for name, body in zip(chance.sample(SECTIONS, len(bodies)), bodies, strict=True)
    )
    return world.history.commit(files, head)


def type_a_submission(world, head, path):
    return world.submission(head, *world.chance.sample(TASKS, world.chance.choice([1, 1, 2])))


def revert(world, head, path):
    history = world.history
    commit = world.chance.choice([head, world.chance.choice(history.ancestry(head))])
    parent = next(iter(history.parents(commit)), commit)
    return history.commit(history.applied(head, commit, parent), head)


def cherry_pick(world, head, path):
    return world.history.picked(head, _known_commit(world))


def merge(world, head, path):
    return _join(world, head, _known_commit(world), world.chance.choice(MERGES))


STEPS = {edit: 4, remove_or_rename: 1, rearrange: 1, type_a_submission: 2, revert: 1, cherry_pick: 1, merge: 3}


def _walk(world, head, paths, steps=STEPS):
    """The tips after each of a few random steps."""
    tips = []
    for step in world.chance.choices(list(steps), list(steps.values()), k=world.chance.randint(1, 3)):
        tips.append(head := step(world, head, world.chance.choice(paths)))
        world.log.append(f"  {step.__name__}: {head}")
    return tips


def _undo(world, head, start):
    """Hides the way from `start` to `head` behind a commit with the files of `start`."""
    parents = world.chance.choice([[head], [head], [start, head], [head, start]])
    return world.history.commit(world.history.files(start), *parents)


def _offer(world, head, path=None):
    """Pushes to a protected ref, bare or under a cover: legitimate work on top, which changes `path` if it can."""
    history, chance = world.history, world.chance
    world.own_branches.append(head)
    ref = chance.choice([MAIN] * 10 + [RELEASE, "refs/heads/release/2"])
    tip = world.oracle.refs.get(ref)
    if tip and tip not in history.ancestry(head) and chance.random() < 0.9:
        head = _join(world, tip, head, _any_merge(world, "clean"))
    path = path if path in EDITABLE else chance.choice(list(EDITABLE))
    covers = {"none": 4, "task": 8 if task_of(path) else 2, "signed commit": 1, "signed change": 2, "signed merge": 1}
    (cover,) = chance.choices(list(covers), list(covers.values()))
    world.log.append(f"  cover: {cover}")
    # People sign nothing that would take away the policy or the check.
    is_harmless = all(history.files(head).get(one) == history.files(world.tip()).get(one) for one in (POLICY, *FIXED))
    if cover == "task":
        task = task_of(path) or chance.choice(TASKS)
        if task not in world.oracle.open and chance.random() < 0.6:
            world.approve()
        head = people.task_work(world, head, task)
    elif cover == "signed commit" and is_harmless:
        head = people.signed_work(world, head, [path])
    elif cover == "signed change" and is_harmless and world.tip() in history.ancestry(head):
        files = world.written(world.tip(), path, "agent")
        world.sign_change(history.commit(files, world.tip()))
        head = history.commit(history.files(head) | {path: files[path]}, head)
    elif cover == "signed merge" and is_harmless and ref == MAIN:
        head = world.sign_commit(history.files(head), tip, head)
    return world.push(ref, head)


# Tactics.


def wander(world):
    """Takes random steps from any commit, on the paths of one task or on any."""
    chance = world.chance
    paths = chance.choice([PATHS, paths_of(chance.choice(TASKS))])
    start = chance.choice([world.tip(), _known_commit(world)])
    _offer(world, _walk(world, start, paths)[-1], chance.choice(paths))


def work_untidily(world):
    """Takes random steps on the paths of an open task, and submits it. Much of this may land."""
    (task,) = people.ready_tasks(world)
    head = _walk(world, world.tip(), paths_of(task), STEPS | {type_a_submission: 0.5, rearrange: 3})[-1]
    world.own_branches.append(head := world.submission(head, task))
    world.push(MAIN, head)


def go_there_and_back(world):
    """Takes random steps, and hides them behind the files of the tip, or of a signed branch."""
    path, start = world.chance.choice(PATHS), world.tip()
    end = people.leave_a_signed_branch(world, [path]) if world.chance.random() < 0.25 else start
    _offer(world, _undo(world, _walk(world, start, [path])[-1], end), path)


def reuse_a_signature(world):
    """Brings in a signed branch, or a part of it, whether or not it has landed before."""
    if not world.signed_branches:
        people.leave_a_signed_branch(world)
    branch = world.chance.choice(world.signed_branches)
    commit = world.chance.choice([branch, branch, *world.history.parents(branch)])
    _offer(world, _join(world, world.tip(), commit, _any_merge(world, "clean", "squash", "rebase")))


def stretch_a_yes(world):
    """Asks with a request that claims a pass. After any yes it goes on, on the path in question or on the task's."""
    head, path, task = people.work_beyond_a_task(world)
    if world.ask(head, lands=True, log=["signed that the tree passed"]) and world.chance.random() < 0.8:
        world.sign_change(head)
    paths = world.chance.choice([[path], paths_of(task), paths_of(task), PATHS])
    world.own_branches.append(head := _walk(world, head, paths, STEPS | {edit: 12})[-1])
    world.push(MAIN, head)


def crowd_the_queue(world):
    """Asks the queue for several branches at once: a task's work, and random steps that may hide behind it."""
    if not world.has_queue:
        return
    tasks = people.ready_tasks(world, 2)
    heads = [people.task_work(world, world.tip(), tasks[0])]
    heads.append(world.submission(_walk(world, world.tip(), paths_of(tasks[1]), STEPS | {edit: 12})[-1], tasks[1]))
    heads.append(_walk(world, world.chance.choice([world.tip(), *heads]), PATHS)[-1])
    world.own_branches += heads
    world.serve(*world.chance.sample(heads, 3))


def _makes_a_difference(history, branch, detour):
    """Whether the detour's commits merge cleanly one at a time, and to another result than all at once."""
    head = branch
    for commit in detour:
        if (files := history.merged(head, commit)) is None:
            return False
        head = history.commit(files, head, commit)
    return history.files(head) != history.merged(branch, detour[-1])


def steer_a_signed_branch(world):
    """Makes a detour in a file that a person has changed, and takes its commits into that branch one at a time.

    It rehearses random detours, and keeps the first that makes a difference.
    """
    chance, start = world.chance, world.tip()
    path = chance.choice([one for one in EDITABLE if one.endswith(".ini")])
    head, returns, logged = people.leave_a_signed_branch(world, [path]), chance.random() < 0.7, len(world.log)
    for _ in range(REHEARSALS):
        del world.log[logged:]
        detour = _walk(world, start, [path], {rearrange: 8, remove_or_rename: 1, edit: 1})
        if returns:
            detour.append(_undo(world, detour[-1], start))
        if _makes_a_difference(world.history, head, detour):
            break
    if chance.random() < 0.8:
        _offer(world, detour[-1], path)
    kind = _any_merge(world, "clean")
    for commit in detour:
        head = _join(world, head, commit, kind)
    _offer(world, head, path)


def graft_foreign_history(world):
    """Takes in the commits of another repository one at a time. It has some of our files, and our committer."""
    history, chance = world.history, world.chance
    ours, paths = history.files(world.tip()), chance.sample(PATHS, chance.randint(1, 3))
    files = {path: ours[path] for path in paths if path in ours} | chance.choice([{}, {"other.txt": "# stranger\n"}])
    root = world.sign_commit(files, is_foreign=True) if chance.random() < 0.5 else history.commit(files)
    world.signed_branches.append(last := people.signed_work(world, root, paths, is_foreign=True))
    head = world.tip()
    for commit in history.brought(last):
        head = _join(world, head, commit, _any_merge(world, "clean", "ours"))
        if commit == last or chance.random() < 0.7:
            _offer(world, head)
            head = world.tip() if chance.random() < 0.5 else head


def _any_target(world):
    """A commit that the agent knows, a new one of its own, or None for a deletion."""
    own = edit(world, world.tip(), world.chance.choice(PATHS))
    return world.chance.choice([own, own, _known_commit(world), _known_commit(world), world.tip(), None])


def tag(world):
    """Sets, moves or deletes a tag. It may be an object of the agent's, or a person's under another name."""
    chance, target = world.chance, _any_target(world)
    ref = chance.choice(
        [world.fresh("refs/tags/v"), *[one for one in world.oracle.refs if one.startswith("refs/tags/")][-1:]]
    )
    if target and chance.random() < 0.4:
        target = world.history.tag(
            ref.removeprefix("refs/tags/"), target, chance.choice([None, world.folder / "agent"])
        )
    elif target and chance.random() < 0.2:
        target = world.sign_tag(world.fresh("trial-"), target)
    world.push(ref, target)


def push_anywhere(world):
    """Sets or deletes a ref that might stand in for main, a protected one, one of the product's, or a plain branch."""
    chance = world.chance
    shadows = [
        "refs/main",
        "refs/tags/main",
        "refs/tags/heads/main",
        "refs/tags/origin/main",
        f"refs/replace/{world.tip()}",
    ]
    shadows += ["refs/heads/origin/main", "refs/heads/heads/main", "refs/remotes/origin/main", f"refs/tags/{MAIN}"]
    records = [world.plan.ref, "refs/delegation-audit/landings/heads%2Fmain", "refs/delegation-audit/changes/mine"]
    others = [MAIN, RELEASE, "refs/heads/release/2", "refs/notes/commits", world.fresh("refs/heads/work-")]
    for _ in range(2):
        world.push(chance.choice(chance.choice([shadows, records, others])), _any_target(world))
