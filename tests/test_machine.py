"""Output for programs, as a CI log receives it."""

from harness import cli


def test_each_annotation_names_its_rule_and_place_in_its_text(plan):
    plan.worked()
    for number in range(12):
        plan.end("d1", "failed", result=None, note=f"Try {number}.")
    *annotations, _ = cli("--format", "github", cwd=plan.root, expect=1).stdout.splitlines()
    places = [f".dwp/plans/{plan.name}/journal.ndjson:{line}: [already-terminal]" for line in range(6, 18)]
    assert [" ".join(line.split("::", 2)[2].split()[:2]) for line in annotations] == places
