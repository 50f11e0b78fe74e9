"""Plans from DWP's own writer, and forgeries of them, where the corpus lies beside this project."""

import re
import shutil

import pytest

from harness import SHARED, Git, errors, findings

CORPUS = SHARED / "corpus"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not beside this checkout")


def copy(root, target):
    shutil.copytree(CORPUS / root, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for folder in target.glob("**"):
        folder.chmod(0o755)


def forgeries():
    """The name, the rules, and the honest root that each was made from."""
    lines = (CORPUS / "expected.tsv").read_text().splitlines()[1:] if CORPUS.is_dir() else []
    return [line.split("\t")[:3] for line in lines]


def cases():
    if not CORPUS.is_dir():
        return []
    honest = [(f"honest/{path.name}", "") for path in sorted((CORPUS / "honest").iterdir())]
    return honest + [(f"forged/{row[0]}", row[1]) for row in forgeries()]


@pytest.mark.parametrize(("root", "rules"), cases())
def test_from_disk_from_the_index_and_through_a_push(tmp_path, root, rules):
    def is_right(found):
        return len(found) == 1 and found[0] in rules.split() if rules else found == []

    copy(root, tmp_path / "shop")
    assert is_right(errors(tmp_path / "shop"))
    shop = Git.init(tmp_path / "shop", hooks=False)
    shop("add", "-A")
    assert is_right(shop.rules("--staged", expect=int(bool(rules))))
    shop.commit()
    shop("remote", "add", "origin", Git.init(tmp_path / "server.git", "--bare").path)
    said = shop.push(expect=int(bool(rules))).out
    assert is_right([part.partition("]")[0] for part in said.split("error[")[1:]])


def follow(found, shop):
    """Does what a hint says, and only what it says."""
    file, hint = shop.path / found.path, found.hint
    if "remove it" in hint or "remove the unfinished" in hint:
        file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:-1]))
    elif "byte order mark" in hint:
        file.write_bytes(file.read_text("utf-8-sig").encode())
    elif "keep one side" in hint:
        file.write_bytes(re.sub(rb"(?s)<<<<<<< HEAD\n|=======.*", b"", file.read_bytes()))
    elif "move state.json aside" in hint:
        file.rename(shop.path / "state.aside")
    elif "delegate cancel" in hint:
        name = found.message.split()[1]
        task = re.search(r"T-\w+", found.message)[0]
        shop.cli("delegate", "cancel", "--plan", file.parent, "--task", task, "--id", name)
    elif "delegation-audit restore" in hint:
        shop.cli("restore", found.plan)
    else:
        assert "waive" in hint, hint
        shop.cli("waive", found.fingerprint, "--reason", "Reviewed")


@pytest.mark.parametrize(("name", "origin"), [(row[0], row[2]) for row in forgeries()])
def test_following_the_hint_leads_to_a_passing_plan_with_nothing_lost(tmp_path, name, origin):
    def events():
        return {line for file in shop.path.glob(".dwp/plans/*/journal*") for line in file.read_bytes().splitlines()}

    shop = Git.init(tmp_path / "shop", hooks=False).ignore_plans()
    copy(f"honest/{origin}", shop.path)
    shop.cli("checkpoint")
    honest = events()
    shutil.rmtree(shop.path / ".dwp")
    copy(f"forged/{name}", shop.path)
    follow(next(found for found in findings(shop.path) if found.severity == "error"), shop)
    assert errors(shop.path) == []
    assert honest <= events()
