"""What is left for a person after `init`. It follows from how things stand, so a later run lists what remains."""

import os
import shlex
from collections.abc import Iterator
from urllib.parse import urlsplit

from delegation_audit.actions.approve import custody
from delegation_audit.actions.approve.signing import APPROVAL_KEY
from delegation_audit.actions.people import committing
from delegation_audit.actions.witness.signing import WITNESS_KEY
from delegation_audit.guard.agents import agent_named
from delegation_audit.guard.call import is_within
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.setup.init import agents_md, prettier
from delegation_audit.setup.init.proposal import IGNORE_FILE, InitProposal, own_files
from delegation_audit.setup.init.survey import Survey
from delegation_audit.setup.init.text_files import text_in
from delegation_audit.setup.manual_setup import ManualStep
from delegation_audit.setup.script import text_of
from delegation_audit.store.plans.find import read_checkout
from delegation_audit.store.policy import choice, keys
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote

_WITNESS_KEY_FILE = "~/delegation-audit-witness"
_MOST_PLANS = 20


def steps_left(repo: Repo, survey: Survey, proposal: InitProposal, written: list[str]) -> Iterator[ManualStep]:
    """The steps that a person still has to take, in order. `written` has the targets that this run wrote."""
    if manual := proposal.manual_hooks:
        if os.path.realpath(".") != repo.top:
            yield ManualStep("Go to the top of the repository", [shlex.join(["cd", repo.top])])
        yield ManualStep(f"The hooks are not active until you take the next steps, since {manual.reason}.", [])
        yield from manual.steps
    starts_approvals = proposal.policy.approvers is not None and _committed(repo).approvers is None
    plans = read_checkout(repo, proposal.policy)
    files, policy = _commits(repo, proposal, written)
    if files and proposal.host_steps:
        yield ManualStep("Some of the last steps below edit the CI files. Take those before you commit", [])
    if files:
        yield ManualStep("Commit the files", files)
    if policy and starts_approvals and plans.in_index:
        yield ManualStep("Push first, since the new policy refuses unsigned plans in a push", _push(repo, survey).lines)
    if policy:
        yield ManualStep("Commit the policy, by itself", policy)
    if files or policy:
        yield _push(repo, survey)
    if policy and (proposal.policy.witness.setup or proposal.policy.witness.checks):
        yield ManualStep("To try the set-up and the checks in the sandbox, run `delegation-audit witness run`", [])
    if files or policy:
        yield ManualStep("In each further clone, such as an agent's, run `delegation-audit install`", [])
    if proposal.lead and not repo.config(APPROVAL_KEY):
        what = "In the clone where you approve, name your key. It is safest where no agent works"
        yield ManualStep(what, [shlex.join(["git", "config", APPROVAL_KEY, _signing_key(proposal)])])
    if starts_approvals and plans.places:
        names = sorted({place.name for place in plans.places})
        commands = [shlex.join(["delegation-audit", "approve", name]) for name in names[:_MOST_PLANS]]
        yield ManualStep("Work on a plan now needs its approval. Sign each that is under way", commands)
    if proposal.host:
        yield from (ManualStep(step, []) for step in proposal.host_steps)
    else:
        yield from _plain_server(survey, proposal, is_new=bool(files or policy))


def warnings(repo: Repo, proposal: InitProposal) -> Iterator[str]:
    for agent in map(agent_named, proposal.agents):
        if agent.to_trust:
            yield f"{agent.title} runs the guard only once you {agent.to_trust}"
    has_block = agents_md.MARK in text_in(repo, agents_md.FILE)
    own = text_in(repo, "CLAUDE.md")
    if "claude" in proposal.agents and has_block and agents_md.FILE not in own and agents_md.MARK not in own:
        yield f"so that Claude Code reads {agents_md.FILE}, put the line `@{agents_md.FILE}` in CLAUDE.md"
    usable = custody.usable_keys(repo, proposal.policy)
    yield from map(str, usable)
    path = _signing_key(proposal)
    if not usable and any(not key.is_on_hardware for key in keys.public_keys(keys.public_half(path))):
        yield (
            f"{path} has no passphrase, so an agent that runs as you could sign with it: "
            f"give it one with `{shlex.join(['ssh-keygen', '-p', '-f', path])}`, or keep it on another machine"
        )
    if is_within(os.path.realpath(path), repo.top) and "PRIVATE KEY" in text_of(path):
        yield f"{path} is a private key inside the checkout, where it can be committed: move it out"


def _signing_key(proposal: InitProposal) -> str:
    """The lead's key as git's config should name it. Empty if there is no lead.

    That is the private half's path if the file is here, or else the public half, for ssh-agent to match.
    """
    if proposal.lead is None:
        return ""
    file = proposal.lead.key
    private = file.path.removesuffix(".pub")
    if os.path.isfile(private) and "PRIVATE KEY" in text_of(private):
        return private
    given = keys.public_keys(file.text)
    held = [key for key in keys.in_ssh_agent() if key in given]
    return f"key::{(held or given)[0].line}" if given else file.path


def _commits(repo: Repo, proposal: InitProposal, written: list[str]) -> tuple[list[str], list[str]]:
    """The commands that commit the other files, and those that commit the policy.

    The policy goes last and alone: the hook passes such a commit even if a plan does not meet the new rules yet.
    """
    earlier = [*own_files(proposal.agents, proposal.host), IGNORE_FILE, prettier.IGNORE_FILE]
    names = [*written, *(name for name in earlier if "delegation-audit" in text_in(repo, name))]
    files = committing.uncommitted(repo, [path for name in names for path in committing.with_links(repo, name)])
    policy = committing.uncommitted(repo, committing.with_links(repo, POLICY_FILE))
    files = [path for path in files if path not in policy]
    hints = [_signing_key(proposal)] if proposal.lead else []
    return (
        committing.commit_commands(repo, files, "Set up delegation-audit", hints) if files else [],
        committing.commit_commands(repo, policy, "Set the policy of delegation-audit", hints) if policy else [],
    )


def _committed(repo: Repo) -> Policy:
    return choice.or_defaults(lambda: choice.at_head(repo))


def _push(repo: Repo, survey: Survey) -> ManualStep:
    remote = default_remote(repo)
    if remote is None or not repo.branch:
        return ManualStep(f"Bring that to {survey.default_branch} on the server", [])
    command = shlex.join(["git", "push", "-u", remote, repo.branch.removeprefix("refs/heads/")])
    is_default = repo.branch == survey.default_ref
    return ManualStep("Push" if is_default else f"Push, and then merge that into {survey.default_branch}", [command])


def _plain_server(survey: Survey, proposal: InitProposal, is_new: bool) -> Iterator[ManualStep]:
    url = survey.url
    policy = proposal.policy
    lacks_witness = policy.protect is not None and policy.witnesses is not None and not policy.lines_of(WITNESS)
    if is_new or lacks_witness:
        what = f"On the server, once {survey.default_branch} has the policy"
        if url is None:
            yield ManualStep(f"{what}, in the bare repository", ["delegation-audit install --server"])
        else:
            yield ManualStep(what, [shlex.join(["delegation-audit", "install", "--server", _path_in(url)])])
    if lacks_witness:
        yield ManualStep(
            "On the witness's machine, as a user that no agent runs as, make its key",
            [
                f"ssh-keygen -q -t ed25519 -N '' -C witness -f {_WITNESS_KEY_FILE}",
                f"git config --global {WITNESS_KEY} {_WITNESS_KEY_FILE}",
            ],
        )
        yield ManualStep(
            "Copy the .pub file here, list it, and commit and push as this then says",
            [f"delegation-audit people add witness --role witness --key {_WITNESS_KEY_FILE}.pub"],
        )
        serve = f"delegation-audit witness serve {shlex.quote(url) if url else 'URL'}"
        yield ManualStep("On the witness's machine, keep this running", [serve])


def _path_in(url: str) -> str:
    if "://" in url:
        return urlsplit(url).path.removeprefix("/~/")
    return url if url.startswith("/") else url.partition(":")[2].removeprefix("~/")
