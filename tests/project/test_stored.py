"""What each format version looked like when it was released. These samples never change; a new version adds its own."""

import shutil

import pytest

from audits import days_later
from delegation_audit.store.policy import removed_keys
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.formats.land_request import parse_request
from harness import PROJECT, Git

STORED = PROJECT / "tests/stored"


def test_version_1_of_the_checkpoint_seal_policy_request_and_receipt(tmp_path):
    shop = Git.init(tmp_path / "shop", hooks=False)
    shop("fast-import", "--quiet", stdin=(STORED / "v1-checkpoint.fast-export").read_text())
    shutil.copy(STORED / "v1-policy.toml", shop.path / ".delegation-audit.toml")
    assert shop.cli("--checkpoints", "--strict").out.endswith("5 events, 2 digests: no errors, 1 waived\n")
    shop.cli("restore", "PLAN_001_gift_cards")
    assert "refused  verified  yes" in shop.cli("status").out
    assert "checkpointed" not in shop.cli("checkpoint").out


@pytest.mark.git2_formats
def test_version_1_of_the_approval_and_the_witness_statement(tmp_path):
    shop, server = Git.init(tmp_path / "shop", hooks=False), Git.init(tmp_path / "shop.git", "--bare", hooks=False)
    shop("fast-import", "--quiet", stdin=(STORED / "v1-approved-and-witnessed.fast-export").read_text())
    shop("reset", "-q", "--hard")
    shop("remote", "add", "origin", server.path)
    shop.push("main")
    shop.cli("install", "--server", "--policy", ".delegation-audit.toml", server.path)
    shop.push("refs/delegation-audit/plans/*")
    shop.cli("publish")
    assert "witnessed by ci@example.com" in shop.cli("witness", "show", "work").out
    assert "format 1" in shop.refused("change-unaccounted", "work:main")
    shop.cli("restore", "PLAN_001_gift_cards")
    shop("checkout", "-q", "work")
    said = shop.cli("status").out
    assert "revision 1, signed by lead@example.com at 2025-06-01T12:00:00Z" in said
    assert "the sign-off at seq 7, signed by lead@example.com" in said
    assert "T-api passed on tree 415e1bbf14ca, signed by ci@example.com at 2025-06-01T12:00:00Z" in said
    assert "T-docs signed off, and not run on tree 415e1bbf14ca" in said


@pytest.fixture
def submitted(tmp_path):
    """A clone and its protected server. `work` is submitted and witnessed, and `bot` has a signed change."""
    shop, server = Git.init(tmp_path / "shop", hooks=False), Git.init(tmp_path / "shop.git", "--bare", hooks=False)
    shop("fast-import", "--quiet", stdin=(STORED / "v2-submitted-and-signed.fast-export").read_text())
    shop("reset", "-q", "--hard")
    shop("remote", "add", "origin", server.path)
    shop.push("main")
    shop.cli("install", "--server", "--policy", ".delegation-audit.toml", server.path)
    shop.push("refs/delegation-audit/plans/*")
    return shop, server


@pytest.mark.git2_formats
def test_version_2_of_the_approval_and_the_statement_and_version_1_of_the_submission(submitted):
    """The gate takes only the latest format of a statement, and `verify` reads this one."""
    shop, server = submitted
    shop.push("refs/delegation-audit/witness/*")
    assert "is of format 2" in shop.refused("witness-missing", "work:main")
    server("fetch", "-q", shop.path, "work:main")
    server.cli("record")
    assert server.cli("verify", "--strict").out.endswith("1 update, 1 landing (1 verified): no errors\n")


@pytest.mark.git2_formats
def test_version_1_of_the_signed_change(submitted):
    """The gate takes only the latest format, and `verify` reads this one."""
    shop, server = submitted
    shop.push("refs/delegation-audit/changes/*")
    assert "is of format 1" in shop.refused("change-unaccounted", "bot:main")
    server("fetch", "-q", shop.path, "bot:main")
    server.cli("record")
    assert server.cli("verify").out.endswith("1 update, 1 landing (1 verified): no errors\n")


def test_version_1_of_the_servers_keys(submitted):
    """The sample has three listed keys and one approver's that was removed. A tip with no policy removes all four."""
    shop, server = submitted
    shop("rm", "-q", ".delegation-audit.toml")
    shop.commit()
    server("fetch", "-q", shop.path, "main")
    repo, tip = Repo(str(server.path)), shop.text("rev-parse", "HEAD")
    shutil.copy(STORED / "v1-server.keys", server.path / "delegation-audit.keys")
    removed = sorted(role for role, _ in removed_keys.at_tip(repo, tip).removed)
    assert removed == ["approver", "approver", "committer", "witness"]


@pytest.mark.parametrize("sample", ["v1-landing", "v3-statement", "v2-signed-change"])
@pytest.mark.git2_formats
def test_version_1_of_the_landing_with_each_later_statement_and_signed_change(tmp_path, sample):
    """Each sample has main and the chain, and no other ref: the landing keeps its own evidence."""
    server = Git.init(tmp_path / "shop.git", "--bare", hooks=False)
    server("fast-import", "--quiet", stdin=(STORED / f"{sample}.fast-export").read_text())
    for days in (0, 3650):
        said = server.cli("verify", "--strict", env=days_later(tmp_path, days)).out
        assert said.endswith("1 update, 1 landing (1 verified): no errors\n")


def test_version_2_of_the_request():
    request = parse_request((STORED / "v2-request.json").read_bytes())
    assert (request.ref, request.lands, request.declined.reason) == ("refs/heads/main", False, "Leave deploy alone")
