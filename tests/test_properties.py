"""Seeded properties of the engine and the writer."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import pytest
from delegation_audit.audit.baselines import Baseline, judge
from delegation_audit.audit.session import Session
from delegation_audit.audit.versions import Versions
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from delegation_audit.errors import Refused
from delegation_audit.git.repo import Repo
from delegation_audit.host import disk
from delegation_audit.host.disk import Disk
from delegation_audit.records import journal, shapes
from delegation_audit.records.files import Place
from delegation_audit.rules import replay
from delegation_audit.writer.delegate import Order, write
from delegation_audit.writer.plan import find_plan
from harness import Git, errors
from plans import Plan, canonical

FOLDER = ".dwp/plans/PLAN_001_gift_cards"
TASKS = ["T-api", "T-web", "T-jobs"]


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
    ]
    chance.choice(steps)() if chance.random() < 0.5 else legal_step(plan, chance)


@settings(max_examples=25)
@given(st.randoms(use_true_random=True))
def test_a_legal_history_passes_and_no_byte_of_it_can_change(chance):
    with tempfile.TemporaryDirectory() as scratch:
        plan, session = Plan(Path(scratch, "shop")), Session(None)
        for _ in range(15):
            legal_step(plan, chance)
        assert errors(plan.root) == []
        base = Place(Disk(str(shutil.copytree(plan.root, Path(scratch, "base")))), FOLDER)
        for _ in range(8):
            file = chance.choice([path for path in sorted(plan.dir.glob("journal*")) if path.stat().st_size])
            data = file.read_bytes()
            at = chance.choice([at for at, byte in enumerate(data) if byte != 10])
            file.write_bytes(
                data[:at]
                + bytes([(data[at] + chance.choice([1, 255, chance.randrange(1, 256)])) % 256])
                + data[at + 1 :]
            )
            audit = replay.audit(Place(Disk(str(plan.root)), FOLDER), session.context)
            judged = judge(audit, [Baseline(base, session.context)], session.policy)
            assert "history-rewritten" in [found.rule for found in judged.sifted.new]
            file.write_bytes(data)


@settings(max_examples=12)
@given(st.randoms(use_true_random=True))
def test_a_replay_carried_from_commit_to_commit_equals_a_fresh_one(chance):
    with tempfile.TemporaryDirectory() as scratch:
        shop, plan = Git.init(scratch, hooks=False), Plan(scratch)
        for _ in range(15):
            for _ in range(3):
                any_step(plan, chance)
            shop.commit()
        with Session(Repo(scratch)) as session:
            versions, before, carried, state = Versions(session), [], 0, None
            for commit in session.repo.commits(["HEAD"]):
                place, again = (Place(session.tree(commit), FOLDER) for _ in range(2))
                quick = versions.judge(place, before)
                full = judge(
                    replay.audit(again, session.context),
                    [Baseline(one, session.context) for one in before],
                    session.policy,
                )
                assert (quick.audit.findings, quick.sifted) == (full.audit.findings, full.sifted)
                assert (quick.audit.events, quick.audit.digests, quick.audit.open) == (
                    full.audit.events,
                    full.audit.digests,
                    full.audit.open,
                )
                carried += quick.audit.state is state
                pushed = Versions(session, thorough=False).judge(Place(session.tree(commit), FOLDER), before)
                assert pushed.sifted.new == full.sifted.new
                before, state = [place], quick.audit.state
        assert carried


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_the_short_cuts_through_a_journal_give_what_the_long_way_gives(chance):
    changes = [b"", b" ", b'"', b"\\", b"\x7f", b"\xc3\xa9", b"0", b"9", b".0", b"a" * 500, b"\n"]
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        plan = Plan(scratch)
        for number in range(150):
            plan.ts = f"2026-03-{28 + number // 50}T23:59:{number % 50:02d}Z"
            any_step(plan, chance) if chance.random() < 0.05 else plan.observe(f"Look {number}", note="n")
        data = bytearray(plan.journal.read_bytes() or b"\n")
        for _ in range(12):
            key = chance.choice([b'"seq":', b'"ts":"2026-03-', b'"statement":"', b'"note":"', b'"trust":"', b"{"])
            at = data.find(key, chance.randrange(len(data))) + len(key) + chance.randrange(3)
            data[at : at + chance.randrange(2)] = chance.choice(changes)
        plan.put("journal.ndjson", bytes(data))
        patch.setattr(disk, "CHUNK", 2000)
        patch.setattr(shapes, "LEARN_AFTER", 0)
        quick = replay.audit(Place(Disk(scratch), FOLDER), Session(None).context)
        patch.setattr(journal, "parse_batch", lambda block, lines: [None] * len(lines))
        slow = replay.audit(Place(Disk(scratch), FOLDER), Session(None).context)
        assert (quick.findings, quick.events, quick.state.types) == (slow.findings, slow.events, slow.state.types)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=300)
@given(JSON)
def test_the_quick_parser_accepts_no_bytes_but_the_writers(value):
    import orjson

    with suppress(TypeError):
        line = orjson.dumps({"value": value}, option=orjson.OPT_SORT_KEYS)
        (parsed,) = journal.parse_batch(line, [line])
        if parsed is not None and not journal.FLOAT.search(line) and not isinstance(value, list):
            assert line.decode() == canonical({"value": value})


class Writers(RuleBasedStateMachine):
    """Our writer, taking turns with the other events of a plan. What it said is collected over all runs."""

    said: ClassVar[set] = set()
    chances = st.randoms(use_true_random=True)

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.old, self.plan = (Plan(Path(self.scratch.name, f"v{n}"), generation=n) for n in (6, 8))
        self.plan.start("T-api", "T-web", "T-docs")
        self.plan.put("../../config.json", canonical({"addons": {"herdr": {"enabled": True}}}))

    def ask(self, plan, operation, order):
        before = plan.seq
        try:
            with find_plan(str(plan.dir)) as folder:
                self.said.add("accepted: " + write(folder, operation, order)["state"])
        except Refused as refusal:
            assert plan.events()[-1]["reason"] in str(refusal)
            self.said.add(str(refusal))
        assert plan.seq == before + 1
        plan.ts = plan.events()[-1]["ts"]

    @rule(chance=chances)
    def launch(self, chance):
        addon = chance.choice([{}, {}, {"via": "agentkit"}, {"via": "herdr", "transport": "headless"}])
        fields = {"delegation_id": chance.choice("abcdef"), "worktree": chance.choice(["../a", "../b", "../c", None])}
        order = Order(chance.choice([*TASKS, *TASKS[:2], "T-docs", "T-none"]), addon | fields, prompt=b"Go.")
        self.ask(self.old if chance.random() < 0.1 else self.plan, "launch", order)

    @precondition(lambda self: "delegation_id" in str(self.plan.events()))
    @rule(chance=chances)
    def end(self, chance):
        one = chance.choice([event for event in self.plan.events() if event["type"] == "delegation"])
        fields = {"delegation_id": one["delegation_id"], "state": chance.choice(["completed", "failed"])}
        order = Order(one["task"], fields, result=__file__)
        self.ask(self.plan, chance.choice(["collect", "collect", "cancel"]), order)

    @rule(chance=chances)
    def something_else(self, chance):
        plan, on = self.plan, chance.random() < 0.5
        steps = [
            plan.gate,
            lambda: plan.start("T-api"),
            lambda: plan.lines() and plan.roll(),
            lambda: plan.amend(lambda contract: contract["permissions"].update(granted=["agent_delegation"] * on)),
            lambda: plan.put("../../config.json", canonical({"addons": {"agentkit": {"enabled": True}}})),
        ]
        chance.choice(steps)()

    @invariant()
    def passes(self):
        assert errors(self.scratch.name) == []

    def teardown(self):
        self.scratch.cleanup()


@pytest.mark.usefixtures("addons")
def test_whatever_the_writer_accepts_the_checker_accepts():
    run_state_machine_as_test(Writers, settings=settings(max_examples=60, stateful_step_count=20))
    accepted = [f"accepted: {state}" for state in ("launched", "completed", "failed", "cancelled")]
    conditions = "v6 plan", "not-granted", "unknown-task", "not-started", "task-complete", "parallel-safe", "transport"
    for words in (*accepted, *conditions, "not enabled"):
        assert any(words in each for each in Writers.said), words


@given(st.lists(st.text("a\n", min_size=1).map(str.encode)), st.text("a\n").map(str.encode), st.data())
def test_where_chunks_end_does_not_change_what_was_appended(chunks, more, data):
    old = b"".join(chunks)
    new = old[: data.draw(st.sampled_from([len(old), *range(len(old))]))] + more
    size = data.draw(st.integers(1, 9))
    growth = journal.Growth(new[start : start + size] for start in range(0, len(new), size))
    assert growth.appended() is None
    assert list(growth.beside(chunks)) == chunks
    if new.startswith(old) and old[-1:] in (b"", b"\n"):
        assert old + b"".join(growth.appended()) == new
    else:
        assert growth.appended() is None


def test_a_rewritten_journal_is_read_no_further_than_its_first_difference():
    old = iter([b"a\n", b"b\n", b"c\n"])
    assert journal.appended(old, iter([b"a\nx\nc\n"])) is None
    assert list(old) == [b"c\n"]
