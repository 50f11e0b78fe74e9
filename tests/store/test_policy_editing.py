"""Edits of the policy, in each layout that TOML allows."""

import itertools
import tomllib

import pytest

from delegation_audit.journal.records.policy import Waiver
from delegation_audit.store.policy import editing
from plans import write

GAPS = ["", " ", "\n  ", ' # it\'s, [a] "note"\n', "\n  # kept\n\n\t"]
APPROVALS = "approvals = { allowed_signers = [] }\n"
TABLES = [
    "[protect]\nrefs = LIST  # kept\n\n[rules]\n",
    "protect.refs = LIST\nenforce = true\nprotect.committers = []",
    "protect = { refs = LIST }  # kept\n",
    "[ 'protect' ]\n  \"refs\"=LIST\n[rules]\n[[protect.reviews]]\npaths = ['a']\ncount = 1\n",
]


def lists(first, second):
    """Lists of no, one and two entries, with each kind of gap around each comma."""
    yield from (f"[{gap}]" for gap in GAPS)
    for before, after in itertools.product(GAPS, repeat=2):
        yield f"[{before}{first}{after}]"
        yield f"[{first}{before},{after}]"
        yield f"[{first}{before},{after}{second}{before}]"


def changed(text, change):
    after = editing.edited(text.encode(), change, "edited").decode()
    assert after.count("# kept") == text.count("# kept")
    return after


@pytest.mark.parametrize("table", TABLES)
def test_a_list_in_any_layout_gains_and_loses_an_entry(table):
    for listed in lists("'refs/heads/a#,'", '"""refs/heads/b"""'):
        text = APPROVALS + table.replace("LIST", listed)
        refs = tomllib.loads(text)["protect"]["refs"]
        after = changed(text, lambda document: editing.append(document, "protect", "refs", "refs/heads/new"))
        assert tomllib.loads(after)["protect"]["refs"] == [*refs, "refs/heads/new"]
        assert after.count("note") == text.count("note")
        for index in range(len(refs)):
            after = changed(text, lambda document, index=index: document["protect"]["refs"].pop(index))
            assert tomllib.loads(after)["protect"]["refs"] == refs[:index] + refs[index + 1 :]


@pytest.mark.parametrize(
    "text",
    [
        "witness.isolation = 'none'\nenforce = true\n[rules]\n",
        "witness.isolation = 'none'\nenforce = true\nwitness.setup = 'make'\n",
        "witness = {isolation = 'none'}",
        "[witness] # kept",
        "[[protect.reviews]]\npaths = ['a']\ncount = 1\n[witness]\n[protect]\nrefs = []\n",
        "[[protect.reviews]]\npaths = ['a']\ncount = 1\n[rules]\n# kept",
        "protect.refs = []\n",
    ],
)
def test_a_table_in_any_layout_gains_its_lists(text):
    def change(document):
        document["shared_paths"] = ["uv.lock"]
        editing.append(document, "protect", "refs", "refs/heads/main")
        editing.table_in(document, "witness")["allowed_signers"] = []
        editing.append(document, "witness", "checks", "make test")

    after = tomllib.loads(changed(APPROVALS + text, change))
    assert (after["protect"]["refs"], after["witness"]["checks"]) == (["refs/heads/main"], ["make test"])


def test_a_list_of_waivers_in_any_layout_gains_one(tmp_path):
    first, second = (f"{{ fingerprint = '{digit * 16}', reason = 'a, #b' }}" for digit in "12")
    for listed in lists(first, second):
        file = write(tmp_path / "policy.toml", f"waivers = {listed}\n")
        before = tomllib.loads(file.read_text())["waivers"]
        for reason in ("First", "A\nbetter one"):
            editing.add_waiver(str(file), "3" * 16, Waiver(reason, "ana", "2030-01-31T00:00:00Z", None))
        *kept, new = tomllib.loads(file.read_text())["waivers"]
        assert kept == before and new["reason"] == "A\nbetter one"
