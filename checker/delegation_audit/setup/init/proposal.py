"""What `init` would write. Making a proposal changes nothing, and whatever can be refused is refused by then."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tomlkit import TOMLDocument

from delegation_audit.actions.people.roster import roster
from delegation_audit.errors import CannotCheck
from delegation_audit.guard.agents import agent_named
from delegation_audit.guard.call import is_within
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.journal.records.roles import APPROVER, COMMITTER
from delegation_audit.setup import active, agents, hosts, hosts_github, hosts_gitlab, install, manual_setup
from delegation_audit.setup.hook_locations import CLIENT_HOOKS
from delegation_audit.setup.init import agents_md, prettier, text_files
from delegation_audit.setup.init.first_policy import Lead, fill_in
from delegation_audit.setup.init.survey import Survey
from delegation_audit.setup.manual_setup import ManualSetup
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.policy import choice, editing, key_files, keys, policies
from delegation_audit.store.policy.key_files import KeyFile
from delegation_audit.system.git.repo import Repo

IGNORE_FILE = ".gitignore"
_IGNORE_PLANS = "# Plans are shared by `delegation-audit publish`.\n**/.dwp/*\n"
_HOSTS = {"github": "GitHub", "gitlab": "GitLab"}
_CI_FILES = {
    "github": (hosts_github.WORKFLOW, *hosts_github.RULESETS, ".github/CODEOWNERS"),
    "gitlab": (hosts_gitlab.JOBS, hosts_gitlab.PIPELINE),
}
_ORIGIN = "that init would write"


class Wishes(NamedTuple):
    """What the person asked for. The survey stands in for the rest."""

    agents: Sequence[str] = ()
    ci: str | None = None
    protect: bool = False
    key: str | None = None
    setup: str | None = None
    checks: Sequence[str] | None = None


class PlannedWrite(NamedTuple):
    """One thing that `init` offers to write: where, a description, and the function that does it."""

    target: str
    what: Sequence[str]
    do: Callable[[], Iterable[str]]  # yields the lines to print
    question: str | None = None  # what to ask, if a person may turn down this write alone


class InitProposal(NamedTuple):
    """All that `init` would write, with what `steps.py` needs in order to list the rest."""

    writes: list[PlannedWrite]
    policy: Policy  # as it will be
    lead: Lead | None
    agents: Sequence[str]
    host: str | None
    manual_hooks: ManualSetup | None
    host_steps: Sequence[str]
    notes: list[str]


def propose(repo: Repo, survey: Survey, wishes: Wishes) -> InitProposal:
    lead, host = _lead(repo, survey, wishes), wishes.ci or survey.host
    names = list(dict.fromkeys(wishes.agents or survey.agents))
    policy, policy_write = _policy(repo, survey, lead, wishes)
    manual, hooks_write = _hooks(repo)
    writes = [policy_write, hooks_write, *(_guard(repo, name) for name in names), _ignore_plans(repo, policy)]
    host_steps: Sequence[str] = ()
    if host:
        has_witness, protects = policy.witnesses is not None, policy.protect is not None
        commands = [policy.witness.setup or "", *policy.witness.checks]
        ci = hosts.ci_files(repo, host, survey.default_branch, survey.email, has_witness, protects, commands)
        for path, text in ci.files.items():
            writes.append(PlannedWrite(path, [f"for {_HOSTS[host]}"], partial(text_files.create, repo, path, text)))
        host_steps = ci.steps
    writes.append(_agents_md(repo, policy, host))
    writes.append(_ignore_for_prettier(repo, survey, own_files(names, host)))
    notes = [*_not_taken(policy, lead, wishes), *_not_found(repo, policy, survey, wishes)]
    kept = []
    for write in filter(None, writes):
        target = os.path.realpath(f"{repo.top}/{write.target}")
        if write is hooks_write or (is_within(target, repo.top) and not is_within(target, repo.common_dir)):
            kept.append(write)
        else:
            notes.append(f"{write.target} leads out of the repository's files, and is left as it is")
    return InitProposal(kept, policy, lead, names, host, manual, host_steps, notes)


def own_files(agent_names: Sequence[str], host: str | None) -> list[str]:
    """The settings, instructions and CI files that `init` writes or adds to, in this run or an earlier one."""
    return [*(agent_named(name).settings for name in agent_names), agents_md.FILE, *_CI_FILES.get(host or "", ())]


def _lead(repo: Repo, survey: Survey, wishes: Wishes) -> Lead | None:
    if not wishes.protect:
        if wishes.key is not None:
            raise CannotCheck("--key goes with --protect")
        return None
    if survey.email is None:
        raise CannotCheck("the key is listed under git's user.email, which is not set: `git config user.email ADDRESS`")
    if wishes.key is not None:
        file = key_files.read_key_file(os.path.abspath(os.path.expanduser(wishes.key)))
    elif survey.key is None:
        raise CannotCheck("--protect needs --key FILE: the SSH key with which you will approve plans and sign commits")
    elif keys.public_keys(survey.key):
        file = KeyFile(survey.key, survey.key)
    else:
        file = key_files.read_key_file(os.path.join(repo.top, os.path.expanduser(survey.key)))
    lead = Lead(key_files.checked_name(survey.email), file)
    key_files.signers_in(file, lead.name, APPROVER)
    return lead


def _policy(repo: Repo, survey: Survey, lead: Lead | None, wishes: Wishes) -> tuple[Policy, PlannedWrite | None]:
    for option, commands in (("--setup", [wishes.setup or ""]), ("--check", wishes.checks or ())):
        if not all(command.isprintable() for command in commands):
            raise CannotCheck(f"{option} takes one line of text")
    choice.on_disk(repo.top)  # refuses what is no file of the repository
    path, gains = f"{repo.top}/{POLICY_FILE}", list[str]()

    def change(document: TOMLDocument) -> None:
        gains[:] = fill_in(document, survey, lead, wishes.setup, wishes.checks)

    def write() -> Iterator[str]:
        editing.edit(path, change, _ORIGIN)
        yield f"wrote {POLICY_FILE}"

    before = editing.read(path)
    after = editing.edited(before, change, _ORIGIN)
    policy = policies.from_bytes(after, _ORIGIN)
    return policy, PlannedWrite(POLICY_FILE, list(gains) or ["the default rules"], write) if after != before else None


def _not_found(repo: Repo, policy: Policy, survey: Survey, wishes: Wishes) -> Iterator[str]:
    """Notes on the set-up and the checks that the witness is left without, though nobody asked for that."""
    if policy.witnesses is None:
        return
    is_new = choice.on_disk(repo.top).witnesses is None
    if is_new and wishes.setup is None and not policy.witness.setup:
        yield (
            "found no dependencies to install, so the witness has no set-up. Checks have no network: "
            "if they need something fetched, run init again with --setup CMD"
        )
    if wishes.checks is not None or policy.witness.checks:
        return
    if found := survey.projects.checks:
        options = shlex.join(word for check in found for word in ("--check", check))
        yield f"a task has to pass only its own checks. To require the project's tests too, run init with {options}"
    else:
        yield (
            "found no test command, so a task has to pass only its own checks. "
            "To require the project's tests too, run init again with --check CMD"
        )


def _not_taken(policy: Policy, lead: Lead | None, wishes: Wishes) -> Iterator[str]:
    """Notes on the wishes that are not met, because the policy already says something else."""
    if wishes.setup and policy.witness.setup != wishes.setup:
        yield f"the policy already has a setup, which stays: {policy.witness.setup}"
    if not set(wishes.checks or ()).issubset(policy.witness.checks):
        yield f"the policy already has its checks, which stay: {'; '.join(policy.witness.checks) or 'none'}"
    if lead is None:
        return
    for role in (APPROVER, COMMITTER):
        listed = set(keys.of_role(policy, role))
        given = keys.public_keys("\n".join(signer.line for signer in key_files.signers_in(lead.key, lead.name, role)))
        if not listed.issuperset(given):
            yield f"the policy already has its {role.name}s, so the key is not added: `people add` does that"
    for listing in roster(policy):
        if listing.problem and listing.is_of(lead.name):
            yield f"a key of {lead.name} counts for nothing as {listing.role}: it {listing.problem}"


def _hooks(repo: Repo) -> tuple[ManualSetup | None, PlannedWrite | None]:
    needed = [hook for hook in CLIENT_HOOKS if not active.is_set_in_config(repo, hook)]
    manual = manual_setup.needed_for(repo, needed) if needed else None
    if manual and manual.steps:
        return manual, None
    if (manual and manual.is_in_use) or all(active.is_active(repo, hook) for hook in needed):
        return None, None
    what = ["check each commit and push. A hook that is already there is kept, and runs first"]
    return None, PlannedWrite("git's hooks", what, partial(install.install, repo, server=False, policy=None))


def _guard(repo: Repo, name: str) -> PlannedWrite | None:
    agent = agent_named(name)
    if agents.is_in_project(repo, name):
        return None
    return PlannedWrite(agent.settings, [f"the guard, for {agent.title}"], partial(agents.add_to_project, repo, name))


def _ignore_plans(repo: Repo, policy: Policy) -> PlannedWrite | None:
    """The write that makes git ignore plans. None if the team has already chosen whether git tracks them."""
    if (
        ".dwp" in text_files.text_in(repo, IGNORE_FILE)
        or policy.plans != Policy().plans
        or read_checkout(repo, policy).in_index
    ):
        return None
    what = ["git ignores plans, and `publish` shares them"]
    return PlannedWrite(IGNORE_FILE, what, partial(text_files.append, repo, IGNORE_FILE, _IGNORE_PLANS))


def _ignore_for_prettier(repo: Repo, survey: Survey, paths: list[str]) -> PlannedWrite | None:
    lines = prettier.lines_to_add(text_files.text_in(repo, prettier.IGNORE_FILE), paths)
    if not survey.uses_prettier or not lines:
        return None
    what = ["Prettier leaves plans, submissions and these files as they are"]
    return PlannedWrite(prettier.IGNORE_FILE, what, partial(text_files.append, repo, prettier.IGNORE_FILE, lines))


def _agents_md(repo: Repo, policy: Policy, host: str | None) -> PlannedWrite | None:
    text = text_files.text_in(repo, agents_md.FILE)
    block = agents_md.block(policy.approvers is not None, policy.protect is not None, host)
    question = f"Tell agents their part in {agents_md.FILE}?"
    if agents_md.MARK not in text:
        add = partial(text_files.append, repo, agents_md.FILE, block)
        return PlannedWrite(agents_md.FILE, ["a short block that tells an agent its part"], add, question)
    if old := agents_md.outdated_block(text.replace("\r\n", "\n"), block):
        renew = partial(text_files.replace, repo, agents_md.FILE, old, block)
        return PlannedWrite(agents_md.FILE, ["the block that init wrote, brought up to date"], renew, question)
    return None
