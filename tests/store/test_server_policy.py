"""Which policy a server obeys, and what it says where keys or policies protect nothing."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from delegation_audit.journal.records.roles import APPROVER, COMMITTER, SEALER, WITNESS
from delegation_audit.journal.records.signers import read_signer
from delegation_audit.store.policy import choice, policies
from delegation_audit.system.git.repo import Repo
from harness import Git, script, ssh_key
from plans import write
from teams import MAIN, POLICY, UNACCOUNTED, UNWITNESSED

pytestmark = pytest.mark.slow


def hazards_in(repo):
    said = repo.cli("doctor", expect=None).out
    return [line.removeprefix("  !!  ") for line in said.splitlines() if line.startswith("  !!  ")]


class Site:
    """A clone and its server. `lead` and `dev` are the usual committers."""

    def __init__(self, shop, server, folder):
        self.shop, self.server, self.folder = shop, server, folder
        self.lines = {name: f"{name} {ssh_key(folder / name)}" for name in ("lead", "dev", "ci", "agent")}

    def policy(self, committers=("lead", "dev"), approvers=("lead",), refs=("refs/heads/main",), top="", **tables):
        def listed(names):
            return json.dumps([self.lines.get(name, name) for name in names])

        text = f"{top}\n[protect]\nrefs = {json.dumps(refs)}\ncommitters = {listed(committers)}\n"
        for table, names in {"approvals": approvers, **tables}.items():
            text += f"[{table}]\nallowed_signers = {listed(names)}\n"
        return text

    def install(self, text=None, expect=0):
        options = ["--policy", write(self.folder / "pinned.toml", text)] if text is not None else []
        return self.server.cli("install", "--server", *options, expect=expect).out

    def commit(self, path="notes.txt", text=None, *, signer=None):
        self.shop.write(path, text)
        self.shop("add", "-A")
        signing = ["-c", "gpg.format=ssh", "-c", f"user.signingKey={self.folder / signer}"] if signer else []
        self.shop(*signing, "commit", "-q", "--no-verify", "-m", "Work", *(["-S"] if signer else []))

    def land(self, path="notes.txt", text=None, *, signer=None):
        self.commit(path, text, signer=signer)
        return self.shop.push("main").out

    def refuse(self, path="notes.txt", text=None, *, signer=None):
        self.commit(path, text, signer=signer)
        said = self.shop.refused("change-unaccounted", "main")
        self.shop("reset", "-q", "--hard", "origin/main")
        return said

    def pin(self, text):
        """The policy lands, and is installed."""
        self.land(POLICY, text)
        assert "warning" not in self.install(text)
        return self

    def counted(self, role):
        lines = choice.of_server(Repo(str(self.server.path), git_dir=True)).lines_of(role)
        return [read_signer(line).name for line in lines]

    def hazards(self):
        return hazards_in(self.server)

    def log(self):
        return [json.loads(line) for line in (self.server.path / "delegation-audit.log").read_text().splitlines()]


@pytest.fixture
def site(shop, server, tmp_path):
    return Site(shop, server, tmp_path)


def test_a_removed_key_stops_counting_until_it_is_listed_again(site):
    site.pin(site.policy())
    assert "warning" not in site.land(signer="dev")
    said = site.land(POLICY, site.policy(["lead"]), signer="lead")
    assert (
        "no longer counted: dev as committer" in said and "differs from the one on main in protect.committers" in said
    )
    assert "dev as committer" in site.refuse(signer="dev")
    site.refuse(POLICY, site.policy(), signer="dev")
    assert len(site.hazards()) == 2
    assert "warning" not in site.land(POLICY, site.policy(), signer="lead")
    site.land(signer="dev")
    assert site.hazards() == []


def test_a_removed_key_counts_once_it_is_installed_again_and_by_no_other_command(site):
    site.pin(site.policy()).land(POLICY, site.policy(["lead"]), signer="lead")
    site.install()
    site.server.cli("waive", "0" * 16, "--reason", "Seen")
    site.refuse(signer="dev")
    assert "dev counts as committer again" in site.install(site.policy())
    assert "differs" in site.land(signer="dev")
    site.land(POLICY, site.policy(), signer="lead")
    site.land(POLICY, site.policy(["lead"]), signer="lead")
    site.refuse(signer="dev")


def test_a_key_that_only_the_branch_lists_does_not_count(site):
    site.pin(site.policy(["lead"]))
    assert "differs" in site.land(POLICY, site.policy(), signer="lead")
    site.refuse(signer="dev")


def test_nobody_but_a_committer_takes_a_key_away(site):
    site.land(POLICY, site.policy(["lead"]))
    site.install(site.policy())
    site.refuse(POLICY, site.policy([]))
    site.commit(POLICY, site.policy())
    site.commit(POLICY, site.policy(["lead"]))
    site.shop.refused("commit-unaccounted", "main")
    site.shop("reset", "-q", "--hard", "origin/main")
    site.land(signer="dev")
    assert site.counted(COMMITTER) == ["lead", "dev"]


@pytest.mark.parametrize("by_option", [False, True], ids=["a copy", "the hook's option"])
def test_a_server_from_an_earlier_release_learns_of_removals_from_the_history(site, by_option):
    hook = site.server.path / "hooks/pre-receive"
    hook.chmod(0o644)
    site.land(POLICY, site.policy())
    site.land(POLICY, site.policy(["lead"]), signer="lead")
    site.land(signer="lead")
    hook.chmod(0o755)
    pinned = write(site.server.path / ("elsewhere.toml" if by_option else "delegation-audit.toml"), site.policy())
    if by_option:
        script(hook, f"exec delegation-audit-hook pre-receive --policy {pinned}")
    site.refuse(signer="dev")
    site.land(signer="lead")


def test_a_key_goes_from_the_role_that_it_left_or_from_all(site):
    site.land(POLICY, site.policy(approvers=["lead"], witness=["ci"], seals=["agent"]))
    site.install(site.policy(approvers=["lead", "dev"], witness=["ci"], seals=["agent"]))
    site.land(POLICY, site.policy(["lead"], approvers=[], witness=[], seals=[]), signer="lead")
    assert [site.counted(role) for role in (COMMITTER, APPROVER, WITNESS)] == [["lead"], [], []]
    assert site.counted(SEALER) == [""]


def remove_on_main(team, name):
    """A committer takes a key off main's policy. The server's own still lists it."""
    branch = team.shop.text("branch", "--show-current")
    team.afresh("remove")
    text = (team.shop.path / POLICY).read_text()
    team.shop.write(POLICY, text.replace(f'"{name}@example.com {team.public_key(name)}"', ""))
    team.signed_commit()
    assert f"no longer counted: {name}@example.com" in team.shop.push(MAIN).out
    team.shop("checkout", "-q", branch)


@pytest.mark.parametrize(("name", "rule"), [("lead", UNACCOUNTED), ("ci", UNWITNESSED)])
def test_a_removed_keys_earlier_approval_or_statement_lands_no_task(team, shop, name, rule):
    shop.push("main:refs/heads/release/1")
    team.approve("--ref", "main", "--ref", "release/1")
    team.branch("work", "LIMIT = 500")
    shop.push(team.attest())
    remove_on_main(team, name)
    shop.refused(rule, "HEAD:release/1")
    team.protect(team.folder / "server.git")
    shop.push("HEAD:release/1")


def test_a_removed_approvers_signed_change_lands_nothing(team, shop):
    shop("checkout", "-q", "-b", "bump")
    shop.commit("uv.lock", verify=False)
    team.approve_change()
    remove_on_main(team, "lead")
    shop("rebase", "-q", "origin/main")
    shop.refused(UNACCOUNTED, MAIN)


def test_a_removed_committers_branch_lands_neither_merged_nor_squashed_nor_on_another_ref(team, shop):
    shop.push("main:refs/heads/release/1")
    shop("checkout", "-q", "-b", "by-hand")
    team.signed_commit("deploy/run.sh")
    shop.push("by-hand")
    remove_on_main(team, "dev")
    shop.refused(UNACCOUNTED, "by-hand:release/1")
    for way in ("--no-ff", "--squash"):
        team.afresh()
        shop("merge", "-q", "--no-commit", way, "by-hand")
        shop.commit(verify=False)
        shop.refused(UNACCOUNTED, MAIN)


def test_seals_stay_required_when_their_last_key_is_removed(site, plan):
    shutil.move(plan.root / ".dwp", site.folder / "aside")
    site.pin(site.policy(seals=["agent"])).land(POLICY, site.policy(), signer="lead")
    shutil.move(site.folder / "aside", plan.root / ".dwp")
    plan.worked()
    site.commit()
    site.shop.refused("seal-missing", "HEAD:refs/heads/work")


def test_a_policy_that_is_broken_on_the_branch_restores_no_key_and_can_be_mended(site):
    site.pin(site.policy(approvers=["lead", "dev"]))
    without = site.policy(["lead"], approvers=["lead", "dev"])
    site.land(POLICY, without, signer="lead")
    assert "the policy on main is not valid" in site.land(POLICY, without + "[", signer="lead")
    site.refuse(signer="dev")
    site.land(POLICY, without, signer="lead")


def test_deleting_the_policy_removes_every_key_and_the_push_says_so(site):
    site.pin(site.policy())
    assert "no committer is left" in site.land(POLICY, "", signer="lead")
    site.refuse(signer="lead")
    site.install(site.policy())
    site.land(signer="lead")


def test_an_unprotected_default_branch_removes_no_key(site):
    site.shop.push("main:refs/heads/release")
    text = site.policy(refs=["refs/heads/release"])
    site.pin(text).land(POLICY, site.policy([], refs=["refs/heads/release"]))
    site.commit(signer="dev")
    assert site.counted(COMMITTER) == ["lead", "dev"]


def test_a_push_cannot_make_another_branch_the_default(site):
    site.server("symbolic-ref", "HEAD", "refs/heads/master")
    site.pin(site.policy()).land(POLICY, site.policy(["lead"]), signer="lead")
    assert "point HEAD" in site.shop.push("main~:refs/heads/master", expect=1).out
    site.refuse(signer="dev")
    site.shop.push("main~:refs/heads/work")


@pytest.mark.parametrize(("text", "cause"), [("{", "is damaged"), ('{"version": 2}', "later release")])
def test_a_note_of_keys_that_cannot_be_read_stops_pushes_until_the_policy_is_installed(site, text, cause):
    site.pin(site.policy())
    write(site.server.path / "delegation-audit.keys", text)
    site.commit(signer="dev")
    assert cause in site.shop.push("main", expect=1).out
    site.install(site.policy())
    site.shop.push("main")


def test_a_policy_for_a_branch_that_is_not_there_is_not_installed(site):
    said = site.install(site.policy(refs=["refs/heads/master", "refs/heads/release/*"]), expect=2)
    assert "protects refs/heads/master, refs/heads/release/*, but there is only refs/heads/main" in said
    assert not (site.server.path / "delegation-audit.toml").exists()
    assert "nothing is protected" in site.install(site.policy(refs=["refs/heads/release/*"]))
    assert "warning" not in site.install(site.policy(refs=["refs/heads/main", "refs/heads/stable"]))


def test_a_server_that_got_such_a_policy_while_it_was_empty_says_so_at_each_push(site, tmp_path):
    site.server = Git.init(tmp_path / "empty.git", "--bare", "--initial-branch=master", hooks=False)
    site.shop("remote", "set-url", "origin", site.server.path)
    assert "warning" not in site.install(site.policy())
    assert "there is only refs/heads/master: nothing is protected" in site.shop.push("main:master").out
    assert "nothing is protected" in site.hazards()[0]


def test_a_clones_doctor_names_a_ref_that_is_nowhere(site):
    def hazards(*refs):
        site.commit(POLICY, site.policy(refs=refs))
        return hazards_in(site.shop)

    site.shop.push("main:refs/heads/stable")
    assert hazards("refs/heads/main") == hazards("refs/heads/stable") == []
    assert "nothing is protected" in hazards("refs/heads/master")[0]
    assert "not the default branch" in hazards("refs/heads/master", "refs/heads/stable")[0]
    assert "is empty" in hazards()[0]


@pytest.mark.parametrize("waives_first", [False, True])
def test_a_server_with_no_policy_protects_what_its_default_branch_asks_for(site, waives_first):
    assert "warning" not in site.land() + site.install()
    assert "the server has no policy" in site.land(POLICY, site.policy())
    if waives_first:
        site.server.cli("waive", "0" * 16, "--reason", "Seen")
    site.refuse()
    site.refuse(POLICY, site.policy(["agent"]), signer="agent")
    assert "the server has no policy" in site.land(signer="dev")
    assert "the server has no policy" in site.hazards()[0]
    said = site.install()
    assert "follows the policy on main" in said and "trusts dev as committer" in said and "warning" not in said
    assert site.hazards() == []


def test_a_server_that_follows_obeys_the_policy_from_before_each_push(site):
    site.land(POLICY, site.policy(["lead"]))
    site.install()
    site.refuse(POLICY, site.policy(["lead", "dev"]), signer="dev")
    assert "warning" not in site.land(POLICY, site.policy(["dev"], top="enforce = false"), signer="lead")
    site.refuse(signer="lead")
    site.land(signer="dev")
    assert site.counted(COMMITTER) == ["dev"]


def test_a_push_cannot_leave_a_followed_branch_unprotected_or_with_no_committer(site):
    site.land(POLICY, site.policy())
    site.install()
    assert "with no committer" in site.refuse(POLICY, site.policy([]), signer="lead")
    assert "that branch unprotected" in site.refuse(POLICY, site.policy(refs=["refs/heads/other"]), signer="lead")
    assert "is not valid" in site.refuse(POLICY, site.policy(top="a_later_key = 1"), signer="lead")
    site.commit(POLICY, "", signer="lead")
    site.server("fetch", "-q", site.shop.path, "main:main")
    site.shop("fetch", "-q")
    site.refuse()
    site.land(POLICY, site.policy(), signer="lead")


def test_follow_keeps_a_pinned_servers_waivers_and_a_policy_pins_it_again(site):
    assert "nothing to follow" in site.server.cli("install", "--server", "--follow", expect=2).out
    site.pin(site.policy(["lead"]))
    site.land(POLICY, site.policy(), signer="lead")
    site.commit()
    fingerprint = site.shop.refused(UNACCOUNTED, "main").partition("fingerprint: ")[2][:16]
    site.server.cli("waive", fingerprint, "--reason", "Seen")
    site.install()
    assert site.counted(COMMITTER) == ["lead"]
    assert "trusts dev as committer" in site.server.cli("install", "--server", "--follow").out
    site.shop.push("main")
    site.land(signer="dev")
    site.install(site.policy(["lead"]))
    site.refuse(signer="dev")


def test_the_branchs_policy_frees_nothing_on_such_a_server(site, plan):
    shutil.move(plan.root / ".dwp", site.folder / "aside")
    site.land(POLICY, site.policy(top='enforce = false\nrules.already-terminal = "off"'))
    site.land()
    shutil.move(site.folder / "aside", plan.root / ".dwp")
    plan.worked().forge()
    site.commit(signer="lead")
    site.shop.refused("already-terminal", "main")


def test_a_request_that_cannot_be_read_stops_only_that_branch(site):
    site.land(POLICY, site.policy(top="a_later_key = 1"))
    site.commit(signer="lead")
    assert "the policy on main is not valid" in site.shop.push("main", expect=1).out
    site.shop.push("HEAD:refs/heads/work")
    site.install(site.policy())
    site.shop.push("main")


def test_a_pinned_policy_with_no_protection_holds_and_says_so(site):
    site.land(POLICY, site.policy())
    assert "the server's has no [protect]" in site.install("version = 1\n")
    assert "the server's has no [protect]" in site.land()


def test_an_unusable_line_is_not_installed_and_blocks_no_server_that_has_it(site):
    text = site.policy(["dev " + site.lines["dev"][4:-8], "Release Manager " + site.lines["lead"][5:]])
    assert "line 1 of protect.committers" in site.install(text, expect=2)
    write(site.server.path / "delegation-audit.toml", text)
    assert "cut short" in site.land(signer="lead")
    assert "cut short" in site.hazards()[0] and "cut short" in site.install()
    site.commit(POLICY, text, signer="lead")
    assert "cut short" in hazards_in(site.shop)[0]


def test_the_log_does_not_call_a_push_accepted_that_git_then_turns_down(site):
    script(site.server.path / "hooks/update", "exit 1")
    site.commit()
    site.shop.push("main", expect=1)
    assert (site.log()[-1]["version"], site.log()[-1]["verdict"]) == (2, "passed")


def test_waive_still_finds_a_fingerprint_in_an_old_line_of_the_log(site):
    old = {"version": 1, "verdict": "rejected", "findings": ["error[torn-tail] 3f2a9c1d5e7b8a60"]}
    write(site.server.path / "delegation-audit.log", json.dumps(old) + "\n")
    site.land()
    assert "matches nothing" not in site.server.cli("waive", "3f2a9c1d5e7b8a60", "--reason", "Seen").out
    assert "matches nothing" in site.server.cli("waive", "3f2a9c1d5e7b8a61", "--reason", "Seen").out


def test_installs_and_waivers_at_once_lose_no_waiver(site):
    site.install("version = 1\n")
    marks = [f"{number:016x}" for number in range(4)]
    with ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(site.server.cli, "waive", mark, "--reason", "Seen") for mark in marks]
        jobs.append(pool.submit(site.install, site.policy()))
        for job in jobs:
            job.result()
    files = [site.server.path / "delegation-audit.toml", *site.server.path.glob("delegation-audit-replaced/*")]
    assert sorted(mark for file in files for mark in policies.from_file(str(file)).waivers) == marks
    assert site.counted(COMMITTER) == ["lead", "dev"]
