"""A random history: honest episodes, with one forgery among them or none."""

import shutil

from histories import work
from histories.forgeries import ANY_RULE, FORGERIES, WAIVABLE
from histories.history import History


def generate(scratch, chance, episodes, forgery=None):
    history = History(scratch, chance, sealed=forgery == "unsealed" or chance.random() < 0.15)
    names, forged_at = [history.new_plan().name], chance.randrange(episodes)
    history.commit("plan")
    for number in range(episodes):
        if forgery and number == forged_at:
            if not history.folders():
                _work(history, history.new_plan(), 2)
            plan = history.plan(chance.choice(sorted(history.folders())))
            FORGERIES[forgery](history, plan, forged=True)
            names = [name for name in names if name != plan.name or chance.random() < 0.5]
        (_branch if chance.random() < 0.3 else _episode)(history, names)
    return history


def _episode(history, names):
    """Touches only the plans of these names, and adds to them any that it makes."""
    chance, folders = history.chance, history.folders()
    present, shelved = ([name for name in names if name in where] for where in (folders, history.shelved))
    plan, kind = history.plan(chance.choice(present)) if present else None, chance.random()
    if shelved and kind < 0.5:
        history.put_back(*history.shelved.pop(name := chance.choice(shelved)))
        _work(history, history.plan(name), chance.randrange(2))
    elif plan is None or kind > 0.92:
        names.append((plan := history.new_plan()).name)
        _work(history, plan, 2)
    elif kind > 0.78:
        history.remove(plan)
    elif kind > 0.66:
        chance.choice(list(WAIVABLE.values()))(history, plan, waived=ANY_RULE)
    elif kind > 0.6 and work.keeps_to_its_folder(plan):
        history.put_back(plan.dir, history.other_root(plan))
        shutil.rmtree(plan.dir)
        history.commit(f"move {plan.name}")
    else:
        for _ in range(chance.randint(1, 2)):
            _work(history, plan, chance.randrange(5))


def _work(history, plan, steps):
    for _ in range(steps):
        work.step(plan, history.chance)
    if history.chance.random() < 0.4:
        history.git.write(f"lib/{history.branch}.py")
    history.commit(f"work on {plan.name}")


def _branch(history, names):
    """Two branches share the plans out. One that forks long ago has stale copies, and leaves them alone."""
    chance, side, stale = history.chance, f"side-{len(history.steps)}", history.chance.random() < 0.3
    theirs = [name for name in names if not stale and chance.random() < 0.6]
    ours = [name for name in names if name not in theirs]
    fork = chance.choice([one.commit for one in history.steps if one.branch == "main"]) if stale else "HEAD"
    history.switch(side, fork)
    for _ in range(chance.randint(1, 2)):
        _episode(history, theirs)
    history.switch("main")
    if chance.random() < 0.7:
        _episode(history, ours)
    if chance.random() < 0.4:
        history.switch(side)
        history.begin_merge("main")
        history.commit("merge main")
        history.switch("main")
        history.git("merge", "-q", "--ff-only", side)
        history.note()
    else:
        history.begin_merge(side)
        history.commit(f"merge {side}")
    names[:] = sorted(ours + theirs)
