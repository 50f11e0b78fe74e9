"""The block of AGENTS.md that tells an agent its part."""

FILE = "AGENTS.md"
MARK = "<!-- delegation-audit -->"

_RECORDS = """\
## Plans, approvals and landing

delegation-audit checks this repository. A refusal says what to do next: do that, and never skip a hook or edit a
plan's journal by hand. `delegation-audit explain RULE` says more.
"""
_PUBLISH = "Run `delegation-audit publish` before you push, so that others can see your plan.\n"
_APPROVAL = """\
1. Make or amend a plan, run `delegation-audit publish`, and ask a person to approve it. Start no task until then:
   `delegation-audit status` brings the approval in, and shows it.
2. Work on a branch, inside the task's surface. Commit without signing, and pass the task's gates.
"""
_ON_A_HOST = "3. Run `delegation-audit submit`, push the branch, and open a {request}. A task lands once.\n"
_ON_A_SERVER = "3. Run `delegation-audit land`. It has the checks witnessed, and lands the branch. A task lands once.\n"
_FOR_PEOPLE = """\
These are a person's, so ask for them: `approve`, `waive`, `init`, `people add` and `people remove`; any use of a
person's key; and any change to `.delegation-audit.toml`, the hooks, the agents' settings or the CI files.
"""


def block(has_approvals: bool, protects: bool, host: str | None) -> str:
    steps = _APPROVAL if has_approvals else _PUBLISH
    if protects and host:
        steps += _ON_A_HOST.format(request="merge request" if host == "gitlab" else "pull request")
    elif protects:
        steps += _ON_A_SERVER
    return "\n".join([MARK, "", _RECORDS, steps, _FOR_PEOPLE])


def outdated_block(text: str, current: str) -> str | None:
    """The block in `text` that `init` wrote for other settings. None if there is none, or someone has edited it."""
    settings = [(False, False, None), (True, False, None), *((True, True, host) for host in (None, "github", "gitlab"))]
    blocks = [block(*given) for given in settings]
    blocks += [old.replace("\n\n", "\n", 1) for old in blocks]  # 0.3.0 had no blank line after the mark
    return next((old for old in blocks if old != current and old in text), None)
