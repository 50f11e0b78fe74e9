"""The block of AGENTS.md that tells an agent its part.

DWP lets an agent push or merge only if its plan says so, and has it go through all tasks on one branch without a stop.
An agent has to be able to follow both that and this block to the letter.
"""

from itertools import product
from typing import NamedTuple

FILE = "AGENTS.md"
MARK = "<!-- delegation-audit -->"


class _Steps(NamedTuple):
    """One release's wording of the steps, from which the settings pick."""

    publish: str
    approval: str
    on_a_host: str
    on_a_server: str


# Earlier blocks are recognised with these two as well. To reword one, first make it a field of `_Steps`.
_RECORDS = """\
## Plans, approvals and landing

delegation-audit checks this repository. A refusal says what to do next: do that, and never skip a hook or edit a
plan's journal by hand. `delegation-audit explain RULE` says more.
"""
_FOR_PEOPLE = """\
These are a person's, so ask for them: `approve`, `waive`, `init`, `people add` and `people remove`; any use of a
person's key; and any change to `.delegation-audit.toml`, the hooks, the agents' settings or the CI files.
"""
_CURRENT = _Steps(
    publish="""\
If the plan lets you push, run `delegation-audit publish` first, so that others can see the plan. If it does not, leave
both to a person.
""",
    approval="""\
1. Write the plan and its contract so that they authorize each step below, with `git_operations` and `network_access`.
   If a plan does not let you publish, push or land, stop at that command and leave it to a person. Put the tests, docs
   and skills that a task may write in its surface and in `allowed_paths`.
2. Run `delegation-audit publish`, and ask a person to approve the plan: once before the first task, and again after an
   amendment. Start no task until `delegation-audit status` shows the approval.
3. Do all tasks on one new branch. After each, pass its gates, commit without signing, and go on. Record a sign-off
   only after the commit, and ask a person to sign it: until then you can commit nothing more.
""",
    on_a_host="""\
4. After the last task, or any earlier one, run `delegation-audit submit`, push the branch, and open a {request}.
   A task lands once.
5. If `submit` has asked a person, as it does for a path outside every surface, say so and go on with other work.
   `delegation-audit status` shows the answer, and what to do then.
""",
    on_a_server="""\
4. After the last task, or any earlier one, run `delegation-audit land`. It has the checks witnessed, and lands the
   branch. A task lands once.
5. If `land` has asked a person, as it does for a path outside every surface, say so and go on with other work.
   `delegation-audit status` shows the answer. After a yes the queue lands it, unless `status` says to run `land`.
""",
)
_EARLIER = _Steps(
    publish="Run `delegation-audit publish` before you push, so that others can see your plan.\n",
    approval="""\
1. Make or amend a plan, run `delegation-audit publish`, and ask a person to approve it. Start no task until then:
   `delegation-audit status` brings the approval in, and shows it.
2. Work on a branch, inside the task's surface. Commit without signing, and pass the task's gates.
""",
    on_a_host="3. Run `delegation-audit submit`, push the branch, and open a {request}. A task lands once.\n",
    on_a_server="""\
3. Run `delegation-audit land`. It has the checks witnessed, and lands the branch. A task lands once.
""",
)


def block(has_approvals: bool, protects: bool, host: str | None, wording: _Steps = _CURRENT) -> str:
    steps = wording.approval if has_approvals else wording.publish
    if protects and host:
        steps += wording.on_a_host.format(request="merge request" if host == "gitlab" else "pull request")
    elif protects:
        steps += wording.on_a_server
    return "\n".join([MARK, "", _RECORDS, steps, _FOR_PEOPLE])


def outdated_block(text: str, current: str) -> str | None:
    """The block in `text` that `init` wrote for other settings or in an earlier release.

    None if there is none, or someone has edited it.
    """
    variants = product((False, True), (False, True), (None, "github", "gitlab"), (_CURRENT, _EARLIER))
    blocks = [block(*variant) for variant in variants]
    blocks += [old.replace("\n\n", "\n", 1) for old in blocks]  # 0.3.0 had no blank line after the mark
    return next((old for old in blocks if old != current and old in text), None)
