"""What a host's own merges leave for the jobs: squashes whose branch is gone, and merges that got no pipeline."""

import json
import shutil

import pytest

from audits import CLAIMED, MISSING, Audit
from harness import cli
from host_jobs import GitHub, GitLab
from teams import MAIN, POLICY, team_with_a_test

pytestmark = pytest.mark.slow
both_hosts = pytest.mark.parametrize("kind", [GitHub, GitLab])


class Host:
    """A server with no hook, which merges requests and keeps a ref for each."""

    def __init__(self, team, kind):
        self.team, self.shop, self.audit = team, team.shop, Audit(team)
        self.server = self.audit.server
        self.server.cli("uninstall", "--server")
        self.ci = kind(self.server, team.folder / "runner", "main")

    def open_request(self, number):
        self.shop.push(f"HEAD:refs/{self.ci.requests}/{number}/head")

    def open_others(self, *numbers):
        for number in numbers:
            self.team.afresh("other")
            self.shop.commit(f"docs/{number}.md", verify=False)
            self.open_request(number)
        self.team.afresh()

    def merge(self, number, how="squash", message="Squash", onto="main"):
        """Merges the clone's HEAD, and returns the tip from before."""
        before, head = self.audit.tip(), self.shop.text("rev-parse", "HEAD")
        self.open_request(number)
        self.team.afresh()
        if how == "squash":
            self.shop("merge", "-q", "--squash", head)
            self.shop("commit", "-q", "--no-verify", "-m", message)
        elif how == "rebase":
            self.shop("-c", "core.hooksPath=/dev/null", "cherry-pick", "-x", f"HEAD..{head}")
        else:
            self.shop("merge", "-q", "--no-verify", f"--{how}", "-m", "Merge", head)
        self.shop.push(f"HEAD:refs/heads/{onto}")
        self.team.afresh()
        return before

    def pipeline(self, before, has_key=True):
        done = self.ci.after_the_merge(before, self.team.folder / "ci" if has_key else None)
        assert done.returncode == 0, done.out
        return done.out

    def task_with_a_signed_test(self):
        """The task's code fails the earlier test, which a person changes. Both lie in the task's surface."""
        self.team.amend(["src/api/", "tests/"], ["src/", "tests/"])
        self.shop.write("tests/limit.sh", "grep -q CAP src/api/cards.py\n")
        self.team.signed_commit()
        self.team.work("CAP = 500")

    def second_task(self):
        self.team.plan.start("T-web")
        self.team.plan.gate("T-web")
        self.shop.commit("src/web/app.js", verify=False)
        self.team.submit()

    def landed(self):
        return [(landing["old"], landing["new"]) for landing in self.audit.landings() if landing["verdict"] == "late"]


@pytest.fixture
def host(shop, server, plan, tmp_path, request):
    team = team_with_a_test(shop, server, plan, tmp_path)
    team.afresh()
    return Host(team, request.node.callspec.params.get("kind", GitHub) if hasattr(request.node, "callspec") else GitHub)


@both_hosts
def test_each_job_after_a_squash_sees_the_persons_commit_and_fetches_no_other_request(host, kind):
    host.open_others(1, 2, 9)
    host.task_with_a_signed_test()
    before = host.merge(3, message="Cap the cards (#3)")
    assert "can be recorded" not in host.audit.verify(expect=1)["findings"][0]["message"], "nothing has witnessed it"
    host.pipeline(before)
    assert host.ci.fetched_requests() == [3]
    host.server("update-ref", "-d", f"refs/{host.ci.requests}/3/head")
    host.audit.prune()
    assert host.audit.landings()[-1]["squashed"] and not host.audit.verify("--strict")["findings"]


def test_a_rebase_names_no_request_so_the_newest_are_tried_first(host):
    host.open_others(1, 2, 8, 9, 10, 11)
    host.task_with_a_signed_test()
    host.pipeline(host.merge(7, "rebase"))
    assert host.ci.fetched_requests() == [7, 8, 9, 10, 11]
    host.audit.verify("--strict")


@both_hosts
def test_a_requests_own_jobs_and_a_plain_merge_fetch_no_request(host, kind):
    host.open_others(1)
    host.ci.branch = host.team.branch("api", "LIMIT = 500")
    host.open_request(2)
    assert host.ci.witness().returncode == 0 and host.ci.fetched_requests() == []
    assert host.ci.judge().returncode == 0 and host.ci.fetched_requests() == []
    host.pipeline(host.merge(2, "no-ff"))
    assert host.ci.fetched_requests() == []


def test_a_merge_queues_squash_of_a_forks_signed_commit_passes_the_check(host):
    host.team.signed_commit("README.md")
    host.merge(1, onto="queue")
    host.ci.branch = "queue"
    assert host.ci.judge().returncode == 0


def test_verify_finds_the_request_behind_a_squash_that_has_no_landing(host):
    host.team.signed_commit("README.md")
    host.merge(1)
    (finding,) = host.audit.verify(expect=1)["findings"]
    assert "can be recorded" in finding["message"]


@pytest.mark.parametrize(("kind", "how"), [(GitHub, "squash"), (GitHub, "rebase"), (GitLab, "ff"), (GitLab, "no-ff")])
def test_the_next_pipeline_witnesses_and_records_a_merge_that_had_none(host, kind, how):
    host.team.work()
    host.shop.commit("src/api/after_the_submission.py", verify=False)
    start = host.merge(1, how)
    host.second_task()
    missed = host.merge(2, how)
    host.team.signed_commit("README.md")
    before = host.merge(3, how)
    host.pipeline(before)
    assert host.landed()[-1] == (before, host.audit.tip()) and host.landed()[0][0] == start
    report = host.audit.verify("--strict")
    tasks = [[task["task"] for task in update["basis"]["tasks"]] for update in report["updates"]]
    assert [own for own in tasks if own] == [["T-api"], ["T-web"]]
    assert how == "ff" or missed in dict(host.landed())

    host.team.signed_commit("README.md")
    host.pipeline(host.merge(4, how))
    assert "merged earlier" not in host.ci.witnessed.out


@pytest.mark.parametrize("has_pipeline", [True, False])
def test_a_squashed_test_stays_the_persons_for_the_plans_next_task(host, has_pipeline):
    host.task_with_a_signed_test()
    before = host.merge(1)
    if has_pipeline:
        host.pipeline(before)
        host.server("update-ref", "-d", "refs/pull/1/head")
    host.team.approve()  # the first task still goes by the approval of its time
    host.second_task()
    host.open_request(2)
    host.shop.push("HEAD:refs/heads/web")
    host.ci.base, host.ci.branch = "origin/main", "web"
    assert host.ci.witness().returncode == 0
    host.pipeline(host.merge(2))
    host.audit.verify("--strict")


@pytest.mark.parametrize("how", ["ff", "rebase"])
def test_a_missed_request_is_run_whole_though_its_last_commit_passes_by_itself(host, how):
    host.team.work("CAP = 500")
    host.shop.write("tests/limit.sh", "grep -q CAP src/api/cards.py\n")
    host.team.signed_commit()
    start = host.merge(1, how)
    host.second_task()
    before = host.merge(2, how)
    host.pipeline(before)
    assert host.landed() == [(start, before), (before, host.audit.tip())]
    host.audit.verify("--strict")


def test_a_later_requests_fix_hides_no_missed_merge_that_fails(host):
    host.team.work("CAP = 500")
    host.merge(1)
    host.shop.write("tests/limit.sh", "grep -q CAP src/api/cards.py\n")
    host.team.signed_commit()
    broken = host.merge(2)
    host.team.signed_commit("README.md")
    host.pipeline(host.merge(3))
    assert host.audit.faults() == [(MISSING, broken)]


def test_a_missed_merge_is_not_run_under_a_laxer_policy_than_todays(host):
    host.team.set_policy("[witness]\n", "[witness]\nnetwork = true\n")
    host.server.cli("uninstall", "--server")
    host.team.work()
    host.merge(1)
    host.shop.write(POLICY, (host.shop.path / POLICY).read_text().replace("network = true\n", ""))
    host.team.signed_commit()
    host.pipeline(host.merge(2))
    assert "let checks do more" in host.ci.witnessed.out and "running make test" not in host.ci.witnessed.out


def test_only_the_search_for_the_range_itself_goes_through_every_request(host):
    other = host.server.text("commit-tree", "-m", "Other", "-p", "main", "main^{tree}")
    host.server("update-ref", "--stdin", stdin="".join(f"create refs/pull/{n}/head {other}\n" for n in range(10, 40)))
    host.shop.commit("tests/stray.sh", verify=False)
    host.shop.push(MAIN)
    host.team.work()
    host.pipeline(host.merge(40, "no-ff"))
    assert len(host.ci.fetched_requests()) == 21
    host.team.signed_commit("README.md")
    assert "recorded" in host.pipeline(host.merge(1)) and 1 in host.ci.fetched_requests()


def test_the_job_of_a_request_that_was_behind_still_passes_once_it_is_merged(host):
    head = host.team.signed_commit("README.md")
    host.shop.push("HEAD:refs/heads/fix")
    host.team.afresh()
    host.ci.base, host.ci.branch = host.audit.by_hand("docs/a.md"), "fix"
    host.shop("checkout", "-q", head)
    host.merge(1, "no-ff")
    assert host.ci.judge().returncode == 0


def test_accepting_a_restored_host_also_drops_the_landings_that_were_recorded_here(host, tmp_path):
    host.audit.by_hand()
    shutil.copytree(host.server.path, tmp_path / "backup")
    host.audit.by_hand()
    clone = host.audit.clone()
    clone.cli("record")
    shutil.rmtree(host.server.path)
    shutil.copytree(tmp_path / "backup", host.server.path)
    clone("fetch", "-q")
    assert clone.cli("fetch", "--accept-rewritten").out.count("set aside") == 2
    clone.cli("record")
    host.audit.verify("--strict")


def test_a_missed_merge_is_recorded_as_claimed_where_no_witness_has_a_key(host):
    host.team.set_policy(f'"ci@example.com {host.team.public_key("ci")}"', "")
    host.server.cli("uninstall", "--server")
    host.team.work()
    host.merge(1)
    host.second_task()
    missed = host.merge(2)
    host.pipeline(missed, has_key=False)
    assert host.audit.faults(expect=0) == [(CLAIMED, missed), (CLAIMED, host.audit.tip())]


@pytest.mark.parametrize("fault", ["fails its check", "has no task"])
def test_an_earlier_merge_that_cannot_be_recorded_stays_a_gap_and_holds_up_no_later_one(host, fault):
    if fault == "fails its check":
        host.team.work("broken")
    else:
        host.shop.commit("tests/stray.sh", verify=False)
    host.merge(1)
    host.team.signed_commit("README.md")
    bad = host.merge(2)
    assert "1 earlier commit could not be recorded" in host.pipeline(bad)
    assert ("merged earlier" in host.ci.witnessed.out) == (fault == "fails its check")
    assert host.audit.faults() == [(MISSING, bad)]


def test_nothing_is_signed_from_a_file_that_also_has_another_branchs_statement(host, tmp_path):
    host.team.work()
    foreign = host.team.statement()
    host.team.afresh()
    host.second_task()
    both = tmp_path / "both.json"
    both.write_text("".join(json.dumps(one, indent=2) + "\n" for one in (foreign, host.team.statement())))
    host.shop("config", "delegationAudit.witnessKey", tmp_path / "ci")
    assert "not that of HEAD" in cli("witness", "sign", both, "--rev", "HEAD", cwd=host.shop.path, expect=2).out
    assert not host.shop.text("for-each-ref", "refs/delegation-audit/witness")
