"""A fingerprint hashes no message, and a waiver that an earlier release made still matches."""

import ast
import json
import shutil
import sys

import pytest

from delegation_audit.journal.records.generations import NEWEST
from harness import PROJECT, run, ssh_key
from plans import URL, Plan, canonical, sha256, stamped, write
from released import SECOND, Released

LOG = "gates/T-api/005-make-test.log"
OWN = "analysis_results/delegations/d1"
DEEP = "[" * 40 + "]" * 40
# Prints the findings of each folder, before any is tidied away.
AUDIT = """
import json, sys
from delegation_audit.{records}.files import Place
from delegation_audit.{records}.policy import Policy
from delegation_audit.{disk}.disk import Disk
from delegation_audit.{system}.ssh import verify
from delegation_audit.{engine} import replay, {present} as present
from delegation_audit.{rules} import history

def audit(root):
    place, base = (Place(Disk(f"{{root}}/{{side}}"), ".dwp/plans/PLAN_001_gift_cards") for side in ("now", "base"))
    replayed = replay.whole(place, Policy(signers=(sys.argv[1],)), verify=verify)
    findings = present.audit(replayed, present.Probes(lambda *_: ())).findings
    if lost := history.compare(base, replayed)[0]:
        findings += [*lost, history.behind_checkpoint(place, lost)]
    return [(finding.rule, finding.message, finding.marks) for finding in findings]

print(json.dumps([audit(root) for root in sys.argv[2:]]))
"""
TODAY = AUDIT.format(
    records="journal.records",
    disk="store",
    system="system",
    engine="journal.engine",
    present="present",
    rules="journal.rules",
)
RELEASED = AUDIT.format(
    records="records", disk="host", system="host", engine="engine", present="standing", rules="rules"
)


def edit(name, **fields):
    return lambda plan: plan.put(name, json.dumps(json.loads((plan.dir / name).read_text()) | fields))


def put(name, text):
    return lambda plan: plan.put(name, text)


def remove(*names):
    def change(plan):
        for name in names:
            path = plan.dir / name
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    return change


def folder_at(name):
    return lambda plan: (remove(name)(plan), plan.put(f"{name}/file", ""))


def revision(number, /, **fields):
    def change(plan):
        document = plan.contract | {"revision": number, "parent_contract_id": plan.first_id} | fields
        plan.put(f"contracts/contract.r{number}.json", json.dumps(stamped(document)))

    return change


def request(*offers, **fields):
    offers = [{"provides": []} | offer for offer in offers]
    return put(f"{OWN}/request.json", json.dumps({"version": 1, "goal": "Gift cards", "offers": offers} | fields))


def seal(key=None, **fields):
    def change(plan):
        document = {"version": 1, "plan": plan.name, "seq": 5, "events": 5, "signed_at": "20260302090000Z"}
        document |= {"sha256": sha256(plan.journal.read_bytes())} | fields
        message = write(plan.root / "message", canonical(document) if key else "other")
        run("ssh-keygen", "-Y", "sign", "-n", "delegation-audit", "-f", plan.keys / (key or "listed"), message)
        plan.put("journal.seal", json.dumps(document | {"signature": (plan.root / "message.sig").read_text()}))

    return change


def shrink_seal(plan):
    seal("listed")(plan)
    shutil.copytree(plan.root, plan.root.parent / "base")
    remove("journal.seal")(plan)


def link_log(plan):
    (plan.dir / LOG).rename(plan.dir / "log")
    (plan.dir / LOG).symlink_to(plan.dir / "log")


def completed_while_blocked(plan):
    plan.start("T-web")
    fields = {"class": "C4", "reason": "No card.", "needs": "A card."}
    plan.event("blocker", task="T-web", action="raised", **fields)
    plan.gate("T-web")
    plan.snapshot("T-web")


def snapshot(**fields):
    return lambda plan: (plan.snapshot(), edit("state.json", **fields)(plan))


# Each with a part of the message that it has to bring about.
FAULTS = [
    ("event 6 is missing", lambda plan: plan.observe(seq=7)),
    ("events 6 to 8 are missing", lambda plan: plan.observe(seq=9)),
    ("lines that are not events", lambda plan: plan.append("x\n" * 1001)),
    ("a line is larger", lambda plan: plan.append("x" * (9 << 20))),
    ("a line nests", lambda plan: plan.append(DEEP + "\n")),
    ("the newest known", edit("contract.json", schema=URL.format("plan-contract", NEWEST + 1))),
    ("the manifest says v5", edit("manifest.json", schema=URL.format("plan-manifest", 5))),
    ("the manifest breaks", edit("manifest.json", plan=1)),
    ("the contract is not valid", edit("contract.json", tasks=1)),
    ("contract.json is not JSON", put("contract.json", "{")),
    ("contract.json is a folder", folder_at("contract.json")),
    ("contracts is a file", put("contracts", "")),
    ("contract.json is larger", put("contract.json", " " * (17 << 20))),
    ("contract.json nests", put("contract.json", DEEP)),
    ("the journal is empty", put("journal.ndjson", "")),
    ("no contract.json and no manifest.json", remove("contract.json", "manifest.json")),
    ("no journal.ndjson", remove("journal.ndjson", "gates")),
    ("it hashes to", edit("contract.json", title="Other")),
    ("is not revision 1", edit("contract.json", revision=2, parent_contract_id="a" * 64)),
    ("its folder is named", edit("contract.json", plan="PLAN_002_other")),
    ("the manifest's contract id", edit("manifest.json", contract={"id": "a" * 64, "path": "contract.json"})),
    ("the manifest's generation", edit("manifest.json", schema=URL.format("plan-manifest", 6))),
    ("this is no revision", put("contracts/other.json", "{}")),
    ("revision 1 differs", revision(1, revision=2)),
    ("is named for revision 2", revision(2, revision=3)),
    ("those between are missing", revision(3)),
    ("as its parent", revision(2, parent_contract_id="a" * 64)),
    ("changes the plan's name", revision(2, plan="PLAN_002_other")),
    ("log is missing", remove(LOG)),
    ("log is a link", link_log),
    ("log is a folder", folder_at(LOG)),
    ("ends in exit 3", put(LOG, "--- exit 3 ---\n")),
    ("does not end in an exit code", put(LOG, "")),
    ("prompt.md is a folder", folder_at(f"{OWN}/prompt.md")),
    ("not among the request's offers", request({"name": "herdr"})),
    ("does not provide a, b", request({"name": "agentkit"}, needs=["b", "a"])),
    ("at most 2 bytes", request({"name": "agentkit", "max_goal_bytes": 2})),
    ("comes first", request({"name": "agentkit", "provides": ["a"]}, {"name": "herdr"})),
    ("cannot be used", put(f"{OWN}/request.json", "{")),
    ("says failed", put(f"{OWN}/receipt.json", '{"version": 1, "status": "failed", "failure": "No card."}')),
    ("and now covers 0", shrink_seal),
    ("the seal cannot be read", put("journal.seal", "{")),
    ("the seal was made for", seal(plan="PLAN_002_other")),
    ("the journal lacks some", seal(seq=9, events=9)),
    ("does not match the events", seal(sha256="a" * 64)),
    ("does not verify", seal()),
    ("is not signed by a key", seal("unlisted")),
    ("state.json is larger", put("state.json", " " * (17 << 20))),
    ("state.json nests", put("state.json", DEEP)),
    ("state.json cannot be read", put("state.json", "{")),
    ("state.json belongs to", snapshot(plan="PLAN_002_other")),
    ("state.json has seen", snapshot(positions={"gate_run": {"seq": 9}})),
    ("was made under contract", snapshot(contract_id="a" * 64)),
    ("T-web is completed, but no gate", lambda plan: plan.snapshot("T-web")),
    ("it is blocked", completed_while_blocked),
    (
        "is satisfied",
        snapshot(
            tasks=[{"id": "T-web", "status": "pending", "criteria": [{"criterion": "AC-web", "satisfied": True}]}]
        ),
    ),
]


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """The arguments for AUDIT: a signer's line, and a folder for each fault."""
    top = tmp_path_factory.mktemp("faults")
    ssh_key(top / "unlisted")
    arguments = [f"lead {ssh_key(top / 'listed')}"]
    for number, (_, change) in enumerate(FAULTS):
        plan = Plan(top / f"{number}/now", generation=8 if change is completed_while_blocked else 7).worked()
        plan.keys = top
        change(plan)
        arguments.append(plan.root.parent)
    return arguments


@pytest.fixture(scope="module")
def today(faulty):
    return json.loads(run(sys.executable, "-c", TODAY, *faulty).stdout)


def test_each_fault_is_reported(today):
    for (words, _), findings in zip(FAULTS, today, strict=True):
        assert any(words in message for _, message, _ in findings), words


def test_each_fingerprint_of_the_second_release_still_matches(tmp_path, faulty, today):
    released = json.loads(Released(tmp_path / "released", SECOND).evaluate(RELEASED, *faulty))
    for before, after in zip(released, today, strict=True):
        worded = [[rule, message.replace("known is v8", f"known is v{NEWEST}")] for rule, message, _ in before]
        assert worded == [finding[:2] for finding in after]
        for (_, message, old_marks), (_, _, marks) in zip(before, after, strict=True):
            assert set(old_marks) <= set(marks), message


class Reworder(ast.NodeTransformer):
    """Adds a word to each text that reads like English, but for those that are frozen."""

    FROZEN = ("_FORMER_CONTENT", "KIND_CODES")

    def visit_AnnAssign(self, node):
        return node if ast.unparse(node.target) in self.FROZEN else self.generic_visit(node)

    def visit_Assign(self, node):
        return node if ast.unparse(node.targets[0]) in self.FROZEN else self.generic_visit(node)

    def visit_Constant(self, node):
        if isinstance(node.value, str):
            for word in ("is", "are", "the", "has", "not", "than", "but", "to", "for", "no"):
                node.value = node.value.replace(f" {word} ", f" {word} alas ")
        return node


def test_rewording_the_messages_changes_no_fingerprint(tmp_path, faulty, today):
    package = shutil.copytree(PROJECT / "checker/delegation_audit", tmp_path / "delegation_audit")
    shutil.copytree(PROJECT / "schemas", package / "_schemas")
    for file in package.glob("journal/**/*.py"):
        file.write_text(ast.unparse(Reworder().visit(ast.parse(file.read_text()))))
    reworded = json.loads(run(sys.executable, "-c", TODAY, *faulty, cwd=tmp_path).stdout)
    assert sum(before != after for before, after in zip(today, reworded, strict=True)) > 40
    for before, after in zip(today, reworded, strict=True):
        assert [marks for _, _, marks in before] == [marks for _, _, marks in after], after
