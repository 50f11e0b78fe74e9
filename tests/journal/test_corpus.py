"""Plans from DWP's own writer, and forgeries of them, where the corpus lies beside this project."""

import re
import shutil

import pytest

from harness import SHARED, Git, errors, findings
from hints import follow, kept_by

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


def is_right(found, rules):
    return len(found) == 1 and found[0] in rules.split() if rules else found == []


@pytest.mark.parametrize(("root", "rules"), cases())
def test_from_disk(tmp_path, root, rules):
    copy(root, tmp_path / "shop")
    assert is_right(errors(tmp_path / "shop"), rules)


@pytest.mark.parametrize(("root", "rules"), cases())
@pytest.mark.slow
def test_from_the_index_and_through_a_push(tmp_path, root, rules):
    copy(root, tmp_path / "shop")
    shop = Git.init(tmp_path / "shop", hooks=False)
    shop("add", "-A")
    assert is_right(shop.rules("--staged", expect=int(bool(rules))), rules)
    shop.commit()
    shop("remote", "add", "origin", Git.init(tmp_path / "server.git", "--bare").path)
    said = shop.push(expect=int(bool(rules))).out
    assert is_right([part.partition("]")[0] for part in said.split("error[")[1:]], rules)


def _events(shop):
    files = shop.path.glob(".dwp/plans/*/journal*.ndjson")
    return {line for file in files for line in file.read_bytes().splitlines()}


def _records(shop):
    files = (path for path in shop.path.glob(".dwp/plans/**/*") if path.is_file())
    return {path: path.read_bytes() for path in files if re.match("journal|contract|manifest|result|prompt", path.name)}


def _follow_the_hints(shop):
    """Returns the errors that are left, whose hints must end at a person."""
    for _ in range(3):
        found = [one for one in findings(shop.path) if one.severity == "error"]
        if found and "byte order mark" in found[0].hint:
            file = shop.path / found[0].path
            file.write_bytes(file.read_text("utf-8-sig").encode())
        elif not found or not follow(shop, found[0].hint):
            break
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("name", "origin"), [(row[0], row[2]) for row in forgeries()])
@pytest.mark.parametrize("baseline", ["checkpoint", "commit", "none"])
def test_following_the_hints_keeps_no_forgery_and_loses_nothing(tmp_path, name, origin, baseline):
    shop = Git.init(tmp_path / "shop", hooks=False)
    copy(f"honest/{origin}", shop.path)
    honest = _events(shop)
    if baseline != "commit":
        shop.ignore_plans()
    if baseline == "checkpoint":
        shop.cli("checkpoint")
    shop.commit()
    records = _records(shop)
    shutil.rmtree(shop.path / ".dwp")
    copy(f"forged/{name}", shop.path)
    shop("add", "-A")
    forged, had = _events(shop) - honest, kept_by(shop)

    left = _follow_the_hints(shop)

    assert had <= kept_by(shop) and not (shop.path / ".delegation-audit.toml").exists()
    if left:
        assert baseline == "none" and all("ask a person" in one.hint for one in left), left
    elif name.startswith("worktree-") and name != "worktree-left-out":  # legal events, which the writer closes
        assert honest <= _events(shop) and any(b'"cancelled"' in line for line in _events(shop) - honest)
        shop("add", "-A")
    elif baseline == "none":
        assert not forged or not forged <= _events(shop)
    else:
        assert {
            path: data for path, data in _records(shop).items() if path in records and path.suffix != ".ndjson"
        } == {path: data for path, data in records.items() if path.suffix != ".ndjson"}
        assert honest <= _events(shop) and (not forged or not forged <= _events(shop))
    if baseline == "commit":
        assert shop.rules("--staged") == []
