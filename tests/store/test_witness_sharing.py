"""Signing and publishing statements from several jobs at once, and getting past one that the server refuses."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.trust.formats.statement import Conditions, ContractRef, Result, Statement
from harness import Git, cli, script, ssh_key
from plans import write

pytestmark = pytest.mark.slow


@pytest.fixture
def sign(shop, server, tmp_path):
    """Signs a statement about HEAD that was finished at a given minute. The server lists the key `ci`."""
    ssh_key(tmp_path / "stranger")
    policy = write(tmp_path / "policy.toml", f'[witness]\nallowed_signers = ["ci {ssh_key(tmp_path / "ci")}"]\n')
    cli("install", "--server", "--policy", policy, server.path)

    def sign_in(clone, minute, key="ci"):
        tree, commit = clone.text("rev-parse", "HEAD^{tree}", "HEAD").split()
        result = Result(
            ContractRef("PLAN_001_gift_cards", "", "0" * 64), "T-api", "AC-api", "make", "passed", 0, "0" * 64
        )
        conditions = Conditions(None, None, WitnessSettings(), None, "sandbox")
        statement = Statement(tree, commit, f"2026-03-02T08:{minute:02d}:00Z", True, [result], conditions)
        file = write(tmp_path / f"statement-{minute}.json", statement.to_bytes())
        setting = {"GIT_CONFIG_KEY_0": "delegationAudit.witnessKey", "GIT_CONFIG_VALUE_0": tmp_path / key}
        clone.cli("witness", "sign", file, env=setting | {"GIT_CONFIG_COUNT": 1})

    return sign_in


def minutes_in(repo):
    shown = json.loads(repo.cli("witness", "show", "--format", "json").stdout)
    return [int(statement["at"][14:16]) for statement in shown["statements"]]


def test_show_is_in_time_order(shop, sign):
    for minute in (3, 1, 5, 2, 4):
        sign(shop, minute)
    assert minutes_in(shop) == [1, 2, 3, 4, 5]
    assert re.findall(r"run at .*:0(\d):00Z", shop.cli("witness", "show").out) == list("12345")


@pytest.mark.parametrize("clones", [1, 4])
def test_four_jobs_at_once_lose_no_statement(server, sign, tmp_path, clones):
    jobs = [server.clone(tmp_path / f"job{number}", hooks=False) for number in range(clones)]

    def job(number):
        sign(jobs[number % clones], number)
        jobs[number % clones].cli("publish")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, range(4)))
    assert minutes_in(server) == [0, 1, 2, 3]


def test_a_job_that_is_overtaken_while_it_pushes_tries_again(shop, server, sign, tmp_path):
    other = server.clone(tmp_path / "other", hooks=False)
    sign(other, 1)
    sign(shop, 2)
    overtake = f"mkdir {tmp_path}/once 2>/dev/null && (cd {other.path} && env -u GIT_DIR delegation-audit publish >&2)"
    shop("config", "remote.origin.receivepack", script(tmp_path / "receive", f'{overtake}; exec git receive-pack "$@"'))
    assert "published" in shop.cli("publish").stdout
    assert (tmp_path / "once").exists() and minutes_in(server) == [1, 2]
    assert "nothing was published" in shop.cli("publish").stdout


@pytest.mark.parametrize("with_a_good_one", [False, True])
def test_a_statement_by_an_unlisted_key_is_refused_once_and_holds_up_no_other(shop, server, sign, with_a_good_one):
    good = [1] if with_a_good_one else []
    for minute in good:
        sign(shop, minute)
    sign(shop, 2, key="stranger")
    said = shop.cli("publish", expect=1).out
    assert "witness-invalid" in said and "will not be sent again" in said and minutes_in(server) == good
    (kept,) = re.findall(r"refs/delegation-audit/refused/origin/\w+", said)
    assert shop.text("ls-tree", "--name-only", kept).endswith(".dsse.json")
    shop.cli("publish")
    sign(shop, 3)
    shop.cli("publish")
    assert minutes_in(server) == minutes_in(shop) == [*good, 3]


def test_after_any_other_refusal_the_statement_is_sent_again(shop, server, sign):
    sign(shop, 1)
    closed = script(server.path / "hooks/update", "echo closed for maintenance; exit 1")
    for _ in range(2):
        assert "closed for maintenance" in shop.cli("publish", expect=1).out
    closed.unlink()
    shop.cli("publish")
    assert minutes_in(server) == [1]


def test_what_one_remote_refuses_still_goes_to_another(shop, server, sign, tmp_path):
    other = Git.init(tmp_path / "other.git", "--bare", hooks=False)
    shop("remote", "add", "other", other.path)
    shop("push", "--no-verify", "other", "main")
    policy = write(tmp_path / "other.toml", f'[witness]\nallowed_signers = ["ci {ssh_key(tmp_path / "theirs")}"]\n')
    cli("install", "--server", "--policy", policy, other.path)
    sign(shop, 1)
    assert "witness-invalid" in shop.cli("publish", "other", expect=1).out
    shop.cli("publish", "origin")
    assert minutes_in(server) == minutes_in(shop) == [1]
    for remote in ("origin", "other"):
        assert "nothing was published" in shop.cli("publish", remote).out


def lose_the_ref(server):
    server("update-ref", "-d", f"refs/delegation-audit/witness/{server.text('rev-parse', 'main^{tree}')}")


def test_a_server_that_lost_a_ref_gets_back_what_was_fetched_too(shop, server, sign, tmp_path):
    sign(shop, 1)
    shop.cli("publish")
    sign(other := server.clone(tmp_path / "other", hooks=False), 2)
    other.cli("publish")
    shop.cli("fetch")
    lose_the_ref(server)
    shop.cli("publish")
    assert minutes_in(server) == minutes_in(shop) == [1, 2]


def test_a_rewritten_ref_holds_up_no_other_and_has_a_way_on(shop, server, sign, tmp_path):
    sign(shop, 1)
    shop.cli("publish")
    lose_the_ref(server)
    sign(other := server.clone(tmp_path / "other", hooks=False), 2)
    other.cli("publish")
    shop.commit("later", verify=False)
    sign(shop, 3)
    said = shop.cli("publish", expect=1).out
    assert "rewritten a record" in said and "fetch --accept-rewritten" in said
    assert server.text("rev-parse", f"refs/delegation-audit/witness/{shop.text('rev-parse', 'HEAD^{tree}')}")
    shop.cli("fetch", expect=2)
    shop.cli("fetch", "--accept-rewritten")
    shop.cli("publish")
    shop.cli("fetch")
    assert minutes_in(server) == [1, 2]
