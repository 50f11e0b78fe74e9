"""Random steps in a plan, legal or not."""

TASKS = ["T-api", "T-web", "T-jobs"]


def block(plan, task="T-api", action="raised", **fields):
    why = {"reason": "No key.", "needs": "A key.", "class": "C3"} if action == "raised" else {}
    return plan.event("blocker", task=task, action=action, **why | fields)


def legal_step(plan, chance):
    ended = {event["delegation_id"] for event in plan.events() if event.get("state", "launched") != "launched"}
    open_now, task = sorted(plan.launches.keys() - ended), chance.choice(TASKS)
    steps = [
        lambda: plan.observe(chance.choice(["plain", "é\x7f"])),
        lambda: (plan.start(task), plan.launch(f"d{plan.seq}", task, prompt=chance.choice([True, None]))),
        lambda: (plan.start(task), plan.gate(task, chance.choice([0, 1]))),
        lambda: (
            plan.end(chance.choice(open_now), chance.choice(["completed", "failed", "cancelled"])) if open_now else None
        ),
        lambda: chance.choice([plan.amend, plan.snapshot, lambda: plan.lines() and plan.roll()])(),
    ]
    chance.choice(steps)()


def any_step(plan, chance):
    files = sorted(path for path in plan.dir.glob("[ag]*/**/*") if path.is_file())
    name, task = chance.choice([*plan.launches, "d1"]), chance.choice(TASKS)
    steps = [
        lambda: plan.launch(
            name, task, prompt=chance.choice([True, None, "Short."]), worktree=chance.choice([".", "../a"])
        ),
        lambda: plan.launches and plan.end(chance.choice(list(plan.launches)), result_path="README.md"),
        lambda: plan.gate(task, code=1, exit_code=chance.choice([0, 1])),
        lambda: plan.observe(seq=max(plan.seq + chance.choice([-1, 0, 2]), 1)),
        lambda: plan.append(chance.choice(["garbage\n", "\n", "<<<<<<< HEAD\n"])),
        lambda: files and chance.choice(files).write_text(chance.choice(["other", '{"cards": 3}\n'])),
        lambda: files and chance.choice(files).unlink(),
        lambda: plan.put(f"analysis_results/delegations/{name}/prompt.txt", "Late."),
        lambda: (plan.root / "README.md").write_text(chance.choice(["other", '{"cards": 3}\n'])),
        lambda: plan.snapshot(task),
        lambda: block(plan, task, chance.choice(["raised", "resolved"])),
        lambda: chance.choice([plan.control, plan.sign_off])(),
    ]
    chance.choice(steps)() if chance.random() < 0.5 else legal_step(plan, chance)
