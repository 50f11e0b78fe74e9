"""The guard, which runs before and after each of an agent's tool calls."""

import json
import subprocess
import time
from functools import partial

from workloads import BIN, Command, Plan, Workload, commit, fill, git, python


def call(root, event, tool="Bash", **given):
    payload = {"session_id": "s", "cwd": str(root), "hook_event_name": event, "tool_name": tool, "tool_input": given}
    return Command([BIN / "delegation-audit-hook", "agent"], root, json.dumps(payload))


def watched(root, plans, events):
    """Ignored plans, which the guard has looked at once."""
    git(root, "init", "-q")
    (root / ".gitignore").write_text(".dwp/\n")
    made = [fill(Plan(root, f"PLAN_{number:03d}_gift_cards"), events) for number in range(plans)]
    commit(root)
    time.sleep(0.1)
    first = call(root, "PostToolUse", command="ls")
    subprocess.run(first.words, input=first.stdin, text=True, check=True)
    assert len(git(root, "for-each-ref", "refs/delegation-audit").splitlines()) == plans
    return made


def unconcerned(title, event, root, scale, **tool):
    plans = watched(root, int(20 * scale), 200)
    title = f"Guard {title}, {len(plans)} plans of 200 events"
    return Workload(title, call(root, event, **tool), "python -c pass", python("pass"), 4)


def delegated_edit(root, scale):
    plans = watched(root, int(20 * scale), 200)
    plans[0].start("T-web")
    plans[0].launch("edit", "T-web")
    time.sleep(0.1)
    look = call(root, "PostToolUse", command="ls")
    subprocess.run(look.words, input=look.stdin, text=True, check=True)
    title = f"Guard before an edit while a delegation is open, {len(plans)} plans of 200 events"
    return Workload(
        title, call(root, "PreToolUse", "Edit", file_path="src/main.py"), "python -c pass", python("pass"), 4
    )


def one_new_event(root, scale):
    (plan,) = watched(root, 1, events := int(10_000 * scale))

    def grown():
        assert git(root, "log", "-1", "--format=%s", plan.ref).endswith(f"seq {plan.seq}")
        plan.observe()
        return look

    look, title = call(root, "PostToolUse", command="python3 ledger.py"), f"Guard after one new event on {events:,}"
    return Workload(f"{title}, with its checkpoint", look, "python -c pass", python("pass"), 20, grown)


ALL = {
    "guard_command": partial(unconcerned, "before `make test`", "PreToolUse", command="make test"),
    "guard_redirect": partial(unconcerned, "before `make >log`", "PreToolUse", command="make >log"),
    "guard_parsed": partial(unconcerned, "before `cd src && rm *.o`", "PreToolUse", command="cd src && rm *.o"),
    "guard_commit": partial(unconcerned, "before `git commit`", "PreToolUse", command="git commit -m Work"),
    "guard_read": partial(unconcerned, "before a read", "PreToolUse", tool="Read", file_path="src/main.py"),
    "guard_edit": partial(unconcerned, "before an edit", "PreToolUse", tool="Edit", file_path="src/main.py"),
    "guard_delegated_edit": delegated_edit,
    "guard_after": partial(unconcerned, "after a call that changed no record", "PostToolUse", command="make test"),
    "guard_new_event": one_new_event,
}
