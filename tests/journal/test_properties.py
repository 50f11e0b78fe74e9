"""Seeded properties: each short cut of the engine gives what the long way gives, and the writer satisfies it."""

import json
import random
import shutil
import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

import orjson
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from delegation_audit.actions.delegate.operations import Order, write
from delegation_audit.actions.delegate.plan import find_plan
from delegation_audit.errors import Refused
from delegation_audit.journal.engine import cited_files, intake, replay
from delegation_audit.journal.engine.grading import grade, tidied
from delegation_audit.journal.model.finding import ERROR, WARNING, At, finding
from delegation_audit.journal.records import schemas
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy, Waiver
from delegation_audit.journal.records.surface import PatternIndex, Surface, meet
from delegation_audit.journal.rules import ownership
from delegation_audit.journal.rules.records import WRONG_PLAN
from delegation_audit.store import disk
from delegation_audit.store.disk import Disk
from delegation_audit.store.plans.auditor import AuditOptions, Auditor, Baseline
from delegation_audit.store.plans.cache import Cache
from delegation_audit.system.git.repo import Repo
from harness import Git, errors
from plans import AGENT, URL, Plan, canonical
from random_plans import TASKS, any_step, legal_step

FOLDER = ".dwp/plans/PLAN_001_gift_cards"


def on_disk(root):
    return Place(Disk(str(root)), FOLDER)


def everything(replayed):
    """All that a replay knows, and the audit that it leads to."""
    state = [json.loads(line) if line[:1] == b"[" else line for line in replayed.state.pack()]
    return replayed.chain, state, Auditor(Policy()).audit(replayed, scanned=replayed.place)[1:]


def spy(patch, owner, name):
    """A list of all that a function returns from now on."""
    real, results = getattr(owner, name), []
    patch.setattr(owner, name, lambda *given: results.append(real(*given)) or results[-1])
    return results


@pytest.mark.parametrize("seed", range(10))
def test_a_legal_history_passes_and_no_byte_of_it_can_change(tmp_path, plan, seed):
    chance = random.Random(seed)
    for _ in range(15):
        legal_step(plan, chance)
    assert errors(plan.root) == []
    base = on_disk(shutil.copytree(plan.root, tmp_path / "base"))
    for _ in range(20):
        file = chance.choice([path for path in sorted(plan.dir.glob("journal*")) if path.stat().st_size])
        data = file.read_bytes()
        at = chance.choice([at for at, byte in enumerate(data) if byte != 10])
        other = (data[at] + chance.choice([1, 255, chance.randrange(1, 256)])) % 256
        file.write_bytes(data[:at] + bytes([other]) + data[at + 1 :])
        assessed = Auditor(Policy(), Cache()).assess(on_disk(plan.root), [Baseline(base)])
        assert "history-rewritten" in [found.rule for found in assessed.graded.new]
        file.write_bytes(data)


@pytest.mark.parametrize("seed", range(12))
def test_a_replay_resumed_from_the_cache_at_any_line_equals_a_fresh_one(tmp_path, monkeypatch, seed):
    chance, plan, git_dir = random.Random(seed), Plan(tmp_path, generation=8), tmp_path / "git"
    (git_dir / "objects").mkdir(parents=True)
    while len(plan.lines()) < 30:
        any_step(plan, chance)
    lines = plan.journal.read_bytes().splitlines(keepends=True)
    fresh = everything(replay.whole(on_disk(tmp_path), Policy()))
    begun = spy(monkeypatch, replay, "begin")
    for cut in range(1, len(lines)):
        shutil.rmtree(git_dir / "delegation-audit", ignore_errors=True)
        for part in (lines[:cut], lines):
            plan.put("journal.ndjson", b"".join(part))
            begun.clear()
            with Cache(str(git_dir)) as cache:
                resumed = Auditor(Policy(), cache).replay(on_disk(tmp_path))
        assert not begun or not b"".join(lines[:cut]).strip()
        assert everything(resumed) == fresh


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_from_commit_to_commit_narrowed_claims_give_the_new_findings_of_all(tmp_path, monkeypatch, seed):
    chance, shop, plan = random.Random(seed), Git.init(tmp_path / "shop", hooks=False), Plan(tmp_path / "shop")
    for _ in range(15):
        for _ in range(3):
            any_step(plan, chance)
        shop.commit()
    repo, quick, narrowed = (
        Repo(str(shop.path)),
        Auditor(Policy(), Cache()),
        spy(monkeypatch, cited_files, "to_recheck"),
    )
    for old, new in pairwise(Place(repo.tree(commit), FOLDER) for commit in repo.commits(["HEAD"])):
        full = Auditor(Policy()).assess(new, [Baseline(old)])
        assert quick.assess(new, [Baseline(old)], AuditOptions(narrow=True)).graded.new == full.graded.new
        # Advancing a state leaves the one that it came from as it was.
        assert everything(quick.replay(old)) == everything(replay.whole(old, Policy()))
    assert narrowed


@pytest.mark.parametrize("seed", range(30))
def test_the_short_cuts_through_a_journal_give_what_the_long_way_gives(plan, monkeypatch, seed):
    changes, chance = (
        [b"", b" ", b'"', b"\\", b"\x7f", b"\xc3\xa9", b"0", b"9", b".0", b"a" * 500, b"\n"],
        random.Random(seed),
    )
    for number in range(150):
        plan.ts = f"2026-03-{28 + number // 50}T23:59:{(number - 2 * (chance.random() < 0.03)) % 50:02d}Z"
        any_step(plan, chance) if chance.random() < 0.05 else plan.observe(f"Look {number}", note="n")
    data = bytearray(plan.journal.read_bytes() or b"\n")
    for _ in range(12):
        key = chance.choice([b'"seq":', b'"ts":"2026-03-', b'"statement":"', b'"note":"', b'"trust":"', b"{"])
        at = data.find(key, chance.randrange(len(data))) + len(key) + chance.randrange(3)
        data[at : at + chance.randrange(2)] = chance.choice(changes)
    plan.put("journal.ndjson", bytes(data))
    monkeypatch.setattr(disk, "CHUNK", 2000)
    monkeypatch.setattr(intake, "SHAPE_AFTER", 0)
    taken = spy(monkeypatch, intake, "take_observations")
    quick = everything(replay.whole(on_disk(plan.root), Policy()))
    monkeypatch.setattr(intake, "decode", lambda block, envelope: [[(line, None) for line in block.split(b"\n")]])
    assert quick == everything(replay.whole(on_disk(plan.root), Policy()))
    assert taken


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
ENVELOPE = {"schema": URL.format("journal-event", 7), "seq": 1, "ts": "2026-03-02T09:00:00Z", "actor": AGENT}
ENVELOPE |= {"plan": "PLAN_001_gift_cards", "contract_id": "a" * 64}
EVENTS = [
    ENVELOPE | {"type": "observation", "statement": "Seen.", "trust": "asserted"},
    ENVELOPE | {"type": "resource_sample", "source": "meter", "value": 3, "unit": "h", "trust": "asserted"},
]


@settings(max_examples=400)
@given(st.sampled_from(EVENTS), st.sampled_from(["note", "seq", "value", "statement", "a"]), JSON | st.floats(0, 1e30))
@example(EVENTS[1], "a", [0.00001])
@example(EVENTS[1], "value", 0.00001)
@example(EVENTS[1], "value", 1e16)
@example(EVENTS[0], "seq", 1.0)
@example(EVENTS[0], "note", "\x7f")
def test_what_the_quick_parser_accepts_is_in_the_writers_bytes_and_fits_the_schema(event, field, value):
    parse, changed = intake.quick_parser(), event | {field: value}
    assert parse(canonical(event).encode()) == event
    lines = [canonical(changed).encode()]
    with suppress(TypeError):
        lines.append(orjson.dumps(changed, option=orjson.OPT_SORT_KEYS))
    for line in filter(parse, lines):
        assert line.decode() == canonical(parse(line)) == canonical(changed)
        assert schemas.event_problem(json.loads(line)) is None and type(changed["seq"]) is int


def entries(chance, most):
    names = ["a", "ab", "b", "a.py", "*", "a*", "*.py", "**", "?", "[ab]", "a]"]
    paths = ("/".join(chance.choices(names, k=chance.randint(1, 3))) for _ in range(chance.randint(1, most)))
    return list(dict.fromkeys(path + "/" * (chance.random() < 0.3) for path in paths))


@pytest.mark.parametrize("seed", range(5))
def test_the_index_of_patterns_finds_what_trying_every_pair_finds(seed):
    chance = random.Random(seed)
    for _ in range(300):
        mine, theirs, shared = Surface(entries(chance, 3)), Surface(entries(chance, 3)), Surface(["b/"])
        pairs = [(meet(a, b), a, b) for a in mine.patterns for b in theirs.patterns if meet(a, b) is not None]
        index = PatternIndex((one, one) for one in theirs.patterns)
        assert all(b in index.near(a) for _, a, b in pairs), pairs
        owned = [one for one in pairs if not any(shared.covers(path.rstrip("/")) for path in one[1:])]
        assert mine.overlap(theirs, shared) == max(owned, key=lambda one: one[0], default=None)


@pytest.mark.parametrize("seed", range(20))
def test_the_rivals_of_a_launch_give_the_clashes_that_every_open_delegation_gives(tmp_path, monkeypatch, seed):
    def clashes():
        found = ownership.check_open(replay.whole(on_disk(tmp_path), Policy()))
        return sorted((one.fingerprint, one.severity) for one in found)

    chance, parts = random.Random(seed), ["api", "web", "jobs", "mail"]
    plan, open_now = Plan(tmp_path, surfaces={part: entries(chance, 2) for part in parts}), []
    for number in range(25):
        task, worktree = "T-" + chance.choice(parts), f"../{chance.randrange(8)}"
        plan.start(task)
        open_now.append(plan.launch(f"d{number}", task, worktree=worktree)["delegation_id"])
        if chance.random() < 0.3:
            plan.gate(task)
        if chance.random() < 0.6:
            plan.end(open_now.pop(chance.randrange(len(open_now))), "cancelled")
        if chance.random() < 0.15:
            plan.amend(lambda new: chance.choice(new["tasks"]).update(touched_surface=entries(chance, 2)))
    quick = clashes()

    def every_pair(holders):
        return (clash for at, new in enumerate(holders) for clash in ownership._against(new, holders[:at]))

    def everyone(new):
        return [ownership.holder_of(new.replay, one) for one in new.replay.open() if one != new.delegation]

    monkeypatch.setattr(ownership, "_rivals", everyone)
    monkeypatch.setattr(ownership, "clashes", every_pair)
    assert quick == clashes() != []


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from([ERROR, WARNING]), st.integers(0, 7), st.sampled_from("nnwo")), max_size=7))
def test_tidying_never_changes_an_exit_code(rows):
    """A row is a severity, the number of its cause, and whether it is new, waived or old."""
    plain = [finding(WRONG_PLAN, None, At(None, b"%d" % number), "") for number in range(8)]
    found = [plain[at]._replace(severity=row[0], cause=plain[row[1]].fingerprint) for at, row in enumerate(rows)]
    new, waived, old = ([one for one, row in zip(found, rows, strict=True) if row[2] == kind] for kind in "nwo")
    policy = Policy(waivers={one.fingerprint: Waiver("Seen") for one in waived})
    graded = grade(found, policy, {(one.fingerprint, one.severity) for one in old})
    assert graded.new == tidied(new)
    assert bool(graded.new) == bool(new)
    assert bool(graded.errors) == any(one.severity == ERROR for one in new)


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
        state, operation = chance.choice(["completed", "failed"]), chance.choice(["collect", "collect", "cancel"])
        fields = {"delegation_id": one["delegation_id"]} | ({"state": state} if operation == "collect" else {})
        self.ask(self.plan, operation, Order(one["task"], fields, result=__file__))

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


@pytest.mark.slow
@pytest.mark.usefixtures("addons")
def test_whatever_the_writer_accepts_the_checker_accepts():
    run_state_machine_as_test(Writers, settings=settings(max_examples=60, stateful_step_count=20))
    accepted = [f"accepted: {state}" for state in ("launched", "completed", "failed", "cancelled")]
    conditions = "v6 plan", "not-granted", "unknown-task", "not-started", "task-complete", "parallel-safe", "transport"
    for words in (*accepted, *conditions, "not enabled"):
        assert any(words in each for each in Writers.said), words
