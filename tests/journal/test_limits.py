"""Input past a limit, under a cap on memory and on processor time."""

import hashlib
import json
import os
import resource
import subprocess

import pytest

from harness import BIN
from plans import Plan, write

MIB = 1 << 20


def capped(*arguments, seconds=20, cwd=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (300 * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)

    command = [BIN / "delegation-audit", *arguments, "--format", "json"]
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, cwd=cwd)
    assert done.returncode in (0, 1), done.stderr
    return [found["rule"] for found in json.loads(done.stdout)["findings"]]


def nested(depth):
    return "[" * depth + "]" * depth


PAST = {
    "a long line": lambda plan: plan.observe("x" * 8 * MIB),
    "an endless line": lambda plan: os.truncate(plan.journal, 900 * MIB),
    "a gibibyte of events": lambda plan: os.truncate(plan.journal, 1025 * MIB),
    "a large contract": lambda plan: os.truncate(plan.dir / "contract.json", 2048 * MIB),
    "a large snapshot": lambda plan: os.truncate(plan.put("state.json", ""), 2048 * MIB),
    "a deep event": lambda plan: plan.append(nested(33) + "\n"),
    "a very deep event": lambda plan: plan.append(nested(500_000) + "\n"),
    "a very deep contract": lambda plan: plan.put("contract.json", nested(500_000)),
    "a deep snapshot": lambda plan: plan.put("state.json", nested(33)),
}


@pytest.mark.parametrize("case", PAST)
def test_past_a_limit(plan, case):
    PAST[case](plan)
    assert capped(plan.root) == ["limit-exceeded"]


def test_just_inside_the_limits(plan):
    plan.observe("x" * (8 * MIB - 400))
    plan.append(nested(32) + "\n")
    assert capped(plan.root) == ["event-schema"]


def test_a_flood_of_bad_lines_stops_the_replay(plan):
    plan.append("?\n" * 3_000_000)
    assert capped(plan.root) == ["corrupt-line", "limit-exceeded"]


def test_a_long_line_in_git_is_refused_too(shop, plan):
    os.truncate(plan.journal, 40 * MIB)
    shop("add", "-A")
    assert capped("--staged", cwd=shop.path) == ["limit-exceeded"]


@pytest.mark.slow
def test_a_result_of_two_gibibytes_is_hashed_in_constant_memory(plan):
    digest = hashlib.sha256()
    for _ in range(2048):
        digest.update(bytes(MIB))
    plan.start("T-api")
    plan.launch("d1")
    plan.end("d1", result=b"", result_digest="sha256:" + digest.hexdigest())
    os.truncate(plan.result("d1"), 2048 * MIB)
    assert capped(plan.root, seconds=120) == []


def test_no_pattern_takes_exponential_time(tmp_path):
    stars, deep = "*a" * 60 + "b", "**/a/" * 40 + "b"
    plan = Plan(tmp_path / "shop", surfaces={"api": [stars, deep], "web": ["a" * 200, "a/" * 100 + "c.py"]})
    plan.start("T-api", "T-web")
    plan.launch("d1")
    plan.launch("d2", "T-web")
    write(plan.root / ("a/" * 100) / ("a" * 200) / "file", "")
    places, shared = json.dumps([stars, deep, ".dwp/plans/*"]), json.dumps([stars + "c", deep + "c"])
    write(plan.root / ".delegation-audit.toml", f"plans = {places}\nshared_paths = {shared}\n")
    assert capped(plan.root) == ["surface-overlap"]


def test_a_prompt_made_to_slow_the_secret_detector_is_still_quick(plan):
    plan.start("T-api")
    plan.launch(
        "d1",
        prompt=plan.brief("T-api", "../shop-d1")
        + "".join(part * 30_000 for part in ("eyJ", "sk-", "//", "key=", "://a:")),
    )
    assert capped(plan.root) == []
