"""Each reader of untrusted bytes, as a function of those bytes, for the fuzzer and for what it has found."""

import json
import random
from contextlib import suppress

from delegation_audit.actions.check.disk import check_paths
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.policy_file import parse_policy
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.report import machine, page, text
from delegation_audit.store.pushes import PUSH, RECEIVE, parse_updates
from plans import Plan, canonical, stamped

FILES = {
    "journal": "journal.ndjson",
    "contract": "contract.json",
    "snapshot": "state.json",
    "seal": "journal.seal",
    "request": "analysis_results/delegations/d1/request.json",
}
NAMES = [*FILES, "policy", "hook-input"]
POLICY = b"""plans = ["**/.dwp/plans/*"]\nshared_paths = ["*.lock"]\n[rules]\nfan-out = "off"\n[addons.a]
transport = "headless"\nprovides = ["subagents"]\n[[waivers]]\nfingerprint = "0123456789abcdef"\nreason = "x"\n"""
ODD = [
    *(
        None,
        True,
        0,
        -1,
        3.0,
        1e308,
        float("nan"),
        float("inf"),
        2**70,
        [],
        {},
        [[]],
        "",
        " ",
        ".",
        "..",
        "/",
        "//",
        "~",
    ),
    *(
        "\0",
        "\ud800",
        "\n",
        "*",
        "[",
        "[z-a]",
        "a/" * 3000,
        "x" * 300,
        "T-api",
        "T-web",
        "d1",
        "d2",
        "observed",
        "launched",
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "0000-01-01T00:00:00Z", "gates", "journal.ndjson"),
]


def prepare(name, scratch):
    """A valid input, and the function to give inputs to."""
    plan = Plan(scratch / "shop").worked()
    plan.start("T-web", "T-docs")
    plan.launch("d2", "T-web", via="herdr", transport="interactive", target="far:p1")
    plan.start("T-api")
    plan.launch("d3")
    plan.control()
    plan.sign_off()
    plan.amend()
    plan.snapshot()
    offers = [{"name": "agentkit", "provides": ["a"], "max_goal_bytes": 9}]
    plan.put(FILES["request"], json.dumps({"goal": "Go", "needs": ["a"], "offers": offers}))
    seal = {"version": 1, "plan": plan.name, "seq": 3, "events": 3, "sha256": "0" * 64, "signed_at": "20260302090000Z"}
    plan.put(FILES["seal"], json.dumps(seal | {"signature": "x"}))

    def read(data):
        with suppress(CannotCheck):
            if name == "hook-input":
                for form in (RECEIVE, PUSH):
                    with suppress(CannotCheck):
                        parse_updates(data, form)
                return
            policy = (
                parse_policy(data, "fuzz", RULES) if name == "policy" else Policy(signers=("a b",) * (name == "seal"))
            )
            if name in FILES:
                plan.put(FILES[name], data)
            checked = check_paths([str(plan.dir if name in FILES else plan.root)], policy)
            outcome = checked.outcome
            machine.as_json(outcome, True), list(machine.as_github(outcome))
            (page.render(checked, 0) + "".join(text.render(outcome, lambda style, words: words))).encode()

    seeds = {"policy": POLICY, "hook-input": b"%s %s refs/heads/a\nHEAD %s refs/heads/a %s\n" % ((b"a" * 40,) * 4)}
    return seeds.get(name) or (plan.dir / FILES[name]).read_bytes(), read


def mutate(data, seed, mutate_bytes, size):
    """Mostly puts an odd value in a JSON document, since changed bytes seldom get past a schema."""
    chance = random.Random(seed)
    with suppress(ValueError, TypeError, IndexError, AttributeError, RecursionError):
        if chance.random() < 0.7:
            lines = data.splitlines() if data.startswith(b'{"actor"') else [data]
            at = chance.randrange(len(lines))
            document = parent = json.loads(lines[at])
            key = chance.choice(list(parent))
            while isinstance(parent[key], dict | list) and parent[key] and chance.random() < 0.85:
                parent = parent[key]
                key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            parent[key] = chance.choice(ODD)
            lines[at] = canonical(stamped(document) if "spec_version" in document else document).encode()
            return b"\n".join(lines)[:size]
    return mutate_bytes(data, size)
