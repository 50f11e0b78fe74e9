"""Plans from DWP's own writer, and forgeries of them, where the corpus lies beside this project."""

import shutil

import pytest

from harness import SHARED, Git, errors

CORPUS = SHARED / "corpus"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not beside this checkout")


def cases():
    if not CORPUS.is_dir():
        return []
    rows = [line.split("\t") for line in (CORPUS / "expected.tsv").read_text().splitlines()[1:]]
    honest = [(f"honest/{path.name}", "") for path in sorted((CORPUS / "honest").iterdir())]
    return honest + [(f"forged/{row[0]}", row[1]) for row in rows]


@pytest.mark.parametrize(("root", "rules"), cases())
def test_from_disk_from_the_index_and_through_a_push(tmp_path, root, rules):
    def is_right(found):
        return len(found) == 1 and found[0] in rules.split() if rules else found == []

    shutil.copytree(CORPUS / root, tmp_path / "shop", copy_function=shutil.copyfile)
    for folder in (tmp_path / "shop").glob("**"):
        folder.chmod(0o755)
    assert is_right(errors(tmp_path / "shop"))
    shop = Git.init(tmp_path / "shop", hooks=False)
    shop("add", "-A")
    assert is_right(shop.rules("--staged", expect=int(bool(rules))))
    shop.commit()
    shop("remote", "add", "origin", Git.init(tmp_path / "server.git", "--bare").path)
    said = shop.push(expect=int(bool(rules))).out
    assert is_right([part.partition("]")[0] for part in said.split("error[")[1:]])
