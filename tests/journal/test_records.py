"""The Records rules."""

import json
import os
import shutil

import pytest

from delegation_audit.journal.records.generations import NEWEST
from harness import cli, errors, findings, warnings
from plans import ABSENT, URL, Plan, canonical


def test_a_worked_plan_has_no_findings(plan):
    plan.worked().snapshot("T-api")
    assert findings(plan.root) == []


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n  \n"),
        lambda data: data.rstrip(b"\n"),
        lambda data: data.replace(b"\n", b"\r\n")[:-1],
    ],
    ids=["crlf", "blank lines", "no final newline", "ends in cr"],
)
def test_a_journal_as_people_save_it_gives_the_same_result(plan, save):
    plan.worked().forge()
    before = [(one.rule, one.fingerprint) for one in findings(plan.root)]
    plan.journal.write_bytes(save(plan.journal.read_bytes()))
    assert [(one.rule, one.fingerprint) for one in findings(plan.root)] == before != []


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text.encode("utf-8-sig"), "byte order mark"),
        (lambda text: text.encode("utf-16"), "byte order mark"),
        (lambda text: text.replace("\n", "\r").encode(), "CR alone"),
        (lambda text: b"\xff" + text.encode(), "UTF-8"),
    ],
)
def test_a_journal_that_the_writer_would_erase_is_one_finding_with_its_cause(plan, save, cause):
    plan.worked().snapshot("T-api")
    plan.journal.write_bytes(save(plan.journal.read_text()))
    (found,) = findings(plan.root)
    assert found.rule == "corrupt-line"
    assert cause in found.message


def test_a_real_conflict_is_one_finding(plan):
    plan.start("T-api")
    launch = canonical(plan.launch("d1"))
    plan.set_lines([*plan.lines()[:2], "<<<<<<< HEAD", launch, "=======", launch, ">>>>>>> topic"])
    assert errors(plan.root) == ["corrupt-line"]


@pytest.mark.parametrize(("ending", "rule"), [("", "torn-tail"), ("\n", "corrupt-line")])
def test_only_an_unfinished_last_line_is_a_torn_tail(plan, ending, rule):
    plan.append('{"actor":{"ide' + ending)
    assert errors(plan.root) == [rule]


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt_digest": ABSENT},
        {"trust": "observed"},
        {"via": "Agent Kit"},
        {"ts": "2026-02-30T09:00:00Z"},
        {"delegation_id": "d1\n"},
        {"type": ["delegation"]},
    ],
)
def test_an_event_that_breaks_its_schema_is_one_finding(plan, fields):
    plan.start("T-api")
    plan.launch("d1", **fields)
    plan.launches["d1"] |= {"via": "agentkit", "delegation_id": "d1"}
    plan.end("d1")
    assert errors(plan.root) == ["event-schema"]


def test_what_the_writer_really_writes_passes(plan):
    plan.start("T-api")
    plan.gate(command="make " + "x" * 600, timeout_seconds=30.0)
    for value in (1e-05, 3.0, 1e22, 2**70, 0.1):
        plan.event("resource_sample", source="meter", unit="h", value=value, trust="asserted", limit_id=None)
    plan.observe("подарунок 🎁 \x7f \u2028 \ud800", ts="2026-03-02 09:00:01Z")
    plan.observe(ts="2026-03-02T11:00:02+02:00")
    plan.observe(ts="2026-03-02T11:00:03+0200")
    assert findings(plan.root) == []


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (",", ", "),
        ('"value":1e-05', '"value":0.00001'),
        ('"value":1e-05', '"value":1e-5'),
        ('"value":1e-05', '"value":1e-05,"value":1e-05'),
        ('"seq":4', '"seq":4.0'),
        ("meter", "mèter"),
        ("meter", "me\x7fter"),
        ("meter", "\\u006deter"),
    ],
)
def test_bytes_that_are_not_the_writers_are_hand_written(plan, was, now):
    fields = {"source": "meter", "unit": "h", "value": 1e-05, "trust": "asserted"}
    plan.event("resource_sample", **fields)
    plan.event("resource_sample", **fields)
    plan.event("resource_sample", spell=lambda event: canonical(event).replace(was, now), **fields)
    assert errors(plan.root) == ["hand-written"]


@pytest.mark.parametrize(
    "forge",
    [
        lambda plan: plan.end("d1", prompt_digest="sha256:" + "0" * 64),
        lambda plan: plan.end("d1", "cancelled", result_digest="sha256:" + "0" * 64),
        lambda plan: plan.launch("d2", worktree=None, note="just looking"),
    ],
)
def test_fields_that_the_writer_never_combines_are_hand_written(plan, forge):
    plan.start("T-api")
    plan.launch("d1")
    forge(plan)
    assert errors(plan.root) == ["hand-written"]


@pytest.mark.parametrize("order", [[0, 1, 3, 4], [0, 2, 3, 4], [1, 2, 3, 4], [0, 1, 3, 2, 4], [0, 1, 2, 2, 3, 4]])
def test_a_lost_moved_or_repeated_event_is_one_finding(plan, order):
    lines = plan.worked().lines()
    plan.set_lines([lines[at] for at in order])
    assert errors(plan.root) == ["broken-sequence"]


def test_a_lost_event_excuses_only_one_absence(plan):
    plan.worked()
    plan.observe(seq=7)
    for name in ("x1", "x2"):
        plan.launches[name] = plan.launches["d1"] | {"delegation_id": name}
        plan.end(name)
    assert errors(plan.root) == ["broken-sequence", "terminal-without-launch"]


def test_turning_broken_sequence_off_hides_nothing_else(plan):
    plan.worked()
    plan.launches["x"] = plan.launches["d1"] | {"delegation_id": "x"}
    plan.end("x", seq=99)
    assert errors(plan.root, '[rules]\nbroken-sequence = "off"') == ["terminal-without-launch"]


def test_a_crash_during_a_roll_is_one_finding_that_names_the_cause(plan):
    plan.worked().put("journal-archive-000001-000005.ndjson", plan.journal.read_bytes())
    (found,) = findings(plan.root)
    assert found.rule == "broken-sequence"
    assert "roll" in found.hint and "900 s" in found.hint


def test_rolls_pass_and_a_cut_archive_does_not(plan):
    plan.worked().roll()
    plan.observe()
    plan.observe()
    plan.roll()
    assert findings(plan.root) == []
    archive = plan.dir / "journal-archive-000001-000007.ndjson"
    archive.write_text(archive.read_text().splitlines()[0] + "\n")
    assert errors(plan.root) == ["broken-sequence"]


@pytest.mark.parametrize("fields", [{"plan": "PLAN_002_other_work"}, {"schema": URL.format("journal-event", 6)}])
def test_an_event_of_another_plan_or_generation_is_wrong_plan(plan, fields):
    plan.observe(**fields)
    plan.observe()
    assert errors(plan.root) == ["wrong-plan"]


def test_an_early_v8_plan_has_v7_events_throughout(tmp_path):
    plan = Plan(tmp_path / "shop", generation=8, approve=False)
    plan.generation = 7
    plan.approve()
    assert findings(plan.worked().root) == []
    plan.generation = 8
    plan.observe()
    assert errors(plan.root) == ["wrong-plan"]


@pytest.mark.parametrize(("generation", "expected"), [(7, ["event-schema"]), (8, [])])
def test_a_blocker_needs_v8(tmp_path, generation, expected):
    plan = Plan(tmp_path / "shop", generation=generation)
    plan.event("blocker", task="T-api", action="raised", reason="No key.", needs="A key.", **{"class": "C3"})
    assert errors(plan.root) == expected


@pytest.mark.parametrize("name", ["contract.json", "manifest.json", "journal.ndjson"])
def test_a_missing_record_is_one_error(plan, name):
    plan.worked().snapshot("T-api")
    (plan.dir / name).unlink()
    assert errors(plan.root) == ["records-missing"]


def test_a_plan_still_being_made_is_a_warning(tmp_path):
    plan = Plan(tmp_path / "shop", approve=False)
    plan.journal.unlink()
    assert (errors(plan.root), warnings(plan.root)) == ([], ["records-missing"])


@pytest.mark.parametrize("name", ["journal.ndjson", "contract.json"])
@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink("/dev/zero", path), os.mkdir])
def test_a_record_that_is_no_file_is_reported_and_never_opened(plan, name, make):
    (plan.dir / name).unlink()
    make(plan.dir / name)
    assert errors(plan.root) == ["records-missing"]


def test_a_linked_plan_folder_is_reported(plan, tmp_path):
    shutil.move(plan.dir, tmp_path / "away")
    plan.dir.symlink_to(tmp_path / "away")
    assert errors(plan.root) == ["records-missing"]


def test_a_newer_generation_is_not_passed(tmp_path):
    assert errors(Plan(tmp_path / "shop", generation=NEWEST + 1).root) == ["unsupported-generation"]


def test_an_old_plan_is_skipped_and_counted(plan):
    plan.put("../PLAN_old_work/manifest.json", json.dumps({"schema": URL.format("plan-manifest", 5)}))
    plan.put("../PLAN_old_work/state.json", "{}")
    plan.put("../PLAN_older_work/README.md", "# Notes\n")
    checked = json.loads(cli(plan.root, "--format", "json").stdout)["checked"]
    assert checked == {"plans": 1, "skipped": 2, "events": 1, "digests": 0}


def test_a_clock_that_goes_back_is_one_warning(plan):
    for ts in ("09:00:05", "08:00:00", "08:00:00", "08:00:01"):
        plan.observe(ts=f"2026-03-02T{ts}Z")
    assert (errors(plan.root), warnings(plan.root)) == ([], ["clock-regression"])


def test_a_fingerprint_survives_a_roll_and_a_second_occurrence_has_its_own(plan):
    plan.worked().forge()
    (first,) = findings(plan.root)
    plan.roll()
    plan.forge()
    marks = [found.fingerprint for found in findings(plan.root)]
    assert marks[0] == first.fingerprint != marks[1]
