"""Publishing a large result, most of which is the search for secrets."""

import json
import random
import shlex
from pathlib import Path

from workloads import BIN, Command, Plan, Workload, commit, git, python

TESTS = Path(__file__).parent.parent / "tests/support"
LONG_WAY = (
    "import sys; sys.path.insert(0, sys.argv[1]); from long_scan import long_scan; file = open(sys.argv[2], 'rb')\n"
    "assert not list(long_scan(iter(lambda: file.read(1 << 16), b''), set()))"
)


def log_lines(size):
    """No two alike, with the URLs, digests and words that come near a credential. One in fifty says `password`."""
    rng = random.Random(1)
    while size > 0:
        number, digest = rng.randrange(10**9), rng.randbytes(20).hex()
        forms = (
            f"2026-03-02T09:00:00Z INFO GET https://shop.example.com/api/cards/{number}?page=2 200 in 12 ms",
            f"tests/test_cards.py::test_balance_is_kept[{number}] PASSED",
            json.dumps({"level": "debug", "cache_key": digest, "tokens": number, "msg": "the task passed its gate"}),
            f'  File "src/api/cards.py", line {number}, in redeem: commit {digest} by lead@example.com',
        )
        line = rng.choice(forms) if rng.randrange(50) else f"WARNING user {number} gave a wrong password"
        size -= len(line) + 1
        yield line


def publish(root, scale, one_line=False):
    shop, server, lines = root / "shop", root / "server.git", list(log_lines(int(10 * scale * 2**20)))
    git(root, "init", "-q", shop)
    git(root, "init", "-q", "--bare", server)
    (shop / ".gitignore").write_text(".dwp/\n")
    plan = Plan(shop)
    plan.start("T-api")
    plan.launch("d1")
    plan.end("d1", result=("\\n" if one_line else "\n").join(lines).encode())
    commit(shop)
    # Only what the server lacks is searched, so it forgets the checkpoint before each run.
    forget = shlex.join(["git", "-C", str(server), "update-ref", "-d", plan.ref])
    send = shlex.join([str(BIN / "delegation-audit"), "publish", str(server)])
    command = Command(["sh", "-c", f"{forget} && {send}"], shop, says=f"published {plan.ref}")
    title = f"`publish` of a {10 * scale:g} MiB result, in {'one line' if one_line else f'{len(lines):,} lines'}"
    return Workload(title, command, "every detector on every line", python(LONG_WAY, TESTS, plan.result("d1")), 0.1)


def publish_one_line(root, scale):
    return publish(root, scale, one_line=True)


ALL = {make.__name__: make for make in (publish, publish_one_line)}
