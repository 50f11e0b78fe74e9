"""Pushes, as a server's hook sees them. Each push that is timed is new to the server."""

import shutil
import subprocess
from itertools import count

from workloads import BIN, HOOK, PARSE, Command, Plan, Workload, commit, fill, git, python, ssh_key


def receive(root, old, new, says=""):
    """The server has the pushed objects up to `new`, but no ref to them."""
    git(root, "update-ref", "refs/heads/main", old)
    return Command([*HOOK, "pre-receive"], root / ".git", f"{old} {new} refs/heads/main\n", says)


def small_push(root, scale, sealed=False, target=0.8):
    git(root, "init", "-q")
    plan, rounds = fill(Plan(root), events := int(100_000 * scale), 0), count(1)
    if sealed:
        (root / ".git/delegation-audit.toml").write_text(
            f'[seals]\nallowed_signers = ["{ssh_key(root / ".git/key")}"]\n'
        )
        git(root, "config", "delegationAudit.signingKey", root / ".git/key")

    def commit_plan():
        if sealed:
            subprocess.run([BIN / "delegation-audit", "seal", plan.dir, "--yes"], check=True, capture_output=True)
        return commit(root)

    tips = [commit_plan()]
    git(root, "repack", "-adq")

    def push():
        """Git stores a small push loose."""
        git(root, "update-ref", "refs/heads/main", tips[-1])
        plan.start("T-web")
        plan.launch(name := f"last{(number := next(rounds))}", "T-web")
        plan.end(name)
        for _ in range(7):
            plan.observe()
        tips.append(commit_plan())
        return receive(root, *tips[-2:], f"{events + 10 * number} events, 1 digest: no errors")

    title = f"Push of 10 events onto {events:,}{', sealed' if sealed else ''}, after an earlier push"
    return Workload(title, push(), "parse", python(PARSE, plan.journal), target, push)


def sealed_push(root, scale):
    return small_push(root, scale, sealed=True, target=1)


def million_push(root, scale):
    return small_push(root, scale * 10, target=0.6)


def cold(root, workload, **changes):
    def emptied():
        shutil.rmtree(root / ".git/delegation-audit/cache", ignore_errors=True)
        return workload.command

    return workload._replace(renew=emptied, **changes)


def cold_push(root, scale):
    warm = small_push(root, scale)
    return cold(root, warm, title=warm.title.replace("after an earlier push", "with an empty cache"), target=None)


def unrelated_push(root, scale):
    git(root, "init", "-q")
    for number in range(plans := int(1000 * scale)):
        Plan(root, f"PLAN_{number:05d}_gift_cards").worked()
    old = commit(root)
    git(root, "repack", "-adq")
    (root / "main.py").write_text("print()\n")
    command, title = receive(root, old, commit(root)), f"Push that touches no plan, among {plans:,} plans"
    return cold(root, Workload(title, command, "python -c pass", python("pass"), 12))


def long_push(root, scale):
    git(root, "init", "-q")
    plan = Plan(root)
    plan.start("T-api")
    old, path = commit(root), plan.journal.relative_to(root)
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=root, stdin=subprocess.PIPE) as importer:
        importer.stdin.write(f"reset refs/heads/main\nfrom {old}\n".encode())
        for number in range(commits := int(1000 * scale)):
            if number % 10 < 2:
                plan.end(f"d{number - 1}", "cancelled") if number % 10 else plan.launch(f"d{number}")
            else:
                plan.observe(f"Step {number} is done.")
            data = plan.journal.read_bytes()
            head = f"commit refs/heads/main\ncommitter B <b@example.com> {number} +0000\ndata 0\n"
            importer.stdin.write(f"{head}M 100644 inline {path}\ndata {len(data)}\n".encode() + data + b"\n")
    new = git(root, "rev-parse", "main")
    git(root, "repack", "-adq")
    versions = "".join(f"{oid}:{path}\n" for oid in git(root, "rev-list", "--reverse", f"{old}..{new}").split())
    command, baseline = (
        receive(root, old, new, f"{commits + 2} events"),
        Command(["git", "cat-file", "--batch"], root, versions),
    )
    return cold(
        root, Workload(f"Push of {commits:,} commits that each append", command, "git cat-file --batch", baseline)
    )


ALL = {make.__name__: make for make in (small_push, sealed_push, million_push, cold_push, unrelated_push, long_push)}
