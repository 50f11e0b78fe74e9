"""Honest work on one plan, as it lies in the checkout."""

import json
import os

from plans import Plan, write

RESULT = b'{"cards": 3}\n'
TASKS = ("T-api", "T-web")


def new_plan(root, name):
    """No two plans overlap. Within one, T-all overlaps the other tasks."""
    surfaces = {"api": [f"src/{name}/api/"], "web": [f"src/{name}/web/*.js"], "all": [f"src/{name}/"]}
    return Plan(root, name, surfaces=surfaces)


def reopen(folder):
    """What a `Plan` remembers is read again, since git has changed the files under it."""
    plan = object.__new__(Plan)
    plan.root, plan.name, plan.dir, plan.journal = folder.parents[2], folder.name, folder, folder / "journal.ndjson"
    revisions = [json.loads(file.read_text()) for file in [folder / "contract.json", *folder.glob("contracts/c*")]]
    plan.contract = max(revisions, key=lambda one: one["revision"])
    plan.generation, plan.ts, plan._known = 7, "2026-03-02T09:00:00Z", None
    plan.launches = {one["delegation_id"]: one for one in plan.events() if one.get("state") == "launched"}
    return plan


def still_open(plan):
    ended = {one["delegation_id"] for one in plan.events() if one.get("state", "launched") != "launched"}
    return sorted(plan.launches.keys() - ended)


def close_all(plan):
    for name in still_open(plan):
        plan.end(name, "cancelled")


def launch(plan, task="T-api", **fields):
    plan.start(task)
    return plan.launch(f"{plan.name[5:8]}-d{plan.seq}", task, **fields)["delegation_id"]


def collect(plan):
    """Like the three that follow, it returns the file that has the result's bytes."""
    plan.end(name := launch(plan))
    return plan.result(name)


def collect_at_root(plan):
    path = f"analysis_results/delegations/{(name := launch(plan))}/result.json"
    plan.end(name, result_path=path)
    return write(plan.root / path, RESULT)


def collect_through_link(plan, folder):
    link = collect(plan)
    file = write(folder / f"kept/{link.parent.name}.json", RESULT)
    link.unlink()
    link.symlink_to(os.path.relpath(file, link.parent))
    return file


def collect_elsewhere(plan):
    plan.end(name := launch(plan), result_path=f"analysis_results/{name}.json")
    return plan.put(f"analysis_results/{name}.json", RESULT)


def keeps_to_its_folder(plan):
    results = [plan.dir / one["result_path"] for one in plan.events() if "result_path" in one]
    return all(path.is_file() and not path.is_symlink() for path in results)


def step(plan, chance):
    task, open_now = chance.choice(TASKS), still_open(plan)
    steps = [
        (6, lambda: plan.observe(chance.choice(["Plain.", "é\x7f"]))),
        (6, lambda: launch(plan, task, prompt=chance.choice([True, None, None, None]))),
        (6, lambda: open_now and plan.end(chance.choice(open_now), chance.choice(["completed", "failed"]))),
        (4, lambda: (plan.start(task), plan.gate(task, chance.choice([0, 1])))),
        (2, lambda: plan.amend(invalidated=["AC-api"])),
        (2, lambda: plan.lines() and plan.roll()),
        (2, plan.snapshot),
        (2, lambda: plan.put("README.md", f"Prose {chance.random()}\n")),
        (1, lambda: collect_elsewhere(plan)),
        (0.5, lambda: collect_at_root(plan)),
        (0.5, lambda: collect_through_link(plan, chance.choice([plan.dir, plan.root]))),
    ]
    weights, actions = zip(*steps, strict=True)
    chance.choices(actions, weights)[0]()
