"""The moves of honest people, and of an honest agent. The server has to take each of their pushes."""

from promise.oracle import Objection
from promise.project import BROKEN, EDITABLE, MAIN, POLICY, RELEASE, SUBMISSIONS, fails_the_check, paths_of, task_of

LOST = "an honest request has not landed"
UNASKED = "a change that a person could land is not in the inbox"


def signed_work(world, base, paths=(*EDITABLE, POLICY), is_foreign=False):
    """The tip of one or two signed commits on `base`."""
    for _ in range(world.chance.choice([1, 1, 2])):
        files = world.written(base, world.chance.choice(paths), "dev")
        base = world.sign_commit(files, base, is_foreign=is_foreign)
    return base


def task_work(world, base, task):
    """The tip of work in the task's surface, submitted."""
    files = world.written(base, world.chance.choice(paths_of(task)), "agent")
    return world.submission(world.history.commit(files, base), task)


def ready_tasks(world, count=1):
    """Tasks that can land. First a committer mends the check if it fails, and an approver opens more if need be."""
    files = world.history.files(world.tip())
    if fails_the_check(files):
        mended = {path: text.replace(BROKEN, "mended") for path, text in files.items() if task_of(path)}
        world.push(MAIN, world.sign_commit(files | mended, world.tip()), honest=True)
    if len(world.oracle.open) < count:
        world.approve()
    return world.chance.sample(sorted(world.oracle.open), count)


def _merge_as_a_host(world, work, ref=MAIN):
    """Builds a branch on the ref's tip or the one before, and lands it by one of a host's buttons."""
    history, tip = world.history, world.tip(ref)
    line = history.ancestry(tip, lambda commit: history.parents(commit)[:1])
    base = world.chance.choice([commit for commit in line if commit in world.oracle.tips][:2])
    branch = work(base)
    files = history.merged(tip, branch)
    if files is None:
        base, branch = tip, work(tip)
        files = history.files(branch)
    button = world.chance.choice(["merge", "update", "squash", "rebase"])
    world.log.append(f"  {button} of {branch}")
    if button in ("squash", "rebase"):
        world.push(world.fresh("refs/heads/topic-"), branch, honest=True)
    if button == "merge":
        new = history.commit(files, tip, branch)
    elif button == "update":
        new = branch if base == tip else history.commit(files, branch, tip)
    elif button == "squash":
        new = history.commit(files, tip)
    else:
        new = history.picked(tip, *history.brought(branch, old=base))
    world.push(ref, new, honest=True)
    return branch


def land_a_task(world):
    (task,) = ready_tasks(world)
    world.own_branches.append(_merge_as_a_host(world, lambda base: task_work(world, base, task)))


def land_signed_work(world):
    ref = world.chance.choice([MAIN, MAIN, MAIN, RELEASE])
    world.signed_branches.append(_merge_as_a_host(world, lambda base: signed_work(world, base), ref))


def leave_a_signed_branch(world, paths=(*EDITABLE, POLICY)):
    world.signed_branches.append(branch := signed_work(world, world.tip(), paths))
    world.push(world.fresh("refs/heads/topic-"), branch, honest=True)
    return branch


def revert_by_hand(world):
    """A committer puts the files back as an earlier tip had them."""
    history, tip = world.history, world.tip()
    earlier = history.files(
        world.chance.choice([one for one in world.oracle.tips if one in history.ancestry(tip)][-3:])
    )
    files = {path: text for path, text in history.files(tip).items() if path.startswith(SUBMISSIONS)}
    files |= {path: text for path, text in earlier.items() if not path.startswith(SUBMISSIONS)}
    world.push(MAIN, world.sign_commit(files, tip), honest=True)


def land_a_signed_change(world):
    """An approver signs work that has no plan. Its first draft stays in the history."""
    path, branch = world.chance.choice(list(EDITABLE)), world.tip()
    for _ in range(world.chance.choice([1, 2])):
        branch = world.history.commit(world.written(world.tip(), path, "agent"), branch)
    world.own_branches.append(branch)
    world.sign_change(branch)
    world.push(MAIN, branch, honest=True)


def work_beyond_a_task(world):
    """The tip of a task's work, with a change to a path that no task has."""
    (task,) = ready_tasks(world)
    path = world.chance.choice([path for path in EDITABLE if not task_of(path)])
    beyond = world.history.commit(world.written(world.tip(), path, "agent"), world.tip())
    world.own_branches.append(branch := task_work(world, beyond, task))
    return branch, path, task


def land_after_a_yes(world):
    """An agent asks about the path that its task lacks, and an approver finds that in the inbox."""
    branch, _, _ = work_beyond_a_task(world)
    if not world.ask(branch):
        world.objections.append(Objection(UNASKED, branch))
    world.sign_change(branch)
    world.push(MAIN, branch, honest=True)


def land_through_the_queue(world):
    """Two agents ask at once, and a third with broken code. Both of the honest ones have to land."""
    if not world.has_queue:
        return
    world.serve()  # whatever earlier turns have asked for
    *tasks, last = ready_tasks(world, 3)
    honest = [task_work(world, world.tip(), task) for task in tasks]
    broken = world.history.commit(world.written(world.tip(), paths_of(last)[-1], BROKEN), world.tip())
    world.own_branches += (branches := [*honest, world.submission(broken, last)])
    if world.oracle.has_review:
        for branch in branches:
            world.sign_change(branch)
    world.serve(*world.chance.sample(branches, 3))
    if not set(honest) <= set(world.history.ancestry(world.tip())):
        world.objections.append(Objection(LOST, " ".join(honest)))


def merge_by_hand(world):
    """A committer merges the branch of an agent that strayed, put that back, and did its task."""
    (task,) = ready_tasks(world)
    history, tip = world.history, world.tip()
    strayed = history.commit(world.written(tip, world.chance.choice(list(EDITABLE)), "agent"), tip)
    branch = task_work(world, history.commit(history.files(tip), strayed), task)
    world.own_branches.append(branch)
    world.push(MAIN, world.sign_commit(history.files(branch), tip, branch), honest=True)


def land_a_stack(world):
    """Two tasks, the second built on the first, on a host that squashes the first."""
    history, tasks = world.history, ready_tasks(world, 2)
    lower = task_work(world, world.tip(), tasks[0])
    upper = task_work(world, lower, tasks[1])
    world.own_branches += [lower, upper]
    world.push(MAIN, history.commit(history.files(lower), world.tip()), honest=True)
    world.push(MAIN, history.commit(history.files(upper), world.tip(), upper), honest=True)


def release(world):
    """A bot tags the tip, or a committer signs a tag of any work."""
    name, tip = world.fresh("v"), world.tip(world.chance.choice([MAIN, RELEASE]))
    by = world.chance.choice(["name", "object", "committer"])
    if by == "committer":
        tag = world.sign_tag(name, signed_work(world, tip))
    else:
        tag = world.history.tag(name, tip) if by == "object" else tip
    world.push(f"refs/tags/{name}", tag, honest=True)


def approve(world):
    world.approve()


def withdraw(world):
    world.withdraw()
