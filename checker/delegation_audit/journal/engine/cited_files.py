"""The second phase: the files that events cite are as the events recorded them."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from delegation_audit.journal.model.audit import Inspection, Probes
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation, State
from delegation_audit.journal.records import layout
from delegation_audit.journal.rules import briefs, digests, evidence, routing


class CitedFiles(NamedTuple):
    """The delegations and gate logs whose files are to be checked. Any other cited file always is."""

    delegations: Iterable[str]
    logs: Iterable[str]


def to_recheck(before: State, after: State, changed: Collection[str]) -> CitedFiles:
    """The cited files to check again, once a journal has grown and these paths of its plan have changed.

    A delegation's check reads only its own folder, and a log's only that log, unless a result lies elsewhere, a link
    leads elsewhere, or the root has a folder of results too. The caller rules out the last two.
    """
    if after.intake.irregular:  # a repeated seq cites a log again
        return CitedFiles(after.delegations, after.logs)
    inside = (path.removeprefix(layout.DELEGATIONS + "/") for path in changed if path.startswith(layout.DELEGATIONS))
    launched = islice(after.delegations, len(before.delegations), None)
    names = [
        *after.results.outside_folder,
        *(path.partition("/")[0] for path in inside),
        *before.holdings.open,
        *launched,
    ]
    return CitedFiles(dict.fromkeys(names), dict.fromkeys([*changed, *islice(after.logs, len(before.logs), None)]))


def check_cited_files(replay: Replay, probes: Probes, only: CitedFiles | None = None) -> Inspection:
    """Checks results, prompts, requests, receipts, gate logs and other cited files: all, or `only` some."""
    state = replay.state
    inspection = Inspection(replay, probes)
    names, logs = only or (state.delegations, state.logs)
    for name in names:
        if name in state.delegations:
            _check_delegation(inspection, state.delegations[name])
    for path in logs:
        for cited in state.logs.get(path, ()):
            evidence.check_log(inspection, cited)
    for cited in state.citations.values():
        evidence.check_citation(inspection, cited)
    return inspection


def _check_delegation(inspection: Inspection, delegation: Delegation) -> None:
    """Checks a delegation's result, prompts, briefs and routing files, and searches its folder for secrets."""
    digests.check_result(inspection, delegation)
    if folder := digests.own_files(inspection.place, delegation):
        for prompt in digests.check_prompts(inspection, delegation, folder):
            briefs.check_brief(inspection, delegation, prompt)
        briefs.check_secrets(inspection, folder)
        routing.check_folder(inspection, delegation, folder)
