"""The second phase: what events claim about files."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from delegation_audit.journal.model.audit import Probes
from delegation_audit.journal.model.inspection import Inspection
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation, State
from delegation_audit.journal.records import layout
from delegation_audit.journal.rules import briefs, digests, evidence, routing


class CitedFiles(NamedTuple):
    """Some of a plan's claims. Citations of other files are always looked into."""

    delegations: Iterable[str]
    logs: Iterable[str]


def at_stake(before: State, after: State, changed: Collection[str]) -> CitedFiles:
    """The claims that may come out otherwise once a journal has grown and these paths of its plan have changed.

    A claim reads its own folder or log and no other file, unless its result lies elsewhere, a link leads elsewhere, or
    the root has a folder of results too. The caller rules out the last two.
    """
    if after.intake.irregular:  # a repeated seq cites a log again
        return CitedFiles(after.delegations, after.logs)
    inside = (path.removeprefix(layout.DELEGATIONS + "/") for path in changed if path.startswith(layout.DELEGATIONS))
    launched = islice(after.delegations, len(before.delegations), None)
    names = [*after.results.roaming, *(path.partition("/")[0] for path in inside), *before.holdings.open, *launched]
    return CitedFiles(dict.fromkeys(names), dict.fromkeys([*changed, *islice(after.logs, len(before.logs), None)]))


def look_into(replay: Replay, probes: Probes, only: CitedFiles | None = None) -> Inspection:
    state, look = replay.state, Inspection(replay, probes)
    names, logs = only or (state.delegations, state.logs)
    for name in names:
        if name in state.delegations:
            _delegation(look, state.delegations[name])
    for path in logs:
        for cited in state.logs.get(path, ()):
            evidence.check_log(look, cited)
    for cited in state.citations.values():
        evidence.check_citation(look, cited)
    return look


def _delegation(look: Inspection, delegation: Delegation) -> None:
    digests.check_result(look, delegation)
    if folder := digests.own_files(look.place, delegation):
        for prompt in digests.check_prompts(look, delegation, folder):
            briefs.check_brief(look, delegation, prompt)
        briefs.check_secrets(look, folder)
        routing.check_folder(look, delegation, folder)
