"""Kinds of repository that hooks are known to fail in. In each, honest work passes and a forgery is stopped."""

import os
from pathlib import Path

import pytest

from delegation_audit.actions.check.revisions import check_range
from delegation_audit.system.git import objects
from delegation_audit.system.git.repo import Repo
from harness import Git, run
from plans import Plan, write

pytestmark = pytest.mark.slow


def both_ways(shop, plan, push=True):
    plan.observe()
    shop.commit("src/a.py")
    if push:
        shop("push", "origin", "HEAD")
    plan.forge()
    shop.blocked("already-terminal")
    if push:
        shop.commit(verify=False)
        shop.refused("already-terminal")


def in_clone(plan, clone):
    plan.dir, plan.journal = (clone.path / path.relative_to(plan.root) for path in (plan.dir, plan.journal))
    return plan


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
def test_other_formats(tmp_path, monkeypatch, tool, option):
    monkeypatch.setenv("PATH", f"{Path(tool('git')).parent}:{os.environ['PATH']}")
    if run("git", "init", "-q", option, tmp_path / "trial", expect=None).returncode:
        pytest.skip(f"this git has no {option}; .ci/run installs one that has")
    shop, server = Git.init(tmp_path / "shop", option), Git.init(tmp_path / "server.git", "--bare", option)
    shop("remote", "add", "origin", server.path)
    shop.write(".gitignore", "/lib/.dwp\n")
    ignored = Plan(shop.path / "lib", "PLAN_002_store_credit").worked()
    both_ways(shop, Plan(shop.path).worked())
    assert "published" in shop.cli("publish").out
    ignored.edit(2, note="all fine")
    shop.blocked("history-rewritten")


@pytest.mark.parametrize(
    "setting", [["update-index", "--split-index"], ["sparse-checkout", "set", "--sparse-index", ".dwp", "src"]]
)
def test_split_and_sparse_indexes(shop, server, tracked, setting):
    shop.commit("far/away.py")
    shop(*setting)
    both_ways(shop, tracked)


def test_a_plan_outside_a_sparse_checkout_is_read_from_the_index(shop, tracked):
    tracked.forge()
    shop.commit("src/a.py", verify=False)
    shop("sparse-checkout", "set", "--sparse-index", "src")
    assert not tracked.dir.exists()
    shop.commit("src/a.py")
    assert [one["rule"] for one in shop.report()["findings"]] == ["already-terminal"]


def test_a_partial_clone_fetches_what_it_needs_or_says_that_it_cannot(shop, server, tracked, tmp_path):
    tracked.observe()
    shop.commit()
    shop.push()
    server("config", "uploadpack.allowFilter", "true")
    cut_off = server.clone(tmp_path / "cut off", "--filter=blob:none")
    cut_off("remote", "set-url", "origin", tmp_path / "nowhere")
    assert "partial" in cut_off.cli("--range", "HEAD~2..HEAD", expect=2).out
    clone = server.clone(tmp_path / "partial", "--filter=blob:none")
    assert clone.rules("--range", "HEAD~2..HEAD") == []
    both_ways(clone, in_clone(tracked, clone))


def test_a_submodule_and_its_superproject_each_answer_for_their_own_plans(shop, server, tracked, tmp_path):
    shop.push()
    outer = Git.init(tmp_path / "outer")
    outer("-c", "protocol.file.allow=always", "submodule", "add", "-q", server.path, "lib")
    assert "checked 0 plans" in outer.commit().out
    inner = Git(outer.path / "lib")
    inner.cli("install")
    both_ways(inner, in_clone(tracked, inner))


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        ("journal.ndjson", "records-missing"),
        ("analysis_results/delegations/d1/result.json", "result-missing"),
        ("", "records-missing"),
    ],
)
@pytest.mark.parametrize("mode", ["160000", "120000"])
def test_a_submodule_or_link_in_a_records_place_is_reported(shop, server, plan, path, rule, mode):
    place = (plan.worked().dir / path).relative_to(shop.path)
    shop("add", "-A")
    shop("rm", "-rqf", "--cached", place)
    target = (
        shop.text("rev-parse", "HEAD")
        if mode == "160000"
        else shop.text("hash-object", "-w", "--stdin", stdin="/dev/zero")
    )
    shop("update-index", "--add", "--cacheinfo", f"{mode},{target},{place}")
    assert shop.rules("--staged") == [rule]
    shop("commit", "-q", "--no-verify", "-m", "Odd")
    shop.refused(rule)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a repository away")
def test_a_repository_of_another_uid(shop, server, tracked):
    server.cli("uninstall", "--server")
    run("chown", "-R", "12345", server.path, shop.path)
    assert "safe.directory" in shop.cli(expect=2).out
    server.cli("install", "--server")
    run("git", "config", "--global", "safe.directory", "*")
    both_ways(shop, tracked)


@pytest.mark.parametrize("locale", [{}, {"LANG": "C", "LC_ALL": "C"}])
def test_odd_paths(tmp_path, monkeypatch, locale):
    for name, value in locale.items():
        monkeypatch.setenv(name, value)
    shop, server = Git.init(tmp_path / "my shop: é"), Git.init(tmp_path / "the server: 店.git", "--bare")
    shop("remote", "add", "origin", server.path)
    plan = Plan(shop.path / ":a [b] *крамниця").worked()
    plan.start("T-web")
    plan.launch("d2", "T-web")
    plan.end(
        "d2", result=b"x", result_path=plan.put("analysis_results/résumé: 一.md", "x").relative_to(plan.dir).as_posix()
    )
    write(shop.path / os.fsdecode(b"latin-\xe9.txt"), "x")
    both_ways(shop, plan)


def test_a_range_that_a_shallow_clone_cannot_see_is_exit_2(shop, server, tracked, tmp_path):
    start = shop.text("rev-parse", "HEAD~")
    shop.commit("src/a.py")
    shop.push()
    clone = server.clone(tmp_path / "shallow", "--depth", "1")
    assert "--unshallow" in clone.cli("--range", f"{start}..HEAD", expect=2).out
    clone("fetch", "-q", "--depth", "1", "origin", start)
    for source in (["--range", f"{start}..HEAD"], ["--rev", "HEAD"]):
        assert "--unshallow" in clone.cli(*source, expect=2).out
    both_ways(clone, in_clone(tracked, clone))


@pytest.mark.parametrize("how", ["replace", "graft"])
def test_replace_refs_and_grafts_hide_nothing(shop, server, tracked, how):
    shop.push()
    tracked.forge()
    shop.commit(verify=False)
    shop("revert", "--no-edit", "HEAD")
    if how == "replace":
        shop("replace", "--graft", "HEAD", "HEAD~2")
    else:
        write(shop.path / ".git/info/grafts", shop.text("rev-parse", "HEAD", "HEAD~2").replace("\n", " ") + "\n")
    assert shop.text("rev-list", "--count", "origin/main..HEAD") == "1"
    assert "already-terminal" in shop.rules("--range", "origin/main..HEAD")


@pytest.mark.parametrize("how", ["autocrlf", "attributes"])
def test_a_crlf_checkout_gives_the_same_result(shop, server, tracked, tmp_path, how):
    if how == "attributes":
        shop.write(".gitattributes", "* text=auto eol=crlf\n")
    tracked.amend()
    shop.commit()
    shop.push()
    clone = server.clone(tmp_path / "windows", *["--config", "core.autocrlf=true"] * (how == "autocrlf"))
    assert in_clone(tracked, clone).result("d1").read_bytes().endswith(b"\r\n")
    assert clone.report() == shop.report()
    assert "-text" in clone.cli("doctor", expect=1).out
    both_ways(clone, tracked)


def test_a_result_that_git_changed_names_the_cause_and_the_attributes_line(shop, plan):
    shop.write(".gitattributes", "* text=auto\n")
    plan.start("T-api")
    plan.launch("d1")
    plan.end("d1", result=b"one\r\ntwo\r\n")
    said = shop.blocked("result-digest")
    assert "text=auto" in said
    shop.write(".gitattributes", "* text=auto\n" + said.partition("add `")[2].partition("`")[0] + "\n")
    shop("add", "--renormalize", ".")
    shop.commit()


def test_a_result_in_lfs_is_verified_by_its_pointer(shop, server, plan, tool, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(tool('git-lfs')).parent}")
    shop("lfs", "install", "--local", "--skip-repo")
    shop("lfs", "track", "result.json")
    plan.worked().result("d1").write_text("other")
    shop.blocked("result-digest")
    plan.result("d1").write_bytes(b'{"cards": 3}\n')
    shop.commit()
    pointer = shop("show", f"HEAD:{plan.result('d1').relative_to(shop.path)}").stdout
    assert pointer.startswith("version https://git-lfs")
    plan.result("d1").write_text(pointer)
    assert shop.rules() == []
    both_ways(shop, plan)


def test_a_log_that_an_ignore_rule_left_out_is_named_as_that(shop, plan):
    shop.write(".gitignore", "*.log\n")
    plan.worked()
    assert "the ignore rule *.log (.gitignore:1)" in shop.blocked("evidence-forged")
    assert "*.log (.gitignore:1)" in shop.cli("doctor", expect=1).out
    shop.write(".gitignore", "*.log\n!**/.dwp/plans/**\n")
    shop.commit()
    shop.cli("doctor")


def test_a_result_that_a_fixer_changed_is_named_as_that(shop, plan):
    config = "repos:\n- repo: fixers\n  hooks:\n  - id: trailing-whitespace\n"
    shop.write(".pre-commit-config.yaml", config)
    plan.start("T-api")
    plan.launch("d1")
    plan.end("d1", result=b"one  \ntwo\n")
    plan.result("d1").write_bytes(b"one\ntwo\n")
    assert "the hook trailing-whitespace" in shop.blocked("result-digest")
    assert "trailing-whitespace" in shop.cli("doctor", expect=1).out
    shop.write(".pre-commit-config.yaml", config + "    exclude: (^|/)\\.dwp/\n")
    assert "trailing-whitespace" not in shop.cli("doctor", expect=None).out


@pytest.mark.git2_formats
def test_a_push_large_enough_for_libgit2_gives_the_same_verdict(shop, server, plan, monkeypatch):
    count = objects._WORTH_LIBGIT2 // 2 + 200  # each takes two reads: its folder and its result
    plan.start("T-api")
    for number in range(count):
        plan.launch(f"d{number}")
        plan.end(f"d{number}", result=b"%d" % number)
    plan.result(f"d{count - 1}").write_text("other")
    shop.commit(verify=False)
    said = shop.push(expect=1, env={"PYTHONPROFILEIMPORTTIME": "1"}).out
    assert "error[result-digest]" in said and f"{count - 1} digests: 1 error" in said and "pygit2" in said

    served, read = [], objects.Objects._from_libgit2
    monkeypatch.setattr(objects.Objects, "_from_libgit2", lambda *given: served.append(read(*given)) or served[-1])
    outcome = check_range(Repo(str(shop.path)), "HEAD~..HEAD", None)
    assert [f"fingerprint: {found.fingerprint}" in said for found in outcome.findings] == [True]
    assert sum(data is not None for data in served) > 200


def test_a_repository_inside_the_checkout_is_not_a_plan(shop, tracked):
    inner = Git.init(shop.path / "vendor", hooks=False)
    inner.write("manifest.json", "[]")
    Plan(inner.path).worked().forge()
    assert shop.report(expect=0)["checked"] == {"plans": 1, "skipped": 0, "events": 5, "digests": 2}


def test_a_tracked_link_in_a_plans_place_is_reported_on_disk(shop, tracked):
    tracked.dir.with_name("PLAN_002_linked_in").symlink_to("/tmp")
    shop.commit(verify=False)
    assert shop.rules() == ["records-missing"]
