"""Builds a legal plan as DWP's writer would. It shares no code with the product. Each test then breaks one thing."""

import hashlib
import json
from pathlib import Path

URL = "https://deepworkplan.com/schema/{}/v{}.json"
SURFACES = {"api": ["src/api/"], "web": ["src/web/*.js", "src/web/index.html"], "docs": ["docs/"], "jobs": ["src/jobs"]}
AGENT = {"kind": "agent", "identity": "caller"}
HUMAN = {"kind": "human", "identity": "maintainer"}
HELPER = {"kind": "helper", "identity": "dwp-ledger/7.0"}
ABSENT = object()


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def sha256(data):
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def stamped(contract):
    body = {key: value for key, value in contract.items() if key != "contract_id"}
    return body | {"contract_id": sha256(canonical(body))}


def new_contract(name, generation=7, surfaces=SURFACES, grant=True, title="Gift cards"):
    def task(part):
        intent = [{"criterion": f"AC-{part}", "check": "make test"}]
        safe = {"parallel_safe": True} if generation > 6 and part != "docs" else {}
        own = {"id": f"T-{part}", "title": f"Gift cards in {part}", "touched_surface": list(surfaces[part])}
        return own | {"prerequisites": [], "gate_intent": intent} | safe

    def criterion(part):
        accepted = ["observed", "asserted", "imported"] if part == "docs" else ["observed"]
        texts = {"statement": f"A gift card works in {part}.", "observable_check": "make test"}
        return {"id": f"AC-{part}", "accepted_evidence": accepted} | texts

    when = "2026-03-02T08:00:00Z"
    return {
        "schema": URL.format("plan-contract", generation),
        "spec_version": f"{generation}.0.0",
        "plan": name,
        "title": title,
        "revision": 1,
        "created_at": when,
        "outcome": {"statement": "The shop takes gift cards.", "success_definition": "Tests pass.", "out_of_scope": []},
        "acceptance": {"criteria": [criterion(part) for part in surfaces]},
        "invariants": [],
        "scope": {"allowed_paths": ["src/"], "allowed_command_classes": ["make"], "forbidden_operations": ["deploy"]},
        "authorization": {
            "mechanism": "plan_authorship",
            "authority": "maintainer",
            "timestamp": when,
            "boundaries": "The shop's code.",
            "consent_checkpoints": [],
        },
        "permissions": {"granted": ["gate_command_exec"] + ["agent_delegation"] * grant, "not_granted": []},
        "dependencies": [],
        "resource_envelope": {"limits": [{"id": "hours", "limit": 8, "unit": "h", "enforcement": "advisory"}]},
        "tasks": [task(part) for part in surfaces],
    }


class Plan:
    def __init__(self, root, name="PLAN_001_gift_cards", generation=7, approve=True, dwp=".dwp", **contract):
        self.root, self.name, self.generation = Path(root), name, generation
        self.dir = self.root / dwp / "plans" / name
        self.journal = self.dir / "journal.ndjson"
        self.contract = stamped(new_contract(name, generation, **contract))
        self.first_id = self.contract["contract_id"]
        self.ts = "2026-03-02T09:00:00Z"
        self.launches = {}
        self._known = None
        self.put("contract.json", json.dumps(self.contract, indent=2) + "\n")
        pointer = {"id": self.first_id, "path": "contract.json"}
        manifest = {"schema": URL.format("plan-manifest", min(generation, 7)), "plan": name, "contract": pointer}
        self.put("manifest.json", json.dumps(manifest, indent=2) + "\n")
        self.put("journal.ndjson", "")
        addons = {"agentkit": {"enabled": True}, "herdr": {"enabled": True}}
        write(self.root / dwp / "config.json", json.dumps({"addons": addons}) + "\n")
        if approve:
            self.approve()

    @property
    def ref(self):
        return f"refs/delegation-audit/plans/{self.name}/{self.first_id[:12]}"

    def put(self, path, data):
        return write(self.dir / path, data)

    def lines(self):
        return self.journal.read_text().splitlines()

    def set_lines(self, lines):
        self.put("journal.ndjson", "".join(line + "\n" for line in lines))
        self._known = None

    def events(self):
        files = [*sorted(self.dir.glob("journal-archive-*")), self.journal]
        return [json.loads(line) for file in files for line in file.read_text().splitlines() if line.startswith("{")]

    @property
    def seq(self):
        """Read again if anything else has written to the journal."""
        if self._known is None or self._known[0] != self.journal.stat().st_size:
            self._known = self.journal.stat().st_size, max((event["seq"] for event in self.events()), default=0)
        return self._known[1]

    def append(self, text):
        with self.journal.open("ab") as file:
            file.write(text.encode() if isinstance(text, str) else text)

    def event(self, kind_, /, spell=canonical, **fields):
        seq = self.seq + 1
        envelope = {"schema": URL.format("journal-event", self.generation), "type": kind_, "seq": seq, "ts": self.ts}
        event = envelope | {"plan": self.name, "contract_id": self.contract["contract_id"], "actor": AGENT} | fields
        event = {key: value for key, value in event.items() if value is not ABSENT}
        self.append(spell(event) + "\n")
        self._known = self.journal.stat().st_size, max(seq - 1, event["seq"])
        return event

    def edit(self, number, **fields):
        """Changes a line of the live journal, keeping it in the writer's bytes."""
        lines = self.lines()
        lines[number - 1] = canonical(json.loads(lines[number - 1]) | fields)
        self.set_lines(lines)

    def approve(self, **fields):
        own = {"actor": HUMAN, "authority": "maintainer", "mechanism": "plan_authorship", "plan_digest": "d" * 64}
        return self.event("approval", **own | fields)

    def start(self, *tasks, **fields):
        for task in tasks:
            self.event("task_start", **{"task": task, "fingerprint": {"revision": "none", "dirty": ""}} | fields)

    def observe(self, statement="The cache is cold.", **fields):
        return self.event("observation", **{"statement": statement, "trust": "asserted"} | fields)

    def brief(self, task, worktree):
        part = task.removeprefix("T-")
        return f"Gift cards in {part}.\nA gift card works in {part}.\nStay in {worktree}.\n"

    def launch(self, name, task="T-api", prompt=None, **fields):
        """`prompt` is text to keep, or True for a complete brief."""
        own = {"task": task, "delegation_id": name, "transport": "headless", "via": "agentkit"}
        own = own | {"worktree": f"../shop-{name}"} | fields
        text = self.brief(task, own["worktree"]) if prompt is True else prompt
        if text:
            self.put(f"analysis_results/delegations/{name}/prompt.md", text)
        if own["worktree"] is None:
            own.setdefault("note", "read-only tree " + "0" * 32)
        own = {"state": "launched", "prompt_digest": "sha256:" + sha256(text or name)} | own
        self.launches[name] = self.event("delegation", **own)
        return self.launches[name]

    def end(self, name, state="completed", result=b'{"cards": 3}\n', **fields):
        copied = "task", "delegation_id", "transport", "via", "kind", "profile", "target", "worktree"
        own = {key: value for key, value in self.launches[name].items() if key in copied} | {"state": state}
        if result is not None and state != "cancelled":
            path = f"analysis_results/delegations/{name}/result.json"
            if "result_path" not in fields:
                self.put(path, result)
            own |= {"result_path": path, "result_digest": "sha256:" + sha256(result)}
        return self.event("delegation", **own | fields)

    def result(self, name):
        return self.dir / f"analysis_results/delegations/{name}/result.json"

    def log(self, task, slug, code):
        path = f"gates/{task}/{self.seq + 1:03d}-{slug}.log"
        self.put(path, f"$ make test\n\n--- stdout ---\n\n--- stderr ---\n\n--- exit {code} ---\n")
        return path

    def gate(self, task="T-api", code=0, **fields):
        own = {"actor": HELPER, "task": task, "criterion": task.replace("T-", "AC-"), "command": "make test"}
        own |= {"cwd": "/srv/shop", "timeout_seconds": 600, "exit_code": code, "trust": "observed"}
        return self.event("gate_run", **own | {"evidence_path": self.log(task, "make-test", code)} | fields)

    def sign_off(self, task="T-docs", **fields):
        self.put("review.txt", "Read it.\n")
        own = {"actor": HUMAN, "trust": "asserted", "command": "signoff (asserted, not executed)"}
        own |= {"evidence_path": "review.txt", "note": "evidence sha256:" + sha256("Read it.\n")[:16]}
        return self.gate(task, **own | fields)

    def control(self, old=1, new=0, **fields):
        def leg(side, code):
            return {"outcome": "FAIL" if code else "PASS", "log": self.log("T-api", f"control-AC-api-{side}", code)}

        own = {"actor": HELPER, "criterion": "AC-api", "check_artifacts": ["test_cards.py"], "trust": "observed"}
        own |= {"starting_fingerprint": {"revision": "abc", "dirty": ""}, "verdict": "discriminating"}
        own |= {"old_leg": leg("old", old) | {"available": True}, "new_leg": leg("new", new)}
        return self.event("control_pair", **own | {"evidence_path": own["old_leg"]["log"]} | fields)

    def amend(self, change=lambda contract: None, invalidated=(), approve=True, finish=True):
        number, old = self.contract["revision"] + 1, self.contract
        new = json.loads(json.dumps(old)) | {"revision": number, "parent_contract_id": old["contract_id"]}
        change(new)
        new = stamped(new)
        self.put("contracts/contract.r1.json", (self.dir / "contract.json").read_bytes())
        texts = "original_criterion", "observed_finding", "disposition", "revised_criterion", "reason", "authority"
        lists = {"affected_tasks": [], "evidence_invalidated": list(invalidated), "evidence_preserved": []}
        note = f"amendment to revision {number} contract {new['contract_id']}"
        self.event("amendment", actor=HUMAN, note=note, **dict.fromkeys(texts, "revised") | lists)
        if approve:
            self.approve(contract_id=new["contract_id"])
        self.put(
            f"contracts/contract.r{number}.json" if finish else f"contracts/.contract.r{number}.json.pending",
            json.dumps(new),
        )
        self.contract = new if finish else old

    def roll(self):
        self.put(f"journal-archive-000001-{self.seq:06d}.ndjson", self.journal.read_bytes())
        self.set_lines([])

    def snapshot(self, *completed):
        def task(name):
            criteria = [{"criterion": name.replace("T-", "AC-"), "satisfied": name in completed}]
            return {"id": name, "status": "completed" if name in completed else "pending", "criteria": criteria}

        state = {
            "schema": URL.format("plan-snapshot", 6),
            "plan": self.name,
            "contract_id": self.contract["contract_id"],
        }
        state["positions"] = {event["type"]: {"seq": event["seq"]} for event in self.events()}
        self.put("state.json", json.dumps(state | {"tasks": [task(one["id"]) for one in self.contract["tasks"]]}))

    def worked(self):
        """Five events: an approval, a start, one delegation with its prompt and result, and a passing gate."""
        self.start("T-api")
        self.launch("d1", prompt=True)
        self.end("d1")
        self.gate()
        return self

    def forge(self):
        """Ends d1 a second time."""
        return self.end("d1", "failed", result=None)
