"""The writer, and the first checkpoint of many plans."""

import json
import os
import shutil
from itertools import count

from workloads import BIN, HOOK, PARSE, Command, Plan, Workload, commit, fill, git, python


def launches(root, plan):
    """Each call gives the command for one more launch."""
    (tool := root / ".git/bin/ak").parent.mkdir()
    tool.write_text("""#!/bin/sh\necho '{"interface": 1}'\n""")
    tool.chmod(0o755)
    os.environ["PATH"] = f"{tool.parent}:{os.environ['PATH']}"
    plan.start("T-web")
    words, numbers = [BIN / "delegation-audit", "delegate", "launch", "--plan", plan.dir, "--task", "T-web"], count()
    words += ["--via", "agentkit", "--json", json.dumps({"prompt_digest": "sha256:" + "a" * 64})]
    return lambda: Command([*words, "--worktree", f"../w{next(numbers)}"], root, says='"launched"')


def launch(root, scale, ignored=True):
    git(root, "init", "-q")
    (root / ".gitignore").write_text(".dwp/\n" if ignored else "")
    plan = fill(Plan(root), events := int(100_000 * scale), 0)
    commit(root)
    again = launches(root, plan)
    title = (
        f"`delegate launch` on {events:,} events, {'ignored and so checkpointed' if ignored else 'tracked'}, no seal"
    )
    return Workload(title, again(), "parse", python(PARSE, plan.journal), 3, again)


def tracked_launch(root, scale):
    return launch(root, scale, ignored=False)


def many_plans(root, scale):
    git(root, "init", "-q")
    (root / ".gitignore").write_text(".dwp/\n")
    plans = [Plan(root, f"PLAN_{number:05d}_gift_cards").worked() for number in range(int(2000 * scale))]
    commit(root)
    return plans, Command([BIN / "delegation-audit"], root, says="no errors")


def launch_among_many(root, scale):
    plans, check = many_plans(root, scale)
    again = launches(root, plans[0])
    return Workload(
        f"`delegate launch` among {len(plans):,} ignored plans", again(), "`check`", check, 3, again, by_memory=True
    )


def first_commit(root, scale):
    plans, check = many_plans(root, scale)

    def forgotten():
        for folder in ("refs/delegation-audit", "logs/refs/delegation-audit", "delegation-audit"):
            shutil.rmtree(root / ".git" / folder, ignore_errors=True)
        return Command([*HOOK, "pre-commit"], root, says=f"checked {len(plans)} plans")

    return Workload(
        f"First commit among {len(plans):,} ignored plans", forgotten(), "`check`", check, 3, forgotten, by_memory=True
    )


ALL = {make.__name__: make for make in (launch, tracked_launch, launch_among_many, first_commit)}
