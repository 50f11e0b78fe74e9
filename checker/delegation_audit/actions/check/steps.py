"""One tree against the trees that it comes from: a commit and its parents, or a ref's new tip and its old one."""

from collections.abc import Iterable

from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.rules import history
from delegation_audit.journal.rules.records import leftovers
from delegation_audit.store.plans.auditor import Assessment, AuditOptions, Auditor, Baseline
from delegation_audit.store.plans.lineage import Pairing
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.git.objects import Tree


def assess_tree(
    auditor: Auditor, outcome: Outcome, tree: Tree, pairing: Pairing, options: AuditOptions
) -> list[Assessment]:
    """Judges each plan of the pairing, and adds what is found to the outcome."""
    outcome.add(pairing.odd, options.commit)
    for last in map(auditor.replay, pairing.gone):
        if not last.skipped and not auditor.finish_of(last):
            outcome.add([history.removed(last)], options.commit)
    plans = []
    for folder, baselines in pairing.baselines.items():
        assessed = auditor.assess_in_its_time(Place(tree, folder), baselines, options)
        plans.append(assessed)
        outcome.count(assessed.audit)
        outcome.take(assessed.graded, options.commit, assessed.replay.policy)
        outcome.add(_new_leftovers(assessed.place, [] if options.everything else baselines), options.commit)
    return plans


def _new_leftovers(place: Place, baselines: list[Baseline]) -> list[Finding]:
    findings = list(leftovers(place))
    if not findings:
        return []
    had: set[str] = set()
    for baseline in baselines:
        if baseline.accepted is None:
            had.update(finding.fingerprint for finding in leftovers(baseline.place))
    return [finding for finding in findings if finding.fingerprint not in had]


def with_unchanged(pairing: Pairing, tree: Tree, folders: Iterable[str]) -> Pairing:
    """To list all that a tree has, each plan that is as a parent left it is judged against itself."""
    unchanged = {}
    for folder in sorted(folders):
        if folder in pairing.baselines:
            continue
        place = Place(tree, folder)
        if place.listing():
            unchanged[place.folder] = [Baseline(place)]
    return pairing._replace(baselines=pairing.baselines | unchanged)
