"""The witness's checkout is what a developer's clone would be, and the change does not steer its credentials."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from delegation_audit.actions.witness.remotes import resolve_url
from delegation_audit.errors import CannotCheck
from harness import Git, script
from witness_jobs import all_pass, witness

pytestmark = pytest.mark.slow

HEADER = "Authorization: Bearer made-for-this-test"


def test_it_has_the_history_the_tags_and_the_origins_branches(shop, server):
    shop("tag", "-a", "-m", "One", "v1.0")
    shop.commit("README.md")
    all_pass(
        shop,
        "git describe --tags --dirty | grep -x 'v1.0-1-g[0-9a-f]*'",
        "git diff --name-only origin/main | grep -x README.md",
        "git fsck --strict",
    )


def test_it_has_nothing_that_is_the_witnesss_own(shop, server):
    shop("checkout", "-q", "-b", "private")
    shop.write("draft", "never pushed")
    shop.commit()
    draft = shop.text("rev-parse", "HEAD:draft")
    shop("checkout", "-q", "main")
    shop("config", "http.extraHeader", HEADER)
    shop("remote", "set-url", "origin", "https://user:made-for-this-test@example.com/shop.git")
    all_pass(
        shop,
        f"! git cat-file -e {draft}",
        "! grep -r made-for-this-test .git",
        'test -z "$(ls .git/hooks)" -a ! -e .git/objects/info/alternates',
        "test $(git remote get-url origin) = https://example.com/shop.git",
    )


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--bare"])
def test_the_witnesss_own_clone_may_be_of_any_kind(shop, tmp_path, option):
    shop.commit("README.md")
    shop("config", "uploadpack.allowFilter", "true")
    all_pass(shop.clone(tmp_path / "clone", option, hooks=False), "git log --patch origin/main && test -f README.md")


def test_a_sha256_repository(tmp_path):
    clone = Git.init(tmp_path / "long", "--object-format=sha256", hooks=False)
    clone.commit("README.md")
    all_pass(clone, "git fsck && test -f README.md")


def library(folder, name):
    repo = Git.init(folder / name, hooks=False)
    repo.commit(f"{name}.c")
    repo("tag", f"{name}-1.0")
    return repo


def link(superproject, path, url, submodule, more=""):
    """Commits a submodule without checking it out."""
    (superproject.path / path).mkdir(parents=True, exist_ok=True)
    superproject.write(".gitmodules", f'[submodule "{path}"]\npath = {path}\nurl = {url}\n{more}')
    superproject("update-index", "--add", "--cacheinfo", f"160000,{submodule.text('rev-parse', 'HEAD')},{path}")
    superproject.commit(verify=False)
    submodule("update-server-info")


def test_submodules_that_the_base_names_are_there_with_their_own(shop, server, tmp_path):
    outer, inner = library(tmp_path, "outer"), library(tmp_path, "inner")
    link(outer, "inner", "../inner", inner)
    link(shop, "vendor/outer", "../outer", outer)
    outer.commit("newer.c")
    link(shop, "vendor/outer", "../outer", outer)
    all_pass(
        shop,
        "test -f vendor/outer/newer.c -a -f vendor/outer/inner/inner.c",
        "git -C vendor/outer describe --tags",
        'git submodule update --init --recursive && test -z "$(git status --porcelain)"',
        "test $(git submodule status --recursive | grep -c '^ ') = 2",
        base="HEAD^",
    )


def test_tests_in_a_submodule_are_put_back_too(shop, tmp_path):
    suite = library(tmp_path, "suite")
    link(shop, "tests", suite.path, suite)
    suite.commit("newer.c")
    link(shop, "tests", suite.path, suite)
    witnessed = witness(shop, "test -f tests/suite.c", "test -f tests/newer.c", base="HEAD^", tests="tests")
    assert witnessed.outcomes == [("passed", "passed", None), ("passed", "failed", "failed")]


def test_tests_in_a_submodule_that_the_change_removes_come_back(shop, tmp_path):
    suite = library(tmp_path, "suite")
    link(shop, "tests", suite.path, suite)
    shop("rm", "-q", "--cached", "tests")
    shop("rm", "-qf", ".gitmodules")
    shop.commit(verify=False)
    witnessed = witness(shop, "test ! -f tests/suite.c", base="HEAD^", tests="tests")
    assert witnessed.outcomes == [("passed", "failed", "failed")]


class Host:
    """Serves a folder over HTTP, and notes the credentials of each request."""

    def __init__(self, folder):
        credentials = self.credentials = []

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                credentials.append(self.headers["Authorization"])

            def do_POST(self):
                self.send_error(404)

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server.server_port}"


@pytest.fixture
def host(tmp_path, shop):
    """The witness's clone has credentials that it would send to any host."""
    shop("config", "http.extraHeader", HEADER)
    host = Host(tmp_path)
    with host.server:
        threading.Thread(target=host.server.serve_forever, args=[0.05], daemon=True).start()
        yield host
        host.server.shutdown()


def test_credentials_go_to_a_url_of_the_base_and_not_to_one_of_the_change(shop, host, tmp_path):
    link(shop, "lib", f"{host.url}/lib/.git", library(tmp_path, "lib"))
    for base in ("HEAD^", None):
        all_pass(shop, "test -f lib/lib.c", base=base)
        assert set(host.credentials) == {None}
    host.credentials.clear()
    all_pass(shop, "test -f lib/lib.c", "! grep -r made-for-this-test .git lib/.git", base="HEAD")
    assert set(host.credentials) == {HEADER.partition(": ")[2]}


def test_nor_to_one_that_a_submodules_new_commit_names(shop, host, tmp_path):
    outer = library(tmp_path, "outer")
    link(shop, "outer", outer.path, outer)
    link(outer, "inner", f"{host.url}/inner/.git", library(tmp_path, "inner"))
    link(shop, "outer", outer.path, outer)
    all_pass(shop, "test -f outer/inner/inner.c", base="HEAD^")
    assert set(host.credentials) == {None}


@pytest.mark.parametrize("url", ["{path}", "file://{path}", "../private", "git@example.com:private.git"])
def test_a_url_of_the_change_reaches_neither_the_witnesss_disk_nor_its_ssh(shop, tmp_path, url):
    private = library(tmp_path, "private")
    script(tmp_path / "bin/ssh", f"touch {tmp_path}/ssh-ran; exit 1")
    link(shop, "lib", url.format(path=private.path), private)
    with pytest.raises(CannotCheck, match=r"submodule lib: .* only over HTTP"):
        witness(shop, "true", base="HEAD^")
    assert not (tmp_path / "ssh-ran").exists()


def test_a_submodule_that_the_witnesss_clone_has_is_taken_from_there(shop, tmp_path):
    shop("-c", "protocol.file.allow=always", "submodule", "add", "-q", library(tmp_path, "lib").path, "lib")
    shop.commit(verify=False)
    os.rename(tmp_path / "lib", tmp_path / "gone")
    all_pass(shop, "test -f lib/lib.c && git -C lib describe --tags", base="HEAD^")


def test_a_submodule_that_cannot_be_had_is_no_verdict_unless_a_clone_would_skip_it(shop, tmp_path):
    lib = library(tmp_path, "lib")
    link(shop, "lib", tmp_path / "gone", lib)
    with pytest.raises(CannotCheck, match="could not fetch the submodule lib"):
        witness(shop, "true", base="HEAD")
    link(shop, "lib", tmp_path / "gone", lib, "update = none\n")
    all_pass(shop, "rmdir lib", base="HEAD")


@pytest.mark.parametrize(
    ("url", "superproject", "expected"),
    [
        ("../lib.git", "https://example.com/team/shop.git/", "https://example.com/team/lib.git"),
        ("../../other/lib", "git@example.com:team/shop.git", "git@example.com:other/lib"),
        ("./lib", "/srv/shop", "/srv/shop/lib"),
        ("https://example.org/lib", "/srv/shop", "https://example.org/lib"),
    ],
)
def test_a_relative_url_is_resolved_as_git_does(url, superproject, expected):
    assert resolve_url(url, superproject) == expected


def test_large_files_come_from_the_clone_or_its_origin_and_not_from_where_the_change_says(shop, host, tool, tmp_path):
    (tmp_path / "bin").mkdir()
    Path(tmp_path, "bin/git-lfs").symlink_to(tool("git-lfs"))
    shop("lfs", "install", "--local", "--skip-repo")
    shop.write(".gitattributes", "*.bin filter=lfs -text\n")
    shop.write("model.bin", "the content")
    shop.write(".lfsconfig", f"[lfs]\nurl = {host.url}/lfs\n")
    shop.commit(verify=False)
    check = 'grep -x "the content" model.bin && test -z "$(git status --porcelain)"'
    assert "git-lfs" in shop.text("cat-file", "blob", "HEAD:model.bin")
    all_pass(shop, check)

    clone = shop.clone(tmp_path / "clone", hooks=False)
    all_pass(clone, check, base="HEAD^")
    assert not host.credentials
    with pytest.raises(CannotCheck, match="git lfs failed"):
        witness(clone, check, base="HEAD")
    assert host.credentials
