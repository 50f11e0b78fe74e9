"""`people`: listing, adding and removing."""

import json
import tomllib

import pytest

from harness import Git, run, ssh_key
from pasting import paste, steps
from plans import Plan, write
from teams import MAIN, POLICY

COMMIT = "It counts once"
ARMORED = "-----BEGIN PGP PUBLIC KEY BLOCK-----\nAAAA\n-----END PGP PUBLIC KEY BLOCK-----"


@pytest.fixture
def keys(tmp_path):
    return {name: ssh_key(tmp_path / name) for name in ("lead", "ana", "other")}


@pytest.fixture
def repo(tmp_path, keys):
    repo = Git.init(tmp_path / "repo", hooks=False)
    repo.write(
        POLICY,
        f"""# Ours.
[approvals]  # who approves
allowed_signers = [
  # The lead.
  'lead@example.com {keys["lead"]}',  # since March
]

[protect]
refs = ["refs/heads/main"]
committers = ["lead@example.com {keys["lead"]}"]  # few
""",
    )
    return repo


def add(repo, key, *roles, name="ana@example.com", **options):
    flags = [f"--role={role}" for role in roles or ["approver"]]
    return repo.cli("people", "add", name, *flags, "--key", key, **options)


def roles(repo):
    listed = json.loads(repo.cli("people", "--format", "json").stdout)["people"]
    return {person["name"]: person["roles"] for person in listed}


def policy(repo):
    return (repo.path / POLICY).read_bytes()


def approvers(repo):
    return tomllib.loads(policy(repo).decode("utf-8-sig"))["approvals"]["allowed_signers"]


def test_the_list_gives_each_key_as_ssh_keygen_names_it(repo, tmp_path):
    fingerprint = run("ssh-keygen", "-l", "-f", tmp_path / "lead.pub").stdout.split()[1]
    assert repo.cli("people").stdout.splitlines() == [
        "lead@example.com",
        f"  committer  ssh-ed25519 {fingerprint}",
        f"  approver   ssh-ed25519 {fingerprint}",
    ]


def test_a_line_that_cannot_count_is_listed_as_such_and_as_text(repo, keys):
    lines = json.dumps([f"\x1b[2Jana {keys['ana'][:-4]}", "# a comment", f"bob {keys['other']}"])
    repo.write(
        POLICY, f'[approvals]\nallowed_signers = {lines}\n[protect]\nrefs = []\nrevoked_keys = ["{keys["other"]}"]'
    )
    said = repo.cli("people").stdout
    assert "cut short" in said and "is revoked" in said and "\x1b" not in said
    assert not any(roles(repo).values())


@pytest.mark.parametrize(("start", "line_end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_adding_and_removing_twice_leaves_the_file_as_it_was(repo, tmp_path, start, line_end):
    before = start + policy(repo).replace(b"\n", line_end)
    write(repo.path / POLICY, before)
    add(repo, tmp_path / "ana.pub", "approver", "committer")
    added = policy(repo)
    assert roles(repo)["ana@example.com"] == ["committer", "approver"]
    assert added.count(b"\n") == added.count(line_end) == before.count(b"\n") + 1
    assert "already" in add(repo, tmp_path / "ana.pub", "approver", "committer").out and policy(repo) == added
    repo.cli("people", "remove", "Ana@example.com")
    assert policy(repo) == before
    assert "lists no ana@" in repo.cli("people", "remove", "ana@example.com").out and policy(repo) == before


def test_removing_keeps_the_comments_on_other_lines(repo, keys):
    repo.write(
        POLICY,
        f"[approvals]\nallowed_signers = [\n  'a {keys['lead']}', # one\n  # two\n  'b {keys['ana']}',\n"
        f"  # three\n  'c {keys['other']}',\n  # four\n]\n",
    )
    for name in "bc":
        repo.cli("people", "remove", name)
    assert all(word in policy(repo) for word in (b"# one", b"# two", b"# three", b"# four"))


@pytest.mark.parametrize(
    "text", ["approvals.allowed_signers = []\nenforce = true", "approvals = {}", "[approvals]", "", "# only this"]
)
def test_any_layout_gains_the_key(repo, tmp_path, keys, text):
    repo.write(POLICY, text)
    add(repo, tmp_path / "ana.pub")
    assert approvers(repo) == [f"ana@example.com {keys['ana']}"]


@pytest.mark.parametrize("comma", ["", ","])
def test_a_list_may_end_in_a_comment(repo, tmp_path, keys, comma):
    lead = f"[approvals]\nallowed_signers = [\n  'lead {keys['lead']}'"
    repo.write(POLICY, f"{lead}{comma}\n  # more to come\n]\n")
    add(repo, tmp_path / "ana.pub")
    assert policy(repo).decode() == f'{lead},\n  # more to come\n  "ana@example.com {keys["ana"]}",\n]\n'


def test_each_key_option_is_listed(repo, tmp_path, keys):
    repo.cli("people", "add", "ana", "--role=approver", "--key", tmp_path / "ana.pub", "--key", tmp_path / "other.pub")
    assert approvers(repo)[1:] == [f"ana {keys[name]}" for name in ("ana", "other")]


@pytest.mark.parametrize("second", ["other", "other.pub"])
def test_a_key_that_follows_a_private_key_is_listed_too(repo, tmp_path, keys, second):
    add(repo, write(tmp_path / "both", (tmp_path / "ana").read_text() + (tmp_path / second).read_text()))
    assert approvers(repo)[1:] == [f"ana@example.com {keys[name]}" for name in ("ana", "other")]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_of_several_keys(repo, tmp_path, keys, encoding, line_end):
    text = line_end.join(["# Ana's", f"{keys['ana']} laptop", "", keys["other"], keys["ana"]])
    add(repo, write(tmp_path / "ana.keys", text.encode(encoding)))
    assert approvers(repo)[1:] == [f"ana@example.com {keys[name]}" for name in ("ana", "other")]


def test_only_the_public_half_of_a_private_key_is_listed(repo, tmp_path, keys):
    run("ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "secret words", "-f", tmp_path / "ana")
    (tmp_path / "ana.pub").unlink()
    add(repo, tmp_path / "ana", name="Ana Ruiz")
    assert approvers(repo)[1:] == [f'"Ana Ruiz" {keys["ana"]}']


def test_a_key_as_putty_saves_it_and_one_with_an_end(repo, tmp_path, keys):
    exported = run("ssh-keygen", "-e", "-f", tmp_path / "ana.pub").stdout
    add(repo, write(tmp_path / "ana.keys", f'{exported}x valid-before="20990101" {keys["other"]}\n'))
    assert approvers(repo)[1:] == [
        f"ana@example.com {keys['ana']}",
        f'ana@example.com valid-before="20990101" {keys["other"]}',
    ]


@pytest.mark.parametrize(
    ("text", "name", "role", "cause"),
    [
        ("", "ana", "approver", "no SSH public key"),
        ("<html>Not found</html>", "ana", "approver", "line 1"),
        ("{ana}\nssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA", "ana", "approver", "line 2"),
        ("a {ana}\nb {other}", "ana", "approver", "several people"),
        ('{ana}\nana valid-before="20990101" {ana}', "ana", "approver", "other options"),
        (f"{ARMORED}\n{{ana}}", "ana", "committer", "line 4"),
        (f"# Ana's\n{ARMORED} and more", "ana", "committer", "line 4"),
        ("{lead}", "ana", "approver", "already that of"),
        ("{lead}", "ci", "witness", "a key of its own"),
        ("{ana}", "*", "approver", "cannot be a name"),
        ("{ana}", "ana,lead@example.com", "approver", "cannot be a name"),
        ("{ana}", 'ana" cert-authority "', "approver", "cannot be a name"),
    ],
)
def test_what_cannot_be_listed_changes_nothing(repo, tmp_path, keys, text, name, role, cause):
    before = policy(repo)
    assert cause in add(repo, write(tmp_path / "given", text.format(**keys)), role, name=name, expect=2).stderr
    assert policy(repo) == before


def test_a_committer_needs_a_protected_ref(repo, tmp_path):
    repo.write(POLICY, "")
    assert "init --protect" in add(repo, tmp_path / "ana.pub", "committer", expect=2).stderr


def test_the_last_committer_stays(repo, tmp_path):
    before = policy(repo)
    assert "last committer" in repo.cli("people", "remove", "lead@example.com", expect=2).stderr
    assert policy(repo) == before
    add(repo, tmp_path / "ana.pub", "committer")
    assert "no approver is left" in repo.cli("people", "remove", "lead@example.com").stderr
    assert roles(repo) == {"ana@example.com": ["committer"]}


def test_removing_the_last_sealer_does_not_turn_seals_off(repo, keys):
    repo.write(POLICY, f'[seals]\nallowed_signers = ["runner {keys["ana"]}"]\n')
    repo.cli("people", "remove", "runner")
    assert tomllib.loads(policy(repo).decode())["seals"]["allowed_signers"] == ["# nobody"]


def test_a_key_that_stays_under_another_name_is_pointed_out(repo, tmp_path):
    add(repo, tmp_path / "ana.pub", "approver")
    add(repo, tmp_path / "ana.pub", "committer", name="ruiz")
    assert "still counts, as that of the committer ruiz" in repo.cli("people", "remove", "ana@example.com").stderr


@pytest.mark.slow
def test_an_openpgp_committer(repo, tmp_path, gpg):
    before = policy(repo)
    ana, bob = (gpg.key(f"{name} <{name}@example.com>") for name in ("ana", "bob"))
    public = write(tmp_path / "ana.asc", gpg.export(ana))
    secret = write(tmp_path / "secret.asc", gpg("--armor", "--export-secret-keys", ana))
    gpg("--quick-add-uid", ana, "Ana <ruiz@example.com>")
    newer, both = write(tmp_path / "newer.asc", gpg.export(ana)), gpg.export(ana, bob)
    assert "private key" in add(repo, secret, "committer", expect=2).stderr
    assert "give that as the name" in add(repo, public, "committer", name="bob@example.com", expect=2).stderr
    add(repo, public, "committer", "approver", expect=2)
    assert policy(repo) == before
    add(repo, public, "committer")
    assert "already" in add(repo, public, "committer").out
    assert "added" in add(repo, newer, "committer").out and policy(repo).count(b"BEGIN PGP") == 1
    repo.cli("people", "remove", "lead@example.com")
    assert roles(repo) == {"ana@example.com": ["committer"]}
    assert "last committer" in repo.cli("people", "remove", "ana@example.com", expect=2).stderr
    repo.write(POLICY, f"{before.decode()}pgp_committers = ['''{both}''']\n")
    repo.cli("people", "remove", "ana@example.com")
    assert set(roles(repo)) == {"bob@example.com", "lead@example.com"}


@pytest.mark.slow
def test_someone_leaves_and_the_printed_commands_mend_what_they_approved(team, server, tmp_path):
    team.work()
    team.land()
    clone = server.clone(tmp_path / "clone")
    clone("config", "user.signingKey", tmp_path / "dev")
    ssh_key(tmp_path / "ana")
    clone("config", "delegationAudit.approvalKey", tmp_path / "ana")
    add(clone, tmp_path / "ana.pub")
    said = clone.cli("people", "remove", "lead@example.com").stdout
    assert list(steps(said).values())[-1] == [f"delegation-audit approve {team.plan.name}"]
    assert steps(clone.cli("people", "remove", "lead@example.com").stdout) == steps(said)
    paste(said, COMMIT, cwd=clone.path)
    clone("push", "origin", MAIN)
    team.protect(server.path)
    assert "signed revision 1" in clone.cli("approve", team.plan.name, "--yes").stdout


@pytest.mark.slow
def test_a_plan_that_is_finished_or_withdrawn_is_not_named(team, tmp_path):
    finished = Plan(team.shop.path, "PLAN_002_done", surfaces={"api": ["src/api/"]})
    team.approve(plan=finished)
    finished.start("T-api")
    finished.gate("T-api")
    team.approve("--withdraw")
    team.work()
    team.land()
    team.another_plan(name="PLAN_003_only_on_disk")
    said = team.shop.cli("people", "remove", "lead@example.com").stdout
    assert list(steps(said).values())[-1] == ["delegation-audit approve PLAN_003_only_on_disk"]


def test_other_options_on_a_listed_key_are_not_passed_over(shop, tmp_path):
    key = ssh_key(tmp_path / "ana")
    shop.write(".delegation-audit.toml", f"[approvals]\nallowed_signers = ['ana@example.com {key}']\n")
    (tmp_path / "line").write_text(f'ana@example.com valid-before="20200101" {key}\n')
    done = shop.cli("people", "add", "ana@example.com", "--role", "approver", "--key", tmp_path / "line", expect=2)
    assert "with other options" in done.out


@pytest.mark.slow
def test_an_openpgp_key_is_not_listed_under_a_second_user_id(team, shop, tmp_path, gpg):
    key = gpg.key("Dev <dev@example.com>")
    gpg("--quick-add-uid", key, "Eve <eve@example.com>")
    (tmp_path / "eve.asc").write_text(gpg.export(key))
    words = "people", "add", "eve@example.com", "--role", "committer", "--key", tmp_path / "eve.asc"
    assert "is that of dev@example.com" in shop.cli(*words, expect=2).out
