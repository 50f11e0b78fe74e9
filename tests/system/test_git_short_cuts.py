"""Each way of sparing a git process gives what that process would, on random histories."""

import hashlib
import os
import random
import shutil
import zlib
from itertools import pairwise

import pytest

from delegation_audit.errors import CannotCheck
from delegation_audit.protect.gather import history
from delegation_audit.protect.gather.paths import ControlFileLinks
from delegation_audit.protect.gather.tracked_contracts import TrackedContracts
from delegation_audit.system.git import objects, trees
from delegation_audit.system.git.objects import Recent
from delegation_audit.system.git.repo import ASK_BRANCH, Repo
from delegation_audit.system.git.trees import TreeDiffs
from delegation_audit.trust.formats.submission import FOLDER, Submission
from harness import run

PLANS = "A", "B*", "contracts"
PATHS = [
    *("done\n", "a", "a/b", "a.b", ":\n", "caf\udce9", "contract.json", "**/A/contract.json/x"),
    *(".github/link", ".GitHub/deep/link", "sub/.claude/settings.json", f"{FOLDER}.json", FOLDER),
    *(f"{FOLDER}/{name}.json" for name in ("one", "two", "deep/three")),
    *("A/contract.json", "plans/Bx/contract.json", "plans/xA/approvals/1", "plans/A/approvals/deep/1"),
    *(f"plans/{plan}/{name}" for plan in PLANS for name in ("contract.json", "contracts/contract.r1.json")),
    *(f"plans/{plan}/approvals/1" for plan in PLANS),
]
MODES = ["100644"] * 4 + ["100755", "120000", "160000"]
pytestmark = pytest.mark.git2_formats  # the histories' refs are written as files
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]


class History:
    """Odd seeds use SHA-256. Some dates run backwards, and with `malformed` some trees are out of order."""

    def __init__(self, folder, seed, length=16, malformed=False):
        self.rng = rng = random.Random(seed)
        self.folder, self._hash, self._malformed = folder, ("sha1", "sha256")[seed % 2], malformed
        run("git", "init", "-q", "--bare", "--initial-branch=main", f"--object-format={self._hash}", folder)
        self.blobs = [self.store("blob", Submission("A", "", "0" * 64, (f"T-{n}",)).to_bytes()) for n in range(5)]
        self.commits, self.trees, files_of = [], [], {}
        for number in range(length):
            recent = self.commits[-3:]
            parents = rng.sample(recent, min(len(recent), rng.choice([1] * 12 + [0, 2, 2, 2, 3])))
            files = dict(files_of[rng.choice(parents)]) if parents else {}
            for path in rng.sample(PATHS, rng.randrange(9)):
                files = {old: entry for old, entry in files.items() if not overlap(old, path)}
                if rng.random() < 0.8:
                    files[path] = rng.choice(MODES), rng.choice(self.blobs)
            self.trees.append(self._tree(files))
            date = 1000 + (rng.randrange(length) if rng.random() < 0.15 else number) // 2
            self.commits.append(self.commit(self.trees[-1], parents, date, f"Commit {number}\n"))
            files_of[self.commits[-1]] = files
        (folder / "refs/heads/main").write_text(self.commits[-1] + "\n")

    def open(self):
        return Repo(str(self.folder), git_dir=True)

    def store(self, kind, body):
        data = b"%s %d\0%s" % (kind.encode(), len(body), body)
        oid = hashlib.new(self._hash, data).hexdigest()
        (self.folder / "objects" / oid[:2]).mkdir(exist_ok=True)
        (self.folder / "objects" / oid[:2] / oid[2:]).write_bytes(zlib.compress(data))
        return oid

    def commit(self, tree, parents, date, message=""):
        who = f"T <t@example.com> {date} +0000"
        lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {who}", f"committer {who}"]
        return self.store("commit", "\n".join([*lines, "", message]).encode())

    def _tree(self, files):
        folders, rows = {}, []
        for path, entry in files.items():
            name, _, below = path.partition("/")
            if below:
                folders.setdefault(name, {})[below] = entry
            else:
                rows.append((os.fsencode(name), *entry))
        rows += [(os.fsencode(name) + b"/", "40000", self._tree(below)) for name, below in folders.items()]
        rows.sort()
        if self._malformed and rows and self.rng.random() < 0.2:
            rows.append(self.rng.choice(rows))
            self.rng.shuffle(rows)
        return self.store(
            "tree",
            b"".join(b"%s %s\0" % (mode.encode(), name.rstrip(b"/")) + bytes.fromhex(oid) for name, mode, oid in rows),
        )


def overlap(one, other):
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def git_says_reaches(repo, tips, commit):
    return not repo.text("rev-list", "-1", "--topo-order", commit, *(f"^{tip}" for tip in tips), "--")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_running_diff_tree_compares_as_a_new_one(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(trees, "_PAIRS_TO_A_PROCESS", 7)
    past = History(tmp_path / "repo", seed, malformed=True)
    repo = past.open()
    for _ in range(40):
        old, new = past.rng.choices([*past.trees, repo.empty_tree, *past.commits[-2:]], k=2)
        assert repo.differences(old, new) == TreeDiffs(repo).once(old, new)


def test_a_comparison_may_be_longer_than_a_pipe(tmp_path):
    past = History(tmp_path / "repo", 0, length=1)
    rows = (b"100644 %05ddone\n\0" % number + bytes.fromhex(past.blobs[0]) for number in range(3000))
    assert len(past.open().path_changes("", past.store("tree", b"".join(rows)))) == 3000


def test_a_tree_that_cannot_be_read_is_no_empty_comparison(tmp_path):
    past = History(tmp_path / "repo", 0, length=4)
    repo, missing = past.open(), "1" * 40
    holed = past.store("tree", b"100644 a\0" + bytes.fromhex(past.blobs[0]) + b"40000 b\0" + bytes.fromhex(missing))
    for number, broken in enumerate((missing, holed, past.blobs[0], past.store("tree", b"junk"))):
        with pytest.raises(CannotCheck, match="diff-tree"):
            repo.path_changes("", broken)
        assert repo.differences("", past.trees[number]) == TreeDiffs(repo).once(repo.empty_tree, past.trees[number])


@pytest.mark.parametrize("seed", [0, 1])
def test_a_full_id_names_the_commit_that_rev_parse_finds(tmp_path, seed):
    past = History(tmp_path / "repo", seed, length=3)
    repo, tip = past.open(), past.commits[-1]
    tag = past.store("tag", f"object {tip}\ntype commit\ntag v1\ntagger T <t@example.com> 1 +0000\n\n".encode())
    others = tag, past.trees[0], past.blobs[0], "1" * len(tip), past.store("commit", b"junk")
    (past.folder / "refs/heads" / past.commits[0]).write_text(tip + "\n")
    for name in (*past.commits, *others, tip):
        assert repo.commit(name) == repo.commit(f"{name}^0")
    assert repo.commit(tag).id == tip
    late = History(tmp_path / "other", seed + 2, length=1).commits[0]
    assert repo.commit(late) is None
    shutil.copytree(tmp_path / "other/objects", past.folder / "objects", dirs_exist_ok=True)
    assert repo.commit(late).id == late


@pytest.mark.parametrize("seed", SEEDS)
def test_head_is_the_commit_that_rev_parse_finds_wherever_it_moves(tmp_path, seed):
    past = History(tmp_path / "repo", seed, length=6)
    tag = past.store(
        "tag", f"object {past.commits[0]}\ntype commit\ntag v1\ntagger T <t@example.com> 1 +0000\n\n".encode()
    )
    (past.folder / "refs/heads/HEAD").write_text(past.commits[1] + "\n")
    repo = past.open()
    for _ in range(20):
        target = past.rng.choice([*past.commits, tag, past.trees[0], "1" * len(tag)])
        (past.folder / "refs/heads/main").write_text(target + "\n")
        (past.folder / "HEAD").write_text(
            past.rng.choice([target, "ref: refs/heads/main", "ref: refs/heads/new"]) + "\n"
        )
        repo = past.open() if past.rng.random() < 0.5 else repo
        assert repo.commit("HEAD") == repo.commit("HEAD^0")


def test_a_command_that_was_started_early_answers_only_once(tmp_path):
    past = History(tmp_path / "repo", 0, length=1)
    repo = past.open()
    repo.start_early(*ASK_BRANCH)
    assert repo.text(*ASK_BRANCH) == "refs/heads/main"
    (past.folder / "HEAD").write_text("ref: refs/heads/other\n")
    assert repo.text(*ASK_BRANCH) == "refs/heads/other"


def test_libgit2_gives_the_sizes_that_git_does(tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "_WORTH_LIBGIT2", 1)
    past = History(tmp_path / "repo", 0, length=4)
    repo = past.open()
    repo.objects.tree(past.trees[0])
    for oid in (*past.blobs, *past.trees, repo.empty_tree):
        assert repo.objects.size(oid) == int(repo.text("cat-file", "-s", oid))
    with pytest.raises(CannotCheck):
        repo.objects.size("1" * 40)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shallow", [False, True])
def test_a_near_ancestor_is_one_that_git_finds(tmp_path, seed, shallow):
    past = History(tmp_path / "repo", seed, length=40)
    if shallow:
        (past.folder / "shallow").write_text("".join(f"{commit}\n" for commit in past.commits[20:24]))
    repo = past.open()
    for _ in range(30):
        commit, *tips = past.rng.choices(past.commits, k=past.rng.choice([1, 2, 2, 2, 3]))
        assert repo.reaches(tips, commit) == git_says_reaches(repo, tips, commit)


def test_an_ancestor_behind_a_wrong_clock_is_left_to_git(tmp_path):
    past = History(tmp_path / "repo", 0, length=1)
    chain = [past.commit(past.trees[0], [], 5000)]
    for date in range(12):
        chain.append(past.commit(past.trees[0], chain[-1:], date))
    repo = past.open()
    assert repo.reaches(chain[-1:], chain[0]) == git_says_reaches(repo, chain[-1:], chain[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_following_changes_finds_the_contracts_and_links_that_a_search_does(tmp_path, seed):
    past = History(tmp_path / "repo", seed, malformed=True)
    repo = past.open()
    contracts, links = TrackedContracts(repo), ControlFileLinks(repo)
    for old, new in pairwise([*past.trees, *past.rng.sample(past.trees, 4)]):
        trees = list(dict.fromkeys([new, old]))
        for name in PLANS:
            assert contracts.named(trees, name) == TrackedContracts(repo).named(trees, name)
        assert sorted(links.of(old)) == sorted(ControlFileLinks(repo).of(old))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_short_range_is_read_as_a_long_one(tmp_path, seed, monkeypatch):
    past = History(tmp_path / "repo", seed)
    repo = past.open()

    def read(base, tip):
        ref = history.SinceBases(repo, tip)
        ref.read(base)
        copies = [place for plan in PLANS for place in ref.approved_copies(base, plan, past.commits[-1])]
        return ref.since, [(place.files.id, place.folder) for place in copies]

    ranges = [sorted(past.rng.sample(past.commits, 2), key=past.commits.index) for _ in range(10)]
    short = [read(*pair) for pair in ranges]
    monkeypatch.setattr(history, "_FEW_COMMITS", 0)
    assert short == [read(*pair) for pair in ranges]


@pytest.mark.parametrize("few", [0, 200])
def test_a_submission_has_landed_though_its_tree_is_out_of_order(tmp_path, few, monkeypatch):
    monkeypatch.setattr(history, "_FEW_COMMITS", few)
    past = History(tmp_path / "repo", 0, length=1)
    blob = bytes.fromhex(past.blobs[0])
    inner = past.store("tree", b"40000 submissions\0" + bytes.fromhex(past.store("tree", b"100644 a.json\0" + blob)))
    tree = past.store("tree", b"100644 z\0" + blob + b"40000 .delegation-audit\0" + bytes.fromhex(inner))
    repo, commit = past.open(), past.commit(tree, [], 1)
    assert list(history.landed_in(repo, repo.commits([commit])).values()) == [commit]


def test_large_values_leave_the_cache_sooner_than_small_ones():
    for size, kept in ((1, 50), (10, 20), (1000, 16)):
        recent = Recent(50, 200)
        for key in range(100):
            recent.get(key, lambda _, size=size: "x" * size)
        assert recent.get(100 - kept, lambda _: "") and not recent.get(99 - kept, lambda _: "")
