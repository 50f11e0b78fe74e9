"""The paths that an agent does not write by hand, and what it can do instead."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.guard import stat_cache
from delegation_audit.guard.agents import AGENTS, PROJECT_SETTINGS
from delegation_audit.guard.call import Write, is_within
from delegation_audit.guard.checkouts import upwards
from delegation_audit.guard.context import folder_of
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import is_inside
from delegation_audit.journal.records.policy import POLICY_FILE
from delegation_audit.system.git.repo import Repo


class Kind(NamedTuple):
    """What a guarded path is called in a denial, and what to do instead of writing it."""

    name: str
    instead: str


_OR_REPAIR = " If the plan is damaged, run `delegation-audit repair` on it."
_ASK = "Say what you want changed and why, and ask a person."
JOURNAL = Kind("a plan's journal", "Record events with DWP's ledger.py or `delegation-audit delegate`." + _OR_REPAIR)
_WRITTEN = Kind("a record that a plan's writer keeps", "Let DWP's ledger.py write it." + _OR_REPAIR)
_LOGS = Kind("a plan's gate logs", "Run the gate through DWP's ledger.py, which writes the log.")
_SIGNED = Kind("a plan's signatures", "Ask a person if one is missing or wrong.")
_CONTRACT = Kind("a contract that events cite", "Draft the change in another file, and ask a person to amend the plan.")
_DIGESTED = Kind("a result or prompt whose digest is on record", "Put new text in another file." + _OR_REPAIR)
_POLICY = Kind("the policy that you are checked by", _ASK)
_GITS = Kind("git's hooks or configuration", "Use `git config` for other settings. For the hooks, ask a person.")
_OURS = Kind("what plans are compared with", "Use `delegation-audit repair` or `restore`, or ask a person.")
_SETTINGS = Kind("an agent's hook settings", _ASK)


def reaches(write: Write, path: str) -> bool:
    """Whether a write changes this path or something in it."""
    return is_within(write.path, path) or (write.tree and is_within(path, write.path) and os.path.lexists(path))


def is_journal(name: str) -> bool:
    return name == layout.JOURNAL or bool(layout.ARCHIVE.fullmatch(name))


def of_repository(repo: Repo, session_folder: str) -> dict[str, Kind]:
    """The guarded paths outside plans: the policy, git's hooks and config, our refs, and agents' settings.

    An agent that is started in a subfolder reads its settings there.
    """
    common = repo.common_dir
    hooks = os.path.join(repo.top, repo.text("rev-parse", "--git-path", "hooks"))
    gits = [f"{common}/hooks", *git_configs(repo)]
    # A hooks path of /dev/null or `.` holds more than hooks.
    if hooks != os.devnull and not is_within(repo.top, os.path.realpath(hooks)):
        gits.append(hooks)
    projects = [repo.top, os.path.expanduser("~")]
    projects += [folder for folder in upwards(session_folder) if is_within(folder, repo.top) and os.path.isdir(folder)]
    settings = [f"{folder}/{name}" for folder in dict.fromkeys(projects) for name in PROJECT_SETTINGS]
    settings += [path for agent in AGENTS.values() for path in (agent.user_path, *agent.user_switch_paths)]
    named = {
        f"{repo.top}/{POLICY_FILE}": _POLICY,
        **dict.fromkeys(gits, _GITS),
        **dict.fromkeys([f"{common}/refs/delegation-audit", f"{repo.git_dir}/{stat_cache.FILE}"], _OURS),
        **dict.fromkeys(settings, _SETTINGS),
    }
    return {spelling: kind for path, kind in named.items() for spelling in (path, os.path.realpath(path))}


def git_configs(repo: Repo) -> list[str]:
    home = os.path.expanduser("~")
    users = f"{home}/.gitconfig", f"{os.environ.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config"
    return [f"{repo.common_dir}/config", f"{repo.git_dir}/config.worktree", *users]


def of_plan(replay: Replay) -> dict[str, Kind]:
    """A plan's guarded paths. A plan with no event has none: it is a draft, or is older than journals."""
    if not replay.lines:
        return {}
    named = {
        **dict.fromkeys(filter(is_journal, [layout.JOURNAL, *replay.place.listing()]), JOURNAL),
        **dict.fromkeys([layout.MANIFEST, layout.SNAPSHOT], _WRITTEN),
        layout.GATES: _LOGS,
        **dict.fromkeys([layout.SEAL, layout.PENDING_SEAL, layout.APPROVALS], _SIGNED),
        **dict.fromkeys(_cited_contracts(replay), _CONTRACT),
        **dict.fromkeys(_digested(replay), _DIGESTED),
    }
    folder = folder_of(replay.place)
    return {f"{folder}/{inner}": kind for inner, kind in named.items()}


def _cited_contracts(replay: Replay) -> Iterator[str]:
    yield layout.CONTRACT
    approved = replay.state.revisions.approved
    cited = {contract.revision for contract in replay.chain.by_id.values() if contract.id in approved}
    for name in replay.place.listing(layout.REVISIONS):
        match = layout.REVISION.fullmatch(name) or layout.PENDING_REVISION.fullmatch(name)
        if match and int(match[1]) in cited:
            yield f"{layout.REVISIONS}/{name}"


def _digested(replay: Replay) -> Iterator[str]:
    """The prompts and results in the plan whose digests are on record.

    A prompt may be put in its folder after the launch. A result outside the plan is source, and may change.
    """
    place = replay.place
    for delegation_id in replay.state.delegations:
        delegation = replay.state.delegations[delegation_id]
        folder, end = delegation.folder, delegation.end
        if delegation.prompt_digest:
            yield from (f"{folder}/{name}" for name in layout.PROMPTS if name in place.listing(folder))
        if end and end.result_digest and end.result_path:
            inside = (file.path for file in place.cited(end.result_path) if is_inside(file.path, place.folder))
            yield from (path.removeprefix(f"{place.folder}/") for path in inside)
