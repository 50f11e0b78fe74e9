"""What a witness says of one tree: an in-toto Statement with the Test Result predicate, in a DSSE envelope."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.records import documents, schemas
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.policy import WitnessSettings, witness_settings

VERSION = 3
NAMESPACE = "delegation-audit-witness"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
PASSED, SIGNED_OFF = "passed", "signed-off"
FAILED, TIMED_OUT, NOT_ALLOWED, UNSIGNED = "failed", "timed-out", "not-allowed", "unsigned-sign-off"
NOT_RUN = "not-run"  # it names a file in a plan's folder, which the tree does not have
RUNNER = "runner"  # the caller's own isolation, beside the policy's SANDBOX and NO_ISOLATION


class ContractRef(NamedTuple):
    """Which contract a check comes from."""

    plan: str
    root: str
    contract_id: str


POLICY = ContractRef("", "", "")  # stands for a contract in the results of the policy's own checks


class PutBack(NamedTuple):
    """The files that a further run of some checks had as they were."""

    paths: tuple[str, ...]
    checks: tuple[tuple[str, str], ...]  # the root and the command of each
    before_tasks: bool = False  # as before the plan's earlier tasks, and not as the base had them

    def to_json(self) -> Json:
        checks = [{"root": root, "check": check} for root, check in self.checks]
        return {"paths": self.paths, "checks": checks, "beforeTasks": self.before_tasks}


class PlanRead(NamedTuple):
    """How a plan stood when the witness read it."""

    checkpoint: str | None  # its commit. None for a plan that was tracked, or only on disk
    approvals: tuple[str, ...]  # the id of each


class Run(NamedTuple):
    """One run of a check."""

    outcome: str  # PASSED, FAILED or TIMED_OUT
    exit_code: int
    log: str  # its SHA-256

    def to_json(self) -> Json:
        return {"outcome": self.outcome, "exitCode": self.exit_code, "logSha256": self.log}


class Result(NamedTuple):
    """How one criterion of a task fared with the new code and the new tests, and in any further runs."""

    contract: ContractRef
    task: str
    criterion: str
    check: str
    outcome: str
    exit_code: int | None = None
    log: str | None = None  # its SHA-256
    earlier_tests: Run | None = None  # on the new code, with the tests as the base had them
    base: Run | None = None  # on the base, once another run has failed
    before_tasks: Run | None = None  # on the new code, with the tests as they were before the plan's earlier tasks

    @property
    def name(self) -> str:
        if self.contract == POLICY:
            return f"the policy's check {self.criterion}"
        return f"{self.contract.plan}/{self.task}/{self.criterion}"

    @property
    def is_good(self) -> bool:
        return self.outcome in (PASSED, SIGNED_OFF, NOT_RUN)

    def to_json(self) -> Json:
        own: Json = {"task": self.task, "criterion": self.criterion, "check": self.check, "outcome": self.outcome}
        if self.log:
            own |= {"exitCode": self.exit_code, "logSha256": self.log}
        if self.earlier_tests:
            own["earlierTests"] = self.earlier_tests.to_json()
        if self.base:
            own["base"] = self.base.to_json()
        if self.before_tasks:
            own["beforeTasks"] = self.before_tasks.to_json()
        return own


class Conditions(NamedTuple):
    """What a run was compared with, and how it was made."""

    base_commit: str | None  # None where the tree was run with no base
    base_tree: str | None
    settings: WitnessSettings  # the policy's
    setup: str | None  # the command that really ran, which --setup may have given
    isolation: str  # what really held: SANDBOX, RUNNER or NO_ISOLATION

    def to_json(self) -> Json:
        return {
            "baseCommit": self.base_commit,
            "baseTree": self.base_tree,
            "settings": self.settings._asdict(),
            "setup": self.setup,
            "isolation": self.isolation,
        }


class Statement(NamedTuple):
    """What a witness saw when it ran the checks of one tree."""

    tree: str
    commit: str
    finished: str
    passed: bool
    results: list[Result]
    conditions: Conditions | None = None  # format 1 has none
    plans: Mapping[ContractRef, PlanRead] = {}  # formats 1 and 2 have none
    put_back: Sequence[PutBack] = ()  # nor these
    left: Sequence[str] = ()  # the paths that would have been put back, had a person not signed or allowed their change
    version: int = VERSION  # only the latest accounts for anything new

    def to_bytes(self) -> bytes:
        about: Json = {"version": self.version, "commit": self.commit, "finishedAt": self.finished}
        about |= self.conditions.to_json() if self.conditions else {"version": 1}
        by_contract: dict[ContractRef, list[Json]] = {contract: [] for contract in self.plans}
        for result in self.results:
            by_contract.setdefault(result.contract, []).append(result.to_json())
        about |= {
            "policyResults": by_contract.pop(POLICY, []),
            "putBack": [files.to_json() for files in self.put_back],
            "left": self.left,
        }
        contracts = [
            {
                "name": contract.plan,
                "digest": {"sha256": contract.contract_id},
                "annotations": {
                    "root": contract.root,
                    **self.plans.get(contract, PlanRead(None, ()))._asdict(),
                    "results": results,
                },
            }
            for contract, results in by_contract.items()
        ]
        predicate = {
            "result": "PASSED" if self.passed else "FAILED",
            "configuration": contracts,
            "passedTests": [result.name for result in self.results if result.outcome in (PASSED, SIGNED_OFF)],
            "failedTests": [result.name for result in self.results if not result.is_good],
        }
        kinds = {name: schemas.load("witness")["properties"][name]["const"] for name in ("_type", "predicateType")}
        subject = {"name": "tree", "digest": {"gitTree": self.tree}, "annotations": about}
        return documents.pretty(kinds | {"subject": [subject], "predicate": predicate})


def parse_statement(data: bytes) -> Statement:
    """Reads an unsigned statement. Raises ValueError."""
    document = documents.parse(data)
    if problem := schemas.problem("witness", document):
        raise ValueError(problem)
    (subject,) = document["subject"]
    predicate = document["predicate"]
    about, tree = subject["annotations"], subject["digest"]["gitTree"]
    results: list[Result] = []
    plans, latest = {}, about if about["version"] > 2 else {}
    for entry in predicate["configuration"]:
        own = entry["annotations"]
        contract = ContractRef(entry["name"], own["root"], entry["digest"]["sha256"])
        results += [_result(contract, given) for given in own["results"]]
        if latest:
            plans[contract] = PlanRead(own["checkpoint"], tuple(own["approvals"]))
    results += [_result(POLICY, given) for given in latest.get("policyResults", ())]
    passed = predicate["result"] == "PASSED" and all(result.is_good for result in results)
    statement = Statement(tree, about["commit"], about["finishedAt"], passed, results, _conditions(about), plans)
    put_back, left = list(map(_put_back, latest.get("putBack", ()))), latest.get("left", ())
    return statement._replace(put_back=put_back, left=left, version=int(about["version"]))


def _put_back(given: Json) -> PutBack:
    checks = tuple((check["root"], check["check"]) for check in given["checks"])
    return PutBack(tuple(given["paths"]), checks, given["beforeTasks"])


def _result(contract: ContractRef, given: Json) -> Result:
    return Result(
        contract,
        given["task"],
        given["criterion"],
        given["check"],
        given["outcome"],
        given.get("exitCode"),
        given.get("logSha256"),
        _run(given.get("earlierTests")),
        _run(given.get("base")),
        _run(given.get("beforeTasks")),
    )


def _run(given: Json | None) -> Run | None:
    return Run(given["outcome"], given["exitCode"], given["logSha256"]) if given else None


def _conditions(about: Json) -> Conditions | None:
    if about["version"] == 1:
        return None
    settings = witness_settings(about["settings"])
    return Conditions(about["baseCommit"], about["baseTree"], settings, about["setup"], about["isolation"])


class Envelope(NamedTuple):
    """A statement with its signature, in DSSE."""

    payload: bytes
    statement: Statement  # what the payload says
    signature: str = ""

    @property
    def namespace(self) -> str:
        return NAMESPACE

    @property
    def signed_at(self) -> str:
        """As ssh-keygen takes a time."""
        return re.sub("[-:T]", "", self.statement.finished)

    def message(self) -> bytes:
        """DSSE's pre-authentication encoding."""
        return b"DSSEv1 %d %s %d %s" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(self.payload), self.payload)

    def to_bytes(self, key_id: str) -> bytes:
        """`sig` holds the whole armored SSH signature, so that ssh-keygen can verify it."""
        signed = {"keyid": key_id, "sig": base64.b64encode(self.signature.encode()).decode()}
        payload = base64.b64encode(self.payload).decode()
        return documents.pretty({"payloadType": PAYLOAD_TYPE, "payload": payload, "signatures": [signed]})


def parse_envelope(data: bytes) -> Envelope:
    """Reads a signed statement, and does not verify it. Raises ValueError."""
    match documents.parse(data):
        case {"payloadType": str(kind), "payload": str(encoded), "signatures": [{"sig": str(signature)}]} if (
            kind == PAYLOAD_TYPE
        ):
            payload = _decoded(encoded)
            return Envelope(payload, parse_statement(payload), _decoded(signature).decode())
    raise ValueError("it is not a DSSE envelope with an in-toto payload and one signature")


def _decoded(text: str) -> bytes:
    """DSSE allows both alphabets of base64."""
    return base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)
