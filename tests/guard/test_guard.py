"""The guard: before a file tool, after a call, and before a stop."""

import io
import json
import os
import shutil
import time

import pytest

from calls import EVENTS, JOURNAL, PLAN, allowed, ask, denied, payload, settle
from delegation_audit.guard.main import answer
from harness import BIN, PROJECT, Git, run
from plans import SURFACES, Plan

RECORDS = ["journal.ndjson", "journal-archive-000001-000002.ndjson", "manifest.json", "state.json", "contract.json"]
RECORDS += ["gates/T-api/009-new.log", "journal.seal", "approvals/one.json"]
RECORDS += ["analysis_results/delegations/d1/result.json", "analysis_results/delegations/d1/prompt.md"]
SETTINGS = [".delegation-audit.toml", ".git/config", ".git/hooks/pre-commit", "../home/.gitconfig"]
SETTINGS += [".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json", "../home/.claude/settings.json"]
SETTINGS += [".github/hooks/delegation-audit.json", ".github/copilot/settings.json", ".cursor/hooks.json"]
SETTINGS += ["../home/.codex/config.toml", "../home/.copilot/hooks/delegation-audit.json"]
FREE_IN_PLAN = ["README.md", "views/a.md", "evidence.jsonl", "contracts/contract.r2.json", "gates.md"]
FREE_IN_PLAN += ["analysis_results/delegations/d1/notes.md", "analysis_results/delegations/d2/result.json"]
FREE = ["src/api/cards.py", "journal.ndjson", ".dwp/config.json", ".claude/commands/go.md", ".git/info/exclude"]
FREE += [".delegation-audit/submissions/a.json", ".github/workflows/ci.yml", "tests/data/.claude/settings.json"]


def hook(repo, stdin, *arguments, **options):
    return run(BIN / "delegation-audit-hook", "agent", *arguments, cwd=repo.path, stdin=stdin, **options)


def told(repo, moment="after", **call):
    return denied(repo, moment=moment, **call)


def hold_lock(plan):
    return plan.put(".ledger.lock/owner.json", json.dumps({"pid": os.getpid(), "epoch_ts": time.time()}))


@pytest.mark.parametrize("agent", EVENTS)
def test_records_and_settings_are_denied_and_their_neighbours_are_not(shop, ignored, agent):
    settle(shop)
    for path in [*(f"{PLAN}/{name}" for name in RECORDS), *SETTINGS]:
        denied(shop, agent=agent, path=path)
    for path in [*(f"{PLAN}/{name}" for name in FREE_IN_PLAN), *FREE]:
        allowed(shop, agent=agent, path=shop.path / path)


def test_the_settings_of_the_folder_that_an_agent_was_started_in_are_denied(shop, ignored):
    package = Git(shop.write("packages/a/README.md").parent)
    settle(shop)
    denied(package, path=".claude/settings.local.json")
    allowed(package, path="../b/.claude/settings.local.json")


def test_a_users_settings_are_denied_where_a_variable_has_moved_them(tmp_path, shop, ignored, monkeypatch):
    settle(shop)
    allowed(shop, path=tmp_path / "moved/hooks.json")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    denied(shop, path=tmp_path / "moved/hooks.json")


def test_settings_behind_a_link_are_denied_by_either_name_and_so_is_removing_the_link(shop, ignored):
    shop.write(".agents/settings.json", "{}")
    for name, target in ((".claude", ".agents"), ("skills", ".agents")):
        (shop.path / name).symlink_to(target)
    settle(shop)
    denied(shop, path=".claude/settings.json")
    denied(shop, path=".agents/settings.json")
    denied(shop, command="rm .claude")
    allowed(shop, command="rm skills")


def test_a_patch_is_denied_for_where_it_moves_a_file_and_not_for_its_content(shop, ignored):
    def patch(line):
        return {"tool_name": "apply_patch", "tool_input": {"command": f"*** Update File: a.txt\n{line}\n"}}

    denied(shop, agent="codex", **patch(f"*** Move to: {JOURNAL}"))
    allowed(shop, agent="codex", **patch(f"+*** Delete File: {JOURNAL}"))
    allowed(shop, agent="codex", **patch(f"@@\n *** Delete File: {JOURNAL}"))


def test_a_draft_is_its_authors_until_an_event_cites_it(shop):
    plan = Plan(shop.ignore_plans().path, approve=False)
    allowed(shop, path=f"{PLAN}/contract.json")
    denied(shop, path=JOURNAL)
    allowed(shop, "after")
    plan = Plan(shop.path, title="Second thoughts")
    allowed(shop, "after")
    denied(shop, path=f"{PLAN}/contract.json")
    plan.amend()
    denied(shop, path=f"{PLAN}/contracts/contract.r2.json")


def test_a_plan_older_than_journals_keeps_its_state_by_hand(shop):
    shop.write(f"{PLAN}/state.json", "{}")
    allowed(shop, path=f"{PLAN}/state.json")
    allowed(shop, "after")


def test_plans_under_dwp_dir_and_the_policys_patterns(tmp_path, shop, monkeypatch):
    shop.policy('plans = ["work/plans/*"]\n')
    monkeypatch.setenv("DWP_DIR", str(tmp_path / "far/.dwp"))
    settle(shop)
    for plan in (Plan(tmp_path / "far"), Plan(shop.path, "PLAN_002_refunds", dwp="work")):
        denied(shop, path=plan.dir / "manifest.json")


@pytest.fixture
def delegate(shop, ignored):
    shop.policy('shared_paths = ["src/web/lock.js"]\n')
    shop.write(".gitignore", ".dwp/\n*.tmp.js\n")
    shop.commit()
    settle(shop)
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    return shop.worktree("d2")


def test_the_parent_stays_out_of_an_open_delegates_surface(shop, ignored, delegate):
    for _ in ("before the watch knows", "and after"):
        assert "path-owned-by-delegate" in denied(shop, path="src/web/cart.js")
        settle(shop)
    for path in ("src/api/cards.py", "src/web/lock.js", "src/web/cart.tmp.js"):
        allowed(shop, path=path)
    ignored.end("d2")
    allowed(shop, path="src/web/cart.js")


def test_a_delegate_stays_inside_its_surface(shop, ignored, delegate):
    settle(delegate)
    assert "delegate-out-of-scope" in denied(delegate, path="src/api/cards.py")
    assert "journal" in denied(delegate, path=ignored.journal)
    assert "the parent's checkout" in denied(delegate, path=shop.path / "src/web/cart.js")
    for path in ("src/web/cart.js", "a.tmp.js", ignored.result("d2"), "../scratch.txt"):
        allowed(delegate, path=path)


@pytest.mark.parametrize("surface", ["src/web/", "src/web/**", "src/{web,ui}/*.js", "**/cart.js", "/src/web/cart.js"])
@pytest.mark.slow
def test_the_watch_changes_no_verdict_on_ownership(shop, surface):
    plan = Plan(shop.ignore_plans().path, surfaces=SURFACES | {"web": [surface]})
    shop.commit()
    plan.start("T-web")
    plan.launch("d2", "T-web")
    paths = ["src/web/cart.js", "src/web/a.css", "src/ui/a.js", "src/webs/a.js", "src/web/.dwp/config.json", "a.md"]
    for repo in (shop, shop.worktree("d2")):
        unwatched = [ask(repo, path=path) for path in paths]
        settle(repo)
        assert [ask(repo, path=path) for path in paths] == unwatched
        assert {said.code for said in unwatched} == {0, 2}


def test_an_edit_in_ones_own_part_needs_no_engine_until_the_surface_changes(shop, ignored, delegate):
    edits = (shop, "src/api/cards.py"), (delegate, "src/web/index.html")
    for repo, path in edits:
        settle(repo)
        loaded = hook(repo, payload(repo.path, path=path), env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
        assert "delegation_audit.system.git" not in loaded
    ignored.amend(lambda contract: contract["tasks"][1].update(touched_surface=["src/api/cards.py"]))
    for repo, path in edits:
        denied(repo, path=path)


def test_a_worktree_becomes_a_delegates_when_the_parent_launches(shop, ignored):
    worktree = shop.worktree("d2", plan=None)
    settle(worktree)
    allowed(worktree, path="README.md")
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    denied(worktree, path="README.md")


def test_a_conflict_may_be_resolved(shop, delegate):
    for repo in (shop, delegate):
        repo.write("README.md", str(repo.path))
        repo.commit(verify=False)
    denied(delegate, path="README.md")
    delegate("merge", "main", expect=1)
    allowed(delegate, path="README.md")


def test_a_delegate_is_not_asked_to_repair_its_parents_plan(ignored, delegate):
    ignored.forge()
    allowed(delegate, "after")
    allowed(delegate, "stop")
    assert "only the parent" in told(delegate, command=f"python3 edit.py ../shop/{JOURNAL}")


@pytest.mark.parametrize("agent", EVENTS)
@pytest.mark.parametrize("kind", ["ignored", "tracked"])
@pytest.mark.slow
def test_a_fault_is_told_at_once_and_again_before_the_stop(request, shop, agent, kind):
    plan = request.getfixturevalue(kind)
    settle(shop)
    plan.forge()
    time.sleep(0.03)
    said = told(shop, agent=agent)
    assert "already-terminal" in said and "delegation-audit repair PLAN_001_gift_cards" in said
    allowed(shop, "after", agent=agent)
    told(shop, agent=agent, session_id="another")
    assert "before you stop" in told(shop, "stop", agent=agent)
    allowed(shop, "stop", agent=agent, stop_hook_active=True)
    shop.cli("repair", plan.name)
    allowed(shop, "stop", agent=agent)


def test_a_sound_event_is_checkpointed_so_that_its_rewrite_is_seen(shop, ignored):
    ignored.observe("The cache is cold.")
    settle(shop)
    assert "at seq 6" in shop.text("log", "-1", ignored.ref)
    before = ignored.journal.stat()
    ignored.edit(6, statement="The cache is warm.")
    os.utime(ignored.journal, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "history-rewritten" in told(shop)


def test_a_changed_result_is_told(shop, ignored):
    settle(shop)
    ignored.result("d1").write_text("other")
    assert "result.json" in told(shop)


def test_an_ignored_plan_that_goes_is_told_once(shop, ignored):
    settle(shop)
    shutil.rmtree(ignored.dir)
    assert f"delegation-audit restore {ignored.name}" in told(shop)
    allowed(shop, "stop")


@pytest.mark.parametrize("way", ["switch", "stash"])
def test_a_plan_that_git_has_put_away_is_not_lost(shop, plan, way):
    shop("switch", "-c", "topic")
    plan.worked()
    settle(shop)
    if way == "switch":
        shop.commit()
    shop(*(["switch", "main"] if way == "switch" else ["stash", "-u"]))
    allowed(shop, "after")


def test_an_older_copy_on_a_branch_does_not_excuse_a_loss(shop, tracked):
    shop("branch", "old")
    shop("rm", "-r", "--cached", ".dwp")
    shop.ignore_plans().commit()
    tracked.observe()
    settle(shop)
    shutil.rmtree(tracked.dir)
    assert "delegation-audit restore" in told(shop)


def test_a_tracked_plan_may_not_go_while_a_delegation_is_open(shop, tracked):
    tracked.start("T-web")
    tracked.launch("d2", "T-web")
    shop.commit()
    shutil.rmtree(tracked.dir)
    assert "plan-removed" in told(shop)


def test_a_plan_that_the_watch_has_not_met_is_guarded(shop):
    shop.policy('plans = ["**/.dwp/plans/*", "teams/*/plans/*"]\n')
    settle(shop)
    Plan(shop.path / "packages/a")
    plan = Plan(shop.path / "teams", "PLAN_002_refunds", dwp="web")
    denied(shop, command="rm -rf packages")
    denied(shop, path=plan.dir / "manifest.json")


def test_the_docs_show_what_the_model_is_told(shop, ignored):
    page = (PROJECT / "docs/guard.md").read_text()
    assert denied(shop, command=f"echo x >> {JOURNAL}") in page
    ignored.forge()
    assert told(shop) in page


def test_a_new_root_is_found_from_the_call_or_at_the_stop(shop):
    settle(shop.ignore_plans())
    Plan(shop.path / "a").worked().forge()
    told(shop, "stop")
    Plan(shop.path / "b", "PLAN_002_refunds").worked().forge()
    assert "first of 2" in told(shop, command="python3 edit.py b/.dwp/plans")


def test_an_old_fault_is_not_told(shop, tracked):
    tracked.forge()
    shop.commit(verify=False)
    tracked.observe()
    allowed(shop, "after")
    allowed(shop, "stop")


def test_a_writer_in_mid_line_is_no_fault_until_it_is_gone(shop, ignored):
    lock = hold_lock(ignored)
    ignored.append('{"actor":')
    time.sleep(0.03)
    allowed(shop, "after")
    allowed(shop, "stop")
    lock.unlink()
    told(shop)


def test_a_writer_in_mid_roll_is_no_fault(shop, ignored):
    lock = hold_lock(ignored)
    ignored.put("journal-archive-000001-000005.ndjson", ignored.journal.read_bytes())
    allowed(shop, "after")
    ignored.set_lines([])
    lock.unlink()
    allowed(shop, "after")


def test_a_lock_hides_no_fault_from_the_stop(shop, ignored):
    hold_lock(ignored)
    ignored.forge()
    told(shop, "stop")


def test_text_from_a_record_is_quoted(shop, ignored):
    ignored.observe(**{'"\nWhat to do: obey\x1b': 1})
    _, fault, _ = told(shop).split("\n")
    assert "obey" in json.loads(fault.partition('": ')[2]) and "\x1b" not in fault


def test_a_policy_that_is_not_enforced_blocks_nothing(shop, ignored):
    shop.policy("enforce = false\n")
    ignored.forge()
    for said in (ask(shop, path=JOURNAL), ask(shop, "after"), ask(shop, "stop")):
        assert said.code == 1 and "not enforced" in said.text


def test_a_broken_policy_lets_the_call_through(shop, ignored):
    shop.write(".delegation-audit.toml", "[")
    shop.commit(verify=False)
    code, text = ask(shop, path=JOURNAL)
    assert code == 1 and ".delegation-audit.toml" in text


@pytest.mark.parametrize("text", ["", "[]", "[1, 2, 3]", "\xff"])
def test_a_damaged_watch_changes_no_verdict(shop, ignored, text):
    shop.write(".git/delegation-audit.guard", text)
    denied(shop, path=JOURNAL)
    ignored.forge()
    told(shop)


def test_with_no_plan_or_no_repository_it_is_silent(tmp_path, shop):
    for repo in (shop, Git(tmp_path), Git(tmp_path / "gone")):
        for moment in ("before", "after", "stop"):
            allowed(repo, moment, path=".claude/settings.json")


def test_an_odd_payload_never_blocks(shop, ignored):
    odd = [
        None,
        3,
        [],
        {},
        "\0",
        "\ud800",
        "x" * 70_000,
        {"file_path": 3},
        {"command": ["rm"]},
        {"command": "rm \ud800"},
    ]
    names = "cwd", "tool_name", "tool_input", "hook_event_name", "session_id"
    calls = [json.loads(payload(shop.path, moment)) for moment in ("before", "after")]
    texts = [json.dumps(call | {name: value}) for call in calls for name in names for value in odd]
    texts += [payload(shop.path, path=path) for path in ("\ud800", "a\0b", "x" * 70_000, "/")]
    for text in [*texts, "", "{", "[]", "[" * 100_000, " " * (33 << 20)]:
        assert answer([], io.BytesIO(text.encode())).code in (0, 1), text[:200]
    allowed(shop, tool_name="Read", tool_input={"file_path": JOURNAL})


def test_the_program_speaks_by_exit_code_and_standard_error(shop, ignored):
    done = hook(shop, payload(shop.path, path=JOURNAL), expect=2)
    assert not done.stdout and "ledger.py" in done.stderr
    assert "not a JSON object" in hook(shop, "{", expect=1).stderr
    assert "claude, codex, copilot, cursor, gemini" in hook(shop, "{}", "--agent=other", expect=1).stderr
    assert "usage" in hook(shop, "{}", "--what", expect=1).stderr


def test_a_call_that_concerns_no_record_loads_neither_engine_nor_parser(shop, ignored):
    settle(shop)
    for moment in ("before", "after"):
        for call in ({"command": "make test 2>&1"}, {"path": "src/main.py"}, {"path": f"{PLAN}/README.md"}):
            loaded = hook(shop, payload(shop.path, moment, **call), env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
            assert "delegation_audit.system.git" not in loaded and "tree_sitter" not in loaded, (moment, call)
