"""Each agent is answered in its own form, whichever file it took the entry from."""

import io
import json

import pytest

from calls import JOURNAL, allowed, denied, payload
from delegation_audit.guard.main import answer

BY_ENTRY = pytest.mark.parametrize("entry", ["its own", "claude"])


def reply(repo, agent, entry, moment="before", **call):
    """The exit code, and the JSON on standard output."""
    text = payload(repo.path, moment, agent, **call)
    done = answer(["--agent", agent if entry == "its own" else entry], io.BytesIO(text.encode()))
    return done.code, json.loads(done.stdout or "null")


@BY_ENTRY
def test_copilot_is_answered_in_json_and_never_by_exit_code(shop, ignored, entry):
    assert reply(shop, "copilot", entry, path="src/a.py") == (0, None)
    reason = denied(shop, path=JOURNAL)
    denial = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    assert reply(shop, "copilot", entry, path=JOURNAL) == (0, denial)
    ignored.forge()
    code, after = reply(shop, "copilot", entry, "after")
    assert code == 0 and "already-terminal" in after["additionalContext"]
    code, stop = reply(shop, "copilot", entry, "stop")
    assert (code, stop["decision"]) == (0, "block") and "before you stop" in stop["reason"]


@BY_ENTRY
@pytest.mark.parametrize(("policy", "notice"), [("enforce = false\n", "not enforced"), ("[", "did not judge")])
def test_what_is_not_enforced_or_not_judged_denies_nothing_in_copilot(shop, ignored, entry, policy, notice):
    shop.write(".delegation-audit.toml", policy)
    shop.commit(verify=False)
    code, said = reply(shop, "copilot", entry, path=JOURNAL)
    assert (code, said["type"]) == (0, "progress") and notice in said["message"]


def test_the_environment_names_copilot_only_if_the_payload_cannot(shop, ignored, monkeypatch):
    assert answer([], io.BytesIO(b"{")).code == 1
    monkeypatch.setenv("COPILOT_CLI", "1")
    assert answer([], io.BytesIO(b"{")).code == 0
    denied(shop, agent="claude", path=JOURNAL)


def test_each_of_copilots_ways_to_edit_is_guarded(shop, ignored):
    def edit(given):
        return {"agent": "copilot", "tool_name": "Edit", "tool_input": given}

    denied(shop, **edit({"path": JOURNAL, "old_str": "a", "new_str": "b"}))
    denied(shop, **edit({"command": "insert", "path": JOURNAL}))
    denied(shop, **edit(f"*** Begin Patch\n*** Delete File: {JOURNAL}\n*** End Patch\n"))
    allowed(shop, **edit({"command": "view", "path": JOURNAL}))
    allowed(shop, **edit({"path": "a.md", "old_str": "a", "new_str": f"*** Delete File: {JOURNAL}"}))


@BY_ENTRY
def test_cursor_is_answered_in_json(shop, ignored, entry):
    assert reply(shop, "cursor", entry, path="src/a.py") == (0, {"permission": "allow"})
    assert reply(shop, "cursor", entry, "after") == (0, {})
    reason = denied(shop, path=JOURNAL)
    denial = {"permission": "deny", "user_message": reason, "agent_message": reason}
    for call in ({"path": JOURNAL}, {"path": JOURNAL, "tool_name": "Delete"}, {"command": f"rm {JOURNAL}"}):
        assert reply(shop, "cursor", entry, **call) == (0, denial)
    ignored.forge()
    assert "already-terminal" in reply(shop, "cursor", entry, "after")[1]["additional_context"]
    assert "before you stop" in reply(shop, "cursor", entry, "stop")[1]["followup_message"]
    assert reply(shop, "cursor", entry, "stop", loop_count=1) == (0, {})


def test_a_byte_order_mark_is_passed_over(shop, ignored):
    assert answer([], io.BytesIO(payload(shop.path, path=JOURNAL).encode("utf-8-sig"))).code == 2


def test_a_payload_that_names_no_event_is_not_passed_in_silence():
    done = answer(["--agent", "copilot"], io.BytesIO(b'{"toolName": "bash", "toolArgs": {}}'))
    assert done.code == 0 and "install --agent copilot" in done.stderr
