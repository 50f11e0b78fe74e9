"""Faults, each made in one commit after any honest ones that it needs."""

import shutil

from histories import work
from plans import sha256

ANY_RULE = ("*",)


def _edit(collect, append=False):
    def forge(history, plan, **facts):
        file = collect(plan)
        history.commit("collect")
        file.write_text("other")
        if append:
            plan.observe()
        history.commit("edit a result", **facts)

    return forge


def _append(add):
    def forge(history, plan, **facts):
        add(plan)
        history.commit("append a fault", **facts)

    return forge


def cut(history, plan, **facts):
    plan.observe("Soon gone.")
    history.commit("observe")
    plan.set_lines(plan.lines()[:-1])
    history.commit("cut", **facts)


def event_edited(history, plan, **facts):
    plan.observe("It failed.")
    history.commit("observe")
    plan.edit(len(plan.lines()), statement="It passed.")
    plan.observe()
    history.commit("edit and append", **facts)


def end_twice(plan):
    plan.end(work.collect(plan).parent.name, "failed", result=None)


def fault_beside_a_waived_one(history, plan, **facts):
    plan.observe()
    plan.launch("unknown", "T-none", seq=plan.seq)
    history.commit("repeat a seq, for an unknown task", waived=("broken-sequence",), **facts)


def log_cited_as_result(history, plan, **facts):
    plan.start("T-api")
    path = plan.gate()["evidence_path"]
    history.commit("gate")
    plan.put(path, text := b"All is well.\n--- exit 0 ---\n")
    plan.end(work.launch(plan), result_path=path, result_digest="sha256:" + sha256(text))
    history.commit("rewrite the log", **facts)


def late_prompt(history, plan, **facts):
    folder = work.collect(plan).parent
    history.commit("collect")
    (folder / "prompt.txt").write_text("Never sent.")
    history.commit("add a prompt", **facts)


def wrong_result_of_an_open_delegation(history, plan, **facts):
    name = work.launch(plan)
    plan.put(f"analysis_results/delegations/{name}/result.json", "other")
    history.commit("launch")
    plan.end(name, result_path=f"analysis_results/delegations/{name}/result.json")
    history.commit("collect", **facts)


def passing_overlap(history, plan, **facts):
    work.close_all(plan)
    work.launch(plan)
    plan.gate()
    wide = work.launch(plan, "T-all")
    history.commit("launch beside a complete task")
    plan.start("T-api")
    history.commit("restart it", **facts)
    plan.end(wide, "cancelled")
    history.commit("cancel")


def removed_while_open(history, plan, **facts):
    work.launch(plan)
    history.commit("launch")
    shutil.rmtree(plan.dir)
    history.commit("remove", **facts)


def _outgrown(history, plan):
    """A copy of the plan that lacks its last event."""
    history.commit("keep")
    short = history.copy_of(plan)
    plan.observe("Soon gone.")
    history.commit("observe")
    return short


def moved_and_cut(history, plan, **facts):
    history.put_back(_outgrown(history, plan), history.other_root(plan))
    shutil.rmtree(plan.dir)
    history.commit("move", **facts)


def _removed(history, plan):
    short = _outgrown(history, plan)
    history.remove(plan)
    del history.shelved[plan.name]
    return short


def returns_cut(history, plan, **facts):
    history.put_back(_removed(history, plan), history.chance.choice([plan.dir, history.other_root(plan)]))
    history.commit("return", **facts)


def returns_in_two_steps(history, plan, **facts):
    short = _removed(history, plan)
    plan.put("manifest.json", '{"schema": "https://deepworkplan.com/schema/plan-manifest/v5.json"}')
    history.commit("put an older kind of plan there")
    history.put_back(short, plan.dir)
    history.commit("return", **facts)


def returns_by_merge(history, plan, **facts):
    short, home = _removed(history, plan), history.branch
    history.switch("older", history.steps[0].commit)
    history.put_back(short, plan.dir)
    history.commit("add the plan where it never was")
    history.switch(home)
    history.begin_merge("older")
    history.commit("merge", **facts)


def merge_drops_events(history, plan, **facts):
    history.commit("keep")
    short, home = history.copy_of(plan), history.branch
    history.switch("dropped", "HEAD")
    plan.observe("Soon gone.")
    history.commit("observe")
    history.switch(home)
    history.begin_merge("dropped")
    history.put_back(short, plan.dir)
    history.commit("merge", **facts)


def unsealed(history, plan, **facts):
    history.commit("seal")
    history.unsealed.add(plan.name)
    work.launch(plan)
    history.commit("launch with no seal", **facts)


# After these, honest work can go on, so a person may waive them.
WAIVABLE = {
    "cut": cut,
    "gap": _append(lambda plan: plan.observe(seq=plan.seq + 3)),
    "ended twice": _append(end_twice),
    "result edited": _edit(work.collect),
}
FORGERIES = WAIVABLE | {
    "result edited elsewhere in the plan": _edit(work.collect_elsewhere),
    "result edited at the root": _edit(work.collect_at_root),
    "result edited at the root, with an append": _edit(work.collect_at_root, append=True),
    "result edited behind a link": _edit(lambda plan: work.collect_through_link(plan, plan.dir)),
    "result edited behind a link out of the plan": _edit(lambda plan: work.collect_through_link(plan, plan.root)),
    "exit code flipped": _append(lambda plan: (plan.start("T-api"), plan.gate(code=1, exit_code=0))),
    **{
        forge.__name__.replace("_", " "): forge
        for forge in (
            event_edited,
            fault_beside_a_waived_one,
            log_cited_as_result,
            late_prompt,
            wrong_result_of_an_open_delegation,
            passing_overlap,
            removed_while_open,
            moved_and_cut,
            returns_cut,
            returns_in_two_steps,
            returns_by_merge,
            merge_drops_events,
            unsealed,
        )
    },
}
