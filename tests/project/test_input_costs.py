"""Inputs that are made to be costly, under a cap on memory and on processor time.

Each is large enough that work which grows faster than its size would pass the cap many times over.
"""

import json
import resource
import subprocess

import pytest

from harness import BIN, script
from plans import HELPER, Plan, canonical, write

pytestmark = pytest.mark.slow

MIB = 1 << 20
SECONDS, MEMORY = 20, 400 * MIB
POLICY = ".delegation-audit.toml"
BRACES = "{a,b}" * 8


def capped(*arguments, cwd=None, program=BIN / "delegation-audit"):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    done = subprocess.run([program, *arguments], preexec_fn=cap, capture_output=True, text=True, cwd=cwd)
    assert done.returncode >= 0, "it ran out of time"
    assert not any(word in done.stderr for word in ("out of memory", "internal error", "Traceback")), done.stderr
    return done


def rules(plan):
    done = capped("check", plan.root, "--format", "json")
    assert done.returncode in (0, 1), done.stderr
    return {found["rule"] for found in json.loads(done.stdout)["findings"]}


def listed(key, entries):
    return f"{key} = {json.dumps(list(entries))}\n"


POLICIES = {
    "a long dotted key": (lambda: "a." * 200_000 + "a = 1", "nests deeper"),
    "a long dotted table": (lambda: "[" + '"a" . ' * 100_000 + "a]", "nests deeper"),
    "a long dotted key, inline": (lambda: "a = {" + "a." * 200_000 + "a = 1}", "nests deeper"),
    "dots in strings and comments": (lambda: f"# {'a.' * 99}\nshared_paths = ['{'a.' * 99}', '''{'a.' * 99}''']", None),
    "quotes that never close": (lambda: "# " + "." * 99 + "\na = " + '"\\' * MIB, "not valid"),
    "deep arrays": (lambda: "a = " + "[" * MIB, "nests deeper"),
    "a long number": (lambda: "version = 0x" + "f" * MIB, "not valid"),
    "past its size": (lambda: "#" * 17 * MIB, "larger than 16 MiB"),
    "a long signer": (lambda: listed("seals.allowed_signers", ["#" + "a" * MIB]), "not valid"),
    "a signer of many words": (lambda: listed("approvals.allowed_signers", ['a "' * MIB + " " + "A" * 68]), None),
    "many signers": (lambda: listed("approvals.allowed_signers", (f"a{n} {'A' * 68}" for n in range(20_000))), None),
    "a long glob": (lambda: listed("plans", ["[" * MIB]), "longer than 4,096"),
    "many wildcards": (lambda: listed("plans", ["[" * 4000]), "more than 256 wildcards"),
    "many globs": (lambda: listed("plans", (f"**/*{n}" for n in range(100_000))), "more than 1,000 globs"),
    "many braces": (lambda: listed("shared_paths", (f"{n}{BRACES}" for n in range(50_000))), "braces"),
    "many paths": (lambda: listed("shared_paths", (f"lib/{n}" for n in range(50_000))), None),
}


@pytest.mark.parametrize("case", POLICIES)
def test_a_policy(plan, case):
    text, refusal = POLICIES[case]
    plan.start("T-api", "T-web")
    plan.launch("d1")
    plan.launch("d2", "T-web")
    write(plan.root / POLICY, text())
    done = capped("check", plan.root)
    assert done.returncode == 2 and refusal in done.stderr if refusal else done.returncode in (0, 1), done.stderr


def test_waive_in_a_policy_of_many_waivers(tmp_path):
    file = write(
        tmp_path / POLICY, "".join(f'[[waivers]]\nfingerprint = "{n:016x}"\nreason = "Seen"\n' for n in range(8000))
    )
    assert capped("waive", "f" * 16, "--reason", "Seen", "--policy", file).returncode == 0
    assert file.read_text().count("[[waivers]]") == 8001


def numbered(form, count):
    return [form.format(number) for number in range(count)]


SURFACES = {
    "a long entry": (lambda: {"api": ["a/" * MIB], "web": ["*/b"]}, {"limit-exceeded"}),
    "wide braces": (lambda: {"api": ["{a,b}" * 7 + "{" + "," * 4000 + "}"] * 100, "web": ["b"]}, {"surface-unusable"}),
    "many braces": (lambda: {"api": numbered("{}" + "{{a,b}}" * 8, 50_000), "web": ["b"]}, {"limit-exceeded"}),
    "many globs": (lambda: {"api": numbered("*a{}", 20_000), "web": numbered("*b{}", 20_000)}, {"limit-exceeded"}),
    "globs against paths": (
        lambda: {"api": numbered("*.a{}", 900), "web": numbered("b{}.c", 50_000)},
        {"limit-exceeded"},
    ),
    "some globs": (lambda: {"api": numbered("*.a{}", 200), "web": numbered("*.b{}", 200)}, set()),
    "many paths": (lambda: {"api": numbered("a/{}", 50_000), "web": numbered("b/{}", 50_000)}, set()),
    "one path many times": (lambda: {"api": ["a.c"] * 50_000, "web": ["*.h"] * 900}, set()),
}


@pytest.mark.parametrize("case", SURFACES)
def test_surfaces(tmp_path, case):
    surfaces, expected = SURFACES[case]
    plan = Plan(tmp_path / "shop", surfaces=surfaces())
    plan.start("T-api", "T-web")
    plan.launch("d1")
    plan.launch("d2", "T-web")
    assert rules(plan) == expected


@pytest.mark.parametrize(("surface", "expected"), [("src/{}/", set()), ("src/", {"limit-exceeded"})])
def test_many_tasks_with_a_delegate_each(tmp_path, surface, expected):
    parts = numbered("p{}", 5000)
    plan = Plan(tmp_path / "shop", surfaces={part: [surface.format(part)] for part in parts})
    for part in parts:
        plan.start(f"T-{part}")
        plan.launch(part, f"T-{part}")
    assert rules(plan) == expected


def add_criteria(contract, count):
    for name in numbered("AC-c{}", count):
        contract["acceptance"]["criteria"].append(contract["acceptance"]["criteria"][2] | {"id": name})
        contract["tasks"][0]["gate_intent"].append({"criterion": name, "check": "make test"})


def imported(plan, task, criterion):
    own = {"command": "make test", "cwd": ".", "timeout_seconds": 1, "exit_code": 0, "trust": "asserted"}
    plan.event("gate_run", actor=HELPER, task=task, criterion=criterion, **own)


def repeat(plan, event, count, **fields):
    """The event again and again, each time with the next seq. A field may be a function of the number."""
    lines = (
        canonical(event | {"seq": event["seq"] + number} | {key: make(number) for key, make in fields.items()})
        for number in range(1, count + 1)
    )
    plan.append("\n".join(lines) + "\n")


def too_many_criteria(plan):
    plan.amend(lambda contract: add_criteria(contract, 1001))


def many_prerequisites(plan):
    names = numbered("T-n{}", 10_000)

    def change(contract):
        contract["tasks"] += [
            contract["tasks"][0] | {"id": name, "gate_intent": [], "touched_surface": []} for name in names
        ]
        contract["tasks"][1]["prerequisites"] = names

    plan.amend(change)
    plan.start(*names)
    repeat(plan, plan.event("task_start", task="T-web"), 3000)


def a_long_check(plan):
    plan.amend(lambda contract: contract["tasks"][0]["gate_intent"][0].update(check="make " * 500_000))
    plan.start("T-api")
    for _ in range(3000):
        plan.gate()


def many_command_classes(plan):
    plan.amend(lambda contract: contract["scope"].update(allowed_command_classes=numbered("c{}", 100_000)))


def a_long_statement(plan):
    plan.amend(lambda contract: contract["acceptance"]["criteria"][0].update(statement="a " * 2 * MIB))
    plan.start("T-api")
    for name in numbered("d{}", 500):
        plan.launch(name, prompt="Do it.")
        plan.end(name, "cancelled")


def many_revisions(plan):
    for _ in range(1000):
        plan.amend(approve=False)
    plan.start("T-api")
    repeat(plan, plan.launch("d0"), 10_000, delegation_id="d{}".format, worktree="../d{}".format)


def many_blockers(plan):
    for task in numbered("T-n{}", 15_000):
        plan.event("blocker", task=task, action="raised", reason="No key.", needs="A key.", **{"class": "C3"})
        plan.event("blocker", task=task, action="resolved")


def one_log_many_times(plan):
    plan.start("T-api")
    plan.append((canonical(plan.gate()) + "\n") * 30_000)


def a_snapshot_that_repeats_a_task(plan):
    plan.amend(lambda contract: add_criteria(contract, 900))
    plan.start("T-api")
    plan.gate()
    for name in numbered("AC-c{}", 900):
        imported(plan, "T-api", name)
    plan.snapshot("T-api")
    state = json.loads((plan.dir / "state.json").read_text())
    plan.put("state.json", json.dumps(state | {"tasks": state["tasks"][:1] * 40_000}))


def a_request_of_many_needs_and_offers(plan):
    needs = numbered("n{}", 30_000)
    offers = [{"name": name, "provides": []} for name in needs] + [{"name": "agentkit", "provides": needs}]
    plan.worked().put(
        "analysis_results/delegations/d1/request.json", json.dumps({"goal": "Go.", "needs": needs, "offers": offers})
    )


def a_receipt_of_many_keys(plan):
    plan.worked().put(
        "analysis_results/delegations/d1/receipt.json", json.dumps(dict.fromkeys(numbered("k{}", 200_000)))
    )


def a_manifest_of_many_keys(plan):
    manifest = json.loads((plan.dir / "manifest.json").read_text())
    plan.put("manifest.json", json.dumps(manifest | dict.fromkeys(numbered("k{}", 200_000))))


def prerequisites_that_are_objects(plan):
    plan.amend(lambda contract: contract["tasks"][0].update(prerequisites=[{"a": n} for n in range(100_000)]))


def a_long_seal(plan):
    write(plan.root / POLICY, 'seals.allowed_signers = ["# nobody"]')
    plan.put("journal.seal", json.dumps({"version": 1, "signature": "\n" * 4 * MIB, "seq": [[]] * 200_000}))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (too_many_criteria, {"limit-exceeded"}),
        (many_prerequisites, set()),
        (a_long_check, set()),
        (many_command_classes, {"limit-exceeded"}),
        (a_long_statement, {"brief-incomplete"}),
        (many_revisions, {"unapproved-contract"}),
        (many_blockers, {"blocker-invalid"}),
        (one_log_many_times, {"broken-sequence"}),
        (a_snapshot_that_repeats_a_task, set()),
        (a_request_of_many_needs_and_offers, set()),
        (a_receipt_of_many_keys, {"receipt-invalid"}),
        (a_manifest_of_many_keys, {"contract-invalid"}),
        (prerequisites_that_are_objects, {"contract-invalid"}),
        (a_long_seal, {"seal-invalid"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_records(tmp_path, build, expected):
    plan = Plan(tmp_path / "shop", generation=8)
    build(plan)
    assert rules(plan) == expected


@pytest.mark.parametrize(
    "piece", ["key", "password=", "secret'", "aws", "://a:", "eyJa.", "'==api_key", "xox", "//a/:_authToken="]
)
def test_a_prompt_that_is_all_clues(plan, piece):
    plan.start("T-api")
    plan.launch("d1", prompt=plan.brief("T-api", "../shop-d1") + piece * (MIB // 2 // len(piece)) + ";")
    assert rules(plan) <= {"secret-in-record"}


MESSAGES = {
    "one trailer many times": lambda: "Delegation: PLAN_001_gift_cards/d1\n" * 100_000,
    "blank lines": lambda: "Delegation" + "\n " * MIB + "a" + " " * MIB + "b",
    "a long key": lambda: "Delegation" + "a" * MIB + " " * MIB + "b",
}


@pytest.mark.parametrize("case", MESSAGES)
def test_a_commit_message(shop, tracked, tmp_path, case):
    message = write(tmp_path / "message", "Work\n\n" + MESSAGES[case]())
    assert capped("commit-msg", message, cwd=shop.path, program=BIN / "delegation-audit-hook").returncode == 0
    shop("-c", "core.hooksPath=/dev/null", "commit", "-q", "--allow-empty", "--cleanup=verbatim", "-F", message)
    assert capped("check", "--range", "HEAD~..HEAD", cwd=shop.path).returncode == 0


def test_a_commit_with_many_different_trailers(shop, tracked, tmp_path):
    message = write(
        tmp_path / "message", "Work\n\n" + "".join(numbered("Delegation: PLAN_001_gift_cards/x{}\n", 30_000))
    )
    shop("-c", "core.hooksPath=/dev/null", "commit", "-q", "--allow-empty", "-F", message)
    assert "PLAN_001_gift_cards/x0" in capped("check", "--range", "HEAD~..HEAD", cwd=shop.path).stdout


def doubling(form):
    """YAML that stands for 2**40 values."""
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {form.format(f'*a{n}')}\n" for n in range(40))


FRAMEWORK, LEFTHOOK = ".pre-commit-config.yaml", "lefthook.yml"
FIXER = "repos: [{{hooks: [{{id: prettier, files: '{}'}}]}}]"
CONFIGS = {
    "aliases": (FRAMEWORK, lambda: doubling("[{0}, {0}]") + "repos: [{hooks: [{id: *a40}]}]", "aliases"),
    "merges": (FRAMEWORK, lambda: doubling("{{<<: [{0}, {0}]}}") + "repos: []", "aliases"),
    "some aliases": (FRAMEWORK, lambda: "a: &a {id: x}\nrepos: [{hooks: [*a, {<<: *a}]}]", None),
    "an alias in itself": (FRAMEWORK, lambda: "repos: &a [*a]", "aliases"),
    "deep lists": (FRAMEWORK, lambda: "[" * 500_000, "nests deeper"),
    "a long number": (FRAMEWORK, lambda: "repos: []\na: 1" + ":59" * 300_000, None),
    "past its size": (FRAMEWORK, lambda: "#" * 2 * MIB, "larger than 1 MiB"),
    "a slow pattern": (FRAMEWORK, lambda: FIXER.format("(.*)*(.*)*!"), "takes too long"),
    "a deep pattern": (FRAMEWORK, lambda: FIXER.format("(" * 50_000), None),
    "prek's dotted key": ("prek.toml", lambda: "a." * 200_000 + "a = 1", "nests deeper"),
    "prek's many hooks": ("prek.toml", lambda: "[[repos]]\n" + '[[repos.hooks]]\nid = "a"\n' * 8000, None),
    "lefthook's aliases": (LEFTHOOK, lambda: doubling("[{0}, {0}]") + "extends: [*a40]", "aliases"),
    "lefthook's dotted key": ("lefthook.toml", lambda: "a." * 200_000 + "a = 1", "nests deeper"),
    "lefthook's open comments": ("lefthook.jsonc", lambda: "{} " + "/* " * 300_000, None),
    "lefthook's open string": ("lefthook.json", lambda: '"' + '\\"' * 300_000, "cannot be read"),
}


@pytest.mark.parametrize("case", CONFIGS)
def test_a_hook_managers_configuration(shop, tracked, case):
    name, text, refusal = CONFIGS[case]
    shop.write(name, text())
    done = capped("doctor", cwd=shop.path)
    assert done.returncode == 2 and refusal in done.stderr if refusal else done.returncode in (0, 1), done.stderr


def test_a_long_chain_of_lefthook_files(shop):
    shop.write(LEFTHOOK, "extends: [part0.yml]")
    for number in range(2000):
        shop.write(f"part{number}.yml", f"extends: [part{number + 1}.yml]")
    assert "they may not last" in capped("doctor", cwd=shop.path).stdout


def test_a_hook_script_of_one_long_word(shop):
    hook = shop.path / ".git/hooks/pre-commit"
    script(hook, "# Installed by delegation-audit.\nhook=pre-commit\nx -m delegation_audit.hooks " + "a" * 500_000)
    assert "pre-commit: active" in capped("doctor", cwd=shop.path).stdout
