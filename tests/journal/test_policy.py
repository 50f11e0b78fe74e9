"""A policy is read as people mean it, or refused with the cause."""

import pytest

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import Waiver
from delegation_audit.journal.records.policy_file import parse_policy
from delegation_audit.journal.rules.catalog import RULES
from harness import cli, errors, run, ssh_key, warnings


def policy(text):
    return parse_policy(text.encode(), "test", RULES)


@pytest.mark.parametrize(
    ("text", "given", "usual"),
    [
        ("version = {}", '"1"', "1"),
        ("version = {}", "1.0", "1"),
        ('rules.fan-out = "{}"', "WARNING", "warning"),
        ('rules.fan-out = "{}"', "Off", "off"),
        ('addons.mine.transport = "{}"', "Headless", "headless"),
        ('addons.herdr.provides = ["{}"]', "SubAgents", "subagents"),
        ("addons.herdr.max_goal_bytes = {}", "8e3", "8000"),
        ('[[waivers]]\nfingerprint = "{}"\nreason = "Seen"', "3F2A9C1D5E7B8A60", "3f2a9c1d5e7b8a60"),
    ],
)
def test_another_spelling_gives_the_same_policy(text, given, usual):
    assert repr(policy(text.format(given))) == repr(policy(text.format(usual)))


def test_the_users_own_words_keep_their_case():
    read = policy('addons.herdr.provides = ["GPU"]\nwaivers = [{fingerprint = "3f2a9c1d5e7b8a60", reason = "Seen"}]')
    assert read.addons["herdr"].provides == ("GPU",) and list(read.waivers.values()) == [Waiver("Seen")]


def test_a_severity_in_capitals_applies(plan):
    plan.worked().forge()
    assert warnings(plan.root, 'version = "1"\nrules.already-terminal = "WARNING"') == ["already-terminal"]


@pytest.mark.parametrize("version", ["2", '"2"', "0", "1.5", "true", '"one"', "[1]"])
def test_another_version_says_to_upgrade_or_fix_it(version):
    with pytest.raises(CannotCheck, match="upgrade delegation-audit, or write `version = 1`"):
        policy(f"version = {version}\na_later_key = true")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('rules.fan-out = "WARN"', "rules.fan-out: .*'warning'"),
        ("rules.fan-out = false", "rules.fan-out: .*'off'"),
        ('rules.Fan_Out = "off"', "no rule 'Fan_Out'"),
        ('rules = "OFF"', "rules: "),
        ('enforce = "false"', "enforce: .*boolean"),
        ('addons = ["herdr"]', "addons: "),
        ("addons.herdr = true", "addons.herdr: "),
        ("addons.Herdr.max_open = 2", "addons: 'Herdr'"),
        ("addons.herdr.transport = 1", "addons.herdr.transport: .*headless"),
        ('waivers = ["3f2a9c1d5e7b8a60"]', "waivers.0: "),
        ('[waivers]\nfingerprint = "3f2a9c1d5e7b8a60"', "waivers: .*array"),
        ('waivers = [{fingerprint = 1234567890123456, reason = "x"}]', "waivers.0.fingerprint: .*string"),
    ],
)
def test_what_cannot_be_read_is_named(text, cause):
    with pytest.raises(CannotCheck, match=cause):
        policy(text)


def test_a_public_key_pasted_without_a_principal_is_a_signer(plan, tmp_path):
    listed, other = ssh_key(tmp_path / "key"), ssh_key(tmp_path / "other")
    run("git", "config", "--global", "delegationAudit.signingKey", tmp_path / "key")
    cli("seal", plan.worked().dir, "--yes")
    assert errors(plan.root, f'seals.allowed_signers = ["{listed} lead@laptop"]') == []
    assert errors(plan.root, f'seals.allowed_signers = ["ssh-lead {listed}"]') == []
    assert errors(plan.root, f'seals.allowed_signers = ["{other}", "# {listed}"]') == ["seal-invalid"]
