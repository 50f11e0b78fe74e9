"""Fetching, listing and packing records, however many there are. Each short cut is held against the long way."""

import random

import pytest

from delegation_audit.actions.context import Context
from delegation_audit.journal.model.signatures import Verified
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.records import statements
from delegation_audit.store import refs
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.delegation_index import DelegationIndex
from delegation_audit.store.fetching import fetch_all
from delegation_audit.store.refs import CHANGES, FETCHED, NAMESPACE, PLANS, STATEMENTS, STORES, RefView, copy_of
from delegation_audit.system.git import transfer
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import Rewound
from harness import Git, script

FEW, MANY = 3, refs.MOST_NAMED + 5


def plan_ref(number):
    return f"{PLANS.local}PLAN_{number}/{number:012x}"


def point(repo, tips):
    """None deletes a ref."""
    lines = (f"update {ref} {tip}\n" if tip else f"delete {ref}\n" for ref, tip in tips.items())
    repo("update-ref", "--stdin", stdin="".join(lines))


def chain(repo, length):
    """Commits, each the child of the one before."""
    tree, commits = repo.text("mktree"), []
    for number in range(length):
        commits.append(repo.text("commit-tree", "-m", number, *(["-p", commits[-1]] if commits else []), tree))
    return commits


def files_below(repo, folder):
    return [path for path in (repo.path / folder).rglob("*") if path.is_file()]


def opened(repo):
    return Repo(str(repo.path))


@pytest.fixture
def host(tmp_path):
    return Git.init(tmp_path / "host.git", "--bare", "--template=", hooks=False)


@pytest.fixture
def clone_of(host, tmp_path):
    def clone(name):
        repo = Git.init(tmp_path / name, "--bare", "--template=", hooks=False)
        repo("remote", "add", "origin", host.path)
        return repo

    return clone


@pytest.mark.parametrize("size", [FEW, MANY])
def test_a_fetch_ends_as_gits_fetch_of_every_record_does(host, clone_of, size):
    """Records come, move on, are rewound and go, and their copies are deleted here."""
    chance, commits, ours, gits = random.Random(size), chain(host, 3), clone_of("ours"), clone_of("gits")
    names = [f"{store.local}name{number}" for store in STORES for number in range(0, size * 5, 5)]
    refspecs = [f"{store.local}*:{store.fetched_from('origin')}*" for store in STORES]
    for _ in range(6):
        point(host, {ref: chance.choice([*commits, None]) for ref in chance.sample(names, len(names) // 2)})
        deleted = dict.fromkeys(copy_of(ref, "origin") for ref in chance.sample(names, 2))
        point(ours, deleted)
        point(gits, deleted)
        if gits("fetch", "origin", *refspecs, expect=None).returncode:
            with pytest.raises(Rewound):
                fetch_all(opened(ours), "origin")
        else:
            fetch_all(opened(ours), "origin")
        assert opened(ours).refs(NAMESPACE) == opened(gits).refs(NAMESPACE)


def test_an_idle_fetch_brings_nothing_but_mends_a_deleted_copy(host, clone_of):
    clone = clone_of("clone")
    point(host, dict.fromkeys(map(plan_ref, range(FEW)), chain(host, 1)[0]))
    assert len(fetch_all(opened(clone), "origin")) == FEW
    assert fetch_all(opened(clone), "origin") == []
    point(clone, {copy_of(plan_ref(1), "origin"): None})
    assert fetch_all(opened(clone), "origin") == [plan_ref(1)]
    assert len(opened(clone).refs(FETCHED)) == FEW


@pytest.mark.parametrize("shows_forced_updates", ["true", "false"])
def test_every_fetch_says_that_a_record_was_rewound(host, clone_of, shows_forced_updates):
    clone, (first, second) = clone_of("clone"), chain(host, 2)
    clone("config", "fetch.showForcedUpdates", shows_forced_updates)
    point(host, {plan_ref(1): second})
    fetch_all(opened(clone), "origin")
    point(host, {plan_ref(1): first})
    for _ in range(2):
        with pytest.raises(Rewound):
            fetch_all(opened(clone), "origin")
    assert opened(clone).refs(FETCHED) == {copy_of(plan_ref(1), "origin"): second}


@pytest.mark.git2_formats
def test_a_first_fetch_leaves_no_heap_of_files_and_no_heap_of_lines(host, clone_of):
    clone, (first, second), plans = clone_of("clone"), chain(host, 2), refs.MOST_LOOSE + 1
    point(host, dict.fromkeys(map(plan_ref, range(plans)), first))
    assert clone.cli("fetch").out == f"fetched {plans} checkpoints\n"
    assert files_below(clone, "refs") + files_below(clone, "logs") == []
    assert clone.cli("fetch").out == "fetched nothing new\n"
    point(host, {plan_ref(7): second, STATEMENTS.local + "tree": first})
    lines = [copy_of(plan_ref(7), "origin"), "fetched 1 checkpoint, statements for 1 tree"]
    assert clone.cli("fetch").out.splitlines() == lines


@pytest.mark.git2_formats
def test_refs_are_packed_only_once_many_are_loose(host):
    (commit,) = chain(host, 1)
    point(host, dict.fromkeys(map(plan_ref, range(refs.MOST_LOOSE)), commit))
    refs.pack_if_many_loose(opened(host))
    assert not (host.path / "packed-refs").exists()
    point(host, {CHANGES.local + "one-more": commit})
    before = opened(host).refs()
    refs.pack_if_many_loose(opened(host))
    assert files_below(host, "refs") == [] and opened(host).refs() == before


def test_packing_gives_way_to_another_process(host):
    point(host, dict.fromkeys(map(plan_ref, range(refs.MOST_LOOSE + 1)), chain(host, 1)[0]))
    host("config", "core.packedRefsTimeout", "0")
    lock = host.write("packed-refs.lock", "")
    refs.pack_if_many_loose(opened(host))
    assert lock.exists() and len(opened(host).refs()) == refs.MOST_LOOSE + 1


@pytest.mark.git2_formats
def test_a_checkpoint_has_a_reflog_and_its_copy_has_none(host):
    (commit,) = chain(host, 1)
    refs.move_refs(opened(host), [(plan_ref(1), commit, None)], "Checkpoint")
    PLANS.note_published(opened(host), "origin", {plan_ref(1): commit})
    assert files_below(host, "logs") == [host.path / "logs" / plan_ref(1)]


@pytest.mark.parametrize("size", [0, FEW, MANY])
def test_narrow_listings_of_checkpoints_agree_with_a_listing_of_all_refs(host, size):
    (commit,) = chain(host, 1)
    local = [*map(plan_ref, range(size)), PLANS.local + "A-no-checkpoint", STATEMENTS.local + "tree"]
    point(host, dict.fromkeys([*local, *(copy_of(ref, name) for ref in local for name in ("origin", "a/b"))], commit))
    repo = opened(host)
    every = checkpoint_refs.list_checkpoints(repo, "refs/")
    assert len(every) == 3 * size
    assert checkpoint_refs.list_checkpoints(repo, NAMESPACE) == every
    assert checkpoint_refs.list_checkpoints(repo, FETCHED) == every[size:]
    plans = [f"PLAN_{number}" for number in range(1, size + 1)]
    for view in (RefView.of_clone(repo), RefView.of_server(repo), RefView.of_remote(repo, "other"), RefView(repo, ())):
        visible = checkpoint_refs.visible_checkpoints(view)
        assert checkpoint_refs.has_checkpoint(view) == bool(visible)
        assert checkpoint_refs.checkpoints_of(view, plans) == [row for row in visible if row.plan in plans]


def test_the_latest_statements_are_those_of_each_recent_tree(shop):
    def verify(*_):
        return Verified(None, None, True)

    repo, trees = opened(shop), [shop.text("rev-parse", "HEAD^{tree}"), *(digit * 40 for digit in "123")]
    for second, tree in enumerate(trees):
        for ref in (STATEMENTS.local + tree, copy_of(STATEMENTS.local + tree, "origin")):
            files = shop.text("mktree", stdin=f"100644 blob {refs.write_blob(repo, ref.encode())}\t{len(ref)}\n")
            commit = shop.text(
                "commit-tree", "-m", "Witness", files, env={"GIT_COMMITTER_DATE": f"@{second + 1} +0000"}
            )
            point(shop, {ref: commit})
    view, recent = RefView.of_clone(repo), [trees[0], trees[3], trees[2]]
    expected = [stored for tree in recent for stored in statements.for_tree(view, tree, (), verify)]
    assert len(expected) == 6 and statements.latest(repo, (), verify, most=4) == expected


@pytest.mark.slow
def test_more_refs_than_one_push_takes_are_all_sent_but_the_refused_one(host, clone_of):
    clone = clone_of("clone")
    tips = dict.fromkeys(map(plan_ref, range(1003)), chain(clone, 1)[0])
    script(host.path / "hooks/pre-receive", f"! grep {plan_ref(1001)} >/dev/null")
    sent, said = transfer.push_refs(opened(clone), "origin", tips)
    del tips[plan_ref(1001)]
    assert sent == list(tips) and opened(host).refs() == tips and plan_ref(1001) in said[0]


def test_a_delegation_is_found_alike_before_and_after_many_other_plans_were_asked_for(shop, ignored):
    repo = opened(shop)
    tip = repo.refs(ignored.ref)[ignored.ref]
    point(shop, {copy_of(ignored.ref, "origin"): tip})
    view = RefView.of_clone(repo)._replace(arriving={ignored.ref: tip})
    fresh, worn = (DelegationIndex(view, Context(repo, Policy()).auditor, [], []) for _ in range(2))
    for number in range(MANY):
        assert worn.find(f"PLAN_{number}/d1") == []
    for index in (fresh, worn):
        assert [recorded.name for recorded in index.find(f"{ignored.name}/d1")] == [f"{ignored.name}/d1"]
    assert len(worn.consulted) == 2 and worn.consulted == fresh.consulted
